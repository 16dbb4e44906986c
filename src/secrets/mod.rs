//! Keys and tokens: a type that does not print, and the places where they live.

pub mod keychain;

use std::{
    fmt, fs,
    os::unix::fs::PermissionsExt,
    path::{Path, PathBuf},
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

    /// The secret in a file of ours, which is made on first use.
    pub fn kept_in(path: &Path, prefix: &str) -> anyhow::Result<Secret> {
        if !path.exists() {
            files::write_private(path, Secret::generate(prefix).expose().as_bytes())?;
        }
        read_private(path)
    }

    pub fn expose(&self) -> &str {
        &self.0
    }

    /// Compares in constant time.
    pub fn is(&self, offered: &str) -> bool {
        self.0.as_bytes().ct_eq(offered.as_bytes()).into()
    }

    /// Whether it is too long to turn up in ordinary text by chance.
    pub fn is_distinctive(&self) -> bool {
        self.0.len() >= 12
    }

    /// `text` without this secret, for servers that quote a key in their errors.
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
            text.chars().all(|c| c.is_ascii_graphic() || c == ' '),
            "the key holds a line break or a character that is not ASCII; give the key alone"
        );
        Ok(Secret(text.to_owned()))
    }
}

impl fmt::Debug for Secret {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        f.write_str("[secret]")
    }
}

pub fn random_hex<const BYTES: usize>() -> String {
    let mut bytes = [0; BYTES];
    getrandom::fill(&mut bytes).expect("the operating system has a random source");
    hex::encode(bytes)
}

/// Where one secret is to be found. The first place that is set decides; there is no falling back.
#[derive(Clone, Debug, PartialEq)]
pub struct Source {
    /// Its name as a systemd credential and in the keychain, such as `account-work`.
    pub name: String,
    /// From a flag or the environment.
    pub given: Option<Secret>,
    pub file: Option<PathBuf>,
    pub keychain: bool,
}

impl Source {
    /// `None` if no place is set, as for an endpoint that needs no token.
    pub async fn load(&self) -> anyhow::Result<Option<Secret>> {
        if let Some(given) = &self.given {
            return Ok(Some(given.clone()));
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

/// The place that decides.
impl fmt::Display for Source {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        match (self.credential(), &self.file) {
            _ if self.given.is_some() => f.write_str("the environment"),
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

pub fn read_private(path: &Path) -> anyhow::Result<Secret> {
    if fs::metadata(path).is_ok_and(|metadata| metadata.permissions().mode() & 0o077 != 0) {
        bail!("{0} can be read by other users; run: chmod 600 '{0}'", path.display());
    }
    read(path)
}
