//! Splits HTML into tags and text by the rules of the HTML standard.
//!
//! html5ever's own tokeniser takes quadratic time over a tag with many attributes, and offers no way to stop it.

use std::borrow::Cow;

use html5ever::data::{C1_REPLACEMENTS, NAMED_ENTITIES};
use html5ever::tokenizer::{Tag, TagKind, Token};
use html5ever::{Attribute, QualName, ns};

/// Past this many attributes on one tag, only those that can hide the element are kept.
const MAX_ATTRIBUTES: usize = 24;
const HIDING_ATTRIBUTES: [&str; 6] = ["style", "class", "id", "hidden", "color", "bgcolor"];
const MAX_ENTITY_BYTES: usize = 33;

/// The HTML that is still to be read.
pub struct Tokens<'a>(pub &'a str);

impl Iterator for Tokens<'_> {
    type Item = Token;

    fn next(&mut self) -> Option<Token> {
        match self.0.as_bytes() {
            [] => None,
            [b'<', b'/', letter, ..] if letter.is_ascii_alphabetic() => self.tag(TagKind::EndTag, "</"),
            [b'<', letter, ..] if letter.is_ascii_alphabetic() => self.tag(TagKind::StartTag, "<"),
            [b'<', b'!' | b'/' | b'?', ..] => Some(self.comment()),
            [_, rest @ ..] => {
                let text = self.take(memchr::memchr(b'<', rest).map_or(self.0.len(), |at| at + 1));
                Some(Token::CharacterTokens(unescape(text, false).as_ref().into()))
            }
        }
    }
}

impl<'a> Tokens<'a> {
    /// The content of an element such as `<style>`, in which only its own end tag is a tag.
    pub fn raw_text(&mut self, name: &str) -> &'a str {
        let closes = |&at: &usize| {
            let rest = self.0.as_bytes()[at + 2..].split_at_checked(name.len());
            rest.is_some_and(|(tag, rest)| {
                tag.eq_ignore_ascii_case(name.as_bytes()) && rest.first().is_some_and(|&b| ends_name(b))
            })
        };
        self.take(memchr::memmem::find_iter(self.0.as_bytes(), "</").find(closes).unwrap_or(self.0.len()))
    }

    /// A comment, doctype or processing instruction. Only the start of its text is kept.
    fn comment(&mut self) -> Token {
        let is_proper = self.0.starts_with("<!--");
        let closes =
            |&at: &usize| !is_proper || self.0[..at].ends_with("--") || (at >= 7 && self.0[..at].ends_with("--!"));
        let end = memchr::memchr_iter(b'>', self.0.as_bytes()).find(closes);
        let comment = self.take(end.map_or(self.0.len(), |end| end + 1));
        Token::CommentToken(comment.get(..8).unwrap_or_default().into())
    }

    /// Reads a start or end tag. `None` if the input ends inside the tag.
    fn tag(&mut self, kind: TagKind, opening: &str) -> Option<Token> {
        self.take(opening.len());
        let name = lower_case(self.take_until(ends_name)).into();
        let mut attrs: Vec<Attribute> = Vec::new();
        let self_closing = loop {
            let gap = self.take_until(|b| !b.is_ascii_whitespace() && b != b'/');
            if *self.0.as_bytes().first()? == b'>' {
                self.take(1);
                break gap.ends_with('/');
            }
            let (name, value) = self.attribute()?;
            let has_room = attrs.len() < MAX_ATTRIBUTES || HIDING_ATTRIBUTES.contains(&name.as_ref());
            if has_room && attrs.iter().all(|earlier| *earlier.name.local != *name) {
                let value = unescape(value, true).as_ref().into();
                attrs.push(Attribute { name: QualName::new(None, ns!(), name.into()), value });
            }
        };
        Some(Token::TagToken(Tag { kind, name, self_closing, attrs, had_duplicate_attributes: false }))
    }

    fn attribute(&mut self) -> Option<(Cow<'a, str>, &'a str)> {
        let length = self.0.bytes().skip(1).position(|b| ends_name(b) || b == b'=')? + 1;
        let name = lower_case(self.take(length));
        let Some(rest) = self.0.trim_ascii_start().strip_prefix('=') else { return Some((name, "")) };
        self.0 = rest.trim_ascii_start();
        let value = match self.0.chars().next()? {
            quote @ ('"' | '\'') => {
                let length = memchr::memchr(quote as u8, &self.0.as_bytes()[1..])?;
                &self.take(length + 2)[1..=length]
            }
            _ => self.take_until(|b| b.is_ascii_whitespace() || b == b'>'),
        };
        Some((name, value))
    }

    fn take(&mut self, length: usize) -> &'a str {
        let taken;
        (taken, self.0) = self.0.split_at(length);
        taken
    }

    fn take_until(&mut self, ends: impl Fn(u8) -> bool) -> &'a str {
        self.take(self.0.bytes().position(ends).unwrap_or(self.0.len()))
    }
}

fn ends_name(b: u8) -> bool {
    b.is_ascii_whitespace() || b == b'/' || b == b'>'
}

pub fn lower_case(name: &str) -> Cow<'_, str> {
    if name.bytes().any(|b| b.is_ascii_uppercase()) { name.to_ascii_lowercase().into() } else { name.into() }
}

fn unescape(text: &str, in_attribute: bool) -> Cow<'_, str> {
    let (mut unescaped, mut rest) = (String::new(), text);
    while let Some(at) = memchr::memchr(b'&', rest.as_bytes()) {
        let (before, after) = (&rest[..at], &rest[at + 1..]);
        unescaped.push_str(before);
        let reference = after.strip_prefix('#').map_or_else(|| named_reference(after, in_attribute), numeric_reference);
        let (chars, after) = reference.unwrap_or(([Some('&'), None], after));
        unescaped.extend(chars.into_iter().flatten());
        rest = after;
    }
    if unescaped.is_empty() { text.into() } else { (unescaped + rest).into() }
}

/// The one or two characters that a reference stands for, and the text after it.
type Reference<'a> = ([Option<char>; 2], &'a str);

fn numeric_reference(text: &str) -> Option<Reference<'_>> {
    let (radix, text) = text.strip_prefix(['x', 'X']).map_or((10, text), |hex| (16, hex));
    let rest = text.trim_start_matches(|c: char| c.is_digit(radix));
    let digits = Some(&text[..text.len() - rest.len()]).filter(|digits| !digits.is_empty())?;
    let c = u32::from_str_radix(digits, radix).ok().filter(|&code| code != 0).and_then(|code| match code {
        0x80..0xa0 => C1_REPLACEMENTS[code as usize - 0x80],
        _ => char::from_u32(code),
    });
    Some(([c.or(Some(char::REPLACEMENT_CHARACTER)), None], rest.strip_prefix(';').unwrap_or(rest)))
}

fn named_reference(text: &str, in_attribute: bool) -> Option<Reference<'_>> {
    let letters = text.bytes().take(MAX_ENTITY_BYTES).take_while(u8::is_ascii_alphanumeric).count();
    let longest = letters + usize::from(text[letters..].starts_with(';'));
    // The table also holds every prefix of a name, as zeros.
    let (length, &(first, second)) = (2..=longest)
        .rev()
        .find_map(|length| Some((length, NAMED_ENTITIES.get(&text[..length]).filter(|chars| chars.0 != 0)?)))?;
    let (name, rest) = text.split_at(length);
    // `?a=1&copy=2` is an address, with no copyright sign in it.
    let is_query =
        in_attribute && !name.ends_with(';') && rest.starts_with(|c: char| c == '=' || c.is_ascii_alphanumeric());
    (!is_query).then(|| ([char::from_u32(first), char::from_u32(second).filter(|_| second != 0)], rest))
}
