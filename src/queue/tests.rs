use anyhow::ensure;
use tokio::sync::watch;

use super::*;
use crate::{store::testing::TestStore, time::MINUTE};

/// One job, due at a time. Recording its outcome fails while `is_broken` is set.
struct OneJob {
    due_at: Time,
    is_broken: AtomicBool,
    attempts: watch::Sender<u32>,
    is_done: watch::Sender<bool>,
}

impl OneJob {
    fn due_at(due_at: Time) -> Arc<OneJob> {
        Arc::new(OneJob { due_at, is_broken: false.into(), attempts: Default::default(), is_done: Default::default() })
    }
}

impl Work for OneJob {
    type Ticket = ();
    type Job = ();
    type Outcome = ();

    const NAME: &str = "test";
    const TOPIC: Topic = Topic::Outbox;

    fn take(&self, _: &Tx, batch: &mut Batch<Self>) -> Result<()> {
        if !*self.is_done.borrow() && batch.running.is_empty() && batch.is_due(self.due_at) {
            batch.start((), ());
        }
        Ok(())
    }

    async fn attempt(&self, (): ()) {
        self.attempts.send_modify(|attempts| *attempts += 1);
    }

    fn record(&self, _: &Tx, (): &()) -> Result<()> {
        ensure!(!self.is_broken.load(Relaxed), "a constraint failed");
        self.is_done.send_replace(true);
        Ok(())
    }
}

#[tokio::test]
async fn a_job_starts_when_the_stores_clock_reaches_its_time() {
    let store = TestStore::open();
    let work = OneJob::due_at(store.now() + 5 * MINUTE);
    assert_eq!(run_once(&work, &store).await, Some(5 * MINUTE));
    store.advance(5 * MINUTE);
    assert_eq!((run_once(&work, &store).await, *work.attempts.borrow()), (None, 1));
}

#[tokio::test]
async fn an_outcome_that_cannot_be_recorded_is_reported_and_kept_without_a_second_attempt() {
    let store = TestStore::open();
    let work = OneJob::due_at(store.now());
    work.is_broken.store(true, Relaxed);
    let _queue = tokio::spawn(run(work.clone(), Store::clone(&store), CancellationToken::new()));
    store.health.changes().wait_for(|all| !all.is_empty()).await.unwrap();
    let condition = store.health.conditions().remove(0);
    assert_eq!((condition.code, condition.message.as_str()), (Code::QueueFailing, "a constraint failed"));

    store.nudge(Topic::Outbox);
    work.is_broken.store(false, Relaxed);
    store.health.changes().wait_for(|all| all.is_empty()).await.unwrap();
    assert_eq!((*work.attempts.borrow(), *work.is_done.borrow()), (1, true));
}
