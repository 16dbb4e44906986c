//! The message listing: its defaults, filters and cursor.

use std::ops::Bound::{Excluded, Unbounded};

use axum::extract::State;
use axum::response::{IntoResponse, Response};
use jiff::Timestamp;
use serde::{Deserialize, Serialize};

use super::Target;
use super::input::{self, Params, bad_filter};
use crate::sandbox::error::{Error, Result, require};
use crate::sandbox::gateway::{Index, Position, Shared};
use crate::sandbox::message::Direction::{self, Inbound, Outbound};
use crate::sandbox::message::ReadStatus::{self, Read, Unread};
use crate::sandbox::message::Summary;

const MAX_FILTER_BYTES: usize = 200;
const MAX_LABELS: usize = 50;

#[derive(Serialize)]
struct Filters<'a> {
    mailbox: &'a str,
    direction: Option<Direction>,
    read_status: Option<ReadStatus>,
    ascending: bool,
    deleted: bool,
    since: Option<Timestamp>,
    until: Option<Timestamp>,
    from: String,
    subject: String,
    conversation_id: Option<&'a str>,
    labels: Vec<String>,
}

#[derive(Serialize, Deserialize)]
struct Cursor {
    last: Position,
    /// The `since` that the first page used. Under the `ignore_overlap` fault it is later than the caller's.
    since: Option<Timestamp>,
}

#[derive(Serialize)]
struct Page<'a> {
    items: &'a [&'a Summary],
    next_cursor: Option<String>,
}

pub async fn list(State(gateway): State<Shared>, target: Target, params: Params) -> Result<Response> {
    let limit = params.limit()?;
    let filters = Filters::read(&target.mailbox, &params)?;
    let mut gateway = gateway.lock();
    let newest_listed = gateway.mailbox(&target.mailbox).newest_listed;
    let (last, since) = match params.cursor(&filters)? {
        Some(Cursor { last, since }) => (Some(last), since),
        None if gateway.faults.ignore_overlap && filters.since.is_some() => (None, filters.since.max(newest_listed)),
        None => (None, filters.since),
    };

    // No id is empty, so a position with an empty id sorts just before all rows with that time.
    let before = |time| (time, String::new());
    let (start, end) = (since.map(before), filters.until.map(before));
    let (start, end) = if filters.ascending { (last.or(start), end) } else { (start, last.or(end)) };
    let is_empty = start.is_some() && end.is_some() && start >= end;
    let range = (start.map_or(Unbounded, Excluded), end.map_or(Unbounded, Excluded));
    let index = gateway.positions(&target.mailbox, filters.index());
    let mut positions = if is_empty { Default::default() } else { index.range(range) };
    let positions = std::iter::from_fn(|| if filters.ascending { positions.next() } else { positions.next_back() });
    let mut rows = positions.map(|(_, id)| &gateway.message(id).summary).filter(|row| filters.matches(row));

    let items: Vec<_> = rows.by_ref().take(limit).collect();
    let next_cursor = rows.next().and(items.last()).map(|row| {
        let last = (row.created_at, row.id.clone());
        input::cursor(&Cursor { last, since }, &filters)
    });
    let response = axum::Json(Page { items: &items, next_cursor }).into_response();
    let newest = items.iter().map(|row| row.created_at).max();
    gateway.mailbox(&target.mailbox).newest_listed = newest_listed.max(newest);
    Ok(response)
}

impl<'a> Filters<'a> {
    fn read(mailbox: &'a str, params: &'a Params) -> Result<Self> {
        require(params.text("filter").is_none(), || Error::new(501, "not_implemented", "the sandbox has no `filter`"))?;
        let deleted = params.flag("deleted")?;
        let directions = [("inbound", Some(Inbound)), ("outbound", Some(Outbound)), ("all", None)];
        let direction = params.choice("direction", &directions)?.unwrap_or((!deleted).then_some(Inbound));
        let statuses = [("unread", Some(Unread)), ("read", Some(Read)), ("all", None)];
        let default_status = (direction == Some(Inbound) && !deleted).then_some(Unread);
        let read_status = params.choice("read_status", &statuses)?.unwrap_or(default_status);
        require(direction != Some(Outbound) || read_status.is_none(), || bad_filter("sent mail has no read status"))?;

        let phrase = |name| {
            let text = params.text(name).unwrap_or_default();
            require(text.len() <= MAX_FILTER_BYTES, || bad_filter(&format!("{name} is too long")))?;
            Ok(text.to_lowercase())
        };
        let labels = params.text("labels").into_iter().flat_map(|labels| labels.split(',')).map(input::label);
        let labels = labels.collect::<Option<Vec<_>>>().filter(|labels| labels.len() <= MAX_LABELS);
        let (since, until) = params.period()?;
        Ok(Self {
            mailbox,
            direction,
            // With both directions, `unread` is ignored.
            read_status: read_status.filter(|status| direction.is_some() || *status == Read),
            ascending: params.choice("sort", &[("asc", true), ("desc", false)])?.unwrap_or_default(),
            deleted,
            since,
            until,
            from: phrase("from")?,
            subject: phrase("subject_contains")?,
            conversation_id: params.text("conversation_id"),
            labels: labels.ok_or_else(|| bad_filter("labels are too many or malformed"))?,
        })
    }

    fn index(&self) -> Index {
        match (self.deleted, self.direction, self.read_status) {
            (true, ..) => Index::Trash,
            (_, Some(Outbound), _) => Index::Outbound,
            (.., Some(Unread)) => Index::Unread,
            _ => Index::Live,
        }
    }

    fn matches(&self, row: &Summary) -> bool {
        let contains = |text: &str, phrase: &str| phrase.is_empty() || text.to_lowercase().contains(phrase);
        self.direction.is_none_or(|direction| row.direction == direction)
            && self.read_status.is_none_or(|status| row.read_status == status)
            && self.conversation_id.is_none_or(|id| row.conversation_id.as_deref() == Some(id))
            && self.labels.iter().all(|label| row.labels.contains(label))
            && contains(row.header_from.as_deref().unwrap_or_default(), &self.from)
            && contains(&row.subject, &self.subject)
    }
}
