//! `get_status`: links, queues, holds and what is wrong.

use std::{collections::BTreeMap, net::SocketAddr, path::PathBuf};

use anyhow::Result;
use serde::{Deserialize, Serialize};
use serde_with::skip_serializing_none;

use crate::{
    health::Condition,
    mail::Address,
    provider::Link,
    state::send,
    store::{Backlog, Key, Mailbox},
    time::Time,
    tools::{Call, Effect, Nothing, Tool, Tools},
};

pub(super) fn tools() -> Vec<Tool> {
    let status = |call: Call, _: Nothing| async move { call.status().await };
    vec![
        Tool::new("get_status", Effect::Administer, status, "Links, syncing, queues, holds and what is wrong.")
            .read_only(),
    ]
}

#[skip_serializing_none]
#[derive(Serialize, Deserialize)]
pub struct Status {
    pub version: String,
    pub pid: u32,
    pub started_at: Time,
    pub config: PathBuf,
    pub database: PathBuf,
    pub database_bytes: u64,
    pub http: Option<SocketAddr>,
    /// Whether mail flows everywhere.
    pub healthy: bool,
    pub conditions: Vec<Condition>,
    pub mailboxes: Vec<MailboxStatus>,
    pub routes: Vec<RouteStatus>,
    /// The ids of the threads that the owner has paused, newest first.
    #[serde(default)]
    pub paused_threads: Vec<String>,
    /// Sends that are not over, by state.
    pub outbox: BTreeMap<send::Status, u32>,
    /// Label, trash and read changes that have not reached the provider.
    pub changes_queued: u32,
    /// How much waits for a person.
    pub pending: u32,
}

#[skip_serializing_none]
#[derive(Serialize, Deserialize)]
pub struct MailboxStatus {
    pub email: Address,
    pub account: Option<String>,
    pub link: Link,
    pub last_sync: Option<Time>,
    pub messages: u32,
    #[serde(flatten)]
    pub backlog: Backlog,
    /// Whether older mail is still being listed.
    pub backfilling: bool,
}

#[skip_serializing_none]
#[derive(Serialize, Deserialize)]
pub struct RouteStatus {
    pub name: String,
    /// Without its query, which may hold a secret. Of a command: its program and directory.
    pub url: String,
    pub format: String,
    pub paused: bool,
    /// Including the messages in `running`.
    pub waiting: u32,
    /// The ids of the messages that the route has now.
    pub running: Vec<String>,
    pub held: u32,
    pub parked: u32,
    pub unanswered: u32,
    /// Senders that `approve` with `always` added.
    pub approved_senders: Vec<Address>,
}

impl Tools {
    pub async fn status(&self) -> Result<Status> {
        let (config, health, places, started_at) =
            (self.config(), self.health.clone(), self.places.clone(), self.started_at);
        let (http, directory) = (*self.http.lock(), self.directory.clone());
        let read = self.store.read(move |db| {
            let (paused, conditions) = (db.paused_routes()?, health.conditions());
            let (mut routes, running) = (Vec::new(), db.running_deliveries()?);
            for route in &config.routes {
                let name = route.name.to_string();
                let counts = db.delivery_counts(&name)?;
                let running =
                    running.iter().filter(|it| it.route == name).map(|it| Ok(db.message(it.message)?.summary.id));
                routes.push(RouteStatus {
                    url: route.target().to_string(),
                    format: route.format().to_string(),
                    paused: paused.contains(&name),
                    waiting: counts.waiting,
                    running: running.collect::<Result<_>>()?,
                    held: counts.held,
                    parked: counts.parked,
                    unanswered: counts.unanswered,
                    approved_senders: db.always_allowed(&name)?,
                    name,
                });
            }
            let mut mailboxes = Vec::new();
            for mailbox in db.mailboxes()?.into_iter().filter(Mailbox::is_in_use) {
                mailboxes.push(MailboxStatus {
                    link: directory.link(&mailbox.address),
                    last_sync: directory.synced_at(&mailbox.address).or(mailbox.synced_at),
                    backlog: db.backlog(mailbox.id)?,
                    backfilling: mailbox.backfill_before().is_some(),
                    account: mailbox.account.filter(|name| config.account(name).is_some()),
                    messages: mailbox.messages,
                    email: mailbox.address,
                });
            }
            Ok(Status {
                version: env!("CARGO_PKG_VERSION").into(),
                pid: std::process::id(),
                started_at,
                database: places.database(),
                config: places.config,
                database_bytes: db.size_bytes()?,
                http,
                healthy: conditions.iter().all(|condition| condition.code.is_mild()),
                conditions,
                mailboxes,
                routes,
                paused_threads: db.paused_threads()?.into_iter().map(Key::thread_id).collect(),
                outbox: db.open_sends()?.into_iter().collect(),
                changes_queued: db.pending_changes()?,
                pending: db.pending_count()?,
            })
        });
        read.await
    }
}
