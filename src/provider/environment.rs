//! Accounts that environment variables, or a provider's own tools, have set up.

use anyhow::{Context, Result};
use url::Url;

use super::e2a;
use crate::{
    config::{Account, Vendor},
    secrets::Secret,
};

/// The environment variables that a gateway's own tools read.
struct Variables {
    vendor: Vendor,
    key: &'static str,
    /// The first of these that is set counts.
    url: &'static [&'static str],
    mailbox: &'static str,
}

const E2A: Variables =
    Variables { vendor: Vendor::E2a, key: "E2A_API_KEY", url: &["E2A_API_URL", "E2A_URL"], mailbox: "E2A_AGENT_EMAIL" };
const SENDHQ: Variables = Variables {
    vendor: Vendor::Sendhq,
    key: "SENDHQ_API_KEY",
    url: &["SENDHQ_BASE_URL"],
    mailbox: "SENDHQ_FROM_EMAIL",
};

impl Variables {
    /// The account may have no key.
    fn account(&self) -> Result<Account> {
        Ok(Account {
            key: Secret::from_env(self.key)?,
            url: setting(self.url)?,
            allow_http: setting::<String>(&["RESTANTE_ALLOW_HTTP"])?.is_some_and(|value| value == "1"),
            mailboxes: setting(&[self.mailbox])?.into_iter().collect(),
            ..Account::new(format!("{}-env", self.vendor).parse()?, self.vendor)
        })
    }
}

/// One account for each provider whose key is in the environment.
pub fn accounts_from_env() -> Result<Vec<Account>> {
    let mut accounts = Vec::new();
    for variables in [E2A, SENDHQ] {
        if Secret::from_env(variables.key)?.is_some() {
            accounts.push(variables.account()?);
        }
    }
    Ok(accounts)
}

/// The account that the provider's own tools would use on this machine. It may have no key.
pub fn found_account(vendor: Vendor) -> Result<Account> {
    match vendor {
        Vendor::E2a => e2a::fill_from_cli_file(E2A.account()?),
        Vendor::Sendhq => SENDHQ.account(),
        Vendor::Imap => Ok(Account::new("imap".parse()?, vendor)),
    }
}

/// The server that the environment names for a provider.
pub fn url_from_env(vendor: Vendor) -> Result<Option<Url>> {
    match vendor {
        Vendor::E2a => setting(E2A.url),
        Vendor::Sendhq => setting(SENDHQ.url),
        Vendor::Imap => Ok(None),
    }
}

/// The first of `variables` that is set and not blank.
fn setting<T: std::str::FromStr<Err: Into<anyhow::Error>>>(variables: &[&str]) -> Result<Option<T>> {
    let value = |name| std::env::var(name).ok().filter(|value| !value.trim().is_empty());
    let found = variables.iter().find_map(|&name| Some((name, value(name)?)));
    found.map(|(name, value)| value.trim().parse().map_err(Into::into).context(name.to_owned())).transpose()
}
