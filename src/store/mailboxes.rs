//! Mailboxes, and how far each has been synced.

use anyhow::{Context, Result};
use rusqlite::Row;
use serde::{Deserialize, Serialize};

use super::{Db, Mapped, Topic, Tx};
use crate::{mail::Address, time::Time};

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct MailboxId(pub i64);

#[derive(Clone, Debug)]
pub struct Mailbox {
    pub id: MailboxId,
    pub address: Address,
    pub account: Option<String>,
    pub owner: Option<Address>,
    pub first_listed_at: Option<Time>,
    pub history_line: Option<Time>,
    pub backfill_before: Option<Time>,
    pub watermark: Option<Time>,
    pub synced_at: Option<Time>,
    pub full_pass_at: Option<Time>,
    pub messages: u32,
}

impl Mailbox {
    /// False for an address that was once in the config and never had mail.
    pub fn is_in_use(&self) -> bool {
        self.account.is_some() || self.messages > 0
    }
}

/// What a mailbox has that is not done with.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct Backlog {
    pub unread: u32,
    /// Messages whose body is still to be fetched.
    pub unfetched: u32,
}

const SELECT: &str = "SELECT id, address, account, owner, first_listed_at, history_line, backfill_before, watermark,
                             synced_at, full_pass_at, messages FROM mailbox";

fn mailbox(row: &Row) -> Mapped<Mailbox> {
    Ok(Mailbox {
        id: row.get(0)?,
        address: row.get(1)?,
        account: row.get(2)?,
        owner: row.get(3)?,
        first_listed_at: row.get(4)?,
        history_line: row.get(5)?,
        backfill_before: row.get(6)?,
        watermark: row.get(7)?,
        synced_at: row.get(8)?,
        full_pass_at: row.get(9)?,
        messages: row.get(10)?,
    })
}

impl Db {
    pub fn mailboxes(&self) -> Result<Vec<Mailbox>> {
        self.all(&format!("{SELECT} ORDER BY address"), [], mailbox)
    }

    pub fn mailbox(&self, id: MailboxId) -> Result<Mailbox> {
        self.first(&format!("{SELECT} WHERE id = ?"), [id], mailbox)?.context("a mailbox is missing from the mirror")
    }

    pub fn mailbox_named(&self, address: &Address) -> Result<Option<Mailbox>> {
        self.first(&format!("{SELECT} WHERE address = ?"), [address], mailbox)
    }

    pub fn backlog(&self, id: MailboxId) -> Result<Backlog> {
        let unread = "SELECT count(*) FROM message INDEXED BY message_unread
                      WHERE mailbox = ? AND unread AND deleted_at IS NULL";
        let unfetched = self.count("SELECT count(*) FROM fetch WHERE mailbox = ?", [id])?;
        Ok(Backlog { unread: self.count(unread, [id])?, unfetched })
    }
}

impl Tx {
    pub fn add_mailbox(&self, address: &Address) -> Result<Mailbox> {
        if let Some(known) = self.mailbox_named(address)? {
            return Ok(known);
        }
        self.run("INSERT INTO mailbox (address) VALUES (?)", [address])?;
        self.mailbox(MailboxId(self.connection.last_insert_rowid()))
    }

    /// Lets mail be queued from a mailbox that the config names, before its provider has ever been reached.
    pub fn expect_mailbox(&self, account: &str, address: &Address) -> Result<()> {
        let id = self.add_mailbox(address)?.id;
        self.run("UPDATE mailbox SET account = ? WHERE id = ? AND account IS NULL", (account, id)).map(drop)
    }

    /// Records that `account` serves exactly these mailboxes. Others that it served stay readable.
    pub fn assign_mailboxes(
        &self,
        account: &str,
        owner: Option<&Address>,
        addresses: &[Address],
    ) -> Result<Vec<Mailbox>> {
        self.run("UPDATE mailbox SET account = NULL WHERE account = ?", [account])?;
        let assign = |address| {
            let id = self.add_mailbox(address)?.id;
            self.run("UPDATE mailbox SET account = ?, owner = ? WHERE id = ?", (account, owner, id))?;
            self.mailbox(id)
        };
        addresses.iter().map(assign).collect()
    }

    /// Ends the first listing, which began at `began` and whose newest mail is from `line`. Fetching may start.
    pub fn draw_history_line(&self, id: MailboxId, began: Time, line: Time, listed_from: Time) -> Result<()> {
        let sql = "UPDATE mailbox SET first_listed_at = ?2, full_pass_at = ?2, history_line = ?3, watermark = ?3,
                                      backfill_before = ?4 WHERE id = ?1";
        self.run(sql, (id, began, line, listed_from))?;
        self.nudge(Topic::Fetches);
        Ok(())
    }

    pub fn set_backfill(&self, id: MailboxId, before: Option<Time>) -> Result<()> {
        self.nudge(Topic::Deliveries);
        self.run("UPDATE mailbox SET backfill_before = ? WHERE id = ?", (before, id)).map(drop)
    }

    /// Ends a complete listing of new mail.
    pub fn mark_synced(&self, id: MailboxId, began: Time, watermark: Time) -> Result<()> {
        self.nudge(Topic::Deliveries);
        self.run("UPDATE mailbox SET synced_at = ?, watermark = ? WHERE id = ?", (began, watermark, id)).map(drop)
    }

    pub fn mark_full_pass(&self, id: MailboxId) -> Result<()> {
        self.run("UPDATE mailbox SET full_pass_at = ? WHERE id = ?", (Time::now(), id)).map(drop)
    }
}
