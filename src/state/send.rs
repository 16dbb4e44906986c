//! A send: one mail on its way from the outbox to the provider.

use serde::{Deserialize, Serialize};
use strum::{EnumString, IntoStaticStr};

use super::InvalidTransition;
use crate::{
    mail::{Accepted, Receipt, Stage},
    time::Time,
};

#[derive(Clone, Debug, PartialEq)]
pub enum State {
    /// A person must approve it first.
    Review(Review),
    Queued(Tries),
    /// A quota or the account's standing blocks it. It is tried again now and then.
    Parked(Tries),
    /// An attempt may have gone out, and neither its key nor the sent list can tell.
    Unknown,
    /// It did not reach its recipient. There is a receipt if the provider took it first.
    Failed {
        problem: Problem,
        receipt: Option<Receipt>,
    },
    Sent(Receipt),
    Rejected(Rejection),
}

#[derive(Clone, Debug, PartialEq)]
pub struct Review {
    pub kind: ReviewKind,
    /// Why a person must see it.
    pub why: String,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, EnumString, IntoStaticStr)]
#[strum(serialize_all = "snake_case")]
pub enum ReviewKind {
    /// A setting, a pause or a cap holds it. Nothing is known to be wrong with it.
    #[strum(serialize = "review")]
    Routine,
    /// The text may not be a proper answer. Only an approval by id releases it, never expiry or a bulk approval.
    Doubtful,
    /// The agent wrote this before it handed the thread to a person. Only an approval by id releases it.
    HandedOver,
}

impl Review {
    /// Stands between the reasons in `why`.
    pub const SEPARATOR: &str = "; ";

    /// This review with a further reason. A routine reason gives way to any other; the others are all kept.
    pub fn and(self, further: Review) -> Review {
        match (self.kind, further.kind) {
            (_, ReviewKind::Routine) => self,
            (ReviewKind::Routine, _) => further,
            (earlier, later) => {
                let is_repeat = self.why.contains(&further.why);
                Review {
                    kind: if earlier == ReviewKind::HandedOver { earlier } else { later },
                    why: if is_repeat { self.why } else { [self.why, further.why].join(Review::SEPARATOR) },
                }
            }
        }
    }

    pub fn routine(why: impl Into<String>) -> Review {
        Review { kind: ReviewKind::Routine, why: why.into() }
    }

    pub fn handed_over(why: impl Into<String>) -> Review {
        Review { kind: ReviewKind::HandedOver, why: why.into() }
    }

    pub fn doubtful(why: impl Into<String>) -> Review {
        Review { kind: ReviewKind::Doubtful, why: why.into() }
    }
}

/// How the attempts at a send have gone so far.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Tries {
    pub failures: u32,
    pub last_problem: Option<Problem>,
    pub due_at: Time,
    /// The mail's `send_at`, where the provider cannot schedule it and the outbox waits instead.
    pub held_until: Option<Time>,
    /// `None` while the mail has certainly not gone out.
    pub doubt: Option<MaybeSent>,
}

/// The mail may have gone out, at `since` or later.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct MaybeSent {
    pub since: Time,
    pub kind: MaybeSentBy,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, EnumString, IntoStaticStr)]
#[strum(serialize_all = "snake_case")]
pub enum MaybeSentBy {
    /// Only the attempt that is under way may have sent it, so a refusal of that attempt ends the doubt.
    ThisAttempt,
    /// An earlier attempt may have sent it. A repeat with the same key and bytes will tell.
    EarlierAttempt,
    /// The repeat was refused, which says nothing of the earlier attempt. Only the sent list can tell.
    RepeatRefused,
}

/// An error as the provider named it.
#[derive(Clone, Debug, PartialEq)]
pub struct Problem {
    pub code: String,
    pub message: String,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, EnumString, IntoStaticStr)]
#[strum(serialize_all = "snake_case")]
pub enum Rejection {
    ByOwner,
    Cancelled,
    Expired,
    AnsweredElsewhere,
    /// The send had failed, and a new send took over its idempotency key.
    Replaced,
    /// The sender of the mail that it answers wrote again.
    Superseded,
    /// The owner answered its recipient in the thread.
    OwnerReplied,
    /// The agent wrote this draft when it handed the thread to a person, and that hand-over has ended.
    HandOverEnded,
}

#[derive(Clone, Debug)]
pub enum Event {
    /// A person lets it go, or has it tried again.
    Approved {
        is_edited: bool,
    },
    Withdrawn(Rejection),
    /// It stays under review, for another reason.
    ReviewChanged(Review),
    /// Nobody reviewed it in time. `releases` is true if the config then lets such mail go.
    Expired {
        releases: bool,
    },
    AttemptBegan {
        at: Time,
    },
    Accepted(Accepted),
    /// `spends_key` is true if the provider would answer this key with the same refusal for ever.
    AttemptFailed {
        setback: Setback,
        problem: Problem,
        spends_key: bool,
        retry_at: Time,
    },
    /// The attempt could not be made, for a reason on this machine.
    Postponed {
        until: Time,
    },
    /// The provider took it, and then reported that it did not reach its recipient.
    Undelivered(Problem),
    /// The owner rejected it in the provider's own review queue.
    RejectedAtProvider,
    /// The mailbox's sent mail is fully synced, and this send is not in it.
    NotInSentList,
}

/// What a failed attempt means for the send.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Setback {
    /// The attempt sent nothing, and a later one may succeed.
    Transient,
    Unclear,
    Blocked,
    CannotSchedule {
        send_at: Option<Time>,
    },
    /// Another device has used this automatic reply's key.
    AnsweredElsewhere,
    Refused,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Effect {
    /// The next attempt prepares its request anew.
    ForgetRequest,
    /// The next attempt uses a new idempotency key.
    ChangeKey,
    /// The files and the request are no longer needed.
    DropPayload,
}

#[derive(Debug, PartialEq)]
pub struct Transition {
    pub state: State,
    pub effects: Vec<Effect>,
}

pub fn next(state: &State, event: Event) -> Result<Transition, InvalidTransition> {
    use State::*;
    let to = |state, effects: &[Effect]| Transition { state, effects: effects.into() };
    let reject = |why| to(Rejected(why), &[Effect::DropPayload]);
    let approve = |tries, is_edited| to(Queued(tries), if is_edited { &[Effect::ForgetRequest] } else { &[] });

    Ok(match (state, event) {
        (Review(review), Event::Expired { releases: true }) if review.kind == ReviewKind::Routine => {
            to(Queued(Tries::default()), &[])
        }
        (Review(_), Event::Expired { releases: false }) => reject(Rejection::Expired),
        // A person who approves a send of unknown outcome has chosen to risk a second copy.
        (Review(_) | Unknown | Failed { .. }, Event::Approved { is_edited }) => approve(Tries::default(), is_edited),
        (Parked(Tries { doubt, held_until, .. }), Event::Approved { is_edited }) if !(is_edited && doubt.is_some()) => {
            approve(Tries { doubt: *doubt, held_until: *held_until, ..Tries::default() }, is_edited)
        }
        (Review(_) | Unknown | Failed { .. }, Event::Withdrawn(why)) => reject(why),
        (Review(_), Event::ReviewChanged(review)) => to(Review(review), &[]),
        (Sent(receipt), Event::Undelivered(problem)) => {
            to(Failed { problem, receipt: Some(receipt.clone()) }, &[Effect::ChangeKey])
        }
        (Sent(_), Event::RejectedAtProvider) => to(Rejected(Rejection::ByOwner), &[Effect::ChangeKey]),
        (Failed { .. }, Event::RejectedAtProvider) => reject(Rejection::ByOwner),
        (Queued(tries) | Parked(tries), event) => {
            let retry = |tries| if let Parked(_) = state { Parked(tries) } else { Queued(tries) };
            match event {
                Event::Withdrawn(why) if tries.doubt.is_none() => reject(why),
                Event::NotInSentList if tries.doubt.is_some() => to(Unknown, &[]),
                Event::Postponed { until } => to(retry(Tries { due_at: until, ..tries.clone() }), &[]),
                Event::AttemptBegan { at } => {
                    let first = MaybeSent { since: at, kind: MaybeSentBy::ThisAttempt };
                    let doubt =
                        tries.doubt.map_or(first, |doubt| MaybeSent { kind: MaybeSentBy::EarlierAttempt, ..doubt });
                    to(retry(Tries { doubt: Some(doubt), ..tries.clone() }), &[])
                }
                Event::Accepted(Accepted { stage: Stage::Failed, receipt }) => {
                    let message = "the provider took it, and could not send it".into();
                    let failed = Failed { problem: Problem { code: "failed".into(), message }, receipt: Some(receipt) };
                    to(failed, &[Effect::ChangeKey, Effect::ForgetRequest])
                }
                Event::Accepted(Accepted { receipt, .. }) => to(Sent(receipt), &[Effect::DropPayload]),
                Event::AttemptFailed { setback, problem, spends_key, retry_at } => {
                    let tries = Tries { failures: tries.failures + 1, due_at: retry_at, ..tries.clone() };
                    after_failure(tries, setback, problem, spends_key, retry)
                }
                _ => return Err(InvalidTransition),
            }
        }
        _ => return Err(InvalidTransition),
    })
}

fn after_failure(
    tries: Tries,
    setback: Setback,
    problem: Problem,
    spends_key: bool,
    retry: impl Fn(Tries) -> State,
) -> Transition {
    let earlier = tries.doubt.filter(|doubt| doubt.kind != MaybeSentBy::ThisAttempt);
    // Keep the idempotency key if an earlier attempt may have gone out. A new key could send a second copy.
    let mut effects =
        if spends_key && earlier.is_none() { vec![Effect::ChangeKey, Effect::ForgetRequest] } else { vec![] };
    let with = |doubt| Tries { doubt, last_problem: Some(problem.clone()), ..tries.clone() };
    let state = match (setback, earlier) {
        (Setback::Transient, _) => retry(with(earlier)),
        (Setback::Unclear, _) => {
            retry(with(tries.doubt.map(|doubt| MaybeSent { kind: MaybeSentBy::EarlierAttempt, ..doubt })))
        }
        (Setback::Blocked, _) => State::Parked(with(earlier)),
        (Setback::CannotSchedule { send_at }, _) => {
            effects.push(Effect::ForgetRequest);
            retry(Tries { held_until: send_at, last_problem: None, ..with(earlier) })
        }
        (Setback::AnsweredElsewhere, _) => {
            effects = vec![Effect::DropPayload];
            State::Rejected(Rejection::AnsweredElsewhere)
        }
        (Setback::Refused, Some(doubt)) => retry(with(Some(MaybeSent { kind: MaybeSentBy::RepeatRefused, ..doubt }))),
        (Setback::Refused, None) => State::Failed { problem: problem.clone(), receipt: None },
    };
    Transition { state, effects }
}

/// A send's state in one word, as tool results show it and the mirror stores it.
#[derive(
    Clone,
    Copy,
    Debug,
    PartialEq,
    Eq,
    PartialOrd,
    Ord,
    Serialize,
    Deserialize,
    strum::Display,
    EnumString,
    IntoStaticStr,
    schemars::JsonSchema,
)]
#[serde(rename_all = "snake_case")]
#[strum(serialize_all = "snake_case")]
pub enum Status {
    Queued,
    Review,
    Parked,
    Unknown,
    Failed,
    Sent,
    Rejected,
}

impl State {
    pub fn status(&self) -> Status {
        match self {
            State::Review(_) => Status::Review,
            State::Queued(_) => Status::Queued,
            State::Parked(_) => Status::Parked,
            State::Unknown => Status::Unknown,
            State::Failed { .. } => Status::Failed,
            State::Sent(_) => Status::Sent,
            State::Rejected(_) => Status::Rejected,
        }
    }

    /// A code to branch on, for a send that has run into trouble.
    pub fn code(&self) -> Option<&str> {
        match self {
            State::Queued(tries) | State::Parked(tries) => tries.last_problem.as_ref().map(|it| it.code.as_str()),
            State::Unknown => Some("unknown_outcome"),
            State::Failed { problem, .. } => Some(&problem.code),
            State::Rejected(Rejection::ByOwner | Rejection::Cancelled | Rejection::Replaced) => Some("rejected"),
            State::Rejected(why) => Some(why.into()),
            State::Review(_) | State::Sent(_) => None,
        }
    }

    /// Why the send is in this state, in words.
    pub fn detail(&self) -> Option<&str> {
        Some(match self {
            State::Review(review) => &review.why,
            State::Queued(Tries { last_problem: Some(problem), .. })
            | State::Parked(Tries { last_problem: Some(problem), .. })
            | State::Failed { problem, .. } => &problem.message,
            State::Queued(Tries { held_until: Some(_), .. }) => {
                "the provider cannot schedule mail, so it is kept here until its time"
            }
            State::Unknown => {
                "it may have been sent, but it is not in the provider's sent mail; another try could send it twice"
            }
            State::Rejected(Rejection::ByOwner) => "the owner rejected it",
            State::Rejected(Rejection::Cancelled) => "it was cancelled",
            State::Rejected(Rejection::Expired) => "nobody reviewed it in time",
            State::Rejected(Rejection::AnsweredElsewhere) => "another device has answered it",
            State::Rejected(Rejection::Replaced) => "it had failed, and a new send took its place",
            State::Rejected(Rejection::Superseded) => "it was withdrawn, because its recipient wrote again",
            State::Rejected(Rejection::OwnerReplied) => "it was withdrawn, because its recipient has another answer",
            State::Rejected(Rejection::HandOverEnded) => "it was withdrawn when the hand-over was dealt with",
            State::Queued(_) | State::Parked(_) | State::Sent(_) => return None,
        })
    }

    pub fn tries(&self) -> Option<&Tries> {
        if let State::Queued(tries) | State::Parked(tries) = self { Some(tries) } else { None }
    }

    pub fn receipt(&self) -> Option<&Receipt> {
        match self {
            State::Sent(receipt) => Some(receipt),
            State::Failed { receipt, .. } => receipt.as_ref(),
            _ => None,
        }
    }

    pub fn is_under_review(&self) -> bool {
        matches!(self, State::Review(_))
    }

    pub fn waits_for_a_person(&self) -> bool {
        matches!(self, State::Review(_) | State::Parked(_) | State::Unknown | State::Failed { .. })
    }

    /// Whether the mail has certainly not reached its recipient, and will not without a person.
    pub fn is_dropped(&self) -> bool {
        matches!(self, State::Failed { .. } | State::Rejected(_))
    }
}
