//! Message rows, and reading them.

use std::time::Duration;

use anyhow::{Context, Result};
use rusqlite::Row;

use super::{Db, MailboxId, Mapped, column::json};
use crate::{
    mail::{Address, Direction, Summary, trust::Trust},
    time::Time,
};

/// A message's place in the mirror, which is also its place in time.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Key(pub i64);

impl Key {
    /// The furthest that a key lies after its time: 3.6 million messages would have to share one date.
    pub(super) const DRIFT: Duration = crate::time::HOUR;

    pub(super) fn at(time: Time) -> Key {
        Key(time.0.max(0) / 1000)
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, strum::EnumString, strum::IntoStaticStr)]
#[strum(serialize_all = "snake_case")]
pub enum Origin {
    /// Inbound mail that routes are to see.
    Owed,
    /// Sent mail, and what had been read before the first listing.
    History,
    Imported,
}

#[derive(Clone, Debug)]
pub struct Message {
    pub key: Key,
    pub mailbox: MailboxId,
    pub address: Address,
    pub thread: Key,
    pub origin: Origin,
    /// With our own read state and labels.
    pub summary: Summary,
    pub has_body: bool,
    pub trust: Trust,
    pub automated: bool,
    pub attachments: u32,
    pub preview: String,
    pub arrival: Option<Time>,
    /// Whether it says that it answers another message.
    pub is_reply: bool,
}

impl Message {
    pub fn labels(&self) -> &[String] {
        self.summary.labels.as_deref().unwrap_or_default()
    }

    pub fn is_inbound(&self) -> bool {
        self.summary.direction == Direction::Inbound
    }

    /// The sender as the caps count them; empty if there is no single one.
    pub fn counted_sender(&self) -> String {
        self.summary.sender().map(|sender| sender.to_string()).unwrap_or_default()
    }

    /// Whether older mail may belong before it in its thread.
    pub fn continues_a_thread(&self) -> bool {
        self.is_reply || self.summary.conversation_id.is_some()
    }
}

const SELECT: &str = r#"
    SELECT key, mailbox, (SELECT address FROM mailbox WHERE mailbox.id = mailbox), thread, origin, id, outbound,
           created_at, header_from, envelope_from, verified_domain, "to", cc, reply_to, subject, conversation_id,
           size_bytes, unread, (SELECT group_concat(name, char(10)) FROM label WHERE label.message = key), deleted_at,
           flag, sending, trust, automated, attachments, preview, arrival, parent_token IS NOT NULL
    FROM message WHERE key = ?"#;

fn message(row: &Row) -> Mapped<Message> {
    let trust: Option<Trust> = row.get(22)?;
    let outbound = row.get(6)?;
    let labels = row.get_ref(18)?.as_str_or_null()?.unwrap_or_default();
    Ok(Message {
        key: row.get(0)?,
        mailbox: row.get(1)?,
        address: row.get(2)?,
        thread: row.get(3)?,
        origin: row.get(4)?,
        summary: Summary {
            id: row.get(5)?,
            direction: if outbound { Direction::Outbound } else { Direction::Inbound },
            created_at: row.get(7)?,
            header_from: row.get(8)?,
            envelope_from: row.get(9)?,
            verified_domain: row.get(10)?,
            to: json(row, 11)?,
            cc: json(row, 12)?,
            reply_to: json(row, 13)?,
            subject: row.get(14)?,
            conversation_id: row.get(15)?,
            size_bytes: row.get::<_, Option<u32>>(16)?.map(u64::from),
            unread: row.get(17)?,
            labels: Some(labels.lines().map(str::to_owned).collect()),
            deleted_at: row.get(19)?,
            flag: row.get(20)?,
            sending: json(row, 21)?,
        },
        has_body: trust.is_some(),
        trust: trust.unwrap_or(if outbound { Trust::Own } else { Trust::Unverified }),
        automated: row.get::<_, Option<bool>>(23)?.unwrap_or_default(),
        attachments: row.get::<_, Option<u32>>(24)?.unwrap_or_default(),
        preview: row.get::<_, Option<String>>(25)?.unwrap_or_default(),
        arrival: row.get(26)?,
        is_reply: row.get(27)?,
    })
}

impl Db {
    pub fn message(&self, key: Key) -> Result<Message> {
        self.message_if_kept(key)?.context("the message is no longer in the mirror")
    }

    pub fn message_if_kept(&self, key: Key) -> Result<Option<Message>> {
        self.first(SELECT, [key], message)
    }

    pub(super) fn messages(&self, keys: Vec<Key>) -> Result<Vec<Message>> {
        keys.into_iter().map(|key| self.message(key)).collect()
    }

    /// By the provider's id, in one mailbox or in any.
    pub fn message_named(&self, mailbox: Option<MailboxId>, id: &str) -> Result<Option<Message>> {
        let key = self.value("SELECT key FROM message WHERE id = ? AND mailbox = ifnull(?, mailbox)", (id, mailbox))?;
        key.map(|key| self.message(key)).transpose()
    }

    /// The oldest sent mail since `since` whose status may still change.
    pub fn oldest_unsettled(&self, mailbox: MailboxId, since: Time) -> Result<Option<Time>> {
        let sql = "SELECT created_at FROM message INDEXED BY message_unsettled
                   WHERE mailbox = ? AND unsettled AND key >= ? ORDER BY key";
        self.value(sql, (mailbox, Key::at(since)))
    }

    /// What we take to be in the provider's trash.
    pub fn trashed(&self, mailbox: MailboxId) -> Result<Vec<(String, Time)>> {
        let sql = "SELECT id, created_at FROM message INDEXED BY message_trashed
                   WHERE mailbox = ? AND deleted_at IS NOT NULL AND NOT purged AND origin != 'imported'
                     AND NOT EXISTS (SELECT 1 FROM change WHERE change.message = key)";
        self.all(sql, [mailbox], |row| Ok((row.get(0)?, row.get(1)?)))
    }

    pub fn sent_since(&self, mailbox: MailboxId, since: Time) -> Result<Vec<Message>> {
        let sql = "SELECT key FROM message INDEXED BY message_outbound WHERE mailbox = ? AND outbound AND key >= ?";
        self.messages(self.values(sql, (mailbox, Key::at(since)))?)
    }

    pub fn has_written_to(&self, mailbox: MailboxId, address: &Address) -> Result<bool> {
        self.exists("SELECT 1 FROM correspondent WHERE mailbox = ? AND address = ?", (mailbox, address))
    }
}
