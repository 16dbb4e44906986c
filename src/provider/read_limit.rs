//! An account's read limit, learnt from the provider's answers. Until one states a limit, there is none.

use std::time::Duration;

use parking_lot::Mutex;
use tokio::time::Instant;

use crate::mail::listing::Urgency;

/// The window that stated limits are taken to cover.
const WINDOW: Duration = Duration::from_mins(1);
/// The provider rounds the time of a reset to the second, up or down.
const ROUNDING: Duration = Duration::from_millis(500);
const WHILE_IN_FLIGHT: Duration = Duration::from_millis(200);

/// The rate limit as one answer's headers state it.
#[derive(Clone, Copy)]
pub struct Quota {
    pub limit: u32,
    pub remaining: u32,
    pub reset: Duration,
}

#[derive(Default)]
pub struct ReadLimit(Mutex<Ledger>);

#[derive(Default)]
struct Ledger {
    stated: Option<Stated>,
    paused_until: Option<Instant>,
    started: u32,
    in_flight: u32,
}

struct Stated {
    limit: u32,
    /// Reads that can surely be made now.
    credit: u32,
    /// When at least one more read can be made.
    refill_at: Instant,
    heard_at: Instant,
}

/// One request under way.
pub struct Spend<'a> {
    read_limit: &'a ReadLimit,
    /// How many requests had finished when this one began. The provider may count any other request after this one.
    finished_before: u32,
}

impl ReadLimit {
    /// How many reads of this urgency may start now, or how long to wait before asking again.
    pub fn allowance(&self, urgency: Urgency) -> Result<usize, Duration> {
        let (ledger, now) = (self.0.lock(), Instant::now());
        if let Some(until) = ledger.paused_until.filter(|&until| until > now) {
            return Err(until - now);
        }
        let Some(stated) = &ledger.stated else { return Ok(usize::MAX) };
        let reserve = match urgency {
            Urgency::Requested => 0,
            Urgency::Listed => stated.limit / 100,
            Urgency::New => stated.limit / 16,
            Urgency::SentElsewhere | Urgency::History => stated.limit.div_ceil(2),
        };
        if stated.credit > reserve {
            return Ok((stated.credit - reserve) as usize);
        }
        // Only a response shows how much of the limit has refilled, so allow one request once enough time has passed.
        let one_is_enough = !matches!(urgency, Urgency::SentElsewhere | Urgency::History) || stated.credit == reserve;
        let probe_at = if one_is_enough { stated.refill_at } else { stated.refill_at.max(stated.heard_at + WINDOW) };
        match probe_at.checked_duration_since(now).filter(|wait| !wait.is_zero()) {
            _ if ledger.in_flight > 0 => Err(WHILE_IN_FLIGHT),
            Some(wait) => Err(wait),
            None => Ok(1),
        }
    }

    pub async fn wait(&self, urgency: Urgency) {
        while let Err(wait) = self.allowance(urgency) {
            tokio::time::sleep(wait).await;
        }
    }

    /// The time between polls at which `mailboxes` of them take a quarter of the limit.
    pub fn poll_spacing(&self, mailboxes: usize) -> Duration {
        let limit = self.0.lock().stated.as_ref().map(|stated| stated.limit.max(1));
        limit.map_or(Duration::ZERO, |limit| WINDOW.mul_f64(4.0 * mailboxes as f64 / f64::from(limit)))
    }

    pub(super) fn spend(&self) -> Spend<'_> {
        let mut ledger = self.0.lock();
        let finished_before = ledger.started.wrapping_sub(ledger.in_flight);
        ledger.started = ledger.started.wrapping_add(1);
        ledger.in_flight += 1;
        if let Some(stated) = &mut ledger.stated {
            stated.credit = stated.credit.saturating_sub(1);
        }
        Spend { read_limit: self, finished_before }
    }

    pub(super) fn pause(&self, wait: Duration) {
        let mut ledger = self.0.lock();
        ledger.paused_until = ledger.paused_until.max(Some(Instant::now() + wait));
    }
}

impl Spend<'_> {
    pub fn settle(self, quota: Quota) {
        let (mut ledger, now) = (self.read_limit.0.lock(), Instant::now());
        let overlapping = ledger.started.wrapping_sub(self.finished_before) - 1;
        let at_least = quota.remaining.saturating_sub(overlapping);
        let credit = ledger.stated.as_ref().map_or(0, |stated| stated.credit).clamp(at_least, quota.remaining);
        let refill_at = now + quota.reset.min(crate::time::HOUR) + ROUNDING;
        ledger.stated = Some(Stated { limit: quota.limit, credit, refill_at, heard_at: now });
    }
}

impl Drop for Spend<'_> {
    fn drop(&mut self) {
        self.read_limit.0.lock().in_flight -= 1;
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn quota(remaining: u32) -> Quota {
        Quota { limit: 240, remaining, reset: Duration::from_secs(20) }
    }

    #[tokio::test(start_paused = true)]
    async fn history_takes_at_most_half_and_new_mail_nearly_all() {
        let read_limit = ReadLimit::default();
        assert_eq!(read_limit.allowance(Urgency::History), Ok(usize::MAX));
        read_limit.spend().settle(quota(200));
        assert_eq!(read_limit.allowance(Urgency::History), Ok(80));
        assert_eq!(read_limit.allowance(Urgency::New), Ok(185));
        assert_eq!(read_limit.allowance(Urgency::Listed), Ok(198));

        read_limit.spend().settle(quota(0));
        assert_eq!(read_limit.allowance(Urgency::Requested), Err(Duration::from_millis(20_500)));
        read_limit.wait(Urgency::New).await;
        assert_eq!(read_limit.allowance(Urgency::New), Ok(1));
        assert!(read_limit.allowance(Urgency::History).is_err());
    }

    #[tokio::test(start_paused = true)]
    async fn a_late_answer_does_not_bring_back_spent_credit() {
        let read_limit = ReadLimit::default();
        let (first, second, third) = (read_limit.spend(), read_limit.spend(), read_limit.spend());
        third.settle(quota(0));
        second.settle(quota(1));
        first.settle(quota(2));
        assert!(read_limit.allowance(Urgency::Requested).is_err());
    }

    #[tokio::test]
    async fn polls_stretch_to_a_quarter_of_the_limit() {
        let read_limit = ReadLimit::default();
        read_limit.spend().settle(quota(239));
        assert_eq!(read_limit.poll_spacing(120), Duration::from_secs(120));
    }
}
