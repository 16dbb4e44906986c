//! Which errors come from the storage itself, and whether it works right now.

use std::sync::Arc;

use anyhow::{Error, Result, anyhow, ensure};
use rusqlite::ErrorCode::{self, *};
use tokio::sync::watch;

use crate::health::{Code, Health};

const SUBJECT: &str = "mail.db";
const DAMAGED: &str = "the mirror is damaged, and nothing more is written to it";

#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub enum StorageState {
    #[default]
    Working,
    /// The last commit failed, for example on a full disk.
    Failing,
    /// This lasts until a restart.
    Damaged,
}

impl StorageState {
    pub fn is_working(self) -> bool {
        self == StorageState::Working
    }
}

/// Keeps the storage's state, and reports each change of it to health.
#[derive(Clone)]
pub struct Monitor {
    pub state: Arc<watch::Sender<StorageState>>,
    pub health: Health,
}

impl Monitor {
    pub fn new(health: Health) -> Monitor {
        Monitor { state: Arc::default(), health }
    }

    /// Writing to a damaged file can ruin what could still be saved from it.
    pub fn check_writable(&self) -> Result<()> {
        ensure!(*self.state.borrow() != StorageState::Damaged, DAMAGED);
        Ok(())
    }

    pub fn note_any_damage(&self, error: &Error) {
        if is_damage(error) {
            self.enter(StorageState::Damaged);
            self.health.raise(Code::StorageDamaged, SUBJECT, DAMAGED);
        }
    }

    /// Returns the error to show.
    pub fn read_failed(&self, error: Error) -> Error {
        self.note_any_damage(&error);
        if is_damage(&error) { anyhow!(DAMAGED) } else { error }
    }

    pub fn commit_failed(&self, error: &Error) {
        self.note_any_damage(error);
        if self.check_writable().is_ok() {
            self.enter(StorageState::Failing);
            self.health.raise(Code::StorageFailing, SUBJECT, format_args!("cannot write to the mirror: {error}"));
        }
    }

    pub fn committed(&self) {
        self.enter(StorageState::Working);
        self.health.clear(Code::StorageFailing, SUBJECT);
    }

    fn enter(&self, next: StorageState) {
        self.state.send_if_modified(|state| *state != StorageState::Damaged && std::mem::replace(state, next) != next);
    }
}

fn code(error: &Error) -> Option<ErrorCode> {
    error.downcast_ref::<rusqlite::Error>()?.sqlite_error_code()
}

pub fn is_damage(error: &Error) -> bool {
    matches!(code(error), Some(DatabaseCorrupt | NotADatabase))
}

pub fn is_of_storage(error: &Error) -> bool {
    is_damage(error) || matches!(code(error), Some(DiskFull | SystemIoFailure | ReadOnly | CannotOpen))
}
