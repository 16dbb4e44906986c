//! What a provider says of a message without its body, and the changes that can be made to one.

use std::str::FromStr;

use anyhow::ensure;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_with::skip_serializing_none;

use super::{Address, parsed::bare_subject};
use crate::time::Time;

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
pub enum Direction {
    #[default]
    Inbound,
    Outbound,
}

#[derive(Clone, Debug, Default)]
pub struct Summary {
    pub id: String,
    pub direction: Direction,
    /// By the provider's clock.
    pub created_at: Time,
    /// The bare From address; `None` unless there is exactly one.
    pub header_from: Option<String>,
    pub envelope_from: Option<String>,
    pub verified_domain: Option<String>,
    pub to: Vec<String>,
    pub cc: Vec<String>,
    pub reply_to: Vec<String>,
    pub subject: String,
    pub conversation_id: Option<String>,
    pub size_bytes: Option<u64>,
    pub unread: bool,
    /// `None` if the provider did not report labels. The mirror then keeps the labels and trash state that it has.
    pub labels: Option<Vec<String>>,
    pub deleted_at: Option<Time>,
    /// Why the provider flagged it, if it did.
    pub flag: Option<String>,
    /// `None` for inbound and imported mail.
    pub stage: Option<Stage>,
    pub sending: Sending,
}

impl Summary {
    pub fn sender(&self) -> Option<Address> {
        self.header_from.as_deref()?.parse().ok()
    }

    pub fn recipients(&self) -> impl Iterator<Item = &String> {
        self.to.iter().chain(&self.cc)
    }

    /// The well-formed addresses in To and Cc, apart from the mailbox's own, with or without a `+tag`.
    pub fn others_addressed(&self, mailbox: &Address) -> Vec<Address> {
        self.recipients()
            .filter(|recipient| !mailbox.receives_for_any([*recipient]))
            .filter_map(|recipient| Address::of(recipient).ok())
            .collect()
    }

    /// Whether this message and other mail look like one exchange: they have the same subject apart from `Re:`, and
    /// one of this message's `senders` is among the other's `recipients`.
    pub fn pairs_with<'a>(
        &self,
        senders: impl IntoIterator<Item = &'a String>,
        recipients: &[&String],
        subject: &str,
    ) -> bool {
        let is_recipient =
            |sender: &String| Address::of(sender).is_ok_and(|it| it.is_among(recipients.iter().copied()));
        senders.into_iter().any(is_recipient) && bare_subject(&self.subject) == bare_subject(subject)
    }

    pub fn is_in_review(&self) -> bool {
        self.stage == Some(Stage::InReview)
    }

    pub fn has_failed(&self) -> bool {
        self.stage.is_some_and(Stage::has_failed)
    }

    /// Who gets a plain reply. The sender chooses `Reply-To`, and no verdict covers it.
    pub fn reply_recipients(&self) -> Vec<String> {
        match self.direction {
            Direction::Outbound => self.to.clone(),
            Direction::Inbound if self.reply_to.is_empty() => self.header_from.iter().cloned().collect(),
            Direction::Inbound => self.reply_to.clone(),
        }
    }
}

/// How far sent mail has come at the provider. Each provider maps its own status words to this.
#[derive(Clone, Copy, Debug, PartialEq, Eq, strum::EnumString, strum::IntoStaticStr)]
#[strum(serialize_all = "snake_case")]
pub enum Stage {
    /// It waits in the provider's own review queue.
    InReview,
    UnderWay,
    Delivered,
    /// The recipient's server refused it.
    Bounced,
    /// The provider's reviewer rejected it.
    Rejected,
    /// The provider could not send it.
    Failed,
}

impl Stage {
    pub fn has_failed(self) -> bool {
        matches!(self, Stage::Bounced | Stage::Rejected | Stage::Failed)
    }
}

/// The provider's own words about sent mail. They are shown to callers; decisions go by [`Stage`].
#[skip_serializing_none]
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct Sending {
    pub delivery_status: Option<String>,
    pub delivery_detail: Option<String>,
    pub review_status: Option<String>,
    pub sent_as: Option<String>,
    pub scheduled_at: Option<Time>,
}

impl Sending {
    /// Whether the mail is set to go out at a time that is still to come.
    pub fn is_scheduled_after(&self, now: Time) -> bool {
        self.scheduled_at.is_some_and(|at| at > now)
    }
}

/// A label's name, in the one spelling that every provider takes.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(try_from = "String")]
#[schemars(description = "")]
pub struct Label(String);

impl Label {
    /// Starts the labels that a provider sets for itself.
    pub const RESERVED: &str = "e2a:";

    pub fn is_reserved(&self) -> bool {
        self.0.starts_with(Label::RESERVED)
    }

    pub fn as_str(&self) -> &str {
        &self.0
    }
}

impl FromStr for Label {
    type Err = anyhow::Error;
    fn from_str(text: &str) -> anyhow::Result<Label> {
        let name = text.trim().to_ascii_lowercase();
        let well_formed = name.chars().all(|c| c.is_ascii_alphanumeric() || ":_-".contains(c));
        ensure!(well_formed && (1..=64).contains(&name.len()), "a label is 1 to 64 of a-z, 0-9, ':', '_' and '-'");
        Ok(Label(name))
    }
}

impl TryFrom<String> for Label {
    type Error = anyhow::Error;
    fn try_from(text: String) -> anyhow::Result<Label> {
        text.parse()
    }
}

/// A change to a message. The mirror makes it at once, and the provider when it can be reached.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Change {
    Labels {
        add: Vec<Label>,
        remove: Vec<Label>,
    },
    Trash,
    Restore,
    Read(bool),
    /// A reply to the message has gone out.
    Answered,
    /// The message is our own copy of mail that we sent, and belongs in the provider's sent mail.
    FileAsSent,
}
