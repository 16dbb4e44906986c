//! Keeps the search index complete in the background: it reads attachments, and rebuilds text when its rules change.

use std::time::Duration;

use anyhow::Result;

use crate::{
    extract::{self, Files, may_have_text},
    queue::{Batch, Work},
    store::{Derived, FileText, Key, Store, Topic, Tx, slot_if_large},
    time::MINUTE,
};

/// Only this many of a message's documents are read, which bounds the work that one stranger can cause.
const FILES_PER_MESSAGE: usize = 10;
/// How much of their text is kept, for all of a message's documents together.
const KEPT_BYTES: usize = 1 << 20;
/// A file that could not be read because the machine was busy is tried again after this long.
const RETRY: Duration = MINUTE.saturating_mul(10);

pub struct Indexer(pub Store);

pub enum Job {
    ReadFiles(Key),
    Rebuild(Vec<Key>),
}

pub enum Outcome {
    Read(Key, Result<Option<Box<Reading>>>),
    /// A message whose body cannot be read has nothing derived, and keeps what it had.
    Rebuilt(Vec<(Key, Option<Derived>)>),
}

pub struct Reading {
    derived: Derived,
    texts: Vec<FileText>,
    /// Some file failed for a reason that may pass.
    needs_retry: bool,
}

impl Work for Indexer {
    type Ticket = ();
    type Job = Job;
    type Outcome = Outcome;

    const NAME: &str = "index";
    const TOPIC: Topic = Topic::Index;

    fn take(&self, tx: &Tx, batch: &mut Batch<Self>) -> Result<()> {
        if !batch.running.is_empty() {
            return Ok(());
        }
        if let Some(key) = tx.next_unread_files()? {
            batch.start((), Job::ReadFiles(key));
        } else if let Some(keys) = tx.next_to_rebuild()? {
            batch.start((), Job::Rebuild(keys));
        } else if let Some(due_at) = tx.unread_files_due_at()? {
            batch.look_again_in(due_at.since(tx.now()).unwrap_or_default());
        }
        Ok(())
    }

    async fn attempt(&self, job: Job) -> Outcome {
        match job {
            Job::ReadFiles(key) => Outcome::Read(key, self.read_in_background(key).await),
            Job::Rebuild(keys) => {
                let mut step = Vec::new();
                for key in keys {
                    let derive = self.0.read(move |db| db.body(key)?.map(|body| Derived::of(body.source)).transpose());
                    step.push((key, derive.await.ok().flatten()));
                }
                Outcome::Rebuilt(step)
            }
        }
    }

    fn record(&self, tx: &Tx, outcome: &Outcome) -> Result<()> {
        match outcome {
            Outcome::Rebuilt(step) => tx.store_rebuilt(step),
            Outcome::Read(key, Ok(Some(reading))) => reading.store(tx, *key),
            Outcome::Read(key, Ok(None)) => tx.store_file_texts(*key, &[]),
            Outcome::Read(key, Err(error)) => {
                tracing::warn!("cannot read the attachments of a message: {error:#}");
                tx.queue_file_texts(*key, tx.now() + RETRY)
            }
        }
    }
}

impl Indexer {
    async fn read_in_background(&self, key: Key) -> Result<Option<Box<Reading>>> {
        let message = self.0.read(move |db| db.message_if_kept(key)).await?;
        let _slot = slot_if_large(message.as_slice()).await;
        Ok(read(&self.0, key).await?.map(Box::new))
    }
}

/// Reads a message's attachments now, unless that has been done, and stores their text.
pub async fn read_files(store: &Store, key: Key) -> Result<()> {
    let is_read = store.read(move |db| Ok(!db.awaits_file_texts(key)? && db.file_texts(key)?.is_some())).await?;
    match if is_read { None } else { read(store, key).await? } {
        Some(reading) => store.write(move |tx| reading.store(tx, key)).await,
        None => Ok(()),
    }
}

/// `None` if the message has no body or no document.
async fn read(store: &Store, key: Key) -> Result<Option<Reading>> {
    let load = store.read(move |db| {
        let Some(body) = db.body(key)? else { return Ok(None) };
        let documents = body.parsed().attachments.iter().filter(|file| may_have_text(file)).take(FILES_PER_MESSAGE);
        let indexes: Vec<_> = documents.map(|file| file.index).collect();
        (!indexes.is_empty()).then(|| Ok((Derived::of(body.source)?, indexes))).transpose()
    });
    let Some((derived, indexes)) = load.await? else { return Ok(None) };
    let (files, mut room) = (Files::of(derived.raw()).await, KEPT_BYTES);
    let mut reading = Reading { derived, texts: Vec::new(), needs_retry: false };
    for (done, &index) in indexes.iter().enumerate() {
        match files.text(index).await {
            extract::FileText::Text { mut text, is_cut, hidden_text_removed } => {
                let kept = text.floor_char_boundary(room / (indexes.len() - done));
                let is_cut = is_cut || kept < text.len();
                text.truncate(kept);
                room -= kept;
                reading.texts.push(FileText { index, text, is_cut, hidden_text: hidden_text_removed, problem: None });
            }
            extract::FileText::Unreadable(problem) => {
                reading.needs_retry |= problem.is_passing();
                reading.texts.push(FileText { index, problem: Some(problem.to_string()), ..FileText::default() });
            }
            extract::FileText::NotText => {}
        }
    }
    Ok(Some(reading))
}

impl Reading {
    fn store(&self, tx: &Tx, key: Key) -> Result<()> {
        tx.store_file_texts(key, &self.texts)?;
        if self.needs_retry {
            tx.queue_file_texts(key, tx.now() + RETRY)?;
        }
        tx.reindex(key, &self.derived)
    }
}

#[cfg(test)]
mod tests {
    use std::sync::Arc;

    use super::*;
    use crate::{
        mail::query,
        queue::run_once,
        store::{Order, Selection, testing::TestStore},
    };

    #[tokio::test]
    async fn text_and_index_are_rebuilt_when_their_rules_change() {
        let store = TestStore::open();
        let mailbox = store.synced_mailbox().await;
        for _ in 0..250 {
            store.receive(&mailbox, "a@example.org", "The kiln is hot.").await;
        }
        let id = mailbox.id;
        let found = async || {
            let words = query::search("kiln", &jiff::tz::TimeZone::UTC).unwrap().all;
            store
                .search(true, move |db| db.find(&Selection::new(vec![id], words, Order::Newest(None), 1000)))
                .await
                .unwrap()
        };
        store.run_sql("DELETE FROM search; DELETE FROM search_backlog; UPDATE message SET preview = ''; UPDATE text_rules SET version = 0").await;
        store.commit(Tx::start_rebuild_if_outdated).await;
        let indexer = Arc::new(Indexer(Store::clone(&store)));
        for expected in [200, 250, 250] {
            run_once(&indexer, &store).await;
            assert_eq!(found().await.len(), expected);
        }
        assert!(found().await.iter().all(|message| message.preview == "The kiln is hot."));
        store.commit(Tx::start_rebuild_if_outdated).await;
        assert_eq!(store.commit(|tx| tx.next_to_rebuild()).await, None);
    }
}
