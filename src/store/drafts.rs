//! Drafts. They are local: no provider sees one until it is sent.

use anyhow::Result;

use super::{Db, MailboxId, Mapped, Row, Tx, find::list_of};
use crate::{mail::Outgoing, time::Time};

#[derive(Clone, Debug)]
pub struct Draft {
    pub id: String,
    pub mailbox: MailboxId,
    pub updated_at: Time,
    pub mail: Outgoing,
}

fn draft(row: &Row) -> Mapped<Draft> {
    Ok(Draft {
        id: row.get("id")?,
        mailbox: row.get("mailbox")?,
        updated_at: row.get("updated_at")?,
        mail: row.json("mail")?,
    })
}

impl Db {
    pub fn draft(&self, id: &str) -> Result<Option<Draft>> {
        self.first("SELECT id, mailbox, updated_at, mail FROM draft WHERE id = ?", [id], draft)
    }

    /// The ids of the drafts last changed before `before`, newest first.
    pub fn draft_ids(&self, mailboxes: &[MailboxId], before: Time, limit: u32) -> Result<Vec<String>> {
        let sql = format!(
            "SELECT id FROM draft WHERE mailbox IN ({}) AND updated_at < ? ORDER BY updated_at DESC LIMIT ?",
            list_of(mailboxes)
        );
        self.values(&sql, (before, limit))
    }
}

impl Tx {
    pub fn save_draft(&self, draft: &Draft) -> Result<()> {
        let row = (&draft.id, draft.mailbox, draft.updated_at, serde_json::to_string(&draft.mail)?);
        self.run("INSERT OR REPLACE INTO draft VALUES (?, ?, ?, ?)", row).map(drop)
    }

    pub fn delete_draft(&self, id: &str) -> Result<()> {
        self.run("DELETE FROM draft WHERE id = ?", [id]).map(drop)
    }
}
