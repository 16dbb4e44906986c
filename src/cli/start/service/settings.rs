//! Saves the settings from flags and environment variables in the config, because a service receives neither.

use std::path::Path;

use anyhow::{Context, Result};
use url::Url;

use super::unit::path_text;
use crate::{
    cli::{shared::exit::usage, start::keys},
    config::{Account, CommandLine, Config, Overrides, Places, Route, edit::Editor},
    secrets::Source,
};

/// `by_hand` is the config with `overrides` applied, as `restante run` would use it. Returns messages that say what was
/// saved where. On failure the config file is unchanged.
pub async fn save(
    overrides: &Overrides,
    by_hand: &Config,
    key_file: Option<&Path>,
    places: &Places,
) -> Result<Vec<String>> {
    let mut file = Editor::open(&places.config).map_err(usage)?;
    let mut saved = Vec::new();
    if key_file.is_some() && overrides.accounts.len() != 1 {
        return Err(usage("--key-file saves the one key that is in the environment; else use `restante login`"));
    }
    for account in &overrides.accounts {
        saved.extend(save_account(&mut file, account, key_file).await?);
    }
    if let Some(route) = &overrides.route {
        save_route(&mut file, route)?;
        saved.push(format!("The route {} is in {}.", route.name, places.config.display()));
    }
    // A user who keeps a key in a file may have no keychain, so tokens are stored beside that file.
    let chosen_file = key_file.or(by_hand.accounts.iter().find_map(|account| account.key_file.as_deref()));
    for route in &by_hand.routes {
        let Some(token) = &route.token else { continue };
        let source = route.token_source();
        let own_file = file.config.route(route.name.as_str()).and_then(|known| known.token_file.clone());
        let beside_key = chosen_file.map(|key| key.with_file_name(format!("restante-{}", source.name)));
        let source = Source { file: own_file.or(beside_key), ..source };
        let place = keys::store_token(&mut file, &route.name, &source, token).await;
        let place = place.with_context(|| format!("the token of route {} cannot be saved", route.name))?;
        saved.push(format!("The token of route {} is in {place}.", route.name));
    }
    if let Some(address) = overrides.http {
        file.top().set("http", Some(address.to_string()));
        saved.push(format!("The HTTP address is in {}.", places.config.display()));
    }
    if !saved.is_empty() {
        file.save()?;
    }
    Ok(saved)
}

async fn save_account(file: &mut Editor<'_>, account: &Account, key_file: Option<&Path>) -> Result<Option<String>> {
    let key = account.load_key().await?;
    for known in file.config.accounts.iter().filter(|known| known.name != account.name && !known.logged_out) {
        if known.provider == account.provider && known.load_key().await.is_ok_and(|stored| stored == key) {
            return Ok(None);
        }
    }
    let earlier_file = file.config.account(account.name.as_str()).and_then(|earlier| earlier.key_file.clone());
    let account = Account { key_file: key_file.map(Path::to_owned).or(earlier_file), ..account.clone() };
    let place = keys::store_account(file, &account, &key).await;
    let place = place.context("a service does not see the key in your environment, and it cannot be saved")?;
    Ok(Some(format!("The key from the environment is in {place}, for account {}.", account.name)))
}

/// Writes a route's flags to the config. Its settings that have no flag, such as instructions, are kept.
fn save_route(file: &mut Editor, route: &Route) -> Result<()> {
    let (was, origin) = (file.config.route(route.name.as_str()), |route: &Route| route.url.as_ref().map(Url::origin));
    let has_moved = was.is_some_and(|was| origin(was) != origin(route));
    let program = |route: &Route| route.command.as_ref().map(|line| line.name().to_owned());
    let is_another_kind = was.is_some_and(|was| program(was) != program(route));
    let mut entry = file.entry("forward", &route.name)?;
    entry
        .set("url", route.url.as_ref().map(Url::as_str))
        .set_list("command", &route.command.as_ref().map(CommandLine::words).unwrap_or_default())
        .set("directory", route.directory.as_deref().map(path_text).transpose()?)
        .set("model", route.model.as_deref())
        .set_list("allow", route.allow.as_deref().unwrap_or_default());
    if is_another_kind {
        entry.set("format", None::<bool>);
    }
    if has_moved {
        // The old endpoint's token must not be sent to the new one.
        entry.set("token_file", None::<bool>).set("token_in_keychain", None::<bool>);
    }
    Ok(())
}
