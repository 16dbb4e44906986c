//! From bytes on the wire to text: transfer encodings, charsets and the encoded words of headers.

use std::borrow::Cow;

use encoding_rs::{Encoding, ISO_2022_JP, UTF_8, WINDOWS_1252};
use mail_parser::decoders::base64::base64_decode;
use mail_parser::decoders::charsets::map::charset_decoder;
use mail_parser::decoders::quoted_printable::quoted_printable_decode_char;
use memchr::{memchr, memmem};

/// Valid UTF-8 with this many bytes beyond ASCII is no accident of a multi-byte charset.
const SURELY_UTF8: usize = 16;

/// `bytes` as text. Mail often names no charset or the wrong one, so evident UTF-8 overrules the label.
pub fn text<'a>(bytes: &'a [u8], charset: Option<&str>) -> Cow<'a, str> {
    let label = charset.unwrap_or_default().trim().to_ascii_lowercase();
    let encoding = Encoding::for_bom(bytes).map(|(encoding, _)| encoding).or_else(|| named(&label));
    let utf8 = str::from_utf8(bytes).ok();
    match encoding.filter(|&encoding| encoding != UTF_8) {
        Some(encoding) if !encoding.is_single_byte() => match utf8 {
            Some(text) if text.bytes().filter(|b| !b.is_ascii()).nth(SURELY_UTF8).is_some() => text.into(),
            _ => encoding.decode(bytes).0,
        },
        _ if bytes.is_ascii() && memmem::find(bytes, b"\x1b$B").is_some() => ISO_2022_JP.decode(bytes).0,
        _ if label.ends_with("utf-7") => {
            charset_decoder(b"utf-7").map(|decode| decode(bytes)).unwrap_or_default().into()
        }
        _ if let Some(text) = utf8 => text.trim_start_matches('\u{feff}').into(),
        Some(encoding) if !label.ends_with("ascii") => encoding.decode(bytes).0,
        _ => mixed(bytes).into(),
    }
}

fn named(label: &str) -> Option<&'static Encoding> {
    let label = match label {
        "cp932" | "windows-932" => "shift_jis",
        "cp936" | "euc-cn" => "gbk",
        "cp949" | "uhc" => "euc-kr",
        "cp950" => "big5",
        "cp874" => "windows-874",
        "cp50220" | "cp50221" | "iso-2022-jp-1" | "iso-2022-jp-2" | "iso-2022-jp-3" => "iso-2022-jp",
        "latin-9" | "latin9" => "iso-8859-15",
        label => label,
    };
    Encoding::for_label_no_replacement(label.as_bytes())
}

/// UTF-8 where it is valid, and Windows-1252, the usual culprit, where it is not.
fn mixed(bytes: &[u8]) -> String {
    let pieces = bytes.utf8_chunks();
    pieces
        .flat_map(|piece| [piece.valid().into(), WINDOWS_1252.decode_without_bom_handling(piece.invalid()).0])
        .collect()
}

/// Decodes up to the first line that is not Base64, such as the footer that a list appended.
pub fn base64(encoded: &[u8]) -> Option<Vec<u8>> {
    base64_decode(encoded).or_else(|| {
        let foreign = encoded.iter().position(|b| !(b.is_ascii_alphanumeric() || b"+/= \t\r\n".contains(b)))?;
        base64_decode(&encoded[..memchr::memrchr(b'\n', &encoded[..foreign])?])
    })
}

/// An `=` that starts no escape stands for itself.
pub fn quoted_printable(mut encoded: &[u8]) -> Vec<u8> {
    let mut bytes = Vec::with_capacity(encoded.len());
    while let Some(at) = memchr(b'=', encoded) {
        bytes.extend_from_slice(&encoded[..at]);
        encoded = &encoded[at + 1..];
        let padding = encoded.iter().take_while(|b| b" \t\r".contains(b)).count();
        if let [high, low, rest @ ..] = encoded
            && let Some(byte) = quoted_printable_decode_char(*high, *low)
        {
            bytes.push(byte);
            encoded = rest;
        } else if matches!(encoded.get(padding), Some(b'\n') | None) {
            encoded = encoded.get(padding + 1..).unwrap_or_default();
        } else {
            bytes.push(b'=');
        }
    }
    bytes.extend_from_slice(encoded);
    bytes
}

/// `header` with its RFC 2047 words decoded.
pub fn words(mut header: &str) -> String {
    let mut decoded = String::new();
    while let Some(start) = header.find("=?") {
        decoded.push_str(&header[..start]);
        header = &header[start..];
        let Some((charset, mut bytes, mut rest)) = word(header) else {
            decoded.push_str("=?");
            header = &header[2..];
            continue;
        };
        let mut next = word(rest.trim_start());
        // Senders split a character between two words. Words in ISO-2022 end with a reset, and cannot be joined.
        while let Some((_, more, after)) = next.take_if(|(other, ..)| *other == charset && !charset.contains("2022")) {
            bytes.extend(more);
            rest = after;
            next = word(rest.trim_start());
        }
        decoded.push_str(&text(&bytes, Some(charset)));
        header = if next.is_some() { rest.trim_start() } else { rest };
    }
    decoded + header
}

/// The charset and bytes of the encoded word that `header` starts with, and what follows it.
fn word(header: &str) -> Option<(&str, Vec<u8>, &str)> {
    let (charset, rest) = header.strip_prefix("=?")?.split_once('?')?;
    let (encoding, rest) = rest.split_once('?')?;
    let (data, rest) = rest.split_once('?')?;
    let rest = rest.strip_prefix('=')?;
    let bytes = match encoding {
        "b" | "B" => base64_decode(format!("{data}=").as_bytes())?,
        "q" | "Q" => quoted_printable(data.replace('_', " ").as_bytes()),
        _ => return None,
    };
    Some((charset.split('*').next()?, bytes, rest))
}
