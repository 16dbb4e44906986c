//! Tells the owner, in the thread, that the agent could not answer their own mail. Nobody else is ever mailed an error.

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
    let (State::Parked { failure, detail }, Some(owner)) = (&delivery.state, message.summary.sender()) else {
        return Ok(false);
    };
    let expects_an_answer = delivery.may_answer() && !message.automated && message.summary.deleted_at.is_none();
    if !config.notify.own_mail || message.trust != Trust::Owner || !expects_an_answer {
        return Ok(false);
    }
    // The messages of one turn fail together, and the newest stands for all.
    let key = format!("{}failure-{:016x}", NewSend::KEY_PREFIX, digest(&[message.summary.id.as_bytes()]));
    if delivery.turn.is_none_or(|newest| newest == message.key) && tx.send_keyed(message.mailbox, &key)?.is_none() {
        let remedy = failure.remedy(&message.summary.id).unwrap_or_default();
        let text = format!(
            "This is restante, not your agent. Your mail got no answer: {}.\n\n\
             The agent may have done part of the work. Write again to try once more. Or, on the machine: {remedy}.\n",
            failure.explain(detail.as_deref())
        );
        tx.queue_send(NewSend { key, ..NewSend::to_owner(message, &owner, text)? })?;
    }
    Ok(true)
}
