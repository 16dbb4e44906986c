//! Takes queued mail to the provider, at most once.
//!
//! An attempt with an unclear outcome is repeated with the same key and bytes while the provider honours the key.
//! After that, or if it has no keys, only the sent list or a person can settle it.

mod attempt;
mod pace;
mod sent_list;
#[cfg(test)]
mod tests;

use std::{
    collections::{HashMap, HashSet},
    time::Duration,
};

use anyhow::Result;
use parking_lot::{MappedMutexGuard, Mutex, MutexGuard};

use self::{
    attempt::{Job, Sender, Taken},
    pace::{Allowance, Pace},
    sent_list::Finding,
};
use crate::{
    config::{Expiry, Live},
    health::Code,
    provider::{Directory, Fault, FaultKind},
    queue::{Batch, Work},
    retry::backoff,
    state::{
        reply::Verdict,
        send::{Event, Problem, Rejection, Review, Setback, Status, Tries},
    },
    store::{MailboxId, OutboxEntry, Store, Topic, Tx},
};

/// How many sends of one mailbox may be under way. A send with files takes all the slots, which bounds memory.
const SLOTS: usize = 4;
const PAGE: u32 = 32;
/// The subject of the condition for sends that fail on this machine, before they reach the provider.
const SENDS: &str = "sends";
/// A fault that usually passes is taken to be lasting after this many tries, about two minutes.
const PATIENT_TRIES: u32 = 8;
/// A send that is still blocked after those tries is tried this often, so that no server takes us for an attacker.
const LONG_BLOCKED_WAIT: Duration = Duration::from_mins(5);
/// Parked sends are retried this far apart, so that they leave the send limit to mail that can go.
const PARKED_SPACING: Duration = Duration::from_secs(6);

pub struct Outbox {
    store: Store,
    directory: Directory,
    config: Live,
    paces: Mutex<HashMap<MailboxId, Pace>>,
}

#[derive(Clone)]
pub struct Ticket {
    number: i64,
    mailbox: MailboxId,
    slots: usize,
}

type Senders = HashMap<MailboxId, Sender>;

impl Outbox {
    pub fn new(store: Store, directory: Directory, config: Live) -> Outbox {
        Outbox { store, directory, config, paces: Mutex::default() }
    }

    fn pace(&self, mailbox: MailboxId) -> MappedMutexGuard<'_, Pace> {
        MutexGuard::map(self.paces.lock(), |paces| paces.entry(mailbox).or_default())
    }

    /// Mailboxes that are offline are left out, since trying through a dead link would only make outcomes unclear.
    fn senders(&self, tx: &Tx, batch: &mut Batch<Self>) -> Result<Senders> {
        let mut senders = Senders::new();
        for mailbox in tx.mailboxes_with_sends()? {
            let allowance = self.pace(mailbox.id).allowance();
            let is_busy = batch.running.iter().any(|ticket| ticket.mailbox == mailbox.id);
            match (allowance, self.directory.serving(&mailbox.address)) {
                (Allowance::NothingFor(wait), _) => batch.look_again_in(wait),
                (Allowance::OneProbe, _) if is_busy => {}
                (_, Some(session)) if self.directory.is_online(&mailbox.address) => {
                    senders.insert(mailbox.id, Sender { mailbox, session });
                }
                _ => {}
            }
        }
        Ok(senders)
    }

    /// Starts the sends in `status` that are due, oldest first. A mailbox leaves `senders` when its slots are taken.
    fn start_due(&self, tx: &Tx, batch: &mut Batch<Self>, status: Status, mut senders: Senders) -> Result<()> {
        let (mut after, mut busy_threads) = (0, HashSet::new());
        while !senders.is_empty() {
            let page = tx.sends(status, after, PAGE)?;
            let Some(last) = page.last() else { break };
            after = last.number;
            for send in page {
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
                let mailbox = send.mailbox;
                if !self.start_if_room(tx, batch, sender, send)? {
                    senders.remove(&mailbox);
                }
            }
        }
        Ok(())
    }

    /// Starts a due send, or settles it from the sent list. Returns whether its mailbox may start further sends.
    fn start_if_room(&self, tx: &Tx, batch: &mut Batch<Self>, sender: &Sender, mut send: OutboxEntry) -> Result<bool> {
        let (mailbox, number) = (send.mailbox, send.number);
        let is_probe = self.pace(mailbox).allowance() != Allowance::Freely;
        if is_probe && !self.pace(mailbox).may_probe(number) {
            return Ok(true);
        }
        let slots = if send.mail.files.is_empty() && !is_probe { 1 } else { SLOTS };
        let taken: usize = batch.running.iter().filter(|it| it.mailbox == mailbox).map(|it| it.slots).sum();
        if taken + slots > SLOTS {
            return Ok(false);
        }
        match sent_list::consult(tx, &sender.mailbox, sender.session.capabilities().key_window, &send)? {
            finding @ (Finding::SafeToSend | Finding::AskProvider) => {
                if is_probe {
                    self.pace(mailbox).note_probe(number);
                }
                let only_looks = matches!(finding, Finding::AskProvider);
                batch.start(Ticket { number, mailbox, slots }, Job { send, sender: sender.clone(), only_looks });
                return Ok(taken + slots < SLOTS);
            }
            Finding::Incomplete => batch.look_again_in(Duration::from_secs(1)),
            Finding::WentOut(accepted) => tx.accept_send(&sender.mailbox, &mut send, accepted)?,
            Finding::AnsweredElsewhere => tx.advance_send(&mut send, Event::Withdrawn(Rejection::AnsweredElsewhere))?,
            Finding::Absent => record_unknown(tx, &mut send)?,
        }
        Ok(true)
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

    /// What a fault means for a send, and how long to wait before the next attempt.
    fn setback(&self, tx: &Tx, send: &OutboxEntry, before: &Tries, fault: &Fault) -> Result<(Setback, Duration)> {
        let wait = backoff(before.failures + 1).max(fault.retry_after.unwrap_or_default());
        let parent = send.parent.map(|key| tx.message(key)).transpose()?;
        let is_patient = before.failures + 1 < PATIENT_TRIES;
        let may_be_an_outage = before.doubt.is_none()
            && send.mail.template.is_none()
            && is_patient
            && parent.is_none_or(|parent| parent.summary.deleted_at.is_none());
        Ok(match fault.kind {
            FaultKind::RateLimited => (Setback::Transient, fault.retry_after.unwrap_or(wait)),
            FaultKind::Unreachable | FaultKind::TooEarly | FaultKind::Unauthorized => (Setback::Transient, wait),
            FaultKind::NotFound if may_be_an_outage => (Setback::Transient, wait),
            FaultKind::Unclear => (Setback::Unclear, wait),
            FaultKind::Deferred | FaultKind::Claimed if is_patient => (Setback::Transient, wait),
            FaultKind::Blocked | FaultKind::Deferred => {
                let was_unanswered = fault.kind == FaultKind::Deferred && fault.status.is_none();
                let wait = if is_patient || was_unanswered { wait } else { wait.max(LONG_BLOCKED_WAIT) };
                let parked = tx.open_sends()?.into_iter().find(|(status, _)| *status == Status::Parked);
                (Setback::Blocked, wait.max(PARKED_SPACING * parked.map_or(0, |(_, count)| count.saturating_sub(1))))
            }
            FaultKind::CannotSchedule => (Setback::CannotSchedule { send_at: send.mail.send_at }, Duration::ZERO),
            FaultKind::KeyTaken if send.is_automatic => (Setback::AnsweredElsewhere, Duration::ZERO),
            FaultKind::NotFound
            | FaultKind::Forbidden
            | FaultKind::KeyTaken
            | FaultKind::Claimed
            | FaultKind::Refused => (Setback::Refused, Duration::ZERO),
        })
    }

    fn record_fault(&self, tx: &Tx, job: &Job, mut send: OutboxEntry, fault: &Fault) -> Result<()> {
        let (setback, wait) = self.setback(tx, &send, &job.send.state.tries().cloned().unwrap_or_default(), fault)?;
        self.pace(send.mailbox).note_fault(send.number, fault, wait);
        if setback == Setback::Blocked {
            self.store.health().raise(Code::SendingBlocked, job.sender.mailbox.address.as_str(), fault.brief());
        }
        let spends_key = fault.spends_key;
        let event = Event::AttemptFailed { setback, problem: problem_of(fault), spends_key, retry_at: tx.now() + wait };
        tx.advance_send(&mut send, event)?;
        tracing::info!(id = send.id, "send is {}: {}", send.state.status(), fault.brief());
        Ok(())
    }
}

fn problem_of(fault: &Fault) -> Problem {
    Problem { code: fault.code.clone(), message: fault.message.clone() }
}

fn record_unknown(tx: &Tx, send: &mut OutboxEntry) -> Result<()> {
    tracing::warn!(id = send.id, "the outcome of a send is unknown; see `restante pending`");
    tx.advance_send(send, Event::NotInSentList)
}

fn record_taken(tx: &Tx, job: &Job, mut send: OutboxEntry, Taken { accepted, copy, refused }: &Taken) -> Result<()> {
    tracing::info!(id = send.id, provider_id = accepted.receipt.message_id, status = accepted.receipt.status, "sent");
    if send.state.status() == Status::Parked {
        tx.retry_parked_sends(send.mailbox)?;
    }
    // This comes first, because accepting a send drops its files.
    for (recipient, fault) in refused {
        let setback = if fault.kind == FaultKind::Refused { Setback::Refused } else { Setback::Transient };
        tx.split_off(&send, recipient, problem_of(fault), setback)?;
    }
    tx.accept_send(&job.sender.mailbox, &mut send, accepted.clone())?;
    copy.as_ref().map_or(Ok(()), |copy| tx.keep_sent_copy(&job.sender.mailbox, &send, copy))
}

impl Work for Outbox {
    type Ticket = Ticket;
    type Job = Job;
    type Outcome = (Job, Result<Option<Taken>>);

    const NAME: &str = "outbox";
    const TOPIC: Topic = Topic::Outbox;

    fn take(&self, tx: &Tx, batch: &mut Batch<Self>) -> Result<()> {
        self.expire_reviews(tx, batch)?;
        let senders = self.senders(tx, batch)?;
        self.start_due(tx, batch, Status::Queued, senders.clone())?;
        self.start_due(tx, batch, Status::Parked, senders.clone())?;
        for mailbox in senders.into_keys() {
            // No later send could probe, so start over with the first.
            let is_idle = batch.running.iter().all(|ticket| ticket.mailbox != mailbox);
            if is_idle && self.pace(mailbox).rewind() {
                batch.look_again_in(Duration::ZERO);
            }
        }
        if self.store.health().has(Code::QueueFailing, SENDS) && tx.sends(Status::Queued, 0, 1)?.is_empty() {
            self.store.health().clear(Code::QueueFailing, SENDS);
        }
        if tx.sends(Status::Parked, 0, 1)?.is_empty() {
            self.store.health().retain(|condition| condition.code != Code::SendingBlocked);
        }
        Ok(())
    }

    async fn attempt(&self, job: Job) -> Self::Outcome {
        let result = job.run(&self.store).await;
        (job, result)
    }

    fn record(&self, tx: &Tx, (job, result): &Self::Outcome) -> Result<()> {
        let mut send = tx.send(job.send.number)?;
        match result {
            // It was withdrawn while its request was being prepared.
            Err(_) if send.state.tries().is_none() => Ok(()),
            // A look that failed says nothing about the earlier attempt, so the doubt must stay.
            Err(_) if job.only_looks => tx.advance_send(&mut send, Event::Postponed { until: tx.now() + backoff(4) }),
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
            Ok(Some(taken)) => {
                self.pace(send.mailbox).note_working();
                record_taken(tx, job, send, taken)
            }
            Ok(None) => record_unknown(tx, &mut send),
        }
    }
}
