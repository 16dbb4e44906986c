//! A person's standing decisions, and the story of each message that is kept for them.

use anyhow::Result;
use serde::{Deserialize, Serialize};

use super::{Db, Key, Reason, Topic, Tx};
use crate::{mail::Address, time::Time};

const RESUMED: &str = "resumed";

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Event {
    pub at: Time,
    #[serde(default, skip_serializing_if = "String::is_empty")]
    pub route: String,
    pub what: String,
}

/// Whether a thread is held, and since when its replies count against its cap.
#[derive(Default)]
pub struct ThreadStanding {
    pub hold: Option<Reason>,
    pub resumed_at: Option<Time>,
}

impl Db {
    pub fn events(&self, key: Key) -> Result<Vec<Event>> {
        self.all("SELECT at, route, what FROM event WHERE message = ? ORDER BY number", [key], |row| {
            Ok(Event { at: row.get(0)?, route: row.get(1)?, what: row.get(2)? })
        })
    }

    /// How many deliveries and sends wait for a person.
    pub fn pending_count(&self) -> Result<u32> {
        let sql = "SELECT (SELECT count(*) FROM delivery WHERE state IN ('held', 'parked'))
                        + (SELECT count(*) FROM outbox WHERE state NOT IN ('sent', 'rejected') AND state != 'queued')";
        self.count(sql, [])
    }

    /// A mark for each thing that waits for a person, which changes if it is stopped anew, and whether it may have
    /// come of a digest: the digest itself, an answer to it, or automated mail such as its bounce.
    pub fn pending_marks(&self, digest_key: &str, digest_subject: &str) -> Result<Vec<(String, bool)>> {
        let sql = "SELECT concat_ws(' ', key, route, round, state), automated IS 1 OR instr(subject, ?2) > 0
                   FROM delivery INDEXED BY delivery_stopped CROSS JOIN message ON key = delivery.message
                   WHERE state IN ('held', 'parked')
                   UNION ALL
                   SELECT concat_ws(' ', id, state), instr(key, ?1) = 1 FROM outbox
                   WHERE state NOT IN ('sent', 'rejected') AND state != 'queued'";
        self.all(sql, (digest_key, digest_subject), |row| Ok((row.get(0)?, row.get(1)?)))
    }

    pub fn has_open_send(&self, key_prefix: &str) -> Result<bool> {
        self.exists("SELECT 1 FROM outbox WHERE state NOT IN ('sent', 'rejected') AND instr(key, ?) = 1", [key_prefix])
    }

    pub fn paused_routes(&self) -> Result<Vec<String>> {
        self.values("SELECT name FROM paused_route", [])
    }

    pub fn thread_standing(&self, thread: Key) -> Result<ThreadStanding> {
        let sql = "SELECT mark, at FROM message CROSS JOIN thread_mark ON thread_mark.message = key
                   WHERE thread = ? ORDER BY number DESC";
        let standing = self.first(sql, [thread], |row| {
            let hold = row.get_ref(0)?.as_str()?.parse().ok();
            Ok(ThreadStanding { hold, resumed_at: row.get::<_, Option<Time>>(1)?.filter(|_| hold.is_none()) })
        })?;
        Ok(standing.unwrap_or_default())
    }

    pub fn is_always_allowed(&self, address: &Address, route: &str) -> Result<bool> {
        self.exists("SELECT 1 FROM allowed_sender WHERE address = ? AND route = ?", (address, route))
    }

    pub fn always_allowed(&self, route: &str) -> Result<Vec<Address>> {
        self.values("SELECT address FROM allowed_sender WHERE route = ?", [route])
    }
}

impl Tx {
    /// Adds a line to a message's story, unless the route's last line says the same.
    pub fn record(&self, key: Key, route: &str, what: &str) -> Result<()> {
        let last = "SELECT what FROM event WHERE message = ? AND route = ? ORDER BY number DESC";
        if self.value::<String>(last, (key, route))?.as_deref() != Some(what) {
            let number = self.count("SELECT max(number) + 1 FROM event WHERE message = ?", [key])?;
            self.run("INSERT INTO event VALUES (?, ?, ?, ?, ?)", (key, number, Time::now(), route, what))?;
        }
        Ok(())
    }

    pub fn pause_route(&self, name: &str, paused: bool) -> Result<()> {
        self.nudge(Topic::Deliveries);
        let sql = if paused {
            "INSERT OR IGNORE INTO paused_route VALUES (?)"
        } else {
            "DELETE FROM paused_route WHERE name = ?"
        };
        self.run(sql, [name]).map(drop)
    }

    /// Stops the thread of `key` until a person resumes it.
    pub fn hold_thread(&self, key: Key, reason: Reason) -> Result<()> {
        self.mark_thread(key, reason.into())
    }

    pub fn resume_thread(&self, key: Key, thread: Key) -> Result<()> {
        self.mark_thread(key, RESUMED)?;
        self.nudge(Topic::Deliveries);
        let sql = "UPDATE delivery SET state = 'waiting', reason = NULL, round = round + (attempts > 0), attempts = 0
                   WHERE message IN (SELECT key FROM message WHERE thread = ?) AND state = 'held' AND reason IN (?, ?, ?)";
        self.run(sql, (thread, Reason::Paused, Reason::HandedOver, Reason::ThreadCap)).map(drop)
    }

    fn mark_thread(&self, key: Key, mark: &str) -> Result<()> {
        self.run("INSERT INTO thread_mark (message, mark, at) VALUES (?, ?, ?)", (key, mark, Time::now())).map(drop)
    }

    pub fn always_allow(&self, address: &Address, route: &str) -> Result<()> {
        self.run("INSERT OR IGNORE INTO allowed_sender VALUES (?, ?)", (address, route)).map(drop)
    }

    /// Whether they had been allowed.
    pub fn forget_sender(&self, address: &Address) -> Result<bool> {
        Ok(self.run("DELETE FROM allowed_sender WHERE address = ?", [address])? > 0)
    }
}
