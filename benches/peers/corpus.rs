//! Real mail, repeated to any count. Each repetition has its own ids, so threads keep their shape.

use std::{fs, path::PathBuf};

use crate::support::{MAILBOX, OWNER};

/// One message in this many holds the rare word.
const RARE_EVERY: usize = 5000;
pub const RARE_WORD: &str = "zqneedle";
const FIRST_SECOND: i64 = 1_451_606_400;
const DECADE_SECONDS: i64 = 315_619_200;

pub struct Corpus(Vec<Vec<u8>>);

impl Corpus {
    pub fn load() -> Corpus {
        let folder = std::env::var_os("BENCH_MAIL").expect("set BENCH_MAIL to a folder of messages, one in each file");
        let mut paths = Vec::new();
        let mut folders = vec![PathBuf::from(folder)];
        while let Some(folder) = folders.pop() {
            for path in fs::read_dir(folder).unwrap().map(|entry| entry.unwrap().path()) {
                match path.extension().and_then(|extension| extension.to_str()) {
                    _ if path.is_dir() => folders.push(path),
                    Some("txt" | "eml") => paths.push(path),
                    _ => {}
                }
            }
        }
        paths.sort_by_key(|path| path.file_name().map(ToOwned::to_owned));
        Corpus(paths.iter().map(|path| fs::read(path).unwrap()).collect())
    }

    pub fn date(&self, number: usize, count: usize) -> jiff::Timestamp {
        jiff::Timestamp::from_second(FIRST_SECOND + DECADE_SECONDS * number as i64 / count as i64).unwrap()
    }

    /// Message `number` of `count`, whose dates rise evenly over ten years.
    pub fn message(&self, number: usize, count: usize) -> Vec<u8> {
        let date = self.date(number, count);
        let mut message = format!("Date: {}\n", date.strftime("%a, %d %b %Y %T +0000")).into_bytes();
        let mut lines = self.0[number % self.0.len()].split_inclusive(|&byte| byte == b'\n');
        let mut name = Vec::new();
        for line in lines.by_ref().take_while(|line| !line.trim_ascii().is_empty()) {
            if !line[0].is_ascii_whitespace() {
                name = line.split(|&byte| byte == b':').next().unwrap().to_ascii_lowercase();
            }
            match &name[..] {
                b"date" => {}
                _ if name.starts_with(b"from ") => {}
                b"message-id" | b"references" | b"in-reply-to" => {
                    let opening = format!("<{}.", number / self.0.len());
                    message.extend(line.split(|&byte| byte == b'<').collect::<Vec<_>>().join(opening.as_bytes()));
                }
                b"subject" if number % RARE_EVERY == 7 => {
                    message.extend([line.trim_ascii_end(), b" zqneedle\n"].concat())
                }
                _ => message.extend(line),
            }
        }
        message.push(b'\n');
        message.extend(lines.flatten());
        // Repetitions would otherwise add no words to an index.
        let mut random = fastrand::Rng::with_seed(number as u64);
        message.extend((0..3).flat_map(|_| format!("uq{:012x}\n", random.u64(..1 << 48)).into_bytes()));
        message
    }

    /// As it would come to the mailbox from its owner, starting a thread of its own.
    pub fn incoming(&self, number: usize) -> Vec<u8> {
        let original = self.message(number, self.0.len());
        let mut message = format!("From: {OWNER}\nTo: {MAILBOX}\nMessage-ID: <{number}@bench>\n").into_bytes();
        let (mut in_body, mut is_kept) = (false, true);
        for line in original.split_inclusive(|&byte| byte == b'\n') {
            in_body |= line == b"\n";
            if !line[0].is_ascii_whitespace() {
                let replaced = ["from:", "to:", "message-id:", "references:", "in-reply-to:"];
                is_kept = !replaced.iter().any(|name| line.to_ascii_lowercase().starts_with(name.as_bytes()));
            }
            if in_body || is_kept {
                message.extend(line);
            }
        }
        message
    }

    /// A Maildir of `count` messages, which is kept between runs, and the size of its mail.
    pub fn maildir(&self, count: usize) -> (PathBuf, u64) {
        let folder = scratch().join(format!("maildir-{count}"));
        let name = |number: usize| folder.join(format!("cur/{number:08}:2,S"));
        if !name(count - 1).exists() {
            ["cur", "new", "tmp"].iter().for_each(|part| fs::create_dir_all(folder.join(part)).unwrap());
            (0..count).for_each(|number| fs::write(name(number), self.message(number, count)).unwrap());
        }
        // Reading it also warms the cache, for both sides alike.
        let bytes = (0..count).map(|number| fs::read(name(number)).unwrap().len() as u64).sum();
        (folder, bytes)
    }
}

/// Where what is slow to make is kept.
pub fn scratch() -> PathBuf {
    std::env::var_os("BENCH_SCRATCH").map_or(env!("CARGO_TARGET_TMPDIR").into(), PathBuf::from)
}
