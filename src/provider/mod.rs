//! What the daemon needs from an email provider: an inbox and a transport for each mailbox.
//!
//! Nothing above this module knows a vendor's wire types, its status words, or how it finds new mail.

pub mod admin;
mod capabilities;
mod directory;
pub mod e2a;
mod environment;
mod fault;
mod identity;
pub mod imap;
mod inbox;
mod mime;
pub mod paged;
mod read_limit;
mod rest;
pub mod sendhq;
#[cfg(test)]
pub mod testing;
mod transport;

use std::sync::Arc;

use anyhow::Context;
use async_trait::async_trait;
pub use capabilities::Capabilities;
pub use directory::{Directory, Link, Session};
pub use environment::{accounts_from_env, found_account, url_from_env};
pub use fault::{Fault, FaultKind};
pub use identity::Identity;
pub use inbox::{Closed, Depth, DownloadSlot, Fetched, Hint, Hints, Inbox, Scan};
pub use read_limit::ReadLimit;
use serde_json::Value;
pub use transport::{Background, Claim, LastStep, Prepared, Submitted, Transport};

use crate::{
    config::{Account, Vendor},
    mail::{Address, Summary},
    secrets::Secret,
};

/// One account at one provider.
#[async_trait]
pub trait Provider: Send + Sync {
    async fn identity(&self) -> Result<Identity, Fault>;

    fn inbox(&self, mailbox: &Address) -> Arc<dyn Inbox>;

    fn transport(&self, mailbox: &Address) -> Arc<dyn Transport>;

    /// The limit on listing and fetching, shared by all mailboxes of the account.
    fn read_limit(&self) -> &ReadLimit;

    fn review_queue(&self) -> Option<&dyn ReviewQueue> {
        None
    }

    fn administration(&self) -> Option<&dyn Administration> {
        None
    }
}

/// A queue at the provider in which mail waits for a person's approval.
#[async_trait]
pub trait ReviewQueue: Send + Sync {
    async fn reviews(&self) -> Result<Vec<Review>, Fault>;

    async fn decide(&self, id: &str, approve: bool) -> Result<(), Fault>;
}

/// Mail that waits in the provider's own review queue.
pub struct Review {
    pub mailbox: String,
    pub summary: Summary,
    pub reason: String,
}

#[async_trait]
pub trait Administration: Send + Sync {
    /// Runs one row of `admin::operations`, whose arguments have been checked.
    async fn administer(&self, request: admin::Request) -> Result<Value, Fault>;
}

/// Sets up the client for an account. No request is made yet.
pub fn open(account: &Account, key: Secret) -> anyhow::Result<Arc<dyn Provider>> {
    account.check()?;
    Ok(match account.provider {
        Vendor::E2a => Arc::new(e2a::E2a::new(account.url.as_ref(), key)?),
        Vendor::Sendhq => Arc::new(sendhq::SendHq::new(account.url.as_ref(), key)?),
        Vendor::Imap => {
            Arc::new(imap::Imap::new(account, account.imap.as_ref().context("it has no IMAP settings")?, key))
        }
    })
}

impl Capabilities {
    pub fn of(vendor: Vendor) -> &'static Capabilities {
        match vendor {
            Vendor::E2a => &e2a::CAPABILITIES,
            Vendor::Sendhq => &sendhq::CAPABILITIES,
            Vendor::Imap => &imap::CAPABILITIES,
        }
    }
}
