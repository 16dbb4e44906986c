//! `approve` and `reject`: a person's decision on what is pending.

use std::{collections::HashSet, sync::Arc};

use anyhow::{Context, Result, bail};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::decision::{self, Decision, Target};
use crate::{
    mail::{Address, Pattern},
    provider::Session,
    state::{
        delivery,
        reasons::Hold,
        send::{self, Review, ReviewKind, State},
    },
    store::{Db, Message, Page, PendingItem, Tx},
    tools::{Call, Effect, Tool, ToolError, scope::Scope},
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
    /// Everything that is held or parked here. Approving skips the items that need approval by id: failed and unknown
    /// sends, risky sends, doubtful answers, hand-overs, and forged, unreadable or unanswered mail. Rejecting does not.
    #[serde(default)]
    all: bool,
    /// All incoming mail from this address or @domain, but not the drafts that answer it.
    #[schemars(with = "Option<String>")]
    from: Option<Pattern>,
    /// Only in this mailbox.
    email: Option<Address>,
    /// With one id: decide only if the item still has this `version` from `list_pending`.
    version: Option<String>,
}

impl Choice {
    fn is_bulk(&self) -> bool {
        self.all || self.from.is_some()
    }

    fn is_one_id(&self) -> bool {
        self.ids.len() == 1 && !self.is_bulk()
    }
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

#[derive(Default, Serialize, Deserialize)]
pub struct Decided {
    pub decided: Vec<String>,
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub notes: Vec<String>,
}

async fn approve(call: Call, Approve { choice, text, always }: Approve) -> Result<Decided> {
    if text.is_some() && !choice.is_one_id() {
        bail!(ToolError::invalid("an edit is for exactly one id"));
    }
    decide(call, choice, Decision::Approve { text, always }).await
}

async fn reject(call: Call, input: Reject) -> Result<Decided> {
    decide(call, input.choice, Decision::Reject).await
}

/// One wrong id changes nothing. In a bulk decision, an item that cannot be decided is skipped with a note.
async fn decide(call: Call, choice: Choice, decision: Decision) -> Result<Decided> {
    if choice.ids.is_empty() && !choice.is_bulk() {
        bail!(ToolError::invalid("give `ids`, `from` or `all`"));
    }
    if choice.version.is_some() && !choice.is_one_id() {
        bail!(ToolError::invalid("`version` is for exactly one id"));
    }
    let scope = call.scope(choice.email.clone())?;
    let (finder, ids) = (scope.clone(), choice.ids.clone());
    let find = move |db: &Db| {
        let whole = finder.distinct_ids(db, &ids)?.into_iter();
        whole.map(|id| Ok((find(db, &finder, &id)?, id))).collect::<Result<Vec<_>>>()
    };
    let (mut local, mut remote) = (Vec::new(), Vec::new());
    for (target, id) in call.store.read(find).await? {
        match target {
            Some(target) => local.push((target, id)),
            None => remote.push(provider_holding(&call, &id).await?),
        }
    }
    let mut seen = HashSet::new();
    remote.retain(|(_, id)| seen.insert(id.clone()));
    if !remote.is_empty() && matches!(decision, Decision::Approve { text: Some(_), .. }) {
        bail!(ToolError::invalid("mail in the provider's queue is edited there").remedy("Use `approve_review`."));
    }

    let approves = decision.approves();
    let write = call.store.write(move |tx| {
        // List the bulk items first, so that an item created by a decision on an id is not decided unseen.
        let bulk = if choice.is_bulk() { tx.pending(Page::ALL)? } else { Vec::new() };
        let mut outcome = Decided::default();
        for (target, id) in local {
            outcome.notes.extend(decision::apply(tx, &target, &decision, choice.version.as_deref())?);
            outcome.decided.push(id);
        }
        decide_in_bulk(tx, bulk, &scope, choice.from.as_ref(), &decision, &mut outcome)?;
        outcome.notes.dedup();
        Ok(outcome)
    });
    let mut outcome = write.await?;
    for (session, id) in remote {
        if let Err(error) = decide_at_provider(&call, &session, &id, approves).await {
            bail!(naming_decided(error.into(), &id, &outcome.decided));
        }
        outcome.decided.push(id);
    }
    Ok(outcome)
}

async fn decide_at_provider(call: &Call, session: &Session, id: &str, approves: bool) -> Result<()> {
    let queue = session.provider.review_queue().context("the provider has no review queue")?;
    queue.decide(id, approves).await?;
    if !approves {
        let id = id.to_owned();
        call.store.write(move |tx| note_rejection_at_provider(tx, &id)).await?;
    }
    call.directory.resync();
    Ok(())
}

/// Adds to the error about `id` that the call has decided other items, since those decisions stand.
fn naming_decided(error: ToolError, id: &str, decided: &[String]) -> ToolError {
    match decided.len() {
        0 => error,
        count => ToolError { message: format!("stopped at {id}, after {count} decided: {error}"), ..error },
    }
}

/// Closes our own record of a send, which would otherwise show as failed once the provider lists it as rejected.
fn note_rejection_at_provider(tx: &Tx, id: &str) -> Result<()> {
    tx.send_named(None, id)?.map_or(Ok(()), |mut send| tx.advance_send(&mut send, send::Event::RejectedAtProvider))
}

/// What an id names here; `None` if it can only be in the provider's own review queue.
fn find(db: &Db, scope: &Scope, id: &str) -> Result<Option<Target>> {
    let mailboxes = scope.ids(db)?;
    if let Some(send) = db.send_named(None, id)?.filter(|send| mailboxes.contains(&send.mailbox)) {
        let is_at_provider = db.sent_copy(&send)?.is_some_and(|message| message.summary.is_in_review());
        return Ok((!is_at_provider).then_some(Target::Send(send.number)));
    }
    let mut messages = db.messages_named(id)?;
    messages.retain(|message| mailboxes.contains(&message.mailbox) && !message.summary.is_in_review());
    let mut waiting = Vec::new();
    for message in &messages {
        waiting.extend((!db.pending_about(message)?.is_empty()).then_some(message));
    }
    if let [first, second, ..] = waiting[..] {
        let error = ToolError::invalid(format!("{id} is pending in both {} and {}", first.address, second.address));
        bail!(error.remedy("Name the mailbox in `email`, or with --mailbox."));
    }
    Ok(waiting.pop().or(messages.first()).map(|message| Target::Mail { key: message.key, route: None }))
}

/// The account whose review queue has this id or prefix, and the whole id.
async fn provider_holding(call: &Call, id: &str) -> Result<(Arc<Session>, String)> {
    for session in call.directory.sessions().into_iter().filter(|session| session.identity.administers) {
        let Some(queue) = session.provider.review_queue() else { continue };
        let held = queue.reviews().await?.into_iter().map(|review| review.summary.id);
        let named: Vec<_> = held.filter(|whole| !id.is_empty() && whole.starts_with(id)).collect();
        if !named.is_empty() {
            return Ok((session, crate::store::AmbiguousId::check(id, named)?));
        }
    }
    bail!(
        ToolError::not_found("pending item", id)
            .remedy("See `restante pending`; the provider's queue needs an account key.")
    )
}

fn decide_in_bulk(
    tx: &Tx,
    items: Vec<PendingItem>,
    scope: &Scope,
    from: Option<&Pattern>,
    decision: &Decision,
    outcome: &mut Decided,
) -> Result<()> {
    let (mailboxes, named, mut skipped) = (scope.ids(tx)?, outcome.decided.clone(), Vec::new());
    let mut listed = HashSet::new();
    for item in items {
        let of_mail =
            |target, message: &Message| (target, message.mailbox, message.summary.id.clone(), message.summary.sender());
        let (target, mailbox, id, sender) = match &item {
            // `from` picks incoming mail only, even if it covers the mailbox's own address.
            PendingItem::Send(send) => (Target::Send(send.number), send.mailbox, send.id.clone(), None),
            PendingItem::Delivery(delivery, message) => {
                of_mail(Target::Mail { key: message.key, route: Some(delivery.route.clone()) }, message)
            }
            PendingItem::Thread(message, _) => of_mail(Target::Thread(message.key), message),
            PendingItem::Unfetchable(message, _) => of_mail(Target::Mail { key: message.key, route: None }, message),
        };
        let is_from = from.is_none_or(|pattern| sender.is_some_and(|sender| pattern.matches(&sender)));
        if !is_from || !mailboxes.contains(&mailbox) || named.contains(&id) {
            continue;
        }
        if decision.approves() && must_be_named(tx, &item)? {
            skipped.push(item);
            continue;
        }
        match tx.isolated(|| decision::apply(tx, &target, decision, None))? {
            Ok(notes) => {
                outcome.notes.extend(notes);
                outcome.decided.extend(listed.insert((mailbox, id.clone())).then_some(id));
            }
            // An earlier decision of this call may have settled it.
            Err(_) if !is_still_pending(tx, &item)? => {}
            Err(error) => outcome.notes.push(format!("{id} was skipped: {error:#}")),
        }
    }
    // A later decision may have settled an item that was skipped.
    let left: usize = skipped.iter().map(|item| is_still_pending(tx, item).map(usize::from)).sum::<Result<_>>()?;
    if left > 0 {
        let note = format!("{left} left in `restante pending`, where each must be looked at and approved by its id");
        outcome.notes.push(note);
    }
    Ok(())
}

fn is_still_pending(db: &Db, item: &PendingItem) -> Result<bool> {
    Ok(match item {
        PendingItem::Send(send) => db.send(send.number)?.state.waits_for_a_person(),
        PendingItem::Delivery(delivery, message) => {
            db.delivery(message.key, &delivery.route)?.is_some_and(|now| now.state.waits_for_a_person())
        }
        PendingItem::Thread(message, _) => db.pending_thread_hold(message.key)?.is_some(),
        PendingItem::Unfetchable(message, _) => db.fetch_problem(message.key)?.is_some(),
    })
}

/// Whether approving the item unseen could mail a second copy or a wrong answer.
fn must_be_named(db: &Db, item: &PendingItem) -> Result<bool> {
    Ok(match item {
        PendingItem::Send(send) => {
            !matches!(send.state, State::Parked(_) | State::Review(Review { kind: ReviewKind::Routine, .. }))
        }
        PendingItem::Delivery(delivery, message) => {
            let is_doubtful = matches!(
                delivery.state,
                delivery::State::Held { hold: Hold::HandedOver | Hold::Unreadable, .. }
                    | delivery::State::Unanswered { .. }
            );
            // Approved mail passes its thread's hold, whatever the mail itself was held for.
            let is_handed_over = db.thread_standing(message.thread)?.hold == Some(Hold::HandedOver);
            is_doubtful || (delivery.may_answer() && (is_handed_over || db.evidence(message.key)?.is_disowned()))
        }
        PendingItem::Thread(..) | PendingItem::Unfetchable(..) => true,
    })
}
