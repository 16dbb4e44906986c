//! Adds rows to the search index. Those of new mail wait in a backlog, since indexing them one by one would delay each
//! turn and write several times as much. A search indexes the backlog first, so it never misses stored mail.

use anyhow::{Context, Result};

use super::{Db, Key, Store, Tx};

/// The limits of the backlog, which keep down the work that a search may have to do first.
const MAX_ROWS: u32 = 32;
const MAX_TEXT_BYTES: usize = 32 << 10;

#[derive(Clone, Copy, PartialEq)]
pub(super) enum When {
    Now,
    Later,
}

/// The columns of `search`, in their order. The last is the text.
pub(super) type Columns<'a> = [&'a str; 5];

impl Db {
    pub(super) fn has_search_backlog(&self) -> Result<bool> {
        self.exists("SELECT 1 FROM search_backlog", [])
    }
}

impl Tx {
    pub(super) fn add_to_search(&self, key: Key, columns: Columns, when: When) -> Result<()> {
        let [subject, sender, recipients, files, text] = columns;
        let row = (key, subject, sender, recipients, files, text);
        if when == When::Now || text.len() > MAX_TEXT_BYTES {
            let sql = "INSERT INTO search (rowid, subject, sender, recipients, files, text) VALUES (?, ?, ?, ?, ?, ?)";
            return self.run(sql, row).map(drop);
        }
        if self.count("SELECT count(*) FROM search_backlog", [])? >= MAX_ROWS {
            self.index_search_backlog()?;
        }
        self.run("INSERT INTO search_backlog VALUES (?, ?, ?, ?, ?, ?)", row).map(drop)
    }

    pub(super) fn remove_from_search(&self, key: Key) -> Result<()> {
        if self.run("DELETE FROM search_backlog WHERE message = ?", [key])? == 0 {
            self.run("DELETE FROM search WHERE rowid = ?", [key])?;
        }
        Ok(())
    }

    fn index_search_backlog(&self) -> Result<()> {
        let sql = "INSERT INTO search (rowid, subject, sender, recipients, files, text) SELECT * FROM search_backlog";
        self.run(sql, [])?;
        self.run("DELETE FROM search_backlog WHERE true", []).map(drop)
    }
}

impl Store {
    /// Like `read`. If the query `has_text`, it runs on a snapshot in which all stored mail is in the search index.
    pub async fn search<T, Q>(&self, has_text: bool, query: Q) -> Result<T>
    where
        T: Send + 'static,
        Q: FnOnce(&Db) -> Result<T> + Send + 'static,
    {
        let run_if_indexed = |query: Q| {
            self.read(move |db| Ok(if has_text && db.has_search_backlog()? { Err(query) } else { Ok(query(db)?) }))
        };
        let query = match run_if_indexed(query).await? {
            Ok(found) => return Ok(found),
            Err(query) => query,
        };
        let _ = self.write(Tx::index_search_backlog).await;
        let query = match run_if_indexed(query).await? {
            Ok(found) => return Ok(found),
            Err(query) => query,
        };
        // Mail keeps arriving, or the disk is full. A query inside the write is right even if the commit then fails.
        let (answer, answered) = tokio::sync::oneshot::channel();
        let write = self.write(move |tx| tx.index_search_backlog().map(|()| drop(answer.send(query(tx)))));
        let failure = write.await.err();
        answered.await.ok().with_context(|| failure.map(|error| format!("{error:#}")).unwrap_or_default())?
    }
}
