//! The excerpt that shows why a message matched.

use std::borrow::Cow;
use std::collections::VecDeque;

use unicode_normalization::char::is_combining_mark;

use super::{Clause, Query, Term};
use crate::mail::fold::{fold, is_ignored_in_words, is_unspaced, words};
use crate::mail::plain::{head, one_line};

const CHARS: usize = 160;
const CHARS_BEFORE_MATCH: usize = 50;

impl Query {
    /// About 160 characters on one line, around the first word or phrase of the query that `text` has.
    /// Terms that are negated or tied to a header do not count.
    pub fn snippet(&self, text: &str) -> Option<String> {
        let mut phrases = Vec::new();
        self.all.iter().for_each(|clause| collect_phrases(clause, &mut phrases));
        let skipped = skippable_prefix(&phrases, text);
        first_match(&phrases, &text[skipped..]).map(|at| excerpt(text, skipped + at))
    }
}

/// How many bytes at the start of `text` cannot hold a match. ASCII words can be searched without the slow folding.
fn skippable_prefix(phrases: &[Phrase], text: &str) -> usize {
    let plain = text[..ascii_words_up_to(text)].to_ascii_lowercase();
    let earliest = |phrase: &Phrase| {
        // The longest word is likely the rarest, and the phrase starts a few words before it at most.
        let (words_before, word) = phrase.words.iter().enumerate().max_by_key(|(_, word)| word.len())?;
        let starts_a_word = |at: &usize| !plain[..*at].ends_with(char::is_alphanumeric);
        let found = memchr::memmem::find_iter(plain.as_bytes(), word).find(starts_a_word).unwrap_or(plain.len());
        let mut before = plain[..found].trim_end_matches(char::is_alphanumeric);
        for _ in 0..words_before {
            before = before.trim_end_matches(|c: char| !c.is_alphanumeric()).trim_end_matches(char::is_alphanumeric);
        }
        Some(before.len())
    };
    phrases.iter().filter_map(earliest).min().unwrap_or(0)
}

/// Where `text` has its first character beyond ASCII that can be part of a word.
fn ascii_words_up_to(text: &str) -> usize {
    let mut end = 0;
    loop {
        end += encoding_rs::Encoding::ascii_valid_up_to(&text.as_bytes()[end..]);
        match text[end..].chars().next() {
            Some(c) if !c.is_alphanumeric() && !continues_a_word(c) => end += c.len_utf8(),
            _ => return end,
        }
    }
}

fn continues_a_word(c: char) -> bool {
    match c {
        '\0'..='\x7f' => c.is_ascii_alphanumeric(),
        _ => is_combining_mark(c) || is_ignored_in_words(c) || (c.is_alphanumeric() && !is_unspaced(c)),
    }
}

struct Phrase<'a> {
    words: Vec<&'a str>,
    prefix: bool,
}

impl Phrase<'_> {
    /// Where this phrase starts, if it ends with the last word of `recent`.
    fn start(&self, recent: &VecDeque<(usize, Cow<str>)>) -> Option<usize> {
        let first = recent.len().checked_sub(self.words.len())?;
        let mut pairs = recent.range(first..).zip(&self.words).rev().enumerate();
        let same = pairs.all(|(from_end, ((_, word), wanted))| {
            let word = if self.prefix && from_end == 0 { word.get(..wanted.len()).unwrap_or_default() } else { word };
            word.eq_ignore_ascii_case(wanted)
        });
        recent.get(first).filter(|_| same).map(|(at, _)| *at)
    }
}

fn collect_phrases<'a>(clause: &'a Clause, phrases: &mut Vec<Phrase<'a>>) {
    match clause {
        Clause::Term(Term::Text { field: None, words: text, prefix }) => {
            phrases.push(Phrase { words: words(text).collect(), prefix: *prefix });
        }
        Clause::Any(members) | Clause::All(members) => {
            members.iter().for_each(|member| collect_phrases(member, phrases))
        }
        Clause::Term(_) | Clause::Not(_) => {}
    }
}

fn first_match(phrases: &[Phrase], text: &str) -> Option<usize> {
    let longest = phrases.iter().map(|phrase| phrase.words.len()).max()?;
    let mut recent = VecDeque::with_capacity(longest + 1);
    let mut push_and_match = |at, word| {
        recent.push_back((at, word));
        if recent.len() > longest {
            recent.pop_front();
        }
        phrases.iter().find_map(|phrase| phrase.start(&recent))
    };
    pieces(text).find_map(|(at, piece)| match fold(piece) {
        Cow::Borrowed(word) => push_and_match(at, Cow::Borrowed(word)),
        Cow::Owned(folded) => words(&folded).find_map(|word| push_and_match(at, word.to_owned().into())),
    })
}

/// The words of `text` with their offsets. Each character of an unspaced script is a word.
fn pieces(text: &str) -> impl Iterator<Item = (usize, &str)> {
    let mut chars = text.char_indices().peekable();
    std::iter::from_fn(move || {
        let (start, _) = chars.find(|(_, c)| c.is_alphanumeric())?;
        while chars.next_if(|&(_, c)| continues_a_word(c)).is_some() {}
        Some((start, &text[start..chars.peek().map_or(text.len(), |&(end, _)| end)]))
    })
}

fn excerpt(text: &str, at: usize) -> String {
    let start = match text[..at].char_indices().nth_back(CHARS_BEFORE_MATCH) {
        Some((start, _)) => text[start..at].find(char::is_whitespace).map_or(start, |space| start + space),
        None => 0,
    };
    let mut shown = head(&text[start..], CHARS);
    let more = start + shown.len() < text.len();
    if more && let Some(space) = shown.rfind(char::is_whitespace).filter(|space| shown.len() - space < 20) {
        shown = &shown[..space];
    }
    let line = one_line(shown).split_whitespace().collect::<Vec<_>>().join(" ");
    format!("{}{line}{}", if start > 0 { "…" } else { "" }, if more { "…" } else { "" })
}
