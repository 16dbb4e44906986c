//! A send, as it is queued and as it stands in the outbox.

use anyhow::Result;

use super::{Key, MailboxId, Message, column::digest};
use crate::{
    mail::{Address, Direction, Outgoing, Purpose, Sending, Stage, Summary},
    secrets::random_hex,
    state::send::{Review, State},
    time::Time,
};

#[derive(Clone, Copy, Debug, PartialEq, Eq, strum::EnumString, strum::IntoStaticStr)]
#[strum(serialize_all = "snake_case")]
pub enum Author {
    /// A route's answer.
    Route,
    /// A tool call under the agent's grant.
    Agent,
    Owner,
    /// restante itself, writing to the owner.
    Notice,
}

pub struct NewSend {
    pub mailbox: MailboxId,
    pub key: String,
    /// The idempotency key of the tool call. It differs from `key` if the send took an automatic reply's place.
    pub caller_key: Option<String>,
    /// A hash of the mail as the caller gave it, before any signature.
    pub digest: i64,
    pub author: Author,
    pub parent: Option<Key>,
    /// The other messages of the parent's turn.
    pub also_answers: Vec<Key>,
    pub counted_for: Option<String>,
    /// An agent's further reply to mail that has its answer.
    pub is_follow_up: bool,
    pub review: Option<Review>,
    pub mail: Outgoing,
}

impl NewSend {
    /// Starts the keys that we make. A caller's key may not start with it.
    pub const KEY_PREFIX: &str = "restante-";

    pub fn new(mailbox: MailboxId, author: Author, mail: Outgoing) -> Result<NewSend> {
        Ok(NewSend {
            mailbox,
            key: format!("{}{}", Self::KEY_PREFIX, random_hex::<16>()),
            caller_key: None,
            digest: digest(&[&serde_json::to_vec(&mail)?]),
            author,
            parent: None,
            also_answers: Vec::new(),
            counted_for: None,
            is_follow_up: false,
            review: None,
            mail,
        })
    }

    /// restante's own mail to `owner` about `message`. It is a reply in the thread if a reply would go to them alone.
    pub fn to_owner(message: &Message, owner: &Address, text: String) -> Result<NewSend> {
        let mut mail = Outgoing::reply(&message.summary, text.replace('\0', ""));
        if mail.to.iter().any(|recipient| Address::of(recipient).ok().as_ref() != Some(owner)) {
            (mail.purpose, mail.to) = (Purpose::New, vec![owner.to_string()]);
        }
        Ok(NewSend { parent: Some(message.key), ..NewSend::new(message.mailbox, Author::Notice, mail)? })
    }

    /// Holds the send for this reason, in addition to any that it has.
    pub fn hold_for(&mut self, review: Review) {
        self.review = Some(match self.review.take() {
            Some(earlier) => earlier.and(review),
            None => review,
        });
    }

    pub(super) fn is_reply(&self) -> bool {
        self.parent.is_some() && self.author != Author::Notice && !matches!(self.mail.purpose, Purpose::Forward(_))
    }

    /// Makes this the one automatic reply to `parent`. Any device derives the same key, so only one can send it.
    pub(super) fn make_automatic(&mut self, parent: &Message, correspondent: String) {
        let hash = |part: &[u8]| digest(&[part, parent.address.as_str().as_bytes(), parent.summary.id.as_bytes()]);
        self.key = format!("{}reply-{:016x}{:016x}", Self::KEY_PREFIX, hash(b"0"), hash(b"1"));
        self.parent = Some(parent.key);
        self.counted_for = Some(correspondent);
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
    pub author: Author,
    pub is_approved: bool,
    pub parent: Option<Key>,
    /// It answers `parent`. A forward and a notice do not.
    pub is_reply: bool,
    pub is_automatic: bool,
    pub is_follow_up: bool,
    pub created_at: Time,
    pub state: State,
    /// The mail to send. Its files have only names here; their contents are in `outbox_payload`.
    pub mail: Outgoing,
}

impl OutboxEntry {
    pub const ID_PREFIX: &str = "out_";

    pub fn idempotency_key(&self) -> String {
        if self.spent_keys == 0 { self.key.clone() } else { format!("{}-{}", self.key, self.spent_keys) }
    }

    /// How the provider would list the send. The status words are those that callers know from listings.
    pub fn summary(&self, mailbox: &Address) -> Summary {
        let stage = match self.state {
            State::Review(_) => Stage::InReview,
            State::Failed { .. } | State::Rejected(_) => Stage::Failed,
            _ => Stage::UnderWay,
        };
        self.summary_at(mailbox, stage)
    }

    pub(super) fn summary_at(&self, mailbox: &Address, stage: Stage) -> Summary {
        let receipt = self.state.receipt();
        let (delivery_status, review_status) = match stage {
            Stage::InReview => (None, Some("pending_review")),
            _ if stage.has_failed() => (Some("failed"), None),
            _ => (Some(receipt.map_or("accepted", |receipt| &receipt.status)), None),
        };
        Summary {
            id: receipt.map_or(&self.id, |receipt| &receipt.message_id).clone(),
            direction: Direction::Outbound,
            created_at: self.created_at,
            header_from: Some(mailbox.to_string()),
            to: self.mail.to.clone(),
            cc: self.mail.cc.clone(),
            subject: self.mail.subject.clone(),
            stage: Some(stage),
            sending: Sending {
                delivery_status: delivery_status.map(str::to_owned),
                delivery_detail: self.state.detail().map(str::to_owned),
                review_status: review_status.map(str::to_owned),
                sent_as: receipt.and_then(|receipt| receipt.sent_as.clone()),
                scheduled_at: self.mail.send_at,
            },
            ..Summary::default()
        }
    }
}
