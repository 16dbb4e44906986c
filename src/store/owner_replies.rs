//! When the owner answers a sender themselves, the agent's drafts and turns for that sender give way.

use anyhow::Result;

use super::{Delivery, Key, Message, Origin, Tx};
use crate::{
    mail::trust::{self, Doubt, Trust},
    state::{
        delivery::{Event, State},
        reasons::{Ending, Hold},
        send::{self, Rejection},
    },
};

impl Tx {
    /// Withdraws the drafts and closes the deliveries that the owner's reply to `parent` replaces. Returns the other
    /// messages that the reply answers.
    pub fn give_way_to_owner(&self, parent: &Message, recipients: &[&String]) -> Result<Vec<Key>> {
        let is_dealt_with = |delivery: &Delivery| {
            delivery.message == parent.key || (delivery.message < parent.key && !is_held_by_screening(delivery))
        };
        let mut closed = self.close_for_owner(parent, recipients, Key(i64::MAX), Event::OwnerReplied, is_dealt_with)?;
        closed.retain(|&key| key != parent.key);
        Ok(closed)
    }

    /// If the owner wrote this newly mirrored message with another mail program, withdraws the drafts and closes the
    /// deliveries that it replaces.
    pub(super) fn note_if_from_owner(&self, message: &Message) -> Result<()> {
        let is_only_to_mailbox = message.summary.others_addressed(&message.address).is_empty();
        if message.automated || is_only_to_mailbox || !message.continues_a_thread() || !self.is_by_owner(message)? {
            return Ok(());
        }
        // Mail that is on its way to the agent is closed only by a reply to its sender. An owner who has that sender
        // in Cc may be asking the agent to answer them.
        let is_replied_to =
            |key| message.is_inbound() && self.message(key).is_ok_and(|it| it.reply_goes_to_any(&message.summary.to));
        let is_dealt_with = |it: &Delivery| {
            it.message < message.key
                && !is_held_by_screening(it)
                && (it.state.waits_for_a_person() || is_replied_to(it.message))
        };
        let recipients: Vec<_> = message.summary.recipients().collect();
        let closed =
            self.close_for_owner(message, &recipients, message.key, Event::OwnerRepliedElsewhere, is_dealt_with)?;
        if closed.is_empty()
            || (message.address.is_among(&message.summary.to) && !closed.into_iter().any(is_replied_to))
        {
            return Ok(());
        }
        // Skip the owner's message too. Otherwise the agent's answer to it would still reach the original sender.
        self.advance_where_possible(
            self.deliveries(message.key)?.into_iter().filter(Delivery::may_answer),
            Event::Skip(Ending::OwnersReply),
        )
    }

    /// Whether the owner wrote this message. Mail that has the mailbox only in Bcc counts too: it is not trusted, but
    /// here it can only withdraw drafts and close deliveries.
    fn is_by_owner(&self, message: &Message) -> Result<bool> {
        let Message { summary, mailbox, .. } = message;
        if message.trust == Trust::Own {
            return Ok(!summary.has_failed() && self.send_named(Some(*mailbox), &summary.id)?.is_none());
        }
        let is_new_and_owners = message.origin == Origin::New
            && summary.sender().is_some()
            && summary.sender() == self.mailbox(*mailbox)?.owner;
        Ok(is_new_and_owners
            && matches!(
                trust::prove(summary, &self.evidence(message.key)?, &message.address),
                Ok(_) | Err(Doubt::NotAddressed)
            ))
    }

    /// In the thread of `place`, withdraws the drafts for mail from `recipients` that came before `before`, and closes
    /// their open deliveries that `is_dealt_with` picks. Returns the messages concerned.
    fn close_for_owner(
        &self,
        place: &Message,
        recipients: &[&String],
        before: Key,
        event: Event,
        is_dealt_with: impl Fn(&Delivery) -> bool,
    ) -> Result<Vec<Key>> {
        let is_theirs =
            |key| self.message(key).map(|it| key < before && it.reply_goes_to_any(recipients.iter().copied()));
        let (thread, mut closed) = (self.thread_of(place.key)?, Vec::new());
        for mut draft in self.drafts_in(thread)? {
            if draft.parent.map(is_theirs).transpose()? == Some(true) {
                self.advance_send(&mut draft, send::Event::Withdrawn(Rejection::OwnerReplied))?;
                self.advance_answered(&draft, event.clone())?;
                closed.extend(self.answered_by(&draft)?);
            }
        }
        for delivery in self.open_deliveries_in(thread)? {
            if delivery.may_answer()
                && is_dealt_with(&delivery)
                && (delivery.message == place.key || is_theirs(delivery.message)?)
            {
                closed.push(delivery.message);
                self.advance_where_possible([delivery], event.clone())?;
            }
        }
        closed.sort();
        closed.dedup();
        Ok(closed)
    }
}

/// Whether the mail is held for who sent it or what it is. A reply to other mail does not settle that.
fn is_held_by_screening(delivery: &Delivery) -> bool {
    let State::Held { hold, .. } = delivery.state else { return false };
    !hold.is_of_thread() && !matches!(hold, Hold::SenderCap | Hold::MailboxCap)
}
