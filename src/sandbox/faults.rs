//! The failures that a test can switch on. Shares run from 0 (never) to 1 (always).

use std::time::Duration;

use super::gateway::Gateway;
use super::socket::Signal;

#[derive(Clone, Debug, Default)]
pub struct Faults {
    pub seed: u64,
    /// Added to each REST answer.
    pub latency: Duration,
    /// Connections are dropped and sockets cut. Mail still arrives at the gateway.
    pub offline: bool,
    /// Every request gets 200 and a web page.
    pub captive_portal: bool,
    /// The sockets open at this moment go silent for good: no frames, pings or pongs.
    pub half_open: bool,
    /// The share of REST requests that get a 5xx and have no effect.
    pub errors: f64,
    /// The share that get 429 with `Retry-After: 1`.
    pub throttles: f64,
    /// The share that take effect, after which the connection drops or a 502 comes.
    pub lost_answers: f64,
    /// The same, for sends only.
    pub lost_send_answers: f64,
    pub lost_frames: f64,
    pub repeated_frames: f64,
    pub refuse_sends: Option<Refusal>,
    /// Sends end in `pending_review`.
    pub hold_sends: bool,
    /// Fetching one of these ids gives 500.
    pub broken_messages: Vec<String>,
    pub ignore_idempotency_keys: bool,
    /// A listing with `since` hides rows older than the newest one listed before, as if the client kept no overlap.
    pub ignore_overlap: bool,
}

#[derive(Clone, Debug)]
pub struct Refusal {
    pub status: u16,
    pub code: String,
    /// Refuse only the sends that include this recipient.
    pub recipient: Option<String>,
}

impl Gateway {
    pub fn set_faults(&mut self, faults: Faults) {
        for mailbox in self.mailboxes.values_mut() {
            if faults.half_open {
                mailbox.socket.end(Signal::FallSilent);
            } else if faults.offline {
                mailbox.socket.end(Signal::Cut);
            }
        }
        self.dice.seed(faults.seed);
        self.faults = faults;
    }

    /// Decides whether a fault strikes this time.
    pub fn strikes(&mut self, share: fn(&Faults) -> f64) -> bool {
        self.dice.f64() < share(&self.faults)
    }
}
