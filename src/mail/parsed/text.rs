//! A message's text, with and without its quoted history.

use std::ops::Range;

use super::body::Passage;
use super::history::{self, Cuts, Role};

#[derive(Debug, Clone, Default)]
pub struct Text {
    whole: String,
    /// `None` where it would equal `whole`.
    without_history: Option<String>,
    without_older_turns: Option<String>,
}

impl Text {
    /// Text that we wrote ourselves, which has no history to trim.
    pub fn plain(text: String) -> Self {
        Self { whole: text, ..Self::default() }
    }

    pub fn whole(&self) -> &str {
        &self.whole
    }

    /// Without trailing quoted history. The latest quoted turn stays unless we hold the message that it repeats.
    pub fn trimmed(&self, parent_held: bool) -> &str {
        let trimmed = if parent_held { &self.without_history } else { &self.without_older_turns };
        trimmed.as_deref().unwrap_or(&self.whole)
    }

    pub(super) fn join(passages: Vec<Passage>, role: Role) -> Self {
        let find = |passage: &Passage| passage.is_own.then(|| history::find(&passage.text, role)).flatten();
        let cuts: Vec<Cuts> = passages.iter().map(|passage| find(passage).unwrap_or_default()).collect();
        let without = |cut: fn(&Cuts) -> &Range<usize>| {
            let kept = passages
                .iter()
                .zip(cuts.iter().map(cut))
                .flat_map(|(passage, cut)| [passage.text[..cut.start].trim_end(), &passage.text[cut.end..]]);
            let kept = kept.filter(|piece| !piece.is_empty());
            cuts.iter().any(|cuts| !cut(cuts).is_empty()).then(|| kept.collect::<Vec<_>>().join("\n\n"))
        };
        Self {
            without_history: without(|cuts| &cuts.history),
            without_older_turns: without(|cuts| &cuts.older_turns),
            whole: passages
                .into_iter()
                .map(|passage| passage.text)
                .reduce(|all, next| all + "\n\n" + &next)
                .unwrap_or_default(),
        }
    }
}
