//! Exit codes, which are those of e2a's CLI.

use std::{fmt::Display, process::ExitCode};

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Exit {
    Success = 0,
    Transient = 1,
    Usage = 2,
    HeldForReview = 3,
    BadKey = 4,
    Permanent = 5,
    TimedOut = 6,
    SendFailed = 7,
    Warnings = 8,
    Broken = 9,
    ReadOnlyAccount = 10,
}

impl From<Exit> for ExitCode {
    fn from(exit: Exit) -> ExitCode {
        (exit as u8).into()
    }
}

/// An error message together with the exit code that it causes.
#[derive(Debug, thiserror::Error)]
#[error("{1}")]
pub struct Stop(pub Exit, pub String);

pub fn usage(message: impl Display) -> anyhow::Error {
    Stop(Exit::Usage, format!("{message:#}")).into()
}
