//! CSS selectors. One that depends on something we cannot know, such as `:hover`, is not parsed.

use std::cell::Cell;
use std::iter::successors;

use super::css;
use super::dom::{Dom, Element, NodeId};

const MAX_BYTES: usize = 512;
/// Of `:not(:is(...))`.
const MAX_NESTING: usize = 4;

/// Steps from left to right, each with the combinator that leads to it.
pub struct Selector<'a>(Vec<(u8, Vec<Test<'a>>)>);

enum Test<'a> {
    Name(&'a str),
    Id(&'a str),
    Class(&'a str),
    Attribute {
        name: &'a str,
        operator: Option<char>,
        value: &'a str,
    },
    /// The element is at `step * n + offset` among its siblings.
    Position {
        step: i64,
        offset: i64,
        from_end: bool,
        of_type: bool,
    },
    AnyOf {
        selectors: Vec<Selector<'a>>,
        negated: bool,
    },
}

/// The steps that matching may still take, so that no style sheet can make it slow.
pub struct Budget(pub Cell<usize>);

impl Budget {
    pub fn spend(&self, steps: usize) -> bool {
        self.0.set(self.0.get().saturating_sub(steps));
        self.0.get() > 0
    }
}

impl<'a> Selector<'a> {
    pub fn parse(text: &'a str) -> Option<Self> {
        Self::nested(text, 0).filter(|selector| !selector.0.is_empty())
    }

    fn nested(mut text: &'a str, nesting: usize) -> Option<Self> {
        if text.len() > MAX_BYTES || nesting > MAX_NESTING {
            return None;
        }
        let mut steps = Vec::new();
        while !text.is_empty() {
            let rest = text.trim_start_matches([' ', '\t', '\r', '\n', '>', '+', '~']);
            let combinator = text[..text.len() - rest.len()].trim().bytes().next().unwrap_or(b' ');
            let compound;
            (compound, text) = rest.split_at(css::find(rest, b" \t\r\n>+~").unwrap_or(rest.len()));
            steps.push((combinator, tests(compound, nesting)?));
        }
        Some(Self(steps))
    }

    /// A name, id or class that every matching element has.
    pub fn key(&self) -> Option<&'a str> {
        self.0.last()?.1.iter().rev().find_map(|test| match test {
            Test::Name(key) | Test::Id(key) | Test::Class(key) => Some(*key),
            _ => None,
        })
    }

    pub fn specificity(&self) -> u32 {
        let weight = |test: &Test<'a>| match test {
            Test::Id(_) => 1 << 20,
            Test::Name(_) => 1,
            Test::AnyOf { selectors, .. } => selectors.iter().map(Self::specificity).max().unwrap_or(0),
            _ => 1 << 10,
        };
        self.0.iter().flat_map(|(_, tests)| tests).map(weight).sum()
    }

    pub fn matches(&self, dom: &Dom, id: NodeId, budget: &Budget) -> bool {
        Matcher { dom, budget }.steps(&self.0, id)
    }
}

fn tests(mut compound: &str, nesting: usize) -> Option<Vec<Test<'_>>> {
    let mut tests = Vec::new();
    compound = compound.strip_prefix('*').unwrap_or(compound);
    while let Some(first) = compound.chars().next() {
        let rest = compound.strip_prefix(['.', '#', ':', '[']).unwrap_or(compound);
        let end = if first == '[' { css::find(rest, b"]")? } else { css::find(rest, b".#:[").unwrap_or(rest.len()) };
        let text = Some(&rest[..end]).filter(|text| !text.is_empty())?;
        compound = &rest[end + usize::from(first == '[')..];
        tests.push(match first {
            '.' => Test::Class(text),
            '#' => Test::Id(text),
            ':' => pseudo_class(text, nesting)?,
            '[' => {
                let (left, value) = text.split_once('=').map_or((text, None), |(left, value)| (left, Some(value)));
                let name = left.trim_end_matches(['~', '|', '^', '$', '*']);
                let operator = value.map(|_| left[name.len()..].chars().next().unwrap_or('='));
                let value = value.and_then(|value| css::words(value).next()).unwrap_or_default();
                Test::Attribute { name: name.trim(), operator, value: value.trim_matches(['"', '\'']) }
            }
            _ => Test::Name(text),
        });
    }
    Some(tests)
}

fn pseudo_class(text: &str, nesting: usize) -> Option<Test<'_>> {
    let (name, argument) = css::function(text).unwrap_or((text, "1"));
    Some(match name {
        "root" => Test::Name("html"),
        "link" | "any-link" => Test::Attribute { name: "href", operator: None, value: "" },
        "not" | "is" | "where" => {
            let selectors = css::split(argument, b",").map(|inner| Selector::nested(inner, nesting + 1));
            Test::AnyOf { selectors: selectors.collect::<Option<_>>()?, negated: name == "not" }
        }
        "first-child" | "last-child" | "nth-child" | "nth-last-child" | "first-of-type" | "last-of-type"
        | "nth-of-type" | "nth-last-of-type" => {
            let formula = argument.replace(' ', "").replace("odd", "2n+1").replace("even", "2n");
            let (step, offset) = formula.split_once('n').unwrap_or(("0", &formula));
            let number = |text: &str, absent| match text {
                "" | "+" => Some(absent),
                "-" => Some(-1),
                _ => text.parse::<i32>().ok().map(i64::from),
            };
            let (from_end, of_type) = (name.contains("last"), name.ends_with("type"));
            Test::Position { step: number(step, 1)?, offset: number(offset, 0)?, from_end, of_type }
        }
        _ => return None,
    })
}

struct Matcher<'a> {
    dom: &'a Dom,
    budget: &'a Budget,
}

impl Matcher<'_> {
    fn steps(&self, steps: &[(u8, Vec<Test>)], id: NodeId) -> bool {
        let Some(((combinator, tests), earlier)) = steps.split_last() else { return true };
        let Some(element) = self.dom[id].element() else { return false };
        if !self.budget.spend(1) || !tests.iter().all(|test| self.test(test, id, element)) {
            return false;
        }
        let reach = if matches!(combinator, b'>' | b'+') { 1 } else { usize::MAX };
        let holds = |other| self.steps(earlier, other);
        match combinator {
            _ if earlier.is_empty() => true,
            b'+' | b'~' => self.siblings(id, false).take(reach).any(holds),
            _ => self.along(id, |id| self.dom[id].parent).take(reach).any(holds),
        }
    }

    fn test(&self, test: &Test, id: NodeId, element: &Element) -> bool {
        let attribute = |name| element.attribute(name).filter(|value| self.budget.spend(1 + value.len() / 16));
        let is_named = |actual: &str, wanted: &str| actual.chars().map(css::name_char).eq(wanted.chars());
        match *test {
            Test::Name(name) => element.name() == name,
            Test::Id(wanted) => attribute("id").is_some_and(|actual| is_named(actual, wanted)),
            Test::Class(wanted) => {
                attribute("class").is_some() && element.classes().any(|class| is_named(class, wanted))
            }
            Test::Attribute { name, operator, value } => {
                attribute(name).map(str::to_ascii_lowercase).is_some_and(|actual| match operator {
                    None => true,
                    Some('~') => actual.split_ascii_whitespace().any(|word| word == value),
                    Some('^' | '|') => actual.starts_with(value),
                    Some('$') => actual.ends_with(value),
                    Some('*') => actual.contains(value),
                    Some(_) => actual == value,
                })
            }
            Test::Position { step, offset, from_end, of_type } => {
                let counts = |&other: &NodeId| {
                    !of_type || self.dom[other].element().is_some_and(|other| other.name() == element.name())
                };
                let enough = if step == 0 { offset.max(0) as usize } else { usize::MAX };
                let distance = self.siblings(id, from_end).filter(counts).take(enough).count() as i64 + 1 - offset;
                if step == 0 { distance == 0 } else { distance % step == 0 && distance / step >= 0 }
            }
            Test::AnyOf { ref selectors, negated } => selectors.iter().any(|inner| self.steps(&inner.0, id)) != negated,
        }
    }

    fn siblings(&self, id: NodeId, following: bool) -> impl Iterator<Item = NodeId> {
        self.along(id, move |id| if following { self.dom[id].next } else { self.dom[id].previous })
    }

    /// The elements that repeating `step` leads to.
    fn along(&self, id: NodeId, step: impl Fn(NodeId) -> Option<NodeId>) -> impl Iterator<Item = NodeId> {
        let nodes = successors(step(id), move |&id| step(id)).take_while(|_| self.budget.spend(1));
        nodes.filter(|&id| self.dom[id].element().is_some())
    }
}
