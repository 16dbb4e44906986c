//! Just enough SMTP to take mail for the sandbox's mailboxes. All of it passes DMARC.

use std::collections::BTreeSet;
use std::io;

use tokio::io::{AsyncBufReadExt, AsyncReadExt, AsyncWriteExt, BufReader};
use tokio::net::{TcpListener, TcpStream};

use super::Incoming;
use super::gateway::Shared;
use super::inbound::{MAX_MAIL_BYTES, Transport};

const MAX_LINE_BYTES: u64 = 4096;

type Connection = BufReader<TcpStream>;

struct Envelope {
    sender: Option<String>,
    recipients: BTreeSet<String>,
}

pub async fn serve(mut listener: TcpListener, gateway: Shared) {
    loop {
        tokio::spawn(serve_connection(BufReader::new(super::accept(&mut listener).await), gateway.clone()));
    }
}

async fn serve_connection(mut connection: Connection, gateway: Shared) -> io::Result<()> {
    let greeting = format!("250-sandbox.test\r\n250-8BITMIME\r\n250-SMTPUTF8\r\n250 SIZE {MAX_MAIL_BYTES}");
    let mut envelope: Option<Envelope> = None;
    say(&mut connection, "220 sandbox.test ESMTP").await?;
    loop {
        let line = read_line(&mut connection).await?;
        if !line.ends_with(b"\n") {
            return say(&mut connection, "500 Line too long").await;
        }
        let line = String::from_utf8_lossy(&line);
        let verb = line.split_whitespace().next().unwrap_or_default().to_uppercase();
        let reply = match (verb.as_str(), path(&line), &mut envelope) {
            ("EHLO" | "HELO" | "RSET", ..) => {
                envelope = None;
                if verb == "EHLO" { &greeting } else { "250 OK" }
            }
            ("MAIL", Some(sender), _) => {
                let sender = (!sender.is_empty()).then(|| sender.into());
                envelope = Some(Envelope { sender, recipients: BTreeSet::new() });
                "250 OK"
            }
            ("RCPT", Some(recipient), Some(envelope)) => {
                let recipient = recipient.to_lowercase();
                if gateway.lock().mailboxes.contains_key(&recipient) {
                    envelope.recipients.insert(recipient);
                    "250 OK"
                } else {
                    "550 No such mailbox"
                }
            }
            ("DATA", _, Some(complete)) if !complete.recipients.is_empty() => {
                say(&mut connection, "354 End with a line holding only a dot").await?;
                let reply = read_data(&mut connection).await?.map_or("552 Larger than 10 MiB", |raw| {
                    complete.deliver(&gateway, &raw);
                    "250 OK"
                });
                envelope = None;
                reply
            }
            ("MAIL" | "RCPT", None, _) => "501 Expected an <address>",
            ("RCPT" | "DATA", ..) => "503 Expected MAIL, then RCPT, then DATA",
            ("NOOP", ..) => "250 OK",
            ("QUIT", ..) => return say(&mut connection, "221 Bye").await,
            _ => "502 Unknown command",
        };
        say(&mut connection, reply).await?;
    }
}

impl Envelope {
    fn deliver(&self, gateway: &Shared, raw: &[u8]) {
        for recipient in &self.recipients {
            let mail = Incoming { mailbox: Some(recipient.clone()), ..Incoming::raw(raw) };
            gateway.lock().receive(mail, Some(Transport::Smtp(self.sender.clone())));
        }
    }
}

/// The address between the angle brackets of a MAIL or RCPT command.
fn path(command: &str) -> Option<&str> {
    Some(command.split_once('<')?.1.split_once('>')?.0)
}

/// Reads to the closing dot. `None` if the mail was too large to keep.
async fn read_data(connection: &mut Connection) -> io::Result<Option<Vec<u8>>> {
    let (mut raw, mut at_line_start) = (Vec::new(), true);
    loop {
        let piece = read_line(connection).await?;
        match piece.strip_prefix(b".").filter(|_| at_line_start) {
            Some(b"\r\n" | b"\n") => return Ok((raw.len() <= MAX_MAIL_BYTES).then_some(raw)),
            _ if raw.len() > MAX_MAIL_BYTES => {}
            unstuffed => raw.extend(unstuffed.unwrap_or(&piece)),
        }
        at_line_start = piece.ends_with(b"\n");
    }
}

/// Reads one line, or the next `MAX_LINE_BYTES` of a longer one.
async fn read_line(connection: &mut Connection) -> io::Result<Vec<u8>> {
    let mut line = Vec::new();
    match connection.take(MAX_LINE_BYTES).read_until(b'\n', &mut line).await? {
        0 => Err(io::ErrorKind::UnexpectedEof.into()),
        _ => Ok(line),
    }
}

async fn say(connection: &mut Connection, reply: &str) -> io::Result<()> {
    connection.write_all(format!("{reply}\r\n").as_bytes()).await
}
