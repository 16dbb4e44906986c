//! The tools that let a browser into the console, list the browsers that are signed in, and sign them out.

mod links;
pub mod sessions;

use std::{net::SocketAddr, path::PathBuf};

use anyhow::{Context, Result, bail};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use tokio::sync::{mpsc, oneshot};

use self::{
    links::Links,
    sessions::{Access, Browser, Sessions},
};
use super::control::Done;
use crate::{
    config::ProxyHost,
    time::Time,
    tools::{Call, Effect, Grant, Narrowing, Nothing, Tool, ToolError},
};

pub(super) fn tools() -> Vec<Tool> {
    vec![
        Tool::new(
            "open_console",
            Effect::Administer,
            open,
            "A link to the web console. It works once, within five minutes, and gives this grant until it is revoked.",
        ),
        Tool::new("list_console_sessions", Effect::Administer, list, "The browsers that are signed in to the console.")
            .read_only(),
        Tool::new("revoke_console_session", Effect::Administer, revoke, "Sign one browser out of the console, or all.")
            .destructive(),
    ]
}

pub struct Console {
    pub links: Links,
    pub sessions: Sessions,
    listeners: mpsc::Sender<ListenerRequest>,
}

/// Asks the server for the console's address. The server starts to listen if it does not yet.
pub struct ListenerRequest {
    pub port: Option<u16>,
    pub answer: oneshot::Sender<Result<SocketAddr>>,
}

impl Console {
    pub fn new(sessions_file: PathBuf) -> (Console, mpsc::Receiver<ListenerRequest>) {
        let (listeners, requests) = mpsc::channel(1);
        (Console { links: Links::default(), sessions: Sessions::load(sessions_file), listeners }, requests)
    }
}

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
struct Open {
    /// The loopback port; by default that of `[console]`, the HTTP listener or an earlier session, or else any.
    port: Option<u16>,
}

#[derive(Serialize, Deserialize)]
pub struct Link {
    pub url: String,
    /// The same link for each of `[console] hosts`.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub proxy_urls: Vec<String>,
    pub address: SocketAddr,
    pub expires_at: Time,
}

async fn open(call: Call, Open { port }: Open) -> Result<Link> {
    let (answer, answered) = oneshot::channel();
    // If the request cannot be sent, `answer` is dropped with it and the wait below fails.
    let _ = call.console.listeners.send(ListenerRequest { port, answer }).await;
    let unavailable = |error| ToolError::new("port_unavailable", error).remedy("Free the port, or choose another.");
    let address = answered.await.context("the daemon is stopping")?.map_err(unavailable)?;

    let Grant { read_only, mailbox, account, toolsets, .. } = Grant::clone(&call.grant);
    let is_http_listener = *call.http.lock() == Some(address);
    let (key, expires_at) = call.console.links.issue(Access {
        limits: Narrowing { read_only, mailbox, account, toolsets, small_results: false },
        port: (!is_http_listener).then_some(address.port()),
    });
    // The key is in the fragment, which a browser sends to no server.
    let url_at = |origin: &str| format!("{origin}/console#key={}", key.expose());
    let proxy_urls = call.config().console.hosts.iter().map(ProxyHost::origin).map(url_at).collect();
    Ok(Link { url: url_at(&format!("http://{address}")), proxy_urls, address, expires_at })
}

#[derive(Serialize, Deserialize)]
pub struct SignedIn {
    pub sessions: Vec<Browser>,
}

async fn list(call: Call, _: Nothing) -> Result<SignedIn> {
    Ok(SignedIn { sessions: call.console.sessions.all().into_iter().map(|session| session.browser).collect() })
}

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
struct Revoke {
    /// From `list_console_sessions`.
    id: Option<String>,
    /// Every session, and every link that is still unused.
    #[serde(default)]
    all: bool,
}

async fn revoke(call: Call, Revoke { id, all }: Revoke) -> Result<Done> {
    let Console { links, sessions, .. } = &call.console;
    let done = match (id, all) {
        (Some(id), false) => {
            let unknown = || ToolError::not_found("session", &id).remedy("See `restante console --sessions`.");
            format!("{} is signed out", sessions.revoke(&id).await?.ok_or_else(unknown)?.name)
        }
        (None, true) => {
            links.clear();
            sessions.revoke_all().await?;
            "every browser is signed out".to_owned()
        }
        _ => bail!(ToolError::invalid("give `id` or `all`")),
    };
    Ok(Done { done })
}
