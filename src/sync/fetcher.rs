//! Fetches an account's bodies, many at a time: those that a caller wants, then those owed to an agent, then history.

use std::{collections::HashMap, sync::Arc};

use anyhow::Result;
use parking_lot::Mutex;
use tokio::sync::SemaphorePermit;

use super::{Mirror, Syncer};
use crate::{
    health::Link,
    mail::{Summary, trust::Evidence},
    provider::{Fault, FaultKind, Fetched, Session, Urgency},
    queue::{Batch, Work},
    retry::{self, Breaker, backoff},
    store::{Content, DeliveryState, MailboxId, Need, Origin, Reason, Topic, Tx},
    time::{HOUR, Time},
};

const AT_ONCE: usize = 32;
const HISTORY_AT_ONCE: usize = 8;
/// Callers get through even when every other slot is taken.
const WANTED_AT_ONCE: usize = AT_ONCE + 4;
/// Hints past this many are dropped, since a poll finds their mail anyway.
const MAX_HINTS: usize = 10_000;
/// Mail this small parses in less time than it takes to hand it to another thread.
const TINY_BYTES: usize = 16 << 10;
/// After this many failures, about half an hour, a body is asked for only hourly.
const HOPELESS: u32 = 60;

pub struct Fetcher {
    syncer: Syncer,
    session: Arc<Session>,
    mirrors: HashMap<MailboxId, Arc<Mirror>>,
    hints: Mutex<Vec<(MailboxId, Summary)>>,
    pub breaker: Breaker,
}

pub struct Job {
    mailbox: MailboxId,
    id: String,
    urgency: Urgency,
    failures: u32,
    /// From a frame, for a message that has no row yet.
    hint: Option<Summary>,
}

pub struct Parsed {
    summary: Summary,
    evidence: Evidence,
    content: Content,
    as_of: Time,
    _turn: Option<SemaphorePermit<'static>>,
}

impl Fetcher {
    pub(super) fn new(syncer: Syncer, session: Arc<Session>, mirrors: &[Arc<Mirror>]) -> Fetcher {
        let mirrors = mirrors.iter().map(|mirror| (mirror.id, mirror.clone())).collect();
        Fetcher { syncer, session, mirrors, hints: Mutex::default(), breaker: Breaker::default() }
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
            Urgency::Wanted => WANTED_AT_ONCE,
            Urgency::Owed => AT_ONCE,
            Urgency::History => HISTORY_AT_ONCE,
        };
        let limits = self
            .breaker
            .allows(slots)
            .and_then(|slots| Ok((slots, self.session.provider.budget().allowance(urgency)?)));
        match limits {
            Ok((slots, allowance)) => slots.saturating_sub(batch.running.len()).min(allowance.saturating_sub(started)),
            Err(wait) => {
                batch.look_again_in(wait);
                0
            }
        }
    }

    fn take_due(&self, tx: &Tx, batch: &mut Batch<Self>, need: Need, before: usize) -> Result<()> {
        let urgency = match need {
            Need::Wanted => Urgency::Wanted,
            Need::Owed => Urgency::Owed,
            Need::History => Urgency::History,
        };
        let account = self.session.account.name.as_str();
        if tx.due_fetches(account, need, 1)?.is_empty() {
            return Ok(());
        }
        let room = self.room(batch, urgency, batch.running.len() - before);
        if room == 0 {
            return Ok(());
        }
        let mut due = tx.due_fetches(account, need, batch.running.len() + room)?;
        due.retain(|fetch| self.mirrors.contains_key(&fetch.mailbox) && !batch.running.contains(&fetch.id));
        for fetch in due.into_iter().take(room) {
            let job = Job { mailbox: fetch.mailbox, id: fetch.id, urgency, failures: fetch.failures, hint: None };
            batch.start(job.id.clone(), job);
        }
        Ok(())
    }

    /// A hint is fetched directly if nothing is ahead of it. Otherwise it joins the queue, and shows in lists at once.
    fn take_hints(&self, tx: &Tx, batch: &mut Batch<Self>, before: usize) -> Result<()> {
        for (id, summary) in std::mem::take(&mut *self.hints.lock()) {
            let mailbox = tx.mailbox(id)?;
            let is_known = batch.running.contains(&summary.id) || tx.message_named(Some(id), &summary.id)?.is_some();
            // The poll that follows the first listing finds what was announced during it.
            if is_known || mailbox.history_line.is_none() {
                continue;
            }
            if self.room(batch, Urgency::Owed, batch.running.len() - before) == 0 {
                tx.store_summary(&mailbox, &summary, Time::now())?;
                continue;
            }
            let job =
                Job { mailbox: id, id: summary.id.clone(), urgency: Urgency::Owed, failures: 0, hint: Some(summary) };
            batch.start(job.id.clone(), job);
        }
        Ok(())
    }

    fn store(&self, tx: &Tx, job: &Job, parsed: &Parsed) -> Result<()> {
        let mailbox = tx.mailbox(job.mailbox)?;
        if let Some(hint) = job.hint.as_ref().filter(|hint| mailbox.history_line >= Some(hint.created_at)) {
            // Our own fetch has marked it read, and it must not pass for history.
            tx.store_summary(&mailbox, hint, parsed.as_of)?;
        }
        let stored = tx.store_fetched(&mailbox, &parsed.summary, &parsed.evidence, &parsed.content, parsed.as_of)?;
        let Some(message) = stored.filter(|message| message.origin == Origin::Owed) else { return Ok(()) };
        let routes = self.syncer.config.borrow().clone();
        tx.owe(&message, &routes.routes, |_| true)?;
        if message.continues_a_thread() && mailbox.watermark < Some(message.summary.created_at) {
            // The frame of an earlier message of its thread may have been lost.
            self.mirrors[&job.mailbox].catch_up.notify_one();
        }
        Ok(())
    }

    fn defer(&self, tx: &Tx, job: &Job, fault: &Fault) -> Result<()> {
        let mailbox = tx.mailbox(job.mailbox)?;
        if let Some(hint) = &job.hint {
            tx.store_summary(&mailbox, hint, Time::now())?;
        }
        let Some(message) = tx.message_named(Some(job.mailbox), &job.id)? else { return Ok(()) };
        let is_about_link =
            matches!(fault.kind, FaultKind::Unreachable | FaultKind::Throttled | FaultKind::Unauthorized)
                || self.syncer.health.link(mailbox.address.as_str()) == Link::Offline;
        if fault.kind != FaultKind::Throttled && (is_about_link || job.failures == 0) {
            self.breaker.failed(retry::LONGEST);
        }
        if fault.kind == FaultKind::Unauthorized {
            // A socket outlives its key, so nothing else would tell before the next poll.
            self.mirrors[&job.mailbox].catch_up.notify_one();
        }
        let wait = match fault.kind {
            FaultKind::Throttled => Default::default(),
            _ if job.failures >= HOPELESS => HOUR,
            _ => backoff(job.failures + 1).max(fault.retry_after.unwrap_or_default()),
        };
        if tx.defer_fetch(message.key, Time::now() + wait, !is_about_link)? && message.origin == Origin::Owed {
            tracing::warn!(id = job.id, "cannot fetch a message: {}", fault.brief());
            tx.note_unrouted(message.key, DeliveryState::Parked, Reason::Unfetchable, Some(&fault.brief()))?;
        }
        Ok(())
    }
}

impl Work for Fetcher {
    type Ticket = String;
    type Job = Job;
    type Outcome = (Job, Result<Parsed, Fault>);

    const TOPIC: Topic = Topic::Fetches;

    fn take(&self, tx: &Tx, batch: &mut Batch<Self>) -> Result<()> {
        let (before, now) = (batch.running.len(), Time::now());
        self.take_due(tx, batch, Need::Wanted, before)?;
        self.take_due(tx, batch, Need::Owed, before)?;
        self.take_hints(tx, batch, before)?;
        self.take_due(tx, batch, Need::History, before)?;
        if let Some(retry) = tx.next_fetch_retry(now)? {
            batch.look_again_in(retry.since(now).unwrap_or_default());
        }
        Ok(())
    }

    async fn attempt(&self, job: Job) -> Self::Outcome {
        let provider = &self.session.provider;
        provider.budget().wait(job.urgency).await;
        let as_of = Time::now();
        let parsed = match provider.fetch(&self.mirrors[&job.mailbox].address, &job.id).await {
            Ok(fetched) if fetched.raw.len() <= TINY_BYTES => parse(fetched, as_of),
            Ok(fetched) => {
                let parsing = tokio::task::spawn_blocking(move || parse(fetched, as_of));
                parsing.await.unwrap_or_else(|panic| Err(Fault::malformed(panic)))
            }
            Err(fault) => Err(fault),
        };
        (job, parsed)
    }

    fn record(&self, tx: &Tx, (job, parsed): &Self::Outcome) -> Result<()> {
        match parsed {
            Ok(parsed) => {
                self.breaker.succeeded();
                self.store(tx, job, parsed)
            }
            Err(fault) => self.defer(tx, job, fault),
        }
    }
}

fn parse(Fetched { summary, evidence, raw, turn }: Fetched, as_of: Time) -> Result<Parsed, Fault> {
    Ok(Parsed { summary, evidence, content: Content::of(raw).map_err(Fault::malformed)?, as_of, _turn: turn })
}
