//! How much waits and what is broken. An overview holds counts, codes and names from the config, and no word from mail.

use std::{fmt, sync::Arc, time::Duration};

use tokio::{sync::watch, time::timeout};

use crate::{
    config::{Config, Live},
    health::{Condition, Conditions, Health},
    store::{Store, Topic},
    time::{DAY, Time},
};

/// How long to wait for more changes after the first, so that a burst of held mail makes one notice.
pub const GATHER: Duration = Duration::from_secs(1);

pub struct Overview {
    pub pending: u32,
    /// The conditions that stop mail, and have lasted for `[notify] after`.
    pub broken: Vec<Condition>,
}

impl Overview {
    pub fn of(pending: u32, health: &Health, config: &Config) -> Overview {
        let mut broken = health.conditions();
        broken.retain(|condition| !condition.code.is_mild() && condition.since.age() >= config.notify.after.0);
        Overview { pending, broken }
    }

    /// A string that identifies each condition. It stays the same for as long as the condition lasts.
    pub fn marks(&self) -> impl Iterator<Item = String> {
        self.broken.iter().map(|it| format!("{} {} {}", it.code, it.subject, it.since))
    }
}

impl fmt::Display for Overview {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        match self.pending {
            0 => {}
            1 => writeln!(f, "1 item waits for you. See `restante pending`.")?,
            count => writeln!(f, "{count} items wait for you. See `restante pending`.")?,
        }
        self.broken.iter().try_for_each(|Condition { code, subject, remedy, since, .. }| {
            writeln!(f, "{code} on {subject} for {} min. {remedy}", since.age().as_secs() / 60)
        })
    }
}

/// Watches everything that can change an overview.
pub struct News {
    health: Health,
    pending: watch::Receiver<()>,
    conditions: watch::Receiver<Conditions>,
    config: Live,
}

impl News {
    pub fn new(store: &Store, config: Live) -> News {
        News {
            health: store.health().clone(),
            pending: store.watch(Topic::Pending),
            conditions: store.health().changes(),
            config,
        }
    }

    pub fn config(&mut self) -> Arc<Config> {
        self.config.borrow_and_update().clone()
    }

    /// Waits until the config changes, or for `longest`.
    pub async fn new_config_within(&mut self, longest: Duration) {
        tokio::select! {
            Ok(()) = self.config.changed() => {}
            () = tokio::time::sleep(longest) => {}
        }
    }

    /// Waits until something changes, a condition has lasted for `[notify] after`, or `due` has come.
    pub async fn next(&mut self, due: Option<Time>) {
        let after = self.config.borrow().notify.after.0;
        let ripening =
            self.health.conditions().into_iter().filter_map(|condition| (condition.since + after).since(Time::now()));
        let wait = ripening.chain(due.map(|due| due.since(Time::now()).unwrap_or_default())).min();
        let news = async {
            tokio::select! {
                Ok(()) = self.pending.changed() => {}
                Ok(()) = self.conditions.changed() => {}
                Ok(()) = self.config.changed() => {}
                else => std::future::pending().await,
            }
        };
        let _ = timeout(wait.unwrap_or(DAY), news).await;
    }
}
