//! Removes the characters that a model reads and a person does not see.

use std::borrow::Cow;

use super::Findings;
use crate::mail::plain::one_line;

/// The tags that follow a black flag to make it England's, Scotland's or Wales's. No other run of tags is drawn.
const FLAG_TAGS: [&str; 3] = [
    "\u{e0067}\u{e0062}\u{e0065}\u{e006e}\u{e0067}\u{e007f}",
    "\u{e0067}\u{e0062}\u{e0073}\u{e0063}\u{e0074}\u{e007f}",
    "\u{e0067}\u{e0062}\u{e0077}\u{e006c}\u{e0073}\u{e007f}",
];

/// `text` without invisible characters, and with `\n` for every kind of line break.
///
/// Joiners and selectors stay where they shape an emoji or a word.
pub fn strip<'a>(text: &'a str, findings: &mut Findings) -> Cow<'a, str> {
    let (mut kept, mut rest) = (String::new(), text);
    while let Some((at, c)) = next_invisible(rest) {
        kept.reserve(rest.len());
        kept.push_str(&rest[..at]);
        if rest.as_bytes()[at..].starts_with(b"\r\n") {
            kept.push('\n');
            rest = &rest[at + 2..];
            continue;
        }
        let previous = kept.chars().next_back().unwrap_or(' ');
        if let Some(tags) = FLAG_TAGS.iter().find(|tags| previous == '🏴' && rest[at..].starts_with(*tags)) {
            kept.push_str(tags);
            rest = &rest[at + tags.len()..];
            continue;
        }
        rest = &rest[at + c.len_utf8()..];
        let next = rest.chars().next().unwrap_or(' ');
        match c {
            '\x0b'..='\r' | '\u{85}' | '\u{2028}' | '\u{2029}' => kept.push('\n'),
            _ if changes_neighbours(previous, c, next) => kept.push(c),
            // Editors leave these behind in ordinary writing.
            '\u{ad}' | '\u{61c}' | '\u{200e}' | '\u{200f}' => {}
            // Embeddings and isolates mix Arabic or Hebrew with Latin text. Unlike overrides, they reverse no word.
            '\u{202a}'..='\u{202c}' | '\u{2066}'..='\u{2069}' => {}
            _ => findings.hidden_text |= !c.is_control(),
        }
    }
    if rest.len() == text.len() { text.into() } else { (kept + rest).into() }
}

/// [`strip`] for a subject or a name.
pub fn line(text: &str, findings: &mut Findings) -> String {
    one_line(&strip(text, findings)).trim().to_owned()
}

fn next_invisible(text: &str) -> Option<(usize, char)> {
    let mut at = 0;
    loop {
        let blocks = text.as_bytes()[at..].as_chunks::<8>().0.iter();
        at += 8 * blocks.take_while(|block| is_printable_ascii(block)).count();
        at += text.as_bytes()[at..].iter().position(|byte| !matches!(byte, b' '..=b'~'))?;
        let c = text[at..].chars().next()?;
        if is_invisible(c) {
            return Some((at, c));
        }
        at += c.len_utf8();
    }
}

/// Whether all eight bytes are from 0x20 to 0x7e, tested at once because every byte of text passes through here.
fn is_printable_ascii(block: &[u8; 8]) -> bool {
    let (bytes, each) = (u64::from_ne_bytes(*block), |byte| u64::from_ne_bytes([byte; 8]));
    // The top bit of a byte ends up set if the byte is 0x80 or more, is 0x7f, or is below 0x20.
    (bytes | bytes.wrapping_add(each(1)) | !bytes.wrapping_add(each(0x60))) & each(0x80) == 0
}

/// Controls, unusual line breaks and Unicode's default ignorable code points.
pub fn is_invisible(c: char) -> bool {
    matches!(c,
        '\0'..='\x08' | '\x0b'..='\x1f' | '\x7f'..='\u{9f}' | '\u{ad}' | '\u{34f}' | '\u{61c}'
        | '\u{115f}' | '\u{1160}' | '\u{17b4}' | '\u{17b5}' | '\u{180b}'..='\u{180f}'
        | '\u{200b}'..='\u{200f}' | '\u{2028}'..='\u{202e}' | '\u{2060}'..='\u{206f}' | '\u{3164}'
        | '\u{fe00}'..='\u{fe0f}' | '\u{feff}' | '\u{ffa0}' | '\u{fff0}'..='\u{fffb}'
        | '\u{1bca0}'..='\u{1bca3}' | '\u{1d173}'..='\u{1d17a}' | '\u{e0000}'..='\u{e0fff}')
}

/// Whether `c` changes how its neighbours are drawn.
fn changes_neighbours(previous: char, c: char, next: char) -> bool {
    // Arabic and related scripts, the scripts of India, Myanmar and Khmer.
    let joins = matches!(previous, '\u{620}'..='\u{dff}' | '\u{1000}'..='\u{109f}' | '\u{1780}'..='\u{17d3}');
    match c {
        '\u{200c}' => joins,
        '\u{200d}' => joins || ((is_pictograph(previous) || previous == '\u{fe0f}') && is_pictograph(next)),
        '\u{fe0e}' | '\u{fe0f}' => is_pictograph(previous) || (next == '\u{20e3}' && previous.is_ascii_graphic()),
        '\u{180b}'..='\u{180f}' => matches!(previous, '\u{1820}'..='\u{18aa}'),
        '\u{fe00}'..='\u{fe02}' | '\u{e0100}'..='\u{e011f}' => {
            matches!(previous, '\u{3400}'..='\u{9fff}' | '\u{20000}'..='\u{3ffff}')
        }
        _ => false,
    }
}

fn is_pictograph(c: char) -> bool {
    matches!(c,
        '©' | '®' | '‼' | '⁉' | '\u{2122}'..='\u{2bff}' | '〰' | '〽' | '㊗' | '㊙' | '\u{1f000}'..='\u{1faff}')
}
