//! Recognises the lines that introduce a quoted message: an attribution, or a header block as Outlook writes it.

use std::ops::Range;

use super::entry::Entry;
use crate::mail::parsed::phrases;

/// The longest attribution or separator line.
const MAX_MARK_BYTES: usize = 400;
const MAX_HEADER_LINES: usize = 16;

impl Entry<'_> {
    /// Whether an attribution ends on line `at`, above a marked quote or inside one.
    pub fn attributes_a_quote(&self, at: usize) -> bool {
        Entry { depth: self.depth + 1, ..*self }.attribution(at, Evidence::Full).is_some()
            && self.next_nonblank(at + 1).is_some_and(|next| self.is_quoted(next))
    }

    /// Whether `opening` has Outlook's rule, its `Original Message` or its `Sent:`.
    pub fn is_outlook_opening(&self, opening: Range<usize>) -> bool {
        self.lines[self.rule_above(opening.start)..opening.end].iter().any(|line| {
            line.text.starts_with("________")
                || phrases::is_original_mark(line.text)
                || phrases::label(line.text).is_some_and(|label| phrases::is_sent_label(&label))
        })
    }

    /// The opening at line `at`, if the previous message follows it without quote marks.
    pub fn unquoted_opening(&self, at: usize) -> Option<Range<usize>> {
        let text = self.own_text(at)?;

        if text.len() <= MAX_MARK_BYTES && phrases::is_original_mark(text) {
            let next = self.next_nonblank(at + 1)?;
            return Some(at..self.header_block(next).unwrap_or(next));
        }
        if let Some(end) = self.header_block(at) {
            return Some(at..end);
        }
        let start = self.attribution(at, Evidence::Full)?;
        // Where the quote is marked in any way, unmarked text below it is the sender's own.
        let next = &self.lines[self.next_nonblank(at + 1)?..];
        let is_marked = next[0].has_other_quote_mark() || next.iter().take(3).any(|line| line.depth > self.depth);
        (!is_marked).then_some(start..at + 1)
    }

    /// The end of the block of `From:`, `Sent:`, `To:` and `Subject:` lines that starts at `at`, in any order.
    fn header_block(&self, at: usize) -> Option<usize> {
        let sender = self.own_text(at)?;
        let first = phrases::label(sender)?;
        let after_rule = self.rule_above(at) < at;
        let starts_with_from = phrases::is_from_label(&first);
        let (mut has_from, mut has_date, mut has_subject) =
            (starts_with_from, phrases::is_date_label(&first), phrases::is_subject_label(&first));
        if !(has_from || has_date || has_subject || after_rule || phrases::is_to_label(&first)) {
            return None;
        }
        // In the middle of other lines, only `From:` starts a block.
        if !(starts_with_from
            || after_rule
            || at == 0
            || self.is_blank(at - 1)
            || self.lines[at - 1].text.starts_with("--"))
        {
            return None;
        }
        let (mut labels, mut has_year, mut has_address, mut end) = (1, false, sender.contains('@'), at + 1);
        for (at, text) in (at + 1..).take(MAX_HEADER_LINES).map_while(|at| Some((at, self.own_text(at)?))) {
            match phrases::label(text) {
                Some(label) if label == first => break,
                Some(label) => {
                    // A `Date:` or `To:` line that the sender typed just above the block is not part of it.
                    if !starts_with_from && has_date && phrases::is_date_label(&label) {
                        return None;
                    }
                    has_from |= phrases::is_from_label(&label);
                    has_date |= phrases::is_date_label(&label);
                    has_subject |= phrases::is_subject_label(&label);
                    has_year |= mentions_year(text);
                    has_address |= text.contains('@');
                    labels += 1;
                    end = at + 1;
                }
                None if !has_from && !after_rule && (text.is_empty() || is_rule(text) || text.starts_with("--")) => {
                    break;
                }
                None if self.is_blank(at - 1) || (text.is_empty() && has_subject && has_from) => break,
                // A wrapped list of recipients, or the space between two paragraphs.
                None => {}
            }
        }
        // An itinerary has From, To and Date too, but no subject and no address.
        let is_known = has_from && (has_date || has_address) && (has_subject || (has_date && has_address));
        // The labels are in a language that we do not know, but the block looks like Outlook's.
        let has_the_shape =
            after_rule && labels >= 4 && has_year && sender.contains('@') && sender.ends_with(['>', ']']);
        (is_known || has_the_shape).then_some(end)
    }

    /// Where the attribution that ends on line `at` starts: "On Monday, Ann <ann@example.com> wrote:".
    pub fn attribution(&self, at: usize, needed: Evidence) -> Option<usize> {
        let last = self.own_text(at)?;
        let is_dashed = last.starts_with("--") && last.ends_with("--");
        if !(phrases::ends_with_colon(last) || is_dashed || needed == Evidence::Some) {
            return None;
        }
        if last.len() > MAX_MARK_BYTES {
            return None;
        }
        // An attribution may be wrapped over up to three lines. The line with the date is its first.
        let (mut start, mut text) = (at, last.to_owned());
        for above in (at.saturating_sub(2)..at).rev() {
            let Some(line) = self.own_text(above).filter(|line| !line.is_empty() && !mentions_date(&text)) else {
                break;
            };
            text = format!("{line} {text}");
            if mentions_date(line) && !line.ends_with(['.', '!', '?', '。']) {
                start = above;
            }
        }
        let text = if start == at { last } else { &text };
        if text.len() > MAX_MARK_BYTES {
            return None;
        }
        let (has_date, has_address) = (mentions_date(text), text.contains('@'));
        let ends_with_address = text.trim_end_matches([':', '：', ' ']).ends_with('>');
        let is_attribution = match needed {
            Evidence::Full => {
                has_date && (has_address || mentions_time(text)) && (ends_with_address || phrases::says_wrote(text))
            }
            Evidence::Some if phrases::ends_with_colon(last) || is_dashed => {
                (has_date && (has_address || (self.is_reply && mentions_time(text))))
                    || (phrases::says_wrote(text) && (self.is_reply || has_address || mentions_time(text)))
            }
            Evidence::Some => has_date && has_address && (ends_with_address || phrases::says_wrote(text)),
        };
        is_attribution.then_some(start)
    }
}

/// How much a line must look like an attribution.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Evidence {
    /// A marked quote follows the line, so a loose resemblance is enough.
    Some,
    /// The line is the only sign that history starts here.
    Full,
}

pub fn is_forward_mark(line: &str) -> bool {
    line.len() <= MAX_MARK_BYTES && phrases::is_forward_mark(line)
}

pub fn is_rule(line: &str) -> bool {
    line.len() >= 8 && line.bytes().all(|b| b"_-=".contains(&b))
}

fn numbers(text: &str) -> impl Iterator<Item = &str> {
    text.split(|c: char| !c.is_ascii_digit())
}

fn mentions_year(text: &str) -> bool {
    // Thai dates count from 543 BC.
    numbers(text).any(|number| number.len() == 4 && matches!(&number[..2], "19" | "20" | "25"))
}

/// A year outside an address, or a date like 3/4/26.
fn mentions_date(text: &str) -> bool {
    let is_short_date = |word: &str| word.len() <= 11 && numbers(word).filter(|number| !number.is_empty()).count() == 3;
    let has_digit = |word: &&str| word.bytes().any(|b| b.is_ascii_digit());
    let mut words = text.split([' ', '<']).filter(has_digit).filter(|word| !word.contains('@'));
    words.any(|word| mentions_year(word) || (!word.contains(':') && is_short_date(word)))
}

fn mentions_time(text: &str) -> bool {
    text.as_bytes().windows(4).any(|window| matches!(window, [b'0'..=b'9', b':', b'0'..=b'5', b'0'..=b'9']))
}
