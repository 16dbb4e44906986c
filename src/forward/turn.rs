//! A turn: one run of a route's agent on one or more messages of a thread. A webhook's turn has one message.

use std::{collections::HashSet, sync::Arc};

use tokio_util::sync::CancellationToken;

use crate::{
    agent::{RequestId, TokenCount},
    config::Route,
    mail::Address,
    state::delivery::Counters,
    store::{Key, MailboxId, Message, digest},
};

pub struct Turn {
    pub route: Arc<Route>,
    /// Oldest first, and never empty. All have the same sender and recipients.
    pub messages: Vec<Message>,
    /// The counters of the oldest message's delivery, including this attempt.
    pub counters: Counters,
    /// Who gets a copy of the reply.
    pub copies: Vec<Address>,
    /// Ends the turn at once.
    pub cancellation: CancellationToken,
    pub tokens: TokenCount,
}

/// What scheduling needs to know of a turn that is running.
#[derive(Clone)]
pub struct Ticket {
    pub route: Arc<Route>,
    pub messages: Vec<Key>,
    pub mailbox: MailboxId,
    pub is_large: bool,
    /// The correspondent against whose cap the answer will count, if it will be mailed.
    pub counts_for: Option<String>,
    pub cancellation: CancellationToken,
}

impl Turn {
    /// The message that the reply answers.
    pub fn newest(&self) -> &Message {
        self.messages.last().expect("a turn has a message")
    }

    pub fn ticket(&self) -> Ticket {
        let newest = self.newest();
        Ticket {
            route: self.route.clone(),
            messages: self.messages.iter().map(|message| message.key).collect(),
            mailbox: newest.mailbox,
            cancellation: self.cancellation.clone(),
            is_large: self.messages.iter().any(Message::is_large),
            counts_for: newest.is_answerable_by(&self.route).then(|| self.route.correspondent(&newest.summary)),
        }
    }

    /// The key is the same for every attempt. A replay by a person gets a new one, or the endpoint would skip it.
    pub fn request_id(&self) -> RequestId {
        let Message { address, summary, .. } = self.newest();
        let parts = [address.as_str(), &summary.id, self.route.name.as_str(), &self.counters.round.to_string()];
        let idempotency_key = format!("restante-{:016x}", digest(&parts.map(str::as_bytes)));
        RequestId { idempotency_key, attempt: self.counters.attempts }
    }

    /// Names the thread for an agent that remembers it. A session shows everything to everyone who gets its answers,
    /// so each set of readers has its own. The key is lower-case hex, since OpenClaw ignores case.
    pub fn session_key(&self) -> String {
        let Message { address, thread, summary, .. } = self.newest();
        let sender = summary.sender().map(|sender| sender.to_string()).unwrap_or_default();
        let mut readers = format!("{sender} {}", summary.reply_to.join(" ").to_lowercase());
        readers.extend(self.copies.iter().map(|copy| format!(" cc {copy}")));
        format!("{:016x}", digest(&[address.as_str().as_bytes(), &thread.0.to_le_bytes(), readers.as_bytes()]))
    }
}

/// Whether one reply to the later message is right for both, and shows nobody mail that they did not get.
pub fn can_share_a_reply(earlier: &Message, later: &Message) -> bool {
    fn addresses<'a>(written: impl Iterator<Item = &'a String>) -> HashSet<Option<Address>> {
        written.map(|address| Address::of(address).ok()).collect()
    }
    let (a, b) = (&earlier.summary, &later.summary);
    a.sender().is_some()
        && (a.sender(), earlier.trust, earlier.automated) == (b.sender(), later.trust, later.automated)
        && addresses(a.reply_to.iter()) == addresses(b.reply_to.iter())
        && addresses(a.recipients()) == addresses(b.recipients())
}
