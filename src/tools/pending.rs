//! What waits for a person, and their decision on it.

use std::time::Duration;

use anyhow::{Result, bail};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_with::skip_serializing_none;

use super::{Call, Effect, Tool, ToolError, error::remedy_for, filing::withdraw, scope::Named};
use crate::{
    mail::{
        Address, Pattern, Purpose, Summary, Template,
        markup::markdown_to_html,
        trust::{self, Trust},
    },
    store::{Author, Db, Delivery, DeliveryState, Message, OutboxEntry, Reason, SendState, Tx},
    time::Time,
};

/// The provider's queue is extra, and a dead link must not hold up the rest.
const PROVIDER_WAIT: Duration = Duration::from_secs(5);
const DEFAULT_LIMIT: u32 = 500;
const STOPPED_SENDS: [SendState; 4] = [SendState::Review, SendState::Parked, SendState::Unknown, SendState::Failed];

pub(super) fn tools() -> Vec<Tool> {
    vec![
        Tool::new(
            "list_pending",
            Effect::Approve,
            list,
            "What waits for a person: held mail, parked deliveries, sends under review, parked, unknown or failed, \
             and the provider's own review queue.",
        )
        .read_only()
        .showing_mail(),
        Tool::new(
            "approve",
            Effect::Approve,
            approve,
            "Let held mail through to the agent, or let a held send go out.",
        ),
        Tool::new("reject", Effect::Approve, reject, "Close what is pending. The mail stays readable.").destructive(),
    ]
}

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize, strum::Display)]
#[serde(rename_all = "snake_case")]
#[strum(serialize_all = "snake_case")]
pub enum Kind {
    HeldMail,
    ParkedDelivery,
    /// An endpoint's answer, under review.
    Answer,
    HeldSend,
    ParkedSend,
    UnknownSend,
    FailedSend,
    ProviderReview,
}

#[skip_serializing_none]
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Item {
    pub id: String,
    pub kind: Kind,
    pub email: String,
    pub created_at: Time,
    pub from: Option<String>,
    pub to: Vec<String>,
    pub subject: String,
    pub trust: Option<Trust>,
    pub route: Option<String>,
    pub reason: String,
    pub detail: String,
    pub remedy: Option<String>,
    /// Of a send: what would go out, its files, and the message that it answers.
    pub text: Option<String>,
    pub html: Option<String>,
    pub attachments: Option<Vec<String>>,
    pub in_reply_to: Option<String>,
    #[serde(flatten)]
    pub extras: Extras,
}

/// The rest of what a send would carry or do.
#[skip_serializing_none]
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct Extras {
    pub reply_to: Option<Vec<String>>,
    pub template: Option<Template>,
    pub send_at: Option<Time>,
    /// The message that the provider would enclose, with its files.
    pub forwards: Option<String>,
}

impl Item {
    fn new(kind: Kind, email: String, summary: Summary, reason: String, detail: String) -> Item {
        let Summary { id, created_at, header_from: from, to, subject, .. } = summary;
        let (trust, route, remedy, text, html, attachments, in_reply_to) = Default::default();
        Item {
            id,
            kind,
            email,
            created_at,
            from,
            to,
            subject,
            trust,
            route,
            reason,
            detail,
            remedy,
            text,
            html,
            attachments,
            in_reply_to,
            extras: Extras::default(),
        }
    }

    fn of_delivery(delivery: Delivery, message: Message) -> Item {
        let kind = if delivery.state == DeliveryState::Held { Kind::HeldMail } else { Kind::ParkedDelivery };
        let reason = delivery.reason.unwrap_or(Reason::AttemptFailed);
        Item {
            trust: Some(message.trust),
            remedy: reason.remedy(&message.summary.id),
            route: Some(delivery.route).filter(|route| !route.is_empty()),
            ..Item::new(
                kind,
                message.address.to_string(),
                message.summary,
                reason.to_string(),
                reason.with(delivery.detail),
            )
        }
    }

    fn of_send(db: &Db, send: OutboxEntry) -> Result<Item> {
        let kind = match (send.state, send.author) {
            (SendState::Review, Author::Route) => Kind::Answer,
            (SendState::Review, _) => Kind::HeldSend,
            (SendState::Parked, _) => Kind::ParkedSend,
            (SendState::Unknown, _) => Kind::UnknownSend,
            _ => Kind::FailedSend,
        };
        let mailbox = db.mailbox(send.mailbox)?.address;
        // Whoever approves it must see everyone who would get it.
        let summary =
            Summary { id: send.id.clone(), to: send.mail.recipients().cloned().collect(), ..send.summary(&mailbox) };
        let remedy = send.code.as_deref().map_or_else(
            || format!("`restante approve {0}`, with --edit to change it, or `restante reject {0}`", send.id),
            |code| remedy_for(code).to_owned(),
        );
        let files: Vec<_> = send.mail.files.into_iter().map(|file| file.filename).collect();
        Ok(Item {
            remedy: Some(remedy),
            text: Some(send.mail.text),
            html: send.mail.html.filter(|_| send.author != Author::Route),
            attachments: Some(files).filter(|files| !files.is_empty()),
            in_reply_to: send.parent.map(|key| db.message(key)).transpose()?.map(|parent| parent.summary.id),
            extras: Extras {
                reply_to: Some(send.mail.reply_to).filter(|addresses| !addresses.is_empty()),
                template: send.mail.template,
                send_at: send.mail.send_at,
                forwards: if let Purpose::Forward(id) = send.mail.purpose { Some(id) } else { None },
            },
            ..Item::new(
                kind,
                mailbox.to_string(),
                summary,
                send.code.unwrap_or("review".into()),
                send.detail.unwrap_or_default(),
            )
        })
    }
}

fn local_items(db: &Db, limit: u32) -> Result<Vec<Item>> {
    let mut items = Vec::new();
    for state in STOPPED_SENDS {
        for send in db.sends(state, 0, limit)? {
            items.push(Item::of_send(db, send)?);
        }
    }
    for delivery in db.stopped_deliveries(limit)? {
        let message = db.message(delivery.message)?;
        items.push(Item::of_delivery(delivery, message));
    }
    Ok(items)
}

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
struct List {
    /// The most of each kind; default 500.
    limit: Option<u32>,
    /// Leave the provider's queue out.
    #[serde(default)]
    local_only: bool,
}

#[derive(Serialize, Deserialize)]
pub struct Pending {
    pub pending: Vec<Item>,
    /// What could not be listed.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub warnings: Vec<String>,
}

async fn list(call: Call, input: List) -> Result<Pending> {
    let limit = input.limit.unwrap_or(DEFAULT_LIMIT);
    let (mut pending, total) = call.store.read(move |db| Ok((local_items(db, limit)?, db.pending_count()?))).await?;
    let mut warnings = Vec::new();
    if total as usize > pending.len() {
        warnings.push(format!("{} more are not shown; raise `limit`", total as usize - pending.len()));
    }
    for session in
        call.directory.sessions().into_iter().filter(|session| session.identity.administers && !input.local_only)
    {
        let Ok(Ok(reviews)) = tokio::time::timeout(PROVIDER_WAIT, session.provider.reviews()).await else {
            warnings
                .push(format!("the provider's review queue for account {} cannot be read now", session.account.name));
            continue;
        };
        let item = |review: crate::provider::Review| {
            Item::new(Kind::ProviderReview, review.mailbox, review.summary, "provider_review".into(), review.reason)
        };
        pending.extend(reviews.into_iter().map(item));
    }
    Ok(Pending { pending, warnings })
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
    #[serde(flatten, deserialize_with = "super::named")]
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
    #[serde(flatten, deserialize_with = "super::named")]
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

async fn provider_holding(call: &Call, id: &str) -> Result<std::sync::Arc<crate::provider::Session>> {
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
        let mut seen = std::collections::HashSet::new();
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
