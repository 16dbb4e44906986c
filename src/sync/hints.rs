//! Keeps a mailbox's feed of hints open, and passes each hint to the fetcher.

use std::{collections::HashMap, sync::Arc, time::Duration};

use futures_util::StreamExt;
use parking_lot::Mutex;
use tokio::time::{Instant, sleep};

use super::{
    context::{SyncedMailbox, retry_delay},
    fetcher::Fetcher,
};
use crate::{
    health::Code,
    mail::Address,
    provider::{Closed, Fault, FaultKind, Hint, Hints},
};

/// A connection that lasts less than this counts as a failure, so that a flapping one is backed off.
const STEADY: Duration = Duration::from_secs(3);
/// Fewer failures in a row than this are not worth a condition.
const TOLERATED_FAILURES: u32 = 2;

/// Mailboxes whose socket is not to be opened again, and why. This outlives a reconnect of the account.
pub type GivenUp = Arc<Mutex<HashMap<Address, Closed>>>;

pub async fn run(mailbox: Arc<SyncedMailbox>, fetcher: Arc<Fetcher>, given_up: GivenUp) {
    let (health, name) = (&mailbox.syncer.health, mailbox.address.as_str());
    let mut failures = 0;
    loop {
        if let Some(closed) = given_up.lock().get(&mailbox.address) {
            health.raise(Code::SocketReplaced, name, format_args!("{closed}; going on by polling"));
            return mailbox.feed_changed.notify_one();
        }
        let fault = match mailbox.inbox.clone().watch().await {
            Ok(None) => return mailbox.feed_changed.notify_one(),
            Ok(Some(feed)) => {
                let opened = Instant::now();
                let closed = relay(&mailbox, &fetcher, feed).await;
                if !matches!(closed, Closed::Lost(_)) {
                    given_up.lock().insert(mailbox.address.clone(), closed);
                    continue;
                }
                tracing::info!(mailbox = name, "{closed}");
                failures = if opened.elapsed() > STEADY { 0 } else { failures };
                Fault::new(FaultKind::Unreachable, "connection_error", closed)
            }
            Err(fault) => {
                if failures == 0 {
                    mailbox.feed_changed.notify_one();
                }
                fault
            }
        };
        failures += 1;
        let code = fault.condition();
        if failures > TOLERATED_FAILURES || code != Code::ProviderUnreachable {
            health.raise(Code::SocketDown, name, fault.brief());
        }
        tokio::select! {
            () = sleep(retry_delay(failures, code).max(fault.retry_after.unwrap_or_default())) => {}
            () = mailbox.back_online.notified() => {}
        }
    }
}

async fn relay(mailbox: &SyncedMailbox, fetcher: &Fetcher, mut feed: Hints) -> Closed {
    let (health, name) = (&mailbox.syncer.health, mailbox.address.as_str());
    tracing::info!(mailbox = name, "new mail is announced live");
    health.clear(Code::SocketDown, name);
    mailbox.syncer.directory.update_reach(&mailbox.address, |reach| reach.hints = true);
    mailbox.feed_changed.notify_one();
    let closed = loop {
        match feed.next().await {
            Some(Ok(Hint::Arrived(summary))) => fetcher.hint(mailbox.id, *summary),
            Some(Ok(Hint::NewMail)) => mailbox.catch_up.notify_one(),
            Some(Ok(Hint::Changed)) => mailbox.poll_soon.notify_one(),
            Some(Err(closed)) => break closed,
            None => break Closed::Lost("the feed ended".into()),
        }
    };
    mailbox.syncer.directory.update_reach(&mailbox.address, |reach| reach.hints = false);
    mailbox.feed_changed.notify_one();
    closed
}
