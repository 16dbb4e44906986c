//! A document's style sheets, and the rules in them that match an element.

use std::cell::Cell;
use std::collections::HashMap;

use cssparser::{Delimiter, ParseError, Parser, Token};
use selectors::SelectorList;
use selectors::matching::{
    MatchingContext, MatchingForInvalidation, MatchingMode, NeedsSelectorFlags, QuirksMode, SelectorCaches,
    matches_selector,
};
use selectors::parser::{Component, ParseRelative, Selector};

use super::css;
use super::dom::{Content, Dom, Element, NodeId};
use super::media::{self, Applies};
use super::selector::{Candidate, Pseudo, SelectorParser, Types};
use super::tokens::lower_case;

const MAX_RULES: usize = 20_000;
/// How deep blocks may nest in a sheet, and parentheses in a selector.
const MAX_NESTING: usize = 16;
/// Matching recurses once for each combinator, so a selector's size bounds the stack.
const MAX_SELECTOR_BYTES: usize = 2048;
/// Common properties that cannot hide text, by prefix. A rule that sets no others need not be matched.
const IGNORED_PROPERTIES: [&str; 10] = [
    "padding",
    "border",
    "outline",
    "font-family",
    "font-weight",
    "text-align",
    "table-layout",
    "mso-table",
    "-ms-",
    "-webkit-text-size",
];

/// The steps that styling may still take, so that no style sheet can make it slow.
pub struct Budget(Cell<usize>);

impl Budget {
    /// Takes `steps` from the budget, and returns whether any are left.
    pub fn spend(&self, steps: usize) -> bool {
        self.0.set(self.0.get().saturating_sub(steps));
        self.0.get() > 0
    }

    pub fn left(&self) -> usize {
        self.0.get()
    }

    fn exhaust(&self) {
        self.0.set(0);
    }
}

pub struct Sheet {
    rules: Vec<Rule>,
    /// The declarations of the rules, normalised.
    blocks: Vec<String>,
    /// Indexes of `rules` by a tag name, id or class that the selector requires, or by "" if it requires none.
    by_key: HashMap<String, Vec<usize>>,
    pub budget: Budget,
    /// Some rule that only may apply declares a variable.
    pub has_doubtful_variables: bool,
}

struct Rule {
    selector: Selector<Types>,
    selector_bytes: usize,
    block: usize,
    applies: Applies,
}

/// The declarations of a rule that matches an element.
pub struct Match<'a> {
    pub block: &'a str,
    pub applies: Applies,
}

/// What the enclosing rules say about the declarations in a block.
#[derive(Clone)]
struct Scope {
    selectors: Option<SelectorList<Types>>,
    /// The size of the longest selector, with each `&` written out.
    selector_bytes: usize,
    applies: Applies,
    nesting: usize,
}

impl Sheet {
    /// Reads every `<style>` element of `dom`. A sheet that is past a limit spends the whole budget.
    pub fn parse(dom: &Dom, max_steps: usize) -> Self {
        let budget = Budget(Cell::new(max_steps));
        let mut sheet = Self {
            rules: Vec::new(),
            blocks: Vec::new(),
            by_key: HashMap::new(),
            budget,
            has_doubtful_variables: false,
        };
        for node in dom.nodes() {
            if let Some(style) = node.element().filter(|element| element.name() == "style")
                && let Some(Content::Text(text)) = node.first_child.map(|child| &dom[child].content)
                && let applies = media::applies(style.attribute("media").unwrap_or_default())
                && applies != Applies::No
            {
                let scope = Scope { selectors: None, selector_bytes: 0, applies, nesting: 0 };
                sheet.read_block(&mut Parser::new(text), &scope);
            }
        }
        sheet
    }

    /// Reads the declarations and rules of a sheet, or of the block that `input` is in.
    fn read_block(&mut self, input: &mut Parser, scope: &Scope) {
        let mut declarations = String::new();
        while self.budget.spend(1) {
            let text = text_before_block_or_semicolon(input);
            let opens_block = input.next().ok().map(|token| *token == Token::CurlyBracketBlock);
            if opens_block == Some(true) {
                self.add_rules(scope, std::mem::take(&mut declarations));
                if let Some(inner) = self.enter(scope, text) {
                    let _ = input.parse_nested_block(|block| {
                        self.read_block(block, &inner);
                        Ok::<_, ParseError<()>>(())
                    });
                }
                continue;
            }
            if !IGNORED_PROPERTIES.iter().any(|prefix| text.starts_with(prefix)) {
                declarations.extend([text, ";"]);
            }
            if opens_block.is_none() {
                break;
            }
        }
        self.add_rules(scope, declarations);
    }

    /// The scope inside the block that follows `prelude`. `None` if the block styles nothing on a screen.
    fn enter(&self, outer: &Scope, prelude: &str) -> Option<Scope> {
        if outer.nesting == MAX_NESTING {
            self.budget.exhaust();
            return None;
        }
        let mut scope = Scope { nesting: outer.nesting + 1, ..outer.clone() };
        let mut input = Parser::new(prelude);
        // Old mail wraps its sheets in `<!--` and `-->`.
        let mut start = input.position();
        let mut first = input.next().ok()?.clone();
        while matches!(first, Token::CDO | Token::CDC) {
            start = input.position();
            first = input.next().ok()?.clone();
        }
        let prelude = &prelude[start.byte_index()..];
        let applies = match first {
            Token::AtKeyword(name) => match name.to_ascii_lowercase().as_str() {
                "media" => media::applies(text_before_block_or_semicolon(&mut input)),
                "supports" | "layer" | "container" | "-moz-document" => Applies::Maybe,
                "scope" => self
                    .select(&mut scope, &scope_root(text_before_block_or_semicolon(&mut input)))?
                    .min(Applies::Maybe),
                _ => Applies::No,
            },
            _ => self.select(&mut scope, &prelude.replace(":scope", "&"))?,
        };
        scope.applies = scope.applies.min(applies);
        (scope.applies != Applies::No).then_some(scope)
    }

    /// Narrows `scope` to the selectors in `text`. `None` if they are invalid.
    fn select(&self, scope: &mut Scope, text: &str) -> Option<Applies> {
        let outer_bytes = scope.selector_bytes * scope.selectors.as_ref().map_or(0, SelectorList::len);
        let plain = css::normalise(text);
        let sizes = css::split(&plain, b",").map(|one| one.len() + outer_bytes * one.matches('&').count().max(1));
        scope.selector_bytes = sizes.max()?;
        if scope.selector_bytes > MAX_SELECTOR_BYTES || css::nesting(&plain) > MAX_NESTING {
            self.budget.exhaust();
            return None;
        }
        let parser = SelectorParser::default();
        let relative = if scope.selectors.is_some() { ParseRelative::ForNesting } else { ParseRelative::No };
        let own = SelectorList::parse(&parser, &mut Parser::new(text), relative).ok()?;
        scope.selectors =
            Some(scope.selectors.as_ref().map_or(own.clone(), |outer| own.replace_parent_selector(outer)));
        Some(if parser.saw_unknown.get() { Applies::Maybe } else { Applies::Yes })
    }

    fn add_rules(&mut self, scope: &Scope, declarations: String) {
        let Some(selectors) = scope.selectors.as_ref().filter(|_| declarations.contains(':')) else { return };
        if self.rules.len() + selectors.len() > MAX_RULES {
            return self.budget.exhaust();
        }
        for selector in selectors.slice().iter().filter(|selector| selector.pseudo_element() != Some(&Pseudo::Never)) {
            self.by_key.entry(key(selector)).or_default().push(self.rules.len());
            let Scope { selector_bytes, applies, .. } = *scope;
            self.rules.push(Rule { selector: selector.clone(), selector_bytes, block: self.blocks.len(), applies });
        }
        let block = css::normalise(&declarations);
        self.has_doubtful_variables |= scope.applies == Applies::Maybe && block.contains("--");
        self.blocks.push(block);
    }

    /// The rules that match an element, weakest first. The answer is complete only if some budget is left.
    pub fn matches(&self, dom: &Dom, id: NodeId, element: &Element, caches: &mut SelectorCaches) -> Vec<Match<'_>> {
        if self.rules.is_empty() {
            return Vec::new();
        }
        // Quirks mode compares classes and ids in any case, as mail without a doctype expects.
        let (flags, invalidation) = (NeedsSelectorFlags::No, MatchingForInvalidation::No);
        let mut context =
            MatchingContext::new(MatchingMode::Normal, None, caches, QuirksMode::Quirks, flags, invalidation);
        let keys = ["", element.name()].into_iter().chain(element.classes()).chain(element.attribute("id"));
        let mut matched = Vec::new();
        for &index in keys.filter_map(|key| self.by_key.get(&*lower_case(key))).flatten() {
            let rule = &self.rules[index];
            let candidate =
                Candidate { dom, id, element, budget: &self.budget, step_cost: 1 + rule.selector_bytes / 64 };
            if !self.budget.spend(candidate.step_cost) {
                break;
            }
            if matches_selector(&rule.selector, 0, None, candidate, &mut context) {
                matched.push((rule.selector.specificity(), index));
            }
        }
        matched.sort_unstable();
        matched.dedup();
        let rules = matched.into_iter().map(|(_, index)| &self.rules[index]);
        rules.map(|rule| Match { block: &self.blocks[rule.block], applies: rule.applies }).collect()
    }
}

fn text_before_block_or_semicolon<'i>(input: &mut Parser<'i>) -> &'i str {
    input.skip_whitespace();
    let start = input.position();
    let _ = input.parse_until_before(Delimiter::Semicolon | Delimiter::CurlyBracketBlock, |input| {
        while input.next().is_ok() {}
        Ok::<_, ParseError<()>>(())
    });
    input.slice_from(start)
}

/// The `.card` of `@scope (.card) to (.footer)`.
fn scope_root(prelude: &str) -> String {
    let root = prelude.trim().strip_prefix('(').and_then(|rest| Some(&rest[..css::find(rest, b")")?]));
    root.unwrap_or("*").to_owned()
}

/// A tag name, id or class that every element matching `selector` has, or "".
fn key(selector: &Selector<Types>) -> String {
    let names = selector.iter().filter_map(|component| match component {
        Component::ID(name) | Component::Class(name) => Some(name),
        Component::LocalName(name) => Some(&name.lower_name),
        _ => None,
    });
    names.last().map(|name| name.0.to_ascii_lowercase()).unwrap_or_default()
}
