//! Opens an account and keeps it open. A start, a new key and a wake from sleep all take this one path.

use std::{sync::Arc, time::Duration};

use anyhow::Result;
use tokio::{
    sync::{Notify, watch},
    task::JoinSet,
    time::{Instant, sleep},
};
use tokio_util::sync::CancellationToken;

use super::{
    changes::ChangePusher,
    context::{SyncedMailbox, Syncer, retry_delay},
    fetcher::Fetcher,
    hints::{self, GivenUp},
    lister,
};
use crate::{
    config::Account,
    health::Code,
    mail::{Address, Pattern},
    provider::{self, FaultKind, Provider, Session},
    queue,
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
        let (mut key, mut failures, given_up) = (None, 0, GivenUp::default());
        let began = Instant::now();
        self.expect_mailboxes(&account).await;
        loop {
            let serve_once = async {
                match self.open(&account, &mut key).await {
                    Ok((open, mailboxes)) => {
                        failures = 0;
                        let key_rejected = Arc::default();
                        let _tasks = self.spawn_tasks(&open.session, mailboxes, &given_up, &key_rejected, began);
                        self.until_outdated(&open.session, &mut key, &mut rechecks, &key_rejected).await;
                    }
                    Err(Obstacle(code, error)) => {
                        failures += 1;
                        self.report_obstacle(name, Some((code, &error)));
                        tokio::select! {
                            () = sleep(retry_delay(failures, code)) => {}
                            _ = rechecks.changed() => key = None,
                        }
                    }
                }
            };
            tokio::select! {
                () = serve_once => {}
                // Connections from before a sleep are dead, and would take long to time out.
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
    async fn open(
        &self,
        account: &Account,
        key: &mut Option<Secret>,
    ) -> Result<(OpenAccount<'_>, Vec<Mailbox>), Obstacle> {
        let secret = match key {
            Some(secret) => secret.clone(),
            None => key.insert(account.load_key().await.map_err(because(Code::KeyUnavailable))?).clone(),
        };
        let provider = provider::open(account, secret).map_err(because(Code::ProviderUnreachable))?;
        let identity = match provider.identity().await {
            Ok(identity) => identity,
            Err(fault) => {
                if fault.kind == FaultKind::Unauthorized {
                    *key = None;
                }
                return Err(Obstacle(fault.condition(), anyhow::Error::msg(fault.brief())));
            }
        };
        let session =
            Arc::new(self.session(account, provider, identity).await.map_err(because(Code::MailboxUnchosen))?);

        // The account enters the directory before the write, so that no other account takes the same mailboxes
        // meanwhile.
        self.directory.insert(session.clone());
        let open = OpenAccount { syncer: self, session: session.clone() };
        let assign = self.store.write(move |tx| {
            let owner = session.account.owner.as_ref().or(session.identity.owner.as_ref());
            tx.assign_mailboxes(session.account.name.as_str(), owner, &session.mailboxes)
        });
        let mailboxes = assign.await.map_err(because(Code::StorageFailing))?;

        let name = account.name.as_str();
        self.health.forget(name);
        if let Some(missing) = open.session.identity.missing(&account.mailboxes) {
            self.health.raise(Code::MailboxNotFound, name, missing);
        }
        tracing::info!(account = name, mailboxes = mailboxes.len(), "account is open");
        Ok((open, mailboxes))
    }

    async fn session(
        &self,
        account: &Account,
        provider: Arc<dyn Provider>,
        identity: provider::Identity,
    ) -> Result<Session> {
        let mut chosen = account.mailboxes.clone();
        if chosen.is_empty() {
            // With no choice in the config, the mailboxes that the account already serves stay chosen, even when the
            // key can now see more.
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
    async fn until_outdated(
        &self,
        session: &Session,
        key: &mut Option<Secret>,
        rechecks: &mut watch::Receiver<()>,
        key_rejected: &Notify,
    ) {
        loop {
            let reads_key = tokio::select! {
                _ = rechecks.changed() => true,
                () = async { key_rejected.notified().await; sleep(RECHECK_REJECTED).await } => true,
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

    /// The tasks end when the set is dropped. That is as safe as a crash, which they must survive anyway.
    fn spawn_tasks(
        &self,
        session: &Arc<Session>,
        mailboxes: Vec<Mailbox>,
        given_up: &GivenUp,
        key_rejected: &Arc<Notify>,
        served_since: Instant,
    ) -> JoinSet<()> {
        let checkpoints: Vec<_> = mailboxes.iter().map(|it| Some(it.progress.as_ref()?.checkpoint.clone())).collect();
        let synced = |mailbox| Arc::new(SyncedMailbox::new(self, session, mailbox, key_rejected, served_since));
        let mailboxes: Vec<_> = mailboxes.into_iter().map(synced).collect();
        let fetcher = Arc::new(Fetcher::new(self.clone(), session.clone(), &mailboxes));
        let pusher = Arc::new(ChangePusher {
            session: session.clone(),
            directory: self.directory.clone(),
            store: self.store.clone(),
        });

        let mut tasks = JoinSet::new();
        tasks.spawn(queue::run(fetcher.clone(), self.store.clone(), CancellationToken::new()));
        tasks.spawn(queue::run(pusher, self.store.clone(), CancellationToken::new()));
        for (mailbox, checkpoint) in mailboxes.into_iter().zip(checkpoints) {
            tasks.spawn(hints::run(mailbox.clone(), fetcher.clone(), given_up.clone()));
            tasks.spawn(lister::run(mailbox, fetcher.clone(), checkpoint));
        }
        tasks
    }
}

/// Takes the account out of the directory when it is dropped.
struct OpenAccount<'a> {
    syncer: &'a Syncer,
    session: Arc<Session>,
}

impl Drop for OpenAccount<'_> {
    fn drop(&mut self) {
        self.syncer.directory.remove(self.session.account.name.as_str());
        for mailbox in &self.session.mailboxes {
            self.syncer.health.forget(mailbox.as_str());
            self.syncer.directory.update_reach(mailbox, |reach| *reach = Default::default());
        }
    }
}
