//! Keeps the mirror within the age and size that the config sets, if it sets any.

use anyhow::Result;

use crate::{
    attachments::Attachments,
    config::{Live, Retention},
    store::{Db, Key, Prunable, Store},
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
        prune(store, attachments, Prunable::Before(Time::now() - age.0), usize::MAX, 0).await?;
    }
    let Some(max) = limits.max_size.map(|size| size.as_u64()) else { return Ok(()) };
    let max = max.saturating_sub(remove_saved_files(store, attachments, max).await?);
    for which in [Prunable::OfStrangers, Prunable::Before(Time(i64::MAX))] {
        // The index shrinks only when it is compacted, so pruning until the size fits would take far too much. Each
        // round removes the share of the messages that the excess suggests, times a factor that doubles each round.
        for factor in (0..32).map(|round| 1_u64 << round) {
            let measure =
                store.read(|db| Ok((db.size_bytes()?, db.mailboxes()?.iter().map(|it| u64::from(it.messages)).sum())));
            let (size, messages): (u64, u64) = measure.await?;
            let share = size.saturating_sub(max).saturating_mul(messages).div_ceil(size).saturating_mul(factor);
            if prune(store, attachments, which, share.try_into().unwrap_or(usize::MAX), max).await? == 0 {
                break;
            }
        }
    }
    Ok(())
}

/// Saved attachments are copies of what the mirror has, so they go before any mail, unless a running turn has them.
/// Returns the size of those that stay.
async fn remove_saved_files(store: &Store, attachments: &Attachments, max: u64) -> Result<u64> {
    let (mirror, running) = (store.read(Db::size_bytes).await?, store.read(Db::running_deliveries).await?);
    let attachments = attachments.clone();
    let remove = tokio::task::spawn_blocking(move || {
        let sizes = attachments.sizes();
        let mut total: u64 = sizes.iter().map(|(_, size)| size).sum();
        for (message, size) in sizes {
            if mirror + total > max && running.iter().all(|delivery| delivery.message.0 != message) {
                attachments.remove(message);
                total -= size;
            }
        }
        total
    });
    Ok(remove.await?)
}

/// Removes the oldest mail of one kind, up to `most` messages or until the mirror is down to `target_bytes`.
async fn prune(
    store: &Store,
    attachments: &Attachments,
    which: Prunable,
    most: usize,
    target_bytes: u64,
) -> Result<usize> {
    let (mut removed, mut after) = (0, Key(-1));
    while removed < most {
        let batch = BATCH.min(most - removed);
        let keys = store.write(move |tx| tx.prune(which, after, batch.try_into()?, target_bytes)).await?;
        let Some(&last) = keys.last() else { break };
        after = last;
        removed += keys.len();
        for key in keys {
            attachments.remove(key.0);
        }
    }
    if removed > 0 {
        store.write(move |tx| tx.compact(removed.try_into()?)).await?;
        store.shrink().await;
        tracing::info!(removed, "pruned old mail");
    }
    Ok(removed)
}
