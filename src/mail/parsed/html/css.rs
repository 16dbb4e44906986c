//! Splits CSS declarations and their values into pieces.

/// The assumed width and height of the reader's window, in pixels.
pub const VIEWPORT: f32 = 1000.0;
pub const DEFAULT_FONT_SIZE: f32 = 16.0;

pub struct Declaration<'a> {
    pub property: &'a str,
    pub value: &'a str,
    pub is_important: bool,
}

/// `css` in lower case, without comments, and with escaped letters spelled out.
pub fn normalise(css: &str) -> String {
    let mut plain = String::with_capacity(css.len());
    let (mut rest, mut quote) = (css, None);
    while let Some(at) = rest.bytes().position(|b| matches!(b, b'/' | b'\\' | b'"' | b'\'' | b'\n')) {
        plain.push_str(&rest[..at]);
        let c = char::from(rest.as_bytes()[at]);
        rest = &rest[at + 1..];
        match c {
            '/' if quote.is_none() && rest.starts_with('*') => {
                rest = rest[1..].split_once("*/").map_or("", |(_, after)| after);
            }
            '\\' => rest = unescape(rest, &mut plain),
            _ => {
                quote = next_quote(quote, c as u8);
                plain.push(c);
            }
        }
    }
    plain.push_str(rest);
    plain.make_ascii_lowercase();
    plain
}

/// Writes the character that is escaped at the start of `text`, and returns the text after it.
fn unescape<'a>(text: &'a str, plain: &mut String) -> &'a str {
    let (hex, rest) = text.split_at(text.bytes().take(6).take_while(u8::is_ascii_hexdigit).count());
    let (c, rest) = match u32::from_str_radix(hex, 16) {
        Ok(code) => (char::from_u32(code), rest.strip_prefix([' ', '\t', '\n']).unwrap_or(rest)),
        Err(_) => (text.chars().next(), &text[text.ceil_char_boundary(1)..]),
    };
    plain.extend(c.map(name_char));
    rest
}

/// Replaces escaped punctuation, which is part of a name and must not be read as syntax.
fn name_char(c: char) -> char {
    if c.is_alphanumeric() || c == '-' { c.to_ascii_lowercase() } else { '_' }
}

/// The quote that is open after byte `b`.
fn next_quote(open: Option<u8>, b: u8) -> Option<u8> {
    match open {
        Some(quote) => open.filter(|_| b != quote && b != b'\n'),
        None => matches!(b, b'"' | b'\'').then_some(b),
    }
}

/// The offset of the first of the `wanted` punctuation marks outside quotes and brackets.
pub fn find(css: &str, wanted: &[u8]) -> Option<usize> {
    let (mut quote, mut depth) = (None, 0usize);
    css.bytes().position(|b| {
        if b.is_ascii_alphanumeric() || b == b'-' {
            return false;
        }
        let is_free = quote.is_none();
        let is_found = is_free && depth == 0 && wanted.iter().any(|one| one.eq(&b));
        quote = next_quote(quote, b);
        match b {
            b'(' | b'[' | b'{' if is_free => depth += 1,
            b')' | b']' | b'}' if is_free => depth = depth.saturating_sub(1),
            _ => {}
        }
        is_found
    })
}

/// The trimmed pieces between `separators` that stand outside quotes and brackets.
pub fn split<'a>(mut css: &'a str, separators: &'static [u8]) -> impl Iterator<Item = &'a str> {
    let pieces = std::iter::from_fn(move || {
        let end = find(css, separators).unwrap_or(css.len());
        let piece = (!css.is_empty()).then(|| css[..end].trim());
        css = css.get(end + 1..).unwrap_or_default();
        piece
    });
    pieces.filter(|piece| !piece.is_empty())
}

/// The components of a value, such as `1px`, `solid` and `rgb(0, 0, 0)`.
pub fn words(value: &str) -> impl Iterator<Item = &str> {
    split(value, b" \t\r\n,/")
}

pub fn declarations(block: &str) -> impl Iterator<Item = Declaration<'_>> {
    split(block, b";").filter_map(|declaration| {
        let (property, value) = declaration.split_once(':')?;
        let important = value.strip_suffix("important").and_then(|value| value.trim_end().strip_suffix('!'));
        Some(Declaration {
            property: property.trim(),
            value: important.unwrap_or(value).trim(),
            is_important: important.is_some(),
        })
    })
}

/// The name and the arguments of `name(arguments)`.
pub fn function(value: &str) -> Option<(&str, &str)> {
    value.strip_suffix(')')?.split_once('(')
}

/// How deep the parentheses in `css` nest.
pub fn nesting(css: &str) -> usize {
    let depths = css.bytes().scan(0usize, |depth, b| {
        *depth = (*depth + usize::from(b == b'(')).saturating_sub(usize::from(b == b')'));
        Some(*depth)
    });
    depths.max().unwrap_or(0)
}
