//! Mail in files: Maildir, mbox (the reversible "mboxrd" kind) and single messages.

use std::{
    fs::{self, File},
    io::{self, BufRead, BufReader, Read, Write},
    path::{Path, PathBuf},
};

use crate::{mail::MAX_MESSAGE_BYTES, time::Time};

/// Every file that may hold mail at or under `path`, with its size, in the order of their names.
pub fn find(path: &Path) -> io::Result<Vec<(PathBuf, u64)>> {
    let metadata = fs::metadata(path)?;
    if !metadata.is_dir() {
        return Ok(vec![(path.to_owned(), metadata.len())]);
    }
    // Beside its messages a Maildir holds indexes, deliveries that are not finished, and folders named `.Sent`.
    let is_maildir = path.join("cur").is_dir() || path.join("new").is_dir();
    let mut entries = fs::read_dir(path)?.collect::<io::Result<Vec<_>>>()?;
    entries.sort_by_cached_key(fs::DirEntry::file_name);
    let mut found = Vec::new();
    for entry in entries {
        let (name, kind) = (entry.file_name(), entry.file_type()?);
        let is_hidden = name.as_encoded_bytes().starts_with(b".");
        let is_wanted = match (kind.is_dir(), is_maildir) {
            (true, true) => name != "tmp" && name != ".notmuch",
            (true, false) => !is_hidden,
            (false, _) => !is_maildir && !is_hidden && entry.path().is_file(),
        };
        if is_wanted {
            found.extend(find(&entry.path())?);
        }
    }
    Ok(found)
}

/// One message, or why a stretch of a file is not taken for one.
pub type Found = Result<Vec<u8>, &'static str>;

pub const NOT_MAIL: &str = "it is not mail";
const TOO_LARGE: &str = "a message is over the limit of 40 MiB";

/// Calls `each` with every message of a file, and with how many of the file's bytes it took up.
pub fn read(path: &Path, mut each: impl FnMut(Found, u64) -> io::Result<()>) -> io::Result<()> {
    let mut file = BufReader::with_capacity(64 << 10, File::open(path)?);
    let in_maildir = path.parent().and_then(Path::file_name).is_some_and(|folder| folder == "cur" || folder == "new");
    let is_single = in_maildir || path.extension().is_some_and(|extension| extension.eq_ignore_ascii_case("eml"));
    if !is_single && without_bom(file.fill_buf()?).starts_with(b"From ") {
        return read_mbox(file, each);
    }
    let mut raw = Vec::new();
    let size = file.take(MAX_MESSAGE_BYTES as u64 + 1).read_to_end(&mut raw)? as u64;
    raw.drain(..raw.len() - without_envelope(&raw).len());
    if size > MAX_MESSAGE_BYTES as u64 {
        return each(Err(TOO_LARGE), size);
    }
    let is_mail = !raw.is_empty() && (is_single || starts_with_header(&raw));
    each(if is_mail { Ok(raw) } else { Err(NOT_MAIL) }, size)
}

fn without_bom(bytes: &[u8]) -> &[u8] {
    bytes.strip_prefix("\u{feff}".as_bytes()).unwrap_or(bytes)
}

/// Without the `From ` line that a message keeps when it is cut from an mbox.
pub fn without_envelope(raw: &[u8]) -> &[u8] {
    match memchr::memchr(b'\n', raw) {
        Some(end) if without_bom(raw).starts_with(b"From ") && !starts_with_header(raw) => &raw[end + 1..],
        _ => raw,
    }
}

fn starts_with_header(raw: &[u8]) -> bool {
    let name = without_bom(raw).trim_ascii_start().split(|&byte| byte == b':').next().unwrap_or_default();
    let is_name = name.trim_ascii_end().iter().all(|&byte| byte.is_ascii_alphanumeric() || b"-_.".contains(&byte));
    is_name && !name.is_empty() && name.len() < raw.len()
}

/// Some programs leave `From ` unquoted in a body, so a separator must also carry a time of day and a year.
fn is_separator(line: &[u8]) -> bool {
    let digits = |bytes: &[u8]| bytes.iter().all(u8::is_ascii_digit);
    line.starts_with(b"From ")
        && line.windows(5).any(|time| time[2] == b':' && digits(&time[..2]) && digits(&time[3..]))
        && line.windows(5).any(|year| year[0] == b' ' && digits(&year[1..]))
}

fn is_quoted_from(line: &[u8]) -> bool {
    line[line.iter().take_while(|&&byte| byte == b'>').count()..].starts_with(b"From ")
}

fn read_mbox(mut file: impl BufRead, mut each: impl FnMut(Found, u64) -> io::Result<()>) -> io::Result<()> {
    let (mut line, mut raw) = (Vec::new(), Vec::new());
    let mut taken = file.skip_until(b'\n')? as u64;
    loop {
        line.clear();
        taken += file.by_ref().take(MAX_MESSAGE_BYTES as u64).read_until(b'\n', &mut line)? as u64;
        if !line.is_empty() && !is_separator(&line) {
            if raw.len() <= MAX_MESSAGE_BYTES {
                raw.extend(&line[usize::from(line[0] == b'>' && is_quoted_from(&line))..]);
            }
            continue;
        }
        // The blank line before a separator is the file's, not the message's.
        let blank = if raw.ends_with(b"\n\r\n") { 2 } else { usize::from(raw.ends_with(b"\n\n")) };
        raw.truncate(raw.len() - blank);
        match std::mem::take(&mut raw) {
            raw if raw.len() > MAX_MESSAGE_BYTES => each(Err(TOO_LARGE), std::mem::take(&mut taken))?,
            raw if raw.is_empty() => {}
            raw => each(Ok(raw), std::mem::take(&mut taken))?,
        }
        if line.is_empty() {
            return Ok(());
        }
    }
}

/// The format has no way to say that a message lacks a final line break, so such a one gains it.
pub fn write_mbox(file: &mut impl Write, raw: &[u8], date: Time) -> io::Result<()> {
    writeln!(file, "From MAILER-DAEMON {}", date.timestamp().strftime("%a %b %e %H:%M:%S %Y"))?;
    for line in raw.split_inclusive(|&byte| byte == b'\n') {
        file.write_all(if is_quoted_from(line) { b">" } else { b"" })?;
        file.write_all(line)?;
    }
    file.write_all(if raw.ends_with(b"\n") { b"\n" } else { b"\n\n" })
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;

    proptest! {
        #[test]
        fn an_mbox_gives_back_every_byte(messages in prop::collection::vec(prop::collection::vec(
            prop::sample::select(vec!["From a 10:00 2027\n", ">From b\n", ">>From c\r\n", "\n", "\r\n", "x\n", ">\n"]),
            0..6,
        ), 1..4)) {
            let messages: Vec<_> = messages.iter().map(|lines| format!("To: a\n{}", lines.concat()).into_bytes()).collect();
            let (mut mbox, mut read) = (Vec::new(), Vec::new());
            messages.iter().for_each(|raw| write_mbox(&mut mbox, raw, Time::EPOCH).unwrap());
            read_mbox(&mbox[..], |found, _| {
                read.push(found.unwrap());
                Ok(())
            }).unwrap();
            prop_assert_eq!(read, messages);
        }
    }
}
