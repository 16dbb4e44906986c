//! An IMAP mailbox as an [`Inbox`].

use std::sync::Arc;

use async_trait::async_trait;

use super::{
    connection::{Access, TOO_LARGE},
    download::{self, Entry},
    filing,
    folders::Folder,
    history::History,
    idle,
    mailbox::Mailbox,
    scan::Poll,
};
use crate::{
    mail::{
        Change, MAX_MESSAGE_BYTES,
        location::{Relocation, Remote},
    },
    provider::{Depth, Fault, FaultKind, Fetched, Hints, Inbox, Scan},
};

#[async_trait]
impl Inbox for Mailbox {
    fn scan(self: Arc<Self>, depth: Depth) -> Box<dyn Scan> {
        match depth {
            Depth::Background(_) => Box::new(History::new(self)),
            depth => Box::new(Poll::new(self, depth)),
        }
    }

    /// Listings bring the bodies along. This is only for mail whose sender could not be checked then.
    async fn fetch(&self, message: &Remote) -> Result<Fetched, Fault> {
        self.verifier.retry_lookup(&message.id).await?;
        let (folder, entry, raw) = self.download(message).await?;
        let mut summary = self.summarise(&folder, &entry, &raw);
        let evidence = self.examine(&raw, &mut summary, false).await?;
        Ok(Fetched { summary, evidence, raw, slot: None })
    }

    async fn watch(self: Arc<Self>) -> Result<Option<Hints>, Fault> {
        idle::watch(self).await
    }

    async fn apply(&self, message: &Remote, change: &Change) -> Result<Relocation, Fault> {
        self.change(message, change).await
    }

    async fn file_as_sent(&self, id: &str, raw: &[u8]) -> Result<Relocation, Fault> {
        self.file_in_sent(id, raw).await
    }
}

impl Mailbox {
    async fn download(&self, message: &Remote) -> Result<(Folder, Entry, Vec<u8>), Fault> {
        if message.locators.is_empty() {
            return Err(Fault::new(FaultKind::NotFound, "not_found", "it is no longer in any mirrored folder"));
        }
        let connection = &mut *self.shared_connection().await?;
        for locator in &message.locators {
            let listing = download::listing_command(connection, locator.number);
            let (status, answer) = connection.select_and_read(&locator.folder, Access::Read, &[&listing]).await?;
            let entry = download::entries(answer?).find(|entry| entry.uid == locator.number);
            let Some(mut entry) = entry.filter(|_| status.generation == locator.generation) else { continue };
            if entry.is_too_large() {
                let message = format_args!("it is larger than the limit of {} MiB", MAX_MESSAGE_BYTES >> 20);
                return Err(Fault::new(FaultKind::Refused, TOO_LARGE, message));
            }
            download::fetch_bodies(connection, std::slice::from_mut(&mut entry)).await?;
            if let Some(raw) = entry.item.body.take() {
                return Ok((self.folders(connection).await?.named(&locator.folder), entry, raw));
            }
        }
        Err(filing::moved_meanwhile())
    }
}
