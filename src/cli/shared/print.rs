//! Printing: aligned and coloured on a terminal, plain in a pipe. Text from mail passes through `line` or `text`,
//! so it cannot carry control sequences.

use std::{
    borrow::Cow,
    fmt::Display,
    io::{IsTerminal, Write},
};

use anstyle::{AnsiColor, Style};
use anyhow::{Context, Result};
use serde::de::DeserializeOwned;
use serde_json::Value;

pub use super::table::{Row, list, short_ids, table, wrapped};
use super::{exit::Exit, when::LOCAL_ZONE};
pub use crate::mail::plain::{one_line as line, printable as text};
use crate::{
    time::{DAY, Time},
    tools::owner::control::Done,
};

pub const PLAIN: Style = Style::new();
pub const BOLD: Style = Style::new().bold();
pub const DIM: Style = Style::new().dimmed();
pub const RED: Style = AnsiColor::Red.on_default();
pub const GREEN: Style = AnsiColor::Green.on_default();
pub const YELLOW: Style = AnsiColor::Yellow.on_default();

#[derive(Clone, Copy)]
pub struct Output {
    pub json: bool,
}

impl Output {
    /// Prints a tool's result: as JSON under `--json`, and otherwise by passing it to `for_a_person`.
    pub fn show<T: DeserializeOwned>(self, result: Value, for_a_person: impl FnOnce(T)) -> Result<Exit> {
        if self.json {
            json(&result);
            return Ok(Exit::Success);
        }
        if let Some(reason) = result["stale_reason"].as_str() {
            warn(reason);
        }
        for_a_person(typed(result)?);
        Ok(Exit::Success)
    }

    /// Prints the result of a tool that only reports what it has done.
    pub fn show_done(self, result: Value) -> Result<Exit> {
        self.show(result, |Done { done }| out(line(&done)))
    }
}

/// Parses a tool's result into its Rust type.
pub fn typed<T: DeserializeOwned>(result: Value) -> Result<T> {
    serde_json::from_value(result).context("the daemon's answer is not as expected; restart it if you have upgraded")
}

pub fn out(text: impl Display) {
    anstream::println!("{text}");
}

/// Like `out`, but fails if the reader has gone away.
pub fn out_or_fail(text: impl Display) -> Result<()> {
    writeln!(anstream::stdout(), "{text}").context("cannot write to standard output")
}

/// Prints a remark to standard error, so that it does not mix with the command's output.
pub fn note(text: impl Display) {
    anstream::eprintln!("{text}");
}

/// Prints a remark that the output is incomplete or out of date.
pub fn warn(text: &str) {
    note(format_args!("{YELLOW}note:{YELLOW:#} {}", line(text)));
}

pub fn json(value: &Value) {
    out(json_text(value));
}

/// JSON with C1 and bidirectional controls escaped. JSON itself allows them, but terminals act on them.
pub fn json_text(value: &Value) -> String {
    let json = if std::io::stdout().is_terminal() { format!("{value:#}") } else { value.to_string() };
    let is_control = |c: char| matches!(c, '\u{7f}'..='\u{9f}' | '\u{202a}'..='\u{202e}' | '\u{2066}'..='\u{2069}');
    let escape =
        |c: char| if is_control(c) { Cow::from(format!("\\u{:04x}", u32::from(c))) } else { c.to_string().into() };
    if json.contains(is_control) { json.chars().map(escape).collect() } else { json }
}

/// The address in a message's From header, which may have none or several.
pub fn sender(header_from: Option<&str>) -> &str {
    header_from.unwrap_or("(no single sender)")
}

pub fn when(time: Time) -> String {
    LOCAL_ZONE.to_datetime(time.timestamp()).strftime("%Y-%m-%d %H:%M").to_string()
}

/// Like `when`, but on a terminal it gives either the year or the time of day.
pub fn when_in_list(time: Time) -> String {
    let whole = when(time);
    match (std::io::stdout().is_terminal(), time.age() < 300 * DAY) {
        (false, _) => whole,
        (true, true) => whole[5..].to_owned(),
        (true, false) => whole[..10].to_owned(),
    }
}

pub fn ago(time: Time) -> String {
    match time.age().as_secs() {
        seconds @ ..120 => format!("{seconds} s ago"),
        seconds @ ..7200 => format!("{} min ago", seconds / 60),
        seconds @ ..172_800 => format!("{} h ago", seconds / 3600),
        seconds => format!("{} days ago", seconds / 86_400),
    }
}
