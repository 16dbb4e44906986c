//! A whole listing, newest first, out of offset paging.
//!
//! An arrival moves rows to higher offsets and a deletion to lower ones. So a cursor holds the last row read as well
//! as its offset, and a page counts only if it reaches back to that row. Received and sent mail take different
//! filters, so each is read as a separate list, here called a lane, and the two are merged by time.

use std::{collections::VecDeque, time::Duration};

use reqwest::Method;
use serde::{Deserialize, Serialize};

use super::wire;
use crate::{
    mail::{Address, Direction, Summary},
    provider::{
        Fault, FaultKind,
        paged::{Folder, Listing, Page},
        rest::Rest,
    },
    time::Time,
};

const PAGE_ROWS: usize = 100;
/// Requests spent on finding the last row again, before the list is taken not to page at all.
const MAX_SEEKS: usize = 64;
/// Whether `after` and `before` are inclusive, and how precise, is not published.
const MARGIN: Duration = Duration::from_secs(1);

/// Where a lane stopped.
#[derive(Default, Serialize, Deserialize)]
struct Place {
    /// The offset of the next row, as of the last request.
    offset: usize,
    last: Option<(String, Time)>,
    ended: bool,
}

impl Place {
    /// How many leading `rows` have been read before.
    fn passed(&self, rows: &[Summary]) -> usize {
        let Some((id, time)) = &self.last else { return 0 };
        match rows.iter().position(|row| row.id == *id) {
            Some(index) => index + 1,
            None => rows.iter().take_while(|row| row.created_at > *time).count(),
        }
    }
}

struct Lane {
    place: Place,
    rows: VecDeque<Summary>,
    /// The provider's clock, if this lane made a request.
    clock: Option<Time>,
}

impl Lane {
    /// Reads the rows that follow `place`. The page size may be capped, so only finding none ends a lane.
    async fn read(rest: &Rest, filter: &[(&str, &str)], listing: &Listing, mut place: Place) -> Result<Lane, Fault> {
        if place.ended {
            return Ok(Lane { place, rows: VecDeque::new(), clock: None });
        }
        let (mut offset, mut stride) = (place.offset.saturating_sub(1), PAGE_ROWS / 2);
        for _ in 0..MAX_SEEKS {
            let (mut rows, clock) = rows(rest, filter, listing, offset).await?;
            match place.passed(&rows) {
                0 if offset > 0 => (offset, stride) = (offset.saturating_sub(stride), stride.saturating_mul(2)),
                passed if passed == rows.len() && passed > 1 => offset += passed - 1,
                passed => {
                    (place.offset, place.ended) = (offset + passed, passed == rows.len());
                    return Ok(Lane { place, rows: rows.split_off(passed).into(), clock });
                }
            }
        }
        Err(Fault::malformed("its list does not follow the offset"))
    }

    fn take(&mut self) -> Option<Summary> {
        let row = self.rows.pop_front()?;
        self.place.offset += 1;
        self.place.last = Some((row.id.clone(), row.created_at));
        Some(row)
    }
}

async fn rows(
    rest: &Rest,
    filter: &[(&str, &str)],
    listing: &Listing,
    offset: usize,
) -> Result<(Vec<Summary>, Option<Time>), Fault> {
    let bound = |time: Time| format!("{:.3}", time.timestamp());
    let request = rest
        .request(Method::GET, &["emails"])
        .query(filter)
        .query(&[("after", listing.since.map(|since| bound(since - MARGIN)))])
        .query(&[("before", listing.until.map(|until| bound(until + MARGIN)))])
        .query(&[("limit", PAGE_ROWS), ("offset", offset)]);
    let answer = rest.read(request).await?;
    let list: wire::List<wire::Email> = answer.json()?;
    let unreadable = || Summary { created_at: Time::now(), ..Summary::default() };
    Ok((
        list.data.iter().map(|row| row.as_ref().map_or_else(unreadable, wire::Email::summary)).collect(),
        answer.date(),
    ))
}

pub async fn page(
    rest: &Rest,
    mailbox: &Address,
    inbox_id: &str,
    listing: &Listing,
    cursor: Option<&str>,
) -> Result<Page, Fault> {
    let received = [("direction", "in"), ("inbox_id", inbox_id)];
    let unread = [("direction", "in"), ("inbox_id", inbox_id), ("unread", "true")];
    let sent = [("direction", "out"), ("from", mailbox.as_str())];
    let filters: &[&[_]] = match listing.folder {
        Folder::All => &[&received, &sent],
        Folder::Unread => &[&unread],
        Folder::Sent => &[&sent],
        Folder::Trash => &[],
    };
    let places: Vec<Place> = serde_json::from_str(cursor.unwrap_or("[]"))
        .map_err(|_| Fault::new(FaultKind::Refused, "invalid_cursor", "the cursor is not from this listing"))?;
    let (mut places, mut lanes) = (places.into_iter(), Vec::new());
    for filter in filters {
        lanes.push(Lane::read(rest, filter, listing, places.next().unwrap_or_default()).await?);
    }

    let is_wanted = |row: &Summary| {
        !row.id.is_empty()
            && listing.since.is_none_or(|since| row.created_at >= since)
            && listing.until.is_none_or(|until| row.created_at < until)
            // `from` may match by substring.
            && (row.direction == Direction::Inbound || row.sender().as_ref() == Some(mailbox))
    };
    let summaries = std::iter::from_fn(|| newest(&mut lanes)).filter(is_wanted).collect();
    let clock = lanes.iter().filter_map(|lane| lane.clock).max().unwrap_or_else(Time::now);
    let places: Vec<_> = lanes.into_iter().map(|lane| lane.place).collect();
    let next = places.iter().any(|place| !place.ended).then(|| serde_json::json!(places).to_string());
    Ok(Page { summaries, next, clock })
}

/// The next row of the merge, unless a lane has to read on first.
fn newest(lanes: &mut [Lane]) -> Option<Summary> {
    let open = lanes.iter_mut().filter(|lane| !lane.place.ended);
    open.max_by_key(|lane| lane.rows.front().map_or(Time(i64::MAX), |row| row.created_at))?.take()
}
