//! Where a provider with folders keeps each message. Its read, junk and trash state follow from that.

use anyhow::Result;

use super::{Db, Key, MailboxId, Mapped, Message, Row, Topic, Tx};
use crate::{
    mail::location::{Census, Filing, JUNK_FLAG, Location, Locator, Relocation, Remote},
    state::delivery::Event,
    time::Time,
};

fn location(row: &Row) -> Mapped<Location> {
    Ok(Location {
        locator: Locator { folder: row.get("folder")?, generation: row.get("generation")?, number: row.get("number")? },
        filing: row.get("filing")?,
        unread: row.get("unread")?,
        answered: row.get("answered")?,
    })
}

impl Db {
    fn locations(&self, key: Key) -> Result<Vec<Location>> {
        self.all("SELECT * FROM location WHERE message = ?", [key], location)
    }

    pub fn remote(&self, message: &Message) -> Result<Remote> {
        let locators = self.locations(message.key)?.into_iter().map(|location| location.locator).collect();
        Ok(Remote { id: message.summary.id.clone(), direction: message.summary.direction, locators })
    }

    /// Whether the message is marked as answered at the provider.
    pub(super) fn is_marked_answered(&self, key: Key) -> Result<bool> {
        self.exists("SELECT 1 FROM location WHERE message = ? AND answered", [key])
    }
}

impl Tx {
    pub(super) fn put_location(&self, mailbox: MailboxId, key: Key, location: &Location) -> Result<()> {
        let Location { locator: Locator { folder, generation, number }, filing, unread, answered } = location;
        let sql = "INSERT OR REPLACE INTO location VALUES (?, ?, ?, ?, ?, ?, ?, ?)";
        self.run(sql, (mailbox, folder, generation, number, key, filing, unread, answered)).map(drop)
    }

    fn remove_location(&self, mailbox: MailboxId, Locator { folder, generation, number }: &Locator) -> Result<()> {
        let sql = "DELETE FROM location WHERE mailbox = ? AND folder = ? AND generation = ? AND number = ?";
        self.run(sql, (mailbox, folder, generation, number)).map(drop)
    }

    pub(super) fn relocate(&self, message: &Message, Relocation { gone, found }: &Relocation) -> Result<()> {
        gone.iter().try_for_each(|locator| self.remove_location(message.mailbox, locator))?;
        found.iter().try_for_each(|location| self.put_location(message.mailbox, message.key, location))
    }

    /// Brings a folder's locations up to date. `as_of` is a time before the census began.
    pub(super) fn store_census(&self, mailbox: MailboxId, census: &Census, as_of: Time) -> Result<()> {
        let sql = "SELECT * FROM location WHERE mailbox = ? AND folder = ?";
        for (known, key) in self.all(sql, (mailbox, &census.folder), |row| Ok((location(row)?, row.get("message")?)))? {
            match census.update(&known) {
                Some(now) if now == known => continue,
                Some(now) => self.put_location(mailbox, key, &now)?,
                None => self.remove_location(mailbox, &known.locator)?,
            }
            if self.changed_since(key, as_of)? {
                continue;
            }
            let is_nowhere = self.locations(key)?.is_empty();
            if is_nowhere && census.leaving_deletes && known.filing != Filing::Trash {
                self.set_trashed(key, Some(self.now()))?;
            }
            self.follow_locations(key)?;
        }
        Ok(())
    }

    /// Gives a message the read, junk and trash state of its locations. A message that is nowhere keeps its state,
    /// since it may only have moved to a folder that is not mirrored.
    pub(super) fn follow_locations(&self, key: Key) -> Result<()> {
        let locations = self.locations(key)?;
        let Some(filing) = locations.iter().map(|location| location.filing).min() else { return Ok(()) };
        self.set_unread(key, locations.iter().all(|location| location.unread))?;
        let sql = "SELECT deleted_at IS NOT NULL AS is_trash, flag IS NOT NULL AS is_junk FROM message WHERE key = ?";
        let state = self.first(sql, [key], |row| Ok((row.get("is_trash")?, row.get("is_junk")?)))?;
        let (is_trash, is_junk): (bool, bool) = state.unwrap_or_default();
        if is_trash != (filing == Filing::Trash) {
            self.set_trashed(key, (!is_trash).then(|| self.now()))?;
            self.nudge(Topic::Mail);
        }
        if filing != Filing::Trash && is_junk != (filing == Filing::Junk) {
            self.run("UPDATE message SET flag = ? WHERE key = ?", ((!is_junk).then_some(JUNK_FLAG), key))?;
            if is_junk {
                self.advance_where_possible(self.deliveries(key)?, Event::Unflagged)?;
            }
        }
        Ok(())
    }
}
