//! The review queue, which only the account key sees.

use std::cmp::Reverse;

use axum::extract::{Path, State};
use axum::response::{IntoResponse, Response};
use bytes::Bytes;
use serde::Deserialize;
use serde_json::{Value, json};

use super::draft::{self, Upload};
use super::input::{self, Params};
use super::send::Outcome;
use super::{Admin, Json};
use crate::sandbox::error::{Error, Result, require};
use crate::sandbox::gateway::{Gateway, Index, Shared};
use crate::sandbox::message::{Message, Review};

const ROW_FIELDS: [&str; 11] = [
    "id",
    "direction",
    "header_from",
    "envelope_from",
    "verified_domain",
    "to",
    "subject",
    "conversation_id",
    "flagged",
    "flag_reason",
    "created_at",
];

pub async fn list(State(gateway): State<Shared>, _: Admin, params: Params) -> Result<Json> {
    let gateway = gateway.lock();
    let mut held: Vec<_> = gateway.mailboxes.keys().flat_map(|mailbox| gateway.indexed(mailbox, Index::Held)).collect();
    held.sort_by_key(|message| Reverse(message.summary.created_at));
    let rows = held.into_iter().map(|message| {
        let summary = json!(message.summary);
        let mut row: Value =
            ROW_FIELDS.into_iter().filter_map(|name| Some((name, summary.get(name)?.clone()))).collect();
        row["agent_email"] = json!(message.mailbox);
        with_hold(row, message)
    });
    params.page(&rows.collect::<Vec<_>>())
}

pub async fn get(State(gateway): State<Shared>, _: Admin, Path(id): Path<String>) -> Result<Json> {
    let gateway = gateway.lock();
    let message =
        gateway.find(&id).filter(|message| message.review.is_some()).ok_or_else(|| Error::not_found("review"))?;
    let mut view = with_hold(message.detail(), message);
    view["protection"] = json!([{ "source": "gate", "action": "review" }]);
    Ok(view.into())
}

fn with_hold(mut view: Value, message: &Message) -> Value {
    let code = if message.is_inbound() { "sender_gate" } else { "recipient_gate" };
    view["review_status"] = message.summary.review_status.map_or_else(|| json!(message.review), Value::from);
    view["hold_reason"] = json!({ "type": "gate", "code": code, "summary": "The inbox's policy asks for a review." });
    view
}

/// What a reviewer changes in a draft.
#[derive(Default, PartialEq, Deserialize)]
#[serde(deny_unknown_fields)]
struct Edits {
    to: Option<Vec<String>>,
    cc: Option<Vec<String>>,
    bcc: Option<Vec<String>>,
    subject: Option<String>,
    text: Option<String>,
    html: Option<String>,
    attachments: Option<Vec<Upload>>,
}

pub async fn approve(State(gateway): State<Shared>, _: Admin, Path(id): Path<String>, body: Bytes) -> Result<Response> {
    let edits: Edits = input::body(&body)?;
    let mut gateway = gateway.lock();
    let Some(mut draft) = pending(&gateway, &id)?.draft.clone() else {
        gateway.approve(&id);
        return Ok(Json::from(json!({ "status": Review::Approved, "message_id": id })).into_response());
    };
    let edited = edits != Edits::default();
    draft.to = edits.to.unwrap_or(draft.to);
    draft.cc = edits.cc.unwrap_or(draft.cc);
    draft.bcc = edits.bcc.unwrap_or(draft.bcc);
    draft.subject = edits.subject.unwrap_or(draft.subject);
    draft.body.text = edits.text.unwrap_or(draft.body.text);
    draft.body.html = edits.html.or(draft.body.html);
    draft.files = edits.attachments.map_or(Ok(draft.files), draft::decode)?;
    draft::check(&mut draft)?;
    gateway.edit(&id, |message| message.set_draft(draft));
    gateway.approve(&id);
    Ok(Outcome::of_approval(gateway.message(&id), edited).into_response())
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct Rejection {
    reason: Option<String>,
}

pub async fn reject(State(gateway): State<Shared>, _: Admin, Path(id): Path<String>, body: Bytes) -> Result<Json> {
    let Rejection { reason } = input::body(&body)?;
    let mut gateway = gateway.lock();
    pending(&gateway, &id)?;
    gateway.reject(&id);
    let mut view = json!({ "status": Review::Rejected, "message_id": id });
    if let Some(reason) = reason {
        view["rejection_reason"] = reason.into();
    }
    Ok(view.into())
}

fn pending<'a>(gateway: &'a Gateway, id: &str) -> Result<&'a Message> {
    let message = gateway.find(id).ok_or_else(|| Error::not_found("review"))?;
    require(message.is_held(), || Error::new(409, "message_not_pending", "the message is not in review"))?;
    Ok(message)
}
