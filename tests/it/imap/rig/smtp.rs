//! An SMTP server that keeps the mail that it accepts, and answers as the test says.

use std::sync::Arc;

use base64::{Engine, prelude::BASE64_STANDARD};
use parking_lot::Mutex;

use super::{
    BOT, PASSWORD,
    net::{self, Lines},
};

#[derive(Clone, Debug, Default)]
pub struct Taken {
    pub recipients: Vec<String>,
    pub raw: String,
}

impl Taken {
    /// Unfolded; empty if there is no such header.
    pub fn header(&self, name: &str) -> String {
        let head = self.raw.split("\r\n\r\n").next().unwrap().replace("\r\n ", " ").replace("\r\n\t", " ");
        head.lines().find_map(|line| line.strip_prefix(&format!("{name}: "))).unwrap_or_default().to_owned()
    }
}

/// What the server does about a command. The final dot counts as the command `.`.
#[derive(Clone, Copy)]
pub enum Step {
    Accept,
    Answer(&'static str),
    HangUp,
    /// Takes the mail, and hangs up without an answer.
    TakeAndHangUp,
}

type Script = Box<dyn FnMut(&str, &Taken) -> Step + Send>;

pub struct Smtp {
    pub port: u16,
    taken: Arc<Mutex<Vec<Taken>>>,
    script: Arc<Mutex<Script>>,
}

impl Smtp {
    pub fn start() -> Smtp {
        let (taken, script) =
            (Arc::default(), Arc::new(Mutex::new(Box::new(|_: &str, _: &Taken| Step::Accept) as Script)));
        let (its_taken, its_script) = (Arc::clone(&taken), script.clone());
        Smtp { port: net::serve(move |stream| session(Lines::over(stream), &its_taken, &its_script)), taken, script }
    }

    pub fn script(&self, script: impl FnMut(&str, &Taken) -> Step + Send + 'static) {
        *self.script.lock() = Box::new(script);
    }

    /// Takes `step` for the next `times` commands that start with `command`.
    pub fn fail(&self, command: &'static str, mut times: usize, step: Step) {
        self.script(move |line, _| {
            let applies = line.starts_with(command) && times > 0;
            times -= usize::from(applies);
            if applies { step } else { Step::Accept }
        });
    }

    pub fn accept_all(&self) {
        self.script(|_, _| Step::Accept);
    }

    pub fn taken(&self) -> Vec<Taken> {
        self.taken.lock().clone()
    }
}

fn session(mut lines: Lines, taken: &Mutex<Vec<Taken>>, script: &Mutex<Script>) -> Option<()> {
    let logins = [format!("PLAIN \0{BOT}\0{PASSWORD}"), format!("XOAUTH2 user={BOT}\x01auth=Bearer fresh\x01\x01")];
    let logins = logins.map(|login| {
        login.split_once(' ').map(|(name, text)| format!("AUTH {name} {}", BASE64_STANDARD.encode(text))).unwrap()
    });
    let (mut mail, mut is_in_data) = (Taken::default(), false);
    lines.write("220 ready")?;
    loop {
        let line = lines.read()?;
        if is_in_data && line != "." {
            mail.raw += &format!("{}\r\n", line.strip_prefix('.').unwrap_or(&line));
            continue;
        }
        let step = script.lock()(&line, &mail);
        is_in_data = line == "DATA" && matches!(step, Step::Accept);
        if line == "." && matches!(step, Step::Accept | Step::TakeAndHangUp) {
            taken.lock().push(mail.clone());
        }
        lines.write(match (step, line.split([' ', ':']).next()?) {
            (Step::HangUp | Step::TakeAndHangUp, _) => return None,
            (Step::Answer(answer), _) => answer,
            (_, "EHLO") => "250-test\r\n250-SIZE 50000000\r\n250 AUTH PLAIN XOAUTH2",
            (_, "AUTH") if logins.contains(&line) => "235 welcome",
            (_, "AUTH") => "535 5.7.8 wrong password",
            (_, "DATA") => "354 go on",
            (_, "RCPT") => {
                mail.recipients.push(line.split(['<', '>']).nth(1)?.to_owned());
                "250 fine"
            }
            _ => "250 fine",
        })?;
    }
}
