//! A document's style sheets, and the declarations that they give to an element.

use std::cell::Cell;
use std::collections::HashMap;

use super::css::{self, Declaration};
use super::dom::{Content, Dom, Element, Node, NodeId};
use super::selector::{Budget, Selector};

const MAX_RULES: usize = 20_000;
/// Of `@media` inside `@media`.
const MAX_NESTING: usize = 8;

/// The normalised text of each `<style>` that applies on a screen.
pub fn sources(dom: &Dom) -> Vec<String> {
    let source = |node: &Node| {
        let style = node.element().filter(|element| element.name() == "style")?;
        let Content::Text(text) = &dom[node.first_child?].content else { return None };
        let applies = style.attribute("media").is_none_or(|media| applies(&media.to_ascii_lowercase()));
        applies.then(|| css::normalise(&text.replace("<!--", " ").replace("-->", " ")))
    };
    dom.nodes().iter().filter_map(source).collect()
}

pub struct Sheet<'a> {
    rules: Vec<Rule<'a>>,
    /// Indexes of `rules` by their selector's key, or by "" if it has none.
    by_key: HashMap<&'a str, Vec<usize>>,
    budget: Budget,
}

struct Rule<'a> {
    selector: Selector<'a>,
    block: &'a str,
}

impl<'a> Sheet<'a> {
    pub fn parse(sources: &'a [String], max_steps: usize) -> Self {
        let mut sheet = Self { rules: Vec::new(), by_key: HashMap::new(), budget: Budget(Cell::new(max_steps)) };
        sources.iter().for_each(|source| sheet.add(source, 0));
        sheet
    }

    pub fn steps_left(&self) -> usize {
        self.budget.0.get()
    }

    fn add(&mut self, mut source: &'a str, nesting: usize) {
        while let Some(open) = css::find(source, b"{") {
            // A statement such as `@import x;` has no block.
            let prelude = css::split(&source[..open], b";").last().unwrap_or_default();
            let rest = &source[open + 1..];
            let block = &rest[..css::find(rest, b"}").unwrap_or(rest.len())];
            source = rest.get(block.len() + 1..).unwrap_or_default();
            match prelude.strip_prefix('@') {
                Some(_) if nesting == MAX_NESTING => self.budget.0.set(0),
                Some(rule) if rule.strip_prefix("media").is_some_and(applies) => self.add(block, nesting + 1),
                Some(rule) if rule.starts_with("supports") || rule.starts_with("layer") => self.add(block, nesting + 1),
                Some(_) => {}
                None => self.add_rule(prelude, block),
            }
        }
    }

    fn add_rule(&mut self, selectors: &'a str, block: &'a str) {
        for selector in css::split(selectors, b",").filter_map(Selector::parse) {
            if self.rules.len() == MAX_RULES {
                return self.budget.0.set(0);
            }
            self.by_key.entry(selector.key().unwrap_or_default()).or_default().push(self.rules.len());
            self.rules.push(Rule { selector, block });
        }
    }

    /// What the rules declare for an element, weakest first, or `None` once they have cost too much to apply.
    pub fn declarations(&self, dom: &Dom, id: NodeId, element: &Element) -> Option<Vec<Declaration<'a>>> {
        let mut matched = Vec::new();
        if !self.rules.is_empty() {
            let mut collect = |key: &str| {
                let candidates = self.by_key.get(key).into_iter().flatten().take_while(|_| self.budget.spend(1));
                matched.extend(candidates.filter(|&&rule| self.rules[rule].selector.matches(dom, id, &self.budget)));
            };
            collect("");
            collect(element.name());
            for name in element.classes().chain(element.attribute("id")) {
                collect(&name.chars().map(css::name_char).collect::<String>());
            }
            matched.sort_by_cached_key(|&rule: &usize| (self.rules[rule].selector.specificity(), rule));
            matched.dedup();
        }
        let blocks = matched.into_iter().map(|rule| self.rules[rule].block);
        let blocks = blocks.take_while(|block| self.budget.spend(block.len() / 2));
        Some(blocks.flat_map(css::declarations).collect()).filter(|_| self.budget.spend(0))
    }
}

/// Whether a list of media queries holds on a desktop screen in a light theme.
fn applies(queries: &str) -> bool {
    let holds = |query: &str| {
        let all = css::words(query).all(|word| match css::function(word) {
            Some((_, feature)) => has_feature(feature),
            None => matches!(word, "not" | "only" | "and" | "all" | "screen"),
        });
        all != query.starts_with("not ")
    };
    queries.trim().is_empty() || css::split(queries, b",").any(holds)
}

fn has_feature(feature: &str) -> bool {
    let (name, value) = feature.split_once(':').map_or((feature, ""), |(name, value)| (name.trim(), value.trim()));
    let pixels = css::length(value, css::DEFAULT_FONT_SIZE, css::VIEWPORT);
    match name {
        "min-width" | "min-device-width" | "min-height" => pixels.is_some_and(|least| least <= css::VIEWPORT),
        "max-width" | "max-device-width" | "max-height" => pixels.is_some_and(|most| most >= css::VIEWPORT),
        "prefers-color-scheme" => value == "light",
        "orientation" => value == "landscape",
        "-webkit-min-device-pixel-ratio" => pixels.is_some_and(|least| least <= 1.0),
        _ => false,
    }
}
