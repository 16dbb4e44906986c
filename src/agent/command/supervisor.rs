//! The process between the daemon and an agent's program. It outlives a daemon that is killed, and then ends the
//! program.

use std::{
    fs::{self, DirBuilder, File},
    io::{self, BufRead, Write},
    os::unix::{fs::DirBuilderExt, process::ExitStatusExt},
    process::{ExitStatus, Stdio},
    time::Duration,
};

use nix::{
    sys::signal::{Signal, killpg},
    unistd::Pid,
};
use serde::Serialize;
use tokio::{
    io::{AsyncRead, AsyncReadExt, AsyncWriteExt},
    process::{Child, Command},
    signal::unix::{SignalKind, signal},
    sync::{Notify, mpsc},
    time::{sleep, timeout},
};
use tokio_util::sync::CancellationToken;

use super::protocol::{End, Ran, Run, Setup};

/// How long a program may take to end by itself, once it has been asked to.
const GRACE: Duration = Duration::from_secs(1);
const LOCK_RETRY: Duration = Duration::from_millis(20);
const KEPT_ERROR_BYTES: usize = 4096;

type Orders = mpsc::UnboundedReceiver<String>;

/// The supervisor's `main`.
pub fn supervise() -> io::Result<()> {
    let (sender, orders) = mpsc::unbounded_channel();
    std::thread::spawn(move || io::stdin().lock().lines().map_while(Result::ok).try_for_each(|line| sender.send(line)));
    tokio::runtime::Builder::new_current_thread().enable_all().build()?.block_on(serve(orders))
}

async fn serve(mut orders: Orders) -> io::Result<()> {
    // A service manager sends this to all our processes. The supervisor must stay until it has cleaned up.
    let _ignored = signal(SignalKind::terminate())?;
    orphans::adopt();
    let Some(setup) = orders.recv().await else { return Ok(()) };
    let setup: Setup = serde_json::from_str(&setup)?;
    let prepared = tokio::select! {
        prepared = prepare(&setup) => prepared,
        None = orders.recv() => return Ok(()),
    };
    let mut served = answer(prepared.as_ref().map(drop));
    while served.is_ok()
        && let Some(order) = orders.recv().await
    {
        served = answer(run(serde_json::from_str(&order)?, &mut orders).await.as_ref());
    }
    // The lock in `prepared` is released only after this.
    fs::remove_dir_all(&setup.workspace).and(served)
}

fn answer(result: Result<impl Serialize, &io::Error>) -> io::Result<()> {
    let mut stdout = io::stdout().lock();
    serde_json::to_writer(&mut stdout, &result.map_err(ToString::to_string))?;
    writeln!(stdout)
}

/// Returns the lock.
async fn prepare(Setup { lock, is_shared, workspace }: &Setup) -> io::Result<File> {
    let lock = File::create(lock)?;
    while let Err(error) = if *is_shared { lock.try_lock_shared() } else { lock.try_lock() } {
        match error {
            fs::TryLockError::WouldBlock => sleep(LOCK_RETRY).await,
            fs::TryLockError::Error(error) => return Err(error),
        }
    }
    // A power cut may have left one behind.
    let _ = fs::remove_dir_all(workspace);
    DirBuilder::new().mode(0o700).create(workspace).map(|()| lock)
}

/// Nothing that the program started is still running when this returns.
async fn run(order: Run, orders: &mut Orders) -> io::Result<Ran> {
    let mut command = Command::new(&order.program);
    command.args(&order.arguments).current_dir(&order.directory).envs(order.variables).process_group(0);
    let mut child = command.stdin(Stdio::piped()).stdout(Stdio::piped()).stderr(Stdio::piped()).spawn()?;
    let group = Pid::from_raw(child.id().expect("it has not been waited for").cast_signed());
    let ((mut stdin, stdout), stderr) =
        child.stdin.take().zip(child.stdout.take()).zip(child.stderr.take()).expect("all three are piped");
    // The program need not read its input.
    tokio::spawn(async move { stdin.write_all(order.input.as_bytes()).await });
    let (mut output, mut errors) = (Vec::new(), Vec::new());
    let mut stdout = stdout.take(order.max_output_bytes as u64 + 1);

    let (too_much, ended) = (Notify::new(), CancellationToken::new());
    let read_output = async {
        if stdout.read_to_end(&mut output).await.is_ok_and(|bytes| bytes > order.max_output_bytes) {
            too_much.notify_one();
        }
    };
    let read = ended.run_until_cancelled(async { tokio::join!(read_output, keep_the_end(stderr, &mut errors)) });
    let wait = async {
        let end = tokio::select! {
            status = child.wait() => status.map_or(End::Signalled(0), end_of),
            () = too_much.notified() => End::TooMuchOutput,
            () = sleep(order.deadline) => End::TimedOut,
            // The daemon has left, and reads no answer.
            None = orders.recv() => End::TimedOut,
        };
        end_all(&mut child, group).await;
        // A process that could not be ended may hold the pipes for ever.
        let ended = ended.clone();
        tokio::spawn(async move {
            sleep(GRACE).await;
            ended.cancel()
        });
        end
    };
    let (end, _) = tokio::join!(wait, read);
    let text = |bytes: &[u8]| String::from_utf8_lossy(bytes).into_owned();
    Ok(match output.len() <= order.max_output_bytes {
        true => Ran { end, output: text(&output), errors: text(&errors) },
        false => Ran { end: End::TooMuchOutput, output: String::new(), errors: text(&errors) },
    })
}

fn end_of(status: ExitStatus) -> End {
    status.code().map_or(End::Signalled(status.signal().unwrap_or_default()), End::Exited)
}

async fn keep_the_end(mut pipe: impl AsyncRead + Unpin, kept: &mut Vec<u8>) {
    while pipe.read_buf(kept).await.is_ok_and(|read| read > 0) {
        kept.drain(..kept.len().saturating_sub(KEPT_ERROR_BYTES));
        kept.reserve(KEPT_ERROR_BYTES);
    }
}

/// Asks the program's process group to end, and then kills all that is left.
async fn end_all(child: &mut Child, group: Pid) {
    let _ = killpg(group, Signal::SIGTERM);
    let _ = timeout(GRACE, child.wait()).await;
    let _ = killpg(group, Signal::SIGKILL);
    let _ = child.kill().await;
    orphans::kill_all();
}

/// On Linux, processes that left the program's group come to the supervisor when their parent ends.
#[cfg(target_os = "linux")]
mod orphans {
    use nix::{
        sys::{prctl, signal, wait},
        unistd::Pid,
    };

    pub fn adopt() {
        let _ = prctl::set_child_subreaper(true);
    }

    pub fn kill_all() {
        let children =
            || std::fs::read_to_string(format!("/proc/self/task/{}/children", Pid::this())).unwrap_or_default();
        while let Some(child) = children().split_whitespace().find_map(|pid| pid.parse().ok()).map(Pid::from_raw) {
            if signal::kill(child, signal::SIGKILL).and_then(|()| wait::waitpid(child, None)).is_err() {
                return;
            }
        }
    }
}

#[cfg(not(target_os = "linux"))]
mod orphans {
    pub fn adopt() {}

    pub fn kill_all() {}
}
