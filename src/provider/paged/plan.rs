//! Which listings make up a scan, and what each page adds to the checkpoint. No I/O and no clock.

use std::{
    collections::{HashMap, VecDeque},
    time::Duration,
};

use super::{
    listing::{Folder, Listing, Page},
    position::{Position, is_history},
};
use crate::{
    config::Vendor,
    mail::listing::{Changes, Listed, Urgency, Watched},
    provider::Capabilities,
    provider::inbox::Depth,
    time::{DAY, MINUTE, Time},
};

/// The provider dates a message before it commits it, so one can appear this far behind newer ones.
const OVERLAP: Duration = Duration::from_mins(5);
const SECOND: Duration = Duration::from_secs(1);
const TICK: Duration = Duration::from_micros(1);
/// A message that is dated further ahead of the provider's own clock has a wrong date.
const CLOCK_PRECISION: Duration = Duration::from_secs(2);
/// A mailbox of this many pages is listed whole at once. The rest of a larger one is left to the backfill.
const FIRST_PAGES: usize = 5;
const SENT_PAGES: usize = 3;

pub struct Plan {
    /// Consumed at the first request, when the steps are planned.
    depth: Option<Depth>,
    pub vendor: Vendor,
    steps: VecDeque<Step>,
}

pub struct Request {
    pub listing: Listing,
    pub cursor: Option<String>,
    pub urgency: Urgency,
}

/// One listing, and what its pages have shown so far.
struct Step {
    goal: Goal,
    listing: Listing,
    cursor: Option<String>,
    pages: usize,
    /// Not counting messages that are dated in the future.
    newest: Time,
    oldest: Option<Time>,
    /// The provider's clock at the first page.
    began: Time,
}

enum Goal {
    /// The newest mail, listed before any fetch can mark it read.
    First,
    /// The unread mail beyond the first pages of a large mailbox. The position is valid only once this is listed too.
    FirstUnread(Position),
    New {
        overlap: Duration,
    },
    /// Mail that is released from review appears at its old date, with no hint.
    Unread,
    Backfill,
    /// `missing` starts as the mirror's trash, and loses each message that the provider's trash still has.
    Trash {
        missing: HashMap<String, Time>,
    },
    /// A message that has left the trash was restored or purged, and only the main list tells which.
    Locate {
        id: String,
    },
    Sent,
    FullPass,
}

impl Step {
    fn new(goal: Goal, folder: Folder, since: Option<Time>, until: Option<Time>) -> Step {
        let listing = Listing { folder, since: since.filter(|&since| since > Time::EPOCH), until };
        Step { goal, listing, cursor: None, pages: 0, newest: Time::EPOCH, oldest: None, began: Time::EPOCH }
    }

    fn new_mail(position: &Position, overlap: Duration) -> Step {
        Step::new(Goal::New { overlap }, Folder::All, Some(position.watermark - overlap), None)
    }

    fn is_done(&self) -> bool {
        match self.goal {
            _ if self.cursor.is_none() => true,
            Goal::First => self.pages == FIRST_PAGES,
            Goal::Sent => self.pages == SENT_PAGES,
            _ => false,
        }
    }
}

impl Plan {
    pub fn new(depth: Depth, vendor: Vendor) -> Plan {
        Plan { depth: Some(depth), vendor, steps: VecDeque::new() }
    }

    /// `None` once the scan is complete. Asking again before `absorb` gives the same request.
    pub fn next_request(&mut self, position: Option<&Position>) -> Option<Request> {
        if let Some(depth) = self.depth.take() {
            self.steps = self.steps_for(depth, position).into();
        }
        let Step { goal, listing, cursor, .. } = self.steps.front()?;
        let urgency = match goal {
            Goal::First | Goal::FirstUnread(_) | Goal::New { .. } => Urgency::Requested,
            Goal::Unread => Urgency::New,
            _ => Urgency::History,
        };
        Some(Request { listing: *listing, cursor: cursor.clone(), urgency })
    }

    fn has_trash(&self) -> bool {
        Capabilities::of(self.vendor).has_trash
    }

    fn steps_for(&self, depth: Depth, position: Option<&Position>) -> Vec<Step> {
        let Some(position) = position else { return vec![Step::new(Goal::First, Folder::All, None, None)] };
        match depth {
            Depth::Latest => vec![Step::new_mail(position, SECOND)],
            Depth::Poll => vec![Step::new_mail(position, if position.is_settled { Duration::ZERO } else { OVERLAP })],
            Depth::First(_) | Depth::Thorough => {
                vec![Step::new_mail(position, OVERLAP), Step::new(Goal::Unread, Folder::Unread, None, None)]
            }
            Depth::Background(Watched { trashed, oldest_unsettled }) => {
                // At the epoch only the trash is left, and listing it ends the backfill. A mailbox that was migrated
                // from format 1 can be at the epoch without having a trash, so it lists one empty second instead.
                let backfill = position.backfill_before.filter(|&before| before > Time::EPOCH || !self.has_trash());
                let trash = Goal::Trash { missing: trashed.into_iter().collect() };
                let steps = [
                    backfill.map(|before| {
                        Step::new(Goal::Backfill, Folder::All, None, Some(before.max(Time::EPOCH + SECOND)))
                    }),
                    self.has_trash().then(|| Step::new(trash, Folder::Trash, None, None)),
                    oldest_unsettled.map(|oldest| Step::new(Goal::Sent, Folder::Sent, Some(oldest), None)),
                    position.full_pass_before.map(|before| Step::new(Goal::FullPass, Folder::All, None, Some(before))),
                ];
                steps.into_iter().flatten().collect()
            }
        }
    }

    /// Takes in the answer to `next_request`.
    pub fn absorb(&mut self, mut position: Option<Position>, page: Page) -> Changes {
        let Some(mut step) = self.steps.pop_front() else { return Changes::default() };
        let times = || page.summaries.iter().map(|summary| summary.created_at);
        step.newest = times().filter(|&time| time <= page.clock + CLOCK_PRECISION).fold(step.newest, Time::max);
        step.oldest = times().chain(step.oldest).min();
        step.began = if step.pages == 0 { page.clock } else { step.began };
        step.pages += 1;
        step.cursor = page.next;
        // The next page may hold more messages of the same instant.
        let rest_before = step.oldest.map(|oldest| oldest + TICK).or(step.listing.until);

        let listed =
            |summary| Listed { is_history: is_history(position.as_ref(), &summary), summary, ..Listed::default() };
        let mut changes = Changes { messages: page.summaries.into_iter().map(listed).collect(), ..Changes::default() };
        match (&mut step.goal, &mut position) {
            (Goal::Backfill, Some(position)) => position.backfill_before = rest_before,
            (Goal::FullPass, Some(position)) => position.full_pass_before = rest_before,
            (Goal::Trash { missing }, _) => {
                for Listed { summary, .. } in &changes.messages {
                    missing.remove(&summary.id);
                }
            }
            _ => {}
        }
        if step.is_done() {
            self.finish(step, rest_before, &mut position, &mut changes);
        } else {
            self.steps.push_front(step);
        }
        Changes { progress: position.as_ref().map(Position::progress), ..changes }
    }

    fn finish(
        &mut self,
        step: Step,
        rest_before: Option<Time>,
        position: &mut Option<Position>,
        changes: &mut Changes,
    ) {
        let Step { goal, cursor, newest, began, .. } = step;
        match (goal, position) {
            (Goal::First, position) => {
                let first = Position {
                    vendor: Some(self.vendor),
                    first_listed_at: began,
                    history_line: newest,
                    backfill_before: if cursor.is_some() { rest_before } else { self.backfill_after_main_list() },
                    watermark: newest,
                    full_pass_at: began,
                    ..Position::default()
                };
                match cursor {
                    Some(_) => {
                        self.steps.push_front(Step::new(Goal::FirstUnread(first), Folder::Unread, None, rest_before))
                    }
                    None => self.begin_polling(position.insert(first)),
                }
            }
            (Goal::FirstUnread(first), position) => self.begin_polling(position.insert(first)),
            (Goal::New { .. }, Some(position)) if position.watermark > began + MINUTE => {
                // The provider's clock was set back, so there is no telling what the last polls have missed.
                position.watermark = began - OVERLAP;
                position.full_pass_before = Some(began);
                self.steps.push_front(Step::new_mail(position, OVERLAP));
            }
            (Goal::New { overlap }, Some(position)) => {
                let stays_settled = position.is_settled && newest <= position.watermark;
                position.watermark = position.watermark.max(newest);
                position.is_settled = stays_settled || (overlap == OVERLAP && began > position.watermark + OVERLAP);
                if !(position.full_pass_at - DAY..position.full_pass_at + DAY).contains(&began) {
                    position.full_pass_before.get_or_insert(began);
                }
                changes.is_caught_up = true;
            }
            (Goal::Backfill, Some(position)) => position.backfill_before = self.backfill_after_main_list(),
            (Goal::Trash { missing }, Some(position)) => {
                position.backfill_before = None;
                for (id, at) in missing {
                    self.steps.push_front(Step::new(
                        Goal::Locate { id },
                        Folder::All,
                        Some(at - SECOND),
                        Some(at + SECOND),
                    ));
                }
            }
            (Goal::Locate { id }, _) => changes.purged.push(id),
            (Goal::FullPass, Some(position)) => (position.full_pass_at, position.full_pass_before) = (began, None),
            (Goal::Unread | Goal::Sent, _) | (_, None) => {}
        }
    }

    /// The trash holds history too, so where there is one, the backfill ends only after it is listed.
    fn backfill_after_main_list(&self) -> Option<Time> {
        self.has_trash().then_some(Time::EPOCH)
    }

    /// Hints are ignored during the first listing, so one more listing follows it at once.
    fn begin_polling(&mut self, position: &Position) {
        self.steps.push_front(Step::new_mail(position, Duration::ZERO));
    }
}
