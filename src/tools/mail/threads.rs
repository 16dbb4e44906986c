//! `get_thread`, and e2a's conversation tools, which here are about the same real threads.

use std::collections::BTreeSet;

use anyhow::Result;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_with::skip_serializing_none;

use crate::{
    mail::Address,
    store::{Db, Key, Message},
    time::Time,
    tools::{
        Call, Effect, Tool, ToolError,
        scope::Scope,
        view::{self, Excerpt, Listed, Shown},
    },
};

const TURN_CHARS: usize = 4000;
/// The most messages that a conversation lists and counts.
const CONVERSATION_DEPTH: u32 = 1000;

pub(super) fn tools() -> Vec<Tool> {
    vec![
        Tool::new(
            "get_thread",
            Effect::Read,
            get_thread,
            "Read a whole thread, both directions, oldest first, with each message's text, and mark it read. \
             Give `message_id` or `thread_id`. `next_cursor` leads to earlier messages.",
        )
        .showing_mail(),
        Tool::new("list_conversations", Effect::Read, list, "List threads, by their latest message, newest first.")
            .showing_mail(),
        Tool::new("get_conversation", Effect::Read, get, "A thread's participants, labels and messages, without text.")
            .showing_mail(),
    ]
}

/// The thread that a thread id or a provider's conversation id names.
pub(in crate::tools) fn named(db: &Db, scope: &Scope, id: &str) -> Result<Option<Key>> {
    if let Some(key) = Key::of_thread_id(id) {
        // The id stays good when its thread is merged into another.
        let member = db
            .message_if_kept(key)?
            .map_or_else(|| db.thread(key, None, 1).map(|mut one| one.pop()), |m| Ok(Some(m)))?;
        if let Some(member) = member {
            return Ok(scope.holds(db, member.mailbox)?.then_some(member.thread));
        }
    }
    scope.ids(db)?.into_iter().find_map(|mailbox| db.conversation_thread(mailbox, id).transpose()).transpose()
}

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
struct GetThread {
    message_id: Option<String>,
    thread_id: Option<String>,
    email: Option<Address>,
    cursor: Option<String>,
    /// 1 to 100; default 20.
    limit: Option<u32>,
    /// Leave it unread.
    #[serde(default)]
    peek: bool,
}

#[skip_serializing_none]
#[derive(Serialize, Deserialize)]
pub struct Thread {
    pub thread_id: String,
    pub messages: Vec<Shown>,
    pub next_cursor: Option<String>,
}

async fn get_thread(call: Call, input: GetThread) -> Result<Thread> {
    let scope = call.scope(input.email)?;
    let (before, limit) = (view::read_cursor(input.cursor.as_deref())?.map(Key), view::page_size(input.limit, 20)?);
    let id =
        input.message_id.or(input.thread_id).ok_or_else(|| ToolError::invalid("give `message_id` or `thread_id`"))?;
    let read = call.store.read(move |db| {
        let thread =
            named(db, &scope, &id)?.map_or_else(|| scope.message(db, &id).map(|message| message.thread), Ok)?;
        let messages = db.thread(thread, before, limit)?;
        let oldest = messages.iter().map(|message| message.key).min();
        let has_more = oldest.is_some() && !db.thread(thread, oldest, 1)?.is_empty();
        let excerpt = Excerpt { max_chars: TURN_CHARS, ..Excerpt::default() };
        let show = |message: Message| Ok((message.key, Shown::of(db, message, excerpt)?));
        let (keys, messages) = messages.into_iter().map(show).collect::<Result<(Vec<_>, Vec<_>)>>()?;
        let next_cursor = oldest.filter(|_| has_more).map(|key| view::cursor(key.0));
        Ok((keys, Thread { thread_id: thread.thread_id(), messages, next_cursor }))
    });
    let (keys, mut thread) = read.await?;
    if !input.peek {
        call.mark_read(keys.into_iter().zip(&mut thread.messages)).await;
    }
    Ok(thread)
}

#[skip_serializing_none]
#[derive(Serialize)]
struct Conversation {
    /// The provider's, where it has one for any message of the thread.
    id: String,
    thread_id: String,
    email: Address,
    first_message_at: Time,
    last_message_at: Time,
    message_count: usize,
    inbound_count: usize,
    outbound_count: usize,
    has_unread: bool,
    latest_subject: String,
    latest_from: Option<String>,
}

/// A thread's live messages and what they add up to; `None` if all are in the trash.
fn conversation(db: &Db, thread: Key) -> Result<Option<(Conversation, Vec<Message>)>> {
    let mut messages = db.thread(thread, None, CONVERSATION_DEPTH)?;
    messages.retain(|message| message.summary.deleted_at.is_none());
    let Some((first, last)) = messages.first().zip(messages.last()) else { return Ok(None) };
    let inbound_count = messages.iter().filter(|message| message.is_inbound()).count();
    let thread_id = thread.thread_id();
    let conversation = Conversation {
        id: messages.iter().find_map(|message| message.summary.conversation_id.clone()).unwrap_or(thread_id.clone()),
        thread_id,
        email: last.address.clone(),
        first_message_at: first.summary.created_at,
        last_message_at: last.summary.created_at,
        message_count: messages.len(),
        inbound_count,
        outbound_count: messages.len() - inbound_count,
        has_unread: messages.iter().any(|message| message.summary.unread),
        latest_subject: last.summary.subject.clone(),
        latest_from: last.summary.header_from.clone(),
    };
    Ok(Some((conversation, messages)))
}

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
struct List {
    email: Option<Address>,
    since: Option<Time>,
    until: Option<Time>,
    cursor: Option<String>,
    /// 1 to 100; default 25.
    limit: Option<u32>,
}

#[skip_serializing_none]
#[derive(Serialize)]
struct Conversations {
    conversations: Vec<Conversation>,
    next_cursor: Option<String>,
}

async fn list(call: Call, input: List) -> Result<Conversations> {
    let scope = call.scope(input.email)?;
    let (before, limit) = (view::read_cursor(input.cursor.as_deref())?.map(Key), view::page_size(input.limit, 25)?);
    let read = call.store.read(move |db| {
        let mut heads = db.thread_heads(&scope.ids(db)?, (input.since, input.until), before, limit + 1)?;
        let has_more = heads.len() > limit as usize;
        heads.truncate(limit as usize);
        let found = heads.iter().filter_map(|head| conversation(db, head.thread).transpose());
        Ok(Conversations {
            conversations: found.map(|found| Ok(found?.0)).collect::<Result<_>>()?,
            next_cursor: heads.last().filter(|_| has_more).map(|head| view::cursor(head.key.0)),
        })
    });
    read.await
}

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
struct Get {
    conversation_id: String,
    email: Option<Address>,
}

#[derive(Serialize)]
struct Whole {
    #[serde(flatten)]
    conversation: Conversation,
    participants: BTreeSet<Address>,
    labels: BTreeSet<String>,
    messages: Vec<Listed>,
}

async fn get(call: Call, input: Get) -> Result<Whole> {
    let (scope, id) = (call.scope(input.email)?, input.conversation_id);
    let read = call.store.read(move |db| {
        let found = named(db, &scope, &id)?.map(|thread| conversation(db, thread)).transpose()?.flatten();
        let (conversation, messages) = found.ok_or_else(|| ToolError::not_found("conversation", &id))?;
        let parties = messages.iter().flat_map(|m| m.summary.header_from.iter().chain(m.summary.recipients()));
        Ok(Whole {
            conversation,
            participants: parties.filter_map(|party| Address::of(party).ok()).collect(),
            labels: messages.iter().flat_map(Message::labels).cloned().collect(),
            messages: messages.into_iter().map(Listed::from).collect(),
        })
    });
    read.await
}
