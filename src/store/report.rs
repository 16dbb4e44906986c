//! What became of the mail of a period, and what the agents' turns cost.

use std::time::Duration;

use anyhow::Result;
use serde::{Deserialize, Serialize};

use super::{Author, Db, Key, Tx, column::sql_list};
use crate::{
    state::{reasons::Ending, send::Rejection},
    time::Time,
};

// These three are conditions on the message `m`. `is:unanswered` and the report share them.

/// Mail that expects no answer.
pub(super) const IS_QUIET: &str = "(m.automated IS 1 AND m.form_or_group IS NULL)";
/// A person has dealt with it, or it needs no answer of its own.
pub(super) fn is_closed() -> String {
    use Ending::*;
    let endings =
        sql_list([Rejected, Dismissed, Cancelled, Stop, OwnersReply, AnsweredByOwner, Duplicate, OwnMail, Awaited]);
    format!("EXISTS (SELECT 1 FROM delivery WHERE message = m.key AND state = 'ended' AND reason IN {endings})")
}
/// When the first reply that has not failed left the mailbox; NULL if none has.
pub(super) const ANSWERED_AT: &str = "(
    SELECT min(reply.created_at) FROM message reply INDEXED BY message_thread
    LEFT JOIN outbox send ON send.provider_id = reply.id AND +send.mailbox = reply.mailbox
    WHERE reply.thread = m.thread AND reply.key > m.key AND reply.outbound AND NOT reply.is_private
      AND ifnull(reply.stage, 'delivered') IN ('under_way', 'delivered')
      AND iif(send.parent IS NULL, reply.parent_token = m.token,
              send.is_reply AND (send.parent = m.key
                  OR EXISTS (SELECT 1 FROM also_answers also WHERE also.message = m.key AND also.send = send.number))))";

/// What became of one inbound message. The first that applies counts.
#[derive(Clone, Copy, Debug, PartialEq, Eq, strum::EnumString)]
#[strum(serialize_all = "snake_case")]
pub enum Fate {
    Answered,
    Automated,
    /// The owner rejected, dismissed or answered it elsewhere; or it is a second copy.
    Closed,
    Held,
    /// It is with the agent, or its reply is under review or on its way.
    Waiting,
    Unanswered,
}

pub struct MailFate {
    pub received_at: Time,
    pub fate: Fate,
    pub answered_at: Option<Time>,
}

/// What became of the agents' sends that were put under review.
#[derive(Debug, Default, Serialize, Deserialize)]
pub struct DraftCounts {
    pub unchanged: u32,
    pub edited: u32,
    pub rejected: u32,
    /// The owner wrote a reply of their own instead.
    pub replaced: u32,
    /// It expired or was withdrawn, and says nothing about the agent's quality.
    pub undecided: u32,
    pub waiting: u32,
    /// How many drafts went out unchanged that were written after the newest corrected one.
    pub unchanged_in_a_row: u32,
}

pub struct TurnCost {
    pub time: Duration,
    pub has_failed: bool,
    /// Input and output, if the agent said.
    pub tokens: Option<(u32, u32)>,
}

#[derive(Debug, Default, Serialize, Deserialize)]
pub struct ModelUse {
    pub turns: u32,
    pub failed_turns: u32,
    pub seconds: f64,
    pub input_tokens: i64,
    pub output_tokens: i64,
    /// The token counts lack these turns.
    pub turns_without_tokens: u32,
}

impl Db {
    /// The new inbound mail since a time, oldest first.
    pub fn mail_fates(&self, since: Time) -> Result<Vec<MailFate>> {
        let is_closed = is_closed();
        let sql = format!(
            "SELECT created_at, {ANSWERED_AT} AS answered_at, CASE
                 WHEN {IS_QUIET} THEN 'automated'
                 WHEN {is_closed} THEN 'closed'
                 WHEN EXISTS (SELECT 1 FROM delivery WHERE message = m.key AND state = 'held') THEN 'held'
                 WHEN trust IS NULL
                   OR EXISTS (SELECT 1 FROM delivery WHERE message = m.key AND state IN ('waiting', 'running'))
                   OR EXISTS (SELECT 1 FROM outbox WHERE +state IN ('review', 'queued', 'parked') AND is_reply
                      AND number IN (
                          SELECT number FROM outbox WHERE parent = m.key
                          UNION ALL SELECT send FROM also_answers WHERE message = m.key)) THEN 'waiting'
                 ELSE 'unanswered' END AS fate
             FROM message m WHERE key >= ? AND origin = 'new' AND NOT is_private ORDER BY key"
        );
        self.all(&sql, [Key::at(since)], |row| {
            let answered_at: Option<Time> = row.get("answered_at")?;
            let fate = if answered_at.is_some() { Fate::Answered } else { row.get("fate")? };
            Ok(MailFate { received_at: row.get("created_at")?, fate, answered_at })
        })
    }

    pub fn draft_counts(&self, since: Time) -> Result<DraftCounts> {
        let sql = "WITH draft AS (
                       SELECT number, CASE WHEN state = 'review' THEN 'waiting'
                                           WHEN approved THEN iif(was_edited, 'edited', 'unchanged')
                                           WHEN reason = ?2 THEN 'rejected'
                                           WHEN reason = ?3 THEN 'replaced'
                                           ELSE 'undecided' END AS fate
                       FROM outbox WHERE was_reviewed AND author IN (?4, ?5) AND created_at >= ?1)
                   SELECT total(fate = 'unchanged') AS unchanged, total(fate = 'edited') AS edited,
                          total(fate = 'rejected') AS rejected, total(fate = 'replaced') AS replaced,
                          total(fate = 'undecided') AS undecided, total(fate = 'waiting') AS waiting,
                          total(fate = 'unchanged' AND number > (SELECT ifnull(max(number), 0) FROM draft
                                WHERE fate IN ('edited', 'rejected', 'replaced'))) AS in_a_row
                   FROM draft";
        let arguments = (since, Rejection::ByOwner, Rejection::OwnerReplied, Author::Route, Author::Agent);
        let counts = self.first(sql, arguments, |row| {
            let count = |name| row.get::<f64>(name).map(|total| total as u32);
            Ok(DraftCounts {
                unchanged: count("unchanged")?,
                edited: count("edited")?,
                rejected: count("rejected")?,
                replaced: count("replaced")?,
                undecided: count("undecided")?,
                waiting: count("waiting")?,
                unchanged_in_a_row: count("in_a_row")?,
            })
        })?;
        Ok(counts.unwrap_or_default())
    }

    pub fn model_use(&self, since: Time) -> Result<ModelUse> {
        let sql = "SELECT count(*) AS turns, sum(has_failed) AS failed, total(millis) / 1000 AS seconds,
                          sum(input_tokens) AS input, sum(output_tokens) AS output, sum(input_tokens IS NULL) AS silent
                   FROM turn_cost WHERE at >= ?";
        let used = self.first(sql, [since], |row| {
            Ok(ModelUse {
                turns: row.get("turns")?,
                failed_turns: row.get_or_default("failed")?,
                seconds: row.get("seconds")?,
                input_tokens: row.get_or_default("input")?,
                output_tokens: row.get_or_default("output")?,
                turns_without_tokens: row.get_or_default("silent")?,
            })
        })?;
        Ok(used.unwrap_or_default())
    }
}

impl Tx {
    pub fn record_turn_cost(&self, route: &str, cost: &TurnCost) -> Result<()> {
        let (millis, (input, output)) = (i64::try_from(cost.time.as_millis())?, cost.tokens.unzip());
        self.run(
            "INSERT INTO turn_cost VALUES (?, ?, ?, ?, ?, ?)",
            (self.now(), route, millis, cost.has_failed, input, output),
        )
        .map(drop)
    }
}
