//! The syntax tree of a search, and the parsers of the two query languages. Knows nothing of SQL.

mod filter;
mod search;
mod snippet;
#[cfg(test)]
mod tests;

pub use filter::filter;
use jiff::Timestamp;
pub use search::search;

/// How deep parentheses may nest.
const MAX_DEPTH: usize = 16;

/// Mail that meets every clause. With no clause, all mail.
#[derive(Debug, Clone, Default, PartialEq)]
pub struct Query {
    pub all: Vec<Clause>,
}

/// The parsers give `Any` and `All` at least two members, and never nest `Not` directly.
#[derive(Debug, Clone, PartialEq)]
pub enum Clause {
    Term(Term),
    Not(Box<Clause>),
    Any(Vec<Clause>),
    All(Vec<Clause>),
}

#[derive(Debug, Clone, PartialEq)]
pub enum Term {
    /// A phrase: folded, lower-case words of letters and digits, one space apart. With `prefix`, the last word
    /// also matches longer words.
    Text {
        field: Option<Field>,
        words: String,
        prefix: bool,
    },
    Label(String),
    Unread,
    Inbound,
    Trashed,
    Automated,
    Flagged,
    /// A person wrote it, no reply has gone out, and the owner has not dismissed it.
    Unanswered,
    HasAttachment,
    /// Mail from before that instant.
    Before(Timestamp),
    /// Mail from that instant or later.
    After(Timestamp),
    /// The whole header matches these literal pieces, ignoring case, with a wildcard between each two.
    Like(Header, Vec<String>),
    /// Matches no mail.
    Nothing,
}

impl Term {
    pub fn containing(header: Header, pieces: impl IntoIterator<Item = String>) -> Term {
        Term::Like(header, [String::new()].into_iter().chain(pieces).chain([String::new()]).collect())
    }
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Header {
    From,
    Subject,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Field {
    From,
    /// To and Cc.
    To,
    Subject,
    Filename,
}

#[derive(Debug, Clone, PartialEq, Eq, thiserror::Error)]
pub enum QueryError {
    #[error("the query is longer than {0} characters")]
    TooLong(usize),
    #[error("the query nests parentheses more than {MAX_DEPTH} deep")]
    TooDeep,
    #[error("{0:?} is not a date; write 2026-03-31 or 2026-03-31T09:00:00Z")]
    BadDate(String),
    #[error("{0:?} is not an age; write 12h, 7d, 2w, 3m (months) or 1y")]
    BadAge(String),
    #[error(
        "the operator {0}: is not supported; use from:, to:, subject:, filename:, label:, is:, has:, before:, after:, \
         newer_than: or older_than:, or put it in quotes to search for it as text"
    )]
    Unsupported(String),
    #[error("the prefix {0:?} is too short; give at least {min} letters before the *", min = search::MIN_PREFIX)]
    ShortPrefix(String),
    #[error("unknown value {value:?} for {operator}:; use {known}")]
    UnknownValue { operator: &'static str, value: String, known: &'static str },
    #[error("invalid filter at column {column}: {problem}")]
    BadFilter { column: usize, problem: &'static str },
}

impl From<Term> for Clause {
    fn from(term: Term) -> Self {
        Self::Term(term)
    }
}

impl From<Clause> for Query {
    fn from(clause: Clause) -> Self {
        match clause {
            Clause::All(all) => Self { all },
            clause => Self { all: vec![clause] },
        }
    }
}

impl Clause {
    /// Whether it needs the search index.
    pub fn has_text(&self) -> bool {
        match self {
            Self::Term(term) => matches!(term, Term::Text { .. }),
            Self::Not(inner) => inner.has_text(),
            Self::Any(members) | Self::All(members) => members.iter().any(Self::has_text),
        }
    }

    fn negated(self) -> Self {
        match self {
            Self::Not(clause) => *clause,
            clause => Self::Not(Box::new(clause)),
        }
    }

    /// Joins `members` with `group`. A single member is returned as it is, and no members give `None`.
    fn grouped(mut members: Vec<Self>, group: fn(Vec<Self>) -> Self) -> Option<Self> {
        if members.len() > 1 { Some(group(members)) } else { members.pop() }
    }
}

fn check_length(text: &str, max_chars: usize) -> Result<(), QueryError> {
    text.chars().nth(max_chars).map_or(Ok(()), |_| Err(QueryError::TooLong(max_chars)))
}
