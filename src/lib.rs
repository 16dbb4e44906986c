//! A local-first mailbox daemon for AI agents. `docs/architecture.md` is the map.

mod agent;
mod attachments;
pub mod cli;
pub mod config;
pub mod daemon;
mod e2a_format;
pub mod extract;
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
pub mod time;
pub mod tools;
