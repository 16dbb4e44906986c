//! Stores a page of a provider's listing together with its checkpoint.

use anyhow::Result;

use super::{Db, Key, MailboxId, Origin, Topic, Tx};
use crate::{
    mail::listing::{Changes, Listed, Progress, Watched},
    time::{DAY, Time},
};

/// How long sent mail is watched for status changes. A provider retries a send for up to 72 hours. The daily listing of
/// the whole mailbox finds later changes.
const SENT_NEWS: std::time::Duration = DAY.saturating_mul(3);

impl Db {
    /// The mail that a background scan should look for. Mail with a change of ours on its way is left out.
    pub fn watched(&self, mailbox: MailboxId) -> Result<Watched> {
        let trashed = "SELECT id, created_at FROM message INDEXED BY message_trashed
                       WHERE mailbox = ? AND deleted_at IS NOT NULL AND NOT purged AND origin != 'imported'
                         AND NOT EXISTS (SELECT 1 FROM change WHERE change.message = key)";
        let unsettled = "SELECT created_at FROM message INDEXED BY message_unsettled
                         WHERE mailbox = ? AND stage IN ('in_review', 'under_way') AND key >= ? ORDER BY key";
        Ok(Watched {
            trashed: self.all(trashed, [mailbox], |row| Ok((row.get("id")?, row.get("created_at")?)))?,
            oldest_unsettled: self.value(unsettled, (mailbox, Key::at(self.now() - SENT_NEWS)))?,
        })
    }
}

impl Tx {
    /// `as_of` is a time before the provider was asked. The page undoes no change that we made after it.
    pub fn store_changes(&self, mailbox: MailboxId, mut changes: Changes, as_of: Time) -> Result<()> {
        changes.messages.sort_by_key(|listed| listed.summary.created_at);
        for Listed { summary, is_history } in &changes.messages {
            self.store_summary(
                mailbox,
                summary,
                if *is_history { Origin::History } else { Origin::of(summary) },
                as_of,
            )?;
        }
        for id in &changes.purged {
            // Our copy stays in the trash.
            self.run(
                "UPDATE message SET purged = 1 WHERE id = ? AND mailbox = ? AND deleted_at IS NOT NULL",
                (id, mailbox),
            )?;
        }
        if let Some(progress) = changes.progress {
            self.store_progress(mailbox, progress)?;
        }
        if changes.is_caught_up {
            self.run("UPDATE mailbox SET synced_at = ? WHERE id = ?", (as_of, mailbox))?;
            self.nudge(Topic::Deliveries);
        }
        Ok(())
    }

    /// Writes nothing if the checkpoint is the same, so that listing known mail again costs no commit.
    fn store_progress(&self, mailbox: MailboxId, progress: Progress) -> Result<()> {
        let Progress { checkpoint, first_listed_at, listed_through, backfill_before } = progress;
        let sql = "UPDATE mailbox SET checkpoint = ?1, first_listed_at = ?2, listed_through = ?3, backfill_before = ?4
                   WHERE id = ?5 AND checkpoint IS NOT ?1";
        if self.run(sql, (checkpoint.0, first_listed_at, listed_through, backfill_before, mailbox))? > 0 {
            self.nudge(Topic::Fetches);
            self.nudge(Topic::Deliveries);
        }
        Ok(())
    }
}
