//! How a request to a provider can fail, sorted by what the caller should do about it.

use std::{fmt::Display, time::Duration};

use serde_json::Value;

use crate::health::Code;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum FaultKind {
    /// The request never left.
    Unreachable,
    /// The request may have taken effect: a time-out, a server error, an answer that makes no sense.
    Unclear,
    /// The request had no effect, and all requests like it should wait.
    RateLimited,
    /// The request had no effect, because its message is not ready. It may be repeated shortly.
    TooEarly,
    /// The server cannot take the send now. It is repeated, and shown to the owner if that lasts.
    Deferred,
    /// Another device has claimed the mail that this reply answers, and has not answered it yet.
    Claimed,
    /// The key was refused. An outage can look the same, so callers retry slowly.
    Unauthorized,
    /// The key may not use this mailbox or message.
    Forbidden,
    /// The mailbox or message does not exist. An outage can look the same, so callers retry for a while.
    NotFound,
    /// Sending is blocked until a person acts or a quota resets.
    Blocked,
    /// The idempotency key was used for other content, or the mail that a claim names is answered.
    KeyTaken,
    /// The provider cannot keep mail until `send_at`.
    CannotSchedule,
    /// Repeating the request would get the same refusal.
    Refused,
}

#[derive(Clone, Debug, thiserror::Error)]
#[error("{message} [{code}]")]
pub struct Fault {
    pub kind: FaultKind,
    pub code: String,
    /// The provider's own text. It may quote mail, so only `brief` goes into logs.
    pub message: String,
    /// The status code, for display only. Workers decide by `kind`.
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

    /// A request that we refuse ourselves, because the provider could not take it.
    pub(super) fn invalid(why: impl Display) -> Fault {
        Fault::new(FaultKind::Refused, "invalid_request", why)
    }

    pub fn is_transient(&self) -> bool {
        use FaultKind::*;
        matches!(self.kind, Unreachable | Unclear | RateLimited | TooEarly | Deferred)
    }

    /// The condition that describes an account or mailbox whose requests fail like this.
    pub fn condition(&self) -> Code {
        match self.kind {
            FaultKind::Unauthorized => Code::KeyRejected,
            FaultKind::NotFound | FaultKind::Forbidden => Code::MailboxNotFound,
            _ => Code::ProviderUnreachable,
        }
    }

    /// The cause without the provider's own text, so that it is safe to log.
    pub fn brief(&self) -> String {
        match self.status {
            Some(status) => format!("the provider answered {status} {}", self.code),
            None => self.message.clone(),
        }
    }
}
