//! The queue of bodies that are still to be fetched.

use std::time::Duration;

use anyhow::Result;

use super::{Db, Key, Mailbox, MailboxId, Message, Topic, Tx};
use crate::{mail::Summary, time::Time};

/// After this many failures, about a minute, other mail stops waiting for a body.
const PATIENCE: u32 = 6;
/// How recent a listing must be for its sent mail to be relied on.
const RECENT: Duration = Duration::from_mins(10);

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Need {
    Wanted,
    Owed,
    History,
}

#[derive(Clone, Debug)]
pub struct Fetch {
    pub mailbox: MailboxId,
    pub id: String,
    pub failures: u32,
}

impl Db {
    /// Owed mail oldest first, history newest first. Nothing is due before a mailbox's first listing is stored.
    pub fn due_fetches(&self, account: &str, need: Need, limit: usize) -> Result<Vec<Fetch>> {
        let sql = format!(
            "SELECT mailbox, (SELECT id FROM message WHERE key = fetch.message), failures
             FROM fetch INDEXED BY fetch_order
             WHERE mailbox IN (SELECT id FROM mailbox WHERE account = ? AND history_line IS NOT NULL)
               AND urgency = ? AND due_at <= ? ORDER BY message {} LIMIT ?",
            if need == Need::History { "DESC" } else { "ASC" }
        );
        self.all(&sql, (account, need as u8, Time::now(), u32::try_from(limit)?), |row| {
            Ok(Fetch { mailbox: row.get(0)?, id: row.get(1)?, failures: row.get(2)? })
        })
    }

    pub fn next_fetch_retry(&self, after: Time) -> Result<Option<Time>> {
        self.value("SELECT min(due_at) FROM fetch WHERE due_at > 0 AND due_at > ?", [after])
    }

    /// Whether owed mail from before `message` has yet to come, and might be of its thread.
    pub fn awaits_older_mail(&self, mailbox: &Mailbox, message: &Message) -> Result<bool> {
        let is_listed = mailbox.watermark >= Some(message.summary.created_at) || mailbox.synced_at >= message.arrival;
        // One that has failed is waited for only where something points to this thread.
        let sql = "SELECT 1 FROM fetch INDEXED BY fetch_order CROSS JOIN message ON key = fetch.message
                   WHERE fetch.mailbox = ?1 AND urgency IN (0, 1) AND fetch.message < ?2 AND failures < ?3
                     AND origin = 'owed' AND created_at <= ?4
                     AND (failures = 0 OR ?5 OR thread = ?6 OR instr(?7, subject) OR instr(subject, ?7))";
        let Summary { created_at, subject, .. } = &message.summary;
        let (before, lacks_parent) =
            (Key::at(*created_at + Key::DRIFT), message.is_reply && !self.holds_parent(message.key)?);
        let params = (mailbox.id, before, PATIENCE, created_at, lacks_parent, message.thread, subject);
        Ok(!is_listed || self.exists(sql, params)?)
    }
}

impl Tx {
    pub(super) fn queue_fetch(&self, mailbox: MailboxId, key: Key, need: Need) -> Result<()> {
        self.nudge(Topic::Fetches);
        let sql = "INSERT OR IGNORE INTO fetch (message, mailbox, urgency) VALUES (?, ?, ?)";
        self.run(sql, (key, mailbox, need as u8)).map(drop)
    }

    /// Moves a body to the front of the queue.
    pub fn want_body(&self, key: Key) -> Result<()> {
        self.nudge(Topic::Fetches);
        self.run("UPDATE fetch SET urgency = 0, due_at = 0 WHERE message = ?", [key]).map(drop)
    }

    /// A failure counts only if it was about this message, not about the link. Returns whether this was the one
    /// after which other mail stops waiting for it.
    pub fn defer_fetch(&self, key: Key, until: Time, counts: bool) -> Result<bool> {
        self.nudge(Topic::Deliveries);
        let sql = "UPDATE fetch SET failures = failures + ?, due_at = ? WHERE message = ? RETURNING failures";
        Ok(self.count(sql, (counts, until, key))? == PATIENCE && counts)
    }

    /// Whether the mirror holds, whole, all that the mailbox has sent since `since`. Hurries what is missing.
    pub fn has_sent_list(&self, mailbox: &Mailbox, since: Time, listed_after: Time) -> Result<bool> {
        let missing = "FROM fetch INDEXED BY fetch_order WHERE mailbox = ?1 AND urgency IN (0, 1, 2) AND message >= ?2
                       AND failures < ?3 AND (SELECT outbound FROM message WHERE key = fetch.message)";
        let params = (mailbox.id, Key::at(since), PATIENCE);
        let hurry = format!("UPDATE fetch SET urgency = 1 WHERE urgency = 2 AND message IN (SELECT message {missing})");
        if self.run(&hurry, params)? > 0 {
            self.nudge(Topic::Fetches);
        }
        let is_listed = mailbox.synced_at >= Some(listed_after.max(Time::now() - RECENT))
            && mailbox.backfill_before.is_none_or(|before| before <= since);
        Ok(is_listed && !self.exists(&format!("SELECT 1 {missing}"), params)?)
    }
}
