//! The one check that every reply passes, whether it is a route's answer, a tool call or an approval.

use super::{
    reasons::{Hold, Reason},
    send::{Review, ReviewKind},
};

/// How a reply comes about.
#[derive(Clone, Debug)]
pub enum Path {
    /// The message's one automatic reply: a route's answer, or an agent's tool call that takes its place.
    /// It carries the reason if the route, or a doubt about the answer, calls for review.
    Automatic(Option<Review>),
    /// An agent's tool call that replies to a message that no route answers.
    Unrouted(Option<Review>),
    /// An agent's tool call that adds to a reply.
    FollowUp(Option<Review>),
    /// A person approves an automatic reply that was held.
    Approval,
}

/// What the mirror knows about the message that is answered.
#[derive(Clone, Copy, Debug, Default)]
pub struct Facts {
    /// Another reply has gone out or is on its way.
    pub is_answered: bool,
    pub is_route_paused: bool,
    /// Why the thread is held, or which cap is reached.
    pub hold: Option<Hold>,
    /// The owner let the message through, which lifts holds and caps for its automatic reply.
    pub is_approved: bool,
}

#[derive(Debug, PartialEq)]
pub enum Verdict {
    Send,
    Hold(Review),
    AlreadyAnswered,
}

pub fn check(path: Path, facts: Facts) -> Verdict {
    let hold = facts.hold.filter(|_| !facts.is_approved);
    let (review, hold) = match path {
        Path::Automatic(_) | Path::Approval if facts.is_answered => return Verdict::AlreadyAnswered,
        Path::Approval => return Verdict::Send,
        Path::Automatic(review) => (review, hold),
        Path::FollowUp(review) => (review, facts.hold),
        Path::Unrouted(review) => (review, hold.filter(|&hold| hold == Hold::Paused)),
    };
    if hold == Some(Hold::HandedOver) && review.as_ref().is_none_or(|review| review.kind == ReviewKind::Routine) {
        return Verdict::Hold(Review::handed_over(Hold::HandedOver.meaning()));
    }
    let pause = facts.is_route_paused.then(|| Review::routine("it was written while its route was paused"));
    review.or(pause).or(hold.map(|hold| Review::routine(hold.meaning()))).map_or(Verdict::Send, Verdict::Hold)
}
