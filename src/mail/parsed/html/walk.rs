//! Visits what a person would see of a document, in reading order.

use super::cascade::{Cascade, Computed};
use super::dom::{Content, Dom, Element, NodeId, ROOT};
use super::sheet::Sheet;
use super::style::Style;
use crate::mail::parsed::{Findings, Flaw, invisible};
use crate::mail::plain::head;

/// The steps that all the HTML of one message may take.
const MAX_WORK: usize = 40_000_000;
/// The steps that an HTML part may take for each of its bytes.
const WORK_PER_BYTE: usize = 128;
const MAX_ALT_CHARS: usize = 150;

/// A step of the walk. The `bool` says whether the element's style makes it a block.
pub enum Event<'a> {
    Open(&'a Element, bool),
    Close(&'a Element, bool),
    Text { text: &'a str, style: &'a Style },
}

pub fn visible(html: &str, findings: &mut Findings, visit: impl FnMut(Event)) {
    // Half for the tree, and half for its styles.
    let allowance = (WORK_PER_BYTE * (html.len() + 4096)).min(MAX_WORK.saturating_sub(findings.html_work)) / 2;
    let dom = Dom::parse(html, allowance);
    if !dom.is_complete {
        findings.note(Flaw::ComplexHtml);
    }
    let sheet = Sheet::parse(&dom, allowance);
    walk(&dom, Cascade::new(&dom, &sheet), findings, visit);
    findings.html_work += dom.work + allowance - sheet.budget.left();
}

fn walk(dom: &Dom, mut cascade: Cascade, findings: &mut Findings, mut visit: impl FnMut(Event)) {
    let mut open: Vec<(NodeId, &Element, Style, bool)> = Vec::new();
    let mut next = dom[ROOT].first_child;
    loop {
        let Some(id) = next else {
            let Some((id, element, style, is_block)) = open.pop() else { return };
            if style.is_drawn(element) {
                visit(Event::Close(element, is_block));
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
                visit(Event::Text { text: &text, style: parent });
            }
            Content::Text(text) => {
                findings.hidden_text |= text.contains(char::is_alphanumeric);
                // Invisible text still takes up space between the words around it.
                if !parent.is_removed && text.contains(char::is_whitespace) {
                    visit(Event::Text { text: " ", style: &Style::PAGE });
                }
            }
            Content::Element(element) if !is_metadata(element) => {
                // Without its style we cannot tell what is hidden, so the rest is not shown.
                let Some(Computed { style, is_block }) = cascade.compute(id, element, parent, open.len()) else {
                    return findings.note(Flaw::ComplexHtml);
                };
                if style.is_drawn(element) {
                    visit(Event::Open(element, is_block));
                    if let Some(alt) = description(element) {
                        visit(Event::Text {
                            text: &format!("[{}]", invisible::line(alt, findings)),
                            style: &Style::PAGE,
                        });
                    }
                }
                open.push((id, element, style, is_block));
                next = dom[id].first_child;
            }
            _ => {}
        }
    }
}

/// Whether the element's content is for programs and not for the reader.
fn is_metadata(element: &Element) -> bool {
    matches!(element.name(), "head" | "title" | "style" | "script" | "xml" | "desc" | "metadata" | "defs" | "rp")
}

/// The `alt` text of a remote image. An embedded image has none, because the reader sees the image itself.
fn description(element: &Element) -> Option<&str> {
    if element.name() != "img" {
        return None;
    }
    let alt = element.attribute("alt").filter(|alt| alt.contains(char::is_alphanumeric))?;
    let source = element.attribute("src").unwrap_or_default();
    (!source.starts_with("cid:") && !source.starts_with("data:")).then(|| head(alt, MAX_ALT_CHARS))
}
