//! Mailboxes, and how far each has been synced.

use anyhow::{Context, Result};
use serde::{Deserialize, Serialize};

use super::{Db, Mapped, Message, Row, Tx};
use crate::{
    config::{Account, Config},
    mail::{
        Address,
        listing::{Checkpoint, Progress},
    },
    time::Time,
};

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct MailboxId(pub i64);

#[derive(Clone, Debug)]
pub struct Mailbox {
    pub id: MailboxId,
    pub address: Address,
    pub account: Option<String>,
    pub owner: Option<Address>,
    /// `None` until the first listing is complete.
    pub progress: Option<Progress>,
    /// When a recent complete listing of new mail began. It is the last one whenever anything waits for a listing.
    pub synced_at: Option<Time>,
    pub messages: u32,
}

impl Mailbox {
    /// The account that serves this mailbox, if it is still in the config.
    pub fn account_in<'a>(&self, config: &'a Config) -> Option<&'a Account> {
        config.account(self.account.as_deref()?)
    }

    /// False for an address that was once in the config and never had mail.
    pub fn is_in_use(&self) -> bool {
        self.account.is_some() || self.messages > 0
    }

    /// History from before this time is still to be listed.
    pub fn backfill_before(&self) -> Option<Time> {
        self.progress.as_ref()?.backfill_before
    }

    /// Whether a listing has covered all new mail that is older than `message`, which a hint alone does not show.
    pub fn has_listed_before(&self, message: &Message) -> bool {
        let is_covered = self.progress.as_ref().is_some_and(|it| it.listed_through >= message.summary.created_at);
        is_covered || self.synced_at >= message.arrival
    }
}

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct Backlog {
    pub unread: u32,
    /// Messages whose body is still to be fetched.
    pub unfetched: u32,
}

const SELECT: &str = "SELECT * FROM mailbox";

fn mailbox(row: &Row) -> Mapped<Mailbox> {
    Ok(Mailbox {
        id: row.get("id")?,
        address: row.get("address")?,
        account: row.get("account")?,
        owner: row.get("owner")?,
        progress: match row.get("checkpoint")? {
            Some(checkpoint) => Some(Progress {
                checkpoint: Checkpoint(checkpoint),
                first_listed_at: row.get("first_listed_at")?,
                listed_through: row.get("listed_through")?,
                backfill_before: row.get("backfill_before")?,
            }),
            None => None,
        },
        synced_at: row.get("synced_at")?,
        messages: row.get("messages")?,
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
}
