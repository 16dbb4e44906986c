//! Whether a waiting delivery may start. All of this is decided before a model turn is spent.

use std::{collections::HashSet, time::Duration};

use anyhow::Result;

use super::{Turn, audience};
use crate::{
    config::{Config, Route},
    provider::Capabilities,
    store::{Delivery, DeliveryState, Expected, Mailbox, MailboxId, Message, Reason, Tx},
    time::{DAY, Time},
};

/// Mail that had lain unread this long before the first listing is probably not waiting for an answer.
const STALE: Duration = DAY.saturating_mul(7);

pub enum Admission {
    Go,
    /// Something that ends by itself comes first, and wakes the queue when it has.
    Wait,
    Stop {
        state: DeliveryState,
        reason: Reason,
        detail: Option<String>,
        until: Option<Time>,
    },
}

impl Admission {
    fn stop(state: DeliveryState, reason: Reason) -> Option<Admission> {
        Some(Admission::Stop { state, reason, detail: None, until: None })
    }

    fn hold(reason: Reason, detail: Option<String>, until: Option<Time>) -> Option<Admission> {
        Some(Admission::Stop { state: DeliveryState::Held, reason, detail, until })
    }
}

/// Whether the route's answer to this message would be mailed.
pub fn is_answerable(route: &Route, message: &Message) -> bool {
    let is_named = |sender| route.answer_automated.iter().any(|pattern| pattern.matches(&sender));
    route.replies() && (!message.automated || message.summary.sender().is_some_and(is_named))
}

pub struct Gate<'a> {
    tx: &'a Tx,
    config: &'a Config,
    route: &'a Route,
    /// Mailboxes whose sent mail is known not to be synced yet.
    syncing: HashSet<MailboxId>,
}

type Check = Result<Option<Admission>>;

impl<'a> Gate<'a> {
    pub fn new(tx: &'a Tx, config: &'a Config, route: &'a Route) -> Gate<'a> {
        Gate { tx, config, route, syncing: HashSet::new() }
    }

    pub fn admit(&mut self, delivery: &Delivery, message: &Message, running: &[Turn]) -> Result<Admission> {
        let mailbox = self.tx.mailbox(message.mailbox)?;
        let mut verdict = self.wakes_nobody(delivery, message)?;
        if verdict.is_none() {
            verdict = self.takes_its_turn(delivery, &mailbox, message)?;
        }
        if verdict.is_none() && !delivery.approved {
            verdict = self.needs_a_person(&mailbox, message)?;
        }
        if verdict.is_none() && self.route.replies() {
            verdict = self.has_a_reply(&mailbox, message)?;
        }
        if verdict.is_none() && !delivery.approved && is_answerable(self.route, message) {
            verdict = self.is_capped(message, running)?;
        }
        Ok(verdict.unwrap_or(Admission::Go))
    }

    fn wakes_nobody(&self, delivery: &Delivery, message: &Message) -> Check {
        if delivery.running {
            let what = format!("attempt {} was cut short when restante stopped", delivery.attempts);
            let (state, reason) = (DeliveryState::Waiting, Some(Reason::AttemptFailed));
            self.tx.settle_delivery(message.key, &delivery.route, state, reason, Some(&what), None)?;
        }
        // Through a shared relay, our own mail has our address only in Reply-To.
        let is_own = message.summary.sender().as_ref() == Some(&message.address)
            || (message.address.is_among(&message.summary.reply_to) && self.tx.evidence(message.key)?.shared_sender);
        if delivery.attempts >= self.route.attempts() {
            return Ok(Admission::stop(DeliveryState::Parked, Reason::AttemptFailed));
        }
        let reason = if is_own {
            Reason::OwnMail
        } else if message.summary.deleted_at.is_some() {
            Reason::Trashed
        } else if !delivery.approved && self.tx.is_second_copy(message)? {
            Reason::Duplicate
        } else {
            return Ok(None);
        };
        Ok(Admission::stop(DeliveryState::Declined, reason))
    }

    /// Older mail of its thread goes first, and so does an earlier route that may answer it.
    fn takes_its_turn(&self, delivery: &Delivery, mailbox: &Mailbox, message: &Message) -> Check {
        if message.continues_a_thread() && self.tx.awaits_older_mail(mailbox, message)? {
            return Ok(Some(Admission::Wait));
        }
        let Some(rank) = delivery.rank else { return Ok(None) };
        let is_ahead = |other: &Delivery| other.state == DeliveryState::Waiting && other.rank.is_some_and(|r| r < rank);
        Ok(self.tx.deliveries(message.key)?.iter().any(is_ahead).then_some(Admission::Wait))
    }

    fn needs_a_person(&self, mailbox: &Mailbox, message: &Message) -> Check {
        let evidence = self.tx.evidence(message.key)?;
        if let Some((reason, detail)) = audience::objection(self.tx, self.route, mailbox, message, &evidence)? {
            return Ok(Admission::hold(reason, detail, None));
        }
        if let Some(flag) = message.summary.flag.as_ref().filter(|_| !evidence.released) {
            return Ok(Admission::hold(Reason::Flagged, Some(flag.clone()).filter(|flag| !flag.is_empty()), None));
        }
        // The line is by the provider's clock, and keeps new mail out of this if ours was wrong.
        let created_at = message.summary.created_at;
        if mailbox.history_line >= Some(created_at) && mailbox.first_listed_at > Some(created_at + STALE) {
            return Ok(Admission::hold(Reason::TooOld, None, None));
        }
        let hold = self.tx.thread_standing(message.thread)?.hold;
        let hold = hold.filter(|&reason| reason == Reason::Paused || self.route.replies());
        Ok(hold.and_then(|reason| Admission::hold(reason, None, None)))
    }

    /// The provider forgets idempotency keys, so for older mail only its sent list shows that another device answered.
    fn has_a_reply(&mut self, mailbox: &Mailbox, message: &Message) -> Check {
        if self.tx.is_answered(message.key)? {
            return Ok(Admission::stop(DeliveryState::Answered, Reason::AlreadyAnswered));
        }
        let account = mailbox.account.as_deref().and_then(|name| self.config.account(name));
        let created_at = message.summary.created_at;
        if account.is_none_or(|account| created_at.age() < Capabilities::of(account.provider).key_window / 2) {
            return Ok(None);
        }
        if !self.syncing.contains(&mailbox.id) && self.tx.has_sent_list(mailbox, created_at, Time::EPOCH)? {
            return Ok(None);
        }
        self.syncing.insert(mailbox.id);
        Ok(Some(Admission::Wait))
    }

    fn is_capped(&self, message: &Message, running: &[Turn]) -> Check {
        if let Some((reason, lifts_at)) = self.tx.cap_reached(self.config.caps, message, Expected::default())? {
            if lifts_at.is_none() {
                self.tx.hold_thread(message.key, reason)?;
            }
            return Ok(Admission::hold(reason, None, lifts_at));
        }
        // Turns that are under way may use up the rest, or may not.
        let (sender, mut expected) = (message.counted_sender(), Expected::default());
        for counted in running.iter().filter(|turn| turn.mailbox == message.mailbox).flat_map(|turn| &turn.counts_for) {
            expected.from_mailbox += 1;
            expected.to_sender += u32::from(*counted == sender);
        }
        let may_fill = expected.from_mailbox > 0 && self.tx.cap_reached(self.config.caps, message, expected)?.is_some();
        Ok(may_fill.then_some(Admission::Wait))
    }
}
