//! A local-first mailbox daemon for AI agents. `docs/architecture.md` is the map.

mod attachments;
pub mod cli;
pub mod config;
pub mod daemon;
pub mod extract;
pub mod files;
pub mod forward;
pub mod health;
mod json;
pub mod mail;
pub mod net;
mod outbox;
mod payload;
pub mod provider;
mod queue;
mod retry;
pub mod sandbox;
pub mod secrets;
mod server;
pub mod store;
mod sync;
pub mod time;
pub mod tools;
