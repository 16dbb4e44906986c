//! Finds the quoted history at the end of a reply, and decides how much of it can be left out.
//!
//! An *entry* is one earlier message in the history. Its *opening* is the attribution ("On Monday, Ann wrote:") or the
//! header block that introduces it. HTML has become text by now, with its quotes marked by `>`, so one set of rules
//! serves both. In doubt, text is kept: extra text costs less than lost text.

mod compare;
mod entry;
mod lines;
mod opening;

use std::ops::Range;

use entry::{Entry, Quote};
use lines::Line;

use super::{Party, phrases};
use crate::mail::Address;

/// Longer texts are logs and tables, not conversations.
const MAX_LINES: usize = 100_000;
/// How many entries are told apart. Each takes a pass over the text, so this limit keeps the time linear.
const MAX_ENTRIES: usize = 24;
/// How many of the sender's lines are searched for "my answers are below".
const MAX_ANNOUNCEMENT_LINES: usize = 30;

/// What the headers say that a message is.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Role {
    Reply,
    Forward,
    /// A reply if it is from a Finnish Outlook, and otherwise a forward.
    Ambiguous,
    Other,
}

impl Role {
    pub fn of(subject: &str, has_parent: bool) -> Self {
        // Forwards name a parent too.
        if phrases::is_forward_subject(subject) {
            Self::Forward
        } else if phrases::is_ambiguous_subject(subject) {
            Self::Ambiguous
        } else if has_parent || phrases::is_reply_subject(subject) {
            Self::Reply
        } else {
            Self::Other
        }
    }

    /// Decides an ambiguous role by the first header block, which is in the language of the sender's program.
    fn resolve(self, lines: &[Line]) -> Self {
        let mut labels = lines.iter().filter_map(|line| phrases::label(line.text));
        match self {
            Self::Ambiguous => match labels.find(|label| phrases::is_from_label(label)) {
                Some(label) if phrases::is_finnish_from_label(&label) => Self::Reply,
                _ => Self::Forward,
            },
            role => role,
        }
    }
}

/// The history at the end of a text. The methods that take `text` expect the text that it was found in, and return
/// the bytes that can be left out of it.
#[derive(Debug, Clone)]
pub struct History {
    is_reply: bool,
    /// The bytes of all entries.
    all_entries: Range<usize>,
    /// The bytes of the entries before the latest.
    older_entries: Option<Range<usize>>,
    /// The sender added nothing, or answered below the quote, so their text makes no sense without the latest entry.
    needs_latest_entry: bool,
    /// The sender says that their answers are in the quote.
    announces_answers: bool,
    /// The latest entry has lines without a quote mark. They look re-wrapped, but might be answers.
    has_unmarked_lines: bool,
}

/// How far down a reader wants to read.
#[derive(Clone, Copy)]
pub enum Depth {
    OwnText,
    LatestEntry,
}

impl History {
    pub fn find(text: &str, role: Role) -> Option<Self> {
        if role == Role::Forward {
            return None;
        }
        let lines = lines::split(text, MAX_LINES);
        let role = role.resolve(&lines);
        if role == Role::Forward || lines.len() == MAX_LINES {
            return None;
        }
        let is_reply = role == Role::Reply;
        let mut entries = entries(&lines, is_reply);
        let (latest, older) = (entries.next()?, entries.next());
        let mut own = lines[..latest.start].iter().filter(|line| line.is_own_text()).peekable();
        let latest_lines = &lines[latest.body..older.as_ref().map_or(latest.end, |older| older.start)];
        Some(Self {
            is_reply,
            all_entries: bytes(text, &lines, &latest),
            older_entries: older.map(|older| bytes(text, &lines, &older)),
            needs_latest_entry: own.peek().is_none() || latest.is_answered_below,
            announces_answers: own
                .take(MAX_ANNOUNCEMENT_LINES)
                .any(|line| phrases::announces_inline_answers(line.text)),
            has_unmarked_lines: latest_lines.iter().any(|line| line.is_rewrapped),
        })
    }

    /// What lies below `depth`. The latest entry stays anyway if it may hold the sender's answers.
    pub fn cut(&self, depth: Depth) -> Option<Range<usize>> {
        match depth {
            Depth::OwnText if !(self.needs_latest_entry || self.announces_answers || self.has_unmarked_lines) => {
                Some(self.all_entries.clone())
            }
            _ => self.older_entries.clone(),
        }
    }

    /// The entries that only repeat `parent`, which is the whole text of the message that was replied to.
    pub fn cut_known_from(&self, text: &str, parent: &str) -> Option<Range<usize>> {
        let lines = lines::split(text, MAX_LINES);
        // Older entries differ from the parent's copy of them in many harmless ways, and people rarely type there.
        let compared = if self.announces_answers { MAX_ENTRIES } else { 1 };
        let entries: Vec<_> = entries(&lines, self.is_reply).take(compared + 1).collect();
        let parent = compare::essence(parent.lines());
        let is_changed = |index: usize| {
            let entry = &entries[index];
            let own_lines = &lines[entry.body..entries.get(index + 1).map_or(entry.end, |older| older.start)];
            let quoted = compare::essence(own_lines.iter().map(|line| line.text));
            // An older entry counts as changed only if the parent has its start or its end. Otherwise there is no copy
            // to compare it with.
            !parent.contains(&quoted) && (index == 0 || compare::starts_or_ends_within(&quoted, &parent))
        };
        let kept = (0..entries.len().min(compared)).rfind(|&index| is_changed(index)).map_or(0, |index| index + 1);
        entries.get(kept.max(self.needs_latest_entry.into())).map(|entry| bytes(text, &lines, entry))
    }

    /// The entries below the latest one that `mailbox` wrote or received. `None` if it took no part in any.
    pub fn cut_known_to(&self, text: &str, mailbox: &Address, recipients: &[Party]) -> Option<Range<usize>> {
        let lines = lines::split(text, MAX_LINES);
        let participant = compare::Participant::new(mailbox, recipients);
        let mut entries = entries(&lines, self.is_reply).take(MAX_ENTRIES);
        entries.find(|entry| participant.is_named_in(&lines[entry.start..entry.body]))?;
        entries.next().map(|entry| bytes(text, &lines, &entry))
    }
}

/// The quoted entries, latest first. Each one's lines include those of the older entries.
fn entries<'a>(lines: &'a [Line<'a>], is_reply: bool) -> impl Iterator<Item = Quote> {
    let mut next = Some((0..lines.len(), 0, is_reply));
    std::iter::from_fn(move || {
        let (range, depth, is_reply) = next.take()?;
        let quote = Entry { lines: &lines[range.clone()], depth, is_reply }.quoted_entry()?.offset_by(range.start);
        next = Some((quote.body..quote.end, quote.depth, true));
        Some(quote)
    })
}

/// The bytes of a quote, with the empty lines above it.
fn bytes(text: &str, lines: &[Line], quote: &Quote) -> Range<usize> {
    let offset = |index: usize| lines.get(index).map_or(text.len(), |line| line.offset);
    let blanks = lines[..quote.start].iter().rev().take_while(|line| line.text.is_empty()).count();
    offset(quote.start - blanks)..offset(quote.end)
}
