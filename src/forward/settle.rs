//! Records how a turn ended, in the same transaction that queues its reply.

use std::time::Duration;

use anyhow::Result;

use super::{
    answering::Answering,
    asking::Answered,
    endpoint::{Done, TurnResult},
    schedule::log_state,
    turn::Turn,
    vitals::Outage,
};
use crate::{
    agent::{self, Overflow},
    config::Caps,
    mail::answer::Answer,
    retry::backoff,
    state::{
        delivery::{Event, Outcome},
        reasons::{Ending, FailureReason},
    },
    store::{Delivery, Message, TurnCost, Tx},
};

/// The retry delay while an endpoint is down. With the breaker's shorter wait, mail resumes within 5 s of its recovery.
const DOWN_RETRY: Duration = Duration::from_secs(4);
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
        let has_worked = self.turn.route.has_agent() && !matches!(self.result, Err(agent::Failure::NotStarted(_)));
        has_worked.then(|| TurnCost {
            time: self.time,
            has_failed: self.result.is_err(),
            tokens: self.turn.tokens.total(),
        })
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
                tx.advance_delivery(&mut delivery, Event::TurnEnded(Outcome::ended(Ending::Trashed)))?;
            }
            Some(delivery) => open.push((delivery, message)),
        }
    }
    if open.is_empty() {
        return Ok(());
    }
    let outcome = match result {
        Ok(Done::Delivered) => Outcome::ended(Ending::Delivered),
        Ok(Done::Cancelled) => Outcome::ended(Ending::Cancelled),
        Ok(Done::Answered(answered)) => Answering { tx, caps, turn, answered, open: &open }
            .settle()?
            .unwrap_or_else(|missing| try_again(tx, turn, missing.to_string(), Outage::None)),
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
