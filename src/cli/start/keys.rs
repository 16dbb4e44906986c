//! Stores keys and tokens in the keychain or a file, and records the place in the config. The `store` functions return
//! a description of that place for the user.

use std::path::{Path, PathBuf};

use anyhow::{Context, Result};
use nix::unistd::{AccessFlags, access};

use crate::{
    cli::shared::{ask, exit::usage},
    config::{Account, Auth, Config, Name, Vendor, edit::Editor},
    files,
    secrets::{
        Secret, Source,
        keychain::{self, KeychainError},
    },
};

/// Makes the path given to `--key-file` absolute, since the config resolves relative paths from its own folder.
pub fn chosen_file(path: Option<PathBuf>) -> Result<Option<PathBuf>> {
    path.map(|path| Ok(files::resolve(&path, &std::env::current_dir()?))).transpose()
}

/// Fails if a key could not be stored in `file`, or in the keychain if there is no file. `login` calls this before its
/// questions, so that no answer is typed in vain.
pub async fn check_storage(file: Option<&Path>) -> Result<()> {
    let Some(file) = file else { return check_keychain().await.context("the key could not be stored") };
    let file = file.canonicalize().unwrap_or_else(|_| file.to_owned());
    // Missing folders are created, so the nearest one that exists decides.
    let folder = file.ancestors().skip(1).find(|folder| folder.exists());
    if file.is_dir() || !folder.is_some_and(|folder| folder.is_dir() && access(folder, AccessFlags::W_OK).is_ok()) {
        return Err(usage(format_args!("cannot write {}; give --key-file another path", file.display())));
    }
    Ok(())
}

/// Only a write shows that the keychain is locked, so this stores an entry and removes it. That may prompt to unlock.
async fn check_keychain() -> Result<(), KeychainError> {
    const ENTRY: &str = "login-check";
    // A keychain that hangs fails this check sooner than it fails a write.
    keychain::check_reachable().await?;
    keychain::set(ENTRY, &Secret::generate("")).await?;
    keychain::delete(ENTRY).await
}

/// Which account a login is for, and where its key comes from and goes.
pub struct Choice {
    pub vendor: Vendor,
    pub name: Option<Name>,
    pub key_stdin: bool,
    pub key_file: Option<PathBuf>,
}

impl Choice {
    /// Whether the flags say where the key is, so that none need be asked for.
    pub fn has_key(&self) -> bool {
        self.key_stdin || self.key_file.as_ref().is_some_and(|path| path.exists())
    }

    /// Like the function `check_storage`, for a login that may replace one of `earlier` and keep its place for the key.
    pub async fn check_storage<'a>(&self, earlier: impl IntoIterator<Item = &'a Account>) -> Result<()> {
        let keeps_command = self.vendor == Vendor::Imap && !self.key_stdin;
        let keeps_place = |it: &Account| it.key_file.is_some() || (keeps_command && it.key_command.is_some());
        if self.key_file.is_none() && earlier.into_iter().any(keeps_place) {
            return Ok(());
        }
        check_storage(self.key_file.as_deref()).await
    }

    /// The accounts that this login may replace, before the mailbox or the key is known.
    pub fn candidates<'a>(&self, config: &'a Config) -> impl Iterator<Item = &'a Account> {
        let is_candidate =
            |known: &&Account| self.name.as_ref().map_or(known.provider == self.vendor, |name| known.name == *name);
        config.accounts.iter().filter(is_candidate)
    }

    /// `what` names the key in a prompt.
    pub fn key(&self, what: &str) -> Result<Secret> {
        match self.key_file.as_ref().filter(|path| !self.key_stdin && path.exists()) {
            Some(path) => crate::secrets::read_private(path),
            None => ask::secret(self.key_stdin, what),
        }
    }

    /// The account in the config that this login replaces: the named one, or else the first that `is_same`.
    pub fn earlier<'a>(&self, config: &'a Config, is_same: impl Fn(&Account) -> bool) -> Option<&'a Account> {
        config
            .accounts
            .iter()
            .find(|known| self.name.as_ref().map_or_else(|| is_same(known), |name| known.name == *name))
    }

    /// An account that takes the place of `earlier`, or has a name that is not in use.
    pub fn account(&self, config: &Config, earlier: Option<&Account>) -> Result<Account> {
        let vendor = self.vendor;
        let mut names = std::iter::once(vendor.to_string()).chain((2..).map(|number| format!("{vendor}-{number}")));
        let name = match self.name.as_ref().or(earlier.map(|earlier| &earlier.name)) {
            Some(name) => name.clone(),
            None => names.find(|name| config.account(name).is_none()).unwrap_or_default().parse()?,
        };
        let key_file = self.key_file.clone().or(earlier.and_then(|earlier| earlier.key_file.clone()));
        Ok(Account { key_file, owner: earlier.and_then(|earlier| earlier.owner.clone()), ..Account::new(name, vendor) })
    }
}

pub async fn store_account(file: &mut Editor<'_>, account: &Account, key: &Secret) -> Result<String> {
    let source = account.key_source();
    let place = if account.key_command.is_some() { source.to_string() } else { store(&source, key).await? };
    let imap = account.imap.as_ref();
    let mut entry = file.entry("account", &account.name)?;
    entry
        .set("provider", Some(account.provider.to_string()))
        .set("url", account.url.as_ref().map(|url| url.as_str().trim_end_matches('/')))
        .set("allow_http", account.allow_http.then_some(true))
        .set_list("mailboxes", if imap.is_some() { &[] } else { &account.mailboxes })
        .set("address", imap.map(|imap| imap.address.as_str()))
        .set("imap", imap.map(|imap| imap.imap.to_string()))
        .set("smtp", imap.map(|imap| imap.smtp.to_string()))
        .set("username", imap.filter(|imap| imap.username != imap.address.as_str()).map(|imap| &imap.username))
        .set("auth", imap.filter(|imap| imap.auth != Auth::default()).map(|imap| imap.auth.to_string()))
        .set("folder", imap.and_then(|imap| imap.folder.as_ref()))
        .set("dns", imap.and_then(|imap| imap.dns).map(|dns| dns.to_string()))
        .set("trust_results_from", imap.and_then(|imap| imap.trust_results_from.as_ref()))
        .set_list("certificate", imap.map_or(&[][..], |imap| &imap.certificates))
        .set("key_file", account.key_file.as_ref().map(|path| path.display().to_string()))
        .set_list("key_command", &source.command)
        .set("logged_out", None::<bool>);
    if let Some(owner) = &account.owner {
        entry.set("owner", Some(owner.as_str()));
    }
    Ok(place)
}

pub async fn store_token(file: &mut Editor<'_>, route: &Name, source: &Source, token: &Secret) -> Result<String> {
    let place = store(source, token).await?;
    file.entry("forward", route)?
        .set("token_file", source.file.as_ref().map(|path| path.display().to_string()))
        .set("token_in_keychain", source.file.is_none().then_some(true));
    Ok(place)
}

async fn store(source: &Source, secret: &Secret) -> Result<String> {
    let Some(path) = &source.file else {
        keychain::set(&source.name, secret).await?;
        return Ok("the keychain".into());
    };
    files::write_private(path, format!("{}\n", secret.expose()).as_bytes())?;
    Ok(path.display().to_string())
}

pub async fn remove(source: &Source) -> Result<()> {
    match &source.file {
        Some(path) if path.exists() => {
            std::fs::remove_file(path).with_context(|| format!("cannot remove {}", path.display()))
        }
        Some(_) => Ok(()),
        None => match keychain::delete(&source.name).await {
            Ok(()) | Err(KeychainError::Missing(_)) => Ok(()),
            Err(error) => Err(error.into()),
        },
    }
}
