//! What one `wait_for_message` looks for, and how far it has looked.

use anyhow::Result;

use crate::{
    mail::{
        Address,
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
    /// `sent` is the message of `in_reply_to`, once the provider has taken it.
    Nothing {
        sent: Option<Box<Message>>,
    },
}

pub struct Match {
    pub message: Message,
    /// It is not in the thread of `in_reply_to`, and only looks like an answer.
    pub is_guess: bool,
    /// An earlier wait has returned it.
    pub is_repeat: bool,
    pub newer: Vec<Message>,
}

impl Watch {
    /// If nothing else matches, the first of `offers` that does is found again.
    pub fn look(&mut self, db: &Db, offers: &[Offer]) -> Result<Found> {
        let sent = match self.in_reply_to.as_ref().map(|id| self.scope.find(db, id)).transpose()? {
            Some(Named::Unsent(send, mailbox)) if send.state.is_dropped() || send.state == State::Unknown => {
                return Ok(Found::Unsent(send, mailbox.address));
            }
            Some(Named::Unsent(..)) => return Ok(Found::Nothing { sent: None }),
            Some(Named::Message(sent)) if sent.summary.has_failed() => return Ok(Found::Undelivered(sent)),
            Some(Named::Message(sent)) => Some(sent),
            None => None,
        };
        let clauses = [&self.wanted[..], &self.wanted_if_earlier].concat();
        let mut matches = self.matches(db, &clauses, self.after, sent.as_deref())?;
        let is_repeat = matches.is_empty();
        // The wait that made an offer has marked its mail read.
        let clauses: Vec<_> = self.wanted.iter().filter(|it| **it != Clause::Term(Term::Unread)).cloned().collect();
        for offer in offers.iter().filter(|offer| offer.arrival > self.start) {
            if matches.is_empty() {
                matches = self.matches(db, &clauses, Time(offer.arrival.0 - 1), sent.as_deref())?;
                matches.retain(|message| message.key == offer.message);
            }
        }
        if !matches.is_empty() {
            let message = matches.remove(0);
            self.after = message.arrival.unwrap_or(self.after);
            let is_guess = sent.is_some_and(|sent| sent.thread != message.thread);
            return Ok(Found::Mail(Box::new(Match { message, is_guess, is_repeat, newer: matches })));
        }
        // An answer may join its thread only later, when the listing shows the conversation of what we sent.
        if sent.is_none() {
            self.after = db.last_arrival()?;
            // What lands from now on goes to every waiter, whichever of them marks it read first.
            self.wanted_if_earlier.clear();
        }
        Ok(Found::Nothing { sent })
    }

    /// The first few matches that arrived after `after`, in the order of their arrival.
    fn matches(&self, db: &Db, clauses: &[Clause], after: Time, sent: Option<&Message>) -> Result<Vec<Message>> {
        let mut selection =
            Selection::new(self.scope.ids(db)?, clauses.to_vec(), Order::Arrival(after), 1 + MAX_NEWER as u32);
        let Some(sent) = sent else { return db.find(&selection) };
        selection.query.all.push(Clause::Term(Term::After(Time(sent.summary.created_at.0 + 1).timestamp())));
        let in_thread = db.find(&Selection { thread: Some(sent.thread), ..selection.clone() })?;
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
            if guesses.len() <= MAX_NEWER && db.may_answer_unthreaded(&message, sent)? {
                guesses.push(message);
            }
        }
        Ok(guesses)
    }
}
