//! How far each folder has been listed. This is the checkpoint.

use std::{collections::BTreeMap, time::Duration};

use serde::{Deserialize, Serialize};

use crate::{
    mail::{
        listing::{Checkpoint, Progress},
        location::Numbers,
    },
    time::{DAY, Time},
};

/// Gmail locks an account out after 2,500 MB in a day. Gmail's day may overlap two of the days counted here, so each
/// gets less than half.
const GMAIL_HISTORY_BYTES_PER_DAY: u64 = 1000 << 20;
const SECOND: Duration = Duration::from_secs(1);

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Position {
    /// The `folder` setting. With another one, the mailbox starts afresh, so that no old mail there is taken for new.
    only: Option<String>,
    /// The first start, by our clock.
    pub started_at: Time,
    /// When the first listing began.
    listed_at: Time,
    /// All folders were polled at or after this time. It moves once a day.
    polled_at: Time,
    pub listed_through: Time,
    pub folders: BTreeMap<String, Cursor>,
    /// When the current day of downloading history began, and the bytes since.
    meter: (Time, u64),
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Cursor {
    pub generation: u32,
    /// Polls go on at this UID.
    pub next: u32,
    /// The UIDs below this one were there when we first saw this generation. They are the backlog.
    pub backlog_end: u32,
    /// The background scan has yet to list the UIDs below this one.
    pub unlisted_below: u32,
    /// Mail of the backlog from this time on may be new, so polls list it without waiting for the background scan.
    pub urgent_since: Time,
    /// The backlog was there at the first listing.
    is_original: bool,
    /// UIDs that polls have left to the background scan: those that the server did not serve, and moved history.
    pub set_aside: Numbers,
}

impl Position {
    pub fn new(only: Option<String>, started_at: Time, now: Time) -> Position {
        let (folders, meter) = (BTreeMap::new(), (now, 0));
        Position { only, started_at, listed_at: now, polled_at: started_at, listed_through: started_at, folders, meter }
    }

    /// `None` if the checkpoint is from another provider, or for another `folder` setting.
    pub fn read(checkpoint: Option<&Checkpoint>, only: &Option<String>) -> Option<Position> {
        serde_json::from_str(&checkpoint?.0).ok().filter(|position: &Position| position.only == *only)
    }

    pub fn progress(&self) -> Progress {
        let has_backlog = self.folders.values().any(|cursor| !cursor.is_fully_listed());
        Progress {
            checkpoint: Checkpoint(serde_json::to_string(self).expect("a position is plain data")),
            first_listed_at: self.started_at,
            listed_through: self.listed_through,
            backfill_before: has_backlog.then(|| self.started_at - SECOND),
        }
    }

    /// A cursor for a folder in which `backlog_end` will be the next UID. The caller lowers `next` to the first UID that
    /// may be urgent.
    pub fn new_cursor(&self, generation: u32, backlog_end: u32, is_original: bool) -> Cursor {
        let urgent_since = self.started_at.max(self.polled_at - DAY);
        let (next, unlisted_below, set_aside) = (backlog_end, backlog_end, Numbers::default());
        Cursor { generation, next, backlog_end, unlisted_below, urgent_since, is_original, set_aside }
    }

    pub fn note_poll(&mut self, now: Time) {
        if now > self.polled_at + DAY {
            self.polled_at = now;
        }
    }

    /// Whether the server received a message before the first start. `received_at` is in whole seconds.
    pub fn is_history(&self, cursor: &Cursor, uid: u32, received_at: Time) -> bool {
        match cursor.is_original && uid < cursor.backlog_end {
            // Mail that was there at the first listing is new only if it came between the start and that listing.
            true => received_at <= self.started_at || received_at > self.listed_at,
            false => received_at + SECOND <= self.started_at,
        }
    }

    /// Whether a poll must list a message. The background scan lists the others.
    pub fn is_urgent(&self, cursor: &Cursor, uid: u32, received_at: Time) -> bool {
        let may_be_new = received_at + SECOND > cursor.urgent_since && !self.is_history(cursor, uid, received_at);
        uid >= cursor.backlog_end || may_be_new
    }

    pub fn count_history(&mut self, bytes: u64, now: Time) {
        self.meter = if self.is_same_day(now) { (self.meter.0, self.meter.1 + bytes) } else { (now, bytes) };
    }

    /// How much more history may be downloaded from Gmail today.
    pub fn gmail_allowance(&self, now: Time) -> u64 {
        GMAIL_HISTORY_BYTES_PER_DAY.saturating_sub(if self.is_same_day(now) { self.meter.1 } else { 0 })
    }

    fn is_same_day(&self, now: Time) -> bool {
        now.since(self.meter.0).is_some_and(|age| age < DAY)
    }
}

impl Cursor {
    pub fn is_fully_listed(&self) -> bool {
        self.unlisted_below <= 1
    }

    /// Whether the background scan has nothing to do in this folder.
    pub fn is_done(&self) -> bool {
        self.is_fully_listed() && self.set_aside == Numbers::default()
    }

    pub fn set_aside(&mut self, uids: impl IntoIterator<Item = u32>) {
        self.set_aside = self.set_aside.iter().chain(uids).collect();
    }
}

#[cfg(test)]
mod tests {
    use std::sync::Arc;

    use super::*;
    use crate::{
        config::Vendor,
        mail::Summary,
        provider::{
            Depth, Fault, ReadLimit,
            paged::{self, Listing, Page, Pages},
        },
    };

    fn at(seconds: f64) -> Time {
        Time((seconds * 1e6) as i64)
    }

    #[test]
    fn history_is_what_the_server_received_before_the_first_start() {
        let position = Position::new(None, at(100.5), at(160.0));
        let [original, renumbered] = [true, false].map(|is_original| position.new_cursor(1, 10, is_original));
        for (cursor, uid, received_at, is_history, case) in [
            (&original, 9, 100.0, true, "there at the start, from the same second"),
            (&original, 9, 130.0, false, "came while the server could not be reached"),
            (&original, 9, 999.0, true, "dated in the future"),
            (&original, 10, 100.0, false, "came just after the start"),
            (&original, 10, 99.0, true, "moved in from elsewhere"),
            (&renumbered, 9, 99.0, true, "old, under a new number"),
            (&renumbered, 9, 500.0, false, "came while the folder was renumbered"),
        ] {
            assert_eq!(position.is_history(cursor, uid, at(received_at)), is_history, "{case}");
        }
    }

    #[tokio::test]
    async fn a_gateway_that_takes_over_the_address_counts_its_read_mail_as_history() {
        struct OneReadMessage(ReadLimit);
        #[async_trait::async_trait]
        impl Pages for OneReadMessage {
            async fn page(&self, _: &Listing, _: Option<&str>) -> Result<Page, Fault> {
                let read = Summary { created_at: at(50.0), unread: false, ..Summary::default() };
                Ok(Page { summaries: vec![read], next: None, clock: at(200.0) })
            }
            fn read_limit(&self) -> &ReadLimit {
                &self.0
            }
        }
        let checkpoint = Position::new(None, at(100.0), at(100.0)).progress().checkpoint;
        let mut scan = paged::scan(Arc::new(OneReadMessage(ReadLimit::default())), Depth::Thorough, Vendor::Sendhq);
        assert!(scan.changes(Some(&checkpoint)).await.unwrap().unwrap().messages[0].is_history);
    }

    #[test]
    fn the_allowance_for_gmail_runs_out_and_returns_after_a_day() {
        let mut position = Position::new(None, at(0.0), at(0.0));
        position.count_history(GMAIL_HISTORY_BYTES_PER_DAY - 5, at(10.0));
        assert_eq!(position.gmail_allowance(at(20.0)), 5);
        position.count_history(9, at(20.0));
        assert_eq!(position.gmail_allowance(at(86_399.0)), 0);
        assert_eq!(position.gmail_allowance(at(86_400.0)), GMAIL_HISTORY_BYTES_PER_DAY);
    }
}
