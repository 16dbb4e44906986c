//! A route: which mail goes to which local endpoint, and what becomes of the answer.

use std::{
    fmt,
    num::{NonZeroU32, NonZeroUsize},
    path::{Path, PathBuf},
    time::Duration,
};

use anyhow::{bail, ensure};
use serde::Deserialize;
use url::Url;

use super::{Allowed, CommandLine, Name, one_or_many};
use crate::{
    files,
    mail::{Address, Label, Pattern, Summary},
    net,
    secrets::{Secret, Source},
    time::{HOUR, MINUTE, Period},
};

const MIN_CONTEXT_BYTES: usize = 2000;

#[derive(Clone, Debug, PartialEq, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Route {
    pub name: Name,
    /// A route has either this or `command`.
    #[serde(default, deserialize_with = "super::some_url")]
    pub url: Option<Url>,
    pub command: Option<CommandLine>,
    /// Where `command` runs.
    pub directory: Option<PathBuf>,
    pub format: Option<Format>,
    /// Lets `url` be another machine.
    #[serde(default)]
    pub remote: bool,
    pub token_file: Option<PathBuf>,
    #[serde(default)]
    pub token_in_keychain: bool,
    /// From a flag or the environment; never from the file.
    #[serde(skip)]
    pub token: Option<Secret>,
    /// Signs the `event` format, in place of the secret that we generate.
    pub secret_file: Option<PathBuf>,

    #[serde(default, deserialize_with = "one_or_many")]
    pub mailbox: Vec<Pattern>,
    #[serde(default, deserialize_with = "one_or_many")]
    pub from: Vec<Pattern>,
    pub subject: Option<String>,
    pub label: Option<Label>,
    pub conversation: Option<String>,
    /// The route gets only the mail that its `restante listen` client asks for.
    #[serde(skip)]
    pub on_request: bool,

    #[serde(default, deserialize_with = "some_list")]
    pub allow: Option<Vec<Allowed>>,
    #[serde(default, deserialize_with = "one_or_many")]
    pub answer_automated: Vec<Pattern>,
    pub reply: Option<ReplyMode>,
    /// Copy every recipient of a message into its reply, and not only those who are allowed.
    #[serde(default)]
    pub reply_all: bool,
    /// Added to every automatic reply.
    pub signature: Option<String>,

    pub model: Option<String>,
    pub instructions: Option<String>,
    pub instructions_file: Option<PathBuf>,
    #[serde(default)]
    pub history: History,
    pub attachments: Option<Dialect>,
    pub context_bytes: Option<usize>,
    pub max_output_tokens: Option<NonZeroU32>,

    pub concurrency: Option<NonZeroUsize>,
    pub deadline: Option<Period>,
    pub attempts: Option<NonZeroU32>,
}

fn some_list<'de, D: serde::Deserializer<'de>>(deserializer: D) -> Result<Option<Vec<Allowed>>, D::Error> {
    one_or_many(deserializer).map(Some)
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Deserialize, strum::Display)]
#[serde(rename_all = "kebab-case")]
#[strum(serialize_all = "kebab-case")]
pub enum Format {
    Responses,
    Chat,
    Text,
    ClaudeCode,
    Codex,
    Message,
    Event,
}

impl Format {
    pub fn is_coding_agent(self) -> bool {
        matches!(self, Format::ClaudeCode | Format::Codex)
    }

    fn is_of_a_command(self) -> bool {
        self == Format::Text || self.is_coding_agent()
    }
}

/// Where a route's mail goes.
#[derive(Clone, Copy)]
pub enum Target<'a> {
    Url(&'a Url),
    Command { line: &'a CommandLine, directory: &'a Path },
}

/// A URL is shown without its query, which may hold a secret.
impl fmt::Display for Target<'_> {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        match self {
            Target::Url(url) => f.write_str(&url[..url::Position::AfterPath]),
            Target::Command { line, directory } => write!(f, "{line} in {}", directory.display()),
        }
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum ReplyMode {
    Auto,
    Review,
    Never,
}

/// Who remembers the thread.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum History {
    #[default]
    Send,
    /// The endpoint remembers the thread, under a session key.
    Session,
    None,
}

/// How an endpoint takes files.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Dialect {
    /// Text files inline, and nothing else.
    Text,
    /// Also images, as `image_url`.
    Images,
    /// Also PDFs, as `file_data`.
    Openai,
    /// Images and PDFs, as a `source` object.
    Openclaw,
}

impl Route {
    /// The name of the route that flags give.
    pub const DEFAULT_NAME: &str = "default";

    pub fn to_url(name: Name, url: Url) -> Route {
        Route { url: Some(url), ..Route::named(name) }
    }

    pub fn to_command(name: Name, command: CommandLine, directory: PathBuf) -> Route {
        Route { command: Some(command), directory: Some(directory), ..Route::named(name) }
    }

    fn named(name: Name) -> Route {
        let table = toml::Table::from_iter([("name".into(), name.as_str().into())]);
        table.try_into().expect("every other field has a default")
    }

    /// Makes the route's relative paths start at `folder`. A command without a `directory` runs there.
    pub fn resolve_paths(&mut self, folder: &Path) {
        if let Some(command) = &mut self.command {
            command.resolve(folder);
            self.directory.get_or_insert_with(|| folder.to_owned());
        }
        let paths = [&mut self.token_file, &mut self.secret_file, &mut self.instructions_file, &mut self.directory];
        for path in paths.into_iter().flatten() {
            *path = files::resolve(path, folder).components().collect();
        }
    }

    pub fn target(&self) -> Target<'_> {
        match (&self.command, &self.directory) {
            (Some(line), Some(directory)) => Target::Command { line, directory },
            _ => Target::Url(self.url.as_ref().expect("a checked route has a URL or a command")),
        }
    }

    pub fn runs_a_command(&self) -> bool {
        self.command.is_some()
    }

    pub fn format(&self) -> Format {
        self.format.unwrap_or_else(|| match self.target() {
            Target::Url(url) if url.path().trim_end_matches('/').ends_with("/v1/responses") => Format::Responses,
            Target::Url(url) if url.path().trim_end_matches('/').ends_with("/chat/completions") => Format::Chat,
            Target::Url(_) => Format::Message,
            Target::Command { line, .. } => match line.name() {
                "claude" => Format::ClaudeCode,
                "codex" => Format::Codex,
                _ => Format::Text,
            },
        })
    }

    /// Whether the route runs an agent. The others are webhooks, which take a message and give no answer.
    pub fn has_agent(&self) -> bool {
        !matches!(self.format(), Format::Message | Format::Event)
    }

    /// What to tell a user whose webhook is at a server's root, since they may have meant a model server.
    pub fn advice_on_root_url(&self) -> Option<String> {
        self.url.as_ref().filter(|url| url.path() == "/" && self.format.is_none()).map(model_server_urls)
    }

    /// Whether this route's answers can become mail.
    pub fn replies(&self) -> bool {
        self.has_agent() && self.reply != Some(ReplyMode::Never)
    }

    /// Whether `answer_automated` names the message's sender.
    pub fn answers_automated(&self, summary: &Summary) -> bool {
        summary.sender().is_some_and(|sender| self.answer_automated.iter().any(|pattern| pattern.matches(&sender)))
    }

    /// Whether `answer_automated` has the address of this group. A domain would match too much here.
    pub fn answers_group(&self, group: &Address) -> bool {
        self.answer_automated.iter().any(|pattern| matches!(pattern, Pattern::Exact(address) if address == group))
    }

    /// Who may write to the route besides the owner. Webhooks mail nothing back, so by default everyone may.
    pub fn allowed(&self) -> &[Allowed] {
        self.allow.as_deref().unwrap_or(if self.has_agent() { &[] } else { &[Allowed::Pattern(Pattern::Anyone)] })
    }

    /// Whether the allow list has `*`, which also lets in senders who are not proven.
    pub fn allows_anyone(&self) -> bool {
        self.allowed().contains(&Allowed::Pattern(Pattern::Anyone))
    }

    /// Whether the allow list has `*` or `verified`.
    pub fn is_public(&self) -> bool {
        self.allows_anyone() || self.allowed().contains(&Allowed::Verified)
    }

    /// Whether the allow list lets in proven mail from this address.
    pub fn allows_proven(&self, address: &Address) -> bool {
        self.is_public() || self.lists(address)
    }

    /// Whether the allow list has this address or its domain.
    pub fn lists(&self, address: &Address) -> bool {
        self.allowed()
            .iter()
            .any(|entry| matches!(entry, Allowed::Pattern(it) if *it != Pattern::Anyone && it.matches(address)))
    }

    /// The person against whose cap a reply to this message counts; empty if there is no single address.
    ///
    /// A contact form writes for many people, and names each in `Reply-To`. Only a sender that the route names counts
    /// as a contact form. Otherwise a stranger could escape their cap by changing that header.
    pub fn correspondent(&self, summary: &Summary) -> String {
        let sender = summary.sender();
        let is_form = self.answers_automated(summary) || sender.as_ref().is_some_and(|sender| self.lists(sender));
        let reply_to = summary.reply_to.first().filter(|_| is_form).and_then(|address| Address::of(address).ok());
        reply_to.or(sender).map(|address| address.to_string()).unwrap_or_default()
    }

    /// A command's turns count together with those of other routes in its directory.
    pub fn concurrency(&self) -> usize {
        self.concurrency.map_or(self.default_for(1, 2, 32), NonZeroUsize::get)
    }

    pub fn deadline(&self) -> Duration {
        self.deadline.map_or(self.default_for(HOUR, 15 * MINUTE, MINUTE), |period| period.0)
    }

    /// A command that failed may have had effects, so by default it is not run again.
    pub fn attempts(&self) -> u32 {
        self.attempts.map_or(self.default_for(1, 5, 5), NonZeroU32::get)
    }

    fn default_for<T>(&self, command: T, model_server: T, webhook: T) -> T {
        match (self.runs_a_command(), self.has_agent()) {
            (true, _) => command,
            (false, true) => model_server,
            (false, false) => webhook,
        }
    }

    pub fn token_source(&self) -> Source {
        let (name, keychain) = (format!("forward-{}", self.name), self.token_in_keychain);
        Source { name, given: self.token.clone(), command: Vec::new(), file: self.token_file.clone(), keychain }
    }

    pub fn covers(&self, mailbox: &Address) -> bool {
        self.mailbox.is_empty() || self.mailbox.iter().any(|pattern| pattern.matches(mailbox))
    }

    pub fn matches(&self, mailbox: &Address, summary: &Summary, labels: &[String]) -> bool {
        let sender = summary.sender();
        let is_from = |pattern: &Pattern| sender.as_ref().map_or(*pattern == Pattern::Anyone, |s| pattern.matches(s));
        self.covers(mailbox)
            && (self.from.is_empty() || self.from.iter().any(is_from))
            && self.subject.as_ref().is_none_or(|part| summary.subject.to_lowercase().contains(&part.to_lowercase()))
            && self.label.as_ref().is_none_or(|wanted| labels.iter().any(|label| label == wanted.as_str()))
            && self.conversation.as_ref().is_none_or(|wanted| summary.conversation_id.as_ref() == Some(wanted))
    }

    pub fn check(&self) -> anyhow::Result<()> {
        match (&self.url, &self.command) {
            (Some(url), None) => self.check_url(url)?,
            (None, Some(_)) => self.check_command()?,
            _ => bail!("set either `url` or `command`"),
        }
        let format = self.format();
        ensure!(
            format.is_of_a_command() == self.runs_a_command(),
            "the {format} format needs {}",
            if self.runs_a_command() { "a `url`" } else { "a `command`" }
        );
        ensure!(
            self.has_agent() || matches!(self.reply, None | Some(ReplyMode::Never)),
            "`reply` needs an agent; the {format} format mails nothing back"
        );
        ensure!(
            self.context_bytes.is_none_or(|bytes| bytes >= MIN_CONTEXT_BYTES),
            "`context_bytes` must be at least {MIN_CONTEXT_BYTES}"
        );
        Ok(())
    }

    fn check_url(&self, url: &Url) -> anyhow::Result<()> {
        super::check_url(url)?;
        ensure!(
            self.remote || net::is_loopback(url),
            "`url` is not loopback; to send mail to another machine, set `remote = true` on a route in the config"
        );
        ensure!(self.directory.is_none(), "`directory` goes with `command`");
        let path = url.path().trim_end_matches('/');
        let is_root_of_api =
            if self.format.is_some() { self.has_agent() && matches!(path, "" | "/v1") } else { path == "/v1" };
        ensure!(
            !is_root_of_api,
            "`url` looks like a model server; {}. For a webhook there, set `format` on a route in the config",
            model_server_urls(url)
        );
        Ok(())
    }

    fn check_command(&self) -> anyhow::Result<()> {
        ensure!(
            !self.is_public() || self.format == Some(Format::Text),
            "a command runs with your authority, so `allow` cannot be \"*\" or \"verified\"; list the senders. \
             For a program that is safe with anyone's mail, set `format = \"text\"` on a route in the config"
        );
        ensure!(self.model.is_none(), "`model` is for a `url`; name a command's model in its own arguments");
        Ok(())
    }
}

fn model_server_urls(url: &Url) -> String {
    let origin = url.origin().ascii_serialization();
    format!("use {origin}/v1/chat/completions, or {origin}/v1/responses")
}
