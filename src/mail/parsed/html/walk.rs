//! Visits what a person would see of a document, in reading order.

use std::collections::HashMap;
use std::iter::successors;

use super::css;
use super::dom::{Content, Dom, Element, NodeId, ROOT};
use super::sheet::{self, Sheet};
use super::style::Style;
use crate::mail::parsed::{Findings, Flaw, invisible};
use crate::mail::plain::head;

/// The steps that the HTML of one message may take, in all and for each byte.
const MAX_WORK: usize = 40_000_000;
const WORK_PER_BYTE: usize = 128;
const MAX_DECLARATIONS: usize = 4096;
const MAX_ALT_CHARS: usize = 150;
const MAX_VARIABLE_CHARS: usize = 128;

/// An element comes with whether its style makes it a block.
pub enum Seen<'a> {
    Open(&'a Element, bool),
    Close(&'a Element, bool),
    Text { text: &'a str, style: &'a Style },
}

pub fn visible(html: &str, findings: &mut Findings, visit: impl FnMut(Seen)) {
    // Half for the tree, and half for its styles.
    let allowance = (WORK_PER_BYTE * (html.len() + 4096)).min(MAX_WORK.saturating_sub(findings.html_work)) / 2;
    let dom = Dom::parse(html, allowance);
    if !dom.is_complete {
        findings.note(Flaw::ComplexHtml);
    }
    let sources = sheet::sources(&dom);
    let mut cascade = Cascade { dom: &dom, sheet: Sheet::parse(&sources, allowance), variables: HashMap::new() };
    walk(&mut cascade, findings, visit);
    findings.html_work += dom.work + allowance - cascade.sheet.steps_left();
}

fn walk(cascade: &mut Cascade, findings: &mut Findings, mut visit: impl FnMut(Seen)) {
    let dom = cascade.dom;
    let mut open: Vec<(NodeId, &Element, Style, bool)> = Vec::new();
    let mut next = dom[ROOT].first_child;
    loop {
        let Some(id) = next else {
            let Some((id, element, style, is_block)) = open.pop() else { return };
            if style.is_drawn(element) {
                visit(Seen::Close(element, is_block));
            }
            next = dom[id].next;
            continue;
        };
        let parent = open.last().map_or(&Style::PAGE, |(_, _, style, _)| style);
        next = dom[id].next;
        match &dom[id].content {
            Content::Text(text) if parent.shows_text() => {
                let text = invisible::strip(text, findings);
                findings.has_words |= !text.trim().is_empty();
                visit(Seen::Text { text: &text, style: parent });
            }
            Content::Text(text) => {
                findings.hidden_text |= text.contains(char::is_alphanumeric);
                // It still keeps its neighbours apart.
                if !parent.is_gone && text.contains(char::is_whitespace) {
                    visit(Seen::Text { text: " ", style: &Style::PAGE });
                }
            }
            Content::Element(element) if !is_apparatus(element) => {
                // Without its style we cannot tell what is hidden, so the rest is not shown.
                let Some((style, is_block)) = cascade.style(id, element, parent) else {
                    return findings.note(Flaw::ComplexHtml);
                };
                if style.is_drawn(element) {
                    visit(Seen::Open(element, is_block));
                }
                if let Some(alt) = description(element).filter(|_| style.is_drawn(element)) {
                    visit(Seen::Text { text: &format!("[{}]", invisible::line(alt, findings)), style: &Style::PAGE });
                }
                open.push((id, element, style, is_block));
                next = dom[id].first_child;
            }
            _ => {}
        }
    }
}

/// Elements whose content is not meant for the reader.
fn is_apparatus(element: &Element) -> bool {
    matches!(element.name(), "head" | "title" | "style" | "script" | "xml" | "desc" | "metadata" | "defs" | "rp")
}

/// Elements whose content browsers keep back.
fn is_never_drawn(element: &Element) -> bool {
    matches!(element.name(), "template" | "iframe" | "noembed" | "noframes" | "datalist" | "video" | "audio" | "canvas")
}

/// The text that stands in for a remote image. One that came with the message is drawn instead.
fn description(element: &Element) -> Option<&str> {
    let alt = element.attribute("alt").filter(|alt| element.name() == "img" && alt.contains(char::is_alphanumeric))?;
    let source = element.attribute("src").unwrap_or_default();
    (!source.starts_with("cid:") && !source.starts_with("data:")).then(|| head(alt, MAX_ALT_CHARS))
}

struct Cascade<'a> {
    dom: &'a Dom,
    sheet: Sheet<'a>,
    /// Custom properties, each with the value that it was last given.
    variables: HashMap<String, String>,
}

impl Cascade<'_> {
    /// The element's style, and whether that makes it a block.
    fn style(&mut self, id: NodeId, element: &Element, parent: &Style) -> Option<(Style, bool)> {
        if parent.is_gone {
            return Some((*parent, false));
        }
        let inline = element.attribute("style").map(css::normalise).unwrap_or_default();
        let mut declarations = self.sheet.declarations(self.dom, id, element)?;
        declarations.extend(css::declarations(&inline).take(MAX_DECLARATIONS));
        if declarations.len() >= MAX_DECLARATIONS {
            return None;
        }
        declarations.sort_by_key(|declaration| declaration.is_important);
        for declaration in declarations.iter().filter(|declaration| declaration.property.starts_with("--")) {
            let value = head(self.resolve(declaration.value), MAX_VARIABLE_CHARS).to_owned();
            self.variables.insert(declaration.property.to_owned(), value);
        }
        let declared = declarations.iter().map(|declaration| (declaration.property, self.resolve(declaration.value)));
        let (mut style, frame) = parent.child(element, declared);
        style.is_gone |= is_never_drawn(element) || (frame.hides_in_outlook && !self.has_outlook_twin(id, element));
        Some((style, frame.is_block))
    }

    fn resolve<'v>(&'v self, value: &'v str) -> &'v str {
        let Some(("var", arguments)) = css::function(value) else { return value };
        let (name, fallback) = arguments.split_once(',').unwrap_or((arguments, ""));
        self.variables.get(name.trim()).map_or(fallback.trim(), String::as_str)
    }

    /// A button is often written twice: in a comment for Outlook, and hidden from Outlook for everyone else.
    fn has_outlook_twin(&self, id: NodeId, element: &Element) -> bool {
        let before = successors(self.dom[id].previous, |&id| self.dom[id].previous).take(3);
        let mut contents =
            before.map(|id| &self.dom[id].content).take_while(|content| !matches!(content, Content::Element(_)));
        element.name() == "a" || contents.any(|content| matches!(content, Content::Conditional))
    }
}
