//! SendHQ: polled over REST. A key sees a whole workspace, and a mailbox is one of its inboxes.

mod listing;
mod message;
mod sending;
mod wire;

use std::{collections::BTreeMap, time::Duration};

use async_trait::async_trait;
use parking_lot::Mutex;
use reqwest::Method;
use serde::de::IgnoredAny;
use serde_json::{Map, Value, json};
use url::Url;

use super::{
    Budget, Capabilities, Fault, FaultKind, Feed, Fetched, Identity, Listing, Page, Provider, Review, admin,
    rest::Rest, setting,
};
use crate::{
    config::{Account, Vendor},
    mail::{Address, Change, Outgoing, Purpose, Receipt},
    secrets::Secret,
    time::{HOUR, MINUTE},
};

const HOSTED: &str = "https://sendhq.cc/api/v1";

pub const CAPABILITIES: Capabilities = Capabilities {
    verifies_senders: false,
    // Its delete cannot be undone, and its label routes are not published.
    files_mail: false,
    marks_read: true,
    forwards: false,
    // How long a key lives is not published, so little is assumed.
    key_window: HOUR,
    quickest_poll: MINUTE,
};

pub fn account_from_env() -> anyhow::Result<Option<Account>> {
    let Some(key) = Secret::from_env("SENDHQ_API_KEY")? else { return Ok(None) };
    let url = setting(&["SENDHQ_BASE_URL"])?;
    let mailboxes = setting(&["SENDHQ_FROM_EMAIL"])?.into_iter().collect();
    Ok(Some(Account { key: Some(key), url, mailboxes, ..Account::new("sendhq-env".parse()?, Vendor::Sendhq) }))
}

pub struct SendHq {
    rest: Rest,
    /// Mail is listed by the id of its inbox.
    inbox_ids: Mutex<BTreeMap<Address, String>>,
}

impl SendHq {
    pub fn new(url: Option<&Url>, key: Secret) -> anyhow::Result<SendHq> {
        let mut base = url.cloned().map_or_else(|| HOSTED.parse(), Ok)?;
        if base.path() == "/" {
            base.set_path("/api/v1");
        }
        Ok(SendHq { rest: Rest::new(base, key, classify)?, inbox_ids: Mutex::default() })
    }

    async fn inbox_id(&self, mailbox: &Address) -> Result<String, Fault> {
        if !self.inbox_ids.lock().contains_key(mailbox) {
            self.identity().await?;
        }
        let id = self.inbox_ids.lock().get(mailbox).cloned();
        id.ok_or_else(|| Fault::new(FaultKind::NotFound, "not_found", format!("the workspace has no inbox {mailbox}")))
    }
}

#[async_trait]
impl Provider for SendHq {
    fn capabilities(&self) -> &'static Capabilities {
        &CAPABILITIES
    }

    fn budget(&self) -> &Budget {
        &self.rest.budget
    }

    /// The profile wants a browser's cookie, so the owner and the quotas stay unknown.
    async fn identity(&self) -> Result<Identity, Fault> {
        let answer = self.rest.call(self.rest.request(Method::GET, &["inboxes"])).await?;
        let inboxes = answer.json::<wire::List<wire::Inbox>>()?.data.into_iter().flatten();
        let ids: BTreeMap<_, _> = inboxes.map(|inbox| (inbox.address, inbox.id)).collect();
        let mailboxes = ids.keys().cloned().collect();
        *self.inbox_ids.lock() = ids;
        let account = Map::from_iter([("scope".to_owned(), "account".into())]);
        Ok(Identity { mailboxes, administers: true, clock: answer.date(), account, ..Identity::default() })
    }

    async fn list(&self, mailbox: &Address, listing: &Listing, cursor: Option<&str>) -> Result<Page, Fault> {
        listing::page(&self.rest, mailbox, &self.inbox_id(mailbox).await?, listing, cursor).await
    }

    async fn fetch(&self, _: &Address, id: &str) -> Result<Fetched, Fault> {
        message::fetch(&self.rest, id).await
    }

    async fn listen(&self, _: &Address) -> Result<Option<Feed>, Fault> {
        Ok(None)
    }

    async fn prepare(&self, mailbox: &Address, mail: &Outgoing) -> Result<Vec<u8>, Fault> {
        sending::prepare(&self.rest, mailbox, mail).await
    }

    async fn send(&self, _: &Address, _: &Purpose, request: Vec<u8>, key: &str) -> Result<Receipt, Fault> {
        sending::send(&self.rest, request, key).await
    }

    async fn apply(&self, _: &Address, id: &str, change: &Change) -> Result<(), Fault> {
        let Change::Read(read) = change else { return Ok(()) };
        let request = self.rest.request(Method::PATCH, &["emails", id]).json(&json!({ "read": read }));
        self.rest.call(request).await?.json::<IgnoredAny>().map(drop)
    }

    async fn reviews(&self) -> Result<Vec<Review>, Fault> {
        Ok(Vec::new())
    }

    async fn decide(&self, _: &str, _: bool) -> Result<(), Fault> {
        Err(Fault::new(FaultKind::NotFound, "not_found", "this provider has no review queue"))
    }

    async fn administer(&self, request: admin::Request) -> Result<Value, Fault> {
        admin::execute(&self.rest, request).await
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
        429 => (FaultKind::Throttled, "rate_limited"),
        _ => (fault.kind, ""),
    };
    fault.kind = kind;
    if error["code"].is_null() && !code.is_empty() {
        fault.code = code.to_owned();
    }
    fault.retry_after = fault.retry_after.or(error["retry_after_seconds"].as_u64().map(Duration::from_secs));
    // A failure is stored under its key and replayed. A bad key, a rate limit and a conflict come before that.
    fault.spends_key = match kind {
        FaultKind::Refused | FaultKind::Blocked | FaultKind::NotFound => status != 409,
        FaultKind::Throttled => error["idempotent_replayed"] == true,
        _ => false,
    };
}
