//! An entry of a route's allow list.

use std::{fmt, str::FromStr};

use serde::Deserialize;

use crate::mail::Pattern;

#[derive(Clone, Debug, PartialEq, Deserialize)]
#[serde(try_from = "String")]
pub enum Allowed {
    /// Anyone who is proven to be who they say.
    Verified,
    /// An address or a domain, which must be proven too; or `*`, which need not be.
    Pattern(Pattern),
}

impl FromStr for Allowed {
    type Err = anyhow::Error;
    fn from_str(text: &str) -> anyhow::Result<Allowed> {
        if text.trim().eq_ignore_ascii_case("verified") {
            return Ok(Allowed::Verified);
        }
        text.parse().map(Allowed::Pattern).map_err(|error| anyhow::anyhow!("{error}; \"verified\" works too"))
    }
}

impl TryFrom<String> for Allowed {
    type Error = anyhow::Error;
    fn try_from(text: String) -> anyhow::Result<Allowed> {
        text.parse()
    }
}

impl fmt::Display for Allowed {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        match self {
            Allowed::Verified => f.write_str("verified"),
            Allowed::Pattern(pattern) => pattern.fmt(f),
        }
    }
}
