//! Collects a file's text up to the limit, and makes the final [`FileText`] of it.

use super::{FileText, MAX_TEXT_BYTES, Problem};
use crate::mail::parsed::VisibleText;

/// Why a reader stops before the end of a file.
pub enum Stop {
    /// The limit on text is reached. What was written so far is the result.
    Full,
    Failed(Problem),
}

impl From<Problem> for Stop {
    fn from(problem: Problem) -> Stop {
        Stop::Failed(problem)
    }
}

#[derive(Default)]
pub struct Output {
    text: String,
    /// The heading of a page, sheet or slide. It is written together with the first line below it.
    heading: Option<String>,
    pub hidden_text_removed: bool,
}

impl Output {
    /// Starts a page, sheet or slide. One that gets no line leaves no trace.
    pub fn section(&mut self, heading: String) {
        self.heading = Some(heading);
    }

    /// Adds a line, unless it is blank.
    pub fn line(&mut self, line: &str) -> Result<(), Stop> {
        if line.trim().is_empty() {
            return Ok(());
        }
        if let Some(heading) = self.heading.take() {
            self.gap();
            self.text.extend(["[", &heading, "]\n"]);
        }
        self.text.extend([line.trim_end(), "\n"]);
        if self.text.len() > MAX_TEXT_BYTES { Err(Stop::Full) } else { Ok(()) }
    }

    /// Adds an empty line, unless the text is empty or already ends in one.
    pub fn gap(&mut self) {
        if !self.text.is_empty() && !self.text.ends_with("\n\n") {
            self.text.push('\n');
        }
    }

    pub fn is_empty(&self) -> bool {
        self.text.is_empty()
    }

    /// `outcome` is what the reader returned.
    pub fn finish(self, outcome: Result<(), Stop>) -> FileText {
        if let Err(Stop::Failed(problem)) = outcome {
            return FileText::Unreadable(problem);
        }
        let mut visible = VisibleText::of(self.text);
        visible.hidden_text |= self.hidden_text_removed;
        visible.is_cut |= outcome.is_err();
        visible.into()
    }
}

impl From<VisibleText> for FileText {
    fn from(VisibleText { mut text, hidden_text, is_cut }: VisibleText) -> FileText {
        let is_cut = is_cut || text.len() > MAX_TEXT_BYTES;
        text.truncate(text.floor_char_boundary(MAX_TEXT_BYTES));
        if !text.trim().is_empty() {
            FileText::Text { text, is_cut, hidden_text_removed: hidden_text }
        } else if is_cut {
            FileText::Unreadable(Problem::TooLarge)
        } else {
            FileText::Unreadable(if hidden_text { Problem::OnlyHiddenText } else { Problem::Empty })
        }
    }
}

/// A table row as `a | | c`. Empty cells keep the others in their columns, and a cell's lines are joined.
pub fn row(cells: impl IntoIterator<Item = impl AsRef<str>>) -> String {
    let (mut row, mut filled_length) = (String::new(), 0);
    for (column, cell) in cells.into_iter().enumerate() {
        if column > 0 {
            row.push_str(if row.is_empty() { "|" } else { " |" });
        }
        for word in cell.as_ref().split_ascii_whitespace() {
            row.extend([if row.is_empty() { "" } else { " " }, word]);
            filled_length = row.len();
        }
    }
    row.truncate(filled_length);
    row
}
