//! The owner's standing decisions, and the timeline that is kept of each message.

use std::sync::Arc;

use anyhow::Result;
use serde::{Deserialize, Serialize};

use super::{Db, Key, Mailbox, Topic, Tx};
use crate::{
    config::Route,
    mail::Address,
    state::{delivery, reasons::Hold},
    time::Time,
};

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Event {
    pub at: Time,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub route: Option<String>,
    pub what: String,
}

/// Whether a thread is held, and since when its replies count against its cap.
#[derive(Default)]
pub struct ThreadStanding {
    pub hold: Option<Hold>,
    pub resumed_at: Option<Time>,
}

impl Db {
    pub fn events(&self, key: Key) -> Result<Vec<Event>> {
        self.all("SELECT at, route, what FROM event WHERE message = ? ORDER BY number", [key], |row| {
            Ok(Event { at: row.get("at")?, route: row.get("route")?, what: row.get("what")? })
        })
    }

    pub fn paused_routes(&self) -> Result<Vec<String>> {
        self.values("SELECT name FROM paused_route", [])
    }

    pub fn thread_standing(&self, thread: Key) -> Result<ThreadStanding> {
        let sql = "SELECT hold, at FROM thread_mark WHERE thread = ? ORDER BY number DESC";
        let standing = self.first(sql, [thread], |row| {
            let (hold, at): (Option<Hold>, Time) = (row.get("hold")?, row.get("at")?);
            Ok(ThreadStanding { hold, resumed_at: hold.is_none().then_some(at) })
        })?;
        Ok(standing.unwrap_or_default())
    }

    /// Whether `address` is the owner's, or one that they allowed for this route, in the config or by `approve --always`.
    pub fn is_named(&self, route: &Route, mailbox: &Mailbox, address: &Address) -> Result<bool> {
        Ok(mailbox.owner.as_ref() == Some(address)
            || route.lists(address)
            || self.is_always_allowed(address, route.name.as_str())?)
    }

    /// Whether the address is the owner's, or the owner has named it or its domain for a route of this mailbox. `*` and
    /// `verified` name nobody.
    pub fn is_listed(&self, routes: &[Arc<Route>], mailbox: &Mailbox, address: &Address) -> Result<bool> {
        let mut is_listed = mailbox.owner.as_ref() == Some(address);
        for route in routes.iter().filter(|route| route.covers(&mailbox.address)) {
            is_listed = is_listed || self.is_named(route, mailbox, address)?;
        }
        Ok(is_listed)
    }

    /// The threads that the owner has paused, newest first.
    pub fn paused_threads(&self) -> Result<Vec<Key>> {
        let sql = "SELECT DISTINCT thread FROM thread_mark WHERE hold = ? ORDER BY thread DESC";
        let mut paused = Vec::new();
        for thread in self.values(sql, [Hold::Paused])? {
            if self.thread_standing(thread)?.hold == Some(Hold::Paused) {
                paused.push(thread);
            }
        }
        Ok(paused)
    }

    pub fn is_always_allowed(&self, address: &Address, route: &str) -> Result<bool> {
        self.exists("SELECT 1 FROM allowed_sender WHERE address = ? AND route = ?", (address, route))
    }

    /// The epoch if the sender was never forgotten.
    pub fn forgotten_at(&self, address: &Address) -> Result<Time> {
        Ok(self.value("SELECT at FROM forgotten_sender WHERE address = ?", [address])?.unwrap_or_default())
    }

    pub fn always_allowed(&self, route: &str) -> Result<Vec<Address>> {
        self.values("SELECT address FROM allowed_sender WHERE route = ?", [route])
    }
}

impl Tx {
    /// Adds a line to a message's timeline, unless the last line about the same route says the same.
    pub fn record(&self, key: Key, route: Option<&str>, what: &str) -> Result<()> {
        let last = "SELECT what FROM event WHERE message = ? AND route IS ? ORDER BY number DESC";
        if self.value::<String>(last, (key, route))?.as_deref() != Some(what) {
            let number = self.count("SELECT max(number) + 1 FROM event WHERE message = ?", [key])?;
            self.run("INSERT INTO event VALUES (?, ?, ?, ?, ?)", (key, number, self.now(), route, what))?;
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
    pub fn hold_thread(&self, key: Key, hold: Hold) -> Result<()> {
        self.mark_thread(key, Some(hold))
    }

    pub fn resume_thread(&self, key: Key, thread: Key) -> Result<()> {
        self.mark_thread(key, None)?;
        self.advance_where_possible(self.open_deliveries_in(thread)?, delivery::Event::ThreadResumed)
    }

    fn mark_thread(&self, key: Key, hold: Option<Hold>) -> Result<()> {
        let thread = self.thread_of(key)?;
        self.dismiss_thread_hold(thread)?;
        let is_shown = hold.is_some_and(|hold| hold != Hold::Paused);
        if is_shown {
            self.nudge(Topic::Pending);
        }
        let sql = "INSERT INTO thread_mark (message, thread, hold, at, is_shown) VALUES (?, ?, ?, ?, ?)";
        self.run(sql, (key, thread, hold, self.now(), is_shown)).map(drop)
    }

    /// Takes a thread's hold out of the pending list. The thread stays held.
    pub fn dismiss_thread_hold(&self, thread: Key) -> Result<()> {
        self.run("UPDATE thread_mark SET is_shown = 0 WHERE is_shown AND thread = ?", [thread]).map(drop)
    }

    /// Allows a sender from now on. Their held mail is checked again, and goes on if that was all that held it.
    pub fn always_allow(&self, address: &Address, route: &str) -> Result<()> {
        self.run("INSERT OR IGNORE INTO allowed_sender VALUES (?, ?)", (address, route))?;
        self.advance_where_possible(self.held_mail_of(address, route)?, delivery::Event::SenderAllowed)
    }

    /// Undoes `always_allow`, and every introduction to a thread so far. Returns whether there was anything to undo.
    pub fn forget_sender(&self, address: &Address) -> Result<bool> {
        let has_written = self.run("DELETE FROM allowed_sender WHERE address = ?", [address])? > 0
            || self.has_mail_from(address, self.forgotten_at(address)?)?;
        if has_written {
            self.run("INSERT OR REPLACE INTO forgotten_sender VALUES (?, ?)", (address, self.now()))?;
        }
        Ok(has_written)
    }
}
