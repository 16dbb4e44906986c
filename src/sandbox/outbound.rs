//! Outgoing mail: review, scheduling, composing and the record of what was sent.

use bytes::Bytes;
use jiff::Timestamp;
use mail_builder::MessageBuilder;
use mail_builder::headers::raw::Raw;
use serde::Serialize;

use super::gateway::Gateway;
use super::inbound::Transport;
use super::lifecycle::Step;
use super::message::{Direction, Message, Review, Summary};
use super::{Incoming, mime, random_id};

pub const RELAY_DOMAIN: &str = "relay.sandbox.test";
pub const CONVERSATION_HEADER: &str = "X-E2A-Conversation-ID";
/// The From address of all sent mail. e2a relays mail from domains that are not verified for sending, and none here is.
const RELAY_ADDRESS: &str = "agent@relay.sandbox.test";

/// A mail that would have left the machine.
#[derive(Clone, Debug)]
pub struct Sent {
    pub id: String,
    pub mailbox: String,
    pub to: Vec<String>,
    pub cc: Vec<String>,
    pub bcc: Vec<String>,
    pub subject: String,
    pub text: String,
    pub html: Option<String>,
    /// The id of the message replied to.
    pub parent: Option<String>,
    /// The `Message-ID` that the recipient sees, without its angle brackets.
    pub message_id: String,
    pub idempotency_key: Option<String>,
    /// The MIME source as the recipient sees it. Unlike the gateway's stored copy, it has a `Message-ID`.
    pub raw: Vec<u8>,
}

#[derive(Clone, Default)]
pub struct Draft {
    pub mailbox: String,
    pub to: Vec<String>,
    pub cc: Vec<String>,
    pub bcc: Vec<String>,
    pub reply_to: Vec<String>,
    pub subject: String,
    pub body: Body,
    pub files: Vec<File>,
    pub conversation_id: String,
    pub parent: Option<String>,
    /// The ids for the References header, oldest first. The last is the parent's `Message-ID`.
    pub references: Vec<String>,
    pub send_at: Option<Timestamp>,
    pub idempotency_key: Option<String>,
}

#[derive(Clone, Default, Serialize)]
pub struct Body {
    pub text: String,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub html: Option<String>,
}

#[derive(Clone)]
pub struct File {
    pub name: String,
    pub content_type: String,
    pub data: Vec<u8>,
}

impl Draft {
    pub fn recipients(&self) -> impl Iterator<Item = &String> {
        self.to.iter().chain(&self.cc).chain(&self.bcc)
    }

    pub fn is_loopback(&self) -> bool {
        self.to == [self.mailbox.as_str()] && self.recipients().count() == 1
    }

    /// Builds the MIME message. It has no `Message-ID`, because at e2a the upstream provider adds that.
    fn compose(&self) -> Bytes {
        let mut builder = MessageBuilder::new().message_id("dropped@below");
        builder = if self.is_loopback() {
            builder.from(self.mailbox.as_str())
        } else {
            builder.from((format!("{} via e2a", self.mailbox), RELAY_ADDRESS.to_owned()))
        };
        let answer_to = if self.reply_to.is_empty() && !self.is_loopback() {
            std::slice::from_ref(&self.mailbox)
        } else {
            &self.reply_to
        };
        for (name, addresses) in [("To", &*self.to), ("Cc", &self.cc), ("Reply-To", answer_to)] {
            if !addresses.is_empty() {
                builder = builder.header(name, Raw::new(addresses.join(", ")));
            }
        }
        if let Some(parent) = self.references.last() {
            builder = builder.in_reply_to(parent.as_str()).references(self.references.as_slice());
        }
        if let Some(html) = &self.body.html {
            builder = builder.html_body(html);
        }
        for file in &self.files {
            builder = builder.attachment(&file.content_type, &file.name, file.data.as_slice());
        }
        let mut raw = Vec::new();
        builder
            .subject(self.subject.replace(['\r', '\n'], ""))
            .header(CONVERSATION_HEADER, Raw::new(&self.conversation_id))
            .text_body(&self.body.text)
            .serialize(&mut raw);
        // The builder always writes a Message-ID, so a placeholder was put on the first line. Remove it.
        Bytes::from(raw).slice("Message-ID: <dropped@below>\r\n".len()..)
    }
}

impl Summary {
    pub fn set_to(&mut self, to: Vec<String>) {
        self.delivered_to = to.first().cloned().unwrap_or_default();
        self.to = to;
    }
}

impl Message {
    pub fn set_draft(&mut self, draft: Box<Draft>) {
        self.summary.set_to(draft.to.clone());
        self.summary.cc = draft.cc.clone();
        self.summary.subject = draft.subject.clone();
        self.draft = Some(draft);
    }

    fn set_review(&mut self, review: Review, at: Timestamp) {
        let (step, outbound_status) = match review {
            Review::Pending => (Step::HELD, "pending_review"),
            Review::Approved => (Step::APPROVED, "sent"),
            Review::Rejected => (Step::REJECTED, "review_rejected"),
        };
        if review == Review::Pending {
            self.held_body = self.draft.as_ref().map(|draft| draft.body.clone());
        }
        self.review = Some(review);
        self.lifecycle.push((step, at));
        self.summary.review_status = (!self.is_inbound()).then_some(outbound_status);
    }
}

impl Gateway {
    /// Stores a send and returns its id.
    pub fn accept(&mut self, draft: Draft) -> String {
        let (id, now) = (random_id("msg_"), self.now());
        let summary = Summary {
            id: id.clone(),
            direction: Direction::Outbound,
            header_from: Some(draft.mailbox.clone()),
            conversation_id: Some(draft.conversation_id.clone()),
            // e2a reports this even for mail that was never held, and even if sending fails.
            review_status: Some("sent"),
            scheduled_at: draft.send_at,
            created_at: now,
            ..Summary::default()
        };
        let lifecycle = vec![(Step::ACCEPTED, now)];
        let mut message = Message { mailbox: draft.mailbox.clone(), summary, lifecycle, ..Message::default() };
        message.set_draft(Box::new(draft));
        self.insert(message);
        if self.faults.hold_sends {
            self.edit(&id, |message| message.set_review(Review::Pending, now));
        } else {
            self.enqueue(&id);
        }
        id
    }

    /// Releases a held message. Inbound mail then appears in listings, but gets no frame and stays flagged.
    pub fn approve(&mut self, id: &str) {
        let now = self.now();
        if self.message(id).is_held() {
            self.edit(id, |message| message.set_review(Review::Approved, now));
            self.enqueue(id);
        }
    }

    pub fn reject(&mut self, id: &str) {
        let now = self.now();
        self.edit(id, |message| message.set_review(Review::Rejected, now));
    }

    fn enqueue(&mut self, id: &str) {
        let now = self.now();
        let Some(draft) = &self.message(id).draft else { return };
        let (raw, is_loopback, send_at) = (draft.compose(), draft.is_loopback(), draft.send_at);
        self.edit(id, |message| {
            message.set_raw(raw.clone(), &mime::parse(&raw));
            message.summary.delivery_status = Some("accepted".into());
            message.summary.sent_as = Some(if is_loopback { "own_address" } else { "relay" });
            if !is_loopback {
                message.summary.envelope_from = Some(RELAY_ADDRESS.into());
                message.lifecycle.push((Step::QUEUED, now));
            }
        });
        let id = id.to_owned();
        match send_at.filter(|time| *time > now) {
            Some(time) => self.schedule(time, move |gateway| gateway.submit(&id)),
            None => self.submit(&id),
        }
    }

    fn submit(&mut self, id: &str) {
        let now = self.now();
        let Some(is_cancelled) = self.find(id).map(|it| it.is_trashed() || self.faults.fail_sends) else { return };
        let mut draft = None;
        self.edit(id, |message| draft = message.draft.take());
        let Some(draft) = draft else { return };
        let message_id = format!("{}@{RELAY_DOMAIN}", random_id(""));
        let (step, status) = match (is_cancelled, draft.is_loopback()) {
            (true, _) => (Step::CANCELLED, "failed"),
            (_, true) => (Step::SUBMITTED_LOCALLY, "sent"),
            _ => (Step::SUBMITTED, "sent"),
        };
        self.edit(id, |message| {
            message.lifecycle.push((step, now));
            message.summary.delivery_status = Some(status.into());
            message.message_id = (!is_cancelled).then(|| message_id.clone());
        });
        if !is_cancelled {
            self.transmit(id, *draft, message_id);
        }
    }

    /// Records the mail as sent, and delivers it to any recipients that are mailboxes of this gateway.
    fn transmit(&mut self, id: &str, draft: Draft, message_id: String) {
        let stored = self.message(id).raw.as_deref().unwrap_or_default();
        let raw = [format!("Message-ID: <{message_id}>\r\n").as_bytes(), stored].concat();
        if draft.is_loopback() {
            // Mail to oneself passes no upstream provider, so its stored copy has the `Message-ID` too.
            self.edit(id, |message| message.set_raw(raw.clone().into(), &mime::parse(&raw)));
        }
        self.mailbox(&draft.mailbox).conversations.insert(message_id.clone(), draft.conversation_id.clone());
        for recipient in draft.recipients() {
            if self.mailboxes.contains_key(recipient) {
                let transport =
                    if draft.is_loopback() { Transport::Loopback } else { Transport::Smtp(Some(RELAY_ADDRESS.into())) };
                let mail = Incoming { mailbox: Some(recipient.clone()), ..Incoming::raw(raw.clone()) };
                self.receive(mail, Some(transport));
            }
        }
        let Draft { mailbox, to, cc, bcc, subject, body: Body { text, html }, parent, idempotency_key, .. } = draft;
        let id = id.into();
        let sent = Sent { id, mailbox, to, cc, bcc, subject, text, html, parent, message_id, idempotency_key, raw };
        self.sent_watchers.send(sent.clone()).ok();
        self.sent.push(sent);
    }
}
