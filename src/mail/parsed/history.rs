//! Finds the quoted history at the end of a reply. In doubt it finds none: extra text costs less than lost text.
//!
//! HTML has become text by now, with its quotes marked by `>`, so one set of rules serves both.

use std::ops::Range;

use super::phrases;

/// Longer texts are logs and tables, not conversations.
const MAX_LINES: usize = 100_000;
/// Of an attribution or a separator.
const MAX_MARK_BYTES: usize = 400;
const MAX_HEADER_LINES: usize = 16;
const MAX_SIGNATURE_LINES: usize = 30;
const MAX_SIGN_OFF_LINES: usize = 6;
/// A quote up to this long that names no author is one that the sender chose to cite.
const MAX_CITATION_BYTES: usize = 2000;

/// What the headers say that a message is.
#[derive(Clone, Copy, PartialEq, Eq)]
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

    /// The first header block is in the language of the sender's program.
    fn settle(self, lines: &[Line]) -> Self {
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

/// The bytes of a text that can be left out.
#[derive(Default)]
pub struct Cuts {
    pub history: Range<usize>,
    /// The history before its latest turn.
    pub older_turns: Range<usize>,
}

pub fn find(text: &str, role: Role) -> Option<Cuts> {
    let lines: Vec<_> = lines(text).take(MAX_LINES).collect();
    let role = role.settle(&lines);
    if role == Role::Forward || lines.len() == MAX_LINES {
        return None;
    }
    let history = Turn { lines: &lines, depth: 0, is_reply: role == Role::Reply }.history()?;
    let offset = |index: usize| lines.get(index).map_or(text.len(), |line| line.offset);
    let bytes = |cut: Range<usize>| {
        let blanks = lines[..cut.start].iter().rev().take_while(|line| line.text.is_empty()).count();
        offset(cut.start - blanks)..offset(cut.end)
    };
    let latest = Turn { lines: &lines[history.body..history.end], depth: history.depth, is_reply: true };
    let older_turns =
        latest.history().map_or(0..0, |older| bytes(history.body + older.start..history.body + older.end));
    // The latest turn matters if it is all there is, or if the answers were typed into it.
    let mut own = lines[..history.start].iter().filter(|line| line.depth == 0 && !line.text.is_empty()).peekable();
    let needs_latest = own.peek().is_none()
        || (history.depth == 0
            && own.take(MAX_SIGNATURE_LINES).any(|line| phrases::announces_inline_answers(line.text)));
    let history = if needs_latest { older_turns.clone() } else { bytes(history.start..history.end) };
    Some(Cuts { history, older_turns })
}

struct Line<'a> {
    offset: usize,
    /// How many `>` it starts with.
    depth: usize,
    /// Without them, and trimmed.
    text: &'a str,
    is_indented: bool,
}

impl Line<'_> {
    /// Whether it is quoted in some other way than by `>`: by an indent, `| ` or `Ann> `.
    fn is_set_off(&self) -> bool {
        self.is_indented
            || self.text.starts_with(['|', ':', ']', ')', '#', '%', '»'])
            || self.text.trim_start_matches(char::is_alphabetic).starts_with('>')
    }
}

fn lines(text: &str) -> impl Iterator<Item = Line<'_>> {
    text.split_inclusive('\n').scan(0, |next, line| {
        let offset = std::mem::replace(next, *next + line.len());
        // mbox files escape a line that starts with "From " in the same way.
        let is_quote = line.starts_with('>') && !line.starts_with(">From ");
        let content = if is_quote { line.trim_start_matches(['>', ' ']) } else { line };
        Some(Line {
            offset,
            depth: line[..line.len() - content.len()].matches('>').count(),
            text: content.trim(),
            is_indented: content.starts_with([' ', '\t']),
        })
    })
}

/// Lines of a [`Turn`]: the history is `start..end`, and from `body` on it is the previous turn's own text.
struct History {
    start: usize,
    body: usize,
    end: usize,
    /// How deep the previous turn is quoted.
    depth: usize,
}

/// One person's message, whose own lines are quoted `depth` deep.
struct Turn<'a> {
    lines: &'a [Line<'a>],
    depth: usize,
    is_reply: bool,
}

impl Turn<'_> {
    fn history(&self) -> Option<History> {
        let end = self.lines.len();
        let last_attribution = (0..end).rfind(|&at| self.attributes_a_quote(at));
        let mut last_quote = None;
        let mut at = 0;
        while at < end {
            if self.is_quoted(at) {
                let quote = self.quote(at);
                // Apple Mail puts its mark inside the quote.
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
                // What the sender pasted in stands above the history that their program added.
                if last_attribution.is_some_and(|at| at >= opening.end) && !self.is_outlook_opening(opening.clone()) {
                    at = opening.end;
                    continue;
                }
                let start = self.before_rules(opening.start).max(last_quote.as_ref().map_or(0, |quote| quote.end));
                // Outlook Express marks the quote as well, so answers may stand in it or below it.
                if let Some(quote) =
                    self.next_words(opening.end).filter(|&at| self.is_quoted(at)).map(|at| self.quote(at))
                {
                    if self.is_signature(quote.end..end) {
                        return Some(History { start, body: quote.start, end: quote.end, depth: self.depth + 1 });
                    }
                    at = opening.end;
                    continue;
                }
                let earlier =
                    last_quote.and_then(|quote| self.quoted_history(quote, start)).filter(|quote| quote.end == start);
                return Some(match earlier {
                    Some(quote) => History { end, ..quote },
                    None => History { start, body: opening.end, end, depth: self.depth },
                });
            } else {
                at += 1;
            }
        }
        self.quoted_history(last_quote?, end)
    }

    /// `quote` with its attribution, if nothing but a signature follows it before `end`.
    fn quoted_history(&self, quote: Range<usize>, end: usize) -> Option<History> {
        if !self.is_signature(quote.end..end) {
            return None;
        }
        let depth = self.depth + 1;
        let previous = (0..quote.start).rfind(|&at| !self.is_blank(at));
        if let Some(start) = previous.and_then(|at| self.attribution(at, Evidence::Some)) {
            return Some(History { start: self.before_rules(start), body: quote.start, end: quote.end, depth });
        }
        // Apple Mail and Yahoo put the attribution inside the quote.
        let inside = Turn { lines: &self.lines[quote.clone()], depth, is_reply: self.is_reply };
        let first = inside.next_words(0)?;
        let opening = (first..quote.len().min(first + 3)).find_map(|at| match inside.attribution(at, Evidence::Full) {
            Some(start) => Some(start..at + 1),
            None => inside.unquoted_opening(at).filter(|_| self.is_reply),
        });
        let opening = opening.filter(|opening| inside.before_rules(opening.start) <= first);
        // "The log says:" introduces a quote that is part of the message.
        let is_introduced = previous.is_some_and(|at| phrases::ends_with_colon(self.lines[at].text));
        let body = quote.start + opening.as_ref().map_or(0, |opening| opening.end);
        let is_history = opening.is_some() || (self.is_reply && !is_introduced && !self.is_citation(quote.clone()));
        is_history.then_some(History { start: quote.start, body, end: quote.end, depth })
    }

    /// Whether `quote` is the sender's own choice: short, not nested, and not the rest of an attributed quote that
    /// answers have split.
    fn is_citation(&self, quote: Range<usize>) -> bool {
        self.lines[quote.clone()].iter().all(|line| line.depth <= 1)
            && !(0..quote.start).any(|at| self.attributes_a_quote(at))
            && self.lines[quote].iter().map(|line| line.text.len()).sum::<usize>() <= MAX_CITATION_BYTES
    }

    /// Whether an attribution ends on line `at`, above a marked quote or inside one.
    fn attributes_a_quote(&self, at: usize) -> bool {
        Turn { depth: self.depth + 1, ..*self }.attribution(at, Evidence::Full).is_some()
            && self.next_words(at + 1).is_some_and(|next| self.is_quoted(next))
    }

    /// Whether `opening` has Outlook's rule, its `Original Message` or its `Sent:`.
    fn is_outlook_opening(&self, opening: Range<usize>) -> bool {
        self.lines[self.before_rules(opening.start)..opening.end].iter().any(|line| {
            line.text.starts_with("________")
                || phrases::is_original_mark(line.text)
                || phrases::label(line.text).is_some_and(|label| phrases::is_sent_label(&label))
        })
    }

    /// The lines around `at` that open a previous message which follows without quote marks.
    fn unquoted_opening(&self, at: usize) -> Option<Range<usize>> {
        let text = self.own(at)?;

        if text.len() <= MAX_MARK_BYTES && phrases::is_original_mark(text) {
            let next = self.next_words(at + 1)?;
            return Some(at..self.header_block(next).unwrap_or(next));
        }
        if let Some(end) = self.header_block(at) {
            return Some(at..end);
        }
        let start = self.attribution(at, Evidence::Full)?;
        // Where the quote is marked in any way, unmarked text below it is the sender's own.
        let next = &self.lines[self.next_words(at + 1)?..];
        let is_marked = next[0].is_set_off() || next.iter().take(3).any(|line| line.depth > self.depth);
        (!is_marked).then_some(start..at + 1)
    }

    /// The end of the `From:`, `Sent:`, `To:`, `Subject:` block that starts at `at`, as Outlook writes it.
    fn header_block(&self, at: usize) -> Option<usize> {
        let sender = self.own(at)?;
        let first = phrases::label(sender)?;
        let after_rule = self.before_rules(at) < at;
        let is_from = phrases::is_from_label(&first);
        if !is_from && !after_rule {
            return None;
        }
        let (mut labels, mut has_date, mut has_subject, mut has_year, mut end) = (1, false, false, false, at + 1);
        let mut has_address = sender.contains('@');
        for (at, text) in (at + 1..).take(MAX_HEADER_LINES).map_while(|at| Some((at, self.own(at)?))) {
            match phrases::label(text) {
                Some(label) if label == first => break,
                Some(label) => {
                    has_date |= phrases::is_date_label(&label);
                    has_subject |= phrases::is_subject_label(&label);
                    has_year |= mentions_year(text);
                    has_address |= text.contains('@');
                    labels += 1;
                    end = at + 1;
                }
                None if self.is_blank(at - 1) || (text.is_empty() && has_subject) => break,
                // A wrapped list of recipients, or the space between two paragraphs.
                None => {}
            }
        }
        // An itinerary has From, To and Date too, but no subject and no address.
        let is_known = is_from && (has_date || has_address) && (has_subject || (has_date && has_address));
        let has_the_shape =
            after_rule && labels >= 4 && has_year && sender.contains('@') && sender.ends_with(['>', ']']);
        (is_known || has_the_shape).then_some(end)
    }

    /// Where the attribution that ends on line `at` starts: "On Monday, Ann <ann@example.com> wrote:".
    fn attribution(&self, at: usize, needed: Evidence) -> Option<usize> {
        let last = self.own(at)?;
        let is_dashed = last.starts_with("--") && last.ends_with("--");
        if !(phrases::ends_with_colon(last) || is_dashed || needed == Evidence::Some) {
            return None;
        }
        // Senders wrap it over up to three lines. It starts with the date, so a line with a date is the first.
        let (mut start, mut text) = (at, last.to_owned());
        for above in (at.saturating_sub(2)..at).rev() {
            let Some(line) = self.own(above).filter(|line| !line.is_empty() && !mentions_date(&text)) else { break };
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

    /// Whether `range` holds no more than what people and programs put under every message.
    fn is_signature(&self, range: Range<usize>) -> bool {
        let mut lines = self.lines[range].iter().map(|line| line.text).filter(|text| !text.is_empty());
        let Some(first) = lines.next() else { return true };
        let more = lines.count();
        first == "--"
            || (more < MAX_SIGNATURE_LINES && (is_rule(first) || (phrases::is_footer(first) && is_boilerplate(first))))
            || ((1..MAX_SIGN_OFF_LINES).contains(&more) && phrases::is_closing(first))
    }

    /// `at`, or the rule that is drawn above it.
    fn before_rules(&self, at: usize) -> usize {
        let above = (at.saturating_sub(3)..at).rfind(|&at| !self.is_blank(at));
        above.filter(|&at| self.own(at).is_some_and(is_rule)).unwrap_or(at)
    }

    /// The quote that starts at `at`, with the empty lines in and after it.
    fn quote(&self, at: usize) -> Range<usize> {
        let end = self.lines.len();
        at..(at..end).find(|&at| !self.is_quoted(at) && !self.is_blank(at)).unwrap_or(end)
    }

    fn next_words(&self, from: usize) -> Option<usize> {
        (from..self.lines.len()).find(|&at| !self.is_blank(at))
    }

    fn own(&self, at: usize) -> Option<&str> {
        self.lines.get(at).filter(|line| line.depth <= self.depth).map(|line| line.text)
    }

    fn is_quoted(&self, at: usize) -> bool {
        self.lines[at].depth > self.depth
    }

    fn is_blank(&self, at: usize) -> bool {
        self.lines[at].text.is_empty()
    }
}

/// How much a line must look like an attribution.
#[derive(Clone, Copy, PartialEq, Eq)]
enum Evidence {
    /// A quote follows it, which says most of it.
    Some,
    /// It is the only sign that history starts here.
    Full,
}

fn is_forward_mark(line: &str) -> bool {
    line.len() <= MAX_MARK_BYTES && phrases::is_forward_mark(line)
}

/// "This message is fine by me" starts like a disclaimer, but is a short sentence that a person wrote.
fn is_boilerplate(line: &str) -> bool {
    line.len() > 60 || !line.ends_with(['.', '!', '?'])
}

fn is_rule(line: &str) -> bool {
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
    let mut words = text.split([' ', '<']).filter(|word| !word.contains('@'));
    words.any(|word| mentions_year(word) || (!word.contains(':') && is_short_date(word)))
}

fn mentions_time(text: &str) -> bool {
    text.as_bytes().windows(4).any(|window| matches!(window, [b'0'..=b'9', b':', b'0'..=b'5', b'0'..=b'9']))
}
