//! What one `wait_for_message` looks for, and how far it has looked.

use anyhow::Result;

use crate::{
    mail::{
        Address, Summary,
        query::{Clause, Header, Term},
    },
    state::send::State,
    store::{Db, Message, Offer, Order, OutboxEntry, Selection},
    time::{HOUR, Time},
    tools::scope::{Named, Scope},
};

/// How many later matches a result names.
const MAX_NEWER: usize = 5;
/// How many messages from a send's recipients are checked for a guess at its answer.
const MAX_GUESSES: u32 = 100;

#[derive(Clone)]
pub struct Watch {
    pub scope: Scope,
    pub wanted: Vec<Clause>,
    /// An extra filter, applied only to mail that arrived before the call.
    pub wanted_if_earlier: Vec<Clause>,
    pub in_reply_to: Option<String>,
    /// Where the call began to look.
    pub start: Time,
    /// All that arrived up to here has been looked at.
    pub after: Time,
}

pub enum Found {
    Mail(Box<Match>),
    /// The send of `in_reply_to` has failed, here or at the provider.
    Unsent(Box<OutboxEntry>, Address),
    Undelivered(Box<Message>),
    /// The send of `in_reply_to` is still on this machine.
    NotYetSent(Box<Summary>),
    /// `sent` is the message of `in_reply_to`.
    Nothing {
        sent: Option<Box<Message>>,
    },
}

pub struct Match {
    pub message: Message,
    /// The message is outside the thread of `in_reply_to`, and was matched by its sender and subject.
    pub is_guess: bool,
    /// Set if another wait has returned the message already.
    pub earlier_offer: Option<Offer>,
    /// The last few of the later matches, in the order of their arrival.
    pub newer: Vec<Message>,
}

impl Watch {
    /// If nothing else matches, one of `offers` may be found again. They are asked for after the mirror is first read,
    /// so that they include the offer of any mail that this snapshot shows as read.
    pub fn look(&mut self, db: &Db, offers: impl FnOnce() -> Vec<Offer>) -> Result<Found> {
        let sent = match self.in_reply_to.as_ref().map(|id| self.scope.find(db, id)).transpose()? {
            Some(Named::Unsent(send, mailbox)) if send.state.is_dropped() || send.state == State::Unknown => {
                return Ok(Found::Unsent(send, mailbox.address));
            }
            Some(Named::Unsent(send, mailbox)) => return Ok(Found::NotYetSent(send.summary(&mailbox.address).into())),
            Some(Named::Message(sent)) if sent.summary.has_failed() => return Ok(Found::Undelivered(sent)),
            Some(Named::Message(sent)) => Some(sent),
            None => None,
        };
        let clauses = [&self.wanted[..], &self.wanted_if_earlier].concat();
        let mut matches = self.matches(db, &clauses, self.after, sent.as_deref())?.into_iter();
        let found = match matches.next() {
            Some(message) => Some((message, None)),
            None => self.repeatable(db, offers(), sent.as_deref())?.map(|(message, offer)| (message, Some(offer))),
        };
        if let Some((message, earlier_offer)) = found {
            self.after = message.arrival.unwrap_or(self.after);
            let is_guess = sent.is_some_and(|sent| sent.thread != message.thread);
            return Ok(Found::Mail(Box::new(Match { message, is_guess, earlier_offer, newer: matches.collect() })));
        }
        // An answer may join its thread only later, when the listing shows the conversation of what we sent.
        if sent.is_none() {
            self.after = db.last_arrival()?;
            // Mail that arrives from now on matches every running wait, even if another wait marks it read first.
            self.wanted_if_earlier.clear();
        }
        Ok(Found::Nothing { sent })
    }

    /// The offered message that is the last match of all. One that a later match has followed is out of date.
    fn repeatable(&self, db: &Db, offers: Vec<Offer>, sent: Option<&Message>) -> Result<Option<(Message, Offer)>> {
        let offers: Vec<_> = offers.into_iter().filter(|offer| offer.arrival > self.start).collect();
        let Some(earliest) = offers.iter().map(|offer| offer.arrival).min() else { return Ok(None) };
        // The wait that made an offer has marked its mail read.
        let clauses: Vec<_> = self.wanted.iter().filter(|it| **it != Clause::Term(Term::Unread)).cloned().collect();
        let Some(last) = self.matches(db, &clauses, Time(earliest.0 - 1), sent)?.pop() else { return Ok(None) };
        Ok(offers.into_iter().find(|offer| offer.message == last.key).map(|offer| (last, offer)))
    }

    /// The first match that arrived after `after` and the last few, in the order of their arrival.
    fn matches(&self, db: &Db, clauses: &[Clause], after: Time, sent: Option<&Message>) -> Result<Vec<Message>> {
        let mut selection = Selection::new(self.scope.ids(db)?, clauses.to_vec(), Order::Arrival(after), 1);
        let Some(sent) = sent else { return first_and_last_few(db, selection) };
        selection.query.all.push(Clause::Term(Term::After(Time(sent.summary.created_at.0 + 1).timestamp())));
        let in_thread = first_and_last_few(db, Selection { thread: Some(sent.thread), ..selection.clone() })?;
        if !in_thread.is_empty() {
            return Ok(in_thread);
        }
        let from = |recipient: Address| Clause::Term(Term::containing(Header::From, [recipient.to_string()]));
        selection
            .query
            .all
            .push(Clause::Any(sent.summary.others_addressed(&sent.address).into_iter().map(from).collect()));
        // Arrival is by our clock, and the time of the send may be by the provider's.
        let order = Order::Arrival(after.max(sent.summary.created_at - HOUR));
        let mut guesses = Vec::new();
        for message in db.find(&Selection { order, limit: MAX_GUESSES, ..selection })? {
            if db.may_answer_unthreaded(&message, sent)? {
                guesses.push(message);
            }
            if guesses.len() > 1 + MAX_NEWER {
                guesses.remove(1);
            }
        }
        Ok(guesses)
    }
}

/// `first` selects one message, in the order of arrival.
fn first_and_last_few(db: &Db, first: Selection) -> Result<Vec<Message>> {
    let mut found = db.find(&first)?;
    if let Some(arrival) = found.first().and_then(|message| message.arrival) {
        let last_few = Selection { order: Order::LastArrival(arrival), limit: MAX_NEWER as u32, ..first };
        found.extend(db.find(&last_few)?.into_iter().rev());
    }
    Ok(found)
}
