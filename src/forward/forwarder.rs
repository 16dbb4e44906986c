//! The queue worker that runs the turns of all routes.

use std::{cmp::Ordering, collections::HashMap, sync::Arc, time::Duration};

use anyhow::Result;
use parking_lot::Mutex;
use tokio::time::Instant;

use super::{
    endpoint::{Done, Endpoint},
    schedule::Scheduler,
    settle::{self, Finished},
    supersede,
    turn::{Ticket, Turn},
    vitals::Outage,
};
use crate::{
    agent,
    config::{Config, Live, Places, Route},
    health::Code,
    queue::{Batch, Work},
    state::{delivery::Event, reasons::Ending},
    store::{DeliveryCounts, Store, Topic, Tx},
};

/// How often an endpoint that is down is probed.
const RECHECK: Duration = Duration::from_secs(2);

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

    /// Requeues deliveries that are marked as running but have no turn, because the daemon stopped during it.
    fn recover(&self, tx: &Tx, running: &[Ticket], config: &Config) -> Result<()> {
        let mut orphans = tx.running_deliveries()?;
        orphans.retain(|it| {
            !running.iter().any(|t| t.route.name.as_str() == it.route && t.messages.contains(&it.message))
        });
        tx.advance_where_possible(orphans, Event::Interrupted)?;
        tx.reconcile_routes(&config.routes)
    }

    /// Reports `route_paused` while mail waits for a paused route. Clears `endpoint_failing` once the route has no
    /// waiting or parked mail.
    fn report(&self, tx: &Tx, name: &str, is_paused: bool) -> Result<()> {
        let health = self.store.health();
        let needs_counts = is_paused || health.has(Code::EndpointFailing, name);
        let counts = if needs_counts { tx.delivery_counts(name)? } else { DeliveryCounts::default() };
        match counts.waiting {
            waiting @ 1.. if is_paused => {
                health.raise(Code::RoutePaused, name, format!("it is paused, with {waiting} waiting"))
            }
            _ => health.clear(Code::RoutePaused, name),
        }
        if needs_counts && counts.waiting + counts.parked == 0 {
            health.clear(Code::EndpointFailing, name);
        }
        Ok(())
    }

    /// Probes endpoints that are down. When one is back, its mail goes on, and `endpoint_down` is cleared.
    pub async fn watch_recovery(self: Arc<Self>) {
        let (health, mut conditions) = (self.store.health(), self.store.health().changes());
        while conditions.wait_for(|all| all.keys().any(|(code, _)| *code == Code::EndpointDown)).await.is_ok() {
            tokio::time::sleep(RECHECK).await;
            let routes = self.config.borrow().routes.clone();
            for route in routes {
                let endpoint = self.endpoint(&route);
                let is_up = endpoint.vitals.is_down() && agent::probe(&route, &self.places).await.is_ok();
                if endpoint.vitals.note_probe(is_up) {
                    self.store.nudge(Topic::Deliveries);
                } else if is_up && endpoint.vitals.may_be_back() {
                    health.clear(Code::EndpointDown, route.name.as_str());
                }
            }
        }
    }
}

/// Ends the turns whose mail the owner has cancelled.
fn end_cancelled(tx: &Tx, running: &[Ticket]) -> Result<()> {
    for ticket in running {
        for &key in &ticket.messages {
            if tx
                .delivery(key, ticket.route.name.as_str())?
                .is_some_and(|it| it.state.ending() == Some(Ending::Cancelled))
            {
                ticket.cancellation.cancel();
            }
        }
    }
    Ok(())
}

impl Work for Forwarder {
    type Ticket = Ticket;
    type Job = (Arc<Endpoint>, Turn);
    type Outcome = Finished;

    const NAME: &str = "deliveries";
    const TOPIC: Topic = Topic::Deliveries;

    fn take(&self, tx: &Tx, batch: &mut Batch<Self>) -> Result<()> {
        let config = self.config.borrow().clone();
        // If the mirror has more running deliveries than the turns have, a crash left some behind. If it has fewer,
        // some were closed during their turn, perhaps by a cancel.
        match (tx.running_count()? as usize).cmp(&batch.running.iter().map(|ticket| ticket.messages.len()).sum()) {
            Ordering::Greater => self.recover(tx, &batch.running, &config)?,
            Ordering::Less => end_cancelled(tx, &batch.running)?,
            Ordering::Equal => {}
        }
        if tx.next_cap_lift()?.is_some_and(|lift| batch.is_due(lift)) {
            tx.lift_due_caps()?;
        }
        supersede::withdraw_stale_drafts(tx, &config)?;
        let paused = tx.paused_routes()?;
        for route in &config.routes {
            let is_paused = paused.iter().any(|name| name == route.name.as_str());
            self.report(tx, route.name.as_str(), is_paused)?;
            if is_paused {
                continue;
            }
            let endpoint = self.endpoint(route);
            let slots = endpoint.vitals.slots().unwrap_or_else(|wait| {
                batch.look_again_in(wait);
                0
            });
            Scheduler::new(tx, &config, self.store.waits(), &endpoint, batch).begin_turns(slots)?;
        }
        Ok(())
    }

    async fn attempt(&self, (endpoint, turn): Self::Job) -> Self::Outcome {
        let began = Instant::now();
        let result = endpoint.vitals.time(endpoint.run(&turn)).await;
        let time = began.elapsed();
        let outage = match result {
            Ok(Done::Cancelled) => Outage::None,
            _ => endpoint.vitals.note(turn.messages[0].key, result.as_ref().err(), time),
        };
        Finished { turn, result, time, outage }
    }

    fn record(&self, tx: &Tx, finished: &Finished) -> Result<()> {
        let config = self.config.borrow().clone();
        settle::record(tx, config.caps, finished)?;
        if config.route(finished.turn.route.name.as_str()).is_none() {
            tx.reconcile_routes(&config.routes)?;
        }
        Ok(())
    }
}
