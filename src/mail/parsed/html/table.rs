//! Tells data tables from layout tables. Only a data table's empty cells are written, to keep its columns aligned.

use super::dom::Element;

const MAX_SPAN: usize = 16;

#[derive(Default)]
pub struct Table {
    is_layout: bool,
    /// A row has named the columns.
    has_heading: bool,
    /// Where the text of the open cell starts.
    cell_start: usize,
    /// How many cells of the open row have text.
    filled: usize,
    /// The open row has an empty cell that is not a heading.
    has_spacer: bool,
}

impl Table {
    pub fn new(element: &Element) -> Self {
        Self { is_layout: matches!(element.attribute("role"), Some("presentation" | "none")), ..Self::default() }
    }

    pub fn open_cell(&mut self, text_length: usize) {
        self.cell_start = text_length;
    }

    /// How many columns of data the cell leaves empty.
    pub fn close_cell(&mut self, cell: &Element, text_length: usize) -> usize {
        let (is_filled, is_heading) = (text_length > self.cell_start, cell.name() == "th");
        self.filled += usize::from(is_filled);
        self.has_spacer |= !is_filled && !is_heading;
        if self.is_layout || !(self.has_heading || is_heading) {
            return 0;
        }
        let span: usize = cell.attribute("colspan").and_then(|span| span.parse().ok()).unwrap_or(1);
        span.clamp(1, MAX_SPAN) - usize::from(is_filled)
    }

    pub fn close_row(&mut self, fits_a_line: bool) {
        self.has_heading |= fits_a_line && self.filled >= 2 && !self.has_spacer;
        (self.filled, self.has_spacer) = (0, false);
    }
}
