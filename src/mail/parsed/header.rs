//! A block of headers, and the values in it.

use std::borrow::Cow;

use jiff::Timestamp;
use mail_parser::parsers::MessageStream;

use super::{Findings, Flaw, Party, encoding, invisible};

const MAX_FIELDS: usize = 1000;
const MAX_VALUE_BYTES: usize = 64 * 1024;

#[derive(Default)]
pub struct Headers<'a> {
    fields: Vec<(&'a [u8], &'a [u8])>,
    /// The body's charset, which also decodes header bytes that are not UTF-8.
    pub charset: Option<String>,
}

impl<'a> Headers<'a> {
    /// The headers that `raw` starts with, and the body after them.
    pub fn split(mut raw: &'a [u8], findings: &mut Findings) -> (Self, &'a [u8]) {
        let mut fields = Vec::new();
        loop {
            if let Some(body) = raw.strip_prefix(b"\r\n").or_else(|| raw.strip_prefix(b"\n")) {
                raw = body;
                break;
            }
            let (line, rest) = raw.split_at(folded_line_length(raw));
            match field(line) {
                Some((name, value)) => {
                    if fields.len() == MAX_FIELDS || value.len() > MAX_VALUE_BYTES {
                        findings.note(Flaw::LongHeaders);
                    }
                    if fields.len() < MAX_FIELDS {
                        fields.push((name, &value[..value.len().min(MAX_VALUE_BYTES)]));
                    }
                }
                // An mbox separator, or a stray line between two headers.
                None if (!fields.is_empty() || line.starts_with(b"From ")) && field(rest).is_some() => {}
                None => break,
            }
            raw = rest;
        }
        (Self { fields, charset: None }, raw)
    }

    pub fn is_empty(&self) -> bool {
        self.fields.is_empty()
    }

    pub fn all(&self, name: &str) -> impl Iterator<Item = Cow<'a, str>> {
        let named = self.fields.iter().filter(|(field, _)| field.eq_ignore_ascii_case(name.as_bytes()));
        named.map(|(_, value)| self.unfolded(value))
    }

    /// Every header's name and unfolded value, from the top down.
    pub fn in_order(&self) -> impl Iterator<Item = (&[u8], Cow<'a, str>)> {
        self.fields.iter().map(|(name, value)| (*name, self.unfolded(value)))
    }

    fn unfolded(&self, value: &'a [u8]) -> Cow<'a, str> {
        let charset = self.charset.as_deref().filter(|_| str::from_utf8(value).is_err());
        let text = encoding::text(value.trim_ascii(), charset);
        if text.contains('\n') { text.lines().collect::<String>().into() } else { text }
    }

    pub fn has(&self, name: &str) -> bool {
        self.fields.iter().any(|(field, _)| field.eq_ignore_ascii_case(name.as_bytes()))
    }

    /// The first header of that name, unfolded.
    pub fn get(&self, name: &str) -> Option<Cow<'a, str>> {
        self.all(name).next()
    }

    /// A header as one line for people to read.
    pub fn text(&self, name: &str, findings: &mut Findings) -> Option<String> {
        self.get(name).map(|value| invisible::line(&encoding::words(&value), findings))
    }

    /// The addresses in every header of that name.
    pub fn parties(&self, name: &str, findings: &mut Findings) -> Vec<Party> {
        let mut parties = Vec::new();
        let mut room = MAX_VALUE_BYTES;
        for value in self.all(name) {
            let line = encoding::header_line(&value);
            let parsed = MessageStream::new(line.as_bytes()).parse_address();
            for party in parsed.as_address().into_iter().flat_map(|list| list.iter()) {
                let Some(address) = party.address() else { continue };
                let name = party.name().map(|name| invisible::line(name, findings)).filter(|name| !name.is_empty());
                parties.push(Party { name, address: invisible::line(address, findings) });
            }
            let Some(left) = room.checked_sub(line.len()) else { break };
            room = left;
        }
        parties
    }

    /// The ids in a header, without their angle brackets.
    pub fn ids(&self, name: &str) -> Vec<String> {
        let value = self.get(name).unwrap_or_default();
        let ids: Vec<&str> = if value.contains('<') {
            value.split('<').skip(1).filter_map(|rest| Some(rest.split_once('>')?.0)).collect()
        } else if value.contains(' ') {
            value.split(' ').filter(|word| word.contains('@')).collect()
        } else {
            vec![&value]
        };
        let compact = |id: &str| match id.bytes().all(|byte| byte.is_ascii_graphic()) {
            true => id.to_owned(),
            false => id.replace(|c: char| c.is_whitespace() || c.is_control(), ""),
        };
        ids.into_iter().map(compact).filter(|id| !id.is_empty()).collect()
    }

    pub fn date(&self) -> Option<Timestamp> {
        Headers::time_in(&self.get("date")?)
    }

    /// When the last server received the message, by the topmost `Received`.
    pub fn received_at(&self) -> Option<Timestamp> {
        Headers::time_in(self.get("received")?.rsplit_once(';')?.1.trim())
    }

    fn time_in(value: &str) -> Option<Timestamp> {
        // A date that names no zone is taken as UTC.
        let line = format!("{value} +0000\n");
        match MessageStream::new(line.as_bytes()).parse_date().as_datetime().filter(|date| date.is_valid()) {
            Some(date) => Timestamp::from_second(date.to_timestamp()).ok(),
            None => value.parse().ok(),
        }
    }

    /// The first word of a header such as `Precedence`, in lower case. Empty if the header is absent.
    pub fn token(&self, name: &str) -> String {
        self.get(name).map(|value| first_word(&value)).unwrap_or_default()
    }

    /// The token and the decoded parameters of a header of the form `token; name=value; ...`.
    pub fn parameterised(&self, name: &str) -> Parameterised {
        let value = self.get(name).unwrap_or_default();
        let line = if value.contains('=') { encoding::header_line(&value) } else { String::new() };
        let parsed = MessageStream::new(line.as_bytes()).parse_content_type();
        let attributes = parsed.as_content_type().and_then(|header| header.attributes()).unwrap_or_default();
        let parameters = attributes.iter().map(|one| (one.name.to_string(), one.value.to_string())).collect();
        Parameterised { token: first_word(&value), parameters }
    }
}

fn first_word(value: &str) -> String {
    value.split([';', ' ', '\t', '(']).next().unwrap_or_default().trim_matches('"').to_ascii_lowercase()
}

fn folded_line_length(raw: &[u8]) -> usize {
    let mut ends = memchr::memchr_iter(b'\n', raw).map(|at| at + 1);
    ends.find(|&end| !matches!(raw.get(end), Some(b' ' | b'\t'))).unwrap_or(raw.len())
}

/// The name and value of a header line.
fn field(line: &[u8]) -> Option<(&[u8], &[u8])> {
    let (name, rest) = line.split_at(line.iter().position(|&b| b == b':' || !b.is_ascii_graphic())?);
    let padding = rest.iter().take_while(|&&b| b == b' ' || b == b'\t').count();
    rest[padding..].strip_prefix(b":").filter(|_| !name.is_empty()).map(|value| (name, value))
}

pub struct Parameterised {
    /// The value before the parameters, in lower case.
    pub token: String,
    parameters: Vec<(String, String)>,
}

impl Parameterised {
    pub fn get(&self, name: &str) -> Option<&str> {
        self.parameters.iter().find(|(other, _)| other == name).map(|(_, value)| value.as_str())
    }
}
