//! What the checkpoint of a paged provider holds. Its JSON is stored, so a change to it needs a migration.

use serde::{Deserialize, Serialize};

use crate::{
    config::Vendor,
    mail::{
        Summary,
        listing::{Checkpoint, Progress},
    },
    time::Time,
};

/// All times are by the provider's clock. The fields with a default may be missing from a migrated checkpoint.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Position {
    /// Whose listing this describes.
    #[serde(default)]
    pub vendor: Option<Vendor>,
    pub first_listed_at: Time,
    /// The time of the newest message in the first listing.
    pub history_line: Time,
    /// History from before this time is still to be listed. It is the epoch while only the trash is left.
    pub backfill_before: Option<Time>,
    /// The time of the newest message in a complete listing of new mail.
    #[serde(default)]
    pub watermark: Time,
    /// Whether the minutes before the watermark were listed late enough that no new message can still appear in them.
    #[serde(default)]
    pub is_settled: bool,
    /// When the whole mailbox was last listed.
    #[serde(default)]
    pub full_pass_at: Time,
    /// Where a full pass that is under way goes on.
    pub full_pass_before: Option<Time>,
}

impl Position {
    /// `None` for a checkpoint that another vendor wrote. The mailbox is then listed as if it were new.
    pub fn read(checkpoint: &Checkpoint, vendor: Vendor) -> Option<Position> {
        let position: Position = serde_json::from_str(&checkpoint.0).ok()?;
        position.vendor.is_none_or(|it| it == vendor).then_some(Position { vendor: Some(vendor), ..position })
    }

    pub fn progress(&self) -> Progress {
        Progress {
            checkpoint: Checkpoint(serde_json::json!(self).to_string()),
            first_listed_at: self.first_listed_at,
            listed_through: self.watermark,
            backfill_before: self.backfill_before,
        }
    }
}

/// Whether a message was there at the first listing, and had been read or trashed by then.
///
/// Once the backfill is over, an old message that turns up was committed late or released from review, and is new.
pub fn is_history(position: Option<&Position>, summary: &Summary) -> bool {
    let was_there_at_first =
        position.is_none_or(|at| summary.created_at <= at.history_line && at.backfill_before.is_some());
    was_there_at_first && (!summary.unread || summary.deleted_at.is_some())
}
