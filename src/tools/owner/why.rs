//! `explain_message`: what happened to a message, and what to do about it.

use std::sync::Arc;

use anyhow::Result;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_with::skip_serializing_none;

use super::pending::remedy_for_send;
use crate::{
    config::Config,
    health::{Code, Condition},
    mail::trust::{self, Trust},
    state::{
        delivery::{Retry, State, Status},
        reasons::{Ending, FailureReason, Reason, Undelivered},
        send::{self, Rejection},
    },
    store::{Db, Delivery, Event, Message, Origin, OutboxEntry},
    time::Time,
    tools::{
        Call, Effect, Tool,
        scope::Named,
        view::{Enclosure, Listed},
    },
};

pub(super) fn tools() -> Vec<Tool> {
    let description = "A message's story: arrival, verdict, routes, attempts, outcome, and what to do about it.";
    vec![Tool::new("explain_message", Effect::Approve, explain, description).read_only().showing_mail()]
}

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
struct Explain {
    message_id: String,
}

#[derive(Serialize, Deserialize)]
pub struct Story {
    pub message: Listed,
    pub verdict: String,
    pub timeline: Vec<Event>,
    pub deliveries: Vec<Outcome>,
    pub sends: Vec<SendOutcome>,
}

#[skip_serializing_none]
#[derive(Serialize, Deserialize)]
pub struct Outcome {
    pub route: Option<String>,
    pub state: Status,
    pub reason: Option<String>,
    pub detail: Option<String>,
    pub attempts: u32,
    /// The agent has the message now.
    pub running: Option<bool>,
    pub remedy: Option<String>,
}

#[skip_serializing_none]
#[derive(Serialize, Deserialize)]
pub struct SendOutcome {
    pub id: String,
    pub state: send::Status,
    /// Set if the provider has taken it, but has not sent it.
    pub schedule: Option<Schedule>,
    pub message_id: Option<String>,
    pub delivery_status: Option<String>,
    pub code: Option<String>,
    pub detail: Option<String>,
    pub remedy: Option<String>,
    /// Everyone who gets it, Cc and Bcc included.
    #[serde(default)]
    pub to: Vec<String>,
    /// The names of its own files.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub attachments: Vec<String>,
    pub encloses: Option<Enclosure>,
}

#[derive(Clone, Copy, Serialize, Deserialize, strum::Display)]
#[serde(rename_all = "snake_case")]
#[strum(serialize_all = "snake_case")]
pub enum Schedule {
    Scheduled,
    Cancelled,
}

impl Schedule {
    /// The schedule of a message that the provider holds back, with an explanation.
    fn of(copy: &Message, now: Time) -> Option<(Schedule, String)> {
        let due = copy.summary.sending.scheduled_at?;
        match copy.summary.deleted_at {
            Some(at) if at < due => Some((Schedule::Cancelled, "it was moved to the trash before its time".into())),
            _ => (now < due)
                .then(|| (Schedule::Scheduled, format!("the provider will send it at {:.0}", due.timestamp()))),
        }
    }
}

async fn explain(call: Call, Explain { message_id }: Explain) -> Result<Story> {
    let (scope, routing) = (call.scope(None)?, Routing { config: call.config(), conditions: call.health.conditions() });
    let read = call.store.read(move |db| match scope.find(db, &message_id)? {
        Named::Message(message) => story(db, *message, &routing),
        Named::Unsent(send, mailbox) => Ok(Story {
            message: Listed::unsent(&send, mailbox.address),
            verdict: "it is the mailbox's own mail, and has not gone out".into(),
            timeline: vec![Event { at: send.created_at, route: None, what: "put in the outbox".into() }],
            deliveries: Vec::new(),
            sends: vec![send_outcome(db, *send)?],
        }),
    });
    read.await
}

/// The routes, and what is wrong with them now.
struct Routing {
    config: Arc<Config>,
    conditions: Vec<Condition>,
}

impl Routing {
    /// The detail and the remedy for mail that waits for this route, if the route's endpoint has a problem.
    fn endpoint_problem(&self, route: &str) -> Option<(String, String)> {
        let target = self.config.route(route)?.target();
        self.conditions.iter().filter(|condition| condition.subject == route).find_map(|condition| {
            let problem = match condition.code {
                Code::EndpointDown => "is down",
                Code::RouteUnusable => "cannot be used",
                Code::EndpointFailing => "is failing",
                Code::EndpointHanging => "may be stuck",
                _ => return None,
            };
            let detail = format!("it is in the queue for {target}, which {problem}: {}", condition.message);
            Some((detail, condition.remedy.clone()))
        })
    }

    /// The detail and the remedy for new mail that no route has got. A mailbox without routes needs no remedy.
    fn lack_of_route(&self, message: &Message) -> (String, Option<String>) {
        let id = &message.summary.id;
        let routes = self.config.routes.iter().filter(|route| !route.on_request && route.covers(&message.address));
        let routes: Vec<_> = routes.collect();
        if routes.is_empty() {
            ("this mailbox has no route, so its mail is kept for the tools and the command line".into(), None)
        } else if routes.iter().any(|route| message.matches(route)) {
            ("no route matched it when it arrived".into(), Some(format!("`restante replay {id}` forwards it now")))
        } else {
            (Undelivered::NoRoute.explain(None), Undelivered::NoRoute.remedy(id))
        }
    }
}

fn story(db: &Db, message: Message, routing: &Routing) -> Result<Story> {
    let began = match message.origin {
        Origin::Imported => "written; it was imported, so it is never forwarded",
        _ if !message.is_inbound() => "taken by the provider",
        Origin::History => "reached the provider; it is history from before the first start, so it is not forwarded",
        Origin::New => "reached the provider",
    };
    let event = |at, what: &str| Event { at, route: None, what: what.to_owned() };
    let mut timeline = vec![event(message.summary.created_at, began)];
    timeline.extend(message.arrival.map(|at| event(at, "mirrored")));
    timeline.extend(db.events(message.key)?);
    // The first event is by the provider's clock, so it is not sorted with the others.
    timeline[1..].sort_by_key(|event| event.at);

    let deliveries = outcomes(db, &message, routing)?;
    let sends = db.send_named(Some(message.mailbox), &message.summary.id)?.into_iter().chain(db.replies(message.key)?);
    let sends = sends.map(|send| send_outcome(db, send)).collect::<Result<_>>()?;
    Ok(Story { verdict: verdict(db, &message)?, message: message.into(), timeline, deliveries, sends })
}

fn outcomes(db: &Db, message: &Message, routing: &Routing) -> Result<Vec<Outcome>> {
    let (id, paused, deliveries) = (&message.summary.id, db.paused_routes()?, db.deliveries(message.key)?);
    let without_route = |state, reason: Undelivered, detail: Option<&str>| Outcome {
        route: None,
        state,
        reason: Some(reason.code().into()),
        detail: Some(reason.explain(detail)),
        attempts: 0,
        running: None,
        remedy: reason.remedy(id),
    };
    if let Some(problem) = db.fetch_problem(message.key)? {
        return Ok(vec![without_route(Status::Parked, Undelivered::Unfetchable, Some(&problem))]);
    }
    if deliveries.is_empty() && message.origin == Origin::New && message.has_body {
        if message.is_private {
            return Ok(vec![without_route(Status::Declined, Undelivered::Private, None)]);
        }
        let (detail, remedy) = routing.lack_of_route(message);
        let outcome = without_route(Status::Declined, Undelivered::NoRoute, None);
        return Ok(vec![Outcome { detail: Some(detail), remedy, ..outcome }]);
    }
    let reply = reply_progress(db, message)?;
    let outcome = |Delivery { route, state, counters, .. }| {
        let problem = routing.endpoint_problem(&route);
        let (detail, remedy) = match (&state, state.reason()) {
            (State::Running { .. }, _) => (Some("the agent has it now".into()), None),
            (State::Waiting(_), _) if paused.contains(&route) => {
                (Some("its route is paused".into()), Some(format!("`restante resume {route}`")))
            }
            (State::Waiting(None | Some(Retry { failure: FailureReason::EndpointDown, .. })), _)
                if problem.is_some() =>
            {
                problem.unzip()
            }
            (State::Waiting(None), _) => (Some("it is in the queue".into()), None),
            (State::Waiting(Some(retry)), _) if retry.failure == FailureReason::AttemptFailed => {
                (Some(retry.failure.explain(Some(&retry.detail))), None)
            }
            (_, Some((reason, detail))) => (Some(reason.explain(detail)), reason.remedy(id)),
            (_, None) => (None, None),
        };
        let reason = state.reason().map(|(reason, _)| reason.code().to_owned());
        let (status, detail) = match (state.status(), &reply) {
            (Status::Answered, Some((status, progress))) if state.ending() != Some(Ending::AnsweredByOwner) => {
                (*status, Some(detail.map_or_else(|| progress.clone(), |detail| format!("{progress}; {detail}"))))
            }
            (status, _) => (status, detail),
        };
        Outcome {
            route: Some(route),
            state: status,
            reason,
            detail,
            attempts: counters.attempts,
            running: state.is_running().then_some(true),
            remedy,
        }
    };
    Ok(deliveries.into_iter().map(outcome).collect())
}

/// How far the message's reply has come; `None` if one has gone out.
fn reply_progress(db: &Db, message: &Message) -> Result<Option<(Status, String)>> {
    let (replies, mut copies) = (db.replies(message.key)?, db.sent_replies(message.key)?);
    for reply in &replies {
        copies.extend(db.sent_copy(reply)?);
    }
    if copies.iter().any(|copy| !copy.summary.has_failed() && !copy.summary.is_in_review()) {
        return Ok(None);
    }
    let Some(reply) = replies.iter().rfind(|reply| !reply.state.is_dropped()).or(replies.last()) else {
        return Ok(None);
    };
    let (status, what) = match reply.state {
        send::State::Sent(_) if copies.iter().any(|copy| copy.summary.is_in_review()) => {
            (Status::Drafted, "waits in the provider's review queue")
        }
        send::State::Sent(_) if copies.is_empty() => return Ok(None),
        send::State::Review(_) => (Status::Drafted, "waits for review"),
        send::State::Queued(_) | send::State::Parked(_) => (Status::Waiting, "has not gone out yet"),
        send::State::Unknown => (Status::Unanswered, "may not have gone out"),
        send::State::Sent(_) | send::State::Failed { .. } => (Status::Unanswered, "did not reach its recipient"),
        send::State::Rejected(Rejection::AnsweredElsewhere) => return Ok(None),
        send::State::Rejected(_) => (Status::Unanswered, "was not sent"),
    };
    Ok(Some((status, format!("its reply {} {what}", reply.id))))
}

fn verdict(db: &Db, message: &Message) -> Result<String> {
    let evidence = db.evidence(message.key)?;
    let grounds = trust::explain(&message.summary, &evidence, &message.address);
    let verdict = match message.trust {
        _ if message.origin == Origin::Imported => "unverified: no provider vouches for imported mail".to_owned(),
        Trust::Own => "it is the mailbox's own mail".to_owned(),
        _ if !message.has_body => "not known yet: its body is still to be fetched".to_owned(),
        Trust::Owner if evidence.finding.is_none() => "verified: it is from the owner".to_owned(),
        Trust::Owner => format!("verified: it is from the owner; {grounds}"),
        Trust::Verified => format!("verified: {grounds}"),
        Trust::Unverified => format!("unverified: {grounds}"),
    };
    Ok(verdict + if message.automated { "; it is automated" } else { "" })
}

fn send_outcome(db: &Db, send: OutboxEntry) -> Result<SendOutcome> {
    let message_id = send.state.receipt().map(|receipt| receipt.message_id.clone());
    let copy = db.sent_copy(&send)?;
    let (schedule, explanation) = copy.as_ref().and_then(|copy| Schedule::of(copy, db.now())).unzip();
    let delivery_status =
        copy.map(|message| message.summary.sending).and_then(|s| s.delivery_status.or(s.review_status));
    Ok(SendOutcome {
        state: send.state.status(),
        schedule,
        message_id,
        delivery_status,
        code: send.state.code().map(str::to_owned),
        detail: send.state.detail().map(str::to_owned).or(explanation),
        remedy: remedy_for_send(&send),
        to: send.mail.recipients().cloned().collect(),
        attachments: send.mail.files.iter().map(|file| file.filename.clone()).collect(),
        encloses: Enclosure::of(db, &send)?,
        id: send.id,
    })
}
