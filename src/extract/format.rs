//! Tells what kind of file an attachment is. Mail programs often mislabel files, so the first bytes count for more
//! than the name, and the name for more than the media type.

use memchr::memmem;

use super::Problem;
use crate::mail::parsed::Attachment;

pub const ZIP_MAGIC: &[u8] = b"PK\x03\x04";
/// The container of .doc, .xls and .ppt files, and of newer Office files that have a password.
const OLE_MAGIC: &[u8] = b"\xd0\xcf\x11\xe0\xa1\xb1\x1a\xe1";
/// The name of a stream in such a container, in UTF-16.
const ENCRYPTED_PACKAGE: &[u8] = b"E\0n\0c\0r\0y\0p\0t\0e\0d\0P\0a\0c\0k\0a\0g\0e\0";
/// PDF viewers accept this many bytes before the header.
const PDF_HEADER_WITHIN: usize = 1024;

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Format {
    Pdf,
    /// docx, xlsx or pptx.
    Office,
    Html,
    Plain,
    Unreadable(Problem),
    Other,
}

/// What the sender says that a file is.
#[derive(Clone, Copy, PartialEq, Eq)]
enum Label {
    Pdf,
    Office,
    /// .doc or .xls. Web applications give these names to the HTML and CSV that they export.
    OldOffice,
    Unsupported,
    Html,
    Plain,
    /// Neither the name nor the type says anything.
    Unknown,
    Other,
}

/// Whether reading the attachment is worth a try, judged by its name and type alone.
pub fn may_have_text(attachment: &Attachment) -> bool {
    label(attachment) != Label::Other
}

impl Format {
    pub fn of(attachment: &Attachment, bytes: &[u8]) -> Format {
        let head = &bytes[..bytes.len().min(PDF_HEADER_WITHIN)];
        let start = head.strip_prefix("\u{feff}".as_bytes()).unwrap_or(head).trim_ascii_start();
        match label(attachment) {
            Label::Other => Format::Other,
            _ if bytes.is_empty() => Format::Unreadable(Problem::Empty),
            _ if start.starts_with(b"%PDF-") => Format::Pdf,
            _ if bytes.starts_with(ZIP_MAGIC) => Format::Office,
            _ if bytes.starts_with(OLE_MAGIC) => Format::Unreadable(match memmem::find(bytes, ENCRYPTED_PACKAGE) {
                Some(_) => Problem::Encrypted,
                None => Problem::Unsupported,
            }),
            _ if start.starts_with(b"{\\rtf") => Format::Unreadable(Problem::Unsupported),
            Label::Pdf if memmem::find(head, b"%PDF-").is_some() => Format::Pdf,
            Label::Pdf | Label::Office => Format::Unreadable(Problem::Damaged),
            Label::Unsupported => Format::Unreadable(Problem::Unsupported),
            Label::OldOffice if start.starts_with(b"<") => Format::Html,
            Label::Html => Format::Html,
            Label::OldOffice | Label::Plain => Format::Plain,
            Label::Unknown => Format::Other,
        }
    }
}

fn label(attachment: &Attachment) -> Label {
    let extension = attachment.filename.as_ref().and_then(|name| Some(name.rsplit_once('.')?.1.to_ascii_lowercase()));
    let guessed = extension.as_deref().and_then(|extension| mime_guess::from_ext(extension).first_raw());
    let by_name = match extension.as_deref() {
        Some("log" | "jsonl" | "yaml" | "yml" | "toml") => Label::Plain,
        _ => guessed.map_or(Label::Unknown, label_of_type),
    };
    let is_picture_or_sound =
        guessed.is_some_and(|guessed| guessed.starts_with("image/") || guessed.starts_with("audio/"));
    match (by_name, label_of_type(&attachment.content_type)) {
        (Label::Plain, Label::Html) => Label::Html,
        (Label::Unknown, by_type) | (Label::Other, by_type @ (Label::Pdf | Label::Office | Label::Html)) => by_type,
        // Scripts and source files have types of their own, such as `application/x-sh`.
        (Label::Other, Label::Plain) if !is_picture_or_sound => Label::Plain,
        (by_name, _) => by_name,
    }
}

fn label_of_type(media_type: &str) -> Label {
    let (kind, subtype) = media_type.split_once('/').unwrap_or_default();
    let suffix = subtype.rsplit(['+', '-']).next().unwrap_or_default();
    match (kind, subtype) {
        ("image" | "audio" | "video" | "font", _) => Label::Other,
        _ if suffix == "pdf" => Label::Pdf,
        _ if subtype.starts_with("vnd.openxmlformats-officedocument.") => Label::Office,
        _ if subtype.to_ascii_lowercase().ends_with(".macroenabled.12") => Label::Office,
        (_, "msword" | "vnd.ms-excel" | "x-msexcel" | "excel") => Label::OldOffice,
        (_, "vnd.ms-powerpoint" | "rtf") => Label::Unsupported,
        _ if subtype.starts_with("vnd.oasis.opendocument.") => Label::Unsupported,
        (_, "html" | "xhtml+xml") => Label::Html,
        ("text" | "message", _) => Label::Plain,
        _ if matches!(suffix, "csv" | "json" | "ndjson" | "xml" | "yaml" | "toml" | "ics") => Label::Plain,
        _ if matches!(suffix, "stream" | "download" | "binary" | "unknown") => Label::Unknown,
        _ => Label::Other,
    }
}
