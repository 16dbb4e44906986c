//! The tools that an agent may call: reading, searching, waiting, filing and sending.

pub mod attachable;
mod compose;
mod drafts;
pub(super) mod filing;
mod labels;
pub mod listing;
pub mod reading;
mod replying;
mod review;
pub mod sending;
pub(super) mod submit;
pub mod threads;
pub mod waiting;
mod watch;
mod which;
mod whoami;

use super::Tool;

pub(super) fn tools() -> impl Iterator<Item = Tool> {
    let groups = [
        whoami::tools(),
        listing::tools(),
        reading::tools(),
        threads::tools(),
        waiting::tools(),
        sending::tools(),
        filing::tools(),
        labels::tools(),
        drafts::tools(),
    ];
    groups.into_iter().flatten()
}
