//! Ids that a person or an agent has shortened.

use anyhow::{Result, bail};

use super::{Author, Db, Key, MailboxId, OutboxEntry, find::list_of};

/// The hex digits in the key of a thread that began between 1971 and 2527.
const THREAD_DIGITS: u32 = 11;

/// The kinds with which the ids of messages and sends start. An id may be given without its kind.
const KINDS: [&str; 4] = ["msg_", "imp_", "sent_", OutboxEntry::ID_PREFIX];

#[derive(Debug, thiserror::Error)]
#[error("several ids start with {prefix:.100?}, such as {} and {}", examples[0], examples[1])]
pub struct AmbiguousId {
    prefix: String,
    examples: [String; 2],
}

impl AmbiguousId {
    /// The id that `prefix` stands for among `ids`, which all start with it. It is `prefix` itself if there is none.
    pub fn check(prefix: &str, mut ids: Vec<String>) -> Result<String> {
        ids.sort();
        ids.dedup();
        match &ids[..] {
            [first, second, ..] if first != prefix => {
                bail!(AmbiguousId { prefix: prefix.to_owned(), examples: [first.clone(), second.clone()] })
            }
            _ => Ok(ids.into_iter().next().unwrap_or_else(|| prefix.to_owned())),
        }
    }
}

impl Db {
    /// The whole id of the one message or send that starts with `prefix`; `prefix` itself if there is none.
    pub fn complete_id(&self, mailbox: Option<MailboxId>, prefix: &str, with_private: bool) -> Result<String> {
        if prefix.is_empty() {
            return Ok(String::new());
        }
        let mut ids = self.ids_starting(mailbox, prefix, with_private)?;
        if ids.is_empty() && !prefix.contains('_') {
            for kind in KINDS {
                ids.extend(self.ids_starting(mailbox, &format!("{kind}{prefix}"), with_private)?);
            }
        }
        AmbiguousId::check(prefix, ids)
    }

    /// Up to two ids of messages, and up to two of sends.
    fn ids_starting(&self, mailbox: Option<MailboxId>, prefix: &str, with_private: bool) -> Result<Vec<String>> {
        let rest = "id >= ?1 AND id < ?1 || char(0x10ffff) AND +mailbox = ifnull(?2, mailbox) ORDER BY id LIMIT 2";
        let sql = format!("SELECT DISTINCT id FROM message WHERE (?3 OR NOT is_private) AND {rest}");
        let mut ids = self.values(&sql, (prefix, mailbox, with_private))?;
        let sql = format!("SELECT id FROM outbox WHERE (?3 OR author != ?4) AND {rest}");
        ids.extend(self.values(&sql, (prefix, mailbox, with_private, Author::Notice))?);
        Ok(ids)
    }

    /// The whole id of the one draft that starts with `prefix`; `prefix` itself if there is none. `with_sent` includes
    /// the drafts that have been sent, whose ids are the keys of their sends.
    pub fn complete_draft_id(&self, mailboxes: &[MailboxId], prefix: &str, with_sent: bool) -> Result<String> {
        if prefix.is_empty() {
            return Ok(String::new());
        }
        let starts = |column: &str| {
            format!("{column} >= ?1 AND {column} < ?1 || char(0x10ffff) AND +mailbox IN ({})", list_of(mailboxes))
        };
        let mut ids = self.values(&format!("SELECT id FROM draft WHERE {} LIMIT 2", starts("id")), [prefix])?;
        if with_sent {
            let sql = format!("SELECT DISTINCT caller_key FROM outbox WHERE {} LIMIT 2", starts("caller_key"));
            ids.extend(self.values(&sql, [prefix])?);
        }
        AmbiguousId::check(prefix, ids)
    }

    /// The key in a thread id, or in the whole id of the one thread that starts with it.
    pub fn complete_thread_id(&self, id: &str) -> Result<Option<Key>> {
        let Some(key) = Key::of_thread_id(id).filter(|key| key.0 >= 0) else { return Ok(None) };
        let missing_bits = 4 * THREAD_DIGITS.saturating_sub(key.0.checked_ilog(16).unwrap_or(0) + 1);
        if missing_bits == 0 || self.exists("SELECT 1 FROM message WHERE key = ?1 OR thread = ?1", [key])? {
            return Ok(Some(key));
        }
        let sql = "SELECT DISTINCT thread FROM message WHERE thread >= ? AND thread < ? LIMIT 2";
        let threads: Vec<Key> = self.values(sql, (key.0 << missing_bits, (key.0 + 1) << missing_bits))?;
        Ok(Key::of_thread_id(&AmbiguousId::check(id, threads.into_iter().map(Key::thread_id).collect())?))
    }
}
