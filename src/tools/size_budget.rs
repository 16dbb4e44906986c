//! The size limit of a result that a model reads. Hosts cut larger results, or replace them with a file.

use std::io;

use anyhow::Result;
use serde::Serialize;

use super::{
    Call,
    view::{Excerpt, Shown},
};
use crate::{
    mail::SHOWN_CHARS,
    store::{Db, Key, Message},
};

/// The bytes of rows in one result. With the rest of the result, that stays under 20 kB.
const ROWS_BYTES: usize = 18_500;
/// The bytes of one message's or one file's text.
pub const TEXT_BYTES: usize = 16_000;

/// What is left of a result's size limit; `None` if there is no limit.
pub struct SizeBudget(Option<usize>);

impl SizeBudget {
    pub fn of_bytes(bytes: usize) -> SizeBudget {
        SizeBudget(Some(bytes))
    }

    /// What is left once the result holds `part`.
    pub fn without(self, part: &impl Serialize) -> SizeBudget {
        SizeBudget(self.0.map(|bytes| bytes.saturating_sub(json_bytes(part))))
    }

    /// The first of `rows`, as many as fit and at least one. Each comes with a tag that is not part of the result.
    pub fn fill<T, R: Serialize>(self, rows: impl IntoIterator<Item = Result<(T, R)>>) -> Result<Vec<(T, R)>> {
        let (mut used, mut page) = (0, Vec::new());
        for row in rows {
            let (tag, row) = row?;
            if let Some(limit) = self.0 {
                used += json_bytes(&row) + 1;
                if used > limit && !page.is_empty() {
                    break;
                }
            }
            page.push((tag, row));
        }
        Ok(page)
    }
}

fn json_bytes(value: &impl Serialize) -> usize {
    struct Counter(usize);
    impl io::Write for Counter {
        fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
            self.0 += bytes.len();
            Ok(bytes.len())
        }
        fn flush(&mut self) -> io::Result<()> {
            Ok(())
        }
    }
    let mut counter = Counter(0);
    serde_json::to_writer(&mut counter, value).map_or(0, |()| counter.0)
}

/// How many characters from the start of `text` fit into so many bytes of JSON.
pub fn chars_within(text: &str, max_bytes: usize) -> usize {
    let mut bytes = 0;
    let fits = |c: &char| {
        bytes += c.len_utf8() + usize::from(matches!(c, '"' | '\\' | ..' '));
        bytes <= max_bytes
    };
    text.chars().take_while(fits).count()
}

/// Something that a result shows of a message.
pub trait Row: Serialize {
    /// What the message's sender wrote in it.
    fn texts(&self) -> Vec<&str>;
}

impl Call {
    pub(super) fn size_budget(&self) -> SizeBudget {
        SizeBudget(self.grant.small_results.then_some(ROWS_BYTES))
    }

    /// The part of a message that this caller gets by default.
    pub(super) fn excerpt(&self) -> Excerpt {
        let max_bytes = self.grant.small_results.then_some(TEXT_BYTES);
        Excerpt { max_chars: SHOWN_CHARS, max_bytes, ..Excerpt::WHOLE }
    }

    /// Records that the caller is shown `row`.
    pub(super) fn noted<R: Row>(&self, message: Key, row: R) -> R {
        self.shows(message, row.texts());
        row
    }

    pub(super) fn show(&self, db: &Db, message: Message, excerpt: Excerpt) -> Result<Shown> {
        Ok(self.noted(message.key, Shown::of(db, message, excerpt)?))
    }

    /// The rows of the first of `messages`, as many as fit into `budget`. They are recorded as shown.
    pub(super) fn rows<R: Row>(
        &self,
        budget: SizeBudget,
        messages: impl IntoIterator<Item = Message>,
        mut row: impl FnMut(Message) -> Result<R>,
    ) -> Result<Vec<(Key, R)>> {
        let rows = budget.fill(messages.into_iter().map(|message| Ok((message.key, row(message)?))))?;
        Ok(rows.into_iter().map(|(key, row)| (key, self.noted(key, row))).collect())
    }
}
