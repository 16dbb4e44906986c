//! A local-first mailbox daemon for AI agents. `docs/architecture.md` is the map.

mod agent;
mod allocator;
mod attachments;
pub mod cli;
pub mod config;
pub mod daemon;
mod e2a_format;
mod extract;
pub mod files;
mod forward;
pub mod health;
mod indexer;
mod json;
pub mod mail;
pub mod net;
mod notices;
mod outbox;
pub mod provider;
mod queue;
mod retry;
pub mod sandbox;
pub mod secrets;
mod server;
pub mod state;
pub mod store;
mod sync;
mod this_program;
pub mod time;
pub mod tools;

/// The private parsers that the harnesses in `fuzz/` call. They are not part of the API.
#[doc(hidden)]
pub mod fuzzing {
    pub use crate::{
        cli::mbox,
        extract::{FileText, MAX_TEXT_BYTES, parse as parse_document},
        provider::imap::fetched_bodies as imap_bodies,
    };
}

/// Call this first in `main`. restante starts its own program again to read PDF and Office files and to supervise
/// commands. In such a run, this function does that work and exits. Without the call, neither feature works.
pub fn serve_if_asked() {
    let outcome = match std::env::args_os().nth(1) {
        Some(argument) if argument == extract::ARGUMENT => extract::serve(),
        Some(argument) if argument == agent::SUPERVISOR_ARGUMENT => agent::supervise(),
        _ => return this_program::register(),
    };
    std::process::exit(outcome.is_err().into());
}
