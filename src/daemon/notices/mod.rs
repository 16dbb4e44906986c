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
    pending: usize,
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
        let ripens = |condition: &Condition| (condition.since + config.notify.after.0).since(Time::now());
        let next_to_ripen = health.conditions().iter().filter_map(ripens).min();
        tokio::select! {
            Ok(()) = pending.changed() => {}
            Ok(()) = conditions.changed() => {}
            Ok(()) = live.changed() => {}
            () = sleep(next_to_ripen.unwrap_or(DAY)) => {}
        }
        sleep(GATHER).await;
    }
}

/// A notice of all that stands, if any of it is not in `told`.
async fn news(store: &Store, health: &Health, config: &Config, told: &mut HashSet<String>) -> Option<Notice> {
    let marks = store.read(|db| db.pending_marks(channel::DIGEST_KEY, channel::DIGEST_SUBJECT));
    // A mirror that cannot be read is one of the things to tell of.
    let mut standing = marks.await.unwrap_or_default();
    let (pending, mut broken) = (standing.len(), health.conditions());
    broken.retain(|condition| !condition.code.is_mild() && condition.since.age() >= config.notify.after.0);
    standing.extend(broken.iter().map(|it| (format!("{} {} {}", it.code, it.subject, it.since), false)));

    let echoes: Vec<bool> = standing.iter().filter(|(mark, _)| !told.contains(mark)).map(|&(_, echo)| echo).collect();
    *told = standing.into_iter().map(|(mark, _)| mark).collect();
    (!echoes.is_empty()).then(|| Notice { pending, broken, is_echo: !echoes.contains(&false) })
}
