//! Stores keys and tokens in the keychain or a file, and records the place in the config. The `store` functions return
//! a description of that place for the user.

use std::path::PathBuf;

use anyhow::{Context, Result};

use crate::{
    config::{Account, Name, edit::Editor},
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

pub async fn store_account(file: &mut Editor<'_>, account: &Account, key: &Secret) -> Result<String> {
    let place = store(&account.key_source(), key).await?;
    file.entry("account", &account.name)?
        .set("provider", Some(account.provider.to_string()))
        .set("url", account.url.as_ref().map(|url| url.as_str().trim_end_matches('/')))
        .set("allow_http", account.allow_http.then_some(true))
        .set_list("mailboxes", &account.mailboxes)
        .set("key_file", account.key_file.as_ref().map(|path| path.display().to_string()))
        .set("logged_out", None::<bool>);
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
