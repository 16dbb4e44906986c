//! A presentation: each slide that is shown, with its title first and its speaker's notes last.

use super::{
    package::{Links, Package},
    xml::Element,
};
use crate::extract::{
    Problem,
    output::{Output, Stop, row},
};

pub fn read(package: &Package, main: &str, output: &mut Output) -> Result<(), Stop> {
    let slide_links = package.links(main)?;
    let lists = package.collect(Some(main), &["sldIdLst"])?;
    // Later lists of this name only group the same slides into sections.
    for (number, entry) in (1..).zip(lists.children.iter().take(1).flat_map(|list| &list.children)) {
        let part = slide_links.by_id(entry.link_id()).ok_or(Problem::Damaged)?;
        let links = package.links(part)?;
        output.section(format!("Slide {number}"));
        package.each(part, &["sld"], |slide| Slide { package, links: &links, output }.write(&slide))?;
    }
    Ok(())
}

struct Slide<'a> {
    package: &'a Package<'a>,
    links: &'a Links,
    output: &'a mut Output,
}

impl Slide<'_> {
    fn write(&mut self, slide: &Element) -> Result<(), Stop> {
        if slide.flag("show") == Some(false) {
            self.output.hidden_text_removed |= slide.has_text();
            return Ok(());
        }
        let mut shapes: Vec<_> = slide.at(&["cSld", "spTree"]).into_iter().flat_map(|tree| &tree.children).collect();
        shapes.sort_by_key(|shape| !matches!(placeholder(shape), Some("title" | "ctrTitle")));
        shapes.into_iter().try_for_each(|shape| self.shape(shape))?;

        let notes = self.package.collect(self.links.of_kind("notesSlide"), &["sp"])?;
        for body in notes.children.iter().filter(|shape| placeholder(shape) == Some("body") && shape.has_text()) {
            self.output.line(&format!("[Speaker's notes] {}", text(body)))?;
        }
        Ok(())
    }

    /// Writes a shape, a group of shapes, or a part of either.
    fn shape(&mut self, element: &Element) -> Result<(), Stop> {
        if element.children.first().and_then(|properties| properties.at(&["cNvPr"])?.flag("hidden")) == Some(true) {
            self.output.hidden_text_removed |= element.has_text();
            return Ok(());
        }
        match element.name.as_str() {
            "txBody" => self.output.line(&text(element)),
            "tr" => self.output.line(&row(element.all("tc").map(text))),
            // The text of a SmartArt diagram is in a part of its own.
            "relIds" => {
                let diagram = self.package.collect(self.links.by_id(element.get("dm")), &["p"])?;
                self.output.line(&text(&diagram))
            }
            // The alternatives all say the same, for different versions of PowerPoint.
            "AlternateContent" => element.children.iter().take(1).try_for_each(|choice| self.shape(choice)),
            _ => element.children.iter().try_for_each(|child| self.shape(child)),
        }
    }
}

/// The role that the slide's layout gives a shape, such as `title`.
fn placeholder(shape: &Element) -> Option<&str> {
    shape.at(&["nvSpPr", "nvPr", "ph"])?.get("type")
}

/// The paragraphs inside `element`, one on each line.
fn text(element: &Element) -> String {
    let piece = |piece: &Element| match piece.name.as_str() {
        "br" => "\n".to_owned(),
        _ => piece.find_all("t").iter().map(|run| run.text.as_str()).collect(),
    };
    let paragraphs = element.find_all("p").into_iter().map(|paragraph| paragraph.children.iter().map(piece).collect());
    paragraphs.filter(|paragraph: &String| !paragraph.trim().is_empty()).collect::<Vec<_>>().join("\n")
}
