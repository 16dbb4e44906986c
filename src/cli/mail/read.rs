//! The commands that read mail.

use std::collections::HashSet;

use anyhow::Result;
use serde_json::{Value, json};

use crate::{
    cli::shared::{
        client::Client,
        exit::Exit,
        print::{self, BOLD, DIM, GREEN, Output, PLAIN, Row, YELLOW},
        when::{past, seconds},
    },
    mail::{Address, Direction, trust::Trust},
    time::{HOUR, Time},
    tools::{
        mail::{
            listing::Messages,
            threads::Thread,
            waiting::{WaitStatus, Waited},
        },
        view::{Listed, Shown},
    },
};

const PAGE: usize = 100;

#[derive(clap::Args)]
pub struct Inbox {
    /// Only unread mail
    #[arg(long)]
    unread: bool,
    /// Sent mail
    #[arg(long, conflicts_with = "unread")]
    sent: bool,
    /// The trash
    #[arg(long)]
    trash: bool,
    /// Only mail with this label; repeat it to require several
    #[arg(long)]
    label: Vec<String>,
    #[command(flatten)]
    page: Page,
}

#[derive(clap::Args)]
struct Page {
    /// How many messages to show
    #[arg(long, short = 'n', default_value_t = 20, value_parser = clap::value_parser!(u32).range(1..))]
    limit: u32,
    /// Only this mailbox
    #[arg(long, value_name = "ADDRESS")]
    mailbox: Option<Address>,
}

impl Page {
    /// Calls `tool` page by page until `limit` messages are found, and returns them as one result.
    async fn collect(self, client: &Client, tool: &str, mut arguments: Value) -> Result<Value> {
        let (limit, mut messages) = (self.limit as usize, Vec::new());
        (arguments["email"], arguments["skip_total"]) = (json!(self.mailbox), true.into());
        let mut unsent = None;
        loop {
            arguments["limit"] = PAGE.min(limit - messages.len()).into();
            let mut page = client.call(tool, arguments.clone()).await?;
            messages.extend(page["messages"].as_array_mut().map(std::mem::take).unwrap_or_default());
            unsent = unsent.or_else(|| page.get("unsent").cloned());
            arguments["cursor"] = page.get("next_cursor").cloned().unwrap_or_default();
            if messages.len() >= limit || arguments["cursor"].is_null() {
                page["messages"] = messages.into();
                if let Some(unsent) = unsent {
                    page["unsent"] = unsent;
                }
                return Ok(page);
            }
        }
    }
}

pub async fn inbox(args: Inbox, client: &Client, output: Output) -> Result<Exit> {
    let arguments = json!({
        "direction": args.sent.then_some("outbound"),
        "read_status": if args.unread { "unread" } else { "all" },
        "deleted": args.trash,
        "labels": args.label,
    });
    output.show(args.page.collect(client, "list_messages", arguments).await?, |found| print_list(found, false))
}

#[derive(clap::Args)]
pub struct Search {
    /// Words, "a phrase", prefix*, OR, -word, from:, to:, cc:, subject:, label:, is:, in:, has:attachment, newer_than:7d, before:, after:
    ///
    /// Put a query with -word in quotes, or after --.
    #[arg(required = true)]
    query: Vec<String>,
    /// Best matches first
    #[arg(long)]
    relevance: bool,
    #[command(flatten)]
    page: Page,
}

pub async fn search(args: Search, client: &Client, output: Output) -> Result<Exit> {
    let arguments = json!({"query": args.query.join(" "), "sort": args.relevance.then_some("relevance")});
    output.show(args.page.collect(client, "search_messages", arguments).await?, |found| print_list(found, true))
}

fn print_list(Messages { mut messages, unsent, .. }: Messages, with_snippets: bool) {
    for send in unsent.unwrap_or_default() {
        let state = send.outbox_state.map(|state| state.to_string()).unwrap_or_default();
        let subject = print::line(send.subject.as_deref().unwrap_or_default());
        print::note(format_args!("Not sent yet ({state}): {} {subject}", send.id));
    }
    // The same file, imported into two mailboxes, has one id.
    let has_shared_id = messages.iter().map(|message| &message.id).collect::<HashSet<_>>().len() < messages.len();
    print::short_ids(messages.iter_mut().map(|message| &mut message.id));
    if messages.is_empty() {
        return print::note("No mail.");
    }
    let row = |message: Listed| {
        let is_unread = message.read_status == "unread";
        let party = match message.direction {
            Direction::Inbound => print::sender(message.header_from.as_deref()).to_owned(),
            Direction::Outbound => format!("to {}", message.to.join(", ")),
        };
        let mut row = Row::new([
            (DIM, message.id),
            (PLAIN, print::when_in_list(message.created_at)),
            (BOLD, if is_unread { "new" } else { "" }.into()),
            (trust_style(message.trust), message.trust.to_string()),
            (PLAIN, party),
            (if is_unread { BOLD } else { PLAIN }, message.subject),
        ]);
        if with_snippets {
            row = row.cut(DIM, message.snippet);
        }
        if has_shared_id {
            row = row.cut(DIM, [format!("in {}", message.email)]);
        }
        row
    };
    print::list(messages.into_iter().map(row));
}

fn trust_style(trust: Trust) -> anstyle::Style {
    match trust {
        Trust::Owner | Trust::Verified => GREEN,
        Trust::Unverified => YELLOW,
        Trust::Own => DIM,
    }
}

#[derive(clap::Args)]
pub struct Show {
    /// The message's id, or a unique prefix of it
    id: String,
    /// Keep the quoted history
    #[arg(long)]
    untrimmed: bool,
    /// Leave it unread
    #[arg(long)]
    peek: bool,
    /// Start at this character of a very long text
    #[arg(long, default_value_t = 0)]
    offset: usize,
    /// Show at most this many characters
    #[arg(long, default_value_t = crate::mail::SHOWN_CHARS)]
    max_chars: usize,
}

pub async fn show(
    Show { id, untrimmed, peek, offset, max_chars }: Show,
    client: &Client,
    output: Output,
) -> Result<Exit> {
    let arguments =
        json!({"message_id": id, "untrimmed": untrimmed, "peek": peek, "offset": offset, "max_chars": max_chars});
    output.show(client.call("get_message", arguments).await?, print_message)
}

fn print_message(shown: Shown) {
    let field = |name: &str, value: &str| {
        if !value.is_empty() {
            print::out(format_args!("{DIM}{name:<8}{DIM:#} {}", print::line(value)));
        }
    };
    let (listed, style) = (&shown.listed, trust_style(shown.listed.trust));
    let (address, name) = (print::sender(listed.header_from.as_deref()), shown.from_name.as_ref());
    field("Id", &listed.id);
    field("From", &name.map_or_else(|| address.to_owned(), |name| format!("{address} ({name})")));
    print::out(format_args!(
        "{DIM}Trust{DIM:#}    {style}{}{style:#}{}",
        listed.trust,
        if listed.automated { ", automated" } else { "" }
    ));
    field("To", &listed.to.join(", "));
    field("Cc", &listed.cc.join(", "));
    field("Bcc", &shown.bcc.as_deref().unwrap_or_default().join(", "));
    field("Reply-To", &listed.reply_to.join(", "));
    field("Date", &print::when(listed.created_at));
    field("Subject", &listed.subject);
    field("Labels", &listed.labels.join(", "));
    let state = shown.outbox_state.map(|state| state.to_string());
    field("Status", state.as_deref().or(listed.sending.delivery_status.as_deref()).unwrap_or_default());
    for file in &shown.attachments {
        let name = file.filename.as_deref().unwrap_or("(unnamed)");
        field("File", &format!("{}: {name} ({}, {} bytes)", file.index, file.content_type, file.size_bytes));
    }
    if let Some(enclosure) = &shown.encloses {
        field("Encloses", &enclosure.to_string());
        field("Note", &format!("all of that message goes out too; see `restante show {}`", enclosure.id));
    }
    field("Note", if shown.hidden_text_removed { "hidden text was removed" } else { "" });
    field(
        "Note",
        if listed.body_pending.is_some() && shown.text.is_empty() { "the body has not been fetched yet" } else { "" },
    );
    field("Note", shown.malformed.as_deref().unwrap_or_default());
    field("Note", shown.unreadable.as_deref().unwrap_or_default());
    print::out(format_args!("\n{}", print::text(&shown.text)));
}

#[derive(clap::Args)]
pub struct ShowThread {
    /// A thread's id, or that of any of its messages
    id: String,
    /// How many of the latest messages to show, up to 100
    #[arg(long, short = 'n', default_value_t = 100)]
    limit: u32,
    /// Leave it unread
    #[arg(long)]
    peek: bool,
}

pub async fn thread(ShowThread { id, limit, peek }: ShowThread, client: &Client, output: Output) -> Result<Exit> {
    output.show(
        client.call("get_thread", json!({"message_id": id, "limit": limit, "peek": peek})).await?,
        |thread: Thread| {
            if thread.next_cursor.is_some() {
                print::note("Earlier messages are left out.");
            }
            if let Some(note) = &thread.note {
                print::note(print::line(note));
            }
            for (index, shown) in thread.messages.into_iter().enumerate() {
                if index > 0 {
                    print::out(format_args!("\n{DIM}{}{DIM:#}", "-".repeat(72)));
                }
                print_message(shown);
            }
        },
    )
}

#[derive(clap::Args)]
pub struct Wait {
    /// A query, as for `search`
    query: Vec<String>,
    /// Wait for an answer to this sent message, or for its bounce
    #[arg(long, value_name = "ID")]
    in_reply_to: Option<String>,
    /// Count unread mail from this time on [default: 10m]
    #[arg(long, value_name = "TIME", value_parser = past)]
    since: Option<Time>,
    /// Give up after this long, with exit code 6 [default: never]
    #[arg(long, value_name = "SECONDS", value_parser = seconds)]
    timeout: Option<f64>,
    /// Continue from the cursor of an earlier result
    #[arg(long)]
    cursor: Option<String>,
    /// Only this mailbox
    #[arg(long, value_name = "ADDRESS")]
    mailbox: Option<Address>,
}

pub async fn wait(args: Wait, client: &Client, output: Output) -> Result<Exit> {
    let Wait { query, in_reply_to, since, timeout, cursor, mailbox } = args;
    let mut arguments = json!({"query": query.join(" "), "in_reply_to": in_reply_to, "since": since, "cursor": cursor, "email": mailbox});
    let mut left = timeout.unwrap_or(f64::INFINITY);
    loop {
        let this_call = left.min(HOUR.as_secs_f64());
        (arguments["timeout_seconds"], left) = (this_call.into(), left - this_call);
        let result = client.call("wait_for_message", arguments.clone()).await?;
        let exit = match print::typed(result["status"].clone())? {
            WaitStatus::Timeout if left > 0.0 => {
                arguments["cursor"] = result["cursor"].clone();
                continue;
            }
            WaitStatus::Timeout => Exit::TimedOut,
            WaitStatus::SendFailed => Exit::SendFailed,
            WaitStatus::Received | WaitStatus::Repeated => Exit::Success,
        };
        let confirmation = json!({"cursor": result["cursor"], "timeout_seconds": 0, "peek": true});
        output.show(result, print_waited)?;
        // The cursor tells the daemon that the message has been shown. Without that, it is only offered again.
        let _ = client.call("wait_for_message", confirmation).await;
        return Ok(exit);
    }
}

fn print_waited(Waited { status, message, newer, guessed, note, .. }: Waited) {
    message.map_or_else(|| print::note("Nothing came."), print_message);
    match (status, note) {
        (WaitStatus::Timeout, Some(note)) => print::note(print::line(&note)),
        (WaitStatus::Repeated, _) => print::note("This is not new mail: an earlier wait returned it."),
        (WaitStatus::SendFailed, _) => print::note("This is your own mail. It failed, so no answer will come."),
        _ => {}
    }
    if guessed.is_some() {
        print::note("Only its sender and subject suggest that it is the answer.");
    }
    for later in newer.unwrap_or_default() {
        print::note(format_args!("Later mail matches too: {}", print::line(&later.id)));
    }
}
