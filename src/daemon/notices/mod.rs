//! Tells the owner, unasked, that something waits for them or has long been broken. Each thing is told once.
//! A notice holds counts, codes and names from the config, and never a word from mail.

mod channel;

use std::{collections::HashSet, fmt, path::PathBuf, time::Duration};

use serde::{Deserialize, Serialize};
use tokio::time::sleep;

use crate::{
    config::{Config, Live},
    files,
    health::{Condition, Health},
    store::{Store, Topic},
    time::{DAY, Time},
};

/// A burst of held mail makes one notice.
const GATHER: Duration = Duration::from_secs(1);

struct Notice {
    pending: u32,
    broken: Vec<Condition>,
    /// All that is new may be an answer to our last digest, or its failure. To mail another could start a loop.
    is_echo: bool,
}

impl fmt::Display for Notice {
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

/// Kept in a file, so that a restart repeats nothing and does not lift the limit.
#[derive(Default, Serialize, Deserialize)]
struct Told {
    at: Time,
    /// One for each condition that the owner knows of. The mirror itself marks the pending items that they know of.
    marks: HashSet<String>,
}

pub async fn run(store: Store, health: Health, mut live: Live, record: PathBuf) {
    let (mut pending, mut conditions) = (store.watch(Topic::Pending), health.changes());
    let mut told: Told =
        std::fs::read(&record).ok().and_then(|json| serde_json::from_slice(&json).ok()).unwrap_or_default();
    loop {
        let config = live.borrow_and_update().clone();
        let quiet =
            Time::now().since(told.at).map_or(Duration::ZERO, |past| config.notify.every.0.saturating_sub(past));
        if !quiet.is_zero() {
            tokio::select! {
                () = sleep(quiet) => {}
                Ok(()) = live.changed() => {}
            }
            continue;
        }
        if let Some(notice) = news(&store, &health, &config, &mut told.marks).await {
            told.at = Time::now();
            // On a full disk the owner must hear all the same.
            let _ = serde_json::to_vec(&told).map(|json| files::write_private(&record, &json));
            channel::tell(&notice, &config, &store).await;
            continue;
        }
        let due_in = |condition: &Condition| (condition.since + config.notify.after.0).since(Time::now());
        let next_due = health.conditions().iter().filter_map(due_in).min();
        tokio::select! {
            Ok(()) = pending.changed() => {}
            Ok(()) = conditions.changed() => {}
            Ok(()) = live.changed() => {}
            () = sleep(next_due.unwrap_or(DAY)) => {}
        }
        sleep(GATHER).await;
    }
}

/// A notice of all that waits or is broken, if any of it is new. What it covers is marked as told.
async fn news(store: &Store, health: &Health, config: &Config, told: &mut HashSet<String>) -> Option<Notice> {
    let pending = store.write(|tx| Ok((tx.pending_count()?, tx.notice_pending(channel::DIGEST_SUBJECT)?)));
    // A mirror that cannot be written is itself a condition, which the owner must still be told of.
    let (pending, new_items) = pending.await.unwrap_or_default();
    let mut broken = health.conditions();
    broken.retain(|condition| !condition.code.is_mild() && condition.since.age() >= config.notify.after.0);
    let marks: HashSet<_> = broken.iter().map(|it| format!("{} {} {}", it.code, it.subject, it.since)).collect();
    let has_new_condition = !marks.is_subset(told);
    *told = marks;
    let is_echo = !has_new_condition && !new_items.contains(&false);
    (has_new_condition || !new_items.is_empty()).then_some(Notice { pending, broken, is_echo })
}
