//! A list of phrases that is quick to search.

use std::sync::OnceLock;

use aho_corasick::{AhoCorasick, AhoCorasickKind};

/// Phrases in lower case, written with `|` between them. The methods expect their argument in lower case too.
pub struct List {
    source: &'static str,
    phrases: OnceLock<Vec<&'static str>>,
    searcher: OnceLock<AhoCorasick>,
}

impl List {
    pub const fn new(source: &'static str) -> Self {
        Self { source, phrases: OnceLock::new(), searcher: OnceLock::new() }
    }

    pub fn has(&self, text: &str) -> bool {
        self.phrases().contains(&text)
    }

    /// The phrases that `text` starts with.
    pub fn prefixes_of(&self, text: &str) -> impl Iterator<Item = &'static str> {
        let first = text.bytes().next();
        self.phrases().iter().copied().filter(move |phrase| phrase.bytes().next() == first && text.starts_with(phrase))
    }

    pub fn starts(&self, text: &str) -> bool {
        self.prefixes_of(text).next().is_some()
    }

    pub fn occurs_in(&self, text: &str) -> bool {
        // This kind of automaton takes the least memory.
        let build = || AhoCorasick::builder().kind(Some(AhoCorasickKind::ContiguousNFA)).build(self.phrases());
        self.searcher.get_or_init(|| build().expect("the lists are small")).is_match(text)
    }

    fn phrases(&self) -> &[&'static str] {
        self.phrases.get_or_init(|| self.source.split('|').collect())
    }
}
