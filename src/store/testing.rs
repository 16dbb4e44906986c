//! A store for unit tests: in a temporary folder, with a clock that moves only when the test moves it.

use std::{ops::Deref, sync::Arc, time::Duration};

use anyhow::Result;
use parking_lot::Mutex;

use super::{Content, Mailbox, Message, Store, Tx};
use crate::{
    health::Health,
    mail::{
        Summary,
        listing::{Changes, Checkpoint, Progress},
        trust::Evidence,
    },
    time::{Clock, Time},
};

pub struct TestStore {
    store: Store,
    pub health: Health,
    time: Arc<Mutex<Time>>,
    _folder: tempfile::TempDir,
}

impl TestStore {
    pub fn open() -> TestStore {
        let (folder, health) = (tempfile::tempdir().unwrap(), Health::default());
        let time = Arc::new(Mutex::new("2030-01-01T12:00:00Z".parse().unwrap()));
        let store = Store::open(&folder.path().join("mail.db"), health.clone(), Clock::Manual(time.clone())).unwrap();
        TestStore { store, health, time, _folder: folder }
    }

    pub fn advance(&self, by: Duration) {
        self.set_clock(self.now() + by);
    }

    pub fn set_clock(&self, to: Time) {
        *self.time.lock() = to;
    }

    /// A mailbox of the account `test`, listed up to now.
    pub async fn synced_mailbox(&self) -> Mailbox {
        self.commit(|tx| {
            let id = tx.assign_mailboxes("test", None, &["bot@example.com".parse()?])?[0].id;
            tx.store_page(id, caught_up("start", tx.now()))?;
            tx.mailbox(id)
        })
        .await
    }

    /// Stores new mail from `sender`, dated now.
    pub async fn receive(&self, mailbox: &Mailbox, sender: &str, text: &str) -> Message {
        let (mailbox, raw) = (mailbox.clone(), format!("From: {sender}\r\nSubject: Hello\r\n\r\n{text}"));
        let summary = Summary {
            id: format!("msg_{}", fastrand::u64(..)),
            created_at: self.now(),
            header_from: Some(sender.into()),
            ..Summary::default()
        };
        let store = move |tx: &Tx| {
            tx.store_fetched(
                &mailbox,
                &summary,
                super::Origin::of(&summary),
                &Evidence::default(),
                &Content::of(raw.into())?,
                tx.now(),
            )?
            .map(|key| tx.message(key))
            .transpose()
        };
        self.commit(store).await.unwrap()
    }

    pub async fn run_sql(&self, sql: &'static str) {
        self.commit(move |tx| Ok(tx.connection.execute_batch(sql)?)).await;
    }

    /// Commits a write that must succeed.
    pub async fn commit<T: Send + 'static>(&self, change: impl FnOnce(&Tx) -> Result<T> + Send + 'static) -> T {
        self.store.write(change).await.unwrap()
    }
}

impl Deref for TestStore {
    type Target = Store;
    fn deref(&self) -> &Store {
        &self.store
    }
}

/// The last page of a listing that found nothing.
pub fn caught_up(checkpoint: &str, at: Time) -> Changes {
    let progress = Progress {
        checkpoint: Checkpoint(checkpoint.into()),
        first_listed_at: at,
        listed_through: at,
        backfill_before: None,
    };
    Changes { progress: Some(progress), is_caught_up: true, ..Changes::default() }
}

impl super::Tx {
    pub fn store_page(&self, mailbox: super::MailboxId, page: Changes) -> anyhow::Result<()> {
        self.store_changes(mailbox, super::ParsedPage::of(page)?, self.now(), |_, _| Ok(()))
    }
}
