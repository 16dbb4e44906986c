//! Takes queued mail to the provider, exactly once. An unclear outcome is repeated with the same key and bytes
//! while the provider honours the key; after that it is settled from the sent list, and never sent blind.

mod settle;

use std::{
    collections::{HashMap, HashSet},
    sync::Arc,
    time::Duration,
};

use anyhow::{Result, ensure};
use parking_lot::Mutex;
use tokio::time::Instant;

use crate::{
    config::{Expiry, Live},
    health::{Code, Health, Link},
    mail::{Outgoing, Receipt},
    provider::{Directory, Fault, FaultKind, Provider},
    queue::{Batch, Work},
    retry::backoff,
    store::{Mailbox, MailboxId, OutboxEntry, SendState, Store, Topic, Tx},
    time::Time,
};

const AT_ONCE: usize = 4;
/// A send with files goes alone, which bounds memory.
const WITH_FILES: usize = AT_ONCE;
const PAGE: u32 = 32;
/// A 404 may be an outage, so it is believed only after this many, about two minutes.
const NOT_FOUND_TRIES: u32 = 8;
/// Parked sends are retried this far apart, so that they leave the send limit to mail that can go.
const PARKED_SPACING: Duration = Duration::from_secs(6);

pub struct Outbox {
    store: Store,
    health: Health,
    directory: Directory,
    config: Live,
    throttled_until: Mutex<HashMap<MailboxId, Instant>>,
}

#[derive(Clone)]
pub struct Ticket {
    number: i64,
    mailbox: MailboxId,
    weight: usize,
}

pub struct Job {
    /// As it was before this attempt.
    send: OutboxEntry,
    mailbox: Mailbox,
    provider: Arc<dyn Provider>,
}

type Ready = HashMap<MailboxId, (Mailbox, Arc<dyn Provider>)>;

impl Outbox {
    pub fn new(store: Store, health: Health, directory: Directory, config: Live) -> Outbox {
        Outbox { store, health, directory, config, throttled_until: Mutex::default() }
    }

    /// The mailboxes that can send now. Trying through a dead link would only make outcomes unclear.
    fn ready(&self, tx: &Tx, batch: &mut Batch<Self>) -> Result<Ready> {
        let mut ready = Ready::new();
        for mailbox in tx.mailboxes_with_sends()? {
            let throttle = self.throttled_until.lock().get(&mailbox.id).map(|until| *until - Instant::now());
            match (throttle.filter(|wait| !wait.is_zero()), self.directory.serving(&mailbox.address)) {
                (Some(wait), _) => batch.look_again_in(wait),
                (None, Some(session)) if self.health.link(mailbox.address.as_str()) != Link::Offline => {
                    ready.insert(mailbox.id, (mailbox, session.provider.clone()));
                }
                _ => {}
            }
        }
        Ok(ready)
    }

    fn take_in(&self, tx: &Tx, batch: &mut Batch<Self>, state: SendState, mut ready: Ready) -> Result<()> {
        let (mut after, mut busy_threads) = (0, HashSet::new());
        while !ready.is_empty() {
            let page = tx.sends(state, after, PAGE)?;
            let Some(last) = page.last() else { break };
            after = last.number;
            for send in page {
                let Some((mailbox, provider)) = ready.get(&send.mailbox) else { continue };
                if !batch.is_due(send.held_until.unwrap_or_default()) {
                    continue;
                }
                let thread =
                    send.parent.filter(|_| state == SendState::Queued).map(|key| tx.message(key)).transpose()?;
                let is_next = thread.is_none_or(|parent| busy_threads.insert(parent.thread));
                let is_running = batch.running.iter().any(|ticket| ticket.number == send.number);
                if !is_next || is_running || !batch.is_due(send.due_at) {
                    continue;
                }
                let weight = if send.mail.files.is_empty() { 1 } else { WITH_FILES };
                let load: usize = batch.running.iter().filter(|t| t.mailbox == send.mailbox).map(|t| t.weight).sum();
                if load + weight > AT_ONCE {
                    ready.remove(&send.mailbox);
                    continue;
                }
                match settle::before_sending(tx, mailbox, provider.capabilities(), &send)? {
                    settle::Verdict::Send => {
                        let ticket = Ticket { number: send.number, mailbox: send.mailbox, weight };
                        batch.start(ticket, Job { send, mailbox: mailbox.clone(), provider: provider.clone() });
                    }
                    settle::Verdict::Syncing => batch.look_again_in(Duration::from_secs(1)),
                    settle::Verdict::Settled => {}
                }
            }
        }
        Ok(())
    }

    fn expire_reviews(&self, tx: &Tx, batch: &mut Batch<Self>) -> Result<()> {
        let rules = self.config.borrow().sends.clone();
        for mut send in tx.sends(SendState::Review, 0, PAGE)? {
            let state = match rules.on_expiry {
                Expiry::Keep => break,
                _ if !batch.is_due(send.created_at + rules.expire_after.0) => break,
                Expiry::Reject => SendState::Rejected,
                Expiry::Approve => SendState::Queued,
            };
            (send.state, send.code, send.detail) =
                (state, Some("expired".into()), Some("nobody reviewed it in time".into()));
            tx.save_send(&send)?;
        }
        Ok(())
    }

    /// Stores the request and the fact that it may go out, and only then sends it.
    async fn send(&self, Job { send, mailbox, provider }: &Job) -> Result<Receipt> {
        let number = send.number;
        let stored = self.store.read(move |db| db.send_request(number)).await?;
        let is_new = stored.is_none();
        let request = match stored {
            Some(request) => request,
            None => {
                let files = self.store.read(move |db| db.send_files(number)).await?;
                let send_at = send.mail.send_at.filter(|&at| at > Time::now() && send.held_until.is_none());
                provider.prepare(&mailbox.address, &Outgoing { files, send_at, ..send.mail.clone() }).await?
            }
        };
        let intent = self.store.write(move |tx| {
            let mut send = tx.send(number)?;
            ensure!(matches!(send.state, SendState::Queued | SendState::Parked), "the send was withdrawn");
            if is_new {
                tx.set_send_request(number, Some(&request))?;
            }
            send.unclear_since.get_or_insert_with(Time::now);
            tx.save_send(&send).map(|()| request)
        });
        Ok(provider.send(&mailbox.address, &send.mail.purpose, intent.await?, &send.idempotency_key()).await?)
    }

    fn record_fault(&self, tx: &Tx, job: &Job, mut send: OutboxEntry, fault: &Fault) -> Result<()> {
        let was_unclear = job.send.unclear_since.is_some();
        if fault.kind != FaultKind::Unclear {
            send.unclear_since = job.send.unclear_since;
        }
        if fault.spends_key && !was_unclear {
            tx.spend_key(send.number)?;
        }
        send.failures += 1;
        (send.code, send.detail) = (Some(fault.code.clone()), Some(fault.message.clone()));
        let mut wait = backoff(send.failures).max(fault.retry_after.unwrap_or_default());
        let parent = send.parent.map(|key| tx.message(key)).transpose()?;
        let is_orphan = parent.is_some_and(|parent| parent.summary.deleted_at.is_some());
        match fault.kind {
            FaultKind::Throttled if fault.status == Some(429) => {
                wait = fault.retry_after.unwrap_or(wait);
                self.throttled_until.lock().insert(send.mailbox, Instant::now() + wait);
            }
            FaultKind::Unreachable | FaultKind::Unclear | FaultKind::Throttled | FaultKind::Unauthorized => {}
            FaultKind::NotFound if !was_unclear && !is_orphan && send.failures < NOT_FOUND_TRIES => {}
            FaultKind::Blocked => {
                let parked = tx.open_sends()?.into_iter().find(|(state, _)| *state == SendState::Parked);
                wait = wait.max(PARKED_SPACING * parked.map_or(0, |(_, count)| count.saturating_sub(1)));
                send.state = SendState::Parked;
                self.health.raise(Code::SendingBlocked, job.mailbox.address.as_str(), fault.brief());
            }
            FaultKind::CannotSchedule => {
                tx.set_send_request(send.number, None)?;
                (send.held_until, send.code, wait) = (send.mail.send_at, None, Duration::ZERO);
                send.detail = Some("the provider cannot schedule mail, so it is kept here until its time".into());
            }
            FaultKind::KeyTaken if send.is_automatic => settle::mark_answered_elsewhere(&mut send),
            // The refusal is of this attempt, and says nothing of an earlier one.
            _ if was_unclear => (send.code, wait) = (Some(settle::IN_DOUBT.into()), Duration::ZERO),
            FaultKind::NotFound | FaultKind::KeyTaken | FaultKind::Refused => send.state = SendState::Failed,
        }
        tracing::info!(id = send.id, "send is {}: {}", send.state, fault.brief());
        send.due_at = Time::now() + wait;
        tx.save_send(&send)
    }
}

impl Work for Outbox {
    type Ticket = Ticket;
    type Job = Job;
    type Outcome = (Job, Result<Receipt>);

    const TOPIC: Topic = Topic::Outbox;

    fn take(&self, tx: &Tx, batch: &mut Batch<Self>) -> Result<()> {
        self.expire_reviews(tx, batch)?;
        let ready = self.ready(tx, batch)?;
        self.take_in(tx, batch, SendState::Queued, ready.clone())?;
        self.take_in(tx, batch, SendState::Parked, ready)?;
        if tx.sends(SendState::Parked, 0, 1)?.is_empty() {
            self.health.retain(|condition| condition.code != Code::SendingBlocked);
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
            Ok(receipt) => {
                tracing::info!(id = send.id, provider_id = receipt.message_id, status = receipt.status, "sent");
                if send.state == SendState::Parked {
                    tx.retry_parked_sends(send.mailbox)?;
                }
                settle::mark_sent(tx, &job.mailbox, send, receipt.clone())
            }
            Err(_) if !matches!(send.state, SendState::Queued | SendState::Parked) => Ok(()),
            Err(error) => match error.downcast_ref::<Fault>() {
                Some(fault) => self.record_fault(tx, job, send, fault),
                None => {
                    send.due_at = Time::now() + backoff(1);
                    tx.save_send(&send)
                }
            },
        }
    }
}
