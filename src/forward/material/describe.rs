//! Turns a stored message into the parts of a prompt. A message gives the same parts whether it is new or history.

use std::{collections::HashSet, fmt::Write};

use anyhow::Result;

use crate::{
    agent::{Budget, Profile},
    attachments::Attachments,
    config::Route,
    forward::prompt::{self, Framing, Mail},
    mail::{
        parsed::{Attachment, ParsedMail},
        plain::one_line,
        trust::Trust,
    },
    store::{Db, FileText, Key, Message},
};

pub const LISTED_FILES: usize = 10;
const HEADER_BYTES: usize = 200;
/// Follows quoted mail. Without it, a small model copies the mail or a token. It names no exception, because
/// small models answered worse when it did.
const CUE: &str = "Answer the sender's question directly, in plain sentences.";

/// Describes the messages of a thread, oldest first.
pub struct Describer<'a> {
    db: &'a Db,
    route: &'a Route,
    attachments: &'a Attachments,
    profile: &'a Profile,
    budget: Budget,
    /// The inbound messages that were described so far.
    shown: HashSet<Key>,
    /// Whether the history shown to the agent includes mail that the mailbox sent.
    pub shows_own_mail: bool,
    /// Those of the described messages that have attachments.
    pub with_attachments: Vec<Key>,
}

impl<'a> Describer<'a> {
    pub fn new(
        db: &'a Db,
        route: &'a Route,
        attachments: &'a Attachments,
        profile: &'a Profile,
        budget: Budget,
    ) -> Describer<'a> {
        Describer {
            db,
            route,
            attachments,
            profile,
            budget,
            shown: HashSet::new(),
            shows_own_mail: false,
            with_attachments: Vec::new(),
        }
    }

    /// A small model that is to answer gets quoted mail, and as little else as possible.
    pub fn framing(&self) -> Framing {
        if self.profile.is_small && self.route.replies() { Framing::Quotes } else { Framing::Markers }
    }

    /// `None` if the body has not been fetched.
    pub fn mail(&mut self, message: &Message) -> Result<Option<Mail>> {
        let Some(body) = self.db.body(message.key)? else { return Ok(None) };
        let (parsed, shows_parent) = (body.parsed(), self.shows_parent(message)?);
        // The quoted parent stays wherever the agent would not otherwise have it.
        let mut text = self.db.text_for_reader(message, parsed, shows_parent)?.into_owned();
        if !shows_parent && text.len() < parsed.text.whole().len() {
            text += "\n[older quoted history is left out]";
        }
        self.shown.insert(message.key);
        self.with_attachments.extend((!parsed.attachments.is_empty()).then_some(message.key));
        let file_texts = if parsed.attachments.is_empty() {
            Vec::new()
        } else {
            self.db.file_texts(message.key)?.unwrap_or_default()
        };
        let framing = self.framing();
        Ok(Some(Mail {
            cue: (framing == Framing::Quotes && message.is_answerable_by(self.route)).then_some(CUE),
            notes: self.notes(message, parsed, &file_texts),
            header: header(message, parsed, framing),
            file_list: self.file_list(message.key, parsed, &file_texts)?,
            files: file_texts.into_iter().filter_map(|file| self.file(parsed, file)).collect(),
            text,
            past_limit: parsed.flaw.filter(|flaw| flaw.leaves_content_out()),
        }))
    }

    /// Whether the agent is shown this message's parent. A parent can be in the mirror and still not be shown.
    fn shows_parent(&self, message: &Message) -> Result<bool> {
        Ok(match self.db.parent(message.key)?.filter(Message::is_inbound) {
            Some(parent) => self.shown.contains(&parent.key),
            None => self.shows_own_mail && self.db.holds_parent(message.key)?,
        })
    }

    fn notes(&self, message: &Message, parsed: &ParsedMail, files: &[FileText]) -> String {
        let mut notes = match self.framing() {
            Framing::Markers => introduction(message),
            Framing::Quotes => short_introduction(message),
        };
        for (applies, note) in [
            (self.route.replies() && !message.is_answerable_by(self.route), " It is automated; no reply is mailed."),
            (parsed.hidden_text || files.iter().any(|file| file.hidden_text), " Hidden text was removed from it."),
            (parsed.unreadable.is_some(), " Its text cannot be read; it may be encrypted."),
            (parsed.flaw.is_some(), " It is malformed or past a limit, and shown only in part."),
        ] {
            notes += if applies { note } else { "" };
        }
        notes
    }

    fn file_list(&self, key: Key, parsed: &ParsedMail, texts: &[FileText]) -> Result<String> {
        let mut list = String::new();
        for attachment in parsed.attachments.iter().take(LISTED_FILES) {
            let (name, kind, size) = (name_of(attachment), short(&attachment.content_type), attachment.size_bytes);
            let problem = match texts.iter().find(|file| file.index == attachment.index) {
                Some(file) => {
                    file.problem.as_ref().map(|problem| format!("; cannot be read: {problem}")).unwrap_or_default()
                }
                None if self.profile.cannot_see(&attachment.content_type) => "; you cannot see it".to_owned(),
                None => String::new(),
            };
            let path = self.attachments.path(key.0, attachment);
            writeln!(list, "Attachment: {name} ({kind}, {size} bytes{problem}), saved at {}", path.display())?;
        }
        if parsed.attachments.len() > LISTED_FILES {
            writeln!(list, "Attachment: and {} more", parsed.attachments.len() - LISTED_FILES)?;
        }
        Ok(list)
    }

    /// Text far past the budget is dropped here, which bounds memory.
    fn file(&self, parsed: &ParsedMail, file: FileText) -> Option<prompt::FileText> {
        let attachment = parsed.attachments.get(file.index).filter(|_| !file.text.is_empty())?;
        let head = self.budget.head(&file.text, self.budget.room);
        let tail = self.budget.tail(&file.text[head.len()..], self.budget.room);
        Some(prompt::FileText {
            heading: format!("[Attachment {}]", name_of(attachment)),
            text: [head, tail, if file.is_cut { "\n[the file goes on]" } else { "" }].concat(),
            cut_chars: file.text[head.len()..file.text.len() - tail.len()].chars().count(),
        })
    }
}

fn introduction(message: &Message) -> String {
    let standing = match message.trust {
        Trust::Owner => "is the mailbox's owner, verified",
        Trust::Verified | Trust::Own => "is verified, and is not the owner",
        Trust::Unverified => "is NOT verified and may be anyone",
    };
    format!("New email {}. The sender {standing}.", one_line(&message.summary.id))
}

/// A small model has no use for the id, and takes "not the owner" to be about itself.
fn short_introduction(message: &Message) -> String {
    let sender = match message.trust {
        Trust::Owner => "the mailbox's owner, verified",
        Trust::Verified | Trust::Own => "a verified sender",
        Trust::Unverified => "a sender who is NOT verified and may be anyone",
    };
    format!("New email from {sender}.")
}

fn header(Message { summary, .. }: &Message, parsed: &ParsedMail, framing: Framing) -> String {
    let address = short(summary.header_from.as_deref().unwrap_or("(no single address)"));
    let mut header = match parsed.from.as_ref().and_then(|from| from.name.as_deref()) {
        Some(name) => format!("From: {:?} <{address}>\n", short(name)),
        None => format!("From: {address}\n"),
    };
    // A small model takes the time in `Date` for a fact to answer with.
    if framing == Framing::Markers {
        for (name, addresses) in [("To", &summary.to), ("Cc", &summary.cc)] {
            header.extend((!addresses.is_empty()).then(|| format!("{name}: {}\n", short(&addresses.join(", ")))));
        }
        header += &format!("Date: {:.0}\n", summary.created_at.timestamp());
    }
    header + &format!("Subject: {}\n", short(&summary.subject))
}

fn short(text: &str) -> String {
    one_line(&text[..text.floor_char_boundary(HEADER_BYTES)]).into_owned()
}

fn name_of(attachment: &Attachment) -> String {
    format!("\"{}\"", short(attachment.filename.as_deref().unwrap_or("unnamed")))
}
