//! Changes to a message at the server: its flags, and moves to and from the trash.

use super::{
    connection::{Access, Connection, quoted},
    download::location,
    folders::Role,
    mailbox::Mailbox,
    response::{FolderStatus, Item},
};
use crate::{
    mail::{
        Change, Direction,
        location::{Locator, Relocation, Remote},
    },
    provider::{Fault, FaultKind},
};

/// A message in the folder that a connection has open for writing.
pub struct Opened {
    pub status: FolderStatus,
    pub item: Item,
}

/// `None` if the message is no longer where `locator` says.
pub async fn open(connection: &mut Connection, locator: &Locator) -> Result<Option<Opened>, Fault> {
    let read = flags_command(connection, locator);
    let (status, answer) = connection.select_and_read(&locator.folder, Access::Write, &[&read]).await?;
    if status.generation != locator.generation {
        return Ok(None);
    }
    Ok(answer?.messages.remove(&locator.number).map(|item| Opened { status, item }))
}

pub fn flags_command(connection: &Connection, locator: &Locator) -> String {
    format!("UID FETCH {} (UID FLAGS{})", locator.number, if connection.has("CONDSTORE") { " MODSEQ" } else { "" })
}

/// The message has moved, and the mirror will soon know where.
pub fn moved_meanwhile() -> Fault {
    Fault::new(FaultKind::TooEarly, "moved", "the message has moved, and is still being looked for")
}

impl Mailbox {
    pub async fn change(&self, message: &Remote, change: &Change) -> Result<Relocation, Fault> {
        let mut done = Relocation::default();
        if message.locators.is_empty() {
            return Ok(done);
        }
        let connection = &mut *self.shared_connection().await?;
        let destination = match (change, message.direction) {
            (Change::Trash, _) => Some(self.folder_for(connection, Role::Trash).await?),
            (Change::Restore, Direction::Outbound) => Some(self.folder_for(connection, Role::Sent).await?),
            (Change::Restore, Direction::Inbound) => Some(self.folders(connection).await?.home.clone()),
            _ => None,
        };
        let folders = self.folders(connection).await?;
        for locator in &message.locators {
            let folder = folders.named(&locator.folder);
            let Some(Opened { item, .. }) = open(connection, locator).await? else {
                // No census covers a folder that is not mirrored, so its locations would stay for ever.
                done.gone.extend((!folders.mirrored.contains(&folder)).then(|| locator.clone()));
                continue;
            };
            let mut now = location(&folder, locator.generation, locator.number, &item);
            match change {
                Change::Read(read) => {
                    set_flag(connection, locator, "\\Seen", *read).await?;
                    now.unread = !read;
                }
                Change::Answered => {
                    set_flag(connection, locator, "\\Answered", true).await?;
                    now.answered = true;
                }
                Change::Restore if item.has("\\Deleted") => set_flag(connection, locator, "\\Deleted", false).await?,
                _ => {}
            }
            let is_in_trash = folder.role == Role::Trash;
            match destination.as_ref().filter(|_| is_in_trash == (*change == Change::Restore)) {
                Some(destination) => {
                    done.gone.push(locator.clone());
                    let Some(arrived) = move_to(connection, locator, destination).await? else { continue };
                    now.locator = arrived;
                    now.filing = folders.named(destination).role.filing();
                }
                None if *change == Change::Restore => now.filing = folder.role.filing(),
                None => {}
            }
            done.found.extend(Some(now).filter(|now| !folders.is_label(&now.locator.folder)));
        }
        if done.gone.is_empty() && done.found.is_empty() { Err(moved_meanwhile()) } else { Ok(done) }
    }
}

pub async fn set_flag(connection: &mut Connection, locator: &Locator, flag: &str, is_set: bool) -> Result<(), Fault> {
    let sign = if is_set { '+' } else { '-' };
    connection.run(&format!("UID STORE {} {sign}FLAGS.SILENT ({flag})", locator.number)).await.map(drop)
}

/// Returns where the message now is, if the server says.
async fn move_to(connection: &mut Connection, from: &Locator, folder: &str) -> Result<Option<Locator>, Fault> {
    let (uid, has_move) = (from.number, connection.has("MOVE"));
    let answer =
        connection.run(&format!("UID {} {uid} {}", if has_move { "MOVE" } else { "COPY" }, quoted(folder))).await?;
    if !has_move {
        set_flag(connection, from, "\\Deleted", true).await?;
        // A plain EXPUNGE would also remove what other clients have marked as deleted.
        if connection.has("UIDPLUS") {
            connection.run(&format!("UID EXPUNGE {uid}")).await?;
        }
    }
    Ok(answer.copied_to.map(|(generation, number)| Locator { folder: folder.to_owned(), generation, number }))
}
