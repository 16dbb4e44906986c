//! Decodes transfer encodings, charsets and the encoded words of headers.

use std::borrow::Cow;

use charset::Charset;
use mail_parser::decoders::{base64::base64_decode, quoted_printable::quoted_printable_decode_char};
use mail_parser::parsers::MessageStream;

/// `mail-parser` scans the rest of a header for each encoded word that does not end, so their number is limited.
const MAX_ENCODED_WORDS: usize = 256;

/// `bytes` as text. A byte order mark overrules `label`, and a missing or unknown label means UTF-8.
pub fn text<'a>(bytes: &'a [u8], label: Option<&str>) -> Cow<'a, str> {
    label.and_then(charset_named).unwrap_or(encoding_rs::UTF_8.into()).decode(bytes).0
}

/// The charset that `label` names. The table holds labels that mail uses and the `charset` crate lacks.
fn charset_named(label: &str) -> Option<Charset> {
    let label = label.trim().to_ascii_lowercase();
    let standard = match label.as_str() {
        // UTF-8 is a superset of ASCII, and is what such mail holds when it is not ASCII.
        "us-ascii" | "ascii" => "utf-8",
        "cp932" | "windows-932" => "shift_jis",
        "cp936" | "windows-936" | "euc-cn" => "gbk",
        "cp949" | "uhc" | "ks_c_5601" => "euc-kr",
        "cp950" | "windows-950" => "big5",
        "cp874" => "windows-874",
        "cp50220" | "cp50221" | "iso-2022-jp-1" | "iso-2022-jp-2" | "iso-2022-jp-3" => "iso-2022-jp",
        "latin-9" | "latin9" => "iso-8859-15",
        other => other,
    };
    Charset::for_label_no_replacement(standard.as_bytes())
}

/// `None` if `encoded` is not Base64.
pub fn base64(encoded: &[u8]) -> Option<Vec<u8>> {
    base64_decode(encoded)
}

/// Keeps an `=` that starts no escape, as mail programs do. `mail-parser` would refuse the whole part for one `==`, and
/// HTML that is left undecoded shows what its styles hide.
pub fn quoted_printable(encoded: &[u8]) -> Vec<u8> {
    let mut decoded = Vec::with_capacity(encoded.len());
    let mut start = 0;
    for end in memchr::memchr_iter(b'\n', encoded) {
        let line = &encoded[start..end];
        // Servers may pad a line with spaces.
        let content = line.trim_ascii_end();
        match content.strip_suffix(b"=") {
            Some(wrapped) => unescape(wrapped, &mut decoded),
            None => {
                unescape(content, &mut decoded);
                decoded.extend_from_slice(if line.ends_with(b"\r") { b"\r\n" } else { b"\n" });
            }
        }
        start = end + 1;
    }
    let last = &encoded[start..];
    unescape(last.strip_suffix(b"=").unwrap_or(last), &mut decoded);
    decoded
}

/// Appends `line` to `decoded`, with each escape such as `=3D` as its byte.
fn unescape(mut line: &[u8], decoded: &mut Vec<u8>) {
    while let Some(at) = memchr::memchr(b'=', line) {
        decoded.extend_from_slice(&line[..at]);
        let byte = line[at + 1..].first_chunk::<2>().and_then(|&[high, low]| quoted_printable_decode_char(high, low));
        decoded.push(byte.unwrap_or(b'='));
        line = &line[at + if byte.is_some() { 3 } else { 1 }..];
    }
    decoded.extend_from_slice(line);
}

/// A header's value with its RFC 2047 words decoded.
pub fn words(value: &str) -> String {
    MessageStream::new(header_line(value).as_bytes()).parse_unstructured().as_text().unwrap_or_default().to_owned()
}

/// A header's value as `mail-parser` needs it: ending in a newline, and with the standard name of the charset in
/// each encoded word, because `mail-parser` does not know names such as `MS949`.
pub fn header_line(value: &str) -> String {
    let mut pieces = value.split("=?");
    let mut line = pieces.next().unwrap_or_default().to_owned();
    for piece in pieces.by_ref().take(MAX_ENCODED_WORDS) {
        match piece.split_once('?').and_then(|(label, rest)| Some((charset_named(label)?, rest))) {
            Some((charset, rest)) => line.extend(["=?", charset.name(), "?", rest]),
            None => line.extend(["=?", piece]),
        }
    }
    line.extend(pieces.flat_map(|piece| ["= ", piece]));
    line + "\n"
}
