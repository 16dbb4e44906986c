//! The accounts that are open right now, and which of them serves each mailbox.

use std::{collections::BTreeMap, sync::Arc};

use tokio::sync::watch;

use super::{Identity, Provider};
use crate::{config::Account, mail::Address};

/// An account whose key the provider has accepted.
pub struct Session {
    pub account: Account,
    pub provider: Arc<dyn Provider>,
    pub identity: Identity,
    pub mailboxes: Vec<Address>,
}

#[derive(Clone, Default)]
pub struct Directory {
    sessions: Arc<watch::Sender<BTreeMap<String, Arc<Session>>>>,
    recheck: Arc<watch::Sender<()>>,
    resync: Arc<watch::Sender<()>>,
    waiters: Arc<watch::Sender<Waiters>>,
}

/// How many callers wait for news, which makes polling quicker.
#[derive(Clone, Copy, Default)]
pub struct Waiters {
    pub for_mail: usize,
    /// No frame tells of a bounce, so these need polling even beside a socket.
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
        self.sessions.send_modify(|sessions| drop(sessions.insert(session.account.name.to_string(), session)));
    }

    pub fn remove(&self, account: &str) {
        self.sessions.send_if_modified(|sessions| sessions.remove(account).is_some());
    }

    pub fn sessions(&self) -> Vec<Arc<Session>> {
        self.sessions.borrow().values().cloned().collect()
    }

    pub fn account(&self, name: &str) -> Option<Arc<Session>> {
        self.sessions.borrow().get(name).cloned()
    }

    pub fn serving(&self, mailbox: &Address) -> Option<Arc<Session>> {
        self.sessions.borrow().values().find(|session| session.mailboxes.contains(mailbox)).cloned()
    }

    /// Has every account read its key and its list of mailboxes again.
    pub fn recheck(&self) {
        self.recheck.send_replace(());
    }

    /// Has every mailbox listed now, after a change at the provider that no frame will tell of.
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

    pub fn rechecks(&self) -> watch::Receiver<()> {
        self.recheck.subscribe()
    }
}
