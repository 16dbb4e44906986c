//! Looks for new mail, and then for changes to known mail.

use std::{
    collections::VecDeque,
    sync::{Arc, atomic::Ordering::Relaxed},
};

use async_trait::async_trait;

use super::{
    connection::{Access, Connection, is_refusal, since},
    download::{self, Entry},
    folders::{Folder, Role},
    mailbox::Mailbox,
    position::{Cursor, Position},
    response::{Answer, FolderStatus},
};
use crate::{
    mail::{
        listing::{Changes, Checkpoint},
        location::{Census, Numbers},
    },
    provider::{Depth, Fault, Scan},
    time::Time,
};

/// After a hint, this many bodies are asked for together with the listing. That saves a round trip for most mail.
const EAGER_BODIES: u32 = 4;
/// A body that is larger than this is downloaded again in full.
const EAGER_BODY_BYTES: usize = 256 << 10;

pub struct Poll {
    mailbox: Arc<Mailbox>,
    depth: Depth,
    /// `None` until the folders are known.
    steps: Option<VecDeque<Step>>,
    /// The time of the newest mail that this scan has listed.
    newest: Time,
}

enum Step {
    Open(Folder),
    /// The folder's `entries` are still to be downloaded. After them, polls go on at `next`.
    Download {
        folder: Folder,
        generation: u32,
        entries: VecDeque<Entry>,
        next: u32,
    },
    Census(Folder),
    /// The folder is gone.
    Forget(String),
}

impl Poll {
    pub fn new(mailbox: Arc<Mailbox>, depth: Depth) -> Poll {
        Poll { mailbox, depth, steps: None, newest: Time::EPOCH }
    }

    /// Notes where each folder ends. All that is there now is the backlog.
    async fn first_position(&self, connection: &mut Connection) -> Result<Position, Fault> {
        let now = Time::now();
        let started_at = if let Depth::First(started_at) = self.depth { started_at } else { now };
        let mut position = Position::new(self.mailbox.settings.folder.clone(), started_at, now);
        for folder in self.mailbox.list_folders(connection).await?.mirrored.iter().rev() {
            match connection.select(&folder.name, Access::Read).await {
                Ok(status) => {
                    let cursor = new_cursor(connection, &position, status, true).await?;
                    position.folders.insert(folder.name.clone(), cursor);
                }
                Err(fault) => self.skip(folder, fault)?,
            }
        }
        Ok(position)
    }

    async fn plan(&self, connection: &mut Connection, position: &Position) -> Result<VecDeque<Step>, Fault> {
        if let Depth::Latest = self.depth {
            return Ok([Step::Open(self.mailbox.folders(connection).await?.incoming().clone())].into());
        }
        *self.mailbox.skipped.lock() = None;
        let mirrored = &self.mailbox.list_folders(connection).await?.mirrored;
        let gone = position.folders.keys().filter(|name| mirrored.iter().all(|folder| folder.name != **name));
        Ok(mirrored.iter().cloned().map(Step::Open).chain(gone.cloned().map(Step::Forget)).collect())
    }

    /// A folder that the server refuses must not keep new mail waiting.
    fn skip(&self, folder: &Folder, fault: Fault) -> Result<(), Fault> {
        if folder.role == Role::Incoming || !is_refusal(&fault) {
            return Err(fault);
        }
        *self.mailbox.skipped.lock() = Some(fault);
        Ok(())
    }

    fn steps(&mut self) -> &mut VecDeque<Step> {
        self.steps.get_or_insert_default()
    }

    /// Opens the folder, and lists the mail from its cursor on. A folder that is new or was renumbered gets a new cursor.
    async fn list(
        &self,
        connection: &mut Connection,
        position: &Position,
        folder: &Folder,
    ) -> Result<(FolderStatus, Cursor, Answer), Fault> {
        let known = position.folders.get(&folder.name).cloned();
        let mut reads: Vec<_> =
            known.iter().map(|it| download::listing_command(connection, format!("{}:*", it.next))).collect();
        if let (Depth::Latest, Some(Cursor { next, .. })) = (&self.depth, &known) {
            let last = next.saturating_add(EAGER_BODIES - 1);
            reads.push(format!("UID FETCH {next}:{last} (UID BODY.PEEK[]<0.{EAGER_BODY_BYTES}>)"));
        }
        let reads: Vec<_> = reads.iter().map(String::as_str).collect();
        let (status, mut answer) = connection.select_and_read(&folder.name, Access::Read, &reads).await?;

        // A server that lowers its next UID has renumbered the folder without saying so.
        let is_current =
            |it: &Cursor| it.generation == status.generation && status.next_uid.is_none_or(|uid| uid >= it.next);
        let (cursor, is_new) = match known.filter(is_current) {
            Some(cursor) => (cursor, false),
            None => (new_cursor(connection, position, status, false).await?, true),
        };
        // Some servers refuse `*` in an empty folder.
        if status.messages == Some(0) {
            answer = Ok(Answer::default());
        } else if is_new || answer.is_err() {
            answer = connection.run(&download::listing_command(connection, format!("{}:*", cursor.next))).await;
        }
        Ok((status, cursor, answer?))
    }

    /// Lists the folder's new mail, and plans its download and a census.
    async fn open(
        &mut self,
        connection: &mut Connection,
        position: &mut Position,
        folder: &Folder,
    ) -> Result<(), Fault> {
        let (status, mut cursor, answer) = self.list(connection, position, folder).await?;
        let highest =
            answer.messages.iter().rev().find(|(_, item)| item.received_at.is_some()).map_or(0, |(uid, _)| *uid);
        let next = highest.saturating_add(1).max(cursor.next).max(cursor.backlog_end);
        // `N:*` includes the last message even if its UID is below N.
        let is_wanted = |it: &Entry| it.uid >= cursor.next && position.is_urgent(&cursor, it.uid, it.received_at);
        let mut entries: VecDeque<_> = download::entries(answer).filter(is_wanted).collect();
        // Much old mail that another client has moved here must not keep new mail waiting.
        let is_old = |it: &&Entry| position.is_history(&cursor, it.uid, it.received_at);
        let old = || entries.iter().filter(is_old);
        let excess: Numbers = old().skip(download::page_length(old())).map(|entry| entry.uid).collect();
        entries.retain(|entry| !excess.contains(entry.uid));
        cursor.set_aside(excess.iter());
        for entry in &mut entries {
            entry.item.body.take_if(|eager| eager.len() != entry.item.size as usize);
        }
        let is_unchanged =
            entries.is_empty() && next == cursor.next && position.folders.get(&folder.name) == Some(&cursor);
        position.folders.insert(folder.name.clone(), cursor);
        if self.take_census_need(folder, status) {
            self.steps().push_back(Step::Census(folder.clone()));
        }
        // The incoming folder always gives a page, since that page says that the scan has caught up.
        if !is_unchanged || folder.role == Role::Incoming {
            let (folder, generation) = (folder.clone(), status.generation);
            self.steps().push_front(Step::Download { folder, generation, entries, next });
        }
        Ok(())
    }

    /// Without CONDSTORE, a folder's status does not show that flags have changed. Then only IDLE and thorough scans do.
    fn take_census_need(&self, folder: &Folder, status: FolderStatus) -> bool {
        match self.depth {
            Depth::Latest => false,
            Depth::Poll => {
                let is_announced = folder.role == Role::Incoming && self.mailbox.has_changes.swap(false, Relaxed);
                is_announced || self.mailbox.status_at_census.lock().get(&folder.name) != Some(&status)
            }
            _ => true,
        }
    }

    /// Downloads one page from the open folder.
    async fn download(
        &mut self,
        connection: &mut Connection,
        position: &mut Position,
        (folder, generation): (&Folder, u32),
        mut page: Vec<Entry>,
    ) -> Result<Changes, Fault> {
        self.mailbox.fetch_what_is_served(connection, (folder, generation), &mut page).await?;
        let Some(mut cursor) = position.folders.get(&folder.name).cloned() else { return Ok(Changes::default()) };
        cursor.set_aside(page.iter().filter(|entry| entry.item.body.is_none()).map(|entry| entry.uid));
        let is_history = |entry: &Entry| position.is_history(&cursor, entry.uid, entry.received_at);
        let messages = self.mailbox.describe_page((folder, generation), page, is_history).await;
        self.newest =
            messages.iter().map(|listed| listed.summary.created_at).fold(self.newest, Time::max).min(Time::now());
        position.folders.insert(folder.name.clone(), cursor);
        Ok(Changes { messages, ..Changes::default() })
    }

    async fn census(
        &self,
        connection: &mut Connection,
        position: &Position,
        folder: &Folder,
    ) -> Result<Option<Census>, Fault> {
        let status = connection.select(&folder.name, Access::Read).await?;
        let Some(cursor) = position.folders.get(&folder.name).filter(|it| it.generation == status.generation) else {
            return Ok(None);
        };
        let mut census = Census {
            generation: cursor.generation,
            below: status.next_uid.unwrap_or(cursor.next),
            is_fully_listed: cursor.is_fully_listed(),
            leaving_deletes: self.mailbox.settings.folder.is_some(),
            filing: folder.role.filing(),
            ..empty_census(&folder.name)
        };
        if status.messages != Some(0) {
            census.unread = connection.search("UNSEEN").await?;
            census.answered = connection.search("ANSWERED").await?;
            census.deleted = connection.search("DELETED").await?;
            // This is last, so that mail that is removed meanwhile is not taken for read.
            census.present = connection.search("ALL").await?;
        }
        self.mailbox.status_at_census.lock().insert(folder.name.clone(), status);
        Ok(Some(census))
    }

    /// Takes steps until one has something to store.
    async fn advance(
        &mut self,
        connection: &mut Connection,
        position: &mut Position,
    ) -> Result<Option<Changes>, Fault> {
        // Each call may get another connection, so a download that goes on must open its folder again.
        let mut is_open = false;
        while let Some(step) = self.steps().pop_front() {
            match step {
                Step::Open(folder) => match self.open(connection, position, &folder).await {
                    Ok(()) => is_open = true,
                    Err(fault) => self.skip(&folder, fault)?,
                },
                Step::Download { folder, generation, mut entries, next } => {
                    if !is_open {
                        download::reopen(connection, (&folder, generation)).await?;
                    }
                    let page = download::take_page(&mut entries);
                    let mut changes = self.download(connection, position, (&folder, generation), page).await?;
                    let next_uid = entries.front().map_or(next, |entry| entry.uid);
                    position.folders.entry(folder.name.clone()).and_modify(|cursor| cursor.next = next_uid);
                    if folder.role == Role::Incoming {
                        position.listed_through = position.listed_through.max(self.newest);
                        changes.is_caught_up = entries.is_empty();
                    }
                    if changes.is_caught_up && !matches!(self.depth, Depth::Latest) {
                        position.note_poll(Time::now());
                    }
                    if !entries.is_empty() {
                        self.steps().push_front(Step::Download { folder, generation, entries, next });
                    }
                    return Ok(Some(changes));
                }
                Step::Census(folder) => match self.census(connection, position, &folder).await {
                    Ok(census) => return Ok(Some(Changes { census, ..Changes::default() })),
                    Err(fault) => self.skip(&folder, fault)?,
                },
                Step::Forget(name) => {
                    position.folders.remove(&name);
                    return Ok(Some(Changes { census: Some(empty_census(&name)), ..Changes::default() }));
                }
            }
        }
        Ok(None)
    }
}

#[async_trait]
impl Scan for Poll {
    async fn changes(&mut self, from: Option<&Checkpoint>) -> Result<Option<Changes>, Fault> {
        if self.steps.as_ref().is_some_and(VecDeque::is_empty) {
            return Ok(None);
        }
        let mailbox = self.mailbox.clone();
        let connection = &mut *mailbox.connection().await?;
        let Some(mut position) = Position::read(from, &mailbox.settings.folder) else {
            return Ok(Some(Changes {
                progress: Some(self.first_position(connection).await?.progress()),
                ..Changes::default()
            }));
        };
        if self.steps.is_none() {
            self.steps = Some(self.plan(connection, &position).await?);
        }
        let changes = self.advance(connection, &mut position).await?;
        Ok(changes.map(|changes| Changes { progress: Some(position.progress()), ..changes }))
    }
}

/// A cursor for the open folder, which we have not seen in this generation.
async fn new_cursor(
    connection: &mut Connection,
    position: &Position,
    status: FolderStatus,
    is_original: bool,
) -> Result<Cursor, Fault> {
    if status.messages == Some(0) {
        return Ok(position.new_cursor(status.generation, 1, is_original));
    }
    let end = match status.next_uid {
        Some(uid) => uid,
        None => connection.search("UID *").await?.iter().next_back().map_or(1, |last| last.saturating_add(1)),
    };
    let mut cursor = position.new_cursor(status.generation, end, is_original);
    cursor.next = connection.search(&since(cursor.urgent_since)).await?.iter().next().map_or(end, |uid| uid.min(end));
    Ok(cursor)
}

/// The census of a folder that holds nothing.
fn empty_census(folder: &str) -> Census {
    Census {
        folder: folder.to_owned(),
        generation: 0,
        below: u32::MAX,
        is_fully_listed: true,
        leaving_deletes: false,
        filing: Role::Archive.filing(),
        present: Numbers::default(),
        unread: Numbers::default(),
        answered: Numbers::default(),
        deleted: Numbers::default(),
    }
}
