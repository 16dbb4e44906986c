//! What a provider's listing hands to the mirror.

use super::{
    Summary,
    location::{Census, Location},
    trust::Evidence,
};
use crate::time::Time;

/// How soon a request to the provider is needed, most urgent first. The mirror stores the numbers.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Urgency {
    /// A caller is waiting for the result.
    Requested = 0,
    /// New mail that says it is from the owner or a listed sender.
    Listed = 3,
    /// Other new mail, which an agent may be waiting for.
    New = 1,
    /// Mail that another device has sent. A turn waits for it if it may be a reply to the turn's mail.
    SentElsewhere = 4,
    History = 2,
}

/// One page of what changed at the provider. It is stored in one transaction.
#[derive(Debug, Default)]
pub struct Changes {
    pub messages: Vec<Listed>,
    /// The ids of messages that have left the provider's trash, unless this or an earlier page lists them as restored.
    pub purged: Vec<String>,
    pub census: Option<Census>,
    /// `None` until the mailbox's first listing is complete.
    pub progress: Option<Progress>,
    /// With this page, all new mail that the provider held when the scan began is listed.
    pub is_caught_up: bool,
}

#[derive(Debug, Default)]
pub struct Listed {
    pub summary: Summary,
    /// The message was dealt with before restante first saw the mailbox, so no route gets it.
    pub is_history: bool,
    pub location: Option<Location>,
    /// The whole message, if the listing has it. Otherwise it is fetched later.
    pub body: Option<Whole>,
}

#[derive(Debug)]
pub struct Whole {
    /// The MIME source.
    pub raw: Vec<u8>,
    pub evidence: Evidence,
}

/// How far a mailbox has been listed. The times are by the provider's clock.
#[derive(Clone, Debug, PartialEq)]
pub struct Progress {
    pub checkpoint: Checkpoint,
    pub first_listed_at: Time,
    /// No mail up to this time is still to be listed, apart from history.
    pub listed_through: Time,
    /// History from before this time is still to be listed.
    pub backfill_before: Option<Time>,
}

/// Where an inbox goes on listing. Only the provider that wrote it can read it.
#[derive(Clone, Debug, PartialEq)]
pub struct Checkpoint(pub String);

/// Mirrored mail that may change at the provider without any hint.
#[derive(Debug, Default)]
pub struct Watched {
    /// The id and time of each message that the mirror has in the trash.
    pub trashed: Vec<(String, Time)>,
    /// The time of the oldest sent message that is not yet known to be delivered or to have failed.
    pub oldest_unsettled: Option<Time>,
}
