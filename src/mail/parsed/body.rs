//! Which parts a mail program would show, and each of them as text.

use std::borrow::Cow;

use encoding_rs::{Encoding, UTF_16BE, UTF_16LE};
use memchr::memmem;

use super::mime::{Buffers, Disposition, Kind, Part};
use super::{Findings, Flaw, calendar, encoding, flowed, html, invisible, report};

/// How far into an HTML part a `<meta>` may name the charset.
const META_BYTES: usize = 1024;
pub const ATTACHED_HEADING: &str = "---------- Attached message ----------";

/// The text of one part.
pub struct Passage {
    pub text: String,
    /// The sender wrote this text, so it may end in quoted history. False for attached messages and summaries.
    pub is_own: bool,
}

pub fn passages(message: &Part, findings: &mut Findings) -> Vec<Passage> {
    let mut reader = Reader { findings, passages: Vec::new(), in_report: false };
    reader.part(message);
    reader.passages
}

/// The HTML parts that make up the body, joined.
pub fn html_source(message: &Part) -> Option<String> {
    match message.kind() {
        Kind::Html if is_inline(message) => Some(decode_html(message, &message.bytes()).into_owned()),
        _ if message.media_type() == "multipart/alternative" => message.children.iter().rev().find_map(html_source),
        _ => shown_children(message).iter().filter_map(html_source).reduce(|all, next| all + "\n" + &next),
    }
}

struct Reader<'a> {
    findings: &'a mut Findings,
    passages: Vec<Passage>,
    /// Inside a bounce, an attached message is our own returned mail, so only its headers are shown.
    in_report: bool,
}

impl Reader<'_> {
    fn part(&mut self, part: &Part) {
        match part.kind() {
            Kind::Multipart if part.media_type() == "multipart/alternative" => self.alternatives(&part.children),
            Kind::Multipart => {
                self.in_report |= part.media_type() == "multipart/report";
                shown_children(part).iter().for_each(|child| self.part(child));
            }
            _ if part.disposition == Disposition::Fallback && self.findings.has_words => {}
            Kind::Plain | Kind::Html if is_inline(part) => self.leaf(part, true),
            Kind::Message | Kind::MessageHeaders if self.in_report => {
                let text = report::original(&part.bytes(), self.findings);
                self.push(text, false);
            }
            Kind::Message | Kind::Calendar | Kind::Report => self.leaf(part, false),
            _ => {}
        }
    }

    /// People see the HTML, so the plain part counts only if the HTML has no text, not even hidden text.
    /// The descriptions of its images are used only if no version has text.
    fn alternatives(&mut self, parts: &[Part]) {
        let (calendars, mut versions): (Vec<_>, Vec<_>) = parts.iter().partition(|part| part.kind() == Kind::Calendar);
        versions.sort_by_cached_key(|version| version.leaves().iter().any(|leaf| leaf.kind() == Kind::Html));
        let hidden_before = std::mem::take(&mut self.findings.hidden_text);
        let words_before = std::mem::take(&mut self.findings.has_words);
        let count = self.passages.len();
        let mut pictures = Vec::new();
        for version in versions.into_iter().rev() {
            self.part(version);
            if self.findings.has_words || self.findings.hidden_text {
                pictures.clear();
                break;
            }
            pictures.extend(self.passages.drain(count..));
        }
        self.passages.extend(pictures);
        self.findings.has_words |= words_before;
        self.findings.hidden_text |= hidden_before;
        calendars.into_iter().for_each(|calendar| self.part(calendar));
    }

    fn leaf(&mut self, part: &Part, is_own: bool) {
        let text = leaf_text(part, part.kind(), self.findings);
        self.push(text, is_own);
    }

    fn push(&mut self, text: String, is_own: bool) {
        // An invitation usually comes twice: beside the text, and as a file.
        let is_repeat = !is_own && self.passages.iter().rev().take(4).any(|earlier| earlier.text == text);
        if !text.is_empty() && !is_repeat {
            self.passages.push(Passage { text, is_own });
        }
    }
}

fn is_inline(part: &Part) -> bool {
    match part.disposition {
        Disposition::Inline | Disposition::Fallback => true,
        Disposition::Attachment => false,
        Disposition::Unstated => part.filename.is_none(),
    }
}

/// The children that are shown. In `multipart/related` that is only the root; the others are its images and frames.
fn shown_children<'p, 'a>(part: &'p Part<'a>) -> &'p [Part<'a>] {
    let start = part.content_type.get("start").map(|id| id.trim_matches(['<', '>']));
    let named = start.and_then(|id| part.children.iter().find(|child| child.content_id().as_deref() == Some(id)));
    let first = || part.children.iter().find(|child| child.kind() != Kind::Other);
    match named.or_else(first) {
        Some(root) if part.media_type() == "multipart/related" => std::slice::from_ref(root),
        _ => &part.children,
    }
}

/// The text of a part that holds no other parts, read as `kind`.
pub fn leaf_text(part: &Part, kind: Kind, findings: &mut Findings) -> String {
    let decoded = part.decoded();
    let is_gibberish = decoded.is_none();
    if is_gibberish {
        findings.note(Flaw::BrokenMime);
    }
    let had_words = findings.has_words;
    let bytes = decoded.unwrap_or_else(|| part.bytes());
    let says = |name, value: &str| part.content_type.get(name).is_some_and(|stated| stated.eq_ignore_ascii_case(value));
    let text = match kind {
        Kind::Html => html::to_text(&decode_html(part, &bytes), findings).into(),
        Kind::Calendar => calendar::summary(&encoding::text(&calendar::unfold(&bytes), part.charset())).into(),
        Kind::Report => report::summary(&bytes, findings).into(),
        Kind::Message => {
            let buffers = Buffers::new();
            let inner = part.attached(&bytes, &buffers, findings);
            inner.map(|inner| attached(&inner, findings)).unwrap_or_default().into()
        }
        Kind::Plain if says("format", "flowed") => {
            flowed::unwrap(&encoding::text(&bytes, part.charset()), says("delsp", "yes")).into()
        }
        _ => encoding::text(&bytes, part.charset()),
    };
    let text = visible(text, findings);
    findings.has_words |= kind != Kind::Html && !text.is_empty();
    if is_gibberish {
        (findings.has_undecodable_text, findings.has_words) = (true, had_words);
    }
    text
}

/// `text` without invisible characters, blank lines at its start, and white space at its end.
pub fn visible(text: Cow<str>, findings: &mut Findings) -> String {
    let mut text = match invisible::strip(&text, findings) {
        Cow::Owned(stripped) => stripped,
        Cow::Borrowed(_) => text.into_owned(),
    };
    text.truncate(text.trim_end().len());
    let blank = &text[..text.len() - text.trim_start().len()];
    text.drain(..blank.rfind('\n').map_or(0, |end| end + 1));
    text
}

fn attached(message: &Part, findings: &mut Findings) -> String {
    let mut text = String::from(ATTACHED_HEADING);
    for name in ["From", "Date", "Subject", "To", "Cc"] {
        text.extend(message.headers.text(name, findings).map(|value| format!("\n{name}: {value}")));
    }
    let files: Vec<_> = message.attachments().iter().filter_map(|part| part.filename.as_deref()).collect();
    if !files.is_empty() {
        text.extend(["\nAttachments: ", &files.join(", ")]);
    }
    passages(message, findings).iter().for_each(|passage| text.extend(["\n\n", &passage.text]));
    text
}

fn decode_html<'b>(part: &Part, bytes: &'b [u8]) -> Cow<'b, str> {
    encoding::text(bytes, part.charset().or_else(|| meta_charset(bytes)))
}

/// The charset that a `<meta>` tag near the start of `html` declares.
pub fn meta_charset(html: &[u8]) -> Option<&str> {
    let head = &html[..html.len().min(META_BYTES)];
    let value = &head[memmem::find(&head.to_ascii_lowercase(), b"charset=")? + "charset=".len()..];
    let label = value.split(|b| b"\"'; />".contains(b)).find(|label| !label.is_empty())?;
    // A declaration that could be read as ASCII is not in UTF-16, whatever it says.
    let is_utf_16 = Encoding::for_label(label).is_some_and(|named| named == UTF_16LE || named == UTF_16BE);
    str::from_utf8(label).ok().filter(|_| !is_utf_16)
}
