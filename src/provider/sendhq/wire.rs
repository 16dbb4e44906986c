//! SendHQ's JSON. Few of its fields are specified, so each may be missing or of another type.

use serde::{Deserialize, Serialize};
use serde_json::{Map, Value};
use serde_with::{As, DefaultOnError, skip_serializing_none};

use crate::{
    mail::{Address, Direction, Sending, Stage, Summary, plain::one_line},
    time::Time,
};

#[derive(Deserialize)]
#[serde(bound = "T: Deserialize<'de>")]
pub struct List<T> {
    /// A row that cannot be read is `None`: it still counts towards the offset.
    #[serde(with = "As::<Vec<DefaultOnError>>")]
    pub data: Vec<Option<T>>,
}

#[derive(Deserialize)]
pub struct Inbox {
    pub id: String,
    pub address: Address,
}

/// A list row or a detail.
#[serde_with::apply(
    Option => #[serde(default, with = "As::<DefaultOnError>")],
    Vec => #[serde(default, with = "As::<DefaultOnError>")],
)]
#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Email {
    pub id: String,
    direction: Option<String>,
    status: Option<String>,
    error: Option<String>,
    thread_id: Option<String>,
    created_at: Option<Time>,
    unread: Option<bool>,
    subject: Option<String>,
    pub from: Option<String>,
    pub to: Vec<String>,
    pub cc: Vec<String>,
    pub reply_to: Option<String>,
    pub text: Option<String>,
    pub html: Option<String>,
    pub raw: Option<String>,
    pub attachments: Vec<Attachment>,
}

#[serde_with::apply(Option => #[serde(default, with = "As::<DefaultOnError>")])]
#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Attachment {
    pub id: Option<String>,
    pub filename: Option<String>,
    pub content_type: Option<String>,
    pub size_bytes: Option<usize>,
}

impl Email {
    pub fn summary(&self) -> Summary {
        let outbound = self.direction.as_deref() == Some("out");
        let bare = |party: &String| Address::of(party).ok().map(|address| address.to_string());
        Summary {
            id: self.id.clone(),
            direction: if outbound { Direction::Outbound } else { Direction::Inbound },
            created_at: self.created_at.unwrap_or_else(Time::now),
            header_from: self.from.as_ref().and_then(bare),
            to: self.to.iter().filter_map(bare).collect(),
            cc: self.cc.iter().filter_map(bare).collect(),
            reply_to: self.reply_to.iter().filter_map(bare).collect(),
            subject: one_line(self.subject.as_deref().unwrap_or_default()).into_owned(),
            conversation_id: self.thread_id.clone().filter(|id| !id.is_empty()),
            unread: !outbound && self.unread != Some(false),
            stage: outbound.then_some(match self.status.as_deref() {
                Some("delivered" | "complained") => Stage::Delivered,
                Some("bounced") => Stage::Bounced,
                Some("failed") => Stage::Failed,
                _ => Stage::UnderWay,
            }),
            sending: Sending {
                delivery_status: self.status.clone().filter(|_| outbound),
                delivery_detail: self.error.clone().filter(|_| outbound),
                ..Sending::default()
            },
            ..Summary::default()
        }
    }
}

/// The body of a send or a reply.
#[skip_serializing_none]
#[derive(Serialize)]
pub struct Send<'a> {
    pub from: &'a Address,
    pub to: &'a [String],
    #[serde(skip_serializing_if = "<[_]>::is_empty")]
    pub cc: &'a [String],
    #[serde(skip_serializing_if = "<[_]>::is_empty")]
    pub bcc: &'a [String],
    pub reply_to: Option<&'a str>,
    pub reply_to_email_id: Option<&'a str>,
    pub subject: Option<&'a str>,
    pub text: Option<&'a str>,
    pub html: Option<&'a str>,
    pub template: Option<Template>,
    pub draft_id: Option<String>,
}

#[derive(Serialize)]
pub struct Template {
    pub key: String,
    pub data: Map<String, Value>,
}

/// A sent email, a draft or an upload.
#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Created {
    pub id: String,
    #[serde(default, with = "As::<DefaultOnError>")]
    pub provider_message_id: Option<String>,
}
