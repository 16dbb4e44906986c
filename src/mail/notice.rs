//! The code that marks a notice to the owner, and what the owner's answer to a notice asks for.

use std::{collections::BTreeSet, fmt, str::FromStr};

use super::parsed::{self, Attachment, ParsedMail, Text};

const PREFIX: &str = "rst-";
/// A text with more codes than this is not searched further, which bounds the work that a stranger can cause.
const MAX_CODES: usize = 100;

/// `rst-` and 12 random hex digits.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Code(String);

impl Code {
    pub const RANDOM_BYTES: usize = 6;

    pub fn of(random_hex: String) -> Code {
        Code(format!("{PREFIX}{random_hex}"))
    }

    /// Everything in `text` that has the shape of a code.
    pub fn all_in(text: &[u8]) -> BTreeSet<Code> {
        let length = PREFIX.len() + 2 * Code::RANDOM_BYTES;
        let candidates = memchr::memmem::find_iter(text, PREFIX).filter_map(|start| text.get(start..start + length));
        candidates.filter_map(|bytes| str::from_utf8(bytes).ok()?.parse().ok()).take(MAX_CODES).collect()
    }

    /// The same for a message's source, subject and text. If any attachment may be text, all are searched too.
    pub fn all_in_mail(raw: &[u8], mail: &ParsedMail) -> BTreeSet<Code> {
        let is_text = |file: &Attachment| {
            ["text/", "message/", "application/octet-stream"].iter().any(|it| file.content_type.starts_with(it))
        };
        let files = if mail.attachments.iter().any(is_text) { parsed::contents(raw) } else { Vec::new() };
        let own = [raw, mail.subject.as_bytes(), mail.text.whole().as_bytes()];
        own.into_iter().chain(files.iter().map(|(_, bytes)| &bytes[..])).flat_map(Code::all_in).collect()
    }

    pub fn as_str(&self) -> &str {
        &self.0
    }
}

impl FromStr for Code {
    type Err = ();
    fn from_str(text: &str) -> Result<Code, ()> {
        let digits = text.strip_prefix(PREFIX).ok_or(())?;
        let is_code = digits.len() == 2 * Code::RANDOM_BYTES && digits.bytes().all(|byte| byte.is_ascii_hexdigit());
        is_code.then(|| Code(text.to_owned())).ok_or(())
    }
}

impl fmt::Display for Code {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        f.write_str(&self.0)
    }
}

#[derive(Debug, PartialEq)]
pub enum Request {
    Send,
    Reject,
    /// The text stood between `send:` and `end`.
    SendText(String),
    /// The text lacked its `end` or its colon, so the owner must confirm it.
    Rewrite(String),
    NotUnderstood,
}

impl Request {
    /// Reads the owner's answer to the notice with this code.
    pub fn of(text: &Text, code: &Code) -> Request {
        let lines = own_lines(text.whole(), code);
        let Some(first) = lines.first() else { return Request::NotUnderstood };
        let end = lines.iter().position(|line| is_word(line, "end"));
        if is_word(first, "send") {
            // An owner who closes a text of their own has forgotten the colon, and does not want the draft sent.
            let own_text = end.map(|end| lines[1..end].join("\n").trim().to_owned()).filter(|text| !text.is_empty());
            return own_text.map_or(Request::Send, Request::Rewrite);
        }
        if is_word(first, "reject") {
            return Request::Reject;
        }
        let request = match end {
            Some(end) => new_text(&lines[..end]).map(Request::SendText),
            None => new_text(&own_lines(text.trimmed(true), code)).map(Request::Rewrite),
        };
        request.unwrap_or(Request::NotUnderstood)
    }
}

/// The lines from the first that is not blank up to the quoted notice, whose first line has its code.
/// An `end` in that quote therefore never closes the owner's text.
fn own_lines<'a>(text: &'a str, code: &Code) -> Vec<&'a str> {
    text.lines().skip_while(|line| line.trim().is_empty()).take_while(|line| !line.contains(code.as_str())).collect()
}

fn is_word(line: &str, word: &str) -> bool {
    let line = line.trim();
    line.strip_suffix('.').unwrap_or(line).trim_end().eq_ignore_ascii_case(word)
}

/// What follows `send:`, if the lines begin with that and anything does.
fn new_text(lines: &[&str]) -> Option<String> {
    let text = lines.join("\n");
    let (word, rest) = text.split_once(':')?;
    (word.trim().eq_ignore_ascii_case("send") && !rest.trim().is_empty()).then(|| rest.trim().to_owned())
}

#[cfg(test)]
mod tests {
    use super::*;

    const CODE: &str = "rst-0123456789ab";
    const GMAIL: &str =
        "\n\nOn Sat, 2 Jan 2027 at 10:00, <agent@example.org> wrote:\n\n> Notice rst-0123456789ab\n> end\n";
    const OUTLOOK: &str = "\n\nGet Outlook for iOS\n________________________________\nFrom: agent@example.org\n\
        Sent: Saturday, January 2, 2027 10:00\nTo: owner@example.com\nSubject: [rst-0123456789ab] Draft\n\nsend\nend\n";

    fn request(body: &str) -> Request {
        let raw = format!(
            "From: owner@example.com\nSubject: Re: [{CODE}] Draft\nContent-Type: text/plain; charset=utf-8\n\n{body}"
        );
        Request::of(&parsed::read(raw.as_bytes()).text, &CODE.parse().unwrap())
    }

    #[test]
    fn only_a_whole_first_line_decides() {
        for tail in ["", "\n\nSent from my iPhone", GMAIL, OUTLOOK] {
            for word in ["send", "Send", "SEND.", "\n \nsend\u{a0}", "send ."] {
                assert_eq!(request(&format!("{word}{tail}")), Request::Send, "{word:?} {tail:?}");
            }
            assert_eq!(request(&format!("Reject.{tail}")), Request::Reject);
            for other in ["", "approve", "send it", "send?", "don't send", "Hi,\nsend", "send:", "send:\nend", "> send"]
            {
                let found = request(&format!("{other}{tail}"));
                assert!(matches!(found, Request::NotUnderstood | Request::Rewrite(_)), "{other:?} {tail:?}: {found:?}");
            }
        }
    }

    #[test]
    fn a_text_goes_out_only_if_the_owner_closed_it() {
        for tail in ["", "\n\nSent from my iPhone", GMAIL, OUTLOOK] {
            let closed = request(&format!("Send: It is 40.\n\nThe end is near.\nEnd.{tail}"));
            assert_eq!(closed, Request::SendText("It is 40.\n\nThe end is near.".into()));
            assert_eq!(request(&format!("Send\n\nIt is 40.\nend{tail}")), Request::Rewrite("It is 40.".into()));
            let open = request(&format!("send:\nIt is 40.{tail}"));
            assert!(
                matches!(&open, Request::Rewrite(text) if text.starts_with("It is 40.") && !text.contains(CODE)),
                "{open:?}"
            );
        }
    }

    #[test]
    fn codes_are_found_by_their_shape() {
        let found = Code::all_in("Re: [rst-0123456789ab] first-class rst-0123 rst-0123456789aé".as_bytes());
        assert_eq!(Vec::from_iter(found.iter().map(Code::as_str)), [CODE]);
    }
}
