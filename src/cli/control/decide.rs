//! `restante pending`, `approve` and `reject`: what waits for the owner, and the owner's decisions on it.

use std::io::IsTerminal;

use anyhow::{Context, Result, ensure};
use serde_json::{Value, json};

use crate::{
    cli::shared::{
        client::Client,
        exit::{Exit, usage},
        print::{self, BOLD, DIM, Output, PLAIN, YELLOW},
    },
    mail::{Address, plain},
    tools::owner::{
        deciding::Decided,
        pending::{Item, Pending},
    },
};

const PREVIEW_CHARS: usize = 200;

#[derive(clap::Args)]
pub struct List {
    /// How many items of each kind to list [default: 500]
    #[arg(long)]
    limit: Option<u32>,
}

pub async fn pending(List { limit }: List, client: &Client, output: Output) -> Result<Exit> {
    output.show(
        client.call("list_pending", json!({"limit": limit})).await?,
        |Pending { mut pending, warnings, .. }| {
            for warning in &warnings {
                print::note(format_args!("{YELLOW}note:{YELLOW:#} {}", print::line(warning)));
            }
            if pending.is_empty() {
                return print::note("Nothing waits for you.");
            }
            print::short_ids(pending.iter_mut().map(|item| &mut item.id));
            let preview = |name, text: Option<String>| {
                text.map(|it| format!("{name}: {}", plain::head(it.trim(), PREVIEW_CHARS))).unwrap_or_default()
            };
            let rows = pending.into_iter().map(|item| {
                let party = if item.text.is_some() {
                    format!("to {}", item.to.join(", "))
                } else {
                    item.from.unwrap_or_default()
                };
                [
                    (DIM, item.id),
                    (YELLOW, item.kind.to_string()),
                    (PLAIN, party),
                    (BOLD, item.subject),
                    (PLAIN, item.detail),
                    (DIM, preview("Mail", item.question)),
                    (DIM, preview("Draft", item.text)),
                    (PLAIN, item.attachments.map(|names| format!("Files: {}", names.join(", "))).unwrap_or_default()),
                    (PLAIN, item.extras.encloses.map(|mail| format!("Encloses: {mail}")).unwrap_or_default()),
                ]
            });
            let (reason, files, enclosure) = (4, 7, 8);
            print::list_wrapping(rows, 4, &[reason, files, enclosure]);
            if std::io::stdout().is_terminal() {
                print::note(format_args!("\n{DIM}Next: restante show ID, why ID, approve ID, or reject ID.{DIM:#}"));
            }
        },
    )
}

// Which pending items a decision applies to. A doc comment here would replace the help of `approve` and `reject`.
#[derive(clap::Args)]
struct Selection {
    /// Ids from `restante pending`, or unique prefixes of them
    ids: Vec<String>,
    /// Everything that is held or parked here
    #[arg(long)]
    all: bool,
    /// All incoming mail from this address or @domain, but not the drafts that answer it
    #[arg(long, value_name = "PATTERN")]
    from: Option<String>,
    /// Only in this mailbox
    #[arg(long, value_name = "ADDRESS")]
    mailbox: Option<Address>,
}

impl Selection {
    async fn decide(self, client: &Client, tool: &str, mut arguments: Value, output: Output) -> Result<Exit> {
        if self.ids.is_empty() && !self.all && self.from.is_none() {
            return Err(usage("give ids from `restante pending`, --from PATTERN or --all"));
        }
        (arguments["ids"], arguments["all"], arguments["from"]) = (self.ids.into(), self.all.into(), self.from.into());
        arguments["email"] = json!(self.mailbox);
        output.show(client.call(tool, arguments).await?, |Decided { decided, notes }| {
            let verb = if tool == "approve" { "approved" } else { "rejected" };
            for id in &decided {
                print::out(format_args!("{verb} {}", print::line(id)));
            }
            for note in &notes {
                print::out(print::line(note));
            }
            if decided.is_empty() && notes.is_empty() {
                print::note("Nothing of that kind waits for you.");
            }
        })
    }
}

const APPROVE_ALL_HELP: &str = "Everything that is held or parked here, except what needs approval by id: failed, \
    unknown and risky sends, doubtful answers, hand-overs, and forged, unreadable or unanswered mail";

#[derive(clap::Args)]
#[command(mut_arg("all", |all| all.help(APPROVE_ALL_HELP)))]
pub struct Approve {
    #[command(flatten)]
    selection: Selection,
    /// Change the held text first: to TEXT, or in $EDITOR
    #[arg(long, value_name = "TEXT")]
    edit: Option<Option<String>>,
    /// Allow the sender from now on
    #[arg(long)]
    always: bool,
}

pub async fn approve(
    Approve { mut selection, mut edit, always }: Approve,
    client: &Client,
    output: Output,
) -> Result<Exit> {
    // In `approve --edit ID`, clap parses the id as the value of `--edit`.
    if let (true, Some(text)) = (selection.ids.is_empty(), &mut edit) {
        selection.ids.extend(text.take());
    }
    let (text, version) = match (edit, &mut selection.ids[..]) {
        (Some(None), [id]) => {
            let held = held_send(client, id).await?;
            // The edit applies only to the send that the editor showed.
            *id = held.id;
            (Some(edit_in_editor(&held.text.unwrap_or_default())?), Some(held.version))
        }
        (Some(None), _) => return Err(usage("--edit is for exactly one id")),
        (edit, _) => (edit.flatten(), None),
    };
    selection.decide(client, "approve", json!({"text": text, "always": always, "version": version}), output).await
}

/// The pending send that has this id, or that answers the message with this id.
async fn held_send(client: &Client, id: &str) -> Result<Item> {
    let Pending { pending, .. } =
        print::typed(client.call("list_pending", json!({"local_only": true, "id": id})).await?)?;
    pending
        .into_iter()
        .find(|item| item.text.is_some())
        .ok_or_else(|| usage(format_args!("{id} has no held text to edit")))
}

fn edit_in_editor(text: &str) -> Result<String> {
    let file = tempfile::Builder::new().prefix("restante-").suffix(".md").tempfile()?;
    std::fs::write(file.path(), text)?;
    let editor =
        ["VISUAL", "EDITOR"].iter().find_map(|name| std::env::var(name).ok().filter(|editor| !editor.is_empty()));
    if editor.is_none() && !std::io::stdin().is_terminal() {
        return Err(usage("there is no terminal to edit in; give the text: --edit TEXT"));
    }
    // Run the editor through the shell, because the variable may include arguments.
    let script = format!("{} \"$1\"", editor.as_deref().unwrap_or("vi"));
    let status = std::process::Command::new("/bin/sh").args(["-c", &script, "sh"]).arg(file.path()).status();
    ensure!(status.context("cannot run the editor")?.success(), "the editor failed, so nothing was approved");
    Ok(crate::files::read_text(file.path())?.trim_end().to_owned())
}

#[derive(clap::Args)]
pub struct Reject {
    #[command(flatten)]
    selection: Selection,
    /// Undo the approvals of this sender, so that their mail is held again
    #[arg(long, value_name = "ADDRESS", conflicts_with_all = ["ids", "all", "from"])]
    forget: Option<Address>,
}

pub async fn reject(Reject { selection, forget }: Reject, client: &Client, output: Output) -> Result<Exit> {
    match forget {
        Some(address) => {
            let result = client.call("forget_sender", json!({"address": address})).await?;
            output.show_done(result)
        }
        None => selection.decide(client, "reject", json!({}), output).await,
    }
}
