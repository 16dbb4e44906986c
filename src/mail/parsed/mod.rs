//! A raw message as a person would see it: who wrote, what it says, what is attached.
//!
//! Broken input gives a result and a [`Flaw`], never a failure. Nothing here proves who sent a message.

mod automation;
mod body;
mod bounce;
mod calendar;
mod encoding;
mod flowed;
mod head;
mod header;
mod history;
mod html;
mod invisible;
mod mime;
mod phrases;
mod report;
mod senders;
mod smime;
#[cfg(test)]
mod tests;
mod text;
mod tnef;
mod unreadable;

use std::borrow::Cow;
use std::panic::catch_unwind;

pub use automation::Automation;
pub use bounce::Bounce;
pub use head::Head;
pub(super) use html::visible_html;
pub(super) use invisible::is_invisible;
use jiff::Timestamp;
use mime::{Buffers, Kind, Part};
pub use phrases::{bare_subject, is_reply_subject};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
pub use text::{Context, Parent, Text};
pub use unreadable::Unreadable;

#[derive(Debug, Clone, Default)]
pub struct ParsedMail {
    pub subject: String,
    pub from: Option<Party>,
    pub to: Vec<Party>,
    pub cc: Vec<Party>,
    pub reply_to: Vec<Party>,
    pub date: Option<Timestamp>,
    /// This id and the ones below have no angle brackets.
    pub message_id: Option<String>,
    pub in_reply_to: Option<String>,
    pub references: Vec<String>,
    pub text: Text,
    pub attachments: Vec<Attachment>,
    /// Set if a program or a list sent the message, so that it is not to be answered automatically.
    pub automation: Option<Automation>,
    /// Set if the message says something that we cannot read. `text` is then empty, or only a wrapper's words.
    pub unreadable: Option<Unreadable>,
    /// Text that a person would not have seen was removed.
    pub hidden_text: bool,
    /// Reading the text took parsing HTML.
    pub has_html: bool,
    pub flaw: Option<Flaw>,
}

#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Party {
    pub name: Option<String>,
    pub address: String,
}

#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
pub struct Attachment {
    pub index: usize,
    /// The name that the sender chose. It is not a safe path.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub filename: Option<String>,
    pub content_type: String,
    pub size_bytes: u64,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub content_id: Option<String>,
}

/// What a person would see of a file's text.
#[derive(Debug)]
pub struct VisibleText {
    pub text: String,
    /// Text that a person would not have seen was removed.
    pub hidden_text: bool,
    /// A limit stopped the reading before the end.
    pub is_cut: bool,
}

impl VisibleText {
    /// Applies the rules for a plain-text body to `text`.
    pub fn of(text: String) -> VisibleText {
        let findings = &mut Findings::default();
        VisibleText::new(body::visible(text.into(), findings), findings)
    }

    fn new(text: String, findings: &Findings) -> VisibleText {
        let is_cut = findings.flaw.is_some_and(Flaw::leaves_content_out);
        VisibleText { text, hidden_text: findings.hidden_text, is_cut }
    }
}

/// Why a message is shown only in part.
#[derive(Debug, Clone, Copy, PartialEq, Eq, thiserror::Error)]
pub enum Flaw {
    #[error("it has no mail headers, so it is shown as plain text")]
    NoHeaders,
    #[error("its headers are too long, and were cut")]
    LongHeaders,
    #[error("its MIME structure is broken, so some of it is shown undecoded")]
    BrokenMime,
    #[error("its parts nest more than {} deep; the deeper ones are left out", mime::MAX_DEPTH)]
    DeepMime,
    #[error("it has more than {} parts; the rest are left out", mime::MAX_PARTS)]
    ManyParts,
    #[error("its HTML is too large or too deeply nested to show in full")]
    ComplexHtml,
    #[error("it could not be parsed")]
    Unreadable,
}

impl Flaw {
    /// Whether a limit stopped the reading of the mail's content.
    pub fn leaves_content_out(self) -> bool {
        matches!(self, Flaw::DeepMime | Flaw::ManyParts | Flaw::ComplexHtml)
    }
}

/// What was noticed while reading a message, and how much of each limit is used.
#[derive(Default)]
struct Findings {
    hidden_text: bool,
    /// There was text other than descriptions of images.
    has_words: bool,
    /// A text part's Base64 could not be decoded.
    has_undecodable_text: bool,
    flaw: Option<Flaw>,
    /// Parts so far, those of attached messages included.
    parts: usize,
    /// Steps spent on HTML so far.
    html_work: usize,
}

impl Findings {
    /// Keeps the first flaw that leaves content out, or else the first of all.
    fn note(&mut self, flaw: Flaw) {
        if self.flaw.is_none_or(|earlier| flaw.leaves_content_out() && !earlier.leaves_content_out()) {
            self.flaw = Some(flaw);
        }
    }
}

/// Reads any bytes as a message.
pub fn read(raw: &[u8]) -> ParsedMail {
    // Untrusted bytes reach third-party parsers here, and a panic on one message must not stop the mailbox.
    catch_unwind(|| parse(raw)).unwrap_or_else(|_| ParsedMail {
        flaw: Some(Flaw::Unreadable),
        unreadable: Some(Unreadable::ParserFailed),
        ..ParsedMail::default()
    })
}

fn parse(raw: &[u8]) -> ParsedMail {
    let findings = &mut Findings::default();
    let buffers = Buffers::new();
    let message = Part::message(raw, &buffers, findings);
    let headers = &message.headers;
    let subject = headers.text("subject", findings).unwrap_or_default();
    let from = headers.parties("from", findings).into_iter().next();
    let in_reply_to = headers.ids("in-reply-to").into_iter().next();
    let references = headers.ids("references");
    let role = history::Role::of(&subject, in_reply_to.is_some() || !references.is_empty());
    let (to, cc) = (headers.parties("to", findings), headers.parties("cc", findings));
    let text = Text::join(body::passages(&message, findings), role, to.iter().chain(&cc));
    let attachments: Vec<_> = files(&message).map(|(attachment, _)| attachment).collect();
    let mail = ParsedMail {
        reply_to: headers.parties("reply-to", findings),
        date: headers.date(),
        message_id: headers.ids("message-id").into_iter().next(),
        unreadable: unreadable::find(&message, text.whole(), !attachments.is_empty(), findings),
        hidden_text: findings.hidden_text,
        has_html: findings.html_work > 0,
        flaw: findings.flaw,
        automation: None,
        subject,
        from,
        to,
        cc,
        in_reply_to,
        references,
        text,
        attachments,
    };
    ParsedMail { automation: automation::find(&message, &mail), ..mail }
}

/// The whole text that [`read`] gives, without the work on headers and quoted history.
pub fn whole_text(raw: &[u8]) -> String {
    let read = || {
        let findings = &mut Findings::default();
        let passages = body::passages(&Part::message(raw, &Buffers::new(), findings), findings);
        passages.into_iter().map(|passage| passage.text).reduce(|all, next| all + text::PASSAGE_SEPARATOR + &next)
    };
    catch_unwind(read).ok().flatten().unwrap_or_default()
}

/// The HTML body, decoded but not sanitised.
pub fn html(raw: &[u8]) -> Option<String> {
    body::html_source(&Part::message(raw, &Buffers::new(), &mut Findings::default()))
}

/// Every attachment with its bytes, under the indexes that [`read`] gives.
pub fn contents(raw: &[u8]) -> Vec<(Attachment, Vec<u8>)> {
    let buffers = Buffers::new();
    let message = Part::message(raw, &buffers, &mut Findings::default());
    files(&message).map(|(attachment, bytes)| (attachment, bytes.into_owned())).collect()
}

/// An attachment's text, read as HTML if `as_html`, and otherwise as its media type says. `None` if there is no such
/// attachment.
pub fn attached_text(raw: &[u8], index: usize, as_html: bool) -> Option<VisibleText> {
    let buffers = Buffers::new();
    let message = Part::message(raw, &buffers, &mut Findings::default());
    let part = *message.attachments().get(index)?;
    let findings = &mut Findings::default();
    let text = body::leaf_text(part, if as_html { Kind::Html } else { part.kind() }, findings);
    Some(VisibleText::new(text, findings))
}

fn files<'a>(message: &Part<'a>) -> impl Iterator<Item = (Attachment, Cow<'a, [u8]>)> {
    message.attachments().into_iter().enumerate().map(|(index, part)| {
        let bytes = part.bytes();
        let attachment = Attachment {
            index,
            filename: part.filename.clone(),
            content_type: part.media_type().to_owned(),
            size_bytes: bytes.len() as u64,
            content_id: part.content_id(),
        };
        (attachment, bytes)
    })
}
