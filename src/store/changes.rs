//! Changes to messages: made here at once, and queued for the provider.

use anyhow::Result;

use super::{Db, Key, Message, Topic, Tx, column::Json};
use crate::{
    mail::{
        Change,
        location::{Relocation, Remote},
    },
    time::Time,
};

#[derive(Clone, Debug)]
pub struct PendingChange {
    pub id: i64,
    pub message: Message,
    pub remote: Remote,
    pub change: Change,
    pub failures: u32,
    pub due_at: Time,
}

impl Db {
    /// The oldest change of each message of an account, soonest due first. A move to the trash waits while a
    /// reply is in the outbox, because the provider refuses replies to a trashed message.
    pub fn next_changes(&self, account: &str, limit: u32) -> Result<Vec<PendingChange>> {
        let sql = "SELECT change.id, change.message, change.change, failures, due_at FROM change
                   CROSS JOIN message ON key = change.message CROSS JOIN mailbox ON mailbox.id = message.mailbox
                   WHERE account = ? AND NOT EXISTS (
                       SELECT 1 FROM change earlier WHERE earlier.message = change.message AND earlier.id < change.id)
                     AND NOT (is_trash AND EXISTS (
                       SELECT 1 FROM outbox WHERE parent = change.message AND state IN ('queued', 'review', 'parked')))
                   ORDER BY due_at, change.id LIMIT ?";
        let rows = self.all(sql, (account, limit), |row| {
            let change = row.get::<Json<Change>>("change")?.0;
            Ok((row.get("id")?, row.get("message")?, change, row.get("failures")?, row.get("due_at")?))
        })?;
        let pending = |(id, key, change, failures, due_at)| {
            let message = self.message(key)?;
            Ok(PendingChange { id, remote: self.remote(&message)?, message, change, failures, due_at })
        };
        rows.into_iter().map(pending).collect()
    }

    pub fn pending_changes(&self) -> Result<u32> {
        self.count("SELECT count(*) FROM change", [])
    }

    /// Whether the provider's data from `time` may be missing one of our changes to this message.
    pub(super) fn changed_since(&self, key: Key, time: Time) -> Result<bool> {
        let sql = "SELECT 1 FROM message WHERE key = ?1
                   AND (changed_at BETWEEN ?2 AND ?3 OR EXISTS (SELECT 1 FROM change WHERE message = ?1))";
        self.exists(sql, (key, time, self.now()))
    }
}

impl Tx {
    /// Makes the change in the mirror, and queues it for the provider if that stores such changes.
    pub fn change(&self, key: Key, change: &Change, provider_keeps: bool) -> Result<()> {
        match change {
            Change::Labels { add, remove } => {
                self.add_labels(key, add.iter().map(|label| label.as_str()), false)?;
                for label in remove {
                    self.remove_label(key, label.as_str())?;
                }
            }
            Change::Trash => self.set_trashed(key, Some(self.now()))?,
            Change::Restore => self.set_trashed(key, None)?,
            Change::Read(read) => drop(self.set_unread(key, !read)?),
            Change::Answered | Change::FileAsSent => {}
        }
        if provider_keeps { self.queue_change(key, change, Time::EPOCH) } else { Ok(()) }
    }

    pub(super) fn queue_change(&self, key: Key, change: &Change, due_at: Time) -> Result<()> {
        self.nudge(Topic::Changes);
        let sql = "INSERT INTO change (message, change, is_trash, due_at) VALUES (?, ?, ?, ?)";
        self.run(sql, (key, serde_json::to_string(change)?, *change == Change::Trash, due_at)).map(drop)
    }

    pub fn finish_change(&self, PendingChange { id, message, .. }: &PendingChange, done: &Relocation) -> Result<()> {
        self.run("DELETE FROM change WHERE id = ?", [id])?;
        self.run("UPDATE message SET changed_at = ? WHERE key = ?", (self.now(), message.key))?;
        self.relocate(message, done)?;
        // What the provider showed while our changes were on their way was not taken over then.
        if !self.exists("SELECT 1 FROM change WHERE message = ?", [message.key])? {
            self.follow_locations(message.key)?;
        }
        Ok(())
    }

    pub fn defer_change(&self, id: i64, until: Time) -> Result<()> {
        self.run("UPDATE change SET failures = failures + 1, due_at = ? WHERE id = ?", (until, id)).map(drop)
    }
}
