//! e2a's JSON. Read tolerantly: fields and values may be added at any time.

use std::borrow::Cow;

use base64::{Engine, prelude::BASE64_STANDARD};
use mail_builder::MessageBuilder;
use serde::{Deserialize, Deserializer, Serialize};
use serde_json::{Map, Value, value::RawValue};
use serde_with::{As, DefaultOnError, skip_serializing_none};

use crate::{
    mail::{
        Address, Direction, File, Outgoing, Purpose, Sending, Stage, Summary,
        plain::one_line,
        trust::{Authentication, Evidence},
    },
    provider::{self, DownloadSlot, Fault, Fetched},
    time::Time,
};

#[derive(Deserialize)]
#[serde(bound = "T: Deserialize<'de>")]
pub struct Page<T> {
    /// Required, so that some other JSON is not taken for an empty mailbox.
    #[serde(deserialize_with = "Option::deserialize")]
    pub items: Option<Vec<T>>,
    pub next_cursor: Option<String>,
}

/// A list item that is skipped if it cannot be read, so that the rest of its page still counts.
pub struct Lenient<T>(pub Option<T>);

impl<'de, T: Deserialize<'de>> Deserialize<'de> for Lenient<T> {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        let item = serde_json::from_str(<&RawValue>::deserialize(deserializer)?.get());
        Ok(Lenient(item.inspect_err(|_| tracing::warn!("skipped a listed item that is not a message")).ok()))
    }
}

#[derive(Deserialize)]
pub struct Account {
    pub user: User,
    pub scope: String,
    pub agent_email: Option<String>,
    #[serde(flatten)]
    rest: Value,
}

#[derive(Deserialize)]
pub struct User {
    pub email: String,
}

impl Account {
    pub fn sending_limits(&self) -> Vec<String> {
        let number = |pointer: &str| self.rest.pointer(pointer).and_then(Value::as_u64);
        let is = |pointer: &str, value: bool| self.rest.pointer(pointer) == Some(&Value::Bool(value));
        let quotas = [
            ("monthly message", "/usage/messages_month", "/limits/max_messages_month"),
            ("storage", "/usage/storage_bytes", "/limits/max_storage_bytes"),
            ("daily message", "/daily_limit/used", "/daily_limit/limit"),
        ];
        let spent = quotas.into_iter().filter_map(|(name, used, limit)| {
            let (used, limit) = (number(used)?, number(limit)?);
            (limit > 0 && used >= limit).then(|| format!("the {name} quota is spent ({used} of {limit})"))
        });
        let restricted = is("/sending_access/enforcement_applies", true)
            && is("/sending_access/shared_external_approved", false)
            && !is("/sending_access/paid_external_sending_entitled", true);
        let states = [
            (is("/read_only", true), "the account is read-only"),
            (restricted, "the account may mail only its owner and its own agents until sending access is approved"),
        ];
        spent.chain(states.into_iter().filter(|(holds, _)| *holds).map(|(_, text)| text.to_owned())).collect()
    }
}

#[derive(Deserialize)]
pub struct Agent {
    pub email: String,
}

#[derive(Deserialize)]
pub struct Transition {
    #[serde(default)]
    pub reason_code: String,
}

#[derive(Deserialize)]
pub struct Frame<'a> {
    pub r#type: String,
    #[serde(borrow)]
    pub data: Option<&'a RawValue>,
}

/// A list row, a detail or a frame's data: they share their fields.
#[serde_with::apply(
    Option => #[serde(default, with = "As::<DefaultOnError>")],
    Vec => #[serde(default, with = "As::<DefaultOnError>")],
)]
#[derive(Deserialize)]
pub struct Message<'a> {
    #[serde(alias = "message_id")]
    id: String,
    direction: Option<String>,
    created_at: Option<Time>,
    received_at: Option<Time>,
    header_from: Option<String>,
    envelope_from: Option<String>,
    verified_domain: Option<String>,
    authentication: Option<Authentication>,
    to: Vec<String>,
    cc: Vec<String>,
    reply_to: Vec<String>,
    subject: Option<String>,
    conversation_id: Option<String>,
    size_bytes: Option<u64>,
    read_status: Option<String>,
    labels: Option<Vec<String>>,
    deleted_at: Option<Time>,
    flagged: Option<bool>,
    flag_reason: Option<String>,
    delivery_status: Option<String>,
    delivery_detail: Option<String>,
    review_status: Option<String>,
    sent_as: Option<String>,
    scheduled_at: Option<Time>,
    body: Option<Body>,
    #[serde_with(skip_apply)]
    #[serde(borrow)]
    raw_message: Option<Encoded<'a>>,
}

/// Borrowed, since it is most of the answer.
#[derive(Deserialize)]
struct Encoded<'a>(#[serde(borrow)] Cow<'a, str>);

#[derive(Deserialize)]
struct Body {
    text: Option<String>,
    html: Option<String>,
}

impl Message<'_> {
    pub fn summary(self) -> Summary {
        let filled = |text: Option<String>| text.filter(|text| !text.is_empty());
        let outbound = self.direction.as_deref() == Some("outbound");
        let Message { delivery_status, delivery_detail, review_status, sent_as, scheduled_at, .. } = self;
        Summary {
            id: self.id,
            direction: if outbound { Direction::Outbound } else { Direction::Inbound },
            created_at: self.created_at.or(self.received_at).unwrap_or_else(Time::now),
            header_from: filled(self.header_from),
            envelope_from: filled(self.envelope_from),
            verified_domain: filled(self.verified_domain),
            to: self.to,
            cc: self.cc,
            reply_to: self.reply_to,
            subject: one_line(&self.subject.unwrap_or_default()).into_owned(),
            conversation_id: filled(self.conversation_id),
            size_bytes: self.size_bytes,
            unread: !outbound && self.read_status.as_deref() != Some("read"),
            labels: self.labels,
            deleted_at: self.deleted_at,
            flag: (self.flagged == Some(true)).then(|| self.flag_reason.unwrap_or_default()),
            stage: outbound.then(|| stage(delivery_status.iter().chain(&review_status).map(String::as_str))),
            sending: Sending { delivery_status, delivery_detail, review_status, sent_as, scheduled_at },
        }
    }

    pub fn fetched(mut self, mailbox: &Address, slot: Option<DownloadSlot>) -> Result<Fetched, Fault> {
        let (encoded, body, authentication) = (self.raw_message.take(), self.body.take(), self.authentication.take());
        let summary = self.summary();
        let raw = match encoded.filter(|encoded| !encoded.0.is_empty()) {
            Some(encoded) => BASE64_STANDARD.decode(&*encoded.0).map_err(|_| Fault::malformed("bad base64"))?,
            None if body.is_some() || summary.direction == Direction::Outbound => draft_as_mime(&summary, body)?,
            None => return Err(Fault::malformed("it has no `raw_message`")),
        };
        let evidence = Evidence {
            finding: None,
            signatures: Vec::new(),
            shared_sender: is_relayed(&summary, &raw),
            loopback: authentication.is_none() && summary.sender().as_ref() == Some(mailbox),
            authentication,
            released: false,
        };
        Ok(Fetched { summary, evidence, raw, slot })
    }
}

/// The stage for the first of a message's statuses that maps to one. e2a may add new statuses at any time.
pub fn stage<'a>(statuses: impl IntoIterator<Item = &'a str>) -> Stage {
    let meaning = |status| match status {
        "pending_review" => Some(Stage::InReview),
        "review_rejected" | "review_expired_rejected" => Some(Stage::Rejected),
        "delivered" | "complained" => Some(Stage::Delivered),
        "bounced" => Some(Stage::Bounced),
        "failed" => Some(Stage::Failed),
        _ => None,
    };
    statuses.into_iter().find_map(meaning).unwrap_or(Stage::UnderWay)
}

/// A draft that is held for review has no MIME form yet.
fn draft_as_mime(summary: &Summary, body: Option<Body>) -> Result<Vec<u8>, Fault> {
    let (text, html) = body.map_or((None, None), |body| (body.text, body.html));
    let mut builder = MessageBuilder::new()
        .from(summary.header_from.as_deref().unwrap_or_default())
        .to(summary.to.iter().map(String::as_str).collect::<Vec<_>>())
        .subject(summary.subject.as_str())
        .text_body(text.unwrap_or_default());
    if let Some(html) = html {
        builder = builder.html_body(html);
    }
    builder.write_to_vec().map_err(Fault::malformed)
}

/// Whether e2a's shared relay sent the message. No API names a self-hosted relay's domain, so the relay is known by
/// the From header that it writes: `"… via e2a" <agent@relay>`.
fn is_relayed(summary: &Summary, raw: &[u8]) -> bool {
    let Some(sender) = summary.sender().filter(|sender| sender.as_str().starts_with("agent@")) else { return false };
    let headers = mail_parser::MessageParser::new().parse_headers(&raw[..raw.len().min(64 << 10)]);
    let from = headers.as_ref().and_then(|headers| headers.header_raw("From")).unwrap_or_default();
    let name = headers.as_ref().and_then(|headers| headers.from()?.first()?.name()).unwrap_or_default();
    sender.domain() == "send.e2a.dev" || from.contains("via e2a") || name.contains("via e2a")
}

#[derive(Deserialize)]
pub struct Review {
    id: String,
    agent_email: String,
    #[serde(default)]
    direction: Direction,
    header_from: Option<String>,
    to: Option<Vec<String>>,
    #[serde(default)]
    subject: String,
    created_at: Time,
    hold_reason: Option<HoldReason>,
}

#[derive(Deserialize)]
struct HoldReason {
    summary: String,
}

impl From<Review> for provider::Review {
    fn from(review: Review) -> provider::Review {
        let Review { id, agent_email, direction, header_from, to, subject, created_at, hold_reason } = review;
        let to = to.unwrap_or_default();
        provider::Review {
            mailbox: agent_email,
            summary: Summary { id, direction, header_from, to, subject, created_at, ..Summary::default() },
            reason: hold_reason.map(|reason| reason.summary).unwrap_or_default(),
        }
    }
}

/// The body of a send, a reply or a forward. A field that the endpoint does not know is refused.
#[skip_serializing_none]
#[derive(Serialize)]
pub struct Send<'a> {
    to: Option<&'a [String]>,
    cc: Option<&'a [String]>,
    bcc: Option<&'a [String]>,
    subject: Option<&'a str>,
    text: Option<&'a str>,
    html: Option<&'a str>,
    attachments: Option<&'a [File]>,
    reply_to: Option<Value>,
    conversation_id: Option<&'a str>,
    send_at: Option<Time>,
    template_id: Option<&'a str>,
    template_alias: Option<&'a str>,
    template_data: Option<&'a Map<String, Value>>,
}

impl<'a> From<&'a Outgoing> for Send<'a> {
    fn from(mail: &'a Outgoing) -> Send<'a> {
        fn filled<T>(items: &[T]) -> Option<&[T]> {
            (!items.is_empty()).then_some(items)
        }
        let template = mail.template.as_ref();
        Send {
            to: (!matches!(mail.purpose, Purpose::Reply(_))).then_some(&mail.to),
            cc: filled(&mail.cc),
            bcc: filled(&mail.bcc),
            subject: (mail.purpose == Purpose::New && template.is_none()).then_some(&mail.subject),
            text: template.is_none().then_some(&mail.text),
            html: mail.html.as_deref(),
            attachments: filled(&mail.files),
            reply_to: match mail.reply_to.as_slice() {
                [] => None,
                [one] => Some(one.as_str().into()),
                several => Some(several.into()),
            },
            conversation_id: mail.conversation_id.as_deref(),
            send_at: mail.send_at,
            template_id: template.and_then(|template| template.id.as_deref()),
            template_alias: template.and_then(|template| template.alias.as_deref()),
            template_data: template.and_then(|template| template.data.as_ref()),
        }
    }
}
