//! One logged-in IMAP connection. A command has succeeded only once its tagged `OK` is read.

use imap_proto::{Response, Status};

use super::{
    login,
    response::{Answer, FolderStatus},
    wire::Wire,
};
use crate::{
    config::{Auth, Imap, Protocol, Server},
    mail::{MAX_MESSAGE_BYTES, location::Numbers, plain::one_line},
    provider::{Fault, FaultKind},
    secrets::Secret,
};

/// The code of the fault for a message that is past the size limit.
pub const TOO_LARGE: &str = "too_large";
const MAX_RESPONSE_BYTES: usize = MAX_MESSAGE_BYTES + (1 << 20);
/// The codes by which a server says that it refuses a command only for now (RFC 5530, and Gmail's own).
const PASSING_REFUSALS: [&str; 5] = ["[UNAVAILABLE]", "[INUSE]", "[SERVERBUG]", "[OVERQUOTA]", "[THROTTLED]"];
/// Words by which a server says that it refuses a login for the number of connections, and not for its password.
const CONNECTION_LIMITS: [&str; 2] = ["[LIMIT]", "TOO MANY"];

pub struct Connection {
    pub wire: Wire,
    capabilities: Vec<String>,
    commands: u32,
    /// Commands that have been sent and have not ended.
    unfinished: u32,
    /// The server has answered `BAD`. Some do so to every command once their session has expired.
    pub is_suspect: bool,
}

#[derive(Clone, Copy, PartialEq)]
pub enum Access {
    Read,
    Write,
}

/// One response, reduced to what decides the client's next step.
pub enum ResponseKind {
    Untagged,
    /// The server waits for more from us.
    Continue,
    /// A command has ended. The error has the kind `Refused`, or `Deferred` if a later try may succeed.
    Ended(Result<(), Fault>),
}

impl Connection {
    fn over(wire: Wire) -> Connection {
        Connection { wire, capabilities: vec![], commands: 0, unfinished: 0, is_suspect: false }
    }

    pub async fn open(settings: &Imap, key: &Secret) -> Result<Connection, Fault> {
        let wire = Wire::connect(&settings.imap, &settings.certificates).await?;
        let (mut connection, mut greeting) = (Connection::over(wire), Answer::default());
        connection.read(&mut greeting).await?;
        connection.learn_capabilities(greeting).await?;
        let (offers, insists) = (connection.has("STARTTLS"), connection.has("LOGINDISABLED"));
        if connection.wire.needs_starttls(&settings.certificates, offers, insists)? {
            connection.run("STARTTLS").await.map_err(|fault| connection.wire.broken(fault.message))?;
            connection.wire = connection.wire.start_tls(&settings.certificates).await?;
            connection.learn_capabilities(Answer::default()).await?;
        }
        match connection.log_in(settings, key).await {
            Ok(answer) => connection.learn_capabilities(answer).await.map(|()| connection),
            Err(fault) if !is_refusal(&fault) => Err(fault),
            Err(fault) if fault.kind == FaultKind::Deferred || says_any(&fault.message, &CONNECTION_LIMITS) => {
                Err(connection.wire.broken(key.scrub(&fault.message)))
            }
            Err(fault) => Err(login::refused(settings, key, &settings.imap, &fault.message)),
        }
    }

    async fn log_in(&mut self, settings: &Imap, key: &Secret) -> Result<Answer, Fault> {
        let user = quoted(&settings.username);
        if settings.auth == Auth::Xoauth2 || self.has("AUTH=PLAIN") {
            let (mechanism, message) = login::sasl(settings, key);
            self.run_with(&format!("AUTHENTICATE {mechanism}"), message.as_bytes()).await
        } else if key.expose().is_ascii() {
            self.run(&format!("LOGIN {user} {}", quoted(key.expose()))).await
        } else {
            self.run_with(&format!("LOGIN {user} {{{}}}", key.expose().len()), key.expose().as_bytes()).await
        }
    }

    async fn learn_capabilities(&mut self, answer: Answer) -> Result<(), Fault> {
        self.capabilities = match answer.capabilities {
            Some(list) => list,
            None => self.run("CAPABILITY").await?.capabilities.unwrap_or_default(),
        };
        Ok(())
    }

    pub fn has(&self, capability: &str) -> bool {
        self.capabilities.iter().any(|other| other == capability)
    }

    pub fn is_gmail(&self) -> bool {
        self.has("X-GM-EXT-1")
    }

    /// False after a command was abandoned or broke off, since its answer may still come.
    pub fn is_in_step(&self) -> bool {
        self.unfinished == 0
    }

    pub async fn run(&mut self, command: &str) -> Result<Answer, Fault> {
        self.run_with(command, b"").await
    }

    /// Sends `more` when the server asks for it.
    pub async fn run_with(&mut self, command: &str, mut more: &[u8]) -> Result<Answer, Fault> {
        self.send(&[command]).await?;
        let mut answer = Answer::default();
        loop {
            match self.read(&mut answer).await? {
                ResponseKind::Untagged => {}
                // A refused XOAUTH2 asks a second time, and wants an empty line.
                ResponseKind::Continue => self.wire.write(&[std::mem::take(&mut more), b"\r\n"].concat()).await?,
                ResponseKind::Ended(result) => return result.map(|()| answer),
            }
        }
    }

    pub async fn select(&mut self, folder: &str, access: Access) -> Result<FolderStatus, Fault> {
        Ok(self.select_and_read(folder, access, &[]).await?.0)
    }

    /// Opens a folder and runs `reads` in it, all in one round trip. They run before the caller has seen whether the
    /// folder was renumbered, so they must change nothing. Their result is apart from that of opening the folder.
    pub async fn select_and_read(
        &mut self,
        folder: &str,
        access: Access,
        reads: &[&str],
    ) -> Result<(FolderStatus, Result<Answer, Fault>), Fault> {
        let verb = if access == Access::Read { "EXAMINE" } else { "SELECT" };
        let select = format!("{verb} {}{}", quoted(folder), if self.has("CONDSTORE") { " (CONDSTORE)" } else { "" });
        self.send(&[&[select.as_str()], reads].concat()).await?;
        let (mut opening, mut answer, mut outcome) = (Answer::default(), Answer::default(), Ok(()));
        let opened = self.read_to_end(&mut opening).await?;
        for _ in reads {
            outcome = outcome.and(self.read_to_end(&mut answer).await?);
        }
        opened.map_err(|fault| Fault {
            message: format!("the folder {folder} cannot be opened: {}", fault.message),
            ..fault
        })?;
        Ok((opening.status, outcome.map(|()| answer)))
    }

    /// The UIDs in the open folder that meet `criteria`.
    pub async fn search(&mut self, criteria: &str) -> Result<Numbers, Fault> {
        let as_ranges = if self.has("ESEARCH") { "RETURN (ALL) " } else { "" };
        Ok(self.run(&format!("UID SEARCH {as_ranges}{criteria}")).await?.found)
    }

    pub async fn send(&mut self, commands: &[&str]) -> Result<(), Fault> {
        let mut lines = String::new();
        for command in commands {
            (self.commands, self.unfinished) = (self.commands.wrapping_add(1), self.unfinished + 1);
            lines += &format!("r{} {command}\r\n", self.commands);
        }
        self.wire.write(lines.as_bytes()).await
    }

    /// The outer error is the connection's, and the inner one the command's.
    pub async fn read_to_end(&mut self, answer: &mut Answer) -> Result<Result<(), Fault>, Fault> {
        loop {
            if let ResponseKind::Ended(result) = self.read(answer).await? {
                return Ok(result);
            }
        }
    }

    pub async fn read(&mut self, answer: &mut Answer) -> Result<ResponseKind, Fault> {
        let bytes = self.read_response().await?;
        let words =
            || one_line(String::from_utf8_lossy(&bytes).split_once(' ').unwrap_or_default().1.trim()).to_string();
        let response = match Response::parse(&bytes) {
            Ok((_, response)) => response,
            Err(_) if bytes.starts_with(b"+") => return Ok(ResponseKind::Continue),
            Err(_) if answer.note_unparsed(&bytes) => return Ok(ResponseKind::Untagged),
            Err(_) => return Err(self.wire.broken("its answer is not IMAP")),
        };
        let kind = match &response {
            Response::Continue(_) => ResponseKind::Continue,
            Response::Data { status: Status::Bye, .. } => return Err(self.wire.broken(words())),
            Response::Done { status, .. } => {
                self.unfinished =
                    self.unfinished.checked_sub(1).ok_or_else(|| Fault::malformed("it answers no command"))?;
                self.is_suspect |= *status == Status::Bad;
                let refusal = || {
                    let kind =
                        if says_any(&words(), &PASSING_REFUSALS) { FaultKind::Deferred } else { FaultKind::Refused };
                    Fault::new(kind, "imap_refused", words())
                };
                ResponseKind::Ended(if *status == Status::Ok { Ok(()) } else { Err(refusal()) })
            }
            _ => ResponseKind::Untagged,
        };
        answer.note(response);
        Ok(kind)
    }

    /// A response is a line, unless that ends in `{length}`. Then so many bytes follow, and the line goes on.
    async fn read_response(&mut self) -> Result<Vec<u8>, Fault> {
        let mut bytes = Vec::new();
        loop {
            let start = bytes.len();
            self.wire.read_line(&mut bytes, MAX_RESPONSE_BYTES).await?;
            let digits =
                bytes[start..].strip_suffix(b"}\r\n").and_then(|line| line.rsplit(|&byte| byte == b'{').next());
            let Some(length) = digits.and_then(|digits| str::from_utf8(digits).ok()?.parse::<usize>().ok()) else {
                return Ok(bytes);
            };
            if length > MAX_RESPONSE_BYTES.saturating_sub(bytes.len()) {
                return Err(Fault::new(
                    FaultKind::Refused,
                    TOO_LARGE,
                    "the server sent more than the size that it stated",
                ));
            }
            bytes.reserve_exact(length + 64);
            self.wire.read_exactly(&mut bytes, length).await?;
        }
    }
}

/// Reads `answer` as a server's answer to one `FETCH`, and returns the bodies by UID. Only the fuzz harness calls this.
pub async fn fetched_bodies(
    answer: impl tokio::io::AsyncRead + Unpin + Send + Sync + 'static,
) -> anyhow::Result<Vec<(u32, Vec<u8>)>> {
    let stream = Box::new(tokio::io::join(answer, tokio::io::sink()));
    let mut connection = Connection::over(Wire::over(stream, Server::parse("localhost", Protocol::Imap)?, false));
    let messages = connection.run("UID FETCH 1:* BODY[]").await?.messages;
    Ok(messages.into_iter().filter_map(|(uid, item)| Some((uid, item.body?))).collect())
}

/// Whether the fault is the server's answer to a command, and not a failure of the link.
pub fn is_refusal(fault: &Fault) -> bool {
    matches!(fault.kind, FaultKind::Refused | FaultKind::Deferred)
}

fn says_any(message: &str, words: &[&str]) -> bool {
    words.iter().any(|word| message.to_uppercase().contains(word))
}

/// Text as an IMAP string. A line break cannot be quoted, and is left out.
pub fn quoted(text: &str) -> String {
    format!("\"{}\"", text.replace(['\r', '\n'], "").replace('\\', "\\\\").replace('"', "\\\""))
}

/// The search criterion for mail that was received at `time` or later. It finds some older mail too, because a server
/// compares whole days in a time zone of its own.
pub fn since(time: crate::time::Time) -> String {
    format!("SINCE {}", (time - crate::time::DAY).timestamp().strftime("%-d-%b-%Y"))
}
