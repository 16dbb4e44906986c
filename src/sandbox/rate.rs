//! A sliding-window rate limit.

use std::collections::VecDeque;
use std::time::Duration;

use axum::http::{HeaderMap, HeaderName};
use tokio::time::Instant;

use super::error::{Error, Result};

pub struct RateLimit {
    limit: Option<usize>,
    window: Duration,
    spent: VecDeque<Instant>,
}

impl RateLimit {
    pub fn new(limit: Option<u32>, window: Duration) -> Self {
        Self { limit: limit.map(|limit| limit as usize), window, spent: VecDeque::new() }
    }

    pub fn spend(&mut self) -> Result<()> {
        let Some(limit) = self.limit else { return Ok(()) };
        while self.spent.pop_front_if(|at| at.elapsed() >= self.window).is_some() {}
        if self.spent.len() >= limit {
            return Err(Error::rate_limited(self.until_reset().as_secs() + 1));
        }
        self.spent.push_back(Instant::now());
        Ok(())
    }

    pub fn headers(&self) -> HeaderMap {
        let Some(limit) = self.limit else { return HeaderMap::new() };
        let reset = self.until_reset().as_secs_f64().round().max(1.0) as usize;
        [("ratelimit-limit", limit), ("ratelimit-remaining", limit - self.spent.len()), ("ratelimit-reset", reset)]
            .into_iter()
            .map(|(name, value)| (HeaderName::from_static(name), value.into()))
            .collect()
    }

    fn until_reset(&self) -> Duration {
        self.window.saturating_sub(self.spent.front().map_or(Duration::ZERO, Instant::elapsed))
    }
}
