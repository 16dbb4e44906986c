//! Evaluates media queries for a desktop screen in a light theme.

use super::css::{self, VIEWPORT};
use super::length;

const MAX_NESTING: usize = 8;

/// Whether a rule applies. The order makes `min` the logical "and", and `max` the logical "or".
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub enum Applies {
    No,
    /// It depends on the mail program, or on CSS that we do not evaluate.
    Maybe,
    Yes,
}

impl From<bool> for Applies {
    fn from(holds: bool) -> Self {
        if holds { Self::Yes } else { Self::No }
    }
}

/// Evaluates a list of media queries. An empty list always applies.
pub fn applies(queries: &str) -> Applies {
    let queries = css::normalise(queries);
    if css::nesting(&queries) > MAX_NESTING {
        return Applies::Maybe;
    }
    css::split(&queries, b",").map(condition).max().unwrap_or(Applies::Yes)
}

/// Evaluates terms that are joined by `and` or by `or`, with an optional `not` in front.
fn condition(text: &str) -> Applies {
    let terms = css::words(text).filter(|word| !matches!(*word, "not" | "only" | "and" | "or")).map(term);
    let joined = if css::words(text).any(|word| word == "or") { terms.max() } else { terms.min() };
    match joined.unwrap_or(Applies::No) {
        Applies::Maybe => Applies::Maybe,
        result => ((result == Applies::Yes) != (css::words(text).next() == Some("not"))).into(),
    }
}

fn term(word: &str) -> Applies {
    match css::function(word).map(|(_, inside)| inside.trim()) {
        Some(inside) if inside.starts_with('(') || inside.starts_with("not ") => condition(inside),
        Some(inside) => feature(inside).map_or(Applies::Maybe, Applies::from),
        None => matches!(word, "all" | "screen").into(),
    }
}

/// Evaluates `name: value` or `name <= value`. `None` for a feature that we do not know.
fn feature(text: &str) -> Option<bool> {
    const OPERATORS: [char; 4] = [':', '<', '>', '='];
    let (name, rest) = text.split_at(text.find(OPERATORS)?);
    let (name, value) = (name.trim().trim_start_matches("-webkit-"), rest.trim_start_matches(OPERATORS).trim());
    let actual = match name.trim_start_matches("min-").trim_start_matches("max-").trim_start_matches("device-") {
        "prefers-color-scheme" => return Some(value == "light"),
        "orientation" => return Some(value == "landscape"),
        "width" | "height" => VIEWPORT,
        "pixel-ratio" => 1.0,
        _ => return None,
    };
    let stated = length::exact_pixels(value, css::DEFAULT_FONT_SIZE, VIEWPORT)?;
    Some(match () {
        _ if name.starts_with("min-") || rest.starts_with('>') => actual >= stated,
        _ if name.starts_with("max-") || rest.starts_with('<') => actual <= stated,
        _ => actual == stated,
    })
}
