//! Holds a mailbox's socket open, and passes on its hints.

use std::{collections::HashMap, sync::Arc, time::Duration};

use futures_util::StreamExt;
use parking_lot::Mutex;
use tokio::time::{Instant, sleep};

use super::{Mirror, condition_of, fetcher::Fetcher, retry_delay};
use crate::{
    health::Code,
    mail::Address,
    provider::{Closed, Fault, FaultKind, Feed},
};

/// A connection that lasts less than this counts as a failure, so that a flapping one is backed off.
const STEADY: Duration = Duration::from_secs(3);
/// Fewer failures in a row than this are not worth a condition.
const HICCUPS: u32 = 2;

/// Mailboxes whose socket is not to be opened again, and why. This outlives a reconnect of the account.
pub type Yielded = Arc<Mutex<HashMap<Address, Closed>>>;

pub async fn run(mirror: Arc<Mirror>, fetcher: Arc<Fetcher>, yielded: Yielded) {
    let (health, name) = (&mirror.syncer.health, mirror.address.as_str());
    let mut failures = 0;
    loop {
        if let Some(closed) = yielded.lock().get(&mirror.address) {
            health.raise(Code::SocketReplaced, name, format_args!("{closed}; going on by polling"));
            return mirror.link_changed.notify_one();
        }
        let fault = match mirror.session.provider.listen(&mirror.address).await {
            Ok(None) => return mirror.link_changed.notify_one(),
            Ok(Some(feed)) => {
                let opened = Instant::now();
                let closed = relay(&mirror, &fetcher, feed).await;
                if !matches!(closed, Closed::Lost(_)) {
                    yielded.lock().insert(mirror.address.clone(), closed);
                    continue;
                }
                tracing::info!(mailbox = name, "{closed}");
                failures = if opened.elapsed() > STEADY { 0 } else { failures };
                Fault::new(FaultKind::Unreachable, "connection_error", closed)
            }
            Err(fault) => {
                if failures == 0 {
                    mirror.link_changed.notify_one();
                }
                fault
            }
        };
        failures += 1;
        let code = condition_of(&fault);
        if failures > HICCUPS || code != Code::ProviderUnreachable {
            health.raise(Code::SocketDown, name, fault.brief());
        }
        tokio::select! {
            () = sleep(retry_delay(failures, code).max(fault.retry_after.unwrap_or_default())) => {}
            () = mirror.revived.notified() => {}
        }
    }
}

async fn relay(mirror: &Mirror, fetcher: &Fetcher, mut feed: Feed) -> Closed {
    let (health, name) = (&mirror.syncer.health, mirror.address.as_str());
    tracing::info!(mailbox = name, "socket is open");
    health.clear(Code::SocketDown, name);
    health.set_socket(name, true);
    mirror.link_changed.notify_one();
    let closed = loop {
        match feed.next().await {
            Some(Ok(summary)) => fetcher.hint(mirror.id, summary),
            Some(Err(closed)) => break closed,
            None => break Closed::Lost("the feed ended".into()),
        }
    };
    health.set_socket(name, false);
    mirror.link_changed.notify_one();
    closed
}
