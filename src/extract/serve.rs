//! The child's side of reading a PDF or Office file: limits itself, parses one file, answers and exits.

use std::{
    io::{self, Read, Write},
    panic::catch_unwind,
    process, thread,
    time::Duration,
};

use nix::sys::resource::{Resource, UsageWho, getrlimit, getrusage, setrlimit};

use super::{FileText, Problem, format::ZIP_MAGIC, office, output::Output, pdf};

pub const CPU_SECONDS: u64 = 10;
const MEMORY_BYTES: u64 = 256 << 20;
const WATCHER_STACK_BYTES: usize = 128 << 10;
const MEMORY_CHECK_INTERVAL: Duration = Duration::from_millis(5);

pub fn serve() -> io::Result<()> {
    let mut length = [0; 8];
    io::stdin().read_exact(&mut length)?;
    let mut file = vec![0; usize::try_from(u64::from_be_bytes(length)).map_err(io::Error::other)?];
    io::stdin().read_exact(&mut file)?;
    watch(exit_with_parent)?;
    limit_resources()?;
    let answer = catch_unwind(|| parse(file)).unwrap_or(FileText::Unreadable(Problem::Damaged));
    let mut stdout = io::stdout();
    stdout.write_all(&serde_json::to_vec(&answer)?)?;
    stdout.flush()
}

/// Parses in this process, with no limit on time or memory.
pub fn parse(file: Vec<u8>) -> FileText {
    let mut output = Output::default();
    let read = if file.starts_with(ZIP_MAGIC) { office::read } else { pdf::read };
    let outcome = read(file, &mut output);
    output.finish(outcome)
}

fn limit_resources() -> io::Result<()> {
    lower(Resource::RLIMIT_CORE, 0, 0)?;
    // The soft limit sends SIGXCPU, which tells the parent why we ended. The hard limit sends SIGKILL.
    lower(Resource::RLIMIT_CPU, CPU_SECONDS, CPU_SECONDS + 1)?;
    // No file or socket can be opened from here on.
    lower(Resource::RLIMIT_NOFILE, 0, 0)?;
    // macOS does not enforce limits on memory.
    if cfg!(target_os = "macos") {
        watch(abort_when_too_large)
    } else {
        lower(Resource::RLIMIT_DATA, MEMORY_BYTES, MEMORY_BYTES)
    }
}

fn lower(resource: Resource, soft: u64, hard: u64) -> io::Result<()> {
    let (_, ceiling) = getrlimit(resource)?;
    Ok(setrlimit(resource, ceiling.min(soft as _), ceiling.min(hard as _))?)
}

fn watch(watcher: fn()) -> io::Result<()> {
    thread::Builder::new().stack_size(WATCHER_STACK_BYTES).spawn(watcher).map(drop)
}

/// The parent holds our stdin open, so its end means that the parent is gone, even after `kill -9`.
fn exit_with_parent() {
    let _ = io::copy(&mut io::stdin(), &mut io::sink());
    process::exit(1);
}

/// For macOS, where `max_rss` is in bytes.
fn abort_when_too_large() {
    while getrusage(UsageWho::RUSAGE_SELF).is_ok_and(|usage| usage.max_rss() as u64 <= MEMORY_BYTES) {
        thread::sleep(MEMORY_CHECK_INTERVAL);
    }
    process::abort();
}
