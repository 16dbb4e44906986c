//! The mbox format: messages in one file, each after an envelope line that starts with `From `.
//!
//! We write "mboxrd", which quotes such lines in a body with `>` and so gives back every byte. Other programs leave
//! them unquoted, or write envelope lines without a sender or a date. The reader therefore judges each `From ` line by
//! its form and by the lines around it.

use std::{
    collections::{BTreeSet, VecDeque},
    io::{self, BufRead, Read, Write},
};

use jiff::{civil, tz::TimeZone};

use crate::{mail::MAX_MESSAGE_BYTES, time::Time};

/// How far past a `From ` line the reader looks for header fields.
const LOOKAHEAD_BYTES: usize = 64 << 10;

/// Fields that tell a mail header from text such as `Location: room 4`.
const MAIL_FIELDS: [&str; 12] = [
    "from",
    "to",
    "cc",
    "subject",
    "date",
    "message-id",
    "received",
    "return-path",
    "delivered-to",
    "reply-to",
    "mime-version",
    "content-type",
];
const WEEKDAYS: [&str; 7] = ["mon", "tue", "wed", "thu", "fri", "sat", "sun"];
const MONTHS: [&str; 12] = ["jan", "feb", "mar", "apr", "may", "jun", "jul", "aug", "sep", "oct", "nov", "dec"];

/// Whether a file that begins with `start` is an mbox.
pub fn is_mbox(start: &[u8]) -> bool {
    let first_line = without_bom(start).trim_ascii_start().split(|&byte| byte == b'\n').next().unwrap_or_default();
    (first_line.starts_with(b"From ") || is_lone_from(first_line)) && field_name(first_line).is_none()
}

/// Calls `each` with every message, the time in its envelope, and the number of bytes that were read for it. A message
/// over the size limit is cut off somewhere past that limit.
pub fn read(file: impl BufRead, mut each: impl FnMut(Vec<u8>, Option<Time>, u64) -> io::Result<()>) -> io::Result<()> {
    let mut lines = Lines { file, peeked: VecDeque::new() };
    let (mut line, mut message, mut bytes_read) = (Vec::new(), Vec::new(), 0);
    while lines.read_into(&mut line)? && without_bom(&line).trim_ascii().is_empty() {}
    // Writers do not quote a lone `From`, so it separates only in a file that starts with one.
    let splits_at_lone_from = is_lone_from(without_bom(&line));
    bytes_read += line.len() as u64;
    let mut time = time_in(&line);
    loop {
        let is_at_end = !lines.read_into(&mut line)?;
        bytes_read += line.len() as u64;
        let is_candidate = line.starts_with(b"From ") || (splits_at_lone_from && is_lone_from(&line));
        let ends_message = is_at_end || (is_candidate && lines.is_envelope(&line, final_blank_line(&message) > 0)?);
        if !ends_message {
            if message.len() <= MAX_MESSAGE_BYTES {
                message.extend(line.strip_prefix(b">").filter(|rest| needs_quoting(rest)).unwrap_or(&line));
            }
            continue;
        }
        // The blank line before an envelope line belongs to the file, not to the message.
        if message.len() <= MAX_MESSAGE_BYTES {
            message.truncate(message.len() - final_blank_line(&message));
        }
        if !message.is_empty() {
            each(std::mem::take(&mut message), time, std::mem::take(&mut bytes_read))?;
        }
        time = time_in(&line);
        if is_at_end {
            return Ok(());
        }
    }
}

/// The time in an envelope line, as in `Mon Dec  7 10:00:00 2026`, `7 Dec 2026 10:00` or `2026-12-07`. Writers disagree
/// on its zone, so it is taken as UTC.
pub fn time_in(envelope: &[u8]) -> Option<Time> {
    let line = String::from_utf8_lossy(envelope);
    let words: Vec<_> = line.split_whitespace().skip(2).collect();
    let number = |digits| {
        words
            .iter()
            .find(|word| word.len() == digits && !word.starts_with(['+', '-']) && word.parse::<i16>().is_ok())?
            .parse::<i16>()
            .ok()
    };
    let spelled = || {
        let month = MONTHS.iter().position(|month| is_in(month, &words))?;
        let date = civil::Date::new(number(4)?, month as i8 + 1, number(1).or(number(2))? as i8).ok()?;
        let time = words.iter().find(|word| is_time(word)).and_then(|word| word.parse().ok());
        Some(date.to_datetime(time.unwrap_or_default()))
    };
    let iso =
        || words.iter().filter(|word| word.contains('-')).find_map(|word| word.trim_end_matches('Z').parse().ok());
    Some(spelled().or_else(iso)?.to_zoned_datetime(TimeZone::UTC).ok()?.timestamp().into())
}

/// Appends one message. A message without a final line break gains one, since the format cannot express its absence.
pub fn write(file: &mut impl Write, raw: &[u8], date: Time) -> io::Result<()> {
    writeln!(file, "From MAILER-DAEMON {}", date.timestamp().strftime("%a %b %e %H:%M:%S %Y"))?;
    for line in raw.split_inclusive(|&byte| byte == b'\n') {
        file.write_all(if needs_quoting(line) { b">" } else { b"" })?;
        file.write_all(line)?;
    }
    file.write_all(if raw.ends_with(b"\n") { b"\n" } else { b"\n\n" })
}

/// The lines of a file, with lookahead.
struct Lines<R> {
    file: R,
    peeked: VecDeque<Vec<u8>>,
}

impl<R: BufRead> Lines<R> {
    /// Replaces `line` with the next line. Returns false at the end of the file.
    fn read_into(&mut self, line: &mut Vec<u8>) -> io::Result<bool> {
        match self.peeked.pop_front() {
            Some(peeked) => *line = peeked,
            None => self.read_from_file(line)?,
        }
        Ok(!line.is_empty())
    }

    /// The line that comes `index` lines after the next one. It is empty past the end of the file.
    fn peek(&mut self, index: usize) -> io::Result<&[u8]> {
        while self.peeked.len() <= index {
            let mut line = Vec::new();
            self.read_from_file(&mut line)?;
            self.peeked.push_back(line);
        }
        Ok(&self.peeked[index])
    }

    fn read_from_file(&mut self, line: &mut Vec<u8>) -> io::Result<()> {
        line.clear();
        self.file.by_ref().take(MAX_MESSAGE_BYTES as u64).read_until(b'\n', line)?;
        Ok(())
    }

    /// Whether `line`, which was just read, starts a new message. The less it looks like an envelope line, the more
    /// the lines after it must look like a header.
    fn is_envelope(&mut self, line: &[u8], follows_blank_line: bool) -> io::Result<bool> {
        Ok(match Form::of(line) {
            Form::Standard => follows_blank_line || field_name(self.peek(0)?).is_some(),
            Form::Empty => self.is_header_next(1)?,
            Form::Partial => self.is_header_next(2)?,
            Form::Prose => false,
        })
    }

    /// Whether the next lines are header fields, with at least `wanted` different ones from `MAIL_FIELDS`.
    fn is_header_next(&mut self, wanted: usize) -> io::Result<bool> {
        let (mut found, mut index, mut bytes) = (BTreeSet::new(), 0, 0);
        while found.len() < wanted {
            let line = self.peek(index)?;
            let is_folded = index > 0 && matches!(line.first(), Some(b' ' | b'\t'));
            let name = field_name(line);
            if (name.is_none() && !is_folded) || bytes > LOOKAHEAD_BYTES {
                return Ok(false);
            }
            let name = name.unwrap_or_default();
            found.extend(MAIL_FIELDS.iter().position(|known| name.eq_ignore_ascii_case(known.as_bytes())));
            (index, bytes) = (index + 1, bytes + line.len());
        }
        Ok(true)
    }
}

/// What follows the word `From` on a line.
enum Form {
    /// A sender and a date as in `Mon Dec  7 10:00:00 2026`.
    Standard,
    /// Nothing.
    Empty,
    /// A sender alone, a date alone, or a sender and a date in some other format.
    Partial,
    Prose,
}

impl Form {
    fn of(line: &[u8]) -> Form {
        // No envelope line is longer than the longest line that mail allows.
        if line.len() > 1000 {
            return Form::Prose;
        }
        let line = String::from_utf8_lossy(line);
        // UUCP appends the name of a host.
        let line = line.split(" remote from ").next().unwrap_or_default();
        let words: Vec<_> = line.split_whitespace().skip(1).collect();
        let (sender, date) = words.split_at(words.iter().rposition(|word| !is_date_word(word)).map_or(0, |at| at + 1));
        let is_standard = |date: &[&str]| is_in(date[0], &WEEKDAYS) && is_in(date[1], &MONTHS) && is_time(date[3]);
        match sender {
            _ if words.is_empty() => Form::Empty,
            _ if date.windows(4).any(is_standard) => Form::Standard,
            // A sender may hold spaces, as in `lena at example.com`, if a time of day follows it.
            _ if date.iter().any(|word| is_time(word)) => Form::Partial,
            [] => Form::Partial,
            [sender] if !sender.ends_with([':', ',', '.']) => Form::Partial,
            _ => Form::Prose,
        }
    }
}

/// Whether `word` is a weekday, a month, a number such as `2026-12-07`, or a time zone such as `+0100` or `(CET)`.
fn is_date_word(word: &str) -> bool {
    let word = word.trim_matches(['(', ')', ',']);
    let is_number_or_zone = word.chars().all(|c| c.is_ascii_digit() || c.is_ascii_uppercase() || "+-:./".contains(c));
    (is_number_or_zone && !word.ends_with([':', '.'])) || is_in(word, &WEEKDAYS) || is_in(word, &MONTHS)
}

fn is_in(word: &str, names: &[&str]) -> bool {
    names.iter().any(|name| word.eq_ignore_ascii_case(name))
}

fn is_time(word: &str) -> bool {
    word.as_bytes().windows(3).any(|part| part[0].is_ascii_digit() && part[1] == b':' && part[2].is_ascii_digit())
}

/// The name of the header field that `line` starts, if it starts one.
fn field_name(line: &[u8]) -> Option<&[u8]> {
    let name = line[..memchr::memchr(b':', line)?].trim_ascii_end();
    (!name.is_empty() && name.iter().all(u8::is_ascii_graphic)).then_some(name)
}

/// An empty envelope line that has lost its trailing space.
fn is_lone_from(line: &[u8]) -> bool {
    matches!(line, b"From" | b"From\r" | b"From\n" | b"From\r\n")
}

/// Whether `line` starts with `From `, after any number of `>`.
fn needs_quoting(line: &[u8]) -> bool {
    line[line.iter().take_while(|&&byte| byte == b'>').count()..].starts_with(b"From ")
}

/// The length of the blank line that ends `text`, or 0 if there is none.
fn final_blank_line(text: &[u8]) -> usize {
    if text.ends_with(b"\n\r\n") { 2 } else { usize::from(text.ends_with(b"\n\n")) }
}

pub fn without_bom(bytes: &[u8]) -> &[u8] {
    bytes.strip_prefix("\u{feff}".as_bytes()).unwrap_or(bytes)
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;

    const ENVELOPE: &str = "From a@example.org Mon Jan  1 00:00:00 2001";
    const HEADER: &str = "X-Folded: one\n two\nFrom: a@example.org\nSubject: Hi\n";

    fn messages(mbox: &str) -> Vec<String> {
        assert!(is_mbox(mbox.as_bytes()), "{mbox:?}");
        let mut found = Vec::new();
        let keep = |raw, _, _| {
            found.push(String::from_utf8(raw).unwrap());
            Ok(())
        };
        read(mbox.as_bytes(), keep).unwrap();
        found
    }

    #[test]
    fn every_form_of_envelope_line_separates() {
        for envelope in [
            ENVELOPE,
            "From ",
            "From",
            "From -",
            "From root",
            "From MAILER-DAEMON",
            "From a@example.org",
            "From a@example.org 2001-01-01",
            "From a@example.org 2001-01-01T00:00:00Z",
            "From a@example.org Mon, 1 Jan 2001 00:00:00 +0100 (CET)",
            "From a@example.org lun. janv.  1 00:00:00 2001",
            "From - Mon Jan 01 0:00 01",
            "From 1700000000@xxx Mon Jan 01 00:00:00 +0000 2001",
            "From a at example.org  Mon Jan  1 00:00:00 2001",
            "From a Mon Jan  1 00:00:00 2001 remote from relay",
        ] {
            for (newline, gap) in [("\n", ""), ("\n", "\n"), ("\r\n", ""), ("\r\n", "\r\n")] {
                let message = format!("{HEADER}\nText.\n").replace('\n', newline);
                let mbox = format!("{envelope}{newline}{message}{gap}").repeat(3);
                assert_eq!(messages(&mbox), [message.as_str(); 3], "{mbox:?}");
            }
        }
    }

    #[test]
    fn an_envelope_gives_its_time_in_any_usual_form() {
        for date in [
            "Mon Dec  7 10:00:00 2026",
            "Mon Dec 07 10:00:00 +0000 2026",
            "Mon, 7 Dec 2026 10:00:00 +0000",
            "2026-12-07T10:00:00Z",
        ] {
            let time = time_in(format!("From a@example.org {date}\n").as_bytes());
            assert_eq!(time.unwrap().timestamp().to_string(), "2026-12-07T10:00:00Z", "{date}");
        }
        assert_eq!(time_in(b"From MAILER-DAEMON\n"), None);
    }

    #[test]
    fn a_body_line_that_starts_with_from_does_not_separate() {
        for body in [
            "From here on.\n".to_owned(),
            "From \n\nFrom Lena\n".to_owned(),
            "From 10:00 on 5 May 2027 we are closed.\n".to_owned(),
            "From Mon 5 May 2027 10:00\nTo: Tue 6 May\nLocation: room 4\n".to_owned(),
            "From Berlin\nTo: Paris\nPrice: 40\n".to_owned(),
            format!("The log says:\n{ENVELOPE}\nand then it stops.\n"),
            format!("From the archive:\n{HEADER}"),
            format!("From Lena:\n{HEADER}"),
            format!("From a@example.org I got this\n{HEADER}"),
            format!("From\n{HEADER}"),
        ] {
            let message = format!("{HEADER}\n{body}");
            for envelope in [ENVELOPE, "From "] {
                assert_eq!(messages(&format!("{envelope}\n{message}").repeat(2)), [message.as_str(); 2]);
            }
        }
    }

    #[test]
    fn an_mbox_is_known_by_its_first_line() {
        assert_eq!(messages(&format!("\u{feff}\n\n{ENVELOPE}\n{HEADER}")), [HEADER]);
        assert!(!is_mbox(b"From: a@example.org\n") && !is_mbox(b"From : a@example.org\n") && !is_mbox(b""));
    }

    proptest! {
        #[test]
        fn an_mbox_gives_back_every_byte(bodies in prop::collection::vec(prop::collection::vec(
            prop::sample::select(vec![
                "From a Mon Jan  1 10:00 2027\n", "From \n", "From\n", ">From b\n", ">>From c\r\n", HEADER,
                "\n", "\r\n", "x\n", ">\n",
            ]),
            0..6,
        ), 1..4)) {
            let written: Vec<_> = bodies.iter().map(|lines| format!("To: a\n{}", lines.concat())).collect();
            let mut mbox = Vec::new();
            for message in &written {
                write(&mut mbox, message.as_bytes(), Time::EPOCH).unwrap();
            }
            prop_assert_eq!(messages(str::from_utf8(&mbox).unwrap()), written);
        }
    }
}
