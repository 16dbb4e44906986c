//! `list_messages` and `search_messages`.

use anyhow::{Result, bail};
use jiff::tz::TimeZone;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::threads;
use crate::{
    mail::{
        Address, Label,
        query::{self, Clause, Header, Query, Term},
    },
    store::{Db, Key, Message, Order, Selection},
    time::Time,
    tools::{
        Call, Effect, Tool, ToolError,
        view::{self, Listed},
    },
};

const MAX_LABELS: usize = 50;
const MAX_PART_BYTES: usize = 200;

pub(super) fn tools() -> Vec<Tool> {
    vec![
        Tool::new(
            "list_messages",
            Effect::Read,
            list,
            "List mail from the local mirror, newest first. By default: unread inbound mail that is in no bucket.",
        )
        .showing_mail(),
        Tool::new(
            "search_messages",
            Effect::Read,
            search,
            "Search subjects, text, addresses and attachment names of all mail, offline too. Returns snippets.",
        )
        .showing_mail(),
    ]
}

#[derive(Serialize, Deserialize)]
pub struct Messages {
    pub messages: Vec<Listed>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub next_cursor: Option<String>,
}

#[derive(Clone, Copy, PartialEq, Deserialize, JsonSchema)]
#[serde(rename_all = "lowercase")]
enum Directions {
    Inbound,
    Outbound,
    All,
}

#[derive(Clone, Copy, Deserialize, JsonSchema)]
#[serde(rename_all = "lowercase")]
enum ReadStatus {
    Unread,
    Read,
    All,
}

#[derive(Clone, Copy, PartialEq, Deserialize, JsonSchema)]
#[serde(rename_all = "lowercase")]
enum Sort {
    Asc,
    Desc,
}

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
struct List {
    /// The mailbox; all if left out.
    email: Option<Address>,
    direction: Option<Directions>,
    read_status: Option<ReadStatus>,
    sort: Option<Sort>,
    /// Part of the sender's address.
    from_: Option<String>,
    subject_contains: Option<String>,
    conversation_id: Option<String>,
    since: Option<Time>,
    until: Option<Time>,
    /// All must match.
    #[serde(default)]
    labels: Vec<Label>,
    /// List the trash.
    #[serde(default)]
    deleted: bool,
    /// An expression over label, from, subject and created, with AND, OR, NOT.
    filter: Option<String>,
    cursor: Option<String>,
    /// 1 to 100; default 25.
    limit: Option<u32>,
}

impl List {
    fn clauses(&self) -> Result<Vec<Clause>> {
        if self.labels.len() > MAX_LABELS
            || self.from_.iter().chain(&self.subject_contains).any(|part| part.len() > MAX_PART_BYTES)
        {
            bail!(ToolError::invalid(format!(
                "the limits are {MAX_LABELS} `labels`, and {MAX_PART_BYTES} bytes of `from_` or `subject_contains`"
            )));
        }
        let not = |term| Clause::Not(Box::new(Clause::Term(term)));
        let direction = self.direction.unwrap_or(if self.deleted { Directions::All } else { Directions::Inbound });
        let is_inbox = direction == Directions::Inbound && !self.deleted;
        let mut clauses = match self.read_status.unwrap_or(if is_inbox { ReadStatus::Unread } else { ReadStatus::All })
        {
            ReadStatus::Unread => vec![Clause::Term(Term::Unread)],
            ReadStatus::Read => vec![Clause::Term(Term::Inbound), not(Term::Unread)],
            ReadStatus::All => vec![],
        };
        clauses.extend((direction == Directions::Outbound).then(|| not(Term::Inbound)));
        let terms = [
            (direction == Directions::Inbound).then_some(Term::Inbound),
            self.deleted.then_some(Term::Trashed),
            self.from_.clone().map(|part| Term::containing(Header::From, [part])),
            self.subject_contains.clone().map(|part| Term::containing(Header::Subject, [part])),
            self.since.map(|time| Term::After(time.timestamp())),
            self.until.map(|time| Term::Before(time.timestamp())),
        ];
        let labels = self.labels.iter().map(|label| Term::Label(label.as_str().to_owned()));
        clauses.extend(terms.into_iter().flatten().chain(labels).map(Clause::Term));
        if let Some(filter) = &self.filter {
            clauses.extend(query::filter(filter)?.all);
        }
        Ok(clauses)
    }
}

async fn list(call: Call, input: List) -> Result<Messages> {
    let (scope, clauses) = (call.scope(input.email.clone())?, input.clauses()?);
    let (after, limit) = (view::read_cursor(input.cursor.as_deref())?.map(Key), view::page_size(input.limit, 25)?);
    let order = if input.sort == Some(Sort::Asc) { Order::Oldest(after) } else { Order::Newest(after) };
    let asks_for_filed = !input.labels.is_empty() || input.filter.is_some() || input.conversation_id.is_some();
    let inbox_only = !asks_for_filed && !input.deleted && input.direction.is_none_or(|d| d == Directions::Inbound);
    let read = call.store.read(move |db| {
        let mut selection = Selection { inbox_only, ..Selection::new(scope.ids(db)?, clauses, order, limit) };
        if let Some(id) = &input.conversation_id {
            selection.thread = threads::named(db, &scope, id)?;
            selection.query.all.extend(selection.thread.is_none().then_some(Clause::Term(Term::Nothing)));
        }
        page(db, selection, |message| Ok(message.into()))
    });
    read.await
}

#[derive(Clone, Copy, PartialEq, Deserialize, JsonSchema)]
#[serde(rename_all = "lowercase")]
enum Ranking {
    Newest,
    Relevance,
}

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
struct Search {
    /// Words, "a phrase", prefix*, OR, -word, from:, to:, subject:, label:, is:unread, is:sent, has:attachment,
    /// before:2027-01-31, after:.
    query: String,
    /// The mailbox; all if left out.
    email: Option<Address>,
    sort: Option<Ranking>,
    cursor: Option<String>,
    /// 1 to 100; default 20.
    limit: Option<u32>,
}

pub(in crate::tools) fn parse_query(text: &str) -> Result<Query> {
    Ok(query::search(text, &TimeZone::system())?)
}

async fn search(call: Call, input: Search) -> Result<Messages> {
    let (scope, query) = (call.scope(input.email)?, parse_query(&input.query)?);
    let (cursor, limit) = (view::read_cursor(input.cursor.as_deref())?, view::page_size(input.limit, 20)?);
    let order = match input.sort {
        Some(Ranking::Relevance) => Order::Relevance { skip: cursor.unwrap_or(0).try_into().unwrap_or(u32::MAX / 2) },
        _ => Order::Newest(cursor.map(Key)),
    };
    let read = call.store.read(move |db| {
        let selection = Selection::new(scope.ids(db)?, query.all.clone(), order, limit);
        page(db, selection, |mut message| {
            message.preview = snippet(db, &query, &message)?.unwrap_or(message.preview);
            Ok(message.into())
        })
    });
    read.await
}

/// The text around the first match, where neither the subject nor the preview shows one.
fn snippet(db: &Db, query: &Query, message: &Message) -> Result<Option<String>> {
    if !seeks_in_text(&query.all)
        || [&message.summary.subject, &message.preview].iter().any(|shown| query.snippet(shown).is_some())
    {
        return Ok(None);
    }
    db.snippet(message.key, query)
}

fn seeks_in_text(clauses: &[Clause]) -> bool {
    clauses.iter().any(|clause| match clause {
        Clause::Term(term) => matches!(term, Term::Text { field: None, .. }),
        Clause::Any(clauses) | Clause::All(clauses) => seeks_in_text(clauses),
        Clause::Not(_) => false,
    })
}

fn page(db: &Db, selection: Selection, show: impl Fn(Message) -> Result<Listed>) -> Result<Messages> {
    let (order, limit) = (selection.order, selection.limit);
    let mut found = db.find(&Selection { limit: limit + 1, ..selection })?;
    let has_more = found.len() > limit as usize;
    found.truncate(limit as usize);
    let next_cursor = found.last().filter(|_| has_more).map(|last| match order {
        Order::Relevance { skip } => view::cursor(i64::from(skip) + i64::from(limit)),
        _ => view::cursor(last.key.0),
    });
    Ok(Messages { messages: found.into_iter().map(show).collect::<Result<_>>()?, next_cursor })
}
