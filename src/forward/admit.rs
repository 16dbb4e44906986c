//! Whether a waiting delivery may start. All of this is decided before a model turn is spent.

use std::{collections::HashSet, time::Duration};

use anyhow::Result;

use super::{Turn, audience};
use crate::{
    config::{Config, Route},
    provider::Traits,
    store::{Delivery, DeliveryState, Mailbox, MailboxId, Message, Reason, Tx},
    time::{DAY, HOUR, Time},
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
        let reason = match () {
            () if delivery.attempts >= self.route.attempts() => {
                return Ok(Admission::stop(DeliveryState::Parked, Reason::AttemptFailed));
            }
            () if is_own => Reason::OwnMail,
            () if message.summary.deleted_at.is_some() => Reason::Trashed,
            () if !delivery.approved && self.tx.is_second_copy(message)? => Reason::Duplicate,
            () => return Ok(None),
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
        if account.is_none_or(|account| created_at.age() < Traits::of(account.provider).key_window / 2) {
            return Ok(None);
        }
        if !self.syncing.contains(&mailbox.id) && self.tx.has_sent_list(mailbox, created_at, Time::EPOCH)? {
            return Ok(None);
        }
        self.syncing.insert(mailbox.id);
        Ok(Some(Admission::Wait))
    }

    fn is_capped(&self, message: &Message, running: &[Turn]) -> Check {
        let (caps, now) = (self.config.caps, Time::now());
        let since = self.tx.thread_standing(message.thread)?.resumed_at.unwrap_or_default().max(now - HOUR);
        if self.tx.thread_replies_since(message.thread, since)? >= caps.thread_per_hour {
            self.tx.hold_thread(message.key, Reason::ThreadCap)?;
            return Ok(Admission::hold(Reason::ThreadCap, None, None));
        }
        let sender = message.counted_sender();
        for (reason, sender, cap, window) in [
            (Reason::SenderCap, Some(sender.as_str()), caps.sender_per_hour, HOUR),
            (Reason::MailboxCap, None, caps.mailbox_per_day, DAY),
        ] {
            let nth = |nth| match nth {
                0 => Ok(Some(now)),
                nth => self.tx.nth_reply_at(message.mailbox, sender, now - window, nth),
            };
            if let Some(oldest) = nth(cap)? {
                return Ok(Admission::hold(reason, None, Some(oldest + window)));
            }
            // Turns that are under way may use up the rest, or may not.
            let counts = |turn: &&Turn| {
                let counted = turn.counts_for.as_deref().filter(|_| turn.mailbox == message.mailbox);
                counted.is_some_and(|counted| sender.is_none_or(|sender| sender == counted))
            };
            let under_way = u32::try_from(running.iter().filter(counts).count())?;
            if under_way > 0 && nth(cap.saturating_sub(under_way))?.is_some() {
                return Ok(Some(Admission::Wait));
            }
        }
        Ok(None)
    }
}
