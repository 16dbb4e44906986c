//! A message's text, and how much of its quoted history a reader needs.

use std::borrow::Cow;
use std::ops::Range;

use super::Party;
use super::body::Passage;
use super::history::{Depth, History, Role};
use crate::mail::Address;

pub(super) const PASSAGE_SEPARATOR: &str = "\n\n";

#[derive(Debug, Clone, Default)]
pub struct Text {
    whole: String,
    /// `None` if the text quotes no history.
    quoted: Option<Box<Quoted>>,
}

#[derive(Debug, Clone)]
struct Quoted {
    /// Each passage of the whole text that ends in history, with that history.
    passages: Vec<(Range<usize>, History)>,
    /// The people in To and Cc. An attribution may give the mailbox's name and not its address.
    recipients: Vec<Party>,
    without_history: String,
    without_older_entries: String,
}

/// Who is reading a message, and what they already have.
#[derive(Debug, Clone, Copy)]
pub struct Context<'a> {
    pub mailbox: &'a Address,
    pub parent: Parent<'a>,
}

/// The message that this one replies to.
#[derive(Debug, Clone, Copy)]
pub enum Parent<'a> {
    /// The reader does not have the parent.
    Absent,
    /// The reader has the parent, and this is its whole text.
    Held(&'a str),
    /// The reader has the parent, but its text is not available to compare with.
    HeldUnread,
}

impl Text {
    /// Text that we wrote ourselves, which has no history to trim.
    pub fn plain(text: String) -> Self {
        Self { whole: text, quoted: None }
    }

    pub fn whole(&self) -> &str {
        &self.whole
    }

    /// Whether the text ends in quoted history. If not, [`shown`](Self::shown) is the whole text in any context.
    pub fn quotes_history(&self) -> bool {
        self.quoted.is_some()
    }

    /// The text without the quoted history that the reader already knows.
    ///
    /// With the parent, a quoted entry stays only if the sender typed into it. Without the parent, entries stay down to
    /// the latest one that the mailbox wrote or received, or all of them if it took no part.
    pub fn shown(&self, context: &Context) -> Cow<'_, str> {
        let Some(quoted) = &self.quoted else { return self.whole().into() };
        let parent = match context.parent {
            Parent::HeldUnread => return self.without_history().into(),
            Parent::Held(parent) => Some(parent),
            Parent::Absent => None,
        };
        let cut = |text: &str, history: &History| match parent {
            Some(parent) => history.cut_known_from(text, parent),
            None => history.cut_known_to(text, context.mailbox, &quoted.recipients),
        };
        without(&self.whole, &quoted.passages, cut).into()
    }

    /// Like [`shown`](Self::shown), for a caller that knows neither the mailbox nor the parent's text. Without the
    /// parent, only the latest quoted entry stays.
    pub fn trimmed(&self, parent_held: bool) -> &str {
        match &self.quoted {
            Some(quoted) if !parent_held => &quoted.without_older_entries,
            _ => self.without_history(),
        }
    }

    /// The text for a reader who has the parent, when the quote cannot be compared with it.
    pub(super) fn without_history(&self) -> &str {
        self.quoted.as_ref().map_or(&self.whole, |quoted| &quoted.without_history)
    }

    pub(super) fn join<'a>(passages: Vec<Passage>, role: Role, recipients: impl Iterator<Item = &'a Party>) -> Self {
        let (mut whole, mut with_history) = (String::new(), Vec::new());
        for Passage { text, is_own } in passages {
            let (history, length) = (is_own.then(|| History::find(&text, role)).flatten(), text.len());
            whole = if whole.is_empty() { text } else { whole + PASSAGE_SEPARATOR + &text };
            with_history.extend(history.map(|history| (whole.len() - length..whole.len(), history)));
        }
        let quoted = (!with_history.is_empty()).then(|| Quoted {
            without_history: without(&whole, &with_history, |_, history| history.cut(Depth::OwnText)),
            without_older_entries: without(&whole, &with_history, |_, history| history.cut(Depth::LatestEntry)),
            recipients: recipients.cloned().collect(),
            passages: with_history,
        });
        Self { whole, quoted: quoted.map(Box::new) }
    }
}

/// `whole` without the range that `cut` chooses in each of the `passages`.
fn without(
    whole: &str,
    passages: &[(Range<usize>, History)],
    cut: impl Fn(&str, &History) -> Option<Range<usize>>,
) -> String {
    let (mut pieces, mut start) = (Vec::new(), 0);
    for (passage, history) in passages {
        if let Some(cut) = cut(&whole[passage.clone()], history) {
            pieces.push(whole[start..passage.start + cut.start].trim_end());
            start = passage.start + cut.end;
        }
    }
    pieces.push(&whole[start..]);
    let pieces = pieces.into_iter().map(|piece| piece.trim_start_matches('\n')).filter(|piece| !piece.is_empty());
    pieces.collect::<Vec<_>>().join(PASSAGE_SEPARATOR)
}
