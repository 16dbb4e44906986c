//! The caps on automatic replies. They count rows of the outbox, so a restart forgets nothing.

use anyhow::Result;

use super::{Db, Key, MailboxId, Message, Reason};
use crate::{
    config::Caps,
    time::{DAY, HOUR, Time},
};

/// Replies that are not in the outbox yet, but may soon be.
#[derive(Clone, Copy, Default)]
pub struct Expected {
    pub to_sender: u32,
    pub from_mailbox: u32,
}

impl Db {
    /// The cap that leaves no room for a reply to `message`, and when it lifts, if it does so by itself.
    pub fn cap_reached(
        &self,
        caps: Caps,
        message: &Message,
        expected: Expected,
    ) -> Result<Option<(Reason, Option<Time>)>> {
        let (now, sender) = (Time::now(), message.counted_sender());
        let since = self.thread_standing(message.thread)?.resumed_at.unwrap_or_default().max(now - HOUR);
        if self.thread_replies_since(message.thread, since)? >= caps.thread_per_hour {
            return Ok(Some((Reason::ThreadCap, None)));
        }
        for (reason, sender, room, window) in [
            (Reason::SenderCap, Some(sender.as_str()), caps.sender_per_hour.saturating_sub(expected.to_sender), HOUR),
            (Reason::MailboxCap, None, caps.mailbox_per_day.saturating_sub(expected.from_mailbox), DAY),
        ] {
            let oldest =
                if room == 0 { Some(now) } else { self.nth_reply_at(message.mailbox, sender, now - window, room)? };
            if let Some(oldest) = oldest {
                return Ok(Some((reason, Some(oldest + window))));
            }
        }
        Ok(None)
    }

    /// When the `nth` newest automatic reply since `since` was made, to one sender or to any. There is none while
    /// fewer have been.
    fn nth_reply_at(&self, mailbox: MailboxId, sender: Option<&str>, since: Time, nth: u32) -> Result<Option<Time>> {
        let sql = "SELECT created_at FROM outbox INDEXED BY outbox_counted
                   WHERE mailbox = ? AND created_at > ? AND created_at < ? AND counted_for IS NOT NULL
                     AND counted_for = ifnull(?, counted_for) ORDER BY created_at DESC LIMIT 1 OFFSET ?";
        self.value(sql, (mailbox, since, counted_until(), sender, nth.saturating_sub(1)))
    }

    fn thread_replies_since(&self, thread: Key, since: Time) -> Result<u32> {
        let sql = "SELECT count(*) FROM message CROSS JOIN outbox ON parent = message.key
                   WHERE thread = ? AND outbox.created_at > ? AND outbox.created_at < ? AND counted_for IS NOT NULL";
        self.count(sql, (thread, since, counted_until()))
    }
}

/// Replies that a wrong clock dated in the future would otherwise fill a cap until then.
fn counted_until() -> Time {
    Time::now() + HOUR
}
