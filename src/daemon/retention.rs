//! Keeps the mirror within the age and size that the config sets, if it sets any.

use std::sync::Arc;

use anyhow::Result;

use crate::{
    attachments::Attachments,
    config::{Config, Live},
    health::Code,
    store::{Db, Goal, Pass, Prunable, Store},
    time::{HOUR, Time},
};

const SUBJECT: &str = "retention";

pub async fn run(store: Store, mut config: Live, attachments: Attachments) {
    loop {
        let retention =
            Retention { store: &store, attachments: &attachments, config: config.borrow_and_update().clone() };
        if let Err(error) = retention.enforce().await {
            tracing::warn!("retention has to wait: {error:#}");
        }
        tokio::select! {
            Ok(()) = config.changed() => {}
            () = tokio::time::sleep(HOUR) => {}
        }
    }
}

struct Retention<'a> {
    store: &'a Store,
    attachments: &'a Attachments,
    config: Arc<Config>,
}

impl Retention<'_> {
    async fn enforce(&self) -> Result<()> {
        if let Some(age) = self.config.retention.max_age {
            self.prune(Goal { which: Prunable::Before(Time::now() - age.0), most: u64::MAX, target_bytes: 0 }).await?;
        }
        let Some(limit) = self.config.retention.max_size else {
            self.store.health().clear(Code::OverMaxSize, SUBJECT);
            return Ok(());
        };
        let max =
            limit.as_u64().saturating_sub(remove_saved_files(self.store, self.attachments, limit.as_u64()).await?);
        for which in [Prunable::OfStrangers, Prunable::Unproven, Prunable::Notices, Prunable::OfAnsweredStrangers] {
            self.shrink_to(max, which).await?;
        }
        // Strangers' mail that has to stay, for example on a paused route, must not push out other mail.
        let routes = self.config.routes.clone();
        let excused = self.store.read(move |db| db.bytes_of_waiting_strangers(&routes)).await?;
        self.shrink_to(max.saturating_add(excused), Prunable::Before(Time(i64::MAX))).await?;
        match self.store.read(Db::size_bytes).await? > max {
            true => {
                let message = format!("the mirror is over {limit}, because mail that waits is kept");
                self.store.health().raise(Code::OverMaxSize, SUBJECT, message);
            }
            false => self.store.health().clear(Code::OverMaxSize, SUBJECT),
        }
        Ok(())
    }

    /// The index shrinks only when it is compacted, so pruning until the size fits would take far too much. Each round
    /// removes the share of the messages that the excess suggests, times a factor that doubles each round.
    async fn shrink_to(&self, target_bytes: u64, which: Prunable) -> Result<()> {
        for factor in (0..32).map(|round| 1_u64 << round) {
            let measure =
                |db: &Db| Ok((db.size_bytes()?, db.mailboxes()?.iter().map(|it| u64::from(it.messages)).sum()));
            let (size, messages): (u64, u64) = self.store.read(measure).await?;
            let most = size.saturating_sub(target_bytes).saturating_mul(messages).div_ceil(size).saturating_mul(factor);
            if most == 0 || self.prune(Goal { which, most, target_bytes }).await? == 0 {
                break;
            }
        }
        Ok(())
    }

    /// Returns how many messages were removed.
    async fn prune(&self, goal: Goal) -> Result<u64> {
        let mut pass = Pass::default();
        while !pass.is_over {
            let config = self.config.clone();
            let step = self.store.write(move |tx| Ok((tx.prune(goal, &config.routes, &mut pass)?, pass)));
            let keys;
            (keys, pass) = step.await?;
            for key in keys {
                self.attachments.remove(key.0);
            }
        }
        if pass.removed > 0 {
            self.store.write(move |tx| tx.compact(pass)).await?;
            self.store.shrink().await;
            tracing::info!(removed = pass.removed, "pruned old mail");
        }
        Ok(pass.removed)
    }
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
