//! Work on the database as a whole: making everything due, retention and merging the indexes.

use anyhow::Result;

use super::{Db, Key, Topic, Tx, column::sql_list};
use crate::{
    state::reasons::Hold,
    time::{DAY, Time},
};

#[derive(Clone, Copy)]
pub enum Prunable {
    Before(Time),
    /// Inbound mail that no agent has answered or is to answer, from someone to whom the mailbox has never written. Held
    /// mail counts too, and so does forged mail under a known name.
    OfStrangers,
}

impl Db {
    /// The bytes in use, without free pages.
    pub fn size_bytes(&self) -> Result<u64> {
        let sql = "SELECT (page_count - freelist_count) * page_size
                   FROM pragma_page_count, pragma_freelist_count, pragma_page_size";
        Ok(self.value::<i64>(sql, [])?.unwrap_or(0).unsigned_abs())
    }
}

impl Tx {
    /// Ends every backoff, and makes the forwarder check capped mail again. A start, a wake and a reconnect do this.
    pub fn make_everything_due(&self) -> Result<()> {
        for sql in [
            "UPDATE fetch SET due_at = 0 WHERE due_at > 0",
            "UPDATE file_backlog SET due_at = 0 WHERE due_at > 0",
            "UPDATE change SET due_at = 0 WHERE due_at > 0",
            "UPDATE outbox SET due_at = 0 WHERE state NOT IN ('sent', 'rejected') AND due_at > 0",
            "UPDATE delivery SET due_at = NULL WHERE state = 'waiting' AND due_at IS NOT NULL",
            "UPDATE delivery SET due_at = 0 WHERE state = 'held' AND due_at IS NOT NULL",
        ] {
            self.run(sql, [])?;
        }
        self.note_shown(&[])?;
        for topic in [Topic::Fetches, Topic::Changes, Topic::Outbox, Topic::Deliveries, Topic::Index] {
            self.nudge(topic);
        }
        Ok(())
    }

    /// Removes up to `limit` of the oldest messages of one kind that come after `after`, while the mirror is over
    /// `target_bytes`, and returns their keys. A message stays while a route, a change or a reply still needs it, or if
    /// it carries a thread's mark.
    pub fn prune(&self, which: Prunable, after: Key, limit: u32, target_bytes: u64) -> Result<Vec<Key>> {
        let is_held = format!("state = 'held' AND reason IN {}", sql_list([Hold::NotAllowed, Hold::Unverified]));
        let (before, condition) = match which {
            Prunable::Before(time) => {
                (Key::at(time), "NOT EXISTS (SELECT 1 FROM delivery WHERE message = key AND state != 'ended')".into())
            }
            Prunable::OfStrangers => (
                Key(i64::MAX),
                format!(
                    "NOT outbound AND origin != 'imported' AND trust IS NOT 'owner'
                 AND NOT EXISTS (SELECT 1 FROM delivery WHERE message = key AND NOT ({is_held})
                                 AND (state != 'ended' OR (attempts > 0 AND rank IS NOT NULL)))
                 AND (EXISTS (SELECT 1 FROM delivery WHERE message = key AND {is_held} AND message.trust = 'unverified')
                      OR NOT EXISTS (SELECT 1 FROM correspondent known
                                     WHERE known.mailbox = message.mailbox AND address = lower_case(header_from)))"
                ),
            ),
        };
        let sql = format!(
            "SELECT key FROM message WHERE key > ? AND key < ? AND NOT (origin = 'new' AND trust IS NULL) AND {condition}
               AND NOT EXISTS (SELECT 1 FROM outbox WHERE parent = message.key AND state NOT IN ('sent', 'rejected'))
               AND NOT EXISTS (SELECT 1 FROM change WHERE message = key)
               AND NOT EXISTS (SELECT 1 FROM thread_mark WHERE message = key)
             ORDER BY key LIMIT ?"
        );
        let mut keys = Vec::new();
        for key in self.values::<Key>(&sql, (after, before, limit))? {
            if self.size_bytes()? <= target_bytes {
                break;
            }
            keys.push(key);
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
        }
        Ok(keys)
    }

    /// Runs `bulk` with the indexes merging a quarter as often, since `merge_indexes` follows a large import anyway.
    pub fn in_bulk<T>(&self, bulk: impl FnOnce() -> Result<T>) -> Result<T> {
        let merge_at = |segments: u32, forced: u32| {
            ["search", "gram"].into_iter().try_for_each(|index| {
                self.run(&format!("INSERT INTO {index} ({index}) VALUES ('flush')"), [])?;
                let sql = format!("INSERT INTO {index} ({index}, rank) VALUES ('automerge', ?), ('crisismerge', ?)");
                self.run(&sql, (segments, forced)).map(drop)
            })
        };
        merge_at(16, 64)?;
        let result = bulk()?;
        merge_at(4, 16).map(|()| result)
    }

    /// Merges a little of the search indexes. Returns whether there may be more to merge.
    pub fn merge_indexes(&self, is_first_step: bool) -> Result<bool> {
        // A negative number begins a merge of everything. It would begin again whenever new mail has come.
        let (before, pages) = (self.connection.total_changes(), if is_first_step { -500 } else { 500 });
        self.run("INSERT INTO search (search, rank) VALUES ('merge', ?)", [pages])?;
        self.run("INSERT INTO gram (gram, rank) VALUES ('merge', ?)", [pages])?;
        // Each statement counts as one change when it has nothing to do.
        Ok(self.connection.total_changes() > before + 2)
    }

    /// Gives free pages back to the file system.
    pub fn return_free_pages(&self) -> Result<()> {
        self.all("PRAGMA incremental_vacuum", [], |_| Ok(())).map(drop)
    }

    /// Drops what pruned mail has left behind, and gives the space back. `removed` is the number of its messages.
    pub fn compact(&self, removed: u32) -> Result<()> {
        self.run("DELETE FROM link WHERE NOT EXISTS (SELECT 1 FROM message WHERE key = link.message)", [])?;
        // The caps count the last day's replies, and a repeated tool call must find its key.
        let sends = "DELETE FROM outbox WHERE state IN ('sent', 'rejected') AND created_at < ? AND parent IS NULL
                       AND NOT EXISTS (SELECT 1 FROM message WHERE message.id = provider_id)";
        self.run(sends, [self.now() - 2 * DAY])?;
        self.run("DELETE FROM turn_cost WHERE at < (SELECT min(key) * 1000 FROM message)", [])?;
        // This rewrites the whole indexes, so it is worth it only after much mail has gone. They also shrink bit by bit.
        if removed >= self.count("SELECT ifnull(sum(messages), 0) / 20 FROM mailbox", [])? {
            self.run("INSERT INTO search (search) VALUES ('optimize')", [])?;
            self.run("INSERT INTO gram (gram) VALUES ('optimize')", [])?;
        }
        self.return_free_pages()
    }
}
