//! The e2a gateway: REST for the truth, a WebSocket for hints.

pub mod compat;
mod settings;
mod socket;
mod wire;

use std::time::Duration;

use async_trait::async_trait;
use reqwest::{Method, RequestBuilder, header::CONTENT_TYPE};
use serde_json::{Value, json};
pub use settings::{account_from_env, listener_settings};
use url::Url;

use super::{
    Budget, Capabilities, Fault, FaultKind, Feed, Fetched, Folder, Identity, Listing, Page, Provider, Review, admin,
    rest::Rest,
};
use crate::{
    mail::{Address, Change, Outgoing, Purpose, Receipt},
    secrets::Secret,
    time::HOUR,
};

const HOSTED: &str = "https://api.e2a.dev";

pub const CAPABILITIES: Capabilities = Capabilities {
    verifies_senders: true,
    files_mail: true,
    marks_read: false,
    forwards: true,
    // Promised for 24 hours; the last one is left to clocks that disagree.
    key_window: HOUR.saturating_mul(23),
    quickest_poll: Duration::from_secs(5),
};

pub struct E2a {
    rest: Rest,
}

impl E2a {
    pub fn new(url: Option<&Url>, key: Secret) -> anyhow::Result<E2a> {
        let mut base = url.cloned().map_or_else(|| HOSTED.parse(), Ok)?;
        let root = base.path().trim_end_matches('/').trim_end_matches("/v1").to_owned();
        base.set_path(&format!("{root}/v1"));
        Ok(E2a { rest: Rest::new(base, key, classify)? })
    }

    fn messages(&self, method: Method, mailbox: &Address, rest: &[&str]) -> RequestBuilder {
        self.rest.request(method, &[&["agents", mailbox.as_str(), "messages"], rest].concat())
    }

    /// Every item of a list that lies outside the read budget.
    async fn all<T: serde::de::DeserializeOwned>(&self, path: &[&str]) -> Result<Vec<T>, Fault> {
        let (mut items, mut cursor) = (Vec::new(), None);
        loop {
            let request = self.rest.request(Method::GET, path).query(&[("cursor", &cursor)]);
            let page: wire::Page<T> = self.rest.call(request).await?.json()?;
            items.extend(page.items.into_iter().flatten());
            match page.next_cursor.filter(|next| !next.is_empty() && Some(next) != cursor.as_ref()) {
                Some(next) => cursor = Some(next),
                None => return Ok(items),
            }
        }
    }

    /// Released mail stays flagged, and only its lifecycle shows that a person has looked at it.
    async fn was_released(&self, mailbox: &Address, id: &str) -> Result<bool, Fault> {
        match self.all::<wire::Transition>(&["agents", mailbox.as_str(), "messages", id, "lifecycle"]).await {
            Ok(transitions) => Ok(transitions.iter().any(|transition| transition.reason_code == "review.approved")),
            Err(fault) if fault.is_transient() => Err(fault),
            Err(_) => Ok(false),
        }
    }
}

#[async_trait]
impl Provider for E2a {
    fn capabilities(&self) -> &'static Capabilities {
        &CAPABILITIES
    }

    fn budget(&self) -> &Budget {
        &self.rest.budget
    }

    async fn identity(&self) -> Result<Identity, Fault> {
        let answer = self.rest.call(self.rest.request(Method::GET, &["account"])).await?;
        let account: wire::Account = answer.json()?;
        let (clock, described) = (answer.date(), answer.json()?);
        drop(answer);
        let administers = account.scope == "account";
        let mailboxes = match &account.agent_email {
            Some(agent) if !administers => vec![agent.clone()],
            _ => self.all::<wire::Agent>(&["agents"]).await?.into_iter().map(|agent| agent.email).collect(),
        };
        Ok(Identity {
            owner: account.user.email.parse().ok(),
            mailboxes: mailboxes.iter().filter_map(|address| address.parse().ok()).collect(),
            administers,
            sending_limits: account.sending_limits(),
            clock,
            account: described,
        })
    }

    async fn list(&self, mailbox: &Address, listing: &Listing, cursor: Option<&str>) -> Result<Page, Fault> {
        // Spelt out, because the defaults hide read mail and sent mail.
        let folder: &[_] = match listing.folder {
            Folder::All => &[("direction", "all"), ("read_status", "all")],
            Folder::Unread => &[("direction", "inbound"), ("read_status", "unread")],
            Folder::Sent => &[("direction", "outbound"), ("read_status", "all")],
            Folder::Trash => &[("direction", "all"), ("read_status", "all"), ("deleted", "true")],
        };
        let request = self
            .messages(Method::GET, mailbox, &[])
            .query(folder)
            .query(&[("since", listing.since), ("until", listing.until)])
            .query(&[("sort", Some("desc")), ("limit", Some("100")), ("cursor", cursor)]);
        let answer = self.rest.read(request).await?;
        let page: wire::Page<wire::Lenient<wire::Message>> = answer.json()?;
        let summaries = page.items.into_iter().flatten().filter_map(|item| Some(item.0?.summary())).collect();
        Ok(Page { summaries, next: page.next_cursor.filter(|next| !next.is_empty()) })
    }

    async fn fetch(&self, mailbox: &Address, id: &str) -> Result<Fetched, Fault> {
        let mut answer = self.rest.read(self.messages(Method::GET, mailbox, &[id])).await?;
        let turn = answer.turn.take();
        let mut fetched = answer.json::<wire::Message>()?.fetched(mailbox, turn)?;
        drop(answer);
        if fetched.summary.id != id {
            return Err(Fault::malformed("it is another message than the one asked for"));
        }
        if fetched.summary.flag.is_some() {
            fetched.evidence.released = self.was_released(mailbox, id).await?;
        }
        Ok(fetched)
    }

    async fn listen(&self, mailbox: &Address) -> Result<Option<Feed>, Fault> {
        socket::connect(&self.rest, mailbox).await.map(Some)
    }

    async fn prepare(&self, _: &Address, mail: &Outgoing) -> Result<Vec<u8>, Fault> {
        serde_json::to_vec(&wire::Send::from(mail)).map_err(Fault::malformed)
    }

    async fn send(&self, mailbox: &Address, purpose: &Purpose, request: Vec<u8>, key: &str) -> Result<Receipt, Fault> {
        let path: &[&str] = match purpose {
            Purpose::New => &[],
            Purpose::Reply(parent) => &[parent, "reply"],
            Purpose::Forward(parent) => &[parent, "forward"],
        };
        let post = self.messages(Method::POST, mailbox, path).header(CONTENT_TYPE, "application/json");
        self.rest.call(post.header("Idempotency-Key", key).body(request)).await?.json()
    }

    async fn apply(&self, mailbox: &Address, id: &str, change: &Change) -> Result<(), Fault> {
        let request = match change {
            Change::Labels { add, remove } => {
                self.messages(Method::PATCH, mailbox, &[id]).json(&json!({"add_labels": add, "remove_labels": remove}))
            }
            Change::Trash => self.messages(Method::DELETE, mailbox, &[id]),
            Change::Restore => self.messages(Method::POST, mailbox, &[id, "restore"]),
            Change::Read(_) => return Ok(()),
        };
        match self.rest.call(request).await {
            Ok(answer) => answer.json::<serde::de::IgnoredAny>().map(drop),
            Err(fault) if fault.code == "not_in_trash" => Ok(()),
            Err(fault) => Err(fault),
        }
    }

    async fn reviews(&self) -> Result<Vec<Review>, Fault> {
        Ok(self.all::<wire::Review>(&["reviews"]).await?.into_iter().map(Review::from).collect())
    }

    async fn decide(&self, review: &str, approve: bool) -> Result<(), Fault> {
        let path = ["reviews", review, if approve { "approve" } else { "reject" }];
        let answer = self.rest.call(self.rest.request(Method::POST, &path).json(&json!({}))).await?;
        answer.json::<serde::de::IgnoredAny>().map(drop)
    }

    async fn administer(&self, request: admin::Request) -> Result<Value, Fault> {
        admin::execute(&self.rest, request).await
    }
}

fn classify(fault: &mut Fault, _: &Value) {
    let fields = fault.details.as_ref().and_then(|details| details["fields"].as_array()).cloned().unwrap_or_default();
    for field in &fields {
        if let (Some(place @ ("body.send_at" | "send_at")), Some(why)) =
            (field["location"].as_str(), field["message"].as_str())
        {
            // A server from before scheduling knows no such field.
            fault.kind = FaultKind::CannotSchedule;
            fault.message = format!("{place}: {why}");
        }
    }
    fault.kind = match fault.code.as_str() {
        "idempotency_key_reuse" => FaultKind::KeyTaken,
        "idempotency_in_flight" => FaultKind::Unclear,
        "message_not_yet_delivered" | "send_in_progress" => FaultKind::Throttled,
        "domain_not_verified" | "sending_paused" | "account_read_only" | "external_sending_not_enabled" => {
            FaultKind::Blocked
        }
        _ => fault.kind,
    };
}
