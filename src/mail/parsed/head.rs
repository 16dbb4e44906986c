//! A message's headers alone, for a provider that has only the MIME source to describe a message by.

use std::borrow::Cow;

use super::{Findings, header::Headers};
use crate::{mail::Summary, time::Time};

/// A signature covers the last header of a name, and a reader shows the first. So each of these may occur only once.
const SINGLE: [&str; 7] = ["from", "to", "cc", "subject", "reply-to", "content-type", "content-transfer-encoding"];

pub struct Head<'a> {
    headers: Headers<'a>,
    /// The header lines, with the empty line after them.
    block: &'a [u8],
    has_body: bool,
    is_cut: bool,
}

impl<'a> Head<'a> {
    pub fn of(raw: &'a [u8]) -> Head<'a> {
        let findings = &mut Findings::default();
        let (headers, body) = Headers::split(raw, findings);
        Head {
            headers,
            block: &raw[..raw.len() - body.len()],
            has_body: !body.is_empty(),
            is_cut: findings.flaw.is_some(),
        }
    }

    /// The addresses and the subject.
    pub fn summary(&self) -> Summary {
        let addresses = |name| -> Vec<String> {
            self.headers.parties(name, &mut Findings::default()).into_iter().map(|party| party.address).collect()
        };
        Summary {
            header_from: <[String; 1]>::try_from(addresses("from")).ok().map(|[only]| only),
            envelope_from: self.headers.ids("return-path").into_iter().next(),
            to: addresses("to"),
            cc: addresses("cc"),
            reply_to: addresses("reply-to"),
            subject: self.headers.text("subject", &mut Findings::default()).unwrap_or_default(),
            ..Summary::default()
        }
    }

    /// The first header of that name, unfolded.
    pub fn get(&self, name: &str) -> Option<String> {
        self.headers.get(name).map(Cow::into_owned)
    }

    pub fn date(&self) -> Option<Time> {
        self.headers.date().map(Time::from)
    }

    pub fn received_at(&self) -> Option<Time> {
        self.headers.received_at().map(Time::from)
    }

    pub fn has(&self, name: &str) -> bool {
        self.headers.has(name)
    }

    /// Every header's name and unfolded value, from the top down.
    pub fn in_order(&self) -> impl Iterator<Item = (&[u8], Cow<'a, str>)> {
        self.headers.in_order()
    }

    /// The Message-IDs that a reply to this message names in `References`, oldest first. The message's own is last.
    /// Empty if it has none.
    pub fn ancestry(&self) -> Vec<String> {
        let Some(own) = self.headers.ids("message-id").into_iter().next() else { return Vec::new() };
        let mut ids = self.headers.ids("references");
        if ids.is_empty() {
            ids.extend(self.headers.ids("in-reply-to").into_iter().next());
        }
        ids.push(own);
        ids
    }

    /// Whether two programs could read different values from these headers. A signature then proves nothing about the
    /// values that we show.
    pub fn is_ambiguous(&self) -> bool {
        let is_proper = |line: &[u8]| {
            let Some(line) = line.strip_suffix(b"\r\n") else { return false };
            let name = line.split(|&byte| byte == b':').next().unwrap_or_default();
            let starts_header = name.len() < line.len() && !name.is_empty() && name.iter().all(u8::is_ascii_graphic);
            !line.contains(&b'\r') && (starts_header || matches!(line.first(), None | Some(b' ' | b'\t')))
        };
        self.is_cut
            || (self.has_body && !self.block.ends_with(b"\r\n\r\n"))
            || !self.block.split_inclusive(|&byte| byte == b'\n').all(is_proper)
            || SINGLE.iter().any(|name| self.headers.all(name).count() > 1)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn headers_that_programs_read_differently_are_ambiguous() {
        let is_ambiguous = |top: &str| {
            Head::of(format!("{top}From: a@x.test\r\nTo:\r\n b@x.test\r\n\r\nHi").as_bytes()).is_ambiguous()
        };
        assert!(!is_ambiguous("Received: one\r\nReceived: two\r\n"));
        for top in [
            "FROM: b@x.test\r\n",
            "From : b@x.test\r\n",
            "From: b@x.test\r\nstray\r\nlines\r\n",
            "X: 1\rFrom: b@x.test\r\n",
            "From: b@x.test\n\n",
            &"X: 1\r\n".repeat(1000),
        ] {
            assert!(is_ambiguous(top), "{top:?}");
        }
    }
}
