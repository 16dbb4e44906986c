//! The e2a gateway: REST for listing and sending, and a WebSocket for hints.

mod cli_file;
mod client;
mod mailbox;
mod socket;
mod wire;

use std::{sync::Arc, time::Duration};

use async_trait::async_trait;
pub(super) use cli_file::fill_from_cli_file;
pub use mailbox::Mailbox;
use reqwest::Method;
use serde::de::IgnoredAny;
use serde_json::{Value, json};
use url::Url;

use super::{
    Administration, Capabilities, Fault, Identity, Inbox, Provider, ReadLimit, Review, ReviewQueue, Transport, admin,
    rest::Rest,
};
use crate::{
    mail::Address,
    secrets::Secret,
    time::{HOUR, MINUTE},
};

pub(super) const CAPABILITIES: Capabilities = Capabilities {
    verifies_senders: true,
    keeps_labels: true,
    has_trash: true,
    marks_read: false,
    forwards: true,
    threads_replies: true,
    reports_bounces: true,
    // e2a promises 24 hours. One hour is kept in reserve for clocks that disagree.
    key_window: Some(HOUR.saturating_mul(23)),
    poll_without_hints: MINUTE,
    quickest_poll: Duration::from_secs(5),
};

pub struct E2a {
    rest: Arc<Rest>,
}

impl E2a {
    pub fn new(url: Option<&Url>, key: Secret) -> anyhow::Result<E2a> {
        Ok(E2a { rest: Arc::new(client::connect(url, key)?) })
    }

    pub fn mailbox(&self, address: &Address) -> Arc<Mailbox> {
        Arc::new(Mailbox { rest: self.rest.clone(), address: address.clone() })
    }
}

#[async_trait]
impl Provider for E2a {
    async fn identity(&self) -> Result<Identity, Fault> {
        let answer = self.rest.call(self.rest.request(Method::GET, &["account"])).await?;
        let account: wire::Account = answer.json()?;
        let (clock, described) = (answer.date(), answer.json()?);
        drop(answer);
        let administers = account.scope == "account";
        let mailboxes = match &account.agent_email {
            Some(agent) if !administers => vec![agent.clone()],
            _ => client::all::<wire::Agent>(&self.rest, &["agents"])
                .await?
                .into_iter()
                .map(|agent| agent.email)
                .collect(),
        };
        Ok(Identity {
            owner: account.user.email.parse().ok(),
            mailboxes: mailboxes.iter().filter_map(|address| address.parse().ok()).collect(),
            administers,
            sending_limits: account.sending_limits(),
            clock,
            account: described,
        })
    }

    fn inbox(&self, mailbox: &Address) -> Arc<dyn Inbox> {
        self.mailbox(mailbox)
    }

    fn transport(&self, mailbox: &Address) -> Arc<dyn Transport> {
        self.mailbox(mailbox)
    }

    fn read_limit(&self) -> &ReadLimit {
        &self.rest.read_limit
    }

    fn review_queue(&self) -> Option<&dyn ReviewQueue> {
        Some(self)
    }

    fn administration(&self) -> Option<&dyn Administration> {
        Some(self)
    }
}

#[async_trait]
impl ReviewQueue for E2a {
    async fn reviews(&self) -> Result<Vec<Review>, Fault> {
        Ok(client::all::<wire::Review>(&self.rest, &["reviews"]).await?.into_iter().map(Review::from).collect())
    }

    async fn decide(&self, id: &str, approve: bool) -> Result<(), Fault> {
        let path = ["reviews", id, if approve { "approve" } else { "reject" }];
        let answer = self.rest.call(self.rest.request(Method::POST, &path).json(&json!({}))).await?;
        answer.json::<IgnoredAny>().map(drop)
    }
}

#[async_trait]
impl Administration for E2a {
    async fn administer(&self, request: admin::Request) -> Result<Value, Fault> {
        admin::execute(&self.rest, request).await
    }
}
