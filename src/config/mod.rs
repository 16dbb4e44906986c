//! The config file as plain, checked values.

mod account;
mod allow;
mod command;
mod console;
pub mod edit;
mod hosts;
mod imap;
mod load;
mod places;
mod route;

use std::{fmt, marker::PhantomData, net::SocketAddr, path::PathBuf, str::FromStr, sync::Arc};

pub use account::{Account, Vendor};
pub use allow::Allowed;
use anyhow::ensure;
use bytesize::ByteSize;
pub use command::CommandLine;
pub use console::{Console, ProxyHost};
pub use hosts::KnownHost;
pub use imap::{Auth, Fingerprint, Imap, ImapEntry, Protocol, Server, parse_resolver};
pub use load::{Overrides, load, parse};
pub use places::Places;
pub use route::{Dialect, Format, History, ReplyMode, Route, Target};
use serde::{Deserialize, Deserializer, de};
use url::Url;

use crate::{
    mail::Address,
    time::{DAY, Period},
};

/// The config in force, which changes while the daemon runs.
pub type Live = tokio::sync::watch::Receiver<Arc<Config>>;

#[derive(Clone, Debug, Default, PartialEq)]
pub struct Config {
    pub accounts: Vec<Account>,
    pub routes: Vec<Arc<Route>>,
    pub http: Option<SocketAddr>,
    pub console: Console,
    pub mcp: Mcp,
    pub caps: Caps,
    pub sends: Sends,
    pub retention: Retention,
    pub notify: Notify,
}

impl Config {
    pub fn account(&self, name: &str) -> Option<&Account> {
        self.accounts.iter().find(|account| account.name.as_str() == name)
    }

    pub fn route(&self, name: &str) -> Option<&Arc<Route>> {
        self.routes.iter().find(|route| route.name.as_str() == name)
    }

    /// The files and folders that hold restante's config, mail and secrets. No agent may be given them.
    pub fn own_files(&self, places: &Places) -> Vec<PathBuf> {
        let of_routes = self.routes.iter().flat_map(|route| [&route.token_file, &route.secret_file]);
        let secrets = self.accounts.iter().map(|account| &account.key_file).chain(of_routes).flatten();
        let credentials = std::env::var_os("CREDENTIALS_DIRECTORY").map(PathBuf::from);
        [&places.config, &places.data, &places.run].into_iter().chain(secrets).cloned().chain(credentials).collect()
    }
}

/// Puts the agent's socket where a container or another user can reach it.
#[derive(Clone, Debug, Default, PartialEq, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct Mcp {
    pub socket: Option<PathBuf>,
    pub group: Option<String>,
}

/// The most automatic replies that go out without a person.
#[derive(Clone, Copy, Debug, PartialEq, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct Caps {
    pub thread_per_hour: u32,
    pub sender_per_hour: u32,
    pub mailbox_per_day: u32,
}

impl Default for Caps {
    fn default() -> Caps {
        Caps { thread_per_hour: 10, sender_per_hour: 30, mailbox_per_day: 500 }
    }
}

/// Rules for the mail that an agent sends with its tools.
#[derive(Clone, Debug, PartialEq, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct Sends {
    pub review: Review,
    pub expire_after: Period,
    pub on_expiry: Expiry,
    /// The folders from which files may be attached by path.
    #[serde(deserialize_with = "one_or_many")]
    pub attach_from: Vec<PathBuf>,
}

impl Default for Sends {
    fn default() -> Sends {
        Sends { review: Review::Risky, expire_after: Period(7 * DAY), on_expiry: Expiry::Reject, attach_from: vec![] }
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum Review {
    Never,
    /// Sends that could pass mail on to a stranger, once the agent has read a stranger's mail.
    Risky,
    NewRecipients,
    Always,
}

#[derive(Clone, Copy, Debug, PartialEq, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Expiry {
    Reject,
    Approve,
    Keep,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct Retention {
    pub max_age: Option<Period>,
    pub max_size: Option<ByteSize>,
}

/// How the owner hears that something waits for them.
#[derive(Clone, Debug, PartialEq, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct Notify {
    pub desktop: bool,
    /// A program and its arguments.
    #[serde(deserialize_with = "one_or_many")]
    pub command: Vec<String>,
    pub mail: Option<Address>,
    /// The least time between two notifications.
    pub every: Period,
    /// How long something must have been broken before the owner is notified.
    pub after: Period,
    /// Tell the owner in the thread when the agent could not answer their own mail, and when a command fails.
    pub own_mail: bool,
}

impl Default for Notify {
    fn default() -> Notify {
        let quarter_hour = Period(std::time::Duration::from_mins(15));
        Notify { desktop: true, command: vec![], mail: None, every: quarter_hour, after: quarter_hour, own_mail: true }
    }
}

/// The name of an account or route. It also names a credential file, so it is kept plain.
#[derive(Clone, Debug, PartialEq, Eq, Hash, Deserialize)]
#[serde(try_from = "String")]
pub struct Name(String);

impl Name {
    pub fn as_str(&self) -> &str {
        &self.0
    }
}

impl FromStr for Name {
    type Err = anyhow::Error;
    fn from_str(text: &str) -> anyhow::Result<Name> {
        let plain = text.chars().all(|c| c.is_alphanumeric() || "-_.@".contains(c));
        ensure!(plain && (1..=64).contains(&text.len()), "a name is 1 to 64 letters, digits, '-', '_', '.' or '@'");
        Ok(Name(text.to_owned()))
    }
}

impl TryFrom<String> for Name {
    type Error = anyhow::Error;
    fn try_from(text: String) -> anyhow::Result<Name> {
        text.parse()
    }
}

impl fmt::Display for Name {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        f.pad(&self.0)
    }
}

/// Reads a URL. Unlike the library's own error, this one does not quote the text, which may hold a secret.
fn some_url<'de, D: Deserializer<'de>>(deserializer: D) -> Result<Option<Url>, D::Error> {
    String::deserialize(deserializer)?.parse().map(Some).map_err(de::Error::custom)
}

fn check_url(url: &Url) -> anyhow::Result<()> {
    ensure!(matches!(url.scheme(), "http" | "https"), "`url` must start with http:// or https://");
    ensure!(url.username().is_empty() && url.password().is_none(), "`url` must not hold a user name or password");
    Ok(())
}

/// Reads `"a"` as `["a"]`. Unlike an untagged enum, this reports the error of the item itself.
pub fn one_or_many<'de, D: Deserializer<'de>, T: Deserialize<'de>>(deserializer: D) -> Result<Vec<T>, D::Error> {
    struct Items<T>(PhantomData<T>);
    impl<'de, T: Deserialize<'de>> de::Visitor<'de> for Items<T> {
        type Value = Vec<T>;
        fn expecting(&self, f: &mut fmt::Formatter) -> fmt::Result {
            f.write_str("a string or a list of strings")
        }
        fn visit_str<E: de::Error>(self, text: &str) -> Result<Vec<T>, E> {
            T::deserialize(de::value::StrDeserializer::new(text)).map(|item| vec![item])
        }
        fn visit_seq<A: de::SeqAccess<'de>>(self, items: A) -> Result<Vec<T>, A::Error> {
            Vec::deserialize(de::value::SeqAccessDeserializer::new(items))
        }
    }
    deserializer.deserialize_any(Items(PhantomData))
}
