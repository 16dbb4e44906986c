//! What the tasks that sync a mailbox share.

use std::{fmt::Display, sync::Arc, time::Duration};

use anyhow::Result;
use tokio::{
    sync::{Notify, watch},
    time::Instant,
};

use crate::{
    config::Live,
    health::{Code, Health},
    mail::{Address, Direction, Summary, listing::Urgency, parsed::Bounce},
    provider::{Directory, Inbox, Session},
    retry::backoff,
    store::{Content, Mailbox, MailboxId, Message, Origin, Store, Tx},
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
    /// Known mail has changed at the provider, so the lister should poll soon.
    pub poll_soon: Notify,
    /// Listing works again, so the feed of hints may too.
    pub back_online: Notify,
    /// The provider has refused the account's key. All mailboxes of the account share this.
    pub key_rejected: Arc<Notify>,
    /// When the daemon began to serve the account, which may be long before it could be opened.
    pub served_since: Instant,
}

impl SyncedMailbox {
    pub fn new(
        syncer: &Syncer,
        session: &Arc<Session>,
        mailbox: Mailbox,
        key_rejected: &Arc<Notify>,
        served_since: Instant,
    ) -> SyncedMailbox {
        SyncedMailbox {
            syncer: syncer.clone(),
            session: session.clone(),
            id: mailbox.id,
            inbox: session.provider.inbox(&mailbox.address),
            address: mailbox.address,
            feed_changed: Notify::new(),
            catch_up: Notify::new(),
            back_online: Notify::new(),
            poll_soon: Notify::new(),
            key_rejected: key_rejected.clone(),
            served_since,
        }
    }

    /// How soon the body of this new mail is needed. If the provider gives verdicts, a forged name gains nothing.
    pub fn urgency_of(&self, tx: &Tx, summary: &Summary) -> Result<Urgency> {
        let is_credible = summary.verified_domain.is_some() || !self.session.capabilities().verifies_senders;
        let sender = summary.sender().filter(|_| is_credible && summary.direction == Direction::Inbound);
        let (config, mailbox) = (self.syncer.config.borrow().clone(), tx.mailbox(self.id)?);
        let is_listed = sender.map_or(Ok(false), |sender| tx.is_listed(&config.routes, &mailbox, &sender))?;
        Ok(if is_listed { Urgency::Listed } else { Urgency::New })
    }

    /// Moves the queued body of this new mail ahead of strangers' mail, if its sender is listed.
    pub fn hurry_if_listed(&self, tx: &Tx, summary: &Summary) -> Result<()> {
        if self.urgency_of(tx, summary)? == Urgency::Listed
            && let Some(key) = tx.key_named(Some(self.id), &summary.id)?
        {
            tx.fetch_as_listed(key)?;
        }
        Ok(())
    }

    /// Acts on a message whose body has just been stored.
    pub fn take_in(&self, tx: &Tx, message: &Message, content: &Content) -> Result<()> {
        let config = self.syncer.config.borrow().clone();
        tx.take_in(message, &config.routes)?;
        let may_be_a_bounce =
            message.origin == Origin::New && message.automated && !self.session.capabilities().reports_bounces;
        match may_be_a_bounce.then(|| Bounce::read(content.raw())).flatten() {
            Some(bounce) => tx.note_bounce(message, &bounce),
            None => Ok(()),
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

/// A refused key or a missing mailbox is probably final. An outage looks the same, so both are retried, but slowly.
pub fn retry_delay(failures: u32, code: Code) -> Duration {
    let slowly = matches!(code, Code::KeyRejected | Code::MailboxNotFound | Code::MailboxUnchosen);
    backoff(if slowly { failures + 3 } else { failures })
}
