//! SendHQ: polled over REST. A key sees a whole workspace, and a mailbox is one of its inboxes.

mod listing;
mod mailbox;
mod message;
mod sending;
mod wire;
mod workspace;

use std::{sync::Arc, time::Duration};

use async_trait::async_trait;
pub use mailbox::Mailbox;
use serde_json::Value;
use url::Url;

use self::workspace::Workspace;
use super::{
    Administration, Capabilities, Fault, FaultKind, Identity, Inbox, Provider, ReadLimit, Transport, admin, rest::Rest,
};
use crate::{
    mail::Address,
    net,
    secrets::Secret,
    time::{HOUR, MINUTE},
};

const HOSTED: &str = "https://sendhq.cc/api/v1";

pub(super) const CAPABILITIES: Capabilities = Capabilities {
    verifies_senders: false,
    // SendHQ's delete cannot be undone, and its label API is not published.
    keeps_labels: false,
    has_trash: false,
    marks_read: true,
    forwards: false,
    threads_replies: true,
    reports_bounces: true,
    // SendHQ does not publish how long it keeps an idempotency key, so a short time is assumed.
    key_window: Some(HOUR),
    poll_without_hints: MINUTE,
    quickest_poll: MINUTE,
};

pub struct SendHq {
    workspace: Arc<Workspace>,
}

impl SendHq {
    pub fn new(url: Option<&Url>, key: Secret) -> anyhow::Result<SendHq> {
        let mut base = url.cloned().map_or_else(|| HOSTED.parse(), Ok)?;
        if base.path() == "/" {
            base.set_path("/api/v1");
        }
        Ok(SendHq { workspace: Arc::new(Workspace::new(Rest::new(base, key, classify)?)) })
    }

    pub fn mailbox(&self, address: &Address) -> Arc<Mailbox> {
        Arc::new(Mailbox { workspace: self.workspace.clone(), address: address.clone() })
    }
}

#[async_trait]
impl Provider for SendHq {
    async fn identity(&self) -> Result<Identity, Fault> {
        self.workspace.identity().await
    }

    fn inbox(&self, mailbox: &Address) -> Arc<dyn Inbox> {
        self.mailbox(mailbox)
    }

    fn transport(&self, mailbox: &Address) -> Arc<dyn Transport> {
        self.mailbox(mailbox)
    }

    fn read_limit(&self) -> &ReadLimit {
        &self.workspace.rest.read_limit
    }

    fn administration(&self) -> Option<&dyn Administration> {
        Some(self)
    }
}

#[async_trait]
impl Administration for SendHq {
    async fn administer(&self, request: admin::Request) -> Result<Value, Fault> {
        admin::execute(&self.workspace.rest, request).await
    }
}

/// Most refusals carry no code, so their wording has to tell them apart.
fn classify(fault: &mut Fault, error: &Value) {
    let Some(status) = fault.status.filter(|status| (400..500).contains(status) && error.is_object()) else { return };
    let wording = fault.message.to_lowercase();
    let is = |code: &str, fragments: &[&str]| fault.code == code || fragments.iter().any(|part| wording.contains(part));
    let (kind, code) = match status {
        402 if is("trial_recipient_restricted", &["trial"]) => (FaultKind::Refused, "trial_recipient_restricted"),
        403 | 422 if is("sender_domain_unverified", &["not verified", "not owned"]) => {
            (FaultKind::Blocked, "sender_domain_unverified")
        }
        409 if is("idempotency_conflict", &["different request body"]) => (FaultKind::KeyTaken, "idempotency_conflict"),
        422 if is("recipient_suppressed", &["suppression list"]) => (FaultKind::Refused, "recipient_suppressed"),
        423 => (FaultKind::Blocked, "sender_paused"),
        429 if is("quota_exhausted", &["usage limit", "trial", "too new"]) => (FaultKind::Blocked, "quota_exhausted"),
        429 => (FaultKind::RateLimited, "rate_limited"),
        _ => (fault.kind, ""),
    };
    fault.kind = kind;
    if error["code"].is_null() && !code.is_empty() {
        fault.code = code.to_owned();
    }
    let wait_in_body = error["retry_after_seconds"].as_u64().map(Duration::from_secs).map(net::bounded_wait);
    fault.retry_after = fault.retry_after.or(wait_in_body);
    // SendHQ stores a failure under its idempotency key and replays it. It checks the API key, the rate limit and
    // conflicts first, so those failures are not stored.
    fault.spends_key = match kind {
        FaultKind::Refused | FaultKind::Forbidden | FaultKind::Blocked | FaultKind::NotFound => status != 409,
        FaultKind::RateLimited => error["idempotent_replayed"] == true,
        _ => false,
    };
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_wait_in_the_body_is_bounded_like_one_in_a_header() {
        for (seconds, wait) in [(0, Duration::from_secs(1)), (60, MINUTE), (u64::MAX, HOUR)] {
            let mut fault = Fault { status: Some(429), ..Fault::new(FaultKind::RateLimited, "http_429", "Slow down") };
            classify(&mut fault, &serde_json::json!({ "retry_after_seconds": seconds }));
            assert_eq!(fault.retry_after, Some(wait));
        }
    }
}
