//! What the daemon needs from an email provider. Nothing above this module names a vendor or sees its wire types.

pub mod admin;
mod budget;
mod directory;
mod e2a;
mod fault;
mod rest;
mod sendhq;

use std::{sync::Arc, time::Duration};

use anyhow::{Context, bail};
use async_trait::async_trait;
pub use budget::{Budget, Urgency};
pub use directory::{Directory, Session};
pub use e2a::compat;
pub use fault::{Fault, FaultKind};
use futures_util::stream::BoxStream;
use serde_json::Value;
use tokio::sync::SemaphorePermit;

use crate::{
    config::{Account, Vendor},
    mail::{Address, Change, Outgoing, Pattern, Purpose, Receipt, Summary, trust::Evidence},
    secrets::Secret,
    time::Time,
};

#[async_trait]
pub trait Provider: Send + Sync {
    fn capabilities(&self) -> &'static Capabilities;

    /// The limit on listing and fetching, shared by all mailboxes of the account.
    fn budget(&self) -> &Budget;

    async fn identity(&self) -> Result<Identity, Fault>;

    /// One page. A listing that is followed to its end holds every message that matched throughout; it may repeat
    /// some. Listing changes nothing at the provider.
    async fn list(&self, mailbox: &Address, listing: &Listing, cursor: Option<&str>) -> Result<Page, Fault>;

    /// The whole message. This may mark it read at the provider, even when the answer is lost.
    async fn fetch(&self, mailbox: &Address, id: &str) -> Result<Fetched, Fault>;

    /// Opens the feed of new mail; `None` if the provider has none.
    async fn listen(&self, mailbox: &Address) -> Result<Option<Feed>, Fault>;

    /// The exact bytes for `send`. Nothing is mailed yet, so this may be repeated freely.
    async fn prepare(&self, mailbox: &Address, mail: &Outgoing) -> Result<Vec<u8>, Fault>;

    /// The same key and request are sent at most once within `Capabilities::key_window`.
    async fn send(&self, mailbox: &Address, purpose: &Purpose, request: Vec<u8>, key: &str) -> Result<Receipt, Fault>;

    /// Succeeds also if the change was made before. Called only for changes that `Capabilities::keeps`.
    async fn apply(&self, mailbox: &Address, id: &str, change: &Change) -> Result<(), Fault>;

    /// The provider's own review queue; empty where there is none.
    async fn reviews(&self) -> Result<Vec<Review>, Fault>;

    async fn decide(&self, review: &str, approve: bool) -> Result<(), Fault>;

    /// Runs one row of `admin::operations`, whose arguments have been checked.
    async fn administer(&self, request: admin::Request) -> Result<Value, Fault>;
}

/// The ways in which providers differ.
pub struct Capabilities {
    /// Whether it shows a DMARC verdict.
    pub verifies_senders: bool,
    /// Whether it has labels and a trash that can be undone.
    pub files_mail: bool,
    /// Whether read state can be set both ways.
    pub marks_read: bool,
    /// Whether it takes `Purpose::Forward`.
    pub forwards: bool,
    /// How long an idempotency key can be relied on.
    pub key_window: Duration,
    /// The shortest time between polls, for when a caller waits for mail.
    pub quickest_poll: Duration,
}

impl Capabilities {
    pub fn of(vendor: Vendor) -> &'static Capabilities {
        match vendor {
            Vendor::E2a => &e2a::CAPABILITIES,
            Vendor::Sendhq => &sendhq::CAPABILITIES,
        }
    }

    pub fn keeps(&self, change: &Change) -> bool {
        match change {
            Change::Labels { .. } | Change::Trash | Change::Restore => self.files_mail,
            Change::Read(_) => self.marks_read,
        }
    }
}

/// Makes no request.
pub fn open(account: &Account, key: Secret) -> anyhow::Result<Arc<dyn Provider>> {
    account.check()?;
    Ok(match account.provider {
        Vendor::E2a => Arc::new(e2a::E2a::new(account.url.as_ref(), key)?),
        Vendor::Sendhq => Arc::new(sendhq::SendHq::new(account.url.as_ref(), key)?),
    })
}

/// One account for each provider whose key is in the environment.
pub fn accounts_from_env() -> anyhow::Result<Vec<Account>> {
    Ok([e2a::account_from_env()?, sendhq::account_from_env()?].into_iter().flatten().collect())
}

/// The account that the provider's own tools would use on this machine. It may have no key.
pub fn found_account(vendor: Vendor) -> anyhow::Result<Account> {
    match vendor {
        Vendor::E2a => e2a::listener_settings(),
        Vendor::Sendhq => Ok(sendhq::account_from_env()?.unwrap_or(Account::new("sendhq-env".parse()?, vendor))),
    }
}

/// The server that the environment names for a provider.
pub fn url_from_env(vendor: Vendor) -> anyhow::Result<Option<url::Url>> {
    setting(match vendor {
        Vendor::E2a => &["E2A_API_URL", "E2A_URL"],
        Vendor::Sendhq => &["SENDHQ_BASE_URL"],
    })
}

/// The first of `variables` that is set and not blank.
fn setting<T: std::str::FromStr<Err: Into<anyhow::Error>>>(variables: &[&str]) -> anyhow::Result<Option<T>> {
    let value = |name| std::env::var(name).ok().filter(|value| !value.trim().is_empty());
    let found = variables.iter().find_map(|&name| Some((name, value(name)?)));
    found.map(|(name, value)| value.trim().parse().map_err(Into::into).context(name.to_owned())).transpose()
}

/// Whose key this is and what it can see.
#[derive(Clone, Debug, Default)]
pub struct Identity {
    pub owner: Option<Address>,
    pub mailboxes: Vec<Address>,
    /// Whether the key may administer the account, and not only use one mailbox.
    pub administers: bool,
    /// Why mail cannot be sent freely, if the provider says so: a spent quota, restricted access.
    pub sending_limits: Vec<String>,
    /// The provider's clock when it answered.
    pub clock: Option<Time>,
    /// The provider's own description of the account, passed on by `whoami`.
    pub account: serde_json::Map<String, Value>,
}

impl Identity {
    /// The mailboxes that `chosen` names. Mirroring marks mail read, so several are never taken unasked.
    pub fn choose(&self, chosen: &[Pattern]) -> anyhow::Result<Vec<Address>> {
        if chosen.is_empty() && self.mailboxes.len() > 1 {
            let some: Vec<_> = self.mailboxes.iter().take(10).map(Address::as_str).collect();
            bail!("the key sees {} inboxes ({}) and none is chosen", self.mailboxes.len(), some.join(", "));
        }
        let is_chosen = |mailbox: &&Address| chosen.is_empty() || chosen.iter().any(|choice| choice.matches(mailbox));
        Ok(self.mailboxes.iter().filter(is_chosen).cloned().collect())
    }

    /// What `chosen` asks for and the key does not see, in words.
    pub fn missing(&self, chosen: &[Pattern]) -> Option<String> {
        match chosen.iter().find(|choice| !self.mailboxes.iter().any(|mailbox| choice.matches(mailbox))) {
            Some(choice) => Some(format!("the key sees no inbox {choice}")),
            None => self.mailboxes.is_empty().then(|| "the key sees no inbox".to_owned()),
        }
    }
}

#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub enum Folder {
    /// Both directions, read or not, but not the trash.
    #[default]
    All,
    Unread,
    Sent,
    /// Only where `Capabilities::files_mail`.
    Trash,
}

/// Newest first.
#[derive(Clone, Copy, Debug, Default)]
pub struct Listing {
    pub folder: Folder,
    /// Inclusive.
    pub since: Option<Time>,
    /// Exclusive.
    pub until: Option<Time>,
}

pub struct Page {
    pub summaries: Vec<Summary>,
    pub next: Option<String>,
}

pub struct Fetched {
    pub summary: Summary,
    pub evidence: Evidence,
    /// The MIME source.
    pub raw: Vec<u8>,
    /// Holds back other large downloads until this one is stored and dropped.
    pub turn: Option<SemaphorePermit<'static>>,
}

/// Hints of new mail, ended by one `Err`. Any may be lost or repeated.
pub type Feed = BoxStream<'static, Result<Summary, Closed>>;

#[derive(Debug, thiserror::Error)]
pub enum Closed {
    #[error("another client took this mailbox's socket")]
    Replaced,
    #[error("the provider closed the socket with code {0}, which means not to reconnect")]
    Dismissed(u16),
    #[error("the socket was lost: {0}")]
    Lost(String),
}

/// Mail that waits in the provider's own review queue.
pub struct Review {
    pub mailbox: String,
    pub summary: Summary,
    pub reason: String,
}
