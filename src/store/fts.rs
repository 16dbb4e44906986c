//! The part of a query that FTS5 can answer, in its syntax. Typed text stands only inside quotes.

use crate::mail::query::{Clause, Field, Term};

/// As much of a conjunction as one FTS5 expression can say, and the rest. FTS5 has "a NOT b" but no bare "NOT b".
pub fn split_text(clauses: &[Clause]) -> (Option<String>, Vec<&Clause>) {
    let (mut wanted, mut unwanted, mut others) = (Vec::new(), String::new(), Vec::new());
    for clause in clauses {
        if let Some(text) = expression(clause) {
            wanted.push(text);
        } else if let Clause::Not(inner) = clause
            && let Some(text) = expression(inner)
        {
            unwanted += &format!(" NOT {text}");
        } else {
            others.push(clause);
        }
    }
    if wanted.is_empty() {
        return (None, clauses.iter().collect());
    }
    (Some(format!("(({}){unwanted})", wanted.join(" AND "))), others)
}

/// The clause as an FTS5 expression, if it is about text alone.
pub fn expression(clause: &Clause) -> Option<String> {
    match clause {
        Clause::Term(Term::Text { field, words, prefix }) => {
            let column = field.as_ref().map_or("", |field| match field {
                Field::From => "sender:",
                Field::To => "recipients:",
                Field::Subject => "subject:",
                Field::Filename => "files:",
            });
            Some(format!("{column}\"{}\"{}", words.replace(['"', '\0'], " "), if *prefix { "*" } else { "" }))
        }
        Clause::Any(clauses) if !clauses.is_empty() => {
            Some(format!("({})", clauses.iter().map(expression).collect::<Option<Vec<_>>>()?.join(" OR ")))
        }
        Clause::All(clauses) => {
            let (text, others) = split_text(clauses);
            text.filter(|_| others.is_empty())
        }
        _ => None,
    }
}
