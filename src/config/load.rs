//! Builds one validated `Config` from the file, the flags and the environment.

use std::{io::ErrorKind, net::SocketAddr, path::Path, sync::Arc};

use anyhow::{Context, anyhow, bail, ensure};
use serde::Deserialize;
use toml::Spanned;

use super::{
    Account, Caps, Config, Console, Mcp, Notify, Places, Retention, Route, Sends, account::AccountEntry, command,
};
use crate::{files, secrets::Secret};

/// Settings from flags and environment variables. An account or route here replaces the file's entry of the same name.
#[derive(Clone, Debug, Default)]
pub struct Overrides {
    pub accounts: Vec<Account>,
    /// Set by `restante dev`. Ignores the file's accounts, so that no real mail reaches a temporary mirror, and turns
    /// notices off.
    pub is_sandbox: bool,
    pub route: Option<Route>,
    /// The routes of the `restante listen` clients that are connected now.
    pub guest_routes: Vec<Route>,
    /// The token for the route named `default`, or for the only route. It is never sent to any other route's endpoint.
    pub forward_token: Option<Secret>,
    pub http: Option<SocketAddr>,
}

#[derive(Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
struct File {
    account: Vec<Spanned<AccountEntry>>,
    forward: Vec<Spanned<Route>>,
    http: Option<Spanned<SocketAddr>>,
    console: Console,
    mcp: Mcp,
    caps: Caps,
    sends: Sends,
    retention: Retention,
    notify: Notify,
}

/// Reads the config file and applies `overrides`.
pub fn load(places: &Places, overrides: &Overrides) -> anyhow::Result<Config> {
    let config = overrides.apply(parse_file(&places.config, &read_file(&places.config)?)?)?;
    let own_files = config.own_files(places);
    for route in config.routes.iter().filter(|route| route.format().is_coding_agent()) {
        let apart = route.directory.as_ref().map(|directory| command::check_apart(directory, &own_files));
        apart.transpose().with_context(|| format!("route {}", route.name))?;
    }
    Ok(config)
}

/// The text of the config file. A missing file counts as empty.
pub(super) fn read_file(path: &Path) -> anyhow::Result<String> {
    match files::read_text(path) {
        Err(error) if error.kind() == ErrorKind::NotFound => Ok(String::new()),
        text => text.with_context(|| format!("cannot read {}", path.display())),
    }
}

/// Parses `text` as the content of the file at `path`.
pub(super) fn parse_file(path: &Path, text: &str) -> anyhow::Result<Config> {
    parse(text, path.parent().unwrap_or(path)).with_context(|| path.display().to_string())
}

/// Parses and validates a config. Errors give the line number, the key and the cause, but never quote the line, which
/// may hold a misplaced secret.
pub fn parse(text: &str, folder: &Path) -> anyhow::Result<Config> {
    let line = |offset: usize| text.bytes().take(offset).filter(|&byte| byte == b'\n').count() + 1;
    let line_of = |error: &toml::de::Error| line(error.span().map_or(0, |span| span.start));

    let document = toml::Deserializer::parse(text).map_err(|e| anyhow!("line {}: {}", line_of(&e), e.message()))?;
    let file: File = serde_path_to_error::deserialize(document).map_err(|error| {
        let key = error.path().to_string().replace(".$__serde_spanned_private_value", "");
        anyhow!("line {}: {key}: {}", line_of(error.inner()), error.inner().message())
    })?;

    let File { account, forward, http, console, mcp, caps, sends, retention, notify } = file;
    let mut config = Config { console, mcp, caps, sends, retention, notify, ..Config::default() };
    for entry in account {
        let place = format!("line {}: account {:?}", line(entry.span().start), entry.get_ref().name.as_str());
        add_account(&mut config, entry.into_inner(), folder).context(place)?;
    }
    for entry in forward {
        let place = format!("line {}: forward {:?}", line(entry.span().start), entry.get_ref().name.as_str());
        add_route(&mut config, entry.into_inner(), folder).context(place)?;
    }
    if let Some(http) = http {
        config.http = Some(loopback(*http.get_ref()).with_context(|| format!("line {}", line(http.span().start)))?);
    }
    for path in config.sends.attach_from.iter_mut().chain(&mut config.mcp.socket) {
        *path = files::resolve(path, folder);
    }
    if let Some(program) = config.notify.command.first_mut() {
        *program = command::resolve_program(program.as_ref(), folder).display().to_string();
    }
    Ok(config)
}

fn add_account(config: &mut Config, account: AccountEntry, folder: &Path) -> anyhow::Result<()> {
    ensure!(config.accounts.iter().all(|other| other.name != account.name), "`name` is taken by an earlier account");
    config.accounts.push(account.checked(folder)?);
    Ok(())
}

fn add_route(config: &mut Config, mut route: Route, folder: &Path) -> anyhow::Result<()> {
    ensure!(config.route(route.name.as_str()).is_none(), "`name` is taken by an earlier route");
    route.resolve_paths(folder);
    if let Some(path) = &route.instructions_file {
        ensure!(route.instructions.is_none(), "set `instructions` or `instructions_file`, not both");
        let text = files::read_text(path).with_context(|| format!("`instructions_file`: {}", path.display()))?;
        route.instructions = Some(text.replace("\r\n", "\n"));
    }
    let variable = route.name.as_str().to_uppercase().replace(|c: char| !c.is_ascii_alphanumeric(), "_");
    route.token = Secret::from_env(&format!("RESTANTE_FORWARD_TOKEN_{variable}"))?;
    route.check()?;
    config.routes.push(Arc::new(route));
    Ok(())
}

fn loopback(address: SocketAddr) -> anyhow::Result<SocketAddr> {
    if !address.ip().is_loopback() {
        bail!("http: {address} is not loopback; use 127.0.0.1, and `ssh -L` from other machines");
    }
    Ok(address)
}

impl Overrides {
    fn apply(&self, mut config: Config) -> anyhow::Result<Config> {
        config.accounts.retain(|account| !account.logged_out && !self.is_sandbox);
        if self.is_sandbox {
            config.notify = Notify { desktop: false, ..Notify::default() };
        }
        for account in &self.accounts {
            account.check().with_context(|| format!("account {:?}", account.name.as_str()))?;
            config.accounts.retain(|other| other.name != account.name);
            config.accounts.push(account.clone());
        }
        if let Some(route) = &self.route {
            route.check().context(if route.runs_a_command() { "--exec" } else { "--forward" })?;
            config.routes.retain(|other| other.name != route.name);
            config.routes.insert(0, Arc::new(route.clone()));
        }
        let is_alone = config.routes.len() == 1;
        let route = config.routes.iter_mut().find(|route| is_alone || route.name.as_str() == Route::DEFAULT_NAME);
        if let Some((route, token)) = route.zip(self.forward_token.as_ref()) {
            Arc::make_mut(route).token = Some(token.clone());
        }
        config.routes.extend(self.guest_routes.iter().cloned().map(Arc::new));
        config.http = self.http.map(loopback).transpose()?.or(config.http);
        Ok(config)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn error(text: &str) -> String {
        format!("{:#}", parse(text, Path::new("/")).unwrap_err())
    }

    #[test]
    fn errors_name_line_key_and_cause() {
        let route = "[[forward]]\nname = 'a'\nurl = 'http://127.0.0.1:1/v1/responses'\n";
        let imap = "[[account]]\nname = 'a'\nprovider = 'imap'\naddress = 'bot@gmail.com'\n";
        for (text, expected) in [
            (format!("{route}reply = 'always'"), "line 4: forward[0].reply: unknown variant `always`"),
            (format!("{route}allow = ['example.org']"), "line 4: forward[0].allow[0]: \"example.org\" is not one"),
            (format!("{route}deadline = 'soon'"), "line 4: forward[0].deadline: \"soon\" is not a length of time"),
            (format!("{route}{route}"), "line 4: forward \"a\": `name` is taken"),
            (route.replace("127.0.0.1", "example.com"), "line 1: forward \"a\": `url` is not loopback"),
            ("\n[[account]]\nname = 'a'\nurl = 'http://example.com'".into(), "line 2: account \"a\": `url` is plain"),
            (format!("{imap}owner = 'Bot@gmail.com'"), "line 1: account \"a\": the owner's address must differ"),
            (imap.replace("gmail", "example"), "line 1: account \"a\": `imap` is missing, and the servers of"),
            (format!("{imap}smtp = 'imaps://a.test'"), "line 1: account \"a\": `smtp`: expected a server"),
            (format!("{imap}dns = 'dns.test'"), "line 5: account[0].dns: expected an IP address"),
            (format!("{imap}url = 'https://a.test'"), "line 1: account \"a\": an IMAP account takes"),
            (imap.replace("'imap'", "'e2a'"), "line 1: account \"a\": it has settings for IMAP"),
            ("[[forward]]\nname = 'a'".into(), "line 1: forward \"a\": set either `url` or `command`"),
            (format!("{route}format = 'codex'"), "line 1: forward \"a\": the codex format needs a `command`"),
            ("[[forward]]\nname = 'a'\ncommand = []".into(), "line 3: forward[0].command: the command is empty"),
            ("http = '0.0.0.0:80'".into(), "line 1: http: 0.0.0.0:80 is not loopback"),
        ] {
            assert!(error(&text).starts_with(expected), "{}", error(&text));
        }
    }

    #[test]
    fn the_path_of_the_notify_command_starts_at_the_folder_of_the_config() {
        for (written, program) in [("bin/page", "/etc/bin/page"), ("/bin/page", "/bin/page"), ("page", "page")] {
            let config = parse(&format!("[notify]\ncommand = ['{written}', 'a/b']"), Path::new("/etc")).unwrap();
            assert_eq!(config.notify.command, [program, "a/b"]);
        }
    }

    #[test]
    fn a_misplaced_key_is_not_quoted() {
        for text in [
            "[[account]]\nname = 'a'\napi_key = 'planted'",
            "[[account]]\napi_key = planted",
            "[[account]]\nname = 'a'\nurl = 'a.test/?key=planted'",
            "[[forward]]\nname = 'a'\nurl = 'a.test/?key=planted'",
        ] {
            assert!(!error(text).contains("planted"), "{}", error(text));
        }
    }
}
