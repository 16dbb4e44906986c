//! Takes new mail to the routes, and turns their answers into replies.
//!
//! `schedule` forms turns from the waiting mail, after `admit` and `audience` have let each message in. `endpoint`
//! runs a turn by `asking` its agent: `material` reads what the agent may see, and `prompt` chooses what fits.
//! `settle` records the result, and `answering` queues the reply. `supersede` withdraws drafts that newer mail has made
//! stale, and `vitals` reports how each endpoint is doing.

mod admit;
mod answering;
mod asking;
mod audience;
mod endpoint;
mod forwarder;
mod material;
mod mishaps;
mod prompt;
mod request;
mod schedule;
mod settle;
mod supersede;
mod turn;
mod vitals;
mod watch;

pub use forwarder::Forwarder;
pub use watch::watch_settings;
