//! How fast one mailbox may send. While its provider fails every send, one send at a time probes it.

use std::time::Duration;

use crate::{
    provider::{Fault, FaultKind},
    retry::Breaker,
};

const LONGEST_PROBE_WAIT: Duration = Duration::from_secs(10);

#[derive(Default)]
pub struct Pace {
    breaker: Breaker,
    /// The number of the send that failed last.
    last_failed: Option<i64>,
    /// The number of the send that probed last. Each probe uses a later send, since one may fail for its own reason.
    probed_through: i64,
}

impl Pace {
    /// Whether only one send may be under way, or how long none may start.
    pub fn is_probing(&self) -> Result<bool, Duration> {
        self.breaker.allows(usize::MAX).map(|sends| sends == 1)
    }

    /// Whether the send with this number may be the next probe.
    pub fn may_probe(&self, number: i64) -> bool {
        number > self.probed_through
    }

    pub fn note_probe(&mut self, number: i64) {
        self.probed_through = number;
    }

    /// Lets the first send probe again. Returns whether that changes anything.
    pub fn rewind(&mut self) -> bool {
        std::mem::take(&mut self.probed_through) > 0
    }

    pub fn note_success(&mut self) {
        self.breaker.succeeded();
        (self.last_failed, self.probed_through) = (None, 0);
    }

    /// `wait` is how long the send with this number will wait.
    pub fn note_fault(&mut self, number: i64, fault: &Fault, wait: Duration) {
        let may_be_an_outage = matches!(fault.kind, FaultKind::Unreachable | FaultKind::Unclear)
            || (fault.kind == FaultKind::Deferred && fault.status.is_none());
        match fault.kind {
            FaultKind::RateLimited => self.breaker.pause(wait),
            _ if !may_be_an_outage => self.note_success(),
            // One send that fails again and again is no outage.
            _ if self.last_failed.replace(number) == Some(number) => {}
            _ => self.breaker.failed(LONGEST_PROBE_WAIT),
        }
    }
}
