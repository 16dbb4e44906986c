//! Messages grouped by conversation id. Mail without an id, such as a first contact, is in no conversation.

use std::cmp::Reverse;
use std::collections::{BTreeSet, HashMap};

use axum::extract::State;
use jiff::Timestamp;
use serde::Serialize;
use serde_json::{Value, json};

use super::input::Params;
use super::{Json, Target};
use crate::sandbox::error::{Error, Result};
use crate::sandbox::gateway::{Index, Shared};
use crate::sandbox::message::Message;

#[derive(Serialize)]
struct Conversation<'a> {
    id: &'a str,
    first_message_at: Timestamp,
    last_message_at: Timestamp,
    message_count: usize,
    inbound_count: usize,
    outbound_count: usize,
    has_unread: bool,
    latest_subject: &'a str,
    latest_from: &'a str,
}

impl<'a> Conversation<'a> {
    /// Summarises `messages`, which must be sorted oldest first.
    fn of(messages: &[&'a Message]) -> Option<Self> {
        let (first, last) = (&messages.first()?.summary, &messages.last()?.summary);
        let inbound_count = messages.iter().filter(|message| message.is_inbound()).count();
        Some(Self {
            id: first.conversation_id.as_deref()?,
            first_message_at: first.created_at,
            last_message_at: last.created_at,
            message_count: messages.len(),
            inbound_count,
            outbound_count: messages.len() - inbound_count,
            has_unread: messages.iter().any(|message| message.is_unread()),
            latest_subject: &last.subject,
            latest_from: last.header_from.as_deref().unwrap_or_default(),
        })
    }
}

pub async fn list(State(gateway): State<Shared>, target: Target, params: Params) -> Result<Json> {
    let (since, until) = params.period()?;
    let period = since.unwrap_or(Timestamp::MIN)..until.unwrap_or(Timestamp::MAX);
    let gateway = gateway.lock();
    let mut groups: HashMap<_, Vec<_>> = HashMap::new();
    for message in gateway.indexed(&target.mailbox, Index::Live) {
        groups.entry(&message.summary.conversation_id).or_default().push(message);
    }
    let mut conversations: Vec<_> = groups.values().filter_map(|messages| Conversation::of(messages)).collect();
    conversations.retain(|conversation| period.contains(&conversation.last_message_at));
    conversations.sort_by_key(|conversation| Reverse((conversation.last_message_at, conversation.id)));
    params.page(&conversations)
}

pub async fn get(State(gateway): State<Shared>, target: Target) -> Result<Json> {
    let gateway = gateway.lock();
    let live = gateway.indexed(&target.mailbox, Index::Live);
    let messages: Vec<_> =
        live.filter(|message| message.summary.conversation_id.as_ref() == Some(&target.id)).collect();
    let mut view = json!(Conversation::of(&messages).ok_or_else(|| Error::not_found("conversation"))?);
    let rows: Vec<_> = messages.iter().map(|message| &message.summary).collect();
    let participants = rows.iter().flat_map(|row| row.header_from.iter().chain(&row.to).chain(&row.cc));
    view["participants"] = json!(participants.collect::<BTreeSet<_>>());
    view["labels"] = json!(rows.iter().flat_map(|row| &row.labels).collect::<BTreeSet<_>>());
    view["messages"] = json!(rows);
    for row in view["messages"].as_array_mut().into_iter().flatten().filter_map(Value::as_object_mut) {
        row.remove("size_bytes");
    }
    Ok(view.into())
}
