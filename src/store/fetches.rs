//! The queue of bodies that are still to be fetched.

use std::time::Duration;

use anyhow::Result;
use rusqlite::named_params;

use super::{Db, Key, Mailbox, MailboxId, Message, Origin, Topic, Tx};
use crate::{
    mail::{Address, listing::Urgency, parsed::bare_subject},
    state::reasons::{Reason, Undelivered},
    time::Time,
};

/// After this many failures, about a minute, other mail stops waiting for a body and the owner is shown the problem.
const PATIENCE: u32 = 6;
/// How recent a listing must be for its sent mail to be relied on.
const RECENT: Duration = Duration::from_mins(10);

const REQUESTED: u8 = Urgency::Requested as u8;
const LISTED: u8 = Urgency::Listed as u8;
const NEW: u8 = Urgency::New as u8;
const SENT_ELSEWHERE: u8 = Urgency::SentElsewhere as u8;
const HISTORY: u8 = Urgency::History as u8;

#[derive(Clone, Debug)]
pub struct Fetch {
    pub mailbox: MailboxId,
    pub key: Key,
    pub id: String,
    pub failures: u32,
}

impl Db {
    pub fn has_queued_fetches(&self) -> Result<bool> {
        self.exists("SELECT 1 FROM fetch", [])
    }

    /// New mail oldest first, history newest first. Nothing is due before a mailbox's first listing is stored.
    pub fn due_fetches(&self, account: &str, urgency: Urgency, limit: usize) -> Result<Vec<Fetch>> {
        let sql = format!(
            "SELECT mailbox, message, (SELECT id FROM message WHERE key = fetch.message) AS id, failures
             FROM fetch INDEXED BY fetch_order
             WHERE mailbox IN (SELECT id FROM mailbox WHERE account = ? AND checkpoint IS NOT NULL)
               AND urgency = ? AND due_at <= ? ORDER BY message {} LIMIT ?",
            if urgency == Urgency::History { "DESC" } else { "ASC" }
        );
        self.all(&sql, (account, urgency as u8, self.now(), u32::try_from(limit)?), |row| {
            Ok(Fetch {
                mailbox: row.get("mailbox")?,
                key: row.get("message")?,
                id: row.get("id")?,
                failures: row.get("failures")?,
            })
        })
    }

    pub fn next_fetch_retry(&self, after: Time) -> Result<Option<Time>> {
        self.value("SELECT min(due_at) FROM fetch WHERE due_at > 0 AND due_at > ?", [after])
    }

    pub fn fetch_problem(&self, key: Key) -> Result<Option<String>> {
        self.value("SELECT problem FROM fetch WHERE message = ?", [key])
    }

    /// Whether one of the next bodies to be fetched looks like a follow-up to `message` from the same sender.
    pub fn awaits_follow_up(&self, message: &Message) -> Result<bool> {
        let next = |urgency| {
            format!(
                "SELECT * FROM (SELECT message FROM fetch INDEXED BY fetch_order
                                WHERE mailbox = :mailbox AND urgency = {urgency} AND message > :key ORDER BY message LIMIT 64)"
            )
        };
        let sql = format!(
            "SELECT 1 FROM ({} UNION ALL {})
                   CROSS JOIN message ON key = message
                   WHERE header_from = :sender
                     AND (thread = :thread OR (instr(subject, :subject) AND (subject != :subject OR :is_reply)))",
            next(LISTED),
            next(NEW)
        );
        let params = named_params! {
            ":mailbox": message.mailbox,
            ":key": message.key,
            ":sender": message.summary.header_from,
            ":thread": message.thread,
            ":subject": message.summary.subject,
            ":is_reply": message.is_reply,
        };
        self.exists(&sql, params)
    }
}

impl Tx {
    pub(super) fn queue_fetch(&self, mailbox: MailboxId, key: Key, urgency: Urgency) -> Result<()> {
        self.nudge(Topic::Fetches);
        let sql = "INSERT OR IGNORE INTO fetch (message, mailbox, urgency) VALUES (?, ?, ?)";
        self.run(sql, (key, mailbox, urgency as u8)).map(drop)
    }

    /// Whether new mail from before `message` has yet to be listed or fetched, and might belong to its thread. If
    /// `message` is from a listed sender, it waits only for likely candidates among strangers' mail, and those move up.
    pub fn await_older_mail(&self, mailbox: &Mailbox, message: &Message, is_listed: bool) -> Result<bool> {
        // A likely candidate has the same thread, or a subject that contains this one's.
        // A body whose fetch has failed is also waited for only if it is a likely candidate, or if the parent is missing.
        let sql = format!("SELECT key FROM fetch INDEXED BY fetch_order CROSS JOIN message ON key = fetch.message
                   WHERE fetch.mailbox = :mailbox AND urgency IN ({REQUESTED}, {LISTED}, {NEW}) AND fetch.message < :before
                     AND failures < :patience AND origin = 'new' AND created_at <= :created_at
                     AND ((NOT (:is_listed AND urgency = {NEW}) AND (failures = 0 OR :lacks_parent)) OR thread = :thread
                          OR (:subject != '' AND instr(lower_case(subject), :subject)))
                   LIMIT 1");
        let params = named_params! {
            ":mailbox": mailbox.id,
            ":before": Key::at(message.summary.created_at + Key::DRIFT),
            ":patience": PATIENCE,
            ":is_listed": is_listed,
            ":created_at": message.summary.created_at,
            ":lacks_parent": message.is_reply && !self.holds_parent(message.key)?,
            ":thread": message.thread,
            ":subject": bare_subject(&message.summary.subject),
        };
        let awaited = self.value::<Key>(&sql, params)?;
        if let Some(key) = awaited.filter(|_| is_listed) {
            self.fetch_as_listed(key)?;
        }
        Ok(awaited.is_some() || !mailbox.has_listed_before(message))
    }

    /// Whether another device may have answered `message` with mail whose body is still to come: later mail in its
    /// thread, or to its writer. Such a body moves to the front of the queue.
    pub fn await_reply_from_elsewhere(&self, message: &Message) -> Result<bool> {
        let sql = format!(
            r#"SELECT key, urgency FROM fetch INDEXED BY fetch_order CROSS JOIN message ON key = fetch.message
               WHERE fetch.mailbox = ? AND urgency IN ({REQUESTED}, {SENT_ELSEWHERE}) AND fetch.message > ?
                 AND failures < ? AND outbound
                 AND (thread = ? OR EXISTS (SELECT 1 FROM json_each(?) WHERE instr(lower_case("to"), value)))"#
        );
        let writers = message.summary.reply_recipients();
        let writers: Vec<_> = writers.iter().filter_map(|writer| Address::of(writer).ok()).collect();
        let since = Key::at(message.summary.created_at);
        let params = (message.mailbox, since, PATIENCE, message.thread, serde_json::to_string(&writers)?);
        let awaited = self.all(&sql, params, |row| Ok((row.get("key")?, row.get::<u8>("urgency")?)))?;
        for &(key, urgency) in &awaited {
            if urgency != REQUESTED {
                self.want_body(key)?;
            }
        }
        Ok(!awaited.is_empty())
    }

    /// Moves a body to the front of the queue.
    pub fn want_body(&self, key: Key) -> Result<()> {
        self.nudge(Topic::Fetches);
        self.run("UPDATE fetch SET urgency = ?, due_at = 0 WHERE message = ?", (REQUESTED, key)).map(drop)
    }

    /// Moves the body of new mail ahead of other new mail.
    pub fn fetch_as_listed(&self, key: Key) -> Result<()> {
        if self.run("UPDATE fetch SET urgency = ? WHERE urgency = ? AND message = ?", (LISTED, NEW, key))? > 0 {
            self.nudge(Topic::Fetches);
        }
        Ok(())
    }

    /// Postpones a fetch. `problem` is given if this message caused the failure, not the connection. Only those
    /// failures count.
    pub fn defer_fetch(&self, message: &Message, until: Time, problem: Option<&str>) -> Result<()> {
        self.nudge(Topic::Deliveries);
        let sql = "UPDATE fetch SET failures = failures + ?, due_at = ? WHERE message = ? RETURNING failures";
        let failures = self.count(sql, (problem.is_some(), until, message.key))?;
        if let Some(problem) = problem.filter(|_| failures == PATIENCE && message.origin == Origin::New) {
            tracing::warn!(id = message.summary.id, "cannot fetch a message: {problem}");
            self.run("UPDATE fetch SET problem = ? WHERE message = ?", (problem, message.key))?;
            self.record(message.key, None, &format!("parked: {}", Undelivered::Unfetchable.explain(Some(problem))))?;
            self.nudge(Topic::Pending);
        }
        Ok(())
    }

    /// Takes an unfetchable message out of the pending list. Its body is still tried now and then.
    pub fn dismiss_fetch_problem(&self, key: Key) -> Result<()> {
        self.run("UPDATE fetch SET problem = NULL WHERE message = ?", [key])?;
        self.record(key, None, "dismissed by the owner")
    }

    /// Moves the bodies of the mail that was sent since `since` up the queue. Returns true if none is missing and a
    /// listing that began after `listed_after` has covered that time, so that the mirror's sent mail can be relied on.
    pub fn request_sent_list(&self, mailbox: &Mailbox, since: Time, listed_after: Time) -> Result<bool> {
        // Naming every urgency lets the index seek to `since` within each.
        let missing = format!(
            "FROM fetch INDEXED BY fetch_order
             WHERE mailbox = ?1 AND urgency IN ({REQUESTED}, {LISTED}, {NEW}, {SENT_ELSEWHERE}, {HISTORY})
               AND message >= ?2
               AND failures < ?3 AND (SELECT outbound FROM message WHERE key = fetch.message)"
        );
        let params = (mailbox.id, Key::at(since), PATIENCE);
        let hurry = format!(
            "UPDATE fetch SET urgency = {LISTED} WHERE urgency IN ({SENT_ELSEWHERE}, {HISTORY})
             AND message IN (SELECT message {missing})"
        );
        if self.run(&hurry, params)? > 0 {
            self.nudge(Topic::Fetches);
        }
        let is_listed = mailbox.synced_at >= Some(listed_after.max(self.now() - RECENT))
            && mailbox.backfill_before().is_none_or(|before| before <= since);
        Ok(is_listed && !self.exists(&format!("SELECT 1 {missing}"), params)?)
    }
}
