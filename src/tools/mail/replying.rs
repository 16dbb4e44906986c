//! Replies that are sent with a tool. Each closes the message's deliveries, and may replace the automatic reply.

use anyhow::{Result, bail};
use serde_json::json;

use crate::{
    config::{Config, ReplyMode},
    mail::{
        Address, Outgoing, Purpose,
        answer::{self, Answer},
        plain,
    },
    state::{
        delivery::{Event, State},
        reasons::{Hold, Reason},
        reply::{Path, Verdict},
        send::Review,
    },
    store::{Author, Delivery, Message, NewSend, Origin, OutboxEntry, Tx},
    tools::ToolError,
};

/// How much of the first reply the refusal of a second one shows.
const FIRST_REPLY_CHARS: usize = 300;

pub fn queue_reply(
    tx: &Tx,
    config: &Config,
    parent: &Message,
    mut new: NewSend,
    may_follow_up: bool,
) -> Result<OutboxEntry> {
    if new.author == Author::Owner {
        new.also_answers = tx.give_way_to_owner(parent, &Vec::from_iter(new.mail.recipients()))?;
        return tx.queue_send(new);
    }
    let is_follow_up = parent.is_inbound() && tx.is_answered(parent.key)?;
    if is_follow_up && !may_follow_up {
        bail!(already_answered(tx, parent)?);
    }
    let mut answering = tx.deliveries(parent.key)?;
    answering.retain(Delivery::may_answer);
    let mut open: Vec<_> = answering.iter().filter(|delivery| delivery.state.is_open()).cloned().collect();

    // Mail whose body is still to be fetched has no deliveries yet, and will get them.
    let will_be_routed = |route: &&_| !parent.has_body && parent.origin == Origin::New && parent.matches(route);
    let mut routes =
        answering.iter().filter_map(|delivery| config.route(&delivery.route)).map(|route| &**route).collect::<Vec<_>>();
    let routed = routes.len();
    routes.extend(config.routes.iter().map(|route| &**route).filter(|route| route.replies()).filter(will_be_routed));
    if routes.iter().any(|route| route.reply == Some(ReplyMode::Review)) {
        new.hold_for(Review::routine("the route's answers are reviewed"));
    }
    if let Some(review) = review_from_turn(&open, &new.mail) {
        new.hold_for(review);
    }
    let is_handed_over = |delivery: &Delivery| delivery.state.is_held_for(Hold::HandedOver);
    if open.iter().any(is_handed_over) {
        new.hold_for(Review::handed_over(Hold::HandedOver.meaning()));
    }
    let companions = same_turn(tx, &open)?;
    let takes_automatic_place = (!open.is_empty() || routes.len() > routed) && !is_follow_up;
    let send = if takes_automatic_place {
        new.also_answers = companions.iter().map(|delivery| delivery.message).collect();
        let queued = tx.queue_automatic_reply(new, parent, routes.first().copied(), config.caps)?;
        queued.expect("the message has no reply yet")
    } else {
        let correspondent = parent.correspondent(routes.first().copied());
        let path = if is_follow_up { Path::FollowUp } else { Path::Unrouted }(new.review.take());
        (new.is_follow_up, new.counted_for) = (is_follow_up, is_follow_up.then(|| correspondent.clone()));
        if let Verdict::Hold(review) = tx.check_reply(parent, path, config.caps, &correspondent)? {
            new.review = Some(review);
        }
        tx.queue_send(new)?
    };
    // Closing handed-over mail would withdraw this reply with its other drafts. The reply's approval closes it instead.
    open.retain(|it| !is_handed_over(it));
    tx.advance_where_possible(open.into_iter().chain(companions), Event::ToolReplied)?;
    Ok(send)
}

fn already_answered(tx: &Tx, parent: &Message) -> Result<ToolError> {
    let ours = tx.replies(parent.key)?.into_iter().find(|reply| !reply.state.is_dropped());
    let first = match (ours, tx.sent_replies(parent.key)?.into_iter().next()) {
        (Some(send), _) => Some((send.id, send.state.status().to_string(), send.created_at, send.mail.text)),
        (None, Some(sent)) => Some((sent.summary.id, "sent".to_owned(), sent.summary.created_at, sent.preview)),
        (None, None) => None,
    };
    let remedy = "Send nothing more, unless you have something to add to that reply. Then set `follow_up: true`.";
    let Some((id, status, created_at, text)) = first else {
        return Ok(ToolError::new("already_answered", "another mail program has marked it as answered").remedy(remedy));
    };
    let text = plain::head(&text, FIRST_REPLY_CHARS);
    let mut error = ToolError::new("already_answered", format!("it has the reply {id} (state: {status}): {text:?}"));
    error.upstream.details =
        Some(json!({"first_reply": {"id": id, "status": status, "created_at": created_at, "text": text}}));
    Ok(error.remedy(remedy))
}

/// An agent's new mail to the sender of a running turn, under that turn's subject, is its reply. This makes it one, and
/// returns the message that it answers.
pub fn adopt(tx: &Tx, new: &mut NewSend) -> Result<Option<Message>> {
    let mut answered = Vec::new();
    for delivery in if new.author == Author::Agent { tx.running_deliveries()? } else { Vec::new() } {
        let message = tx.message(delivery.message)?;
        if delivery.may_answer() && message.mailbox == new.mailbox && answers(&new.mail, &message) {
            answered.push((delivery.turn, message));
        }
    }
    let is_one_turn = answered.windows(2).all(|pair| pair[0].0 == pair[1].0);
    let Some((_, parent)) = answered.pop().filter(|_| is_one_turn) else { return Ok(None) };

    // A provider derives a reply's recipients itself, so the mail joins the thread only if it goes to all of those.
    let recipients = parent.summary.reply_recipients();
    if recipients.iter().all(|recipient| Address::of(recipient).is_ok_and(|it| it.is_among(&new.mail.to))) {
        let others = std::mem::replace(&mut new.mail.to, recipients);
        new.mail.purpose = Purpose::Reply(parent.summary.id.clone());
        new.mail.copy_to(others.iter().filter_map(|address| Address::of(address).ok()));
    }
    new.parent = Some(parent.key);
    Ok(Some(parent))
}

/// A reply from a running turn is held whenever that turn's final text would be.
fn review_from_turn(open: &[Delivery], mail: &Outgoing) -> Option<Review> {
    let of_turn =
        open.iter().find_map(|it| if let State::Running { review, .. } = &it.state { Some(review) } else { None })?;
    let letters = |text| plain::letters_and_digits(text).len();
    match answer::judge(&mail.text, &[]) {
        Answer::Doubtful { doubt, .. } => Some(Review::doubtful(doubt.to_string())),
        Answer::Finished(text) if letters(&text) == letters(&mail.text) => of_turn.clone(),
        _ if mail.template.is_some() => of_turn.clone(),
        _ => Some(Review::doubtful("it holds reasoning, a control token or an error notice")),
    }
}

/// The deliveries of the other messages in the running turns that `open` belong to.
fn same_turn(tx: &Tx, open: &[Delivery]) -> Result<Vec<Delivery>> {
    let mut running = tx.running_deliveries()?;
    running.retain(|other| {
        open.iter().any(|it| it.route == other.route && it.turn == other.turn && it.message != other.message)
    });
    Ok(running)
}

fn answers(mail: &Outgoing, message: &Message) -> bool {
    let summary = &message.summary;
    let senders = summary.header_from.iter().chain(&summary.reply_to);
    mail.template.is_none() && summary.pairs_with(senders, &Vec::from_iter(&mail.to), &mail.subject)
}
