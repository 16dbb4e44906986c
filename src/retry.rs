//! The backoff between retries, and a circuit breaker that uses it.

use std::time::Duration;

use parking_lot::Mutex;
use tokio::time::Instant;

const FIRST: Duration = Duration::from_secs(1);
pub const LONGEST: Duration = Duration::from_secs(30);

/// The wait after `failures` failures in a row: 1 s, doubling up to 30 s, less up to a quarter so that
/// clients that failed together do not return together.
pub fn backoff(failures: u32) -> Duration {
    let full = FIRST.saturating_mul(2u32.saturating_pow(failures.saturating_sub(1))).min(LONGEST);
    full.mul_f64(1.0 - fastrand::f64() / 4.0)
}

/// Stops a whole queue while the server behind it is down, so that an outage costs one probe at a time and not one
/// failure for every row.
#[derive(Default)]
pub struct Breaker(Mutex<State>);

#[derive(Default)]
struct State {
    failures: u32,
    /// No attempt starts before this time. After it, one runs at a time until one succeeds.
    until: Option<Instant>,
}

impl Breaker {
    /// Up to this many failures in a row may be about single rows, and stop nothing.
    const TOLERATED: u32 = 2;

    /// How many of `wanted` attempts may be under way, or how long to wait.
    pub fn allows(&self, wanted: usize) -> Result<usize, Duration> {
        match self.0.lock().until {
            Some(until) if until > Instant::now() => Err(until - Instant::now()),
            Some(_) => Ok(1),
            None => Ok(wanted),
        }
    }

    pub fn failed(&self, longest: Duration) {
        let State { failures, until } = &mut *self.0.lock();
        *failures += 1;
        if *failures > Self::TOLERATED {
            *until = (*until).max(Some(Instant::now() + backoff(*failures - Self::TOLERATED).min(longest)));
        }
    }

    /// For a server that has said how long to stay away.
    pub fn pause(&self, wait: Duration) {
        self.0.lock().until = Some(Instant::now() + wait);
    }

    /// Ends a stop that failures caused. A running `pause` stays, unless failures caused a stop too.
    pub fn succeeded(&self) {
        let State { failures, until } = &mut *self.0.lock();
        *until = until.filter(|&until| *failures <= Self::TOLERATED && until > Instant::now());
        *failures = 0;
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn doubles_from_one_second_and_stops_at_thirty() {
        for (failures, seconds) in [(0, 1.0), (1, 1.0), (2, 2.0), (5, 16.0), (6, 30.0), (u32::MAX, 30.0)] {
            let wait = backoff(failures).as_secs_f64();
            assert!((seconds * 0.75..=seconds).contains(&wait), "{failures} failures waited {wait} s");
        }
    }
}
