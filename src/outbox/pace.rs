//! How fast one mailbox may send. While its provider fails every send, one send at a time probes it.

use std::time::Duration;

use crate::{
    provider::{Fault, FaultKind},
    retry::Breaker,
};

const LONGEST_PROBE_WAIT: Duration = Duration::from_secs(10);

/// What a mailbox may send now.
#[derive(Clone, Copy, PartialEq)]
pub enum Allowance {
    Freely,
    OneProbe,
    NothingFor(Duration),
}

#[derive(Default)]
pub struct Pace {
    breaker: Breaker,
    /// The number of the send that failed last.
    last_failed: Option<i64>,
    /// The number of the send that probed last. Each probe uses a later send, since one may fail for its own reason.
    probed_through: i64,
}

impl Pace {
    pub fn allowance(&self) -> Allowance {
        match self.breaker.allows(usize::MAX) {
            Ok(1) => Allowance::OneProbe,
            Ok(_) => Allowance::Freely,
            Err(wait) => Allowance::NothingFor(wait),
        }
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

    /// The provider has answered, even if it refused the mail.
    pub fn note_working(&mut self) {
        self.breaker.succeeded();
        (self.last_failed, self.probed_through) = (None, 0);
    }

    /// `wait` is how long the send with this number will wait.
    pub fn note_fault(&mut self, number: i64, fault: &Fault, wait: Duration) {
        let may_be_an_outage = matches!(fault.kind, FaultKind::Unreachable | FaultKind::Unclear)
            || (fault.kind == FaultKind::Deferred && fault.status.is_none());
        match fault.kind {
            FaultKind::RateLimited => self.breaker.pause(wait),
            _ if !may_be_an_outage => self.note_working(),
            // One send that fails again and again is no outage.
            _ if self.last_failed.replace(number) == Some(number) => {}
            _ => self.breaker.failed(LONGEST_PROBE_WAIT),
        }
    }
}
