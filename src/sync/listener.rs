//! Holds a mailbox's socket open, and passes on its hints.

use std::{collections::HashSet, sync::Arc, time::Duration};

use futures_util::StreamExt;
use parking_lot::Mutex;
use tokio::time::{Instant, sleep};

use super::{Mirror, condition_of, fetcher::Fetcher, retry_delay};
use crate::{
    health::Code,
    mail::Address,
    provider::{Closed, Feed},
};

/// A connection that lasts less than this counts as a failure, so that a flapping one is backed off.
const STEADY: Duration = Duration::from_secs(3);
/// Fewer failures in a row than this are not worth a condition.
const HICCUPS: u32 = 2;

pub type Yielded = Arc<Mutex<HashSet<Address>>>;

pub async fn run(mirror: Arc<Mirror>, fetcher: Arc<Fetcher>, yielded: Yielded) {
    let (health, name) = (&mirror.syncer.health, mirror.address.as_str());
    let mut failures = 0;
    while !yielded.lock().contains(&mirror.address) {
        let (cause, slowly, at_least) = match mirror.session.provider.listen(&mirror.address).await {
            Ok(None) => return mirror.link_changed.notify_one(),
            Ok(Some(feed)) => {
                let opened = Instant::now();
                match relay(&mirror, &fetcher, feed).await {
                    Closed::Replaced => {
                        yielded.lock().insert(mirror.address.clone());
                        break;
                    }
                    dismissed @ Closed::Dismissed(_) => {
                        return health.raise(
                            Code::SocketReplaced,
                            name,
                            format_args!("{dismissed}; going on by polling"),
                        );
                    }
                    lost @ Closed::Lost(_) => {
                        tracing::info!(mailbox = name, "{lost}");
                        failures = if opened.elapsed() > STEADY { 0 } else { failures };
                        (lost.to_string(), false, None)
                    }
                }
            }
            Err(fault) => {
                if failures == 0 {
                    mirror.link_changed.notify_one();
                }
                (fault.brief(), condition_of(&fault) != Code::ProviderUnreachable, fault.retry_after)
            }
        };
        failures += 1;
        if failures > HICCUPS || slowly {
            health.raise(Code::SocketDown, name, cause);
        }
        tokio::select! {
            () = sleep(retry_delay(failures, slowly).max(at_least.unwrap_or_default())) => {}
            () = mirror.revived.notified() => {}
        }
    }
    health.raise(Code::SocketReplaced, name, format_args!("{}; going on by polling", Closed::Replaced));
    mirror.link_changed.notify_one();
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
