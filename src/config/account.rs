//! An account: one key at one provider, and the mailboxes to mirror.

use std::{
    net::SocketAddr,
    path::{Path, PathBuf},
};

use anyhow::{Context, ensure};
use serde::{Deserialize, Serialize};
use url::Url;

use super::{
    CommandLine, Name,
    imap::{Auth, Fingerprint, Imap, ImapEntry},
    one_or_many,
};
use crate::{
    files,
    mail::{Address, Pattern},
    net,
    secrets::{Secret, Source},
};

#[derive(
    Clone,
    Copy,
    Debug,
    Default,
    PartialEq,
    Eq,
    PartialOrd,
    Ord,
    Serialize,
    Deserialize,
    clap::ValueEnum,
    strum::Display,
    strum::EnumIter,
)]
#[serde(rename_all = "lowercase")]
#[strum(serialize_all = "lowercase")]
pub enum Vendor {
    #[default]
    E2a,
    Sendhq,
    Imap,
}

#[derive(Clone, Debug, PartialEq)]
pub struct Account {
    pub name: Name,
    pub provider: Vendor,
    /// Set by `logout`, which keeps the entry for the next `login`.
    pub logged_out: bool,
    /// For a self-hosted gateway.
    pub url: Option<Url>,
    /// Lets the key travel unencrypted to a gateway that is not on loopback.
    pub allow_http: bool,
    /// Set if the provider is `Vendor::Imap`.
    pub imap: Option<Box<Imap>>,
    /// Empty: the key's only mailbox.
    pub mailboxes: Vec<Pattern>,
    /// The person who may always write to the agent. By default, the address that the provider has for the account.
    pub owner: Option<Address>,
    pub key_file: Option<PathBuf>,
    /// A program that prints the key.
    pub key_command: Option<CommandLine>,
    /// From the environment; never from the file.
    pub key: Option<Secret>,
}

impl Account {
    pub fn new(name: Name, provider: Vendor) -> Account {
        Account {
            name,
            provider,
            logged_out: false,
            url: None,
            allow_http: false,
            imap: None,
            mailboxes: Vec::new(),
            owner: None,
            key_file: None,
            key_command: None,
            key: None,
        }
    }

    pub fn with_imap(self, imap: Imap) -> Account {
        let mailboxes = vec![Pattern::Exact(imap.address.clone())];
        Account { provider: Vendor::Imap, mailboxes, imap: Some(Box::new(imap)), ..self }
    }

    pub fn key_source(&self) -> Source {
        let command = self.key_command.as_ref().map(CommandLine::words).unwrap_or_default();
        let name = format!("account-{}", self.name);
        Source { name, given: self.key.clone(), command, file: self.key_file.clone(), keychain: true }
    }

    pub async fn load_key(&self) -> anyhow::Result<Secret> {
        self.key_source().load().await?.context("the account has no key; run `restante login`")
    }

    pub fn check(&self) -> anyhow::Result<()> {
        ensure!(self.key_file.is_none() || self.key_command.is_none(), "set `key_file` or `key_command`, not both");
        ensure!(
            self.imap.as_ref().is_none_or(|imap| self.owner.as_ref() != Some(&imap.address)),
            "the owner's address must differ from the mailbox's, because mail from the mailbox itself is never answered"
        );
        let Some(url) = &self.url else { return Ok(()) };
        super::check_url(url)?;
        ensure!(
            url.scheme() == "https" || net::is_loopback(url) || self.allow_http,
            "`url` is plain HTTP and not loopback, so the key would travel in the clear; \
             use https, or set `allow_http = true`"
        );
        Ok(())
    }
}

/// An `[[account]]` table as it is written.
#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
pub(super) struct AccountEntry {
    pub name: Name,
    #[serde(default)]
    provider: Vendor,
    #[serde(default)]
    logged_out: bool,
    owner: Option<Address>,
    key_file: Option<PathBuf>,
    key_command: Option<CommandLine>,

    #[serde(default, deserialize_with = "super::some_url")]
    url: Option<Url>,
    #[serde(default)]
    allow_http: bool,
    #[serde(default, deserialize_with = "one_or_many")]
    mailboxes: Vec<Pattern>,

    address: Option<Address>,
    imap: Option<String>,
    smtp: Option<String>,
    username: Option<String>,
    auth: Option<Auth>,
    folder: Option<String>,
    #[serde(default, deserialize_with = "resolver")]
    dns: Option<SocketAddr>,
    trust_results_from: Option<String>,
    #[serde(default, deserialize_with = "one_or_many")]
    certificate: Vec<Fingerprint>,
}

fn resolver<'de, D: serde::Deserializer<'de>>(deserializer: D) -> Result<Option<SocketAddr>, D::Error> {
    super::imap::parse_resolver(&String::deserialize(deserializer)?).map(Some).map_err(serde::de::Error::custom)
}

impl AccountEntry {
    /// `base` is the folder from which relative paths start.
    pub fn checked(self, base: &Path) -> anyhow::Result<Account> {
        let AccountEntry { address, imap, smtp, username, auth, folder, dns, trust_results_from, certificate, .. } =
            self;
        let imap = ImapEntry { address, imap, smtp, username, auth, folder, dns, trust_results_from, certificate };
        let mut key_command = self.key_command;
        if let Some(command) = &mut key_command {
            command.resolve(base);
        }
        let mut account = Account {
            logged_out: self.logged_out,
            url: self.url,
            allow_http: self.allow_http,
            mailboxes: self.mailboxes,
            owner: self.owner,
            key_file: self.key_file.map(|path| files::resolve(&path, base)),
            key_command,
            ..Account::new(self.name, self.provider)
        };
        if account.provider == Vendor::Imap {
            let is_for_gateway = account.url.is_some() || account.allow_http || !account.mailboxes.is_empty();
            ensure!(!is_for_gateway, "an IMAP account takes `address`, `imap` and `smtp`, not `url` or `mailboxes`");
            account = account.with_imap(imap.checked()?);
        } else {
            ensure!(imap == ImapEntry::default(), "it has settings for IMAP; add `provider = \"imap\"`");
        }
        account.check().map(|()| account)
    }
}
