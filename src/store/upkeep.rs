//! Work on the database as a whole: its size, making everything due, and merging the indexes.

use anyhow::Result;

use super::{Db, Topic, Tx, outbox::IS_OPEN};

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
            &format!("UPDATE outbox SET due_at = 0 WHERE {IS_OPEN} AND due_at > 0"),
            "UPDATE delivery SET due_at = NULL WHERE state = 'waiting' AND due_at IS NOT NULL",
            "UPDATE delivery SET due_at = 0 WHERE state = 'held' AND due_at IS NOT NULL",
        ] {
            self.run(sql, [])?;
        }
        self.forget_old_sightings()?;
        for topic in [Topic::Fetches, Topic::Changes, Topic::Outbox, Topic::Deliveries, Topic::Index] {
            self.nudge(topic);
        }
        Ok(())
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
        // A negative number starts a merge of all segments, and a positive one continues it. With new mail between the
        // steps, a negative number would start over each time.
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
}
