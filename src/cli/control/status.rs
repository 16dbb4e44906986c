//! `restante status`: prints the state of mailboxes, routes and the outbox, and any health conditions.

use std::time::Duration;

use anyhow::Result;
use serde_json::json;
use tokio::time::timeout;

use crate::{
    cli::shared::{
        client::{Client, RESTART},
        exit::{Exit, Stop},
        print::{self, BOLD, DIM, GREEN, Output, PLAIN, RED, YELLOW},
    },
    provider::Link,
    tools::owner::status::{MailboxStatus, RouteStatus, Status},
};

/// A daemon that takes longer than this to give its status is frozen.
const DEADLINE: Duration = Duration::from_secs(15);

/// How many paused threads are named. `--json` has them all.
const PAUSED_THREADS_SHOWN: usize = 10;

pub async fn status(client: &Client, output: Output) -> Result<Exit> {
    let frozen = |_| Stop(Exit::Transient, format!("the daemon does not answer\n{RESTART}"));
    output.show(timeout(DEADLINE, client.call("get_status", json!({}))).await.map_err(frozen)??, |status: Status| {
        let (style, state) = if status.healthy { (GREEN, "healthy") } else { (RED, "needs attention") };
        let started = print::ago(status.started_at);
        print::out(format_args!(
            "restante {} {style}{state}{style:#}, pid {}, started {started}",
            status.version, status.pid
        ));
        if status.version != env!("CARGO_PKG_VERSION") {
            print::out(format_args!(
                "{YELLOW}This command is {}; restart the daemon.{YELLOW:#}",
                env!("CARGO_PKG_VERSION")
            ));
        }
        for condition in &status.conditions {
            let (style, since) = (if condition.code.is_mild() { YELLOW } else { RED }, print::ago(condition.since));
            print::out(format_args!(
                "\n{style}{}{style:#} {} {DIM}(since {since}){DIM:#}",
                condition.code,
                print::line(&condition.subject)
            ));
            print::out(format_args!("  {}\n  {}", print::line(&condition.message), condition.remedy));
        }
        if !status.mailboxes.is_empty() {
            print::out(format_args!("\n{BOLD}Mailboxes{BOLD:#}"));
            print::table(status.mailboxes.into_iter().map(mailbox_row));
        }
        if !status.routes.is_empty() {
            print::out(format_args!("\n{BOLD}Routes{BOLD:#}"));
            print::table(status.routes.into_iter().map(route_row));
        }
        let mut queues: Vec<_> = status.outbox.iter().map(|(state, count)| format!("{count} {state}")).collect();
        queues.extend((status.changes_queued > 0).then(|| format!("changes to sync: {}", status.changes_queued)));
        print::out(format_args!(
            "\n{BOLD}Outbox{BOLD:#}   {}",
            if queues.is_empty() { "empty".into() } else { queues.join(", ") }
        ));
        if status.pending > 0 {
            print::out(format_args!(
                "{BOLD}Pending{BOLD:#}  {YELLOW}{} for you{YELLOW:#}; see `restante pending`",
                status.pending
            ));
        }
        if !status.paused_threads.is_empty() {
            let (shown, others) = status.paused_threads.split_at(status.paused_threads.len().min(PAUSED_THREADS_SHOWN));
            let more = if others.is_empty() { String::new() } else { format!(" and {} more", others.len()) };
            let threads = format!("{}{more}; see `restante resume --thread ID`", shown.join(", "));
            print::out(format_args!("{BOLD}Paused{BOLD:#}   {}", print::wrapped(&threads, 9, 9)));
        }
        if let Some(address) = status.http {
            print::out(format_args!("{BOLD}HTTP{BOLD:#}     http://{address}"));
        }
        let size = bytesize::ByteSize(status.database_bytes);
        print::out(format_args!(
            "{BOLD}Mirror{BOLD:#}   {} ({size})\n{BOLD}Config{BOLD:#}   {}",
            status.database.display(),
            status.config.display()
        ));
    })
}

fn mailbox_row(mailbox: MailboxStatus) -> [(anstyle::Style, String); 4] {
    let link = match mailbox.link {
        _ if mailbox.account.is_none() => (DIM, "no account".into()),
        Link::Live => (GREEN, mailbox.link.to_string()),
        Link::Polling => (YELLOW, mailbox.link.to_string()),
        Link::Offline => (RED, mailbox.link.to_string()),
    };
    let mut counts = format!("{} in all, {} unread", mailbox.messages, mailbox.backlog.unread);
    if mailbox.backlog.unfetched > 0 {
        counts += &format!(", {} bodies to fetch", mailbox.backlog.unfetched);
    }
    if mailbox.backfilling {
        counts += ", still listing history";
    }
    let synced = mailbox.last_sync.map_or("never synced".into(), |at| format!("synced {}", print::ago(at)));
    [(PLAIN, mailbox.email.to_string()), link, (PLAIN, synced), (PLAIN, counts)]
}

fn route_row(route: RouteStatus) -> [(anstyle::Style, String); 4] {
    // The `waiting` field includes the running mail, which is listed separately here.
    let waiting = (route.waiting as usize).saturating_sub(route.running.len());
    let mut counts = format!("{waiting} waiting, {} held, {} parked", route.held, route.parked);
    if route.unanswered > 0 {
        counts += &format!(", {} unanswered", route.unanswered);
    }
    if !route.running.is_empty() {
        counts += &format!("; running: {}", route.running.join(", "));
    }
    if !route.approved_senders.is_empty() {
        let senders: Vec<_> = route.approved_senders.iter().map(|sender| sender.as_str()).collect();
        counts += &format!("; approved senders: {}", senders.join(", "));
    }
    [(PLAIN, route.name), (DIM, route.url), (YELLOW, if route.paused { "paused" } else { "" }.into()), (PLAIN, counts)]
}
