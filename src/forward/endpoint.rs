//! One attempt at a route's endpoint, and what can be known of whether it started.

use std::{io, path::PathBuf, sync::Arc, time::Duration};

use anyhow::{Context, Result};
use parking_lot::Mutex;
use reqwest::{Client, RequestBuilder, StatusCode, header::CONTENT_TYPE};
use tokio::{sync::Semaphore, time::timeout};

use super::{
    answer::Answer,
    is_large,
    profile::{Models, Profile},
    prompt::Prompt,
    response::Response,
};
use crate::{
    attachments::Attachments,
    config::{Dialect, Format, Route},
    json::Meter,
    mail::SHOWN_CHARS,
    net::{self, Proxy},
    payload,
    provider::compat,
    retry::Breaker,
    secrets::{self, Secret},
    store::{Db, Delivery, Message, Store, digest},
    time::{MINUTE, Time},
};

const MAX_RESPONSE_BYTES: usize = 8 << 20;
const MODELS_DEADLINE: Duration = Duration::from_secs(5);

/// Building a request takes several times the size of its message, so for large mail all routes take turns at it.
static BUILDING_LARGE: Semaphore = Semaphore::const_new(1);

pub enum Attempt {
    /// The endpoint cannot have acted on it, so it may be repeated for as long as it takes.
    NotStarted {
        cause: String,
        retry_after: Option<Duration>,
    },
    MayHaveStarted(String),
    Refused(String),
    /// By a webhook.
    Accepted,
    Answered {
        answer: Answer,
        review: Option<&'static str>,
    },
}

impl Attempt {
    fn not_started(cause: impl std::fmt::Display) -> Attempt {
        Attempt::NotStarted { cause: format!("{cause:#}"), retry_after: None }
    }
}

pub struct Endpoint {
    pub route: Arc<Route>,
    pub breaker: Breaker,
    webhook_secret: PathBuf,
    /// Forgotten whenever the endpoint is down, since it may come back as something else or with another token.
    contact: Mutex<Option<Arc<Contact>>>,
}

struct Contact {
    client: Client,
    token: Option<Secret>,
    payload: Payload,
}

enum Payload {
    Responses(Profile),
    Message,
    Event(Secret),
}

impl Endpoint {
    pub fn new(route: Arc<Route>, webhook_secret: PathBuf) -> Endpoint {
        Endpoint { route, breaker: Breaker::default(), webhook_secret, contact: Mutex::default() }
    }

    pub async fn deliver(&self, store: &Store, files: &Attachments, delivery: &Delivery, message: &Message) -> Attempt {
        let known = self.contact.lock().clone();
        let contact = match known {
            Some(contact) => contact,
            None => match self.make_contact().await {
                Ok(contact) => self.contact.lock().insert(Arc::new(contact)).clone(),
                Err(error) => return Attempt::not_started(error),
            },
        };
        let mut with_files = true;
        loop {
            let parts = (self.route.clone(), contact.clone(), files.clone(), delivery.clone(), message.clone());
            let turn = if is_large(message) { BUILDING_LARGE.acquire().await.ok() } else { None };
            let body = store.read(move |db| {
                let _turn = turn;
                let (route, contact, attachments, delivery, message) = &parts;
                contact.payload.body(db, route, attachments, delivery, message, with_files)
            });
            let (body, carries_files) = match body.await {
                Ok(body) => body,
                // A full disk is no fault of the message's, and must not use up its attempts.
                Err(error) if error.downcast_ref::<io::Error>().is_some_and(|e| e.kind() != io::ErrorKind::Other) => {
                    return Attempt::not_started(error);
                }
                Err(error) => return Attempt::MayHaveStarted(format!("cannot build the request: {error:#}")),
            };
            let post = self.post(&contact, delivery, message, body);
            let late = || Attempt::MayHaveStarted(format!("no answer within {:?}", self.route.deadline()));
            match timeout(self.route.deadline(), post).await.unwrap_or_else(|_| late()) {
                // One file that the endpoint cannot read fails the whole request; its path is still in the text.
                Attempt::Refused(_) if carries_files => with_files = false,
                down @ Attempt::NotStarted { .. } => {
                    *self.contact.lock() = None;
                    return down;
                }
                attempt => return attempt,
            }
        }
    }

    async fn make_contact(&self) -> Result<Contact> {
        let route = &self.route;
        let (client, token) = (net::client(&route.url, Proxy::Never)?, route.token_source().load().await?);
        let payload = match (route.format(), &route.secret_file) {
            (Format::Message, _) => Payload::Message,
            (Format::Event, Some(file)) => Payload::Event(secrets::read_private(file)?),
            (Format::Event, None) => Payload::Event(Secret::kept_in(&self.webhook_secret, "whsec_")?),
            (Format::Responses, _) => {
                let is_settled = route.model.is_some() && route.reply.is_some();
                let models =
                    if is_settled { Models::default() } else { list_models(&client, route, token.as_ref()).await? };
                Payload::Responses(Profile::of(route, &models).map_err(anyhow::Error::msg)?)
            }
        };
        Ok(Contact { client, token, payload })
    }

    async fn post(&self, contact: &Contact, delivery: &Delivery, message: &Message, body: Vec<u8>) -> Attempt {
        let mut request = authorize(contact.client.post(self.route.url.clone()), contact.token.as_ref())
            .header(CONTENT_TYPE, "application/json")
            .header("Idempotency-Key", idempotency_key(delivery, message))
            .header("X-Restante-Attempt", delivery.attempts);
        if let Payload::Event(secret) = &contact.payload {
            for (name, value) in compat::event_headers(&body, secret, Time::now()) {
                request = request.header(name, value);
            }
        }
        let response = match request.body(body).send().await {
            Ok(response) => response,
            Err(error) if error.is_connect() => return Attempt::not_started(unreachable(&error)),
            Err(error) => return Attempt::MayHaveStarted(format!("the connection broke: {}", net::cause(&error))),
        };
        let (status, retry_after) = (response.status(), net::retry_after(&response));
        let body = net::read_body(response, MAX_RESPONSE_BYTES).await;
        let profile = match &contact.payload {
            Payload::Responses(profile) => Some(profile),
            _ if status.is_success() => return Attempt::Accepted,
            _ => None,
        };
        let response = body.map_err(|error| error.to_string()).and_then(|body| {
            Meter::default().feed(&body).map_err(|refusal| format!("the response is refused: {refusal}"))?;
            let body = String::from_utf8_lossy(&body);
            // An agent that quotes its token must not get it mailed or stored.
            let body = contact
                .token
                .as_ref()
                .filter(|token| token.is_distinctive())
                .map_or(body.clone(), |t| t.scrub(&body).into());
            serde_json::from_str::<Response>(&body).map_err(|_| "the response is not a Responses object".to_owned())
        });
        let Some(profile) = profile.filter(|_| status.is_success()) else {
            return failure(status, retry_after, &response.unwrap_or_default());
        };
        match response.and_then(|response| response.answer(profile.max_output_tokens, profile.is_agent)) {
            Ok(answer) => Attempt::Answered { answer, review: profile.review },
            Err(cause) => Attempt::MayHaveStarted(cause),
        }
    }
}

impl Payload {
    /// The request's body, and whether it carries files as parts.
    fn body(
        &self,
        db: &Db,
        route: &Route,
        attachments: &Attachments,
        delivery: &Delivery,
        message: &Message,
        with_files: bool,
    ) -> Result<(Vec<u8>, bool)> {
        let (request, carries_files) = match self {
            Payload::Message => (payload::of(db, message, SHOWN_CHARS, |mail| mail.message())?, false),
            Payload::Event(_) => (payload::of(db, message, SHOWN_CHARS, |mail| mail.event())?, false),
            Payload::Responses(profile) => {
                let body = db.body(message.key)?.context("the message has no body")?;
                let dialect = if with_files { profile.dialect } else { Dialect::Text };
                let profile = &Profile { dialect, ..profile.clone() };
                Prompt { route, profile, delivery, message, attachments }.request(db, &body)?
            }
        };
        Ok((serde_json::to_vec(&request)?, carries_files))
    }
}

fn failure(status: StatusCode, retry_after: Option<Duration>, response: &Response) -> Attempt {
    let brief = format!("it answered {status}");
    let cause = response.error_message().map_or_else(|| brief.clone(), |message| format!("{brief}: {message}"));
    match status.as_u16() {
        // An agent passes on the status of its model's provider, after it has run.
        _ if response.has_failed() => Attempt::MayHaveStarted(cause),
        429 => Attempt::NotStarted { cause: brief, retry_after: retry_after.map(|wait| wait.min(MINUTE)) },
        401 | 404 | 503 => Attempt::not_started(brief),
        408 | 500.. => Attempt::MayHaveStarted(cause),
        _ => Attempt::Refused(cause),
    }
}

/// The same for every attempt; a replay by a person is a new request, or the endpoint would skip it.
fn idempotency_key(delivery: &Delivery, message: &Message) -> String {
    let parts = [message.address.as_str(), &message.summary.id, &delivery.route, &delivery.round.to_string()];
    format!("restante-{:016x}", digest(&parts.map(str::as_bytes)))
}

fn authorize(request: RequestBuilder, token: Option<&Secret>) -> RequestBuilder {
    match token {
        Some(token) => request.bearer_auth(token.expose()),
        None => request,
    }
}

fn unreachable(error: &reqwest::Error) -> anyhow::Error {
    anyhow::anyhow!("cannot connect: {}", net::cause(error))
}

/// Empty if the endpoint has no list.
async fn list_models(client: &Client, route: &Route, token: Option<&Secret>) -> Result<Models> {
    let mut url = route.url.clone();
    url.set_path(route.url.path().trim_end_matches('/'));
    let request = authorize(client.get(url.join("models")?), token).timeout(MODELS_DEADLINE);
    let response = match request.send().await {
        Err(error) if error.is_connect() => return Err(unreachable(&error)),
        Err(_) => return Ok(Models::default()),
        Ok(response) if matches!(response.status().as_u16(), 401 | 429 | 503) => {
            anyhow::bail!("it answered {}", response.status());
        }
        Ok(response) => response,
    };
    let body = net::read_body(response, MAX_RESPONSE_BYTES).await.unwrap_or_default();
    Ok(serde_json::from_slice(&body).unwrap_or_default())
}

/// Checks a route's endpoint without waking the agent, and says what was found.
pub async fn probe(route: Arc<Route>, webhook_secret: PathBuf) -> Result<String> {
    let address = (
        route.url.host_str().unwrap_or_default().trim_matches(['[', ']']),
        route.url.port_or_known_default().unwrap_or(80),
    );
    let connect = timeout(MODELS_DEADLINE, tokio::net::TcpStream::connect(address)).await;
    connect.context("cannot connect: timed out")?.context("cannot connect")?;
    Ok(match Endpoint::new(route, webhook_secret).make_contact().await?.payload {
        Payload::Responses(Profile { model: Some(model), .. }) => format!("it is listening; the model is {model}"),
        _ => "it is listening".to_owned(),
    })
}
