//! Takes new mail to the routes, and turns their answers into replies.
//!
//! `schedule` forms turns from the waiting mail, after `admit` and `audience` have let each message in. `endpoint`
//! runs a turn: `material` reads what the agent may see, and `prompt` chooses what fits. `settle` records the result.

mod admit;
mod audience;
mod endpoint;
mod forwarder;
mod material;
mod prompt;
mod schedule;
mod settle;
mod turn;
mod watch;

pub use forwarder::Forwarder;
pub use watch::watch_instructions;
