//! Parses an answer as Markdown, except where that would change what the text says.
//!
//! An answer is plain text first: `40*30*20` and `__init__.py` hold no emphasis. Punctuation that the parser would
//! misread is masked, by swapping it for a Unicode noncharacter, and is swapped back in the parser's events.

use std::ops::Range;

use pulldown_cmark::{CodeBlockKind, CowStr, Event, LinkType, Options, Parser, Tag, TagEnd};

use super::has_link_scheme;
use crate::mail::fold::is_unspaced;

/// There are as many noncharacters from `FIRST_MASK` on as there are marks here.
const PUNCTUATION: &str = "!\"#$%&'()*+,-./:;<=>?@[\\]^_`{|}~";
const FIRST_MASK: u32 = 0xfdd0;
/// Masking one construct can uncover another, so the text is parsed again, up to this many times.
const MAX_ROUNDS: usize = 6;

type Spanned<'a> = (Event<'a>, Range<usize>);

/// The events of `text`, or `None` if it cannot be rendered faithfully.
pub fn parse(text: &str) -> Option<Vec<Event<'static>>> {
    if text.chars().any(|c| unmask(c) != c) {
        return None;
    }
    let mut text = masked(text, never_syntax(text));
    for _ in 0..MAX_ROUNDS {
        let options = Options::ENABLE_TABLES | Options::ENABLE_STRIKETHROUGH;
        let events: Vec<Spanned> = Parser::new_ext(&text, options).into_offset_iter().collect();
        let misread = misread_marks(&text, &events);
        if misread.is_empty() {
            return Some(events.into_iter().map(|(event, _)| unmasked(event)).collect());
        }
        text = masked(&text, misread);
    }
    None
}

/// Where the escapes, entities and link definitions are, all of which would drop characters.
fn never_syntax(text: &str) -> Vec<usize> {
    let is_masked = |&(at, mark): &(usize, &str)| match mark {
        ":" => text[..at].ends_with(']'),
        "|" => text[..at].ends_with('\\'),
        _ => true,
    };
    text.match_indices(['\\', '&', ':', '|']).filter(is_masked).map(|(at, _)| at).collect()
}

fn masked(text: &str, mut offsets: Vec<usize>) -> String {
    offsets.sort_unstable();
    let mask = |c| char::from_u32(FIRST_MASK + PUNCTUATION.find(c)? as u32);
    text.char_indices().map(|(at, c)| offsets.binary_search(&at).ok().and_then(|_| mask(c)).unwrap_or(c)).collect()
}

fn unmask(c: char) -> char {
    let index = u32::from(c).wrapping_sub(FIRST_MASK) as usize;
    PUNCTUATION.as_bytes().get(index).map_or(c, |&mark| mark.into())
}

fn unmasked(event: Event) -> Event<'static> {
    let plain = |text: CowStr| CowStr::from(text.chars().map(unmask).collect::<String>());
    match event {
        Event::Text(text) => Event::Text(plain(text)),
        Event::Code(text) => Event::Code(plain(text)),
        Event::Html(text) => Event::Html(plain(text)),
        Event::InlineHtml(text) => Event::InlineHtml(plain(text)),
        Event::Start(Tag::CodeBlock(CodeBlockKind::Fenced(language))) => {
            Event::Start(Tag::CodeBlock(CodeBlockKind::Fenced(plain(language))))
        }
        Event::Start(Tag::Link { link_type, dest_url, title, .. } | Tag::Image { link_type, dest_url, title, .. }) => {
            Event::Start(Tag::Link { link_type, dest_url: plain(dest_url), title: plain(title), id: "".into() })
        }
        Event::End(TagEnd::Image) => Event::End(TagEnd::Link),
        event => event.into_static(),
    }
}

/// The offsets of the marks that the parser took for Markdown, and that a writer most likely meant as text.
fn misread_marks(text: &str, events: &[Spanned]) -> Vec<usize> {
    let mut marks = Vec::new();
    // The items of each open list.
    let mut lists: Vec<Vec<Range<usize>>> = Vec::new();
    for (index, (event, range)) in events.iter().enumerate() {
        let (before, source, after) = (&text[..range.start], &text[range.clone()], &text[range.end..]);
        let all = |mark: char| source.match_indices(mark).map(|(at, _)| range.start + at);
        let ends = |width: usize| (range.start..range.start + width).chain(range.end - width..range.end);
        match event {
            Event::Start(tag @ (Tag::Emphasis | Tag::Strong | Tag::Strikethrough)) => {
                let width = if *tag == Tag::Strong || source.starts_with("~~") { 2 } else { 1 };
                marks.extend(ends(width).filter(|_| !is_emphasis(before, source, after, width)));
            }
            Event::Code(_) if !is_code_span(before, source, after) => marks.extend(all('`')),
            Event::Start(Tag::Link { link_type: LinkType::Inline, dest_url, .. } | Tag::Image { dest_url, .. })
                if !has_link_scheme(dest_url) || source.trim_start_matches('!').starts_with("[]") =>
            {
                marks.extend(all('[').take(1));
            }
            Event::Start(Tag::Heading { .. }) if !source.starts_with('#') => {
                let underline = source.trim_end().trim_end_matches(['-', '=']).len();
                marks.push(range.start + underline);
            }
            Event::Start(Tag::Heading { .. }) if !is_heading(source) => marks.push(range.start),
            Event::Rule if !is_rule(source.trim()) => marks.extend(['*', '-', '_'].into_iter().flat_map(all)),
            Event::Start(Tag::BlockQuote(_)) if !is_quote(source.trim_start()) => marks.extend(all('>').take(1)),
            Event::Start(Tag::CodeBlock(CodeBlockKind::Fenced(info))) if !is_fence(source.trim(), info) => {
                let first_line = range.start + source.find('\n').unwrap_or(source.len());
                marks.extend(all('`').chain(all('~')).filter(|&at| at < first_line));
            }
            Event::Start(Tag::Table(columns)) if source.lines().any(|row| cells(row) > columns.len()) => {
                marks.extend(all('|'));
            }
            Event::Start(Tag::List(_)) => lists.push(Vec::new()),
            Event::Start(Tag::Item) => lists.last_mut().into_iter().for_each(|items| items.push(range.clone())),
            Event::End(TagEnd::List(_)) => {
                let items = lists.pop().unwrap_or_default();
                let is_in_diff = matches!(events.get(index + 1), Some((Event::Start(Tag::List(None)), _)))
                    && after.trim_start().starts_with('+');
                if is_in_diff || !is_list(items.iter().map(|item| text[item.clone()].trim())) {
                    let is_mark = |c: char| ".)*+-".contains(c);
                    marks.extend(items.iter().filter_map(|item| Some(item.start + text[item.clone()].find(is_mark)?)));
                }
            }
            _ => {}
        }
    }
    marks
}

/// Whether marks of this `width` stand around whole words, and not inside a name, a path, a sum or a pattern.
fn is_emphasis(before: &str, source: &str, after: &str, width: usize) -> bool {
    let inner = source[width..source.len() - width].trim_matches(['*', '_']);
    let is_bold = source.starts_with("**");
    let is_words = match source.as_bytes()[0] {
        b'_' => inner.contains(' ') && !inner.contains('_'),
        b'~' => width == 2 && inner.contains(char::is_alphanumeric),
        _ if is_bold => !source.starts_with("****") && !inner.starts_with(['/', ',']) && !inner.ends_with('/'),
        _ => inner.contains(char::is_alphabetic) && !inner.starts_with(['.', '/', ',', ')']) && !inner.ends_with('/'),
    };
    let is_in_word = |c: char| c.is_alphanumeric() && !is_unspaced(c);
    let is_gap = |c: char| c.is_whitespace() || c == '|' || !c.is_ascii() && !is_in_word(c) && unmask(c) == c;
    let opens = before.chars().rev().take(8).find(|c| !"([\"'*_~".contains(*c)).is_none_or(is_gap)
        || is_bold && ["**/", "**-"].iter().any(|joint| before.ends_with(joint));
    let closes = after.chars().take(8).find(|c| !")]\"'*_~.,;:!?".contains(*c)).is_none_or(is_gap)
        || after.starts_with("](")
        || is_bold && (inner.ends_with(':') || !after.starts_with(is_in_word));
    is_words && opens && closes
}

/// Backticks also serve as apostrophes, as opening quotation marks and in a shell's assignments.
fn is_code_span(before: &str, source: &str, after: &str) -> bool {
    let ends_before_word = source.ends_with(" `") && after.starts_with(char::is_alphanumeric);
    !before.ends_with(|c: char| c.is_ascii_alphanumeric() || c == '=') && !ends_before_word
}

/// One `#` also means "number", or starts a comment.
fn is_heading(source: &str) -> bool {
    let title = source.trim_start_matches('#').trim();
    let is_number_or_comment =
        !source.starts_with("##") && title.starts_with(|c: char| c.is_lowercase() || c.is_numeric());
    !title.is_empty() && !title.ends_with(" #") && !title.ends_with("##") && !is_number_or_comment
}

/// Underscores are a blank to fill in, and five stars are a cron schedule.
fn is_rule(source: &str) -> bool {
    source.chars().all(|c| c == '-') || matches!(source, "***" | "* * *")
}

/// `>` also means "more than", and `>>>` is Python's prompt.
fn is_quote(source: &str) -> bool {
    let is_amount = |rest: &str| rest.starts_with(|c: char| c.is_numeric() || "=$€£".contains(c));
    source.strip_prefix("> ").is_some_and(|rest| !rest.trim().is_empty() && !is_amount(rest))
}

/// A fence's first line is not shown, and a row of tildes may be an ornament.
fn is_fence(source: &str, info: &str) -> bool {
    let is_closed = source.contains('\n') && (source.ends_with("```") || source.ends_with("~~~"));
    is_closed && !info.contains(' ') && !source.starts_with("~~~~")
}

fn cells(row: &str) -> usize {
    let row = row.trim_start_matches(['>', ' ', '\t']).trim_end();
    let row = row.strip_prefix('|').unwrap_or(row);
    row.strip_suffix('|').unwrap_or(row).split('|').count()
}

/// Whether HTML's own bullets or numbers would say what the items' marks say.
fn is_list<'a>(items: impl ExactSizeIterator<Item = &'a str>) -> bool {
    let is_single = items.len() == 1;
    let mut next: Option<u64> = None;
    items.into_iter().all(|item| {
        let Some((mark, content)) = item.split_once(char::is_whitespace) else { return false };
        if matches!(mark, "-" | "*") {
            // A lone "- 5" is a sign or an operator.
            return !(is_single && content.starts_with(char::is_numeric));
        }
        let Some(number) = mark.strip_suffix('.').and_then(|digits| digits.parse::<u64>().ok()) else { return false };
        let counts_up = next.replace(number + 1).is_none_or(|expected| expected == number);
        counts_up && !mark.starts_with('0')
    })
}
