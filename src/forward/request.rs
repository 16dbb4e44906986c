//! What requests to agents and to webhooks share: a deadline, and what a failure to build one means.

use std::{io, time::Duration};

use tokio::time::timeout;

use super::turn::Turn;
use crate::agent::{Failure, Unavailable};

/// A command's supervisor keeps the deadline itself, and has this long to report the program's error output.
const COMMAND_GRACE: Duration = Duration::from_secs(10);

pub async fn within_deadline<T>(turn: &Turn, request: impl Future<Output = Result<T, Failure>>) -> Result<T, Failure> {
    let deadline = turn.route.deadline();
    let grace = if turn.route.runs_a_command() { COMMAND_GRACE } else { Duration::ZERO };
    let late = |_| Err(Failure::MayHaveStarted(format!("no answer within {deadline:?}")));
    timeout(deadline + grace, request).await.unwrap_or_else(late)
}

pub fn cannot_build(error: anyhow::Error) -> Failure {
    // A full disk is no fault of the message's, and must not use up its attempts.
    match error.downcast_ref::<io::Error>().is_some_and(|error| error.kind() != io::ErrorKind::Other) {
        true => Unavailable::because(error).into(),
        false => Failure::MayHaveStarted(format!("cannot build the request: {error:#}")),
    }
}
