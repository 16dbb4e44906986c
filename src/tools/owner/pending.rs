//! What waits for a person.

use std::time::Duration;

use anyhow::Result;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_with::skip_serializing_none;

use crate::{
    mail::{Purpose, Summary, Template, trust::Trust},
    store::{Author, Db, Delivery, DeliveryState, Message, OutboxEntry, Reason, SendState},
    time::Time,
    tools::{Call, Effect, Tool, error::remedy_for},
};

/// The provider's queue is extra, and a dead link must not hold up the rest.
const PROVIDER_WAIT: Duration = Duration::from_secs(5);
const DEFAULT_LIMIT: u32 = 500;
pub(super) const STOPPED_SENDS: [SendState; 4] =
    [SendState::Review, SendState::Parked, SendState::Unknown, SendState::Failed];

pub(super) fn tools() -> Vec<Tool> {
    vec![
        Tool::new(
            "list_pending",
            Effect::Approve,
            list,
            "What waits for a person: held mail, parked deliveries, sends under review, parked, unknown or failed, \
             and the provider's own review queue.",
        )
        .read_only()
        .showing_mail(),
    ]
}

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize, strum::Display)]
#[serde(rename_all = "snake_case")]
#[strum(serialize_all = "snake_case")]
pub enum Kind {
    HeldMail,
    ParkedDelivery,
    /// An endpoint's answer, under review.
    Answer,
    HeldSend,
    ParkedSend,
    UnknownSend,
    FailedSend,
    ProviderReview,
}

#[skip_serializing_none]
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Item {
    pub id: String,
    pub kind: Kind,
    pub email: String,
    pub created_at: Time,
    pub from: Option<String>,
    pub to: Vec<String>,
    pub subject: String,
    pub trust: Option<Trust>,
    pub route: Option<String>,
    pub reason: String,
    pub detail: String,
    pub remedy: Option<String>,
    /// Of a send: what would go out, its files, and the message that it answers.
    pub text: Option<String>,
    pub html: Option<String>,
    pub attachments: Option<Vec<String>>,
    pub in_reply_to: Option<String>,
    #[serde(flatten)]
    pub extras: Extras,
}

/// The rest of what a send would carry or do.
#[skip_serializing_none]
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct Extras {
    pub reply_to: Option<Vec<String>>,
    pub template: Option<Template>,
    pub send_at: Option<Time>,
    /// The message that the provider would enclose, with its files.
    pub forwards: Option<String>,
}

impl Item {
    fn new(kind: Kind, email: String, summary: Summary, reason: String, detail: String) -> Item {
        let Summary { id, created_at, header_from: from, to, subject, .. } = summary;
        let (trust, route, remedy, text, html, attachments, in_reply_to) = Default::default();
        Item {
            id,
            kind,
            email,
            created_at,
            from,
            to,
            subject,
            trust,
            route,
            reason,
            detail,
            remedy,
            text,
            html,
            attachments,
            in_reply_to,
            extras: Extras::default(),
        }
    }

    fn of_delivery(delivery: Delivery, message: Message) -> Item {
        let kind = if delivery.state == DeliveryState::Held { Kind::HeldMail } else { Kind::ParkedDelivery };
        let reason = delivery.reason.unwrap_or(Reason::AttemptFailed);
        Item {
            trust: Some(message.trust),
            remedy: reason.remedy(&message.summary.id),
            route: Some(delivery.route).filter(|route| !route.is_empty()),
            ..Item::new(
                kind,
                message.address.to_string(),
                message.summary,
                reason.to_string(),
                reason.with(delivery.detail),
            )
        }
    }

    fn of_send(db: &Db, send: OutboxEntry) -> Result<Item> {
        let kind = match (send.state, send.author) {
            (SendState::Review, Author::Route) => Kind::Answer,
            (SendState::Review, _) => Kind::HeldSend,
            (SendState::Parked, _) => Kind::ParkedSend,
            (SendState::Unknown, _) => Kind::UnknownSend,
            _ => Kind::FailedSend,
        };
        let mailbox = db.mailbox(send.mailbox)?.address;
        // Whoever approves it must see everyone who would get it.
        let summary =
            Summary { id: send.id.clone(), to: send.mail.recipients().cloned().collect(), ..send.summary(&mailbox) };
        let remedy = send.code.as_deref().map_or_else(
            || format!("`restante approve {0}`, with --edit to change it, or `restante reject {0}`", send.id),
            |code| remedy_for(code).to_owned(),
        );
        let files: Vec<_> = send.mail.files.into_iter().map(|file| file.filename).collect();
        Ok(Item {
            remedy: Some(remedy),
            text: Some(send.mail.text),
            html: send.mail.html.filter(|_| send.author != Author::Route),
            attachments: Some(files).filter(|files| !files.is_empty()),
            in_reply_to: send.parent.map(|key| db.message(key)).transpose()?.map(|parent| parent.summary.id),
            extras: Extras {
                reply_to: Some(send.mail.reply_to).filter(|addresses| !addresses.is_empty()),
                template: send.mail.template,
                send_at: send.mail.send_at,
                forwards: if let Purpose::Forward(id) = send.mail.purpose { Some(id) } else { None },
            },
            ..Item::new(
                kind,
                mailbox.to_string(),
                summary,
                send.code.unwrap_or("review".into()),
                send.detail.unwrap_or_default(),
            )
        })
    }
}

pub(in crate::tools) fn local_items(db: &Db, limit: u32) -> Result<Vec<Item>> {
    let mut items = Vec::new();
    for state in STOPPED_SENDS {
        for send in db.sends(state, 0, limit)? {
            items.push(Item::of_send(db, send)?);
        }
    }
    for delivery in db.stopped_deliveries(limit)? {
        let message = db.message(delivery.message)?;
        items.push(Item::of_delivery(delivery, message));
    }
    Ok(items)
}

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
struct List {
    /// The most of each kind; default 500.
    limit: Option<u32>,
    /// Leave the provider's queue out.
    #[serde(default)]
    local_only: bool,
}

#[derive(Serialize, Deserialize)]
pub struct Pending {
    pub pending: Vec<Item>,
    /// What could not be listed.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub warnings: Vec<String>,
}

async fn list(call: Call, input: List) -> Result<Pending> {
    let limit = input.limit.unwrap_or(DEFAULT_LIMIT);
    let (mut pending, total) = call.store.read(move |db| Ok((local_items(db, limit)?, db.pending_count()?))).await?;
    let mut warnings = Vec::new();
    if total as usize > pending.len() {
        warnings.push(format!("{} more are not shown; raise `limit`", total as usize - pending.len()));
    }
    for session in
        call.directory.sessions().into_iter().filter(|session| session.identity.administers && !input.local_only)
    {
        let Ok(Ok(reviews)) = tokio::time::timeout(PROVIDER_WAIT, session.provider.reviews()).await else {
            warnings
                .push(format!("the provider's review queue for account {} cannot be read now", session.account.name));
            continue;
        };
        let item = |review: crate::provider::Review| {
            Item::new(Kind::ProviderReview, review.mailbox, review.summary, "provider_review".into(), review.reason)
        };
        pending.extend(reviews.into_iter().map(item));
    }
    Ok(Pending { pending, warnings })
}
