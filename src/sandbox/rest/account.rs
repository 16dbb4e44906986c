//! The deployment, the account and its agents.

use std::cmp::Reverse;

use axum::extract::State;
use axum::http::{HeaderMap, StatusCode};
use bytes::Bytes;
use serde::Deserialize;
use serde_json::{Value, json};

use super::input::{self, Params};
use super::{Admin, Json, Scope, Target};
use crate::sandbox::error::{Error, Result, require};
use crate::sandbox::gateway::{Mailbox, Shared};
use crate::sandbox::{mime, stable_id};

const SHARED_DOMAIN: &str = "sandbox.test";

pub async fn info(State(gateway): State<Shared>) -> Json {
    let url = &gateway.lock().url;
    json!({ "version": "1.0.0", "shared_domain": SHARED_DOMAIN, "slug_registration_enabled": true, "public_url": url })
        .into()
}

pub async fn whoami(State(gateway): State<Shared>, headers: HeaderMap) -> Result<Json> {
    let gateway = gateway.lock();
    let scope = gateway.authenticate(&headers)?;
    let owner = &gateway.options.owner;
    let mut account = json!({
        "user": { "id": stable_id("", owner), "email": owner },
        "scope": "account",
        "plan_code": "default",
        "limits": {
            "max_agents": 1_000_000,
            "max_domains": 1_000_000,
            "max_messages_month": 1_000_000_000,
            "max_storage_bytes": 1_u64 << 50,
        },
        "usage": {
            "agents": gateway.mailboxes.len(),
            "domains": 0,
            "messages_month": gateway.sent.len(),
            "storage_bytes": gateway.messages().filter_map(|message| message.summary.size_bytes).sum::<usize>(),
        },
        "upgrade_url": "",
    });
    if let Scope::Agent(address) = scope {
        account["scope"] = "agent".into();
        account["agent_email"] = address.into();
    }
    Ok(account.into())
}

pub async fn agents(State(gateway): State<Shared>, _: Admin, params: Params) -> Result<Json> {
    let gateway = gateway.lock();
    let mut mailboxes: Vec<_> = gateway.mailboxes.iter().collect();
    mailboxes.sort_by_key(|(_, mailbox)| Reverse(mailbox.created_at));
    params.page(&mailboxes.into_iter().map(|(address, mailbox)| view(address, mailbox)).collect::<Vec<_>>())
}

pub async fn agent(State(gateway): State<Shared>, target: Target) -> Json {
    view(&target.mailbox, gateway.lock().mailbox(&target.mailbox)).into()
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct NewAgent {
    email: String,
    #[serde(default)]
    name: String,
}

pub async fn create_agent(State(gateway): State<Shared>, _: Admin, body: Bytes) -> Result<(StatusCode, Json)> {
    let NewAgent { email, name } = input::body(&body)?;
    let address = input::address(&email).ok_or_else(|| Error::invalid("email is not an address"))?;
    let domain = mime::domain(&address);
    let mut gateway = gateway.lock();
    let is_known = domain == SHARED_DOMAIN || gateway.mailboxes.keys().any(|other| mime::domain(other) == domain);
    require(is_known, || Error::new(400, "domain_not_registered", format!("{domain} is not registered")))?;
    require(!gateway.mailboxes.contains_key(&address), || Error::new(409, "agent_taken", "the address is taken"))?;
    gateway.add_mailbox(&address, name);
    Ok((StatusCode::CREATED, view(&address, gateway.mailbox(&address)).into()))
}

fn view(address: &str, mailbox: &Mailbox) -> Value {
    let domain = mime::domain(address);
    json!({
        "email": address,
        "name": mailbox.name,
        "domain": domain,
        "registered_domain": domain,
        "domain_verified": true,
        "created_at": mailbox.created_at,
    })
}
