//! A delivery: one message on its way to one route.

use std::fmt;

use serde::{Deserialize, Serialize};

use super::{
    NotNow,
    reasons::{Ending, Failure, Hold, Reason},
};
use crate::time::Time;

#[derive(Clone, Debug, PartialEq)]
pub enum State {
    /// In the route's queue. After a failed attempt it carries the cause, and the time of the next.
    Waiting(Option<Retry>),
    /// The agent has the mail. If it has replied with a tool meanwhile, its final text will not be mailed.
    Running {
        has_replied: bool,
    },
    Held {
        hold: Hold,
        detail: Option<String>,
        lifts_at: Option<Time>,
    },
    /// The route has given up until a person replays it.
    Parked {
        failure: Failure,
        detail: Option<String>,
    },
    Ended {
        ending: Ending,
        detail: Option<String>,
    },
}

#[derive(Clone, Debug, PartialEq)]
pub struct Retry {
    pub failure: Failure,
    pub detail: String,
    pub at: Time,
}

/// What a delivery remembers from state to state.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub struct Counters {
    /// Attempts of this round that may have started. One is counted before it is made, so that an attempt that kills
    /// the daemon runs out of tries too.
    pub attempts: u32,
    /// How often a person has had the agent start over.
    pub round: u32,
    /// The owner has let this mail through, so the allow list, holds and caps no longer apply to it.
    pub is_approved: bool,
}

#[derive(Clone, Debug)]
pub enum Event {
    /// The checks before a turn stop the mail.
    Hold {
        hold: Hold,
        detail: Option<String>,
        lifts_at: Option<Time>,
    },
    /// The checks before a turn find that no turn is needed.
    Skip(Ending),
    OutOfAttempts,
    TurnBegan,
    TurnEnded(Outcome),
    /// The daemon stopped during the turn.
    Interrupted,
    /// The agent replied with a tool.
    ToolReplied,
    OwnerReplied,
    Approved,
    Rejected,
    Replayed,
    /// The mail was replayed to another route, because this one is gone.
    Rerouted,
    ThreadResumed,
    CapLifted,
    RouteRemoved,
    RouteReturned,
    /// The mail came back from the trash.
    Restored,
}

/// How a turn ended.
#[derive(Clone, Debug)]
pub enum Outcome {
    /// The agent cannot have acted on the mail, so the attempt does not count.
    NotStarted {
        cause: String,
        retry_at: Time,
    },
    MayHaveStarted {
        cause: String,
        retry_at: Time,
        max_attempts: u32,
    },
    /// Another attempt would end the same way.
    GaveUp {
        failure: Failure,
        detail: Option<String>,
    },
    HandedOver,
    /// `unsent` is text of the agent's that was not mailed, which is kept for the owner.
    Ended {
        ending: Ending,
        unsent: Option<String>,
    },
}

#[derive(Debug, PartialEq)]
pub struct Transition {
    pub state: State,
    pub counters: Counters,
    /// The whole thread is to be held for this reason.
    pub holds_thread: Option<Hold>,
    /// A line for the message's timeline.
    pub line: Option<String>,
}

pub fn next(state: &State, counters: Counters, event: Event) -> Result<Transition, NotNow> {
    use State::*;
    let Counters { attempts, round, is_approved } = counters;
    let fresh_round = Counters { attempts: 0, round: round + u32::from(attempts > 0), is_approved };
    let to = |state: State| Transition { line: Some(state.to_string()), state, counters, holds_thread: None };
    let end = |ending| to(Ended { ending, detail: None });
    let requeue =
        |counters, line: Option<&str>| Transition { counters, line: line.map(str::to_owned), ..to(Waiting(None)) };

    Ok(match (state, event) {
        (Waiting(_), Event::Hold { hold, detail, lifts_at }) => Transition {
            holds_thread: (hold == Hold::ThreadCap).then_some(hold),
            ..to(Held { hold, detail, lifts_at })
        },
        (Waiting(_), Event::Skip(ending)) => end(ending),
        (Waiting(retry), Event::OutOfAttempts) => {
            to(Parked { failure: Failure::AttemptFailed, detail: retry.as_ref().map(|retry| retry.detail.clone()) })
        }
        (Waiting(_), Event::RouteRemoved) => to(Held { hold: Hold::RouteGone, detail: None, lifts_at: None }),
        (Waiting(_), Event::TurnBegan) => {
            let counters = Counters { attempts: attempts + 1, ..counters };
            Transition { counters, line: None, ..to(Running { has_replied: false }) }
        }

        (Running { .. }, Event::ToolReplied) => Transition { line: None, ..to(Running { has_replied: true }) },
        (Running { has_replied: true }, Event::TurnEnded(Outcome::Ended { unsent, .. })) => {
            to(Ended { ending: Ending::AnsweredByTool, detail: unsent })
        }
        (Running { has_replied: true }, Event::TurnEnded(Outcome::HandedOver)) => {
            Transition { holds_thread: Some(Hold::HandedOver), ..end(Ending::AnsweredByTool) }
        }
        (Running { has_replied: true }, Event::TurnEnded(_) | Event::Interrupted) => end(Ending::AnsweredByTool),
        (Running { .. }, Event::Interrupted) => {
            let detail = format!("attempt {attempts} was cut short when restante stopped");
            to(Waiting(Some(Retry { failure: Failure::AttemptFailed, detail, at: Time::EPOCH })))
        }
        (Running { .. }, Event::TurnEnded(outcome)) => match outcome {
            Outcome::NotStarted { cause, retry_at } => Transition {
                counters: Counters { attempts: attempts.saturating_sub(1), ..counters },
                ..to(Waiting(Some(Retry { failure: Failure::EndpointDown, detail: cause, at: retry_at })))
            },
            Outcome::MayHaveStarted { cause, retry_at, max_attempts } => {
                let (failure, detail) =
                    (Failure::AttemptFailed, format!("{cause} (attempt {attempts} of {max_attempts})"));
                match attempts < max_attempts {
                    true => to(Waiting(Some(Retry { failure, detail, at: retry_at }))),
                    false => to(Parked { failure, detail: Some(detail) }),
                }
            }
            Outcome::GaveUp { failure, detail } => to(Parked { failure, detail }),
            Outcome::HandedOver => Transition {
                holds_thread: Some(Hold::HandedOver),
                ..to(Held { hold: Hold::HandedOver, detail: None, lifts_at: None })
            },
            Outcome::Ended { ending, unsent } => to(Ended { ending, detail: unsent }),
        },

        (Held { hold: Hold::RouteGone, .. }, Event::RouteReturned) => requeue(counters, None),
        (Held { hold: Hold::RouteGone, .. }, Event::Rerouted) => end(Ending::Rerouted),
        (Held { hold: Hold::RouteGone, .. }, Event::Approved) => return Err(NotNow),
        (Held { lifts_at: Some(_), .. }, Event::CapLifted) => requeue(counters, None),
        (Held { hold, .. }, Event::ThreadResumed) if hold.is_of_thread() => requeue(fresh_round, None),
        (Held { .. } | Parked { .. }, Event::Approved) => {
            requeue(Counters { is_approved: true, ..fresh_round }, Some("approved by the owner"))
        }
        (Held { .. } | Parked { .. } | Ended { .. }, Event::Replayed) => {
            requeue(fresh_round, Some("replayed by the owner"))
        }
        (Ended { ending: Ending::Trashed, .. }, Event::Restored) => requeue(fresh_round, None),

        (Ended { .. }, _) => return Err(NotNow),
        (_, Event::ToolReplied) => end(Ending::AnsweredByTool),
        (_, Event::OwnerReplied) => end(Ending::AlreadyAnswered),
        (_, Event::Rejected) => end(Ending::Rejected),
        _ => return Err(NotNow),
    })
}

/// A delivery's state in one word, as tool results show it.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, strum::Display)]
#[serde(rename_all = "snake_case")]
#[strum(serialize_all = "snake_case")]
pub enum Status {
    Waiting,
    Held,
    Parked,
    Answered,
    Declined,
    Delivered,
}

impl State {
    pub fn status(&self) -> Status {
        use Ending::*;
        match self {
            State::Waiting(_) | State::Running { .. } => Status::Waiting,
            State::Held { .. } => Status::Held,
            State::Parked { .. } => Status::Parked,
            State::Ended { ending: Answered | AlreadyAnswered | AnsweredByTool, .. } => Status::Answered,
            State::Ended { ending: Delivered | Observed | Automated, .. } => Status::Delivered,
            State::Ended { ending: OwnMail | Duplicate | Trashed | Silent | Rejected | Rerouted, .. } => {
                Status::Declined
            }
        }
    }

    /// `None` where the status says it all.
    pub fn reason(&self) -> Option<(&dyn Reason, Option<&str>)> {
        match self {
            State::Waiting(None) | State::Running { .. } => None,
            State::Ended { ending: Ending::Answered | Ending::Delivered, .. } => None,
            State::Waiting(Some(Retry { failure, detail, .. })) => Some((failure, Some(detail))),
            State::Held { hold, detail, .. } => Some((hold, detail.as_deref())),
            State::Parked { failure, detail } => Some((failure, detail.as_deref())),
            State::Ended { ending, detail } => Some((ending, detail.as_deref())),
        }
    }

    pub fn is_open(&self) -> bool {
        !matches!(self, State::Ended { .. })
    }

    pub fn is_running(&self) -> bool {
        matches!(self, State::Running { .. })
    }

    pub fn waits_for_a_person(&self) -> bool {
        matches!(self, State::Held { .. } | State::Parked { .. })
    }

    pub fn is_held_for(&self, reason: Hold) -> bool {
        matches!(self, State::Held { hold, .. } if *hold == reason)
    }

    pub fn ending(&self) -> Option<Ending> {
        if let State::Ended { ending, .. } = self { Some(*ending) } else { None }
    }
}

impl fmt::Display for State {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        match self.reason() {
            Some((reason, detail)) => write!(f, "{}: {}", self.status(), reason.explain(detail)),
            None => self.status().fmt(f),
        }
    }
}
