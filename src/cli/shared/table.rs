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

type Row<const N: usize> = [(Style, String); N];

/// Prints rows whose last cell must be shown whole. On a terminal, that cell is wrapped within its column.
pub fn table<const N: usize>(rows: impl IntoIterator<Item = Row<N>>) {
    let Some(mut rows) = for_terminal(rows) else { return };
    let mut widths = widths(&rows).map(|width| width.min(WIDEST_COLUMN));
    let indent = widths[..N - 1].iter().filter(|&&width| width > 0).map(|width| width + GAP.len()).sum();
    widths[N - 1] = usize::MAX;
    if terminal_width().saturating_sub(indent) >= NARROWEST_WRAPPED {
        for row in &mut rows {
            row[N - 1].1 = wrapped(&row[N - 1].1, indent, indent);
        }
    }
    anstream::print!("{}", rows.iter().map(|row| aligned(row, &widths)).collect::<String>());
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

/// Prints rows that are cut to the terminal's width. There, each cell after the first `columns` gets a line of its own.
pub fn list<const N: usize>(rows: impl IntoIterator<Item = Row<N>>, columns: usize) {
    list_wrapping(rows, columns, &[]);
}

/// Like `list`, but the cells below a row whose index is in `whole` are wrapped, and not cut.
pub fn list_wrapping<const N: usize>(rows: impl IntoIterator<Item = Row<N>>, columns: usize, whole: &[usize]) {
    let Some(rows) = for_terminal(rows) else { return };
    let room = terminal_width();
    let widths = &mut widths(&rows)[..columns];
    while widths.iter().filter(|&&width| width > 0).map(|width| width + GAP.len()).sum::<usize>()
        > room.saturating_add(GAP.len())
    {
        // The first column is an id or a name, which must stay whole.
        let Some(widest) = widths[1..].iter_mut().rev().max().filter(|width| **width > NARROWEST_COLUMN) else { break };
        *widest -= 1;
    }
    let mut page = String::new();
    for row in &rows {
        page += &aligned(&row[..columns], widths);
        for (index, (style, cell)) in row.iter().enumerate().skip(columns).filter(|(_, (_, cell))| !cell.is_empty()) {
            let cell = match whole.contains(&index) {
                true => wrapped(cell, GAP.len(), 2 * GAP.len()),
                false => cut(cell, room.saturating_sub(GAP.len()).max(NARROWEST_COLUMN)),
            };
            let _ = writeln!(page, "{GAP}{style}{cell}{style:#}");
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

/// The rows with each cell on one line; `None` if they were printed, because the output is not a terminal.
fn for_terminal<const N: usize>(rows: impl IntoIterator<Item = Row<N>>) -> Option<Vec<Row<N>>> {
    let rows = rows.into_iter().map(|row| row.map(|(style, cell)| (style, one_line(&cell).into_owned())));
    if std::io::stdout().is_terminal() {
        return Some(rows.collect());
    }
    anstream::print!("{}", rows.map(|row| row.map(|(_, cell)| cell).join("\t") + "\n").collect::<String>());
    None
}

fn widths<const N: usize>(rows: &[Row<N>]) -> [usize; N] {
    std::array::from_fn(|column| rows.iter().map(|row| row[column].1.width()).max().unwrap_or(0))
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
