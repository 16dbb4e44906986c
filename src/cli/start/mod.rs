//! The commands that set restante up, run the daemon, or connect an agent host. They work without a running daemon.

pub mod bridge;
pub mod connect;
pub mod dev;
pub mod doctor;
mod keys;
pub mod listen;
pub mod login;
pub mod run;
pub mod service;
