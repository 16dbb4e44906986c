//! Accounts that environment variables, or a provider's own tools, have set up.

use super::{e2a, sendhq};
use crate::config::{Account, Vendor};

/// One account for each provider whose key is in the environment.
pub fn accounts_from_env() -> anyhow::Result<Vec<Account>> {
    Ok([e2a::account_from_env()?, sendhq::account_from_env()?].into_iter().flatten().collect())
}

/// The account that the provider's own tools would use on this machine. It may have no key.
pub fn found_account(vendor: Vendor) -> anyhow::Result<Account> {
    match vendor {
        Vendor::E2a => e2a::listener_settings(),
        Vendor::Sendhq => Ok(sendhq::account_from_env()?.unwrap_or(Account::new("sendhq-env".parse()?, vendor))),
        Vendor::Imap => Ok(Account::new("imap".parse()?, vendor)),
    }
}

/// The server that the environment names for a provider.
pub fn url_from_env(vendor: Vendor) -> anyhow::Result<Option<url::Url>> {
    match vendor {
        Vendor::E2a => e2a::url_from_env(),
        Vendor::Sendhq => sendhq::url_from_env(),
        Vendor::Imap => Ok(None),
    }
}
