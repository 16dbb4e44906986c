//! Codex, run with `exec --json`.

use serde::Deserialize;
use serde_with::{As, DefaultOnError};

use super::{
    format::{Format, Reading},
    protocol::Ran,
};
use crate::{
    agent::attempt::Usage,
    config::{self, CommandLine, Route, Target},
};

/// What a command or a tool says when Codex's sandbox or its approval policy has stopped it.
/// Codex prints no event at all for a command that its sandbox stops at once.
const DENIALS: [&str; 4] = ["Read-only file system", "Operation not permitted", "approval is unavailable", "sandbox"];

/// With any of these flags, Codex also runs outside a Git repository.
const SKIP_GIT_CHECK: [&str; 3] = ["--skip-git-repo-check", "--dangerously-bypass-approvals-and-sandbox", "--yolo"];

pub struct Codex;

/// Whether the route runs Codex outside a Git repository, where Codex refuses every task.
pub fn lacks_git_repository(route: &Route) -> bool {
    let (Target::Command { line, directory }, config::Format::Codex) = (route.target(), route.format()) else {
        return false;
    };
    let mut words = line.arguments.iter().flat_map(|argument| argument.splitn(2, '='));
    if words.clone().any(|word| SKIP_GIT_CHECK.contains(&word)) {
        return false;
    }
    let own_choice = words.find(|word| ["-C", "--cd"].contains(word)).and_then(|_| words.next());
    let directory = directory.join(own_choice.unwrap_or_default()).canonicalize();
    directory.is_ok_and(|directory| !directory.ancestors().any(|folder| folder.join(".git").exists()))
}

#[derive(Deserialize)]
#[serde(tag = "type")]
enum Event {
    #[serde(rename = "thread.started")]
    Started { thread_id: String },
    #[serde(rename = "item.completed")]
    Item { item: Item },
    #[serde(rename = "turn.completed")]
    Completed { usage: Option<Usage> },
    #[serde(rename = "turn.failed")]
    Failed { error: Problem },
    /// Codex may recover from this, as when it reconnects.
    #[serde(rename = "error")]
    Error(Problem),
}

#[derive(Default, Deserialize)]
struct Problem {
    message: String,
}

#[serde_with::apply(_ => #[serde(default, with = "As::<DefaultOnError>")])]
#[derive(Deserialize)]
struct Item {
    r#type: String,
    status: String,
    text: String,
    command: String,
    aggregated_output: String,
    tool: String,
    error: Problem,
}

impl Format for Codex {
    fn arguments(&self, line: &CommandLine, session: Option<&str>) -> Vec<String> {
        let mut arguments = line.arguments.clone();
        if !arguments.iter().any(|argument| argument == "exec") {
            // A launcher such as `npx` takes its own arguments first.
            arguments.insert(if line.name() == "codex" { 0 } else { arguments.len() }, "exec".into());
        }
        arguments.retain(|argument| argument != "--json" && argument != "-");
        let resume = session.into_iter().flat_map(|id| ["resume", id]);
        arguments.extend(resume.chain(["--json", "-"]).map(str::to_owned));
        arguments
    }

    /// Its events hold the output of every command that it runs.
    fn max_output_bytes(&self) -> usize {
        32 << 20
    }

    fn counts_whole_session(&self) -> bool {
        true
    }

    fn read(&self, ran: &Ran) -> Reading {
        let (mut reading, mut last_word, mut is_complete) = (Reading::default(), String::new(), false);
        for event in ran.output.lines().filter_map(|line| serde_json::from_str(line).ok()) {
            match event {
                Event::Started { thread_id } => reading.session = Some(thread_id),
                Event::Item { item } if item.r#type == "agent_message" => last_word = item.text,
                Event::Item { item } => reading.denials.extend(item.denial()),
                Event::Completed { usage } => (is_complete, reading.usage, reading.error) = (true, usage, None),
                Event::Failed { error } => (is_complete, reading.error) = (false, Some(error.message)),
                Event::Error(problem) => reading.error = Some(problem.message),
            }
        }
        Reading {
            answer: (is_complete && ran.has_succeeded()).then_some(last_word),
            lacks_session: reading.session.is_none() && ran.errors.contains("no rollout found"),
            ..reading
        }
    }
}

impl Item {
    /// What was tried, if it was denied.
    fn denial(self) -> Option<String> {
        let says_denied =
            DENIALS.iter().any(|words| self.aggregated_output.contains(words) || self.error.message.contains(words));
        let is_denied = self.status == "declined" || (self.status == "failed" && says_denied);
        is_denied.then(|| {
            [self.command, self.tool, self.r#type].into_iter().find(|name| !name.is_empty()).unwrap_or_default()
        })
    }
}
