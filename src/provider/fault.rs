//! How a request to a provider can fail, sorted by what the caller should do about it.

use std::{fmt::Display, time::Duration};

use serde_json::Value;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum FaultKind {
    /// The request never left.
    Unreachable,
    /// It may have taken effect: a time-out, a 5xx, an answer that makes no sense.
    Unclear,
    /// It had no effect, and should be repeated later.
    Throttled,
    /// Officially final, but an outage looks the same.
    Unauthorized,
    /// Likewise.
    NotFound,
    /// It waits for a person or for a quota to reset.
    Blocked,
    /// The idempotency key was used for other content.
    KeyTaken,
    /// The provider cannot keep mail until `send_at`.
    CannotSchedule,
    Refused,
}

#[derive(Clone, Debug, thiserror::Error)]
#[error("{message} [{code}]")]
pub struct Fault {
    pub kind: FaultKind,
    pub code: String,
    /// May quote mail, so only `brief` goes into logs.
    pub message: String,
    pub status: Option<u16>,
    pub retry_after: Option<Duration>,
    pub request_id: Option<String>,
    pub details: Option<Box<Value>>,
    /// The send was certainly refused and the provider would replay that, so the next try needs a new key.
    pub spends_key: bool,
}

impl Fault {
    pub fn new(kind: FaultKind, code: &str, message: impl Display) -> Fault {
        let (code, message) = (code.to_owned(), message.to_string());
        Fault {
            kind,
            code,
            message,
            status: None,
            retry_after: None,
            request_id: None,
            details: None,
            spends_key: false,
        }
    }

    pub fn malformed(cause: impl Display) -> Fault {
        Fault::new(FaultKind::Unclear, "bad_response", format!("the provider's answer cannot be read: {cause}"))
    }

    /// For codes that are not known, which are an open set.
    pub fn kind_of(status: u16) -> FaultKind {
        match status {
            401 => FaultKind::Unauthorized,
            402 => FaultKind::Blocked,
            404 => FaultKind::NotFound,
            429 => FaultKind::Throttled,
            408 => FaultKind::Unclear,
            400..=499 | 501 => FaultKind::Refused,
            _ => FaultKind::Unclear,
        }
    }

    pub fn is_transient(&self) -> bool {
        matches!(self.kind, FaultKind::Unreachable | FaultKind::Unclear | FaultKind::Throttled)
    }

    /// The cause, without any words of the provider's.
    pub fn brief(&self) -> String {
        match self.status {
            Some(status) => format!("the provider answered {status} {}", self.code),
            None => self.message.clone(),
        }
    }
}
