//! Messages as callers see them, under e2a's field names.

use std::fmt;

use anyhow::Result;
use serde::{Deserialize, Serialize};
use serde_with::skip_serializing_none;

use super::{
    ToolError,
    size_budget::{Row, chars_within},
};
use crate::{
    mail::{
        Address, Direction, File, Purpose, Sending, Summary, markup,
        parsed::{self, Attachment, ParsedMail, Text},
        plain,
        trust::{Authentication, Trust},
        with_cut_marked,
    },
    state::send,
    store::{Db, Message, OutboxEntry},
    time::Time,
};

pub fn cursor(number: i64) -> String {
    format!("c{number:x}")
}

pub fn read_cursor(cursor: Option<&str>) -> Result<Option<i64>, ToolError> {
    let read = |text: &str| i64::from_str_radix(text.strip_prefix('c')?, 16).ok();
    let invalid = || ToolError::new("invalid_cursor", "`cursor` is not one that this tool gave out");
    cursor.filter(|text| !text.is_empty()).map(|text| read(text).ok_or_else(invalid)).transpose()
}

pub fn page_size(limit: Option<u32>, default: u32) -> Result<u32, ToolError> {
    Some(limit.unwrap_or(default))
        .filter(|n| (1..=100).contains(n))
        .ok_or_else(|| ToolError::invalid("`limit` is 1 to 100"))
}

#[skip_serializing_none]
#[derive(Clone, Debug, Serialize, Deserialize, schemars::JsonSchema)]
pub struct Listed {
    pub id: String,
    /// The mailbox.
    pub email: Address,
    pub thread_id: Option<String>,
    pub conversation_id: Option<String>,
    pub direction: Direction,
    pub header_from: Option<String>,
    pub envelope_from: Option<String>,
    pub verified_domain: Option<String>,
    pub trust: Trust,
    pub automated: bool,
    pub delivered_to: String,
    pub to: Vec<String>,
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub cc: Vec<String>,
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub reply_to: Vec<String>,
    pub subject: String,
    pub snippet: Option<String>,
    pub read_status: String,
    pub labels: Vec<String>,
    pub created_at: Time,
    pub size_bytes: Option<u64>,
    pub attachment_count: Option<u32>,
    pub flagged: Option<bool>,
    pub flag_reason: Option<String>,
    pub deleted_at: Option<Time>,
    /// The body has not been fetched yet, so `trust` and `automated` are not known either.
    pub body_pending: Option<bool>,
    #[serde(flatten)]
    pub sending: Sending,
}

impl Listed {
    pub fn unsent(send: &OutboxEntry, mailbox: Address) -> Listed {
        Listed::of(send.summary(&mailbox), mailbox, Trust::Own)
    }

    /// The headers that a sender is free to fill.
    fn header_texts(&self) -> impl Iterator<Item = &str> {
        let addresses = self.header_from.iter().chain(&self.reply_to).chain(&self.to).chain(&self.cc);
        addresses.chain([&self.subject]).map(String::as_str)
    }

    fn of(summary: Summary, mailbox: Address, trust: Trust) -> Listed {
        let (delivered_to, read_status) = match summary.direction {
            Direction::Inbound => (mailbox.to_string(), if summary.unread { "unread" } else { "read" }),
            Direction::Outbound => (summary.to.first().cloned().unwrap_or_default(), ""),
        };
        Listed {
            id: summary.id,
            email: mailbox,
            thread_id: None,
            conversation_id: summary.conversation_id,
            direction: summary.direction,
            header_from: summary.header_from,
            envelope_from: summary.envelope_from,
            verified_domain: summary.verified_domain,
            trust,
            automated: false,
            delivered_to,
            to: summary.to,
            cc: summary.cc,
            reply_to: summary.reply_to,
            subject: summary.subject,
            snippet: None,
            read_status: read_status.to_owned(),
            labels: summary.labels.unwrap_or_default(),
            created_at: summary.created_at,
            size_bytes: summary.size_bytes,
            attachment_count: None,
            flagged: summary.flag.as_ref().map(|_| true),
            flag_reason: summary.flag,
            deleted_at: summary.deleted_at,
            body_pending: None,
            sending: summary.sending,
        }
    }
}

impl From<Message> for Listed {
    fn from(message: Message) -> Listed {
        Listed {
            thread_id: Some(message.thread.thread_id()),
            automated: message.automated,
            snippet: Some(message.preview).filter(|preview| !preview.is_empty()),
            attachment_count: Some(message.attachments).filter(|&count| count > 0),
            body_pending: (!message.has_body).then_some(true),
            ..Listed::of(message.summary, message.address, message.trust)
        }
    }
}

#[skip_serializing_none]
#[derive(Clone, Debug, Serialize, Deserialize, schemars::JsonSchema)]
pub struct Shown {
    #[serde(flatten)]
    pub listed: Listed,
    pub received_at: Time,
    pub from_name: Option<String>,
    pub authentication: Option<Authentication>,
    pub text: String,
    pub truncated: bool,
    pub total_chars: usize,
    pub next_offset: Option<usize>,
    /// Quoted history was left out.
    pub trimmed: bool,
    pub hidden_text_removed: bool,
    /// Why the message is shown only in part.
    pub malformed: Option<String>,
    /// Why its text cannot be read at all.
    pub unreadable: Option<String>,
    pub html: Option<String>,
    pub html_truncated: Option<bool>,
    pub attachments: Vec<Attachment>,
    pub answered: Option<bool>,
    /// For mail that has not left this machine.
    pub outbox_state: Option<send::Status>,
    /// This field and the next are shown only to the owner, for mail that has not left this machine.
    #[schemars(skip)]
    pub bcc: Option<Vec<String>>,
    #[schemars(skip)]
    pub encloses: Option<Enclosure>,
}

/// The message that the provider will add to a forward. The send itself holds only the note above it.
#[skip_serializing_none]
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct Enclosure {
    pub id: String,
    pub header_from: Option<String>,
    pub subject: Option<String>,
    pub snippet: Option<String>,
    /// The names of its files.
    pub attachments: Vec<String>,
}

impl Enclosure {
    pub fn of(db: &Db, send: &OutboxEntry) -> Result<Option<Enclosure>> {
        let Purpose::Forward(id) = &send.mail.purpose else { return Ok(None) };
        let Some(message) = db.message_named(Some(send.mailbox), id)? else {
            return Ok(Some(Enclosure { id: id.clone(), ..Enclosure::default() }));
        };
        let body = if message.attachments > 0 { db.body(message.key)? } else { None };
        let files = body.iter().flat_map(|body| &body.parsed().attachments);
        Ok(Some(Enclosure {
            id: id.clone(),
            header_from: message.summary.header_from,
            subject: Some(message.summary.subject),
            snippet: Some(message.preview).filter(|preview| !preview.is_empty()),
            attachments: files.map(|file| file.filename.clone().unwrap_or_else(|| "(unnamed)".into())).collect(),
        }))
    }
}

impl fmt::Display for Enclosure {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        f.write_str(&self.id)?;
        if let Some(sender) = &self.header_from {
            write!(f, " from {sender}")?;
        }
        if let Some(subject) = &self.subject {
            write!(f, ", \"{subject}\"")?;
        }
        if !self.attachments.is_empty() {
            write!(f, ", with {}", self.attachments.join(", "))?;
        }
        self.snippet.as_ref().map_or(Ok(()), |snippet| write!(f, ": {snippet}"))
    }
}

/// Which part of a message to show.
#[derive(Clone, Copy)]
pub struct Excerpt {
    pub offset: usize,
    pub max_chars: usize,
    /// A second limit, for the text and the HTML together.
    pub max_bytes: Option<usize>,
    pub untrimmed: bool,
    pub html: bool,
}

impl Excerpt {
    pub const WHOLE: Excerpt =
        Excerpt { offset: 0, max_chars: usize::MAX, max_bytes: None, untrimmed: false, html: false };

    /// The part of `text` that this excerpt shows.
    pub fn window(self, text: &str) -> plain::Window<'_> {
        let fitting = self.chars_that_fit(&text[plain::head(text, self.offset).len()..]);
        plain::window(text, self.offset, self.max_chars.min(fitting))
    }

    /// How many characters of `text` fit into its share of `max_bytes`.
    fn chars_that_fit(self, text: &str) -> usize {
        self.max_bytes.map_or(usize::MAX, |bytes| chars_within(text, if self.html { bytes / 2 } else { bytes }))
    }

    /// Cuts `html` to its share of `max_bytes`. Returns the values of the fields `html` and `html_truncated`.
    pub fn cut_html(self, html: Option<String>) -> (Option<String>, Option<bool>) {
        let fitting = html.as_deref().map(|html| plain::head(html, self.chars_that_fit(html)).to_owned());
        let is_truncated = fitting != html;
        (fitting, is_truncated.then_some(true))
    }
}

impl Row for Listed {
    fn texts(&self) -> Vec<&str> {
        self.header_texts().chain(self.snippet.as_deref()).collect()
    }
}

impl Row for Shown {
    fn texts(&self) -> Vec<&str> {
        let file_names = self.attachments.iter().filter_map(|file| file.filename.as_deref());
        let headers = self.listed.header_texts().chain(self.from_name.as_deref()).chain(file_names);
        headers.chain([self.text.as_str()]).chain(self.html.as_deref()).collect()
    }
}

impl Shown {
    pub fn of(db: &Db, message: Message, excerpt: Excerpt) -> Result<Shown> {
        let (key, body) = (message.key, db.body(message.key)?);
        let answered = (message.is_inbound() && db.has_released_reply(key)?).then_some(true);
        let Some(body) = body else {
            // Sent mail is shown from the outbox until the provider's copy has been fetched.
            let parsed = db
                .send_named(Some(message.mailbox), &message.summary.id)?
                .map(|send| parsed_form(&send))
                .unwrap_or_default();
            return Ok(Shown { answered, ..Shown::new(message.into(), &parsed, parsed.text.whole(), excerpt) });
        };
        let html = excerpt.html.then(|| parsed::html(&body.raw)).flatten().map(|html| markup::sanitize(&html));
        let (html, html_truncated) = excerpt.cut_html(html);
        let trimmed = db.text_for_reader(&message, body.parsed(), db.holds_parent(key)?)?;
        let shown = Shown::new(message.into(), body.parsed(), &trimmed, excerpt);
        Ok(Shown { authentication: body.evidence.authentication, html, html_truncated, answered, ..shown })
    }

    pub fn unsent(db: &Db, send: &OutboxEntry, mailbox: Address, excerpt: Excerpt) -> Result<Shown> {
        // A send keeps the contents of its files until it is withdrawn or the provider takes it.
        let has_contents = send.state.receipt().is_none() && !matches!(send.state, send::State::Rejected(_));
        let files = if has_contents && !send.mail.files.is_empty() { db.send_files(send.number)? } else { Vec::new() };
        let describe = |(index, file): (usize, File)| Attachment {
            index,
            size_bytes: file.size_bytes() as u64,
            filename: Some(file.filename),
            content_type: file.content_type,
            content_id: None,
        };
        Ok(Shown {
            outbox_state: Some(send.state.status()),
            attachments: files.into_iter().enumerate().map(describe).collect(),
            ..Shown::new(Listed::unsent(send, mailbox), &parsed_form(send), &send.mail.text, excerpt)
        })
    }

    /// Adds what the owner must see of a send before approving it.
    pub fn for_owner(self, db: &Db, send: &OutboxEntry) -> Result<Shown> {
        let bcc = Some(send.mail.bcc.clone()).filter(|bcc| !bcc.is_empty());
        Ok(Shown { bcc, encloses: Enclosure::of(db, send)?, ..self })
    }

    /// The `read_status` field, for the caller to update, if the message is unread and its body has been fetched.
    pub fn unread_status(&mut self) -> Option<&mut String> {
        Some(&mut self.listed.read_status).filter(|status| *status == "unread" && self.listed.body_pending.is_none())
    }

    fn new(listed: Listed, parsed: &ParsedMail, trimmed: &str, excerpt: Excerpt) -> Shown {
        let text = if excerpt.untrimmed { parsed.text.whole() } else { trimmed };
        let window = excerpt.window(text);
        Shown {
            received_at: listed.created_at,
            listed: Listed { snippet: None, attachment_count: None, ..listed },
            authentication: None,
            text: with_cut_marked(&window),
            truncated: window.next_offset.is_some(),
            total_chars: window.total_chars,
            next_offset: window.next_offset,
            trimmed: text.len() < parsed.text.whole().len(),
            from_name: parsed.from.as_ref().and_then(|party| party.name.clone()),
            hidden_text_removed: parsed.hidden_text,
            malformed: parsed.flaw.as_ref().map(ToString::to_string),
            unreadable: parsed.unreadable.as_ref().map(ToString::to_string),
            html: None,
            html_truncated: None,
            attachments: parsed.attachments.clone(),
            answered: None,
            outbox_state: None,
            bcc: None,
            encloses: None,
        }
    }
}

fn parsed_form(send: &OutboxEntry) -> ParsedMail {
    ParsedMail { text: Text::plain(send.mail.text.clone()), ..ParsedMail::default() }
}
