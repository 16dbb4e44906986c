//! `send_message`, `reply_to_message` and `forward_message`. Each only adds a row to the outbox, so it works offline.

use anyhow::{Result, bail};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_json::{Map, Value};
use serde_with::skip_serializing_none;

use super::{compose::Common, submit::Repeats};
use crate::{
    config::one_or_many,
    mail::{File, Outgoing, Receipt, Template, parsed},
    store::Tx,
    tools::{Call, Effect, Tool, ToolError},
};

pub(super) fn tools() -> Vec<Tool> {
    vec![
        Tool::new(
            "send_message",
            Effect::Send,
            send,
            "Send new mail; to answer a message, use reply_to_message. Every `status` (accepted, sent, scheduled, \
             pending_review) is final for you: do not send it again. pending_review means that it goes out only if \
             the owner approves. Use `local_id` in later calls; `message_id` can change.",
        )
        .returning::<Sent>(),
        Tool::new(
            "reply_to_message",
            Effect::Send,
            reply,
            "Answer a message in its thread; `status` is as for send_message. If you were given this message to \
             answer, this is the answer, and your final text is not mailed. A second reply needs `follow_up`.",
        )
        .returning::<Sent>(),
        Tool::new("forward_message", Effect::Send, forward, "Forward a message with its attachments.")
            .returning::<Sent>(),
    ]
}

#[skip_serializing_none]
#[derive(Serialize, Deserialize, JsonSchema)]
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
    /// Plain text or Markdown.
    text: Option<String>,
    /// A provider template, in place of subject and text.
    template_id: Option<String>,
    template_alias: Option<String>,
    template_data: Option<Map<String, Value>>,
    #[serde(flatten, deserialize_with = "crate::tools::named")]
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
    call.submit(move |call, tx| call.queue(tx, &scope, &scope.one(tx)?, None, mail, Repeats::keyed(key))).await
}

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
struct Reply {
    message_id: String,
    /// Plain text or Markdown.
    text: String,
    #[serde(default)]
    reply_all: bool,
    /// Send it although the message has an answer.
    #[serde(default)]
    follow_up: bool,
    /// Quote the message below the text.
    #[serde(default)]
    quote_history: bool,
    #[serde(flatten, deserialize_with = "crate::tools::named")]
    common: Common,
}

async fn reply(call: Call, input: Reply) -> Result<Sent> {
    let (scope, key) = (call.scope(input.common.email.clone())?, input.common.idempotency_key.clone());
    let (finder, id) = (scope.clone(), input.message_id.clone());
    let parent = call.store.read(move |db| finder.message(db, &id)).await?;
    let repeats = Repeats { key, is_follow_up: input.follow_up };
    let mut mail = Outgoing::reply(&parent.summary, input.text);
    input.common.fill(&call, &mut mail).await?;
    if input.reply_all {
        mail.copy_to(parent.summary.others_addressed(&parent.address));
    }
    if input.quote_history && !mail.text.trim().is_empty() {
        let (_, body) = call.whole_message(&scope, &input.message_id).await?;
        mail.quote(&parent.summary, &tokio::task::spawn_blocking(move || body.parsed().clone()).await?);
        call.note_enclosed(parent.key).await?;
    }
    call.submit(move |call, tx| call.queue(tx, &scope, &tx.mailbox(parent.mailbox)?, Some(&parent), mail, repeats))
        .await
}

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
struct Forward {
    message_id: String,
    #[serde(deserialize_with = "one_or_many")]
    to: Vec<String>,
    /// A note above it.
    text: Option<String>,
    #[serde(flatten, deserialize_with = "crate::tools::named")]
    common: Common,
}

async fn forward(call: Call, input: Forward) -> Result<Sent> {
    let (scope, key) = (call.scope(input.common.email.clone())?, input.common.idempotency_key.clone());
    let (finder, id) = (scope.clone(), input.message_id.clone());
    let find = call.read(move |call, db| {
        let parent = finder.message(db, &id)?;
        Ok((call.capabilities(db, &parent)?, parent))
    });
    let (capabilities, parent) = find.await?;
    let mut mail = Outgoing { to: input.to, ..Outgoing::forward(&parent.summary, input.text.unwrap_or_default()) };
    input.common.fill(&call, &mut mail).await?;
    let by_provider = capabilities.is_some_and(|capabilities| capabilities.forwards);
    if !by_provider {
        let (parent, body) = call.whole_message(&scope, &input.message_id).await?;
        let enclose = tokio::task::spawn_blocking(move || {
            let file = |(about, bytes): (parsed::Attachment, Vec<u8>)| {
                File::new(about.filename.unwrap_or_else(|| "attachment".into()), about.content_type, &bytes)
            };
            mail.enclose(&parent.summary, body.parsed(), parsed::contents(&body.raw).into_iter().map(file).collect());
            mail
        });
        mail = enclose.await?;
    }
    call.note_enclosed(parent.key).await?;
    let queue = move |call: &Call, tx: &Tx| {
        call.queue(tx, &scope, &tx.mailbox(parent.mailbox)?, by_provider.then_some(&parent), mail, Repeats::keyed(key))
    };
    call.submit(queue).await
}
