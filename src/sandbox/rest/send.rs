//! Send, reply and forward. Each builds a draft from its request; `submit` then applies idempotency and the send limit.

use std::fmt::Write;

use axum::extract::State;
use axum::http::{HeaderMap, StatusCode};
use axum::response::{IntoResponse, Response};
use bytes::Bytes;
use jiff::{SignedDuration, Timestamp};
use serde::Serialize;
use sha2::{Digest, Sha256};

use super::Target;
use super::draft::{self, Request};
use super::input::Params;
use crate::sandbox::error::{Error, Result, require};
use crate::sandbox::gateway::{Gateway, Shared};
use crate::sandbox::message::Message;
use crate::sandbox::outbound::{Draft, File};
use crate::sandbox::{mime, random_id};

const REVIEW_LIFETIME: SignedDuration = SignedDuration::from_hours(7 * 24);

/// The request that an idempotency key was first used for, and the response to replay.
pub struct Receipt {
    fingerprint: [u8; 32],
    outcome: Outcome,
}

#[derive(Clone, Default, Serialize)]
pub struct Outcome {
    status: &'static str,
    message_id: String,
    #[serde(skip_serializing_if = "Option::is_none")]
    provider_message_id: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    sent_as: Option<&'static str>,
    #[serde(skip_serializing_if = "Option::is_none")]
    method: Option<&'static str>,
    #[serde(skip_serializing_if = "Option::is_none")]
    approval_expires_at: Option<Timestamp>,
    #[serde(skip_serializing_if = "Option::is_none")]
    scheduled_at: Option<Timestamp>,
    #[serde(skip_serializing_if = "Option::is_none")]
    edited: Option<bool>,
}

pub async fn send(
    State(gateway): State<Shared>,
    target: Target,
    params: Params,
    headers: HeaderMap,
    body: Bytes,
) -> Result<Outcome> {
    let draft = Request::read(&body, &["reply_all", "quote_history"])?.require_to()?.into_draft(&target)?;
    require(!draft.subject.is_empty() && !draft.body.text.is_empty(), || Error::invalid("subject or text is empty"))?;
    submit(&mut gateway.lock(), draft, "send", &params, &headers, &body)
}

pub async fn reply(
    State(gateway): State<Shared>,
    target: Target,
    params: Params,
    headers: HeaderMap,
    body: Bytes,
) -> Result<Outcome> {
    let request = Request::read(&body, &["to", "subject"])?.require_text()?;
    let (reply_all, quote_history) = (request.reply_all == Some(true), request.quote_history == Some(true));
    let mut gateway = gateway.lock();
    let parent = parent(&gateway, &target)?;
    let (row, parsed) = (&parent.summary, parent.parse());
    let mut draft = request.into_draft(&target)?;
    require(!draft.body.text.is_empty(), || Error::invalid("text is required"))?;

    // e2a follows Reply-To, although the sender chooses it and DMARC does not cover it.
    draft.to = match parent.is_inbound() {
        true if row.reply_to.is_empty() => mime::addresses(parsed.from()),
        true => row.reply_to.clone(),
        false => row.to.clone(),
    };
    if reply_all {
        draft.cc.splice(..0, row.to.iter().chain(&row.cc).cloned());
    }
    draft.subject = match row.subject.as_str() {
        "" => "Re: your message".into(),
        subject if subject.to_lowercase().starts_with("re: ") => subject.into(),
        subject => format!("Re: {subject}"),
    };
    if quote_history {
        draft.body.text.push('\n');
        for line in parsed.body_text(0).unwrap_or_default().lines() {
            write!(draft.body.text, "\n> {line}").ok();
        }
    }
    if draft.conversation_id.is_empty() {
        draft.conversation_id = row.conversation_id.clone().unwrap_or_default();
    }
    if let Some(message_id) = &parent.message_id {
        draft.references = [mime::ancestors(&parsed), vec![message_id.clone()]].concat();
    }
    draft.parent = Some(target.id.clone());
    submit(&mut gateway, draft, &format!("reply/{}", target.id), &params, &headers, &body)
}

pub async fn forward(
    State(gateway): State<Shared>,
    target: Target,
    params: Params,
    headers: HeaderMap,
    body: Bytes,
) -> Result<Outcome> {
    let request = Request::read(&body, &["subject", "reply_all", "quote_history"])?.require_to()?.require_text()?;
    let mut gateway = gateway.lock();
    let parent = parent(&gateway, &target)?;
    let parsed = parent.parse();
    let mut draft = request.into_draft(&target)?;

    draft.subject = match parent.summary.subject.trim() {
        "" => "Fwd: (no subject)".into(),
        subject if ["fwd:", "fw:"].iter().any(|prefix| subject.to_lowercase().starts_with(prefix)) => subject.into(),
        subject => format!("Fwd: {subject}"),
    };
    let mut text = format!("{}\n\n---------- Forwarded message ---------\n", draft.body.text);
    for name in ["From", "Date", "Subject", "To", "Cc"] {
        text.extend(parsed.header_raw(name).map(|value| format!("{name}: {}\n", value.trim())));
    }
    draft.body.text = format!("{}\n{}", text.trim_start(), parsed.body_text(0).unwrap_or_default());
    let (comment, original) = (draft.body.html.unwrap_or_default(), parsed.body_html(0).unwrap_or_default());
    draft.body.html = Some(format!("{comment}<blockquote>{original}</blockquote>"));
    let originals = mime::attachments(&parsed).map(|(attachment, data)| File {
        name: attachment.filename.unwrap_or_default(),
        content_type: attachment.content_type,
        data: data.into(),
    });
    draft.files.splice(..0, originals);
    submit(&mut gateway, draft, &format!("forward/{}", target.id), &params, &headers, &body)
}

/// Finds the message to reply to or forward. This comes before the idempotency check, so a retry gets 404 once the
/// parent is trashed, even if the first attempt was sent.
fn parent<'a>(gateway: &'a Gateway, target: &Target) -> Result<&'a Message> {
    let parent = target.message(gateway, |parent| parent.is_visible() && !parent.is_trashed() && !parent.is_held())?;
    let is_queued = matches!(parent.summary.delivery_status.as_deref(), Some("accepted" | "sending"));
    require(!is_queued, || Error::new(409, "message_not_yet_delivered", "the message is still queued"))?;
    Ok(parent)
}

fn submit(
    gateway: &mut Gateway,
    mut draft: Draft,
    route: &str,
    params: &Params,
    headers: &HeaderMap,
    body: &[u8],
) -> Result<Outcome> {
    let to_as_written = draft.to.clone();
    draft::check(&mut draft)?;
    let key = headers.get("idempotency-key").map(|key| String::from_utf8_lossy(key.as_bytes()).trim().to_owned());
    draft.idempotency_key = key.filter(|key| !key.is_empty());
    let key = draft.idempotency_key.clone().filter(|_| !gateway.faults.ignore_idempotency_keys);
    let fingerprint = Sha256::digest([draft.mailbox.as_bytes(), route.as_bytes(), body].join(&0)).into();
    if let Some(receipt) = key.as_ref().and_then(|key| gateway.receipts.get(key)) {
        let reuse = || Error::new(422, "idempotency_key_reuse", "the key was first used with another request");
        return require(receipt.fingerprint == fingerprint, reuse).map(|()| receipt.outcome.clone());
    }

    gateway.mailbox(&draft.mailbox).sends.spend()?;
    if let Some(refusal) = &gateway.faults.refuse_sends
        && refusal.recipient.as_ref().is_none_or(|barred| draft.recipients().any(|to| to.eq_ignore_ascii_case(barred)))
    {
        return Err(Error::new(refusal.status, &refusal.code, "the sandbox was told to refuse this send"));
    }
    if draft.conversation_id.is_empty() {
        draft.conversation_id = random_id("conv_");
    }
    let id = gateway.accept(draft);
    if gateway.message(&id).is_held() {
        // Until its release, a held draft lists its recipients with their names and letter case.
        gateway.edit(&id, |message| message.summary.set_to(to_as_written));
    }
    let outcome = Outcome::of(gateway.message(&id), params.text("wait") == Some("sent"));
    gateway.receipts.extend(key.map(|key| (key, Receipt { fingerprint, outcome: outcome.clone() })));
    Ok(outcome)
}

impl Outcome {
    pub fn of_approval(message: &Message, edited: bool) -> Self {
        Self { sent_as: message.summary.sent_as, edited: Some(edited), ..Self::of(message, false) }
    }

    fn of(message: &Message, waited: bool) -> Self {
        let row = &message.summary;
        let base = Self { message_id: row.id.clone(), method: Some("smtp"), ..Self::default() };
        if message.is_held() {
            let approval_expires_at = Some(row.created_at + REVIEW_LIFETIME);
            Self { status: "pending_review", method: None, approval_expires_at, ..base }
        } else if message.draft.is_some() {
            Self { status: "scheduled", scheduled_at: row.scheduled_at, ..base }
        } else if row.delivery_status.as_deref() == Some("failed") {
            Self { status: "failed", ..base }
        } else if row.sent_as == Some("own_address") {
            Self { status: "sent", sent_as: row.sent_as, method: Some("loopback"), ..base }
        } else if waited {
            let provider_message_id = message.message_id.as_ref().map(|id| format!("<{id}>"));
            Self { status: "sent", sent_as: row.sent_as, provider_message_id, ..base }
        } else {
            Self { status: "accepted", ..base }
        }
    }
}

impl IntoResponse for Outcome {
    fn into_response(self) -> Response {
        let status = if self.status == "sent" { StatusCode::OK } else { StatusCode::ACCEPTED };
        (status, axum::Json(self)).into_response()
    }
}
