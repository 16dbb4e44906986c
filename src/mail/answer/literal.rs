//! Finds the code and the quoted strings in a text. A tag that stands there is only being spoken of.
//!
//! A Markdown parser is too generous for this: one stray backtick or fence in a model's reasoning would hide the tag
//! that ends the reasoning. Here only what is properly opened and closed counts.

use std::ops::Range;

const QUOTES: [(char, &str); 8] =
    [('"', "\""), ('\'', "'"), ('“', "”"), ('‘', "’"), ('„', "“”"), ('«', "»"), ('「', "」"), ('『', "』")];
/// A longer stretch between quotation marks is more likely two stray marks than one string.
const MAX_QUOTED_BYTES: usize = 200;

#[derive(Clone, Copy, PartialEq)]
enum Kind {
    Prose,
    Quoted,
    Code,
}

/// A text, with the kind of each of its bytes.
pub struct Marked<'a> {
    pub text: &'a str,
    pub fences: Vec<Fence<'a>>,
    kinds: Vec<Kind>,
}

/// A fenced code block.
pub struct Fence<'a> {
    pub range: Range<usize>,
    pub language: &'a str,
    pub code: &'a str,
}

impl<'a> Marked<'a> {
    pub fn new(text: &'a str) -> Self {
        let (fences, mut kinds) = (fences(text), vec![Kind::Prose; text.len()]);
        for fence in &fences {
            kinds[fence.range.clone()].fill(Kind::Code);
        }
        let mut may_be_indented_code = false;
        for (start, line) in lines(text) {
            let kinds = &mut kinds[start..start + line.len()];
            if line.trim().is_empty() {
                may_be_indented_code = true;
            } else if may_be_indented_code && (line.starts_with("    ") || line.starts_with('\t')) {
                kinds.fill(Kind::Code);
            } else {
                may_be_indented_code = false;
                mark_code_spans(line, kinds);
                mark_quoted(line, kinds);
            }
        }
        Self { text, fences, kinds }
    }

    /// Whether the byte at `at` is neither code nor in a quoted string.
    pub fn is_prose(&self, at: usize) -> bool {
        self.kinds[at] == Kind::Prose
    }

    pub fn has_in_prose(&self, part: &str) -> bool {
        self.text.match_indices(part).any(|(at, _)| self.is_prose(at))
    }

    pub fn is_code(&self, at: usize) -> bool {
        self.kinds[at] == Kind::Code
    }

    /// The lines that are not blank and do not begin in code, each with its offset.
    pub fn prose_lines(&self) -> impl Iterator<Item = (usize, &'a str)> {
        let lines = lines(self.text).filter(|(start, line)| !line.trim().is_empty() && !self.is_code(*start));
        lines.map(|(start, line)| (start, line.trim_end()))
    }

    /// The code, if the text is one code block or code span and nothing else.
    pub fn sole_code(&self) -> Option<&'a str> {
        match &self.fences[..] {
            [fence] if fence.range == (0..self.text.len()) => Some(fence.code),
            [] if self.kinds.iter().all(|&kind| kind == Kind::Code) => Some(self.text.trim_matches('`').trim()),
            _ => None,
        }
    }
}

fn lines(text: &str) -> impl Iterator<Item = (usize, &str)> {
    text.split_inclusive('\n').scan(0, |next, line| Some((std::mem::replace(next, *next + line.len()), line)))
}

fn fences(text: &str) -> Vec<Fence<'_>> {
    let mut fences = Vec::new();
    // The open fence's line, its run of backticks or tildes, and its language.
    let mut open: Option<(Range<usize>, &str, &str)> = None;
    for (start, line) in lines(text) {
        let trimmed = line.trim_start();
        let Some(mark) = trimmed.chars().next().filter(|c| matches!(c, '`' | '~')) else { continue };
        let (run, rest) = trimmed.split_at(trimmed.len() - trimmed.trim_start_matches(mark).len());
        let info = rest.trim();
        if run.len() < 3 || info.contains(mark) {
            continue;
        }
        // An end token can follow the closing fence directly.
        let closes = info.is_empty() || info.starts_with(['<', '[']);
        match &open {
            Some((_, opening, _)) if !run.starts_with(opening) => {}
            Some((first, _, language)) if closes => {
                let range = first.start..start + line.len() - rest.len();
                fences.push(Fence { range, language, code: text[first.end..start].trim() });
                open = None;
            }
            _ => open = Some((start..start + line.len(), run, info)),
        }
    }
    fences
}

fn mark_code_spans(line: &str, kinds: &mut [Kind]) {
    // Where a span was opened, for each length of a run of backticks.
    let mut open = [None; 3];
    let mut end = 0;
    while let Some(start) = line[end..].find('`').map(|found| end + found) {
        end = line.len() - line[start..].trim_start_matches('`').len();
        let Some(opened) = open.get_mut(end - start - 1) else { continue };
        let (before, after) = (line[..start].chars().next_back(), line[end..].chars().next());
        let only_opens = before.is_some_and(char::is_whitespace) && after.is_some_and(char::is_alphanumeric);
        match *opened {
            Some(first) if !only_opens => {
                kinds[first..end].fill(Kind::Code);
                open = [None; 3];
            }
            _ => *opened = Some(start),
        }
    }
}

fn mark_quoted(line: &str, kinds: &mut [Kind]) {
    let mut open = [None; QUOTES.len()];
    for (at, c) in line.char_indices().filter(|(_, c)| !c.is_alphanumeric() && *c != ' ') {
        if kinds[at] == Kind::Code {
            continue;
        }
        let (before, after) = (&line[..at], &line[at + c.len_utf8()..]);
        for ((opening, closing), opened) in QUOTES.iter().zip(&mut open) {
            let closes = closing.contains(c) && !after.starts_with(|c: char| c.is_ascii_alphanumeric());
            if let Some(first) = opened.filter(|first| closes && at - first <= MAX_QUOTED_BYTES) {
                kinds[first..at].iter_mut().filter(|kind| **kind == Kind::Prose).for_each(|kind| *kind = Kind::Quoted);
                *opened = None;
            } else if c == *opening && can_open_string(before, after) {
                *opened = Some(at);
            }
        }
    }
}

/// Tells an opening quotation mark from an apostrophe, an inch sign or a stray closing mark.
fn can_open_string(before: &str, after: &str) -> bool {
    // Python writes r"…", f"…" and b"…".
    let unprefixed = before.strip_suffix(['r', 'f', 'b']).unwrap_or(before);
    !unprefixed.ends_with(|c: char| c.is_ascii_alphanumeric() || ".!?".contains(c)) && !after.trim_start().is_empty()
}
