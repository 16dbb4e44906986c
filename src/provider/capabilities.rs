//! The ways in which providers differ. These are known without a connection, so tools can use them offline.

use std::time::Duration;

use crate::mail::Change;

pub struct Capabilities {
    /// Senders can be proven to be who they claim to be.
    pub verifies_senders: bool,
    pub keeps_labels: bool,
    /// The provider has a trash from which mail can be restored.
    pub has_trash: bool,
    /// Mail can be marked read and unread at the provider.
    pub marks_read: bool,
    /// The provider can forward a message that it holds (`Purpose::Forward`).
    pub forwards: bool,
    /// The provider writes a reply's `In-Reply-To` and `References` itself.
    pub threads_replies: bool,
    /// Listings show that sent mail has bounced. Otherwise a bounce comes as mail.
    pub reports_bounces: bool,
    /// For how long the provider recognises a repeated send by its idempotency key; `None` if it has no such keys.
    pub key_window: Option<Duration>,
    /// The time between polls while there is no feed of hints.
    pub poll_without_hints: Duration,
    /// The shortest time between polls, used while a caller waits for mail.
    pub quickest_poll: Duration,
}

impl Capabilities {
    /// Whether the provider stores this kind of change.
    pub fn keeps(&self, change: &Change) -> bool {
        match change {
            Change::Labels { .. } => self.keeps_labels,
            Change::Trash | Change::Restore => self.has_trash,
            // These are queued without this check, when a transport returns a copy of what it sent.
            Change::Answered | Change::FileAsSent => false,
            Change::Read(_) => self.marks_read,
        }
    }
}
