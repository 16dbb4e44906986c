//! Writes a document's visible content as plain text: paragraphs, lists, table rows, `>` quotes and links.

use super::dom::Element;
use super::style::Style;
use super::table::Table;
use super::walk::Event;
use crate::mail::plain::spells_out;

const RULE: &str = "________________________________";
/// The most quote marks or list indents that start a line.
const MAX_LEVELS: usize = 12;
const MAX_URL_BYTES: usize = 4096;

#[derive(Default)]
pub struct Writer {
    text: String,
    /// The white space and bullet to write before the next word, if another word comes.
    gap: Gap,
    quote_depth: usize,
    /// The quote depth of the last word.
    written_depth: usize,
    /// The next number of each open list, or `None` for bullets.
    lists: Vec<Option<u32>>,
    /// Where the text of each open link starts.
    links: Vec<usize>,
    /// The link that opened last holds an image.
    links_image: bool,
    row: Row,
    tables: Vec<Table>,
    /// Empty cells of data since the last word. Those that end a row are not written.
    empty_cells: usize,
    /// The last word was struck out, and its closing `~~` is not written yet.
    is_struck: bool,
    is_raised: bool,
}

#[derive(Default)]
struct Gap {
    newlines: usize,
    spaces: usize,
    /// No-break or preserved spaces at the start of a line.
    indent: usize,
    is_cell: bool,
    bullet: Option<String>,
}

/// How much of the open table row is written. Once a row spans lines it is page layout, and each cell is a block.
#[derive(Default, Clone, Copy, PartialEq)]
enum Row {
    #[default]
    Empty,
    OneLine,
    ManyLines,
}

impl Writer {
    pub fn write(&mut self, event: Event) {
        match event {
            Event::Open(element, is_block) => {
                self.block(spacing(element, is_block));
                self.open(element);
            }
            Event::Close(element, is_block) => {
                self.close(element);
                self.block(spacing(element, is_block));
            }
            Event::Text { text, style } => self.words(text, style),
        }
    }

    pub fn finish(mut self) -> String {
        self.end_strike();
        self.text
    }

    fn open(&mut self, element: &Element) {
        match element.name() {
            _ if is_quote(element) => self.quote_depth += 1,
            "br" if !self.gap.is_cell => (self.gap.newlines, self.gap.indent) = (self.gap.newlines + 1, 0),
            "hr" => self.word(RULE, &Style::PAGE),
            "a" => {
                self.links.push(self.text.len());
                self.links_image = false;
            }
            "img" => self.links_image = true,
            "ul" => self.lists.push(None),
            "ol" => self.lists.push(element.attribute("start").and_then(|start| start.parse().ok()).or(Some(1))),
            "li" => {
                let indent = "  ".repeat(self.lists.len().clamp(1, MAX_LEVELS) - 1);
                self.gap.bullet = Some(match self.lists.last_mut() {
                    Some(Some(number)) => format!("{indent}{}. ", std::mem::replace(number, number.saturating_add(1))),
                    _ => format!("{indent}- "),
                });
            }
            "table" => self.tables.push(Table::new(element)),
            "tr" => self.new_row(),
            "td" | "th" => self.open_cell(),
            _ => {}
        }
    }

    fn close(&mut self, element: &Element) {
        match element.name() {
            _ if is_quote(element) => self.quote_depth -= 1,
            "a" => self.link(element.attribute("href").unwrap_or_default().trim()),
            "ul" | "ol" => _ = self.lists.pop(),
            "li" => self.gap.bullet = None,
            "table" => _ = self.tables.pop(),
            "tr" => {
                if let Some(table) = self.tables.last_mut() {
                    table.close_row(self.row == Row::OneLine);
                }
                self.new_row();
            }
            "td" | "th" => {
                self.empty_cells +=
                    self.tables.last_mut().map_or(0, |table| table.close_cell(element, self.text.len()));
            }
            _ => {}
        }
    }

    fn open_cell(&mut self) {
        if let Some(table) = self.tables.last_mut() {
            table.open_cell(self.text.len());
        }
        match self.row {
            Row::OneLine => self.gap = Gap { is_cell: true, ..Gap::default() },
            // The `&nbsp;` of an empty cell is not an empty line.
            _ if self.empty_cells > 0 => (self.gap.newlines, self.gap.indent) = (self.gap.newlines.max(1), 0),
            _ => self.block(1),
        }
    }

    fn new_row(&mut self) {
        (self.row, self.gap.is_cell, self.empty_cells) = (Row::Empty, false, 0);
        self.block(1);
    }

    fn block(&mut self, newlines: usize) {
        if newlines > 0 && !self.gap.is_cell {
            // A paragraph of nothing but `&nbsp;` is how Outlook writes an empty line.
            let is_empty_line = std::mem::take(&mut self.gap.indent) > 0;
            self.gap.newlines = self.gap.newlines.max(if is_empty_line { 2 } else { newlines });
        }
    }

    /// Writes a link's address after its text, unless the text is empty or already shows the address.
    fn link(&mut self, url: &str) {
        let start = self.links.pop().unwrap_or(self.text.len());
        let Some((scheme, _)) = url.split_once(':').filter(|_| url.len() <= MAX_URL_BYTES) else { return };
        let is_followable =
            ["http", "https", "mailto", "tel", "ftp"].iter().any(|known| scheme.eq_ignore_ascii_case(known));
        if is_followable && self.links_image && start == self.text.len() {
            self.word("[image]", &Style::PAGE);
        }
        let label = self.text[start..].trim().trim_end_matches('/');
        if is_followable && !label.is_empty() && !spells_out(label, url) {
            self.end_strike();
            self.text.extend([" (", &url.replace(['\t', '\r', '\n'], "").replace(' ', "%20"), ")"]);
        }
    }

    fn words(&mut self, mut text: &str, style: &Style) {
        while let Some((end, space)) = next_gap(text) {
            self.word(&text[..end], style);
            text = &text[end + space.len_utf8()..];
            match space {
                '\n' if style.keeps_lines => (self.gap.newlines, self.gap.indent) = (self.gap.newlines + 1, 0),
                _ if self.gap.newlines > 0 && (style.keeps_spaces || space == '\u{a0}') => self.gap.indent += 1,
                _ if style.keeps_spaces => self.gap.spaces += 1,
                _ => self.gap.spaces = 1,
            }
        }
        self.word(text, style);
    }

    /// Writes the gap that is due, and then a word, or several with single spaces between them.
    fn word(&mut self, word: &str, style: &Style) {
        if word.is_empty() {
            return;
        }
        let gap = std::mem::take(&mut self.gap);
        let starts_line = gap.newlines > 0 || self.text.is_empty() || self.quote_depth != self.written_depth;
        if starts_line || gap.is_cell || !style.is_struck {
            self.end_strike();
        }
        if starts_line {
            self.start_line(&gap);
        } else if gap.is_cell {
            self.text.push_str(" | ");
        } else {
            self.text.extend(std::iter::repeat_n(' ', gap.spaces));
        }
        self.row = match self.row {
            Row::Empty => Row::OneLine,
            _ if starts_line => Row::ManyLines,
            row => row,
        };
        self.text.extend(std::iter::repeat_n("| ", std::mem::take(&mut self.empty_cells)));
        if style.is_struck && !self.is_struck {
            self.text.push_str("~~");
        }
        if style.is_raised && !self.is_raised && !starts_line && needs_caret(word) {
            self.text.push('^');
        }
        (self.is_struck, self.is_raised) = (style.is_struck, style.is_raised);
        self.text.push_str(word);
    }

    fn end_strike(&mut self) {
        if std::mem::take(&mut self.is_struck) {
            self.text.push_str("~~");
        }
    }

    fn start_line(&mut self, gap: &Gap) {
        let marks = |depth: usize| std::iter::repeat_n('>', depth.min(MAX_LEVELS));
        if !self.text.is_empty() {
            self.text.push('\n');
            if gap.newlines > 1 {
                self.text.extend(marks(self.quote_depth.min(self.written_depth)).chain(['\n']));
            }
        }
        self.text.extend(marks(self.quote_depth).chain((self.quote_depth > 0).then_some(' ')));
        match &gap.bullet {
            Some(bullet) => self.text.push_str(bullet),
            None => self.text.extend(std::iter::repeat_n(' ', gap.indent)),
        }
        self.written_depth = self.quote_depth;
    }
}

/// The first white space in `text`, other than a single space between two words, which is written as it is.
fn next_gap(text: &str) -> Option<(usize, char)> {
    let joins_words = |at: usize| at > 0 && text.as_bytes().get(at + 1).is_some_and(u8::is_ascii_graphic);
    text.char_indices().find(|&(at, c)| if c == ' ' { !joins_words(at) } else { c.is_whitespace() })
}

/// Whether a superscript would be misread without a `^`. `®` and the end of `1st` would not.
fn needs_caret(words: &str) -> bool {
    let word = words.split(' ').next().unwrap_or_default();
    word.starts_with(|c: char| c.is_alphanumeric() || "+-−(".contains(c)) && !matches!(word, "st" | "nd" | "rd" | "th")
}

fn is_quote(element: &Element) -> bool {
    match element.name() {
        // Gmail's indent button writes a blockquote without a bar, which is the sender's own text.
        "blockquote" => {
            let style = element.attribute("style").unwrap_or_default().replace(' ', "");
            !(style.contains("border:none") && style.contains("40px"))
        }
        "div" => element.classes().any(|class| class.ends_with("yahoo_quoted")),
        _ => false,
    }
}

/// How many newlines set an element apart.
fn spacing(element: &Element, is_block: bool) -> usize {
    match element.name() {
        // Outlook writes each line as a paragraph without margins.
        "p" if element.classes().any(|class| class.contains("Mso")) => 1,
        "p" | "h1" | "h2" | "h3" | "h4" | "h5" | "h6" | "pre" => 2,
        "div" | "blockquote" | "table" | "caption" | "ul" | "ol" | "li" | "dl" | "dt" | "dd" | "hr" | "address"
        | "article" | "aside" | "center" | "details" | "summary" | "fieldset" | "legend" | "figure" | "figcaption"
        | "footer" | "form" | "header" | "main" | "nav" | "section" | "option" | "textarea" => 1,
        name => usize::from(is_block && name != "br"),
    }
}
