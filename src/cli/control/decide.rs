//! `restante pending`, `approve` and `reject`: what waits for the owner, and the owner's decisions on it.

use std::{io::IsTerminal, path::Path};

use anyhow::{Context, Result, ensure};
use serde_json::{Value, json};

use crate::{
    cli::shared::{
        client::Client,
        exit::{Exit, usage},
        print::{self, BOLD, DIM, Output, PLAIN, Row, YELLOW},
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
    output.show(client.call("list_pending", json!({"limit": limit})).await?, print_pending)
}

fn print_pending(Pending { mut pending, warnings, .. }: Pending) {
    for warning in &warnings {
        print::warn(warning);
    }
    if pending.is_empty() {
        return print::note("Nothing waits for you.");
    }
    print::short_ids(pending.iter_mut().map(|item| &mut item.id));
    print::list(pending.into_iter().map(pending_row));
    if std::io::stdout().is_terminal() {
        print::note(format_args!("\n{DIM}Next: restante show ID, why ID, approve ID, or reject ID.{DIM:#}"));
    }
}

fn pending_row(item: Item) -> Row<4> {
    let preview = |name, text: String| format!("{name}: {}", plain::head(text.trim(), PREVIEW_CHARS));
    let party = if item.text.is_some() { format!("to {}", item.to.join(", ")) } else { item.from.unwrap_or_default() };
    let questions = item.earlier_questions.into_iter().chain(item.question);
    Row::new([(DIM, item.id), (YELLOW, item.kind.to_string()), (PLAIN, party), (BOLD, item.subject)])
        .whole(PLAIN, [item.detail])
        .cut(DIM, questions.map(|text| preview("Mail", text)))
        .cut(DIM, item.text.map(|text| preview("Draft", text)))
        .whole(PLAIN, item.attachments.map(|names| format!("Files: {}", names.join(", "))))
        .whole(PLAIN, item.extras.encloses.map(|mail| format!("Encloses: {mail}")))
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
    #[arg(long, value_name = "TEXT", conflicts_with_all = ["all", "from"])]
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
    match edit {
        Some(None) => approve_from_editor(selection, client, output).await,
        edit => selection.decide(client, "approve", json!({"text": edit.flatten(), "always": always}), output).await,
    }
}

/// Opens a held send in the user's editor, and approves the result. If that fails, the edited file is kept.
async fn approve_from_editor(mut selection: Selection, client: &Client, output: Output) -> Result<Exit> {
    let [id] = &mut selection.ids[..] else { return Err(usage("--edit is for exactly one id")) };
    let held = held_send(client, id).await?;
    // With its id and version, the edit applies only to the send that the editor showed.
    *id = held.id;
    let file = tempfile::Builder::new().prefix("restante-").suffix(".md").tempfile()?;
    std::fs::write(file.path(), held.text.unwrap_or_default())?;
    run_editor(file.path())?;
    let text = crate::files::read_text(file.path())?.trim_end().to_owned();
    let result = selection.decide(client, "approve", json!({"text": text, "version": held.version}), output).await;
    if result.is_err()
        && !text.is_empty()
        && let Ok((_, path)) = file.keep()
    {
        print::note(format_args!("Your text is kept in {}", path.display()));
    }
    result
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

fn run_editor(file: &Path) -> Result<()> {
    let editor =
        ["VISUAL", "EDITOR"].iter().find_map(|name| std::env::var(name).ok().filter(|editor| !editor.is_empty()));
    if editor.is_none() && !std::io::stdin().is_terminal() {
        return Err(usage("there is no terminal to edit in; give the text: --edit TEXT"));
    }
    // Run the editor through the shell, because the variable may include arguments.
    let script = format!("{} \"$1\"", editor.as_deref().unwrap_or("vi"));
    let status = std::process::Command::new("/bin/sh").args(["-c", &script, "sh"]).arg(file).status();
    ensure!(status.context("cannot run the editor")?.success(), "the editor failed, so nothing was approved");
    Ok(())
}

#[derive(clap::Args)]
pub struct Reject {
    #[command(flatten)]
    selection: Selection,
    /// Undo the approvals of this sender, so that their mail is held again
    #[arg(long, value_name = "ADDRESS", conflicts_with_all = ["ids", "all", "from", "mailbox"])]
    forget: Option<Address>,
}

pub async fn reject(Reject { selection, forget }: Reject, client: &Client, output: Output) -> Result<Exit> {
    match forget {
        Some(address) => output.show_done(client.call("forget_sender", json!({"address": address})).await?),
        None => selection.decide(client, "reject", json!({}), output).await,
    }
}
