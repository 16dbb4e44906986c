//! What an agent's tools have shown it, and which recipients sent mail has made known. Together they decide which
//! sends are risky.

use anyhow::Result;

use super::{Author, Db, Key, MailboxId, Message, NewSend, OutboxEntry, Tx, digest, outbox::IS_OPEN};
use crate::{
    mail::{Address, trust::Trust},
    time::{DAY, Time},
};

/// Text of one message that a tool has returned.
#[derive(Clone)]
pub struct Sighting {
    /// For a file of a send that has not gone out, this is the negative number of the send.
    pub message: Key,
    pub text: String,
    pub at: Time,
}

impl Sighting {
    pub fn digest(&self) -> i64 {
        digest(&[&self.message.0.to_le_bytes(), self.text.as_bytes()])
    }
}

/// The sender of mail that was shown. Every field is `None` for mail that retention has removed since.
pub struct Sender {
    pub mailbox: Option<MailboxId>,
    pub trust: Option<Trust>,
    pub address: Option<String>,
}

impl Db {
    /// The senders of the mail that was shown in the last day.
    pub fn senders_shown(&self) -> Result<Vec<Sender>> {
        let sql = "SELECT DISTINCT mailbox, iif(outbound, ifnull(trust, ?), trust) AS trust, header_from
                   FROM shown LEFT JOIN message ON key = shown.message WHERE at > ? AND shown.message >= 0";
        self.all(sql, (Trust::Own, self.now() - DAY), |row| {
            Ok(Sender { mailbox: row.get("mailbox")?, trust: row.get("trust")?, address: row.get("header_from")? })
        })
    }

    /// The texts that were shown in the last day, each with its message if that is in `thread`.
    pub fn texts_shown(&self, thread: Key) -> Result<Vec<(Option<Key>, String)>> {
        let sql = "SELECT iif(thread = ?, key, NULL) AS member, text
                   FROM shown LEFT JOIN message ON key = shown.message WHERE at > ?";
        self.all(sql, (thread, self.now() - DAY), |row| Ok((row.get("member")?, row.get("text")?)))
    }

    /// Whether sent mail has made `address` a known recipient. Replies that no person approved do not.
    pub fn is_known_from_sent_mail(&self, mailbox: MailboxId, address: &Address) -> Result<bool> {
        let sql = "SELECT 1 FROM answered_stranger WHERE mailbox = ? AND address = ?";
        Ok(self.has_written_to(mailbox, address)? && !self.exists(sql, (mailbox, address))?)
    }
}

impl Tx {
    pub(super) fn forget_old_sightings(&self) -> Result<()> {
        self.run("DELETE FROM shown WHERE at <= ?", [self.now() - DAY]).map(drop)
    }

    pub fn note_shown(&self, sightings: &[Sighting]) -> Result<()> {
        self.forget_old_sightings()?;
        for sighting in sightings {
            let sql = "INSERT INTO shown VALUES (?1, ?2, ?3, ?4) ON CONFLICT DO UPDATE SET at = ?3";
            self.run(sql, (sighting.digest(), sighting.message, sighting.at, &sighting.text))?;
        }
        Ok(())
    }

    /// Keeps an agent's reply from making its recipients known.
    pub(super) fn keep_recipients_unknown(&self, new: &NewSend) -> Result<()> {
        if !new.is_reply() || new.author == Author::Owner {
            return Ok(());
        }
        for address in new.mail.recipients().filter_map(|recipient| Address::of(recipient).ok()) {
            if !self.has_written_to(new.mailbox, &address)? {
                self.run("INSERT OR IGNORE INTO answered_stranger VALUES (?, ?)", (new.mailbox, &address))?;
            }
        }
        Ok(())
    }

    /// Makes the recipients of a send known, if a person wrote or approved it, or if it is new mail.
    pub(super) fn make_recipients_known(&self, send: &OutboxEntry) -> Result<()> {
        let is_unapproved_reply = (send.is_reply || send.author == Author::Route) && !send.is_approved;
        if is_unapproved_reply && send.author != Author::Owner {
            return Ok(());
        }
        self.make_known(send.mailbox, send.mail.recipients())
    }

    /// Makes the recipients of fetched mail known, if another program sent it and it is not a plain reply. A plain or
    /// automated reply may be the work of an agent on another device.
    pub(super) fn note_if_sent_elsewhere(&self, message: &Message) -> Result<()> {
        let Message { mailbox, summary, .. } = message;
        let is_plain_reply = message.is_reply && message.attachments == 0 && summary.recipients().count() == 1;
        if message.is_inbound() || message.automated || is_plain_reply || summary.is_in_review() || summary.has_failed()
        {
            return Ok(());
        }
        // The copy of our own reply can be fetched before its receipt is stored.
        let reply_under_way = format!(
            "SELECT 1 FROM outbox INDEXED BY outbox_open WHERE {IS_OPEN} AND mailbox = ? AND is_reply AND doubt IS NOT NULL"
        );
        if self.send_named(Some(*mailbox), &summary.id)?.is_some() || self.exists(&reply_under_way, [mailbox])? {
            return Ok(());
        }
        self.make_known(*mailbox, summary.recipients())
    }

    fn make_known<'a>(&self, mailbox: MailboxId, recipients: impl Iterator<Item = &'a String>) -> Result<()> {
        for address in recipients.filter_map(|recipient| Address::of(recipient).ok()) {
            self.run("DELETE FROM answered_stranger WHERE mailbox = ? AND address = ?", (mailbox, &address))?;
        }
        Ok(())
    }
}
