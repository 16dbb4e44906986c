//! The caps on automatic replies. They count rows of the outbox, so a restart forgets nothing.

use anyhow::Result;

use super::{Db, Key, MailboxId, Message};
use crate::{
    config::Caps,
    state::reasons::Hold,
    time::{DAY, HOUR, Time},
};

/// Replies that are not in the outbox yet, but whose turns are running.
#[derive(Clone, Copy, Default)]
pub struct Expected {
    pub to_correspondent: u32,
    pub from_mailbox: u32,
}

pub struct CapReached {
    pub cap: Hold,
    /// `None` for the thread's cap, which only a person lifts.
    pub lifts_at: Option<Time>,
}

impl Db {
    /// The cap that leaves no room for a reply to `message`, which would count against `correspondent`.
    pub fn cap_reached(
        &self,
        caps: Caps,
        message: &Message,
        correspondent: &str,
        expected: Expected,
    ) -> Result<Option<CapReached>> {
        let now = self.now();
        let sender_room = caps.sender_per_hour.saturating_sub(expected.to_correspondent);
        let mailbox_room = caps.mailbox_per_day.saturating_sub(expected.from_mailbox);
        if self.replies_since(message.mailbox, now - DAY)? < caps.thread_per_hour.min(sender_room).min(mailbox_room) {
            return Ok(None);
        }
        let since = self.thread_standing(message.thread)?.resumed_at.unwrap_or_default().max(now - HOUR);
        if self.thread_replies_since(message.thread, since)? >= caps.thread_per_hour {
            return Ok(Some(CapReached { cap: Hold::ThreadCap, lifts_at: None }));
        }
        for (cap, whom, room, window) in
            [(Hold::SenderCap, Some(correspondent), sender_room, HOUR), (Hold::MailboxCap, None, mailbox_room, DAY)]
        {
            let oldest =
                if room == 0 { Some(now) } else { self.nth_reply_at(message.mailbox, whom, now - window, room)? };
            if let Some(oldest) = oldest {
                return Ok(Some(CapReached { cap, lifts_at: Some(oldest + window) }));
            }
        }
        Ok(None)
    }

    /// When the `nth` newest automatic reply since `since` was made, to one correspondent or to any. `None` if there
    /// are fewer replies than that.
    fn nth_reply_at(&self, mailbox: MailboxId, whom: Option<&str>, since: Time, nth: u32) -> Result<Option<Time>> {
        let sql = "SELECT created_at FROM outbox INDEXED BY outbox_counted
                   WHERE mailbox = ? AND created_at > ? AND created_at < ? AND counted_for IS NOT NULL
                     AND counted_for = ifnull(?, counted_for) ORDER BY created_at DESC LIMIT 1 OFFSET ?";
        self.value(sql, (mailbox, since, self.counted_until(), whom, nth.saturating_sub(1)))
    }

    fn replies_since(&self, mailbox: MailboxId, since: Time) -> Result<u32> {
        let sql = "SELECT count(*) FROM outbox INDEXED BY outbox_counted
                   WHERE mailbox = ? AND created_at > ? AND counted_for IS NOT NULL";
        self.count(sql, (mailbox, since))
    }

    fn thread_replies_since(&self, thread: Key, since: Time) -> Result<u32> {
        let sql = "SELECT count(*) FROM message CROSS JOIN outbox ON parent = message.key
                   WHERE thread = ? AND outbox.created_at > ? AND outbox.created_at < ? AND counted_for IS NOT NULL";
        self.count(sql, (thread, since, self.counted_until()))
    }

    /// Replies that a wrong clock dated in the future are not counted, or they would fill a cap until then.
    fn counted_until(&self) -> Time {
        self.now() + HOUR
    }
}
