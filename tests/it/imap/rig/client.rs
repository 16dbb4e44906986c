//! A plain IMAP client, which stands for a person's mail program.

use std::net::TcpStream;

use base64::{Engine, prelude::BASE64_STANDARD};

use super::{BOT, PASSWORD, net::Lines};

pub struct Client(Lines);

impl Client {
    pub fn connect(port: u16) -> Client {
        let stream = TcpStream::connect(("127.0.0.1", port)).unwrap();
        stream.set_nodelay(true).unwrap();
        let mut client = Client(Lines::over(stream));
        client.run(&format!("AUTHENTICATE PLAIN {}", BASE64_STANDARD.encode(format!("\0{BOT}\0{PASSWORD}"))));
        client
    }

    /// Returns the untagged lines.
    #[track_caller]
    pub fn run(&mut self, command: &str) -> Vec<String> {
        self.0.write(format!("t {command}")).unwrap();
        self.read_answer(command)
    }

    #[track_caller]
    fn read_answer(&mut self, command: &str) -> Vec<String> {
        let mut lines = Vec::new();
        loop {
            match self.0.read().unwrap() {
                line if line.starts_with("t OK") => return lines,
                line if line.starts_with("t ") => panic!("{command:.100}: {line}"),
                line => lines.push(line),
            }
        }
    }

    /// `options` are the flags and the date, each with a space after it.
    pub fn append(&mut self, folder: &str, options: &str, raw: &(impl AsRef<[u8]> + ?Sized)) {
        let command = format!("t APPEND {folder} {options}{{{}+}}\r\n", raw.as_ref().len());
        self.0.write([command.as_bytes(), raw.as_ref()].concat()).unwrap();
        self.read_answer(&command);
    }

    /// The UIDs in `folder` that meet `criteria`. The folder stays open.
    pub fn find(&mut self, folder: &str, criteria: &str) -> Vec<u32> {
        self.run(&format!("SELECT {folder}"));
        let lines = self.run(&format!("UID SEARCH {criteria}"));
        lines
            .iter()
            .filter_map(|line| line.strip_prefix("* SEARCH"))
            .flat_map(str::split_whitespace)
            .map(|uid| uid.parse().unwrap())
            .collect()
    }

    pub fn count(&mut self, folder: &str, criteria: &str) -> usize {
        self.find(folder, criteria).len()
    }

    /// Runs `UID {verb} {uid} {argument}` on the message with this subject.
    #[track_caller]
    pub fn apply(&mut self, folder: &str, subject: &str, verb: &str, argument: &str) {
        let uid = self.find(folder, &format!("SUBJECT \"{subject}\""))[0];
        self.run(&format!("UID {verb} {uid} {argument}"));
    }
}
