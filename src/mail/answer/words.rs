//! Small questions about words and lines that several rules ask.

/// `text` without the white space and invisible characters at its ends.
pub fn trim(text: &str) -> &str {
    text.trim_matches(|c: char| c.is_whitespace() || matches!(c, '\u{200b}' | '\u{2060}' | '\u{feff}'))
}

/// At most the first `bytes` of `text`.
pub fn first_bytes(text: &str, bytes: usize) -> &str {
    &text[..text.floor_char_boundary(bytes)]
}

/// Whether `word` is in `list`, whose entries are separated by spaces.
pub fn is_one_of(word: &str, list: &str) -> bool {
    list.split(' ').any(|entry| entry.eq_ignore_ascii_case(word))
}

/// Whether only spaces stand between `at` and the start of its line.
pub fn starts_line(text: &str, at: usize) -> bool {
    text[..at].chars().rev().find(|c| !matches!(c, ' ' | '\t')).is_none_or(|c| c == '\n')
}

/// Whether `text` ends where a sentence or a line does.
pub fn ends_sentence(text: &str) -> bool {
    text.trim_end_matches([' ', '\t']).chars().next_back().is_none_or(|c| "\n.!?…。！？".contains(c))
}

/// The label of a line such as `**Action:** search`, and what follows the colon.
pub fn label(line: &str) -> Option<(&str, &str)> {
    let (label, rest) = line.split_once([':', '：'])?;
    Some((label.trim_matches(['#', '*', '_', ' ', '\t']), rest.trim_start_matches(['*', '_']).trim()))
}

/// A text as lower-case words without punctuation, for matching whole words and phrases.
pub struct Words(String);

impl Words {
    pub fn new(text: &str) -> Self {
        let mut words = String::from(" ");
        for word in text.split(|c: char| !c.is_alphanumeric()).filter(|word| !word.is_empty()) {
            words.extend(word.chars().flat_map(char::to_lowercase));
            words.push(' ');
        }
        Self(words)
    }

    pub fn iter(&self) -> impl Iterator<Item = &str> {
        self.0.split_ascii_whitespace()
    }

    /// Whether one of `phrases`, which are separated by `|`, is in the text.
    pub fn has(&self, phrases: &str) -> bool {
        let is_whole =
            |(at, found): (usize, &str)| self.0[..at].ends_with(' ') && self.0[at + found.len()..].starts_with(' ');
        phrases.split('|').any(|phrase| self.0.match_indices(phrase).any(is_whole))
    }

    /// Whether the text opens with one of `phrases`, which are separated by `|`.
    pub fn opens_with(&self, phrases: &str) -> bool {
        phrases.split('|').any(|phrase| self.0[1..].strip_prefix(phrase).is_some_and(|rest| rest.starts_with(' ')))
    }

    /// Whether the text ends with one of `phrases`, which are separated by `|`.
    pub fn ends_with(&self, phrases: &str) -> bool {
        phrases.split('|').any(|phrase| self.0.trim_end().strip_suffix(phrase).is_some_and(|rest| rest.ends_with(' ')))
    }

    /// Whether every word is in `list`, whose entries are separated by spaces.
    pub fn are_all_of(&self, list: &str) -> bool {
        self.iter().all(|word| is_one_of(word, list))
    }
}
