//! Removes mail for retention, and says whose mail it is, so that strangers' mail can go first.

use std::sync::Arc;

use anyhow::Result;

use super::{Db, Key, Message, Origin, Tx, column::sql_list, deliveries::STOPPED, outbox::IS_OPEN};
use crate::{
    config::Route,
    mail::trust::Trust,
    state::reasons::Hold,
    time::{DAY, Time},
};

/// How many messages one step looks at. It is few enough that arriving mail never waits long for the writer.
const STEP: u32 = 25;
/// With its index, a message takes at most about this many times its own size.
const STORED_PER_BYTE: u64 = 3;

#[derive(Clone, Copy)]
pub enum Prunable {
    Before(Time),
    /// Mail from strangers to whom the mailbox has never written, even if it is held for its sender.
    OfStrangers,
    /// Mail that is held because its sender is not proven. It may bear a known name.
    Unproven,
    /// Our notices to the owner, which quote other mail.
    Notices,
    /// Mail from strangers who have had only replies that no person approved.
    OfAnsweredStrangers,
}

/// How far one pass of pruning has come.
#[derive(Clone, Copy, Default)]
pub struct Pass {
    /// The last message that was looked at.
    after: Option<Key>,
    pub removed: u64,
    /// The size of the removed messages' sources.
    pub bytes: u64,
    pub is_over: bool,
}

impl Db {
    /// Whether the sender is neither the owner, nor listed, nor someone to whom a person chose to write.
    fn is_from_stranger(&self, message: &Message, routes: &[Arc<Route>]) -> Result<bool> {
        if !message.is_inbound() || message.origin == Origin::Imported {
            return Ok(false);
        }
        let Some(sender) = message.summary.sender() else { return Ok(true) };
        Ok(!self.is_listed(routes, &self.mailbox(message.mailbox)?, &sender)?
            && !self.is_known_from_sent_mail(message.mailbox, &sender)?)
    }

    /// The part of a kind's test that `prunable` does not make.
    fn is_of_kind(&self, which: Prunable, message: &Message, routes: &[Arc<Route>]) -> Result<bool> {
        let was_answered =
            || message.summary.sender().map_or(Ok(false), |it| self.has_written_to(message.mailbox, &it));
        Ok(match which {
            Prunable::OfStrangers => self.is_from_stranger(message, routes)? && !was_answered()?,
            Prunable::OfAnsweredStrangers => self.is_from_stranger(message, routes)?,
            Prunable::Before(_) | Prunable::Unproven | Prunable::Notices => true,
        })
    }

    /// An upper estimate of the room taken by strangers' and unproven mail that waits for a route, a person or its
    /// reply.
    pub fn bytes_of_waiting_strangers(&self, routes: &[Arc<Route>]) -> Result<u64> {
        let sql = format!(
            "SELECT message FROM delivery WHERE state = 'waiting' UNION SELECT message FROM {STOPPED}
             UNION SELECT parent FROM outbox WHERE {IS_OPEN} AND parent IS NOT NULL"
        );
        let mut bytes = 0;
        for key in self.values(&sql, [])? {
            let message = self.message(key)?;
            if message.trust == Trust::Unverified || self.is_from_stranger(&message, routes)? {
                bytes += STORED_PER_BYTE * message.summary.size_bytes.unwrap_or(0);
            }
        }
        Ok(bytes)
    }

    /// The next messages that may be of this kind. A message stays while a route, a change or a reply still needs it,
    /// or if it carries a thread's mark.
    fn prunable(&self, which: Prunable, after: Option<Key>) -> Result<Vec<Key>> {
        let no_delivery = |that: &str| format!("NOT EXISTS (SELECT 1 FROM delivery WHERE message = key AND {that})");
        let is_screened = format!("state = 'held' AND reason IN {}", sql_list([Hold::NotAllowed, Hold::Unverified]));
        let is_unwanted = no_delivery(&format!("NOT ({is_screened}) AND state != 'ended'"));
        let (before, condition) = match which {
            Prunable::Before(time) => (Key::at(time), no_delivery("state != 'ended'")),
            Prunable::Notices => (Key(i64::MAX), "outbound AND is_private".to_owned()),
            Prunable::OfStrangers | Prunable::OfAnsweredStrangers => {
                (Key(i64::MAX), format!("NOT outbound AND origin != 'imported' AND {is_unwanted}"))
            }
            Prunable::Unproven => {
                (Key(i64::MAX), format!("trust = 'unverified' AND NOT {} AND {is_unwanted}", no_delivery(&is_screened)))
            }
        };
        let sql = format!(
            "SELECT key FROM message WHERE key > ? AND key < ? AND NOT (origin = 'new' AND trust IS NULL) AND {condition}
               AND NOT EXISTS (SELECT 1 FROM outbox WHERE parent = message.key AND {IS_OPEN})
               AND NOT EXISTS (SELECT 1 FROM change WHERE message = key)
               AND NOT EXISTS (SELECT 1 FROM thread_mark WHERE message = key)
             ORDER BY key LIMIT ?"
        );
        self.values(&sql, (after.unwrap_or(Key(-1)), before, STEP))
    }
}

/// What one pass removes: the oldest mail of one kind, up to `most` messages or until the mirror is down to
/// `target_bytes`.
#[derive(Clone, Copy)]
pub struct Goal {
    pub which: Prunable,
    pub most: u64,
    pub target_bytes: u64,
}

impl Tx {
    /// Takes one step of a pass, and returns the keys of the messages that it removed.
    pub fn prune(&self, goal: Goal, routes: &[Arc<Route>], pass: &mut Pass) -> Result<Vec<Key>> {
        let (candidates, mut keys) = (self.prunable(goal.which, pass.after)?, Vec::new());
        (pass.after, pass.is_over) = (candidates.last().copied(), candidates.is_empty());
        for message in self.messages(candidates)? {
            if pass.removed >= goal.most || self.size_bytes()? <= goal.target_bytes {
                pass.is_over = true;
                break;
            }
            if self.is_of_kind(goal.which, &message, routes)? {
                self.remove_message(message.key)?;
                pass.removed += 1;
                pass.bytes += message.summary.size_bytes.unwrap_or(0);
                keys.push(message.key);
            }
        }
        Ok(keys)
    }

    fn remove_message(&self, key: Key) -> Result<()> {
        self.remove_from_search(key)?;
        for sql in [
            "INSERT OR IGNORE INTO pruned SELECT mailbox, id FROM message WHERE key = ? AND origin != 'imported'",
            "UPDATE mailbox SET messages = messages - 1 WHERE id = (SELECT mailbox FROM message WHERE key = ?)",
            "DELETE FROM gram WHERE rowid = ?",
            // Foreign keys remove the rest.
            "DELETE FROM message WHERE key = ?",
        ] {
            self.run(sql, [key])?;
        }
        Ok(())
    }

    /// Drops what pruned mail has left behind, and gives the space back.
    pub fn compact(&self, pass: Pass) -> Result<()> {
        self.run("DELETE FROM link WHERE NOT EXISTS (SELECT 1 FROM message WHERE key = link.message)", [])?;
        // The caps count the last day's replies, and a repeated tool call must find its key.
        let sends = "DELETE FROM outbox WHERE state IN ('sent', 'rejected') AND created_at < ? AND parent IS NULL
                       AND NOT EXISTS (SELECT 1 FROM message WHERE message.id = provider_id)";
        self.run(sends, [self.now() - 2 * DAY])?;
        self.run("DELETE FROM turn_cost WHERE at < (SELECT min(key) * 1000 FROM message)", [])?;
        // This rewrites the whole indexes, so it is worth it only after much has gone. They also shrink as they merge.
        if pass.bytes >= self.size_bytes()? / 20 {
            self.run("INSERT INTO search (search) VALUES ('optimize')", [])?;
            self.run("INSERT INTO gram (gram) VALUES ('optimize')", [])?;
        }
        self.return_free_pages()
    }
}
