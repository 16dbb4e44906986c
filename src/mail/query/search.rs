//! The search box's language. There are no syntax errors: anything that is not a well-known operator is text.

use std::iter::Peekable;

use jiff::{Span, Timestamp, civil::Date, tz::TimeZone};

use super::{Clause, Field, MAX_DEPTH, Query, QueryError, Term, check_length};
use crate::mail::fold::{fold, is_unspaced, words};

const MAX_CHARS: usize = 1000;
/// Shorter prefixes expand to so many words that a search takes seconds.
pub(super) const MIN_PREFIX: usize = 3;
const QUOTES: [char; 9] = ['"', '“', '”', '„', '«', '»', '「', '」', '＂'];
/// Operators of Gmail, Outlook and notmuch. Taken as text, they would silently find nothing.
const UNSUPPORTED: [&str; 27] = [
    "around",
    "attachment",
    "bcc",
    "body",
    "category",
    "date",
    "deliveredto",
    "folder",
    "hasattachment",
    "hasattachments",
    "header",
    "id",
    "larger",
    "list",
    "mid",
    "newer",
    "older",
    "participants",
    "received",
    "rfc822msgid",
    "sent",
    "since",
    "size",
    "smaller",
    "tag",
    "thread",
    "until",
];

/// Parses what a person types into a search box. A date without a time starts at midnight in `zone`.
pub fn search(text: &str, zone: &TimeZone) -> Result<Query, QueryError> {
    check_length(text, MAX_CHARS)?;
    let mut parser = Parser { tokens: Tokens(text).peekable(), zone, depth: 0 };
    Ok(match parser.sequence(None)? {
        Some(clause) => clause.into(),
        None if text.trim().is_empty() => Query::default(),
        None => Clause::Term(Term::Nothing).into(),
    })
}

#[derive(Clone, Copy, PartialEq)]
enum Token<'a> {
    Open,
    Close,
    Or,
    And,
    Not,
    Operator(Operator),
    Text {
        text: &'a str,
        form: Form,
    },
    /// An operator that other mail programs have.
    Unsupported(&'a str),
}

#[derive(Clone, Copy, PartialEq)]
enum Form {
    /// It also finds its English plural or singular.
    Word,
    Quoted,
    Prefix,
}

#[derive(Clone, Copy, PartialEq)]
enum Operator {
    In(Field),
    Label,
    Is,
    Has,
    Before,
    After,
    NewerThan,
    OlderThan,
}

impl Operator {
    fn named(name: &str) -> Option<Self> {
        Some(match name.to_ascii_lowercase().as_str() {
            "from" => Self::In(Field::From),
            "to" | "cc" => Self::In(Field::To),
            "subject" => Self::In(Field::Subject),
            "filename" => Self::In(Field::Filename),
            "label" => Self::Label,
            "is" | "in" => Self::Is,
            "has" => Self::Has,
            "before" => Self::Before,
            "after" => Self::After,
            "newer_than" => Self::NewerThan,
            "older_than" => Self::OlderThan,
            _ => return None,
        })
    }
}

/// The text that is still to be read.
struct Tokens<'a>(&'a str);

impl<'a> Iterator for Tokens<'a> {
    type Item = Token<'a>;

    fn next(&mut self) -> Option<Token<'a>> {
        let rest = self.0.trim_start();
        let first = rest.chars().next()?;
        let after = &rest[first.len_utf8()..];
        let (token, rest) = match first {
            '(' => (Token::Open, after),
            ')' => (Token::Close, after),
            '-' if after.starts_with(|c: char| c != '-' && !c.is_whitespace()) => (Token::Not, after),
            _ => match after.split_once(QUOTES).filter(|_| QUOTES.contains(&first)) {
                Some((text, rest)) => {
                    (Token::Text { text, form: if rest.starts_with('*') { Form::Prefix } else { Form::Quoted } }, rest)
                }
                None => word(rest),
            },
        };
        self.0 = rest;
        Some(token)
    }
}

fn word(text: &str) -> (Token<'_>, &str) {
    let (word, rest) =
        text.split_at(text.find(|c: char| c.is_whitespace() || c == '(' || c == ')').unwrap_or(text.len()));
    if let Some((name, _)) = word.split_once(':')
        && let Some(operator) = Operator::named(name)
        && let value = &text[name.len() + 1..]
        && !value.trim_start().is_empty()
    {
        return (Token::Operator(operator), value);
    }
    if let Some((name, _)) = word.split_once(':')
        && UNSUPPORTED.contains(&name.to_ascii_lowercase().as_str())
        && text[name.len() + 1..].starts_with(|c: char| !c.is_whitespace())
    {
        return (Token::Unsupported(name), rest);
    }
    let token = match word {
        "OR" | "|" => Token::Or,
        "AND" => Token::And,
        "NOT" if !rest.trim_start().is_empty() => Token::Not,
        _ if word.ends_with('*') && !word.starts_with('*') => Token::Text { text: word, form: Form::Prefix },
        _ => Token::Text { text: word, form: Form::Word },
    };
    (token, rest)
}

struct Parser<'a> {
    tokens: Peekable<Tokens<'a>>,
    zone: &'a TimeZone,
    depth: usize,
}

/// `None` stands for a piece with nothing to search for, which is left out.
type Parsed = Result<Option<Clause>, QueryError>;

impl Parser<'_> {
    /// Parses clauses that must all match, up to the closing parenthesis. `OR` binds tighter than a space.
    fn sequence(&mut self, operator: Option<Operator>) -> Parsed {
        let mut all = Vec::new();
        while self.tokens.peek().is_some() {
            if self.tokens.next_if_eq(&Token::Close).is_some() && self.depth > 0 {
                break;
            }
            let mut any = Vec::from_iter(self.operand(operator)?);
            while self.tokens.next_if_eq(&Token::Or).is_some() {
                any.extend(self.operand(operator)?);
            }
            all.extend(Clause::grouped(any, Clause::Any));
        }
        Ok(Clause::grouped(all, Clause::All))
    }

    fn operand(&mut self, mut operator: Option<Operator>) -> Parsed {
        let mut negated = false;
        let clause = loop {
            match self.tokens.next_if(|token| !matches!(token, Token::Close | Token::Or)) {
                Some(Token::Not) => negated = !negated,
                Some(Token::Operator(inner)) => operator = Some(inner),
                Some(Token::Open) => break self.group(operator)?,
                Some(Token::Text { text, form }) => break self.term(operator, text, form)?,
                Some(Token::Unsupported(name)) => return Err(QueryError::Unsupported(name.into())),
                _ => break None,
            }
        };
        Ok(if negated { clause.map(Clause::negated) } else { clause })
    }

    fn group(&mut self, operator: Option<Operator>) -> Parsed {
        if self.depth == MAX_DEPTH {
            return Err(QueryError::TooDeep);
        }
        self.depth += 1;
        let clause = self.sequence(operator)?;
        self.depth -= 1;
        Ok(clause)
    }

    fn term(&self, operator: Option<Operator>, text: &str, form: Form) -> Parsed {
        Ok(Some(match operator {
            None => return phrase(None, text, form),
            Some(Operator::In(field)) => phrase(Some(field), text, form)?.unwrap_or(Term::Nothing.into()),
            Some(Operator::Label) => Term::Label(text.to_lowercase()).into(),
            Some(Operator::Is) => state(text)?,
            Some(Operator::Has) => match text.to_ascii_lowercase().as_str() {
                "attachment" | "attachments" => Term::HasAttachment.into(),
                _ => return Err(QueryError::UnknownValue { operator: "has", value: text.into(), known: "attachment" }),
            },
            Some(Operator::Before) => Term::Before(instant(text, self.zone)?).into(),
            Some(Operator::After) => Term::After(instant(text, self.zone)?).into(),
            Some(Operator::NewerThan) => Term::After(ago(text, self.zone)?).into(),
            Some(Operator::OlderThan) => Term::Before(ago(text, self.zone)?).into(),
        }))
    }
}

fn phrase(field: Option<Field>, text: &str, form: Form) -> Parsed {
    let folded = fold(text).to_ascii_lowercase();
    let words: Vec<_> = words(&folded).collect();
    let Some(last) = words.last() else { return Ok(None) };
    // A character of an unspaced script is a whole word already.
    let prefix = form == Form::Prefix && !last.starts_with(is_unspaced);
    if prefix && last.chars().count() < MIN_PREFIX {
        return Err(QueryError::ShortPrefix((*last).into()));
    }
    let is_inflected = form == Form::Word && words.len() == 1 && !matches!(field, Some(Field::From | Field::To));
    let spellings = [words.join(" ")].into_iter().chain(if is_inflected { other_numbers(last) } else { Vec::new() });
    Ok(Clause::grouped(spellings.map(|words| Term::Text { field, words, prefix }.into()).collect(), Clause::Any))
}

/// The regular English plural of `word`, or its possible singulars.
fn other_numbers(word: &str) -> Vec<String> {
    let has_ending = |endings: &[&str]| endings.iter().any(|ending| word.ends_with(ending));
    let stem = |letters: usize| word[..word.len() - letters].to_owned();
    let mut others = match word {
        _ if word.len() < 3 || !word.bytes().all(|byte| byte.is_ascii_lowercase()) => vec![],
        "new" | "news" | "the" | "and" => vec![],
        _ if has_ending(&["ss", "us", "is", "x", "z", "ch", "sh"]) => vec![format!("{word}es")],
        _ if has_ending(&["ies"]) => vec![stem(1), stem(3) + "y"],
        _ if has_ending(&["sses", "uses", "xes", "zes", "ches", "shes"]) => vec![stem(1), stem(2)],
        _ if has_ending(&["s"]) => vec![stem(1)],
        _ if has_ending(&["y"]) && !has_ending(&["ay", "ey", "oy", "uy"]) => vec![stem(1) + "ies"],
        _ => vec![format!("{word}s")],
    };
    others.retain(|other| other.len() >= 3);
    others
}

/// The instant that lies `7d` before now. As at Gmail, `m` is months.
fn ago(text: &str, zone: &TimeZone) -> Result<Timestamp, QueryError> {
    let instant = || {
        let (number, unit) = text.split_at(text.find(|c: char| !c.is_ascii_digit())?);
        let (number, span) = (number.parse::<i64>().ok()?, Span::new());
        let span = match unit.to_ascii_lowercase().as_str() {
            "h" => span.try_hours(number),
            "d" => span.try_days(number),
            "w" => span.try_weeks(number),
            "m" => span.try_months(number),
            "y" => span.try_years(number),
            _ => return None,
        };
        Timestamp::now().to_zoned_datetime(zone.clone()).checked_sub(span.ok()?).ok()
    };
    instant().map(|it| it.timestamp()).ok_or_else(|| QueryError::BadAge(text.into()))
}

fn state(name: &str) -> Result<Clause, QueryError> {
    Ok(match name.to_ascii_lowercase().as_str() {
        "unread" => Term::Unread.into(),
        "read" => Clause::Term(Term::Unread).negated(),
        "inbound" | "received" | "inbox" => Term::Inbound.into(),
        "outbound" | "sent" => Clause::Term(Term::Inbound).negated(),
        "trashed" | "trash" | "deleted" => Term::Trashed.into(),
        "automated" => Term::Automated.into(),
        "flagged" => Term::Flagged.into(),
        "unanswered" => Term::Unanswered.into(),
        _ => {
            let known = "unread, read, unanswered, inbound, sent, trashed, automated or flagged";
            return Err(QueryError::UnknownValue { operator: "is", value: name.into(), known });
        }
    })
}

fn instant(text: &str, zone: &TimeZone) -> Result<Timestamp, QueryError> {
    let midnight = |_| {
        Date::strptime("%Y-%m-%d", text.replace('/', "-"))?
            .to_zoned_datetime(zone.clone())
            .map(|start| start.timestamp())
    };
    // `%Y` would read the 3 of 3/4/26 as a year.
    let starts_with_year = text.bytes().take_while(u8::is_ascii_digit).count() == 4;
    text.parse().or_else(midnight).ok().filter(|_| starts_with_year).ok_or_else(|| QueryError::BadDate(text.into()))
}
