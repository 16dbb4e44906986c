//! The earlier turns of a thread that may be shown with a message: what the route admitted or we sent, and of
//! that only what everyone who gets the answer was party to.

use anyhow::Result;

use crate::{
    config::Route,
    mail::{Address, Summary},
    store::{Db, DeliveryState, Message, Reason, SendState},
};

const DEPTH: u32 = 40;

pub enum Earlier {
    Mail { summary: Box<Summary>, text: String },
    Ours(String),
}

impl Earlier {
    fn text(&self) -> &str {
        match self {
            Earlier::Mail { text, .. } | Earlier::Ours(text) => text,
        }
    }
}

/// Newest first, until it passes `enough` bytes.
pub fn gather(db: &Db, route: &Route, message: &Message, enough: usize) -> Result<Vec<Earlier>> {
    let readers = message.summary.header_from.iter().chain(&message.summary.reply_to);
    let Some(readers) = readers.map(|reader| Address::of(reader).ok()).collect::<Option<Vec<_>>>() else {
        return Ok(Vec::new());
    };
    let was_shared = |parties: &[&String]| {
        !readers.is_empty() && readers.iter().all(|reader| reader.is_among(parties.iter().copied()))
    };

    let mut turns: Vec<Earlier> = Vec::new();
    for other in db.thread(message.thread, Some(message.key), DEPTH)?.into_iter().rev() {
        if turns.iter().map(|turn| turn.text().len()).sum::<usize>() > enough {
            break;
        }
        // Replies made here stand right after their parent, whether or not they have gone out yet.
        for reply in db.replies(other.key)?.into_iter().rev() {
            let stands = matches!(reply.state, SendState::Queued | SendState::Sent);
            if stands && was_shared(&reply.mail.recipients().collect::<Vec<_>>()) {
                turns.push(Earlier::Ours(reply.mail.text));
            }
        }
        let summary = &other.summary;
        let parties: Vec<_> = summary.header_from.iter().chain(&summary.reply_to).chain(summary.recipients()).collect();
        if was_shared(&parties) && summary.deleted_at.is_none() {
            turns.extend(turn_of(db, route, other)?);
        }
    }
    Ok(turns)
}

/// Whether the message that this one answers is among `turns`. The mirror may hold it and yet not show it.
pub fn holds_parent(db: &Db, message: &Message, turns: &[Earlier]) -> Result<bool> {
    Ok(match db.parent(message.key)?.filter(Message::is_inbound) {
        Some(parent) => {
            turns.iter().any(|turn| matches!(turn, Earlier::Mail { summary, .. } if summary.id == parent.summary.id))
        }
        None => turns.iter().any(|turn| matches!(turn, Earlier::Ours(_))) && db.holds_parent(message.key)?,
    })
}

fn turn_of(db: &Db, route: &Route, message: Message) -> Result<Option<Earlier>> {
    let text = || Ok(db.body(message.key)?.map(|body| body.parsed().text.trimmed(true).to_owned()));
    if message.is_inbound() {
        let was_admitted = db.delivery(message.key, route.name.as_str())?.is_some_and(|delivery| {
            let was_refused = delivery.state == DeliveryState::Declined && delivery.reason != Some(Reason::Silent);
            (delivery.attempts > 0 || delivery.round > 0) && !was_refused
        });
        let text: Result<Option<String>> = if was_admitted { text() } else { Ok(None) };
        return Ok(text?.map(|text| Earlier::Mail { summary: Box::new(message.summary), text }));
    }
    let sending = &message.summary.sending;
    // An imported file can claim to be from anyone, the mailbox included.
    if message.trust != crate::mail::trust::Trust::Own || sending.is_in_review() || sending.has_failed() {
        return Ok(None);
    }
    Ok(match db.send_named(&message.summary.id)? {
        Some(send) if send.is_reply() => None,
        Some(send) => Some(Earlier::Ours(send.mail.text)),
        None => text()?.map(Earlier::Ours),
    })
}
