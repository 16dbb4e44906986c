//! Compares a quoted entry with what the reader knows: the parent's text, and the mailbox's own name.

use super::lines::Line;
use crate::mail::Address;
use crate::mail::parsed::{Party, phrases};

/// What mail programs insert for a link or an image when they quote HTML as text.
const INSERTIONS: [&str; 8] = ["<http", "(http", "<mailto:", "(mailto:", "[mailto:", "<tel:", "(tel:", "[cid:"];
/// How much of a text's start or end identifies it.
const EDGE_CHARS: usize = 12;

/// What quoting does not change about a text: its letters, digits and symbols, without spacing or punctuation.
pub fn essence<'a>(lines: impl Iterator<Item = &'a str>) -> String {
    let mut essence = String::new();
    for line in lines {
        let mut chars = line.char_indices();
        while let Some((at, c)) = chars.next() {
            // A tick, an emoji or the `~~` of struck-out text can be the whole answer.
            let is_symbol = c == '~' || (c >= '\u{2190}' && c != '\u{fffd}' && !c.is_whitespace());
            if is_symbol || c.is_alphanumeric() {
                essence.push(c);
            } else if matches!(c, '<' | '(' | '[') && INSERTIONS.iter().any(|start| line[at..].starts_with(start)) {
                let _end_of_insertion = chars.find(|(_, c)| c.is_whitespace());
            }
        }
    }
    essence
}

/// Whether `text` has the start or the end of `quoted`, and so probably an earlier version of it.
pub fn starts_or_ends_within(quoted: &str, text: &str) -> bool {
    let end = quoted.char_indices().nth_back(EDGE_CHARS).map_or(0, |(at, _)| at);
    text.contains(crate::mail::plain::head(quoted, EDGE_CHARS)) || text.contains(&quoted[end..])
}

/// The mailbox, as the opening of an entry may name it.
pub struct Participant<'a> {
    address: &'a Address,
    /// The display name that the sender gave the mailbox, or else the part of its address before the `@`.
    name: String,
}

impl<'a> Participant<'a> {
    pub fn new(address: &'a Address, recipients: &[Party]) -> Self {
        let recipient = recipients.iter().find(|party| party.address.eq_ignore_ascii_case(address.as_str()));
        let name = recipient.and_then(|party| party.name.as_deref()).filter(|name| !name.contains('@'));
        Self { address, name: spaced_words(name.or(address.as_str().split('@').next()).unwrap_or_default()) }
    }

    /// Whether `opening` names the mailbox as the author or a recipient of its entry.
    pub fn is_named_in(&self, opening: &[Line]) -> bool {
        let is_subject = |line: &&str| phrases::label(line).is_some_and(|label| phrases::is_subject_label(&label));
        let lines: Vec<_> = opening.iter().map(|line| line.text).filter(|line| !is_subject(line)).collect();
        let has_header_block = lines.len() < opening.len();
        // A name counts only where no address says who is meant. An attribution may be wrapped before its address.
        let is_bare = |line: &str| {
            if has_header_block { !line.contains('@') } else { !lines.iter().any(|line| line.contains('@')) }
        };
        lines.iter().any(|line| self.has_address(line) || (is_bare(line) && spaced_words(line).contains(&self.name)))
    }

    fn has_address(&self, line: &str) -> bool {
        let words = line.split(|c: char| !(c.is_ascii_alphanumeric() || "@.+-_".contains(c)));
        words.filter_map(|word| word.trim_end_matches('.').split_once('@')).any(|(local, domain)| {
            let untagged = local.split('+').next().unwrap_or_default();
            [local, untagged]
                .iter()
                .any(|local| format!("{local}@{domain}").eq_ignore_ascii_case(self.address.as_str()))
        })
    }
}

/// The words of `text` in lower case, each between spaces, so that `contains` finds whole words only.
fn spaced_words(text: &str) -> String {
    let words = text.split(|c: char| !c.is_alphanumeric()).filter(|word| !word.is_empty());
    format!(" {} ", words.collect::<Vec<_>>().join(" ").to_lowercase())
}
