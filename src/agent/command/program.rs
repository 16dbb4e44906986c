//! One turn of a program: its prompt, its session, and what its end means.

use std::{
    path::{Path, PathBuf},
    sync::Arc,
};

use async_trait::async_trait;
use sha2::{Digest, Sha256};
use tokio::task::spawn_blocking;

use super::{
    claude_code::ClaudeCode,
    codex::Codex,
    format::{Format, Reading},
    link::Supervisor,
    protocol::{End, Ran, Run, Setup},
    session::Session,
    startable::check_startable,
    text::Text,
    workspace::Workspace,
};
use crate::{
    agent::{
        attempt::{Failure, Output, Unavailable},
        contract::Agent,
        conversation::{Conversation, Role},
        profile::{ContextSize, Profile},
    },
    config::{self, CommandLine, Dialect, History, Places, Route},
    files,
    mail::plain::{head, one_line, printable},
};

/// `EX_TEMPFAIL`: the program has done nothing, and wants to be tried later.
const TRY_LATER: i32 = 75;
const SHOWN_ERROR_BYTES: usize = 1000;
const SHOWN_DENIAL_CHARS: usize = 200;
const SHOWN_DENIALS: usize = 10;

pub struct Program {
    route: Arc<Route>,
    line: CommandLine,
    directory: PathBuf,
    format: &'static dyn Format,
    /// Our own folder for locks and session ids.
    state: PathBuf,
}

impl Program {
    pub fn new(route: &Arc<Route>, line: &CommandLine, directory: &Path, places: &Places) -> Program {
        let format: &dyn Format = match route.format() {
            config::Format::ClaudeCode => &ClaudeCode,
            config::Format::Codex => &Codex,
            _ => &Text,
        };
        Program {
            route: route.clone(),
            line: line.clone(),
            directory: directory.to_owned(),
            format,
            state: places.commands(),
        }
    }

    /// A coding agent may not touch paths outside its directory. The name is the same in every turn of a session, so
    /// that the paths which the session remembers stay right.
    fn workspace(&self, session: &str) -> Workspace {
        let parent = if self.route.format().is_coding_agent() { &self.directory } else { &self.state };
        Workspace(parent.join(format!(".restante-{}", self.name_for(session))))
    }

    fn name_for(&self, session: &str) -> String {
        short_hash(&format!("{} {} {} {session}", self.route.name, self.route.format(), self.directory.display()))
    }

    /// Where the id of the program's session is kept, if the route continues sessions.
    fn session_file(&self, session: &str) -> Option<PathBuf> {
        let resumes = self.route.format().is_coding_agent() && self.route.history != History::None;
        resumes.then(|| self.state.join(format!("{}.session", self.name_for(session))))
    }

    async fn prepare(&self, conversation: &Conversation, workspace: &Workspace) -> anyhow::Result<Supervisor> {
        files::create_private_dir(&self.state)?;
        let lock =
            self.state.join(format!("{}.lock", short_hash(&self.directory.canonicalize()?.display().to_string())));
        let setup = Setup { lock, is_shared: self.route.concurrency() > 1, workspace: workspace.0.clone() };
        let supervisor = Supervisor::start(&setup).await?;
        let (workspace, folders) = (workspace.clone(), conversation.attachment_folders.clone());
        spawn_blocking(move || workspace.fill(&folders)).await??;
        Ok(supervisor)
    }

    /// Builds the `Run` request for the supervisor. A continued session already has the history, and gets only the new
    /// mail.
    fn order(&self, conversation: &Conversation, workspace: &Workspace, session: Option<&Session>) -> Run {
        let attach_dir = workspace.outgoing().display().to_string();
        let mut input = conversation.instructions.clone();
        if self.route.replies() {
            input += &format!(
                "\n\nTo attach files to the reply, put them in the folder {attach_dir} (RESTANTE_ATTACH_DIR)."
            );
        }
        let (unknown, reply_lead) = match session {
            Some(session) => {
                (session.unknown_part_of(&conversation.utterances), "The last reply that was really sent is:\n")
            }
            None => (conversation.utterances.iter().map(|it| (it.role, it.text.as_str())).collect(), "You replied:\n"),
        };
        let mut dialogue = String::new();
        for (role, text) in unknown {
            let lead = if role == Role::Assistant { reply_lead } else { "" };
            dialogue.extend(["\n\n", lead, text]);
        }
        let escaped = self.format.escape(&dialogue);
        if escaped != dialogue {
            input += self.format.note_on_escapes();
        }
        input += &escaped;
        let variables = [
            ("RESTANTE_MESSAGE_ID", conversation.message_id.clone()),
            ("RESTANTE_THREAD_ID", conversation.thread_id.clone()),
            ("RESTANTE_ATTACH_DIR", attach_dir),
            ("PWD", self.directory.display().to_string()),
        ];
        Run {
            program: self.line.program.clone(),
            arguments: self.format.arguments(&self.line, session.map(|it| it.id.as_str())),
            directory: self.directory.clone(),
            variables: variables.map(|(name, value)| (name.to_owned(), value)).into(),
            input: input + "\n",
            deadline: self.route.deadline(),
            max_output_bytes: self.format.max_output_bytes(),
        }
    }

    /// Continues the thread's session, or starts one with the thread's history if there is none.
    async fn converse(
        &self,
        supervisor: &mut Supervisor,
        conversation: &Conversation,
        workspace: &Workspace,
    ) -> Result<(Ran, Reading), Failure> {
        let file = self.session_file(&conversation.session);
        let mut session = file.as_deref().and_then(Session::read);
        loop {
            let ran = supervisor.run(&self.order(conversation, workspace, session.as_ref())).await?;
            let mut reading = self.format.read(&ran);
            if reading.lacks_session && session.is_some() {
                session = None;
                continue;
            }
            if let Some((file, id)) = file.as_ref().zip(reading.session.clone()) {
                let usage = reading.usage.or(session.as_ref().and_then(|it| it.usage));
                Session::new(id, usage, &conversation.utterances, reading.answer.as_deref().unwrap_or_default())
                    .write(file);
            }
            if let Some(session) = session.filter(|_| self.format.counts_whole_session()) {
                reading.usage = reading.usage.map(|total| session.share_of(total));
            }
            conversation.tokens.add(reading.usage);
            return Ok((ran, reading));
        }
    }

    fn failure(&self, ran: &Ran, reading: &Reading) -> Failure {
        let name = self.line.name();
        let words = [reading.error.as_deref().unwrap_or_default(), &ran.errors].map(shown_error);
        let words = Some(words.join("\n").trim().to_owned()).filter(|words| !words.is_empty());
        let cause = match ran.end {
            End::Exited(TRY_LATER) => {
                return Unavailable {
                    quote: words,
                    ..Unavailable::because(format_args!("{name} exited with {TRY_LATER}"))
                }
                .into();
            }
            End::Exited(0) => format!("{name} gave no finished answer"),
            End::Exited(code) => format!("{name} exited with {code}"),
            End::Signalled(signal) => format!("{name} was ended by signal {signal}"),
            End::TimedOut => format!("{name} was stopped, since it had no answer within {:?}", self.route.deadline()),
            End::TooMuchOutput => {
                format!("{name} was stopped, since its output passed {} MiB", self.format.max_output_bytes() >> 20)
            }
        };
        let denied = (!reading.denials.is_empty())
            .then(|| format!("; it was denied {}", shown_denials(&reading.denials).join(", ")));
        Failure::MayHaveStarted(format!(
            "{cause}{}{}",
            denied.unwrap_or_default(),
            words.map(|words| format!(": {words}")).unwrap_or_default()
        ))
    }
}

#[async_trait]
impl Agent for Program {
    async fn describe(&self) -> Result<Profile, Unavailable> {
        check_startable(&self.route, std::env::var_os("PATH").as_deref()).map_err(Unavailable::misconfigured)?;
        Ok(Profile {
            model: None,
            dialect: Dialect::Text,
            context: ContextSize::Managed,
            is_small: false,
            lacks_a_model: false,
            review_by_default: None,
            needs_identical_repeats: false,
        })
    }

    fn attachment_folder(&self, session: &str) -> Option<PathBuf> {
        Some(self.workspace(session).incoming())
    }

    async fn run(&self, _: &Profile, conversation: &Conversation) -> Result<Output, Failure> {
        let workspace = self.workspace(&conversation.session);
        let mut supervisor = self.prepare(conversation, &workspace).await.map_err(Unavailable::because)?;
        let conversed = self.converse(&mut supervisor, conversation, &workspace).await;
        let collected = spawn_blocking(move || workspace.collect()).await;
        supervisor.finish().await;
        let ((ran, mut reading), (files, dropped_files)) = (conversed?, collected.unwrap_or_default());
        let text = match reading.answer.take() {
            Some(text) if text.trim().is_empty() && !files.is_empty() => "The files are attached.".to_owned(),
            Some(text) if !text.trim().is_empty() || !self.route.replies() => text,
            _ => return Err(self.failure(&ran, &reading)),
        };
        Ok(Output { text, usage: reading.usage, files, dropped_files, denials: shown_denials(&reading.denials) })
    }
}

fn short_hash(text: &str) -> String {
    hex::encode(&Sha256::digest(text)[..6])
}

/// The last part of an error text, without colours or control characters.
fn shown_error(text: &str) -> String {
    let text = anstream::adapter::strip_str(text).to_string();
    printable(text[text.ceil_char_boundary(text.len().saturating_sub(SHOWN_ERROR_BYTES))..].trim()).into_owned()
}

fn shown_denials(denials: &[String]) -> Vec<String> {
    let mut shown: Vec<_> =
        denials.iter().map(|denial| one_line(head(denial, SHOWN_DENIAL_CHARS)).into_owned()).collect();
    shown.dedup();
    shown.truncate(SHOWN_DENIALS);
    shown
}
