//! Cuts plain text into pages, and makes it safe to show in a terminal or on a single line.

use std::borrow::Cow;

/// One page of a longer text.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub struct Window<'a> {
    pub text: &'a str,
    pub total_chars: usize,
    /// Where the next window starts, if any text is left.
    pub next_offset: Option<usize>,
}

/// At most `max_chars` characters of `text`, starting at character `offset`.
pub fn window(text: &str, offset: usize, max_chars: usize) -> Window<'_> {
    let rest = &text[head(text, offset).len()..];
    let shown = head(rest, max_chars);
    let next_offset = (shown.len() < rest.len()).then(|| offset + max_chars);
    Window { text: shown, total_chars: text.chars().count(), next_offset }
}

/// The first `chars` characters of `text`.
pub fn head(text: &str, chars: usize) -> &str {
    text.char_indices().nth(chars).map_or(text, |(end, _)| &text[..end])
}

/// `text` without control characters and the characters that change its direction. Keeps `\n` and `\t`.
pub fn printable(text: &str) -> Cow<'_, str> {
    if text.contains(is_terminal_control) { text.replace(is_terminal_control, "").into() } else { text.into() }
}

/// [`printable`], with every kind of line break and tab as a space.
pub fn one_line(text: &str) -> Cow<'_, str> {
    if text.bytes().all(|byte| matches!(byte, b' '..=b'~')) {
        return text.into();
    }
    if !text.contains(is_break) {
        return printable(text);
    }
    text.replace("\r\n", " ").replace(is_break, " ").replace(is_terminal_control, "").into()
}

/// What is left of `text` without its spacing, punctuation and Markdown.
pub fn letters_and_digits(text: &str) -> String {
    text.chars().filter(|c| c.is_alphanumeric()).collect()
}

fn is_terminal_control(c: char) -> bool {
    (c.is_control() && c != '\n' && c != '\t') || matches!(c, '\u{202a}'..='\u{202e}' | '\u{2066}'..='\u{2069}')
}

fn is_break(c: char) -> bool {
    matches!(c, '\t'..='\r' | '\u{85}' | '\u{2028}' | '\u{2029}')
}

/// Whether a link's `label` already shows its `url`.
pub fn spells_out(label: &str, url: &str) -> bool {
    let bare = url.split_once(':').map_or(url, |(_, rest)| rest).trim_matches('/');
    let before = label.trim().trim_end_matches('/').strip_suffix(bare);
    before.is_some_and(|before| !before.ends_with(char::is_alphanumeric))
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;

    #[test]
    fn windows_count_characters() {
        assert_eq!(window("añb日本", 1, 3), Window { text: "ñb日", total_chars: 5, next_offset: Some(4) });
        assert_eq!(window("añb日本", 4, usize::MAX), Window { text: "本", total_chars: 5, next_offset: None });
        assert_eq!(window("añb", usize::MAX, 3), Window { text: "", total_chars: 3, next_offset: None });
    }

    #[test]
    fn terminals_get_no_commands() {
        assert_eq!(printable("a\x1b[2J\u{9b}b\r\n\tc\u{202e}\x07"), "a[2Jb\n\tc");
        assert_eq!(one_line("a\r\nb\rc\u{2028}d\te\x1b"), "a b c d e");
    }

    proptest! {
        #[test]
        fn windows_add_up_to_the_text(text in ".{0,80}", size in 1..20usize) {
            let (mut joined, mut offset) = (String::new(), Some(0));
            while let Some(at) = offset {
                let window = window(&text, at, size);
                joined.push_str(window.text);
                offset = window.next_offset;
            }
            prop_assert_eq!(joined, text);
        }
    }
}
