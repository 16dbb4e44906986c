//! The accounts that are open right now, which of them serves each mailbox, and whether that mailbox is reachable.

use std::{collections::BTreeMap, sync::Arc};

use parking_lot::Mutex;
use serde::{Deserialize, Serialize};
use tokio::sync::watch;

use super::{Capabilities, Identity, Provider};
use crate::{config::Account, mail::Address, time::Time};

/// An account whose key the provider has accepted.
pub struct Session {
    pub account: Account,
    pub provider: Arc<dyn Provider>,
    pub identity: Identity,
    pub mailboxes: Vec<Address>,
}

impl Session {
    pub fn capabilities(&self) -> &'static Capabilities {
        Capabilities::of(self.account.provider)
    }
}

/// How a mailbox's mail reaches us.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, strum::Display, schemars::JsonSchema)]
#[serde(rename_all = "snake_case")]
#[strum(serialize_all = "snake_case")]
pub enum Link {
    Live,
    Polling,
    Offline,
}

/// Which connections to the provider work for one mailbox.
#[derive(Clone, Copy, Default, PartialEq)]
pub struct Reach {
    pub listing: bool,
    pub hints: bool,
}

#[derive(Clone, Default)]
pub struct Directory {
    reach: Arc<watch::Sender<BTreeMap<Address, Reach>>>,
    synced_at: Arc<Mutex<BTreeMap<Address, Time>>>,
    sessions: Arc<Mutex<BTreeMap<String, Arc<Session>>>>,
    recheck: Arc<watch::Sender<()>>,
    resync: Arc<watch::Sender<()>>,
    waiters: Arc<watch::Sender<Waiters>>,
}

/// How many callers wait for new mail. Polling is more frequent while any do.
#[derive(Clone, Copy, Default)]
pub struct Waiters {
    pub for_mail: usize,
    /// No hint announces a bounce, so these callers need polling even while the link is live.
    pub for_sends: usize,
}

/// Counts as a waiter until it is dropped.
pub struct Waiting {
    waiters: Arc<watch::Sender<Waiters>>,
    for_send: bool,
}

impl Drop for Waiting {
    fn drop(&mut self) {
        self.waiters.send_modify(|waiters| {
            waiters.for_mail -= 1;
            waiters.for_sends -= usize::from(self.for_send);
        });
    }
}

impl Directory {
    pub fn insert(&self, session: Arc<Session>) {
        self.sessions.lock().insert(session.account.name.to_string(), session);
    }

    pub fn remove(&self, account: &str) {
        self.sessions.lock().remove(account);
    }

    pub fn sessions(&self) -> Vec<Arc<Session>> {
        self.sessions.lock().values().cloned().collect()
    }

    pub fn account(&self, name: &str) -> Option<Arc<Session>> {
        self.sessions.lock().get(name).cloned()
    }

    pub fn serving(&self, mailbox: &Address) -> Option<Arc<Session>> {
        self.sessions.lock().values().find(|session| session.mailboxes.contains(mailbox)).cloned()
    }

    pub fn link(&self, mailbox: &Address) -> Link {
        match self.reach.borrow().get(mailbox) {
            Some(Reach { listing: true, hints: true }) => Link::Live,
            Some(Reach { listing: true, hints: false }) => Link::Polling,
            _ => Link::Offline,
        }
    }

    pub fn is_online(&self, mailbox: &Address) -> bool {
        self.link(mailbox) != Link::Offline
    }

    pub fn update_reach(&self, mailbox: &Address, update: impl FnOnce(&mut Reach)) {
        self.reach.send_if_modified(|all| {
            let reach = all.entry(mailbox.clone()).or_default();
            let before = *reach;
            update(reach);
            *reach != before
        });
    }

    pub fn note_synced(&self, mailbox: &Address, at: Time) {
        self.synced_at.lock().insert(mailbox.clone(), at);
    }

    /// When the last complete listing of new mail began, if there was one in this run. The mirror's time may be older.
    pub fn synced_at(&self, mailbox: &Address) -> Option<Time> {
        self.synced_at.lock().get(mailbox).copied()
    }

    /// Fires when any mailbox's link changes.
    pub fn link_changes(&self) -> watch::Receiver<BTreeMap<Address, Reach>> {
        self.reach.subscribe()
    }

    /// Asks every account to read its key and its list of mailboxes again.
    pub fn recheck(&self) {
        self.recheck.send_replace(());
    }

    pub fn rechecks(&self) -> watch::Receiver<()> {
        self.recheck.subscribe()
    }

    /// Asks for every mailbox to be listed now, after a change at the provider that no hint will announce.
    pub fn resync(&self) {
        self.resync.send_replace(());
    }

    pub fn resyncs(&self) -> watch::Receiver<()> {
        self.resync.subscribe()
    }

    pub fn wait(&self, for_send: bool) -> Waiting {
        self.waiters.send_modify(|waiters| {
            waiters.for_mail += 1;
            waiters.for_sends += usize::from(for_send);
        });
        Waiting { waiters: self.waiters.clone(), for_send }
    }

    pub fn waiters(&self) -> watch::Receiver<Waiters> {
        self.waiters.subscribe()
    }
}
