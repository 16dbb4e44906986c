//! A send, as it is queued and as it stands in the outbox.

use anyhow::Result;
use serde::{Deserialize, Serialize};

use super::{Key, MailboxId, Message, column::digest};
use crate::{
    mail::{Address, Direction, Outgoing, Purpose, Receipt, Sending, Summary},
    secrets::random_hex,
    time::Time,
};

#[derive(Clone, Copy, Debug, PartialEq, Eq, strum::EnumString, strum::IntoStaticStr)]
#[strum(serialize_all = "snake_case")]
pub enum Author {
    /// An endpoint's answer.
    Route,
    /// A tool call under the agent's grant.
    Agent,
    Owner,
}

#[derive(
    Clone,
    Copy,
    Debug,
    PartialEq,
    Eq,
    PartialOrd,
    Ord,
    Serialize,
    Deserialize,
    strum::Display,
    strum::EnumString,
    strum::IntoStaticStr,
)]
#[serde(rename_all = "snake_case")]
#[strum(serialize_all = "snake_case")]
pub enum SendState {
    Queued,
    Review,
    /// Blocked by a quota or by the account's standing, and tried again now and then.
    Parked,
    /// It may have gone out, and the provider no longer honours its key.
    Unknown,
    Failed,
    Sent,
    Rejected,
}

pub struct NewSend {
    pub mailbox: MailboxId,
    pub key: String,
    /// The idempotency key of the tool call, which is not `key` if this took an automatic reply's place.
    pub caller_key: Option<String>,
    pub author: Author,
    pub parent: Option<Key>,
    pub counted_for: Option<String>,
    /// Why a person must approve it first.
    pub review: Option<String>,
    pub mail: Outgoing,
}

impl NewSend {
    /// Starts the keys that we make, and no caller's.
    pub const KEY_PREFIX: &str = "restante-";

    pub fn new(mailbox: MailboxId, author: Author, mail: Outgoing) -> NewSend {
        let key = format!("{}{}", Self::KEY_PREFIX, random_hex::<16>());
        NewSend { mailbox, key, caller_key: None, author, parent: None, counted_for: None, review: None, mail }
    }

    /// Makes this the one automatic reply to `parent`. Any device derives the same key, so only one can send it.
    pub fn automatic(mut self, parent: &Message) -> NewSend {
        let hash = |part: &[u8]| digest(&[part, parent.address.as_str().as_bytes(), parent.summary.id.as_bytes()]);
        self.key = format!("{}reply-{:016x}{:016x}", Self::KEY_PREFIX, hash(b"0"), hash(b"1"));
        self.parent = Some(parent.key);
        self.counted_for = Some(parent.counted_sender());
        self
    }
}

#[derive(Clone, Debug)]
pub struct OutboxEntry {
    pub number: i64,
    pub id: String,
    pub mailbox: MailboxId,
    pub key: String,
    pub spent_keys: u32,
    pub digest: i64,
    pub caller_key: Option<String>,
    pub author: Author,
    pub approved: bool,
    pub parent: Option<Key>,
    pub is_automatic: bool,
    pub state: SendState,
    pub code: Option<String>,
    pub detail: Option<String>,
    pub failures: u32,
    pub created_at: Time,
    pub due_at: Time,
    pub held_until: Option<Time>,
    pub unclear_since: Option<Time>,
    pub receipt: Option<Receipt>,
    /// Its files have names and no contents.
    pub mail: Outgoing,
}

impl OutboxEntry {
    pub const ID_PREFIX: &str = "out_";

    pub fn idempotency_key(&self) -> String {
        if self.spent_keys == 0 { self.key.clone() } else { format!("{}-{}", self.key, self.spent_keys) }
    }

    pub fn is_reply(&self) -> bool {
        self.parent.is_some() && !matches!(self.mail.purpose, Purpose::Forward(_))
    }

    /// Whether it surely did not go out, and will not by itself.
    pub fn is_dropped(&self) -> bool {
        matches!(self.state, SendState::Failed | SendState::Rejected)
    }

    pub fn has_content(&self, mail: &Outgoing) -> bool {
        content_digest(mail).is_ok_and(|digest| digest == self.digest)
    }

    /// How it would be listed, before the provider has listed it.
    pub fn summary(&self, mailbox: &Address) -> Summary {
        let receipt = self.receipt.clone().unwrap_or_default();
        let in_review = self.state == SendState::Review || receipt.status == "pending_review";
        let delivery_status = match self.state {
            SendState::Failed | SendState::Rejected => "failed",
            _ if receipt.status == "sent" => "sent",
            _ => "accepted",
        };
        Summary {
            id: if receipt.message_id.is_empty() { self.id.clone() } else { receipt.message_id },
            direction: Direction::Outbound,
            created_at: self.created_at,
            header_from: Some(mailbox.to_string()),
            to: self.mail.to.clone(),
            cc: self.mail.cc.clone(),
            subject: self.mail.subject.clone(),
            sending: Sending {
                delivery_status: (!in_review).then(|| delivery_status.into()),
                delivery_detail: self.detail.clone(),
                review_status: in_review.then(|| "pending_review".into()),
                sent_as: receipt.sent_as,
                scheduled_at: self.mail.send_at,
            },
            ..Summary::default()
        }
    }
}

pub(super) fn content_digest(mail: &Outgoing) -> Result<i64> {
    Ok(digest(&[&serde_json::to_vec(mail)?]))
}
