//! Opens an account and keeps it open. A start, a new key and a wake from sleep all take this one path.

use std::{sync::Arc, time::Duration};

use anyhow::Result;
use tokio::{sync::watch, time::sleep};

use super::{Syncer, condition_of, listener::Yielded, retry_delay};
use crate::{
    config::Account,
    health::Code,
    mail::{Address, Pattern},
    provider::{self, FaultKind, Provider, Session},
    secrets::Secret,
    store::Mailbox,
};

/// How often the account's list of mailboxes, its owner and its quota are read again.
const RECHECK: Duration = Duration::from_mins(10);
/// How often a key that the provider rejects is looked up again.
const RECHECK_REJECTED: Duration = Duration::from_secs(10);

/// Why an account cannot be opened.
struct Obstacle(Code, anyhow::Error);

fn because(code: Code) -> impl FnOnce(anyhow::Error) -> Obstacle {
    move |error| Obstacle(code, error)
}

impl Syncer {
    /// Serves the account until it is dropped.
    pub async fn run(self, account: Account) {
        let name = account.name.as_str();
        let (mut rechecks, mut wakes) = (self.directory.rechecks(), self.wakes.clone());
        wakes.mark_unchanged();
        let (mut key, mut failures, yielded) = (None, 0, Yielded::default());
        self.expect_mailboxes(&account).await;
        loop {
            let turn = async {
                match self.open(&account, &mut key).await {
                    Ok((claim, mailboxes)) => {
                        failures = 0;
                        let _tasks = self.serve(&claim.session, mailboxes, &yielded);
                        self.until_outdated(&claim.session, &mut key, &mut rechecks).await;
                    }
                    Err(Obstacle(code, error)) => {
                        failures += 1;
                        self.obstruct(name, Some((code, &error)));
                        tokio::select! {
                            () = sleep(retry_delay(failures, code)) => {}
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

    /// `key` is kept between calls, since a keychain may be locked after a sleep.
    async fn open(&self, account: &Account, key: &mut Option<Secret>) -> Result<(Claim<'_>, Vec<Mailbox>), Obstacle> {
        let secret = match key {
            Some(secret) => secret.clone(),
            None => key.insert(account.load_key().await.map_err(because(Code::KeyUnavailable))?).clone(),
        };
        let provider = provider::open(account, secret).map_err(because(Code::ProviderUnreachable))?;
        let identity = provider.identity().await.map_err(|fault| {
            key.take_if(|_| fault.kind == FaultKind::Unauthorized);
            Obstacle(condition_of(&fault), anyhow::Error::msg(fault.brief()))
        })?;
        let session =
            Arc::new(self.session(account, provider, identity).await.map_err(because(Code::MailboxUnchosen))?);

        // Claimed before the write, so that no other account takes the same mailboxes meanwhile.
        self.directory.insert(session.clone());
        let claim = Claim { syncer: self, session: session.clone() };
        let assign = self.store.write(move |tx| {
            let owner = session.account.owner.as_ref().or(session.identity.owner.as_ref());
            tx.assign_mailboxes(session.account.name.as_str(), owner, &session.mailboxes)
        });
        let mailboxes = assign.await.map_err(because(Code::StorageFailing))?;

        let name = account.name.as_str();
        self.health.forget(name);
        if let Some(missing) = claim.session.identity.missing(&account.mailboxes) {
            self.health.raise(Code::MailboxNotFound, name, missing);
        }
        tracing::info!(account = name, mailboxes = mailboxes.len(), "account is open");
        Ok((claim, mailboxes))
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
