//! The background scan: each folder's backlog, newest first, and the messages that were set aside.
//!
//! A task downloads the next page while the last one is stored. It goes on when the caller turns to new mail.

use std::{collections::VecDeque, sync::Arc};

use async_trait::async_trait;
use tokio::sync::mpsc;
use tokio_util::task::AbortOnDropHandle;

use super::{
    connection::{Access, Connection},
    download::{self, Entry},
    folders::Folder,
    mailbox::Mailbox,
    position::{Cursor, Position},
};
use crate::{
    mail::{
        listing::{Changes, Checkpoint, Listed},
        location::Numbers,
    },
    provider::{Fault, FaultKind, Scan},
    time::Time,
};

/// How many messages one command lists. Servers limit the length of a command.
const UIDS_PER_LISTING: usize = 1000;

pub struct History {
    mailbox: Arc<Mailbox>,
    download: Option<(Task, mpsc::Receiver<Page>)>,
}

type Task = AbortOnDropHandle<Result<(), Fault>>;

/// Messages of one folder, and how they move its cursor.
#[derive(Default)]
struct Page {
    folder: String,
    generation: u32,
    messages: Vec<Listed>,
    bytes: u64,
    /// The backlog is listed from this UID on.
    listed_from: Option<u32>,
    /// These UIDs need no other try.
    settled: Vec<u32>,
    set_aside: Vec<u32>,
}

impl History {
    pub fn new(mailbox: Arc<Mailbox>) -> History {
        History { mailbox, download: None }
    }
}

#[async_trait]
impl Scan for History {
    async fn changes(&mut self, from: Option<&Checkpoint>) -> Result<Option<Changes>, Fault> {
        let Some(mut position) = Position::read(from, &self.mailbox.settings.folder) else { return Ok(None) };
        let (task, pages) = self.download.get_or_insert_with(|| {
            let (sender, pages) = mpsc::channel(1);
            let download = Download { position: position.clone(), pages: sender, allowance: u64::MAX };
            (AbortOnDropHandle::new(tokio::spawn(download.run(self.mailbox.clone()))), pages)
        });
        let Some(page) = pages.recv().await else {
            task.await.map_err(Fault::malformed)??;
            return self.mailbox.skipped.lock().clone().map_or(Ok(None), Err);
        };
        position.count_history(page.bytes, Time::now());
        // A poll may have found the folder renumbered since.
        if let Some(cursor) = position.folders.get_mut(&page.folder).filter(|it| it.generation == page.generation) {
            cursor.unlisted_below = page.listed_from.unwrap_or(cursor.unlisted_below);
            let settled = Numbers::from_iter(page.settled);
            cursor.set_aside =
                cursor.set_aside.iter().filter(|&uid| !settled.contains(uid)).chain(page.set_aside).collect();
        }
        Ok(Some(Changes { messages: page.messages, progress: Some(position.progress()), ..Changes::default() }))
    }
}

struct Download {
    /// As it was when the scan began.
    position: Position,
    pages: mpsc::Sender<Page>,
    /// The bytes of backlog that may still be downloaded today.
    allowance: u64,
}

impl Download {
    async fn run(mut self, mailbox: Arc<Mailbox>) -> Result<(), Fault> {
        let cursors = std::mem::take(&mut self.position.folders);
        if cursors.values().all(Cursor::is_done) {
            return Ok(());
        }
        let connection = &mut *mailbox.connection().await?;
        if connection.is_gmail() {
            self.allowance = self.position.gmail_allowance(Time::now());
        }
        let mut outcome = Ok(());
        for folder in mailbox.folders(connection).await?.mirrored.iter().rev() {
            let Some(cursor) = cursors.get(&folder.name) else { continue };
            match self.work_on(&mailbox, connection, folder, cursor).await {
                Err(fault) if !connection.is_in_step() => return Err(fault),
                result => outcome = outcome.and(result),
            }
        }
        outcome
    }

    async fn work_on(
        &mut self,
        mailbox: &Mailbox,
        connection: &mut Connection,
        folder: &Folder,
        cursor: &Cursor,
    ) -> Result<(), Fault> {
        if cursor.is_done() || connection.select(&folder.name, Access::Read).await?.generation != cursor.generation {
            return Ok(());
        }
        let mut work = Work { download: self, mailbox, connection, folder, cursor };
        let mut unserved = work.list(cursor.set_aside.iter().rev().collect(), false).await?;
        if !cursor.is_fully_listed() {
            let backlog = work.connection.search(&format!("UID 1:{}", cursor.unlisted_below - 1)).await?;
            let uids = backlog.iter().rev().filter(|&uid| uid < cursor.unlisted_below).collect();
            unserved = work.list(uids, true).await?.or(unserved);
        }
        unserved.map_or(Ok(()), |uid| {
            let message = format_args!("the server lists message {uid} in {} and does not serve it", folder.name);
            Err(Fault::new(FaultKind::Refused, "not_served", message))
        })
    }
}

/// A download in one open folder.
struct Work<'a> {
    download: &'a mut Download,
    mailbox: &'a Mailbox,
    connection: &'a mut Connection,
    folder: &'a Folder,
    cursor: &'a Cursor,
}

impl Work<'_> {
    /// Sends the messages with these falling UIDs as pages. Returns one that the server did not serve, if any.
    async fn list(&mut self, uids: Vec<u32>, is_backlog: bool) -> Result<Option<u32>, Fault> {
        let mut unserved = None;
        for chunk in uids.chunks(UIDS_PER_LISTING) {
            let command = download::listing_command(self.connection, chunk.iter().copied().collect::<Numbers>());
            let mut entries: VecDeque<_> = download::entries(self.connection.run(&command).await?).rev().collect();
            while let Some(entry) = entries.front() {
                let is_history = self.download.position.is_history(self.cursor, entry.uid, entry.received_at);
                if is_history && self.download.allowance == 0 {
                    return Ok(unserved);
                }
                unserved = self.send_page(download::take_page(&mut entries), is_backlog).await?.or(unserved);
            }
        }
        // What is left of `uids` has been removed, or is a draft.
        let rest = match is_backlog {
            true => Page { listed_from: Some(0), ..self.page() },
            false if unserved.is_none() && !uids.is_empty() => Page { settled: uids, ..self.page() },
            false => return Ok(unserved),
        };
        let _ = self.download.pages.send(rest).await;
        Ok(unserved)
    }

    fn page(&self) -> Page {
        Page { folder: self.folder.name.clone(), generation: self.cursor.generation, ..Page::default() }
    }

    async fn send_page(&mut self, mut entries: Vec<Entry>, is_backlog: bool) -> Result<Option<u32>, Fault> {
        // Waiting for room first keeps only one page in memory besides the one that is being stored.
        let pages = self.download.pages.clone();
        let room = pages.reserve().await.map_err(Fault::malformed)?;
        self.mailbox.fetch_what_is_served(self.connection, (self.folder, self.cursor.generation), &mut entries).await?;
        let mut page =
            Page { listed_from: entries.last().map(|entry| entry.uid).filter(|_| is_backlog), ..self.page() };
        for Entry { uid, item, .. } in &entries {
            if item.body.is_some() { &mut page.settled } else { &mut page.set_aside }.push(*uid);
            page.bytes += item.body.as_ref().map_or(0, |body| body.len() as u64);
        }
        self.download.allowance = self.download.allowance.saturating_sub(page.bytes);
        let (position, cursor, unserved) = (&self.download.position, self.cursor, page.set_aside.first().copied());
        let is_history = |entry: &Entry| position.is_history(cursor, entry.uid, entry.received_at);
        page.messages = self.mailbox.describe_page((self.folder, cursor.generation), entries, is_history).await;
        room.send(page);
        Ok(unserved)
    }
}
