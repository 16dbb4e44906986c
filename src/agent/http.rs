//! Requests to a route's URL, and what a failed one says about whether the work has started.

use std::time::Duration;

use reqwest::{Client, RequestBuilder, StatusCode, header::CONTENT_TYPE};
use serde::de::DeserializeOwned;
use serde_json::Value;
use url::Url;

use super::attempt::{Failure, RequestId, Unavailable};
use crate::{
    config::Route,
    json::Meter,
    mail::plain::one_line,
    net::{self, Proxy},
    secrets::Secret,
    time::MINUTE,
};

const MAX_RESPONSE_BYTES: usize = 8 << 20;
const MAX_QUOTE_CHARS: usize = 200;

pub struct Http {
    pub client: Client,
    pub url: Url,
    token: Option<Secret>,
}

pub struct Reply {
    pub status: StatusCode,
    retry_after: Option<Duration>,
    /// The error says why the body could not be read.
    body: Result<String, String>,
}

impl Http {
    pub async fn open(route: &Route, url: &Url) -> Result<Http, Unavailable> {
        let client = net::client(url, Proxy::Never).map_err(Unavailable::because)?;
        Ok(Http { client, url: url.clone(), token: route.token_source().load().await.map_err(Unavailable::because)? })
    }

    pub fn post(&self, id: &RequestId, body: Vec<u8>) -> RequestBuilder {
        self.client
            .post(self.url.clone())
            .header(CONTENT_TYPE, "application/json")
            .header("Idempotency-Key", &id.idempotency_key)
            .header("X-Restante-Attempt", id.attempt)
            .body(body)
    }

    /// The reply, whatever its status.
    pub async fn send(&self, request: RequestBuilder) -> Result<Reply, Failure> {
        let request = match &self.token {
            Some(token) => request.bearer_auth(token.expose()),
            None => request,
        };
        let response = request.send().await.map_err(|error| match net::cause(&error) {
            cause if error.is_connect() => Unavailable::because(format_args!("cannot connect: {cause}")).into(),
            cause => Failure::MayHaveStarted(format!("the connection broke: {cause}")),
        })?;
        let (status, retry_after) = (response.status(), net::retry_after(&response));
        let body = net::read_body(response, MAX_RESPONSE_BYTES).await.map_err(|error| error.to_string());
        Ok(Reply { status, retry_after, body: body.and_then(|body| self.text_of(&body)) })
    }

    fn text_of(&self, body: &[u8]) -> Result<String, String> {
        Meter::default().feed(body).map_err(|refusal| format!("the response is refused: {refusal}"))?;
        let text = String::from_utf8_lossy(body);
        // An agent that quotes its token must not get it mailed or stored.
        Ok(match self.token.as_ref().filter(|token| token.is_distinctive()) {
            Some(token) => token.scrub(&text),
            None => text.into_owned(),
        })
    }
}

impl Reply {
    /// `Ok(None)` if the body came whole and is not a `T`.
    pub fn json<T: DeserializeOwned>(&self) -> Result<Option<T>, String> {
        Ok(serde_json::from_str(self.body.as_ref()?).ok())
    }

    /// The body, for looking into an error whose form differs from server to server.
    pub fn loose_json(&self) -> Value {
        self.json().ok().flatten().unwrap_or_default()
    }

    pub fn is_broken_json(&self) -> bool {
        self.body.as_ref().is_ok_and(|body| body.trim_start().starts_with('{')) && self.loose_json().is_null()
    }

    /// Whether the body says that the agent ran and failed. The HTTP status then comes from its model's provider.
    pub fn has_run(&self) -> bool {
        self.loose_json()["status"] == "failed"
    }

    /// The status, with the server's own error text.
    pub fn complaint(&self) -> Unavailable {
        Unavailable {
            quote: error_text(&self.loose_json()),
            retry_after: self.retry_after.filter(|_| self.status == 429).map(|wait| wait.min(MINUTE)),
            ..Unavailable::because(format_args!("it answered {}", self.status))
        }
    }

    /// What a status other than success means.
    pub fn failure(&self) -> Failure {
        match self.status.as_u16() {
            _ if self.has_run() => Failure::MayHaveStarted(self.complaint().to_string()),
            401 | 404 | 429 | 503 => Failure::NotStarted(self.complaint()),
            408 | 500.. => Failure::MayHaveStarted(self.complaint().to_string()),
            _ => Failure::Refused(self.complaint().to_string()),
        }
    }
}

/// The message of an error body, in any of the forms that servers use.
pub fn error_text(body: &Value) -> Option<String> {
    let places = [&body["error"]["message"], &body["error"], &body["message"], &body["detail"]];
    Some(one_line(places.into_iter().find_map(Value::as_str)?).chars().take(MAX_QUOTE_CHARS).collect())
}
