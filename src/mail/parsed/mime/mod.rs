//! The tree of a message's parts, within fixed limits. Bodies are decoded only on demand.

mod container;

use std::borrow::Cow;

use memchr::memmem;

use super::header::{Headers, Parameterised};
use super::{Findings, Flaw, Unreadable, encoding, invisible};

pub const MAX_DEPTH: usize = 32;
pub const MAX_PARTS: usize = 1000;
/// How many levels an attached message or a container counts as, since each may hold a decoded copy of the next.
const ATTACHED_DEPTH: usize = 4;

/// Owns the decoded content of containers, which the parts inside them borrow.
pub type Buffers = typed_arena::Arena<Vec<u8>>;

pub struct Part<'a> {
    pub headers: Headers<'a>,
    pub content_type: Parameterised,
    pub disposition: Disposition,
    pub filename: Option<String>,
    pub children: Vec<Part<'a>>,
    /// Set if the part is a container whose text we could not get at.
    pub unreadable: Option<Unreadable>,
    body: &'a [u8],
    depth: usize,
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Disposition {
    Inline,
    Attachment,
    Unstated,
    /// A second copy of the body, shown only if no part before it has text.
    Fallback,
}

/// What a part is to a reader.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Kind {
    Multipart,
    Plain,
    Html,
    Calendar,
    Message,
    /// The headers of a message, without its body.
    MessageHeaders,
    /// The machine-readable part of a bounce, a read receipt or a complaint.
    Report,
    Other,
}

impl<'a> Part<'a> {
    pub fn message(raw: &'a [u8], buffers: &'a Buffers, findings: &mut Findings) -> Self {
        let message = Self::root(raw.strip_prefix(b"\xef\xbb\xbf").unwrap_or(raw), 0, buffers, findings);
        if message.headers.is_empty() {
            findings.note(Flaw::NoHeaders);
        }
        message
    }

    /// Parses the message that this part holds, given the part's decoded `bytes`. `None` past a limit.
    pub fn attached<'b>(&self, bytes: &'b [u8], buffers: &'b Buffers, findings: &mut Findings) -> Option<Part<'b>> {
        let depth = self.depth + ATTACHED_DEPTH;
        has_room(depth, findings).then(|| Part::root(bytes, depth, buffers, findings))
    }

    fn root(raw: &'a [u8], depth: usize, buffers: &'a Buffers, findings: &mut Findings) -> Self {
        let mut root = Self::parse(raw, "text/plain", depth, buffers, findings);
        root.headers.charset = root.leaves().iter().find_map(|leaf| leaf.charset()).map(str::to_owned);
        root
    }

    fn parse(raw: &'a [u8], default_type: &str, depth: usize, buffers: &'a Buffers, findings: &mut Findings) -> Self {
        findings.parts += 1;
        let (headers, body) = Headers::split(raw, findings);
        let mut content_type = headers.parameterised("content-type");
        if !is_media_type(&content_type.token) {
            content_type.token = default_type.to_owned();
        }
        let stated = headers.parameterised("content-disposition");
        let disposition = match stated.token.as_str() {
            "inline" => Disposition::Inline,
            "attachment" => Disposition::Attachment,
            _ => Disposition::Unstated,
        };
        let filename = stated.get("filename").or_else(|| content_type.get("name"));
        let filename = filename.map(|name| invisible::line(name, findings)).filter(|name| !name.is_empty());
        let mut part =
            Self { headers, content_type, disposition, filename, children: Vec::new(), unreadable: None, body, depth };
        if part.kind() == Kind::Multipart {
            part.parse_children(buffers, findings);
        } else {
            part.open_container(buffers, findings);
        }
        part
    }

    fn parse_children(&mut self, buffers: &'a Buffers, findings: &mut Findings) {
        let boundary = self.content_type.get("boundary").map(str::trim_end).filter(|boundary| !boundary.is_empty());
        let sections = boundary.map(|boundary| sections(self.body, boundary)).unwrap_or_default();
        if sections.is_empty() {
            findings.note(Flaw::BrokenMime);
            self.content_type.token = "text/plain".to_owned();
        }
        let default_type = if self.media_type() == "multipart/digest" { "message/rfc822" } else { "text/plain" };
        for section in sections {
            if !has_room(self.depth + 1, findings) {
                break;
            }
            self.children.push(Self::parse(section, default_type, self.depth + 1, buffers, findings));
        }
    }

    pub fn media_type(&self) -> &str {
        &self.content_type.token
    }

    pub fn charset(&self) -> Option<&str> {
        self.content_type.get("charset")
    }

    pub fn content_id(&self) -> Option<String> {
        self.headers.ids("content-id").into_iter().next()
    }

    /// The file name's extension, in lower case.
    pub fn extension(&self) -> Option<String> {
        Some(self.filename.as_ref()?.rsplit_once('.')?.1.to_ascii_lowercase())
    }

    pub fn kind(&self) -> Kind {
        match self.media_type() {
            "text/plain" | "text/markdown" => Kind::Plain,
            "text/html" | "application/xhtml+xml" => Kind::Html,
            "text/calendar" | "text/x-vcalendar" | "application/ics" => Kind::Calendar,
            "message/rfc822" | "message/global" => Kind::Message,
            "text/rfc822-headers" | "message/global-headers" => Kind::MessageHeaders,
            "message/delivery-status"
            | "message/global-delivery-status"
            | "message/disposition-notification"
            | "message/global-disposition-notification"
            | "message/feedback-report" => Kind::Report,
            "application/octet-stream" => match self.extension().as_deref() {
                Some("eml") => Kind::Message,
                Some("ics") => Kind::Calendar,
                Some("htm" | "html") => Kind::Html,
                _ => Kind::Other,
            },
            other if other.starts_with("multipart/") => Kind::Multipart,
            _ => Kind::Other,
        }
    }

    /// The body without its transfer encoding, or as it was sent if its Base64 is broken.
    pub fn bytes(&self) -> Cow<'a, [u8]> {
        self.decoded().unwrap_or(self.body.into())
    }

    /// The body without its transfer encoding. `None` if its Base64 is broken.
    pub fn decoded(&self) -> Option<Cow<'a, [u8]>> {
        match self.headers.token("content-transfer-encoding").as_str() {
            "base64" => encoding::base64(self.body).map(Cow::Owned),
            "quoted-printable" => Some(encoding::quoted_printable(self.body).into()),
            _ => Some(self.body.into()),
        }
    }

    /// The parts that hold content, in the order they were sent.
    pub fn leaves(&self) -> Vec<&Self> {
        match self.kind() {
            Kind::Multipart => self.children.iter().flat_map(Self::leaves).collect(),
            _ => vec![self],
        }
    }

    /// The parts that are files. Those that the sender marked as files come first, in the order that e2a lists them.
    /// Unmarked parts that cannot be shown as text follow.
    pub fn attachments(&self) -> Vec<&Self> {
        let (mut marked, rest): (Vec<_>, Vec<_>) = self.leaves().into_iter().partition(|part| {
            let embedded = !matches!(part.kind(), Kind::Plain | Kind::Html) && part.content_id().is_some();
            part.filename.is_some() || part.disposition == Disposition::Attachment || embedded
        });
        let is_for_programs = |part: &Self| {
            ["-signature", "/pgp-encrypted", "/x-amp-html", "/watch-html", "email-reaction+json"]
                .iter()
                .any(|end| part.media_type().ends_with(end))
        };
        marked.extend(rest.into_iter().filter(|part| part.kind() == Kind::Other && !is_for_programs(part)));
        marked
    }
}

/// Whether another part at `depth` is within the limits. If not, notes the flaw.
fn has_room(depth: usize, findings: &mut Findings) -> bool {
    let flaw =
        (depth > MAX_DEPTH).then_some(Flaw::DeepMime).or((findings.parts >= MAX_PARTS).then_some(Flaw::ManyParts));
    let Some(flaw) = flaw else { return true };
    findings.note(flaw);
    false
}

fn is_media_type(token: &str) -> bool {
    let is_name = |name: &str| {
        (1..128).contains(&name.len()) && name.bytes().all(|b| b.is_ascii_alphanumeric() || b"!#$&^_.+-".contains(&b))
    };
    token.split_once('/').is_some_and(|(kind, subtype)| is_name(kind) && is_name(subtype))
}

/// The sections between the boundary lines of `body`. The closing boundary may be missing.
fn sections<'a>(body: &'a [u8], boundary: &str) -> Vec<&'a [u8]> {
    let delimiter = format!("--{boundary}");
    let mut sections = Vec::new();
    let mut start = None;
    for at in memmem::find_iter(body, &delimiter).filter(|&at| at == 0 || body[at - 1] == b'\n') {
        let rest = &body[at + delimiter.len()..];
        let line = memchr::memchr(b'\n', rest).map_or(rest, |end| &rest[..=end]);
        let is_last = match line.trim_ascii() {
            b"" => false,
            b"--" => true,
            _ => continue,
        };
        if let Some(section) = start.and_then(|start| body.get(start..at)) {
            let section = section.strip_suffix(b"\n").unwrap_or(section);
            sections.push(section.strip_suffix(b"\r").unwrap_or(section));
        }
        if is_last || sections.len() > MAX_PARTS {
            return sections;
        }
        start = Some(at + delimiter.len() + line.len());
    }
    sections.extend(start.map(|start| &body[start..]));
    sections
}
