//! Everything that waits for a person, and whether the owner has been told of it.

use anyhow::Result;

use super::{Db, Delivery, Key, Message, OutboxEntry, Tx, column::sql_list, deliveries::STOPPED};
use crate::state::reasons::Hold;

#[derive(Clone)]
pub enum PendingItem {
    Send(Box<OutboxEntry>),
    Delivery(Delivery, Box<Message>),
    /// A held thread that has no held messages. The message is the one at which the hold began.
    Thread(Box<Message>, Hold),
    /// A message whose body cannot be fetched, with the provider's last error.
    Unfetchable(Box<Message>, String),
}

/// A page of each kind of item. The kinds are paged apart, so that held spam cannot push anything else out of sight.
#[derive(Clone, Copy)]
pub struct Page {
    pub limit: u32,
    pub offset: u32,
    pub newest_first: bool,
}

impl Page {
    pub const ALL: Page = Page { limit: u32::MAX, offset: 0, newest_first: false };
}

/// The ways in which the owner hears of an item. Each is a column that is set once that has been done.
#[derive(Clone, Copy, strum::Display)]
#[strum(serialize_all = "snake_case")]
pub enum Told {
    /// By the desktop and the `[notify]` command.
    Noticed,
    Mailed,
}

// These conditions are spelt as in the indexes, or SQLite would not use them.
const SENDS: &str = "outbox WHERE state NOT IN ('sent', 'rejected') AND state != 'queued'";
const FETCHES: &str = "fetch WHERE problem IS NOT NULL";
const THREADS: &str = "thread_mark INDEXED BY thread_mark_shown WHERE is_shown AND NOT EXISTS (
    SELECT 1 FROM message INDEXED BY message_thread CROSS JOIN delivery ON delivery.message = key
    WHERE message.thread = thread_mark.thread AND state = 'held' AND reason = hold)";

impl Db {
    /// Sends, then mail that failed or has no answer, then held threads, held mail and unfetchable mail.
    pub fn pending(&self, page: Page) -> Result<Vec<PendingItem>> {
        self.pending_where("1", "1", page)
    }

    /// The pending items that the owner has not yet been told of through the channel `told`.
    pub fn untold(&self, told: Told) -> Result<Vec<PendingItem>> {
        self.pending_where(&format!("NOT {told}"), "1", Page::ALL)
    }

    /// Like `untold(Told::Mailed)`, without the mail that is held for who sent it. There may be thousands of that.
    pub fn unmailed_besides_strangers(&self) -> Result<Vec<PendingItem>> {
        let for_its_sender = sql_list([Hold::NotAllowed, Hold::Unverified, Hold::ReplyToNotAllowed, Hold::Flagged]);
        self.pending_where("NOT mailed", &format!("reason NOT IN {for_its_sender}"), Page::ALL)
    }

    pub fn unmailed_parked(&self) -> Result<Vec<PendingItem>> {
        self.pending_deliveries("state = 'parked' AND NOT mailed", Page::ALL)
    }

    /// `held_condition` applies to held mail, besides `condition`.
    fn pending_where(&self, condition: &str, held_condition: &str, page: Page) -> Result<Vec<PendingItem>> {
        let mut items = self.pending_sends(&format!("state = 'review' AND {condition}"), page)?;
        items.extend(self.pending_sends(&format!("state != 'review' AND {condition}"), page)?);
        items.extend(self.pending_deliveries(&format!("state != 'held' AND {condition}"), page)?);
        items.extend(self.pending_threads(condition, page)?);
        items.extend(self.pending_deliveries(&format!("state = 'held' AND {condition} AND {held_condition}"), page)?);
        let sql = format!("SELECT message, problem FROM {FETCHES} AND {condition} {}", page.by("message"));
        for (key, problem) in self.all(&sql, page.bounds(), |row| Ok((row.get("message")?, row.get("problem")?)))? {
            items.push(PendingItem::Unfetchable(self.message(key)?.into(), problem));
        }
        Ok(items)
    }

    fn pending_sends(&self, condition: &str, page: Page) -> Result<Vec<PendingItem>> {
        let sql = format!("SELECT number FROM {SENDS} AND {condition} {}", page.by("number"));
        self.values(&sql, page.bounds())?
            .into_iter()
            .map(|number| Ok(PendingItem::Send(self.send(number)?.into())))
            .collect()
    }

    fn pending_deliveries(&self, condition: &str, page: Page) -> Result<Vec<PendingItem>> {
        let deliveries =
            self.select_deliveries(&format!("{STOPPED} AND {condition} {}", page.by("message")), page.bounds())?;
        deliveries
            .into_iter()
            .map(|it| self.message(it.message).map(|message| PendingItem::Delivery(it, message.into())))
            .collect()
    }

    fn pending_threads(&self, condition: &str, page: Page) -> Result<Vec<PendingItem>> {
        let sql = format!("SELECT message, hold FROM {THREADS} AND {condition} {}", page.by("message"));
        let marks = self.all(&sql, page.bounds(), |row| Ok((row.get("message")?, row.get("hold")?)))?;
        marks.into_iter().map(|(key, hold)| Ok(PendingItem::Thread(self.message(key)?.into(), hold))).collect()
    }

    /// All that waits about one message, its replies included.
    pub fn pending_about(&self, message: &Message) -> Result<Vec<PendingItem>> {
        let (key, boxed) = (message.key, || Box::new(message.clone()));
        let replies = self.replies(key)?.into_iter().filter(|reply| reply.state.waits_for_a_person());
        let deliveries = self.deliveries(key)?.into_iter().filter(|delivery| delivery.state.waits_for_a_person());
        let mut items: Vec<_> = replies.map(|reply| PendingItem::Send(reply.into())).collect();
        items.extend(deliveries.map(|delivery| PendingItem::Delivery(delivery, boxed())));
        items.extend(self.pending_thread_hold(key)?.map(|hold| PendingItem::Thread(boxed(), hold)));
        items.extend(self.fetch_problem(key)?.map(|problem| PendingItem::Unfetchable(boxed(), problem)));
        Ok(items)
    }

    /// The hold for which this message's thread is listed as pending, if it is.
    pub fn pending_thread_hold(&self, key: Key) -> Result<Option<Hold>> {
        self.value(&format!("SELECT hold FROM {THREADS} AND thread_mark.message = ?"), [key])
    }

    pub fn pending_count(&self) -> Result<u32> {
        [SENDS, STOPPED, THREADS, FETCHES]
            .iter()
            .map(|rows| self.count(&format!("SELECT count(*) FROM {rows}"), []))
            .sum()
    }

    pub fn has_untold(&self, told: Told) -> Result<bool> {
        let any = |rows| self.exists(&format!("SELECT 1 FROM {rows} AND NOT {told}"), []);
        Ok(any(SENDS)? || any(STOPPED)? || any(THREADS)? || any(FETCHES)?)
    }
}

impl Page {
    fn by(self, column: &str) -> String {
        format!("ORDER BY {column} {} LIMIT ? OFFSET ?", if self.newest_first { "DESC" } else { "ASC" })
    }

    fn bounds(self) -> (u32, u32) {
        (self.limit, self.offset)
    }
}

impl Tx {
    pub fn mark_unmailed(&self, delivery: &Delivery) -> Result<()> {
        let sql = "UPDATE delivery SET mailed = 0 WHERE message = ? AND route = ?";
        self.run(sql, (delivery.message, &delivery.route)).map(drop)
    }

    pub fn mark_told(&self, item: &PendingItem, told: Told) -> Result<()> {
        let mark = |table, column, key: i64| {
            self.run(&format!("UPDATE {table} SET {told} = 1 WHERE {column} = ?"), [key]).map(drop)
        };
        match item {
            PendingItem::Send(send) => mark("outbox", "number", send.number),
            PendingItem::Delivery(delivery, message) => {
                self.run(
                    &format!("UPDATE delivery SET {told} = 1 WHERE message = ? AND route = ?"),
                    (message.key, &delivery.route),
                )?;
                // Telling the owner about the message at which a thread's hold began also counts as telling them of the
                // hold.
                mark("thread_mark", "message", message.key.0)
            }
            PendingItem::Thread(message, _) => mark("thread_mark", "message", message.key.0),
            PendingItem::Unfetchable(message, _) => mark("fetch", "message", message.key.0),
        }
    }
}
