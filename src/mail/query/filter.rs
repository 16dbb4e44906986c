//! The `filter` argument of `list_messages`: e2a's strict language of comparisons, derived from AIP-160.

use jiff::civil::Date;
use jiff::tz::TimeZone;
use jiff::{SignedDuration, Timestamp};

use super::{Clause, Header, MAX_DEPTH, Query, QueryError, Term, check_length};

const MAX_CHARS: usize = 500;
/// Longer comparators come first, so that `<=` is not read as `<`.
const COMPARATORS: [&str; 7] = ["!=", "<=", ">=", ":", "=", "<", ">"];

/// Parses comparisons of `label`, `from`, `subject` and `created`. `NOT` binds tightest, then `OR`, then `AND`.
pub fn filter(text: &str) -> Result<Query, QueryError> {
    check_length(text, MAX_CHARS)?;
    let mut parser = Parser { text, rest: text.trim_start() };
    if parser.rest.is_empty() {
        return Ok(Query::default());
    }
    let clause = parser.conjunction(0)?;
    if parser.rest.is_empty() { Ok(clause.into()) } else { Err(parser.error("this parenthesis closes nothing")) }
}

#[derive(Clone, Copy)]
struct Parser<'a> {
    text: &'a str,
    /// The text that is still to be read. It never starts with white space.
    rest: &'a str,
}

impl<'a> Parser<'a> {
    fn conjunction(&mut self, depth: usize) -> Result<Clause, QueryError> {
        let mut all = vec![self.disjunction(depth)?];
        while self.take_keyword("AND") || !(self.rest.is_empty() || self.rest.starts_with(')')) {
            all.push(self.disjunction(depth)?);
        }
        Ok(Clause::grouped(all, Clause::All).expect("there is a first member"))
    }

    fn disjunction(&mut self, depth: usize) -> Result<Clause, QueryError> {
        let mut any = vec![self.operand(depth)?];
        while self.take_keyword("OR") {
            any.push(self.operand(depth)?);
        }
        Ok(Clause::grouped(any, Clause::Any).expect("there is a first member"))
    }

    fn operand(&mut self, depth: usize) -> Result<Clause, QueryError> {
        let negated = self.take_keyword("NOT") || self.take_symbol("-");
        let clause = if self.take_symbol("(") { self.group(depth + 1)? } else { self.comparison()? };
        Ok(if negated { clause.negated() } else { clause })
    }

    fn group(&mut self, depth: usize) -> Result<Clause, QueryError> {
        if depth > MAX_DEPTH {
            return Err(QueryError::TooDeep);
        }
        let clause = self.conjunction(depth)?;
        if self.take_symbol(")") { Ok(clause) } else { Err(self.error("expected a closing parenthesis")) }
    }

    fn comparison(&mut self) -> Result<Clause, QueryError> {
        let start = *self;
        let field = self.take_while(char::is_alphanumeric);
        if !matches!(field, "label" | "from" | "subject" | "created") {
            return Err(start.error("expected a field: label, from, subject or created"));
        }
        let middle = *self;
        let comparator = COMPARATORS.into_iter().find(|comparator| self.take_symbol(comparator));
        let comparator = comparator.ok_or_else(|| middle.error("expected a comparator, such as : or >="))?;
        let value = self.value()?;
        let header = if field == "from" { Header::From } else { Header::Subject };
        match (field, comparator) {
            ("label", ":") => Ok(Term::Label(value).into()),
            ("from" | "subject", ":") => Ok(Term::containing(header, value.split('*').map(str::to_owned)).into()),
            ("from" | "subject", "=") => Ok(Term::Like(header, vec![value]).into()),
            ("from" | "subject", "!=") => Ok(Clause::from(Term::Like(header, vec![value])).negated()),
            ("created", ":") => Err(middle.error("created takes =, !=, <, <=, > or >=")),
            ("created", _) => created(comparator, &value).ok_or(QueryError::BadDate(value)),
            _ => Err(middle.error("label takes only :, and from and subject take :, = or !=")),
        }
    }

    fn value(&mut self) -> Result<String, QueryError> {
        let start = *self;
        let value = match self.rest.strip_prefix('"') {
            Some(quoted) => self.string(quoted)?,
            None => self.take_while(|c| !c.is_whitespace() && !"()\"<>=!".contains(c)).to_owned(),
        };
        if value.is_empty() { Err(start.error("expected a value")) } else { Ok(value) }
    }

    fn string(&mut self, quoted: &'a str) -> Result<String, QueryError> {
        let mut value = String::new();
        let mut chars = quoted.chars();
        loop {
            match chars.next().ok_or_else(|| self.error("this quote is never closed"))? {
                '"' => break,
                '\\' => match chars.next() {
                    Some(c @ ('"' | '\\')) => value.push(c),
                    _ => return Err(self.error(r#"the only escapes are \" and \\"#)),
                },
                c => value.push(c),
            }
        }
        self.rest = chars.as_str().trim_start();
        Ok(value)
    }

    fn take_while(&mut self, wanted: impl Fn(char) -> bool) -> &'a str {
        let (taken, rest) = self.rest.split_at(self.rest.find(|c| !wanted(c)).unwrap_or(self.rest.len()));
        self.rest = rest.trim_start();
        taken
    }

    fn take_symbol(&mut self, symbol: &str) -> bool {
        let Some(rest) = self.rest.strip_prefix(symbol) else { return false };
        self.rest = rest.trim_start();
        true
    }

    fn take_keyword(&mut self, word: &str) -> bool {
        self.rest.strip_prefix(word).is_some_and(|rest| !rest.starts_with(char::is_alphanumeric))
            && self.take_symbol(word)
    }

    fn error(&self, problem: &'static str) -> QueryError {
        QueryError::BadFilter { column: self.text.chars().count() - self.rest.chars().count() + 1, problem }
    }
}

/// A date stands for its whole day in UTC, an instant for the microsecond that e2a stores.
fn created(comparator: &str, value: &str) -> Option<Clause> {
    let (start, length) = match value.parse::<Timestamp>() {
        Ok(instant) => (instant, SignedDuration::from_micros(1)),
        Err(_) => {
            let day = Date::strptime("%Y-%m-%d", value).ok()?.to_zoned_datetime(TimeZone::UTC).ok()?;
            (day.timestamp(), SignedDuration::from_hours(24))
        }
    };
    let end = start.checked_add(length).ok()?;
    let within = || Clause::All(vec![Term::After(start).into(), Term::Before(end).into()]);
    Some(match comparator {
        "<" => Term::Before(start).into(),
        "<=" => Term::Before(end).into(),
        ">" => Term::After(end).into(),
        ">=" => Term::After(start).into(),
        "=" => within(),
        _ => within().negated(),
    })
}
