//! The variables and the config file that e2a's own tools use.

use std::io::ErrorKind;

use anyhow::{Context, anyhow};
use serde::Deserialize;

use crate::{
    config::{Account, Vendor},
    files,
    provider::setting::setting,
    secrets::Secret,
};

pub fn account_from_env() -> anyhow::Result<Option<Account>> {
    let Some(key) = Secret::from_env("E2A_API_KEY")? else { return Ok(None) };
    Ok(Some(Account { key: Some(key), ..from_env("e2a-env")? }))
}

pub fn url_from_env() -> anyhow::Result<Option<url::Url>> {
    setting(&["E2A_API_URL", "E2A_URL"])
}

fn from_env(name: &str) -> anyhow::Result<Account> {
    Ok(Account {
        url: url_from_env()?,
        allow_http: setting::<String>(&["RESTANTE_ALLOW_HTTP"])?.is_some_and(|value| value == "1"),
        mailboxes: setting(&["E2A_AGENT_EMAIL"])?.into_iter().collect(),
        ..Account::new(name.parse()?, Vendor::E2a)
    })
}

#[derive(Default, Deserialize)]
struct CliFile {
    api_key: Option<String>,
    api_url: Option<String>,
    agent_email: Option<String>,
}

/// The account that e2a's CLI would use: each of its variables, else `~/.e2a/config.json`. It may have no key.
pub fn listener_settings() -> anyhow::Result<Account> {
    let path = std::env::home_dir().unwrap_or_default().join(".e2a/config.json");
    let place = || path.display().to_string();
    let file: CliFile = match files::read_text(&path) {
        Err(error) if error.kind() == ErrorKind::NotFound => CliFile::default(),
        text => serde_json::from_str(&text.with_context(place)?)
            .map_err(|error| anyhow!("{}: not valid at line {}", place(), error.line()))?,
    };
    let filled = |value: Option<String>| value.filter(|value| !value.trim().is_empty());

    let mut account = from_env("e2a-env")?;
    account.key = Secret::from_env("E2A_API_KEY")?;
    if let (None, Some(key)) = (&account.key, filled(file.api_key)) {
        account.key = Some(key.parse().with_context(place)?);
    }
    if let (None, Some(url)) = (&account.url, filled(file.api_url)) {
        account.url = Some(url.parse().with_context(place)?);
    }
    if let (true, Some(mailbox)) = (account.mailboxes.is_empty(), filled(file.agent_email)) {
        account.mailboxes = vec![mailbox.parse().with_context(place)?];
    }
    Ok(account)
}
