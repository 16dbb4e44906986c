//! Listing and searching: one query compiled to SQL, driven by whichever index keeps it from growing with the
//! mailbox. Typed text reaches SQLite only as a bound value.

use std::{
    cell::Cell,
    time::{Duration, Instant},
};

use anyhow::{Result, ensure};
use rusqlite::{ErrorCode, params_from_iter, types::Value};

use super::{
    Db, Key, MailboxId, Message,
    fts::{expression, split_text},
    report::{ANSWERED_AT, IS_QUIET, is_closed},
};
use crate::{
    mail::query::{Clause, Header, Query, Term},
    time::Time,
};

const DEADLINE: Duration = Duration::from_secs(5);
/// Only this many of the newest hits are ranked. Ranking every hit of a common word takes a second at a million
/// messages.
pub const RANKED_HITS: u32 = 1000;

#[derive(Debug, thiserror::Error)]
#[error("the search took over {} s; narrow it with a rarer word or a date", DEADLINE.as_secs())]
pub struct TooSlow;

thread_local! {
    /// When the search that this thread is running must end.
    static DUE: Cell<Option<Instant>> = const { Cell::new(None) };
}

/// Whether the running search is past its deadline. SQLite calls this now and then, and stops the statement if so.
pub(super) fn is_overdue() -> bool {
    DUE.get().is_some_and(|due| Instant::now() > due)
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Order {
    /// `Newest` continues before the given key, and `Oldest` after it.
    Newest(Option<Key>),
    Oldest(Option<Key>),
    /// For counting. Sorting the mail of many mailboxes would read up to the limit from each.
    Unsorted,
    /// The best of the newest hits, skipping the first `skip`.
    Relevance {
        skip: u32,
    },
    /// In the order in which the bodies were stored, after this time.
    Arrival(Time),
    /// The same messages as `Arrival`, the last one first.
    LastArrival(Time),
}

#[derive(Clone, Debug)]
pub struct Selection {
    pub mailboxes: Vec<MailboxId>,
    /// The trash is left out unless the query mentions it.
    pub query: Query,
    pub thread: Option<Key>,
    /// Leaves out mail that has a label with `skip_inbox`.
    pub inbox_only: bool,
    /// Includes notices and the mail that carries their codes.
    pub with_private: bool,
    pub order: Order,
    pub limit: u32,
}

impl Selection {
    pub fn new(mailboxes: Vec<MailboxId>, all: Vec<Clause>, order: Order, limit: u32) -> Selection {
        Selection {
            mailboxes,
            query: Query { all },
            thread: None,
            inbox_only: false,
            with_private: false,
            order,
            limit,
        }
    }
}

impl Db {
    pub fn find(&self, selection: &Selection) -> Result<Vec<Message>> {
        self.messages(self.find_keys(selection)?)
    }

    pub fn find_keys(&self, selection: &Selection) -> Result<Vec<Key>> {
        within(DEADLINE, || self.keys(selection))
    }

    /// How many messages match, up to the selection's limit. `None` if counting takes longer than `patience`.
    pub fn count_within(&self, selection: &Selection, patience: Duration) -> Result<Option<u32>> {
        let count = match &self.statements(selection)?[..] {
            [(sql, values)] => {
                within(patience, || self.count(&format!("SELECT count(*) FROM ({sql})"), params_from_iter(values)))
            }
            // Two statements may find the same message.
            _ => within(patience, || Ok(self.keys(selection)?.len().try_into()?)),
        };
        match count {
            Err(error) if error.is::<TooSlow>() => Ok(None),
            count => count.map(Some),
        }
    }

    /// The statements that together select the keys, each with its bound values.
    fn statements(&self, selection: &Selection) -> Result<Vec<(String, Vec<Value>)>> {
        let misses_mail = selection.query.all.iter().any(Clause::has_text) && self.has_search_backlog()?;
        ensure!(!misses_mail, "a search for words must go through `Store::search`");
        // A waiting caller looks only at a few new messages, so each is checked against the text index in turn.
        let (text, others) = match selection.order {
            Order::Arrival(_) | Order::LastArrival(_) => (None, selection.query.all.iter().collect()),
            _ => split_text(&selection.query.all),
        };
        let drivers = text.map_or_else(|| drivers(selection), |text| vec![Driver::Text(text)]);
        Ok(drivers.iter().map(|driver| compile(selection, driver, &others)).collect())
    }

    fn keys(&self, selection: &Selection) -> Result<Vec<Key>> {
        let (statements, mut keys) = (self.statements(selection)?, Vec::new());
        for (sql, values) in &statements {
            keys.extend(self.values::<Key>(sql, params_from_iter(values))?);
        }
        if statements.len() > 1 {
            keys.sort_by_key(|key: &Key| if let Order::Oldest(_) = selection.order { key.0 } else { -key.0 });
            keys.dedup();
            keys.truncate(selection.limit as usize);
        }
        Ok(keys)
    }
}

/// Runs `query`, and stops its statements with `TooSlow` after `patience`.
fn within<T>(patience: Duration, query: impl FnOnce() -> Result<T>) -> Result<T> {
    DUE.set(Some(Instant::now() + patience));
    let result = query();
    DUE.set(None);
    result.map_err(|error| match error.downcast_ref().and_then(rusqlite::Error::sqlite_error_code) {
        Some(ErrorCode::OperationInterrupted) => TooSlow.into(),
        _ => error,
    })
}

/// The ids for an `IN (…)` clause. The list is never empty, for the reason given at `NEVER`.
pub(super) fn list_of(mailboxes: &[MailboxId]) -> String {
    let mailboxes = if mailboxes.is_empty() { &[MailboxId(0)] } else { mailboxes };
    mailboxes.iter().map(|id| id.0.to_string()).collect::<Vec<_>>().join(", ")
}

/// A false condition. With a constant, SQLite would drop the whole `WHERE` clause and then refuse a partial index.
const NEVER: &str = "m.key < 0";

#[derive(Default)]
struct Bindings(Vec<Value>);

impl Bindings {
    fn bind(&mut self, value: impl Into<Value>) -> String {
        self.0.push(value.into());
        format!("?{}", self.0.len())
    }
}

fn compile(selection: &Selection, driver: &Driver, others: &[&Clause]) -> (String, Vec<Value>) {
    let (mut sql, clauses) = (Bindings::default(), &selection.query.all);
    let (source, key) = driver.source(&mut sql);

    let mut tests = vec![format!("m.mailbox IN ({})", list_of(&selection.mailboxes))];
    for clause in others {
        tests.push(predicate(clause, &mut sql));
        match clause {
            Clause::Term(Term::After(time)) => tests.push(format!("{key} >= {}", sql.bind(Key::at((*time).into()).0))),
            Clause::Term(Term::Before(time)) => {
                tests.push(format!("{key} < {}", sql.bind(Key::at(Time::from(*time) + Key::DRIFT).0)));
            }
            _ => {}
        }
    }
    if !clauses.iter().any(mentions_trash) {
        tests.push("m.deleted_at IS NULL".into());
    }
    if !selection.with_private {
        tests.push("NOT m.is_private".into());
    }
    if let Some(thread) = selection.thread {
        tests.push(format!("m.thread = {}", sql.bind(thread.0)));
    }
    if selection.inbox_only {
        let skips_inbox =
            "SELECT 1 FROM label CROSS JOIN label_setting USING (name) WHERE message = m.key AND skip_inbox";
        // SQLite runs the first subquery once. If no label skips the inbox, it needs no subquery for each row.
        tests
            .push(format!("(NOT EXISTS (SELECT 1 FROM label_setting WHERE skip_inbox) OR NOT EXISTS ({skips_inbox}))"));
    }
    tests.extend(match selection.order {
        Order::Newest(Some(before)) => Some(format!("{key} < {}", sql.bind(before.0))),
        Order::Oldest(Some(after)) => Some(format!("{key} > {}", sql.bind(after.0))),
        Order::Arrival(after) | Order::LastArrival(after) => Some(format!("m.arrival > {}", sql.bind(after.0))),
        _ => None,
    });

    let (rows, limit) = (format!("FROM {source} WHERE {}", tests.join(" AND ")), sql.bind(selection.limit));
    let statement = match selection.order {
        Order::Unsorted => format!("SELECT m.key {rows} LIMIT {limit}"),
        Order::Oldest(_) => format!("SELECT m.key {rows} ORDER BY {key} LIMIT {limit}"),
        Order::Arrival(_) => format!("SELECT m.key {rows} ORDER BY m.arrival LIMIT {limit}"),
        Order::LastArrival(_) => format!("SELECT m.key {rows} ORDER BY m.arrival DESC LIMIT {limit}"),
        Order::Newest(_) => format!("SELECT m.key {rows} ORDER BY {key} DESC LIMIT {limit}"),
        Order::Relevance { skip } => format!(
            "SELECT key FROM (SELECT m.key, {} AS score {rows} ORDER BY {key} DESC LIMIT {RANKED_HITS})
             ORDER BY score, key DESC LIMIT {limit} OFFSET {}",
            if let Driver::Text(_) = driver { "bm25(search, 5, 3, 2, 3, 1)" } else { "0" },
            sql.bind(skip),
        ),
    };
    (statement, sql.0)
}

/// The outermost table of a query, which yields candidates in the order of their keys.
enum Driver {
    Text(String),
    Grams(String),
    GramBacklog,
    Label(String),
    Index(&'static str),
}

impl Driver {
    /// The `FROM` clause, and its column that holds the key.
    fn source(&self, sql: &mut Bindings) -> (String, &'static str) {
        let (table, key) = match self {
            Driver::Index(name) => return (format!("message m INDEXED BY message_{name}"), "m.key"),
            Driver::Text(text) => (format!("search({})", sql.bind(text.clone())), "search.rowid"),
            Driver::Grams(text) => (format!("gram({})", sql.bind(text.clone())), "gram.rowid"),
            Driver::GramBacklog => ("gram_backlog".into(), "gram_backlog.message"),
            Driver::Label(name) => (
                format!("(SELECT message FROM label INDEXED BY label_name WHERE name = {}) l", sql.bind(name.clone())),
                "l.message",
            ),
        };
        (format!("{table} CROSS JOIN message m ON m.key = {key}"), key)
    }
}

/// Picks the drivers for a query with no full-text terms: those likely to yield the fewest candidates.
fn drivers(selection: &Selection) -> Vec<Driver> {
    let clauses = &selection.query.all;
    let term = |pick: fn(&Term) -> Option<Driver>| {
        clauses.iter().find_map(|clause| if let Clause::Term(term) = clause { pick(term) } else { None })
    };
    let narrow = term(|term| match term {
        Term::Trashed => Some(Driver::Index("trashed")),
        Term::Flagged => Some(Driver::Index("flagged")),
        Term::Unread => Some(Driver::Index("unread")),
        _ => None,
    });
    let wide = || {
        term(|term| match term {
            Term::Label(name) => Some(Driver::Label(name.to_lowercase())),
            Term::HasAttachment => Some(Driver::Index("with_files")),
            _ => None,
        })
    };
    vec![match (selection.order, narrow, super::grams::candidates(clauses)) {
        _ if selection.thread.is_some() => Driver::Index("thread"),
        (Order::Arrival(_) | Order::LastArrival(_), ..) => Driver::Index("arrival"),
        (_, Some(narrow), _) => narrow,
        (Order::Newest(_) | Order::Oldest(_) | Order::Unsorted, _, Some(grams)) => {
            return vec![Driver::Grams(grams), Driver::GramBacklog];
        }
        _ => wide().unwrap_or(Driver::Index(if clauses.iter().any(is_outbound) { "outbound" } else { "mailbox" })),
    }]
}

fn is_outbound(clause: &Clause) -> bool {
    matches!(clause, Clause::Not(inner) if matches!(**inner, Clause::Term(Term::Inbound)))
}

fn mentions_trash(clause: &Clause) -> bool {
    match clause {
        Clause::Term(term) => matches!(term, Term::Trashed),
        Clause::Not(inner) => mentions_trash(inner),
        Clause::Any(clauses) | Clause::All(clauses) => clauses.iter().any(mentions_trash),
    }
}

fn predicate(clause: &Clause, sql: &mut Bindings) -> String {
    if let Some(text) = expression(clause) {
        return format!("EXISTS (SELECT 1 FROM search({}) hit WHERE hit.rowid = m.key)", sql.bind(text));
    }
    let mut joined = |clauses: &[Clause], word: &str, empty: &str| match clauses {
        [] => empty.to_owned(),
        _ => format!("({})", clauses.iter().map(|clause| predicate(clause, sql)).collect::<Vec<_>>().join(word)),
    };
    match clause {
        Clause::Any(clauses) => joined(clauses, " OR ", NEVER),
        Clause::All(clauses) => joined(clauses, " AND ", "1"),
        Clause::Not(_) if is_outbound(clause) => "m.outbound".into(),
        Clause::Not(inner) => format!("({}) IS NOT 1", predicate(inner, sql)),
        Clause::Term(term) => match term {
            Term::Unread => "m.unread".into(),
            Term::Inbound => "NOT m.outbound".into(),
            Term::Trashed => "m.deleted_at IS NOT NULL".into(),
            Term::Automated => "m.automated IS 1".into(),
            Term::Flagged => "m.flag IS NOT NULL".into(),
            Term::Unanswered => {
                format!("(NOT m.outbound AND NOT {IS_QUIET} AND {ANSWERED_AT} IS NULL AND NOT {})", is_closed())
            }
            Term::HasAttachment => "m.attachments > 0".into(),
            Term::Before(time) => format!("m.created_at < {}", sql.bind(time.as_microsecond())),
            Term::After(time) => format!("m.created_at >= {}", sql.bind(time.as_microsecond())),
            Term::Like(header, pieces) => {
                let column = if *header == Header::From { "header_from" } else { "subject" };
                format!("lower_case(m.{column}) GLOB {}", sql.bind(glob(pieces)))
            }
            Term::Label(name) => {
                format!(
                    "EXISTS (SELECT 1 FROM label WHERE message = m.key AND name = {})",
                    sql.bind(name.to_lowercase())
                )
            }
            Term::Text { .. } | Term::Nothing => NEVER.into(),
        },
    }
}

fn glob(pieces: &[String]) -> String {
    let literal = |piece: &String| piece.to_lowercase().replace('[', "[[]").replace('*', "[*]").replace('?', "[?]");
    // A NUL would end the pattern, and no header holds either character.
    pieces.iter().map(literal).collect::<Vec<_>>().join("*").replace('\0', "\n")
}
