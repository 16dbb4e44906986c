//! What is known about a route's agent.

use std::fmt;

use crate::config::Dialect;

/// OpenClaw's limit, which is the tightest known.
const MAX_PDF_BYTES: usize = 5 << 20;

#[derive(Clone, Debug)]
pub struct Profile {
    pub model: Option<String>,
    pub dialect: Dialect,
    pub context: ContextSize,
    /// The server says that the model has very few parameters, so it needs a simpler prompt.
    pub is_small: bool,
    /// The server lists no model at all, so it is probably waiting for one to be loaded.
    pub lacks_a_model: bool,
    /// Why a person must see each answer, unless the route says otherwise.
    pub review_by_default: Option<&'static str>,
    /// The agent recognises a repeat by its idempotency key only if the input is the same too.
    pub needs_identical_repeats: bool,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum ContextSize {
    /// A bare model whose server has told its context.
    Tokens(u32),
    /// A bare model whose server does not tell.
    Unknown,
    /// A full agent, which runs tools and manages its own context.
    Managed,
}

impl Profile {
    /// Whether such a file is a picture or a recording that the agent neither gets nor has a tool to open.
    pub fn cannot_see(&self, media_type: &str) -> bool {
        let is_media = ["image/", "audio/", "video/"].iter().any(|kind| media_type.starts_with(kind));
        is_media && self.context != ContextSize::Managed && !self.takes(media_type, 0)
    }

    /// Whether the agent takes such a file whole, besides any text that we extract from it.
    pub fn takes(&self, media_type: &str, size: usize) -> bool {
        match media_type {
            "image/jpeg" | "image/png" | "image/gif" | "image/webp" => self.dialect != Dialect::Text,
            "application/pdf" => matches!(self.dialect, Dialect::Openai | Dialect::Openclaw) && size <= MAX_PDF_BYTES,
            _ => false,
        }
    }
}

impl fmt::Display for Profile {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        f.write_str("it is listening")?;
        if let Some(model) = &self.model {
            write!(f, "; the model is {model}")?;
        }
        match self.context {
            _ if self.lacks_a_model => f.write_str("; it lists no model"),
            ContextSize::Tokens(tokens) => write!(f, "; its context is {tokens} tokens"),
            ContextSize::Unknown | ContextSize::Managed => Ok(()),
        }
    }
}
