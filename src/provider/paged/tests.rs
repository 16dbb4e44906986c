//! Scans of a list that is held in memory.

use std::time::Duration;

use super::{Folder, Listing, Page, plan::Plan, position::Position};
use crate::{
    config::Vendor,
    mail::{Summary, listing::Watched},
    provider::inbox::Depth,
    time::{DAY, HOUR, MINUTE, Time},
};

const PAGE_ROWS: usize = 2;

struct Rig {
    clock: Time,
    rows: Vec<Summary>,
    position: Option<Position>,
}

/// The ids that one scan listed as new, as history and as purged.
#[derive(Debug, Default)]
struct Found {
    new: Vec<String>,
    history: Vec<String>,
    purged: Vec<String>,
}

impl Rig {
    fn new() -> Rig {
        Rig { clock: "2030-01-01T12:00:00Z".parse().unwrap(), rows: Vec::new(), position: None }
    }

    fn add(&mut self, id: &str, created_at: Time, unread: bool) -> &mut Summary {
        self.rows.push(Summary { id: id.into(), created_at, unread, ..Summary::default() });
        self.rows.last_mut().unwrap()
    }

    fn page(&self, Listing { folder, since, until }: Listing, cursor: Option<String>) -> Page {
        let mut rows = self.rows.clone();
        rows.retain(|row| since.is_none_or(|at| row.created_at >= at) && until.is_none_or(|at| row.created_at < at));
        rows.retain(|row| {
            row.deleted_at.is_some() == (folder == Folder::Trash) && (row.unread || folder != Folder::Unread)
        });
        rows.sort_by_key(|row| std::cmp::Reverse(row.created_at));
        let start = cursor.map_or(0, |cursor| cursor.parse().unwrap());
        let next = (start + PAGE_ROWS < rows.len()).then(|| (start + PAGE_ROWS).to_string());
        Page { summaries: rows.into_iter().skip(start).take(PAGE_ROWS).collect(), next, clock: self.clock }
    }

    /// Scans until the end, or until it has read `most_pages`.
    fn scan_up_to(&mut self, depth: Depth, most_pages: usize) -> Found {
        let (mut plan, mut found) = (Plan::new(depth, Vendor::E2a), Found::default());
        for _ in 0..most_pages {
            let Some(request) = plan.next_request(self.position.as_ref()) else { break };
            let changes = plan.absorb(self.position.clone(), self.page(request.listing, request.cursor));
            self.position = changes.progress.and_then(|progress| Position::read(&progress.checkpoint, Vendor::E2a));
            for listed in changes.messages {
                if listed.is_history { &mut found.history } else { &mut found.new }.push(listed.summary.id);
            }
            found.purged.extend(changes.purged);
        }
        found
    }

    fn scan(&mut self, depth: Depth) -> Found {
        self.scan_up_to(depth, 100)
    }

    fn synced() -> Rig {
        let mut rig = Rig::new();
        rig.add("first", rig.clock - MINUTE, false);
        rig.scan(Depth::Thorough);
        rig.scan(Depth::Background(Watched::default()));
        rig
    }
}

fn has(ids: &[String], id: &str) -> bool {
    ids.iter().any(|listed| listed == id)
}

#[test]
fn a_large_mailbox_gives_its_unread_mail_first_and_its_history_in_resumable_steps() {
    let mut rig = Rig::new();
    for n in 1..=20 {
        rig.add(&n.to_string(), rig.clock - n * HOUR, n == 19);
    }
    assert_eq!(rig.scan(Depth::Thorough).new, ["19"]);
    let mut history = rig.scan_up_to(Depth::Background(Watched::default()), 2).history;
    assert_eq!(history, ["10", "11", "12", "13"]);
    history = rig.scan(Depth::Background(Watched::default())).history;
    assert_eq!(history, ["13", "14", "15", "16", "17", "18", "20"]);
    assert_eq!(rig.position.unwrap().backfill_before, None);
}

#[test]
fn a_message_dated_in_the_future_hides_no_later_mail() {
    let mut rig = Rig::synced();
    rig.add("future", rig.clock + 30 * DAY, true);
    for n in 0..3 {
        rig.scan(Depth::Poll);
        rig.add(&n.to_string(), rig.clock + MINUTE, false);
        rig.clock = rig.clock + HOUR;
        assert!(has(&rig.scan(Depth::Poll).new, &n.to_string()), "mail {n}, which was read elsewhere");
    }
}

#[test]
fn a_watermark_in_the_future_is_given_up_and_the_whole_mailbox_is_listed() {
    let mut rig = Rig::synced();
    rig.position.as_mut().unwrap().watermark = rig.clock + 30 * DAY;
    rig.clock = rig.clock + 2 * HOUR;
    rig.add("missed", rig.clock - HOUR, false);
    rig.add("recent", rig.clock - MINUTE, false);
    assert_eq!(rig.scan(Depth::Poll).new, ["recent"]);
    assert!(has(&rig.scan(Depth::Background(Watched::default())).new, "missed"));
}

#[test]
fn polls_overlap_until_no_late_commit_can_still_come() {
    let mut rig = Rig::synced();
    rig.add("late", rig.clock - 3 * MINUTE, false);
    assert_eq!(rig.scan(Depth::Latest).new, ["first"]);
    rig.clock = rig.clock + 10 * MINUTE;
    assert_eq!(rig.scan(Depth::Poll).new, ["first", "late"]);
    assert_eq!(rig.scan(Depth::Poll).new, ["first"]);
}

#[test]
fn the_whole_mailbox_is_listed_once_a_day() {
    let mut rig = Rig::synced();
    rig.add("very late", rig.clock - 9 * DAY, false);
    for (wait, is_found) in [(23 * HOUR, false), (2 * HOUR, true), (Duration::ZERO, false)] {
        rig.clock = rig.clock + wait;
        rig.scan(Depth::Poll);
        assert_eq!(has(&rig.scan(Depth::Background(Watched::default())).new, "very late"), is_found);
    }
}

#[test]
fn mail_that_left_the_trash_is_looked_for_before_it_is_called_purged() {
    let mut rig = Rig::synced();
    let at = rig.clock - DAY;
    rig.add("still trashed", at, false).deleted_at = Some(at);
    rig.add("restored", at, false);
    let trashed = ["still trashed", "restored"].map(|id| (id.to_owned(), at)).into();
    let found = rig.scan(Depth::Background(Watched { trashed, oldest_unsettled: None }));
    assert_eq!(
        (found.new, found.purged),
        (vec!["still trashed".into(), "restored".into()], vec!["restored".to_owned()])
    );
}

#[test]
fn an_empty_page_at_the_end_of_the_first_listing_keeps_the_backfill() {
    let mut rig = Rig::new();
    for n in 1..=20 {
        rig.add(&n.to_string(), rig.clock - n * HOUR, false);
    }
    let mut plan = Plan::new(Depth::Thorough, Vendor::E2a);
    for number in 1.. {
        let Some(request) = plan.next_request(rig.position.as_ref()) else { break };
        let mut page = rig.page(request.listing, request.cursor);
        // SendHQ's page is empty if all of its rows were another inbox's.
        page.summaries.retain(|_| number != 5);
        let progress = plan.absorb(rig.position.clone(), page).progress;
        rig.position = progress.and_then(|progress| Position::read(&progress.checkpoint, Vendor::E2a));
    }
    assert!(has(&rig.scan(Depth::Background(Watched::default())).history, "20"));
}

#[test]
fn a_checkpoint_counts_only_at_the_vendor_that_last_wrote_it() {
    let migrated = Position::default().progress().checkpoint;
    let of_e2a = Position::read(&migrated, Vendor::E2a).unwrap().progress().checkpoint;
    assert!(Position::read(&of_e2a, Vendor::E2a).is_some());
    assert_eq!(Position::read(&of_e2a, Vendor::Sendhq), None);
}
