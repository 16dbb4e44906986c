//! The queue worker that runs the turns of all routes.

use std::{collections::HashMap, sync::Arc, time::Duration};

use anyhow::Result;
use parking_lot::Mutex;

use super::{
    endpoint::{Endpoint, TurnResult},
    schedule::Scheduler,
    settle,
    turn::{Ticket, Turn},
};
use crate::{
    agent::Failure,
    config::{Config, Live, Places, Route},
    health::Code,
    queue::{Batch, Work},
    state::delivery::Event,
    store::{Store, Topic, Tx},
};

/// While an endpoint is down, one turn at a time tries it, at most this long after the last.
const DOWN_PROBE: Duration = Duration::from_secs(3);

pub struct Forwarder {
    store: Store,
    config: Live,
    places: Places,
    endpoints: Mutex<HashMap<String, Arc<Endpoint>>>,
}

impl Forwarder {
    pub fn new(store: Store, config: Live, places: Places) -> Forwarder {
        Forwarder { store, config, places, endpoints: Mutex::default() }
    }

    /// A route gets a new endpoint each time the config is loaded.
    fn endpoint(&self, route: &Arc<Route>) -> Arc<Endpoint> {
        let mut endpoints = self.endpoints.lock();
        match endpoints.get(route.name.as_str()) {
            Some(endpoint) if Arc::ptr_eq(&endpoint.route, route) => endpoint.clone(),
            _ => {
                let endpoint = Arc::new(Endpoint::new(route.clone(), self.store.clone(), self.places.clone()));
                endpoints.insert(route.name.to_string(), endpoint.clone());
                endpoint
            }
        }
    }

    /// Puts back the deliveries that are marked as running and have no turn: the daemon stopped during theirs.
    fn recover(&self, tx: &Tx, running: &[Ticket], config: &Config) -> Result<()> {
        if tx.running_count()? as usize <= running.iter().map(|ticket| ticket.messages.len()).sum() {
            return Ok(());
        }
        let mut orphans = tx.running_deliveries()?;
        orphans.retain(|it| {
            !running.iter().any(|t| t.route.name.as_str() == it.route && t.messages.contains(&it.message))
        });
        tx.offer(orphans, Event::Interrupted)?;
        tx.match_routes(&config.routes)
    }

    fn report(&self, endpoint: &Endpoint, result: &TurnResult) {
        let (health, name) = (self.store.health(), endpoint.route.name.as_str());
        let raised = match result {
            Err(Failure::NotStarted(down)) => {
                endpoint.breaker.failed(DOWN_PROBE);
                if let Some(wait) = down.retry_after {
                    endpoint.breaker.pause(wait);
                }
                let code = if down.is_misconfigured { Code::RouteUnusable } else { Code::EndpointDown };
                health.raise_quoting(code, name, &down.cause, down.quote.as_deref());
                Some(code)
            }
            _ => {
                endpoint.breaker.succeeded();
                None
            }
        };
        health.retain(|it| !it.code.is_about_route() || it.subject != name || Some(it.code) == raised);
    }
}

impl Work for Forwarder {
    type Ticket = Ticket;
    type Job = (Arc<Endpoint>, Turn);
    type Outcome = (Turn, TurnResult);

    const NAME: &str = "deliveries";
    const TOPIC: Topic = Topic::Deliveries;

    fn take(&self, tx: &Tx, batch: &mut Batch<Self>) -> Result<()> {
        let config = self.config.borrow().clone();
        self.recover(tx, &batch.running, &config)?;
        if tx.next_cap_lift()?.is_some_and(|lift| batch.is_due(lift)) {
            tx.lift_due_caps()?;
        }
        let paused = tx.paused_routes()?;
        for route in config.routes.iter().filter(|route| !paused.iter().any(|name| name == route.name.as_str())) {
            let endpoint = self.endpoint(route);
            let slots = endpoint.breaker.allows(route.concurrency()).unwrap_or_else(|wait| {
                batch.look_again_in(wait);
                0
            });
            let mut scheduler = Scheduler::new(tx, &config, route, batch.running.clone());
            for turn in scheduler.begin_turns(slots)? {
                batch.start(turn.ticket(), (endpoint.clone(), turn));
            }
            if let Some(due) = scheduler.next_due {
                batch.look_again_in(due.since(tx.now()).unwrap_or_default());
            }
        }
        Ok(())
    }

    async fn attempt(&self, (endpoint, turn): Self::Job) -> Self::Outcome {
        let result = endpoint.run(&turn).await;
        self.report(&endpoint, &result);
        (turn, result)
    }

    fn record(&self, tx: &Tx, (turn, result): &Self::Outcome) -> Result<()> {
        let config = self.config.borrow().clone();
        settle::record(tx, config.caps, turn, result)?;
        if config.route(turn.route.name.as_str()).is_none() {
            tx.match_routes(&config.routes)?;
        }
        Ok(())
    }
}
