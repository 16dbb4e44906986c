//! Fetches an account's bodies, many at a time, in the order of `Urgency`.

use std::{collections::HashMap, sync::Arc};

use anyhow::Result;
use parking_lot::Mutex;

use super::context::{SyncedMailbox, Syncer};
use crate::{
    mail::{Summary, listing::Urgency, location::Remote, trust::Evidence},
    provider::{DownloadSlot, Fault, FaultKind, Fetched, Session},
    queue::{Batch, Work},
    retry::{self, Breaker, backoff},
    store::{Content, MailboxId, Origin, Topic, Tx},
    time::{HOUR, Time},
};

const AT_ONCE: usize = 64;
const HISTORY_AT_ONCE: usize = 8;
/// Callers get through even when every other slot is taken.
const REQUESTED_AT_ONCE: usize = AT_ONCE + 4;
/// Hints past this many are dropped, since a poll finds their mail anyway.
const MAX_HINTS: usize = 10_000;
/// Mail this small parses in less time than it takes to hand it to another thread.
pub const TINY_BYTES: usize = 16 << 10;
/// After this many failures, about half an hour, a body is asked for only hourly.
const FAILURES_UNTIL_HOURLY: u32 = 60;

pub struct Fetcher {
    syncer: Syncer,
    session: Arc<Session>,
    mailboxes: HashMap<MailboxId, Arc<SyncedMailbox>>,
    hints: Mutex<Vec<(MailboxId, Summary)>>,
    pub breaker: Breaker,
}

pub struct Job {
    mailbox: MailboxId,
    message: Remote,
    urgency: Urgency,
    failures: u32,
    /// The hint, for a message that is not in the mirror yet.
    hint: Option<Summary>,
}

pub struct Downloaded {
    summary: Summary,
    evidence: Evidence,
    content: Content,
    as_of: Time,
    _slot: Option<DownloadSlot>,
}

impl Fetcher {
    pub(super) fn new(syncer: Syncer, session: Arc<Session>, mailboxes: &[Arc<SyncedMailbox>]) -> Fetcher {
        let mailboxes = mailboxes.iter().map(|mailbox| (mailbox.id, mailbox.clone())).collect();
        Fetcher { syncer, session, mailboxes, hints: Mutex::default(), breaker: Breaker::default() }
    }

    pub fn hint(&self, mailbox: MailboxId, summary: Summary) {
        let mut hints = self.hints.lock();
        if hints.len() < MAX_HINTS {
            hints.push((mailbox, summary));
        }
        self.breaker.succeeded();
        self.syncer.store.nudge(Topic::Fetches);
    }

    /// How many more fetches of this urgency may start, after `started` in this batch.
    fn room(&self, batch: &mut Batch<Self>, urgency: Urgency, started: usize) -> usize {
        let slots = match urgency {
            Urgency::Requested => REQUESTED_AT_ONCE,
            Urgency::Listed | Urgency::New => AT_ONCE,
            Urgency::SentElsewhere | Urgency::History => HISTORY_AT_ONCE,
        };
        let limits = self
            .breaker
            .allows(slots)
            .and_then(|slots| Ok((slots, self.session.provider.read_limit().allowance(urgency)?)));
        match limits {
            Ok((slots, allowance)) => slots.saturating_sub(batch.running.len()).min(allowance.saturating_sub(started)),
            Err(wait) => {
                batch.look_again_in(wait);
                0
            }
        }
    }

    fn take_due(&self, tx: &Tx, batch: &mut Batch<Self>, urgency: Urgency, before: usize) -> Result<()> {
        let account = self.session.account.name.as_str();
        if tx.due_fetches(account, urgency, 1)?.is_empty() {
            return Ok(());
        }
        let room = self.room(batch, urgency, batch.running.len() - before);
        if room == 0 {
            return Ok(());
        }
        let mut due = tx.due_fetches(account, urgency, batch.running.len() + room)?;
        due.retain(|fetch| self.mailboxes.contains_key(&fetch.mailbox) && !batch.running.contains(&fetch.id));
        for fetch in due.into_iter().take(room) {
            let message = tx.remote(&tx.message(fetch.key)?)?;
            batch.start(
                fetch.id,
                Job { mailbox: fetch.mailbox, message, urgency, failures: fetch.failures, hint: None },
            );
        }
        Ok(())
    }

    /// A hint is fetched directly if nothing is ahead of it. Otherwise it joins the queue, and shows in lists at once.
    fn take_hints(&self, tx: &Tx, batch: &mut Batch<Self>, before: usize) -> Result<()> {
        for (id, summary) in std::mem::take(&mut *self.hints.lock()) {
            let mailbox = tx.mailbox(id)?;
            let is_known = batch.running.contains(&summary.id) || tx.key_named(Some(id), &summary.id)?.is_some();
            // The poll that follows the first listing finds what was announced during it.
            if is_known || mailbox.progress.is_none() {
                continue;
            }
            let urgency = self.mailboxes[&id].urgency_of(tx, &summary)?;
            if self.room(batch, urgency, batch.running.len() - before) == 0 {
                queue_hint(tx, &self.mailboxes[&id], &summary)?;
                continue;
            }
            let message = Remote { id: summary.id.clone(), ..Remote::default() };
            batch.start(summary.id.clone(), Job { mailbox: id, message, urgency, failures: 0, hint: Some(summary) });
        }
        Ok(())
    }

    fn store(&self, tx: &Tx, job: &Job, downloaded: &Downloaded) -> Result<()> {
        let mailbox = tx.mailbox(job.mailbox)?;
        let Downloaded { summary, evidence, content, as_of, .. } = downloaded;
        let stored = tx.store_fetched(&mailbox, summary, Origin::of(summary), evidence, content, *as_of)?;
        let Some(message) = stored.map(|key| tx.message(key)).transpose()? else { return Ok(()) };
        self.mailboxes[&job.mailbox].take_in(tx, &message, content)?;
        if message.origin == Origin::New && message.continues_a_thread() && !mailbox.has_listed_before(&message) {
            // The hint of an earlier message of its thread may have been lost.
            self.mailboxes[&job.mailbox].catch_up.notify_one();
        }
        Ok(())
    }

    fn defer(&self, tx: &Tx, job: &Job, fault: &Fault) -> Result<()> {
        let mailbox = &self.mailboxes[&job.mailbox];
        if let Some(hint) = &job.hint {
            queue_hint(tx, mailbox, hint)?;
        }
        let Some(message) = tx.message_named(Some(mailbox.id), &job.message.id)? else { return Ok(()) };
        let is_about_link =
            matches!(fault.kind, FaultKind::Unreachable | FaultKind::RateLimited | FaultKind::Unauthorized)
                || !self.syncer.directory.is_online(&mailbox.address);
        if fault.kind != FaultKind::RateLimited && (is_about_link || job.failures == 0) {
            self.breaker.failed(retry::LONGEST);
        }
        if fault.kind == FaultKind::Unauthorized {
            // A feed of hints stays open after its key is revoked, so trigger a listing, which reports the refused key.
            mailbox.catch_up.notify_one();
        }
        let wait = match fault.kind {
            FaultKind::RateLimited => Default::default(),
            _ if job.failures >= FAILURES_UNTIL_HOURLY => HOUR,
            _ => backoff(job.failures + 1).max(fault.retry_after.unwrap_or_default()),
        };
        tx.defer_fetch(&message, tx.now() + wait, (!is_about_link).then(|| fault.brief()).as_deref())
    }
}

impl Work for Fetcher {
    type Ticket = String;
    type Job = Job;
    type Outcome = (Job, Result<Downloaded, Fault>);

    const NAME: &str = "fetches";
    const TOPIC: Topic = Topic::Fetches;

    fn take(&self, tx: &Tx, batch: &mut Batch<Self>) -> Result<()> {
        let (before, now) = (batch.running.len(), tx.now());
        if !tx.has_queued_fetches()? {
            return self.take_hints(tx, batch, before);
        }
        self.take_due(tx, batch, Urgency::Requested, before)?;
        self.take_due(tx, batch, Urgency::Listed, before)?;
        self.take_due(tx, batch, Urgency::New, before)?;
        self.take_hints(tx, batch, before)?;
        self.take_due(tx, batch, Urgency::SentElsewhere, before)?;
        self.take_due(tx, batch, Urgency::History, before)?;
        if let Some(retry) = tx.next_fetch_retry(now)? {
            batch.look_again_in(retry.since(now).unwrap_or_default());
        }
        Ok(())
    }

    async fn attempt(&self, job: Job) -> Self::Outcome {
        self.session.provider.read_limit().wait(job.urgency).await;
        let as_of = self.syncer.store.now();
        let downloaded = match self.mailboxes[&job.mailbox].inbox.fetch(&job.message).await {
            Ok(fetched) if fetched.summary.id != job.message.id => {
                Err(Fault::malformed("it is another message than the one asked for"))
            }
            Ok(fetched) if fetched.raw.len() <= TINY_BYTES => parse(fetched, as_of),
            Ok(fetched) => {
                let parsing = tokio::task::spawn_blocking(move || parse(fetched, as_of));
                parsing.await.unwrap_or_else(|panic| Err(Fault::malformed(panic)))
            }
            Err(fault) => Err(fault),
        };
        (job, downloaded)
    }

    fn record(&self, tx: &Tx, (job, downloaded): &Self::Outcome) -> Result<()> {
        match downloaded {
            Ok(downloaded) => {
                self.breaker.succeeded();
                self.store(tx, job, downloaded)
            }
            Err(fault) => self.defer(tx, job, fault),
        }
    }
}

fn queue_hint(tx: &Tx, mailbox: &SyncedMailbox, hint: &Summary) -> Result<()> {
    tx.store_summary(mailbox.id, hint, Origin::of(hint), tx.now())?;
    mailbox.hurry_if_listed(tx, hint)
}

fn parse(Fetched { summary, evidence, raw, slot }: Fetched, as_of: Time) -> Result<Downloaded, Fault> {
    Ok(Downloaded { summary, evidence, content: Content::of(raw).map_err(Fault::malformed)?, as_of, _slot: slot })
}
