//! A scripted IMAP server with no extensions: no IDLE, MOVE, UIDPLUS, ESEARCH, CONDSTORE or UIDNEXT.

use std::{collections::BTreeMap, sync::Arc};

use base64::{Engine, prelude::BASE64_STANDARD};
use parking_lot::{Mutex, MutexGuard};

use super::{
    BOT, PASSWORD,
    net::{self, Lines},
};

#[derive(Clone)]
pub struct Stored {
    pub raw: String,
    pub flags: Vec<String>,
    /// Gmail's labels, as the server writes them.
    pub labels: &'static str,
    pub size: usize,
    pub received_at: jiff::Timestamp,
}

/// Changes the answer to a command, which has its tagged line last. An answer without one ends the connection.
type Tamper = Box<dyn FnMut(&str, String) -> String + Send>;

pub struct State {
    pub capabilities: &'static str,
    /// Each folder's attributes and messages. A message's UID is its index plus one.
    pub folders: BTreeMap<String, (&'static str, Vec<Stored>)>,
    pub commands: Vec<String>,
    pub tamper: Tamper,
}

pub struct Fake {
    pub port: u16,
    state: Arc<Mutex<State>>,
}

impl Fake {
    pub fn start() -> Fake {
        let folders = BTreeMap::from([("INBOX".to_owned(), ("", Vec::new()))]);
        let state = State { capabilities: "", folders, commands: Vec::new(), tamper: Box::new(|_, answer| answer) };
        let state = Arc::new(Mutex::new(state));
        let its_state = state.clone();
        Fake { port: net::serve(move |stream| session(Lines::over(stream), &its_state)), state }
    }

    pub fn lock(&self) -> MutexGuard<'_, State> {
        self.state.lock()
    }

    pub fn deliver(&self, raw: &str) {
        self.lock().add("INBOX", raw);
    }
}

fn session(mut lines: Lines, state: &Mutex<State>) -> Option<()> {
    let mut folder = String::new();
    lines.write("* OK ready")?;
    loop {
        let line = lines.read()?;
        let (tag, command) = line.split_once(' ')?;
        let literal = command.strip_suffix('}').and_then(|rest| rest.rsplit('{').next()?.parse().ok());
        let mut more = String::new();
        if literal.is_some() || command.starts_with("AUTHENTICATE") {
            lines.write("+ ")?;
            more = lines.read_bytes(literal.unwrap_or(0))? + &lines.read()?;
        }
        let mut state = state.lock();
        state.commands.push(command.to_owned());
        let answer = match state.answer(command, &more, &mut folder) {
            Some(untagged) => format!("{untagged}TAG OK done"),
            None => "TAG NO refused".to_owned(),
        };
        let answer = (state.tamper)(command, answer);
        drop(state);
        lines.write(answer.replace("TAG ", &format!("{tag} ")))?;
        answer.contains("TAG ").then_some(())?;
    }
}

impl State {
    pub fn add(&mut self, folder: &str, raw: &str) -> &mut Stored {
        let stored = Stored {
            raw: raw.into(),
            flags: Vec::new(),
            labels: "",
            size: raw.len(),
            received_at: jiff::Timestamp::now(),
        };
        self.folders.get_mut(folder).unwrap().1.push_mut(stored)
    }

    /// The untagged lines; `None` for a refusal.
    fn answer(&mut self, command: &str, more: &str, open: &mut String) -> Option<String> {
        let words: Vec<_> = command.split(' ').map(|word| word.trim_matches('"')).collect();
        let token = BASE64_STANDARD.encode(format!("user={BOT}\x01auth=Bearer fresh\x01\x01"));
        Some(match words[..] {
            ["CAPABILITY"] => format!("* CAPABILITY IMAP4rev1{}\r\n", self.capabilities),
            ["LOGIN", BOT, _] if more == PASSWORD => String::new(),
            ["AUTHENTICATE", "XOAUTH2"] if more == token => String::new(),
            ["LIST", ..] => {
                self.folders.iter().map(|(name, (role, _))| format!("* LIST ({role}) \"/\" {name}\r\n")).collect()
            }
            ["CREATE", name] => {
                self.folders.insert(name.into(), ("", Vec::new())).map_or(String::new(), |_| unreachable!())
            }
            ["SELECT" | "EXAMINE", name] => {
                *open = name.to_owned();
                format!(
                    "* {} EXISTS\r\n* OK [UIDVALIDITY 1] ok\r\n* OK [PERMANENTFLAGS (\\Seen)] ok\r\n",
                    self.folders.get(name)?.1.len()
                )
            }
            ["APPEND", name, ..] => self.add(name, more).labels.to_owned(),
            ["UID", "SEARCH", ref criteria @ ..] => {
                let messages = &self.folders.get(open)?.1;
                let has = |index: usize, flag: &str| messages[index].flags.iter().any(|it| it == flag);
                let matches = |&index: &usize| match criteria {
                    ["UNSEEN"] => !has(index, "\\Seen"),
                    ["ANSWERED"] => has(index, "\\Answered"),
                    ["DELETED"] => has(index, "\\Deleted"),
                    ["UID", set] => indexes(set, messages.len()).contains(&index),
                    [.., "HEADER", _, value] => messages[index].raw.contains(value),
                    _ => true,
                };
                format!(
                    "* SEARCH{}\r\n",
                    (0..messages.len()).filter(matches).map(|index| format!(" {}", index + 1)).collect::<String>()
                )
            }
            ["UID", "FETCH", set, ..] => {
                let messages = &self.folders.get(open).filter(|(_, messages)| !messages.is_empty())?.1;
                indexes(set, messages.len())
                    .into_iter()
                    .map(|index| fetched(index + 1, &messages[index], command))
                    .collect()
            }
            ["UID", "STORE", uid, change, flag] => {
                let (flags, flag) = (
                    &mut self.folders.get_mut(open)?.1[uid.parse::<usize>().ok()? - 1].flags,
                    flag.trim_matches(['(', ')']),
                );
                flags.retain(|other| other != flag);
                flags.extend(change.starts_with('+').then(|| flag.to_owned()));
                String::new()
            }
            ["UID", "COPY", uid, folder] => {
                let copy = self.folders.get(open)?.1[uid.parse::<usize>().ok()? - 1].clone();
                self.folders.get_mut(folder)?.1.push(copy);
                String::new()
            }
            _ => return None,
        })
    }
}

fn indexes(set: &str, count: usize) -> Vec<usize> {
    let numbers: restante::mail::location::Numbers = set.replace('*', &count.to_string()).parse().unwrap();
    (0..count).filter(|&index| numbers.contains(index as u32 + 1)).collect()
}

fn fetched(uid: usize, Stored { raw, flags, labels, size, received_at }: &Stored, command: &str) -> String {
    let date = received_at.strftime("%e-%b-%Y %H:%M:%S +0000");
    let parts = match command {
        _ if command.contains("BODY.PEEK[HEADER]") => {
            let head = &raw[..raw.find("\r\n\r\n").unwrap() + 4];
            format!("BODY[HEADER] {{{}}}\r\n{head}", head.len())
        }
        _ if command.contains("BODY.PEEK[]") => format!("BODY[] {{{}}}\r\n{raw}", raw.len()),
        _ if command.contains("X-GM-LABELS") => {
            format!("FLAGS ({}) INTERNALDATE \"{date}\" RFC822.SIZE {size} X-GM-LABELS ({labels})", flags.join(" "))
        }
        _ => format!("FLAGS ({}) INTERNALDATE \"{date}\" RFC822.SIZE {size}", flags.join(" ")),
    };
    format!("* {uid} FETCH (UID {uid} {parts})\r\n")
}
