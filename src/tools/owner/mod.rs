//! The tools that need the owner's grant: decisions, diagnosis, control of routes and maintenance.

pub mod archive;
pub mod console;
pub mod control;
pub mod deciding;
pub mod decision;
pub mod diagnosis;
pub mod listener;
pub mod pending;
pub mod report;
pub mod status;
pub mod why;

use super::Tool;

pub(super) fn tools() -> impl Iterator<Item = Tool> {
    let groups = [
        status::tools(),
        pending::tools(),
        deciding::tools(),
        why::tools(),
        report::tools(),
        control::tools(),
        console::tools(),
        archive::tools(),
        diagnosis::tools(),
        listener::tools(),
    ];
    groups.into_iter().flatten()
}
