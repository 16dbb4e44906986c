//! What the mailbox's sent mail says about a send whose idempotency key can no longer be relied on.

use std::time::Duration;

use anyhow::Result;

use crate::{
    mail::plain::letters_and_digits,
    mail::{Accepted, Address, Purpose, Receipt, Stage},
    state::send::{MaybeSent, MaybeSentBy, Tries},
    store::{Mailbox, Message, OutboxEntry, Tx},
    time::{HOUR, MINUTE, Time},
};

pub enum Finding {
    /// The idempotency key still prevents a duplicate, or the sent list shows that nothing has gone out.
    SafeToSend,
    /// The sent list is needed, and is still being synced.
    Incomplete,
    WentOut(Accepted),
    AnsweredElsewhere,
    /// An attempt may have gone out, and the sent list lacks it.
    Absent,
    /// An attempt may have gone out, and must not be repeated. Only the provider can say whether its sent mail has it.
    AskProvider,
}

/// Decides whether `send` may be attempted or has already gone out. Also asks for missing sent mail to be fetched soon.
pub fn consult(tx: &Tx, mailbox: &Mailbox, key_window: Option<Duration>, send: &OutboxEntry) -> Result<Finding> {
    let now = tx.now();
    if let Some(&Tries { doubt: Some(MaybeSent { since, kind }), due_at, .. }) = send.state.tries() {
        let Some(key_window) = key_window else { return Ok(Finding::AskProvider) };
        // After the clock has jumped back, the age of the attempt is not known.
        let is_honoured = (now + MINUTE).since(since).is_some_and(|age| age < key_window);
        if is_honoured && kind != MaybeSentBy::RepeatRefused {
            return Ok(Finding::SafeToSend);
        }
        let last_attempt = Some(since.max(due_at)).filter(|&at| at <= now).unwrap_or_default();
        return look_for(tx, mailbox, send, since.min(now) - HOUR, last_attempt);
    }
    // Another device may have answered so long ago that the provider has forgotten the reply's key.
    let parent = send.parent.filter(|_| send.is_automatic).map(|key| tx.message(key)).transpose()?;
    let Some(parent) = parent.filter(|parent| parent.summary.created_at + key_window.unwrap_or_default() <= now) else {
        return Ok(Finding::SafeToSend);
    };
    Ok(if !tx.request_sent_list(mailbox, parent.summary.created_at, Time::EPOCH)? {
        Finding::Incomplete
    } else if tx.sent_replies(parent.key)?.iter().all(|reply| reply.summary.has_failed()) {
        Finding::SafeToSend
    } else {
        Finding::AnsweredElsewhere
    })
}

fn look_for(tx: &Tx, mailbox: &Mailbox, send: &OutboxEntry, since: Time, listed_after: Time) -> Result<Finding> {
    if !tx.request_sent_list(mailbox, since, listed_after)? {
        return Ok(Finding::Incomplete);
    }
    for sent in tx.sent_since(mailbox.id, since)? {
        // A provider may list an attempt that it refused.
        let Some(stage) = sent.summary.stage.filter(|&stage| stage != Stage::Failed) else { continue };
        if is_same_mail(tx, send, &sent)? && tx.send_named(Some(mailbox.id), &sent.summary.id)?.is_none() {
            let receipt = Receipt { status: "accepted".into(), message_id: sent.summary.id, ..Receipt::default() };
            return Ok(Finding::WentOut(Accepted { stage, receipt }));
        }
    }
    Ok(Finding::Absent)
}

fn is_same_mail(tx: &Tx, send: &OutboxEntry, sent: &Message) -> Result<bool> {
    let mail = &send.mail;
    let reaches = |recipient: &String| Address::of(recipient).is_ok_and(|to| to.is_among(sent.summary.recipients()));
    let has_subject =
        mail.purpose != Purpose::New || mail.template.is_some() || mail.subject.trim() == sent.summary.subject;
    if !mail.to.iter().all(reaches) || !has_subject {
        return Ok(false);
    }
    if let (Purpose::Reply(id), Some(parent)) = (&mail.purpose, send.parent) {
        // The headers of a follow-up may name our own reply, and not the inbound parent.
        let parent = tx.message_named(Some(send.mailbox), id)?.map_or(parent, |named| named.key);
        let answers_parent = tx.sent_replies(parent)?.iter().any(|reply| reply.key == sent.key);
        // Any reply to the parent counts as the automatic one. A reply to another message never matches.
        if sent.is_reply && (send.is_automatic || !answers_parent) {
            return Ok(answers_parent);
        }
    }
    // Line breaks and Markdown change on the way, and a forward has more text after ours.
    let text = tx.body(sent.key)?.map(|body| letters_and_digits(body.parsed().text.whole()));
    Ok(text.is_some_and(|text| text.starts_with(&letters_and_digits(&mail.text))))
}
