//! Stores a page of a provider's listing together with its checkpoint.

use anyhow::Result;

use super::{Content, Db, Key, MailboxId, Message, Origin, Topic, Tx, outbox::IS_OPEN};
use crate::{
    mail::{
        Direction,
        listing::{Changes, Listed, Progress, Urgency, Watched, Whole},
        trust::Evidence,
    },
    time::{DAY, Time},
};

/// How long sent mail is watched for status changes. A provider retries a send for up to 72 hours. The daily listing of
/// the whole mailbox finds later changes.
const SENT_NEWS: std::time::Duration = DAY.saturating_mul(3);

/// How far the stored time of the last listing may lag. It must stay well under `fetches::RECENT`.
const SYNC_TIME_LAG: std::time::Duration = std::time::Duration::from_mins(5);

/// A page whose bodies are parsed and compressed. That is the slow part of storing it, so it is done before the write.
pub struct ParsedPage {
    messages: Vec<(Listed, Option<(Content, Evidence)>)>,
    rest: Changes,
}

impl ParsedPage {
    pub fn of(mut changes: Changes) -> Result<ParsedPage> {
        let mut messages = std::mem::take(&mut changes.messages);
        messages.sort_by_key(|listed| listed.summary.created_at);
        let parse = |mut listed: Listed| {
            let body = listed.body.take().map(|Whole { raw, evidence }| anyhow::Ok((Content::of(raw)?, evidence)));
            Ok((listed, body.transpose()?))
        };
        Ok(ParsedPage { messages: messages.into_iter().map(parse).collect::<Result<_>>()?, rest: changes })
    }
}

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
    /// `arrived` is called for each message whose body is now stored for the first time.
    pub fn store_changes(
        &self,
        mailbox: MailboxId,
        ParsedPage { messages, rest: changes }: ParsedPage,
        as_of: Time,
        arrived: impl Fn(&Message, &Content) -> Result<()>,
    ) -> Result<()> {
        for (listed, body) in &messages {
            if let Some((key, (content, _))) =
                self.store_listed(mailbox, listed, body.as_ref(), as_of)?.zip(body.as_ref())
            {
                arrived(&self.message(key)?, content)?;
            }
        }
        if let Some(census) = &changes.census {
            self.store_census(mailbox, census, as_of)?;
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
            self.store_sync_time(mailbox, as_of)?;
            self.nudge(Topic::Deliveries);
        }
        Ok(())
    }

    /// Returns the message's key if its body is now stored for the first time.
    fn store_listed(
        &self,
        mailbox: MailboxId,
        Listed { summary, is_history, location, .. }: &Listed,
        body: Option<&(Content, Evidence)>,
        as_of: Time,
    ) -> Result<Option<Key>> {
        let origin = if *is_history { Origin::History } else { Origin::of(summary) };
        let known = location.as_ref().map(|_| self.message_named(Some(mailbox), &summary.id)).transpose()?.flatten();
        let store_body = |summary, (content, evidence): &(Content, Evidence)| {
            self.store_fetched(&self.mailbox(mailbox)?, summary, origin, evidence, content, as_of)
        };
        let arrived = match (known.as_ref().filter(|known| known.has_body), body) {
            // A server that files sent mail itself may have changed it, even its Message-ID. Its copy replaces ours.
            (Some(known), Some(body))
                if summary.direction == Direction::Outbound && known.summary.size_bytes != summary.size_bytes =>
            {
                self.queue_fetch(mailbox, known.key, Urgency::History)?;
                store_body(&known.summary, body)?
            }
            (Some(_), _) => None,
            (None, Some(body)) => store_body(summary, body)?,
            // If the mirror does not know this sent mail, another device sent it.
            (None, None) if summary.direction == Direction::Outbound && !is_history => self
                .store_summary_with_urgency(mailbox, summary, origin, Urgency::SentElsewhere, as_of)
                .map(|()| None)?,
            (None, None) => self.store_summary(mailbox, summary, origin, as_of).map(|()| None)?,
        };
        let Some(location) = location else { return Ok(arrived) };
        // There is no key if retention has removed the message.
        if let Some(key) = self.key_named(Some(mailbox), &summary.id)? {
            self.put_location(mailbox, key, location)?;
            if known.is_none() || !self.changed_since(key, as_of)? {
                self.follow_locations(key)?;
            }
        }
        Ok(arrived)
    }

    /// Writes the time only if new mail or a send may be waiting for it, or if the stored one is getting old. An idle
    /// mailbox would otherwise cost a commit at every poll.
    fn store_sync_time(&self, mailbox: MailboxId, as_of: Time) -> Result<()> {
        let sql = format!(
            "UPDATE mailbox SET synced_at = ?1 WHERE id = ?2 AND (ifnull(synced_at, 0) NOT BETWEEN ?3 AND ?1
                 OR EXISTS (SELECT 1 FROM outbox WHERE {IS_OPEN} AND state IN ('queued', 'parked')))"
        );
        self.run(&sql, (as_of, mailbox, self.last_arrival()?.max(as_of - SYNC_TIME_LAG))).map(drop)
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
