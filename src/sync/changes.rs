//! Takes changes to messages to the provider, in order for each message.

use std::sync::Arc;

use anyhow::Result;

use crate::{
    mail::{Change, location::Relocation},
    provider::{Directory, Fault, FaultKind, Session},
    queue::{Batch, Work},
    retry::backoff,
    store::{Key, PendingChange, Store, Topic, Tx},
};

const AT_ONCE: usize = 4;
/// "Not found" may be an outage, so it is believed only after this many tries.
const NOT_FOUND_TRIES: u32 = 5;

pub struct ChangePusher {
    pub session: Arc<Session>,
    pub directory: Directory,
    pub store: Store,
}

impl ChangePusher {
    async fn push(&self, PendingChange { message, remote, change, .. }: &PendingChange) -> Result<Relocation, Fault> {
        let (inbox, key) = (self.session.provider.inbox(&message.address), message.key);
        if *change != Change::FileAsSent {
            return inbox.apply(remote, change).await;
        }
        let body = self.store.read(move |db| db.body(key)).await;
        match body.map_err(|error| Fault::new(FaultKind::TooEarly, "storage", error))? {
            Some(body) => inbox.file_as_sent(&remote.id, &body.raw).await,
            None => Ok(Relocation::default()),
        }
    }
}

impl Work for ChangePusher {
    type Ticket = Key;
    type Job = PendingChange;
    type Outcome = (PendingChange, Result<Relocation, Fault>);

    const NAME: &str = "changes";
    const TOPIC: Topic = Topic::Changes;

    fn take(&self, tx: &Tx, batch: &mut Batch<Self>) -> Result<()> {
        if !self.session.mailboxes.iter().any(|mailbox| self.directory.is_online(mailbox)) {
            return Ok(());
        }
        for pending in tx.next_changes(self.session.account.name.as_str(), 2 * AT_ONCE as u32)? {
            let key = pending.message.key;
            if batch.running.len() < AT_ONCE && !batch.running.contains(&key) && batch.is_due(pending.due_at) {
                batch.start(key, pending);
            }
        }
        Ok(())
    }

    async fn attempt(&self, pending: PendingChange) -> Self::Outcome {
        let result = self.push(&pending).await;
        (pending, result)
    }

    fn record(&self, tx: &Tx, (pending, result): &Self::Outcome) -> Result<()> {
        let fault = match result {
            Ok(done) => return tx.finish_change(pending, done),
            Err(fault) => fault,
        };
        let is_final = match fault.kind {
            FaultKind::NotFound => pending.failures >= NOT_FOUND_TRIES,
            FaultKind::Unauthorized | FaultKind::Blocked => false,
            _ => !fault.is_transient(),
        };
        if is_final {
            tracing::warn!(id = pending.message.summary.id, "a change was refused: {}", fault.brief());
            tx.record(pending.message.key, None, &format!("the provider refused a change: {fault}"))?;
            return tx.finish_change(pending, &Relocation::default());
        }
        let wait = backoff(pending.failures + 1).max(fault.retry_after.unwrap_or_default());
        tx.defer_change(pending.id, tx.now() + wait)
    }
}
