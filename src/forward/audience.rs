//! Who is heard by a route, and who may get its answer.

use anyhow::Result;

use super::admit::is_answerable;
use crate::{
    config::Route,
    mail::{
        Address, Pattern,
        trust::{self, Evidence, Trust},
    },
    store::{Author, Db, Mailbox, Message, Reason, SendState},
};

/// How far back in a thread an introduction is looked for.
const THREAD_DEPTH: u32 = 500;

/// Why the route must not hear this message, if it must not.
pub fn objection(
    db: &Db,
    route: &Route,
    mailbox: &Mailbox,
    message: &Message,
    evidence: &Evidence,
) -> Result<Option<(Reason, Option<String>)>> {
    let is_open = route.allowed().contains(&Pattern::Anyone);
    if !is_open {
        match trust::prove(&message.summary, evidence, &mailbox.address) {
            Err(doubt) => return Ok(Some((Reason::Unverified, Some(doubt.to_string())))),
            Ok(sender) if !is_allowed(db, route, mailbox, message, &sender)? => {
                return Ok(Some((Reason::NotAllowed, None)));
            }
            Ok(_) => {}
        }
    }
    if !is_answerable(route, message) {
        return Ok(None);
    }
    for recipient in &message.summary.reply_to {
        let may_get_it = match Address::of(recipient) {
            Ok(address) => {
                address != mailbox.address && (is_open || is_allowed(db, route, mailbox, message, &address)?)
            }
            Err(_) => false,
        };
        if !may_get_it {
            return Ok(Some((Reason::ReplyToNotAllowed, Some(format!("its Reply-To is {recipient}")))));
        }
    }
    Ok(None)
}

fn is_allowed(db: &Db, route: &Route, mailbox: &Mailbox, message: &Message, address: &Address) -> Result<bool> {
    Ok(mailbox.owner.as_ref() == Some(address)
        || route.allowed().iter().any(|pattern| pattern.matches(address))
        || db.is_always_allowed(address, route.name.as_str())?
        || was_introduced(db, route, message, address)?)
}

/// Whether the owner wrote to `address` in this thread, or approved mail to or from them in it. What the agent
/// sent by itself introduces nobody.
fn was_introduced(db: &Db, route: &Route, message: &Message, address: &Address) -> Result<bool> {
    for other in db.thread(message.thread, None, THREAD_DEPTH)? {
        let introduces = if !other.is_inbound() {
            db.send_named(&other.summary.id)?.is_some_and(|send| {
                let is_owners = send.author == Author::Owner || send.approved;
                is_owners && send.state == SendState::Sent && address.is_among(send.mail.recipients())
            })
        } else if other.trust == Trust::Owner {
            address.is_among(other.summary.recipients())
        } else {
            other.summary.sender().as_ref() == Some(address)
                && db.delivery(other.key, route.name.as_str())?.is_some_and(|delivery| delivery.approved)
        };
        if introduces {
            return Ok(true);
        }
    }
    Ok(false)
}
