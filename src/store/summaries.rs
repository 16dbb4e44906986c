//! Taking in what a provider says of a message, and what is changed about one here.

use anyhow::Result;
use rusqlite::params;

use super::{Key, Mailbox, MailboxId, Message, Need, Origin, Topic, Tx, column::Json};
use crate::{
    mail::{Address, Direction, Summary},
    time::Time,
};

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
