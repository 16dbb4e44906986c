//! The waits that are running, and the mail that they have returned. This is kept in memory only.
//!
//! Some hosts give up on a call without telling us. So mail that a wait returns is only offered, until the client shows
//! that it got it.

use std::{
    sync::{Arc, Weak},
    time::Duration,
};

use anyhow::Result;
use parking_lot::Mutex;

use super::{Db, Key, Message};
use crate::time::Time;

/// How long after its arrival a route leaves an answer to the wait that may want it.
const TIME_TO_OFFER: Duration = Duration::from_secs(2);
/// How long a route leaves an offered answer to the client.
const TIME_TO_CONFIRM: Duration = Duration::from_secs(30);
const OFFER_LIFE: Duration = Duration::from_mins(10);

#[derive(Default)]
pub struct Waits {
    /// The sent messages to which an answer is awaited. Each is alive as long as its wait.
    awaited: Mutex<Vec<Weak<Key>>>,
    offers: Mutex<Vec<Offer>>,
}

#[derive(Clone, Copy)]
pub struct Offer {
    pub message: Key,
    pub arrival: Time,
    pub at: Time,
    pub is_to_owner: bool,
    /// It answers the client's own mail, so it needs no turn once the client has it.
    pub is_answer: bool,
    /// The call had waited, so its client may have given up on it.
    pub may_be_lost: bool,
}

impl Waits {
    /// Registers a wait for an answer to `sent`, until the returned guard is dropped. Meanwhile, routes delay each such
    /// answer by `TIME_TO_OFFER`, so that the wait can offer it first.
    pub fn await_answer(&self, sent: Key) -> Arc<Key> {
        let (guard, mut awaited) = (Arc::new(sent), self.awaited.lock());
        awaited.retain(|other| other.strong_count() > 0);
        awaited.push(Arc::downgrade(&guard));
        guard
    }

    /// Replaces any earlier offer of the same message.
    pub fn offer(&self, offer: Offer) {
        let mut offers = self.offers.lock();
        offers.retain(|other| other.message != offer.message && offer.at < other.at + OFFER_LIFE);
        offers.push(offer);
    }

    /// The offers that may never have reached their client, newest first.
    pub fn maybe_lost(&self, now: Time) -> Vec<Offer> {
        self.offers.lock().iter().rev().filter(|it| it.may_be_lost && now < it.at + OFFER_LIFE).copied().collect()
    }

    pub fn take_offers(&self, is_confirmed: impl Fn(&Offer) -> bool) -> Vec<Offer> {
        self.offers.lock().extract_if(.., |offer| is_confirmed(offer)).collect()
    }

    /// The time before which no route may begin a turn for this message.
    pub fn reserved_until(&self, db: &Db, key: Key) -> Result<Time> {
        if let Some(offer) = self.offers.lock().iter().find(|offer| offer.message == key && offer.is_answer) {
            return Ok(offer.at + TIME_TO_CONFIRM);
        }
        let awaited: Vec<_> = self.awaited.lock().iter().filter_map(Weak::upgrade).collect();
        for sent in awaited {
            let (Some(sent), message) = (db.message_if_kept(*sent)?, db.message(key)?) else { continue };
            if message.thread == sent.thread || db.may_answer_unthreaded(&message, &sent)? {
                return Ok(message.arrival.unwrap_or_default() + TIME_TO_OFFER);
            }
        }
        Ok(Time::EPOCH)
    }
}

impl Db {
    /// A guess at whether `message` answers `sent`, for a provider that hides the Message-ID of our mail: it is from a
    /// recipient, has the same subject, and answers nothing else that the mirror has.
    pub fn may_answer_unthreaded(&self, message: &Message, sent: &Message) -> Result<bool> {
        let (summary, recipients) = (&message.summary, Vec::from_iter(sent.summary.recipients()));
        Ok(message.mailbox == sent.mailbox
            && summary.pairs_with(&summary.header_from, &recipients, &sent.summary.subject)
            && !self.holds_parent(message.key)?)
    }
}
