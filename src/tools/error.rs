//! The error that MCP, the CLI and the console show: a code to branch on, whether to try again, and what to do.

use std::fmt::Display;

use serde::{Deserialize, Serialize};
use serde_json::Value;
use serde_with::skip_serializing_none;

use crate::{
    config::Vendor,
    mail::{plain::one_line, query::QueryError},
    provider::Fault,
    store::{AmbiguousId, TooSlow},
};

const MAX_MESSAGE_CHARS: usize = 500;

#[skip_serializing_none]
#[derive(Clone, Debug, Default, Serialize, Deserialize, thiserror::Error)]
#[error("{message}")]
pub struct ToolError {
    pub code: String,
    pub message: String,
    pub retryable: bool,
    pub remedy: String,
    /// What the provider said, if the error is its own.
    #[serde(flatten)]
    pub upstream: Box<Upstream>,
}

#[skip_serializing_none]
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct Upstream {
    /// The provider that answered with this error.
    pub provider: Option<String>,
    pub status: Option<u16>,
    pub request_id: Option<String>,
    pub retry_after_seconds: Option<u64>,
    pub details: Option<Value>,
}

impl ToolError {
    pub const UNKNOWN_TOOL: &str = "unknown_tool";

    pub fn new(code: &str, message: impl Display) -> ToolError {
        let message = one_line(&format!("{message:#}")).chars().take(MAX_MESSAGE_CHARS).collect();
        ToolError { code: code.to_owned(), message, remedy: remedy_for(code).to_owned(), ..ToolError::default() }
    }

    pub fn from_provider(vendor: Vendor, fault: &Fault) -> ToolError {
        let mut error = ToolError::from(fault);
        error.upstream.provider = fault.status.map(|_| vendor.to_string());
        error
    }

    /// The error as one line, in the form that hosts know from e2a's MCP server.
    pub fn text(&self) -> String {
        let ToolError { code, message, remedy, .. } = self;
        let source = self.upstream.provider.as_deref().unwrap_or("restante");
        format!("{source} error [{code}]{}: {message}. {remedy}", if self.retryable { " (retryable)" } else { "" })
    }

    pub fn invalid(message: impl Display) -> ToolError {
        ToolError::new("invalid_request", message)
    }

    pub fn not_found(what: &str, id: &str) -> ToolError {
        ToolError::new("not_found", format!("there is no {what} {id:.100?}"))
    }

    pub fn unknown_tool(name: &str) -> ToolError {
        ToolError::new(Self::UNKNOWN_TOOL, format!("there is no tool {name:.100?}"))
    }

    pub fn in_trash() -> ToolError {
        ToolError::new("not_found", "that message is in the trash").remedy("Restore it first.")
    }

    pub fn remedy(self, remedy: impl Into<String>) -> ToolError {
        ToolError { remedy: remedy.into(), ..self }
    }

    pub fn retryable(self) -> ToolError {
        ToolError { retryable: true, ..self }
    }
}

/// What to do about an error code, whether it is ours or a provider's.
pub fn remedy_for(code: &str) -> &'static str {
    match code {
        "invalid_request" | "invalid_filter" | "invalid_recipient" | "invalid_attachment" => "Correct the arguments.",
        "invalid_cursor" => "Start again without a cursor.",
        "not_found" => "Check the id; a listing or a search shows those that exist.",
        "unknown_tool" => "List the tools to see those that exist.",
        "unauthorized" => "Run `restante login` with a key that works.",
        "limit_exceeded" => "Raise the plan's limit or wait for it to reset. Parked mail then goes out by itself.",
        "domain_not_verified" => "Verify the domain at the provider. Parked mail then goes out by itself.",
        "external_sending_not_enabled" => {
            "Request sending access at the provider. Parked mail then goes out by itself."
        }
        "sending_paused" | "account_read_only" => {
            "See the provider's dashboard. Parked mail goes out once that is lifted."
        }
        "recipient_suppressed" => "Leave that recipient out, or lift the suppression at the provider.",
        "idempotency_key_reuse" => "Use a new idempotency key for new content.",
        "unknown_outcome" => "Ask the recipient. `restante approve` sends it again, and `restante reject` drops it.",
        "failed" | "refused" | "bounced" | "rejected_at_provider" => {
            "Check the address. `restante approve` sends it again, and `restante reject` dismisses it."
        }
        "internal_error" => "Run `restante doctor`.",
        _ => "See the message; `restante status` shows the state of the link.",
    }
}

impl From<&Fault> for ToolError {
    fn from(fault: &Fault) -> ToolError {
        let upstream = Box::new(Upstream {
            provider: None,
            status: Some(fault.status.unwrap_or(0)),
            request_id: fault.request_id.clone(),
            retry_after_seconds: fault.retry_after.map(|wait| wait.as_secs()),
            details: fault.details.as_deref().filter(|details| details.to_string().len() <= 2000).cloned(),
        });
        ToolError { retryable: fault.is_transient(), upstream, ..ToolError::new(&fault.code, &fault.message) }
    }
}

impl From<anyhow::Error> for ToolError {
    fn from(error: anyhow::Error) -> ToolError {
        if let Some(fault) = error.downcast_ref::<Fault>() {
            return fault.into();
        }
        if error.is::<AmbiguousId>() {
            return ToolError::new("ambiguous_id", error).remedy("Give more of the id.");
        }
        if error.is::<QueryError>() || error.is::<TooSlow>() {
            return ToolError::invalid(error);
        }
        error.downcast().unwrap_or_else(|error| ToolError::new("internal_error", error).retryable())
    }
}
