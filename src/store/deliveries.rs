//! The queue of messages owed to routes, and the record of how each ended.

use std::{ops::ControlFlow, sync::Arc};

use anyhow::Result;
use rusqlite::Row;
use serde::{Deserialize, Serialize};

use super::{Db, Key, Mapped, Message, Reason, Topic, Tx, column::Json};
use crate::{config::Route, time::Time};

#[derive(
    Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, strum::Display, strum::EnumString, strum::IntoStaticStr,
)]
#[serde(rename_all = "snake_case")]
#[strum(serialize_all = "snake_case")]
pub enum DeliveryState {
    Waiting,
    Held,
    Parked,
    Answered,
    Declined,
    Delivered,
}

impl DeliveryState {
    pub fn is_open(self) -> bool {
        matches!(self, DeliveryState::Waiting) || self.is_stopped()
    }

    /// Whether it waits for a person.
    pub fn is_stopped(self) -> bool {
        matches!(self, DeliveryState::Held | DeliveryState::Parked)
    }
}

#[derive(Clone, Debug)]
pub struct Delivery {
    pub message: Key,
    pub route: String,
    /// Its turn among the routes that may answer the message; `None` if this one never does.
    pub rank: Option<u32>,
    pub state: DeliveryState,
    pub reason: Option<Reason>,
    pub detail: Option<String>,
    pub attempts: u32,
    /// An attempt was begun and its end is not recorded.
    pub running: bool,
    pub round: u32,
    pub approved: bool,
    pub due_at: Option<Time>,
}

const COLUMNS: &str = "message, route, rank, state, reason, detail, attempts, running, round, approved, due_at";

fn delivery(row: &Row) -> Mapped<Delivery> {
    Ok(Delivery {
        message: row.get(0)?,
        route: row.get(1)?,
        rank: row.get(2)?,
        state: row.get(3)?,
        reason: row.get(4)?,
        detail: row.get(5)?,
        attempts: row.get(6)?,
        running: row.get(7)?,
        round: row.get(8)?,
        approved: row.get(9)?,
        due_at: row.get(10)?,
    })
}

impl Db {
    pub fn deliveries(&self, key: Key) -> Result<Vec<Delivery>> {
        self.all(&format!("SELECT {COLUMNS} FROM delivery WHERE message = ? ORDER BY rank, route"), [key], delivery)
    }

    pub fn delivery(&self, key: Key, route: &str) -> Result<Option<Delivery>> {
        self.first(&format!("SELECT {COLUMNS} FROM delivery WHERE message = ? AND route = ?"), (key, route), delivery)
    }

    /// Visits a route's waiting deliveries, oldest first, each with its thread.
    pub fn each_waiting(
        &self,
        route: &str,
        mut visit: impl FnMut(Delivery, Key) -> Result<ControlFlow<()>>,
    ) -> Result<()> {
        let sql = format!(
            "SELECT {COLUMNS}, (SELECT thread FROM message WHERE key = delivery.message), mail_at
             FROM delivery INDEXED BY delivery_waiting WHERE route = ? AND state = 'waiting'
               AND (mail_at, message) > (?, ?) ORDER BY mail_at, message LIMIT 16"
        );
        // In pages, because `visit` changes the rows that are being read.
        let mut after = (Time(i64::MIN), Key(0));
        loop {
            let page =
                self.all(&sql, (route, after.0, after.1), |row| Ok((delivery(row)?, row.get(11)?, row.get(12)?)))?;
            let Some((last, _, mail_at)) = page.last() else { return Ok(()) };
            after = (*mail_at, last.message);
            for (delivery, thread, _) in page {
                if visit(delivery, thread)?.is_break() {
                    return Ok(());
                }
            }
        }
    }

    /// Held and parked deliveries, oldest first.
    pub fn stopped_deliveries(&self, limit: u32) -> Result<Vec<Delivery>> {
        let sql = format!(
            "SELECT {COLUMNS} FROM delivery INDEXED BY delivery_stopped WHERE state IN ('held', 'parked')
             ORDER BY message LIMIT ?"
        );
        self.all(&sql, [limit], delivery)
    }

    /// How many deliveries each route has in each open state.
    pub fn open_deliveries(&self) -> Result<Vec<(String, DeliveryState, u32)>> {
        let sql = "SELECT route, 'waiting', count(*) FROM delivery INDEXED BY delivery_waiting
                   WHERE state = 'waiting' GROUP BY route
                   UNION ALL
                   SELECT route, state, count(*) FROM delivery INDEXED BY delivery_stopped
                   WHERE state IN ('held', 'parked') GROUP BY route, state";
        self.all(sql, [], |row| Ok((row.get(0)?, row.get(1)?, row.get(2)?)))
    }

    pub fn next_cap_lift(&self) -> Result<Option<Time>> {
        self.value("SELECT min(due_at) FROM delivery WHERE state = 'held' AND due_at IS NOT NULL", [])
    }
}

impl Tx {
    /// Owes the message to each route that matches it and has not had it yet. Returns the names of all that match.
    pub fn owe(&self, message: &Message, routes: &[Arc<Route>], only: impl Fn(&Route) -> bool) -> Result<Vec<String>> {
        self.run("DELETE FROM delivery WHERE message = ? AND route = ''", [message.key])?;
        let mut matched = Vec::new();
        for (rank, route) in (0u32..).zip(routes) {
            if only(route) && route.matches(&message.address, &message.summary, message.labels()) {
                self.add_delivery(message.key, route.name.as_str(), route.replies().then_some(rank))?;
                self.nudge(Topic::Deliveries);
                matched.push(route.name.to_string());
            }
        }
        if matched.is_empty() && self.deliveries(message.key)?.is_empty() {
            self.note_unrouted(message.key, DeliveryState::Declined, Reason::NoRoute, None)?;
        }
        Ok(matched)
    }

    fn add_delivery(&self, key: Key, route: &str, rank: Option<u32>) -> Result<()> {
        let sql = "INSERT OR IGNORE INTO delivery (message, route, mail_at, rank, state)
                   VALUES (?1, ?, (SELECT created_at FROM message WHERE key = ?1), ?, 'waiting')";
        self.run(sql, (key, route, rank)).map(drop)
    }

    /// Records an outcome that belongs to no route.
    pub fn note_unrouted(&self, key: Key, state: DeliveryState, reason: Reason, detail: Option<&str>) -> Result<()> {
        self.add_delivery(key, "", None)?;
        self.settle_delivery(key, "", state, Some(reason), detail, None)
    }

    /// Counts an attempt before it is made, so that one that kills us runs out of tries too.
    pub fn begin_attempt(&self, delivery: &mut Delivery) -> Result<()> {
        (delivery.attempts, delivery.running) = (delivery.attempts + 1, true);
        let sql = "UPDATE delivery SET attempts = ?, running = 1 WHERE message = ? AND route = ?";
        self.run(sql, (delivery.attempts, delivery.message, &delivery.route)).map(drop)
    }

    /// Takes back an attempt that cannot have started.
    pub fn uncount_attempt(&self, key: Key, route: &str) -> Result<()> {
        let sql = "UPDATE delivery SET attempts = max(attempts - 1, 0) WHERE message = ? AND route = ?";
        self.run(sql, (key, route)).map(drop)
    }

    /// Moves a delivery to `state`, and tells its story.
    pub fn settle_delivery(
        &self,
        key: Key,
        route: &str,
        state: DeliveryState,
        reason: Option<Reason>,
        detail: Option<&str>,
        due_at: Option<Time>,
    ) -> Result<()> {
        let sql = "UPDATE delivery SET state = ?, reason = ?, detail = ?, due_at = ?, running = 0
                   WHERE message = ? AND route = ?";
        self.run(sql, (state, reason, detail, due_at, key, route))?;
        if state.is_stopped() {
            self.nudge(Topic::Pending);
        }
        let words = [Some(state.into()), reason.map(Reason::meaning), detail];
        self.record(key, route, &words.into_iter().flatten().collect::<Vec<_>>().join(": "))
    }

    /// Gives a delivery a fresh set of attempts, at a person's word.
    pub fn reopen_delivery(&self, key: Key, route: &str, approve: bool) -> Result<()> {
        let sql = "UPDATE delivery SET state = 'waiting', reason = NULL, detail = NULL, due_at = NULL,
                       round = round + (attempts > 0), attempts = 0, approved = approved OR ?
                   WHERE message = ? AND route = ?";
        self.run(sql, (approve, key, route))?;
        self.nudge(Topic::Deliveries);
        self.record(key, route, if approve { "approved by the owner" } else { "replayed by the owner" })
    }

    pub(super) fn reopen_restored(&self, key: Key) -> Result<()> {
        self.nudge(Topic::Deliveries);
        let sql = "UPDATE delivery SET state = 'waiting', reason = NULL WHERE message = ? AND reason = ?";
        self.run(sql, (key, Reason::Trashed)).map(drop)
    }

    pub fn lift_due_caps(&self) -> Result<()> {
        let sql = "UPDATE delivery INDEXED BY delivery_lifts SET state = 'waiting', due_at = NULL
                   WHERE state = 'held' AND due_at IS NOT NULL AND due_at <= ?";
        self.run(sql, [Time::now()]).map(drop)
    }

    /// Holds what is owed to routes that are gone, and releases what was held for those that are back.
    pub fn match_routes(&self, routes: &[Arc<Route>]) -> Result<()> {
        let names: Vec<_> = routes.iter().map(|route| route.name.to_string()).collect();
        let back = "UPDATE delivery INDEXED BY delivery_stopped SET state = 'waiting', reason = NULL
                    WHERE state IN ('held', 'parked') AND reason = ? AND route IN (SELECT value FROM json_each(?))";
        self.run(back, (Reason::RouteGone, Json(&names)))?;
        let gone = "SELECT message, route FROM delivery INDEXED BY delivery_waiting
                    WHERE state = 'waiting' AND route NOT IN (SELECT value FROM json_each(?))";
        for (key, route) in self.all(gone, [Json(&names)], |row| Ok((row.get(0)?, row.get::<_, String>(1)?)))? {
            self.settle_delivery(key, &route, DeliveryState::Held, Some(Reason::RouteGone), None, None)?;
        }
        Ok(())
    }
}
