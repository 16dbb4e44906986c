//! The providers' administration rows, as tools.

use super::{Grant, Tool, Tools};

pub fn tools(_: &Tools, _: &Grant) -> Vec<&'static Tool> {
    Vec::new()
}
