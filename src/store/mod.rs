//! All SQL, a file per noun, behind two doors: `read` and `write`. Each runs a closure off the async threads.
//! No transaction spans a network call.

mod caps;
mod changes;
mod column;
mod content;
mod controls;
mod deliveries;
mod drafts;
mod failure;
mod fetches;
mod find;
mod fts;
mod grams;
mod labels;
mod mailboxes;
mod messages;
mod migrate;
mod open;
mod outbox;
mod outbox_entry;
mod reason;
mod source;
mod summaries;
#[cfg(test)]
pub mod testing;
mod threads;
mod upkeep;
mod writer;

use std::{
    cell::Cell,
    ops::Deref,
    path::{Path, PathBuf},
    sync::{Arc, mpsc},
};

use anyhow::{Context, Result};
pub use caps::Expected;
pub use changes::PendingChange;
pub use column::digest;
pub use content::{Body, Content};
pub use controls::Event;
pub use deliveries::{Delivery, DeliveryState};
pub use drafts::Draft;
pub use fetches::{Fetch, Need};
pub use find::{Order, Selection, TooSlow};
pub use labels::{LabelRule, LabelSummary, RuleTest};
pub use mailboxes::{Backlog, Mailbox, MailboxId};
pub use messages::{Key, Message, Origin};
pub use open::check_file;
pub use outbox_entry::{Author, NewSend, OutboxEntry, SendState};
use parking_lot::Mutex;
pub use reason::Reason;
use rusqlite::{Connection, OptionalExtension, Params, Row};
pub use source::Source;
use tokio::sync::{Semaphore, watch};

use crate::{
    health::Health,
    time::{Clock, Time},
};

const READERS: usize = 4;

/// What a write can wake. A nudge carries nothing: the table is the queue. The first four are followed, and the
/// rest are watched.
#[derive(Clone, Copy, PartialEq, strum::EnumCount, strum::EnumIter)]
pub enum Topic {
    Fetches,
    Changes,
    Deliveries,
    Outbox,
    /// Something that a caller may be waiting for: a body, or news of a send.
    Mail,
    /// Something now waits for a person.
    Pending,
    /// Any commit at all.
    Anything,
}

type Topics = [watch::Sender<()>; <Topic as strum::EnumCount>::COUNT];

#[derive(Clone)]
pub struct Store(Arc<Shared>);

struct Shared {
    path: PathBuf,
    writer: mpsc::Sender<writer::Request>,
    idle_readers: Mutex<Vec<Db>>,
    reader_turns: Arc<Semaphore>,
    topics: Topics,
    health: Health,
    clock: Clock,
}

impl Store {
    pub fn open(path: &Path, health: Health, clock: Clock) -> Result<Store> {
        let db = Db { connection: open::for_writing(path)?, clock: clock.clone() };
        let topics = Topics::default();
        let writer = writer::spawn(db, topics.clone(), health.clone())?;
        let reader_turns = Arc::new(Semaphore::new(READERS));
        Ok(Store(Arc::new(Shared {
            path: path.into(),
            writer,
            idle_readers: Mutex::default(),
            reader_turns,
            topics,
            health,
            clock,
        })))
    }

    pub fn now(&self) -> Time {
        self.0.clock.now()
    }

    /// Runs `query` on one snapshot.
    pub async fn read<T: Send + 'static>(&self, query: impl FnOnce(&Db) -> Result<T> + Send + 'static) -> Result<T> {
        let turn = self.0.reader_turns.clone().acquire_owned().await?;
        let shared = self.0.clone();
        let task = tokio::task::spawn_blocking(move || {
            let _turn = turn;
            let idle = shared.idle_readers.lock().pop();
            let db = match idle {
                Some(db) => db,
                None => Db { connection: open::for_reading(&shared.path)?, clock: shared.clock.clone() },
            };
            db.run("BEGIN", [])?;
            let result = query(&db);
            if db.run("COMMIT", []).is_ok() {
                shared.idle_readers.lock().push(db);
            }
            result
        });
        task.await.context("a read of the mirror panicked")?.map_err(|error| failure::of_read(&self.0.health, error))
    }

    /// Runs `change` whole or not at all, and returns once it is on disk. Writes that queue up share a commit.
    pub async fn write<T: Send + 'static>(&self, change: impl FnOnce(&Tx) -> Result<T> + Send + 'static) -> Result<T> {
        writer::submit(&self.0.writer, change).await
    }

    /// Runs `change` now, and then at the end of every transaction that nudges `topic`, for as long as the results
    /// are received. Work is thus handed on in the commit that made it.
    pub fn follow<T: Send + 'static>(
        &self,
        topic: Topic,
        change: impl Fn(&Tx) -> Result<T> + Clone + Send + 'static,
    ) -> tokio::sync::mpsc::UnboundedReceiver<Result<T>> {
        writer::follow(&self.0.writer, topic, change)
    }

    pub fn watch(&self, topic: Topic) -> watch::Receiver<()> {
        self.0.topics[topic as usize].subscribe()
    }

    /// For news that comes with no commit.
    pub fn nudge(&self, topic: Topic) {
        let _ = self.0.writer.send(writer::Request::Nudge(topic));
    }

    /// Hands the space that a write has freed back to the file system.
    pub async fn shrink(&self) {
        writer::between_commits(&self.0.writer, writer::Request::Checkpoint).await;
    }

    /// Leaves the database as one file.
    pub async fn close(&self) {
        self.0.idle_readers.lock().clear();
        writer::between_commits(&self.0.writer, writer::Request::Stop).await;
    }
}

/// A connection that reads.
pub struct Db {
    connection: Connection,
    clock: Clock,
}

/// A connection inside a write transaction.
pub struct Tx {
    db: Db,
    nudged: Cell<u8>,
}

impl Deref for Tx {
    type Target = Db;
    fn deref(&self) -> &Db {
        &self.db
    }
}

impl Tx {
    /// Has the topic's followers run before this transaction commits, and wakes its watchers after.
    pub fn nudge(&self, topic: Topic) {
        self.nudged.set(self.nudged.get() | 1 << topic as u8);
    }

    fn is_nudged(&self, topic: Topic) -> bool {
        self.nudged.get() & 1 << topic as u8 != 0
    }

    fn forget_nudge(&self, topic: Topic) {
        self.nudged.set(self.nudged.get() & !(1 << topic as u8));
    }
}

type Mapped<T> = rusqlite::Result<T>;

impl Db {
    pub fn now(&self) -> Time {
        self.clock.now()
    }

    fn run(&self, sql: &str, params: impl Params) -> Result<usize> {
        Ok(self.connection.prepare_cached(sql)?.execute(params)?)
    }

    fn first<T>(&self, sql: &str, params: impl Params, map: impl FnOnce(&Row) -> Mapped<T>) -> Result<Option<T>> {
        Ok(self.connection.prepare_cached(sql)?.query_row(params, map).optional()?)
    }

    fn all<T>(&self, sql: &str, params: impl Params, map: impl FnMut(&Row) -> Mapped<T>) -> Result<Vec<T>> {
        Ok(self.connection.prepare_cached(sql)?.query_map(params, map)?.collect::<Mapped<_>>()?)
    }

    /// The first column of the first row; `None` for no row or for NULL.
    fn value<T: rusqlite::types::FromSql>(&self, sql: &str, params: impl Params) -> Result<Option<T>> {
        Ok(self.first(sql, params, |row| row.get(0))?.flatten())
    }

    fn values<T: rusqlite::types::FromSql>(&self, sql: &str, params: impl Params) -> Result<Vec<T>> {
        self.all(sql, params, |row| row.get(0))
    }

    fn count(&self, sql: &str, params: impl Params) -> Result<u32> {
        Ok(self.value(sql, params)?.unwrap_or(0))
    }

    fn exists(&self, sql: &str, params: impl Params) -> Result<bool> {
        Ok(self.connection.prepare_cached(sql)?.exists(params)?)
    }
}
