//! `restante replay`, `cancel`, `pause` and `resume`: the commands that control forwarding.

use anyhow::Result;
use serde_json::json;

use crate::{
    cli::shared::{
        client::Client,
        exit::Exit,
        print::{self, Output},
        when::past,
    },
    time::Time,
    tools::owner::control::Replayed,
};

#[derive(clap::Args)]
pub struct Replay {
    /// The message's id, or a unique prefix of it
    #[arg(required_unless_present_any = ["since", "parked"], conflicts_with_all = ["since", "parked"])]
    id: Option<String>,
    /// All mail from this time on: 2h, 3d, or a date
    #[arg(long, value_name = "TIME", value_parser = past)]
    since: Option<Time>,
    /// All mail that was parked because the agent failed
    #[arg(long, conflicts_with = "since")]
    parked: bool,
    /// Only to this route
    #[arg(long)]
    route: Option<String>,
}

pub async fn replay(Replay { id, since, parked, route }: Replay, client: &Client, output: Output) -> Result<Exit> {
    let result =
        client.call("replay", json!({"message_id": id, "since": since, "parked": parked, "route": route})).await?;
    output.show(result, |Replayed { replayed }| match replayed {
        0 => print::out("replayed 0: no mail of that kind is left for a route"),
        _ => print::out(format_args!(
            "replayed {replayed}: queued for the routes again; `restante why ID` shows the outcome"
        )),
    })
}

pub async fn cancel(id: &str, client: &Client, output: Output) -> Result<Exit> {
    output.show_done(client.call("cancel", json!({"message_id": id})).await?)
}

#[derive(clap::Args)]
pub struct Target {
    /// A route's name; all routes if left out
    route: Option<String>,
    /// One thread, by its id or that of any of its messages
    #[arg(long, value_name = "ID", conflicts_with = "route")]
    thread: Option<String>,
}

pub async fn pause_or_resume(
    tool: &str,
    Target { route, thread }: Target,
    client: &Client,
    output: Output,
) -> Result<Exit> {
    let result = client.call(tool, json!({"route": route, "thread": thread})).await?;
    output.show_done(result)
}
