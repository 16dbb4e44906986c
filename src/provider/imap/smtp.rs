//! An SMTP client that can stop before the final dot.
//!
//! A server takes mail only with that dot (RFC 5321, section 6.1). Until then a failure has sent nothing, and the
//! caller must record just before the dot that the mail may go out. The SMTP libraries write the message and the dot in
//! one call.

use std::time::Duration;

use base64::{Engine, prelude::BASE64_STANDARD};

use super::{login, wire::Wire};
use crate::{
    config::{Auth, Imap},
    mail::{Address, plain::one_line},
    provider::{Fault, FaultKind},
    secrets::Secret,
};

const MAX_REPLY_BYTES: usize = 64 << 10;
/// RFC 5321, section 4.5.3.2.6.
const PATIENCE_AFTER_DOT: Duration = Duration::from_mins(10);
/// Words by which a server says that the account has sent too much: Gmail's code, Microsoft's name, and common wordings.
const QUOTA_WORDS: [&str; 6] =
    ["5.4.5", "submissionquotaexceeded", "sending quota", "sending limit", "rate limit", "too many messages"];

pub struct Smtp {
    wire: Wire,
    /// The lines of the answer to EHLO, in upper case.
    extensions: Vec<String>,
}

struct Reply {
    code: u16,
    lines: Vec<String>,
}

impl Reply {
    fn words(&self) -> String {
        one_line(&format!("{} {}", self.code, self.lines.join(" "))).to_string()
    }

    /// An error unless the reply code is in the same hundred as `class`, such as 2xx.
    fn expect(self, class: u16) -> Result<Reply, Fault> {
        if self.code / 100 == class / 100 {
            return Ok(self);
        }
        let words = self.words();
        let is_quota = QUOTA_WORDS.iter().any(|it| words.to_lowercase().contains(it)) || words.starts_with("554 5.2.0");
        let (kind, code) = match self.code {
            530 | 534 | 535 => (FaultKind::Blocked, "login_refused"),
            500.. if is_quota => (FaultKind::Blocked, "quota_exhausted"),
            500.. => (FaultKind::Refused, "refused"),
            400.. => (FaultKind::Deferred, "deferred"),
            _ => return Err(Fault::malformed(words)),
        };
        Err(Fault {
            status: Some(self.code),
            ..Fault::new(kind, code, format_args!("the SMTP server answered {words}"))
        })
    }
}

impl Smtp {
    /// A refused login has the kind `Unauthorized`.
    pub async fn open(settings: &Imap, key: &Secret) -> Result<Smtp, Fault> {
        let mut smtp = Smtp { wire: Wire::connect(&settings.smtp, &settings.certificates).await?, extensions: vec![] };
        let greeting = smtp.read().await?;
        smtp.require(greeting)?;
        smtp.greet().await?;
        if smtp.wire.needs_starttls(&settings.certificates, smtp.has("STARTTLS"), !smtp.has("AUTH"))? {
            let reply = smtp.ask("STARTTLS").await?;
            smtp.require(reply)?;
            smtp.wire = smtp.wire.start_tls(&settings.certificates).await?;
            smtp.greet().await?;
        }
        // A relay that knows this machine offers no login.
        if smtp.has("AUTH") {
            let reply = smtp.log_in(settings, key).await?;
            match reply.code {
                235 => {}
                500.. => return Err(login::refused(settings, key, &settings.smtp, &reply.words())),
                _ => return Err(smtp.wire.broken(key.scrub(&reply.words()))),
            }
        }
        Ok(smtp)
    }

    /// A refusal before the login is about the connection, and never about a mail.
    fn require(&self, reply: Reply) -> Result<Reply, Fault> {
        if reply.code / 100 == 2 { Ok(reply) } else { Err(self.wire.broken(reply.words())) }
    }

    async fn greet(&mut self) -> Result<(), Fault> {
        // The name would go into the mail's headers, and this machine's own is private.
        let reply = self.ask("EHLO [127.0.0.1]").await?;
        self.extensions = self.require(reply)?.lines.iter().skip(1).map(|line| line.to_ascii_uppercase()).collect();
        Ok(())
    }

    fn has(&self, extension: &str) -> bool {
        self.extensions.iter().any(|line| line.split([' ', '=']).next() == Some(extension))
    }

    async fn log_in(&mut self, settings: &Imap, key: &Secret) -> Result<Reply, Fault> {
        let offers_plain = self.extensions.iter().any(|line| line.starts_with("AUTH") && line.contains("PLAIN"));
        let (mechanism, message) = login::sasl(settings, key);
        let (command, answers) = match settings.auth {
            Auth::Password if !offers_plain => (
                "AUTH LOGIN".to_owned(),
                vec![BASE64_STANDARD.encode(&settings.username), BASE64_STANDARD.encode(key.expose())],
            ),
            // A refused XOAUTH2 asks once more, and wants an empty line.
            _ => (format!("AUTH {mechanism} {message}"), vec![String::new()]),
        };
        let mut reply = self.ask(&command).await?;
        for answer in answers {
            if reply.code == 334 {
                reply = self.ask(&answer).await?;
            }
        }
        Ok(reply)
    }

    /// Sends all but the final dot. Returns the recipients that were refused, unless all were.
    pub async fn offer(&mut self, from: &Address, to: &[Address], raw: &[u8]) -> Result<Vec<(Address, Fault)>, Fault> {
        let needs_utf8 = to.iter().chain([from]).any(|address| !address.for_smtp().is_ascii());
        let utf8 = if needs_utf8 && self.has("SMTPUTF8") { " SMTPUTF8" } else { "" };
        let size = if self.has("SIZE") { format!(" SIZE={}", raw.len()) } else { String::new() };
        self.ask(&format!("MAIL FROM:<{}>{size}{utf8}", from.for_smtp())).await?.expect(200)?;
        let mut refused = Vec::new();
        for recipient in to {
            match self.ask(&format!("RCPT TO:<{}>", recipient.for_smtp())).await?.expect(200) {
                Ok(_) => {}
                Err(fault) if matches!(fault.kind, FaultKind::Refused | FaultKind::Deferred) => {
                    refused.push((recipient.clone(), fault))
                }
                Err(fault) => return Err(fault),
            }
        }
        if refused.len() == to.len() {
            // The mail has failed only if no recipient may still take it.
            let (recipient, fault) = refused
                .into_iter()
                .min_by_key(|(_, fault)| fault.kind == FaultKind::Refused)
                .ok_or_else(|| Fault::malformed("the mail has no recipient"))?;
            return Err(Fault { message: format!("for {recipient}, {}", fault.message), ..fault });
        }
        self.ask("DATA").await?.expect(300)?;
        self.wire.write(&dot_stuffed(raw)).await.map(|()| refused)
    }

    /// Sends the final dot. Without a clear answer, the error has the kind `Unclear`.
    pub async fn finish(mut self) -> Result<(), Fault> {
        self.wire.patience = PATIENCE_AFTER_DOT;
        self.ask(".").await.map_err(|fault| Fault { kind: FaultKind::Unclear, ..fault })?.expect(200)?;
        self.quit().await;
        Ok(())
    }

    /// The answer is not waited for, since nothing depends on it.
    pub async fn quit(mut self) {
        let _ = self.wire.write(b"QUIT\r\n").await;
    }

    async fn ask(&mut self, line: &str) -> Result<Reply, Fault> {
        self.wire.write(format!("{line}\r\n").as_bytes()).await?;
        self.read().await
    }

    async fn read(&mut self) -> Result<Reply, Fault> {
        let (mut bytes, mut lines) = (Vec::new(), Vec::new());
        loop {
            let start = bytes.len();
            self.wire.read_line(&mut bytes, MAX_REPLY_BYTES).await?;
            let line = String::from_utf8_lossy(&bytes[start..]);
            let code =
                line.get(..3).and_then(|code| code.parse().ok()).ok_or_else(|| Fault::malformed("it is not SMTP"))?;
            lines.push(line.get(4..).unwrap_or_default().trim().to_owned());
            if line.get(3..4) != Some("-") {
                return Ok(Reply { code, lines });
            }
        }
    }
}

/// Doubles the dot that starts a line, so that no line of the message can end it.
fn dot_stuffed(raw: &[u8]) -> Vec<u8> {
    let mut stuffed = Vec::with_capacity(raw.len() + 64);
    for line in raw.split_inclusive(|&byte| byte == b'\n') {
        stuffed.extend(line.first().filter(|&&first| first == b'.'));
        stuffed.extend_from_slice(line);
    }
    stuffed
}
