//! A spreadsheet cell as a person sees it: numbers and dates in the cell's format.

use std::collections::HashMap;

use ssfmt::{DateSystem, FormatOptions, NumberFormat};

use super::xml::Element;
use crate::extract::Problem;

pub struct Cells {
    pub shared_strings: Vec<String>,
    /// The number format of each cell style.
    formats: Vec<Format>,
    options: FormatOptions,
}

enum Format {
    General,
    /// The format `;;;`, which is the usual way to hide a cell.
    Blank,
    Code(NumberFormat),
}

impl Cells {
    /// `styles` holds the `numFmts` and `cellXfs` elements of the styles part.
    pub fn new(styles: &Element, counts_from_1904: bool) -> Cells {
        let custom = styles.all("numFmts").flat_map(|formats| &formats.children);
        let custom: HashMap<_, _> =
            custom.filter_map(|format| Some((format.number("numFmtId")?, format.get("formatCode")?))).collect();
        let format = |style: &Element| {
            let id = style.number("numFmtId").unwrap_or(0);
            match custom.get(&id).copied().or_else(|| built_in(id)) {
                Some(";;;") => Format::Blank,
                Some(code) if code != "@" && !code.eq_ignore_ascii_case("general") => {
                    NumberFormat::parse(code).map_or(Format::General, Format::Code)
                }
                _ => Format::General,
            }
        };
        let date_system = if counts_from_1904 { DateSystem::Date1904 } else { DateSystem::Date1900 };
        Cells {
            shared_strings: Vec::new(),
            formats: styles.all("cellXfs").flat_map(|styles| &styles.children).map(format).collect(),
            options: FormatOptions { date_system, ..FormatOptions::default() },
        }
    }

    pub fn is_hidden(&self, cell: &Element) -> bool {
        matches!(self.format(cell), Format::Blank)
    }

    fn format(&self, cell: &Element) -> &Format {
        self.formats.get(cell.number("s").unwrap_or(0)).unwrap_or(&Format::General)
    }

    pub fn text(&self, cell: &Element) -> Result<String, Problem> {
        let value = cell.at(&["v"]).map_or("", |value| value.text.trim());
        let formula = cell.at(&["f"]).map_or("", |formula| &formula.text);
        Ok(match cell.get("t").unwrap_or("n") {
            "inlineStr" => cell.at(&["is"]).map(string).unwrap_or_default(),
            // Libraries write formulas without their results, which a spreadsheet program computes on opening.
            "n" if value.is_empty() && !formula.is_empty() => format!("={formula}"),
            _ if value.is_empty() => String::new(),
            "s" => {
                value.parse().ok().and_then(|at: usize| self.shared_strings.get(at)).ok_or(Problem::Damaged)?.clone()
            }
            "b" => if value == "0" { "FALSE" } else { "TRUE" }.to_owned(),
            "n" if let Ok(number) = value.parse() => self.number(number, self.format(cell)),
            _ => unescape(value),
        })
    }

    fn number(&self, number: f64, format: &Format) -> String {
        // Spreadsheets keep 15 significant digits, which hides the noise of binary fractions.
        let rounded: f64 = format!("{number:.14e}").parse().unwrap_or(number);
        // They also round as decimals do: 1.005 shows as 1.01, although its binary value lies just below the half.
        let nudged = if rounded.abs() < 1e11 { rounded * (1.0 + 2.0 * f64::EPSILON) } else { rounded };
        match format {
            Format::Code(code) if let Ok(text) = code.try_format(nudged, &self.options) => text,
            _ if rounded == 0.0 => "0".into(),
            _ if (1e-9..1e21).contains(&rounded.abs()) => rounded.to_string(),
            _ => format!("{rounded:E}"),
        }
    }
}

/// The code of a format that files name only by number. Dates that depend on the reader's country are given in ISO
/// order, and the reader's currency sign is left out.
fn built_in(id: usize) -> Option<&'static str> {
    match id {
        14 | 27..=31 | 36 | 50..=58 => Some("yyyy-mm-dd"),
        22 => Some("yyyy-mm-dd hh:mm"),
        32..=35 => Some("h:mm:ss"),
        5 | 6 | 41 | 42 => Some("#,##0"),
        7 | 8 | 43 | 44 => Some("#,##0.00"),
        _ => ssfmt::format_code_from_id(id.try_into().ok()?),
    }
}

/// The text of a shared or inline string, without its pronunciation guide.
pub fn string(item: &Element) -> String {
    let pieces = item.all("t").chain(item.all("r").flat_map(|run| run.all("t")));
    unescape(&pieces.map(|piece| piece.text.as_str()).collect::<String>())
}

/// Excel writes a character that XML does not allow as `_x000D_`.
fn unescape(mut text: &str) -> String {
    let mut plain = String::new();
    while let Some((before, after)) = text.split_once("_x") {
        let code = after.get(..5).and_then(|code| u32::from_str_radix(code.strip_suffix('_')?, 16).ok());
        plain.push_str(before);
        match code.and_then(char::from_u32) {
            Some(c) => {
                plain.push(c);
                text = &after[5..];
            }
            None => {
                plain.push_str("_x");
                text = after;
            }
        }
    }
    plain + text
}
