//! The failures that a test can switch on. Each `f64` is a probability, from 0 (never) to 1 (always).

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
    /// The WebSockets that are open now stay connected, but never again send a frame, ping or pong.
    pub half_open: bool,
    /// The share of REST requests that get a 5xx and have no effect.
    pub errors: f64,
    /// The share of REST requests that get 429 with `Retry-After: 1`.
    pub throttles: f64,
    /// The share of REST requests that take effect, but end in a dropped connection or a 502.
    pub lost_answers: f64,
    /// Like `lost_answers`, but only for sends.
    pub lost_send_answers: f64,
    pub lost_frames: f64,
    pub repeated_frames: f64,
    pub refuse_sends: Option<Refusal>,
    /// Sends end in `pending_review`.
    pub hold_sends: bool,
    /// Sends are taken and then fail at once, and their receipts say so.
    pub fail_sends: bool,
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
        self.rng.seed(faults.seed);
        self.faults = faults;
    }

    /// Draws at random whether a fault occurs this time, with the probability that `share` selects.
    pub fn roll_fault(&mut self, share: fn(&Faults) -> f64) -> bool {
        self.rng.f64() < share(&self.faults)
    }
}
