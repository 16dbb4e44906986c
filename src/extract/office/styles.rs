//! The styles of a Word document, through which a run may be hidden and a paragraph numbered.

use std::{collections::HashMap, iter};

use super::xml::Element;

/// Styles can be based on each other in a circle.
const MAX_ANCESTORS: usize = 16;
/// Nobody can read text under this size, in half points.
const MIN_SIZE: f64 = 3.0;

pub struct Styles(HashMap<String, Element>);

impl Styles {
    pub fn new(styles: Vec<Element>) -> Styles {
        Styles(styles.into_iter().filter_map(|style| Some((style.get("styleId")?.to_owned(), style))).collect())
    }

    /// The property at `path` in the style `id`, or else in the nearest style that it is based on.
    fn inherited(&self, id: Option<&str>, path: &[&str]) -> Option<&Element> {
        let ancestors = iter::successors(self.0.get(id?), |style| self.0.get(style.value(&["basedOn"])?));
        ancestors.take(MAX_ANCESTORS).find_map(|style| style.at(path))
    }

    /// One of a paragraph's list properties: `numId` or `ilvl`.
    pub fn list_property<'a>(&'a self, paragraph: &'a Element, name: &str) -> Option<&'a str> {
        let path = ["pPr", "numPr", name];
        paragraph.at(&path).or_else(|| self.inherited(paragraph.value(&["pPr", "pStyle"]), &path))?.get("val")
    }

    /// How a run looks in a paragraph of the given style.
    pub fn look(&self, run: &Element, paragraph_style: Option<&str>) -> Look {
        let property = |name| {
            let path = ["rPr", name];
            let by_style = || self.inherited(run.value(&["rPr", "rStyle"]), &path);
            run.at(&path).or_else(by_style).or_else(|| self.inherited(paragraph_style, &path))
        };
        let is_on = |name| property(name).is_some_and(Element::is_on);
        let size = property("sz").and_then(|size| size.get("val")?.parse::<f64>().ok());
        if is_on("vanish") || size.is_some_and(|size| size < MIN_SIZE) {
            Look::Hidden
        } else if is_on("strike") || is_on("dstrike") {
            Look::StruckOut
        } else if property("vertAlign").and_then(|align| align.get("val")) == Some("superscript") {
            Look::Raised
        } else {
            Look::Plain
        }
    }
}

#[derive(Clone, Copy)]
pub enum Look {
    Plain,
    Hidden,
    StruckOut,
    Raised,
}
