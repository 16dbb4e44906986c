//! Decodes transfer encodings, charsets and the encoded words of headers, each with one library call.

use std::borrow::Cow;

use charset::Charset;
use mail_parser::decoders::base64::base64_decode;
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

/// `None` if `encoded` is not quoted-printable.
pub fn quoted_printable(encoded: &[u8]) -> Option<Vec<u8>> {
    let (end, bytes) = MessageStream::new(encoded).decode_quoted_printable_mime(b"");
    (end != usize::MAX).then(|| bytes.into_owned())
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
