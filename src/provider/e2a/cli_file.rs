//! The config file of e2a's own CLI.

use std::io::ErrorKind;

use anyhow::{Context, anyhow};
use serde::Deserialize;

use crate::{config::Account, files};

#[derive(Default, Deserialize)]
struct CliFile {
    api_key: Option<String>,
    api_url: Option<String>,
    agent_email: Option<String>,
}

/// Takes the settings that `account` lacks from `~/.e2a/config.json`, as e2a's CLI does.
pub fn fill_from_cli_file(mut account: Account) -> anyhow::Result<Account> {
    let path = std::env::home_dir().unwrap_or_default().join(".e2a/config.json");
    let place = || path.display().to_string();
    let file: CliFile = match files::read_text(&path) {
        Err(error) if error.kind() == ErrorKind::NotFound => CliFile::default(),
        text => serde_json::from_str(&text.with_context(place)?)
            .map_err(|error| anyhow!("{}: not valid at line {}", place(), error.line()))?,
    };
    let filled = |value: Option<String>| value.filter(|value| !value.trim().is_empty());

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
