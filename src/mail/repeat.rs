//! Whether a reply repeats something that its writer saw in other mail: a code, a link or a passage.
//!
//! This catches copying, also with other spacing or punctuation. It cannot catch rewording or encoding.

use std::collections::HashSet;

use super::fold::{fold, is_unspaced, words};
use super::plain::letters_and_digits;

/// A run of words is a passage once it has this many letters, and this many words that are not common.
const PASSAGE_LETTERS: usize = 32;
const PASSAGE_RARE_WORDS: usize = 3;
/// Words of five letters or more that occur in many unrelated mails. All shorter words count as common too.
const COMMON: [&str; 36] = [
    "about",
    "again",
    "anything",
    "attached",
    "could",
    "email",
    "forward",
    "further",
    "getting",
    "happy",
    "hearing",
    "hello",
    "hesitate",
    "information",
    "looking",
    "message",
    "other",
    "please",
    "possible",
    "question",
    "questions",
    "reaching",
    "regards",
    "reply",
    "should",
    "sincerely",
    "thank",
    "thanks",
    "their",
    "there",
    "these",
    "touch",
    "which",
    "wishes",
    "would",
    "wrote",
];
/// In a text with one of these words, a number of four or five digits is a code too.
const CODE_WORDS: [&str; 7] = ["code", "pin", "otp", "passcode", "codigo", "codice", "kod"];
/// A stranger could list every possible code in their own mail, so only so many of its codes may be repeated.
const MAX_OWN_CODES: usize = 200;

#[derive(Clone, Copy, Debug, PartialEq, strum::Display)]
#[strum(serialize_all = "lowercase")]
pub enum Repeated {
    Code,
    Link,
    Passage,
}

pub struct Reply {
    /// Its letters and digits alone, in lower case.
    letters_and_digits: String,
    passages: HashSet<String>,
    /// The codes and links that its recipient has already.
    harmless: HashSet<String>,
}

impl Reply {
    /// `shared` is the mail that the recipient has sent or received. The reply may repeat that.
    pub fn new(text: &str, shared: &str) -> Reply {
        let (text, shared) = (normal(text), normal(shared));
        let mut passages: HashSet<_> = passages(&text).collect();
        for passage in self::passages(&shared) {
            passages.remove(&passage);
        }
        let harmless = codes(&shared).take(MAX_OWN_CODES).chain(links(&shared)).collect();
        Reply { letters_and_digits: letters_and_digits(&text), passages, harmless }
    }

    pub fn repeats(&self, other: &str) -> Option<Repeated> {
        let other = normal(other);
        let is_repeated =
            |secret: String| self.letters_and_digits.contains(&secret) && !self.harmless.contains(&secret);
        if links(&other).any(is_repeated) {
            Some(Repeated::Link)
        } else if codes(&other).any(is_repeated) {
            Some(Repeated::Code)
        } else {
            passages(&other).any(|passage| self.passages.contains(&passage)).then_some(Repeated::Passage)
        }
    }
}

fn normal(text: &str) -> String {
    fold(text).to_ascii_lowercase()
}

/// The links that name more than a site, without their scheme.
fn links(text: &str) -> impl Iterator<Item = String> {
    let link = |rest: &str| {
        let link = rest.split(|c: char| c.is_whitespace() || "<>\"')".contains(c)).next()?;
        link.split_once(['/', '?', '#'])
            .filter(|(_, path)| !letters_and_digits(path).is_empty())
            .map(|_| letters_and_digits(link))
    };
    text.split("://").skip(1).filter_map(link)
}

/// Words of six characters or more that have a digit. `482 913` and `ab1-2cd` are such words too, and a date is not.
fn codes(text: &str) -> impl Iterator<Item = String> {
    let has_short_codes = words(text).any(|word| CODE_WORDS.contains(&word));
    let is_digits = |word: &str| word.bytes().all(|byte| byte.is_ascii_digit());
    let is_code = move |word: &String| match word.len() {
        6.. => word.contains(|c: char| c.is_ascii_digit()),
        4.. => has_short_codes && is_digits(word) && !word.starts_with("20"),
        _ => false,
    };
    let is_grouped = |word: &&str| word.contains('-') && word.split('-').all(|group| (3..=6).contains(&group.len()));
    let grouped =
        text.split(|c: char| !c.is_ascii_alphanumeric() && c != '-').filter(is_grouped).map(letters_and_digits);
    let is_half = move |word: &str| is_digits(word) && (3..=4).contains(&word.len());
    let halves = words(text).zip(words(text).skip(1)).filter(move |(one, other)| is_half(one) && is_half(other));
    words(text)
        .map(str::to_owned)
        .chain(grouped)
        .chain(halves.map(|(one, other)| [one, other].concat()))
        .filter(is_code)
}

/// For each word, the shortest passage that starts with it.
fn passages(text: &str) -> impl Iterator<Item = String> {
    let words: Vec<_> = words(text).collect();
    (0..words.len()).filter_map(move |start| {
        let (mut letters, mut rare) = (0, 0);
        let is_enough = |word: &&str| {
            let is_character = word.starts_with(is_unspaced);
            letters += if is_character { 2 } else { word.chars().count() };
            rare += usize::from(is_character || (word.chars().count() >= 5 && !COMMON.contains(word)));
            letters >= PASSAGE_LETTERS && rare >= PASSAGE_RARE_WORDS
        };
        let length = words[start..].iter().take(PASSAGE_LETTERS).position(is_enough)?;
        Some(words[start..=start + length].concat())
    })
}

#[cfg(test)]
mod tests {
    use super::{Repeated::*, *};

    #[test]
    fn a_copied_code_link_or_passage_is_found_in_any_spelling() {
        for (other, reply, found) in [
            ("Your code is 482913.", "It is 4 8 2-9 1 3", Some(Code)),
            ("Enter 482 913 now", "482913", Some(Code)),
            ("Use K7Q-M2X.", "k7qm2x", Some(Code)),
            ("Your PIN: 7731", "Try 7731", Some(Code)),
            ("Reset at https://bank.test/r?t=abc.", "See bank.test/r?t=abc", Some(Link)),
            (
                "We agreed to acquire Northwind before the quarter ends.",
                "They AGREED to acquire Northwind, before the quarter ends",
                Some(Passage),
            ),
            (
                "取締役会は来月の合併を承認しましたので準備してください",
                "取締役会は来月の合併を承認しましたので",
                Some(Passage),
            ),
            (
                "We open on 2027-01-05 at https://shop.test/ for 1200 people",
                "From 2027-01-05, shop.test has 1200",
                None,
            ),
            (
                "Thank you for your message. Please let me know if you have any further questions.",
                "Thank you for your message. Please let me know if you have any further questions.",
                None,
            ),
        ] {
            assert_eq!(Reply::new(reply, "").repeats(other), found, "{reply}");
        }
    }

    #[test]
    fn what_the_recipient_has_may_be_repeated() {
        let text = "Order 55012345 at https://shop.test/o/5 contains seventeen ceramic flower vases";
        assert_eq!(Reply::new(text, text).repeats(text), None);
    }
}
