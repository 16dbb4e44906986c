//! The body of a send, reply or forward, and the limits on the mail made from it.

use std::collections::HashSet;

use base64::prelude::*;
use jiff::{SignedDuration, Timestamp};
use serde::Deserialize;

use super::{Target, input};
use crate::sandbox::error::{Error, Result, require};
use crate::sandbox::inbound::MAX_MAIL_BYTES;
use crate::sandbox::outbound::{Body, Draft, File};

const MAX_RECIPIENTS: usize = 50;
const MAX_REPLY_TO: usize = 5;
const MAX_FILES: usize = 10;
const MAX_SUBJECT_CHARS: usize = 2000;
const MAX_BODY_CHARS: usize = 1 << 20;
const MAX_CONVERSATION_CHARS: usize = 200;
const MAX_DELAY: SignedDuration = SignedDuration::from_hours(90 * 24);

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Request {
    to: Option<Vec<String>>,
    cc: Option<Vec<String>>,
    bcc: Option<Vec<String>>,
    reply_to: Option<ReplyTo>,
    subject: Option<String>,
    text: Option<String>,
    html: Option<String>,
    attachments: Option<Vec<Upload>>,
    conversation_id: Option<String>,
    send_at: Option<Timestamp>,
    pub reply_all: Option<bool>,
    pub quote_history: Option<bool>,
}

#[derive(Deserialize)]
#[serde(untagged)]
enum ReplyTo {
    One(String),
    Several(Vec<String>),
}

#[derive(PartialEq, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Upload {
    filename: String,
    content_type: String,
    data: String,
}

impl Request {
    /// Parses and validates a body. `unsupported` names the fields that this route refuses, though other routes take
    /// them.
    pub fn read(body: &[u8], unsupported: &[&str]) -> Result<Self> {
        let request: Self = input::body(body)?;
        for (name, is_present) in [
            ("to", request.to.is_some()),
            ("subject", request.subject.is_some()),
            ("reply_all", request.reply_all.is_some()),
            ("quote_history", request.quote_history.is_some()),
        ] {
            require(!(is_present && unsupported.contains(&name)), || {
                Error::schema(&format!("body.{name}"), "unknown field")
            })?;
        }
        for (name, text, limit) in [
            ("subject", &request.subject, MAX_SUBJECT_CHARS),
            ("text", &request.text, MAX_BODY_CHARS),
            ("html", &request.html, MAX_BODY_CHARS),
            ("conversation_id", &request.conversation_id, MAX_CONVERSATION_CHARS),
        ] {
            let text = text.as_deref().unwrap_or_default();
            require(text.chars().count() <= limit, || Error::schema(&format!("body.{name}"), "too long"))?;
            require(!text.contains('\0'), || Error::invalid(&format!("{name} holds a NUL")))?;
        }
        require(request.subject.as_deref().is_none_or(is_one_line), || Error::invalid("subject holds a line break"))?;
        Ok(request)
    }

    pub fn require_to(self) -> Result<Self> {
        require(self.to.is_some(), || Error::schema("body", "missing field `to`")).map(|()| self)
    }

    pub fn require_text(self) -> Result<Self> {
        require(self.text.is_some(), || Error::schema("body", "missing field `text`")).map(|()| self)
    }

    pub fn into_draft(self, target: &Target) -> Result<Draft> {
        Ok(Draft {
            mailbox: target.mailbox.clone(),
            to: self.to.unwrap_or_default(),
            cc: self.cc.unwrap_or_default(),
            bcc: self.bcc.unwrap_or_default(),
            reply_to: match self.reply_to {
                Some(ReplyTo::One(address)) if !address.is_empty() => vec![address],
                Some(ReplyTo::Several(addresses)) => addresses,
                _ => Vec::new(),
            },
            subject: self.subject.unwrap_or_default(),
            body: Body { text: self.text.unwrap_or_default(), html: self.html.filter(|html| !html.is_empty()) },
            files: decode(self.attachments.unwrap_or_default())?,
            conversation_id: self.conversation_id.unwrap_or_default(),
            send_at: self.send_at.filter(|time| *time > Timestamp::now()),
            ..Draft::default()
        })
    }
}

pub fn decode(uploads: Vec<Upload>) -> Result<Vec<File>> {
    let files = uploads.into_iter().map(|Upload { filename, content_type, data }| {
        let data = BASE64_STANDARD.decode(data.replace(['\r', '\n'], ""));
        let data = data.map_err(|_| Error::new(400, "invalid_attachment", format!("{filename:?} is not base64")))?;
        Ok(File { name: filename, content_type, data })
    });
    files.collect()
}

/// Refuses a draft that breaks a limit, and reduces its recipients to distinct bare addresses.
pub fn check(draft: &mut Draft) -> Result<()> {
    let mut seen = HashSet::new();
    for list in [&mut draft.to, &mut draft.cc, &mut draft.bcc] {
        for recipient in list.iter_mut() {
            let refusal = || Error::new(400, "invalid_recipient", format!("{recipient:?} is not an address"));
            *recipient = input::address(recipient).ok_or_else(refusal)?;
        }
        list.retain(|address| seen.insert(address.clone()));
        // The mailbox's own address may be in To, but is dropped from Cc and Bcc.
        seen.insert(draft.mailbox.clone());
    }
    require(!draft.to.is_empty() || !draft.cc.is_empty(), || Error::invalid("nobody is in to or cc"))?;
    let too_many = || Error::new(400, "too_many_recipients", format!("more than {MAX_RECIPIENTS} recipients"));
    require(draft.recipients().count() <= MAX_RECIPIENTS, too_many)?;

    let is_answerable = draft.reply_to.iter().all(|address| input::address(address).is_some());
    require(is_answerable && draft.reply_to.len() <= MAX_REPLY_TO, || Error::invalid("reply_to is malformed"))?;
    require(is_one_line(&draft.conversation_id), || Error::invalid("conversation_id holds a line break"))?;
    if let Some(time) = draft.send_at {
        require(time <= Timestamp::now() + MAX_DELAY, || Error::invalid("send_at is more than 90 days away"))?;
        require(!draft.is_loopback(), || Error::invalid("mail to oneself cannot be scheduled"))?;
    }

    require(draft.files.len() <= MAX_FILES, || Error::invalid("too many attachments"))?;
    // e2a notices this only while it composes the mail, so it answers 500, although a retry cannot succeed.
    let is_composable = draft.files.iter().all(|file| is_one_line(&file.name) && is_one_line(&file.content_type));
    require(is_composable, || Error::new(500, "internal_error", "an attachment's name or type holds a line break"))?;
    let texts = draft.subject.len() + draft.body.text.len() + draft.body.html.as_ref().map_or(0, String::len);
    let size = texts + draft.files.iter().map(|file| file.data.len()).sum::<usize>();
    require(size <= MAX_MAIL_BYTES, || Error::new(413, "payload_too_large", "the mail is larger than 10 MiB"))
}

fn is_one_line(text: &str) -> bool {
    !text.contains(['\r', '\n'])
}
