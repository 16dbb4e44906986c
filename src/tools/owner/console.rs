//! `open_console`, and the passes by which a browser gets in: a link that works once, traded for a session.

use std::{net::SocketAddr, sync::Arc, time::Duration};

use anyhow::{Context, Result};
use parking_lot::Mutex;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use tokio::sync::{mpsc, oneshot};

use crate::{
    secrets::Secret,
    time::Time,
    tools::{Call, Effect, Grant, Tool, ToolError},
};

/// Long enough to set up an SSH tunnel.
const LINK_LIFE: Duration = Duration::from_mins(5);
const SESSION_LIFE: Duration = Duration::from_hours(12);

pub(super) fn tools() -> Vec<Tool> {
    let description = "A link to the web console. It works once, within five minutes, and gives this grant.";
    vec![Tool::new("open_console", Effect::Administer, open, description)]
}

pub struct Console {
    pub links: Passes,
    pub sessions: Passes,
    listeners: mpsc::Sender<ListenerRequest>,
}

/// Asks the server for the console's address. The server starts to listen if it does not yet.
pub struct ListenerRequest {
    pub port: Option<u16>,
    pub answer: oneshot::Sender<Result<SocketAddr>>,
}

impl Console {
    pub fn new() -> (Console, mpsc::Receiver<ListenerRequest>) {
        let (listeners, requests) = mpsc::channel(1);
        (Console { links: Passes::lasting(LINK_LIFE), sessions: Passes::lasting(SESSION_LIFE), listeners }, requests)
    }
}

/// Secrets that each stand for a grant for a while. They live in memory only, so a restart ends them all.
pub struct Passes {
    life: Duration,
    issued: Mutex<Vec<Pass>>,
}

#[derive(Clone)]
pub struct Pass {
    pub secret: Secret,
    pub grant: Arc<Grant>,
    /// By the wall clock, which also runs while the machine sleeps.
    pub expires_at: Time,
}

impl Passes {
    fn lasting(life: Duration) -> Passes {
        Passes { life, issued: Mutex::default() }
    }

    pub fn issue(&self, grant: Arc<Grant>) -> Pass {
        let pass = Pass { secret: Secret::generate(""), grant, expires_at: Time::now() + self.life };
        self.current().push(pass.clone());
        pass
    }

    pub fn find(&self, offered: &str) -> Option<Pass> {
        self.current().iter().find(|pass| pass.secret.is(offered)).cloned()
    }

    pub fn take(&self, offered: &str) -> Option<Pass> {
        self.current().extract_if(.., |pass| pass.secret.is(offered)).next()
    }

    fn current(&self) -> parking_lot::MutexGuard<'_, Vec<Pass>> {
        let (mut issued, now) = (self.issued.lock(), Time::now());
        issued.retain(|pass| pass.expires_at > now);
        issued
    }
}

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
struct Open {
    /// The loopback port; by default the HTTP listener's, or else any.
    port: Option<u16>,
}

#[derive(Serialize, Deserialize)]
pub struct Link {
    pub url: String,
    pub address: SocketAddr,
    pub expires_at: Time,
}

async fn open(call: Call, Open { port }: Open) -> Result<Link> {
    let (answer, answered) = oneshot::channel();
    // If it cannot be sent, the answer is dropped with it.
    let _ = call.console.listeners.send(ListenerRequest { port, answer }).await;
    let unavailable = |error| ToolError::new("port_unavailable", error).remedy("Choose another port, or name none.");
    let address = answered.await.context("the daemon is stopping")?.map_err(unavailable)?;
    let Pass { secret, expires_at, .. } = call.console.links.issue(call.grant.clone());
    // A browser sends the fragment to no server.
    Ok(Link { url: format!("http://{address}/console#key={}", secret.expose()), address, expires_at })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_pass_opens_nothing_once_its_time_is_up() {
        for (life, opens) in [(LINK_LIFE, true), (Duration::ZERO, false)] {
            let passes = Passes::lasting(life);
            let secret = passes.issue(Arc::new(Grant::owner())).secret;
            assert_eq!(passes.find(secret.expose()).is_some(), opens);
            assert_eq!(passes.take(secret.expose()).is_some(), opens);
            assert!(passes.find(secret.expose()).is_none());
        }
    }
}
