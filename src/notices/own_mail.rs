//! Tells the owner that the agent could not answer their own mail, or that a command failed on an allowed sender's.
//! Nobody else is ever mailed an error.

use anyhow::Result;

use crate::{
    config::Config,
    mail::trust::Trust,
    state::{delivery::State, reasons::Reason},
    store::{NewSend, PendingItem, Tx, digest},
};

/// Returns whether `waiting` is such mail. The owner hears of each message once, however often it fails.
pub fn report_failure(tx: &Tx, config: &Config, waiting: &PendingItem) -> Result<bool> {
    let PendingItem::Delivery(delivery, message) = waiting else { return Ok(false) };
    let State::Parked { failure, detail } = &delivery.state else { return Ok(false) };
    let expects_an_answer = delivery.may_answer() && !message.automated && message.summary.deleted_at.is_none();
    if !config.notify.own_mail || !expects_an_answer {
        return Ok(false);
    }
    let sender = message.summary.sender();
    // Failures on a public route are left to the digest, so that strangers cannot flood the owner.
    let is_private_command =
        config.route(&delivery.route).is_some_and(|route| route.runs_a_command() && !route.is_public());
    let (owner, whose, retry) = match message.trust {
        Trust::Owner => (
            sender,
            "Your mail".to_owned(),
            "Write again to try once more; the failed mail then stays in `restante pending` until you reject it. Or, on",
        ),
        // A command may have changed the owner's files before it failed.
        _ if is_private_command => {
            let sender = sender.as_ref().map_or("someone", |sender| sender.as_str());
            (
                tx.mailbox(message.mailbox)?.owner,
                format!("Mail from {sender}"),
                "A reply to this mail does not retry it. On",
            )
        }
        _ => return Ok(false),
    };
    let Some(owner) = owner else { return Ok(false) };
    // The messages of one turn fail together, and the newest stands for all.
    let key = format!("{}failure-{:016x}", NewSend::KEY_PREFIX, digest(&[message.summary.id.as_bytes()]));
    if delivery.turn.is_none_or(|newest| newest == message.key) && tx.send_keyed(message.mailbox, &key)?.is_none() {
        let remedy = failure.remedy(&message.summary.id).unwrap_or_default();
        let text = format!(
            "This is restante, not your agent. {whose} got no answer: {}.\n\n\
             The agent may have done part of the work. {retry} the machine: {remedy}.\n",
            failure.explain(detail.as_deref())
        );
        tx.queue_send(NewSend { key, ..NewSend::to_owner(message, &owner, text)? })?;
    }
    Ok(true)
}
