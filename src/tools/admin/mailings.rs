//! A provider's tools that send mail. They add rows to the outbox like any other send, and never call the provider
//! directly: that way each message has a key, a retry and an outcome of its own.

use anyhow::{Result, bail};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_json::{Map, Value};

use crate::{
    config::one_or_many,
    mail::{Address, Outgoing, Template},
    provider::admin::{self, Mailing},
    store::{OutboxEntry, Tx},
    tools::{
        Call, Effect, Tool, ToolError, Toolset,
        mail::{
            sending::Sent,
            submit::{Repeats, outcome},
        },
    },
};

const MAX_BATCH: usize = 100;
const TEMPLATE_TEST: &str = "send_template_test";

pub(super) fn tool(mailing: &Mailing) -> Tool {
    let tool = match mailing {
        Mailing::Batch => Tool::new(
            "send_batch",
            Effect::Administer,
            batch,
            "Queue up to 100 separate emails, all or none. Each `id` then works as a message id.",
        ),
        Mailing::TemplateTest => {
            Tool::new(TEMPLATE_TEST, Effect::Administer, template_test, "Render a template, and mail the result.")
        }
    };
    tool.in_set(Toolset::Admin)
}

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
struct Batch {
    emails: Vec<Email>,
    /// Repeating a call with the same key sends nothing twice.
    idempotency_key: Option<String>,
}

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
struct Email {
    /// The mailbox, where there are several.
    from: Option<Address>,
    #[serde(deserialize_with = "one_or_many")]
    to: Vec<String>,
    #[serde(default, deserialize_with = "one_or_many")]
    cc: Vec<String>,
    #[serde(default, deserialize_with = "one_or_many")]
    bcc: Vec<String>,
    reply_to: Option<String>,
    #[serde(default)]
    subject: String,
    #[serde(default)]
    text: String,
    html: Option<String>,
    /// In place of subject and text.
    template: Option<KeyedTemplate>,
}

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
struct KeyedTemplate {
    key: String,
    data: Option<Map<String, Value>>,
}

#[derive(Serialize)]
struct Queued {
    data: Vec<Item>,
    count: usize,
    successful: usize,
    failed: usize,
}

#[derive(Serialize)]
struct Item {
    index: usize,
    ok: bool,
    id: String,
}

async fn batch(call: Call, Batch { emails, idempotency_key }: Batch) -> Result<Queued> {
    if !(1..=MAX_BATCH).contains(&emails.len()) {
        bail!(ToolError::invalid(format!("`emails` takes 1 to {MAX_BATCH} emails")));
    }
    let (queuer, key) = (call.clone(), idempotency_key.filter(|key| !key.is_empty()));
    let queue_all = move |tx: &Tx| {
        let queue = |(index, email): (usize, Email)| {
            let Email { from, to, cc, bcc, reply_to, subject, text, html, template } = email;
            let template = template.map(|KeyedTemplate { key, data }| Template { id: None, alias: Some(key), data });
            let reply_to = reply_to.into_iter().collect();
            let mail = Outgoing { to, cc, bcc, reply_to, subject, text, html, template, ..Outgoing::default() };
            let send = queuer.queue_from(tx, from, mail, key.as_ref().map(|key| format!("{key}:{index}")));
            let send = send.map_err(|error| {
                let error = ToolError::from(error);
                ToolError { message: format!("email {index}: {error}"), ..error }
            })?;
            // A repeated call may find that the first one's send has been dropped since.
            Ok(Item { index, id: send.id.clone(), ok: outcome(send, true).is_ok() })
        };
        emails.into_iter().enumerate().map(queue).collect::<Result<Vec<_>>>()
    };
    let data = call.store.write(queue_all).await?;
    let successful = data.iter().filter(|item| item.ok).count();
    Ok(Queued { count: data.len(), successful, failed: data.len() - successful, data })
}

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
struct TemplateTest {
    template_id: String,
    #[serde(deserialize_with = "one_or_many")]
    to: Vec<String>,
    /// The mailbox, where there are several.
    from: Option<Address>,
    #[serde(default)]
    data: Map<String, Value>,
}

#[derive(Deserialize)]
struct Rendered {
    subject: String,
    text: Option<String>,
    html: Option<String>,
}

async fn template_test(call: Call, TemplateTest { template_id, to, from, data }: TemplateTest) -> Result<Sent> {
    let account = call.account_for(TEMPLATE_TEST)?;
    let render =
        admin::operation(account.provider, "render_template").expect("a template test comes with its rendering");
    let arguments = Map::from_iter([("template_id".into(), template_id.into()), ("data".into(), data.into())]);
    let Rendered { subject, text, html } = serde_json::from_value(call.administer(&account, render, arguments).await?)?;
    let text = text.filter(|text| !text.trim().is_empty()).unwrap_or_else(|| "This template has no text part.".into());
    let mail = Outgoing { to, subject, text, html, ..Outgoing::default() };
    call.submit(move |call, tx| call.queue_from(tx, from, mail, None)).await
}

impl Call {
    fn queue_from(&self, tx: &Tx, from: Option<Address>, mail: Outgoing, key: Option<String>) -> Result<OutboxEntry> {
        let scope = self.scope(from)?;
        self.queue(tx, &scope, &scope.one(tx)?, None, mail, Repeats::keyed(key))
    }
}
