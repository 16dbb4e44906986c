//! Records how a turn ended, and queues its reply in the same transaction.

use std::time::Duration;

use anyhow::Result;

use super::{
    endpoint::{Answered, Done, TurnResult},
    schedule::log_state,
    turn::Turn,
};
use crate::{
    agent::{self, Overflow},
    config::Caps,
    mail::{Outgoing, answer::Answer, plain::window},
    retry::backoff,
    state::{
        delivery::{Event, Outcome, State},
        reasons::{Ending, Failure},
        send::Review,
    },
    store::{Author, Delivery, Message, NewSend, Tx},
};

/// Together with the breaker's shorter wait, this gives an endpoint that returns its mail within 5 s.
const DOWN_RETRY: Duration = Duration::from_secs(4);
/// How much of an unsent remark is kept for the owner.
const REMARK_CHARS: usize = 2000;

pub fn record(tx: &Tx, caps: Caps, turn: &Turn, result: &TurnResult) -> Result<()> {
    let route = turn.route.name.as_str();
    let mut open: Vec<(Delivery, Message)> = Vec::new();
    for message in turn.messages.iter().filter_map(|message| tx.message_if_kept(message.key).transpose()) {
        let message = message?;
        match tx.delivery(message.key, route)?.filter(|delivery| delivery.state.is_running()) {
            None => tx.record(
                message.key,
                Some(route),
                "the turn ended after the delivery was closed; nothing more was mailed",
            )?,
            Some(mut delivery) if message.summary.deleted_at.is_some() && has_text_to_mail(turn, result) => {
                tx.advance_delivery(&mut delivery, Event::TurnEnded(ended(Ending::Trashed)))?;
            }
            Some(delivery) => open.push((delivery, message)),
        }
    }
    if open.is_empty() {
        return Ok(());
    }
    let outcome = match result {
        Ok(Done::Delivered) => ended(Ending::Delivered),
        Ok(Done::Answered(answered)) => settle_answer(tx, caps, turn, &open, answered)?,
        Err(failure) => after_failure(tx, turn, failure),
    };
    for (delivery, message) in &mut open {
        tx.advance_delivery(delivery, Event::TurnEnded(outcome.clone()))?;
        // An endpoint that is down is logged once, as a health condition.
        if !matches!(outcome, Outcome::NotStarted { .. }) {
            log_state(delivery, message);
        }
    }
    Ok(())
}

fn ended(ending: Ending) -> Outcome {
    Outcome::Ended { ending, unsent: None }
}

fn has_text_to_mail(turn: &Turn, result: &TurnResult) -> bool {
    let has_text =
        matches!(result, Ok(Done::Answered(Answered { answer: Answer::Finished(_) | Answer::Doubtful { .. }, .. })));
    has_text && turn.newest().is_answerable_by(&turn.route)
}

fn after_failure(tx: &Tx, turn: &Turn, failure: &agent::Failure) -> Outcome {
    use agent::Failure::*;
    match failure {
        NotStarted(cause) => Outcome::NotStarted { cause: cause.to_string(), retry_at: tx.now() + DOWN_RETRY },
        MayHaveStarted(cause) => try_again(tx, turn, cause.clone()),
        Refused(cause) | Overflow(self::Overflow::TooLong { cause, .. } | self::Overflow::Shared { cause }) => {
            Outcome::GaveUp { failure: Failure::EndpointRefused, detail: Some(cause.clone()) }
        }
        CutOff | Overflow(self::Overflow::NoRoomToAnswer) => Outcome::GaveUp { failure: Failure::CutOff, detail: None },
    }
}

fn try_again(tx: &Tx, turn: &Turn, cause: String) -> Outcome {
    let retry_at = tx.now() + backoff(turn.counters.attempts);
    Outcome::MayHaveStarted { cause, retry_at, max_attempts: turn.route.attempts() }
}

/// `open` holds the messages of the turn that still wait for its result.
fn settle_answer(
    tx: &Tx,
    caps: Caps,
    turn: &Turn,
    open: &[(Delivery, Message)],
    answered: &Answered,
) -> Result<Outcome> {
    let Some(((delivery, parent), earlier)) = open.split_last() else { return Ok(ended(Ending::Rejected)) };
    let unseen = (answered.unseen_chars > 0).then(|| {
        format!(
            "the mail did not fit the model's context, so {} characters in its middle were left out",
            answered.unseen_chars
        )
    });
    let (text, doubt) = match &answered.answer {
        Answer::Missing(cause) => return Ok(try_again(tx, turn, cause.to_string())),
        _ if !turn.route.replies() => return Ok(ended(Ending::Observed)),
        Answer::HandOver { .. } => return Ok(Outcome::HandedOver),
        _ if !parent.is_answerable_by(&turn.route) => return Ok(ended(Ending::Automated)),
        Answer::Silence if unseen.is_some() => {
            return Ok(Outcome::GaveUp { failure: Failure::TooLong, detail: unseen });
        }
        Answer::Silence => return Ok(ended(Ending::Silent)),
        Answer::Finished(text) => (text, None),
        Answer::Doubtful { text, doubt } => (text, Some(doubt.to_string())),
    };
    let remark = || Some(format!("the agent's final text was not mailed: {}", window(text, 0, REMARK_CHARS).text));
    if delivery.state == (State::Running { has_replied: true }) {
        return Ok(Outcome::Ended { ending: Ending::AnsweredByTool, unsent: remark() });
    }

    let mut mail = Outgoing::reply(&parent.summary, String::new());
    mail.set_markdown(text.clone());
    mail.copy_to(turn.copies.iter().cloned());
    if let Err(flaw) = mail.check() {
        let detail = Some(format!("the answer cannot be mailed: {flaw}"));
        return Ok(Outcome::GaveUp { failure: Failure::AttemptFailed, detail });
    }
    let outdated = (open.len() < turn.messages.len())
        .then(|| "the answer covers mail that was closed while the agent wrote it".to_owned());
    let doubts: Vec<String> = [doubt, unseen, outdated].into_iter().flatten().collect();
    let reply = NewSend {
        review: if doubts.is_empty() {
            answered.review.map(Review::routine)
        } else {
            Some(Review::doubtful(doubts.join("; ")))
        },
        also_answers: earlier.iter().map(|(_, message)| message.key).collect(),
        ..NewSend::new(parent.mailbox, Author::Route, mail)?
    };
    Ok(match tx.queue_automatic_reply(reply, parent, Some(&turn.route), caps)? {
        Some(_) => ended(Ending::Answered),
        None => Outcome::Ended { ending: Ending::AlreadyAnswered, unsent: remark() },
    })
}
