//! Asks a mailbox's inbox for changes and stores them: new mail on a schedule, and history whenever nothing is due.

use std::{future::pending, sync::Arc, time::Duration};

use anyhow::Result;
use tokio::{
    sync::watch,
    time::{Instant, sleep_until, timeout},
};

use super::{
    context::{SyncedMailbox, retry_delay},
    fetcher::{Fetcher, TINY_BYTES},
};
use crate::{
    health::Code,
    mail::listing::{Changes, Checkpoint},
    provider::{Depth, Fault, FaultKind, Link, Scan},
    retry::backoff,
    store::{ParsedPage, Tx},
    time::{MINUTE, Time},
};

const POLL: Duration = MINUTE;
/// The least time between polls for changes that hints announce. Our own changes are announced too.
const POLL_FOR_CHANGES: Duration = Duration::from_secs(1);
/// Every so many polls, one is thorough and is followed by a background scan.
const POLLS_PER_SWEEP: u32 = 3;
/// No mail is missed between a listing and the hints if the feed opens first, so the first listing waits for it.
const FEED_HEAD_START: Duration = Duration::from_secs(1);
/// The provider may fail a background scan this often in a row before health reports it.
const TOLERATED_FAILURES: u32 = 3;

/// Why the lister looks for new mail.
#[derive(Clone, Copy, PartialEq)]
enum Trigger {
    /// A hint may have been lost.
    CatchUp,
    Timer,
    /// A start, a reconnect or a failure. This also ends every backoff in the queues.
    Connected,
}

struct Lister {
    mailbox: Arc<SyncedMailbox>,
    fetcher: Arc<Fetcher>,
    resyncs: watch::Receiver<()>,
    /// As stored. Only this task writes it.
    checkpoint: Option<Checkpoint>,
    polled_at: Instant,
    /// A hint has announced a change since the last poll began.
    has_changes: bool,
    swept_at: Instant,
    background: Background,
    background_failures: u32,
}

enum Background {
    Idle,
    DueAt(Instant),
    Running(Box<dyn Scan>),
}

pub async fn run(mailbox: Arc<SyncedMailbox>, fetcher: Arc<Fetcher>, checkpoint: Option<Checkpoint>) {
    let _ = timeout(FEED_HEAD_START, mailbox.feed_changed.notified()).await;
    let mut lister = Lister {
        resyncs: mailbox.syncer.directory.resyncs(),
        mailbox,
        fetcher,
        checkpoint,
        polled_at: Instant::now(),
        has_changes: false,
        swept_at: Instant::now(),
        background: Background::Idle,
        background_failures: 0,
    };
    let (mut trigger, mut failures) = (Trigger::Connected, 0);
    loop {
        match lister.list_new_mail(trigger).await {
            Ok(()) => {
                if failures > 0 {
                    lister.report_recovery();
                }
                failures = 0;
                trigger = lister.list_history_until_due().await;
            }
            Err(error) => {
                failures += 1;
                lister.report_and_wait(&error, failures).await;
                trigger = Trigger::Connected;
            }
        }
    }
}

impl Lister {
    async fn list_new_mail(&mut self, trigger: Trigger) -> Result<()> {
        let (started, store) = (Instant::now(), self.mailbox.syncer.store.clone());
        let is_sweep_due = started >= self.swept_at + self.spaced(POLL) * POLLS_PER_SWEEP;
        self.has_changes &= trigger == Trigger::CatchUp;
        let depth = match trigger {
            _ if self.checkpoint.is_none() => Depth::First(store.now() - self.mailbox.served_since.elapsed()),
            Trigger::CatchUp => Depth::Latest,
            Trigger::Timer if !is_sweep_due => Depth::Poll,
            Trigger::Timer | Trigger::Connected => Depth::Thorough,
        };
        let is_sweep = matches!(depth, Depth::First(_) | Depth::Thorough);
        let (mut scan, began) = (self.mailbox.inbox.clone().scan(depth), store.now());
        while let Some(changes) = scan.changes(self.checkpoint.as_ref()).await? {
            let is_caught_up = changes.is_caught_up;
            self.store(changes, began).await?;
            if is_caught_up {
                self.mailbox.syncer.directory.note_synced(&self.mailbox.address, began);
                self.go_online(trigger).await?;
            }
        }
        if trigger != Trigger::CatchUp {
            self.polled_at = started;
        }
        if is_sweep {
            self.swept_at = started;
            if let Background::Idle = self.background {
                self.background = Background::DueAt(started);
            }
        }
        Ok(())
    }

    async fn go_online(&self, trigger: Trigger) -> Result<()> {
        let SyncedMailbox { syncer, address, .. } = &*self.mailbox;
        let was_online = syncer.directory.is_online(address);
        syncer.directory.update_reach(address, |reach| reach.listing = true);
        if trigger == Trigger::Connected || !was_online {
            self.fetcher.breaker.succeeded();
            syncer.store.write(Tx::make_everything_due).await?;
        }
        Ok(())
    }

    /// Commits one page with its checkpoint. `as_of` is a time before the provider was asked for the page.
    async fn store(&mut self, changes: Changes, as_of: Time) -> Result<()> {
        let (mailbox, checkpoint) = (self.mailbox.clone(), changes.progress.as_ref().map(|it| it.checkpoint.clone()));
        let bytes: usize = changes.messages.iter().flat_map(|listed| &listed.body).map(|body| body.raw.len()).sum();
        let unfetched = changes.messages.iter().filter(|listed| listed.body.is_none() && !listed.is_history);
        let unfetched: Vec<_> = unfetched.map(|listed| listed.summary.clone()).collect();
        let page = match bytes {
            ..=TINY_BYTES => ParsedPage::of(changes)?,
            _ => tokio::task::spawn_blocking(|| ParsedPage::of(changes)).await??,
        };
        let store = move |tx: &Tx| {
            tx.store_changes(mailbox.id, page, as_of, |message, content| mailbox.take_in(tx, message, content))?;
            unfetched.iter().try_for_each(|summary| mailbox.hurry_if_listed(tx, summary))
        };
        self.mailbox.syncer.store.write(store).await?;
        self.checkpoint = checkpoint;
        Ok(())
    }

    /// Works on the background scan, page by page, until it is time to look for new mail.
    async fn list_history_until_due(&mut self) -> Trigger {
        let (mailbox, syncer) = (self.mailbox.clone(), self.mailbox.syncer.clone());
        let (mut waiters, mut storage) = (syncer.directory.waiters(), syncer.store.watch_state());
        loop {
            // Hints are lost while nothing can be stored, so listing is tried until storing works again.
            if !storage.borrow_and_update().is_working() {
                return Trigger::Timer;
            }
            let waiting = *waiters.borrow_and_update();
            let gets_hints = syncer.directory.link(&mailbox.address) == Link::Live;
            let is_hurried = waiting.for_sends > 0 || (waiting.for_mail > 0 && !gets_hints);
            let interval = match mailbox.session.capabilities() {
                _ if self.has_changes => POLL_FOR_CHANGES,
                provider if is_hurried => provider.quickest_poll,
                provider if !gets_hints => provider.poll_without_hints,
                _ => POLL,
            };
            let (poll_at, as_of) = (self.polled_at + self.spaced(interval), syncer.store.now());
            tokio::select! {
                biased;
                Ok(()) = self.resyncs.changed() => return Trigger::Connected,
                () = mailbox.feed_changed.notified() => return Trigger::Connected,
                () = sleep_until(poll_at) => return Trigger::Timer,
                () = mailbox.catch_up.notified() => return Trigger::CatchUp,
                () = mailbox.poll_soon.notified() => self.has_changes = true,
                page = self.background.next_page(&mailbox, self.checkpoint.as_ref()) => self.store_history(page, as_of).await,
                Ok(()) = waiters.changed() => {}
                Ok(()) = storage.changed() => {}
            }
        }
    }

    async fn store_history(&mut self, page: Result<Option<Changes>>, as_of: Time) {
        let error = match page {
            Ok(None) => {
                (self.background, self.background_failures) = (Background::Idle, 0);
                return self.mailbox.syncer.health.clear(Code::SyncFailing, self.mailbox.address.as_str());
            }
            Ok(Some(changes)) => match self.store(changes, as_of).await {
                Ok(()) => return,
                Err(error) => error,
            },
            Err(error) => error,
        };
        self.background_failures += 1;
        self.background = Background::DueAt(Instant::now() + backoff(self.background_failures));
        match error.downcast_ref::<Fault>() {
            Some(fault) if self.background_failures <= TOLERATED_FAILURES => {
                tracing::info!(mailbox = self.mailbox.address.as_str(), "cannot list older mail: {}", fault.brief());
            }
            Some(fault) => self.report_failing(format_args!("cannot list older mail: {}", fault.brief())),
            None => self.report_failing(format_args!("cannot store older mail: {error:#}")),
        }
    }

    /// Raises `sync_failing`, unless the store has already reported the cause.
    fn report_failing(&self, cause: std::fmt::Arguments) {
        let SyncedMailbox { syncer, address, .. } = &*self.mailbox;
        if syncer.store.state().is_working() {
            syncer.health.raise(Code::SyncFailing, address.as_str(), cause);
        }
    }

    fn report_recovery(&self) {
        let SyncedMailbox { syncer, address, back_online, .. } = &*self.mailbox;
        syncer.report_obstacle(address.as_str(), None);
        syncer.health.clear(Code::SyncFailing, address.as_str());
        back_online.notify_waiters();
    }

    async fn report_and_wait(&self, error: &anyhow::Error, failures: u32) {
        let SyncedMailbox { syncer, address, feed_changed, key_rejected, .. } = &*self.mailbox;
        let fault = error.downcast_ref::<Fault>();
        let code = fault.map_or(Code::SyncFailing, Fault::condition);
        match fault {
            Some(fault) => syncer.report_obstacle(address.as_str(), Some((code, &fault.brief()))),
            None => self.report_failing(format_args!("cannot store new mail: {error:#}")),
        }
        syncer.directory.update_reach(address, |reach| reach.listing = false);
        if fault.is_some_and(|fault| fault.kind == FaultKind::Unauthorized) {
            key_rejected.notify_one();
        }
        let not_before = Instant::now() + fault.and_then(|fault| fault.retry_after).unwrap_or_default();
        let _ = timeout(retry_delay(failures, code), feed_changed.notified()).await;
        sleep_until(not_before).await;
    }

    /// `interval`, or longer if the account has so many mailboxes that their polls would use up its rate limit.
    fn spaced(&self, interval: Duration) -> Duration {
        let session = &self.mailbox.session;
        interval.max(session.provider.read_limit().poll_spacing(session.mailboxes.len()))
    }
}

impl Background {
    /// Never returns while no scan is due. Dropping the future loses nothing.
    async fn next_page(&mut self, mailbox: &SyncedMailbox, from: Option<&Checkpoint>) -> Result<Option<Changes>> {
        loop {
            match self {
                Background::Idle => pending().await,
                Background::DueAt(time) => {
                    sleep_until(*time).await;
                    let id = mailbox.id;
                    let watched = mailbox.syncer.store.read(move |db| db.watched(id)).await?;
                    *self = Background::Running(mailbox.inbox.clone().scan(Depth::Background(watched)));
                }
                Background::Running(scan) => return Ok(scan.changes(from).await?),
            }
        }
    }
}
