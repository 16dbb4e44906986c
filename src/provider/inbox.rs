//! The receiving half of a provider.

use std::sync::Arc;

use async_trait::async_trait;
use futures_util::stream::BoxStream;
use tokio::sync::SemaphorePermit;

use super::fault::Fault;
use crate::mail::{
    Change, Summary,
    listing::{Changes, Checkpoint, Watched},
    location::{Relocation, Remote},
    trust::Evidence,
};
use crate::time::Time;

/// One mailbox's mail at the provider.
#[async_trait]
pub trait Inbox: Send + Sync {
    /// Starts a scan for changes. A scan changes nothing at the provider.
    fn scan(self: Arc<Self>, depth: Depth) -> Box<dyn Scan>;

    /// The whole message. This may mark it read at the provider, even when the answer is lost.
    async fn fetch(&self, message: &Remote) -> Result<Fetched, Fault>;

    /// Opens the feed of hints about new mail; `None` if the provider can only be polled.
    async fn watch(self: Arc<Self>) -> Result<Option<Hints>, Fault>;

    /// Succeeds also if the change was made before. Called only for changes that the provider stores.
    async fn apply(&self, message: &Remote, change: &Change) -> Result<Relocation, Fault>;

    /// Puts our copy of sent mail into the provider's sent mail, unless it is there. Called only for a copy that the
    /// transport has returned.
    async fn file_as_sent(&self, _id: &str, _raw: &[u8]) -> Result<Relocation, Fault> {
        Ok(Relocation::default())
    }
}

/// How much a scan looks at.
#[derive(Debug)]
pub enum Depth {
    /// Like `Thorough`, for a mailbox that has no checkpoint yet. The daemon has been trying to list it since this time.
    First(Time),
    /// Only the newest mail, to learn whether a hint was lost.
    Latest,
    /// All new mail.
    Poll,
    /// All new mail, also where it is unlikely to turn up. Used after a start or a reconnect, and now and then.
    Thorough,
    /// What is not urgent: history, the trash, and the delivery status of sent mail.
    Background(Watched),
}

/// A search for changes, page by page. A scan that has failed is dropped, and the next one starts from the checkpoint.
#[async_trait]
pub trait Scan: Send + Sync {
    /// The next page, or `None` at the end. A page may repeat what an earlier one said.
    ///
    /// `from` is the newest stored checkpoint, which another scan may have moved since the last call. The caller
    /// stores each page before it asks for the next. Dropping the returned future loses nothing.
    async fn changes(&mut self, from: Option<&Checkpoint>) -> Result<Option<Changes>, Fault>;
}

pub struct Fetched {
    pub summary: Summary,
    pub evidence: Evidence,
    /// The MIME source.
    pub raw: Vec<u8>,
    pub slot: Option<DownloadSlot>,
}

/// Holds back other large downloads until it is dropped, which bounds memory.
pub type DownloadSlot = SemaphorePermit<'static>;

/// Hints, ended by one `Err`. Any hint may be lost or repeated.
pub type Hints = BoxStream<'static, Result<Hint, Closed>>;

#[derive(Debug)]
pub enum Hint {
    Arrived(Box<Summary>),
    /// There is new mail, and only a listing can tell which.
    NewMail,
    /// Known mail was read, moved or deleted.
    Changed,
}

/// Why a feed of hints ended.
#[derive(Debug, thiserror::Error)]
pub enum Closed {
    #[error("another client took this mailbox's socket")]
    Replaced,
    #[error("the provider closed the socket with code {0}, which means not to reconnect")]
    Dismissed(u16),
    #[error("the connection for new mail was lost: {0}")]
    Lost(String),
}
