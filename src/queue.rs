//! The one loop behind every queue: take what is due, attempt it, record the outcome, sleep.
//! All state is in the table, so a restart needs no special path.

use std::{collections::HashMap, sync::Arc, time::Duration};

use anyhow::Result;
use tokio::{task::JoinSet, time::sleep};
use tokio_util::sync::CancellationToken;

use crate::{
    retry::backoff,
    store::{Store, Topic, Tx},
    time::Time,
};

/// How long attempts that are under way may take to finish when the daemon stops.
const GRACE: Duration = Duration::from_secs(2);
/// A disk that has room again is noticed within this.
const STORAGE_RETRY: Duration = Duration::from_secs(5);

pub trait Work: Send + Sync + 'static {
    /// What `take` needs to know of a job that is under way.
    type Ticket: Clone + Send + 'static;
    type Job: Send + 'static;
    type Outcome: Send + Sync + 'static;

    const TOPIC: Topic;

    /// Picks what can start now. What this writes is on disk before any attempt begins.
    fn take(&self, tx: &Tx, batch: &mut Batch<Self>) -> Result<()>;

    fn attempt(&self, job: Self::Job) -> impl Future<Output = Self::Outcome> + Send;

    /// Repeated until it holds, so a full disk does not cost an answer that has been given.
    fn record(&self, tx: &Tx, outcome: &Self::Outcome) -> Result<()>;
}

pub struct Batch<W: Work + ?Sized> {
    /// Jobs under way, and those of this batch.
    pub running: Vec<W::Ticket>,
    jobs: Vec<(W::Ticket, W::Job)>,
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
        time.since(Time::now()).inspect(|&wait| self.look_again_in(wait)).is_none()
    }
}

pub async fn run<W: Work>(work: Arc<W>, store: Store, stop: CancellationToken) {
    let mut nudges = store.watch(W::TOPIC);
    let (mut attempts, mut tickets) = (JoinSet::new(), HashMap::new());
    let mut failures = 0;
    while !stop.is_cancelled() {
        nudges.mark_unchanged();
        let next = match take(work.clone(), &store, tickets.values().cloned().collect()).await {
            Ok(batch) => {
                for (ticket, job) in batch.jobs {
                    tickets.insert(attempts.spawn(attempt(work.clone(), store.clone(), job)).id(), ticket);
                }
                failures = 0;
                batch.next
            }
            Err(error) => Some(complain(&mut failures, &error)),
        };
        tokio::select! {
            () = stop.cancelled() => {}
            _ = nudges.changed() => {}
            () = sleep(next.unwrap_or_default()), if next.is_some() => {}
            Some(first) = attempts.join_next_with_id() => {
                for finished in std::iter::once(first).chain(std::iter::from_fn(|| attempts.try_join_next_with_id())) {
                    tickets.remove(&finished.map_or_else(|panic| panic.id(), |(id, ())| id));
                }
            }
        }
    }
    let _ = tokio::time::timeout(GRACE, async { while attempts.join_next().await.is_some() {} }).await;
}

async fn take<W: Work>(work: Arc<W>, store: &Store, running: Vec<W::Ticket>) -> Result<Batch<W>> {
    let mut batch = Batch { running, jobs: Vec::new(), next: None };
    store.write(move |tx| work.take(tx, &mut batch).map(|()| batch)).await
}

async fn attempt<W: Work>(work: Arc<W>, store: Store, job: W::Job) {
    let outcome = Arc::new(work.attempt(job).await);
    let mut failures = 0;
    loop {
        let (work, outcome) = (work.clone(), outcome.clone());
        match store.write(move |tx| work.record(tx, &outcome)).await {
            Ok(()) => return,
            Err(error) => sleep(complain(&mut failures, &error)).await,
        }
    }
}

fn complain(failures: &mut u32, error: &anyhow::Error) -> Duration {
    if *failures == 0 {
        tracing::error!("a queue has to wait: {error:#}");
    }
    *failures += 1;
    backoff(*failures).min(STORAGE_RETRY)
}
