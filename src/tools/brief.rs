//! Small rows, for an agent that goes through much mail. A field that has its usual value is left out.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_with::skip_serializing_none;

use super::{
    size_budget::Row,
    view::{Listed, Shown},
};
use crate::{
    mail::{Address, Direction, plain, trust::Trust},
    state::send,
    store::Message,
    time::Time,
};

const SUBJECT_CHARS: usize = 120;

#[skip_serializing_none]
#[derive(Default, Serialize, Deserialize, JsonSchema)]
#[serde(default)]
pub struct Brief {
    pub id: String,
    pub email: Option<Address>,
    /// Of inbound mail.
    pub header_from: Option<String>,
    /// Of sent mail.
    pub to: Option<Vec<String>>,
    pub subject: Option<String>,
    pub created_at: Option<Time>,
    pub trust: Option<Trust>,
    pub read_status: Option<String>,
    pub automated: Option<bool>,
    pub flagged: Option<bool>,
    pub body_pending: Option<bool>,
    pub delivery_status: Option<String>,
    /// Of a send that is held.
    pub review_status: Option<String>,
    /// Of a send whose time is still to come.
    pub scheduled_at: Option<Time>,
    /// For mail that has not left this machine.
    pub outbox_state: Option<send::Status>,
    pub labels: Option<Vec<String>>,
    pub attachment_count: Option<u32>,
    pub snippet: Option<String>,
    pub text: Option<String>,
    pub next_offset: Option<usize>,
}

impl Brief {
    pub fn of(listed: Listed) -> Brief {
        let is_inbound = listed.direction == Direction::Inbound;
        let is_scheduled = listed.sending.is_scheduled_after(Time::now());
        Brief {
            review_status: listed.sending.review_status.filter(|status| status.starts_with("pending")),
            scheduled_at: listed.sending.scheduled_at.filter(|_| is_scheduled),
            id: listed.id,
            header_from: listed.header_from.filter(|_| is_inbound),
            to: (!is_inbound).then_some(listed.to),
            subject: Some(plain::head(&listed.subject, SUBJECT_CHARS).to_owned()),
            created_at: Some(Time(listed.created_at.0 - listed.created_at.0.rem_euclid(1_000_000))),
            trust: Some(listed.trust),
            read_status: Some(listed.read_status).filter(|status| status == "unread"),
            automated: listed.automated.then_some(true),
            flagged: listed.flagged,
            body_pending: listed.body_pending,
            delivery_status: listed.sending.delivery_status.filter(|it| !["sent", "delivered"].contains(&it.as_str())),
            labels: Some(listed.labels).filter(|labels| !labels.is_empty()),
            attachment_count: listed.attachment_count,
            ..Brief::default()
        }
    }

    pub fn with_snippet(message: Message) -> Brief {
        let mut listed = Listed::from(message);
        Brief { snippet: listed.snippet.take(), ..Brief::of(listed) }
    }

    pub fn with_text(shown: Shown) -> Brief {
        Brief {
            attachment_count: Some(shown.attachments.len() as u32).filter(|&count| count > 0),
            text: Some(shown.unreadable.map_or(shown.text, |why| format!("[unreadable: {why}]"))),
            next_offset: shown.next_offset,
            outbox_state: shown.outbox_state,
            ..Brief::of(shown.listed)
        }
    }
}

/// A row in the form that the caller asked for.
#[derive(Serialize)]
#[serde(untagged)]
#[expect(clippy::large_enum_variant, reason = "the full form is the larger one")]
pub enum FullOrBrief<Full> {
    Full(Full),
    Brief(Brief),
}

impl FullOrBrief<Shown> {
    pub fn new(shown: Shown, is_brief: bool) -> Self {
        if is_brief { FullOrBrief::Brief(Brief::with_text(shown)) } else { FullOrBrief::Full(shown) }
    }

    /// The read status field, for the caller to update, if the message is unread and its body has been fetched.
    pub fn unread_status(&mut self) -> Option<&mut String> {
        match self {
            FullOrBrief::Full(shown) => shown.unread_status(),
            FullOrBrief::Brief(brief) => brief.read_status.as_mut().filter(|_| brief.body_pending.is_none()),
        }
    }
}

impl Row for Brief {
    fn texts(&self) -> Vec<&str> {
        [&self.header_from, &self.subject, &self.snippet, &self.text].into_iter().filter_map(Option::as_deref).collect()
    }
}

impl<Full: Row> Row for FullOrBrief<Full> {
    fn texts(&self) -> Vec<&str> {
        match self {
            FullOrBrief::Full(full) => full.texts(),
            FullOrBrief::Brief(brief) => brief.texts(),
        }
    }
}
