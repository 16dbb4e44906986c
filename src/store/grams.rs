//! The index behind "sender contains" and "subject contains".

use anyhow::Result;

use super::{Key, Tx};
use crate::mail::query::{Clause, Term};

/// The most messages that a filter has to read because they are not indexed yet.
const BACKLOG: u32 = 500;
/// The most trigrams that are looked up for one text. More would not narrow the search further.
const TRIGRAMS: usize = 16;

/// An FTS5 expression for the rows of `gram` that may meet all of `clauses`, if any of them can be looked up there.
pub(super) fn candidates(clauses: &[Clause]) -> Option<String> {
    let parts = clauses.iter().filter_map(|clause| match clause {
        Clause::Term(Term::Like(_, pieces)) => Some(pieces),
        _ => None,
    });
    let trigrams = parts.flatten().flat_map(|part| {
        let characters: Vec<_> = part.to_lowercase().chars().take(TRIGRAMS + 2).collect();
        let trigrams = characters.windows(3).filter(|three| !three.contains(&'\0'));
        trigrams.map(|three| format!("\"{}\"", String::from_iter(three).replace('"', "\"\""))).collect::<Vec<_>>()
    });
    Some(trigrams.collect::<Vec<_>>().join(" AND ")).filter(|expression| !expression.is_empty())
}

impl Tx {
    /// Queues a message whose sender or subject is new for the trigram index, and indexes the queue once it is full.
    pub(super) fn queue_trigrams(&self, key: Key) -> Result<()> {
        if self.count("SELECT count(*) FROM gram_backlog", [])? >= BACKLOG {
            let sql = "SELECT key, ifnull(header_from, '') || char(10) || subject AS text
                       FROM gram_backlog CROSS JOIN message ON key = gram_backlog.message";
            for (key, text) in self.all(sql, [], |row| Ok((row.get::<Key>("key")?, row.get::<String>("text")?)))? {
                self.run("INSERT OR REPLACE INTO gram (rowid, text) VALUES (?, ?)", (key, text.to_lowercase()))?;
            }
            self.run("DELETE FROM gram_backlog", [])?;
        }
        self.run("INSERT OR IGNORE INTO gram_backlog VALUES (?)", [key]).map(drop)
    }
}
