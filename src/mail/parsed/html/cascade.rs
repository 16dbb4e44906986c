//! Works out each element's style from the sheets, its `style` attribute and the variables that it inherits.

use std::borrow::Cow;
use std::iter::successors;
use std::mem::swap;

use selectors::matching::SelectorCaches;

use super::css::{self, Declaration};
use super::dom::{Content, Dom, Element, NodeId};
use super::media::Applies;
use super::sheet::{Match, Sheet};
use super::style::Style;

const MAX_DECLARATIONS: usize = 4096;
/// How many `var()` one value may expand, those inside variables included.
const MAX_SUBSTITUTIONS: usize = 32;
/// Stands for a value that we could not work out. Like any function that we do not know, it hides text.
const UNKNOWN_VALUE: &str = "unknown(())";

pub struct Cascade<'a> {
    dom: &'a Dom,
    sheet: &'a Sheet,
    caches: SelectorCaches,
    /// The custom properties of the open elements, outermost first.
    variables: Vec<Variable>,
    /// The same without the rules that only may apply. Used only if such a rule declares a variable.
    certain_variables: Vec<Variable>,
}

struct Variable {
    /// The depth of the element that declared it.
    depth: usize,
    name: String,
    value: String,
}

#[derive(Clone, Copy)]
pub struct Computed {
    pub style: Style,
    /// The element's style makes it a block, whatever its tag.
    pub is_block: bool,
}

impl<'a> Cascade<'a> {
    pub fn new(dom: &'a Dom, sheet: &'a Sheet) -> Self {
        Self { dom, sheet, caches: SelectorCaches::default(), variables: Vec::new(), certain_variables: Vec::new() }
    }

    /// The style of an element with `depth` ancestors, or `None` once styling has cost too much.
    /// Call it for elements in document order.
    ///
    /// A rule that only may apply can hide the element, but cannot reveal it.
    pub fn compute(&mut self, id: NodeId, element: &Element, parent: &Style, depth: usize) -> Option<Computed> {
        if parent.is_removed {
            return Some(Computed { style: *parent, is_block: false });
        }
        let inline = element.attribute("style").map(css::normalise).unwrap_or_default();
        let matches: Vec<Match<'a>> = self.sheet.matches(self.dom, id, element, &mut self.caches);
        let blocks = |applies| matches.iter().filter(move |rule| rule.applies == applies).map(|rule| rule.block);
        let mut by_certain_variables = None;
        if self.sheet.has_doubtful_variables {
            swap(&mut self.variables, &mut self.certain_variables);
            let computed = self.apply(id, element, parent, depth, blocks(Applies::Yes), &inline);
            swap(&mut self.variables, &mut self.certain_variables);
            by_certain_variables = Some(computed?);
        }
        let mut apply = |doubtful: &[&'a str]| {
            let blocks = blocks(Applies::Yes).chain(doubtful.iter().copied());
            self.apply(id, element, parent, depth, blocks, &inline)
        };
        // The doubtful rules are tried one by one, and then all together.
        let doubtful: Vec<_> = blocks(Applies::Maybe).collect();
        let certain = apply(&[])?;
        let hides =
            |other: &Computed| other.style.is_removed || (certain.style.shows_text() && !other.style.shows_text());
        for tried in doubtful.chunks(1).chain((doubtful.len() > 1).then_some(&doubtful[..])) {
            let computed = apply(tried)?;
            if hides(&computed) {
                return Some(computed);
            }
        }
        Some(by_certain_variables.filter(hides).unwrap_or(certain))
    }

    /// Applies the declarations in `blocks`, weakest first, and then those in `inline`.
    fn apply(
        &mut self,
        id: NodeId,
        element: &Element,
        parent: &Style,
        depth: usize,
        blocks: impl Iterator<Item = &'a str>,
        inline: &str,
    ) -> Option<Computed> {
        let budget = &self.sheet.budget;
        let blocks =
            blocks.map(|block| -> &str { block }).chain([inline]).take_while(|block| budget.spend(block.len() / 2));
        let mut declarations: Vec<_> = blocks.flat_map(css::declarations).take(MAX_DECLARATIONS).collect();
        declarations.sort_by_key(|declaration| declaration.is_important);
        self.declare_variables(&declarations, depth);
        let ordinary = declarations.iter().filter(|declaration| !declaration.property.starts_with("--"));
        let declared = ordinary.map(|declaration| (declaration.property, self.substitute(declaration.value)));
        let (mut style, own) = parent.child(element, declared);
        style.is_removed |= is_never_drawn(element) || (own.hides_in_outlook && !self.has_outlook_version(id, element));
        (declarations.len() < MAX_DECLARATIONS && budget.spend(0)).then_some(Computed { style, is_block: own.is_block })
    }

    fn declare_variables(&mut self, declarations: &[Declaration], depth: usize) {
        while self.variables.pop_if(|variable| variable.depth >= depth).is_some() {}
        for Declaration { property, value, .. } in declarations.iter().filter(|one| one.property.starts_with("--")) {
            self.variables.push(Variable { depth, name: (*property).to_owned(), value: (*value).to_owned() });
        }
    }

    /// `value` with each `var()` replaced by the variable's value or by its fallback.
    fn substitute<'v>(&self, value: &'v str) -> Cow<'v, str> {
        let mut value = Cow::from(value);
        for _ in 0..MAX_SUBSTITUTIONS {
            let Some((before, rest)) = value.contains('(').then(|| value.split_once("var(")).flatten() else {
                return value;
            };
            let (arguments, after) = rest.split_at(css::find(rest, b")").unwrap_or(rest.len()));
            let (name, fallback) = arguments.split_once(',').unwrap_or((arguments, ""));
            let declared = self.variables.iter().rfind(|variable| variable.name == name.trim());
            let declared = declared.map(|variable| variable.value.as_str()).filter(|value| *value != "initial");
            value = [before, declared.unwrap_or(fallback.trim()), after.get(1..).unwrap_or_default()].concat().into();
            if !self.sheet.budget.spend(value.len() + self.variables.len() / 4) {
                break;
            }
        }
        UNKNOWN_VALUE.into()
    }

    /// A button is often written twice: in a comment for Outlook, and hidden from Outlook for everyone else.
    fn has_outlook_version(&self, id: NodeId, element: &Element) -> bool {
        let before = successors(self.dom[id].previous, |&id| self.dom[id].previous).take(3);
        let mut contents =
            before.map(|id| &self.dom[id].content).take_while(|content| !matches!(content, Content::Element(_)));
        element.name() == "a" || contents.any(|content| matches!(content, Content::Conditional))
    }
}

/// Whether browsers never show the element's content.
fn is_never_drawn(element: &Element) -> bool {
    matches!(element.name(), "template" | "iframe" | "noembed" | "noframes" | "datalist" | "video" | "audio" | "canvas")
}
