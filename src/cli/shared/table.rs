//! Rows of cells: aligned in columns on a terminal, and whole and separated by tabs in a pipe.

use std::{fmt::Write, io::IsTerminal};

use anstyle::Style;
use unicode_width::{UnicodeWidthChar, UnicodeWidthStr};

use crate::mail::plain::one_line;

const WIDEST_COLUMN: usize = 44;
/// A list cuts no column to less than this, which a short id fits into.
const NARROWEST_COLUMN: usize = 12;
const GAP: &str = "  ";
/// A last column that would be narrower than this is not wrapped.
const NARROWEST_WRAPPED: usize = 24;
/// The characters of a short id after its kind, as in `msg_1a2b3c4d`.
const SHORT_ID_CHARS: usize = 8;

type Cells<const N: usize> = [(Style, String); N];

/// One entry of a list: `N` columns, and details. On a terminal the details stand below the columns. In a pipe each is
/// one more cell, even if it is empty.
pub struct Row<const N: usize> {
    columns: Cells<N>,
    details: Vec<Detail>,
}

struct Detail {
    style: Style,
    lines: Vec<String>,
    is_wrapped: bool,
}

impl<const N: usize> Row<N> {
    pub fn new(columns: Cells<N>) -> Self {
        Row { columns: columns.map(|(style, cell)| (style, one_line(&cell).into_owned())), details: Vec::new() }
    }

    /// Adds a detail whose lines are cut to the terminal's width.
    pub fn cut(self, style: Style, lines: impl IntoIterator<Item = String>) -> Self {
        self.with_detail(style, lines, false)
    }

    /// Adds a detail that is always shown whole.
    pub fn whole(self, style: Style, lines: impl IntoIterator<Item = String>) -> Self {
        self.with_detail(style, lines, true)
    }

    fn with_detail(mut self, style: Style, lines: impl IntoIterator<Item = String>, is_wrapped: bool) -> Self {
        let lines = lines.into_iter().map(|line| one_line(&line).into_owned()).filter(|line| !line.is_empty());
        self.details.push(Detail { style, lines: lines.collect(), is_wrapped });
        self
    }

    fn with_tabs(self) -> String {
        let details = self.details.into_iter().map(|detail| detail.lines.join(" "));
        self.columns.into_iter().map(|(_, cell)| cell).chain(details).collect::<Vec<_>>().join("\t") + "\n"
    }
}

/// Prints rows whose last cell must be shown whole. On a terminal, that cell is wrapped within its column.
pub fn table<const N: usize>(rows: impl IntoIterator<Item = Cells<N>>) {
    let mut rows: Vec<_> = rows.into_iter().map(Row::new).collect();
    if !std::io::stdout().is_terminal() {
        return print_with_tabs(rows);
    }
    let mut widths = widths(&rows).map(|width| width.min(WIDEST_COLUMN));
    let indent = widths[..N - 1].iter().filter(|&&width| width > 0).map(|width| width + GAP.len()).sum();
    widths[N - 1] = usize::MAX;
    if terminal_width().saturating_sub(indent) >= NARROWEST_WRAPPED {
        for row in &mut rows {
            row.columns[N - 1].1 = wrapped(&row.columns[N - 1].1, indent, indent);
        }
    }
    anstream::print!("{}", rows.iter().map(|row| aligned(&row.columns, &widths)).collect::<String>());
}

fn terminal_width() -> usize {
    let size = std::io::stdout().is_terminal().then(terminal_size::terminal_size).flatten();
    size.map_or(usize::MAX, |(width, _)| width.0.into())
}

/// `text` on one line, or on a terminal broken at spaces to fit. It starts at column `start`, and each later line at
/// `indent`. A word is never broken, so that ids and addresses can be copied.
pub fn wrapped(text: &str, start: usize, indent: usize) -> String {
    let (width, mut column, mut lines) = (terminal_width(), start, String::new());
    for (index, word) in one_line(text).split(' ').enumerate() {
        let separator = match index {
            0 => String::new(),
            _ if column + 1 + word.width() <= width => " ".to_owned(),
            _ => format!("\n{:indent$}", ""),
        };
        column = word.width() + if separator.starts_with('\n') { indent } else { column + separator.len() };
        lines.extend([&separator, word]);
    }
    lines
}

/// Prints rows whose columns are cut to fit the terminal's width.
pub fn list<const N: usize>(rows: impl IntoIterator<Item = Row<N>>) {
    if !std::io::stdout().is_terminal() {
        return print_with_tabs(rows);
    }
    let rows: Vec<_> = rows.into_iter().collect();
    let (room, mut widths) = (terminal_width(), widths(&rows));
    while widths.iter().filter(|&&width| width > 0).map(|width| width + GAP.len()).sum::<usize>()
        > room.saturating_add(GAP.len())
    {
        // The first column is an id or a name, which must stay whole.
        let Some(widest) = widths[1..].iter_mut().rev().max().filter(|width| **width > NARROWEST_COLUMN) else { break };
        *widest -= 1;
    }
    let mut page = String::new();
    for row in &rows {
        page += &aligned(&row.columns, &widths);
        for Detail { style, lines, is_wrapped } in &row.details {
            for line in lines {
                let line = match is_wrapped {
                    true => wrapped(line, GAP.len(), 2 * GAP.len()),
                    false => cut(line, room.saturating_sub(GAP.len()).max(NARROWEST_COLUMN)),
                };
                let _ = writeln!(page, "{GAP}{style}{line}{style:#}");
            }
        }
    }
    anstream::print!("{page}");
}

/// On a terminal, cuts each id to a prefix that no other of them has.
pub fn short_ids<'a>(ids: impl IntoIterator<Item = &'a mut String>) {
    let mut ids: Vec<_> = ids.into_iter().filter(|_| std::io::stdout().is_terminal()).collect();
    ids.sort();
    let shared = |pair: &[&mut String]| match pair[0].bytes().zip(pair[1].bytes()).position(|(one, other)| one != other)
    {
        Some(length) => length + 1,
        None => 0,
    };
    let needed = ids.windows(2).map(shared).max().unwrap_or(0);
    for id in ids {
        let length = needed.max(id.find('_').map_or(0, |at| at + 1) + SHORT_ID_CHARS);
        id.truncate(id.ceil_char_boundary(length));
    }
}

fn print_with_tabs<const N: usize>(rows: impl IntoIterator<Item = Row<N>>) {
    anstream::print!("{}", rows.into_iter().map(Row::with_tabs).collect::<String>());
}

fn widths<const N: usize>(rows: &[Row<N>]) -> [usize; N] {
    std::array::from_fn(|column| rows.iter().map(|row| row.columns[column].1.width()).max().unwrap_or(0))
}

/// One line of cells. A column of width zero is left out, and the last one is not padded.
fn aligned(cells: &[(Style, String)], widths: &[usize]) -> String {
    let mut line = String::new();
    for (column, ((style, cell), &width)) in cells.iter().zip(widths).enumerate().filter(|(_, (_, width))| **width > 0)
    {
        let cell = cut(cell, width);
        let padding = if column + 1 == cells.len() { 0 } else { width.saturating_sub(cell.width()) + GAP.len() };
        let _ = write!(line, "{style}{cell}{style:#}{:padding$}", "");
    }
    line.trim_end().to_owned() + "\n"
}

fn cut(cell: &str, width: usize) -> String {
    if cell.width() <= width {
        return cell.to_owned();
    }
    let mut used = 1;
    let fits = |c: &char| {
        used += c.width().unwrap_or(0);
        used <= width
    };
    cell.chars().take_while(fits).chain(['…']).collect()
}
