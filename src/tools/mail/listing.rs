//! `list_messages` and `search_messages`.

use std::time::Duration;

use anyhow::{Result, bail};
use jiff::tz::TimeZone;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_with::skip_serializing_none;

use super::threads;
use crate::{
    mail::{
        Address, Label,
        query::{self, Clause, Header, Query, Term},
    },
    store::{Db, Key, MailboxId, Message, Order, RANKED_HITS, Selection},
    time::Time,
    tools::{
        Call, Effect, Tool, ToolError,
        brief::{Brief, FullOrBrief},
        size_budget::SizeBudget,
        view::{self, Listed},
    },
};

const MAX_LABELS: usize = 50;
const MAX_PART_BYTES: usize = 200;
/// Counting takes time for each match, so it stops at these numbers.
const MOST_COUNTED: u32 = 1000;
const MOST_COUNTED_FOR_BRIEF: u32 = 100_000;
/// A count that takes longer is left out.
const COUNT_PATIENCE: Duration = Duration::from_secs(1);
/// The limits of `unsent`, which must leave room for the messages.
const MAX_UNSENT: u32 = 25;
const UNSENT_BYTES: usize = 6000;

pub(super) fn tools() -> Vec<Tool> {
    vec![
        Tool::new(
            "list_messages",
            Effect::Read,
            list,
            "List mail, newest first, without marking it read. By default: the unread mail in the inbox. `total` counts \
             all matches. A page may hold fewer than `limit`; pass `next_cursor` as `cursor` for more.",
        )
        .showing_mail().returning::<Messages>(),
        Tool::new(
            "search_messages",
            Effect::Read,
            search,
            "Search all mail, read or not, by its subject, text, addresses and attachments. Returns snippets.",
        )
        .showing_mail().returning::<Messages>(),
    ]
}

#[skip_serializing_none]
#[derive(Serialize, Deserialize, JsonSchema)]
pub struct Messages<T = Listed> {
    pub messages: Vec<T>,
    pub next_cursor: Option<String>,
    /// The matches on all pages.
    pub total: Option<u32>,
    /// Stands in place of `total` if there are too many to count.
    pub total_at_least: Option<u32>,
    /// On the first page of outbound mail: the newest sends that are still on this machine.
    pub unsent: Option<Vec<Brief>>,
    pub note: Option<String>,
}

/// The arguments that say how much a listing returns.
#[derive(Deserialize, JsonSchema)]
struct Paging {
    /// Small rows: id, sender, subject, time. Use it for more than a few messages.
    #[serde(default)]
    brief: bool,
    cursor: Option<String>,
    /// 1 to 100; default 25 in a list, 20 in a search, and 100 with brief.
    limit: Option<u32>,
    /// For the command line, which shows no total.
    #[serde(default)]
    #[schemars(skip)]
    skip_total: bool,
    /// Rows without anything that a sender wrote, for the list of MCP resources.
    #[serde(default)]
    #[schemars(skip)]
    ids_only: bool,
}

impl Paging {
    fn cursor(&self) -> Result<Option<i64>, ToolError> {
        view::read_cursor(self.cursor.as_deref())
    }

    fn limit(&self, default: u32) -> Result<u32, ToolError> {
        view::page_size(self.limit, if self.brief { 100 } else { default })
    }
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
    /// Only this thread.
    conversation_id: Option<String>,
    /// Times are of arrival, not of the Date header.
    since: Option<Time>,
    until: Option<Time>,
    /// All must match. Also finds mail whose label keeps it out of the inbox.
    #[serde(default)]
    labels: Vec<Label>,
    /// List the trash.
    #[serde(default)]
    deleted: bool,
    /// An expression over label, from, subject and created, with AND, OR, NOT.
    filter: Option<String>,
    #[serde(flatten, deserialize_with = "crate::tools::named")]
    paging: Paging,
}

impl List {
    /// Whether the caller gave a filter but no read status, so that the default hides matches that are read.
    fn filters_unread_by_default(&self) -> bool {
        let has_text =
            [&self.from_, &self.subject_contains, &self.conversation_id, &self.filter].iter().any(|it| it.is_some());
        let is_filtered = has_text || self.since.or(self.until).is_some() || !self.labels.is_empty();
        is_filtered
            && self.read_status.is_none()
            && !self.deleted
            && self.direction.is_none_or(|it| it == Directions::Inbound)
    }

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

async fn list(call: Call, input: List) -> Result<Messages<FullOrBrief<Listed>>> {
    let (scope, clauses) = (call.scope(input.email.clone())?, input.clauses()?);
    let (after, limit) = (input.paging.cursor()?.map(Key), input.paging.limit(25)?);
    let order = if input.sort == Some(Sort::Asc) { Order::Oldest(after) } else { Order::Newest(after) };
    let asks_for_filed = !input.labels.is_empty() || input.filter.is_some() || input.conversation_id.is_some();
    let inbox_only = !asks_for_filed && !input.deleted && input.direction.is_none_or(|d| d == Directions::Inbound);
    let read = call.read(move |call, db| {
        let mut selection = Selection { inbox_only, ..Selection::new(scope.ids(db)?, clauses, order, limit) };
        if let Some(id) = &input.conversation_id {
            selection.thread = threads::named(db, &scope, id)?;
            selection.query.all.extend(selection.thread.is_none().then_some(Clause::Term(Term::Nothing)));
        }
        let lists_unsent = input.direction == Some(Directions::Outbound) && !input.deleted && after.is_none();
        let (unsent, note) = if lists_unsent { unsent(call, db, &selection.mailboxes)?.unzip() } else { (None, None) };
        let budget = call.size_budget().without(&(&unsent, &note));
        let mut result = Messages { unsent, note, ..page(call, db, budget, selection.clone(), &input.paging, None)? };
        if result.messages.is_empty() && after.is_none() && input.filters_unread_by_default() {
            selection.query.all.retain(|clause| *clause != Clause::Term(Term::Unread));
            if db.count_within(&Selection { order: Order::Unsorted, limit: 1, ..selection }, COUNT_PATIENCE)? == Some(1)
            {
                result.note = Some("No unread mail matches, but read mail does. Pass `read_status: all`.".into());
            }
        }
        Ok(result)
    });
    read.await
}

/// The rows of the sends that no provider has taken, with a note that explains them; `None` if there are none.
fn unsent(call: &Call, db: &Db, mailboxes: &[MailboxId]) -> Result<Option<(Vec<Brief>, String)>> {
    let sends = db.unsent(mailboxes, MAX_UNSENT + 1)?;
    let rows = SizeBudget::of_bytes(UNSENT_BYTES).fill(sends.iter().take(MAX_UNSENT as usize).map(|send| {
        let address = db.mailbox(send.mailbox)?.address;
        let email = (mailboxes.len() > 1).then(|| address.clone());
        let outbox_state = Some(send.state.status());
        Ok((send.parent, Brief { email, outbox_state, ..Brief::of(Listed::unsent(send, address)) }))
    }))?;
    let mut note =
        "`unsent` has the held, scheduled, queued and failed sends that are still on this machine, whatever \
                    the filters. They are not in `messages` or `total`."
            .to_owned();
    if rows.len() < sends.len() {
        note += " It shows only the newest.";
    }
    for (parent, row) in &rows {
        // A reply or a forward has the subject of its parent.
        if let Some(parent) = parent {
            call.shows(*parent, row.subject.as_deref());
        }
    }
    Ok((!rows.is_empty()).then(|| (rows.into_iter().map(|(_, row)| row).collect(), note)))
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
    /// filename:, newer_than:7d, older_than:, before:2027-01-31, after: (dates of arrival).
    query: String,
    /// The mailbox; all if left out.
    email: Option<Address>,
    sort: Option<Ranking>,
    #[serde(flatten, deserialize_with = "crate::tools::named")]
    paging: Paging,
}

pub(in crate::tools) fn parse_query(text: &str) -> Result<Query> {
    Ok(query::search(text, &TimeZone::system())?)
}

async fn search(call: Call, input: Search) -> Result<Messages<FullOrBrief<Listed>>> {
    let (scope, query) = (call.scope(input.email)?, parse_query(&input.query)?);
    let (cursor, limit) = (input.paging.cursor()?, input.paging.limit(20)?);
    let order = match input.sort {
        Some(Ranking::Relevance) => Order::Relevance { skip: cursor.unwrap_or(0).try_into().unwrap_or(u32::MAX / 2) },
        _ => Order::Newest(cursor.map(Key)),
    };
    let (store, has_text) = (call.store.clone(), query.all.iter().any(Clause::has_text));
    let read = store.search(has_text, move |db| {
        let selection = Selection::new(scope.ids(db)?, query.all.clone(), order, limit);
        page(&call, db, call.size_budget(), selection, &input.paging, Some(&query))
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

/// `search` is the query whose matches the snippets show.
fn page(
    call: &Call,
    db: &Db,
    budget: SizeBudget,
    selection: Selection,
    paging: &Paging,
    search: Option<&Query>,
) -> Result<Messages<FullOrBrief<Listed>>> {
    let found = db.find(&Selection { limit: selection.limit + 1, ..selection.clone() })?;
    let is_all_unread = selection.query.all.contains(&Clause::Term(Term::Unread));
    let row = |mut message: Message| {
        if let Some(query) = search {
            message.preview = snippet(db, query, &message)?.unwrap_or(message.preview);
        }
        if !paging.brief {
            return Ok(FullOrBrief::Full(message.into()));
        }
        let email = (selection.mailboxes.len() > 1).then(|| message.address.clone());
        let brief = if search.is_some() { Brief::with_snippet(message) } else { Brief::of(message.into()) };
        Ok(FullOrBrief::Brief(Brief { email, read_status: brief.read_status.filter(|_| !is_all_unread), ..brief }))
    };
    let bare = |Message { key, address, summary, .. }| {
        (
            key,
            FullOrBrief::Brief(Brief {
                id: summary.id,
                email: Some(address),
                created_at: Some(summary.created_at),
                ..Brief::default()
            }),
        )
    };
    let (found_count, wanted) = (found.len(), found.into_iter().take(selection.limit as usize));
    let rows = if paging.ids_only { wanted.map(bare).collect() } else { call.rows(budget, wanted, row)? };
    let next_cursor = rows.last().filter(|_| rows.len() < found_count).map(|(last, _)| match selection.order {
        Order::Relevance { skip } => view::cursor(i64::from(skip) + rows.len() as i64),
        _ => view::cursor(last.0),
    });

    let is_past_ranked =
        matches!(selection.order, Order::Relevance { skip } if skip + rows.len() as u32 >= RANKED_HITS);
    let note =
        is_past_ranked.then(|| format!("Only the newest {RANKED_HITS} matches are ranked. `sort: newest` lists all."));

    let most = if paging.brief { MOST_COUNTED_FOR_BRIEF } else { MOST_COUNTED };
    let count = match paging.cursor()? {
        _ if paging.skip_total => None,
        None if found_count <= selection.limit as usize => Some(found_count as u32),
        _ => db.count_within(&Selection { order: Order::Unsorted, limit: most, ..selection }, COUNT_PATIENCE)?,
    };
    let (total, total_at_least) = (count.filter(|&count| count < most), count.filter(|&count| count == most));
    Ok(Messages {
        messages: rows.into_iter().map(|(_, row)| row).collect(),
        next_cursor,
        total,
        total_at_least,
        unsent: None,
        note,
    })
}
