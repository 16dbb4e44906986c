//! Runs a program that prints a secret.

use std::{process::Stdio, time::Duration};

use anyhow::{Context, Result, ensure};
use tokio::time::timeout;

/// Long enough for a person to unlock a password manager.
const DEADLINE: Duration = Duration::from_mins(1);

/// Password managers print notes below the secret. The program's error output is never shown, since it may hold one.
pub async fn first_line(command: std::process::Command) -> Result<String> {
    let mut command = tokio::process::Command::from(command);
    let running = command.stdin(Stdio::null()).kill_on_drop(true).output();
    let output =
        timeout(DEADLINE, running).await.context("it did not end within a minute")?.context("it cannot be started")?;
    ensure!(output.status.success(), "it ended with {}; run it by hand to see why", output.status);
    Ok(String::from_utf8(output.stdout)?.lines().next().unwrap_or_default().to_owned())
}
