//! The one loop behind every queue: take what is due, attempt it, record the outcome, sleep.
//! All state is in the table, so a restart needs no special path.

use std::{
    sync::{
        Arc, Weak,
        atomic::{AtomicBool, Ordering::Relaxed},
    },
    time::Duration,
};

use anyhow::{Result, anyhow};
use parking_lot::Mutex;
use tokio::{
    task::JoinSet,
    time::{Instant, sleep, sleep_until},
};
use tokio_util::sync::CancellationToken;

use crate::{
    health::Code,
    retry::backoff,
    store::{Store, Topic, Tx},
    time::Time,
};

/// How long attempts that are under way may take to finish when the daemon stops.
const GRACE: Duration = Duration::from_secs(2);
/// The longest wait before the queue retries its own failed work, for example on a full disk.
const STORAGE_RETRY: Duration = Duration::from_secs(5);

pub trait Work: Send + Sync + 'static {
    /// What `take` needs to know of a job that is under way.
    type Ticket: Clone + Send + Sync + 'static;
    type Job: Send + 'static;
    type Outcome: Send + Sync + 'static;

    /// Names the queue in health conditions.
    const NAME: &str;
    const TOPIC: Topic;

    /// Picks what can start now. What this writes is on disk before any attempt begins.
    fn take(&self, tx: &Tx, batch: &mut Batch<Self>) -> Result<()>;

    fn attempt(&self, job: Self::Job) -> impl Future<Output = Self::Outcome> + Send;

    /// Stores an attempt's outcome. It is retried until its commit succeeds, so a full disk does not lose an answer.
    fn record(&self, tx: &Tx, outcome: &Self::Outcome) -> Result<()>;
}

pub struct Batch<W: Work + ?Sized> {
    /// The jobs that are under way, including those that this batch starts.
    pub running: Vec<W::Ticket>,
    jobs: Vec<(W::Ticket, W::Job)>,
    now: Time,
    next: Option<Duration>,
}

impl<W: Work + ?Sized> Batch<W> {
    pub fn start(&mut self, ticket: W::Ticket, job: W::Job) {
        self.running.push(ticket.clone());
        self.jobs.push((ticket, job));
    }

    pub fn look_again_in(&mut self, wait: Duration) {
        self.next = Some(self.next.map_or(wait, |next| next.min(wait)));
    }

    /// Whether `time` has come; if not, the queue is looked at again then.
    pub fn is_due(&mut self, time: Time) -> bool {
        let wait = time.since(self.now).filter(|wait| !wait.is_zero());
        if let Some(wait) = wait {
            self.look_again_in(wait);
        }
        wait.is_none()
    }
}

/// The tickets of the jobs that are under way. Only the writer's thread reads them, between the writes that
/// begin and end those jobs.
type Board<T> = Arc<Mutex<Vec<Weak<Claim<T>>>>>;

/// Keeps a job's ticket in the `Board`. If the transaction that took the job fails, the claim is dropped, which removes
/// the ticket.
struct Claim<T> {
    ticket: T,
    is_over: AtomicBool,
}

/// A guard for a job that was marked as over while its outcome was recorded. If that transaction fails, dropping the
/// guard marks the job as running again.
struct Release<T>(Option<Arc<Claim<T>>>);

impl<T> Drop for Release<T> {
    fn drop(&mut self) {
        if let Some(claim) = &self.0 {
            claim.is_over.store(false, Relaxed);
        }
    }
}

type Claimed<W> = (Arc<Claim<<W as Work>::Ticket>>, <W as Work>::Job);

struct Taken<W: Work> {
    jobs: Vec<Claimed<W>>,
    next: Option<Instant>,
}

pub async fn run<W: Work>(work: Arc<W>, store: Store, stop: CancellationToken) {
    let (taker, board, stopping) = (work.clone(), Board::default(), stop.clone());
    let mut batches = store.follow(W::TOPIC, move |tx| {
        if stopping.is_cancelled() { Ok(Taken { jobs: Vec::new(), next: None }) } else { take(&*taker, tx, &board) }
    });
    let (mut attempts, mut next, mut trouble) = (JoinSet::new(), None, Trouble::new(W::NAME, &store));
    loop {
        tokio::select! {
            biased;
            Some(taken) = batches.recv() => match taken {
                Ok(taken) => {
                    for (claim, job) in taken.jobs {
                        attempts.spawn(attempt(work.clone(), store.clone(), claim, job));
                    }
                    next = taken.next;
                    trouble.end();
                }
                Err(error) => next = Some(Instant::now() + trouble.report(&error)),
            },
            () = stop.cancelled() => break,
            () = sleep_until(next.unwrap_or_else(Instant::now)), if next.is_some() => {
                next = None;
                store.nudge(W::TOPIC);
            }
            Some(finished) = attempts.join_next() => {
                if let Err(panic) = finished {
                    let error = anyhow!("an attempt ended in a panic (task {})", panic.id());
                    next = Some(Instant::now() + trouble.report(&error));
                }
            }
        }
    }
    let _ = tokio::time::timeout(GRACE, async { while attempts.join_next().await.is_some() {} }).await;
}

fn take<W: Work>(work: &W, tx: &Tx, board: &Board<W::Ticket>) -> Result<Taken<W>> {
    let mut board = board.lock();
    board.retain(|claim| claim.strong_count() > 0);
    let claims = board.iter().filter_map(Weak::upgrade).filter(|claim| !claim.is_over.load(Relaxed));
    let mut batch = Batch {
        running: claims.map(|claim| claim.ticket.clone()).collect(),
        jobs: Vec::new(),
        now: tx.now(),
        next: None,
    };
    work.take(tx, &mut batch)?;
    let claimed = |(ticket, job)| {
        let claim = Arc::new(Claim { ticket, is_over: AtomicBool::new(false) });
        board.push(Arc::downgrade(&claim));
        (claim, job)
    };
    Ok(Taken {
        jobs: batch.jobs.into_iter().map(claimed).collect(),
        next: batch.next.map(|wait| Instant::now() + wait),
    })
}

async fn attempt<W: Work>(work: Arc<W>, store: Store, claim: Arc<Claim<W::Ticket>>, job: W::Job) {
    let outcome = Arc::new(work.attempt(job).await);
    let mut trouble = Trouble::new(W::NAME, &store);
    loop {
        let (work, outcome, claim) = (work.clone(), outcome.clone(), claim.clone());
        let recorded = store.write(move |tx| {
            work.record(tx, &outcome)?;
            tx.nudge(W::TOPIC);
            claim.is_over.store(true, Relaxed);
            Ok(Release(Some(claim)))
        });
        match recorded.await {
            Ok(mut release) => return drop(release.0.take()),
            Err(error) => sleep(trouble.report(&error)).await,
        }
    }
}

/// A run of failures in the queue's own work. Health shows it until it ends or is dropped.
pub struct Trouble<'a> {
    queue: &'static str,
    store: &'a Store,
    failures: u32,
}

impl<'a> Trouble<'a> {
    pub fn new(queue: &'static str, store: &'a Store) -> Trouble<'a> {
        Trouble { queue, store, failures: 0 }
    }

    /// Returns how long to wait before the next try.
    pub fn report(&mut self, error: &anyhow::Error) -> Duration {
        // If the storage itself is failing, the store has reported that.
        if self.store.state().is_working() {
            self.store.health().raise(Code::QueueFailing, self.queue, error);
        }
        self.failures += 1;
        backoff(self.failures).min(STORAGE_RETRY)
    }

    pub fn end(&mut self) {
        if std::mem::take(&mut self.failures) > 0 {
            self.store.health().clear(Code::QueueFailing, self.queue);
        }
    }
}

impl Drop for Trouble<'_> {
    fn drop(&mut self) {
        self.end();
    }
}

/// Takes what is due, and attempts and records it. Returns how long the queue would then sleep, if it would wake.
#[cfg(test)]
pub async fn run_once<W: Work>(work: &Arc<W>, store: &Store) -> Option<Duration> {
    let taker = work.clone();
    let take = move |tx: &Tx| {
        let mut batch = Batch { running: Vec::new(), jobs: Vec::new(), now: tx.now(), next: None };
        taker.take(tx, &mut batch).map(|()| batch)
    };
    let batch = store.write(take).await.unwrap();
    for (_, job) in batch.jobs {
        let (outcome, work) = (work.attempt(job).await, work.clone());
        store.write(move |tx| work.record(tx, &outcome)).await.unwrap();
    }
    batch.next
}

#[cfg(test)]
mod tests;
