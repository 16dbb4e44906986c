//! What every group of commands uses: the daemon's client, printing, prompts and exit codes.

pub mod ask;
pub mod client;
pub mod exit;
pub mod print;
pub mod report;
mod table;
pub mod when;
