//! Splits a text into lines with their quote depth, and repairs quotes that were wrapped again without their marks.

/// A line that the next word would have taken past this many bytes may have been wrapped.
const MIN_WRAP_WIDTH: usize = 64;

pub struct Line<'a> {
    pub offset: usize,
    /// How many `>` the line starts with.
    pub depth: usize,
    /// The line without its quote marks, and trimmed.
    pub text: &'a str,
    /// The line has no quote marks, but continues the quoted line above it and has been given that line's depth.
    pub is_rewrapped: bool,
    is_indented: bool,
    width: usize,
}

impl Line<'_> {
    /// Whether the line is quoted in some other way than by `>`: by an indent, `| ` or `Ann> `.
    pub fn has_other_quote_mark(&self) -> bool {
        self.is_indented
            || self.text.starts_with(['|', ':', ']', ')', '#', '%', '»'])
            || self.text.trim_start_matches(char::is_alphabetic).starts_with('>')
    }

    pub fn is_own_text(&self) -> bool {
        self.depth == 0 && !self.text.is_empty()
    }

    /// Whether the first word of `next` would not have fitted on this line.
    fn overflows_into(&self, next: &Line) -> bool {
        !self.text.is_empty() && self.width + 1 + next.text.find(' ').unwrap_or(next.text.len()) > MIN_WRAP_WIDTH
    }
}

/// The first `max_lines` lines of `text`.
pub fn split(text: &str, max_lines: usize) -> Vec<Line<'_>> {
    let ends = memchr::memchr_iter(b'\n', text.as_bytes()).map(|at| at + 1).chain([text.len()]);
    let lines = ends.take(max_lines).scan(0, |next, end| {
        let offset = std::mem::replace(next, end);
        let line = Some(&text[offset..end]).filter(|line| !line.is_empty())?;
        // mbox files put a `>` before a line that starts with "From ".
        let is_quote = line.starts_with('>') && !line.starts_with(">From ");
        let content = if is_quote { line.trim_start_matches(['>', ' ']) } else { line };
        Some(Line {
            offset,
            depth: line.bytes().take(line.len() - content.len()).filter(|&b| b == b'>').count(),
            text: content.trim(),
            is_rewrapped: false,
            is_indented: content.starts_with([' ', '\t']),
            width: line.len() - 1,
        })
    });
    let mut lines: Vec<_> = lines.collect();
    mark_rewrapped(&mut lines);
    lines
}

/// Gives unmarked lines the depth of the quote around them, where they look like the rest of a long quoted line.
fn mark_rewrapped(lines: &mut [Line]) {
    let mut start = 1;
    while start < lines.len() {
        let end = start + lines[start..].iter().take_while(|line| line.is_own_text()).count();
        let quoted = &lines[start - 1];
        if end > start && quoted.depth > 0 && is_continuation(quoted, &lines[start..end], lines.get(end)) {
            let depth = quoted.depth;
            lines[start..end].iter_mut().for_each(|line| (line.depth, line.is_rewrapped) = (depth, true));
        }
        start = end + 1;
    }
}

/// Whether the `unmarked` lines continue the line `above`, rather than answer it.
fn is_continuation(above: &Line, unmarked: &[Line], below: Option<&Line>) -> bool {
    // People answer the latest entry, and they do it where a sentence ends.
    let sentence_ends: &[char] = if above.depth == 1 { &['?', ':', '.', '!', '？', '。'] } else { &['?', '？'] };
    below.is_some_and(|below| below.depth > 0)
        && !above.text.ends_with(sentence_ends)
        && std::iter::once(above).chain(unmarked).zip(unmarked).all(|(line, next)| line.overflows_into(next))
}
