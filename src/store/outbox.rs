//! The queue of mail to send. A row's key and request bytes are stored before its first attempt.

use anyhow::{Context, Result};
use rusqlite::{Row, params};

use super::{
    Db, Key, Mailbox, MailboxId, Mapped, NewSend, OutboxEntry, SendState, Topic, Tx,
    column::{Json, json},
    outbox_entry::content_digest,
};
use crate::{mail::File, secrets::random_hex, time::Time};

const SELECT: &str = "SELECT number, id, mailbox, key, spent_keys, digest, author, approved, parent,
                             counted_for IS NOT NULL, state, code, detail, failures, created_at, due_at, held_until,
                             unclear_since, receipt, mail, caller_key FROM outbox";
/// Spelt as in the index, or SQLite would not use it.
const IS_OPEN: &str = "state NOT IN ('sent', 'rejected')";

fn send(row: &Row) -> Mapped<OutboxEntry> {
    Ok(OutboxEntry {
        number: row.get(0)?,
        id: row.get(1)?,
        mailbox: row.get(2)?,
        key: row.get(3)?,
        spent_keys: row.get(4)?,
        digest: row.get(5)?,
        author: row.get(6)?,
        approved: row.get(7)?,
        parent: row.get(8)?,
        is_automatic: row.get(9)?,
        state: row.get(10)?,
        code: row.get(11)?,
        detail: row.get(12)?,
        failures: row.get(13)?,
        created_at: row.get(14)?,
        due_at: row.get(15)?,
        held_until: row.get(16)?,
        unclear_since: row.get(17)?,
        receipt: json(row, 18)?,
        mail: json(row, 19)?,
        caller_key: row.get(20)?,
    })
}

impl Db {
    pub fn send(&self, number: i64) -> Result<OutboxEntry> {
        self.first(&format!("{SELECT} WHERE number = ?"), [number], send)?.context("the send is no longer kept")
    }

    /// By our id, or by the one that the provider gave it.
    pub fn send_named(&self, id: &str) -> Result<Option<OutboxEntry>> {
        let column = if id.starts_with(OutboxEntry::ID_PREFIX) { "id" } else { "provider_id" };
        self.first(&format!("{SELECT} WHERE {column} = ?"), [id], send)
    }

    pub fn send_keyed(&self, mailbox: MailboxId, key: &str) -> Result<Option<OutboxEntry>> {
        self.first(&format!("{SELECT} WHERE mailbox = ? AND key = ?"), (mailbox, key), send)
    }

    pub fn replies(&self, parent: Key) -> Result<Vec<OutboxEntry>> {
        let mut sends = self.all(&format!("{SELECT} WHERE parent = ? ORDER BY number"), [parent], send)?;
        sends.retain(OutboxEntry::is_reply);
        Ok(sends)
    }

    /// Whether a reply to the message has gone out or is on its way, from here or from anywhere else.
    pub fn is_answered(&self, key: Key) -> Result<bool> {
        Ok(self.replies(key)?.iter().any(|reply| !reply.is_dropped())
            || self.sent_replies(key)?.iter().any(|reply| !reply.summary.sending.has_failed()))
    }

    /// Sends in one open state, oldest first.
    pub fn sends(&self, state: SendState, after: i64, limit: u32) -> Result<Vec<OutboxEntry>> {
        let sql = format!("{SELECT} WHERE {IS_OPEN} AND state = ? AND number > ? ORDER BY number LIMIT ?");
        self.all(&sql, (state, after, limit), send)
    }

    pub fn mailboxes_with_sends(&self) -> Result<Vec<Mailbox>> {
        let sql = format!(
            "SELECT DISTINCT mailbox FROM outbox INDEXED BY outbox_open WHERE {IS_OPEN} AND state IN ('queued', 'parked')"
        );
        self.values(&sql, [])?.into_iter().map(|id| self.mailbox(id)).collect()
    }

    pub fn open_sends(&self) -> Result<Vec<(SendState, u32)>> {
        let sql = format!("SELECT state, count(*) FROM outbox WHERE {IS_OPEN} GROUP BY state");
        self.all(&sql, [], |row| Ok((row.get(0)?, row.get(1)?)))
    }

    pub fn send_files(&self, number: i64) -> Result<Vec<File>> {
        let files = self.first("SELECT files FROM outbox_payload WHERE send = ?", [number], |row| json(row, 0))?;
        files.context("the send is over")
    }

    pub fn send_request(&self, number: i64) -> Result<Option<Vec<u8>>> {
        self.value("SELECT request FROM outbox_payload WHERE send = ?", [number])
    }
}

impl Tx {
    pub fn queue_send(&self, new: NewSend) -> Result<OutboxEntry> {
        let NewSend { mailbox, key, caller_key, author, parent, counted_for, review, mut mail } = new;
        // An earlier send that never went out gives up its key.
        let free = "UPDATE outbox SET key = id, caller_key = NULL, state = 'rejected'
                    WHERE mailbox = ? AND key = ? AND state IN ('failed', 'rejected')";
        self.run(free, (mailbox, &key))?;
        let (digest, files) = (content_digest(&mail)?, serde_json::to_string(&mail.files)?);
        mail.files.iter_mut().for_each(|file| file.data = String::new());
        let state = if review.is_some() { SendState::Review } else { SendState::Queued };
        let id = format!("{}{}", OutboxEntry::ID_PREFIX, random_hex::<12>());
        self.run(
            "INSERT INTO outbox (id, mailbox, key, caller_key, digest, author, parent, counted_for, state, detail,
                                 created_at, mail)
             VALUES (?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?)",
            params![
                id,
                mailbox,
                key,
                caller_key,
                digest,
                author,
                parent,
                counted_for,
                state,
                review,
                Time::now(),
                Json(&mail)
            ],
        )?;
        let number = self.connection.last_insert_rowid();
        self.run("INSERT INTO outbox_payload (send, files) VALUES (?, ?)", (number, files))?;
        let send = self.send(number)?;
        self.announce(&send)?;
        Ok(send)
    }

    pub fn set_send_request(&self, number: i64, request: Option<&[u8]>) -> Result<()> {
        self.run("UPDATE outbox_payload SET request = ? WHERE send = ?", (request, number)).map(drop)
    }

    /// The next attempt goes out under a new key, and is prepared anew.
    pub fn spend_key(&self, number: i64) -> Result<()> {
        self.run("UPDATE outbox SET spent_keys = spent_keys + 1 WHERE number = ?", [number])?;
        self.set_send_request(number, None)
    }

    /// Writes back the fields that change over a send's life.
    pub fn save_send(&self, send: &OutboxEntry) -> Result<()> {
        let before = self.send(send.number)?;
        self.run(
            "UPDATE outbox SET approved = ?, state = ?, code = ?, detail = ?, failures = ?, due_at = ?, held_until = ?,
                               unclear_since = ?, provider_id = ?, receipt = ?, mail = ? WHERE number = ?",
            params![
                send.approved,
                send.state,
                send.code,
                send.detail,
                send.failures,
                send.due_at,
                send.held_until,
                send.unclear_since,
                send.receipt.as_ref().map(|receipt| &receipt.message_id),
                Json(&send.receipt),
                Json(&send.mail),
                send.number,
            ],
        )?;
        if matches!(send.state, SendState::Sent | SendState::Rejected) {
            self.run("DELETE FROM outbox_payload WHERE send = ?", [send.number])?;
        }
        if (before.state, &before.code, before.held_until) != (send.state, &send.code, send.held_until) {
            self.announce(send)
        } else {
            Ok(())
        }
    }

    fn announce(&self, send: &OutboxEntry) -> Result<()> {
        self.nudge(Topic::Mail);
        self.nudge(Topic::Outbox);
        if !matches!(send.state, SendState::Queued | SendState::Sent | SendState::Rejected) {
            self.nudge(Topic::Pending);
        }
        let Some(parent) = send.parent else { return Ok(()) };
        self.nudge(Topic::Changes);
        let detail = send.detail.as_ref().map(|detail| format!(": {detail}")).unwrap_or_default();
        self.record(
            parent,
            "",
            &format!("{} {} {}{detail}", if send.is_reply() { "reply" } else { "forward" }, send.id, send.state),
        )
    }

    /// Puts a send that the provider took into the mirror and its thread, ahead of any listing.
    pub fn mirror_send(&self, mailbox: &Mailbox, send: &OutboxEntry) -> Result<()> {
        let parent =
            send.parent.filter(|_| send.is_reply()).map(|key| self.message_if_kept(key)).transpose()?.flatten();
        let mut summary = send.summary(&mailbox.address);
        // Our clock may be behind the provider's, and a reply stands after its parent.
        summary.created_at =
            Time::now().max(parent.as_ref().map_or(Time::EPOCH, |p| Time(p.summary.created_at.0 + 1000)));
        if self.message_named(Some(mailbox.id), &summary.id)?.is_none() {
            self.store_summary(mailbox, &summary, Time::now())?;
        }
        match (parent, self.message_named(Some(mailbox.id), &summary.id)?) {
            (Some(parent), Some(reply)) => self.merge_threads(reply.thread, parent.thread).map(drop),
            _ => Ok(()),
        }
    }

    pub fn retry_parked_sends(&self, mailbox: MailboxId) -> Result<()> {
        let sql = format!("UPDATE outbox SET due_at = 0 WHERE {IS_OPEN} AND state = 'parked' AND mailbox = ?");
        self.run(&sql, [mailbox]).map(drop)
    }
}
