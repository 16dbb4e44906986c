//! Message rows: what the provider lists, and what is ours.

use std::time::Duration;

use anyhow::{Context, Result};
use rusqlite::{Row, params};

use super::{
    Db, Mailbox, MailboxId, Mapped, Need, Topic, Tx,
    column::{Json, json},
};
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

impl Tx {
    /// Takes in what the provider said at `as_of`, and queues the body of a new message for fetching.
    pub fn store_summary(&self, mailbox: &Mailbox, summary: &Summary, as_of: Time) -> Result<()> {
        if let Some((key, true)) = self.upsert(mailbox, summary, as_of)? {
            let is_owed = self.message(key)?.origin == Origin::Owed;
            self.queue_fetch(mailbox.id, key, if is_owed { Need::Owed } else { Need::History })?;
        }
        Ok(())
    }

    /// The message's key and whether it is new; `None` if retention has removed it.
    pub(super) fn upsert(&self, mailbox: &Mailbox, summary: &Summary, as_of: Time) -> Result<Option<(Key, bool)>> {
        if summary.direction == Direction::Outbound && !summary.sending.is_in_review() && !summary.sending.has_failed()
        {
            for address in summary.recipients().filter_map(|recipient| Address::of(recipient).ok()) {
                self.run("INSERT OR IGNORE INTO correspondent VALUES (?, ?)", (mailbox.id, &address))?;
            }
        }
        if let Some(known) = self.message_named(Some(mailbox.id), &summary.id)? {
            self.update(&known, summary, as_of)?;
            return Ok(Some((known.key, false)));
        }
        if self.exists("SELECT 1 FROM pruned WHERE mailbox = ? AND id = ?", (mailbox.id, &summary.id))? {
            return Ok(None);
        }
        let key = self.insert(mailbox.id, summary, origin(mailbox, summary))?;
        Ok(Some((key, true)))
    }

    pub(super) fn insert(&self, mailbox: MailboxId, summary: &Summary, origin: Origin) -> Result<Key> {
        let key = self.free_key(summary.created_at)?;
        let outbound = summary.direction == Direction::Outbound;
        self.run(
            r#"INSERT INTO message (key, thread, mailbox, origin, outbound, created_at, unread, deleted_at, id,
                   header_from, subject, envelope_from, verified_domain, "to", cc, reply_to, conversation_id,
                   size_bytes, flag, sending, unsettled)
               VALUES (?1, ?1, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?)"#,
            params![
                key,
                mailbox,
                origin,
                outbound,
                summary.created_at,
                origin == Origin::Owed,
                summary.deleted_at,
                summary.id,
                summary.header_from,
                summary.subject,
                summary.envelope_from,
                summary.verified_domain,
                Json(&summary.to),
                Json(&summary.cc),
                Json(&summary.reply_to),
                summary.conversation_id,
                summary.size_bytes.and_then(|size| u32::try_from(size).ok()),
                summary.flag,
                Json(&summary.sending),
                outbound && origin != Origin::Imported && !summary.sending.is_settled(),
            ],
        )?;
        self.run("UPDATE mailbox SET messages = messages + 1 WHERE id = ?", [mailbox])?;
        self.index_parts(key)?;
        self.add_labels(key, summary.labels.iter().flatten(), false)?;
        self.join_conversation(mailbox, key, summary.conversation_id.as_deref())?;
        Ok(key)
    }

    /// Writes only what differs, so that listing known mail again costs no commit.
    fn update(&self, known: &Message, summary: &Summary, as_of: Time) -> Result<()> {
        let (key, old) = (known.key, &known.summary);
        let envelope_differs = (old.created_at, &old.header_from, &old.verified_domain, &old.flag)
            != (summary.created_at, &summary.header_from, &summary.verified_domain, &summary.flag)
            || (&old.to, &old.cc, &old.reply_to) != (&summary.to, &summary.cc, &summary.reply_to);
        // A frame and the stub of a send say less than a listing, and a listing may say less than a fetch.
        if envelope_differs && (!known.has_body || old.sending.is_in_review()) {
            let sql = r#"UPDATE message SET created_at = ?, header_from = ?, verified_domain = ?, flag = ?, "to" = ?,
                                            cc = ?, reply_to = ?, envelope_from = ? WHERE key = ?"#;
            let Summary { created_at, header_from, verified_domain, flag, to, cc, reply_to, envelope_from, .. } =
                summary;
            let (to, cc, reply_to) = (Json(to), Json(cc), Json(reply_to));
            self.run(sql, (created_at, header_from, verified_domain, flag, to, cc, reply_to, envelope_from, key))?;
        }
        if summary.conversation_id.is_some() && summary.conversation_id != old.conversation_id {
            self.run("UPDATE message SET conversation_id = ? WHERE key = ?", (&summary.conversation_id, key))?;
            self.join_conversation(known.mailbox, key, summary.conversation_id.as_deref())?;
        }
        if summary.sending != old.sending {
            let sql = "UPDATE message SET sending = ?, unsettled = ? WHERE key = ?";
            self.run(sql, (Json(&summary.sending), !summary.sending.is_settled(), key))?;
            self.nudge(Topic::Mail);
            if old.sending.is_in_review() && !summary.sending.is_in_review() {
                // A reviewer may have edited it.
                self.queue_fetch(known.mailbox, key, Need::History)?;
            }
        }
        match &summary.labels {
            Some(labels) if !self.changed_since(key, as_of)? => {
                self.adopt_labels(key, labels)?;
                if summary.deleted_at.is_some() != old.deleted_at.is_some() {
                    self.set_trashed(key, summary.deleted_at)?;
                }
            }
            _ => {}
        }
        Ok(())
    }

    /// The first free key from `time` on, in logarithmic time even when a whole archive shares one date.
    fn free_key(&self, time: Time) -> Result<Key> {
        let is_taken = |key: i64| self.exists("SELECT 1 FROM message WHERE key = ?", [key]);
        let start = Key::at(time).0;
        let (mut taken, mut free) = (start - 1, start);
        while is_taken(free)? {
            (taken, free) = (free, free + (free - start).max(1));
        }
        while free - taken > 1 {
            let middle = taken.midpoint(free);
            *if is_taken(middle)? { &mut taken } else { &mut free } = middle;
        }
        Ok(Key(free))
    }

    pub(super) fn set_trashed(&self, key: Key, deleted_at: Option<Time>) -> Result<()> {
        self.run("UPDATE message SET deleted_at = ?, purged = 0 WHERE key = ?", (deleted_at, key))?;
        if deleted_at.is_none() { self.reopen_restored(key) } else { Ok(()) }
    }

    /// Our copy stays, in the trash.
    pub fn mark_purged(&self, mailbox: MailboxId, id: &str) -> Result<()> {
        let sql = "UPDATE message SET purged = 1 WHERE id = ? AND mailbox = ? AND deleted_at IS NOT NULL";
        self.run(sql, (id, mailbox)).map(drop)
    }

    /// Whether this changed it.
    pub fn set_unread(&self, key: Key, unread: bool) -> Result<bool> {
        let sql = "UPDATE message SET unread = ?1 WHERE key = ?2 AND unread != ?1 AND NOT outbound";
        Ok(self.run(sql, (unread, key))? > 0)
    }
}

fn origin(mailbox: &Mailbox, summary: &Summary) -> Origin {
    let was_there_at_first = match mailbox.history_line {
        None => true,
        Some(line) => summary.created_at <= line && mailbox.backfill_before.is_some(),
    };
    let was_dealt_with = !summary.unread || summary.deleted_at.is_some();
    let is_history = summary.direction == Direction::Outbound || (was_there_at_first && was_dealt_with);
    if is_history { Origin::History } else { Origin::Owed }
}
