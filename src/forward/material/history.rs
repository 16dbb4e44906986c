//! The earlier exchanges of a thread that an agent may be shown.
//!
//! The history is the mail that the route admitted and the mail that the mailbox sent. A message is shown only if every
//! recipient of the answer was party to it, so nobody can read a thread by naming it in `References`.

use anyhow::Result;

use super::describe::Describer;
use crate::{
    config::Route,
    forward::prompt::Exchange,
    mail::{Address, trust::Trust},
    state::{delivery::Status, reasons::Ending, send::State},
    store::{Db, Delivery, Message},
};

/// The history reaches back between one and two times this many messages. Its start moves only in steps of this
/// size, so that the start of the prompt stays the same from turn to turn.
const DEPTH_STEP: u32 = 32;
const CANCELLED: &str = " The owner cancelled it: do not act on it, unless later mail asks you to.";

/// The exchanges before `first`, oldest first. `copies` are the answer's recipients other than the sender.
pub fn exchanges(
    db: &Db,
    route: &Route,
    first: &Message,
    copies: &[Address],
    describer: &mut Describer,
) -> Result<Vec<Exchange>> {
    let readers =
        first.summary.header_from.iter().chain(&first.summary.reply_to).map(|reader| Address::of(reader).ok());
    let Some(readers) = readers.collect::<Option<Vec<_>>>().filter(|readers| !readers.is_empty()) else {
        return Ok(Vec::new());
    };
    let was_shared =
        |parties: Vec<&String>| readers.iter().chain(copies).all(|reader| reader.is_among(parties.iter().copied()));

    let place = db.place_in_thread(first.thread, first.key)?;
    let (mut history, mut open_turn) = (Vec::<Exchange>::new(), None);
    for message in db.thread(first.thread, Some(first.key), place.min(DEPTH_STEP + place % DEPTH_STEP))? {
        let summary = &message.summary;
        let parties = summary.header_from.iter().chain(&summary.reply_to).chain(summary.recipients());
        let mut sent = Vec::new();
        if was_shared(parties.collect()) && summary.deleted_at.is_none() {
            if !message.is_inbound() {
                sent.extend(own_text(db, &message)?);
            } else if let Some(delivery) =
                db.delivery(message.key, route.name.as_str())?.filter(|it| was_let_in(it, &message))
            {
                if delivery.turn.is_none()
                    || delivery.turn != open_turn
                    || history.last().is_none_or(|it| !it.sent.is_empty())
                {
                    history.push(Exchange::default());
                }
                open_turn = delivery.turn;
                let mut mail = describer.mail(&message)?;
                if let Some(mail) = mail.as_mut().filter(|_| delivery.state.ending() == Some(Ending::Cancelled)) {
                    mail.notes += CANCELLED;
                    mail.cue = None;
                }
                last_of(&mut history).mail.extend(mail);
            }
        }
        // A reply that was made here stands right after its parent, whether or not it has gone out yet.
        for reply in db.replies(message.key)?.into_iter().filter(|reply| reply.parent == Some(message.key)) {
            if matches!(reply.state, State::Queued(_) | State::Sent(_)) && was_shared(reply.mail.recipients().collect())
            {
                sent.push(reply.mail.text_without(route.signature.as_deref()).to_owned());
            }
        }
        if !sent.is_empty() {
            describer.shows_own_mail = true;
            last_of(&mut history).sent.append(&mut sent);
        }
    }
    Ok(history)
}

fn last_of(history: &mut Vec<Exchange>) -> &mut Exchange {
    if history.is_empty() {
        history.push(Exchange::default());
    }
    history.last_mut().expect("it is not empty")
}

/// Whether the agent has had this message, and no person has refused it since. The owner's reply counts too.
fn was_let_in(delivery: &Delivery, message: &Message) -> bool {
    if delivery.state.ending() == Some(Ending::OwnersReply) {
        return message.trust == Trust::Owner;
    }
    let was_refused = delivery.state.status() == Status::Declined
        && !matches!(delivery.state.ending(), Some(Ending::Silent | Ending::Dismissed | Ending::Cancelled));
    (delivery.counters.attempts > 0 || delivery.counters.round > 0) && !was_refused
}

/// The text of mail that the mailbox sent. `None` for a reply from our outbox, which is shown after its parent.
fn own_text(db: &Db, message: &Message) -> Result<Option<String>> {
    // An imported file can claim to be from anyone, the mailbox included.
    if message.trust != Trust::Own || message.summary.is_in_review() || message.summary.has_failed() {
        return Ok(None);
    }
    Ok(match db.send_named(Some(message.mailbox), &message.summary.id)? {
        Some(send) if send.is_reply => None,
        Some(send) => Some(send.mail.text),
        None => match db.body(message.key)? {
            Some(body) => Some(db.text_for_reader(message, body.parsed(), true)?.into_owned()),
            None => None,
        },
    })
}
