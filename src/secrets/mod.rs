//! Keys and tokens: a type that never prints its value, and the places that a value is loaded from.

mod command;
pub mod keychain;

use std::{
    ffi::OsStr,
    fmt, fs,
    os::unix::fs::PermissionsExt,
    path::{Path, PathBuf},
    process::Command,
    str::FromStr,
};

use anyhow::{Context, bail, ensure};
use subtle::ConstantTimeEq;

use crate::files;

#[derive(Clone, PartialEq, Eq)]
pub struct Secret(String);

impl Secret {
    pub fn generate(prefix: &str) -> Secret {
        Secret(format!("{prefix}{}", random_hex::<32>()))
    }

    /// The value of an environment variable, unless it is unset or blank.
    pub fn from_env(variable: &str) -> anyhow::Result<Option<Secret>> {
        let value = std::env::var(variable).ok().filter(|value| !value.trim().is_empty());
        value.map(|value| value.parse().context(variable.to_owned())).transpose()
    }

    /// Reads the secret in `path`. If the file does not exist, a new random secret is written to it first.
    pub fn kept_in(path: &Path, prefix: &str) -> anyhow::Result<Secret> {
        if !path.exists() {
            files::write_private(path, Secret::generate(prefix).expose().as_bytes())?;
        }
        read_private(path)
    }

    pub fn expose(&self) -> &str {
        &self.0
    }

    /// Whether `offered` equals this secret. The comparison takes constant time.
    pub fn is(&self, offered: &str) -> bool {
        self.0.as_bytes().ct_eq(offered.as_bytes()).into()
    }

    /// Whether the secret is long enough that ordinary text cannot contain it by chance.
    pub fn is_distinctive(&self) -> bool {
        self.0.len() >= 12
    }

    /// Replaces this secret in `text` with a placeholder. Some servers quote the key in their errors.
    pub fn scrub(&self, text: &str) -> String {
        text.replace(&self.0, "[secret]")
    }
}

impl FromStr for Secret {
    type Err = anyhow::Error;
    fn from_str(text: &str) -> anyhow::Result<Secret> {
        let text = text.trim();
        ensure!(!text.is_empty(), "the key is empty");
        ensure!(
            !text.contains(char::is_control),
            "the key holds a line break or a control character; give the key alone"
        );
        Ok(Secret(text.to_owned()))
    }
}

impl fmt::Debug for Secret {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        f.write_str("[secret]")
    }
}

/// Keeps our keys, and our link to the service manager, out of a child's environment.
pub fn withhold_from(child: &mut Command) {
    const KEYS: [&str; 3] = ["E2A_API_KEY", "SENDHQ_API_KEY", "RESTANTE_FORWARD_TOKEN"];
    const OF_THE_SERVICE: [&str; 4] = ["CREDENTIALS_DIRECTORY", "NOTIFY_SOCKET", "WATCHDOG_PID", "WATCHDOG_USEC"];
    let variables: Vec<_> =
        std::env::vars_os().map(|(name, value)| (name, value.to_string_lossy().trim().to_owned())).collect();
    let holds_a_key = |name: &OsStr| KEYS.iter().any(|key| name.to_string_lossy().starts_with(key));
    let keys: Vec<_> =
        variables.iter().filter(|(name, _)| holds_a_key(name)).map(|(_, value)| Secret(value.clone())).collect();
    for (name, value) in &variables {
        let has_a_copy = keys.iter().any(|key| key.is_distinctive() && value.contains(key.expose()));
        if has_a_copy || holds_a_key(name) || OF_THE_SERVICE.iter().any(|ours| name == ours) {
            child.env_remove(name);
        }
    }
}

pub fn random_hex<const BYTES: usize>() -> String {
    let mut bytes = [0; BYTES];
    getrandom::fill(&mut bytes).expect("the operating system has a random source");
    hex::encode(bytes)
}

/// Where to load one secret from. The order is `given`, `command`, a systemd credential, `file`, the keychain. Only the first
/// place that is set is tried.
#[derive(Clone, Debug, PartialEq)]
pub struct Source {
    /// The secret's name as a systemd credential and in the keychain, such as `account-work`.
    pub name: String,
    /// The value from a flag or an environment variable.
    pub given: Option<Secret>,
    /// A program that prints the secret, and its arguments. Empty if there is none.
    pub command: Vec<String>,
    pub file: Option<PathBuf>,
    pub keychain: bool,
}

impl Source {
    /// Loads the secret. Returns `None` if no place is set, as for an endpoint that needs no token.
    pub async fn load(&self) -> anyhow::Result<Option<Secret>> {
        if let Some(given) = &self.given {
            return Ok(Some(given.clone()));
        }
        if let Some((program, arguments)) = self.command.split_first() {
            let mut child = Command::new(program);
            withhold_from(child.args(arguments));
            let printed = command::first_line(child).await.and_then(|line| line.parse());
            return printed.map(Some).with_context(|| format!("`key_command` ({program}) gave no key"));
        }
        match (self.credential(), &self.file) {
            (Some(credential), _) => read(&credential).map(Some),
            (None, Some(file)) => read_private(file).map(Some),
            (None, None) if self.keychain => Ok(Some(keychain::get(&self.name).await?)),
            (None, None) => Ok(None),
        }
    }

    fn credential(&self) -> Option<PathBuf> {
        Some(Path::new(&std::env::var_os("CREDENTIALS_DIRECTORY")?).join(&self.name)).filter(|path| path.exists())
    }
}

/// Names the place that `load` reads.
impl fmt::Display for Source {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        match (self.credential(), &self.file) {
            _ if self.given.is_some() => f.write_str("the environment"),
            _ if !self.command.is_empty() => write!(f, "the output of {}", self.command[0]),
            (Some(_), _) => write!(f, "the systemd credential {}", self.name),
            (None, Some(file)) => file.display().fmt(f),
            (None, None) => f.write_str("the keychain"),
        }
    }
}

fn read(path: &Path) -> anyhow::Result<Secret> {
    let text = files::read_text(path).map_err(anyhow::Error::from);
    text.and_then(|text| text.parse()).with_context(|| format!("cannot read the key in {}", path.display()))
}

/// Reads a secret from a file, and refuses a file that other users can access.
pub fn read_private(path: &Path) -> anyhow::Result<Secret> {
    if fs::metadata(path).is_ok_and(|metadata| metadata.permissions().mode() & 0o077 != 0) {
        bail!("{0} can be read by other users; run: chmod 600 '{0}'", path.display());
    }
    read(path)
}
