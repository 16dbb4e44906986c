//! Takes owed mail to local endpoints, and turns their answers into replies.
//! Order holds within a thread; threads run side by side.

mod admit;
mod answer;
mod audience;
mod endpoint;
mod profile;
mod prompt;
mod response;
mod thread_history;

use std::{
    collections::{HashMap, HashSet},
    ops::ControlFlow,
    path::PathBuf,
    sync::Arc,
    time::Duration,
};

use anyhow::Result;
pub use endpoint::probe;
use parking_lot::Mutex;

use self::{
    admit::{Admission, Gate},
    answer::Answer,
    endpoint::{Attempt, Endpoint},
};
use crate::{
    attachments::Attachments,
    config::{Config, Live, Route},
    health::{Code, Health},
    mail::{Outgoing, markup::markdown_to_html},
    queue::{Batch, Work},
    retry::backoff,
    store::{Author, Delivery, DeliveryState, Key, MailboxId, Message, NewSend, Reason, Store, Topic, Tx},
    time::Time,
};

/// With the breaker's shorter wait, an endpoint that returns has its mail within 5 s.
const DOWN_RETRY: Duration = Duration::from_secs(4);
const DOWN_PROBE: Duration = Duration::from_secs(3);
/// A route takes mail past this size one at a time, which bounds memory.
const LARGE_BYTES: u64 = 512 << 10;

pub struct Forwarder {
    store: Store,
    health: Health,
    config: Live,
    attachments: Attachments,
    webhook_secret: PathBuf,
    endpoints: Mutex<HashMap<String, Arc<Endpoint>>>,
}

/// A turn that is under way.
#[derive(Clone)]
pub struct Turn {
    route: Arc<Route>,
    message: Key,
    mail_at: Time,
    mailbox: MailboxId,
    is_large: bool,
    /// The sender against whose cap its answer will count.
    counts_for: Option<String>,
}

pub struct Job {
    endpoint: Arc<Endpoint>,
    delivery: Delivery,
    message: Message,
}

impl Forwarder {
    pub fn new(store: Store, health: Health, config: Live, attachments: Attachments, webhook_secret: PathBuf) -> Self {
        Forwarder { store, health, config, attachments, webhook_secret, endpoints: Mutex::default() }
    }

    fn endpoint(&self, route: &Arc<Route>) -> Arc<Endpoint> {
        let mut endpoints = self.endpoints.lock();
        match endpoints.get(route.name.as_str()) {
            Some(endpoint) if Arc::ptr_eq(&endpoint.route, route) => endpoint.clone(),
            _ => {
                let endpoint = Arc::new(Endpoint::new(route.clone(), self.webhook_secret.clone()));
                endpoints.insert(route.name.to_string(), endpoint.clone());
                endpoint
            }
        }
    }

    fn take_for(&self, tx: &Tx, batch: &mut Batch<Self>, config: &Config, route: &Arc<Route>) -> Result<()> {
        let endpoint = self.endpoint(route);
        let is_ours = |turn: &&Turn| turn.route.name == route.name;
        let mut gate = Gate::new(tx, config, route);
        // Threads with an earlier message that is still to be delivered.
        let mut busy_threads = HashSet::new();
        tx.each_waiting(route.name.as_str(), |mut delivery, thread| {
            let slots = endpoint.breaker.allows(route.concurrency()).map_err(|wait| batch.look_again_in(wait));
            if batch.running.iter().filter(is_ours).count() >= slots.unwrap_or(0) {
                return Ok(ControlFlow::Break(()));
            }
            let is_running = batch.running.iter().filter(is_ours).any(|turn| turn.message == delivery.message);
            if !busy_threads.insert(thread) || is_running || !batch.is_due(delivery.due_at.unwrap_or_default()) {
                return Ok(ControlFlow::Continue(()));
            }
            let message = tx.message(delivery.message)?;
            let (mail_at, is_large) = (message.summary.created_at, is_large(&message));
            // An approved or late message can be older than the one of its thread that is running.
            for turn in batch.running.iter().filter(is_ours) {
                if (is_large && turn.is_large)
                    || (turn.mail_at >= mail_at && tx.message(turn.message)?.thread == thread)
                {
                    return Ok(ControlFlow::Continue(()));
                }
            }
            match gate.admit(&delivery, &message, &batch.running)? {
                Admission::Wait => {}
                Admission::Stop { state, reason, detail, until } => {
                    tracing::info!(id = message.summary.id, route = delivery.route, %reason, "{state}");
                    tx.settle_delivery(message.key, &delivery.route, state, Some(reason), detail.as_deref(), until)?;
                    busy_threads.remove(&thread);
                    // A later route may have been waiting for this one.
                    tx.nudge(Topic::Deliveries);
                }
                Admission::Go => {
                    tx.begin_attempt(&mut delivery)?;
                    let counts_for = admit::is_answerable(route, &message).then(|| message.counted_sender());
                    let turn = Turn {
                        route: route.clone(),
                        message: message.key,
                        mail_at,
                        mailbox: message.mailbox,
                        is_large,
                        counts_for,
                    };
                    batch.start(turn, Job { endpoint: endpoint.clone(), delivery, message });
                }
            }
            Ok(ControlFlow::Continue(()))
        })
    }

    fn note_health(&self, endpoint: &Endpoint, attempt: &Attempt) {
        let name = endpoint.route.name.as_str();
        match attempt {
            Attempt::NotStarted { cause, retry_after } => {
                endpoint.breaker.failed(DOWN_PROBE);
                retry_after.inspect(|&wait| endpoint.breaker.pause(wait));
                self.health.raise(Code::EndpointDown, name, cause);
            }
            _ => {
                endpoint.breaker.succeeded();
                self.health.clear(Code::EndpointDown, name);
            }
        }
    }
}

impl Work for Forwarder {
    type Ticket = Turn;
    type Job = Job;
    type Outcome = (Job, Attempt);

    const TOPIC: Topic = Topic::Deliveries;

    fn take(&self, tx: &Tx, batch: &mut Batch<Self>) -> Result<()> {
        let config = self.config.borrow().clone();
        if tx.next_cap_lift()?.is_some_and(|lift| batch.is_due(lift)) {
            tx.lift_due_caps()?;
            tx.nudge(Topic::Deliveries);
        }
        let paused = tx.paused_routes()?;
        for route in config.routes.iter().filter(|route| !paused.iter().any(|name| name == route.name.as_str())) {
            self.take_for(tx, batch, &config, route)?;
        }
        Ok(())
    }

    async fn attempt(&self, job: Job) -> Self::Outcome {
        let attempt = job.endpoint.deliver(&self.store, &self.attachments, &job.delivery, &job.message).await;
        self.note_health(&job.endpoint, &attempt);
        (job, attempt)
    }

    fn record(&self, tx: &Tx, (job, attempt): &Self::Outcome) -> Result<()> {
        let Job { endpoint, delivery, message } = job;
        let (key, route) = (message.key, endpoint.route.name.as_str());
        if !tx.delivery(key, route)?.is_some_and(|now| now.state == DeliveryState::Waiting && now.running) {
            return tx.record(key, route, "the turn ended after the delivery was closed; nothing more was mailed");
        }
        let settle = |state: DeliveryState, reason: Option<Reason>, detail: Option<&str>, due_at| {
            if reason != Some(Reason::EndpointDown) {
                tracing::info!(id = message.summary.id, route, reason = reason.map(<&str>::from), "{state}");
            }
            tx.settle_delivery(key, route, state, reason, detail, due_at)
        };
        let end = |state, reason| settle(state, Some(reason), None, None);
        match attempt {
            Attempt::NotStarted { cause, .. } => {
                tx.uncount_attempt(key, route)?;
                settle(DeliveryState::Waiting, Some(Reason::EndpointDown), Some(cause), Some(Time::now() + DOWN_RETRY))
            }
            Attempt::MayHaveStarted(cause) => {
                let (made, most) = (delivery.attempts, endpoint.route.attempts());
                let detail = format!("{cause} (attempt {made} of {most})");
                let again = (made < most).then(|| Time::now() + backoff(made));
                let state = if again.is_some() { DeliveryState::Waiting } else { DeliveryState::Parked };
                settle(state, Some(Reason::AttemptFailed), Some(&detail), again)
            }
            Attempt::Refused(cause) => settle(DeliveryState::Parked, Some(Reason::EndpointRefused), Some(cause), None),
            Attempt::Accepted => settle(DeliveryState::Delivered, None, None, None),
            Attempt::Answered { .. } if !endpoint.route.replies() => end(DeliveryState::Delivered, Reason::Observed),
            Attempt::Answered { answer: Answer::HandOver, .. } => {
                tx.hold_thread(key, Reason::HandedOver)?;
                end(DeliveryState::Held, Reason::HandedOver)
            }
            Attempt::Answered { .. } if !admit::is_answerable(&endpoint.route, message) => {
                end(DeliveryState::Delivered, Reason::Automated)
            }
            Attempt::Answered { answer: Answer::Silence, .. } => end(DeliveryState::Declined, Reason::Silent),
            Attempt::Answered { answer: Answer::CutOff, .. } => end(DeliveryState::Parked, Reason::CutOff),
            Attempt::Answered { .. } if tx.message(key)?.summary.deleted_at.is_some() => {
                end(DeliveryState::Declined, Reason::Trashed)
            }
            Attempt::Answered { .. } if tx.is_answered(key)? => end(DeliveryState::Answered, Reason::AlreadyAnswered),
            Attempt::Answered { answer: Answer::Text(text), review } => {
                match queue_reply(tx, route, message, text, *review)? {
                    Ok(()) => settle(DeliveryState::Answered, None, None, None),
                    Err(flaw) => settle(DeliveryState::Parked, Some(Reason::AttemptFailed), Some(&flaw), None),
                }
            }
        }
    }
}

fn is_large(message: &Message) -> bool {
    message.summary.size_bytes > Some(LARGE_BYTES)
}

/// The inner error says why the answer cannot be mail.
fn queue_reply(
    tx: &Tx,
    route: &str,
    message: &Message,
    text: &str,
    review: Option<&'static str>,
) -> Result<Result<(), String>> {
    let mail = Outgoing { html: markdown_to_html(text), ..Outgoing::reply(&message.summary, text.to_owned()) };
    if let Err(flaw) = mail.check() {
        return Ok(Err(format!("the answer cannot be mailed: {flaw}")));
    }
    let thread = tx.message(message.key)?.thread;
    let was_paused = tx.paused_routes()?.iter().any(|name| name == route)
        || (tx.thread_standing(thread)?.hold == Some(Reason::Paused)
            && !tx.delivery(message.key, route)?.is_some_and(|delivery| delivery.approved));
    let review = review.or(was_paused.then_some("it was paused while the agent was answering")).map(str::to_owned);
    tx.queue_send(NewSend { review, ..NewSend::new(message.mailbox, Author::Route, mail).automatic(message) })?;
    Ok(Ok(()))
}
