//! A route's agent or webhook, and what is known of it from turn to turn.

use std::{sync::Arc, time::Duration};

use parking_lot::Mutex;
use tokio::{sync::RwLock, time::Instant};
use url::Url;

use super::{
    asking::{Answered, Asking, KnownAgent},
    request::{cannot_build, within_deadline},
    turn::Turn,
    vitals::Vitals,
};
use crate::{
    agent::{self, Failure, Unavailable, Webhook},
    attachments::Attachments,
    config::{Format, Places, Route, Target},
    e2a_format::Received,
    mail::SHOWN_CHARS,
    secrets::Secret,
    store::{Store, slot_if_large},
};

/// How long an agent's profile is cached. Its server may have restarted with another model.
const PROFILE_LIFE: Duration = Duration::from_secs(10);

pub type TurnResult = Result<Done, Failure>;

pub enum Done {
    /// A webhook took the message.
    Delivered,
    Answered(Answered),
    /// The owner ended the turn.
    Cancelled,
}

pub struct Endpoint {
    pub route: Arc<Route>,
    pub vitals: Vitals,
    store: Store,
    places: Places,
    /// Forgotten whenever the endpoint is down, since it may come back as something else or with another token.
    webhook: Mutex<Option<Arc<Webhook>>>,
    agent: Mutex<Option<Arc<KnownAgent>>>,
    context_lock: RwLock<()>,
}

impl Endpoint {
    pub fn new(route: Arc<Route>, store: Store, places: Places) -> Endpoint {
        let (webhook, agent, context_lock) = Default::default();
        Endpoint {
            vitals: Vitals::new(route.clone(), store.health().clone()),
            route,
            store,
            places,
            webhook,
            agent,
            context_lock,
        }
    }

    pub async fn run(&self, turn: &Turn) -> TurnResult {
        let work = async {
            match (self.route.target(), self.route.has_agent()) {
                (Target::Url(url), false) => self.post_to_webhook(turn, url).await.map(|()| Done::Delivered),
                _ => self.ask_agent(turn).await.map(Done::Answered),
            }
        };
        let result = turn.cancellation.run_until_cancelled(work).await.unwrap_or(Ok(Done::Cancelled));
        if let Err(Failure::NotStarted(_)) = result {
            (*self.webhook.lock(), *self.agent.lock()) = (None, None);
        }
        result
    }

    async fn post_to_webhook(&self, turn: &Turn, url: &Url) -> Result<(), Failure> {
        let known = self.webhook.lock().clone();
        let webhook = match known {
            Some(webhook) => webhook,
            None => Arc::new(Webhook::open(&self.route, url, &self.places.webhook_secret()).await?),
        };
        *self.webhook.lock() = Some(webhook.clone());
        let (message, format) = (turn.newest().clone(), self.route.format());
        let slot = slot_if_large(&turn.messages).await;
        let body = self.store.read(move |db| {
            let (_slot, mail) = (slot, Received::load(db, &message, SHOWN_CHARS)?);
            Ok(serde_json::to_vec(&if format == Format::Event { mail.event() } else { mail.message() })?)
        });
        let body = body.await.map_err(cannot_build)?;
        within_deadline(turn, webhook.post(&turn.request_id(), body)).await
    }

    async fn known_agent(&self) -> Result<Arc<KnownAgent>, Unavailable> {
        let known = self.agent.lock().clone();
        let agent = match known {
            Some(known) if known.described_at.elapsed() < PROFILE_LIFE => return Ok(known),
            Some(known) => known.agent.clone(),
            None => agent::open(&self.route, &self.places).await?.into(),
        };
        let profile = agent.describe().await?;
        let marker_secret = Secret::kept_in(&self.places.marker_secret(), "").map_err(Unavailable::because)?;
        let known = Arc::new(KnownAgent { agent, profile, marker_secret, described_at: Instant::now() });
        *self.agent.lock() = Some(known.clone());
        Ok(known)
    }

    async fn ask_agent(&self, turn: &Turn) -> Result<Answered, Failure> {
        let known = self.known_agent().await?;
        let attachments = Attachments(self.places.attachments());
        Asking { turn, known: &known, store: &self.store, attachments, context_lock: &self.context_lock }.run().await
    }
}
