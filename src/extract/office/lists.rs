//! The numbers and bullets of Word's lists. They are not in the text, yet contracts refer to clauses by them.

use std::collections::HashMap;

use super::xml::Element;

const LEVELS: usize = 9;

pub struct Lists {
    /// The `abstractNum` and `num` elements of the numbering part.
    definitions: Element,
    /// The latest number at each level, for each abstract list.
    counters: HashMap<String, [Option<usize>; LEVELS]>,
    /// The lists and levels that have had an item.
    started: Vec<(String, usize)>,
}

impl Lists {
    pub fn new(definitions: Element) -> Lists {
        Lists { definitions, counters: HashMap::new(), started: Vec::new() }
    }

    /// Counts one more item of a list, and returns its label, such as `2.1` or `-`.
    pub fn next_label(&mut self, list_id: &str, level: usize) -> Option<String> {
        let list = self.definitions.all("num").find(|list| list.get("numId") == Some(list_id))?;
        let shared_id = list.value(&["abstractNumId"])?;
        let shared = self.definitions.all("abstractNum").find(|list| list.get("abstractNumId") == Some(shared_id))?;
        let changes = |level| list.all("lvlOverride").find(|changes| changes.number("ilvl") == Some(level));
        let definition = |level| {
            let changed = changes(level).and_then(|changes| changes.at(&["lvl"]));
            changed.or_else(|| shared.all("lvl").find(|definition| definition.number("ilvl") == Some(level)))
        };
        let start = |level| definition(level).and_then(|found| found.at(&["start"])?.number("val")).unwrap_or(1);

        let counters = self.counters.entry(shared_id.to_owned()).or_default();
        let mut number = counters.get(level)?.map_or(start(level), |latest| latest.saturating_add(1));
        if !self.started.iter().any(|started| started.0 == list_id && started.1 == level) {
            self.started.push((list_id.to_owned(), level));
            number = changes(level).and_then(|changes| changes.at(&["startOverride"])?.number("val")).unwrap_or(number);
        }
        counters[level..].fill(None);
        counters[level] = Some(number);

        if definition(level)?.value(&["numFmt"]) == Some("bullet") {
            return Some("-".into());
        }
        let mut label = definition(level)?.value(&["lvlText"])?.to_owned();
        let is_all_decimal = definition(level)?.at(&["isLgl"]).is_some();
        for (level, counter) in counters.iter().enumerate().take(level + 1) {
            let format = definition(level).filter(|_| !is_all_decimal).and_then(|found| found.value(&["numFmt"]));
            label = label.replace(&format!("%{}", level + 1), &spell(counter.unwrap_or(start(level)), format));
        }
        Some(label)
    }
}

fn spell(number: usize, format: Option<&str>) -> String {
    match (format.unwrap_or_default(), number) {
        ("none", _) => String::new(),
        ("decimalZero", _) => format!("{number:02}"),
        ("upperLetter", 1..=780) => letters(number),
        ("lowerLetter", 1..=780) => letters(number).to_lowercase(),
        ("upperRoman", 1..=399) => roman(number),
        ("lowerRoman", 1..=399) => roman(number).to_lowercase(),
        _ => number.to_string(),
    }
}

/// Word counts A to Z, then AA, BB and so on.
fn letters(number: usize) -> String {
    char::from(b'A' + ((number - 1) % 26) as u8).to_string().repeat(number.div_ceil(26))
}

fn roman(number: usize) -> String {
    const TENS: [&str; 10] = ["", "X", "XX", "XXX", "XL", "L", "LX", "LXX", "LXXX", "XC"];
    const ONES: [&str; 10] = ["", "I", "II", "III", "IV", "V", "VI", "VII", "VIII", "IX"];
    "C".repeat(number / 100) + TENS[number / 10 % 10] + ONES[number % 10]
}
