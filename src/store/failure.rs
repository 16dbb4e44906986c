//! Which errors are the storage's own, and how health comes to know of them.

use anyhow::{Error, Result, anyhow, ensure};
use rusqlite::ErrorCode::{self, *};

use crate::health::{Code, Health};

const SUBJECT: &str = "mail.db";
const DAMAGED: &str = "the mirror is damaged, and nothing more is written to it";

fn code(error: &Error) -> Option<ErrorCode> {
    error.downcast_ref::<rusqlite::Error>()?.sqlite_error_code()
}

pub fn is_damage(error: &Error) -> bool {
    matches!(code(error), Some(DatabaseCorrupt | NotADatabase))
}

pub fn is_of_storage(error: &Error) -> bool {
    is_damage(error) || matches!(code(error), Some(DiskFull | SystemIoFailure | ReadOnly | CannotOpen))
}

/// Damage stands until a restart.
pub fn note_damage(health: &Health, error: &Error) -> bool {
    let is_damage = is_damage(error);
    if is_damage {
        health.raise(Code::StorageDamaged, SUBJECT, DAMAGED);
    }
    is_damage
}

pub fn of_read(health: &Health, error: Error) -> Error {
    if note_damage(health, &error) { anyhow!(DAMAGED) } else { error }
}

/// Writing to a damaged file can ruin what could still be saved from it.
pub fn check_writable(health: &Health) -> Result<()> {
    ensure!(!health.has(Code::StorageDamaged), DAMAGED);
    Ok(())
}

pub fn note_failed_commit(health: &Health, error: &Error) {
    if !note_damage(health, error) && !health.has(Code::StorageDamaged) {
        health.raise(Code::StorageFailing, SUBJECT, format_args!("cannot write to the mirror: {error}"));
    }
}

pub fn note_commit(health: &Health) {
    health.clear(Code::StorageFailing, SUBJECT);
}
