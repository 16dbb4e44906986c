//! The order of waiting deliveries. One that waits for another delivery is marked as blocked, so that a wake-up of the
//! queue costs the same however long the backlog is.

use anyhow::Result;

use super::{Db, Delivery, Key, Tx};
use crate::time::Time;

/// The waiting deliveries of route `?1` in thread `?2`.
const IN_THREAD: &str = "delivery INDEXED BY delivery_thread WHERE state = 'waiting' AND route = ?1 AND thread = ?2";

impl Db {
    /// The route's oldest waiting delivery that is not blocked and comes after `after`.
    pub fn next_waiting(&self, route: &str, after: Option<&Delivery>) -> Result<Option<Delivery>> {
        let (mail_at, key) = after.map_or((Time(i64::MIN), Key(0)), |last| (last.mail_at, last.message));
        let sql = "delivery INDEXED BY delivery_queue
                   WHERE state = 'waiting' AND route = ? AND is_blocked = 0 AND (mail_at, message) > (?, ?)
                   ORDER BY mail_at, message LIMIT 1";
        Ok(self.select_deliveries(sql, (route, mail_at, key))?.pop())
    }

    /// Whether the route has a turn running in the delivery's thread, or older mail of that thread waiting.
    pub fn is_behind_in_thread(&self, delivery: &Delivery) -> Result<bool> {
        let sql = format!(
            "SELECT 1 FROM {IN_THREAD} AND (mail_at, message) < (?3, ?4) UNION ALL
             SELECT 1 FROM delivery INDEXED BY delivery_queue WHERE state = 'running' AND route = ?1 AND thread = ?2"
        );
        self.exists(&sql, (&delivery.route, delivery.thread, delivery.mail_at, delivery.message))
    }

    /// Up to `limit` deliveries that wait behind `first` in its thread and on its route, oldest first.
    pub fn waiting_behind(&self, first: &Delivery, limit: u32) -> Result<Vec<Delivery>> {
        let sql = format!("{IN_THREAD} AND (mail_at, message) > (?3, ?4) ORDER BY mail_at, message LIMIT ?5");
        self.select_deliveries(&sql, (&first.route, first.thread, first.mail_at, first.message, limit))
    }
}

impl Tx {
    /// Takes a delivery out of `next_waiting`. It must be waiting for another delivery of its message, or for one of
    /// its thread on the same route.
    pub fn block(&self, delivery: &Delivery) -> Result<()> {
        let sql = "UPDATE delivery SET is_blocked = 1 WHERE message = ? AND route = ?";
        self.run(sql, (delivery.message, &delivery.route)).map(drop)
    }

    /// Unblocks the deliveries that may have been waiting for this one.
    pub(super) fn unblock_after(&self, delivery: &Delivery) -> Result<()> {
        self.run("UPDATE delivery SET is_blocked = 0 WHERE message = ? AND is_blocked", [delivery.message])?;
        let sql = format!(
            "UPDATE delivery SET is_blocked = 0 WHERE is_blocked AND route = ?1
             AND message = (SELECT message FROM {IN_THREAD} ORDER BY mail_at, message LIMIT 1)"
        );
        // `delivery.thread` is out of date if threads have merged since it was read.
        self.run(&sql, (&delivery.route, self.thread_of(delivery.message)?)).map(drop)
    }
}
