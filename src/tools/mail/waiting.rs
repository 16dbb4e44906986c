//! `wait_for_message`. Its cursor is a place in the order of arrival, so two calls leave no gap.

use std::time::Duration;

use anyhow::{Result, bail};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_with::skip_serializing_none;
use tokio::sync::Semaphore;

use super::listing::parse_query;
use crate::{
    mail::{
        Address,
        query::{Clause, Term},
    },
    state::send::State,
    store::{Db, Key, Order, Selection, Topic},
    time::{HOUR, Time},
    tools::{
        Call, Effect, Tool, ToolError,
        scope::{Named, Scope},
        view::{self, Excerpt, Shown},
    },
};

pub const NAME: &str = "wait_for_message";
/// Under the 60 s after which many hosts give up on a call.
const DEFAULT_SECONDS: f64 = 45.0;
const MAX_SECONDS: f64 = 3600.0;
/// Unread mail this recent counts as having come just before the call.
const JUST_BEFORE: Duration = Duration::from_mins(10);
const MAX_WAITERS: usize = 200;

static WAITERS: Semaphore = Semaphore::const_new(MAX_WAITERS);

pub(super) fn tools() -> Vec<Tool> {
    vec![
        Tool::new(
            NAME,
            Effect::Read,
            wait,
            "Wait for matching mail, such as a sign-in code or an answer, and return it the moment it lands, marked \
             read. Unread mail from the last 10 minutes counts. `status` is received, timeout or send_failed; \
             pass `cursor` to the next call to miss nothing.",
        )
        .showing_mail(),
    ]
}

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
struct Wait {
    /// As in search_messages.
    query: Option<String>,
    /// Wait for an answer to this sent message, or for its bounce.
    in_reply_to: Option<String>,
    /// Count unread mail from this time on.
    since: Option<Time>,
    /// Default 45.
    timeout_seconds: Option<f64>,
    cursor: Option<String>,
    email: Option<Address>,
    /// Leave it unread.
    #[serde(default)]
    peek: bool,
}

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum WaitStatus {
    Received,
    Timeout,
    /// `message` is then the send.
    SendFailed,
}

#[skip_serializing_none]
#[derive(Serialize, Deserialize)]
pub struct Waited {
    pub status: WaitStatus,
    pub message: Option<Shown>,
    pub cursor: String,
}

#[derive(Clone)]
struct Watch {
    scope: Scope,
    wanted: Vec<Clause>,
    /// An extra filter, applied only to mail that arrived before the call.
    wanted_if_earlier: Vec<Clause>,
    in_reply_to: Option<String>,
    /// All that arrived up to here has been looked at.
    after: Time,
}

enum Found {
    Mail(Key, Box<Shown>),
    Failure(Box<Shown>),
}

async fn wait(call: Call, input: Wait) -> Result<Waited> {
    let seconds = input.timeout_seconds.unwrap_or(DEFAULT_SECONDS);
    if !(0.0..=MAX_SECONDS).contains(&seconds) {
        bail!(ToolError::invalid(format!("`timeout_seconds` is 0 to {MAX_SECONDS}")));
    }
    let busy = |_| ToolError::new("too_many_waiters", format!("{MAX_WAITERS} calls are waiting already")).retryable();
    let _slot = WAITERS.try_acquire().map_err(busy)?;
    let _waiting = call.directory.wait(input.in_reply_to.is_some());
    let (peek, mut watch) = (input.peek, Watch::new(&call, input)?);

    let mut news = call.store.watch(Topic::Mail);
    let mut deadline = std::pin::pin!(tokio::time::sleep(Duration::from_secs_f64(seconds)));
    let (status, message) = loop {
        let found;
        (found, watch) = call.store.read(move |db| Ok((watch.look(db)?, watch))).await?;
        match found {
            Some(Found::Mail(key, mut shown)) => {
                call.mark_read((!peek).then_some((key, &mut *shown))).await;
                break (WaitStatus::Received, Some(*shown));
            }
            Some(Found::Failure(send)) => break (WaitStatus::SendFailed, Some(*send)),
            None => {}
        }
        tokio::select! {
            biased;
            // Mail must not be marked read for a caller who has left.
            () = call.gone.cancelled() => break (WaitStatus::Timeout, None),
            () = &mut deadline => break (WaitStatus::Timeout, None),
            _ = news.changed() => {}
        }
    };
    Ok(Waited { status, message, cursor: view::cursor(watch.after.0) })
}

impl Watch {
    fn new(call: &Call, input: Wait) -> Result<Watch> {
        let from = |time: Time| Clause::Term(Term::After(time.timestamp()));
        let mut wanted = input.query.as_deref().map(parse_query).transpose()?.unwrap_or_default().all;
        wanted.extend(input.since.map(from));
        let mut wanted_if_earlier = vec![Clause::Term(Term::Unread)];
        let after = match (view::read_cursor(input.cursor.as_deref())?, input.since) {
            (Some(cursor), _) => Time(cursor),
            // Arrival is by our clock, and `since` by the provider's.
            (None, Some(since)) => (since - HOUR).max(Time::EPOCH),
            (None, None) if input.in_reply_to.is_some() => Time::EPOCH,
            (None, None) => {
                wanted_if_earlier.push(from(Time::now() - JUST_BEFORE));
                Time::now() - JUST_BEFORE
            }
        };
        Ok(Watch { scope: call.scope(input.email)?, wanted, wanted_if_earlier, in_reply_to: input.in_reply_to, after })
    }

    fn look(&mut self, db: &Db) -> Result<Option<Found>> {
        let clauses = [&self.wanted[..], &self.wanted_if_earlier].concat();
        let mut selection = Selection::new(self.scope.ids(db)?, clauses, Order::Arrival(self.after), 1);
        if let Some(id) = &self.in_reply_to {
            let sent = match self.scope.find(db, id)? {
                Named::Message(sent) => *sent,
                Named::Unsent(send, mailbox) => {
                    let is_over = send.state.is_dropped() || send.state == State::Unknown;
                    return Ok(is_over
                        .then(|| Found::Failure(Box::new(Shown::unsent(&send, mailbox.address, Excerpt::default())))));
                }
            };
            if sent.summary.has_failed() {
                return Ok(Some(Found::Failure(Box::new(Shown::of(db, sent, Excerpt::default())?))));
            }
            selection.thread = Some(sent.thread);
            selection.query.all.push(Clause::Term(Term::After(Time(sent.summary.created_at.0 + 1).timestamp())));
        }
        if let Some(message) = db.find(&selection)?.pop() {
            self.after = message.arrival.unwrap_or(self.after);
            return Ok(Some(Found::Mail(message.key, Box::new(Shown::of(db, message, Excerpt::default())?))));
        }
        // An answer may join its thread only later, when the listing shows the conversation of what we sent.
        if self.in_reply_to.is_none() {
            self.after = db.last_arrival()?;
            // What lands from now on goes to every waiter, whichever of them marks it read first.
            self.wanted_if_earlier.clear();
        }
        Ok(None)
    }
}
