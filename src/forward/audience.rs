//! Who may write to a route, and who may get its answer.

use anyhow::Result;

use crate::{
    config::{Allowed, Route},
    mail::{
        Address,
        trust::{self, Doubt, Evidence, Trust},
    },
    state::{reasons::Hold, send::State},
    store::{Author, Db, Mailbox, Message},
};

/// How many of a thread's latest messages `was_introduced` searches.
const THREAD_DEPTH: u32 = 500;

/// Why the route must not get this message, with any detail.
pub fn objection(
    db: &Db,
    route: &Route,
    mailbox: &Mailbox,
    message: &Message,
    evidence: &Evidence,
) -> Result<Option<(Hold, Option<String>)>> {
    let allows_verified = route.allowed().contains(&Allowed::Verified);
    // Mail to a group in `answer_automated` counts as addressed to the mailbox, although it names only the group.
    let group = message.summary.others_addressed(&mailbox.address).into_iter().find(|it| route.answers_group(it));
    let sender = match trust::prove(&message.summary, evidence, group.as_ref().unwrap_or(&mailbox.address)) {
        // An answer to such mail would go to the person whose address was forged.
        Err(_) if route.replies() && evidence.is_disowned() => {
            return Ok(Some((Hold::Unverified, Some(Doubt::Disowned.to_string()))));
        }
        proof if route.allows_anyone() => proof.ok(),
        Err(_) => {
            return Ok(Some((Hold::Unverified, Some(trust::explain(&message.summary, evidence, &mailbox.address)))));
        }
        Ok(sender) if allows_verified || db.is_named(route, mailbox, &sender)? => Some(sender),
        // A command runs with the owner's authority, which nobody gets by being in a thread.
        Ok(sender) if !route.runs_a_command() && was_introduced(db, route, message, &sender)? => Some(sender),
        Ok(_) => return Ok(Some((Hold::NotAllowed, None))),
    };
    if !message.is_answerable_by(route) {
        return Ok(None);
    }
    // Sender verification does not cover Reply-To, so `verified` accepts someone else's address there only from a
    // contact form.
    let accepts_any = route.allows_anyone() || (allows_verified && route.answers_automated(&message.summary));
    for recipient in &message.summary.reply_to {
        let may_get_answer = match Address::of(recipient) {
            Ok(address) if address != mailbox.address => {
                accepts_any || sender.as_ref() == Some(&address) || is_known(db, route, mailbox, message, &address)?
            }
            _ => false,
        };
        if !may_get_answer {
            return Ok(Some((Hold::ReplyToNotAllowed, Some(format!("its Reply-To is {recipient}")))));
        }
    }
    Ok(None)
}

/// The other recipients of a message who get a copy of the route's reply.
///
/// `*` and `verified` in the allow list add no recipients. Otherwise any stranger could make the agent mail third
/// parties.
pub fn copies(db: &Db, route: &Route, message: &Message) -> Result<Vec<Address>> {
    let others = if route.replies() { message.summary.others_addressed(&message.address) } else { Vec::new() };
    let (mut copies, recipients) = (Vec::new(), message.summary.reply_recipients());
    for address in others.into_iter().filter(|address| !address.is_among(&recipients)) {
        if route.reply_all || is_known(db, route, &db.mailbox(message.mailbox)?, message, &address)? {
            copies.push(address);
        }
    }
    copies.sort();
    copies.dedup();
    Ok(copies)
}

fn is_known(db: &Db, route: &Route, mailbox: &Mailbox, message: &Message, address: &Address) -> Result<bool> {
    Ok(db.is_named(route, mailbox, address)? || was_introduced(db, route, message, address)?)
}

/// Whether the owner wrote to `address` in this thread, or approved mail to or from them in it. What the agent
/// sent by itself introduces nobody, and neither does mail from before the owner had the address forgotten.
fn was_introduced(db: &Db, route: &Route, message: &Message, address: &Address) -> Result<bool> {
    let forgotten_at = db.forgotten_at(address)?;
    for other in db.thread(message.thread, None, THREAD_DEPTH)? {
        if other.arrival.unwrap_or(other.summary.created_at) < forgotten_at {
            continue;
        }
        let introduces = if !other.is_inbound() {
            db.send_named(Some(other.mailbox), &other.summary.id)?.is_some_and(|send| {
                let is_owners = send.author == Author::Owner || send.is_approved;
                is_owners && matches!(send.state, State::Sent(_)) && address.is_among(send.mail.recipients())
            })
        } else if other.trust == Trust::Owner {
            address.is_among(other.summary.recipients())
        } else {
            other.summary.sender().as_ref() == Some(address)
                && db.delivery(other.key, route.name.as_str())?.is_some_and(|delivery| delivery.counters.is_approved)
        };
        if introduces {
            return Ok(true);
        }
    }
    Ok(false)
}
