//! What an agent's tools have shown it, and whom the mailbox knows. Together they decide which sends are risky.

use anyhow::Result;

use super::{Author, Db, Key, MailboxId, NewSend, OutboxEntry, Tx, digest};
use crate::{
    mail::{Address, trust::Trust},
    time::{DAY, Time},
};

/// Text of one message that a tool has returned.
#[derive(Clone)]
pub struct Sighting {
    pub message: Key,
    pub text: String,
    pub at: Time,
}

impl Sighting {
    pub fn digest(&self) -> i64 {
        digest(&[&self.message.0.to_le_bytes(), self.text.as_bytes()])
    }
}

/// The writer of mail that was shown. All is `None` for mail that retention has removed since.
pub struct Writer {
    pub mailbox: Option<MailboxId>,
    pub trust: Option<Trust>,
    pub address: Option<String>,
}

impl Db {
    /// The writers of the mail that was shown in the last day.
    pub fn writers_shown(&self) -> Result<Vec<Writer>> {
        let sql = "SELECT DISTINCT mailbox, iif(outbound, ifnull(trust, ?), trust) AS trust, header_from
                   FROM shown LEFT JOIN message ON key = shown.message WHERE at > ?";
        self.all(sql, (Trust::Own, self.now() - DAY), |row| {
            Ok(Writer { mailbox: row.get("mailbox")?, trust: row.get("trust")?, address: row.get("header_from")? })
        })
    }

    /// The texts that were shown in the last day, either of `thread` or of all other threads.
    pub fn texts_shown(&self, thread: Key, are_of_it: bool) -> Result<Vec<String>> {
        let sql = "SELECT text FROM shown LEFT JOIN message ON key = shown.message WHERE at > ? AND (thread IS ?) = ?";
        self.values(sql, (self.now() - DAY, thread, are_of_it))
    }

    /// Whether the mailbox has written to `address`, other than in replies that no person approved.
    pub fn has_chosen_to_write_to(&self, mailbox: MailboxId, address: &Address) -> Result<bool> {
        let sql = "SELECT 1 FROM answered_stranger WHERE mailbox = ? AND address = ?";
        Ok(self.has_written_to(mailbox, address)? && !self.exists(sql, (mailbox, address))?)
    }
}

impl Tx {
    pub fn note_shown(&self, sightings: &[Sighting]) -> Result<()> {
        self.run("DELETE FROM shown WHERE at <= ?", [self.now() - DAY])?;
        for sighting in sightings {
            let sql = "INSERT INTO shown VALUES (?1, ?2, ?3, ?4) ON CONFLICT DO UPDATE SET at = ?3";
            self.run(sql, (sighting.digest(), sighting.message, sighting.at, &sighting.text))?;
        }
        Ok(())
    }

    /// Keeps an agent's reply from making its recipients known.
    pub(super) fn note_answered_strangers(&self, new: &NewSend) -> Result<()> {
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
    pub(super) fn note_chosen_recipients(&self, send: &OutboxEntry) -> Result<()> {
        let is_unasked_reply = (send.is_reply || send.author == Author::Route) && !send.is_approved;
        if is_unasked_reply && send.author != Author::Owner {
            return Ok(());
        }
        for address in send.mail.recipients().filter_map(|recipient| Address::of(recipient).ok()) {
            self.run("DELETE FROM answered_stranger WHERE mailbox = ? AND address = ?", (send.mailbox, &address))?;
        }
        Ok(())
    }
}
