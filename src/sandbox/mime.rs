//! Reads MIME the way e2a does, and loses the same information.

use mail_parser::{Address, HeaderName, Message, MessageParser, MimeHeaders, PartType};
use serde::Serialize;

const MAX_TEXT_BYTES: usize = 16 << 10;
const MAX_HTML_BYTES: usize = 1 << 20;

#[derive(Serialize)]
pub struct Attachment {
    pub index: usize,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub filename: Option<String>,
    pub content_type: String,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub content_id: Option<String>,
    pub size_bytes: usize,
}

/// The `parsed` field of a fetched message.
#[derive(Serialize)]
pub struct Digest {
    text: String,
    truncated: bool,
    #[serde(skip_serializing_if = "Option::is_none")]
    html: Option<String>,
}

/// Parses mail. Bytes that are not mail give an empty message, because e2a stores those too.
pub fn parse(raw: &[u8]) -> Message<'_> {
    let empty = || Message { parts: vec![Default::default()], ..Default::default() };
    MessageParser::default().parse(raw).filter(|message| !message.parts.is_empty()).unwrap_or_else(empty)
}

pub fn addresses(header: Option<&Address>) -> Vec<String> {
    let addresses = header.into_iter().flat_map(Address::iter).filter_map(|entry| entry.address());
    addresses.filter(|address| address.contains('@')).map(Into::into).collect()
}

/// The From address, if there is exactly one.
pub fn author(message: &Message) -> Option<String> {
    let authors = message.header_values(HeaderName::From).flat_map(|value| addresses(value.as_address()));
    <[String; 1]>::try_from(authors.collect::<Vec<_>>()).ok().map(|[author]| author)
}

pub fn domain(address: &str) -> String {
    address.rsplit('@').next().unwrap_or_default().to_lowercase()
}

/// The subject. As at e2a, it stays encoded if it uses a charset other than UTF-8, ASCII or Latin-1.
pub fn subject(message: &Message) -> String {
    let raw = message.header_raw(HeaderName::Subject).unwrap_or_default();
    let is_foreign = |word: &str| {
        matches!(word.split('?').collect::<Vec<_>>()[..],
            [charset, "b" | "q", ..] if !matches!(charset, "utf-8" | "us-ascii" | "iso-8859-1"))
    };
    if raw.to_lowercase().split("=?").skip(1).any(is_foreign) {
        raw.split_whitespace().collect::<Vec<_>>().join(" ")
    } else {
        message.subject().unwrap_or_default().into()
    }
}

/// The ids of the messages before this one, oldest first.
pub fn ancestors(message: &Message) -> Vec<String> {
    let [references, parents] = [message.references(), message.in_reply_to()].map(|ids| ids.as_text_list());
    let references = references.unwrap_or_default();
    let parents = parents.unwrap_or_default().iter().take(1).filter(|parent| !references.contains(parent));
    references.iter().chain(parents).map(ToString::to_string).collect()
}

pub fn attachments<'a>(message: &'a Message) -> impl Iterator<Item = (Attachment, &'a [u8])> {
    let parts = message.parts.iter().filter(|part| {
        let is_body = matches!(part.body, PartType::Text(_) | PartType::Html(_));
        let is_attached = part.content_disposition().is_some_and(|disposition| disposition.is_attachment());
        let is_embedded = part.content_id().is_some() && !is_body;
        !part.is_multipart() && (part.attachment_name().is_some() || is_attached || is_embedded)
    });
    parts.enumerate().map(|(index, part)| {
        let content_type = part.content_type().and_then(|kind| Some(format!("{}/{}", kind.ctype(), kind.subtype()?)));
        let attachment = Attachment {
            index,
            filename: part.attachment_name().map(Into::into),
            content_type: content_type.unwrap_or_else(|| "text/plain".into()),
            content_id: part.content_id().map(Into::into),
            size_bytes: part.contents().len(),
        };
        (attachment, part.contents())
    })
}

pub fn html<'a>(message: &'a Message) -> Option<&'a str> {
    message.html_bodies().find(|part| part.is_text_html())?.text_contents()
}

/// Extracts the text and HTML. As at e2a, the text ends at the first quotation, so inline answers and forwarded mail
/// are lost.
pub fn digest(message: &Message) -> Digest {
    let body = message.body_text(0).unwrap_or_default();
    let mut lines: Vec<_> = body.lines().map(str::trim_end).take_while(|line| !starts_quotation(line)).collect();
    lines.dedup_by(|line, previous| line.is_empty() && previous.is_empty());
    let text = lines.join("\n");
    let text = text.trim();
    let cap = |text: &str, limit| text[..text.floor_char_boundary(limit)].to_owned();
    Digest {
        text: cap(text, MAX_TEXT_BYTES),
        truncated: text.len() > MAX_TEXT_BYTES,
        html: html(message).map(|html| cap(html, MAX_HTML_BYTES)),
    }
}

fn starts_quotation(line: &str) -> bool {
    let line = line.trim().to_lowercase();
    line.starts_with('>')
        || (line.starts_with("on ") && line.ends_with(" wrote:"))
        || (line.starts_with("--") && matches!(line.trim_matches(['-', ' ']), "original message" | "forwarded message"))
        || (line.len() >= 10 && line.bytes().all(|byte| byte == b'_'))
}
