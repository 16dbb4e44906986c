//! `restante run`: the daemon as a process, with its flags, logs and signals.

use std::{io::IsTerminal, net::SocketAddr, path::PathBuf};

use anyhow::Result;
use sd_notify::NotifyState;
use tokio::signal::unix::{Signal, SignalKind, signal};
use tracing::level_filters::LevelFilter;
use tracing_subscriber::{Layer, filter::Targets, layer::SubscriberExt, util::SubscriberInitExt};
use url::Url;

use crate::{
    cli::shared::{
        exit::{Exit, usage},
        print::Output,
    },
    config::{self, Allowed, CommandLine, Overrides, Places, Route},
    daemon::Daemon,
    provider,
    secrets::Secret,
};

#[derive(Clone, Default, clap::Args)]
pub struct Flags {
    /// Post each message here; a path ending in /chat/completions or /v1/responses has its answer mailed back
    #[arg(long, value_name = "URL")]
    pub forward: Option<Url>,
    /// Run this program for each message, such as 'claude' or 'codex', and mail its answer back; no shell is involved
    #[arg(long, value_name = "COMMAND", conflicts_with_all = ["forward", "forward_token", "model"])]
    pub exec: Option<CommandLine>,
    /// Where the program runs; by default, here
    #[arg(long, value_name = "DIR", requires = "exec")]
    pub directory: Option<PathBuf>,
    /// The endpoint's Bearer token; RESTANTE_FORWARD_TOKEN keeps it out of the process list
    #[arg(long, value_name = "TOKEN")]
    pub forward_token: Option<String>,
    /// The model or agent to ask for; needed only where the endpoint lists several
    #[arg(long)]
    pub model: Option<String>,
    /// Senders allowed besides the owner: an address, @domain, 'verified' for any proven sender, or '*' for anyone
    #[arg(long, value_name = "PATTERN", value_delimiter = ',')]
    pub allow: Vec<Allowed>,
    /// Serve MCP, health and metrics over HTTP on this loopback address or port
    #[arg(long, value_name = "ADDR", value_parser = loopback_address)]
    pub http: Option<SocketAddr>,
}

fn loopback_address(text: &str) -> Result<SocketAddr, String> {
    let port = text.strip_prefix("localhost:").or(text.strip_prefix(':')).unwrap_or(text).parse::<u16>();
    port.map(|port| ([127, 0, 0, 1], port).into())
        .or_else(|_| text.parse())
        .map_err(|_| "expected a port, or 127.0.0.1:PORT".into())
}

impl Flags {
    /// The overrides that these flags make to the config, without the accounts from environment variables.
    pub fn overrides(self) -> Result<Overrides> {
        let Flags { forward, exec, directory, forward_token, model, allow, http } = self;
        let name = Route::DEFAULT_NAME.parse()?;
        let route = match (forward, exec) {
            (Some(url), _) => Some(Route::to_url(name, url)),
            (None, Some(command)) => {
                let mut route = Route::to_command(name, command, directory.unwrap_or(".".into()));
                route.resolve_paths(&std::env::current_dir()?);
                Some(route)
            }
            (None, None) if model.is_none() && allow.is_empty() => None,
            (None, None) => {
                return Err(usage(
                    "--model and --allow go with --forward or --exec; a route in the config has its own settings",
                ));
            }
        };
        let route = route.map(|route| Route { model, allow: Some(allow).filter(|list| !list.is_empty()), ..route });
        let forward_token = match forward_token {
            Some(token) => Some(token.parse().map_err(|error| usage(format_args!("--forward-token: {error}")))?),
            None => Secret::from_env("RESTANTE_FORWARD_TOKEN").map_err(usage)?,
        };
        Ok(Overrides { route, forward_token, http, ..Overrides::default() })
    }

    /// The overrides that `run` starts with: the flags and the accounts from environment variables. `service install`
    /// saves the same.
    pub fn overrides_with_env_accounts(self) -> Result<Overrides> {
        Ok(Overrides { accounts: provider::accounts_from_env().map_err(usage)?, ..self.overrides()? })
    }
}

pub async fn run(flags: Flags, places: Places, output: Output) -> Result<Exit> {
    let overrides = flags.overrides_with_env_accounts()?;
    start_logging(LevelFilter::INFO, output);
    let mut signals = Signals::listen()?;
    let daemon = start(places, overrides).await?;
    let _ = sd_notify::notify(&[NotifyState::Ready]);
    signals.stop_requested().await;
    let _ = sd_notify::notify(&[NotifyState::Stopping]);
    daemon.stop().await;
    Ok(Exit::Success)
}

/// Starts the daemon. An invalid config is reported as a usage error.
pub async fn start(places: Places, overrides: Overrides) -> Result<Daemon> {
    config::load(&places, &overrides).map_err(usage)?;
    Daemon::start(places, overrides).await
}

/// Logs to standard error at the level in `RESTANTE_LOG`. Libraries' logs stay off, since they can hold mail and keys.
pub fn start_logging(default: LevelFilter, output: Output) {
    let level = std::env::var("RESTANTE_LOG").ok().and_then(|level| level.parse().ok()).unwrap_or(default);
    let lines =
        tracing_subscriber::fmt::layer().with_writer(std::io::stderr).with_target(false).log_internal_errors(false);
    let lines = match output.json {
        true => lines.json().flatten_event(true).boxed(),
        false => lines.with_ansi(std::io::stderr().is_terminal() && std::env::var_os("NO_COLOR").is_none()).boxed(),
    };
    tracing_subscriber::registry().with(lines).with(Targets::new().with_target("restante", level)).init();
    // Log only where a panic happened, because its message can quote mail.
    std::panic::set_hook(Box::new(|panic| tracing::error!(at = panic.location().map(ToString::to_string), "panicked")));
}

/// The signal handlers. Install them before the daemon starts, so that an early signal also stops it cleanly.
pub struct Signals([Signal; 3]);

impl Signals {
    pub fn listen() -> Result<Signals> {
        // With a handler for SIGXFSZ, a write past the file size limit fails as on a full disk and does not kill the
        // process.
        let too_large = signal(SignalKind::from_raw(nix::libc::SIGXFSZ))?;
        Ok(Signals([signal(SignalKind::terminate())?, signal(SignalKind::interrupt())?, too_large]))
    }

    pub async fn stop_requested(&mut self) {
        let [terminate, interrupt, _] = &mut self.0;
        tokio::select! {
            _ = terminate.recv() => {}
            _ = interrupt.recv() => {}
        }
    }
}
