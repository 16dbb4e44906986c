//! Takes queued mail to the provider, at most once.
//!
//! An attempt with an unclear outcome is repeated with the same key and bytes while the provider honours the key.
//! After that, only the sent list or a person can settle it.

mod sent_list;
#[cfg(test)]
mod tests;

use std::{
    collections::{HashMap, HashSet},
    sync::Arc,
    time::Duration,
};

use anyhow::{Result, ensure};
use parking_lot::Mutex;
use tokio::time::Instant;

use self::sent_list::Finding;
use crate::{
    config::{Expiry, Live},
    health::Code,
    mail::{Accepted, Outgoing},
    provider::{Directory, Fault, FaultKind, Prepared, Session},
    queue::{Batch, Work},
    retry::backoff,
    state::{
        reply::Verdict,
        send::{Event, Problem, Rejection, Review, Setback, Status, Tries},
    },
    store::{Mailbox, MailboxId, OutboxEntry, Store, Topic, Tx},
};

/// How many sends of one mailbox may be under way. A send with files takes all the slots, which bounds memory.
const SLOTS: usize = 4;
const PAGE: u32 = 32;
/// The subject of the condition for sends that fail on this machine, before they reach the provider.
const SENDS: &str = "sends";
/// "Not found" may be an outage, so it is believed only after this many tries, about two minutes.
const NOT_FOUND_TRIES: u32 = 8;
/// Parked sends are retried this far apart, so that they leave the send limit to mail that can go.
const PARKED_SPACING: Duration = Duration::from_secs(6);

pub struct Outbox {
    store: Store,
    directory: Directory,
    config: Live,
    rate_limited_until: Mutex<HashMap<MailboxId, Instant>>,
}

#[derive(Clone)]
pub struct Ticket {
    number: i64,
    mailbox: MailboxId,
    slots: usize,
}

pub struct Job {
    /// As it was before this attempt.
    send: OutboxEntry,
    sender: Sender,
}

/// A mailbox that can send now.
#[derive(Clone)]
struct Sender {
    mailbox: Mailbox,
    session: Arc<Session>,
}

type Senders = HashMap<MailboxId, Sender>;

impl Outbox {
    pub fn new(store: Store, directory: Directory, config: Live) -> Outbox {
        Outbox { store, directory, config, rate_limited_until: Mutex::default() }
    }

    /// Mailboxes that are offline are left out, since trying through a dead link would only make outcomes unclear.
    fn senders(&self, tx: &Tx, batch: &mut Batch<Self>) -> Result<Senders> {
        let mut senders = Senders::new();
        for mailbox in tx.mailboxes_with_sends()? {
            let limited = self.rate_limited_until.lock().get(&mailbox.id).map(|until| *until - Instant::now());
            match (limited.filter(|wait| !wait.is_zero()), self.directory.serving(&mailbox.address)) {
                (Some(wait), _) => batch.look_again_in(wait),
                (None, Some(session)) if self.directory.is_online(&mailbox.address) => {
                    senders.insert(mailbox.id, Sender { mailbox, session });
                }
                _ => {}
            }
        }
        Ok(senders)
    }

    fn start_due(&self, tx: &Tx, batch: &mut Batch<Self>, status: Status, mut senders: Senders) -> Result<()> {
        let (mut after, mut busy_threads) = (0, HashSet::new());
        while !senders.is_empty() {
            let page = tx.sends(status, after, PAGE)?;
            let Some(last) = page.last() else { break };
            after = last.number;
            for mut send in page {
                let (Some(sender), Some(tries)) = (senders.get(&send.mailbox), send.state.tries()) else { continue };
                if !batch.is_due(tries.held_until.unwrap_or_default()) {
                    continue;
                }
                // Replies in one thread go out in order. A parked one does not hold up the others.
                let thread =
                    send.parent.filter(|_| status == Status::Queued).map(|key| tx.thread_of(key)).transpose()?;
                let is_next_in_thread = thread.is_none_or(|thread| busy_threads.insert(thread));
                let is_running = batch.running.iter().any(|ticket| ticket.number == send.number);
                if !is_next_in_thread || is_running || !batch.is_due(tries.due_at) {
                    continue;
                }
                let slots = if send.mail.files.is_empty() { 1 } else { SLOTS };
                let taken: usize =
                    batch.running.iter().filter(|it| it.mailbox == send.mailbox).map(|it| it.slots).sum();
                if taken + slots > SLOTS {
                    senders.remove(&send.mailbox);
                    continue;
                }
                match sent_list::consult(tx, &sender.mailbox, sender.session.capabilities().key_window, &send)? {
                    Finding::SafeToSend => {
                        batch.start(
                            Ticket { number: send.number, mailbox: send.mailbox, slots },
                            Job { send, sender: sender.clone() },
                        );
                    }
                    Finding::Incomplete => batch.look_again_in(Duration::from_secs(1)),
                    Finding::WentOut(accepted) => tx.accept_send(&sender.mailbox, &mut send, accepted)?,
                    Finding::AnsweredElsewhere => {
                        tx.advance_send(&mut send, Event::Withdrawn(Rejection::AnsweredElsewhere))?
                    }
                    Finding::Absent => {
                        tracing::warn!(id = send.id, "the outcome of a send is unknown; see `restante pending`");
                        tx.advance_send(&mut send, Event::NotInSentList)?;
                    }
                }
            }
        }
        Ok(())
    }

    fn expire_reviews(&self, tx: &Tx, batch: &mut Batch<Self>) -> Result<()> {
        let rules = self.config.borrow().sends.clone();
        let releases = match rules.on_expiry {
            Expiry::Keep => return Ok(()),
            Expiry::Reject => false,
            Expiry::Approve => true,
        };
        for mut send in tx.expiring_reviews(releases, PAGE)? {
            if !batch.is_due(send.created_at + rules.expire_after.0) {
                break;
            }
            let event = match tx.check_approval(&send)? {
                Verdict::Send if releases && tx.is_paused(&send)? => {
                    Event::ReviewChanged(Review::doubtful("it expired during a pause"))
                }
                Verdict::Send => Event::Expired { releases },
                _ => Event::Expired { releases: false },
            };
            tx.advance_send(&mut send, event)?;
        }
        Ok(())
    }

    /// Commits the request and the fact that it may go out, and only then sends it.
    async fn send(&self, Job { send, sender }: &Job) -> Result<Accepted> {
        let (number, transport) = (send.number, sender.session.provider.transport(&sender.mailbox.address));
        let stored = self.store.read(move |db| db.send_request(number)).await?;
        let is_new = stored.is_none();
        let request = match stored {
            Some(request) => request,
            None => {
                let files = self.store.read(move |db| db.send_files(number)).await?;
                let is_held_here = send.state.tries().is_some_and(|tries| tries.held_until.is_some());
                let send_at = send.mail.send_at.filter(|&at| at > self.store.now() && !is_held_here);
                transport.prepare(&Outgoing { files, send_at, ..send.mail.clone() }).await?
            }
        };
        let prepared_from = send.mail.clone();
        let begin = self.store.write(move |tx| {
            let mut send = tx.send(number)?;
            ensure!(send.mail == prepared_from, "the send was edited meanwhile");
            tx.advance_send(&mut send, Event::AttemptBegan { at: tx.now() })?;
            if is_new {
                tx.store_send_request(number, &request)?;
            }
            Ok(Prepared { idempotency_key: send.idempotency_key(), purpose: send.mail.purpose, request })
        });
        Ok(transport.send(begin.await?).await?)
    }

    /// What a fault means for a send, and how long to wait before the next attempt.
    fn setback(&self, tx: &Tx, send: &OutboxEntry, before: &Tries, fault: &Fault) -> Result<(Setback, Duration)> {
        let wait = backoff(before.failures + 1).max(fault.retry_after.unwrap_or_default());
        let parent = send.parent.map(|key| tx.message(key)).transpose()?;
        let may_be_an_outage = before.doubt.is_none()
            && send.mail.template.is_none()
            && before.failures + 1 < NOT_FOUND_TRIES
            && parent.is_none_or(|parent| parent.summary.deleted_at.is_none());
        Ok(match fault.kind {
            FaultKind::RateLimited => (Setback::Transient, fault.retry_after.unwrap_or(wait)),
            FaultKind::Unreachable | FaultKind::TooEarly | FaultKind::Unauthorized => (Setback::Transient, wait),
            FaultKind::NotFound if may_be_an_outage => (Setback::Transient, wait),
            FaultKind::Unclear => (Setback::Unclear, wait),
            FaultKind::Blocked => {
                let parked = tx.open_sends()?.into_iter().find(|(status, _)| *status == Status::Parked);
                (Setback::Blocked, wait.max(PARKED_SPACING * parked.map_or(0, |(_, count)| count.saturating_sub(1))))
            }
            FaultKind::CannotSchedule => (Setback::CannotSchedule { send_at: send.mail.send_at }, Duration::ZERO),
            FaultKind::KeyTaken if send.is_automatic => (Setback::AnsweredElsewhere, Duration::ZERO),
            FaultKind::NotFound | FaultKind::Forbidden | FaultKind::KeyTaken | FaultKind::Refused => {
                (Setback::Refused, Duration::ZERO)
            }
        })
    }

    fn record_fault(&self, tx: &Tx, job: &Job, mut send: OutboxEntry, fault: &Fault) -> Result<()> {
        let (setback, wait) = self.setback(tx, &send, &job.send.state.tries().cloned().unwrap_or_default(), fault)?;
        match fault.kind {
            FaultKind::RateLimited => drop(self.rate_limited_until.lock().insert(send.mailbox, Instant::now() + wait)),
            FaultKind::Blocked => {
                self.store.health().raise(Code::SendingBlocked, job.sender.mailbox.address.as_str(), fault.brief())
            }
            _ => {}
        }
        let problem = Problem { code: fault.code.clone(), message: fault.message.clone() };
        let event = Event::AttemptFailed { setback, problem, spends_key: fault.spends_key, retry_at: tx.now() + wait };
        tx.advance_send(&mut send, event)?;
        tracing::info!(id = send.id, "send is {}: {}", send.state.status(), fault.brief());
        Ok(())
    }
}

impl Work for Outbox {
    type Ticket = Ticket;
    type Job = Job;
    type Outcome = (Job, Result<Accepted>);

    const NAME: &str = "outbox";
    const TOPIC: Topic = Topic::Outbox;

    fn take(&self, tx: &Tx, batch: &mut Batch<Self>) -> Result<()> {
        self.expire_reviews(tx, batch)?;
        let senders = self.senders(tx, batch)?;
        self.start_due(tx, batch, Status::Queued, senders.clone())?;
        self.start_due(tx, batch, Status::Parked, senders)?;
        if self.store.health().has(Code::QueueFailing, SENDS) && tx.sends(Status::Queued, 0, 1)?.is_empty() {
            self.store.health().clear(Code::QueueFailing, SENDS);
        }
        if tx.sends(Status::Parked, 0, 1)?.is_empty() {
            self.store.health().retain(|condition| condition.code != Code::SendingBlocked);
        }
        Ok(())
    }

    async fn attempt(&self, job: Job) -> Self::Outcome {
        let result = self.send(&job).await;
        (job, result)
    }

    fn record(&self, tx: &Tx, (job, result): &Self::Outcome) -> Result<()> {
        let mut send = tx.send(job.send.number)?;
        match result {
            // It was withdrawn while its request was being prepared.
            Err(_) if send.state.tries().is_none() => Ok(()),
            Err(error) => match error.downcast_ref::<Fault>() {
                Some(fault) => self.record_fault(tx, job, send, fault),
                None => {
                    self.store.health().raise(
                        Code::QueueFailing,
                        SENDS,
                        format_args!("cannot send {}: {error:#}", send.id),
                    );
                    tx.advance_send(&mut send, Event::Postponed { until: tx.now() + backoff(1) })
                }
            },
            Ok(accepted) => {
                let receipt = &accepted.receipt;
                tracing::info!(id = send.id, provider_id = receipt.message_id, status = receipt.status, "sent");
                if send.state.status() == Status::Parked {
                    tx.retry_parked_sends(send.mailbox)?;
                }
                tx.accept_send(&job.sender.mailbox, &mut send, accepted.clone())
            }
        }
    }
}
