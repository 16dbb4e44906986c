//! How an attempt at an agent or a webhook can end.

use std::{fmt, sync::Arc, time::Duration};

use parking_lot::Mutex;

use crate::mail;

/// Identifies a request, so that an endpoint can recognise a repeat.
#[derive(Clone, Debug, Default)]
pub struct RequestId {
    /// The same for every attempt at one turn.
    pub idempotency_key: String,
    /// From 1.
    pub attempt: u32,
}

/// What an agent wrote last. It has not been checked for being fit to mail.
#[derive(Debug, Default, PartialEq)]
pub struct Output {
    pub text: String,
    pub usage: Option<Usage>,
    /// To be attached to the reply.
    pub files: Vec<mail::File>,
    /// The files that the agent left and that cannot be attached, each with the reason.
    pub dropped_files: Vec<String>,
    /// What the agent tried and was not permitted to do.
    pub denials: Vec<String>,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, serde::Serialize, serde::Deserialize)]
#[serde(default)]
pub struct Usage {
    pub input_tokens: u32,
    pub output_tokens: u32,
    pub total_tokens: u32,
}

/// Adds up the tokens that an agent reports during one turn, whether or not it gives an answer.
#[derive(Clone, Debug, Default)]
pub struct TokenCount(Arc<Mutex<Option<(u32, u32)>>>);

impl TokenCount {
    pub(super) fn add(&self, usage: Option<Usage>) {
        let Some(usage) = usage else { return };
        let mut total = self.0.lock();
        let (input, output) = total.unwrap_or_default();
        *total = Some((input.saturating_add(usage.input_tokens), output.saturating_add(usage.output_tokens)));
    }

    /// Input and output. `None` if the agent reported nothing.
    pub fn total(&self) -> Option<(u32, u32)> {
        *self.0.lock()
    }
}

#[derive(Debug, PartialEq)]
pub enum Failure {
    /// The agent cannot have acted, so the request may be repeated for as long as it takes.
    NotStarted(Unavailable),
    MayHaveStarted(String),
    /// The same request would be refused again.
    Refused(String),
    Overflow(Overflow),
    /// The answer stopped before its end.
    CutOff,
}

/// The conversation did not fit the model's context.
#[derive(Debug, PartialEq)]
pub enum Overflow {
    /// `fits` is the share of the conversation that would have fitted, if the server's figures tell.
    TooLong { fits: Option<f64>, cause: String },
    /// Another request may have been using the context at the same time.
    Shared { cause: String },
    /// The conversation fitted, and left too little room for the answer.
    NoRoomToAnswer,
}

/// Why an endpoint cannot take mail now.
#[derive(Debug, Default, PartialEq)]
pub struct Unavailable {
    pub cause: String,
    /// The endpoint's own error text. It may quote mail, so it is not logged.
    pub quote: Option<String>,
    pub retry_after: Option<Duration>,
    /// The route's settings are at fault, and not the endpoint.
    pub is_misconfigured: bool,
}

impl Unavailable {
    pub fn because(cause: impl fmt::Display) -> Unavailable {
        Unavailable { cause: format!("{cause:#}"), ..Unavailable::default() }
    }

    pub fn misconfigured(cause: impl fmt::Display) -> Unavailable {
        Unavailable { is_misconfigured: true, ..Unavailable::because(cause) }
    }
}

impl fmt::Display for Unavailable {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        match &self.quote {
            Some(quote) => write!(f, "{}: {quote}", self.cause),
            None => f.write_str(&self.cause),
        }
    }
}

impl From<Unavailable> for Failure {
    fn from(cause: Unavailable) -> Failure {
        Failure::NotStarted(cause)
    }
}
