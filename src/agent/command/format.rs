//! What differs between the kinds of program: how one is called, and how its result is read.

use super::protocol::{End, Ran};
use crate::{agent::attempt::Usage, config::CommandLine};

pub trait Format: Send + Sync {
    /// All the arguments. With `session`, they continue that session. None widens what the program may do.
    fn arguments(&self, line: &CommandLine, session: Option<&str>) -> Vec<String>;

    /// Makes sure that the program takes text from mail as text.
    fn escape(&self, text: &str) -> String {
        text.to_owned()
    }

    /// What the agent must know about `escape`, if that has changed the text.
    fn note_on_escapes(&self) -> &'static str {
        ""
    }

    fn max_output_bytes(&self) -> usize {
        8 << 20
    }

    /// Whether the usage that a run reports is that of its whole session.
    fn counts_whole_session(&self) -> bool {
        false
    }

    fn read(&self, ran: &Ran) -> Reading;
}

#[derive(Debug, Default, PartialEq)]
pub struct Reading {
    /// `None` unless the program finished its work and gave this as its last word.
    pub answer: Option<String>,
    /// The failure that the program reported in its output.
    pub error: Option<String>,
    pub session: Option<String>,
    /// The session that was to be continued does not exist, so nothing was done.
    pub lacks_session: bool,
    pub usage: Option<Usage>,
    pub denials: Vec<String>,
}

impl Ran {
    pub fn has_succeeded(&self) -> bool {
        self.end == End::Exited(0)
    }
}
