//! `explain_message`: what happened to a message, and what to do about it.

use anyhow::Result;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_with::skip_serializing_none;

use super::pending::remedy_for_send;
use crate::{
    mail::trust::{self, Trust},
    state::{
        delivery::{State, Status},
        reasons::{Failure, Reason, Undelivered},
        send,
    },
    store::{Db, Delivery, Event, Message, Origin, OutboxEntry},
    tools::{
        Call, Effect, Tool,
        scope::Named,
        view::{Excerpt, Listed, Shown},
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
    pub remedy: Option<String>,
}

#[skip_serializing_none]
#[derive(Serialize, Deserialize)]
pub struct SendOutcome {
    pub id: String,
    pub state: send::Status,
    pub message_id: Option<String>,
    pub delivery_status: Option<String>,
    pub code: Option<String>,
    pub detail: Option<String>,
    pub remedy: Option<String>,
}

async fn explain(call: Call, Explain { message_id }: Explain) -> Result<Story> {
    let scope = call.scope(None)?;
    let read = call.store.read(move |db| match scope.find(db, &message_id)? {
        Named::Message(message) => story(db, *message),
        Named::Unsent(send, mailbox) => Ok(Story {
            message: Shown::unsent(&send, mailbox.address, Excerpt::default()).listed,
            verdict: "it is the mailbox's own mail, and has not gone out".into(),
            timeline: vec![Event { at: send.created_at, route: None, what: "put in the outbox".into() }],
            deliveries: Vec::new(),
            sends: vec![send_outcome(db, *send)?],
        }),
    });
    read.await
}

fn story(db: &Db, message: Message) -> Result<Story> {
    let began = match message.origin {
        Origin::Imported => "written; it was imported, so it is never forwarded",
        _ if !message.is_inbound() => "sent",
        Origin::History => "reached the provider; it had been read before the first listing, so it is not forwarded",
        Origin::New => "reached the provider",
    };
    let event = |at, what: &str| Event { at, route: None, what: what.to_owned() };
    let mut timeline = vec![event(message.summary.created_at, began)];
    timeline.extend(message.arrival.map(|at| event(at, "mirrored")));
    timeline.extend(db.events(message.key)?);
    // The first event is by the provider's clock, so it is not sorted with the others.
    timeline[1..].sort_by_key(|event| event.at);

    let deliveries = outcomes(db, &message)?;
    let sends = db.send_named(Some(message.mailbox), &message.summary.id)?.into_iter().chain(db.replies(message.key)?);
    let sends = sends.map(|send| send_outcome(db, send)).collect::<Result<_>>()?;
    Ok(Story { verdict: verdict(db, &message)?, message: message.into(), timeline, deliveries, sends })
}

fn outcomes(db: &Db, message: &Message) -> Result<Vec<Outcome>> {
    let (id, paused, deliveries) = (&message.summary.id, db.paused_routes()?, db.deliveries(message.key)?);
    let without_route = |state, reason: Undelivered, detail: Option<&str>| Outcome {
        route: None,
        state,
        reason: Some(reason.code().into()),
        detail: Some(reason.explain(detail)),
        attempts: 0,
        remedy: reason.remedy(id),
    };
    if let Some(problem) = db.fetch_problem(message.key)? {
        return Ok(vec![without_route(Status::Parked, Undelivered::Unfetchable, Some(&problem))]);
    }
    if deliveries.is_empty() && message.origin == Origin::New && message.has_body {
        return Ok(vec![without_route(Status::Declined, Undelivered::NoRoute, None)]);
    }
    let outcome = |Delivery { route, state, counters, .. }| {
        let (detail, remedy) = match (&state, state.reason()) {
            (State::Running { .. }, _) => (Some("the agent has it now".into()), None),
            (State::Waiting(_), _) if paused.contains(&route) => {
                (Some("its route is paused".into()), Some(format!("`restante resume {route}`")))
            }
            (State::Waiting(None), _) => (Some("it is in the queue".into()), None),
            (State::Waiting(Some(retry)), _) if retry.failure == Failure::AttemptFailed => {
                (Some(retry.failure.explain(Some(&retry.detail))), None)
            }
            (_, Some((reason, detail))) => (Some(reason.explain(detail)), reason.remedy(id)),
            (_, None) => (None, None),
        };
        let reason = state.reason().map(|(reason, _)| reason.code().to_owned());
        Outcome { route: Some(route), state: state.status(), reason, detail, attempts: counters.attempts, remedy }
    };
    Ok(deliveries.into_iter().map(outcome).collect())
}

fn verdict(db: &Db, message: &Message) -> Result<String> {
    let verdict = match message.trust {
        _ if message.origin == Origin::Imported => "unverified: no provider vouches for imported mail".to_owned(),
        Trust::Own => "it is the mailbox's own mail".to_owned(),
        _ if !message.has_body => "not known yet: its body is still to be fetched".to_owned(),
        Trust::Owner => "verified: it is from the owner".to_owned(),
        Trust::Verified => "verified: it is from its From address".to_owned(),
        Trust::Unverified => {
            let doubt = trust::prove(&message.summary, &db.evidence(message.key)?, &message.address).err();
            doubt.map_or("unverified".to_owned(), |doubt| format!("unverified: {doubt}"))
        }
    };
    Ok(verdict + if message.automated { "; it is automated" } else { "" })
}

fn send_outcome(db: &Db, send: OutboxEntry) -> Result<SendOutcome> {
    let message_id = send.state.receipt().map(|receipt| receipt.message_id.clone());
    let mirrored = message_id.as_deref().map(|id| db.message_named(Some(send.mailbox), id)).transpose()?.flatten();
    let delivery_status =
        mirrored.map(|message| message.summary.sending).and_then(|s| s.delivery_status.or(s.review_status));
    Ok(SendOutcome {
        state: send.state.status(),
        message_id,
        delivery_status,
        code: send.state.code().map(str::to_owned),
        detail: send.state.detail().map(str::to_owned),
        remedy: remedy_for_send(&send),
        id: send.id,
    })
}
