//! One message: fetching it and its attachments, labels, the trash and its lifecycle.

use std::collections::BTreeSet;

use axum::extract::State;
use axum::http::{HeaderMap, header};
use axum::response::{IntoResponse, Response};
use base64::prelude::*;
use bytes::Bytes;
use jiff::{SignedDuration, Timestamp};
use serde::Deserialize;
use serde_json::json;

use super::input::{self, Params};
use super::{Json, Target};
use crate::sandbox::error::{Error, Result, require};
use crate::sandbox::gateway::{Gateway, Shared};
use crate::sandbox::message::Message;
use crate::sandbox::mime::{self, Attachment};
use crate::sandbox::secret;

const MAX_LABELS_PER_CHANGE: usize = 50;
const MAX_LABELS: usize = 100;
const MAX_INLINE_BYTES: usize = 256 << 10;
const DOWNLOAD_LIFETIME: SignedDuration = SignedDuration::from_mins(15);

pub async fn get(State(gateway): State<Shared>, target: Target) -> Result<Json> {
    let mut gateway = gateway.lock();
    require(!gateway.faults.broken_messages.contains(&target.id), || Error::internal(500))?;
    Ok(fetch(&mut gateway, &target)?.detail().into())
}

/// Returns a message and marks it read. At e2a, every way of reading a message's content does that.
fn fetch<'a>(gateway: &'a mut Gateway, target: &Target) -> Result<&'a Message> {
    target.message(gateway, Message::is_visible)?;
    Ok(gateway.edit(&target.id, Message::mark_read))
}

fn fetch_attachment(gateway: &mut Gateway, target: &Target) -> Result<(Attachment, Vec<u8>)> {
    let parsed = fetch(gateway, target)?.parse();
    let found = mime::attachments(&parsed).nth(target.index).map(|(attachment, data)| (attachment, data.to_vec()));
    found.ok_or_else(|| Error::new(404, "attachment_not_found", "the message has no such attachment"))
}

pub async fn attachment(State(gateway): State<Shared>, target: Target, params: Params) -> Result<Json> {
    let mut gateway = gateway.lock();
    let (attachment, data) = fetch_attachment(&mut gateway, &target)?;
    let mut view = json!(attachment);
    if params.flag("inline")? {
        require(data.len() <= MAX_INLINE_BYTES, || Error::new(413, "attachment_too_large", "use the download URL"))?;
        view["data"] = BASE64_STANDARD.encode(data).into();
    }
    let (token, expires_at) = (secret(""), Timestamp::now() + DOWNLOAD_LIFETIME);
    let Target { mailbox, id, index } = &target;
    let path = format!("/v1/agents/{mailbox}/messages/{id}/attachments/{index}/download");
    view["download_url"] = format!("{}{path}?token={token}", gateway.url).into();
    view["expires_at"] = json!(expires_at);
    gateway.downloads.insert(token.clone(), target);
    gateway.schedule(expires_at, move |gateway| drop(gateway.downloads.remove(&token)));
    Ok(view.into())
}

pub async fn download(State(gateway): State<Shared>, params: Params) -> Result<Response> {
    let mut gateway = gateway.lock();
    let download = params.text("token").and_then(|token| gateway.downloads.get(token));
    let target = download.ok_or_else(|| Error::new(403, "forbidden", "the token is wrong or has expired"))?.clone();
    let (attachment, data) = fetch_attachment(&mut gateway, &target)?;
    let headers = [(header::CONTENT_TYPE, attachment.content_type), (header::CONTENT_DISPOSITION, "attachment".into())];
    Ok((headers, data).into_response())
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct LabelChange {
    add_labels: Option<Vec<String>>,
    remove_labels: Option<Vec<String>>,
}

pub async fn relabel(State(gateway): State<Shared>, target: Target, body: Bytes) -> Result<Json> {
    let change: LabelChange = input::body(&body)?;
    let (added, removed) = (labels(change.add_labels)?, labels(change.remove_labels)?);
    let mut gateway = gateway.lock();
    let message = target.message(&gateway, |message| message.is_visible() && !message.is_trashed())?;
    let labels = &(&message.summary.labels | &added) - &removed;
    require(labels.len() <= MAX_LABELS, || Error::invalid("the message would have too many labels"))?;
    let message = gateway.edit(&target.id, |message| message.summary.labels = labels);
    Ok(json!({ "message_id": target.id, "labels": message.summary.labels }).into())
}

fn labels(texts: Option<Vec<String>>) -> Result<BTreeSet<String>> {
    let texts = texts.unwrap_or_default();
    require(texts.len() <= MAX_LABELS_PER_CHANGE, || Error::invalid("too many labels in one change"))?;
    let labels = texts.iter().map(|text| {
        let label = input::label(text).filter(|label| !label.starts_with("e2a:"));
        label.ok_or_else(|| Error::invalid(&format!("the label {text:?} is malformed or reserved")))
    });
    labels.collect()
}

pub async fn delete(State(gateway): State<Shared>, target: Target, params: Params, headers: HeaderMap) -> Result<Json> {
    let mut gateway = gateway.lock();
    if params.flag("permanent")? {
        gateway.authenticate(&headers)?.require_account()?;
        require(params.text("confirm") == Some("DELETE"), || Error::schema("query.confirm", "expected DELETE"))?;
        require_trashed(&gateway, &target)?;
        gateway.remove(&target.id);
    } else {
        let is_held = target.message(&gateway, |_| true)?.is_held();
        require(!is_held, || Error::new(409, "message_held", "the message is in review"))?;
        gateway.edit(&target.id, Message::trash);
    }
    Ok(json!({ "deleted": true, "id": target.id }).into())
}

pub async fn restore(State(gateway): State<Shared>, target: Target) -> Result<Json> {
    let mut gateway = gateway.lock();
    require_trashed(&gateway, &target)?;
    Ok(gateway.edit(&target.id, Message::restore).detail().into())
}

fn require_trashed(gateway: &Gateway, target: &Target) -> Result<()> {
    let is_trashed = target.message(gateway, |_| true)?.is_trashed();
    require(is_trashed, || Error::new(409, "not_in_trash", "the message is not in the trash"))
}

pub async fn lifecycle(State(gateway): State<Shared>, target: Target, params: Params) -> Result<Json> {
    params.page(&target.message(&gateway.lock(), |_| true)?.transitions())
}
