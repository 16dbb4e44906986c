//! A route: which mail goes to which local endpoint, and what becomes of the answer.

use std::{
    num::{NonZeroU32, NonZeroUsize},
    path::PathBuf,
    time::Duration,
};

use anyhow::ensure;
use serde::Deserialize;
use url::Url;

use super::{Allowed, Name, one_or_many};
use crate::{
    mail::{Address, Label, Pattern, Summary},
    net,
    secrets::{Secret, Source},
    time::{MINUTE, Period},
};

const MIN_CONTEXT_BYTES: usize = 2000;

#[derive(Clone, Debug, PartialEq, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Route {
    pub name: Name,
    pub url: Url,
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
#[serde(rename_all = "lowercase")]
#[strum(serialize_all = "lowercase")]
pub enum Format {
    Responses,
    Message,
    Event,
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

    pub fn new(name: Name, url: Url) -> Route {
        let table =
            toml::Table::from_iter([("name".into(), name.as_str().into()), ("url".into(), url.as_str().into())]);
        table.try_into().expect("every other field has a default")
    }

    pub fn format(&self) -> Format {
        let by_path = self.url.path().trim_end_matches('/').ends_with("/v1/responses");
        self.format.unwrap_or(if by_path { Format::Responses } else { Format::Message })
    }

    /// Whether the route runs an agent. The others are webhooks, which take a message and give no answer.
    pub fn has_agent(&self) -> bool {
        self.format() == Format::Responses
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

    /// Whether the allow list lets in proven mail from this address.
    pub fn allows_proven(&self, address: &Address) -> bool {
        self.allows_anyone() || self.allowed().contains(&Allowed::Verified) || self.lists(address)
    }

    /// Whether the allow list has this address or its domain.
    pub fn lists(&self, address: &Address) -> bool {
        self.allowed()
            .iter()
            .any(|entry| matches!(entry, Allowed::Pattern(it) if *it != Pattern::Anyone && it.matches(address)))
    }

    /// The person against whose cap a reply to this message counts; empty if there is no single address.
    ///
    /// A contact form writes for many people, and names each in `Reply-To`. Only a sender that the route names is
    /// taken for one, or a stranger could escape their cap by changing that header.
    pub fn correspondent(&self, summary: &Summary) -> String {
        let sender = summary.sender();
        let is_form = self.answers_automated(summary) || sender.as_ref().is_some_and(|sender| self.lists(sender));
        let reply_to = summary.reply_to.first().filter(|_| is_form).and_then(|address| Address::of(address).ok());
        reply_to.or(sender).map(|address| address.to_string()).unwrap_or_default()
    }

    pub fn concurrency(&self) -> usize {
        self.concurrency.map_or(if self.has_agent() { 2 } else { 32 }, NonZeroUsize::get)
    }

    pub fn deadline(&self) -> Duration {
        self.deadline.map_or(if self.has_agent() { 15 * MINUTE } else { MINUTE }, |period| period.0)
    }

    pub fn attempts(&self) -> u32 {
        self.attempts.map_or(5, NonZeroU32::get)
    }

    pub fn token_source(&self) -> Source {
        let (name, keychain) = (format!("forward-{}", self.name), self.token_in_keychain);
        Source { name, given: self.token.clone(), file: self.token_file.clone(), keychain }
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
        super::check_url(&self.url)?;
        ensure!(
            self.remote || net::is_loopback(&self.url),
            "`url` is not loopback; to send mail to another machine, set `remote = true` on a route in the config"
        );
        ensure!(
            self.has_agent() || matches!(self.reply, None | Some(ReplyMode::Never)),
            "`reply` needs the responses format; the {} format mails nothing back",
            self.format()
        );
        let path = self.url.path().trim_end_matches('/');
        ensure!(
            self.format.is_some() || !(path.ends_with("/chat/completions") || path == "/v1"),
            "`url` looks like a model server, whose answers come only from /v1/responses; \
             for a webhook there, set `format` on a route in the config"
        );
        ensure!(
            self.context_bytes.is_none_or(|bytes| bytes >= MIN_CONTEXT_BYTES),
            "`context_bytes` must be at least {MIN_CONTEXT_BYTES}"
        );
        Ok(())
    }
}
