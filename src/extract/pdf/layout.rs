//! Makes lines of a page's glyphs. Text that stands side by side goes on one line, in whatever order it was drawn, so
//! an amount stays next to its label. Columns of prose are the exception, and are read one after the other.
//!
//! Distances are in points, and the constants are in multiples of the font size.

use std::{cmp::Reverse, collections::BTreeMap, ops::Range};

use hayro_interpret::kurbo::{Affine, Point, Rect, Vec2};
use unicode_bidi::{Direction, ParagraphBidiInfo, get_base_direction};
use unicode_normalization::UnicodeNormalization;

use crate::extract::output::row;

/// A wider gap separates words.
const WORD_GAP: f64 = 0.15;
/// A wider gap separates cells.
const CELL_GAP: f64 = 1.0;
/// Baselines this close are one line, which includes raised and lowered text.
const SAME_LINE: f64 = 0.5;
/// Lines further apart have an empty line between them.
const PARAGRAPH_GAP: f64 = 2.0;
/// A column of prose has at least this many lines of at least this width.
const PROSE_LINES: usize = 5;
const PROSE_WIDTH: f64 = 12.0;

pub struct Glyph {
    pub text: String,
    /// The start of its baseline, measured from the top left of the page.
    pub origin: Point,
    /// From `origin` to the end of its baseline.
    pub advance: Vec2,
    pub size: f64,
}

impl Glyph {
    pub fn is_space(&self) -> bool {
        self.text.trim().is_empty()
    }

    /// A ligature lists its letters in reading order, but `readable` expects a whole line as it is seen.
    fn letters_from_left(&self) -> String {
        let is_reversed = !self.text.is_ascii() && get_base_direction(self.text.as_str()) == Direction::Rtl;
        if is_reversed { self.text.chars().rev().collect() } else { self.text.clone() }
    }

    /// Whether this is `other` drawn again a little to the side, as a shadow.
    fn repeats(&self, other: &Glyph) -> bool {
        self.text == other.text && self.origin.distance(other.origin) < self.advance.length() / 2.0
    }

    pub fn bounds(&self) -> Rect {
        let up = Vec2::new(self.advance.y, -self.advance.x).normalize() * self.size * 0.7;
        Rect::from_points(self.origin, self.origin + self.advance + up)
    }
}

/// Text on one baseline with no wide gap in it, turned so that it runs from left to right.
struct Span {
    text: String,
    left: f64,
    right: f64,
    baseline: f64,
    size: f64,
    ends_raised: bool,
}

impl Span {
    fn is_level_with(&self, other: &Span) -> bool {
        (self.baseline - other.baseline).abs() < SAME_LINE * self.size.max(other.size)
    }

    fn overlaps(&self, other: &Range<f64>) -> bool {
        self.left < other.end && other.start < self.right
    }

    fn gap_to(&self, next: &Span) -> f64 {
        (next.left - self.right) / self.size.max(next.size)
    }

    fn append(&mut self, next: &Span, after_space: bool) {
        // A raised digit must not become part of the number before it.
        let is_raised = self.baseline - next.baseline > 0.2 * self.size && next.size < 0.85 * self.size;
        if after_space || self.gap_to(next) > WORD_GAP {
            self.text.push(' ');
        } else if is_raised
            && !self.ends_raised
            && self.text.ends_with(char::is_numeric)
            && next.text.starts_with(char::is_numeric)
        {
            self.text.push('^');
        }
        self.text.push_str(&next.text);
        self.right = self.right.max(next.right);
        self.ends_raised = is_raised;
        if next.size > self.size {
            (self.baseline, self.size) = (next.baseline, next.size);
        }
    }
}

/// The page's lines from top to bottom, with an empty one between paragraphs. Turned text follows the main text.
pub fn lines(glyphs: &[Glyph]) -> Vec<String> {
    let mut by_angle: BTreeMap<i32, Vec<&Glyph>> = BTreeMap::new();
    for glyph in glyphs {
        // In steps of 10 degrees, so that a slightly skewed scan has one direction.
        let angle = (glyph.advance.atan2().to_degrees() / 10.0).round() as i32;
        by_angle.entry(angle.rem_euclid(36) * 10).or_default().push(glyph);
    }
    let mut directions = Vec::from_iter(by_angle);
    directions.sort_by_key(|(_, glyphs)| Reverse(glyphs.len()));
    let mut lines = Vec::new();
    for (angle, glyphs) in directions {
        let spans = spans(&glyphs, Affine::rotate(-f64::from(angle).to_radians()));
        write(rows(spans), &mut lines);
        lines.push(String::new());
    }
    lines
}

/// Joins glyphs that were drawn one after the other.
fn spans(glyphs: &[&Glyph], upright: Affine) -> Vec<Span> {
    let mut spans: Vec<Span> = Vec::new();
    let mut after_space = false;
    for glyph in glyphs.chunk_by(|a, b| b.repeats(a)).map(|copies| copies[0]) {
        if glyph.is_space() {
            after_space = true;
            continue;
        }
        let Point { x: left, y: baseline } = upright * glyph.origin;
        let next = Span {
            text: glyph.letters_from_left(),
            left,
            right: left + glyph.advance.length(),
            baseline,
            size: glyph.size,
            ends_raised: false,
        };
        match spans.last_mut() {
            Some(span) if span.is_level_with(&next) && (-CELL_GAP..CELL_GAP).contains(&span.gap_to(&next)) => {
                span.append(&next, after_space);
            }
            _ => spans.push(next),
        }
        after_space = false;
    }
    spans
}

/// Groups spans into rows, in reading order.
fn rows(spans: Vec<Span>) -> Vec<Vec<Span>> {
    let band = column_band(&spans).unwrap_or(f64::INFINITY..f64::INFINITY);
    let (mut above, rest): (Vec<_>, Vec<_>) = spans.into_iter().partition(|span| span.baseline < band.start);
    // Programs draw columns of prose in reading order, so those spans are not sorted.
    let (columns, mut below): (Vec<_>, Vec<_>) = rest.into_iter().partition(|span| span.baseline <= band.end);
    above.sort_by(|a, b| a.baseline.total_cmp(&b.baseline));
    below.sort_by(|a, b| a.baseline.total_cmp(&b.baseline));
    let mut rows: Vec<Vec<Span>> = Vec::new();
    for span in above.into_iter().chain(columns).chain(below) {
        // A large heading is level with two small lines beside it, which must not be joined.
        let is_stacked = |other: &Span| {
            other.overlaps(&(span.left..span.right))
                && (other.baseline - span.baseline).abs() > 0.7 * other.size.max(span.size)
        };
        match rows.last_mut() {
            Some(row) if row[0].is_level_with(&span) && !row.iter().any(is_stacked) => row.push(span),
            _ => rows.push(vec![span]),
        }
    }
    rows
}

/// The stretch of the page, from top to bottom, in which blocks of prose stand side by side.
fn column_band(spans: &[Span]) -> Option<Range<f64>> {
    let prose: Vec<_> = spans.iter().filter(|span| span.right - span.left >= PROSE_WIDTH * span.size).collect();
    let continues = |a: &&Span, b: &&Span| {
        b.overlaps(&(a.left..a.right)) && (0.0..2.0 * PARAGRAPH_GAP * a.size).contains(&(b.baseline - a.baseline))
    };
    let blocks = prose.chunk_by(continues).filter(|block| block.len() >= PROSE_LINES);
    let blocks: Vec<Rect> = blocks
        .filter_map(|block| {
            // The middle line gives the width, since a title above the columns may have joined the block.
            let middle = block[block.len() / 2];
            let top = block.iter().find(|span| span.right < middle.right + PROSE_WIDTH * middle.size)?;
            Some(Rect::new(
                middle.left,
                top.baseline - top.size,
                middle.right,
                block.last()?.baseline + middle.size / 2.0,
            ))
        })
        .collect();
    let is_beside = |a: &Rect, b: &Rect| (a.x1 <= b.x0 || b.x1 <= a.x0) && a.y0 < b.y1 && b.y0 < a.y1;
    let columns = blocks.iter().filter(|block| blocks.iter().any(|other| is_beside(block, other)));
    columns.copied().reduce(|all, next| all.union(next)).map(|all| all.y0..all.y1)
}

fn write(rows: Vec<Vec<Span>>, lines: &mut Vec<String>) {
    let mut previous_baseline = None;
    let mut columns = Vec::new();
    for spans in rows {
        let (baseline, size) = (spans[0].baseline, spans[0].size);
        if previous_baseline
            .replace(baseline)
            .is_some_and(|previous| (baseline - previous).abs() > PARAGRAPH_GAP * size)
        {
            lines.push(String::new());
        }
        let cells = cells(spans);
        let texts = in_columns(&cells, &columns).unwrap_or_else(|| {
            if cells.len() >= 3 {
                columns = cells.iter().map(|cell| cell.left..cell.right).collect();
            }
            cells.iter().map(|cell| cell.text.as_str()).collect()
        });
        lines.push(readable(&row(texts)));
    }
}

fn cells(mut spans: Vec<Span>) -> Vec<Span> {
    spans.sort_by(|a, b| a.left.total_cmp(&b.left));
    let mut cells: Vec<Span> = Vec::new();
    for span in spans {
        match cells.last_mut() {
            Some(cell) if cell.gap_to(&span) < CELL_GAP => cell.append(&span, cell.gap_to(&span) < -CELL_GAP),
            _ => cells.push(span),
        }
    }
    cells
}

/// The cells with empty ones between them, if each lies under exactly one of a table's `columns`. This keeps a credit
/// apart from a debit. A label with a single amount is left as it is.
fn in_columns<'a>(cells: &'a [Span], columns: &[Range<f64>]) -> Option<Vec<&'a str>> {
    let mut texts = Vec::new();
    for cell in cells {
        let mut above = columns.iter().enumerate().filter(|(_, column)| cell.overlaps(column));
        let (column, _) = above.next().filter(|&(column, _)| column >= texts.len() && above.next().is_none())?;
        texts.resize(column, "");
        texts.push(cell.text.as_str());
    }
    (cells.len() >= 3).then_some(texts)
}

/// Puts right-to-left text in reading order, and spells out ligatures and Arabic letter forms so that search finds
/// them.
fn readable(line: &str) -> String {
    if line.is_ascii() {
        return line.to_owned();
    }
    let mut text = String::new();
    for c in ParagraphBidiInfo::new(line, None).reorder_line(0..line.len()).chars() {
        match c {
            '\u{2f00}'..='\u{2fdf}' | '\u{fb00}'..='\u{fdff}' | '\u{fe70}'..='\u{fefc}' => text.extend(c.nfkc()),
            // The Symbol font's bullet, which word processors use for lists.
            '\u{f0b7}' => text.push('•'),
            _ => text.push(c),
        }
    }
    text
}
