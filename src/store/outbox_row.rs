//! How a send and its state are laid out in the columns of `outbox`.

use anyhow::Result;
use rusqlite::named_params;

use super::{Mapped, OutboxEntry, Row, Tx, column::Json};
use crate::state::send::{MaybeSent, Problem, Review, State, Status, Tries};

pub fn from_row(row: &Row) -> Mapped<OutboxEntry> {
    Ok(OutboxEntry {
        number: row.get("number")?,
        id: row.get("id")?,
        mailbox: row.get("mailbox")?,
        key: row.get("key")?,
        spent_keys: row.get("spent_keys")?,
        digest: row.get("digest")?,
        author: row.get("author")?,
        is_approved: row.get("approved")?,
        parent: row.get("parent")?,
        is_reply: row.get("is_reply")?,
        is_automatic: row.get::<Option<String>>("counted_for")?.is_some() && !row.get::<bool>("is_follow_up")?,
        is_follow_up: row.get("is_follow_up")?,
        created_at: row.get("created_at")?,
        state: match row.get("state")? {
            Status::Review => State::Review(Review { kind: row.get("reason")?, why: row.get_or_default("detail")? }),
            Status::Queued => State::Queued(tries(row)?),
            Status::Parked => State::Parked(tries(row)?),
            Status::Unknown => State::Unknown,
            Status::Failed => State::Failed { problem: problem(row)?, receipt: row.json("receipt")? },
            Status::Sent => State::Sent(row.json("receipt")?),
            Status::Rejected => State::Rejected(row.get("reason")?),
        },
        mail: row.json("mail")?,
    })
}

fn problem(row: &Row) -> Mapped<Problem> {
    Ok(Problem { code: row.get_or_default("code")?, message: row.get_or_default("detail")? })
}

fn tries(row: &Row) -> Mapped<Tries> {
    Ok(Tries {
        last_problem: Some(problem(row)?).filter(|problem| !problem.code.is_empty()),
        failures: row.get("failures")?,
        due_at: row.get("due_at")?,
        held_until: row.get("held_until")?,
        doubt: match row.get("doubt")? {
            Some(kind) => Some(MaybeSent { kind, since: row.get("unclear_since")? }),
            None => None,
        },
    })
}

impl Tx {
    pub(super) fn write_send_state(&self, number: i64, state: &State) -> Result<()> {
        let tries = state.tries().cloned().unwrap_or_default();
        let reason: Option<&str> = match state {
            State::Review(review) => Some(review.kind.into()),
            State::Rejected(why) => Some(why.into()),
            _ => None,
        };
        self.run(
            "UPDATE outbox SET noticed = noticed AND state = :state, mailed = mailed AND state = :state,
                               was_reviewed = was_reviewed OR :state = 'review', state = :state,
                               reason = :reason, code = :code,
                               detail = :detail, failures = :failures, due_at = :due_at, held_until = :held_until,
                               doubt = :doubt, unclear_since = :since, provider_id = :provider_id, receipt = :receipt
             WHERE number = :number",
            named_params! {
                ":state": state.status(),
                ":reason": reason,
                ":code": state.code(),
                ":detail": state.detail(),
                ":failures": tries.failures,
                ":due_at": tries.due_at,
                ":held_until": tries.held_until,
                ":doubt": tries.doubt.map(|doubt| doubt.kind),
                ":since": tries.doubt.map(|doubt| doubt.since),
                ":provider_id": state.receipt().map(|receipt| &receipt.message_id),
                ":receipt": Json(&state.receipt().cloned()),
                ":number": number,
            },
        )
        .map(drop)
    }
}
