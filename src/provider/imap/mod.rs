//! Any mailbox that has IMAP and SMTP.
//!
//! The server checks no sender and has no idempotency keys, so this module does what a gateway would: it verifies
//! DKIM, names each message by its content, and claims a message before answering it.

mod claim;
mod compose;
mod connection;
mod download;
mod filing;
mod folders;
mod history;
mod idle;
mod inbox;
mod login;
mod mailbox;
mod position;
mod response;
mod scan;
mod sent;
mod signatures;
mod smtp;
mod tls;
mod transport;
mod verifier;
mod wire;

use std::{sync::Arc, time::Duration};

use async_trait::async_trait;

#[doc(hidden)]
pub use self::connection::fetched_bodies;
use self::mailbox::Mailbox;
use super::{Capabilities, Fault, Identity, Inbox, Provider, ReadLimit, Transport};
use crate::{
    config::{self, Account},
    mail::Address,
    secrets::Secret,
};

pub(super) const CAPABILITIES: Capabilities = Capabilities {
    verifies_senders: true,
    keeps_labels: false,
    has_trash: true,
    marks_read: true,
    forwards: false,
    threads_replies: false,
    reports_bounces: false,
    key_window: None,
    poll_without_hints: Duration::from_secs(15),
    quickest_poll: Duration::from_secs(5),
};

pub struct Imap {
    mailbox: Arc<Mailbox>,
    /// IMAP servers state no limit, so this never limits anything.
    read_limit: ReadLimit,
}

impl Imap {
    pub fn new(account: &Account, settings: &config::Imap, key: Secret) -> Imap {
        Imap { mailbox: Arc::new(Mailbox::new(account, settings, key)), read_limit: ReadLimit::default() }
    }
}

#[async_trait]
impl Provider for Imap {
    async fn identity(&self) -> Result<Identity, Fault> {
        self.mailbox.list_folders(&mut *self.mailbox.connection().await?).await?;
        let mailboxes = vec![self.mailbox.settings.address.clone()];
        Ok(Identity { owner: self.mailbox.owner.clone(), mailboxes, ..Identity::default() })
    }

    fn inbox(&self, _: &Address) -> Arc<dyn Inbox> {
        self.mailbox.clone()
    }

    fn transport(&self, _: &Address) -> Arc<dyn Transport> {
        self.mailbox.clone()
    }

    fn read_limit(&self) -> &ReadLimit {
        &self.read_limit
    }
}
