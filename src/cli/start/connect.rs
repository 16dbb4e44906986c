//! `restante connect`: prints the config entry that connects an agent host. Instructions go to standard error.

use std::{collections::BTreeMap, io::IsTerminal};

use anyhow::Result;
use serde::Serialize;
use serde_json::{Value, json};
use url::Url;

use super::{
    bridge,
    service::{self, Install, Launch, Manager},
};
use crate::{
    cli::shared::{
        ask,
        client::Client,
        exit::{Exit, usage},
        print::{self, Output},
    },
    config::{self, Overrides, Places},
    secrets::Secret,
    tools::owner::status::Status,
};

#[derive(clap::Args)]
#[group(skip)]
pub struct Args {
    /// The program that runs your agent
    host: Host,
    #[command(flatten)]
    bridge: bridge::Args,
}

#[derive(Clone, Copy, PartialEq, clap::ValueEnum)]
enum Host {
    ClaudeCode,
    ClaudeDesktop,
    Codex,
    Cursor,
    Openclaw,
    /// The OpenAI Agents SDK for Python
    OpenaiAgents,
    /// Any client of Streamable HTTP
    Http,
}

#[derive(Serialize)]
struct Stdio {
    command: String,
    args: Vec<String>,
    #[serde(skip_serializing_if = "BTreeMap::is_empty")]
    env: BTreeMap<&'static str, String>,
}

pub async fn run(Args { host, bridge }: Args, places: &Places, output: Output) -> Result<Exit> {
    let mut server = if host == Host::Http { over_http(&bridge, places).await? } else { over_stdio(&bridge, places)? };
    // The owner's tools approve mail, so Codex keeps asking before it calls those.
    let skips_approval = host == Host::Codex && !bridge.admin;
    if skips_approval {
        server["default_tools_approval_mode"] = "approve".into();
    }
    let servers = json!({"restante": server});
    let entry = match host {
        Host::Codex => json!({"mcp_servers": servers}),
        Host::Openclaw => json!({"mcp": {"servers": servers}}),
        Host::OpenaiAgents => server.clone(),
        _ => json!({"mcpServers": servers}),
    };
    let text = if host == Host::Codex { toml::to_string(&entry)? } else { format!("{entry:#}") };
    print::note(advice(host, &server));
    output.show(entry, |_: Value| print::out(text.trim_end()))?;
    if let Some(advice) = advice_for_headless_runs(host, skips_approval) {
        print::note(advice);
    }
    if matches!(host, Host::Codex | Host::OpenaiAgents | Host::Http) {
        print::note(format_args!(
            "To let the agent attach files by path, name their folder in {}: attach_from = \"/path\" under [sends].",
            places.config.display()
        ));
    }
    if bridge.socket.is_none() {
        offer_service(places).await?;
    }
    Ok(Exit::Success)
}

fn advice(host: Host, server: &Value) -> String {
    match host {
        Host::ClaudeCode => {
            let word = server.to_string().replace('\'', r"'\''");
            format!("Run:\n  claude mcp add-json --scope user restante '{word}'\nor add this to a project's .mcp.json:")
        }
        Host::ClaudeDesktop => "Add this to claude_desktop_config.json (Settings, Developer, Edit Config):".into(),
        Host::Codex => "Add this to ~/.codex/config.toml:".into(),
        Host::Cursor => "Add this to ~/.cursor/mcp.json:".into(),
        Host::Openclaw => "Add this to OpenClaw's config:".into(),
        Host::OpenaiAgents => "Give this to MCPServerStdio as `params`:".into(),
        Host::Http => "Give your client this URL and header. The token reads and sends mail, so keep it secret:".into(),
    }
}

fn advice_for_headless_runs(host: Host, skips_approval: bool) -> Option<&'static str> {
    Some(match host {
        Host::ClaudeCode => "`claude -p` denies these tools unless you add: --allowedTools mcp__restante",
        Host::Codex if skips_approval => {
            "`codex exec` cancels sends without default_tools_approval_mode. Remove that line to have Codex ask first."
        }
        Host::Codex => "Codex asks before each of the owner's actions, so `codex exec` cancels them.",
        Host::OpenaiAgents | Host::Http => {
            "The OpenAI Agents SDK gives up on a call after 5 s. For wait_for_message, also give its server: \
             client_session_timeout_seconds=60"
        }
        Host::ClaudeDesktop | Host::Cursor | Host::Openclaw => return None,
    })
}

fn over_stdio(bridge: &bridge::Args, places: &Places) -> Result<Value> {
    let Launch { program, variables, .. } = Launch::here(places)?;
    let socket = bridge.socket.as_ref().map(|path| service::path_text(&std::path::absolute(path)?)).transpose()?;
    let switches = [bridge.read_only.then_some("--read-only"), bridge.admin.then_some("--admin")];
    let options = [
        ("--mailbox", bridge.mailbox.as_ref().map(ToString::to_string)),
        ("--toolsets", toolsets(bridge)),
        ("--account", bridge.account.clone()),
        ("--socket", socket),
    ];
    let mut args: Vec<_> = ["mcp"].into_iter().chain(switches.into_iter().flatten()).map(str::to_owned).collect();
    args.extend(options.into_iter().filter_map(|(flag, value)| Some([flag.to_owned(), value?])).flatten());
    Ok(json!(Stdio { command: program, args, env: variables.into_iter().collect() }))
}

async fn over_http(bridge: &bridge::Args, places: &Places) -> Result<Value> {
    if bridge.admin || bridge.socket.is_some() {
        return Err(usage("--admin and --socket are not for HTTP, which gives only the agent's grant"));
    }
    let address = match Client::owner(places).call("get_status", json!({})).await {
        Ok(status) => print::typed::<Status>(status)?.http,
        Err(_) => config::load(places, &Overrides::default()).map_err(usage)?.http,
    };
    let address = address.filter(|address| address.port() != 0).ok_or_else(|| {
        usage("there is no HTTP listener; give `restante run` or `restante service install` the flag --http 8025")
    })?;
    let options = [
        ("read_only", bridge.read_only.then(|| "true".to_owned())),
        ("mailbox", bridge.mailbox.as_ref().map(ToString::to_string)),
        ("toolsets", toolsets(bridge)),
    ];
    let mut url = Url::parse(&format!("http://{address}/mcp"))?;
    for (name, value) in options.into_iter().filter_map(|(name, value)| Some((name, value?))) {
        url.query_pairs_mut().append_pair(name, &value);
    }
    let token = Secret::kept_in(&places.http_token(), "rst_")?;
    Ok(json!({"type": "http", "url": url, "headers": {"Authorization": format!("Bearer {}", token.expose())}}))
}

fn toolsets(bridge: &bridge::Args) -> Option<String> {
    let names: Vec<_> = bridge.toolsets.iter().map(ToString::to_string).collect();
    (!names.is_empty()).then(|| names.join(","))
}

async fn offer_service(places: &Places) -> Result<()> {
    if Manager::of(places).is_some() || Client::owner(places).is_daemon_up().await {
        return Ok(());
    }
    let is_interactive = ask::is_possible() && std::io::stderr().is_terminal();
    if is_interactive && ask::confirm("The tools need the daemon. Install it as a service now?")? {
        for message in service::install(Install::default(), Manager::PER_USER, places).await? {
            print::note(message);
        }
    } else {
        print::note("The tools need the daemon: `restante service install` keeps it running.");
    }
    Ok(())
}
