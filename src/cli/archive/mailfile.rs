//! Finds and reads mail in files: a Maildir, an mbox or a single message.

use std::{
    fs::{self, File},
    io::{self, BufRead, BufReader, Read},
    path::{Path, PathBuf},
};

use super::mbox::{self, without_bom};
use crate::{mail::MAX_MESSAGE_BYTES, time::Time};

/// Every file that may hold mail at or under `path`, with its size, in the order of their names.
pub fn find(path: &Path) -> io::Result<Vec<(PathBuf, u64)>> {
    let metadata = fs::metadata(path)?;
    if !metadata.is_dir() {
        return Ok(vec![(path.to_owned(), metadata.len())]);
    }
    // A Maildir also holds index files, unfinished deliveries in `tmp`, and subfolders with names like `.Sent`.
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

/// One message with the time of its envelope or its file, or the reason why part of a file was skipped.
pub type Found = Result<(Vec<u8>, Time), &'static str>;

pub const NOT_MAIL: &str = "it is not mail";
const TOO_LARGE: &str = "a message is over the limit of 40 MiB";

/// Calls `each` with every message of a file, and with how many of the file's bytes it took up.
pub fn read(path: &Path, mut each: impl FnMut(Found, u64) -> io::Result<()>) -> io::Result<()> {
    let mut file = BufReader::with_capacity(64 << 10, File::open(path)?);
    let file_time =
        jiff::Timestamp::try_from(file.get_ref().metadata()?.modified()?).map_or_else(|_| Time::now(), Time::from);
    let in_maildir = path.parent().and_then(Path::file_name).is_some_and(|folder| folder == "cur" || folder == "new");
    let is_single = in_maildir || path.extension().is_some_and(|extension| extension.eq_ignore_ascii_case("eml"));
    if !is_single && mbox::is_mbox(file.fill_buf()?) {
        return mbox::read(file, |raw, time, size| {
            each(
                if raw.len() > MAX_MESSAGE_BYTES { Err(TOO_LARGE) } else { Ok((raw, time.unwrap_or(file_time))) },
                size,
            )
        });
    }
    let mut raw = Vec::new();
    let size = file.take(MAX_MESSAGE_BYTES as u64 + 1).read_to_end(&mut raw)? as u64;
    let envelope: Vec<_> = raw.drain(..raw.len() - without_envelope(&raw).len()).collect();
    if size > MAX_MESSAGE_BYTES as u64 {
        return each(Err(TOO_LARGE), size);
    }
    let is_mail = !raw.is_empty() && (is_single || starts_with_header(&raw));
    each(if is_mail { Ok((raw, mbox::time_in(&envelope).unwrap_or(file_time))) } else { Err(NOT_MAIL) }, size)
}

/// Strips the `From ` envelope line that a message keeps when it is cut out of an mbox.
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
