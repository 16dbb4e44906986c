//! `restante send` and `reply`.

use std::{io::IsTerminal, path::PathBuf};

use anyhow::Result;
use base64::{Engine, prelude::BASE64_STANDARD};
use serde_json::{Value, json};

use crate::{
    cli::shared::{
        client::Client,
        exit::{Exit, usage},
        print::{self, Output},
        when::future,
    },
    mail::{Address, Outgoing},
    time::Time,
    tools::mail::sending::Sent,
};

#[derive(clap::Args)]
struct Draft {
    /// The text; read from standard input if left out
    #[arg(long, visible_alias = "body", allow_hyphen_values = true)]
    text: Option<String>,
    /// Also send it to these addresses
    #[arg(long, value_name = "ADDRESS")]
    cc: Vec<String>,
    /// Also send it to these addresses, unseen by the others
    #[arg(long, value_name = "ADDRESS")]
    bcc: Vec<String>,
    /// Attach this file; repeat it for more
    #[arg(long, value_name = "FILE")]
    attach: Vec<PathBuf>,
    /// Send no earlier than this: a time, or a delay such as 2h
    #[arg(long, value_name = "TIME", value_parser = future)]
    send_at: Option<Time>,
    /// Repeating the command with the same key sends nothing twice
    #[arg(long, value_name = "KEY")]
    idempotency_key: Option<String>,
    /// The mailbox to send from, where there are several
    #[arg(long, value_name = "ADDRESS")]
    mailbox: Option<Address>,
}

impl Draft {
    async fn submit(self, client: &Client, tool: &str, mut arguments: Value, output: Output) -> Result<Exit> {
        let text = match self.text {
            Some(text) => text,
            None if std::io::stdin().is_terminal() => {
                return Err(usage("give the text with --text, or on standard input"));
            }
            None => std::io::read_to_string(std::io::stdin())
                .map_err(|error| usage(format_args!("standard input: {error}")))?,
        };
        for (name, value) in [
            ("text", text.trim_start_matches('\u{feff}').into()),
            ("cc", split_recipients(self.cc).into()),
            ("bcc", split_recipients(self.bcc).into()),
            ("attachments", self.attach.iter().map(|path| attachment(path)).collect::<Result<_>>()?),
            ("plain_text", true.into()),
            ("send_at", json!(self.send_at)),
            ("idempotency_key", json!(self.idempotency_key)),
            ("email", json!(self.mailbox)),
        ] {
            arguments[name] = value;
        }
        let result = client.call(tool, arguments).await?;
        let exit = if result["status"] == "pending_review" { Exit::HeldForReview } else { Exit::Success };
        output.show(result, |sent: Sent| {
            print::out(format_args!("{} {}", print::line(&sent.receipt.status), print::line(&sent.receipt.message_id)));
            for recipient in &sent.receipt.not_sent_to {
                print::note(format_args!("The server did not take it for {recipient}; see `restante pending`."));
            }
            if let Some(reason) = &sent.queued_reason {
                print::note(print::line(reason));
            }
        })?;
        Ok(exit)
    }
}

/// Splits lists of recipients at commas and semicolons outside quotes: `a@x, b@y` is two, and `"Doe, J" <j@x>` is one.
fn split_recipients(recipients: Vec<String>) -> Vec<String> {
    let mut in_quotes = false;
    let separates = |c: char| {
        in_quotes ^= c == '"';
        !in_quotes && matches!(c, ',' | ';')
    };
    recipients.join(",").split(separates).map(str::trim).filter(|part| !part.is_empty()).map(str::to_owned).collect()
}

fn attachment(path: &std::path::Path) -> Result<Value> {
    let unreadable = |error| usage(format_args!("cannot attach {}: {error}", path.display()));
    if std::fs::metadata(path).map_err(unreadable)?.len() > Outgoing::MAX_BYTES as u64 {
        return Err(usage(format_args!("{} is over the limit of 10 MiB", path.display())));
    }
    let data = BASE64_STANDARD.encode(std::fs::read(path).map_err(unreadable)?);
    Ok(json!({"filename": path.file_name().map(|name| name.to_string_lossy()), "data": data}))
}

#[derive(clap::Args)]
pub struct SendMail {
    /// The recipients, separated by commas
    #[arg(long, required = true, value_name = "ADDRESS")]
    to: Vec<String>,
    /// The subject line
    #[arg(long, allow_hyphen_values = true)]
    subject: String,
    #[command(flatten)]
    draft: Draft,
}

pub async fn send(args: SendMail, client: &Client, output: Output) -> Result<Exit> {
    args.draft
        .submit(client, "send_message", json!({"to": split_recipients(args.to), "subject": args.subject}), output)
        .await
}

#[derive(clap::Args)]
pub struct Reply {
    /// The id of the message to answer, or a unique prefix of it
    id: String,
    /// Copy in everyone who got the message
    #[arg(long)]
    all: bool,
    #[command(flatten)]
    draft: Draft,
}

pub async fn reply(args: Reply, client: &Client, output: Output) -> Result<Exit> {
    args.draft.submit(client, "reply_to_message", json!({"message_id": args.id, "reply_all": args.all}), output).await
}
