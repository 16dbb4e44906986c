//! Keeps the mirror within the age and size that the config sets, if it sets any.

use anyhow::Result;

use crate::{
    attachments::Attachments,
    config::{Live, Retention},
    store::{Store, Tx},
    time::{HOUR, Time},
};

/// Few enough that arriving mail never waits long for the writer.
const BATCH: usize = 25;

pub async fn run(store: Store, mut config: Live, attachments: Attachments) {
    loop {
        let limits = config.borrow_and_update().retention;
        let is_set = limits != Retention::default();
        if is_set && let Err(error) = enforce(&store, limits, &attachments).await {
            tracing::warn!("retention has to wait: {error:#}");
        }
        tokio::select! {
            Ok(()) = config.changed() => {}
            () = tokio::time::sleep(HOUR) => {}
        }
    }
}

async fn enforce(store: &Store, limits: Retention, attachments: &Attachments) -> Result<()> {
    if let Some(age) = limits.max_age {
        prune(store, attachments, Time::now() - age.0, usize::MAX, 0).await?;
    }
    let Some(max) = limits.max_size.map(|size| size.as_u64()) else { return Ok(()) };
    // The index shrinks only when it is compacted, so pruning until the size fits would take far too much. Each
    // round removes the share of the messages that the excess suggests, times a factor that doubles each round.
    for factor in (0..32).map(|round| 1_u64 << round) {
        let measure =
            store.read(|db| Ok((db.size_bytes()?, db.mailboxes()?.iter().map(|it| u64::from(it.messages)).sum())));
        let (size, messages): (u64, u64) = measure.await?;
        let share = size.saturating_sub(max).saturating_mul(messages).div_ceil(size).saturating_mul(factor);
        if prune(store, attachments, Time(i64::MAX), share.try_into().unwrap_or(usize::MAX), max).await? == 0 {
            break;
        }
    }
    Ok(())
}

/// Removes the oldest mail from before `before`, up to `most` messages or until the mirror is down to `target_bytes`.
async fn prune(
    store: &Store,
    attachments: &Attachments,
    before: Time,
    most: usize,
    target_bytes: u64,
) -> Result<usize> {
    let mut removed = 0;
    while removed < most {
        let batch = BATCH.min(most - removed);
        let keys = store.write(move |tx| tx.prune(before, batch.try_into()?, target_bytes)).await?;
        if keys.is_empty() {
            break;
        }
        removed += keys.len();
        for key in keys {
            attachments.remove(key.0);
        }
    }
    if removed > 0 {
        store.write(Tx::compact).await?;
        store.shrink().await;
        tracing::info!(removed, "pruned old mail");
    }
    Ok(removed)
}
