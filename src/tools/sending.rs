//! `send_message`, `reply_to_message` and `forward_message`. Each only adds a row to the outbox, so it works offline.

use std::time::Duration;

use anyhow::{Result, bail};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_json::{Map, Value};
use serde_with::skip_serializing_none;

use super::{Call, Effect, Tool, ToolError, compose::Common, scope::Scope};
use crate::{
    config::{ReplyMode, Review, one_or_many},
    mail::{Address, File, Outgoing, Purpose, Receipt, Template, letter},
    store::{Author, DeliveryState, Mailbox, Message, NewSend, OutboxEntry, Reason, SendState, Topic, Tx},
    time::{DAY, HOUR, Time},
};

/// How long a call waits for the provider's own result.
const MOMENT: Duration = Duration::from_secs(2);
/// A host that loses a call's result repeats the call; the same reply within this time is that repeat.
const REPEAT: Duration = Duration::from_mins(10);
const MAX_KEY_BYTES: usize = 190;

pub(super) fn tools() -> Vec<Tool> {
    vec![
        Tool::new(
            "send_message",
            Effect::Send,
            send,
            "Send new mail; offline, it is queued. Every `status` (accepted, sent, scheduled, pending_review) is \
             success: do not send it again.",
        ),
        Tool::new(
            "reply_to_message",
            Effect::Send,
            reply,
            "Reply in the thread. If the message is being forwarded to you, this replaces the automatic reply.",
        ),
        Tool::new("forward_message", Effect::Send, forward, "Forward a message with its attachments."),
    ]
}

#[skip_serializing_none]
#[derive(Serialize, Deserialize)]
pub struct Sent {
    #[serde(flatten)]
    pub receipt: Receipt,
    /// Works wherever a message id does, before and after the provider has taken the mail.
    pub local_id: String,
    /// The mail is still on this machine.
    pub queued: Option<bool>,
    pub queued_reason: Option<String>,
}

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
struct SendMessage {
    #[serde(deserialize_with = "one_or_many")]
    to: Vec<String>,
    subject: Option<String>,
    text: Option<String>,
    /// A provider template, in place of subject and text.
    template_id: Option<String>,
    template_alias: Option<String>,
    template_data: Option<Map<String, Value>>,
    #[serde(flatten, deserialize_with = "super::named")]
    common: Common,
}

async fn send(call: Call, input: SendMessage) -> Result<Sent> {
    let SendMessage { to, subject, text, template_id: id, template_alias: alias, template_data: data, common } = input;
    let template = (id.is_some() || alias.is_some()).then_some(Template { id, alias, data });
    if template.is_some() && (subject.is_some() || text.is_some()) {
        bail!(ToolError::invalid("a template takes the place of `subject` and `text`"));
    }
    let (scope, key) = (call.scope(common.email.clone())?, common.idempotency_key.clone());
    let (subject, text) = (subject.unwrap_or_default(), text.unwrap_or_default());
    let mut mail = Outgoing { to, subject, text, template, ..Outgoing::default() };
    common.fill(&call, &mut mail).await?;
    call.submit(move |call, tx| call.queue(tx, &scope, &scope.one(tx)?, None, mail, key)).await
}

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
struct Reply {
    message_id: String,
    text: String,
    #[serde(default)]
    reply_all: bool,
    /// Quote the message below the text.
    #[serde(default)]
    quote_history: bool,
    #[serde(flatten, deserialize_with = "super::named")]
    common: Common,
}

async fn reply(call: Call, input: Reply) -> Result<Sent> {
    let (scope, key) = (call.scope(input.common.email.clone())?, input.common.idempotency_key.clone());
    let (finder, id) = (scope.clone(), input.message_id.clone());
    let parent = call.store.read(move |db| finder.message(db, &id)).await?;
    let mut mail = Outgoing::reply(&parent.summary, input.text);
    input.common.fill(&call, &mut mail).await?;
    if input.reply_all {
        mail.add_everyone(&parent.summary, &parent.address);
    }
    if input.quote_history && !mail.text.trim().is_empty() {
        let (_, body) = call.whole_message(&scope, &input.message_id).await?;
        mail.quote(&parent.summary, &tokio::task::spawn_blocking(move || body.letter().clone()).await?);
    }
    call.submit(move |call, tx| call.queue(tx, &scope, &tx.mailbox(parent.mailbox)?, Some(&parent), mail, key)).await
}

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
struct Forward {
    message_id: String,
    #[serde(deserialize_with = "one_or_many")]
    to: Vec<String>,
    /// A note above it.
    text: Option<String>,
    #[serde(flatten, deserialize_with = "super::named")]
    common: Common,
}

async fn forward(call: Call, input: Forward) -> Result<Sent> {
    let (scope, key) = (call.scope(input.common.email.clone())?, input.common.idempotency_key.clone());
    let (finder, id, asker) = (scope.clone(), input.message_id.clone(), call.clone());
    let find =
        call.store.read(move |db| finder.message(db, &id).and_then(|parent| Ok((asker.traits(db, &parent)?, parent))));
    let (traits, parent) = find.await?;
    let mut mail = Outgoing { to: input.to, ..Outgoing::forward(&parent.summary, input.text.unwrap_or_default()) };
    input.common.fill(&call, &mut mail).await?;
    let by_provider = traits.is_some_and(|traits| traits.forwards);
    if !by_provider {
        let (parent, body) = call.whole_message(&scope, &input.message_id).await?;
        let enclose = tokio::task::spawn_blocking(move || {
            let file = |(about, bytes): (letter::Attachment, Vec<u8>)| {
                File::new(about.filename.unwrap_or_else(|| "attachment".into()), about.content_type, &bytes)
            };
            mail.enclose(&parent.summary, body.letter(), letter::contents(&body.raw).into_iter().map(file).collect());
            mail
        });
        mail = enclose.await?;
    }
    let queue = move |call: &Call, tx: &Tx| {
        call.queue(tx, &scope, &tx.mailbox(parent.mailbox)?, by_provider.then_some(&parent), mail, key)
    };
    call.submit(queue).await
}

impl Call {
    /// Queues a send, and returns the provider's result if it comes within a moment.
    pub(super) async fn submit(
        &self,
        queue: impl FnOnce(&Call, &Tx) -> Result<OutboxEntry> + Send + 'static,
    ) -> Result<Sent> {
        let (call, mut news) = (self.clone(), self.store.watch(Topic::Mail));
        let queued =
            self.store.write(move |tx| queue(&call, tx).and_then(|send| Ok((tx.mailbox(send.mailbox)?, send))));
        let (mailbox, mut send) = queued.await?;
        let (number, deadline) = (send.number, tokio::time::Instant::now() + MOMENT);
        let is_online = self.is_online(&mailbox.address);
        while is_online && send.state == SendState::Queued && send.code.is_none() && send.held_until.is_none() {
            if tokio::time::timeout_at(deadline, news.changed()).await.is_err() {
                break;
            }
            // It is queued, so from here on an error would only make the caller send it twice.
            send = self.store.read(move |db| db.send(number)).await.unwrap_or(send);
        }
        outcome(send, is_online)
    }

    pub(super) fn queue(
        &self,
        tx: &Tx,
        scope: &Scope,
        mailbox: &Mailbox,
        parent: Option<&Message>,
        mut mail: Outgoing,
        key: Option<String>,
    ) -> Result<OutboxEntry> {
        scope.check_can_send(mailbox)?;
        if let Some(parent) = parent.filter(|_| matches!(mail.purpose, Purpose::Reply(_)))
            && self.traits(tx, parent)?.is_none()
        {
            // The provider has never seen imported mail.
            mail.purpose = Purpose::New;
        }
        mail.check().map_err(ToolError::invalid)?;
        let key = key.filter(|key| !key.is_empty());
        if let Some(earlier) = repeated(tx, mailbox, parent, &mail, key.as_deref())? {
            return Ok(earlier);
        }
        if parent.is_some_and(|parent| parent.summary.deleted_at.is_some()) {
            bail!(ToolError::new("not_found", "that message is in the trash").remedy("Restore it first."));
        }

        let author = if self.grant.owner { Author::Owner } else { Author::Agent };
        let mut new = NewSend::new(mailbox.id, author, mail);
        (new.parent, new.review) = (parent.map(|parent| parent.key), self.review(tx, mailbox, &new.mail)?);
        new.key = key.clone().unwrap_or(new.key);
        new.caller_key = key;
        match parent.filter(|_| !matches!(new.mail.purpose, Purpose::Forward(_))) {
            Some(parent) => tx.queue_send(self.take_over(tx, parent, new)?),
            None => tx.queue_send(new),
        }
    }

    /// Why a person must see this send first, if they must.
    fn review(&self, tx: &Tx, mailbox: &Mailbox, mail: &Outgoing) -> Result<Option<String>> {
        match self.config().sends.review {
            _ if self.grant.owner => {}
            Review::Never => {}
            Review::Always => return Ok(Some("every send of an agent's is reviewed".into())),
            Review::NewRecipients => {
                for recipient in mail.recipients() {
                    let address = Address::of(recipient)?;
                    let is_ours = address == mailbox.address || mailbox.owner.as_ref() == Some(&address);
                    if !is_ours && !tx.has_written_to(mailbox.id, &address)? {
                        return Ok(Some(format!("{address} is a new recipient")));
                    }
                }
            }
        }
        Ok(None)
    }

    /// A reply closes the message's open deliveries. An agent's takes the automatic reply's key, count and review.
    fn take_over(&self, tx: &Tx, parent: &Message, mut new: NewSend) -> Result<NewSend> {
        let config = self.config();
        let mut open = tx.deliveries(parent.key)?;
        open.retain(|delivery| delivery.state.is_open() && delivery.rank.is_some());
        let is_owed =
            !open.is_empty() || (!parent.has_body && parent.is_inbound() && config.routes.iter().any(|r| r.replies()));
        let reason = if self.grant.owner { Reason::AlreadyAnswered } else { Reason::AnsweredByTool };
        for delivery in &open {
            tx.settle_delivery(parent.key, &delivery.route, DeliveryState::Answered, Some(reason), None, None)?;
        }
        if self.grant.owner || !is_owed || tx.is_answered(parent.key)? {
            return Ok(new);
        }

        let (caps, now, sender) = (config.caps, Time::now(), parent.counted_sender());
        let standing = tx.thread_standing(parent.thread)?;
        let is_capped = standing.hold.is_some()
            || tx.thread_replies_since(parent.thread, standing.resumed_at.unwrap_or_default().max(now - HOUR))?
                >= caps.thread_per_hour
            || tx.nth_reply_at(parent.mailbox, Some(&sender), now - HOUR, caps.sender_per_hour)?.is_some()
            || tx.nth_reply_at(parent.mailbox, None, now - DAY, caps.mailbox_per_day)?.is_some();
        let is_reviewed =
            open.iter().any(|d| config.route(&d.route).is_some_and(|r| r.reply == Some(ReplyMode::Review)));
        if is_reviewed {
            new.review = Some("the route's answers are reviewed".into());
        } else if is_capped && !open.iter().any(|delivery| delivery.approved) {
            new.review = Some("its thread is held, or a cap on automatic replies is reached".into());
        }
        Ok(new.automatic(parent))
    }
}

/// The send that an earlier, identical call queued.
fn repeated(
    tx: &Tx,
    mailbox: &Mailbox,
    parent: Option<&Message>,
    mail: &Outgoing,
    key: Option<&str>,
) -> Result<Option<OutboxEntry>> {
    let mut replies = parent.map(|parent| tx.replies(parent.key)).transpose()?.into_iter().flatten();
    let Some(key) = key else {
        return Ok(
            replies.find(|reply| !reply.is_dropped() && reply.created_at.age() < REPEAT && reply.has_content(mail))
        );
    };
    if key.len() > MAX_KEY_BYTES || !key.chars().all(|c| c.is_ascii_graphic()) || key.starts_with(NewSend::KEY_PREFIX) {
        let rule =
            format!("at most {MAX_KEY_BYTES} visible ASCII characters, not starting with {:?}", NewSend::KEY_PREFIX);
        bail!(ToolError::invalid(format!("`idempotency_key` is {rule}")));
    }
    match tx.send_keyed(mailbox.id, key)?.or_else(|| replies.find(|reply| reply.caller_key.as_deref() == Some(key))) {
        // As at the provider, a refusal frees the key.
        Some(earlier) if earlier.state == SendState::Failed => Ok(None),
        Some(earlier) if !earlier.has_content(mail) => {
            bail!(ToolError::new("idempotency_key_reuse", "this `idempotency_key` was used for other content"))
        }
        earlier => Ok(earlier),
    }
}

pub(super) fn outcome(send: OutboxEntry, is_online: bool) -> Result<Sent> {
    let (status, waiting_for) = match send.state {
        SendState::Failed | SendState::Rejected | SendState::Unknown => {
            let message = format!("{} was not sent: {}", send.id, send.detail.as_deref().unwrap_or("it was rejected"));
            let mut error = ToolError::new(send.code.as_deref().unwrap_or("rejected"), message);
            error.upstream.details = Some(serde_json::json!({"local_id": send.id}));
            bail!(error);
        }
        SendState::Sent => {
            return Ok(Sent {
                receipt: send.receipt.unwrap_or_default(),
                local_id: send.id,
                queued: None,
                queued_reason: None,
            });
        }
        SendState::Review => ("pending_review", "the owner's approval"),
        SendState::Queued if send.held_until.is_some() => ("scheduled", "its time"),
        SendState::Queued if !is_online => ("accepted", "the provider, which cannot be reached"),
        SendState::Queued | SendState::Parked => ("accepted", "the provider"),
    };
    let detail = send.detail.map(|detail| format!(": {detail}")).unwrap_or_default();
    let receipt = Receipt {
        status: status.into(),
        message_id: send.id.clone(),
        scheduled_at: send.mail.send_at,
        ..Receipt::default()
    };
    let queued_reason = Some(format!("it is stored here and waits for {waiting_for}{detail}"));
    Ok(Sent { receipt, local_id: send.id, queued: Some(true), queued_reason })
}
