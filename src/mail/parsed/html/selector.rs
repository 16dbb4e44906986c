//! Connects Servo's `selectors` crate, which parses and matches CSS selectors, to our document tree.

use std::cell::Cell;
use std::fmt;
use std::iter::successors;

use cssparser::{ParseError, ToCss};
use selectors::attr::{AttrSelectorOperation, CaseSensitivity, NamespaceConstraint};
use selectors::bloom::BloomFilter;
use selectors::matching::{ElementSelectorFlags, MatchingContext};
use selectors::parser::{NonTSPseudoClass, PseudoElement, SelectorParseErrorKind};
use selectors::{OpaqueElement, SelectorImpl};

use super::dom::{Content, Dom, Element, Node, NodeId, ROOT};
use super::sheet::Budget;

/// The types that selectors are made of.
#[derive(Debug, Clone)]
pub struct Types;

impl SelectorImpl for Types {
    type ExtraMatchingData<'a> = ();
    type AttrValue = Name;
    type Identifier = Name;
    type LocalName = Name;
    type NamespaceUrl = Name;
    type NamespacePrefix = Name;
    type BorrowedNamespaceUrl = Name;
    type BorrowedLocalName = Name;
    type NonTSPseudoClass = Pseudo;
    type PseudoElement = Pseudo;
}

#[derive(Clone, Default, PartialEq, Eq)]
pub struct Name(pub String);

impl From<&str> for Name {
    fn from(name: &str) -> Self {
        Self(name.to_owned())
    }
}

impl AsRef<str> for Name {
    fn as_ref(&self) -> &str {
        &self.0
    }
}

/// Only Bloom filters use the hash, and we use none.
impl precomputed_hash::PrecomputedHash for Name {
    fn precomputed_hash(&self) -> u32 {
        0
    }
}

/// A pseudo-class or pseudo-element, by the elements that it matches.
#[derive(Clone, PartialEq, Eq)]
pub enum Pseudo {
    Never,
    WithAttribute(&'static str),
    /// We cannot tell, so the selector matches wherever it might.
    Unknown,
}

impl PseudoElement for Pseudo {}

impl NonTSPseudoClass for Pseudo {
    fn is_active_or_hover(&self) -> bool {
        false
    }
    fn is_user_action_state(&self) -> bool {
        false
    }
}

/// The crate requires that selectors can be printed. We never print them.
macro_rules! prints_nothing {
    ($($name:ty),*) => {$(
        impl ToCss for $name {
            fn to_css<W: fmt::Write>(&self, _: &mut W) -> fmt::Result {
                Ok(())
            }
        }
    )*};
}
prints_nothing!(Name, Pseudo);

/// Implements trait methods whose answer is the same for every argument.
macro_rules! constant_methods {
    ($($name:ident($($argument:ty),*) -> $result:ty = $value:expr;)*) => {$(
        fn $name(&self $(, _: $argument)*) -> $result {
            $value
        }
    )*};
}

#[derive(Default)]
pub struct SelectorParser {
    /// A selector used something that a browser may reject, or may match differently.
    pub saw_unknown: Cell<bool>,
}

type Parsed = Result<Pseudo, ParseError<SelectorParseErrorKind>>;

impl SelectorParser {
    fn unknown<T>(&self, stand_in: T) -> T {
        self.saw_unknown.set(true);
        stand_in
    }
}

impl<'i> selectors::Parser<'i> for SelectorParser {
    type Impl = Types;
    type Error = SelectorParseErrorKind;

    constant_methods! {
        parse_nth_child_of() -> bool = true;
        parse_is_and_where() -> bool = true;
        parse_has() -> bool = true;
        parse_parent_selector() -> bool = true;
    }

    fn parse_non_ts_pseudo_class(&self, name: &str) -> Parsed {
        Ok(match name.to_ascii_lowercase().as_str() {
            "hover" | "active" | "visited" | "target" | "focus" | "focus-within" | "focus-visible" => Pseudo::Never,
            "link" | "any-link" => Pseudo::WithAttribute("href"),
            "checked" => Pseudo::WithAttribute("checked"),
            _ => self.unknown(Pseudo::Unknown),
        })
    }

    fn parse_non_ts_functional_pseudo_class(&self, _: &str, arguments: &mut cssparser::Parser<'i>, _: bool) -> Parsed {
        while arguments.next().is_ok() {}
        Ok(self.unknown(Pseudo::Unknown))
    }

    fn parse_pseudo_element(&self, name: &str) -> Parsed {
        Ok(match name.to_ascii_lowercase().as_str() {
            "before" | "after" => Pseudo::Never,
            // These style the element's own text.
            "first-line" | "details-content" => self.unknown(Pseudo::Unknown),
            _ => self.unknown(Pseudo::Never),
        })
    }

    fn namespace_for_prefix(&self, _: &Name) -> Option<Name> {
        self.unknown(Some(Name::default()))
    }
}

/// An element that is being matched. Each look at the tree is charged to `budget`, and finds nothing once it is spent.
#[derive(Clone, Copy)]
pub struct Candidate<'a> {
    pub dom: &'a Dom,
    pub id: NodeId,
    pub element: &'a Element,
    pub budget: &'a Budget,
    pub step_cost: usize,
}

impl fmt::Debug for Candidate<'_> {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        f.write_str(self.element.name())
    }
}

impl Candidate<'_> {
    /// `first`, and the nodes that repeating `step` leads to.
    fn nodes(&self, first: Option<NodeId>, step: fn(&Node) -> Option<NodeId>) -> impl Iterator<Item = NodeId> {
        successors(first, move |&id| step(&self.dom[id])).take_while(|_| self.budget.spend(self.step_cost))
    }

    fn first_element(&self, first: Option<NodeId>, step: fn(&Node) -> Option<NodeId>) -> Option<Self> {
        self.nodes(first, step).find_map(|id| Some(Self { id, element: self.dom[id].element()?, ..*self }))
    }

    fn attribute(&self, name: &str) -> Option<&str> {
        self.element.attribute(name).filter(|value| self.budget.spend(1 + value.len() / 16))
    }
}

impl selectors::Element for Candidate<'_> {
    type Impl = Types;

    constant_methods! {
        is_html_element_in_html_document() -> bool = true;
        has_namespace(&Name) -> bool = true;
        is_pseudo_element() -> bool = false;
        parent_node_is_shadow_root() -> bool = false;
        containing_shadow_host() -> Option<Self> = None;
        is_html_slot_element() -> bool = false;
        has_custom_state(&Name) -> bool = false;
        imported_part(&Name) -> Option<Name> = None;
        is_part(&Name) -> bool = false;
        is_link() -> bool = false;
        apply_selector_flags(ElementSelectorFlags) -> () = ();
        add_element_unique_hashes(&mut BloomFilter) -> bool = false;
    }

    fn opaque(&self) -> OpaqueElement {
        OpaqueElement::new(self.element)
    }
    fn parent_element(&self) -> Option<Self> {
        self.first_element(self.dom[self.id].parent, |_| None)
    }
    fn prev_sibling_element(&self) -> Option<Self> {
        self.first_element(self.dom[self.id].previous, |node| node.previous)
    }
    fn next_sibling_element(&self) -> Option<Self> {
        self.first_element(self.dom[self.id].next, |node| node.next)
    }
    fn first_element_child(&self) -> Option<Self> {
        self.first_element(self.dom[self.id].first_child, |node| node.next)
    }
    fn pseudo_element_originating_element(&self) -> Option<Self> {
        Some(*self)
    }
    fn is_root(&self) -> bool {
        self.dom[self.id].parent == Some(ROOT)
    }
    fn is_empty(&self) -> bool {
        let mut children = self.nodes(self.dom[self.id].first_child, |node| node.next);
        !children.any(|id| matches!(self.dom[id].content, Content::Element(_) | Content::Text(_)))
    }
    fn has_local_name(&self, name: &Name) -> bool {
        self.element.name().eq_ignore_ascii_case(&name.0)
    }
    fn is_same_type(&self, other: &Self) -> bool {
        self.element.name() == other.element.name()
    }
    fn has_id(&self, id: &Name, case: CaseSensitivity) -> bool {
        self.attribute("id").is_some_and(|own| case.eq(own.as_bytes(), id.0.as_bytes()))
    }
    fn has_class(&self, class: &Name, case: CaseSensitivity) -> bool {
        let mut classes = self.attribute("class").unwrap_or_default().split_ascii_whitespace();
        classes.any(|own| case.eq(own.as_bytes(), class.0.as_bytes()))
    }
    fn attr_matches(&self, _: &NamespaceConstraint<&Name>, name: &Name, test: &AttrSelectorOperation<&Name>) -> bool {
        self.attribute(&name.0).is_some_and(|value| test.eval_str(value))
    }
    fn match_non_ts_pseudo_class(&self, pseudo: &Pseudo, context: &mut MatchingContext<Types>) -> bool {
        match pseudo {
            Pseudo::Never => false,
            Pseudo::WithAttribute(name) => self.attribute(name).is_some(),
            Pseudo::Unknown => !context.in_negation(),
        }
    }
    fn match_pseudo_element(&self, pseudo: &Pseudo, _: &mut MatchingContext<Types>) -> bool {
        *pseudo == Pseudo::Unknown
    }
}
