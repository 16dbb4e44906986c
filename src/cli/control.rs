//! The commands with which a person stays in control, and `call`.

use std::io::IsTerminal;

use anyhow::{Context, Result, ensure};
use serde_json::{Value, json};

use super::{
    client::Client,
    exit::{Exit, usage},
    print::{self, BOLD, DIM, Output, PLAIN, YELLOW},
    when::past,
};
use crate::{
    config::Places,
    mail::Address,
    time::Time,
    tools::{
        Narrowing,
        owner::{
            control::{Done, Replayed},
            deciding::Decided,
            pending::Pending,
            why::Story,
        },
    },
};

pub async fn pending(client: &Client, output: Output) -> Result<Exit> {
    output.show(client.call("list_pending", json!({})).await?, |Pending { pending, warnings }| {
        warnings
            .iter()
            .for_each(|warning| print::note(format_args!("{YELLOW}note:{YELLOW:#} {}", print::line(warning))));
        if pending.is_empty() {
            return print::note("Nothing waits for you.");
        }
        let rows = pending.into_iter().map(|item| {
            let party =
                if item.text.is_some() { format!("to {}", item.to.join(", ")) } else { item.from.unwrap_or_default() };
            [
                (DIM, item.id),
                (YELLOW, item.kind.to_string()),
                (PLAIN, party),
                (BOLD, item.subject),
                (PLAIN, item.detail),
            ]
        });
        print::table(rows);
        if std::io::stdout().is_terminal() {
            print::note(format_args!("\n{DIM}Next: restante show ID, why ID, approve ID, or reject ID.{DIM:#}"));
        }
    })
}

#[derive(clap::Args)]
struct Choice {
    ids: Vec<String>,
    /// Everything that is held or parked here
    #[arg(long)]
    all: bool,
    /// Everything from this address or @domain
    #[arg(long, value_name = "PATTERN")]
    from: Option<String>,
}

impl Choice {
    async fn decide(self, client: &Client, tool: &str, mut arguments: Value, output: Output) -> Result<Exit> {
        if self.ids.is_empty() && !self.all && self.from.is_none() {
            return Err(usage("give ids from `restante pending`, --from PATTERN or --all"));
        }
        (arguments["ids"], arguments["all"], arguments["from"]) = (self.ids.into(), self.all.into(), self.from.into());
        output.show(client.call(tool, arguments).await?, |Decided { decided, notes }| {
            let verb = if tool == "approve" { "approved" } else { "rejected" };
            decided.iter().for_each(|id| print::out(format_args!("{verb} {}", print::line(id))));
            notes.iter().for_each(|note| print::out(print::line(note)));
            if decided.is_empty() {
                print::note("Nothing of that kind waits for you.");
            }
        })
    }
}

#[derive(clap::Args)]
pub struct Approve {
    #[command(flatten)]
    choice: Choice,
    /// Change the held text first: to TEXT, or in $EDITOR
    #[arg(long, value_name = "TEXT")]
    edit: Option<Option<String>>,
    /// Allow the sender from now on
    #[arg(long)]
    always: bool,
}

pub async fn approve(
    Approve { mut choice, mut edit, always }: Approve,
    client: &Client,
    output: Output,
) -> Result<Exit> {
    // In `approve --edit ID` the id is taken for the text.
    if let (true, Some(text)) = (choice.ids.is_empty(), &mut edit) {
        choice.ids.extend(text.take());
    }
    let text = match (edit, &choice.ids[..]) {
        (Some(None), [id]) => Some(edited(&held_text(client, id).await?)?),
        (Some(None), _) => return Err(usage("--edit is for exactly one id")),
        (edit, _) => edit.flatten(),
    };
    choice.decide(client, "approve", json!({"text": text, "always": always}), output).await
}

async fn held_text(client: &Client, id: &str) -> Result<String> {
    let pending: Pending = print::typed(client.call("list_pending", json!({"local_only": true})).await?)?;
    let item = pending.pending.into_iter().find(|item| item.id == id || item.in_reply_to.as_deref() == Some(id));
    item.and_then(|item| item.text).ok_or_else(|| usage(format_args!("{id} has no held text to edit")))
}

fn edited(text: &str) -> Result<String> {
    let file = tempfile::Builder::new().prefix("restante-").suffix(".md").tempfile()?;
    std::fs::write(file.path(), text)?;
    let editor =
        ["VISUAL", "EDITOR"].iter().find_map(|name| std::env::var(name).ok().filter(|editor| !editor.is_empty()));
    if editor.is_none() && !std::io::stdin().is_terminal() {
        return Err(usage("there is no terminal to edit in; give the text: --edit TEXT"));
    }
    // Through the shell, since an editor's setting may hold arguments.
    let script = format!("{} \"$1\"", editor.as_deref().unwrap_or("vi"));
    let status = std::process::Command::new("/bin/sh").args(["-c", &script, "sh"]).arg(file.path()).status();
    ensure!(status.context("cannot run the editor")?.success(), "the editor failed, so nothing was approved");
    Ok(crate::files::read_text(file.path())?.trim_end().to_owned())
}

#[derive(clap::Args)]
pub struct Reject {
    #[command(flatten)]
    choice: Choice,
    /// Undo `approve --always` for this sender
    #[arg(long, value_name = "ADDRESS", conflicts_with_all = ["ids", "all", "from"])]
    forget: Option<Address>,
}

pub async fn reject(Reject { choice, forget }: Reject, client: &Client, output: Output) -> Result<Exit> {
    match forget {
        Some(address) => output.show(client.call("forget_sender", json!({"address": address})).await?, done),
        None => choice.decide(client, "reject", json!({}), output).await,
    }
}

fn done(Done { done }: Done) {
    print::out(print::line(&done));
}

pub async fn why(id: &str, client: &Client, output: Output) -> Result<Exit> {
    output.show(client.call("explain_message", json!({"message_id": id})).await?, |story: Story| {
        let sender = story.message.header_from.as_deref().unwrap_or("(no single sender)");
        print::out(format_args!("{BOLD}{}{BOLD:#}\nfrom {}", print::line(&story.message.subject), print::line(sender)));
        print::out(format_args!("{}\n", print::line(&story.verdict)));
        print::table(
            story
                .timeline
                .into_iter()
                .map(|event| [(DIM, print::when(event.at)), (DIM, event.route), (PLAIN, event.what)]),
        );
        let conclude = |subject: String, state: String, detail: Option<String>, remedy: Option<String>| {
            let detail = detail.map(|detail| format!(": {}", print::line(&detail))).unwrap_or_default();
            print::out(format_args!("\n{} {BOLD}{state}{BOLD:#}{detail}", print::line(&subject)));
            remedy.inspect(|remedy| print::out(format_args!("  {YELLOW}To do:{YELLOW:#} {}", print::line(remedy))));
        };
        for delivery in story.deliveries {
            let subject = delivery.route.map_or("Outcome:".into(), |route| format!("Route {route}:"));
            conclude(subject, delivery.state.to_string(), delivery.detail, delivery.remedy);
        }
        for send in story.sends {
            conclude(
                format!("Send {}:", send.id),
                send.state.to_string(),
                send.detail.or(send.delivery_status.map(|status| format!("the provider says \"{status}\""))),
                send.remedy,
            );
        }
    })
}

#[derive(clap::Args)]
pub struct Replay {
    #[arg(required_unless_present = "since", conflicts_with = "since")]
    id: Option<String>,
    /// All mail from this time on: 2h, 3d, or a date
    #[arg(long, value_name = "TIME", value_parser = past)]
    since: Option<Time>,
    /// Only to this route
    #[arg(long)]
    route: Option<String>,
}

pub async fn replay(Replay { id, since, route }: Replay, client: &Client, output: Output) -> Result<Exit> {
    let result = client.call("replay", json!({"message_id": id, "since": since, "route": route})).await?;
    output.show(result, |Replayed { replayed }| print::out(format_args!("replayed {replayed}")))
}

#[derive(clap::Args)]
pub struct Target {
    /// A route's name; all routes if left out
    route: Option<String>,
    /// One thread, by its id or that of any of its messages
    #[arg(long, value_name = "ID", conflicts_with = "route")]
    thread: Option<String>,
}

pub async fn steer(tool: &str, Target { route, thread }: Target, client: &Client, output: Output) -> Result<Exit> {
    output.show(client.call(tool, json!({"route": route, "thread": thread})).await?, done)
}

#[derive(clap::Args)]
pub struct CallTool {
    tool: Option<String>,
    /// A JSON object, or - for standard input
    #[arg(default_value = "{}", value_name = "JSON")]
    arguments: String,
    /// The account to administer, where there are several
    #[arg(long, value_name = "NAME")]
    account: Option<String>,
}

pub async fn call(CallTool { tool, arguments, account }: CallTool, places: &Places, output: Output) -> Result<Exit> {
    let client = Client::new(places.control_socket(), Narrowing { account, ..Narrowing::default() });
    let Some(tool) = tool else {
        let tools = client.tools().await?;
        let row = |tool: &rmcp::model::Tool| {
            [(BOLD, tool.name.to_string()), (PLAIN, tool.description.as_deref().unwrap_or_default().into())]
        };
        return output.show(json!({"tools": tools}), |_: Value| print::table(tools.iter().map(row)));
    };
    let text = if arguments == "-" { std::io::read_to_string(std::io::stdin())? } else { arguments };
    let arguments: serde_json::Map<_, _> = serde_json::from_str(&text)
        .map_err(|error| usage(format_args!("the arguments are not a JSON object: {error}")))?;
    print::json(&client.call(&tool, arguments.into()).await?);
    Ok(Exit::Success)
}
