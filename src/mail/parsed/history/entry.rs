//! Finds where, in one person's message, the quote of the previous message starts and ends.

use std::cell::LazyCell;
use std::ops::Range;

use super::lines::Line;
use super::opening::{Evidence, is_forward_mark, is_rule};
use crate::mail::parsed::phrases;

const MAX_SIGNATURE_LINES: usize = 30;
const MAX_SIGN_OFF_LINES: usize = 6;
const MAX_NAME_WORDS: usize = 4;
/// A quote up to this long that names no author is one that the sender chose to cite.
const MAX_CITATION_BYTES: usize = 2000;

/// The previous message, as indexes of lines: its opening is `start..body`, and its text is `body..end`.
pub struct Quote {
    pub start: usize,
    pub body: usize,
    pub end: usize,
    /// How many `>` the previous message's own lines start with.
    pub depth: usize,
    /// Text that is not clearly a signature follows the quote.
    pub is_answered_below: bool,
}

impl Quote {
    fn new(start: usize, text: Range<usize>, depth: usize) -> Self {
        Self { start, body: text.start, end: text.end, depth, is_answered_below: false }
    }

    pub fn offset_by(self, lines: usize) -> Self {
        Self { start: self.start + lines, body: self.body + lines, end: self.end + lines, ..self }
    }
}

/// One person's message, whose own lines are quoted `depth` deep. Methods take and return indexes of its lines.
pub struct Entry<'a> {
    pub lines: &'a [Line<'a>],
    pub depth: usize,
    pub is_reply: bool,
}

impl Entry<'_> {
    /// The previous message, if this one ends by quoting it.
    pub fn quoted_entry(&self) -> Option<Quote> {
        let end = self.lines.len();
        let last_attribution = LazyCell::new(|| (0..end).rfind(|&at| self.attributes_a_quote(at)));
        let mut last_quote = None;
        let mut at = 0;
        while at < end {
            if self.is_quoted(at) {
                let quote = self.quote(at);
                // Apple Mail puts "Begin forwarded message:" inside the quote.
                let first = quote.clone().find(|&at| !self.is_blank(at)).map(|at| &self.lines[at]);
                if first.is_some_and(|line| line.depth == self.depth + 1 && is_forward_mark(line.text)) {
                    return None;
                }
                at = quote.end;
                last_quote = Some(quote);
            } else if is_forward_mark(self.lines[at].text) {
                return None;
            } else if let Some(opening) = self.unquoted_opening(at) {
                // The same lines open a forward, and only the headers tell the two apart.
                if !self.is_reply {
                    return None;
                }
                // This opening is in mail that the sender pasted. The real history starts further down.
                if last_attribution.is_some_and(|at| at >= opening.end) && !self.is_outlook_opening(opening.clone()) {
                    at = opening.end;
                    continue;
                }
                let start = self.rule_above(opening.start).max(last_quote.as_ref().map_or(0, |quote| quote.end));
                // Outlook Express adds `>` marks after the header block, so answers may be in the quote or below it.
                if let Some(quote) =
                    self.next_nonblank(opening.end).filter(|&at| self.is_quoted(at)).map(|at| self.quote(at))
                {
                    if self.is_signature(quote.end..end) {
                        return Some(Quote::new(start, quote, self.depth + 1));
                    }
                    at = opening.end;
                    continue;
                }
                let earlier =
                    last_quote.and_then(|quote| self.attributed_quote(quote, start)).filter(|quote| quote.end == start);
                return Some(match earlier {
                    Some(quote) => Quote { end, ..quote },
                    None => Quote::new(start, opening.end..end, self.depth),
                });
            } else {
                at += 1;
            }
        }
        let quote = last_quote?;
        self.attributed_quote(quote.clone(), end).or_else(|| self.history_above_other_text(quote))
    }

    /// `quote` with its attribution, if the sender wrote their message above it and it is their only quote. The text
    /// below is then most likely a signature that we do not recognise.
    fn history_above_other_text(&self, quote: Range<usize>) -> Option<Quote> {
        let history = self.attributed_quote(quote.clone(), quote.end).filter(|history| history.start < history.body)?;
        let is_more_than_a_greeting = |at: usize| !self.is_blank(at) && !self.lines[at].text.ends_with([',', ':']);
        let is_top_posted =
            (0..history.start).any(is_more_than_a_greeting) && !(0..history.start).any(|at| self.is_quoted(at));
        is_top_posted.then_some(Quote { is_answered_below: true, ..history })
    }

    /// `quote` with its attribution, if nothing but a signature follows it before `end`.
    fn attributed_quote(&self, quote: Range<usize>, end: usize) -> Option<Quote> {
        if !self.is_signature(quote.end..end) {
            return None;
        }
        let depth = self.depth + 1;
        let previous = (0..quote.start).rfind(|&at| !self.is_blank(at));
        if let Some(start) = previous.and_then(|at| self.attribution(at, Evidence::Some)) {
            return Some(Quote::new(self.rule_above(start), quote, depth));
        }
        // Apple Mail and Yahoo put the attribution inside the quote.
        let inside = Entry { lines: &self.lines[quote.clone()], depth, is_reply: self.is_reply };
        let first = inside.next_nonblank(0)?;
        let opening = (first..quote.len().min(first + 3)).find_map(|at| match inside.attribution(at, Evidence::Full) {
            Some(start) => Some(start..at + 1),
            None => inside.unquoted_opening(at).filter(|_| self.is_reply),
        });
        let opening = opening.filter(|opening| inside.rule_above(opening.start) <= first);
        // "The log says:" introduces a quote that is part of the message.
        let is_introduced = previous.is_some_and(|at| phrases::ends_with_colon(self.lines[at].text));
        let body = quote.start + opening.as_ref().map_or(0, |opening| opening.end);
        let is_history = opening.is_some() || (self.is_reply && !is_introduced && !self.is_citation(quote.clone()));
        is_history.then_some(Quote::new(quote.start, body..quote.end, depth))
    }

    /// Whether the sender chose to cite `quote`: it is short, not nested, and not the last piece of an attributed
    /// quote with answers in between.
    fn is_citation(&self, quote: Range<usize>) -> bool {
        self.lines[quote.clone()].iter().all(|line| line.depth <= 1)
            && !(0..quote.start).any(|at| self.attributes_a_quote(at))
            && self.lines[quote].iter().map(|line| line.text.len()).sum::<usize>() <= MAX_CITATION_BYTES
    }

    /// Whether the lines in `range` are empty, or only a signature, a sign-off or a footer.
    fn is_signature(&self, range: Range<usize>) -> bool {
        let mut lines = self.lines[range].iter().map(|line| line.text).filter(|text| !text.is_empty());
        let Some(first) = lines.next() else { return true };
        let more = lines.clone().take(MAX_SIGNATURE_LINES).count();
        first == "--"
            || (more < MAX_SIGNATURE_LINES && (is_rule(first) || (phrases::is_footer(first) && is_boilerplate(first))))
            || ((1..MAX_SIGN_OFF_LINES).contains(&more) && phrases::is_closing(first))
            || (more < MAX_SIGNATURE_LINES && is_name(first) && lines.any(is_contact_detail))
    }

    /// The line of the horizontal rule just above line `at`, or `at` if there is none.
    pub fn rule_above(&self, at: usize) -> usize {
        let above = (at.saturating_sub(3)..at).rfind(|&at| !self.is_blank(at));
        above.filter(|&at| self.own_text(at).is_some_and(is_rule)).unwrap_or(at)
    }

    /// The quote that starts at `at`, with the empty lines in and after it.
    fn quote(&self, at: usize) -> Range<usize> {
        let end = self.lines.len();
        at..(at..end).find(|&at| !self.is_quoted(at) && !self.is_blank(at)).unwrap_or(end)
    }

    /// The first line from `from` on that is not empty.
    pub fn next_nonblank(&self, from: usize) -> Option<usize> {
        (from..self.lines.len()).find(|&at| !self.is_blank(at))
    }

    /// The text of line `at`, unless it is quoted or does not exist.
    pub fn own_text(&self, at: usize) -> Option<&str> {
        self.lines.get(at).filter(|line| line.depth <= self.depth).map(|line| line.text)
    }

    pub fn is_quoted(&self, at: usize) -> bool {
        self.lines[at].depth > self.depth
    }

    pub fn is_blank(&self, at: usize) -> bool {
        self.lines[at].text.is_empty()
    }
}

/// "This message is fine by me" starts like a disclaimer, but is a short sentence that a person wrote.
fn is_boilerplate(line: &str) -> bool {
    line.len() > 60 || !line.ends_with(['.', '!', '?'])
}

/// Two to four capitalised words, such as `Ann de Vries`.
fn is_name(line: &str) -> bool {
    let words: Vec<_> = line.split(' ').take(MAX_NAME_WORDS + 1).collect();
    let is_capitalised = |word: Option<&&str>| word.is_some_and(|word| word.starts_with(char::is_uppercase));
    (2..=MAX_NAME_WORDS).contains(&words.len())
        && is_capitalised(words.first())
        && is_capitalised(words.last())
        && line.ends_with(char::is_alphabetic)
}

/// A line with a phone number, an email address or a web address.
fn is_contact_detail(line: &str) -> bool {
    line.bytes().filter(u8::is_ascii_digit).count() >= 9 || ["@", "www.", "://"].iter().any(|sign| line.contains(sign))
}
