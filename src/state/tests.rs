//! The state machines as tables. Each row is a story: events in order, and the state that they must lead to.

use super::{
    delivery::{self, Counters, Outcome},
    reasons::{Ending, FailureReason, Hold, NoAnswer},
    reply::{self, Facts, Path, Verdict},
    send::{self, Effect, Problem, Rejection, Review, Setback, Tries},
};
use crate::{
    mail::{Accepted, Receipt, Stage},
    time::Time,
};

const LATER: Time = Time(1000);

/// The status, reason and counters after `events`; `refused` if one of them is not possible.
fn delivery_after(events: &[delivery::Event]) -> String {
    let (mut state, mut counters) = (delivery::State::Waiting(None), Counters::default());
    for event in events {
        let Ok(next) = delivery::next(&state, counters, event.clone()) else { return "refused".into() };
        (state, counters) = (next.state, next.counters);
    }
    let reason = state.reason().map_or("-", |(reason, _)| reason.code());
    let approved = if counters.is_approved { " approved" } else { "" };
    format!("{} {reason} attempts={} round={}{approved}", state.status(), counters.attempts, counters.round)
}

#[test]
fn deliveries() {
    use delivery::Event::*;
    let hold = |hold, lifts_at| Hold { hold, detail: None, lifts_at };
    let stranger = || hold(self::Hold::NotAllowed, None);
    let down = || TurnEnded(Outcome::NotStarted { cause: "down".into(), retry_at: LATER });
    let failed = |is_outage| {
        TurnEnded(Outcome::MayHaveStarted { cause: "reset".into(), retry_at: LATER, max_attempts: 2, is_outage })
    };
    let (broke, outage) = (|| failed(false), || failed(true));
    let expired = || DraftDropped(NoAnswer::DraftExpired);
    let from_a_form = || TurnEnded(Outcome::Unanswered { why: NoAnswer::Automated, detail: None });
    let ended = |ending| TurnEnded(Outcome::Ended { ending, unsent: None });
    let cut_off = || TurnEnded(Outcome::GaveUp { failure: FailureReason::CutOff, detail: None });
    let stories: &[(&[delivery::Event], &str)] = &[
        (&[TurnBegan, ended(Ending::Answered)], "answered - attempts=1 round=0"),
        (&[TurnBegan, down(), TurnBegan, down()], "waiting endpoint_down attempts=0 round=0"),
        (&[TurnBegan, broke()], "waiting attempt_failed attempts=1 round=0"),
        (&[TurnBegan, broke(), TurnBegan, broke()], "parked attempt_failed attempts=2 round=0"),
        (&[TurnBegan, Interrupted], "waiting attempt_failed attempts=1 round=0"),
        (&[TurnBegan, Interrupted, OutOfAttempts], "parked attempt_failed attempts=1 round=0"),
        (&[TurnBegan, cut_off(), Replayed], "waiting - attempts=0 round=1"),
        (&[TurnBegan, TurnBegan], "refused"),
        (&[TurnBegan, Replayed], "refused"),
        (&[ended(Ending::Answered)], "refused"),
        (&[stranger(), Approved], "waiting - attempts=0 round=0 approved"),
        (&[stranger(), Approved, Approved], "refused"),
        (&[stranger(), Replayed], "waiting - attempts=0 round=0"),
        (&[stranger(), ThreadResumed], "refused"),
        (&[stranger(), CapLifted], "refused"),
        (&[stranger(), TurnBegan], "refused"),
        (&[stranger(), Rejected], "declined rejected attempts=0 round=0"),
        (&[stranger(), Rejected, Approved], "refused"),
        (&[stranger(), OwnerReplied], "answered already_answered attempts=0 round=0"),
        (&[hold(self::Hold::SenderCap, Some(LATER)), CapLifted], "waiting - attempts=0 round=0"),
        (&[TurnBegan, TurnEnded(Outcome::HandedOver), ThreadResumed], "waiting - attempts=0 round=1"),
        (&[RouteRemoved, Approved], "refused"),
        (&[RouteRemoved, RouteReturned], "waiting - attempts=0 round=0"),
        (&[RouteRemoved, Rerouted], "declined rerouted attempts=0 round=0"),
        (&[Skip(Ending::Trashed), Restored], "waiting - attempts=0 round=0"),
        (&[Skip(Ending::Duplicate), Restored], "refused"),
        (&[ToolReplied], "answered answered_by_tool attempts=0 round=0"),
        (&[TurnBegan, ToolReplied, ended(Ending::Silent)], "answered answered_by_tool attempts=1 round=0"),
        (&[TurnBegan, ToolReplied, broke()], "answered answered_by_tool attempts=1 round=0"),
        (&[TurnBegan, ToolReplied, Interrupted], "answered answered_by_tool attempts=1 round=0"),
        (&[TurnBegan, Rejected, ended(Ending::Answered)], "refused"),
        (
            &[TurnBegan, outage(), TurnBegan, outage(), TurnBegan, outage()],
            "waiting endpoint_failing attempts=1 round=0",
        ),
        (&[TurnBegan, ended(Ending::Answered), expired()], "unanswered draft_expired attempts=1 round=0"),
        (&[TurnBegan, ended(Ending::Answered), expired(), Rejected], "declined dismissed attempts=1 round=0"),
        (&[TurnBegan, ended(Ending::Answered), expired(), Approved], "waiting - attempts=0 round=1 approved"),
        (&[TurnBegan, ended(Ending::Answered), DraftSuperseded], "waiting - attempts=0 round=1"),
        (&[TurnBegan, ended(Ending::Silent), DraftSuperseded], "refused"),
        (&[TurnBegan, from_a_form(), Approved], "refused"),
        (&[TurnBegan, from_a_form(), OwnerRepliedElsewhere], "answered answered_by_owner attempts=1 round=0"),
        (&[TurnBegan, TurnEnded(Outcome::HandedOver), DraftApproved], "answered - attempts=1 round=0"),
        (&[TurnBegan, TurnEnded(Outcome::HandedOver), expired()], "refused"),
        (&[TurnBegan, Cancelled], "declined cancelled attempts=1 round=0"),
        (&[TurnBegan, ended(Ending::Answered), Cancelled], "refused"),
        (&[stranger(), SenderAllowed], "waiting - attempts=0 round=0"),
        (&[hold(self::Hold::Unverified, None), SenderAllowed], "refused"),
    ];
    for (events, expected) in stories {
        assert_eq!(delivery_after(events), *expected, "{events:?}");
    }
}

/// The status, the doubt and all effects after `events`; `refused` if one of them is not possible.
fn send_after(mut state: send::State, events: &[send::Event]) -> String {
    let mut effects: Vec<Effect> = Vec::new();
    for event in events {
        let Ok(next) = send::next(&state, event.clone()) else { return "refused".into() };
        state = next.state;
        effects.extend(next.effects);
    }
    let doubt = state.tries().and_then(|tries| tries.doubt).map_or("-", |doubt| doubt.kind.into());
    format!("{} {doubt} {effects:?}", state.status())
}

#[test]
fn sends() {
    use send::Event::{Approved, Expired, NotInSentList, Withdrawn};
    let began = || send::Event::AttemptBegan { at: LATER };
    let accepted = |stage| send::Event::Accepted(Accepted { stage, receipt: Receipt::default() });
    let failure = |setback, spends_key| {
        let problem = Problem { code: "code".into(), message: "message".into() };
        send::Event::AttemptFailed { setback, problem, spends_key, retry_at: LATER }
    };
    let (unclear, refused) = (|| failure(Setback::Unclear, false), || failure(Setback::Refused, true));
    let (approved, edited) = (|| Approved { is_edited: false }, || Approved { is_edited: true });
    let bounced = || send::Event::Undelivered(Problem { code: "bounced".into(), message: String::new() });
    let rejected = || Withdrawn(Rejection::ByOwner);

    let from_the_queue: &[(&[send::Event], &str)] = &[
        (&[began(), accepted(Stage::UnderWay)], "sent - [DropPayload]"),
        (&[began(), accepted(Stage::UnderWay), rejected()], "refused"),
        (&[began(), accepted(Stage::Failed), approved()], "queued - [ChangeKey, ForgetRequest]"),
        (&[began(), accepted(Stage::Failed), rejected()], "rejected - [ChangeKey, ForgetRequest, DropPayload]"),
        (&[began(), accepted(Stage::UnderWay), bounced()], "failed - [DropPayload, ChangeKey]"),
        (&[began(), accepted(Stage::UnderWay), bounced(), bounced()], "refused"),
        (&[began(), accepted(Stage::InReview), send::Event::RejectedAtProvider], "rejected - [DropPayload, ChangeKey]"),
        (&[rejected()], "rejected - [DropPayload]"),
        (&[approved()], "refused"),
        (&[began(), rejected()], "refused"),
        (&[began(), failure(Setback::Transient, false)], "queued - []"),
        (&[began(), refused()], "failed - [ChangeKey, ForgetRequest]"),
        (&[began(), unclear()], "queued earlier_attempt []"),
        (&[unclear()], "queued - []"),
        (&[began(), began(), failure(Setback::Transient, false)], "queued earlier_attempt []"),
        (&[began(), unclear(), began(), refused()], "queued repeat_refused []"),
        (&[began(), unclear(), NotInSentList], "unknown - []"),
        (&[began(), unclear(), NotInSentList, approved()], "queued - []"),
        (&[NotInSentList], "refused"),
        (&[began(), failure(Setback::Blocked, false), began(), failure(Setback::Transient, false)], "parked - []"),
        (&[began(), failure(Setback::Blocked, false), edited()], "queued - [ForgetRequest]"),
        (&[began(), unclear(), began(), failure(Setback::Blocked, true), approved()], "queued earlier_attempt []"),
        (&[began(), unclear(), began(), failure(Setback::Blocked, true), edited()], "refused"),
        (&[began(), failure(Setback::CannotSchedule { send_at: Some(LATER) }, false)], "queued - [ForgetRequest]"),
        (&[began(), failure(Setback::AnsweredElsewhere, false)], "rejected - [DropPayload]"),
    ];
    for (events, expected) in from_the_queue {
        assert_eq!(send_after(send::State::Queued(Tries::default()), events), *expected, "{events:?}");
    }

    let (routine, doubtful) = (Review::routine(""), Review::doubtful(""));
    let from_review: &[(&Review, &[send::Event], &str)] = &[
        (&routine, &[began()], "refused"),
        (&routine, &[approved(), approved()], "refused"),
        (&routine, &[Expired { releases: true }], "queued - []"),
        (&routine, &[Expired { releases: false }], "rejected - [DropPayload]"),
        (&doubtful, &[Expired { releases: true }], "refused"),
        (&Review::handed_over(""), &[Expired { releases: true }], "refused"),
        (&doubtful, &[approved()], "queued - []"),
    ];
    for (review, events, expected) in from_review {
        assert_eq!(send_after(send::State::Review((*review).clone()), events), *expected, "{review:?} {events:?}");
    }
}

#[test]
fn replies() {
    let none = Facts::default();
    let (answered, paused) = (Facts { is_answered: true, ..none }, Facts { is_route_paused: true, ..none });
    let held = |hold| Facts { hold: Some(hold), ..none };
    let doubt = || Some(Review::doubtful("odd"));
    for (path, facts, expected) in [
        (Path::Automatic(None), none, "send"),
        (Path::Automatic(None), answered, "answered"),
        (Path::Automatic(None), paused, "review"),
        (Path::Automatic(None), held(Hold::SenderCap), "review"),
        (Path::Automatic(None), Facts { is_approved: true, ..held(Hold::Paused) }, "send"),
        (Path::Automatic(None), Facts { is_approved: true, ..paused }, "review"),
        (Path::Automatic(Some(Review::routine(""))), held(Hold::HandedOver), "handed_over"),
        (Path::Automatic(doubt()), paused, "doubtful"),
        (Path::Unrouted(None), answered, "send"),
        (Path::Unrouted(None), paused, "review"),
        (Path::Unrouted(None), held(Hold::Paused), "review"),
        (Path::Unrouted(None), held(Hold::ThreadCap), "send"),
        (Path::Approval, paused, "send"),
        (Path::Approval, answered, "answered"),
    ] {
        let verdict = match reply::check(path.clone(), facts) {
            Verdict::Send => "send",
            Verdict::AlreadyAnswered => "answered",
            Verdict::Hold(review) => review.kind.into(),
        };
        assert_eq!(verdict, expected, "{path:?} {facts:?}");
    }
}
