//! `approve` and `reject`: a person's decision on what is pending.

use std::{collections::HashSet, sync::Arc};

use anyhow::{Result, bail};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::pending::{Item, Kind, STOPPED_SENDS, local_items};
use crate::{
    mail::{
        Address, Pattern,
        markup::markdown_to_html,
        trust::{self},
    },
    provider::Session,
    store::{Db, Delivery, DeliveryState, Message, OutboxEntry, Reason, SendState, Tx},
    time::Time,
    tools::{Call, Effect, Tool, ToolError, mail::filing::withdraw, scope::Named},
};

pub(super) fn tools() -> Vec<Tool> {
    vec![
        Tool::new(
            "approve",
            Effect::Approve,
            approve,
            "Let held mail through to the agent, or let a held send go out.",
        ),
        Tool::new("reject", Effect::Approve, reject, "Close what is pending. The mail stays readable.").destructive(),
    ]
}

#[derive(Clone, Deserialize, JsonSchema)]
struct Choice {
    #[serde(default)]
    ids: Vec<String>,
    /// Everything that is held or parked here. Approving skips failed and unknown sends, which must be named.
    #[serde(default)]
    all: bool,
    /// Everything from this address or @domain.
    #[schemars(with = "Option<String>")]
    from: Option<Pattern>,
}

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
struct Approve {
    #[serde(flatten, deserialize_with = "crate::tools::named")]
    choice: Choice,
    /// Send this text in place of the held one.
    text: Option<String>,
    /// Allow the sender from now on.
    #[serde(default)]
    always: bool,
}

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
struct Reject {
    #[serde(flatten, deserialize_with = "crate::tools::named")]
    choice: Choice,
}

#[derive(Serialize, Deserialize)]
pub struct Decided {
    pub decided: Vec<String>,
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub notes: Vec<String>,
}

#[derive(Clone)]
enum Decision {
    Approve { text: Option<String>, always: bool },
    Reject,
}

async fn approve(call: Call, Approve { choice, text, always }: Approve) -> Result<Decided> {
    if text.is_some() && choice.ids.len() != 1 {
        bail!(ToolError::invalid("an edit is for exactly one id"));
    }
    decide(call, choice, Decision::Approve { text, always }).await
}

async fn reject(call: Call, input: Reject) -> Result<Decided> {
    decide(call, input.choice, Decision::Reject).await
}

/// All that is local is decided in one transaction, so one wrong id changes nothing.
async fn decide(call: Call, choice: Choice, decision: Decision) -> Result<Decided> {
    if choice.ids.is_empty() && !choice.all && choice.from.is_none() {
        bail!(ToolError::invalid("give `ids`, `from` or `all`"));
    }
    let (approves, named) = (matches!(decision, Decision::Approve { .. }), choice.ids.clone());
    let unknown = call.store.read({
        let scope = call.scope(None)?;
        move |db| Ok(named.into_iter().filter(|id| is_the_providers(scope.find(db, id).ok())).collect::<Vec<_>>())
    });
    let mut remote = Vec::new();
    for id in unknown.await? {
        remote.push((provider_holding(&call, &id).await?, id));
    }
    if !remote.is_empty() && matches!(decision, Decision::Approve { text: Some(_), .. }) {
        bail!(ToolError::invalid("mail in the provider's queue is edited there").remedy("Use `approve_review`."));
    }

    let (scope, skipped) = (call.scope(None)?, remote.iter().map(|(_, id)| id.clone()).collect::<Vec<_>>());
    let local = call.store.write(move |tx| {
        let mut outcome = Decided { decided: choice.expand(tx, approves)?, notes: Vec::new() };
        outcome.decided.retain(|id| !skipped.contains(id));
        for id in &outcome.decided {
            match scope.find(tx, id)? {
                Named::Unsent(send, _) => decide_send(tx, *send, &decision)?,
                Named::Message(message) => outcome.notes.extend(decide_message(tx, &message, &decision)?),
            }
        }
        outcome.notes.dedup();
        Ok(outcome)
    });
    let mut outcome = local.await?;
    for (session, id) in remote {
        session.provider.decide(&id, approves).await?;
        call.directory.resync();
        outcome.decided.push(id);
    }
    Ok(outcome)
}

fn is_the_providers(found: Option<Named>) -> bool {
    match found {
        Some(Named::Message(message)) => message.summary.sending.is_in_review(),
        Some(Named::Unsent(..)) => false,
        None => true,
    }
}

async fn provider_holding(call: &Call, id: &str) -> Result<Arc<Session>> {
    for session in call.directory.sessions().into_iter().filter(|session| session.identity.administers) {
        if session.provider.reviews().await?.iter().any(|review| review.summary.id == id) {
            return Ok(session);
        }
    }
    bail!(
        ToolError::not_found("pending item", id)
            .remedy("See `restante pending`; the provider's queue needs an account key.")
    )
}

impl Choice {
    fn expand(self, db: &Db, approves: bool) -> Result<Vec<String>> {
        let mut ids = self.ids;
        if self.all || self.from.is_some() {
            let is_from = |item: &Item| {
                let sender = item.from.as_deref().and_then(|from| Address::of(from).ok());
                self.from.as_ref().is_none_or(|pattern| sender.is_some_and(|sender| pattern.matches(&sender)))
            };
            let is_risky = |item: &Item| {
                approves && (matches!(item.kind, Kind::UnknownSend | Kind::FailedSend) || item.reason == "unfetchable")
            };
            ids.extend(
                local_items(db, u32::MAX)?
                    .into_iter()
                    .filter(|item| is_from(item) && !is_risky(item))
                    .map(|item| item.id),
            );
        }
        let mut seen = HashSet::new();
        ids.retain(|id| seen.insert(id.clone()));
        Ok(ids)
    }
}

fn nothing_pending(id: &str) -> ToolError {
    ToolError::new("message_not_pending", format!("nothing about {id} is pending"))
        .remedy(format!("See `restante why {id}`."))
}

fn decide_send(tx: &Tx, mut send: OutboxEntry, decision: &Decision) -> Result<()> {
    let Decision::Approve { text, .. } = decision else {
        return if send.state == SendState::Rejected {
            bail!(nothing_pending(&send.id))
        } else {
            withdraw(tx, send, "the owner rejected it")
        };
    };
    if !STOPPED_SENDS.contains(&send.state) || send.receipt.is_some() {
        bail!(nothing_pending(&send.id));
    }
    if let Some(text) = text {
        if send.unclear_since.is_some() && send.state != SendState::Unknown {
            bail!(ToolError::invalid("an attempt may have gone out, so it cannot be edited now"));
        }
        (send.mail.html, send.mail.text) = (markdown_to_html(text), text.clone());
        send.mail.check().map_err(ToolError::invalid)?;
        tx.set_send_request(send.number, None)?;
    }
    // A person who approves a send of unknown outcome has chosen to risk a second copy.
    let unclear_since = send.unclear_since.filter(|_| send.state != SendState::Unknown);
    let (state, due_at) = (SendState::Queued, Time::EPOCH);
    tx.save_send(&OutboxEntry {
        state,
        approved: true,
        code: None,
        detail: None,
        failures: 0,
        due_at,
        unclear_since,
        ..send
    })
}

/// A message's id stands for its stopped deliveries, and for its answer under review. Returns a note for the owner.
fn decide_message(tx: &Tx, message: &Message, decision: &Decision) -> Result<Option<String>> {
    let (key, id) = (message.key, &message.summary.id);
    let (mut deliveries, mut answers) = (tx.deliveries(key)?, tx.replies(key)?);
    let rejects = matches!(decision, Decision::Reject);
    deliveries.retain(|delivery| if rejects { delivery.state.is_open() } else { delivery.state.is_stopped() });
    answers.retain(|answer| answer.state == SendState::Review);
    if deliveries.is_empty() && answers.is_empty() {
        bail!(nothing_pending(id));
    }
    if answers.is_empty() && matches!(decision, Decision::Approve { text: Some(_), .. }) {
        bail!(ToolError::invalid(format!("{id} has no answer to edit")).remedy("Approve it without an edit."));
    }
    answers.into_iter().try_for_each(|answer| decide_send(tx, answer, decision))?;
    let mut note = None;
    for Delivery { route, reason, .. } in &deliveries {
        match decision {
            Decision::Reject => {
                tx.settle_delivery(key, route, DeliveryState::Declined, Some(Reason::Rejected), None, None)?
            }
            Decision::Approve { .. } if route.is_empty() => tx.want_body(key)?,
            Decision::Approve { .. } if *reason == Some(Reason::RouteGone) => {
                note = Some(format!(
                    "{id} stays held, as its route is gone; `restante replay {id}` gives it to the present ones"
                ));
            }
            Decision::Approve { always, .. } => {
                tx.reopen_delivery(key, route, true)?;
                note = if *always { Some(allow_always(tx, message, route)?) } else { note };
            }
        }
    }
    Ok(note)
}

fn allow_always(tx: &Tx, message: &Message, route: &str) -> Result<String> {
    let evidence = tx.evidence(message.key)?;
    let proof = trust::prove(&message.summary, &evidence, &message.address);
    let Some(sender) = message.summary.sender().filter(|_| !evidence.shared_sender) else {
        return Ok(format!("its sender cannot be allowed: {}", proof.err().unwrap_or(trust::Doubt::SharedRelay)));
    };
    tx.always_allow(&sender, route)?;
    Ok(match proof {
        Ok(_) => format!("{sender} is allowed from now on"),
        Err(doubt) => format!(
            "{sender} is allowed, but this mail cannot be verified, and mail like it will still be held: {doubt}"
        ),
    })
}
