//! `get_message` and `get_attachment`.

use std::{path::PathBuf, time::Duration};

use anyhow::{Result, bail};
use base64::{Engine, prelude::BASE64_STANDARD};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_with::skip_serializing_none;

use crate::{
    mail::{
        Address, Change, SHOWN_CHARS,
        parsed::{self, Attachment},
    },
    store::{Body, Db, Key, Message, Topic},
    tools::{
        Call, Effect, Tool, ToolError,
        scope::{Named, Scope},
        view::{Excerpt, Shown},
    },
};

/// How long a caller waits for a body that has not been fetched yet.
const BODY_WAIT: Duration = Duration::from_secs(10);
const MAX_CHARS: usize = 1_000_000;
const INLINE_BYTES: u64 = 256 << 10;

pub(super) fn tools() -> Vec<Tool> {
    vec![
        Tool::new(
            "get_message",
            Effect::Read,
            get_message,
            "Read one message as a person would see it, without hidden text or quoted history, and mark it read. \
             `trust` says whether its sender is proven.",
        )
        .showing_mail(),
        Tool::new(
            "get_attachment",
            Effect::Read,
            get_attachment,
            "Save an attachment and return its local `path`, or with `inline` its base64 `data` (up to 256 KiB).",
        )
        .showing_mail(),
    ]
}

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
struct GetMessage {
    message_id: String,
    email: Option<Address>,
    /// Where to go on in a long text, from `next_offset`.
    #[serde(default)]
    offset: usize,
    /// Default 20000.
    max_chars: Option<usize>,
    /// Keep the quoted history.
    #[serde(default)]
    untrimmed: bool,
    /// Add the sanitised HTML.
    #[serde(default)]
    include_html: bool,
    /// Leave it unread.
    #[serde(default)]
    peek: bool,
}

async fn get_message(call: Call, input: GetMessage) -> Result<Shown> {
    let max_chars = input.max_chars.unwrap_or(SHOWN_CHARS);
    if !(1..=MAX_CHARS).contains(&max_chars) {
        bail!(ToolError::invalid(format!("`max_chars` is 1 to {MAX_CHARS}")));
    }
    let excerpt = Excerpt { offset: input.offset, max_chars, untrimmed: input.untrimmed, html: input.include_html };
    let (scope, id) = (call.scope(input.email)?, input.message_id);
    let show = move |db: &Db| match scope.find(db, &id)? {
        Named::Message(message) => Ok((Some(message.key), Shown::of(db, *message, excerpt)?)),
        Named::Unsent(send, mailbox) => Ok((None, Shown::unsent(&send, mailbox.address, excerpt))),
    };
    let (key, mut shown) = call.store.read(show.clone()).await?;
    let Some(key) = key else { return Ok(shown) };
    if shown.listed.body_pending.is_some() && call.await_body(key, &shown.listed.email).await? {
        (_, shown) = call.store.read(show).await?;
    }
    if !input.peek {
        call.mark_read([(key, &mut shown)]).await;
    }
    Ok(shown)
}

impl Call {
    /// Moves a body to the front of the queue and waits a while. Returns whether it came.
    async fn await_body(&self, key: Key, mailbox: &Address) -> Result<bool> {
        if !self.is_online(mailbox) {
            return Ok(false);
        }
        let mut news = self.store.watch(Topic::Mail);
        self.store.write(move |tx| tx.want_body(key)).await?;
        let wait = async {
            while !self.store.read(move |db| db.message(key)).await?.has_body {
                news.changed().await?;
            }
            Ok(true)
        };
        tokio::time::timeout(BODY_WAIT, wait).await.unwrap_or(Ok(false))
    }

    /// The message with its body, for a tool that cannot do without.
    pub(in crate::tools) async fn whole_message(&self, scope: &Scope, id: &str) -> Result<(Message, Body)> {
        let (scope, id) = (scope.clone(), id.to_owned());
        let load = move |db: &Db| scope.message(db, &id).and_then(|message| Ok((db.body(message.key)?, message)));
        let (mut body, mut message) = self.store.read(load.clone()).await?;
        if body.is_none() && self.await_body(message.key, &message.address).await? {
            (body, message) = self.store.read(load).await?;
        }
        let pending = || ToolError::new("body_pending", "the message is listed, but its body has not been fetched yet");
        Ok((message, body.ok_or_else(|| pending().retryable())?))
    }

    /// Marks what has just been shown. Reading goes on working where nothing can be written.
    pub(in crate::tools) async fn mark_read<'a>(&self, shown: impl IntoIterator<Item = (Key, &'a mut Shown)>) {
        let is_news = |(_, shown): &(Key, &mut Shown)| {
            shown.listed.read_status == "unread" && shown.listed.body_pending.is_none()
        };
        let (keys, shown): (Vec<_>, Vec<_>) = shown.into_iter().filter(is_news).unzip();
        if keys.is_empty() || self.grant.read_only {
            return;
        }
        let call = self.clone();
        let mark = self.store.write(move |tx| {
            keys.into_iter().try_for_each(|key| call.change(tx, &tx.message(key)?, &Change::Read(true)))
        });
        if mark.await.is_ok() {
            shown.into_iter().for_each(|shown| shown.listed.read_status = "read".into());
        }
    }
}

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
struct GetAttachment {
    message_id: String,
    /// From 0.
    attachment_index: usize,
    #[serde(default)]
    inline: bool,
    email: Option<Address>,
}

#[skip_serializing_none]
#[derive(Serialize)]
struct Saved {
    #[serde(flatten)]
    attachment: Attachment,
    path: Option<PathBuf>,
    data: Option<String>,
}

async fn get_attachment(call: Call, input: GetAttachment) -> Result<Saved> {
    let (message, body) = call.whole_message(&call.scope(input.email)?, &input.message_id).await?;
    let (index, files) = (input.attachment_index, call.attachments());
    let save = tokio::task::spawn_blocking(move || {
        let found = parsed::contents(&body.raw).into_iter().find(|(attachment, _)| attachment.index == index);
        let (attachment, bytes) = found.ok_or_else(|| {
            ToolError::new(
                "not_found",
                format!("there is no attachment {index}; the message has {}", message.attachments),
            )
        })?;
        if !input.inline {
            return Ok(Saved { path: Some(files.save(message.key.0, &attachment, &bytes)?), data: None, attachment });
        }
        if attachment.size_bytes > INLINE_BYTES {
            let error = ToolError::new("attachment_too_large", format!("it is {} bytes, over 256 KiB", bytes.len()));
            bail!(error.remedy("Leave `inline` out to get its path."));
        }
        Ok(Saved { path: None, data: Some(BASE64_STANDARD.encode(bytes)), attachment })
    });
    save.await?
}
