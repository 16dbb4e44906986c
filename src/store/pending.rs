//! Everything that waits for a person: stopped deliveries, stopped sends, and mail that cannot be fetched.

use anyhow::Result;

use super::{Db, Delivery, Message, OutboxEntry, Tx};
use crate::state::send;

pub enum Waiting {
    Send(Box<OutboxEntry>),
    Delivery(Delivery, Box<Message>),
    /// With the provider's last answer.
    Unfetchable(Box<Message>, String),
}

/// Each table with the condition for its rows that wait for a person, spelt as in its index.
const TABLES: [(&str, &str); 3] = [
    ("outbox", "state NOT IN ('sent', 'rejected') AND state != 'queued'"),
    ("delivery", "state IN ('held', 'parked')"),
    ("fetch", "problem IS NOT NULL"),
];

impl Db {
    /// Up to `limit` of each kind, oldest first.
    pub fn pending(&self, limit: u32) -> Result<Vec<Waiting>> {
        let mut all = Vec::new();
        for status in send::Status::WAITING_FOR_A_PERSON {
            all.extend(self.sends(status, 0, limit)?.into_iter().map(|send| Waiting::Send(send.into())));
        }
        for delivery in self.stopped_deliveries(limit)? {
            let message = self.message(delivery.message)?;
            all.push(Waiting::Delivery(delivery, message.into()));
        }
        for (key, problem) in self.unfetchable(limit)? {
            all.push(Waiting::Unfetchable(self.message(key)?.into(), problem));
        }
        Ok(all)
    }

    pub fn pending_count(&self) -> Result<u32> {
        TABLES.iter().map(|(table, waits)| self.count(&format!("SELECT count(*) FROM {table} WHERE {waits}"), [])).sum()
    }
}

impl Tx {
    /// Marks all that waits as noticed. Returns, for each item that was not yet, whether a notice may have caused it:
    /// the notice itself, an answer to one with this subject, or automated mail such as its bounce.
    pub fn notice_pending(&self, notice_subject: &str) -> Result<Vec<bool>> {
        let mut caused_by_a_notice = Vec::new();
        for (table, waits) in TABLES {
            let is_echo = match table {
                "outbox" => "author = 'notice' AND ?1 IS NOT NULL",
                _ => "(SELECT automated IS 1 OR instr(subject, ?1) > 0 FROM message WHERE key = message)",
            };
            let sql = format!("UPDATE {table} SET noticed = 1 WHERE {waits} AND NOT noticed RETURNING {is_echo}");
            caused_by_a_notice.extend(self.values::<bool>(&sql, [notice_subject])?);
        }
        Ok(caused_by_a_notice)
    }
}
