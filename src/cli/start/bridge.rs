//! `restante mcp`, the bridge: an MCP server on stdio that passes each call to the daemon. The bridge holds the session
//! with the agent host, so the session survives a restart of the daemon. The bridge needs no environment but `HOME`,
//! and never reads a key.

use std::{path::PathBuf, time::Duration};

use anyhow::Result;
use rmcp::{RoleServer, ServiceExt, model, service::RequestContext};
use serde_json::Value;

use super::service;
use crate::{
    cli::shared::{client::Client, exit::Exit},
    config::{self, Overrides, Places},
    mail::Address,
    server::mcp::{self, Backend, Handler},
    tools::{self, Arguments, Grant, Narrowing, ToolError, Toolset},
};

/// How long the service gets to start. The tools can be listed without it, and Codex allows only 10 s for that.
const START_FOR_LIST: Duration = Duration::from_secs(1);
const START_FOR_CALL: Duration = Duration::from_secs(10);

#[derive(Clone, clap::Args)]
pub struct Args {
    /// Offer only tools that change nothing
    #[arg(long)]
    pub read_only: bool,
    /// See and use only this mailbox
    #[arg(long, value_name = "ADDRESS")]
    pub mailbox: Option<Address>,
    /// Offer these tools besides the default ones
    #[arg(long, value_delimiter = ',', value_name = "A,B")]
    pub toolsets: Vec<Toolset>,
    /// Use the owner's grant: approvals and account administration
    #[arg(long, conflicts_with = "mailbox")]
    pub admin: bool,
    /// The account to administer, where there are several
    #[arg(long, requires = "admin", value_name = "NAME")]
    pub account: Option<String>,
    /// The daemon's socket, where it is another user's or outside this container
    #[arg(long, value_name = "PATH")]
    pub socket: Option<PathBuf>,
}

struct Bridge {
    client: Client,
    /// The grant that the daemon is expected to give. Used to list the tools while the daemon is down.
    grant: Grant,
    places: Places,
    /// Whether the service is started when the daemon is down. Under `--socket`, the daemon belongs to someone else.
    starts_service: bool,
}

impl Bridge {
    async fn start_if_down(&self, deadline: Duration) {
        if self.starts_service {
            service::start_if_down(&self.places, &self.client, deadline).await;
        }
    }
}

pub async fn run(args: Args, places: &Places) -> Result<Exit> {
    let Args { read_only, mailbox, toolsets, admin, account, socket } = args;
    let starts_service = socket.is_none();
    let configured = || config::load(places, &Overrides::default()).ok()?.mcp.socket;
    let (socket, socket_grant) = match admin {
        true => (socket.unwrap_or_else(|| places.control_socket()), Grant::owner()),
        false => (socket.or_else(configured).unwrap_or_else(|| places.mcp_socket()), Grant::agent()),
    };
    let narrowing = Narrowing { read_only, mailbox, account, toolsets, small_results: admin };
    let bridge = Bridge {
        grant: socket_grant.narrowed(narrowing.clone()),
        client: Client::new(socket, narrowing),
        places: places.clone(),
        starts_service,
    };
    // It is not an error if the host disconnects before its first request.
    if let Ok(session) = Handler(bridge).serve(rmcp::transport::stdio()).await {
        session.waiting().await?;
    }
    Ok(Exit::Success)
}

impl Backend for Bridge {
    fn bridge_places(&self) -> Option<&Places> {
        Some(&self.places)
    }

    async fn tools(&self, _: &RequestContext<RoleServer>) -> Vec<model::Tool> {
        let known =
            || tools::catalog().iter().filter(|tool| self.grant.check(tool).is_ok()).map(mcp::describe).collect();
        self.start_if_down(START_FOR_LIST).await;
        self.client.tools().await.unwrap_or_else(|_| known())
    }

    async fn call(&self, _: &RequestContext<RoleServer>, name: &str, arguments: Arguments) -> Result<Value, ToolError> {
        self.start_if_down(START_FOR_CALL).await;
        self.client.call(name, arguments.into()).await
    }
}
