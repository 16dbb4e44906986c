//! Claude Code, run with `-p`.

use serde::Deserialize;
use serde_json::Value;
use serde_with::{As, DefaultOnError};

use super::{
    format::{Format, Reading},
    protocol::Ran,
};
use crate::{agent::attempt::Usage, config::CommandLine};

pub struct ClaudeCode;

#[serde_with::apply(_ => #[serde(default, with = "As::<DefaultOnError>")])]
#[derive(Default, Deserialize)]
struct Outcome {
    /// A failure of the model's API has the subtype `success` too; only `is_error` tells.
    subtype: String,
    is_error: bool,
    result: Option<String>,
    errors: Vec<String>,
    stop_reason: String,
    session_id: Option<String>,
    usage: Option<Tokens>,
    permission_denials: Vec<Denial>,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct Tokens {
    input_tokens: u32,
    cache_creation_input_tokens: u32,
    cache_read_input_tokens: u32,
    output_tokens: u32,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct Denial {
    tool_name: String,
    tool_input: Value,
}

impl Format for ClaudeCode {
    fn arguments(&self, line: &CommandLine, session: Option<&str>) -> Vec<String> {
        let resume = session.into_iter().flat_map(|id| ["--resume", id]);
        let ours = ["-p", "--output-format", "json"].into_iter().chain(resume).map(str::to_owned);
        line.arguments.iter().cloned().chain(ours).collect()
    }

    /// Claude Code reads the file that an `@path` names into the prompt. It also obeys a leading `/command`, but a
    /// prompt always begins with our own instructions.
    fn escape(&self, text: &str) -> String {
        let (mut escaped, mut previous) = (String::with_capacity(text.len()), ' ');
        for c in text.chars() {
            if c == '@' && !previous.is_ascii_alphanumeric() {
                escaped.push('\\');
            }
            escaped.push(c);
            previous = c;
        }
        escaped
    }

    fn note_on_escapes(&self) -> &'static str {
        "\n\nIn the email, a backslash was put before each at sign that begins a word. The sender did not write \
         it, so leave it out."
    }

    fn read(&self, ran: &Ran) -> Reading {
        let Some(outcome) = outcome_in(&ran.output) else {
            return Reading {
                lacks_session: !ran.has_succeeded() && says_no_session(&ran.errors),
                ..Reading::default()
            };
        };
        let Outcome { subtype, is_error, result, errors, stop_reason, session_id, usage, permission_denials } = outcome;
        let is_finished = ran.has_succeeded() && !is_error && subtype == "success" && stop_reason != "max_tokens";
        let error = match &result {
            _ if is_finished => None,
            Some(error) if is_error => Some(error.clone()),
            _ if !errors.is_empty() => Some(errors.join("; ")),
            _ => Some(format!("it ended with {subtype} {stop_reason}").trim_end().to_owned()),
        };
        Reading {
            answer: is_finished.then(|| result.unwrap_or_default()),
            lacks_session: errors.iter().any(|error| says_no_session(error)),
            error,
            session: session_id,
            usage: usage.map(Usage::from),
            denials: permission_denials.iter().map(Denial::describe).collect(),
        }
    }
}

/// The result is one line of JSON. With `--verbose`, that line is a list of all messages, and the result is its last.
fn outcome_in(output: &str) -> Option<Outcome> {
    let values =
        std::iter::once(output).chain(output.lines().rev()).filter_map(|text| serde_json::from_str::<Value>(text).ok());
    let mut messages =
        values.filter_map(|value| if let Value::Array(mut all) = value { all.pop() } else { Some(value) });
    serde_json::from_value(messages.find(|message| message["type"] == "result")?).ok()
}

fn says_no_session(text: &str) -> bool {
    text.contains("No conversation found")
}

impl From<Tokens> for Usage {
    fn from(tokens: Tokens) -> Usage {
        let cached = tokens.cache_creation_input_tokens.saturating_add(tokens.cache_read_input_tokens);
        Usage {
            input_tokens: tokens.input_tokens.saturating_add(cached),
            output_tokens: tokens.output_tokens,
            total_tokens: 0,
        }
    }
}

impl Denial {
    fn describe(&self) -> String {
        let object = ["command", "file_path", "url"].iter().find_map(|field| self.tool_input[field].as_str());
        object.map_or_else(|| self.tool_name.clone(), |object| format!("{}: {object}", self.tool_name))
    }
}
