//! What waits for a person.

use std::time::Duration;

use anyhow::Result;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_with::skip_serializing_none;

use crate::{
    mail::{Address, Summary, Template, trust::Trust},
    provider::Review,
    state::{
        delivery::Status,
        reasons::{Hold, Reason, Undelivered},
        send::State,
    },
    store::{Author, Db, Delivery, Message, OutboxEntry, Page, PendingItem, digest},
    time::Time,
    tools::{Call, Effect, Tool, error::remedy_for, view::Enclosure},
};

/// How long to wait for the provider's review queue. A dead connection must not hold up the local items.
const PROVIDER_WAIT: Duration = Duration::from_secs(5);
const DEFAULT_LIMIT: u32 = 500;

pub(super) fn tools() -> Vec<Tool> {
    vec![
        Tool::new(
            "list_pending",
            Effect::Approve,
            list,
            "What waits for a person: held, parked and unanswered mail, held threads, sends that are under review, \
             parked, unknown or failed, and the provider's own review queue.",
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
    /// Mail whose turn is over, and to which no answer went out.
    Unanswered,
    /// A thread that is still held, while none of its mail is.
    HeldThread,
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
    /// Changes whenever the item does. A decision that gives it applies only to what the person saw.
    pub version: String,
    pub kind: Kind,
    pub email: String,
    pub created_at: Time,
    pub from: Option<String>,
    /// Of a send: everyone who would get it, Cc and Bcc included.
    pub to: Vec<String>,
    pub subject: String,
    /// The beginning of the mail that waits, or of the mail that the send answers.
    pub question: Option<String>,
    /// Of a reply to several mails: the beginnings of those before `question`, oldest first.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub earlier_questions: Vec<String>,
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
    pub thread_id: Option<String>,
    /// The addresses in the mail's Reply-To that are not its sender's. The answer goes to them.
    pub answer_goes_to: Option<Vec<String>>,
    #[serde(flatten)]
    pub extras: Extras,
}

/// The rest of what a send would carry or do.
#[skip_serializing_none]
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct Extras {
    pub cc: Option<Vec<String>>,
    pub bcc: Option<Vec<String>>,
    pub reply_to: Option<Vec<String>>,
    pub template: Option<Template>,
    pub send_at: Option<Time>,
    /// The message that the provider would enclose, with its files.
    pub forwards: Option<String>,
    /// What that message is.
    pub encloses: Option<Enclosure>,
}

impl Item {
    fn new(kind: Kind, email: String, summary: Summary, reason: String, detail: String) -> Item {
        let Summary { id, created_at, header_from: from, to, subject, .. } = summary;
        Item {
            id,
            version: String::new(),
            kind,
            email,
            created_at,
            from,
            to,
            subject,
            reason,
            detail,
            question: None,
            earlier_questions: Vec::new(),
            trust: None,
            route: None,
            remedy: None,
            text: None,
            html: None,
            attachments: None,
            in_reply_to: None,
            thread_id: None,
            answer_goes_to: None,
            extras: Extras::default(),
        }
    }

    pub fn of(db: &Db, waiting: PendingItem) -> Result<Item> {
        Ok(match waiting {
            PendingItem::Send(send) => Item::of_send(db, *send)?,
            PendingItem::Delivery(delivery, message) => Item::of_delivery(&delivery, *message),
            PendingItem::Thread(message, hold) => {
                let id = &message.summary.id;
                let remedy = format!(
                    "`restante resume --thread {id}` gives it back to the agent; `restante reject {id}` keeps it for you"
                );
                let still_held = Some("it is still held, so the agent will not answer new mail in it");
                Item {
                    version: version_of_thread(hold),
                    remedy: Some(remedy),
                    ..Item::of_mail(Kind::HeldThread, *message, &hold, still_held)
                }
            }
            PendingItem::Unfetchable(message, problem) => {
                Item::of_mail(Kind::ParkedDelivery, *message, &Undelivered::Unfetchable, Some(&problem))
            }
        })
    }

    fn of_mail(kind: Kind, message: Message, reason: &dyn Reason, detail: Option<&str>) -> Item {
        Item {
            trust: Some(message.trust),
            question: Some(message.preview).filter(|preview| !preview.is_empty()),
            thread_id: Some(message.thread.thread_id()),
            answer_goes_to: third_parties(&message.summary),
            remedy: reason.remedy(&message.summary.id),
            ..Item::new(
                kind,
                message.address.to_string(),
                message.summary,
                reason.code().into(),
                reason.explain(detail),
            )
        }
    }

    fn of_delivery(delivery: &Delivery, message: Message) -> Item {
        let kind = match delivery.state.status() {
            Status::Held => Kind::HeldMail,
            Status::Unanswered => Kind::Unanswered,
            _ => Kind::ParkedDelivery,
        };
        let (reason, detail) = delivery.state.reason().expect("a stopped delivery has a reason");
        Item {
            version: version_of_delivery(delivery),
            route: Some(delivery.route.clone()),
            ..Item::of_mail(kind, message, reason, detail)
        }
    }

    fn of_send(db: &Db, send: OutboxEntry) -> Result<Item> {
        let (kind, reason) = match (&send.state, send.author) {
            (State::Review(review), Author::Route) => (Kind::Answer, Some(review.kind.into())),
            (State::Review(review), _) => (Kind::HeldSend, Some(review.kind.into())),
            (State::Parked(_), _) => (Kind::ParkedSend, send.state.code()),
            (State::Unknown, _) => (Kind::UnknownSend, send.state.code()),
            _ => (Kind::FailedSend, send.state.code()),
        };
        let (reason, detail) =
            (reason.unwrap_or_default().to_owned(), send.state.detail().unwrap_or_default().to_owned());
        let mailbox = db.mailbox(send.mailbox)?.address;
        // Whoever approves it must see everyone who would get it.
        let summary =
            Summary { id: send.id.clone(), to: send.mail.recipients().cloned().collect(), ..send.summary(&mailbox) };
        let (version, remedy) = (version_of_send(&send), remedy_for_send(&send));
        let encloses = Enclosure::of(db, &send)?;
        let mut earlier = db.answered_by(&send)?;
        earlier.retain(|&key| Some(key) != send.parent);
        earlier.sort();
        let earlier_questions = earlier.into_iter().map(|key| Ok(db.message(key)?.preview)).collect::<Result<_>>()?;
        let files: Vec<_> = send.mail.files.into_iter().map(|file| file.filename).collect();
        let parent = send.parent.map(|key| db.message(key)).transpose()?;
        Ok(Item {
            version,
            remedy,
            text: Some(send.mail.text),
            html: send.mail.html.filter(|_| send.author != Author::Route),
            attachments: unless_empty(files),
            thread_id: parent.as_ref().map(|parent| parent.thread.thread_id()),
            answer_goes_to: parent.as_ref().filter(|_| send.is_reply).and_then(|parent| third_parties(&parent.summary)),
            question: parent.as_ref().filter(|_| send.is_reply).map(|parent| parent.preview.clone()),
            earlier_questions,
            in_reply_to: parent.map(|parent| parent.summary.id),
            extras: Extras {
                cc: unless_empty(send.mail.cc),
                bcc: unless_empty(send.mail.bcc),
                reply_to: unless_empty(send.mail.reply_to),
                template: send.mail.template,
                send_at: send.mail.send_at,
                forwards: encloses.as_ref().map(|enclosure| enclosure.id.clone()),
                encloses,
            },
            ..Item::new(kind, mailbox.to_string(), summary, reason, detail)
        })
    }
}

fn unless_empty(list: Vec<String>) -> Option<Vec<String>> {
    Some(list).filter(|list| !list.is_empty())
}

fn third_parties(mail: &Summary) -> Option<Vec<String>> {
    unless_empty(mail.reply_to.iter().filter(|address| Address::of(address).ok() != mail.sender()).cloned().collect())
}

/// What to do about a send that waits for a person.
pub(super) fn remedy_for_send(send: &OutboxEntry) -> Option<String> {
    match send.state.code() {
        _ if !send.state.waits_for_a_person() => None,
        Some(code) => Some(remedy_for(code).to_owned()),
        None => Some(format!("`restante approve {0}`, with --edit to change it, or `restante reject {0}`", send.id)),
    }
}

pub(super) fn version_of_send(send: &OutboxEntry) -> String {
    let why = if let State::Review(review) = &send.state { &review.why } else { "" };
    version(&[&send.id, &send.state.status().to_string(), why, &send.spent_keys.to_string(), &send.mail.text])
}

pub(super) fn version_of_delivery(delivery: &Delivery) -> String {
    version(&[&delivery.route, &delivery.state.to_string(), &delivery.counters.round.to_string()])
}

pub(super) fn version_of_thread(hold: Hold) -> String {
    version(&[hold.code()])
}

fn version(parts: &[&str]) -> String {
    format!("{:016x}", digest(&parts.iter().map(|part| part.as_bytes()).collect::<Vec<_>>()))
}

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
struct List {
    /// The most of each kind; default 500.
    limit: Option<u32>,
    /// Skip so many of each kind; from `next_offset`.
    #[serde(default)]
    offset: u32,
    #[serde(default)]
    newest_first: bool,
    /// Only the items that have this id, or that answer the message with it.
    id: Option<String>,
    /// Leave the provider's queue out.
    #[serde(default)]
    local_only: bool,
}

#[derive(Serialize, Deserialize)]
pub struct Pending {
    pub pending: Vec<Item>,
    /// How many items wait here, on all pages.
    pub total: u32,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub next_offset: Option<u32>,
    /// What could not be listed.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub warnings: Vec<String>,
}

async fn list(call: Call, input: List) -> Result<Pending> {
    let page =
        Page { limit: input.limit.unwrap_or(DEFAULT_LIMIT), offset: input.offset, newest_first: input.newest_first };
    let id = input.id.clone();
    let read = call.store.read(move |db| {
        let next = Page { limit: 1, offset: page.offset.saturating_add(page.limit), ..page };
        let (waiting, has_more) = match &id {
            Some(id) => (about(db, id)?, false),
            None => (db.pending(page)?, !db.pending(next)?.is_empty()),
        };
        let items = waiting.into_iter().map(|waiting| Item::of(db, waiting)).collect::<Result<Vec<_>>>()?;
        Ok((items, db.pending_count()?, has_more.then_some(next.offset)))
    });
    let (mut pending, total, next_offset) = read.await?;
    let mut warnings = Vec::new();
    if next_offset.is_some() && page.offset == 0 {
        warnings.push(format!("{} more are not shown; raise `limit`", total as usize - pending.len()));
    }
    let asks_provider = !input.local_only && page.offset == 0;
    for session in call.directory.sessions().into_iter().filter(|session| session.identity.administers && asks_provider)
    {
        let Some(queue) = session.provider.review_queue() else { continue };
        let Ok(Ok(reviews)) = tokio::time::timeout(PROVIDER_WAIT, queue.reviews()).await else {
            warnings
                .push(format!("the provider's review queue for account {} cannot be read now", session.account.name));
            continue;
        };
        let item = |review: Review| {
            Item::new(Kind::ProviderReview, review.mailbox, review.summary, "provider_review".into(), review.reason)
        };
        pending.extend(reviews.into_iter().map(item).filter(|item| input.id.as_ref().is_none_or(|id| item.id == *id)));
    }
    Ok(Pending { pending, total, next_offset, warnings })
}

/// All that waits about the message or the send with this id.
fn about(db: &Db, id: &str) -> Result<Vec<PendingItem>> {
    let id = &db.complete_id(None, id, true)?;
    let send = db.send_named(None, id)?.filter(|send| send.state.waits_for_a_person());
    let mut waiting = Vec::from_iter(send.map(|send| PendingItem::Send(send.into())));
    for message in db.messages_named(id)? {
        waiting.extend(db.pending_about(&message)?);
    }
    Ok(waiting)
}
