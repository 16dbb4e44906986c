//! Keeps the mirror whole. A frame is a hint that saves a poll; the listing is the truth.
//!
//! This file opens an account and keeps it open. A start, a new key and a wake from sleep all take that one path.

mod changes;
mod fetcher;
mod history;
mod listener;
mod lister;

use std::{collections::HashSet, sync::Arc, time::Duration};

use anyhow::Result;
use parking_lot::Mutex;
use tokio::{
    sync::{Notify, watch},
    task::JoinSet,
    time::sleep,
};
use tokio_util::sync::CancellationToken;

use self::{changes::ChangePusher, fetcher::Fetcher};
use crate::{
    config::{Account, Live},
    health::{Code, Health},
    mail::{Address, Pattern},
    provider::{self, Directory, Fault, FaultKind, Provider, Session},
    queue,
    retry::backoff,
    secrets::Secret,
    store::{Mailbox, MailboxId, Store},
};

/// How often the account's list of mailboxes, its owner and its quota are read again.
const RECHECK: Duration = Duration::from_mins(10);
/// How often a key that the provider rejects is looked up again.
const RECHECK_REJECTED: Duration = Duration::from_secs(10);

#[derive(Clone)]
pub struct Syncer {
    pub store: Store,
    pub health: Health,
    pub directory: Directory,
    pub config: Live,
    pub wakes: watch::Receiver<()>,
}

/// One mailbox of an open account, shared by the tasks that serve it.
struct Mirror {
    syncer: Syncer,
    session: Arc<Session>,
    id: MailboxId,
    address: Address,
    /// Asks for a full round: the socket has opened or closed.
    link_changed: Notify,
    /// Asks for the newest mail only.
    catch_up: Notify,
    /// The provider answers again.
    revived: Notify,
    sweep_history: Notify,
}

impl Syncer {
    /// Serves the account until it is dropped.
    pub async fn run(mut self, account: Account) {
        let name = account.name.to_string();
        let mut rechecks = self.directory.rechecks();
        let (mut key, mut failures) = (None, 0);
        // Sockets that another client took stay theirs.
        let yielded = Arc::new(Mutex::new(HashSet::new()));
        self.expect_mailboxes(&account).await;
        loop {
            let mut wakes = self.wakes.clone();
            let turn = async {
                match self.open(&account, &mut key).await {
                    Ok((session, mailboxes)) => {
                        failures = 0;
                        let _claim = Claim { syncer: &self, session: session.clone() };
                        let _tasks = self.serve(&session, mailboxes, &yielded);
                        self.until_outdated(&session, &mut key, &mut rechecks).await;
                    }
                    Err(slowly) => {
                        failures += 1;
                        tokio::select! {
                            () = sleep(retry_delay(failures, slowly)) => {}
                            _ = rechecks.changed() => key = None,
                        }
                    }
                }
            };
            tokio::select! {
                () = turn => {}
                // Connections from before a sleep are dead, and do not know it.
                Ok(()) = wakes.changed() => {
                    tracing::info!(account = name, "woke from sleep; reconnecting");
                    failures = 0;
                }
            }
            self.wakes = wakes;
        }
    }

    async fn expect_mailboxes(&self, account: &Account) {
        for pattern in &account.mailboxes {
            if let Pattern::Exact(address) = pattern {
                let (name, address) = (account.name.clone(), address.clone());
                // A failure shows in health, and opening the account writes this again.
                let _ = self.store.write(move |tx| tx.expect_mailbox(name.as_str(), &address)).await;
            }
        }
    }

    /// On failure, says why in health and returns whether to retry slowly.
    async fn open(&self, account: &Account, key: &mut Option<Secret>) -> Result<(Arc<Session>, Vec<Mailbox>), bool> {
        let name = account.name.as_str();
        let fail = |code, error: anyhow::Error| {
            self.health.retain(|condition| {
                condition.subject != name || condition.code == code || !code_is_about_opening(condition.code)
            });
            self.health.raise(code, name, error);
            false
        };
        let secret = match key.take() {
            Some(secret) => secret,
            None => account.load_key().await.map_err(|error| fail(Code::KeyUnavailable, error))?,
        };
        *key = Some(secret.clone());
        let provider = provider::open(account, secret).map_err(|error| fail(Code::ProviderUnreachable, error))?;
        let identity = provider.identity().await.map_err(|fault| {
            let code = condition_of(&fault);
            if code == Code::KeyRejected {
                *key = None;
            }
            fail(code, anyhow::Error::msg(fault.brief()));
            code != Code::ProviderUnreachable
        })?;
        let session =
            self.session(account, provider, identity).await.map_err(|error| !fail(Code::MailboxUnchosen, error))?;

        let session = Arc::new(session);
        let opened = session.clone();
        let assign = self.store.write(move |tx| {
            let owner = opened.account.owner.as_ref().or(opened.identity.owner.as_ref());
            tx.assign_mailboxes(opened.account.name.as_str(), owner, &opened.mailboxes)
        });
        // Claimed before the write, so that no other account takes the same mailboxes meanwhile.
        self.directory.insert(session.clone());
        let mailboxes = assign.await.map_err(|_| {
            self.directory.remove(name);
            false
        })?;
        self.health.forget(name);
        if let Some(missing) = session.identity.missing(&account.mailboxes) {
            self.health.raise(Code::MailboxNotFound, name, missing);
        }
        tracing::info!(account = name, mailboxes = mailboxes.len(), "account is open");
        Ok((session, mailboxes))
    }

    async fn session(
        &self,
        account: &Account,
        provider: Arc<dyn Provider>,
        identity: provider::Identity,
    ) -> Result<Session> {
        let mut chosen = account.mailboxes.clone();
        if chosen.is_empty() {
            // What was taken unasked, or created through us, stays taken when the key comes to see more.
            let mut taken = self.store.read(|db| db.mailboxes()).await?;
            taken.retain(|m| {
                m.account.as_deref() == Some(account.name.as_str()) && identity.mailboxes.contains(&m.address)
            });
            chosen.extend(taken.into_iter().map(|mailbox| Pattern::Exact(mailbox.address)));
        }
        let mut mailboxes = identity.choose(&chosen)?;
        let is_free =
            |mailbox: &Address| self.directory.serving(mailbox).is_none_or(|other| other.account.name == account.name);
        mailboxes.retain(is_free);
        Ok(Session { account: account.clone(), provider, identity, mailboxes })
    }

    /// The tasks end when the set is dropped. That is as safe as a crash, which they must survive anyway.
    fn serve(&self, session: &Arc<Session>, mailboxes: Vec<Mailbox>, yielded: &listener::Yielded) -> JoinSet<()> {
        let mirror = |mailbox: Mailbox| {
            Arc::new(Mirror {
                syncer: self.clone(),
                session: session.clone(),
                id: mailbox.id,
                address: mailbox.address,
                link_changed: Notify::new(),
                catch_up: Notify::new(),
                revived: Notify::new(),
                sweep_history: Notify::new(),
            })
        };
        let mirrors: Vec<_> = mailboxes.into_iter().map(mirror).collect();
        let fetcher = Arc::new(Fetcher::new(self.clone(), session.clone(), &mirrors));
        let pusher = Arc::new(ChangePusher { session: session.clone(), health: self.health.clone() });

        let mut tasks = JoinSet::new();
        tasks.spawn(queue::run(fetcher.clone(), self.store.clone(), CancellationToken::new()));
        tasks.spawn(queue::run(pusher, self.store.clone(), CancellationToken::new()));
        for mirror in mirrors {
            tasks.spawn(listener::run(mirror.clone(), fetcher.clone(), yielded.clone()));
            tasks.spawn(lister::run(mirror.clone(), fetcher.clone()));
            tasks.spawn(history::run(mirror));
        }
        tasks
    }

    /// Returns once the account has another key, other mailboxes or another owner.
    async fn until_outdated(&self, session: &Session, key: &mut Option<Secret>, rechecks: &mut watch::Receiver<()>) {
        loop {
            let reads_key = tokio::select! {
                _ = rechecks.changed() => true,
                () = self.key_stays_rejected(session) => true,
                () = sleep(RECHECK) => false,
            };
            // A keychain that has locked since is no reason to give up a key that works.
            if reads_key
                && let Ok(current) = session.account.load_key().await
                && key.as_ref() != Some(&current)
            {
                *key = Some(current);
                return;
            }
            let Ok(identity) = session.provider.identity().await else { continue };
            match self.session(&session.account, session.provider.clone(), identity).await {
                Ok(now) if now.mailboxes != session.mailboxes || now.identity.owner != session.identity.owner => return,
                Ok(now) => self.directory.insert(Arc::new(now)),
                Err(_) => {}
            }
        }
    }

    async fn key_stays_rejected(&self, session: &Session) {
        let mut changes = self.health.changes();
        let is_ours = |subject: &str| session.mailboxes.iter().any(|mailbox| mailbox.as_str() == subject);
        while !self.health.conditions().iter().any(|c| c.code == Code::KeyRejected && is_ours(&c.subject)) {
            let _ = changes.changed().await;
        }
        sleep(RECHECK_REJECTED).await;
    }
}

/// Withdraws an open account, however its turn ends.
struct Claim<'a> {
    syncer: &'a Syncer,
    session: Arc<Session>,
}

impl Drop for Claim<'_> {
    fn drop(&mut self) {
        self.syncer.directory.remove(self.session.account.name.as_str());
        self.session.mailboxes.iter().for_each(|mailbox| self.syncer.health.forget(mailbox.as_str()));
    }
}

fn code_is_about_opening(code: Code) -> bool {
    use Code::*;
    matches!(code, KeyUnavailable | KeyRejected | MailboxUnchosen | MailboxNotFound | ProviderUnreachable)
}

fn condition_of(fault: &Fault) -> Code {
    match fault.kind {
        FaultKind::Unauthorized => Code::KeyRejected,
        FaultKind::NotFound => Code::MailboxNotFound,
        FaultKind::Refused if fault.status == Some(403) => Code::MailboxNotFound,
        _ => Code::ProviderUnreachable,
    }
}

/// A 401 or 404 is probably final, but an outage looks the same, so it is retried, only later.
fn retry_delay(failures: u32, slowly: bool) -> Duration {
    backoff(if slowly { failures + 3 } else { failures })
}
