//! The commands with which the owner watches and controls the daemon.

pub mod backup;
pub mod console;
pub mod decide;
pub mod report;
pub mod routes;
pub mod status;
pub mod why;
