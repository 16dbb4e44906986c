//! The ways in which providers differ. These are known without a connection, so tools can use them offline.

use std::time::Duration;

use crate::mail::Change;

pub struct Capabilities {
    /// The provider reports whether a sender is who they claim to be.
    pub verifies_senders: bool,
    /// The provider has labels, and a trash from which mail can be restored.
    pub files_mail: bool,
    /// Mail can be marked read and unread at the provider.
    pub marks_read: bool,
    /// The provider can forward a message that it holds (`Purpose::Forward`).
    pub forwards: bool,
    /// For how long the provider recognises a repeated send by its idempotency key.
    pub key_window: Duration,
    /// The shortest time between polls, used while a caller waits for mail.
    pub quickest_poll: Duration,
}

impl Capabilities {
    /// Whether the provider stores this kind of change.
    pub fn keeps(&self, change: &Change) -> bool {
        match change {
            Change::Labels { .. } | Change::Trash | Change::Restore => self.files_mail,
            Change::Read(_) => self.marks_read,
        }
    }
}
