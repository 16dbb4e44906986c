//! A request for a list of messages, and one page of the answer.

use crate::{mail::Summary, time::Time};

#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub enum Folder {
    /// Both directions, read or not, but not the trash.
    #[default]
    All,
    Unread,
    Sent,
    Trash,
}

/// The messages of a folder within a span of time, newest first.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub struct Listing {
    pub folder: Folder,
    /// Inclusive.
    pub since: Option<Time>,
    /// Exclusive.
    pub until: Option<Time>,
}

pub struct Page {
    pub summaries: Vec<Summary>,
    /// The cursor of the next page.
    pub next: Option<String>,
    /// The provider's clock when it answered, to the second; ours if it did not say.
    pub clock: Time,
}
