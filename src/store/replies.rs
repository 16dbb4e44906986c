//! The replies to a message, and the way by which a new one enters the outbox.

use anyhow::Result;

use super::{Db, Expected, Key, Message, NewSend, OutboxEntry, Tx};
use crate::{
    config::{Caps, Route},
    state::{
        reasons::Hold,
        reply::{self, Facts, Path, Verdict},
    },
};

/// How many of our own replies in a row are followed back. Headers can form a circle.
const MAX_OWN_REPLIES: usize = 50;

impl Db {
    /// Our sends that answer the message, alone or together with others of its turn. Oldest first.
    pub fn replies(&self, key: Key) -> Result<Vec<OutboxEntry>> {
        let condition = "number IN (SELECT number FROM outbox WHERE parent = ?1 AND is_reply
                                    UNION ALL SELECT send FROM also_answers WHERE message = ?1) ORDER BY number";
        self.select_sends(condition, [key])
    }

    /// The messages that a send answers. Its parent comes last.
    pub fn answered_by(&self, send: &OutboxEntry) -> Result<Vec<Key>> {
        let mut keys = self.values("SELECT message FROM also_answers WHERE send = ?", [send.number])?;
        keys.extend(send.parent.filter(|_| send.is_reply));
        Ok(keys)
    }

    /// Whether a reply to the message has gone out or is on its way. A draft that waits for review is neither.
    pub fn has_released_reply(&self, key: Key) -> Result<bool> {
        self.is_answered_besides(key, |reply| reply.state.is_under_review())
    }

    /// Whether the message has a reply, from here or from anywhere else. A draft that waits for review counts.
    pub fn is_answered(&self, key: Key) -> Result<bool> {
        self.is_answered_besides(key, |_| false)
    }

    /// Like `is_answered`, without the replies that `is_ignored` picks and what they have left at the provider.
    fn is_answered_besides(&self, key: Key, is_ignored: impl Fn(&OutboxEntry) -> bool) -> Result<bool> {
        let (ignored, others): (Vec<_>, Vec<_>) = self.replies(key)?.into_iter().partition(is_ignored);
        let copies: Vec<_> = ignored.iter().filter_map(|reply| Some(&reply.state.receipt()?.message_id)).collect();
        Ok(others.iter().any(|reply| !reply.state.is_dropped())
            || self.sent_replies(key)?.iter().any(|it| !it.summary.has_failed() && !copies.contains(&&it.summary.id))
            || (copies.is_empty() && self.is_marked_answered(key)? && !self.has_failed_reply(key)?))
    }

    /// The inbound message that `sent` answers, directly or through earlier replies of ours to the same person.
    pub fn inbound_parent(&self, sent: &Message) -> Result<Option<Message>> {
        let mut message = sent.clone();
        for _ in 0..MAX_OWN_REPLIES {
            let send = self.send_named(Some(message.mailbox), &message.summary.id)?;
            let parent = match send.and_then(|send| send.parent.filter(|_| send.is_reply)) {
                Some(key) => self.message_if_kept(key)?,
                None => self.parent(message.key)?,
            };
            match parent {
                Some(parent) if !parent.is_inbound() => message = parent,
                parent => {
                    return Ok(parent.filter(|it| !it.is_private && it.reply_goes_to_any(sent.summary.recipients())));
                }
            }
        }
        Ok(None)
    }

    /// Whether one of our replies to the message failed in a way that used up its key. A mark at the provider that
    /// calls the message answered may then be from that reply.
    pub fn has_failed_reply(&self, key: Key) -> Result<bool> {
        Ok(self.replies(key)?.iter().any(|reply| reply.spent_keys > 0))
    }

    /// Checks a reply to `parent` against pauses, caps and earlier replies. It would count against `correspondent`.
    pub fn check_reply(&self, parent: &Message, path: Path, caps: Caps, correspondent: &str) -> Result<Verdict> {
        let (deliveries, paused) = (self.deliveries(parent.key)?, self.paused_routes()?);
        let cap = self.cap_reached(caps, parent, correspondent, Expected::default())?;
        let facts = Facts {
            is_answered: self.is_answered(parent.key)?,
            is_route_paused: deliveries.iter().any(|delivery| paused.contains(&delivery.route)),
            hold: self.thread_standing(self.thread_of(parent.key)?)?.hold.or(cap.map(|reached| reached.cap)),
            is_approved: deliveries.iter().any(|delivery| delivery.counters.is_approved && delivery.state.is_open()),
        };
        Ok(reply::check(path, facts))
    }

    /// Whether the owner has paused the thread of the message that `send` answers, or one of its routes.
    pub fn is_paused(&self, send: &OutboxEntry) -> Result<bool> {
        let Some(parent) = send.parent else { return Ok(false) };
        let paused = self.paused_routes()?;
        Ok(self.thread_standing(self.thread_of(parent)?)?.hold == Some(Hold::Paused)
            || self.deliveries(parent)?.iter().any(|delivery| paused.contains(&delivery.route)))
    }

    /// Checks a held send that a person wants to release. A follow-up does not stand in the way of a first reply.
    pub fn check_approval(&self, send: &OutboxEntry) -> Result<Verdict> {
        let is_answered = match send.parent.filter(|_| send.is_automatic) {
            Some(parent) => self.is_answered_besides(parent, |it| it.number == send.number || it.is_follow_up)?,
            None => false,
        };
        Ok(reply::check(Path::Approval, Facts { is_answered, ..Facts::default() }))
    }
}

impl Tx {
    /// Queues `new` as the one automatic reply to `parent`, with the route's signature. It is held if its own
    /// `review`, a pause or a cap says so. Returns `None` if the message has a reply already.
    pub fn queue_automatic_reply(
        &self,
        mut new: NewSend,
        parent: &Message,
        route: Option<&Route>,
        caps: Caps,
    ) -> Result<Option<OutboxEntry>> {
        let correspondent = parent.correspondent(route);
        new.review = match self.check_reply(parent, Path::Automatic(new.review), caps, &correspondent)? {
            Verdict::AlreadyAnswered => return Ok(None),
            Verdict::Hold(review) => Some(review),
            Verdict::Send => None,
        };
        if let Some(signature) = route.and_then(|route| route.signature.as_ref()) {
            new.mail.sign(signature);
        }
        new.make_automatic(parent, correspondent);
        self.queue_send(new).map(Some)
    }
}
