//! The queue of messages for routes. `Tx::advance_delivery` is the only place that changes a delivery's state.

use std::sync::Arc;

use anyhow::Result;
use rusqlite::{Params, named_params};

use super::{Db, Key, Mapped, Message, Row, Topic, Tx};
use crate::{
    config::Route,
    mail::Address,
    state::{
        InvalidTransition,
        delivery::{self, Counters, Event, Retry, State},
        reasons::Hold,
        send::{Rejection, Review},
    },
    time::Time,
};

#[derive(Clone, Debug)]
pub struct Delivery {
    pub message: Key,
    pub route: String,
    pub thread: Key,
    /// The message's `created_at`, by which the queue is ordered.
    pub mail_at: Time,
    /// The route's place among those that may answer the message; `None` if it never answers.
    pub rank: Option<u32>,
    /// The newest of the messages that the agent gets together with this one. The first attempt fixes it.
    pub turn: Option<Key>,
    pub state: State,
    pub counters: Counters,
}

impl Delivery {
    /// Whether its route may answer the message, and does not only observe it.
    pub fn may_answer(&self) -> bool {
        self.rank.is_some()
    }
}

/// The deliveries that wait for a person. The condition is spelt as in the index, or SQLite would not use it.
pub(super) const STOPPED: &str = "delivery INDEXED BY delivery_stopped WHERE state IN ('held', 'parked', 'unanswered')";

/// How many of a route's deliveries are open.
#[derive(Default)]
pub struct DeliveryCounts {
    /// Including those that are running.
    pub waiting: u32,
    pub held: u32,
    pub parked: u32,
    pub unanswered: u32,
}

/// The `state` column.
#[derive(Clone, Copy, strum::EnumString, strum::IntoStaticStr)]
#[strum(serialize_all = "snake_case")]
pub(super) enum Tag {
    Waiting,
    Running,
    Held,
    Parked,
    Unanswered,
    Ended,
}

fn from_row(row: &Row) -> Mapped<Delivery> {
    Ok(Delivery {
        message: row.get("message")?,
        route: row.get("route")?,
        thread: row.get("thread")?,
        mail_at: row.get("mail_at")?,
        rank: row.get("rank")?,
        turn: row.get("turn")?,
        state: match row.get("state")? {
            Tag::Waiting => State::Waiting(match row.get("reason")? {
                Some(failure) => {
                    Some(Retry { failure, detail: row.get_or_default("detail")?, at: row.get_or_default("due_at")? })
                }
                None => None,
            }),
            Tag::Running => State::Running {
                has_replied: row.get("has_replied")?,
                review: row.get::<Option<_>>("reason")?.zip(row.get("detail")?).map(|(kind, why)| Review { kind, why }),
            },
            Tag::Held => {
                State::Held { hold: row.get("reason")?, detail: row.get("detail")?, lifts_at: row.get("due_at")? }
            }
            Tag::Parked => State::Parked { failure: row.get("reason")?, detail: row.get("detail")? },
            Tag::Unanswered => State::Unanswered { why: row.get("reason")?, detail: row.get("detail")? },
            Tag::Ended => State::Ended { ending: row.get("reason")?, detail: row.get("detail")? },
        },
        counters: Counters {
            attempts: row.get("attempts")?,
            round: row.get("round")?,
            is_approved: row.get("approved")?,
        },
    })
}

/// The columns `state`, `reason`, `detail` and `due_at`.
fn to_columns(state: &State) -> (Tag, Option<&'static str>, Option<&str>, Option<Time>) {
    match state {
        State::Waiting(None) => (Tag::Waiting, None, None, None),
        State::Waiting(Some(Retry { failure, detail, at })) => {
            (Tag::Waiting, Some(failure.into()), Some(detail), Some(*at))
        }
        State::Running { review, .. } => {
            (Tag::Running, review.as_ref().map(|it| it.kind.into()), review.as_ref().map(|it| it.why.as_str()), None)
        }
        State::Held { hold, detail, lifts_at } => (Tag::Held, Some(hold.into()), detail.as_deref(), *lifts_at),
        State::Parked { failure, detail } => (Tag::Parked, Some(failure.into()), detail.as_deref(), None),
        State::Unanswered { why, detail } => (Tag::Unanswered, Some(why.into()), detail.as_deref(), None),
        State::Ended { ending, detail } => (Tag::Ended, Some(ending.into()), detail.as_deref(), None),
    }
}

impl Db {
    pub(super) fn select_deliveries(&self, rest: &str, params: impl Params) -> Result<Vec<Delivery>> {
        self.all(&format!("SELECT delivery.* FROM {rest}"), params, from_row)
    }

    pub fn deliveries(&self, key: Key) -> Result<Vec<Delivery>> {
        self.select_deliveries("delivery WHERE message = ? ORDER BY rank, route", [key])
    }

    pub fn delivery(&self, key: Key, route: &str) -> Result<Option<Delivery>> {
        Ok(self.select_deliveries("delivery WHERE message = ? AND route = ?", (key, route))?.pop())
    }

    /// All messages in this delivery's turn, including its own. Oldest first.
    pub fn turn_of(&self, delivery: &Delivery) -> Result<Vec<Key>> {
        let sql = "SELECT key FROM message CROSS JOIN delivery ON delivery.message = key AND route = ?1
                   WHERE message.thread = ?2 AND (turn = ?3 OR key = ?4) ORDER BY key";
        self.values(sql, (&delivery.route, self.thread_of(delivery.message)?, delivery.turn, delivery.message))
    }

    pub fn running_deliveries(&self) -> Result<Vec<Delivery>> {
        self.select_deliveries("delivery INDEXED BY delivery_queue WHERE state = 'running'", [])
    }

    pub fn running_count(&self) -> Result<u32> {
        self.count("SELECT count(*) FROM delivery INDEXED BY delivery_queue WHERE state = 'running'", [])
    }

    pub fn parked_deliveries(&self) -> Result<Vec<Delivery>> {
        self.select_deliveries(&format!("{STOPPED} AND state = 'parked' ORDER BY message"), [])
    }

    /// The route's held mail that is from `address`, or whose replies would go there.
    pub fn held_mail_of(&self, address: &Address, route: &str) -> Result<Vec<Delivery>> {
        let is_theirs =
            "SELECT lower_case(header_from) = ?2 OR instr(lower_case(reply_to), ?2) FROM message WHERE key = message";
        self.select_deliveries(
            &format!("{STOPPED} AND state = 'held' AND route = ?1 AND ({is_theirs})"),
            (route, address),
        )
    }

    pub fn open_deliveries_in(&self, thread: Key) -> Result<Vec<Delivery>> {
        let sql = "message CROSS JOIN delivery ON delivery.message = key WHERE message.thread = ? AND state != 'ended'";
        self.select_deliveries(sql, [thread])
    }

    pub fn delivery_counts(&self, route: &str) -> Result<DeliveryCounts> {
        let sql = format!(
            "SELECT (SELECT count(*) FROM delivery WHERE state = 'waiting' AND route = ?1)
                  + (SELECT count(*) FROM delivery WHERE state = 'running' AND route = ?1) AS waiting,
                    count(*) FILTER (WHERE state = 'held') AS held, count(*) FILTER (WHERE state = 'parked') AS parked,
                    count(*) FILTER (WHERE state = 'unanswered') AS unanswered
             FROM {STOPPED} AND route = ?1"
        );
        let counts = self.first(&sql, [route], |row| {
            let (waiting, held) = (row.get("waiting")?, row.get("held")?);
            Ok(DeliveryCounts { waiting, held, parked: row.get("parked")?, unanswered: row.get("unanswered")? })
        })?;
        Ok(counts.unwrap_or_default())
    }

    pub fn next_cap_lift(&self) -> Result<Option<Time>> {
        self.value("SELECT min(due_at) FROM delivery WHERE state = 'held' AND due_at IS NOT NULL", [])
    }
}

impl Tx {
    /// Queues the message for each route that matches it.
    pub fn route_message(&self, message: &Message, routes: &[Arc<Route>]) -> Result<()> {
        for route in routes.iter().filter(|route| !route.on_request && message.matches(route)) {
            self.add_delivery(message, route, routes)?;
        }
        Ok(())
    }

    /// Queues the message for `route`, which is one of `routes`, unless the route has had it before.
    pub fn add_delivery(&self, message: &Message, route: &Route, routes: &[Arc<Route>]) -> Result<()> {
        if message.is_private { Ok(()) } else { self.insert_delivery(message, route, routes) }
    }

    /// Shows private mail as unanswered, on the first route that would have answered it.
    pub fn withhold(&self, message: &Message, routes: &[Arc<Route>]) -> Result<()> {
        let Some(route) = routes.iter().find(|route| route.replies() && message.matches(route)) else { return Ok(()) };
        self.insert_delivery(message, route, routes)?;
        self.advance_where_possible(self.deliveries(message.key)?, Event::Withheld)
    }

    fn insert_delivery(&self, message: &Message, route: &Route, routes: &[Arc<Route>]) -> Result<()> {
        let rank = (0u32..).zip(routes).find(|(_, other)| other.name == route.name && route.replies());
        let sql = "INSERT OR IGNORE INTO delivery (message, route, rank, mail_at, thread, state)
                   VALUES (?1, ?2, ?3, ?4, (SELECT thread FROM message WHERE key = ?1), 'waiting')";
        self.nudge(Topic::Deliveries);
        self.run(sql, (message.key, route.name.as_str(), rank.map(|(rank, _)| rank), message.summary.created_at))
            .map(drop)
    }

    /// Moves a delivery on. `delivery` must have been read in this transaction. Fails with [`InvalidTransition`] if the
    /// event is not possible in its state.
    pub fn advance_delivery(&self, delivery: &mut Delivery, event: Event) -> Result<()> {
        let next = delivery::next(&delivery.state, delivery.counters, event)?;
        (delivery.state, delivery.counters) = (next.state, next.counters);
        if delivery.counters.attempts == 0 {
            delivery.turn = None;
        }
        let (tag, reason, detail, due_at) = to_columns(&delivery.state);
        self.run(
            "UPDATE delivery SET turn = :turn, state = :state, reason = :reason, detail = :detail, due_at = :due_at,
                                 has_replied = :has_replied, attempts = :attempts, round = :round, approved = :approved,
                                 noticed = 0, mailed = 0, is_blocked = 0
             WHERE message = :message AND route = :route",
            named_params! {
                ":turn": delivery.turn,
                ":state": tag,
                ":reason": reason,
                ":detail": detail,
                ":due_at": due_at,
                ":has_replied": delivery.state.has_tool_reply(),
                ":attempts": delivery.counters.attempts,
                ":round": delivery.counters.round,
                ":approved": delivery.counters.is_approved,
                ":message": delivery.message,
                ":route": delivery.route,
            },
        )?;
        if let Some(hold) = next.holds_thread {
            self.hold_thread(delivery.message, hold)?;
        }
        if let Some(line) = next.line {
            self.record(delivery.message, Some(&delivery.route), &line)?;
        }
        if next.withdraws_draft {
            self.withdraw_drafts(delivery.message, Rejection::HandOverEnded)?;
        }
        if !delivery.state.is_running() {
            self.unblock_after(delivery)?;
            self.nudge(Topic::Deliveries);
        }
        if delivery.state.waits_for_a_person() {
            self.nudge(Topic::Pending);
        }
        Ok(())
    }

    /// Applies the event to each of the deliveries in whose state it is possible.
    pub fn advance_where_possible(&self, deliveries: impl IntoIterator<Item = Delivery>, event: Event) -> Result<()> {
        for mut delivery in deliveries {
            match self.advance_delivery(&mut delivery, event.clone()) {
                Err(error) if !error.is::<InvalidTransition>() => return Err(error),
                _ => {}
            }
        }
        Ok(())
    }

    /// Ends the backoff of a route's waiting mail.
    pub fn retry_route(&self, route: &str) -> Result<()> {
        self.run(
            "UPDATE delivery SET due_at = NULL WHERE state = 'waiting' AND route = ? AND due_at IS NOT NULL",
            [route],
        )
        .map(drop)
    }

    pub fn lift_due_caps(&self) -> Result<()> {
        let sql = "delivery INDEXED BY delivery_lifts WHERE state = 'held' AND due_at IS NOT NULL AND due_at <= ?";
        self.advance_where_possible(self.select_deliveries(sql, [self.now()])?, Event::CapLifted)
    }

    /// Holds the mail of routes that are gone, and releases the mail of those that are back.
    pub fn reconcile_routes(&self, routes: &[Arc<Route>]) -> Result<()> {
        for (rank, route) in (0u32..).zip(routes).filter(|(_, route)| route.replies()) {
            // The route may have been a webhook when this mail came.
            for open in ["state = 'waiting'", "state IN ('held', 'parked', 'unanswered')"] {
                self.run(
                    &format!("UPDATE delivery SET rank = ? WHERE {open} AND route = ? AND rank IS NULL"),
                    (rank, route.name.as_str()),
                )?;
            }
        }
        let names = serde_json::to_string(&routes.iter().map(|route| route.name.as_str()).collect::<Vec<_>>())?;
        let back = format!("{STOPPED} AND reason = ? AND route IN (SELECT value FROM json_each(?))");
        let gone = "delivery INDEXED BY delivery_queue
                    WHERE state = 'waiting' AND route NOT IN (SELECT value FROM json_each(?))";
        self.advance_where_possible(self.select_deliveries(&back, (Hold::RouteGone, &names))?, Event::RouteReturned)?;
        self.advance_where_possible(self.select_deliveries(gone, [&names])?, Event::RouteRemoved)
    }
}
