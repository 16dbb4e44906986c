//! Records how a turn ended, and queues its reply in the same transaction.

use std::time::Duration;

use anyhow::Result;

use super::{
    endpoint::{Answered, Done, TurnResult},
    mishaps::Mishaps,
    schedule::log_state,
    turn::Turn,
    vitals::Outage,
};
use crate::{
    agent::{self, Overflow},
    config::{Caps, Route},
    mail::{Address, File, Outgoing, answer::Answer, plain::window},
    retry::backoff,
    state::{
        delivery::{Event, Outcome},
        reasons::{Ending, FailureReason, NoAnswer},
        send::{self, Review},
    },
    store::{Author, Delivery, Message, NewSend, TurnCost, Tx},
};

/// The retry delay while an endpoint is down. With the breaker's shorter wait, mail resumes within 5 s of its recovery.
const DOWN_RETRY: Duration = Duration::from_secs(4);
/// How much of the agent's final text is kept for the owner when it is not mailed.
const REMARK_CHARS: usize = 2000;
/// After so many failures in an outage, each mail is tried seldom. Two faulty mails look just like an outage.
const QUICK_OUTAGE_TRIES: u32 = 20;
const SLOW_OUTAGE_RETRY: Duration = Duration::from_mins(5);

pub struct Finished {
    pub turn: Turn,
    pub result: TurnResult,
    pub time: Duration,
    pub outage: Outage,
}

impl Finished {
    /// `None` if no agent can have worked on the turn.
    fn cost(&self) -> Option<TurnCost> {
        let usage = match &self.result {
            Ok(Done::Answered(answered)) => answered.output.usage,
            Err(agent::Failure::NotStarted(_)) => return None,
            _ => None,
        };
        let tokens = usage.map(|usage| (usage.input_tokens, usage.output_tokens));
        self.turn.route.has_agent().then_some(TurnCost { time: self.time, has_failed: self.result.is_err(), tokens })
    }
}

pub fn record(tx: &Tx, caps: Caps, finished: &Finished) -> Result<()> {
    let Finished { turn, result, outage, .. } = finished;
    let route = turn.route.name.as_str();
    if let Some(cost) = finished.cost() {
        tx.record_turn_cost(route, &cost)?;
    }
    if *outage == Outage::Ended {
        tx.retry_route(route)?;
    }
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
        Ok(Done::Cancelled) => ended(Ending::Cancelled),
        Ok(Done::Answered(answered)) => settle_answer(tx, caps, turn, &open, answered)?,
        Err(failure) => after_failure(tx, turn, failure, *outage),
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

fn after_failure(tx: &Tx, turn: &Turn, failure: &agent::Failure, outage: Outage) -> Outcome {
    use agent::Failure::*;
    match failure {
        NotStarted(cause) => Outcome::NotStarted { cause: cause.to_string(), retry_at: tx.now() + DOWN_RETRY },
        MayHaveStarted(cause) => try_again(tx, turn, cause.clone(), outage),
        Refused(cause) | Overflow(self::Overflow::TooLong { cause, .. } | self::Overflow::Shared { cause }) => {
            Outcome::GaveUp { failure: FailureReason::EndpointRefused, detail: Some(cause.clone()) }
        }
        CutOff | Overflow(self::Overflow::NoRoomToAnswer) => {
            Outcome::GaveUp { failure: FailureReason::CutOff, detail: None }
        }
    }
}

fn try_again(tx: &Tx, turn: &Turn, cause: String, outage: Outage) -> Outcome {
    let (is_outage, wait) = match outage {
        Outage::Lasts { failures } if failures > QUICK_OUTAGE_TRIES => (true, SLOW_OUTAGE_RETRY),
        Outage::Lasts { failures } => (true, backoff(failures)),
        Outage::None | Outage::Ended => (false, backoff(turn.counters.attempts)),
    };
    Outcome::MayHaveStarted { cause, retry_at: tx.now() + wait, max_attempts: turn.route.attempts(), is_outage }
}

/// `open` holds the messages of the turn that still wait for its result, and is not empty.
fn settle_answer(
    tx: &Tx,
    caps: Caps,
    turn: &Turn,
    open: &[(Delivery, Message)],
    answered: &Answered,
) -> Result<Outcome> {
    let (delivery, parent) = &open[open.len() - 1];
    let has_replied = delivery.state.has_tool_reply();
    let unseen = answered.unseen.doubt();
    let mishaps = Mishaps::of(answered, parent, turn);
    mishaps.tell_owner(tx, parent, &answered.answer)?;
    let queue =
        |text: &str, review| queue_reply(tx, caps, turn, open, mishaps.added_to(text), &answered.output.files, review);
    let (text, doubt) = match &answered.answer {
        _ if !turn.route.replies()
            && (turn.route.runs_a_command() || !matches!(answered.answer, Answer::Missing(_))) =>
        {
            return Ok(ended(Ending::Observed));
        }
        Answer::Missing(cause) => return Ok(try_again(tx, turn, cause.to_string(), Outage::None)),
        Answer::HandOver { draft } => {
            let review = || Review::handed_over("the agent wrote this before it handed the thread over");
            for mut reply in tx.replies(parent.key)?.into_iter().filter(|reply| reply.state.is_under_review()) {
                tx.advance_send(&mut reply, send::Event::ReviewChanged(review()))?;
            }
            if let Some(text) = draft.as_ref().filter(|_| parent.is_answerable_by(&turn.route)) {
                queue(text, Some(review()))?;
            }
            return Ok(Outcome::HandedOver);
        }
        _ if !parent.is_answerable_by(&turn.route) => return Ok(after_automated_mail(&turn.route, parent, answered)),
        Answer::Silence if unseen.is_some() => {
            return Ok(Outcome::GaveUp { failure: FailureReason::TooLong, detail: unseen });
        }
        Answer::Silence => return after_silence(tx, open, answered),
        Answer::Finished(text) => (text, None),
        Answer::Doubtful { text, doubt } => (text, Some(doubt.to_string())),
    };
    if has_replied {
        return Ok(Outcome::Ended { ending: Ending::AnsweredByTool, unsent: Some(remark(text)) });
    }
    let outdated = (open.len() < turn.messages.len())
        .then(|| "the answer covers mail that was closed while the agent wrote it".to_owned());
    let doubts: Vec<String> = [doubt, unseen, outdated, mishaps.doubt()].into_iter().flatten().collect();
    queue(
        text,
        if doubts.is_empty() {
            answered.review.map(Review::routine)
        } else {
            Some(Review::doubtful(doubts.join("; ")))
        },
    )
}

fn remark(text: &str) -> String {
    format!("the agent's final text was not mailed: {}", window(text, 0, REMARK_CHARS).text)
}

/// Newsletters and out-of-office notes end quietly. Mail that a person may have written is shown to the owner.
fn after_automated_mail(route: &Route, message: &Message, answered: &Answered) -> Outcome {
    let needs_no_answer = matches!(answered.answer, Answer::Silence) && answered.review.is_none();
    let Some(sign) = message.form_or_group.as_ref().filter(|_| !needs_no_answer) else {
        return ended(Ending::Automated);
    };
    let Message { summary, address, .. } = message;
    let group = summary.to.first().filter(|_| !address.is_among(summary.recipients()));
    let named = group.or(summary.header_from.as_ref()).map_or("its sender", String::as_str);
    let mut detail = format!("{sign}; to have such mail answered, add {named} to the route's `answer_automated`");
    if group.is_none()
        && summary.reply_to.iter().filter_map(|it| Address::of(it).ok()).any(|it| !route.allows_proven(&it))
    {
        detail += ", and \"verified\" to its `allow`, so that replies may go to the people who fill in the form";
    }
    Outcome::Unanswered { why: NoAnswer::Automated, detail: Some(detail) }
}

/// The agent chose not to answer. The owner sees the mail as unanswered if the route's answers are reviewed, or if an
/// earlier draft for it was superseded.
fn after_silence(tx: &Tx, open: &[(Delivery, Message)], answered: &Answered) -> Result<Outcome> {
    let mut is_shown = answered.review.is_some();
    for (_, message) in open {
        is_shown |= !tx.superseded_drafts(message.key)?.is_empty();
    }
    Ok(if is_shown { Outcome::Unanswered { why: NoAnswer::Silent, detail: None } } else { ended(Ending::Silent) })
}

/// Queues `text` as the one reply to all of `open`.
fn queue_reply(
    tx: &Tx,
    caps: Caps,
    turn: &Turn,
    open: &[(Delivery, Message)],
    text: String,
    files: &[File],
    review: Option<Review>,
) -> Result<Outcome> {
    let (earlier, (_, parent)) = (&open[..open.len() - 1], &open[open.len() - 1]);
    let mut mail = Outgoing::reply(&parent.summary, String::new());
    mail.set_markdown(text.clone());
    mail.files = files.to_vec();
    mail.copy_to(turn.copies.iter().cloned());
    if let Err(flaw) = mail.check() {
        let detail = Some(format!("the answer cannot be mailed: {flaw}"));
        return Ok(Outcome::GaveUp { failure: FailureReason::AttemptFailed, detail });
    }
    let also_answers = earlier.iter().map(|(_, message)| message.key).collect();
    let reply = NewSend { review, also_answers, ..NewSend::new(parent.mailbox, Author::Route, mail)? };
    Ok(match tx.queue_automatic_reply(reply, parent, Some(&turn.route), caps)? {
        Some(_) => ended(Ending::Answered),
        None => Outcome::Ended { ending: Ending::AlreadyAnswered, unsent: Some(remark(&text)) },
    })
}
