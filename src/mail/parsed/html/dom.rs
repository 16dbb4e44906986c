//! The tree that a browser would build, in time and memory bounded by the length of the HTML.

use std::borrow::Cow;
use std::cell::{Cell, Ref, RefCell};
use std::collections::HashSet;
use std::ops::Index;

use html5ever::tendril::StrTendril;
use html5ever::tokenizer::{Tag, TagKind, Token, TokenSink, TokenSinkResult};
use html5ever::tree_builder::{ElementFlags, NodeOrText, QuirksMode, TreeBuilder, TreeBuilderOpts, TreeSink};
use html5ever::{Attribute, QualName};

use super::tokens::Tokens;

/// Deeper than this, tags without attributes are flattened. Those with attributes may hide text, so they are kept.
const FLAT_DEPTH: u32 = 256;
const MAX_DEPTH: u32 = 512;
const MAX_NODES: usize = 500_000;
/// The most distinct tag and attribute names. They are interned in a fixed-size table, which slows as it fills.
const MAX_NAMES: usize = 2000;

pub type NodeId = u32;
pub const ROOT: NodeId = 0;

pub struct Dom {
    nodes: Vec<Node>,
    /// False if a limit flattened or cut the document.
    pub is_complete: bool,
    /// The steps that building the tree took.
    pub work: usize,
}

pub struct Node {
    pub content: Content,
    pub parent: Option<NodeId>,
    pub previous: Option<NodeId>,
    pub next: Option<NodeId>,
    pub first_child: Option<NodeId>,
    last_child: Option<NodeId>,
    depth: u32,
}

pub enum Content {
    Element(Element),
    Text(StrTendril),
    /// A comment like `<!--[if mso]>`, which holds markup for Outlook alone.
    Conditional,
    Nothing,
}

pub struct Element {
    name: QualName,
    attributes: Vec<Attribute>,
}

impl Element {
    pub fn name(&self) -> &str {
        &self.name.local
    }

    pub fn attributes(&self) -> impl Iterator<Item = (&str, &str)> {
        self.attributes.iter().map(|attribute| (&*attribute.name.local, &*attribute.value))
    }

    pub fn attribute(&self, name: &str) -> Option<&str> {
        self.attributes().find(|(other, _)| *other == name).map(|(_, value)| value)
    }

    pub fn classes(&self) -> impl Iterator<Item = &str> {
        self.attribute("class").unwrap_or_default().split_ascii_whitespace()
    }
}

impl Node {
    pub fn element(&self) -> Option<&Element> {
        if let Content::Element(element) = &self.content { Some(element) } else { None }
    }
}

impl Index<NodeId> for Dom {
    type Output = Node;

    fn index(&self, id: NodeId) -> &Node {
        &self.nodes[id as usize]
    }
}

impl Dom {
    pub fn parse(html: &str, max_work: usize) -> Self {
        let tags = memchr::memchr_iter(b'<', html.as_bytes()).count();
        let sink = Sink { nodes: Vec::with_capacity(tags.min(MAX_NODES)).into(), ..Sink::default() };
        sink.create(Content::Nothing);
        let builder =
            TreeBuilder::new(sink, TreeBuilderOpts { scripting_enabled: false, ..TreeBuilderOpts::default() });
        let sink = &builder.sink;
        let mut names = HashSet::new();
        let (mut tokens, mut flattened, mut is_complete) = (Tokens(html), Vec::new(), true);
        while let Some(mut token) = tokens.next() {
            let is_large = sink.nodes.borrow().len() > MAX_NODES || names.len() > MAX_NAMES;
            if is_large || sink.depth.get() > MAX_DEPTH || sink.work.get() > max_work {
                is_complete = false;
                break;
            }
            let mut name = None;
            if let Token::TagToken(tag) = &token {
                name = Some(tag.name.clone());
                let used = tag.attrs.iter().map(|attribute| &attribute.name.local).chain([&tag.name]);
                names.extend(used.filter(|name| name.is_dynamic()).cloned());
                if sink.depth.get() >= FLAT_DEPTH && can_flatten(tag) {
                    flattened.push(tag.name.clone());
                    is_complete = false;
                    token = Token::CharacterTokens(" ".into());
                } else if tag.kind == TagKind::EndTag && flattened.pop_if(|open| *open == tag.name).is_some() {
                    token = Token::CharacterTokens(" ".into());
                } else {
                    // For each tag the builder searches the open elements, and compares their attributes.
                    sink.spend(sink.depth.get() as usize * (1 + tag.attrs.len()));
                }
            }
            let raw_text = match (builder.process_token(token, 0), name) {
                (TokenSinkResult::RawData(_), Some(name)) => tokens.raw_text(&name),
                (TokenSinkResult::Plaintext, _) => std::mem::take(&mut tokens.0),
                _ => continue,
            };
            let _ = builder.process_token(Token::CharacterTokens(raw_text.into()), 0);
        }
        let _ = builder.process_token(Token::EOFToken, 0);
        Self { nodes: sink.nodes.take(), is_complete, work: sink.work.get() }
    }

    /// All nodes in the order of their creation, including any that the builder left out of the tree.
    pub fn nodes(&self) -> &[Node] {
        &self.nodes
    }
}

fn can_flatten(tag: &Tag) -> bool {
    let is_special =
        matches!(&*tag.name, "br" | "style" | "script" | "title" | "template" | "iframe" | "noembed" | "noframes");
    tag.kind == TagKind::StartTag && tag.attrs.is_empty() && !is_special
}

#[derive(Default)]
struct Sink {
    nodes: RefCell<Vec<Node>>,
    /// The depth of the node that was inserted last.
    depth: Cell<u32>,
    work: Cell<usize>,
}

impl Sink {
    fn spend(&self, work: usize) {
        self.work.set(self.work.get() + work);
    }

    fn create(&self, content: Content) -> NodeId {
        let mut nodes = self.nodes.borrow_mut();
        nodes.push(Node {
            content,
            parent: None,
            previous: None,
            next: None,
            first_child: None,
            last_child: None,
            depth: 0,
        });
        (nodes.len() - 1) as NodeId
    }

    fn node(&self, id: NodeId) -> Ref<'_, Node> {
        Ref::map(self.nodes.borrow(), |nodes| &nodes[id as usize])
    }

    /// Makes `next` follow `previous` among the children of `parent`. `None` is the edge of the list.
    fn link(&self, parent: NodeId, previous: Option<NodeId>, next: Option<NodeId>) {
        let mut nodes = self.nodes.borrow_mut();
        match previous {
            Some(previous) => nodes[previous as usize].next = next,
            None => nodes[parent as usize].first_child = next,
        }
        match next {
            Some(next) => nodes[next as usize].previous = previous,
            None => nodes[parent as usize].last_child = previous,
        }
    }

    fn insert(&self, parent: NodeId, child: NodeOrText<NodeId>, before: Option<NodeId>) {
        let depth = self.node(parent).depth + 1;
        let previous = || before.map_or(self.node(parent).last_child, |next| self.node(next).previous);
        self.depth.set(depth);
        let child = match child {
            NodeOrText::AppendNode(child) => child,
            NodeOrText::AppendText(text) => {
                if let Some(previous) = previous()
                    && let Content::Text(earlier) = &mut self.nodes.borrow_mut()[previous as usize].content
                {
                    return earlier.push_tendril(&text);
                }
                self.create(Content::Text(text))
            }
        };
        self.remove_from_parent(&child);
        self.link(parent, previous(), Some(child));
        self.link(parent, Some(child), before);
        let node = &mut self.nodes.borrow_mut()[child as usize];
        (node.parent, node.depth) = (Some(parent), depth);
    }
}

impl TreeSink for Sink {
    type Handle = NodeId;
    type Output = ();
    type ElemName<'a> = Ref<'a, QualName>;

    fn get_document(&self) -> NodeId {
        ROOT
    }

    fn elem_name<'a>(&'a self, id: &'a NodeId) -> Ref<'a, QualName> {
        Ref::map(self.node(*id), |node| &node.element().expect("the builder asks only about elements").name)
    }

    fn create_element(&self, name: QualName, attributes: Vec<Attribute>, _: ElementFlags) -> NodeId {
        // The builder copies an unclosed `<a>` or `<font>` into every later paragraph, attributes and all.
        // An image is never copied, and may hold megabytes of data.
        let copied = attributes.iter().filter(|_| &*name.local != "img");
        self.spend(16 + copied.map(|attribute| 32 + attribute.value.len()).sum::<usize>());
        self.create(Content::Element(Element { name, attributes }))
    }

    fn create_comment(&self, start: StrTendril) -> NodeId {
        self.create(if start.contains('[') { Content::Conditional } else { Content::Nothing })
    }

    fn create_pi(&self, _: StrTendril, _: StrTendril) -> NodeId {
        self.create(Content::Nothing)
    }

    fn append(&self, parent: &NodeId, child: NodeOrText<NodeId>) {
        self.insert(*parent, child, None);
    }

    fn append_before_sibling(&self, sibling: &NodeId, child: NodeOrText<NodeId>) {
        self.append_based_on_parent_node(sibling, &ROOT, child);
    }

    fn append_based_on_parent_node(&self, sibling: &NodeId, fallback: &NodeId, child: NodeOrText<NodeId>) {
        let parent = self.node(*sibling).parent;
        self.insert(parent.unwrap_or(*fallback), child, parent.and(Some(*sibling)));
    }

    fn add_attrs_if_missing(&self, id: &NodeId, mut attributes: Vec<Attribute>) {
        if let Content::Element(element) = &mut self.nodes.borrow_mut()[*id as usize].content {
            self.spend(element.attributes.len() * attributes.len());
            attributes.retain(|attribute| element.attribute(&attribute.name.local).is_none());
            element.attributes.append(&mut attributes);
        }
    }

    fn remove_from_parent(&self, id: &NodeId) {
        let Node { parent: Some(parent), previous, next, .. } = *self.node(*id) else { return };
        self.link(parent, previous, next);
        self.nodes.borrow_mut()[*id as usize].parent = None;
    }

    fn reparent_children(&self, from: &NodeId, to: &NodeId) {
        for child in std::iter::from_fn(|| self.node(*from).first_child) {
            self.spend(1);
            self.append(to, NodeOrText::AppendNode(child));
        }
    }

    fn get_template_contents(&self, template: &NodeId) -> NodeId {
        *template
    }

    fn same_node(&self, a: &NodeId, b: &NodeId) -> bool {
        a == b
    }

    fn finish(self) {}
    fn parse_error(&self, _: Cow<'static, str>) {}
    fn append_doctype_to_document(&self, _: StrTendril, _: StrTendril, _: StrTendril) {}
    fn set_quirks_mode(&self, _: QuirksMode) {}
}
