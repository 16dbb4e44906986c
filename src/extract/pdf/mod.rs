//! The text of a PDF file. `page` collects the glyphs that a person would see, and `layout` makes lines of them.

mod layout;
mod page;

use hayro_interpret::{
    InterpreterCache,
    hayro_syntax::{LoadPdfError, Pdf},
};
use memchr::memmem;

use super::{
    Problem,
    output::{Output, Stop},
};

/// How close to the end of a whole file its end marker is.
const END_MARKER_WITHIN: usize = 4096;

pub fn read(file: Vec<u8>, output: &mut Output) -> Result<(), Stop> {
    let is_whole = memmem::rfind(&file[file.len().saturating_sub(END_MARKER_WITHIN)..], b"%%EOF").is_some();
    // A file with only an owner's password opens, as it does in a viewer.
    let pdf = Pdf::new(file).map_err(|error| match error {
        LoadPdfError::Decryption(_) => Problem::Encrypted,
        LoadPdfError::Invalid => Problem::Damaged,
    })?;
    let cache = InterpreterCache::new();
    let mut unread = Vec::new();
    for (number, source) in (1..).zip(pdf.pages().iter()) {
        let page = page::read(source, &cache);
        output.hidden_text_removed |= page.has_hidden_text;
        if let Some(problem) = page.problem() {
            unread.push((number, problem));
            continue;
        }
        if pdf.pages().len() > 1 {
            output.section(format!("Page {number}"));
        }
        for line in layout::lines(&page.glyphs) {
            if line.is_empty() { output.gap() } else { output.line(&line)? }
        }
    }
    match unread.first() {
        _ if output.is_empty() && (!is_whole || pdf.pages().is_empty()) => Err(Problem::Damaged.into()),
        Some(&(_, problem)) if output.is_empty() => Err(problem.into()),
        _ => note_missing_text(&unread, is_whole, output),
    }
}

fn note_missing_text(unread: &[(usize, Problem)], is_whole: bool, output: &mut Output) -> Result<(), Stop> {
    if !unread.is_empty() || !is_whole {
        output.section("Not read".into());
    }
    for pages in unread.chunk_by(|a, b| a.0 + 1 == b.0 && a.1 == b.1) {
        let ((first, problem), (last, _)) = (pages[0], pages[pages.len() - 1]);
        let range = if first == last { format!("Page {first}") } else { format!("Pages {first} to {last}") };
        output.line(&format!("{range}: {problem}"))?;
    }
    output.line(if is_whole { "" } else { "The end of the file is missing, so some text may be too." })
}
