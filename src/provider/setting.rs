//! Reads a setting from the environment.

use anyhow::Context;

/// The first of `variables` that is set and not blank.
pub fn setting<T: std::str::FromStr<Err: Into<anyhow::Error>>>(variables: &[&str]) -> anyhow::Result<Option<T>> {
    let value = |name| std::env::var(name).ok().filter(|value| !value.trim().is_empty());
    let found = variables.iter().find_map(|&name| Some((name, value(name)?)));
    found.map(|(name, value)| value.trim().parse().map_err(Into::into).context(name.to_owned())).transpose()
}
