//! Addresses, and the patterns that allow lists are made of.

use std::{fmt, str::FromStr};

use anyhow::{Context, bail};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

/// One well-formed address, in lower case. Only ASCII is folded: Unicode folding would let a look-alike
/// such as the Kelvin sign pass for `k`.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize, JsonSchema)]
#[serde(try_from = "String")]
#[schemars(description = "")]
pub struct Address(String);

impl Address {
    /// The address of a recipient, written bare or as `Name <address>`.
    pub fn of(recipient: &str) -> anyhow::Result<Address> {
        let Some((name, address)) =
            recipient.trim_matches(' ').strip_suffix('>').and_then(|rest| rest.rsplit_once('<'))
        else {
            return recipient.parse();
        };
        let outside_quotes = name.split('"').step_by(2).any(|part| part.contains(['@', '<', '>']));
        if outside_quotes || name.contains(char::is_control) {
            bail!("{recipient:?} is not one email address");
        }
        address.parse()
    }

    pub fn as_str(&self) -> &str {
        &self.0
    }

    pub fn domain(&self) -> &str {
        self.0.rsplit('@').next().unwrap_or_default()
    }

    /// The domain as DNS has it.
    pub fn ascii_domain(&self) -> String {
        url::Host::parse(self.domain()).map_or_else(|_| self.domain().to_owned(), |host| host.to_string())
    }

    /// The address with its domain in ASCII, which every mail server takes.
    pub fn for_smtp(&self) -> String {
        format!("{}{}", &self.0[..self.0.len() - self.domain().len()], self.ascii_domain())
    }

    /// Whether this address is one of `recipients`, each written bare or as `Name <address>`.
    pub fn is_among<'a>(&self, recipients: impl IntoIterator<Item = &'a String>) -> bool {
        recipients.into_iter().any(|recipient| Address::of(recipient).is_ok_and(|address| address == *self))
    }

    /// Like `is_among`, but `bot+shop@example.com` counts for `bot@example.com` too.
    pub fn receives_for_any<'a>(&self, recipients: impl IntoIterator<Item = &'a String>) -> bool {
        let untagged = |address: &Address| Some(format!("{}@{}", address.0.split_once('+')?.0, address.domain()));
        let mut addresses = recipients.into_iter().filter_map(|recipient| Address::of(recipient).ok());
        addresses.any(|address| address == *self || untagged(&address).as_ref() == Some(&self.0))
    }
}

fn is_local_part(text: &str) -> bool {
    !text.is_empty() && !text.contains(|c: char| c.is_whitespace() || c.is_control() || "@<>(),;:\\\"[]".contains(c))
}

fn is_domain(text: &str) -> bool {
    text.split('.').all(|label| !label.is_empty() && label.chars().all(|c| c.is_alphanumeric() || "-_".contains(c)))
}

impl FromStr for Address {
    type Err = anyhow::Error;
    fn from_str(text: &str) -> anyhow::Result<Address> {
        let text = text.trim_matches(' ');
        match text.split_once('@') {
            Some((local, domain)) if text.len() <= 320 && is_local_part(local) && is_domain(domain) => {
                Ok(Address(text.to_ascii_lowercase()))
            }
            _ => bail!("{text:.80?} is not one email address"),
        }
    }
}

impl TryFrom<String> for Address {
    type Error = anyhow::Error;
    fn try_from(text: String) -> anyhow::Result<Address> {
        Address::of(&text)
    }
}

impl fmt::Display for Address {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        f.pad(&self.0)
    }
}

/// `me@example.com`, `@example.org` (that domain, not its subdomains) or `*`.
#[derive(Clone, Debug, PartialEq, Eq, Deserialize)]
#[serde(try_from = "String")]
pub enum Pattern {
    Anyone,
    Domain(String),
    Exact(Address),
}

impl Pattern {
    pub fn matches(&self, address: &Address) -> bool {
        match self {
            Pattern::Anyone => true,
            Pattern::Domain(domain) => address.domain() == domain,
            Pattern::Exact(exact) => address == exact,
        }
    }
}

impl FromStr for Pattern {
    type Err = anyhow::Error;
    fn from_str(text: &str) -> anyhow::Result<Pattern> {
        let text = text.trim();
        let pattern = match text.strip_prefix('@').or(text.strip_prefix("*@")) {
            _ if text == "*" => Some(Pattern::Anyone),
            Some(domain) => is_domain(domain).then(|| Pattern::Domain(domain.to_ascii_lowercase())),
            None if text.contains('*') => None,
            None => Address::of(text).ok().map(Pattern::Exact),
        };
        pattern.with_context(|| format!("{text:?} is not one address, a domain written as \"@example.org\", or \"*\""))
    }
}

impl TryFrom<String> for Pattern {
    type Error = anyhow::Error;
    fn try_from(text: String) -> anyhow::Result<Pattern> {
        text.parse()
    }
}

impl fmt::Display for Pattern {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        match self {
            Pattern::Anyone => f.write_str("*"),
            Pattern::Domain(domain) => write!(f, "@{domain}"),
            Pattern::Exact(address) => address.fmt(f),
        }
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;

    fn matches(pattern: &str, address: &str) -> bool {
        Address::of(address).is_ok_and(|address| pattern.parse::<Pattern>().unwrap().matches(&address))
    }

    #[test]
    fn patterns_match_whole_addresses_and_whole_domains() {
        assert!(matches("Alice@Example.COM", "\"Alice, A.\" <alice@example.com>"));
        assert!(matches("*@example.org", "bob@EXAMPLE.org"));
        assert!(!matches("@example.org", "bob@mail.example.org"));
        assert!(!matches("kim@example.org", "\u{212a}im@example.org"));
        assert!(!matches("a@example.org", "\"a@example.org\" <x@example.net>"));
        assert!(!matches("a@example.org", "x@example.net, A <a@example.org>"));
        assert!(!matches("*", "a@example.org\r\nBcc: x@example.net"));
    }

    #[test]
    fn ambiguous_patterns_are_refused() {
        for pattern in ["example.org", "@*.example.org", "a*@example.org", "a@example.org, b@example.org", ""] {
            assert!(pattern.parse::<Pattern>().is_err(), "{pattern}");
        }
    }

    proptest! {
        #[test]
        fn no_affix_makes_another_domain_match(before in "\\PC{0,6}", after in "[!-=?-~]{0,6}") {
            let matched = matches("@example.org", &format!("a@{before}example.org{after}"));
            prop_assert_eq!(matched, before.is_empty() && after.is_empty());
        }

        #[test]
        fn a_pattern_reads_back_as_itself(text in "[*@a-cA.<> ]{0,8}") {
            if let Ok(pattern) = text.parse::<Pattern>() {
                prop_assert_eq!(pattern.to_string().parse::<Pattern>().unwrap(), pattern);
            }
        }
    }
}
