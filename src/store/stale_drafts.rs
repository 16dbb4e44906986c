//! Withdraws the drafts under review that later mail in their thread has made stale.

use anyhow::Result;

use super::{Db, Delivery, Key, Message, OutboxEntry, Tx, outbox::IS_OPEN};
use crate::{
    mail::trust::Trust,
    state::{
        delivery::Event,
        reasons::NoAnswer,
        send::{self, Rejection, Review, ReviewKind},
    },
};

const WRITTEN_AGAIN: &str = "its recipient has written again";

impl Db {
    /// The number of each draft, with a later message of its thread that waits for a route which may answer it.
    /// What came with a hand-over is left out, since the later mail of such a thread is held.
    pub fn drafts_before_waiting_mail(&self) -> Result<Vec<(i64, Delivery)>> {
        let sql = "SELECT number, later.key, route
                   FROM outbox INDEXED BY outbox_open CROSS JOIN message answered ON answered.key = parent
                   CROSS JOIN message later INDEXED BY message_thread
                              ON later.thread = answered.thread AND later.key > answered.key
                   CROSS JOIN delivery ON delivery.message = later.key
                   WHERE outbox.state NOT IN ('sent', 'rejected') AND outbox.state = 'review' AND is_reply
                     AND outbox.reason != ? AND +delivery.state = 'waiting' AND rank IS NOT NULL";
        let rows: Vec<(i64, Key, String)> = self
            .all(sql, [ReviewKind::HandedOver], |row| Ok((row.get("number")?, row.get("key")?, row.get("route")?)))?;
        let mut pairs = Vec::new();
        for (number, later, route) in rows {
            pairs.extend(self.delivery(later, &route)?.map(|delivery| (number, delivery)));
        }
        Ok(pairs)
    }

    pub fn drafts_in(&self, thread: Key) -> Result<Vec<OutboxEntry>> {
        let condition = format!(
            "{IS_OPEN} AND state = 'review' AND is_reply AND (SELECT thread FROM message WHERE message.key = parent) = ?"
        );
        self.select_sends(&condition, [thread])
    }

    /// The drafts that answered this message, and were withdrawn for newer mail.
    pub fn superseded_drafts(&self, key: Key) -> Result<Vec<OutboxEntry>> {
        let mut replies = self.replies(key)?;
        replies.retain(|reply| reply.state == send::State::Rejected(Rejection::Superseded));
        Ok(replies)
    }
}

impl Tx {
    pub(super) fn withdraw_drafts(&self, key: Key, why: Rejection) -> Result<()> {
        let drafts = self.replies(key)?.into_iter().filter(|reply| reply.state.is_under_review());
        drafts.into_iter().try_for_each(|mut draft| self.advance_send(&mut draft, send::Event::Withdrawn(why)))
    }

    /// Withdraws a draft for newer mail. What it answered goes to the agent again, or else shows as unanswered.
    pub fn supersede_draft(&self, draft: &mut OutboxEntry, asks_again: bool) -> Result<()> {
        self.advance_send(draft, send::Event::Withdrawn(Rejection::Superseded))?;
        self.advance_answered(
            draft,
            if asks_again { Event::DraftSuperseded } else { Event::DraftDropped(NoAnswer::Superseded) },
        )
    }

    /// The sender of `message` has written again. Some drafts to them will not be withdrawn, because no route answers
    /// the new mail or they came with a hand-over. Those now need approval by their id.
    pub(super) fn doubt_drafts_before(&self, message: &Message) -> Result<()> {
        if message.automated
            || !matches!(message.trust, Trust::Owner | Trust::Verified)
            || !message.continues_a_thread()
        {
            return Ok(());
        }
        for mut draft in self.drafts_in(message.thread)? {
            let send::State::Review(Review { kind, why }) = draft.state.clone() else { continue };
            let will_be_withdrawn =
                kind != ReviewKind::HandedOver && self.deliveries(message.key)?.iter().any(Delivery::may_answer);
            if !will_be_withdrawn
                && draft.parent < Some(message.key)
                && message.reply_goes_to_any(draft.mail.recipients())
                && !self.is_second_copy(message)?
            {
                // Only the newest mail is named, so that the reason does not grow with each one.
                let others: Vec<_> = why.split(Review::SEPARATOR).filter(|it| !it.starts_with(WRITTEN_AGAIN)).collect();
                let doubt = Review::doubtful(format!("{WRITTEN_AGAIN}, so read {} first", message.summary.id));
                let review = match others.join(Review::SEPARATOR) {
                    why if why.is_empty() && kind != ReviewKind::HandedOver => doubt,
                    why if why.is_empty() => Review::handed_over(doubt.why),
                    why => Review { kind, why }.and(doubt),
                };
                self.advance_send(&mut draft, send::Event::ReviewChanged(review))?;
            }
        }
        Ok(())
    }
}
