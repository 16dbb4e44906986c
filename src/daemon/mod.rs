//! The daemon: lock, open, bind, spawn, and in the end cancel and join.

mod lock;
mod reload;
mod retention;
mod wake;

use std::{path::PathBuf, sync::Arc};

use anyhow::Result;
pub use lock::AlreadyRunning;
use serde_json::Value;
use tokio::{sync::watch, task::JoinSet};
use tokio_util::sync::CancellationToken;

use crate::{
    attachments::Attachments,
    config::{self, Config, Overrides, Places},
    files,
    forward::{self, Forwarder},
    health::Health,
    indexer::Indexer,
    notices,
    outbox::Outbox,
    provider::Directory,
    queue,
    server::{console, socket::McpSocket},
    store::{Store, Tx},
    sync::Syncer,
    time::{Clock, Time},
    tools::{Arguments, Grant, ToolError, Tools, owner::console::Console},
};

/// A running daemon. It runs on the caller's Tokio runtime, and installs no signal handler or logger.
pub struct Daemon {
    tools: Arc<Tools>,
    /// Ended at once when the daemon stops.
    tasks: JoinSet<()>,
    /// Given a moment to finish the attempts that are under way.
    queues: JoinSet<()>,
    stop: CancellationToken,
    _lock: lock::Lock,
}

impl Daemon {
    /// Returns once the sockets are listening. Accounts open in the background, so this works offline.
    pub async fn start(places: Places, overrides: Overrides) -> Result<Daemon> {
        let config = Arc::new(config::load(&places, &overrides)?);
        let lock = lock::Lock::take(&places)?;
        let (health, directory) = (Health::default(), Directory::default());
        let store = Store::open(&places.database(), health.clone(), Clock::System)?;

        let agent_listener =
            McpSocket::bind(&agent_socket(&places, &config)?, Grant::agent(), config.mcp.group.as_deref())?;
        let owner_listener = McpSocket::bind(&places.control_socket(), Grant::owner(), None)?;

        let ((publish, live), (woke, wakes)) = (watch::channel(config), watch::channel(()));
        let (console, console_requests) = Console::new(places.console_sessions());
        let tools = Arc::new(Tools {
            store: store.clone(),
            health: health.clone(),
            directory: directory.clone(),
            config: live.clone(),
            overrides: watch::Sender::new(overrides),
            places: places.clone(),
            http: Default::default(),
            console,
            sightings: Default::default(),
            started_at: Time::now(),
        });
        let syncer = Syncer {
            store: store.clone(),
            health: health.clone(),
            directory: directory.clone(),
            config: live.clone(),
            wakes,
        };
        let reloader = reload::Reloader::start(tools.clone(), syncer, publish).await?;

        let mut tasks = JoinSet::new();
        tasks.spawn(agent_listener.serve(tools.clone()));
        tasks.spawn(owner_listener.serve(tools.clone()));
        tasks.spawn(console::listeners::listen(tools.clone(), console_requests));
        tasks.spawn(reloader.run());
        tasks.spawn(wake::watch(store.clone(), woke)?);
        tasks.spawn(notices::alert_owner(store.clone(), live.clone(), places.last_notice()));
        tasks.spawn(notices::mail_owner(store.clone(), live.clone()));
        tasks.spawn(forward::watch_settings(live.clone(), health, places.clone()));
        // A failure shows in health, and the next start tries again.
        let _ = store.write(Tx::start_rebuild_if_outdated).await;
        tasks.spawn(queue::run(Arc::new(Indexer(store.clone())), store.clone(), CancellationToken::new()));
        tasks.spawn(retention::run(store.clone(), live.clone(), Attachments(places.attachments())));

        let (mut queues, stop) = (JoinSet::new(), CancellationToken::new());
        let forwarder = Arc::new(Forwarder::new(store.clone(), live.clone(), places.clone()));
        tasks.spawn(forwarder.clone().watch_recovery());
        queues.spawn(queue::run(forwarder, store.clone(), stop.clone()));
        queues.spawn(queue::run(Arc::new(Outbox::new(store.clone(), directory, live)), store, stop.clone()));

        tracing::info!(database = %places.database().display(), "restante {} is running", env!("CARGO_PKG_VERSION"));
        Ok(Daemon { tools, tasks, queues, stop, _lock: lock })
    }

    /// Calls a tool with the owner's grant, without going through a socket.
    pub async fn call(&self, tool: &str, arguments: Arguments) -> Result<Value, ToolError> {
        self.tools.call(Arc::new(Grant::owner()), tool, arguments, self.stop.clone()).await
    }

    pub async fn stop(mut self) {
        self.stop.cancel();
        while self.queues.join_next().await.is_some() {}
        self.tasks.shutdown().await;
        self.tools.store.close().await;
        tracing::info!("stopped");
    }
}

/// Where the agent's socket is. A folder of its own is made so that the socket's group can reach it.
fn agent_socket(places: &Places, config: &Config) -> Result<PathBuf> {
    let Some(path) = &config.mcp.socket else { return Ok(places.mcp_socket()) };
    if let Some(folder) = path.parent().filter(|folder| !folder.exists()) {
        files::create_private_dir(folder)?;
        if config.mcp.group.is_some() {
            std::fs::set_permissions(folder, std::os::unix::fs::PermissionsExt::from_mode(0o711))?;
        }
    }
    Ok(path.clone())
}
