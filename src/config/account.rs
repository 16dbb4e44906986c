//! An account: one key at one provider, and the mailboxes to mirror.

use std::path::PathBuf;

use anyhow::{Context, ensure};
use serde::{Deserialize, Serialize};
use url::Url;

use super::{Name, one_or_many};
use crate::{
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
}

#[derive(Clone, Debug, PartialEq, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Account {
    pub name: Name,
    #[serde(default)]
    pub provider: Vendor,
    /// Set by `logout`, which keeps the entry for the next `login`.
    #[serde(default)]
    pub logged_out: bool,
    /// For a self-hosted server.
    pub url: Option<Url>,
    /// Lets the key travel unencrypted to a server that is not on loopback.
    #[serde(default)]
    pub allow_http: bool,
    /// Empty: the key's only mailbox.
    #[serde(default, deserialize_with = "one_or_many")]
    pub mailboxes: Vec<Pattern>,
    /// The person who may always write to the agent. By default, the address that the provider has for the account.
    pub owner: Option<Address>,
    pub key_file: Option<PathBuf>,
    /// From the environment; never from the file.
    #[serde(skip)]
    pub key: Option<Secret>,
}

impl Account {
    pub fn new(name: Name, provider: Vendor) -> Account {
        let mailboxes = Vec::new();
        Account {
            name,
            provider,
            logged_out: false,
            url: None,
            allow_http: false,
            mailboxes,
            owner: None,
            key_file: None,
            key: None,
        }
    }

    pub fn key_source(&self) -> Source {
        let name = format!("account-{}", self.name);
        Source { name, given: self.key.clone(), file: self.key_file.clone(), keychain: true }
    }

    pub async fn load_key(&self) -> anyhow::Result<Secret> {
        self.key_source().load().await?.context("the account has no key; run `restante login`")
    }

    pub fn check(&self) -> anyhow::Result<()> {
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
