//! An agent that is a program on this machine.
//!
//! `format` knows how each kind of program is called and read. `supervisor` is the process that runs it and ends it,
//! and `link` is the daemon's side of that. `workspace` is the folder through which files pass.

mod claude_code;
mod codex;
mod format;
mod link;
mod program;
mod protocol;
mod session;
mod startable;
mod supervisor;
mod text;
mod workspace;

pub use codex::lacks_git_repository;
pub use program::Program;
pub use protocol::ARGUMENT as SUPERVISOR_ARGUMENT;
pub use startable::check_startable;
pub use supervisor::supervise;
