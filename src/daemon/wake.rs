//! Notices that the machine has slept or its clock has been set, and feeds the service manager's watchdog.

use std::time::{Duration, Instant};

use tokio::sync::watch;

use crate::{
    store::{Store, Tx},
    time::Time,
};

const TICK: Duration = Duration::from_secs(5);
/// A tick that is off by more than this was not just late.
const SLACK: Duration = Duration::from_secs(3);

pub async fn watch(store: Store, woke: watch::Sender<()>) {
    let feeds_watchdog = sd_notify::watchdog_enabled().is_some();
    loop {
        let (wall, steady) = (Time::now(), Instant::now());
        tokio::time::sleep(TICK).await;
        // The steady clock stands still in a suspend and the wall clock does not; in a frozen process both run on.
        let expected = wall + TICK;
        let jumped = !(expected - SLACK..expected + SLACK).contains(&Time::now());
        if jumped || steady.elapsed() > TICK + SLACK {
            woke.send_replace(());
            let _ = store.write(Tx::make_everything_due).await;
        }
        // Through the writer, so that a daemon that can no longer store anything is restarted.
        if feeds_watchdog {
            let _ = store.write(|_| Ok(())).await;
            let _ = sd_notify::notify(&[sd_notify::NotifyState::Watchdog]);
        }
    }
}
