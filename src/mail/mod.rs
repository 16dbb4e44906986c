//! Mail as values: addresses, parsing, agent-facing text, trust and search syntax. No I/O, no clock.

mod address;
pub mod answer;
pub mod fold;
pub mod listing;
pub mod location;
pub mod marker;
pub mod markup;
pub mod notice;
mod outgoing;
pub mod parsed;
pub mod plain;
pub mod query;
pub mod repeat;
pub mod results;
pub mod stop;
mod summary;
pub mod trust;

pub use address::{Address, Pattern};
pub use outgoing::{Accepted, File, Outgoing, Purpose, Receipt, Template};
pub use summary::{Change, Direction, Label, Sending, Stage, Summary};

/// The largest message that is mirrored or imported. Gmail takes 25 MB of files, which MIME inflates.
pub const MAX_MESSAGE_BYTES: usize = 40 << 20;

/// How much of a message's text is shown unless more is asked for.
pub const SHOWN_CHARS: usize = 20_000;

/// A window's text, saying so where it was cut.
pub fn with_cut_marked(window: &plain::Window) -> String {
    match window.next_offset {
        Some(next) => format!(
            "{}\n[cut at {next} of {} characters; the rest is at offset {next}]",
            window.text, window.total_chars
        ),
        None => window.text.to_owned(),
    }
}
