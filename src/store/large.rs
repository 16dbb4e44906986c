//! Working on a message takes several times its size in memory, so large messages are worked on one at a time.

use tokio::sync::{Semaphore, SemaphorePermit};

use super::Message;

const LARGE_BYTES: u64 = 512 << 10;

impl Message {
    pub fn is_large(&self) -> bool {
        self.summary.size_bytes > Some(LARGE_BYTES)
    }
}

/// If any of the messages is large, waits for the one slot that all routes and the indexer share.
pub async fn slot_if_large(messages: &[Message]) -> Option<SemaphorePermit<'static>> {
    static SLOT: Semaphore = Semaphore::const_new(1);
    if messages.iter().any(Message::is_large) { SLOT.acquire().await.ok() } else { None }
}
