//! The one thread that writes. Whatever has queued up while it was busy goes into one durable commit.

use std::{
    cell::Cell,
    panic::{AssertUnwindSafe, catch_unwind},
    sync::mpsc,
};

use anyhow::{Context, Result, anyhow, ensure};
use strum::IntoEnumIterator;
use tokio::sync::{
    mpsc::{UnboundedReceiver, unbounded_channel},
    oneshot,
};

use super::{
    Db, Topic, Topics, Tx,
    failure::{self, Monitor},
};

/// The most requests that share one commit.
const GROUP: usize = 64;

pub enum Request {
    Write(Box<dyn Job>),
    Nudge(Topic),
    Follow(Follower),
    Checkpoint(oneshot::Sender<()>),
    Stop(oneshot::Sender<()>),
}

/// A write that is made at the end of every transaction that nudges its topic.
pub struct Follower {
    topic: Topic,
    /// Makes the next run of the write; `None` once nobody receives its results.
    next: Box<dyn Fn() -> Option<Box<dyn Job>> + Send>,
}

pub trait Job: Send {
    fn run(&mut self, tx: &Tx) -> Result<(), &anyhow::Error>;
    /// Answers the caller. A job has succeeded only if its commit has too.
    fn finish(self: Box<Self>, commit: &Result<()>);
}

struct Write<F, T, A> {
    change: Option<F>,
    result: Option<Result<T>>,
    answer: A,
}

fn job<T: Send + 'static>(
    change: impl FnOnce(&Tx) -> Result<T> + Send + 'static,
    answer: impl FnOnce(Result<T>) + Send + 'static,
) -> Box<dyn Job> {
    Box::new(Write { change: Some(change), result: None, answer })
}

impl<F: FnOnce(&Tx) -> Result<T> + Send, T: Send, A: FnOnce(Result<T>) + Send> Job for Write<F, T, A> {
    fn run(&mut self, tx: &Tx) -> Result<(), &anyhow::Error> {
        let caught = catch_unwind(AssertUnwindSafe(|| self.change.take().map(|change| change(tx))));
        let result = caught.ok().flatten().unwrap_or_else(|| Err(anyhow!("a write to the mirror panicked")));
        self.result.insert(result).as_ref().map(drop)
    }

    fn finish(self: Box<Self>, commit: &Result<()>) {
        (self.answer)(match commit {
            Ok(()) => self.result.unwrap_or_else(|| Err(anyhow!("the write did not run"))),
            Err(error) => Err(anyhow!("cannot write to the mirror: {error}")),
        });
    }
}

pub async fn submit<T: Send + 'static>(
    writer: &mpsc::Sender<Request>,
    change: impl FnOnce(&Tx) -> Result<T> + Send + 'static,
) -> Result<T> {
    let (answer, answered) = oneshot::channel();
    let _ = writer.send(Request::Write(job(change, |result| drop(answer.send(result)))));
    answered.await.context("the mirror is closed")?
}

pub fn follow<T: Send + 'static>(
    writer: &mpsc::Sender<Request>,
    topic: Topic,
    change: impl Fn(&Tx) -> Result<T> + Clone + Send + 'static,
) -> UnboundedReceiver<Result<T>> {
    let (answers, results) = unbounded_channel();
    let next = move || {
        let answers = Some(answers.clone()).filter(|answers| !answers.is_closed())?;
        Some(job(change.clone(), move |result| drop(answers.send(result))))
    };
    let _ = writer.send(Request::Follow(Follower { topic, next: Box::new(next) }));
    results
}

/// Sends a request that runs outside any transaction, and waits until the writer drops its sender.
pub async fn between_commits(writer: &mpsc::Sender<Request>, request: fn(oneshot::Sender<()>) -> Request) {
    let (done, finished) = oneshot::channel();
    let _ = writer.send(request(done));
    let _ = finished.await;
}

struct Writer {
    tx: Tx,
    followers: Vec<Follower>,
    topics: Topics,
    monitor: Monitor,
}

pub fn spawn(db: Db, topics: Topics, monitor: Monitor) -> Result<mpsc::Sender<Request>> {
    let (sender, requests) = mpsc::channel();
    let writer = Writer { tx: Tx { db, nudged: Cell::new(0) }, followers: Vec::new(), topics, monitor };
    // `run` closes the database before its result, the sender of the stop request, is dropped.
    std::thread::Builder::new().name("store".into()).spawn(move || drop(writer.run(&requests)))?;
    Ok(sender)
}

impl Writer {
    fn run(mut self, requests: &mpsc::Receiver<Request>) -> Option<oneshot::Sender<()>> {
        let mut stop = None;
        while stop.is_none() {
            let has_work = self.followers.iter().any(|follower| self.tx.is_nudged(follower.topic));
            let first = if has_work { None } else { Some(requests.recv().ok()?) };
            let mut jobs = Vec::new();
            for request in first.into_iter().chain(requests.try_iter()).take(GROUP) {
                match request {
                    Request::Write(job) => jobs.push(job),
                    Request::Nudge(topic) => self.tx.nudge(topic),
                    Request::Follow(follower) => {
                        self.tx.nudge(follower.topic);
                        self.followers.push(follower);
                    }
                    Request::Checkpoint(_done) => {
                        drop(self.tx.connection.execute_batch("PRAGMA wal_checkpoint(TRUNCATE)"))
                    }
                    Request::Stop(done) => stop = Some(done),
                }
            }
            self.commit(jobs);
        }
        stop
    }

    fn commit(&mut self, mut jobs: Vec<Box<dyn Job>>) {
        let changes_before = self.tx.connection.total_changes();
        let commit = self.monitor.check_writable().and_then(|()| self.transact(&mut jobs));
        match &commit {
            Ok(()) if self.tx.connection.total_changes() == changes_before => {}
            Ok(()) => {
                self.tx.nudge(Topic::Anything);
                self.monitor.committed();
            }
            Err(error) => {
                let _ = self.tx.run("ROLLBACK", []);
                self.monitor.commit_failed(error);
                // Followers that have not run get the error too, so that their queues try again later.
                jobs.extend(self.take_follower_jobs());
                self.tx.nudged.set(0);
            }
        }
        for topic in Topic::iter().filter(|&topic| self.tx.is_nudged(topic)) {
            // A followed topic that is still nudged was nudged by a follower, and starts the next transaction.
            if self.followers.iter().all(|follower| follower.topic != topic) {
                self.tx.forget_nudge(topic);
                self.topics[topic as usize].send_replace(());
            }
        }
        for job in jobs {
            job.finish(&commit);
        }
    }

    /// A job for each follower whose topic is nudged. This uses up the nudges, and drops followers that have ended.
    fn take_follower_jobs(&mut self) -> Vec<Box<dyn Job>> {
        let mut jobs = Vec::new();
        for follower in std::mem::take(&mut self.followers) {
            if self.tx.is_nudged(follower.topic) {
                let Some(job) = (follower.next)() else { continue };
                jobs.push(job);
            }
            self.followers.push(follower);
        }
        for follower in &self.followers {
            self.tx.forget_nudge(follower.topic);
        }
        jobs
    }

    fn transact(&mut self, jobs: &mut Vec<Box<dyn Job>>) -> Result<()> {
        self.tx.run("BEGIN IMMEDIATE", [])?;
        let requested = jobs.len();
        self.run_each(jobs, true)?;
        jobs.extend(self.take_follower_jobs());
        self.run_each(&mut jobs[requested..], requested == 0)?;
        self.tx.run("COMMIT", []).map(drop)
    }

    /// A job that fails is undone alone. That takes a savepoint, which copies each page that is changed under it,
    /// except for the job that opens the transaction.
    fn run_each(&self, jobs: &mut [Box<dyn Job>], opens: bool) -> Result<()> {
        for (index, job) in jobs.iter_mut().enumerate() {
            let is_first = opens && index == 0;
            if !is_first {
                self.tx.run("SAVEPOINT job", [])?;
            }
            let nudged = self.tx.nudged.get();
            if let Err(error) = job.run(&self.tx) {
                // A follower that nudges itself and then fails would otherwise run again at once, for ever.
                self.tx.nudged.set(nudged);
                self.monitor.note_any_damage(error);
                ensure!(!failure::is_of_storage(error) && !self.tx.connection.is_autocommit(), "{error}");
                self.tx.connection.execute_batch(if is_first {
                    "ROLLBACK; BEGIN IMMEDIATE"
                } else {
                    "ROLLBACK TO job"
                })?;
            }
            if !is_first {
                self.tx.run("RELEASE job", [])?;
            }
        }
        Ok(())
    }
}
