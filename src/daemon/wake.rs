//! Notices that the machine has slept or its clock has been set, and feeds the service manager's watchdog.

use std::{
    io, thread,
    time::{Duration, Instant},
};

use tokio::sync::{mpsc, watch};

use crate::{
    store::{Store, Tx},
    time::Time,
};

const TICK: Duration = Duration::from_secs(5);
/// A tick that is off by more than this means a sleep or a change of the clock.
const SLACK: Duration = Duration::from_secs(3);

pub fn watch(store: Store, woke: watch::Sender<()>) -> io::Result<impl Future<Output = ()>> {
    let (ticker, mut ticks) = mpsc::channel(1);
    thread::Builder::new().name("clock".into()).spawn(move || while ticker.blocking_send(tick()).is_ok() {})?;
    let feeds_watchdog = sd_notify::watchdog_enabled().is_some();
    Ok(async move {
        while let Some(was_away) = ticks.recv().await {
            if was_away {
                woke.send_replace(());
                let _ = store.write(Tx::make_everything_due).await;
            }
            // The watchdog is fed only after the writer has answered, so a daemon whose writer hangs is restarted.
            if feeds_watchdog {
                let _ = store.write(|_| Ok(())).await;
                let _ = sd_notify::notify(&[sd_notify::NotifyState::Watchdog]);
            }
        }
    })
}

/// Sleeps for one tick, and returns whether the machine slept or its clock was set meanwhile.
fn tick() -> bool {
    let (expected, steady) = (Time::now() + TICK, Instant::now());
    sleep(TICK);
    // The steady clock stands still in a suspend and the wall clock does not; in a frozen process both run on.
    !(expected - SLACK..expected + SLACK).contains(&Time::now()) || steady.elapsed() > TICK + SLACK
}

/// Time spent suspended counts, so this ends as the machine wakes, and not up to a tick later. Tokio has no such timer.
#[cfg(target_os = "linux")]
fn sleep(duration: Duration) {
    use nix::time::{ClockId, ClockNanosleepFlags, clock_nanosleep};

    let began = Instant::now();
    if clock_nanosleep(ClockId::CLOCK_BOOTTIME, ClockNanosleepFlags::empty(), &duration.into()).is_err() {
        thread::sleep(duration.saturating_sub(began.elapsed()));
    }
}

#[cfg(not(target_os = "linux"))]
use thread::sleep;
