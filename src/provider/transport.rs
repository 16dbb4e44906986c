//! The sending half of a provider.

use async_trait::async_trait;

use super::fault::Fault;
use crate::mail::{Accepted, Outgoing, Purpose};

/// Sends mail from one mailbox.
#[async_trait]
pub trait Transport: Send + Sync {
    /// The exact bytes of the request. Nothing is mailed yet, so this may be repeated freely.
    async fn prepare(&self, mail: &Outgoing) -> Result<Vec<u8>, Fault>;

    /// The same key and request are mailed at most once within `Capabilities::key_window`.
    async fn send(&self, prepared: Prepared) -> Result<Accepted, Fault>;
}

pub struct Prepared {
    pub purpose: Purpose,
    pub idempotency_key: String,
    /// From [`Transport::prepare`].
    pub request: Vec<u8>,
}
