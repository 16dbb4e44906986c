//! The one thread that writes. Whatever has queued up while it was busy goes into one durable commit.

use std::{
    cell::Cell,
    panic::{AssertUnwindSafe, catch_unwind},
    sync::mpsc,
};

use anyhow::{Context, Result, anyhow, ensure};
use rusqlite::Connection;
use tokio::sync::oneshot;

use super::{Db, Topic, Topics, Tx, failure};
use crate::health::Health;

const GROUP: usize = 64;

pub enum Order {
    Write(Box<dyn Job>),
    Checkpoint(oneshot::Sender<()>),
    Stop(oneshot::Sender<()>),
}

pub trait Job: Send {
    fn run(&mut self, tx: &Tx) -> Result<(), &anyhow::Error>;
    /// Answers the caller, who must hear of success only if the commit held.
    fn finish(self: Box<Self>, commit: &Result<()>);
}

struct Write<F, T> {
    change: Option<F>,
    result: Result<T>,
    answer: oneshot::Sender<Result<T>>,
}

impl<F: FnOnce(&Tx) -> Result<T> + Send, T: Send> Job for Write<F, T> {
    fn run(&mut self, tx: &Tx) -> Result<(), &anyhow::Error> {
        if let Some(change) = self.change.take() {
            let caught = catch_unwind(AssertUnwindSafe(|| change(tx)));
            self.result = caught.unwrap_or_else(|_| Err(anyhow!("a write to the mirror panicked")));
        }
        self.result.as_ref().map(drop)
    }

    fn finish(self: Box<Self>, commit: &Result<()>) {
        let _ = self.answer.send(match commit {
            Ok(()) => self.result,
            Err(error) => Err(anyhow!("cannot write to the mirror: {error}")),
        });
    }
}

pub async fn submit<T: Send + 'static>(
    writer: &mpsc::Sender<Order>,
    change: impl FnOnce(&Tx) -> Result<T> + Send + 'static,
) -> Result<T> {
    let (answer, answered) = oneshot::channel();
    let job = Write { change: Some(change), result: Err(anyhow::Error::msg("the write did not run")), answer };
    let _ = writer.send(Order::Write(Box::new(job)));
    answered.await.context("the mirror is closed")?
}

/// The order is done when its sender is dropped.
pub async fn between_commits(writer: &mpsc::Sender<Order>, order: fn(oneshot::Sender<()>) -> Order) {
    let (done, finished) = oneshot::channel();
    let _ = writer.send(order(done));
    let _ = finished.await;
}

pub fn spawn(connection: Connection, topics: Topics, health: Health) -> Result<mpsc::Sender<Order>> {
    let (writer, orders) = mpsc::channel();
    std::thread::Builder::new().name("store".into()).spawn(move || {
        let tx = Tx { db: Db(connection), nudged: Cell::new(0) };
        let mut stop = None;
        while stop.is_none()
            && let Ok(first) = orders.recv()
        {
            let mut jobs = Vec::new();
            for order in std::iter::once(first).chain(orders.try_iter()).take(GROUP) {
                match order {
                    Order::Write(job) => jobs.push(job),
                    Order::Checkpoint(_done) => drop(tx.0.execute_batch("PRAGMA wal_checkpoint(TRUNCATE)")),
                    Order::Stop(done) => stop = Some(done),
                }
            }
            commit_group(&tx, jobs, &topics, &health);
        }
        drop(tx);
        drop(stop);
    })?;
    Ok(writer)
}

fn commit_group(tx: &Tx, mut jobs: Vec<Box<dyn Job>>, topics: &Topics, health: &Health) {
    let changes_before = tx.0.total_changes();
    let commit = failure::check_writable(health).and_then(|()| transact(tx, &mut jobs, health));
    match &commit {
        Ok(()) if tx.0.total_changes() == changes_before => {}
        Ok(()) => {
            tx.nudge(Topic::Anything);
            failure::note_commit(health);
        }
        Err(error) => {
            let _ = tx.run("ROLLBACK", []);
            tx.nudged.set(0);
            failure::note_failed_commit(health, error);
        }
    }
    let nudged = tx.nudged.take();
    for (_, topic) in topics.iter().enumerate().filter(|(index, _)| nudged & 1 << index != 0) {
        topic.send_replace(());
    }
    for job in jobs {
        job.finish(&commit);
    }
}

fn transact(tx: &Tx, jobs: &mut [Box<dyn Job>], health: &Health) -> Result<()> {
    tx.run("BEGIN IMMEDIATE", [])?;
    // A savepoint copies each page that is changed under it, and a job that is alone needs none.
    let shared = jobs.len() > 1;
    for job in jobs {
        if shared {
            tx.run("SAVEPOINT job", [])?;
        }
        if let Err(error) = job.run(tx) {
            failure::note_damage(health, error);
            ensure!(!failure::is_of_storage(error) && !tx.0.is_autocommit(), "{error}");
            if !shared {
                return tx.run("ROLLBACK", []).map(drop);
            }
            tx.run("ROLLBACK TO job", [])?;
        }
        if shared {
            tx.run("RELEASE job", [])?;
        }
    }
    tx.run("COMMIT", []).map(drop)
}
