//! The doors: framing and the caller's grant, and nothing else.

pub mod console;
pub mod http;
pub mod mcp;
mod metrics;
pub mod socket;
