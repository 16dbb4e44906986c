//! The console's own ports: the one in the config, those that signed-in browsers use, and those that are asked for.

use std::{
    collections::BTreeSet,
    net::{Ipv4Addr, SocketAddr},
    sync::Arc,
    time::Duration,
};

use anyhow::Result;
use axum::{response::Redirect, routing::get};
use tokio::{sync::mpsc, task::JoinSet};

use crate::{
    server::loopback,
    tools::{Tools, owner::console::ListenerRequest},
};

/// How often a port that another program holds is tried again.
const RETRY: Duration = Duration::from_secs(5);

/// Keeps the ports open that browsers rely on, and answers each request with an address that serves the console.
pub async fn listen(tools: Arc<Tools>, mut requests: mpsc::Receiver<ListenerRequest>) {
    let mut config = tools.config.clone();
    let mut listeners = Listeners { tools, addresses: Vec::new(), taken: BTreeSet::new(), servers: JoinSet::new() };
    loop {
        listeners.open_known_ports().await;
        tokio::select! {
            request = requests.recv() => {
                let Some(ListenerRequest { port, answer }) = request else { return };
                let port = port.filter(|&port| port != 0).or(listeners.fixed_port());
                let _ = answer.send(listeners.find_or_bind(port).await);
            }
            Ok(()) = config.changed() => {}
            () = tokio::time::sleep(RETRY), if !listeners.taken.is_empty() => {}
        }
    }
}

struct Listeners {
    tools: Arc<Tools>,
    addresses: Vec<SocketAddr>,
    /// The ports that could not be bound at the last try.
    taken: BTreeSet<u16>,
    servers: JoinSet<()>,
}

impl Listeners {
    fn fixed_port(&self) -> Option<u16> {
        self.tools.config.borrow().console.fixed_port()
    }

    async fn open_known_ports(&mut self) {
        let of_sessions = self.tools.console.sessions.all().into_iter().filter_map(|session| session.access.port);
        let ports: BTreeSet<_> = of_sessions.chain(self.fixed_port()).collect();
        let already_reported = std::mem::take(&mut self.taken);
        for port in ports {
            let Err(error) = self.find_or_bind(Some(port)).await else { continue };
            self.taken.insert(port);
            if !already_reported.contains(&port) {
                tracing::warn!("the console waits for its port: {error:#}");
            }
        }
    }

    /// Binds a new port only if no open listener fits.
    async fn find_or_bind(&mut self, port: Option<u16>) -> Result<SocketAddr> {
        let shared = *self.tools.http.lock();
        let has_wanted_port = |address: &&SocketAddr| port.is_none_or(|port| port == address.port());
        if let Some(&address) = shared.iter().chain(&self.addresses).find(has_wanted_port) {
            return Ok(address);
        }
        let listener = loopback::bind((Ipv4Addr::LOCALHOST, port.unwrap_or(0)).into()).await?;
        let address = listener.local_addr()?;
        tracing::info!("the console is on {address}");
        let routes = super::routes(self.tools.clone()).route("/", get(Redirect::temporary("/console")));
        self.servers.spawn(loopback::serve(listener, routes, self.tools.config.clone()));
        self.addresses.push(address);
        Ok(address)
    }
}
