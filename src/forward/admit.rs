//! Whether a waiting delivery may start. All of this is decided before the agent does any work.

use std::{collections::HashSet, time::Duration};

use anyhow::Result;

use super::{audience, turn::Ticket};
use crate::{
    config::{Config, Route},
    provider::Capabilities,
    state::{
        delivery::{Event, Status},
        reasons::{Ending, Hold},
    },
    store::{CapReached, Delivery, Expected, Mailbox, MailboxId, Message, Tx},
    time::{DAY, Time},
};

/// Mail that had lain unread this long before the first listing is probably not waiting for an answer.
const STALE: Duration = DAY.saturating_mul(7);

pub enum Admission {
    Go,
    /// Not now, for example because older mail is still to be fetched. The queue is woken when that changes.
    Wait,
    /// An earlier route may answer the message, and goes first.
    WaitForRoute,
    /// The delivery stops or ends with this event.
    Stop(Event),
}

fn hold(hold: Hold, detail: Option<String>) -> Admission {
    Admission::Stop(Event::Hold { hold, detail, lifts_at: None })
}

pub struct Gate<'a> {
    tx: &'a Tx,
    config: &'a Config,
    route: &'a Route,
    /// Mailboxes whose sent mail has been found to be incomplete.
    syncing: HashSet<MailboxId>,
}

impl<'a> Gate<'a> {
    pub fn new(tx: &'a Tx, config: &'a Config, route: &'a Route) -> Gate<'a> {
        Gate { tx, config, route, syncing: HashSet::new() }
    }

    pub fn admit(&mut self, delivery: &Delivery, message: &Message, running: &[Ticket]) -> Result<Admission> {
        let (mailbox, is_approved) = (self.tx.mailbox(message.mailbox)?, delivery.counters.is_approved);
        if delivery.counters.attempts >= self.route.attempts() {
            return Ok(Admission::Stop(Event::OutOfAttempts));
        }
        if let Some(ending) = decline_reason(self.tx, message, is_approved)? {
            return Ok(Admission::Stop(Event::Skip(ending)));
        }
        if self.awaits_earlier_route(delivery)? {
            return Ok(Admission::WaitForRoute);
        }
        if self.await_older_mail(&mailbox, message)? {
            return Ok(Admission::Wait);
        }
        if !is_approved && let Some((reason, detail)) = self.hold_reason(&mailbox, message)? {
            return Ok(hold(reason, detail));
        }
        if self.route.replies() {
            if self.tx.is_answered(message.key)? {
                return Ok(Admission::Stop(Event::Skip(Ending::AlreadyAnswered)));
            }
            if !self.request_sent_list(&mailbox, message)? {
                return Ok(Admission::Wait);
            }
        }
        if is_approved || !message.is_answerable_by(self.route) {
            return Ok(Admission::Go);
        }
        self.check_caps(message, running)
    }

    fn await_older_mail(&self, mailbox: &Mailbox, message: &Message) -> Result<bool> {
        let is_listed =
            || message.summary.sender().map_or(Ok(false), |it| self.tx.is_listed(&self.config.routes, mailbox, &it));
        Ok(message.continues_a_thread() && self.tx.await_older_mail(mailbox, message, is_listed()?)?)
    }

    fn awaits_earlier_route(&self, delivery: &Delivery) -> Result<bool> {
        let Some(rank) = delivery.rank else { return Ok(false) };
        let is_ahead =
            |other: &Delivery| other.state.status() == Status::Waiting && other.rank.is_some_and(|it| it < rank);
        Ok(self.tx.deliveries(delivery.message)?.iter().any(is_ahead))
    }

    /// Why a person must let the message through first, with any detail.
    fn hold_reason(&self, mailbox: &Mailbox, message: &Message) -> Result<Option<(Hold, Option<String>)>> {
        if let Some(objection) = objection(self.tx, self.route, mailbox, message)? {
            return Ok(Some(objection));
        }
        if mailbox.progress.as_ref().is_some_and(|it| message.summary.created_at + STALE < it.first_listed_at) {
            return Ok(Some((Hold::TooOld, None)));
        }
        if self.route.has_agent()
            && let Some(cause) = self.tx.unreadable(message.key)?
        {
            return Ok(Some((Hold::Unreadable, Some(cause))));
        }
        let thread_hold = self.tx.thread_standing(message.thread)?.hold;
        Ok(thread_hold.filter(|&hold| hold == Hold::Paused || self.route.replies()).map(|hold| (hold, None)))
    }

    /// Requests the provider's sent list if it is needed, and returns whether the turn can start. The provider forgets
    /// idempotency keys, so for older mail only that list shows that another device has answered.
    fn request_sent_list(&mut self, mailbox: &Mailbox, message: &Message) -> Result<bool> {
        let account = mailbox.account_in(self.config);
        let created_at = message.summary.created_at;
        let key_window = account.map(|account| Capabilities::of(account.provider).key_window.unwrap_or_default());
        if key_window.is_none_or(|window| self.tx.now() < created_at + window / 2) {
            return Ok(!self.tx.await_reply_from_elsewhere(message)?);
        }
        let is_complete =
            !self.syncing.contains(&mailbox.id) && self.tx.request_sent_list(mailbox, created_at, Time::EPOCH)?;
        if !is_complete {
            self.syncing.insert(mailbox.id);
        }
        Ok(is_complete)
    }

    fn check_caps(&self, message: &Message, running: &[Ticket]) -> Result<Admission> {
        let correspondent = self.route.correspondent(&message.summary);
        let reached = |expected| self.tx.cap_reached(self.config.caps, message, &correspondent, expected);
        // Turns that are running may use up the rest of a cap. Whether they do is known only when they end.
        let mut expected = Expected::default();
        for counted in running.iter().filter(|turn| turn.mailbox == message.mailbox).flat_map(|turn| &turn.counts_for) {
            expected.from_mailbox += 1;
            expected.to_correspondent += u32::from(*counted == correspondent);
        }
        if reached(expected)?.is_none() {
            return Ok(Admission::Go);
        }
        Ok(match reached(Expected::default())? {
            Some(CapReached { cap, lifts_at }) => Admission::Stop(Event::Hold { hold: cap, detail: None, lifts_at }),
            None => Admission::Wait,
        })
    }
}

/// Whether the route may receive this message. Ignores pauses, caps and earlier work, which only delay it.
pub fn is_welcome(tx: &Tx, route: &Route, delivery: &Delivery, message: &Message) -> Result<bool> {
    let is_approved = delivery.counters.is_approved;
    Ok(decline_reason(tx, message, is_approved)?.is_none()
        && (is_approved || objection(tx, route, &tx.mailbox(message.mailbox)?, message)?.is_none()))
}

/// Why the message needs no turn at all.
fn decline_reason(tx: &Tx, message: &Message, is_approved: bool) -> Result<Option<Ending>> {
    // Through a shared relay, our own mail has our address only in Reply-To.
    let is_own = message.summary.sender().as_ref() == Some(&message.address)
        || (message.address.is_among(&message.summary.reply_to) && tx.evidence(message.key)?.shared_sender);
    Ok(if is_own {
        Some(Ending::OwnMail)
    } else if message.summary.deleted_at.is_some() {
        Some(Ending::Trashed)
    } else {
        (!is_approved && tx.is_second_copy(message)?).then_some(Ending::Duplicate)
    })
}

/// Why the message must be held, with any detail: the route's sender checks failed, or the provider flagged it.
fn objection(tx: &Tx, route: &Route, mailbox: &Mailbox, message: &Message) -> Result<Option<(Hold, Option<String>)>> {
    let evidence = tx.evidence(message.key)?;
    let flag = message.summary.flag.as_ref().filter(|_| !evidence.released);
    let flagged = flag.map(|flag| (Hold::Flagged, Some(flag.clone()).filter(|flag| !flag.is_empty())));
    Ok(audience::objection(tx, route, mailbox, message, &evidence)?.or(flagged))
}
