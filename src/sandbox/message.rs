//! A stored message, and how it appears in a listing, a fetch and a frame.

use std::collections::BTreeSet;

use base64::prelude::*;
use bytes::Bytes;
use jiff::Timestamp;
use serde::Serialize;
use serde_json::{Value, json};

use super::gateway::Position;
use super::inbound::Authentication;
use super::lifecycle::Step;
use super::mime::{self, Attachment};
use super::outbound::{Body, Draft};
use super::stable_id;

#[derive(Default)]
pub struct Message {
    pub mailbox: String,
    pub summary: Summary,
    /// The MIME source. `None` for a draft that has not passed review.
    pub raw: Option<Bytes>,
    /// The `Message-ID` header, without its angle brackets.
    pub message_id: Option<String>,
    pub attachments: Vec<Attachment>,
    pub authentication: Option<Authentication>,
    pub review: Option<Review>,
    /// The contents of outbound mail, until it is sent.
    pub draft: Option<Box<Draft>>,
    /// The body as it was when review began. A reviewer's edits do not change it.
    pub held_body: Option<Body>,
    pub lifecycle: Vec<(Step, Timestamp)>,
}

/// A row of a listing.
#[derive(Default, Serialize)]
pub struct Summary {
    pub id: String,
    pub direction: Direction,
    pub header_from: Option<String>,
    pub envelope_from: Option<String>,
    pub verified_domain: Option<String>,
    pub to: Vec<String>,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub cc: Vec<String>,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub reply_to: Vec<String>,
    pub delivered_to: String,
    pub subject: String,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub conversation_id: Option<String>,
    pub read_status: ReadStatus,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub review_status: Option<&'static str>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub delivery_status: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub sent_as: Option<&'static str>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub scheduled_at: Option<Timestamp>,
    #[serde(flatten)]
    pub flag: Option<Flag>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub size_bytes: Option<usize>,
    pub labels: BTreeSet<String>,
    pub created_at: Timestamp,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub deleted_at: Option<Timestamp>,
}

#[derive(Clone, Copy, Default, PartialEq, Serialize)]
#[serde(rename_all = "lowercase")]
pub enum Direction {
    #[default]
    Inbound,
    Outbound,
}

#[derive(Clone, Copy, Default, PartialEq, Serialize)]
#[serde(rename_all = "lowercase")]
pub enum ReadStatus {
    Unread,
    Read,
    #[default]
    #[serde(rename = "")]
    Outbound,
}

#[derive(Serialize)]
pub struct Flag {
    pub flagged: bool,
    pub flag_reason: &'static str,
}

#[derive(Clone, Copy, PartialEq, Serialize)]
pub enum Review {
    #[serde(rename = "pending_review")]
    Pending,
    #[serde(rename = "review_approved")]
    Approved,
    #[serde(rename = "review_rejected")]
    Rejected,
}

impl Message {
    pub fn position(&self) -> Position {
        (self.summary.created_at, self.summary.id.clone())
    }

    pub fn is_inbound(&self) -> bool {
        self.summary.direction == Direction::Inbound
    }

    pub fn is_read(&self) -> bool {
        self.summary.read_status == ReadStatus::Read
    }

    pub fn is_unread(&self) -> bool {
        self.summary.read_status == ReadStatus::Unread
    }

    pub fn is_trashed(&self) -> bool {
        self.summary.deleted_at.is_some()
    }

    pub fn is_held(&self) -> bool {
        self.review == Some(Review::Pending)
    }

    /// Whether the agent can see this message. Inbound mail is hidden until it passes review.
    pub fn is_visible(&self) -> bool {
        !self.is_inbound() || matches!(self.review, None | Some(Review::Approved))
    }

    pub fn mark_read(&mut self) {
        if self.is_inbound() {
            self.summary.read_status = ReadStatus::Read;
        }
    }

    pub fn trash(&mut self) {
        self.summary.deleted_at.get_or_insert_with(Timestamp::now);
    }

    pub fn restore(&mut self) {
        self.summary.deleted_at = None;
        self.mark_read();
    }

    pub fn set_raw(&mut self, raw: Bytes, parsed: &mail_parser::Message) {
        self.attachments = mime::attachments(parsed).map(|(attachment, _)| attachment).collect();
        self.summary.size_bytes = Some(raw.len());
        self.raw = Some(raw);
    }

    pub fn parse(&self) -> mail_parser::Message<'_> {
        mime::parse(self.raw.as_deref().unwrap_or_default())
    }

    pub fn detail(&self) -> Value {
        let summary = &self.summary;
        let mut detail = json!(summary);
        detail["cc"] = json!(summary.cc);
        detail["reply_to"] = json!(summary.reply_to);
        detail["conversation_id"] = summary.conversation_id.as_deref().unwrap_or_default().into();
        detail["authentication"] = json!(self.authentication);
        detail["raw_message"] = self.raw.as_ref().map(|raw| BASE64_STANDARD.encode(raw)).into();
        detail["attachments"] = json!(self.attachments);
        if self.raw.is_some() {
            detail["parsed"] = json!(mime::digest(&self.parse()));
        }
        if let Some(body) = &self.held_body {
            detail["body"] = json!(body);
        }
        detail
    }

    /// The `email.received` event.
    pub fn frame(&self) -> String {
        let summary = &self.summary;
        let mut data = json!({
            "message_id": summary.id,
            "agent_email": self.mailbox,
            "direction": summary.direction,
            "header_from": summary.header_from,
            "envelope_from": summary.envelope_from,
            "verified_domain": summary.verified_domain,
            "authentication": self.authentication,
            "to": summary.to,
            "cc": summary.cc,
            "reply_to": summary.reply_to,
            "delivered_to": summary.delivered_to,
            "subject": summary.subject,
            "received_at": summary.created_at,
            "lifecycle_transitions": self.transitions(),
        });
        if let Some(conversation) = &summary.conversation_id {
            data["conversation_id"] = json!(conversation);
        }
        if !self.attachments.is_empty() {
            data["attachments"] = json!(self.attachments);
        }
        let id = stable_id("evt_", &format!("{}|email.received", summary.id));
        let created_at = summary.created_at;
        json!({ "type": "email.received", "id": id, "schema_version": "1", "created_at": created_at, "data": data })
            .to_string()
    }
}
