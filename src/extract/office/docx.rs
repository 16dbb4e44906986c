//! A Word document: its body, then the notes and comments that the body refers to, then its headers and footers.

use std::{
    collections::{HashMap, HashSet},
    mem,
};

use super::{
    lists::Lists,
    package::{Links, Package},
    styles::{Look, Styles},
    xml::Element,
};
use crate::extract::output::{Output, Stop, row};
use crate::mail::plain::spells_out;

/// The body's top-level elements. Only one is held in memory at a time.
const BLOCKS: [&str; 7] = ["p", "tbl", "sectPr", "AlternateContent", "altChunk", "del", "moveFrom"];
/// Word allows no more columns in a table.
const MAX_COLUMNS: usize = 63;

pub fn read(package: &Package, main: &str, output: &mut Output) -> Result<(), Stop> {
    let links = package.links(main)?;
    let mut reader = Reader {
        styles: Styles::new(package.collect(links.of_kind("styles"), &["style"])?.children),
        lists: Lists::new(package.collect(links.of_kind("numbering"), &["abstractNum", "num"])?),
        links: links.clone(),
        note_numbers: HashMap::new(),
        margins: Vec::new(),
        text_boxes: Vec::new(),
        output,
    };
    package.each(main, &BLOCKS, |block| reader.write(&block))?;

    for kind in ["footnote", "endnote", "comment"] {
        let Some(part) = links.of_kind(&format!("{kind}s")) else { continue };
        reader.links = package.links(part)?;
        package.each(part, &[kind], |note| reader.write_note(&note))?;
    }

    let settings = package.collect(links.of_kind("settings"), &["evenAndOddHeaders"])?;
    let has_even_pages = settings.children.iter().any(Element::is_on);
    let mut seen = HashSet::new();
    for margin in
        mem::take(&mut reader.margins).into_iter().filter(|margin| has_even_pages || !margin.is_for_even_pages)
    {
        reader.links = package.links(&margin.part)?;
        let text = reader.blocks(&package.collect(Some(&margin.part), &BLOCKS)?.children).join("\n");
        reader.output.section(margin.heading.into());
        if seen.insert(text.clone()) {
            reader.output.line(&text)?;
        }
    }
    Ok(())
}

/// A header or footer that some section uses.
#[derive(PartialEq)]
struct Margin {
    heading: &'static str,
    part: String,
    is_for_even_pages: bool,
}

struct Reader<'a> {
    styles: Styles,
    lists: Lists,
    /// The links of the part that is being read.
    links: Links,
    /// The number of each note and comment that visible text refers to, by its kind and then its id.
    note_numbers: HashMap<String, HashMap<String, usize>>,
    margins: Vec<Margin>,
    /// The lines of the open paragraph's text boxes, which are written after it.
    text_boxes: Vec<String>,
    output: &'a mut Output,
}

impl Reader<'_> {
    fn write(&mut self, block: &Element) -> Result<(), Stop> {
        for line in self.block(block) {
            if line.trim().is_empty() { self.output.gap() } else { self.output.line(&line)? }
        }
        Ok(())
    }

    fn write_note(&mut self, note: &Element) -> Result<(), Stop> {
        let id = note.get("id").unwrap_or_default();
        let Some(&number) = self.note_numbers.get(&note.name).and_then(|numbers| numbers.get(id)) else {
            return Ok(());
        };
        let author = note.get("author").map(|author| format!(" by {author}")).unwrap_or_default();
        let text = self.blocks(&note.children).join("\n");
        self.output.gap();
        self.output.line(&format!("[{} {number}{author}] {}", note.name, text.trim()))
    }

    /// Gives the note that `reference` names the next number of its kind, unless it has one, and returns its mark.
    fn number_note(&mut self, reference: &Element) -> String {
        let kind = reference.name.trim_end_matches("Reference");
        let numbers = self.note_numbers.entry(kind.into()).or_default();
        let next = numbers.len() + 1;
        let number = numbers.entry(reference.get("id").unwrap_or_default().into()).or_insert(next);
        format!("[{kind} {number}]")
    }

    fn blocks(&mut self, elements: &[Element]) -> Vec<String> {
        elements.iter().flat_map(|element| self.block(element)).collect()
    }

    /// The lines of a paragraph, of a table, or of anything that holds those.
    fn block(&mut self, element: &Element) -> Vec<String> {
        match element.name.as_str() {
            "p" => return self.paragraph(element),
            "tbl" => return element.find_all("tr").into_iter().filter_map(|row| self.table_row(row)).collect(),
            "altChunk" => return vec!["[An embedded document is not read.]".into()],
            // The alternatives all say the same, for different versions of Word.
            "AlternateContent" => return self.blocks(element.children.get(..1).unwrap_or_default()),
            "sectPr" => self.record_margins(element),
            "del" | "moveFrom" => self.leave_out(element),
            _ => return self.blocks(&element.children),
        }
        Vec::new()
    }

    fn leave_out(&mut self, element: &Element) {
        self.output.hidden_text_removed |= element.has_text();
    }

    fn record_margins(&mut self, section: &Element) {
        let has_title_page = section.at(&["titlePg"]).is_some_and(Element::is_on);
        for (name, heading) in [("headerReference", "Header"), ("footerReference", "Footer")] {
            for reference in
                section.all(name).filter(|reference| has_title_page || reference.get("type") != Some("first"))
            {
                let Some(part) = self.links.by_id(reference.link_id()) else { continue };
                let margin =
                    Margin { heading, part: part.into(), is_for_even_pages: reference.get("type") == Some("even") };
                if !self.margins.contains(&margin) {
                    self.margins.push(margin);
                }
            }
        }
    }

    fn table_row(&mut self, element: &Element) -> Option<String> {
        let is_on = |name| element.at(&["trPr", name]).is_some_and(Element::is_on);
        if is_on("del") || is_on("hidden") {
            self.leave_out(element);
            return None;
        }
        let columns = |at: Option<&Element>| at.and_then(|count| count.number("val")).unwrap_or(0).min(MAX_COLUMNS);
        let mut cells = vec![String::new(); columns(element.at(&["trPr", "gridBefore"]))];
        for cell in element.find_all("tc") {
            cells.push(self.blocks(&cell.children).join("\n"));
            cells.extend((1..columns(cell.at(&["tcPr", "gridSpan"]))).map(|_| String::new()));
        }
        Some(row(cells))
    }

    fn paragraph(&mut self, paragraph: &Element) -> Vec<String> {
        let outer_boxes = mem::take(&mut self.text_boxes);
        let mut text = String::new();
        self.inline(&paragraph.children, paragraph.value(&["pPr", "pStyle"]), &mut text);
        let is_removed = ["del", "moveFrom", "vanish"].iter().any(|mark| paragraph.at(&["pPr", "rPr", mark]).is_some());
        if let Some(list) = self.styles.list_property(paragraph, "numId").filter(|_| !(is_removed && text.is_empty())) {
            let level = self.styles.list_property(paragraph, "ilvl").and_then(|level| level.parse().ok()).unwrap_or(0);
            if let Some(label) = self.lists.next_label(list, level).filter(|_| !text.is_empty()) {
                text = format!("{}{label} {text}", "  ".repeat(level));
            }
        }
        [vec![text], mem::replace(&mut self.text_boxes, outer_boxes)].concat()
    }

    /// Appends the contents of a paragraph, whose style is `style`, to `text`.
    fn inline(&mut self, elements: &[Element], style: Option<&str>, text: &mut String) {
        for element in elements {
            match element.name.as_str() {
                "t" => text.push_str(&element.text),
                "tab" | "ptab" => text.push('\t'),
                "br" | "cr" => text.push('\n'),
                "noBreakHyphen" => text.push('-'),
                "r" => self.run(element, style, text),
                "hyperlink" => self.hyperlink(element, style, text),
                "checkBox" => {
                    let state = element.at(&["checked"]).or_else(|| element.at(&["default"]));
                    text.push(if state.is_some_and(Element::is_on) { '☒' } else { '☐' });
                }
                "txbxContent" => {
                    let lines = self.blocks(&element.children);
                    self.text_boxes.extend(lines);
                }
                "anchor" | "inline" if element.at(&["docPr"]).and_then(|shape| shape.flag("hidden")) == Some(true) => {
                    self.leave_out(element);
                }
                "footnoteReference" | "endnoteReference" | "commentReference" => {
                    text.push_str(&self.number_note(element))
                }
                "AlternateContent" => self.inline(element.children.get(..1).unwrap_or_default(), style, text),
                "del" | "moveFrom" => self.leave_out(element),
                "pPr" => element.all("sectPr").for_each(|section| self.record_margins(section)),
                "rPr" | "sdtPr" => {}
                _ => self.inline(&element.children, style, text),
            }
        }
    }

    fn run(&mut self, run: &Element, style: Option<&str>, text: &mut String) {
        let look = self.styles.look(run, style);
        let mut own = String::new();
        if !matches!(look, Look::Hidden) {
            self.inline(&run.children, style, &mut own);
        }
        match look {
            Look::Hidden => self.leave_out(run),
            // Word splits text into runs at will, so neighbours share one pair of marks.
            Look::StruckOut if !own.is_empty() => {
                match text.strip_suffix("~~") {
                    Some(open) => text.truncate(open.len()),
                    None => text.push_str("~~"),
                }
                text.extend([&own, "~~"]);
            }
            Look::Raised if own.starts_with(char::is_numeric) => text.extend(["^", &own]),
            _ => text.push_str(&own),
        }
    }

    fn hyperlink(&mut self, link: &Element, style: Option<&str>, text: &mut String) {
        let mut label = String::new();
        self.inline(&link.children, style, &mut label);
        text.push_str(&label);
        let address = self.links.by_id(link.link_id()).filter(|_| !label.trim().is_empty());
        text.extend(address.filter(|address| !spells_out(&label, address)).map(|address| format!(" ({address})")));
    }
}
