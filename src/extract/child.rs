//! The daemon's side of reading a PDF or Office file: starts a child process, feeds it, and judges how it ended.
//!
//! The child gets the file's length as 8 bytes and then the file on stdin, and answers with a [`FileText`] in JSON.

use std::{
    io,
    os::unix::process::ExitStatusExt,
    process::{ExitStatus, Stdio},
    time::Duration,
};

use nix::sys::signal::Signal;
use tokio::{
    io::{AsyncReadExt, AsyncWriteExt},
    process::Command,
    sync::Semaphore,
};

use super::{FileText, MAX_TEXT_BYTES, Problem};

/// The child's only argument. Change its number when the exchange changes: on macOS, a daemon that was upgraded on
/// disk starts the new binary.
pub const ARGUMENT: &str = "--extract-text-1";
/// Wall-clock time for one child. A file that is slow in itself reaches the lower limit on processor time first.
pub const DEADLINE: Duration = Duration::from_secs(20);
/// JSON doubles line breaks, quotes and backslashes. The text has no other characters that need an escape.
const MAX_ANSWER_BYTES: u64 = 2 * MAX_TEXT_BYTES as u64 + 1024;

static CHILDREN: Semaphore = Semaphore::const_new(2);

pub async fn read(file: &[u8]) -> Result<FileText, Problem> {
    let executable = crate::this_program::file().ok_or(Problem::NoReader)?;
    let _permit = CHILDREN.acquire().await.map_err(|_| Problem::Interrupted)?;
    let ended = tokio::time::timeout(DEADLINE, run(Command::new(executable), file)).await.map_err(|_| Problem::Busy)?;
    let (status, answer) = ended.map_err(|error| {
        tracing::warn!("cannot run the process that reads attachments: {error}");
        Problem::Interrupted
    })?;
    match status.signal().and_then(|signal| Signal::try_from(signal).ok()) {
        Some(Signal::SIGXCPU) => Err(Problem::TooSlow),
        // Rust aborts when an allocation fails or the stack overflows.
        Some(Signal::SIGABRT | Signal::SIGSEGV | Signal::SIGBUS) => Err(Problem::TooLarge),
        _ => serde_json::from_slice(&answer).map_err(|_| Problem::Interrupted),
    }
}

async fn run(mut command: Command, file: &[u8]) -> io::Result<(ExitStatus, Vec<u8>)> {
    command.arg0("restante").arg(ARGUMENT).env_clear().kill_on_drop(true);
    // A parser's panic message may quote the file, so it must not reach the log.
    let mut child = command.stdin(Stdio::piped()).stdout(Stdio::piped()).stderr(Stdio::null()).spawn()?;
    // `stdin` stays open until the child has ended, because the child takes its closing for our death.
    let (mut stdin, stdout) = child.stdin.take().zip(child.stdout.take()).ok_or(io::ErrorKind::BrokenPipe)?;
    stdin.write_u64(file.len() as u64).await?;
    stdin.write_all(file).await?;
    let mut answer = Vec::new();
    stdout.take(MAX_ANSWER_BYTES).read_to_end(&mut answer).await?;
    Ok((child.wait().await?, answer))
}
