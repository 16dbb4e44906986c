//! Forms turns from a route's waiting mail. Order holds within a thread, and threads run side by side.

use std::{sync::Arc, time::Duration};

use anyhow::Result;

use super::{
    admit::{Admission, Gate},
    audience,
    endpoint::Endpoint,
    turn::{Ticket, Turn, can_share_a_reply},
};
use crate::{
    config::{Config, Route},
    queue::{Batch, Work},
    state::delivery::{Event, State, Status},
    store::{Delivery, Message, Tx, Waits},
    time::Time,
};

const MAX_MESSAGES_PER_TURN: u32 = 10;
/// How long after its arrival a message waits for a follow-up that is about to be fetched.
const FOLLOW_UP_WAIT: Duration = Duration::from_secs(2);

pub struct Scheduler<'a, W: Work> {
    tx: &'a Tx,
    endpoint: &'a Arc<Endpoint>,
    route: &'a Arc<Route>,
    gate: Gate<'a>,
    waits: &'a Waits,
    /// Has the running turns of all routes, and takes the turns that begin.
    batch: &'a mut Batch<W>,
}

impl<'a, W: Work<Ticket = Ticket, Job = (Arc<Endpoint>, Turn)>> Scheduler<'a, W> {
    pub fn new(
        tx: &'a Tx,
        config: &'a Config,
        waits: &'a Waits,
        endpoint: &'a Arc<Endpoint>,
        batch: &'a mut Batch<W>,
    ) -> Self {
        let route = &endpoint.route;
        Scheduler { tx, endpoint, route, gate: Gate::new(tx, config, route), waits, batch }
    }

    /// Begins turns until the route has `slots` of them running.
    pub fn begin_turns(&mut self, slots: usize) -> Result<()> {
        let mut last = None;
        while self.slots_taken() < slots
            && let Some(delivery) = self.tx.next_waiting(self.route.name.as_str(), last.as_ref())?
        {
            if self.tx.is_behind_in_thread(&delivery)? {
                self.tx.block(&delivery)?;
            } else if self.is_due(&delivery)? {
                self.begin_turn(delivery.clone())?;
            }
            last = Some(delivery);
        }
        Ok(())
    }

    /// Routes whose commands run in one directory share its slots.
    fn slots_taken(&self) -> usize {
        let Route { name, directory, .. } = &**self.route;
        self.batch
            .running
            .iter()
            .filter(|it| it.route.name == *name || (directory.is_some() && it.route.directory == *directory))
            .count()
    }

    fn running_here(&self) -> impl Iterator<Item = &Ticket> {
        self.batch.running.iter().filter(|ticket| ticket.route.name == self.route.name)
    }

    fn is_due(&mut self, delivery: &Delivery) -> Result<bool> {
        // A delivery that was closed and replayed during its turn waits for that turn to end.
        let is_running = self.running_here().any(|ticket| ticket.messages.contains(&delivery.message));
        let due_at = match &delivery.state {
            State::Waiting(Some(retry)) => retry.at,
            _ if delivery.may_answer() => self.waits.reserved_until(self.tx, delivery.message)?,
            _ => Time::EPOCH,
        };
        Ok(!is_running && self.batch.is_due(due_at))
    }

    /// A route runs one turn with large mail at a time, which bounds memory.
    fn waits_for_large_mail(&self, message: &Message) -> bool {
        message.is_large() && self.running_here().any(|ticket| ticket.is_large)
    }

    /// Begins a turn with `first`, unless it has to wait, is held or has ended.
    fn begin_turn(&mut self, mut first: Delivery) -> Result<()> {
        let message = self.tx.message(first.message)?;
        if self.waits_for_large_mail(&message) {
            return Ok(());
        }
        match self.gate.admit(&first, &message, &self.batch.running)? {
            Admission::Go => {}
            Admission::Wait => return Ok(()),
            Admission::WaitForRoute => return self.tx.block(&first),
            Admission::Stop(event) => return self.stop(&mut first, &message, event),
        }
        let mut members = vec![(first, message)];
        if self.route.has_agent() {
            // A retry needs all the messages of the first attempt. Mail whose draft was withdrawn needs the newer mail
            // in its turn.
            let needs_all = members[0].0.turn.is_some() || members[0].0.counters.round > 0;
            if self.add_followers(&mut members)? == Followers::SomeBlocked && needs_all {
                return Ok(());
            }
            let (delivery, newest) = &members[members.len() - 1];
            let wait_until = members[0].1.arrival.unwrap_or_default().min(self.tx.now()) + FOLLOW_UP_WAIT;
            if delivery.turn.is_none() && self.tx.awaits_follow_up(newest)? && !self.batch.is_due(wait_until) {
                return Ok(());
            }
        }
        let newest = &members[members.len() - 1].1;
        let (newest, copies) = (newest.key, audience::copies(self.tx, self.route, newest)?);
        for (delivery, _) in &mut members {
            delivery.turn = Some(newest);
            self.tx.advance_delivery(delivery, Event::TurnBegan)?;
        }
        let counters = members[0].0.counters;
        let turn = Turn {
            route: self.route.clone(),
            messages: members.into_iter().map(|(_, it)| it).collect(),
            counters,
            copies,
            cancellation: Default::default(),
            tokens: Default::default(),
        };
        self.batch.start(turn.ticket(), (self.endpoint.clone(), turn));
        Ok(())
    }

    /// Adds the messages that wait right behind the first and belong to its turn. Each is admitted by itself.
    fn add_followers(&mut self, members: &mut Vec<(Delivery, Message)>) -> Result<Followers> {
        let (first, first_message) = members[0].clone();
        for mut next in self.tx.waiting_behind(&first, MAX_MESSAGES_PER_TURN - 1)? {
            let message = self.tx.message(next.message)?;
            // The first attempt fixes which messages are in the turn, so that a retry sends the same ones.
            if next.turn != first.turn {
                break;
            }
            if !self.is_due(&next)? || self.waits_for_large_mail(&message) {
                return Ok(Followers::SomeBlocked);
            }
            match self.gate.admit(&next, &message, &self.batch.running)? {
                Admission::Stop(event) => self.stop(&mut next, &message, event)?,
                _ if !can_share_a_reply(&first_message, &message) => break,
                Admission::Go => members.push((next, message)),
                Admission::Wait | Admission::WaitForRoute => return Ok(Followers::SomeBlocked),
            }
        }
        Ok(Followers::Complete)
    }

    fn stop(&self, delivery: &mut Delivery, message: &Message, event: Event) -> Result<()> {
        self.tx.advance_delivery(delivery, event)?;
        log_state(delivery, message);
        Ok(())
    }
}

#[derive(PartialEq)]
enum Followers {
    Complete,
    /// One more could join the turn, once what blocks it has cleared.
    SomeBlocked,
}

/// The detail is left out, since it may quote mail.
pub fn log_state(delivery: &Delivery, message: &Message) {
    let reason = delivery.state.reason().map(|(reason, _)| reason.code());
    let status = delivery.state.status();
    let what = if status == Status::Answered { "a reply was written".to_owned() } else { status.to_string() };
    tracing::info!(id = message.summary.id, route = delivery.route, reason, "{what}");
}
