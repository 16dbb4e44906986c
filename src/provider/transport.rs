//! The sending half of a provider.

use std::sync::Arc;

use async_trait::async_trait;
use bytes::Bytes;
use futures_util::future::BoxFuture;

use super::fault::Fault;
use crate::{
    mail::{Accepted, Address, Outgoing, Purpose, location::Remote},
    time::Time,
};

/// Sends mail from one mailbox.
#[async_trait]
pub trait Transport: Send + Sync {
    /// The exact bytes of the request. Nothing is mailed yet, so this may be repeated freely.
    async fn prepare(&self, mail: &Outgoing, background: &Background) -> Result<Vec<u8>, Fault>;

    /// Does the steps of a send that cannot yet deliver the mail. The same key and request are mailed at most once
    /// within `Capabilities::key_window`.
    async fn begin(self: Arc<Self>, prepared: Prepared) -> Result<LastStep, Fault>;

    /// Looks in the provider's sent mail for the send with this key, which is not older than `since`. Called only
    /// where there is no `Capabilities::key_window`.
    async fn find_sent(&self, _key: &str, _since: Time) -> Result<Option<Submitted>, Fault> {
        Ok(None)
    }

    /// Logs in for sending, where that is a login of its own. Sends nothing.
    async fn check(&self) -> Result<(), Fault> {
        Ok(())
    }
}

/// What a transport that writes the MIME source itself must know beyond the mail.
#[derive(Default)]
pub struct Background {
    /// The Message-IDs of the thread, oldest first. The last is that of the answered mail.
    pub references: Vec<String>,
    /// A program decided to send the mail, so other programs must not answer it.
    pub is_automatic: bool,
}

pub struct Prepared {
    pub purpose: Purpose,
    pub idempotency_key: String,
    /// From [`Transport::prepare`].
    pub request: Bytes,
    /// No mail with this key went out before this time.
    pub not_before: Time,
    /// Set for an automatic reply where there is no `Capabilities::key_window`.
    pub claim: Option<Claim>,
}

/// The mail that only one device may answer.
pub struct Claim {
    /// Tells this device from others, and stays the same across restarts.
    pub device: u32,
    /// The owner has approved the reply, so another device's claim does not stop it. An answer that has gone out does.
    pub overrides_others: bool,
    /// The parent comes last.
    pub messages: Vec<Remote>,
}

/// The last step of a send. Once it is polled, the mail may go out. Dropping it unpolled sends nothing.
pub type LastStep = BoxFuture<'static, Result<Submitted, Fault>>;

#[derive(Debug)]
pub struct Submitted {
    pub accepted: Accepted,
    /// The MIME source, if the provider has only passed the mail on and may keep no copy.
    pub copy: Option<Vec<u8>>,
    /// The recipients that the provider did not take, although it took others.
    pub refused: Vec<(Address, Fault)>,
}

impl From<Accepted> for Submitted {
    fn from(accepted: Accepted) -> Submitted {
        Submitted { accepted, copy: None, refused: Vec::new() }
    }
}
