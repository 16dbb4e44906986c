//! What the tasks that sync a mailbox share.

use std::{fmt::Display, sync::Arc, time::Duration};

use tokio::sync::{Notify, watch};

use crate::{
    config::Live,
    health::{Code, Health},
    mail::Address,
    provider::{Directory, Fault, FaultKind, Inbox, Session},
    retry::backoff,
    store::{Mailbox, MailboxId, Store},
};

#[derive(Clone)]
pub struct Syncer {
    pub store: Store,
    pub health: Health,
    pub directory: Directory,
    pub config: Live,
    /// Fires when the machine wakes from sleep.
    pub wakes: watch::Receiver<()>,
}

/// One mailbox of an open account.
pub struct SyncedMailbox {
    pub syncer: Syncer,
    pub session: Arc<Session>,
    pub id: MailboxId,
    pub address: Address,
    pub inbox: Arc<dyn Inbox>,
    /// The feed of hints has opened or closed, so the lister should look thoroughly.
    pub feed_changed: Notify,
    /// A hint may have been lost, so the lister should look for the latest mail.
    pub catch_up: Notify,
    /// Listing works again, so the feed of hints may too.
    pub back_online: Notify,
    /// The provider has refused the account's key. All mailboxes of the account share this.
    pub key_rejected: Arc<Notify>,
}

impl SyncedMailbox {
    pub fn new(syncer: &Syncer, session: &Arc<Session>, mailbox: Mailbox, key_rejected: &Arc<Notify>) -> SyncedMailbox {
        SyncedMailbox {
            syncer: syncer.clone(),
            session: session.clone(),
            id: mailbox.id,
            inbox: session.provider.inbox(&mailbox.address),
            address: mailbox.address,
            feed_changed: Notify::new(),
            catch_up: Notify::new(),
            back_online: Notify::new(),
            key_rejected: key_rejected.clone(),
        }
    }
}

impl Syncer {
    /// Reports why an account or mailbox cannot be reached, in place of any earlier reason. `None` clears them all.
    pub(super) fn report_obstacle(&self, subject: &str, obstacle: Option<(Code, &dyn Display)>) {
        use Code::*;
        const OBSTACLES: [Code; 5] =
            [KeyUnavailable, KeyRejected, MailboxUnchosen, MailboxNotFound, ProviderUnreachable];
        // The store reports its own failures.
        let obstacle = obstacle.filter(|(code, _)| OBSTACLES.contains(code));
        for outdated in OBSTACLES.into_iter().filter(|&code| obstacle.is_none_or(|(current, _)| current != code)) {
            self.health.clear(outdated, subject);
        }
        if let Some((code, message)) = obstacle {
            self.health.raise(code, subject, message);
        }
    }
}

pub fn condition_of(fault: &Fault) -> Code {
    match fault.kind {
        FaultKind::Unauthorized => Code::KeyRejected,
        FaultKind::NotFound | FaultKind::Forbidden => Code::MailboxNotFound,
        _ => Code::ProviderUnreachable,
    }
}

/// A refused key or a missing mailbox is probably final. An outage looks the same, so both are retried, but slowly.
pub fn retry_delay(failures: u32, code: Code) -> Duration {
    let slowly = matches!(code, Code::KeyRejected | Code::MailboxNotFound | Code::MailboxUnchosen);
    backoff(if slowly { failures + 3 } else { failures })
}
