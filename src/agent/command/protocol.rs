//! What the daemon and a supervisor say to each other, as one line of JSON for each message.
//!
//! The daemon sends one `Setup`, and then any number of `Run`. When it closes the pipe, or dies, the supervisor ends
//! what is running, removes the workspace and exits.

use std::{path::PathBuf, time::Duration};

use serde::{Deserialize, Serialize};

/// The supervisor's only argument. Change its number when these messages change: on macOS, a daemon that was upgraded
/// on disk starts the new binary.
pub const ARGUMENT: &str = "--supervise-1";

/// It is answered with `Result<(), String>`, once the lock is held and the workspace is new and empty.
#[derive(Serialize, Deserialize)]
pub struct Setup {
    /// The lock file for the program's directory. An earlier supervisor holds it until its program has ended.
    pub lock: PathBuf,
    /// Other turns may run in the directory at the same time.
    pub is_shared: bool,
    pub workspace: PathBuf,
}

/// It is answered with `Result<Ran, String>`. The error says why the program could not be started.
#[derive(Serialize, Deserialize)]
pub struct Run {
    pub program: PathBuf,
    pub arguments: Vec<String>,
    pub directory: PathBuf,
    pub variables: Vec<(String, String)>,
    pub input: String,
    pub deadline: Duration,
    /// A program that prints more is stopped.
    pub max_output_bytes: usize,
}

#[derive(Debug, Serialize, Deserialize)]
pub struct Ran {
    pub end: End,
    pub output: String,
    /// The end of its error output.
    pub errors: String,
}

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub enum End {
    Exited(i32),
    Signalled(i32),
    TimedOut,
    TooMuchOutput,
}
