//! `replay`, `cancel`, `pause`, `resume`, `forget_sender` and `reload`.

use std::sync::Arc;

use anyhow::{Result, bail};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::{
    config::{Config, Route},
    mail::{
        Address,
        query::{Clause, Term},
    },
    state::{
        delivery::Event,
        reasons::{Ending, Hold, NoAnswer, Reason},
    },
    store::{Db, Delivery, Message, Order, Origin, Selection, Tx},
    time::Time,
    tools::{Call, Effect, Nothing, Tool, ToolError, mail::threads},
};

const REPLAY_BATCH: u32 = 500;

pub(super) fn tools() -> Vec<Tool> {
    vec![
        Tool::new(
            "replay",
            Effect::Approve,
            replay,
            "Give one message, all parked mail, or all mail since a time, to the present routes again. The allow \
             list and the caps still hold, and no message gets a second automatic reply.",
        ),
        Tool::new(
            "cancel",
            Effect::Approve,
            cancel,
            "End the turn that is running in a message's thread, at once. Nothing is mailed.",
        )
        .destructive(),
        Tool::new("pause", Effect::Approve, pause, "Stop forwarding on a route, on all, or in one thread. Mail waits.")
            .idempotent(),
        Tool::new("resume", Effect::Approve, resume, "Undo a pause, or let a capped or handed-over thread go on.")
            .idempotent(),
        Tool::new("forget_sender", Effect::Approve, forget, "Revoke a sender's approval, also in existing threads."),
        Tool::new("reload", Effect::Administer, reload, "Read the config and the keys again.").idempotent(),
    ]
}

#[derive(Serialize, Deserialize)]
pub struct Done {
    pub done: String,
}

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
struct Replay {
    message_id: Option<String>,
    /// Skips history, imported mail and what a person rejected.
    since: Option<Time>,
    /// All mail that was given up after failures.
    #[serde(default)]
    parked: bool,
    /// Only to this route.
    route: Option<String>,
}

#[derive(Serialize, Deserialize)]
pub struct Replayed {
    pub replayed: u32,
}

fn chosen_routes(config: &Config, name: Option<&str>) -> Result<Vec<String>> {
    let names: Vec<_> = config.routes.iter().map(|route| route.name.to_string()).collect();
    match name {
        None if names.is_empty() => {
            bail!(ToolError::new("no_route", "there is no route").remedy("Add one to the config."))
        }
        None => Ok(names),
        Some(name) if config.route(name).is_some() => Ok(vec![name.to_owned()]),
        Some(name) => {
            bail!(ToolError::not_found("route", name).remedy(format!("The routes are: {}.", names.join(", "))))
        }
    }
}

async fn replay(call: Call, input: Replay) -> Result<Replayed> {
    let (scope, config) = (call.scope(None)?, call.config());
    let routes = chosen_routes(&config, input.route.as_deref())?;
    let replayed = match (input.message_id, input.since, input.parked) {
        (None, None, true) => call.store.write(move |tx| replay_parked(tx, &routes)).await?,
        (Some(id), None, false) => {
            call.store.write(move |tx| replay_named(tx, &config, &routes, &scope.message(tx, &id)?)).await?;
            1
        }
        (None, Some(since), false) => replay_since(&call, since, routes).await?,
        _ => bail!(ToolError::invalid("give one of `message_id`, `since` and `parked`")),
    };
    Ok(Replayed { replayed })
}

fn replay_parked(tx: &Tx, routes: &[String]) -> Result<u32> {
    let mut parked = tx.parked_deliveries()?;
    parked.retain(|delivery| routes.contains(&delivery.route));
    let count = u32::try_from(parked.len())?;
    tx.advance_where_possible(parked, Event::Replayed)?;
    Ok(count)
}

fn replay_named(tx: &Tx, config: &Config, routes: &[String], message: &Message) -> Result<()> {
    let id = &message.summary.id;
    let obstacles = [
        (!message.is_inbound(), "it is the mailbox's own mail"),
        (message.origin == Origin::Imported, "imported mail is never forwarded"),
        (!message.has_body, "its body has not been fetched yet"),
        (message.is_private, NoAnswer::Private.meaning()),
    ];
    if let Some((_, why)) = obstacles.iter().find(|(applies, _)| *applies) {
        bail!(ToolError::invalid(format!("{id} cannot be replayed: {why}")));
    }
    if give_to_routes(tx, config, routes, message)? {
        return Ok(());
    }
    let why = if tx.is_answered(message.key)? {
        "it has a reply already, and no message gets a second automatic one"
    } else if tx.deliveries(message.key)?.iter().any(|delivery| delivery.state.is_running()) {
        "the agent is working on it now"
    } else {
        "no route matches it"
    };
    bail!(
        ToolError::new("no_route", format!("{id} was not replayed: {why}")).remedy(format!("See `restante why {id}`."))
    )
}

async fn replay_since(call: &Call, since: Time, routes: Vec<String>) -> Result<u32> {
    let (mut replayed, mut after) = (0, None);
    loop {
        let (scope, config, routes) = (call.scope(None)?, call.config(), routes.clone());
        let batch = call.store.write(move |tx| {
            let clauses = [Term::Inbound, Term::After(since.timestamp())].map(Clause::Term).into();
            let found = tx.find(&Selection::new(scope.ids(tx)?, clauses, Order::Oldest(after), REPLAY_BATCH))?;
            let mut count = 0;
            for message in found.iter().filter(|message| message.origin == Origin::New && message.has_body) {
                if !was_closed_by_owner(tx, message)? {
                    count += u32::from(give_to_routes(tx, &config, &routes, message)?);
                }
            }
            Ok((count, found.last().map(|message| message.key)))
        });
        let (count, last) = batch.await?;
        (replayed, after) = (replayed + count, last);
        if after.is_none() {
            return Ok(replayed);
        }
    }
}

fn was_closed_by_owner(db: &Db, message: &Message) -> Result<bool> {
    use Ending::*;
    let is_owners_doing = |ending| matches!(ending, Rejected | Dismissed | Cancelled | Stop | AnsweredByOwner);
    Ok(db.deliveries(message.key)?.iter().filter_map(|delivery| delivery.state.ending()).any(is_owners_doing))
}

/// Queues the message for each of the `chosen` routes that matches it. Returns whether any of them will get it.
fn give_to_routes(tx: &Tx, config: &Config, chosen: &[String], message: &Message) -> Result<bool> {
    let is_chosen = |name: &str| chosen.iter().any(|chosen| chosen == name);
    let mut is_replayed = false;
    for route in config.routes.iter().filter(|it| is_chosen(it.name.as_str()) && !it.on_request && message.matches(it))
    {
        match tx.delivery(message.key, route.name.as_str())? {
            Some(delivery) if delivery.state.is_running() => continue,
            Some(delivery) if delivery.may_answer() && tx.is_answered(message.key)? => continue,
            Some(delivery) => tx.advance_where_possible([delivery], Event::Replayed)?,
            None => tx.add_delivery(message, route, &config.routes)?,
        }
        is_replayed = true;
    }
    if is_replayed {
        tx.advance_where_possible(tx.deliveries(message.key)?, Event::Rerouted)?;
    }
    Ok(is_replayed)
}

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
struct Cancel {
    /// If this message still waits for its turn, only it is cancelled. A thread's id works too.
    message_id: String,
}

async fn cancel(call: Call, Cancel { message_id: id }: Cancel) -> Result<Done> {
    let scope = call.scope(None)?;
    let write = call.store.write(move |tx| {
        let (thread, named) = match threads::named(tx, &scope, &id)? {
            // At SendHQ, the id of a conversation is that of its first message.
            Some(thread) if tx.key_named(None, &id)?.is_none() => (thread, None),
            _ => scope.message(tx, &id).map(|message| (message.thread, Some(message.key)))?,
        };
        let is_waiting_mail = |it: &Delivery| Some(it.message) == named && it.may_answer() && !it.state.is_running();
        if !tx.cancel_in(thread, is_waiting_mail)? && !tx.cancel_in(thread, |it| it.state.is_running())? {
            bail!(
                ToolError::new("not_running", format!("no turn is running or waiting for {id}"))
                    .remedy("`restante status` lists the running turns.")
            );
        }
        Ok(Done { done: format!("cancelled {id}; what the agent had done by then is not undone") })
    });
    write.await
}

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
struct Target {
    /// All routes if neither this nor `thread` is given.
    route: Option<String>,
    /// A thread's id, or that of any of its messages.
    thread: Option<String>,
}

async fn pause(call: Call, target: Target) -> Result<Done> {
    set_paused(call, target, true).await
}

async fn resume(call: Call, target: Target) -> Result<Done> {
    set_paused(call, target, false).await
}

async fn set_paused(call: Call, target: Target, paused: bool) -> Result<Done> {
    let (scope, config, verb) = (call.scope(None)?, call.config(), if paused { "paused" } else { "resumed" });
    let write = call.store.write(move |tx| {
        let Some(id) = target.thread else {
            let routes = chosen_routes(&config, target.route.as_deref())?;
            routes.iter().try_for_each(|route| tx.pause_route(route, paused))?;
            return Ok(Done { done: format!("{verb} {}", routes.join(", ")) });
        };
        if target.route.is_some() {
            bail!(ToolError::invalid("give `route` or `thread`, not both"));
        }
        let latest = match threads::named(tx, &scope, &id)? {
            Some(thread) => tx.thread(thread, None, 1)?.pop(),
            None => None,
        };
        let message = latest.map_or_else(|| scope.message(tx, &id), Ok)?;
        tx.record(message.key, None, &format!("its thread was {verb} by the owner"))?;
        if paused {
            tx.hold_thread(message.key, Hold::Paused)?
        } else {
            tx.resume_thread(message.key, message.thread)?
        }
        Ok(Done { done: format!("{verb} the thread of {id}") })
    });
    write.await
}

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
struct Forget {
    address: Address,
}

async fn forget(call: Call, Forget { address }: Forget) -> Result<Done> {
    let config = call.config();
    let write = call.store.write(move |tx| {
        if !tx.forget_sender(&address)? {
            bail!(ToolError::not_found("approved sender", address.as_str()).remedy("See `restante status`."));
        }
        let is_owner = tx.mailboxes()?.iter().any(|mailbox| mailbox.owner.as_ref() == Some(&address));
        let still_allows = |route: &&Arc<Route>| route.replies() && route.allows_proven(&address);
        let done = match config.routes.iter().find(still_allows) {
            _ if is_owner => format!("{address} is the owner, who is always allowed"),
            Some(route) => format!("{address} is forgotten, but `allow` of route {} still lets it in", route.name),
            None => format!("{address} is no longer allowed"),
        };
        Ok(Done { done })
    });
    write.await
}

#[derive(Serialize, Deserialize)]
pub struct Reloaded {
    done: String,
    /// The daemon is that of `restante dev`, which ignores the config's accounts.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub is_sandbox: bool,
}

async fn reload(call: Call, _: Nothing) -> Result<Reloaded> {
    call.overrides.send_modify(|_| {});
    call.directory.recheck();
    let is_sandbox = call.overrides.borrow().is_sandbox;
    Ok(Reloaded { done: "the config and the keys are being read again".into(), is_sandbox })
}
