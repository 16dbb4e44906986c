//! `get_thread`, and e2a's conversation tools, which here are about the same real threads.

use std::{cmp::Reverse, collections::BTreeSet};

use anyhow::{Context, Result};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_with::skip_serializing_none;

use crate::{
    mail::{Address, parsed::bare_subject},
    store::{Db, Key, Message},
    time::Time,
    tools::{
        Call, Effect, Tool, ToolError,
        brief::FullOrBrief,
        scope::Scope,
        size_budget::Row,
        view::{self, Excerpt, Listed, Shown},
    },
};

const TURN_CHARS: usize = 4000;
/// The most messages that a conversation lists and counts.
const CONVERSATION_DEPTH: u32 = 1000;
const MAX_PARTICIPANTS: usize = 50;
const BODIES_PENDING: &str = "A message with `body_pending` is not fetched yet, so its text is missing here. \
    get_message fetches it at once.";
const MAY_BE_INCOMPLETE: &str = "Some mail of this mailbox is not fetched yet, so this thread may have more messages.";

pub(super) fn tools() -> Vec<Tool> {
    vec![
        Tool::new(
            "get_thread",
            Effect::Read,
            get_thread,
            "Read a thread (a message and all replies, yours too), oldest first, with texts, and mark it read. Give \
             `thread_id` or any `message_id` in it. A long thread gives its end; `next_cursor` leads further back.",
        )
        .showing_mail()
        .returning::<Thread>(),
        Tool::new(
            "list_conversations",
            Effect::Read,
            list,
            "List threads, latest activity first, one row for each. A conversation is a thread.",
        )
        .showing_mail()
        .returning::<Conversations>(),
        Tool::new(
            "get_conversation",
            Effect::Read,
            get,
            "A thread's participants, labels and message list. To read its texts, use get_thread.",
        )
        .showing_mail()
        .returning::<Whole>(),
    ]
}

/// The thread that a thread id or a provider's conversation id names.
pub(in crate::tools) fn named(db: &Db, scope: &Scope, id: &str) -> Result<Option<Key>> {
    if let Some(key) = db.complete_thread_id(id)? {
        // The id stays valid when its thread is merged into another.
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
    /// 1 to 100; default 20, or 100 with brief.
    limit: Option<u32>,
    /// Only sender, time and text of each message. Use it unless you need headers.
    #[serde(default)]
    brief: bool,
    /// Leave it unread.
    #[serde(default)]
    peek: bool,
}

#[skip_serializing_none]
#[derive(Serialize, Deserialize, JsonSchema)]
pub struct Thread<T = Shown> {
    pub thread_id: String,
    /// With `brief`: the subject of all messages that give none.
    pub subject: Option<String>,
    pub messages: Vec<T>,
    pub next_cursor: Option<String>,
    /// Why the result may be incomplete.
    pub note: Option<String>,
}

async fn get_thread(call: Call, input: GetThread) -> Result<Thread<FullOrBrief<Shown>>> {
    let scope = call.scope(input.email)?;
    let (before, limit) = (
        view::read_cursor(input.cursor.as_deref())?.map(Key),
        view::page_size(input.limit, if input.brief { 100 } else { 20 })?,
    );
    let id = input
        .message_id
        .filter(|id| !id.is_empty())
        .or(input.thread_id)
        .ok_or_else(|| ToolError::invalid("give `message_id` or `thread_id`"))?;
    let read = call.read(move |call, db| {
        let thread =
            named(db, &scope, &id)?.map_or_else(|| scope.message(db, &id).map(|message| message.thread), Ok)?;
        let mut messages = db.thread(thread, before, limit)?;
        let first = messages.first();
        let may_be_incomplete = first.map(|it| db.has_unfetched_inbound(it.mailbox)).transpose()? == Some(true);
        let subject = first.filter(|_| input.brief).map(|first| {
            call.shows(first.key, [first.summary.subject.as_str()]);
            first.summary.subject.clone()
        });
        let mut without_text = Vec::new();
        let in_order: Vec<_> = messages.iter().map(|message| message.key).collect();
        messages.sort_by_key(|message| Reverse(message.key));
        let mut rows = call.rows(call.size_budget().without(&subject), messages, |message| {
            let key = message.key;
            let shown = Shown::of(db, message, Excerpt { max_chars: TURN_CHARS, ..call.excerpt() })?;
            without_text.extend(shown.listed.body_pending.filter(|_| shown.text.is_empty()).map(|_| key));
            let mut row = FullOrBrief::new(shown, input.brief);
            if let FullOrBrief::Brief(brief) = &mut row {
                brief.subject.take_if(|its| subject.as_deref().map(bare_subject) == Some(bare_subject(its)));
            }
            Ok(row)
        })?;
        let oldest = rows.last().map(|(key, _)| *key);
        let has_more = oldest.is_some() && !db.thread(thread, oldest, 1)?.is_empty();
        let next_cursor = oldest.filter(|_| has_more).map(|key| view::cursor(key.0));
        rows.sort_by_key(|(key, _)| in_order.iter().position(|other| other == key));
        let (keys, messages): (Vec<_>, _) = rows.into_iter().unzip();
        let lacks_text = without_text.iter().any(|key| keys.contains(key));
        let notes = [lacks_text.then_some(BODIES_PENDING), may_be_incomplete.then_some(MAY_BE_INCOMPLETE)];
        let note = Some(Vec::from_iter(notes.into_iter().flatten()).join(" ")).filter(|note| !note.is_empty());
        Ok((keys, Thread { thread_id: thread.thread_id(), subject, messages, next_cursor, note }))
    });
    let (keys, mut thread) = read.await?;
    if !input.peek {
        let rows = keys.into_iter().zip(&mut thread.messages);
        call.mark_read(rows.filter_map(|(key, row)| Some((key, row.unread_status()?)))).await;
    }
    Ok(thread)
}

#[skip_serializing_none]
#[derive(Serialize, JsonSchema)]
struct Conversation {
    /// The provider's conversation id, if any message of the thread has one.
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

impl Row for Conversation {
    fn texts(&self) -> Vec<&str> {
        self.latest_from.iter().chain([&self.latest_subject]).map(String::as_str).collect()
    }
}

/// A thread's messages that are not in the trash, and their summary; `None` if there are none.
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
#[derive(Serialize, JsonSchema)]
struct Conversations {
    conversations: Vec<Conversation>,
    next_cursor: Option<String>,
}

async fn list(call: Call, input: List) -> Result<Conversations> {
    let scope = call.scope(input.email)?;
    let (before, limit) = (view::read_cursor(input.cursor.as_deref())?.map(Key), view::page_size(input.limit, 25)?);
    let read = call.read(move |call, db| {
        let heads = db.thread_heads(&scope.ids(db)?, (input.since, input.until), before, limit + 1)?;
        let (head_count, wanted) = (heads.len(), heads.into_iter().take(limit as usize));
        let rows = call.rows(call.size_budget(), wanted, |head| {
            Ok(conversation(db, head.thread)?.context("a listed thread has no message outside the trash")?.0)
        })?;
        let next_cursor = rows.last().filter(|_| rows.len() < head_count).map(|(head, _)| view::cursor(head.0));
        Ok(Conversations { conversations: rows.into_iter().map(|(_, row)| row).collect(), next_cursor })
    });
    read.await
}

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
struct Get {
    /// Or a thread_id.
    conversation_id: String,
    cursor: Option<String>,
    email: Option<Address>,
}

#[skip_serializing_none]
#[derive(Serialize, JsonSchema)]
struct Whole {
    #[serde(flatten)]
    conversation: Conversation,
    participants: BTreeSet<Address>,
    /// How many there are in all, if `participants` has only the first to appear.
    participant_count: Option<usize>,
    labels: BTreeSet<String>,
    messages: Vec<Listed>,
    /// Leads to earlier messages.
    next_cursor: Option<String>,
}

async fn get(call: Call, input: Get) -> Result<Whole> {
    let (scope, id) = (call.scope(input.email)?, input.conversation_id);
    let before = view::read_cursor(input.cursor.as_deref())?.unwrap_or(i64::MAX);
    let read = call.read(move |call, db| {
        let found = named(db, &scope, &id)?.map(|thread| conversation(db, thread)).transpose()?.flatten();
        let (conversation, messages) = found.ok_or_else(|| ToolError::not_found("conversation", &id))?;
        let conversation = match messages.last() {
            Some(latest) => call.noted(latest.key, conversation),
            None => conversation,
        };
        let (participants, participant_count) = participants(call, &messages);
        let labels: BTreeSet<_> = messages.iter().flat_map(Message::labels).cloned().collect();
        let budget = call.size_budget().without(&(&conversation, &participants, &labels));
        let mut earlier: Vec<_> = messages.into_iter().filter(|message| message.key.0 < before).collect();
        earlier.sort_by_key(|message| Reverse(message.key));
        let (count, rows) = (earlier.len(), call.rows(budget, earlier, |message| Ok(Listed::from(message)))?);
        let next_cursor = rows.last().filter(|_| rows.len() < count).map(|(oldest, _)| view::cursor(oldest.0));
        let messages = rows.into_iter().rev().map(|(_, row)| row).collect();
        Ok(Whole { conversation, participants, participant_count, labels, messages, next_cursor })
    });
    read.await
}

/// The participants that the caller is shown, and the number of all of them if that is greater.
fn participants(call: &Call, messages: &[Message]) -> (BTreeSet<Address>, Option<usize>) {
    let most = if call.grant.small_results { MAX_PARTICIPANTS } else { usize::MAX };
    let (mut all, mut shown) = (BTreeSet::new(), BTreeSet::new());
    for message in messages {
        let parties = message.summary.header_from.iter().chain(message.summary.recipients());
        for address in parties.filter_map(|party| Address::of(party).ok()) {
            if all.insert(address.clone()) && shown.len() < most {
                call.shows(message.key, [address.as_str()]);
                shown.insert(address);
            }
        }
    }
    let count = (all.len() > shown.len()).then_some(all.len());
    (shown, count)
}
