//! A message's whole story.

use anyhow::Result;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_with::skip_serializing_none;

use crate::{
    mail::trust::{self, Trust},
    store::{Db, Delivery, DeliveryState, Event, Message, Origin, OutboxEntry, Reason, SendState},
    tools::{
        Call, Effect, Tool,
        error::remedy_for,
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
    pub state: DeliveryState,
    pub reason: Option<Reason>,
    pub detail: Option<String>,
    pub attempts: u32,
    pub remedy: Option<String>,
}

#[skip_serializing_none]
#[derive(Serialize, Deserialize)]
pub struct SendOutcome {
    pub id: String,
    pub state: SendState,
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
            timeline: vec![Event { at: send.created_at, route: String::new(), what: "put in the outbox".into() }],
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
        Origin::Owed => "reached the provider",
    };
    let event = |at, what: &str| Event { at, route: String::new(), what: what.to_owned() };
    let mut timeline = vec![event(message.summary.created_at, began)];
    timeline.extend(message.arrival.map(|at| event(at, "mirrored")));
    timeline.extend(db.events(message.key)?);
    // The first is by the provider's clock.
    timeline[1..].sort_by_key(|event| event.at);

    let paused = db.paused_routes()?;
    let outcome = |delivery: Delivery| {
        let (detail, remedy) = match delivery.reason {
            _ if delivery.running => (Some("the agent has it now".into()), None),
            _ if delivery.state == DeliveryState::Waiting && paused.contains(&delivery.route) => {
                (Some("its route is paused".into()), Some(format!("`restante resume {}`", delivery.route)))
            }
            Some(reason) => {
                let goes_on = delivery.state == DeliveryState::Waiting && reason == Reason::AttemptFailed;
                (Some(reason.with(delivery.detail)), reason.remedy(&message.summary.id).filter(|_| !goes_on))
            }
            None if delivery.state == DeliveryState::Waiting => (Some("it waits its turn".into()), None),
            None => (None, None),
        };
        let route = Some(delivery.route).filter(|route| !route.is_empty());
        Outcome { route, state: delivery.state, reason: delivery.reason, detail, attempts: delivery.attempts, remedy }
    };
    let deliveries = db.deliveries(message.key)?.into_iter().map(outcome).collect();
    let sends = db.send_named(&message.summary.id)?.into_iter().chain(db.replies(message.key)?);
    let sends = sends.map(|send| send_outcome(db, send)).collect::<Result<_>>()?;
    Ok(Story { verdict: verdict(db, &message)?, message: message.into(), timeline, deliveries, sends })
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
    let message_id = send.receipt.map(|receipt| receipt.message_id);
    let mirrored = message_id.as_deref().map(|id| db.message_named(Some(send.mailbox), id)).transpose()?.flatten();
    let remedy = match send.state {
        SendState::Review => Some(format!("`restante approve {0}` or `restante reject {0}`", send.id)),
        SendState::Parked | SendState::Unknown | SendState::Failed => {
            send.code.as_deref().map(|code| remedy_for(code).into())
        }
        _ => None,
    };
    let delivery_status =
        mirrored.map(|message| message.summary.sending).and_then(|s| s.delivery_status.or(s.review_status));
    Ok(SendOutcome {
        id: send.id,
        state: send.state,
        message_id,
        delivery_status,
        code: send.code,
        detail: send.detail,
        remedy,
    })
}
