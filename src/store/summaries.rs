//! Writes what a provider says about a message into its row.

use anyhow::Result;
use rusqlite::params;

use super::{Key, MailboxId, Message, Origin, Topic, Tx, column::Json};
use crate::{
    mail::{Address, Direction, Summary, listing::Urgency, notice::Code},
    state::delivery::Event,
    time::Time,
};

pub(super) struct Upserted {
    pub key: Key,
    is_new_row: bool,
}

impl Tx {
    /// Stores what the provider said at `as_of`. A message that was not known gets `origin`, and is queued for a fetch.
    pub fn store_summary(&self, mailbox: MailboxId, summary: &Summary, origin: Origin, as_of: Time) -> Result<()> {
        let urgency = if origin == Origin::New { Urgency::New } else { Urgency::History };
        self.store_summary_with_urgency(mailbox, summary, origin, urgency, as_of)
    }

    pub(super) fn store_summary_with_urgency(
        &self,
        mailbox: MailboxId,
        summary: &Summary,
        origin: Origin,
        urgency: Urgency,
        as_of: Time,
    ) -> Result<()> {
        if let Some(Upserted { key, is_new_row: true }) = self.upsert(mailbox, summary, origin, as_of)? {
            self.queue_fetch(mailbox, key, urgency)?;
        }
        Ok(())
    }

    /// `None` if retention has removed the message.
    pub(super) fn upsert(
        &self,
        mailbox: MailboxId,
        summary: &Summary,
        origin: Origin,
        as_of: Time,
    ) -> Result<Option<Upserted>> {
        if summary.direction == Direction::Outbound && !summary.is_in_review() && !summary.has_failed() {
            for address in summary.recipients().filter_map(|recipient| Address::of(recipient).ok()) {
                self.run("INSERT OR IGNORE INTO correspondent VALUES (?, ?)", (mailbox, &address))?;
            }
        }
        if let Some(known) = self.message_named(Some(mailbox), &summary.id)? {
            self.update(&known, summary, as_of)?;
            return Ok(Some(Upserted { key: known.key, is_new_row: false }));
        }
        if self.exists("SELECT 1 FROM pruned WHERE mailbox = ? AND id = ?", (mailbox, &summary.id))? {
            return Ok(None);
        }
        Ok(Some(Upserted { key: self.insert(mailbox, summary, origin)?, is_new_row: true }))
    }

    pub(super) fn insert(&self, mailbox: MailboxId, summary: &Summary, origin: Origin) -> Result<Key> {
        let key = self.free_key(summary.created_at)?;
        let outbound = summary.direction == Direction::Outbound;
        self.run(
            r#"INSERT INTO message (key, thread, mailbox, origin, outbound, created_at, unread, deleted_at, id,
                   header_from, subject, envelope_from, verified_domain, "to", cc, reply_to, conversation_id,
                   size_bytes, flag, sending, stage)
               VALUES (?1, ?1, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?)"#,
            params![
                key,
                mailbox,
                origin,
                outbound,
                summary.created_at,
                origin == Origin::New,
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
                summary.stage,
            ],
        )?;
        self.run("UPDATE mailbox SET messages = messages + 1 WHERE id = ?", [mailbox])?;
        self.hide_if_coded(key, &Code::all_in(summary.subject.as_bytes()))?;
        self.queue_trigrams(key)?;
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
        // A listing has more detail than a hint or our own record of a send, so it replaces those. It may have less
        // than a fetch, so it does not overwrite fetched data.
        if envelope_differs && (!known.has_body || old.is_in_review()) {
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
        if (summary.stage, &summary.sending) != (old.stage, &old.sending) {
            let sql = "UPDATE message SET sending = ?, stage = ? WHERE key = ?";
            self.run(sql, (Json(&summary.sending), summary.stage, key))?;
            self.nudge(Topic::Mail);
            self.note_if_undelivered(known.mailbox, summary)?;
            if old.is_in_review() && !summary.is_in_review() {
                // A reviewer may have edited it.
                self.queue_fetch(known.mailbox, key, Urgency::History)?;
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
        if deleted_at.is_none() { self.advance_where_possible(self.deliveries(key)?, Event::Restored) } else { Ok(()) }
    }

    /// Returns whether the read state changed.
    pub fn set_unread(&self, key: Key, unread: bool) -> Result<bool> {
        let sql = "UPDATE message SET unread = ?1 WHERE key = ?2 AND unread != ?1 AND NOT outbound";
        Ok(self.run(sql, (unread, key))? > 0)
    }
}
