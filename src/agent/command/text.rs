//! Any program: the prompt is its standard input, and the answer is its standard output.

use super::{
    format::{Format, Reading},
    protocol::Ran,
};
use crate::config::CommandLine;

pub struct Text;

impl Format for Text {
    fn arguments(&self, line: &CommandLine, _: Option<&str>) -> Vec<String> {
        line.arguments.clone()
    }

    fn read(&self, ran: &Ran) -> Reading {
        let without_colours = || anstream::adapter::strip_str(&ran.output).to_string();
        Reading { answer: ran.has_succeeded().then(without_colours), ..Reading::default() }
    }
}
