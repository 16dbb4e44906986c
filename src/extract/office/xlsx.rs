//! A workbook: each visible sheet under its name, with a line for each row.

use std::{collections::BTreeSet, ops::RangeInclusive};

use super::{
    cell::{self, Cells},
    package::Package,
    xml::Element,
};
use crate::extract::{
    MAX_TEXT_BYTES, Problem,
    output::{Output, Stop, row},
};

pub fn read(package: &Package, main: &str, output: &mut Output) -> Result<(), Stop> {
    let links = package.links(main)?;
    let workbook = package.collect(Some(main), &["workbookPr", "sheet"])?;
    let counts_from_1904 = workbook.all("workbookPr").any(|settings| settings.flag("date1904") == Some(true));
    let mut cells = Cells::new(&package.collect(links.of_kind("styles"), &["numFmts", "cellXfs"])?, counts_from_1904);
    if let Some(part) = links.of_kind("sharedStrings") {
        package.each(part, &["si"], |item| {
            cells.shared_strings.push(cell::string(&item));
            Ok(())
        })?;
    }
    for entry in workbook.all("sheet") {
        if matches!(entry.get("state"), Some("hidden" | "veryHidden")) {
            output.hidden_text_removed = true;
            continue;
        }
        let mut sheet = Sheet::default();
        let part = links.by_id(entry.link_id()).ok_or(Problem::Damaged)?;
        let outcome = package.each(part, &["col", "row"], |element| sheet.add(&element, &cells));
        if let Err(Stop::Failed(_)) = outcome {
            return outcome;
        }
        output.section(format!("Sheet: {}", entry.get("name").unwrap_or_default()));
        sheet.write(output)?;
        outcome?;
    }
    Ok(())
}

/// The cells that have text. Empty ones take no room, however far apart the others are.
#[derive(Default)]
struct Sheet {
    /// The column, from 1, and the text of each cell.
    rows: Vec<Vec<(usize, String)>>,
    hidden_columns: Vec<RangeInclusive<usize>>,
    has_hidden_text: bool,
    bytes: usize,
}

impl Sheet {
    /// Takes in a `col` or a `row`.
    fn add(&mut self, element: &Element, cells: &Cells) -> Result<(), Stop> {
        let is_hidden = element.flag("hidden") == Some(true);
        if element.name == "col" && is_hidden {
            self.hidden_columns.extend(element.number("min").zip(element.number("max")).map(|(min, max)| min..=max));
        }
        let (mut filled, mut column) = (Vec::new(), 0usize);
        for cell in element.all("c") {
            column = cell.get("r").and_then(column_number).unwrap_or(column + 1);
            let text = cells.text(cell)?;
            if text.trim().is_empty() {
                continue;
            }
            if is_hidden || cells.is_hidden(cell) || self.hidden_columns.iter().any(|range| range.contains(&column)) {
                self.has_hidden_text = true;
            } else if self.bytes <= MAX_TEXT_BYTES {
                self.bytes += text.len() + " | ".len();
                filled.push((column, text));
            }
        }
        if !filled.is_empty() {
            self.rows.push(filled);
        }
        if self.bytes > MAX_TEXT_BYTES { Err(Stop::Full) } else { Ok(()) }
    }

    /// Leaves out the columns that are empty in every row.
    fn write(self, output: &mut Output) -> Result<(), Stop> {
        output.hidden_text_removed |= self.has_hidden_text;
        let used: BTreeSet<usize> = self.rows.iter().flatten().map(|(column, _)| *column).collect();
        let used = Vec::from_iter(used);
        for filled in &self.rows {
            let mut texts = Vec::new();
            for (column, text) in filled {
                texts.resize(used.partition_point(|other| other < column).max(texts.len()), "");
                texts.push(text);
            }
            output.line(&row(texts))?;
        }
        Ok(())
    }
}

/// 28 for `AB7`.
fn column_number(reference: &str) -> Option<usize> {
    let letters = reference.bytes().take_while(u8::is_ascii_uppercase).take(3);
    Some(letters.fold(0, |number, letter| number * 26 + usize::from(letter - b'A') + 1)).filter(|&number| number > 0)
}
