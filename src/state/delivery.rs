//! A delivery: one message on its way to one route.

use std::fmt;

use serde::{Deserialize, Serialize};

use super::{
    InvalidTransition,
    reasons::{Ending, FailureReason, Hold, NoAnswer, Reason},
    send::Review,
};
use crate::time::Time;

#[derive(Clone, Debug, PartialEq)]
pub enum State {
    /// In the route's queue. After a failed attempt, `Retry` holds the cause and the time of the next attempt.
    Waiting(Option<Retry>),
    /// The agent has the mail. If it has replied with a tool meanwhile, its final text will not be mailed.
    Running {
        has_replied: bool,
        /// Why a reply from this turn must be reviewed, if the agent's profile or the prompt has shown a reason.
        review: Option<Review>,
    },
    Held {
        hold: Hold,
        detail: Option<String>,
        lifts_at: Option<Time>,
    },
    /// The route has given up until a person replays it.
    Parked {
        failure: FailureReason,
        detail: Option<String>,
    },
    /// Nothing more happens by itself, and no answer reached the sender. The owner sees it until they act.
    Unanswered {
        why: NoAnswer,
        detail: Option<String>,
    },
    Ended {
        ending: Ending,
        detail: Option<String>,
    },
}

#[derive(Clone, Debug, PartialEq)]
pub struct Retry {
    pub failure: FailureReason,
    pub detail: String,
    pub at: Time,
}

/// What a delivery remembers from state to state.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub struct Counters {
    /// Attempts that may have started since the agent last started over (see `round`). Each is counted before it is
    /// made, so that an attempt that kills the daemon runs out of tries too.
    pub attempts: u32,
    /// How often the agent has started over on this mail, for example after a replay or a superseded draft.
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
    /// The mail is private, so only the owner can answer it.
    Withheld,
    OutOfAttempts,
    TurnBegan,
    TurnNeedsReview(Review),
    TurnEnded(Outcome),
    /// The daemon stopped during the turn.
    Interrupted,
    /// The agent replied with a tool.
    ToolReplied,
    OwnerReplied,
    /// The owner wrote to the sender with another mail program.
    OwnerRepliedElsewhere,
    /// A person let the reply that was under review go out.
    DraftApproved,
    /// The reply that was under review will not go out.
    DraftDropped(NoAnswer),
    /// Newer mail made the reply under review stale, and the agent is to answer both together.
    DraftSuperseded,
    /// The owner allowed the sender from now on.
    SenderAllowed,
    Approved,
    Rejected,
    Cancelled,
    Replayed,
    /// The mail was replayed to another route, because this one is gone.
    Rerouted,
    ThreadResumed,
    CapLifted,
    RouteRemoved,
    RouteReturned,
    /// The mail came back from the trash.
    Restored,
    /// The provider no longer flags the mail, for example because a person moved it out of the junk folder.
    Unflagged,
}

impl Event {
    /// Whether the event changes what became of a reply that the agent has written.
    fn is_about_reply(&self) -> bool {
        matches!(
            self,
            Event::DraftDropped(_) | Event::DraftSuperseded | Event::OwnerReplied | Event::OwnerRepliedElsewhere
        )
    }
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
        /// The endpoint fails other mail too, so this mail is not at fault and keeps its attempts.
        is_outage: bool,
    },
    /// Another attempt would end the same way.
    GaveUp {
        failure: FailureReason,
        detail: Option<String>,
    },
    HandedOver,
    Unanswered {
        why: NoAnswer,
        detail: Option<String>,
    },
    /// `unsent` is text of the agent's that was not mailed, which is kept for the owner.
    Ended {
        ending: Ending,
        unsent: Option<String>,
    },
}

impl Outcome {
    pub fn ended(ending: Ending) -> Outcome {
        Outcome::Ended { ending, unsent: None }
    }
}

#[derive(Debug, PartialEq)]
pub struct Transition {
    pub state: State,
    pub counters: Counters,
    /// The whole thread is to be held for this reason.
    pub holds_thread: Option<Hold>,
    /// The reply that is under review for this message is no longer wanted.
    pub withdraws_draft: bool,
    /// A line for the message's timeline.
    pub line: Option<String>,
}

pub fn next(state: &State, counters: Counters, event: Event) -> Result<Transition, InvalidTransition> {
    use State::*;
    let Counters { attempts, round, is_approved } = counters;
    let fresh_round = Counters { attempts: 0, round: round + u32::from(attempts > 0), is_approved };
    // A draft that came with a hand-over is withdrawn once the delivery is no longer held for that hand-over.
    let withdraws_draft = state.is_held_for(Hold::HandedOver);
    let to = |state: State| Transition {
        line: Some(state.to_string()),
        state,
        counters,
        holds_thread: None,
        withdraws_draft,
    };
    let end = |ending| to(Ended { ending, detail: None });
    let requeue =
        |counters, line: Option<&str>| Transition { counters, line: line.map(str::to_owned), ..to(Waiting(None)) };

    Ok(match (state, event) {
        (Waiting(_), Event::Hold { hold, detail, lifts_at }) => Transition {
            holds_thread: (hold == Hold::ThreadCap).then_some(hold),
            ..to(Held { hold, detail, lifts_at })
        },
        (Waiting(_), Event::Skip(ending)) => end(ending),
        (Waiting(_), Event::Withheld) => to(Unanswered { why: NoAnswer::Private, detail: None }),
        (Unanswered { why: NoAnswer::Private, .. }, Event::Approved | Event::Replayed) => {
            return Err(InvalidTransition);
        }
        (Waiting(retry), Event::OutOfAttempts) => to(Parked {
            failure: FailureReason::AttemptFailed,
            detail: retry.as_ref().map(|retry| retry.detail.clone()),
        }),
        (Waiting(_), Event::RouteRemoved) => to(Held { hold: Hold::RouteGone, detail: None, lifts_at: None }),
        (Waiting(_), Event::TurnBegan) => {
            let counters = Counters { attempts: attempts + 1, ..counters };
            Transition { counters, line: None, ..to(Running { has_replied: false, review: None }) }
        }

        (Waiting(_) | Running { .. }, Event::Cancelled) => end(Ending::Cancelled),
        (Running { has_replied, .. }, Event::TurnNeedsReview(review)) => {
            Transition { line: None, ..to(Running { has_replied: *has_replied, review: Some(review) }) }
        }
        (Running { review, .. }, Event::ToolReplied) => {
            Transition { line: None, ..to(Running { has_replied: true, review: review.clone() }) }
        }
        (Running { has_replied: true, .. }, Event::TurnEnded(Outcome::Ended { unsent, .. })) => {
            to(Ended { ending: Ending::AnsweredByTool, detail: unsent })
        }
        (Running { has_replied: true, .. }, Event::TurnEnded(Outcome::HandedOver)) => {
            Transition { holds_thread: Some(Hold::HandedOver), ..end(Ending::AnsweredByTool) }
        }
        (Running { has_replied: true, .. }, Event::TurnEnded(_) | Event::Interrupted) => end(Ending::AnsweredByTool),
        (Running { .. }, Event::Interrupted) => {
            let detail = format!("attempt {attempts} was cut short when restante stopped");
            to(Waiting(Some(Retry { failure: FailureReason::AttemptFailed, detail, at: Time::EPOCH })))
        }
        (Running { .. }, Event::TurnEnded(outcome)) => match outcome {
            Outcome::NotStarted { cause, retry_at } => Transition {
                counters: Counters { attempts: attempts.saturating_sub(1), ..counters },
                ..to(Waiting(Some(Retry { failure: FailureReason::EndpointDown, detail: cause, at: retry_at })))
            },
            // The first attempt always counts, so that the next one is marked as a repeat.
            Outcome::MayHaveStarted { cause, retry_at, is_outage: true, .. } if attempts > 1 => Transition {
                counters: Counters { attempts: attempts - 1, ..counters },
                ..to(Waiting(Some(Retry { failure: FailureReason::EndpointFailing, detail: cause, at: retry_at })))
            },
            Outcome::MayHaveStarted { cause, retry_at, max_attempts, .. } => {
                let (failure, detail) =
                    (FailureReason::AttemptFailed, format!("{cause} (attempt {attempts} of {max_attempts})"));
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
            Outcome::Unanswered { why, detail } => to(Unanswered { why, detail }),
            Outcome::Ended { ending, unsent } => to(Ended { ending, detail: unsent }),
        },

        (Ended { ending: Ending::Answered | Ending::AnsweredByTool | Ending::AlreadyAnswered, .. }, event)
            if event.is_about_reply() =>
        {
            match event {
                Event::DraftDropped(why) => to(Unanswered { why, detail: None }),
                Event::DraftSuperseded => requeue(fresh_round, Some("it goes to the agent again, with the newer mail")),
                Event::OwnerRepliedElsewhere => end(Ending::AnsweredByOwner),
                _ => end(Ending::AlreadyAnswered),
            }
        }
        (Held { hold: Hold::HandedOver, .. }, Event::DraftApproved) => end(Ending::Answered),
        (Unanswered { why: NoAnswer::Automated, .. }, Event::Approved) => return Err(InvalidTransition),
        (Unanswered { .. }, Event::Rejected) => end(Ending::Dismissed),
        (Held { hold: Hold::NotAllowed | Hold::ReplyToNotAllowed, .. }, Event::SenderAllowed) => {
            requeue(counters, Some("the owner allowed its sender"))
        }

        (Held { hold: Hold::RouteGone, .. }, Event::RouteReturned) => requeue(counters, None),
        (Held { hold: Hold::RouteGone, .. }, Event::Rerouted) => end(Ending::Rerouted),
        (Held { hold: Hold::RouteGone, .. }, Event::Approved) => return Err(InvalidTransition),
        (Held { lifts_at: Some(_), .. }, Event::CapLifted) => requeue(counters, None),
        (Held { hold, .. }, Event::ThreadResumed) if hold.is_of_thread() => requeue(fresh_round, None),
        (Held { .. } | Parked { .. } | Unanswered { .. }, Event::Approved) => {
            requeue(Counters { is_approved: true, ..fresh_round }, Some("approved by the owner"))
        }
        (Held { .. } | Parked { .. } | Unanswered { .. } | Ended { .. }, Event::Replayed) => {
            requeue(fresh_round, Some("replayed by the owner"))
        }
        (Held { hold: Hold::Flagged, .. }, Event::Unflagged) => requeue(counters, Some("it is no longer flagged")),
        (Ended { ending: Ending::Trashed, .. }, Event::Restored) => requeue(fresh_round, None),

        (Ended { .. }, _) => return Err(InvalidTransition),
        (_, Event::ToolReplied) => end(Ending::AnsweredByTool),
        (_, Event::OwnerReplied) => end(Ending::AlreadyAnswered),
        (_, Event::OwnerRepliedElsewhere) => end(Ending::AnsweredByOwner),
        (_, Event::Rejected) => end(Ending::Rejected),
        _ => return Err(InvalidTransition),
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
    /// An answer is under review.
    Drafted,
    Unanswered,
    Answered,
    Declined,
    Delivered,
}

impl State {
    /// `Answered` here means only that a reply was written. Whether it went out is in the state of that send.
    pub fn status(&self) -> Status {
        use Ending::*;
        match self {
            State::Waiting(_) | State::Running { .. } => Status::Waiting,
            State::Held { .. } => Status::Held,
            State::Parked { .. } => Status::Parked,
            State::Unanswered { .. } => Status::Unanswered,
            State::Ended { ending: Answered | AlreadyAnswered | AnsweredByTool | AnsweredByOwner, .. } => {
                Status::Answered
            }
            State::Ended { ending: Delivered | Observed | Automated | Awaited, .. } => Status::Delivered,
            State::Ended {
                ending:
                    OwnMail | Duplicate | Bounce | Trashed | Silent | Rejected | Dismissed | Cancelled | Stop | OwnersReply
                    | Rerouted,
                ..
            } => Status::Declined,
        }
    }

    /// The reason for this state, with any detail; `None` if the status needs no explanation.
    pub fn reason(&self) -> Option<(&dyn Reason, Option<&str>)> {
        match self {
            State::Waiting(None) | State::Running { .. } => None,
            State::Ended { ending: Ending::Answered | Ending::Delivered, .. } => None,
            State::Waiting(Some(Retry { failure, detail, .. })) => Some((failure, Some(detail))),
            State::Held { hold, detail, .. } => Some((hold, detail.as_deref())),
            State::Parked { failure, detail } => Some((failure, detail.as_deref())),
            State::Unanswered { why, detail } => Some((why, detail.as_deref())),
            State::Ended { ending, detail } => Some((ending, detail.as_deref())),
        }
    }

    pub fn is_open(&self) -> bool {
        !matches!(self, State::Ended { .. })
    }

    pub fn has_tool_reply(&self) -> bool {
        matches!(self, State::Running { has_replied: true, .. })
    }

    pub fn is_running(&self) -> bool {
        matches!(self, State::Running { .. })
    }

    pub fn waits_for_a_person(&self) -> bool {
        matches!(self, State::Held { .. } | State::Parked { .. } | State::Unanswered { .. })
    }

    pub fn is_unanswered(&self) -> bool {
        matches!(self, State::Unanswered { .. })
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
        match (self, self.reason()) {
            // The reply may yet be held or fail, so these do not say "answered".
            (State::Ended { ending, detail }, _) if self.status() == Status::Answered => {
                f.write_str(&ending.explain(detail.as_deref()))
            }
            (_, Some((reason, detail))) => write!(f, "{}: {}", self.status(), reason.explain(detail)),
            (_, None) => self.status().fmt(f),
        }
    }
}
