//! Replies that are sent with a tool. Each closes the message's deliveries, and may replace the automatic reply.

use anyhow::Result;

use crate::{
    config::{Config, ReplyMode},
    mail::{
        Address, Outgoing, Purpose,
        answer::{self, Answer},
        parsed::is_reply_subject,
    },
    state::{
        delivery::{Event, State},
        reasons::{Hold, Reason},
        reply::{Path, Verdict},
        send::Review,
    },
    store::{Author, Delivery, Message, NewSend, Origin, OutboxEntry, Tx},
};

pub fn queue_reply(tx: &Tx, config: &Config, parent: &Message, mut new: NewSend) -> Result<OutboxEntry> {
    if new.author == Author::Owner {
        new.also_answers = tx.give_way_to_owner(parent, &Vec::from_iter(new.mail.recipients()))?;
        return tx.queue_send(new);
    }
    let mut open = tx.deliveries(parent.key)?;
    open.retain(|delivery| delivery.state.is_open() && delivery.may_answer());

    // Mail whose body is still to be fetched has no deliveries yet, and will get them.
    let will_be_routed = |route: &&_| !parent.has_body && parent.origin == Origin::New && parent.matches(route);
    let mut routes =
        open.iter().filter_map(|delivery| config.route(&delivery.route)).map(|route| &**route).collect::<Vec<_>>();
    routes.extend(config.routes.iter().map(|route| &**route).filter(|route| route.replies()).filter(will_be_routed));
    if routes.iter().any(|route| route.reply == Some(ReplyMode::Review)) {
        new.review = Some(Review::routine("the route's answers are reviewed"));
    }
    if let Some(review) = review_from_turn(&open, &new.mail) {
        new.review = Some(review);
    }
    let is_handed_over = |delivery: &Delivery| delivery.state.is_held_for(Hold::HandedOver);
    if open.iter().any(is_handed_over) {
        new.review = Some(Review::handed_over(Hold::HandedOver.meaning()));
    }
    let companions = same_turn(tx, &open)?;
    let takes_automatic_place = (!open.is_empty() || !routes.is_empty()) && !tx.is_answered(parent.key)?;
    let send = if takes_automatic_place {
        new.also_answers = companions.iter().map(|delivery| delivery.message).collect();
        let queued = tx.queue_automatic_reply(new, parent, routes.first().copied(), config.caps)?;
        queued.expect("the message has no reply yet")
    } else {
        if let Verdict::Hold(review) = tx.check_reply(parent, Path::Further(new.review.take()), config.caps, "")? {
            new.review = Some(review);
        }
        tx.queue_send(new)?
    };
    // Closing handed-over mail would withdraw this reply with its other drafts. The reply's approval closes it instead.
    open.retain(|it| !is_handed_over(it));
    tx.advance_where_possible(open.into_iter().chain(companions), Event::ToolReplied)?;
    Ok(send)
}

/// Queues new mail. An agent's mail to the sender of a running turn, under that turn's subject, is its reply.
pub fn queue_new_mail(tx: &Tx, config: &Config, mut new: NewSend) -> Result<OutboxEntry> {
    let mut answered = Vec::new();
    for delivery in if new.author == Author::Agent { tx.running_deliveries()? } else { Vec::new() } {
        let message = tx.message(delivery.message)?;
        if delivery.may_answer() && message.mailbox == new.mailbox && answers(&new.mail, &message) {
            answered.push((delivery.turn, message));
        }
    }
    let is_one_turn = answered.windows(2).all(|pair| pair[0].0 == pair[1].0);
    let Some((_, parent)) = answered.pop().filter(|_| is_one_turn) else { return tx.queue_send(new) };

    // A provider derives a reply's recipients itself, so the mail joins the thread only if it goes to all of those.
    let recipients = parent.summary.reply_recipients();
    if recipients.iter().all(|recipient| Address::of(recipient).is_ok_and(|it| it.is_among(&new.mail.to))) {
        let others = std::mem::replace(&mut new.mail.to, recipients);
        new.mail.purpose = Purpose::Reply(parent.summary.id.clone());
        new.mail.copy_to(others.iter().filter_map(|address| Address::of(address).ok()));
    }
    new.parent = Some(parent.key);
    queue_reply(tx, config, &parent, new)
}

/// A reply from a running turn is held whenever that turn's final text would be.
fn review_from_turn(open: &[Delivery], mail: &Outgoing) -> Option<Review> {
    let of_turn =
        open.iter().find_map(|it| if let State::Running { review, .. } = &it.state { Some(review) } else { None })?;
    let letters = |text: &str| text.chars().filter(|c| c.is_alphanumeric()).count();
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
    let mut addresses = message.summary.header_from.iter().chain(&message.summary.reply_to);
    mail.template.is_none()
        && addresses.any(|address| Address::of(address).is_ok_and(|address| address.is_among(&mail.to)))
        && bare_subject(&mail.subject) == bare_subject(&message.summary.subject)
}

/// A subject in lower case, without its reply prefixes and with single spaces.
fn bare_subject(subject: &str) -> String {
    let subject = subject.to_lowercase();
    let is_prefix = |text: &str| is_reply_subject(&format!("{}:", text.trim_end()));
    let mut rest = subject.trim();
    while let Some((_, shorter)) = rest.split_once([':', '：']).filter(|(prefix, _)| is_prefix(prefix)) {
        rest = shorter.trim_start();
    }
    rest.split_whitespace().collect::<Vec<_>>().join(" ")
}
