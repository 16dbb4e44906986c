//! The REST routes, and who may call them.

mod account;
mod conversations;
mod draft;
mod input;
mod listing;
mod messages;
mod reviews;
mod send;

use axum::Router;
use axum::extract::{DefaultBodyLimit, FromRequestParts, Path, State};
use axum::http::{HeaderMap, header::AUTHORIZATION, request::Parts};
use axum::routing::{get, post};
use bytes::Bytes;
use serde::Deserialize;
use serde_json::{Value, json};

pub use send::Receipt;

use super::error::{Error, Result, require};
use super::gateway::{Gateway, Shared};
use super::inbound::MAX_MAIL_BYTES;
use super::message::Message;
use super::{Dmarc, Incoming, socket};
use input::Params;

const MAX_REQUEST_BYTES: usize = 40 << 20;

type Json = axum::Json<Value>;

pub fn router(gateway: Shared) -> Router {
    let agent = Router::new()
        .route("/", get(account::agent))
        .route("/ws", get(socket::connect))
        .route("/conversations", get(conversations::list))
        .route("/conversations/{id}", get(conversations::get))
        .route("/messages", get(listing::list).post(send::send))
        .route("/messages/{id}", get(messages::get).patch(messages::relabel).delete(messages::delete))
        .route("/messages/{id}/restore", post(messages::restore))
        .route("/messages/{id}/lifecycle", get(messages::lifecycle))
        .route("/messages/{id}/attachments/{index}", get(messages::attachment))
        .route("/messages/{id}/attachments/{index}/download", get(messages::download))
        .route("/messages/{id}/reply", post(send::reply))
        .route("/messages/{id}/forward", post(send::forward));
    Router::new()
        .route("/api/health", get(axum::Json(json!({ "status": "ok" }))))
        .route("/v1/info", get(account::info))
        .route("/v1/account", get(account::whoami))
        .route("/v1/agents", get(account::agents).post(account::create_agent))
        .nest("/v1/agents/{email}", agent)
        .route("/v1/reviews", get(reviews::list))
        .route("/v1/reviews/{id}", get(reviews::get))
        .route("/v1/reviews/{id}/approve", post(reviews::approve))
        .route("/v1/reviews/{id}/reject", post(reviews::reject))
        .route("/sandbox/deliver", post(deliver).layer(DefaultBodyLimit::max(MAX_MAIL_BYTES)))
        .layer(DefaultBodyLimit::max(MAX_REQUEST_BYTES))
        .with_state(gateway)
}

/// An endpoint that e2a lacks. Takes raw MIME as if it had come by SMTP, with the DMARC verdict that the caller
/// chooses.
async fn deliver(State(gateway): State<Shared>, _: Admin, params: Params, raw: Bytes) -> Result<Json> {
    let dmarc = params.choice("dmarc", &[("pass", Dmarc::Pass), ("fail", Dmarc::Fail), ("none", Dmarc::None)])?;
    let mut gateway = gateway.lock();
    let first = gateway.options.mailboxes.first().map(String::as_str);
    let mailbox = params.text("mailbox").or(first).unwrap_or_default().to_lowercase();
    require(gateway.mailboxes.contains_key(&mailbox), || Error::not_found(&format!("mailbox {mailbox}")))?;
    let mail = Incoming { mailbox: Some(mailbox), dmarc: dmarc.unwrap_or(Dmarc::Pass), ..Incoming::raw(raw) };
    Ok(json!({ "id": gateway.receive(mail, None) }).into())
}

pub enum Scope {
    Account,
    Agent(String),
}

impl Scope {
    fn require_account(&self) -> Result<()> {
        require(matches!(self, Self::Account), || Error::new(403, "forbidden", "this needs an account key"))
    }
}

impl Gateway {
    pub fn authenticate(&self, headers: &HeaderMap) -> Result<Scope> {
        let key = headers.get(AUTHORIZATION).and_then(|value| value.to_str().ok()?.strip_prefix("Bearer "));
        if key == Some(&self.account_key) {
            return Ok(Scope::Account);
        }
        let (address, _) = (self.mailboxes.iter().find(|(_, mailbox)| key == Some(&mailbox.key)))
            .ok_or_else(|| Error::new(401, "unauthorized", "authentication required"))?;
        Ok(Scope::Agent(address.clone()))
    }
}

/// Proof that the caller holds the account key.
struct Admin;

impl FromRequestParts<Shared> for Admin {
    type Rejection = Error;

    async fn from_request_parts(parts: &mut Parts, gateway: &Shared) -> Result<Self> {
        gateway.lock().authenticate(&parts.headers)?.require_account().map(|()| Self)
    }
}

/// The mailbox, message and attachment that a path names. Extracting it checks that the caller may use the mailbox.
#[derive(Clone, Deserialize)]
pub struct Target {
    #[serde(rename = "email")]
    pub mailbox: String,
    #[serde(default)]
    id: String,
    #[serde(default)]
    index: usize,
}

impl FromRequestParts<Shared> for Target {
    type Rejection = Error;

    async fn from_request_parts(parts: &mut Parts, gateway: &Shared) -> Result<Self> {
        let path = Path::<Self>::from_request_parts(parts, gateway).await;
        let Path(mut target) = path.map_err(|rejection| Error::schema("path", rejection.body_text()))?;
        target.mailbox = target.mailbox.to_lowercase();
        let gateway = gateway.lock();
        let scope = gateway.authenticate(&parts.headers)?;
        require(gateway.mailboxes.contains_key(&target.mailbox), || Error::not_found("agent"))?;
        match scope {
            Scope::Agent(own) if own != target.mailbox => {
                Err(Error::new(403, "forbidden", "the key is another agent's"))
            }
            _ => Ok(target),
        }
    }
}

impl Target {
    /// Returns the message if it is in this mailbox and `wanted` accepts it. Every other case gives the same 404.
    fn message<'a>(&self, gateway: &'a Gateway, wanted: fn(&Message) -> bool) -> Result<&'a Message> {
        let message = gateway.find(&self.id).filter(|message| message.mailbox == self.mailbox && wanted(message));
        message.ok_or_else(|| Error::not_found("message"))
    }
}
