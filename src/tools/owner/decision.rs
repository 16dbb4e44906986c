//! Applies one decision to one item.

use anyhow::{Result, bail};

use super::pending::{version_of_delivery, version_of_send, version_of_thread};
use crate::{
    mail::trust,
    state::{
        InvalidTransition,
        delivery::{self, Event},
        reasons::{Hold, NoAnswer},
        reply::Verdict,
        send::{Rejection, State},
    },
    store::{Delivery, Key, Message, OutboxEntry, PendingItem, Tx},
    tools::{ToolError, mail::filing::withdraw},
};

#[derive(Clone)]
pub enum Decision {
    /// `text` replaces the text of a held send. `always` allows the sender of held mail from now on.
    Approve {
        text: Option<String>,
        always: bool,
    },
    Reject,
}

impl Decision {
    pub fn approves(&self) -> bool {
        matches!(self, Decision::Approve { .. })
    }
}

pub enum Target {
    Send(i64),
    /// A message's delivery to one route, or else all that is pending about the message.
    Mail {
        key: Key,
        route: Option<String>,
    },
    /// The hold on a message's thread.
    Thread(Key),
}

/// Returns notes for the owner. With `version`, an item that has changed since it was listed is refused.
pub fn apply(tx: &Tx, target: &Target, decision: &Decision, version: Option<&str>) -> Result<Vec<String>> {
    match target {
        Target::Send(number) => decide_send(tx, tx.send(*number)?, decision, version).map(|()| Vec::new()),
        Target::Thread(key) => decide_thread(tx, &tx.message(*key)?, decision).map(|()| Vec::new()),
        Target::Mail { key, route } => decide_mail(tx, &tx.message(*key)?, route.as_deref(), decision, version),
    }
}

fn nothing_pending(id: &str) -> ToolError {
    ToolError::new("message_not_pending", format!("nothing about {id} is pending"))
        .remedy(format!("See `restante why {id}`."))
}

fn changed(id: &str) -> ToolError {
    ToolError::new("message_not_pending", format!("{id} has changed since it was shown"))
        .remedy("Look at it again in `restante pending`.")
}

fn decide_send(tx: &Tx, mut send: OutboxEntry, decision: &Decision, version: Option<&str>) -> Result<()> {
    if matches!(send.state, State::Sent(_) | State::Rejected(_))
        || (decision.approves() && !send.state.waits_for_a_person())
    {
        bail!(nothing_pending(&send.id));
    }
    if version.is_some_and(|version| version != version_of_send(&send)) {
        bail!(changed(&send.id));
    }
    let Decision::Approve { text, .. } = decision else { return withdraw(tx, send, Rejection::ByOwner) };
    if tx.check_approval(&send)? == Verdict::AlreadyAnswered {
        let error = ToolError::new(
            "already_answered",
            format!("the message that {} answers has another reply by now", send.id),
        );
        bail!(
            error
                .remedy(format!("`restante reject {}` dismisses it; `restante reply` sends a further reply.", send.id))
        );
    }
    let mut edited = None;
    if let Some(text) = text {
        let mail = edited.insert(send.mail.clone());
        mail.set_markdown(text.clone());
        mail.check().map_err(ToolError::invalid)?;
    }
    match tx.approve_send(&mut send, edited) {
        Err(error) if error.is::<InvalidTransition>() => {
            bail!(ToolError::invalid("an attempt may have gone out, so it cannot be edited now"))
        }
        result => result,
    }
}

/// Approving mail never approves its answer, which the person may not have seen: someone else may have approved the
/// mail a moment before. An edit does apply to the answer, since all of its text is then the person's own.
fn decide_mail(
    tx: &Tx,
    message: &Message,
    route: Option<&str>,
    decision: &Decision,
    version: Option<&str>,
) -> Result<Vec<String>> {
    let (key, id) = (message.key, &message.summary.id);
    let mut deliveries = tx.deliveries(key)?;
    let is_about_thread = match version {
        Some(version) => tx.pending_thread_hold(key)?.is_some_and(|hold| version == version_of_thread(hold)),
        None => route.is_none() && matches!(tx.pending_about(message)?[..], [PendingItem::Thread(..)]),
    };
    if is_about_thread {
        return decide_thread(tx, message, decision).map(|()| Vec::new());
    }
    deliveries.retain(|it| route.is_none_or(|route| it.route == route));
    deliveries.retain(|it| if decision.approves() { it.state.waits_for_a_person() } else { it.state.is_open() });
    if version.is_some_and(|version| deliveries.iter().all(|it| version != version_of_delivery(it))) && message.has_body
    {
        bail!(changed(id));
    }
    let mut answers = if route.is_none() && version.is_none() { tx.replies(key)? } else { Vec::new() };
    answers.retain(|answer| answer.state.waits_for_a_person());
    let is_unfetchable = tx.fetch_problem(key)?.is_some();

    match decision {
        _ if deliveries.is_empty() && answers.is_empty() && !is_unfetchable => bail!(nothing_pending(id)),
        Decision::Reject => {
            answers.into_iter().try_for_each(|answer| withdraw(tx, answer, Rejection::ByOwner))?;
            if deliveries
                .iter()
                .any(|it| it.state.is_held_for(Hold::HandedOver) || it.state.is_held_for(Hold::ThreadCap))
            {
                tx.dismiss_thread_hold(message.thread)?;
            }
            tx.advance_where_possible(deliveries, Event::Rejected)?;
            if is_unfetchable {
                tx.dismiss_fetch_problem(key)?;
            }
            Ok(Vec::new())
        }
        Decision::Approve { text: Some(_), .. } => match <[_; 1]>::try_from(answers) {
            Ok([answer]) => decide_send(tx, answer, decision, None).map(|()| Vec::new()),
            Err(_) => bail!(
                ToolError::invalid(format!("{id} has no single answer to edit")).remedy("See `restante pending`.")
            ),
        },
        Decision::Approve { .. } if is_unfetchable => tx.want_body(key).map(|()| Vec::new()),
        Decision::Approve { .. } if deliveries.is_empty() => {
            let answer = &answers[0].id;
            let error = ToolError::new(
                "message_not_pending",
                format!("{id} is not held; its answer {answer} waits for review"),
            );
            bail!(
                error.remedy(format!(
                    "Read the answer with `restante show {answer}`, then `restante approve {answer}`."
                ))
            )
        }
        Decision::Approve { always, .. } => approve_deliveries(tx, message, deliveries, *always),
    }
}

fn approve_deliveries(tx: &Tx, message: &Message, deliveries: Vec<Delivery>, always: bool) -> Result<Vec<String>> {
    let id = &message.summary.id;
    if deliveries.iter().all(|it| it.state.is_held_for(Hold::RouteGone)) {
        let error = ToolError::new("no_route", format!("{id} stays held, as its route is gone"));
        bail!(error.remedy(format!("`restante replay {id}` gives it to the present routes.")));
    }
    if deliveries.iter().all(|it| matches!(it.state, delivery::State::Unanswered { why: NoAnswer::Automated, .. })) {
        let error = ToolError::invalid(format!("{id} counts as automated, so the agent's answer would not be mailed"));
        bail!(error.remedy(format!("Set `answer_automated` and replay it, or answer it with `restante reply {id}`.")));
    }
    if message.is_private {
        let error = ToolError::invalid(format!("{id} carries the code of a notice, so no agent may see it"));
        bail!(error.remedy(format!("Answer it with `restante reply {id}`.")));
    }
    let routes: Vec<_> = deliveries.iter().filter(|_| always).map(|delivery| delivery.route.clone()).collect();
    tx.advance_where_possible(deliveries, Event::Approved)?;
    routes.iter().map(|route| allow_always(tx, message, route)).collect()
}

/// Approving gives a held thread back to the agent. Rejecting leaves it held, and no longer lists it.
fn decide_thread(tx: &Tx, message: &Message, decision: &Decision) -> Result<()> {
    match decision {
        Decision::Approve { text: Some(_), .. } => bail!(ToolError::invalid("a held thread has no answer to edit")),
        Decision::Approve { .. } => {
            tx.record(message.key, None, "its thread was resumed by the owner")?;
            tx.resume_thread(message.key, message.thread)
        }
        Decision::Reject => {
            tx.record(message.key, None, "the owner kept its thread from the agent")?;
            tx.dismiss_thread_hold(message.thread)
        }
    }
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
