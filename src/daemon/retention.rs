//! Keeps the mirror within the age and size that the config sets, if it sets any.

use anyhow::Result;

use crate::{
    attachments::Attachments,
    config::{Live, Retention},
    store::{Store, Tx},
    time::{HOUR, Time},
};

/// Few enough that arriving mail never waits long for the writer, and that little more goes than has to.
const STRETCH: u32 = 25;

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
    let mut removed = 0;
    loop {
        let keys = store.write(move |tx| {
            let is_too_large = limits.max_size.is_some_and(|max| tx.size_bytes().is_ok_and(|size| size > max.as_u64()));
            match limits.max_age {
                _ if is_too_large => tx.prune(Time(i64::MAX), STRETCH),
                Some(age) => tx.prune(Time::now() - age.0, STRETCH),
                None => Ok(Vec::new()),
            }
        });
        let keys = keys.await?;
        if keys.is_empty() {
            break;
        }
        removed += keys.len();
        keys.iter().for_each(|key| attachments.remove(key.0));
    }
    if removed > 0 {
        store.write(Tx::compact).await?;
        store.shrink().await;
        tracing::info!(removed, "pruned old mail");
    }
    Ok(())
}
