//! Keeps the mirror whole. A frame is a hint that saves a poll; the listing is the truth.

mod account;
mod changes;
mod fetcher;
mod history;
mod listener;
mod lister;

use std::{fmt::Display, sync::Arc, time::Duration};

use tokio::{
    sync::{Notify, watch},
    task::JoinSet,
};
use tokio_util::sync::CancellationToken;

use self::{changes::ChangePusher, fetcher::Fetcher};
use crate::{
    config::Live,
    health::{Code, Health},
    mail::Address,
    provider::{Directory, Fault, FaultKind, Session},
    queue,
    retry::backoff,
    store::{Mailbox, MailboxId, Store},
};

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

    /// Makes `obstacle` the one thing that keeps an account or mailbox from being reached.
    fn obstruct(&self, subject: &str, obstacle: Option<(Code, &dyn Display)>) {
        use Code::*;
        const OBSTACLES: [Code; 5] =
            [KeyUnavailable, KeyRejected, MailboxUnchosen, MailboxNotFound, ProviderUnreachable];
        // The store tells of its own trouble.
        let obstacle = obstacle.filter(|(code, _)| OBSTACLES.contains(code));
        for outdated in OBSTACLES.into_iter().filter(|&code| obstacle.is_none_or(|(current, _)| current != code)) {
            self.health.clear(outdated, subject);
        }
        obstacle.inspect(|(code, message)| self.health.raise(*code, subject, message));
    }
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
fn retry_delay(failures: u32, code: Code) -> Duration {
    let slowly = matches!(code, Code::KeyRejected | Code::MailboxNotFound | Code::MailboxUnchosen);
    backoff(if slowly { failures + 3 } else { failures })
}
