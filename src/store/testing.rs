//! A store for unit tests: in a temporary folder, with a clock that moves only when the test moves it.

use std::{ops::Deref, sync::Arc, time::Duration};

use anyhow::Result;
use parking_lot::Mutex;

use super::{Store, Tx};
use crate::{
    health::Health,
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
