//! The listing that new mail never waits behind: the backfill, the trash, the fate of sent mail, the daily full pass.

use std::{collections::HashSet, ops::ControlFlow, sync::Arc, time::Duration};

use anyhow::Result;
use tokio::time::sleep;

use super::Mirror;
use crate::{
    provider::{Folder, Listing, Urgency},
    retry::backoff,
    time::{DAY, Time},
};

/// A provider retries a send for up to 72 hours; the daily pass picks up later news.
const SENT_NEWS: Duration = DAY.saturating_mul(3);
const SENT_PAGES: usize = 3;
/// The backfill saves its place after this many pages.
const STRETCH_PAGES: usize = 10;
const TICK: Duration = Duration::from_micros(1);

pub async fn run(mirror: Arc<Mirror>) {
    loop {
        mirror.sweep_history.notified().await;
        let mut failures = 0;
        while sweep(&mirror).await.is_err() {
            failures += 1;
            sleep(backoff(failures)).await;
        }
    }
}

async fn sweep(mirror: &Mirror) -> Result<()> {
    let (store, id) = (&mirror.syncer.store, mirror.id);
    let mailbox = mirror.mailbox().await?;
    if let Some(before) = mailbox.backfill_before {
        backfill(mirror, before).await?;
    }
    if mirror.session.provider.capabilities().files_mail {
        sweep_trash(mirror).await?;
    }
    if mailbox.backfill_before.is_some() {
        // Only now: until the trash has been listed too, old mail that turns up is history.
        return store.write(move |tx| tx.set_backfill(id, None)).await;
    }

    if let Some(oldest) = store.read(move |db| db.oldest_unsettled(id, Time::now() - SENT_NEWS)).await? {
        let sent = Listing { folder: Folder::Sent, since: Some(oldest), until: None };
        mirror.list(sent, Urgency::History, at_most(SENT_PAGES)).await?;
    }
    if mailbox.full_pass_at.and_then(|at| Time::now().since(at)).is_none_or(|age| age > DAY) {
        mirror.list_all(Listing::default(), Urgency::History).await?;
        store.write(move |tx| tx.mark_full_pass(id)).await?;
    }
    Ok(())
}

fn at_most<Page: ?Sized>(mut pages: usize) -> impl FnMut(&Page) -> ControlFlow<()> {
    move |_| {
        pages = pages.saturating_sub(1);
        if pages > 0 { ControlFlow::Continue(()) } else { ControlFlow::Break(()) }
    }
}

async fn backfill(mirror: &Mirror, mut before: Time) -> Result<()> {
    let id = mirror.id;
    while before > Time::EPOCH {
        let (mut oldest, mut stretch) = (before, at_most(STRETCH_PAGES));
        let listing = Listing { until: Some(before), ..Listing::default() };
        let is_whole = mirror
            .list(listing, Urgency::History, |page| {
                oldest = page.iter().map(|summary| summary.created_at).fold(oldest, Time::min);
                // A stretch must get past its first instant, however many messages share it.
                if oldest + TICK < before { stretch(page) } else { ControlFlow::Continue(()) }
            })
            .await?;
        before = if is_whole { Time::EPOCH } else { oldest + TICK };
        mirror.syncer.store.write(move |tx| tx.set_backfill(id, Some(before))).await?;
    }
    Ok(())
}

/// What has left the provider's trash was either restored or purged, and only the live list tells which.
async fn sweep_trash(mirror: &Mirror) -> Result<()> {
    let (store, id) = (&mirror.syncer.store, mirror.id);
    let known = store.read(move |db| db.trashed(id)).await?;
    let mut listed = HashSet::new();
    let trash = Listing { folder: Folder::Trash, ..Listing::default() };
    mirror
        .list(trash, Urgency::History, |page| {
            listed.extend(page.iter().map(|summary| summary.id.clone()));
            ControlFlow::Continue(())
        })
        .await?;
    for (message, created_at) in known.into_iter().filter(|(message, _)| !listed.contains(message)) {
        let around = Duration::from_secs(1);
        let instant =
            Listing { folder: Folder::All, since: Some(created_at - around), until: Some(created_at + around) };
        mirror.list_all(instant, Urgency::History).await?;
        store.write(move |tx| tx.mark_purged(id, &message)).await?;
    }
    Ok(())
}
