//! Errors, in e2a's JSON format.

use axum::Json;
use axum::http::{StatusCode, header::RETRY_AFTER};
use axum::response::{IntoResponse, Response};
use serde::Serialize;

pub const REQUEST_ID: &str = "x-request-id";

pub type Result<T, E = Error> = std::result::Result<T, E>;

#[derive(Debug, Serialize)]
pub struct Error {
    #[serde(skip)]
    status: u16,
    code: String,
    message: String,
    #[serde(skip_serializing_if = "Option::is_none")]
    details: Option<Details>,
    request_id: String,
}

#[derive(Debug, Serialize)]
#[serde(rename_all = "snake_case")]
enum Details {
    Fields(Vec<Field>),
    RetryAfterSeconds(u64),
}

#[derive(Debug, Serialize)]
struct Field {
    location: String,
    message: String,
}

impl Error {
    pub fn new(status: u16, code: &str, message: impl Into<String>) -> Self {
        Self { status, code: code.into(), message: message.into(), details: None, request_id: request_id() }
    }

    pub fn not_found(what: &str) -> Self {
        Self::new(404, "not_found", format!("{what} not found"))
    }

    pub fn internal(status: u16) -> Self {
        Self::new(status, "internal_error", "a fault injected by the sandbox")
    }

    /// The request does not fit the schema.
    pub fn schema(location: &str, problem: impl Into<String>) -> Self {
        Self::new(422, "invalid_request", "validation failed").at(location, problem.into())
    }

    /// The request fits the schema but breaks a rule.
    pub fn invalid(problem: &str) -> Self {
        Self::new(400, "invalid_request", problem).at("", problem.into())
    }

    pub fn rate_limited(seconds: u64) -> Self {
        let details = Some(Details::RetryAfterSeconds(seconds));
        Self { details, ..Self::new(429, "rate_limited", "rate limit exceeded") }
    }

    fn at(self, location: &str, message: String) -> Self {
        Self { details: Some(Details::Fields(vec![Field { location: location.into(), message }])), ..self }
    }
}

impl IntoResponse for Error {
    fn into_response(self) -> Response {
        let status = StatusCode::from_u16(self.status).unwrap_or(StatusCode::INTERNAL_SERVER_ERROR);
        let retry_after = match self.details {
            Some(Details::RetryAfterSeconds(seconds)) => Some([(RETRY_AFTER, seconds)]),
            _ => None,
        };
        let body = Json(serde_json::json!({ "error": self }));
        (status, retry_after, [(REQUEST_ID, self.request_id)], body).into_response()
    }
}

pub fn request_id() -> String {
    format!("req_{:024x}", fastrand::u128(..1 << 96))
}

/// Refuses with `error` unless `condition` holds.
pub fn require(condition: bool, error: impl FnOnce() -> Error) -> Result<()> {
    if condition { Ok(()) } else { Err(error()) }
}
