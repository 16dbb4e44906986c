//! Finds new mail by listing: the first listing, the poll, and the sweep for unread mail that turned up late.

use std::{ops::ControlFlow, sync::Arc, time::Duration};

use anyhow::Result;
use tokio::{
    sync::watch,
    time::{Instant, sleep, sleep_until, timeout},
};

use super::{Mirror, condition_of, fetcher::Fetcher, retry_delay};
use crate::{
    health::{Code, Link},
    mail::Summary,
    provider::{Fault, FaultKind, Folder, Listing, Urgency},
    retry::backoff,
    store::{Mailbox, Tx},
    time::{MINUTE, Time},
};

const POLL: Duration = MINUTE;
const POLLS_PER_SWEEP: u32 = 3;
/// Rows are stamped before they commit, so one can appear behind newer ones.
const OVERLAP: Duration = Duration::from_mins(5);
const CATCH_UP_OVERLAP: Duration = Duration::from_secs(1);
/// A mailbox this small is listed whole at once; the rest of a larger one is left to the backfill.
const FIRST_PAGES: usize = 5;
/// A listing that has begun asks for a page this often. Were it to start over at each failure, a long one would never
/// end on a bad link.
const PAGE_TRIES: u32 = 4;
/// Listing after the socket opens leaves no gap, so the first round waits a little for it.
const SOCKET_HEAD_START: Duration = Duration::from_secs(1);

#[derive(Clone, Copy, PartialEq)]
enum Round {
    CatchUp,
    Poll,
    /// After a start or a reconnect, which also makes everything due.
    Fresh,
}

struct Lister {
    mirror: Arc<Mirror>,
    fetcher: Arc<Fetcher>,
    resyncs: watch::Receiver<()>,
    polled_at: Instant,
    swept_at: Instant,
    /// When the newest listed mail was first seen.
    moved_at: Instant,
    /// The last overlap has been listed long enough after its mail came that nothing can still appear in it.
    settled: bool,
}

pub async fn run(mirror: Arc<Mirror>, fetcher: Arc<Fetcher>) {
    let name = mirror.address.as_str();
    let _ = timeout(SOCKET_HEAD_START, mirror.link_changed.notified()).await;
    let (now, resyncs) = (Instant::now(), mirror.syncer.directory.resyncs());
    let mut lister = Lister {
        mirror: mirror.clone(),
        fetcher,
        resyncs,
        polled_at: now,
        swept_at: now,
        moved_at: now,
        settled: false,
    };
    let (mut round, mut failures) = (Round::Fresh, 0);
    loop {
        let Err(error) = lister.list(round).await else {
            if failures > 0 {
                mirror.syncer.obstruct(name, None);
                mirror.revived.notify_waiters();
            }
            (round, failures) = (lister.next_round().await, 0);
            continue;
        };
        (round, failures) = (Round::Fresh, failures + 1);
        let Some(fault) = error.downcast_ref::<Fault>() else {
            // The store tells of its own trouble.
            sleep(retry_delay(failures, Code::StorageFailing)).await;
            continue;
        };
        let code = condition_of(fault);
        mirror.syncer.health.set_listing(name, false);
        mirror.syncer.obstruct(name, Some((code, &fault.brief())));
        let not_before = Instant::now() + fault.retry_after.unwrap_or_default();
        let _ = timeout(retry_delay(failures, code), mirror.link_changed.notified()).await;
        sleep_until(not_before).await;
    }
}

impl Lister {
    async fn next_round(&mut self) -> Round {
        let mirror = self.mirror.clone();
        let (mut waiters, mut health) = (mirror.syncer.directory.waiters(), mirror.syncer.health.changes());
        loop {
            // Hints are lost while nothing can be stored, so the round is tried until it can.
            if mirror.syncer.health.has(Code::StorageFailing) {
                return Round::Poll;
            }
            let waiting = *waiters.borrow_and_update();
            let is_deaf = mirror.syncer.health.link(mirror.address.as_str()) != Link::Live;
            let hurried = waiting.for_sends > 0 || (waiting.for_mail > 0 && is_deaf);
            let every = if hurried { mirror.session.provider.capabilities().quickest_poll } else { POLL };
            let poll_at = self.polled_at + self.stretched(every);
            tokio::select! {
                Ok(()) = self.resyncs.changed() => return Round::Fresh,
                () = mirror.link_changed.notified() => return Round::Fresh,
                () = mirror.catch_up.notified() => return Round::CatchUp,
                () = sleep_until(poll_at) => return Round::Poll,
                Ok(()) = waiters.changed() => {}
                Ok(()) = health.changed() => {}
            }
        }
    }

    fn stretched(&self, every: Duration) -> Duration {
        let session = &self.mirror.session;
        every.max(session.provider.budget().poll_spacing(session.mailboxes.len()))
    }

    async fn list(&mut self, round: Round) -> Result<()> {
        let mirror = self.mirror.clone();
        let (mailbox, began) = (mirror.mailbox().await?, Instant::now());
        let is_first = mailbox.history_line.is_none();
        let (watermark, overlap) = match round {
            _ if is_first => (self.first_listing().await?, Duration::ZERO),
            Round::CatchUp => (mailbox.watermark.unwrap_or_default(), CATCH_UP_OVERLAP),
            Round::Poll if self.settled => (mailbox.watermark.unwrap_or_default(), Duration::ZERO),
            Round::Poll | Round::Fresh => (mailbox.watermark.unwrap_or_default(), OVERLAP),
        };
        self.poll(watermark, overlap).await?;
        mirror.syncer.health.set_listing(mirror.address.as_str(), true);
        if round == Round::CatchUp {
            return Ok(());
        }
        self.polled_at = began;
        self.settled = began > self.moved_at + OVERLAP;

        if round == Round::Fresh {
            self.fetcher.breaker.succeeded();
            mirror.syncer.store.write(Tx::make_everything_due).await?;
        }
        if round == Round::Fresh || began >= self.swept_at + self.stretched(POLL) * POLLS_PER_SWEEP {
            if !is_first {
                // Mail that is released from review appears at its old place, with no frame.
                mirror.list_all(Listing { folder: Folder::Unread, ..Listing::default() }, Urgency::Owed).await?;
            }
            self.swept_at = began;
            mirror.sweep_history.notify_one();
        }
        Ok(())
    }

    /// Tells history from owed mail while the provider's read flags still mean something. Returns the line.
    async fn first_listing(&self) -> Result<Time> {
        let (mirror, began) = (&self.mirror, Time::now());
        let (mut pages, mut line, mut oldest) = (0, Time::EPOCH, Time(i64::MAX));
        let is_whole = mirror
            .list(Listing::default(), Urgency::Wanted, |page| {
                for summary in page {
                    (line, oldest) = (line.max(summary.created_at), oldest.min(summary.created_at));
                }
                pages += 1;
                if pages < FIRST_PAGES { ControlFlow::Continue(()) } else { ControlFlow::Break(()) }
            })
            .await?;
        let listed_from = if is_whole { Time::EPOCH } else { oldest + Duration::from_micros(1) };
        if !is_whole {
            let unread = Listing { folder: Folder::Unread, until: Some(listed_from), since: None };
            mirror.list_all(unread, Urgency::Wanted).await?;
        }
        let id = mirror.id;
        mirror.syncer.store.write(move |tx| tx.draw_history_line(id, began, line, listed_from)).await?;
        Ok(line)
    }

    /// The watermark moves only after a complete pass, and only to a time that the provider has listed.
    async fn poll(&mut self, watermark: Time, overlap: Duration) -> Result<()> {
        let (began, mut newest) = (Time::now(), watermark);
        // One row from the future must not hide all that come after it.
        let since = Some(watermark.min(began) - overlap).filter(|&since| since > Time::EPOCH);
        self.mirror
            .list(Listing { since, ..Listing::default() }, Urgency::Wanted, |page| {
                newest = page.iter().map(|summary| summary.created_at).fold(newest, Time::max);
                ControlFlow::Continue(())
            })
            .await?;
        if newest > watermark {
            (self.moved_at, self.settled) = (Instant::now(), false);
        }
        let id = self.mirror.id;
        self.mirror.syncer.store.write(move |tx| tx.mark_synced(id, began, newest)).await
    }
}

impl Mirror {
    pub(super) async fn mailbox(&self) -> Result<Mailbox> {
        let id = self.id;
        self.syncer.store.read(move |db| db.mailbox(id)).await
    }

    /// Stores each page and shows it to `seen`. Returns whether the listing came to its end.
    pub(super) async fn list(
        &self,
        listing: Listing,
        urgency: Urgency,
        mut seen: impl FnMut(&[Summary]) -> ControlFlow<()>,
    ) -> Result<bool> {
        let (provider, id) = (&self.session.provider, self.id);
        let (mut cursor, mut tries) = (None, 1);
        loop {
            provider.budget().wait(urgency).await;
            let as_of = Time::now();
            let mut page = match provider.list(&self.address, &listing, cursor.as_deref()).await {
                // The budget has heard, and says how long to wait.
                Err(fault) if fault.kind == FaultKind::Throttled => continue,
                Err(fault) if fault.is_transient() && cursor.is_some() && tries < PAGE_TRIES => {
                    sleep(backoff(tries)).await;
                    tries += 1;
                    continue;
                }
                page => page?,
            };
            tries = 1;
            let flow = seen(&page.summaries);
            page.summaries.sort_by_key(|summary| summary.created_at);
            let store = move |tx: &Tx| {
                let mailbox = tx.mailbox(id)?;
                page.summaries.iter().try_for_each(|summary| tx.store_summary(&mailbox, summary, as_of))
            };
            self.syncer.store.write(store).await?;
            match page.next {
                None => return Ok(true),
                Some(_) if flow.is_break() => return Ok(false),
                next if next == cursor => return Err(Fault::malformed("a page names itself as the next").into()),
                next => cursor = next,
            }
        }
    }

    pub(super) async fn list_all(&self, listing: Listing, urgency: Urgency) -> Result<()> {
        self.list(listing, urgency, |_| ControlFlow::Continue(())).await.map(drop)
    }
}
