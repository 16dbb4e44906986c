//! The queue of mail to send. A row's key and request bytes are stored before its first attempt.

use anyhow::{Context, Result};
use rusqlite::{Row, params};
use serde::{Deserialize, Serialize};

use super::{
    Db, Key, Mailbox, MailboxId, Mapped, Message, Topic, Tx,
    column::{Json, digest, json},
};
use crate::{
    mail::{Address, Direction, File, Outgoing, Purpose, Receipt, Sending, Summary},
    secrets::random_hex,
    time::{HOUR, Time},
};

#[derive(Clone, Copy, Debug, PartialEq, Eq, strum::EnumString, strum::IntoStaticStr)]
#[strum(serialize_all = "snake_case")]
pub enum Author {
    /// An endpoint's answer.
    Route,
    /// A tool call under the agent's grant.
    Agent,
    Owner,
}

#[derive(
    Clone,
    Copy,
    Debug,
    PartialEq,
    Eq,
    PartialOrd,
    Ord,
    Serialize,
    Deserialize,
    strum::Display,
    strum::EnumString,
    strum::IntoStaticStr,
)]
#[serde(rename_all = "snake_case")]
#[strum(serialize_all = "snake_case")]
pub enum SendState {
    Queued,
    Review,
    /// Blocked by a quota or by the account's standing, and tried again now and then.
    Parked,
    /// It may have gone out, and the provider no longer honours its key.
    Unknown,
    Failed,
    Sent,
    Rejected,
}

pub struct NewSend {
    pub mailbox: MailboxId,
    pub key: String,
    /// The idempotency key of the tool call, which is not `key` if this took an automatic reply's place.
    pub caller_key: Option<String>,
    pub author: Author,
    pub parent: Option<Key>,
    pub counted_for: Option<String>,
    /// Why a person must approve it first.
    pub review: Option<String>,
    pub mail: Outgoing,
}

impl NewSend {
    /// Starts the keys that we make, and no caller's.
    pub const KEY_PREFIX: &str = "restante-";

    pub fn new(mailbox: MailboxId, author: Author, mail: Outgoing) -> NewSend {
        let key = format!("{}{}", Self::KEY_PREFIX, random_hex::<16>());
        NewSend { mailbox, key, caller_key: None, author, parent: None, counted_for: None, review: None, mail }
    }

    /// Makes this the one automatic reply to `parent`. Any device derives the same key, so only one can send it.
    pub fn automatic(mut self, parent: &Message) -> NewSend {
        let hash = |part: &[u8]| digest(&[part, parent.address.as_str().as_bytes(), parent.summary.id.as_bytes()]);
        self.key = format!("{}reply-{:016x}{:016x}", Self::KEY_PREFIX, hash(b"0"), hash(b"1"));
        self.parent = Some(parent.key);
        self.counted_for = Some(parent.counted_sender());
        self
    }
}

#[derive(Clone, Debug)]
pub struct OutboxEntry {
    pub number: i64,
    pub id: String,
    pub mailbox: MailboxId,
    pub key: String,
    pub spent_keys: u32,
    pub digest: i64,
    pub caller_key: Option<String>,
    pub author: Author,
    pub approved: bool,
    pub parent: Option<Key>,
    pub is_automatic: bool,
    pub state: SendState,
    pub code: Option<String>,
    pub detail: Option<String>,
    pub failures: u32,
    pub created_at: Time,
    pub due_at: Time,
    pub held_until: Option<Time>,
    pub unclear_since: Option<Time>,
    pub receipt: Option<Receipt>,
    /// Its files have names and no contents.
    pub mail: Outgoing,
}

impl OutboxEntry {
    pub const ID_PREFIX: &str = "out_";

    pub fn idempotency_key(&self) -> String {
        if self.spent_keys == 0 { self.key.clone() } else { format!("{}-{}", self.key, self.spent_keys) }
    }

    pub fn is_reply(&self) -> bool {
        self.parent.is_some() && !matches!(self.mail.purpose, Purpose::Forward(_))
    }

    /// Whether it surely did not go out, and will not by itself.
    pub fn is_dropped(&self) -> bool {
        matches!(self.state, SendState::Failed | SendState::Rejected)
    }

    pub fn has_content(&self, mail: &Outgoing) -> bool {
        content_digest(mail).is_ok_and(|digest| digest == self.digest)
    }

    /// How it would be listed, before the provider has listed it.
    pub fn summary(&self, mailbox: &Address) -> Summary {
        let receipt = self.receipt.clone().unwrap_or_default();
        let in_review = self.state == SendState::Review || receipt.status == "pending_review";
        let delivery_status = match self.state {
            SendState::Failed | SendState::Rejected => "failed",
            _ if receipt.status == "sent" => "sent",
            _ => "accepted",
        };
        Summary {
            id: if receipt.message_id.is_empty() { self.id.clone() } else { receipt.message_id },
            direction: Direction::Outbound,
            created_at: self.created_at,
            header_from: Some(mailbox.to_string()),
            to: self.mail.to.clone(),
            cc: self.mail.cc.clone(),
            subject: self.mail.subject.clone(),
            sending: Sending {
                delivery_status: (!in_review).then(|| delivery_status.into()),
                delivery_detail: self.detail.clone(),
                review_status: in_review.then(|| "pending_review".into()),
                sent_as: receipt.sent_as,
                scheduled_at: self.mail.send_at,
            },
            ..Summary::default()
        }
    }
}

/// Replies that a wrong clock dated in the future would otherwise fill a cap until then.
fn counted_until() -> Time {
    Time::now() + HOUR
}

fn content_digest(mail: &Outgoing) -> Result<i64> {
    Ok(digest(&[&serde_json::to_vec(mail)?]))
}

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

    /// When the `nth` newest automatic reply since `since` was made, to one sender or to any. There is none while
    /// fewer have been.
    pub fn nth_reply_at(
        &self,
        mailbox: MailboxId,
        sender: Option<&str>,
        since: Time,
        nth: u32,
    ) -> Result<Option<Time>> {
        let sql = "SELECT created_at FROM outbox INDEXED BY outbox_counted
                   WHERE mailbox = ? AND created_at > ? AND created_at < ? AND counted_for IS NOT NULL
                     AND counted_for = ifnull(?, counted_for) ORDER BY created_at DESC LIMIT 1 OFFSET ?";
        self.value(sql, (mailbox, since, counted_until(), sender, nth.saturating_sub(1)))
    }

    pub fn thread_replies_since(&self, thread: Key, since: Time) -> Result<u32> {
        let sql = "SELECT count(*) FROM message CROSS JOIN outbox ON parent = message.key
                   WHERE thread = ? AND outbox.created_at > ? AND outbox.created_at < ? AND counted_for IS NOT NULL";
        self.count(sql, (thread, since, counted_until()))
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
        let number = self.0.last_insert_rowid();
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
