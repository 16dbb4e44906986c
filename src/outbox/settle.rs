//! What the sent list has to say about a send, once its idempotency key can no longer be relied on.

use anyhow::Result;

use crate::{
    mail::{Address, Purpose, Receipt},
    provider::Capabilities,
    store::{Mailbox, Message, OutboxEntry, SendState, Tx},
    time::{HOUR, MINUTE, Time},
};

/// The code of a send whose repeat was refused while an earlier attempt may have gone out.
pub const IN_DOUBT: &str = "in_doubt";

pub enum Verdict {
    Send,
    /// The sent list is not synced yet.
    Syncing,
    Settled,
}

pub fn before_sending(tx: &Tx, mailbox: &Mailbox, capabilities: &Capabilities, send: &OutboxEntry) -> Result<Verdict> {
    let now = Time::now();
    if let Some(since) = send.unclear_since {
        // After the clock has jumped back, the age of the attempt is not known.
        let is_honoured = (now + MINUTE).since(since).is_some_and(|age| age < capabilities.key_window);
        if is_honoured && send.code.as_deref() != Some(IN_DOUBT) {
            return Ok(Verdict::Send);
        }
        let last_attempt = Some(since.max(send.due_at)).filter(|&at| at <= now).unwrap_or_default();
        return settle(tx, mailbox, send.clone(), since.min(now) - HOUR, last_attempt);
    }
    let parent = send.parent.filter(|_| send.is_automatic).map(|key| tx.message(key)).transpose()?;
    let Some(parent) = parent.filter(|parent| parent.summary.created_at.age() >= capabilities.key_window) else {
        return Ok(Verdict::Send);
    };
    if !tx.has_sent_list(mailbox, parent.summary.created_at, Time::EPOCH)? {
        return Ok(Verdict::Syncing);
    }
    if tx.sent_replies(parent.key)?.iter().all(|reply| reply.summary.sending.has_failed()) {
        return Ok(Verdict::Send);
    }
    let mut send = send.clone();
    mark_answered_elsewhere(&mut send);
    tx.save_send(&send).map(|()| Verdict::Settled)
}

fn settle(tx: &Tx, mailbox: &Mailbox, mut send: OutboxEntry, since: Time, listed_after: Time) -> Result<Verdict> {
    if !tx.has_sent_list(mailbox, since, listed_after)? {
        return Ok(Verdict::Syncing);
    }
    for candidate in tx.sent_since(mailbox.id, since)? {
        // A provider may list an attempt that it refused.
        let went_out = candidate.summary.sending.delivery_status.as_deref() != Some("failed");
        if went_out && is_same(tx, &send, &candidate)? && tx.send_named(&candidate.summary.id)?.is_none() {
            let receipt = Receipt { status: "accepted".into(), message_id: candidate.summary.id, ..Receipt::default() };
            return mark_sent(tx, mailbox, send, receipt).map(|()| Verdict::Settled);
        }
    }
    tracing::warn!(id = send.id, "the outcome of a send is unknown; see `restante pending`");
    (send.state, send.code) = (SendState::Unknown, Some("unknown_outcome".into()));
    send.detail =
        Some("an attempt may have gone out, its key is no longer honoured, and the sent list lacks it".into());
    tx.save_send(&send).map(|()| Verdict::Settled)
}

fn is_same(tx: &Tx, send: &OutboxEntry, sent: &Message) -> Result<bool> {
    let mail = &send.mail;
    let reaches = |recipient: &String| Address::of(recipient).is_ok_and(|to| to.is_among(sent.summary.recipients()));
    let has_subject =
        mail.purpose != Purpose::New || mail.template.is_some() || mail.subject.trim() == sent.summary.subject;
    if !mail.to.iter().all(reaches) || !has_subject {
        return Ok(false);
    }
    if let (Purpose::Reply(_), Some(parent)) = (&mail.purpose, send.parent) {
        let is_reply = tx.sent_replies(parent)?.iter().any(|reply| reply.key == sent.key);
        // Any reply will do for an automatic one; a reply to another message never does.
        if sent.is_reply && (send.is_automatic || !is_reply) {
            return Ok(is_reply);
        }
    }
    // Line breaks and Markdown do not survive the trip, and a forward has more after it.
    let letters = |text: &str| text.chars().filter(|c| c.is_alphanumeric()).collect::<String>();
    let text = tx.body(sent.key)?.map(|body| letters(body.parsed().text.whole()));
    Ok(text.is_some_and(|text| text.starts_with(&letters(&mail.text))))
}

pub fn mark_sent(tx: &Tx, mailbox: &Mailbox, mut send: OutboxEntry, receipt: Receipt) -> Result<()> {
    let has_failed = receipt.status == "failed";
    send.state = if has_failed { SendState::Failed } else { SendState::Sent };
    send.code = has_failed.then(|| "failed".into());
    send.detail = has_failed.then(|| "the provider took it, and could not send it".into());
    (send.unclear_since, send.receipt) = (None, Some(receipt));
    tx.save_send(&send)?;
    tx.mirror_send(mailbox, &send)
}

pub fn mark_answered_elsewhere(send: &mut OutboxEntry) {
    (send.state, send.unclear_since) = (SendState::Rejected, None);
    (send.code, send.detail) = (Some("answered_elsewhere".into()), Some("another device has answered it".into()));
}
