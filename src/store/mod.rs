//! All SQL, a file per noun. Callers go through `Store::read` and `Store::write`, which run a closure off the async
//! threads.
//! No transaction spans a network call.

mod arrivals;
mod bounces;
mod cancelling;
mod caps;
mod changes;
mod column;
mod content;
mod controls;
mod deliveries;
mod delivery_order;
mod drafts;
mod failure;
mod fetches;
mod file_texts;
mod find;
mod fts;
mod grams;
mod ids;
mod imports;
mod index;
mod labels;
mod large;
mod listings;
mod locations;
mod mailboxes;
mod messages;
mod migrate;
mod notices;
mod open;
mod outbox;
mod outbox_entry;
mod outbox_row;
mod owner_replies;
mod pending;
mod pruning;
mod replies;
mod report;
mod row;
mod search_backlog;
mod shown;
mod source;
mod stale_drafts;
mod summaries;
#[cfg(test)]
pub mod testing;
#[cfg(test)]
mod tests;
mod threads;
mod upkeep;
mod waits;
mod writer;

use std::{
    cell::Cell,
    ops::Deref,
    path::{Path, PathBuf},
    sync::{Arc, mpsc},
};

use anyhow::{Context, Result};
pub use caps::{CapReached, Expected};
pub use changes::PendingChange;
pub use column::digest;
pub use content::{Body, Content};
pub use controls::Event;
pub use deliveries::{Delivery, DeliveryCounts};
pub use drafts::Draft;
pub use failure::StorageState;
pub use fetches::Fetch;
pub use file_texts::FileText;
pub use find::{Order, RANKED_HITS, Selection, TooSlow};
pub use ids::AmbiguousId;
pub use index::Derived;
pub use labels::{LabelRule, LabelSummary, RuleTest};
pub use large::slot_if_large;
pub use listings::ParsedPage;
pub use mailboxes::{Backlog, Mailbox, MailboxId};
pub use messages::{Key, Message, Origin};
pub use notices::{Notice, NoticeKind};
pub use open::{back_up, check_file};
pub use outbox_entry::{Author, NewSend, OutboxEntry};
use parking_lot::Mutex;
pub use pending::{Page, PendingItem, Told};
pub use pruning::{Goal, Pass, Prunable};
pub use report::{DraftCounts, Fate, MailFate, ModelUse, TurnCost};
use row::Row;
use rusqlite::{Connection, OptionalExtension, Params};
pub use shown::{Sender, Sighting};
use source::JustStored;
pub use source::Source;
use tokio::sync::{Semaphore, watch};
pub use waits::{Offer, Waits};

use crate::{
    health::Health,
    time::{Clock, Time},
};

const READERS: usize = 4;

/// What a write can wake, by calling `nudge`. The wake-up carries no data, since the work itself is in the tables. The
/// queues `follow` the first five topics; callers `watch` the rest.
#[derive(Clone, Copy, PartialEq, strum::EnumCount, strum::EnumIter)]
pub enum Topic {
    Fetches,
    Changes,
    Deliveries,
    Outbox,
    Index,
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
    reader_slots: Arc<Semaphore>,
    topics: Topics,
    monitor: failure::Monitor,
    clock: Clock,
    just_stored: Arc<JustStored>,
    waits: Waits,
}

impl Store {
    pub fn open(path: &Path, health: Health, clock: Clock) -> Result<Store> {
        let just_stored = Arc::<JustStored>::default();
        let db = Db { connection: open::for_writing(path)?, clock: clock.clone(), just_stored: just_stored.clone() };
        let topics = Topics::default();
        let monitor = failure::Monitor::new(health);
        let writer = writer::spawn(db, topics.clone(), monitor.clone())?;
        let reader_slots = Arc::new(Semaphore::new(READERS));
        Ok(Store(Arc::new(Shared {
            path: path.into(),
            writer,
            idle_readers: Mutex::default(),
            reader_slots,
            topics,
            monitor,
            clock,
            just_stored,
            waits: Waits::default(),
        })))
    }

    pub fn now(&self) -> Time {
        self.0.clock.now()
    }

    pub fn path(&self) -> &Path {
        &self.0.path
    }

    pub fn waits(&self) -> &Waits {
        &self.0.waits
    }

    pub fn health(&self) -> &Health {
        &self.0.monitor.health
    }

    pub fn state(&self) -> StorageState {
        *self.0.monitor.state.borrow()
    }

    pub fn watch_state(&self) -> watch::Receiver<StorageState> {
        self.0.monitor.state.subscribe()
    }

    /// Runs `query` on one snapshot.
    pub async fn read<T: Send + 'static>(&self, query: impl FnOnce(&Db) -> Result<T> + Send + 'static) -> Result<T> {
        let slot = self.0.reader_slots.clone().acquire_owned().await?;
        let shared = self.0.clone();
        let task = tokio::task::spawn_blocking(move || {
            let _slot = slot;
            let idle = shared.idle_readers.lock().pop();
            let db = match idle {
                Some(db) => db,
                None => Db {
                    connection: open::for_reading(&shared.path)?,
                    clock: shared.clock.clone(),
                    just_stored: shared.just_stored.clone(),
                },
            };
            db.run("BEGIN", [])?;
            let result = query(&db);
            if db.run("COMMIT", []).is_ok() {
                shared.idle_readers.lock().push(db);
            }
            result
        });
        task.await.context("a read of the mirror panicked")?.map_err(|error| self.0.monitor.read_failed(error))
    }

    /// Runs `change` whole or not at all, and returns once it is on disk. Writes that queue up share a commit.
    pub async fn write<T: Send + 'static>(&self, change: impl FnOnce(&Tx) -> Result<T> + Send + 'static) -> Result<T> {
        writer::submit(&self.0.writer, change).await
    }

    /// Runs `change` now, and then at the end of every transaction that nudges `topic`, for as long as the results
    /// are received. A queue thus takes up new work in the same commit that adds it.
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

    /// Wakes a topic without a write.
    pub fn nudge(&self, topic: Topic) {
        let _ = self.0.writer.send(writer::Request::Nudge(topic));
    }

    /// Hands the space that a write has freed back to the file system.
    pub async fn shrink(&self) {
        writer::between_commits(&self.0.writer, writer::Request::Checkpoint).await;
    }

    /// Closes the database, which folds its journal into the main file.
    pub async fn close(&self) {
        self.0.idle_readers.lock().clear();
        writer::between_commits(&self.0.writer, writer::Request::Stop).await;
    }
}

/// A connection that reads.
pub struct Db {
    connection: Connection,
    clock: Clock,
    just_stored: Arc<JustStored>,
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
    /// The topic's followers will run before this transaction commits, and its watchers will wake after it.
    pub fn nudge(&self, topic: Topic) {
        self.nudged.set(self.nudged.get() | 1 << topic as u8);
    }

    /// Runs `change` so that, if it fails, its writes are undone and the rest of the transaction stands.
    pub fn isolated<T>(&self, change: impl FnOnce() -> Result<T>) -> Result<Result<T>> {
        self.run("SAVEPOINT part", [])?;
        let result = change();
        match result {
            Err(error) if failure::is_of_storage(&error) => return Err(error),
            Err(_) => drop(self.run("ROLLBACK TO part", [])?),
            Ok(_) => {}
        }
        self.run("RELEASE part", [])?;
        Ok(result)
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
        Ok(self.connection.prepare_cached(sql)?.query_row(params, |row| map(&Row::new(row))).optional()?)
    }

    fn all<T>(&self, sql: &str, params: impl Params, mut map: impl FnMut(&Row) -> Mapped<T>) -> Result<Vec<T>> {
        Ok(self.connection.prepare_cached(sql)?.query_map(params, |row| map(&Row::new(row)))?.collect::<Mapped<_>>()?)
    }

    /// The first column of the first row; `None` for no row or for NULL.
    fn value<T: rusqlite::types::FromSql>(&self, sql: &str, params: impl Params) -> Result<Option<T>> {
        Ok(self.first(sql, params, |row| row.only())?.flatten())
    }

    fn values<T: rusqlite::types::FromSql>(&self, sql: &str, params: impl Params) -> Result<Vec<T>> {
        self.all(sql, params, |row| row.only())
    }

    fn count(&self, sql: &str, params: impl Params) -> Result<u32> {
        Ok(self.value(sql, params)?.unwrap_or(0))
    }

    fn exists(&self, sql: &str, params: impl Params) -> Result<bool> {
        Ok(self.connection.prepare_cached(sql)?.exists(params)?)
    }
}
