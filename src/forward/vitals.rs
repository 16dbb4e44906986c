//! How an endpoint is doing: whether it is down, fails every turn or hangs. Health shows each of these.

use std::{collections::VecDeque, sync::Arc, time::Duration};

use parking_lot::Mutex;
use tokio::time::{Instant, timeout};

use crate::{
    agent::Failure,
    config::Route,
    health::{Code, Health},
    retry::Breaker,
    store::Key,
    time::MINUTE,
};

/// While an endpoint is down or fails every turn, one turn at a time tries it, at most this long after the last.
const PROBE: Duration = Duration::from_secs(3);
/// Mail that waits for an endpoint tries it again well within this time.
const RETRIED_WITHIN: Duration = Duration::from_secs(6);
/// While a probe finds an endpoint down, a turn tries it only this often, because each turn writes to the disk.
const TURN_WHILE_DOWN: Duration = Duration::from_mins(15);
/// A turn counts as hanging at this multiple of the longest of the last few, but not within its first minute.
const HANG_FACTOR: u32 = 3;
const RECENT_TURNS: usize = 20;

pub struct Vitals {
    breaker: Breaker,
    route: Arc<Route>,
    health: Health,
    record: Mutex<Record>,
}

#[derive(Default)]
struct Record {
    /// The endpoint is assumed to be still down until this time, after a turn could not start.
    down_until: Option<Instant>,
    /// The last probe has found the endpoint down, and no turn need try it before this time.
    skip_turns_until: Option<Instant>,
    /// The first mail that has failed since the last turn that worked.
    first_failed: Option<Key>,
    /// How many turns have failed since a message other than `first_failed` failed too.
    outage_failures: u32,
    recent_times: VecDeque<Duration>,
    hanging_turns: u32,
}

/// What one turn showed of an outage, in which the endpoint fails whatever mail it gets.
#[derive(Clone, Copy, PartialEq)]
pub enum Outage {
    None,
    Lasts { failures: u32 },
    Ended,
}

impl Vitals {
    pub fn new(route: Arc<Route>, health: Health) -> Vitals {
        Vitals { breaker: Breaker::default(), route, health, record: Mutex::default() }
    }

    /// How many turns may run, or how long to wait.
    pub fn slots(&self) -> Result<usize, Duration> {
        match self.record.lock().skip_turns_until.and_then(|until| until.checked_duration_since(Instant::now())) {
            Some(wait) => Err(wait),
            None => self.breaker.allows(self.route.concurrency()),
        }
    }

    /// Takes note of a probe of an endpoint that was down. Returns whether turns that were held back may now start.
    pub fn note_probe(&self, is_up: bool) -> bool {
        let mut record = self.record.lock();
        if is_up || !self.is_down() {
            return record.skip_turns_until.take().is_some();
        }
        record.skip_turns_until.get_or_insert_with(|| Instant::now() + TURN_WHILE_DOWN);
        false
    }

    pub fn is_down(&self) -> bool {
        self.health.has(Code::EndpointDown, self.name())
    }

    /// Runs a turn, and reports a hang for as long as it is overdue.
    pub async fn time<T>(&self, turn: impl Future<Output = T>) -> T {
        let longest = self.record.lock().recent_times.iter().max().copied().unwrap_or_default();
        // A command's turns vary too much in length for earlier ones to predict the next.
        let usual = if self.route.runs_a_command() { Duration::MAX } else { (longest * HANG_FACTOR).max(MINUTE) };
        let patience = usual.min(self.route.deadline() / 2);
        let mut turn = std::pin::pin!(turn);
        if let Ok(result) = timeout(patience, &mut turn).await {
            return result;
        }
        self.record.lock().hanging_turns += 1;
        let message = format!("a turn has had no answer for over {} s", patience.as_secs());
        self.health.raise(Code::EndpointHanging, self.name(), message);
        let result = turn.await;
        let mut record = self.record.lock();
        record.hanging_turns -= 1;
        if record.hanging_turns == 0 {
            self.health.clear(Code::EndpointHanging, self.name());
        }
        result
    }

    /// Takes note of how the turn for `mail` ended.
    pub fn note(&self, mail: Key, failure: Option<&Failure>, time: Duration) -> Outage {
        let mut record = self.record.lock();
        record.skip_turns_until = None;
        let (raised, outage) = match failure {
            Some(Failure::NotStarted(down)) => {
                self.breaker.failed(PROBE);
                if let Some(wait) = down.retry_after {
                    self.breaker.pause(wait);
                }
                record.down_until = Some(Instant::now() + down.retry_after.unwrap_or_default() + RETRIED_WITHIN);
                let code = if down.is_misconfigured { Code::RouteUnusable } else { Code::EndpointDown };
                self.health.raise_quoting(code, self.name(), &down.cause, down.quote.as_deref());
                (Some(code), Outage::None)
            }
            Some(Failure::MayHaveStarted(cause)) => {
                self.health.raise_quoting(Code::EndpointFailing, self.name(), "its last turn failed", Some(cause));
                (Some(Code::EndpointFailing), self.note_failure(&mut record, mail))
            }
            _ => (None, self.note_answer(&mut record, time)),
        };
        for code in [Code::EndpointDown, Code::EndpointFailing, Code::RouteUnusable] {
            if Some(code) != raised {
                self.health.clear(code, self.name());
            }
        }
        outage
    }

    /// Records a failed turn. It is an outage only once a second message fails, since the first may itself be the
    /// cause.
    fn note_failure(&self, record: &mut Record, mail: Key) -> Outage {
        // Each run of a command may have had effects, so every one counts.
        let is_alone = *record.first_failed.get_or_insert(mail) == mail && record.outage_failures == 0;
        if is_alone || self.route.runs_a_command() {
            self.breaker.succeeded();
            return Outage::None;
        }
        record.outage_failures += 1;
        self.breaker.failed(PROBE);
        Outage::Lasts { failures: record.outage_failures }
    }

    fn note_answer(&self, record: &mut Record, time: Duration) -> Outage {
        self.breaker.succeeded();
        record.recent_times.push_front(time);
        record.recent_times.truncate(RECENT_TURNS);
        record.first_failed = None;
        if std::mem::take(&mut record.outage_failures) > 0 { Outage::Ended } else { Outage::None }
    }

    /// Whether the endpoint is reported as down, but no recent turn has confirmed that.
    pub fn may_be_back(&self) -> bool {
        self.is_down() && self.record.lock().down_until.is_none_or(|until| until <= Instant::now())
    }

    fn name(&self) -> &str {
        self.route.name.as_str()
    }
}
