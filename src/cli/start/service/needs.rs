//! What a config needs from the machine. The system unit allows that much and no more.

use std::path::{Path, PathBuf};

use crate::config::{Config, Format, Places};

/// The folders that systemd's `PrivateTmp` replaces with empty ones.
pub const TEMPORARY_FOLDERS: [&str; 2] = ["/tmp", "/var/tmp"];

#[derive(Default)]
pub struct Needs {
    /// The folders and files that the daemon or an agent's program writes to.
    pub writable: Vec<PathBuf>,
    /// A path that the daemon opens and that is in one of the `TEMPORARY_FOLDERS`.
    pub temporary_path: Option<PathBuf>,
    /// A route runs a program.
    pub runs_commands: bool,
}

impl Needs {
    pub fn of(places: &Places, config: &Config) -> Needs {
        let writable = writable_paths(places, config);
        let temporary_path = writable.iter().cloned().chain(read_paths(places, config)).find(|path| is_temporary(path));
        Needs { writable, temporary_path, runs_commands: config.routes.iter().any(|route| route.runs_a_command()) }
    }
}

pub fn uses_keychain(config: &Config) -> bool {
    config.accounts.iter().any(|account| account.key_file.is_none() && account.key_command.is_none())
        || config.routes.iter().any(|route| route.token_in_keychain && route.token_file.is_none())
}

fn is_temporary(path: &Path) -> bool {
    let real = path.canonicalize().unwrap_or_default();
    TEMPORARY_FOLDERS.iter().any(|folder| path.starts_with(folder) || real.starts_with(folder))
}

fn writable_paths(places: &Places, config: &Config) -> Vec<PathBuf> {
    let agent_socket = config.mcp.socket.as_deref().and_then(Path::parent);
    let mut paths: Vec<_> = [&*places.data, &places.run].into_iter().chain(agent_socket).map(Into::into).collect();
    for route in &config.routes {
        paths.extend(route.directory.clone().into_iter().chain(own_files_of(route.format())));
    }
    paths.sort();
    paths.dedup();
    paths
}

/// The files, folders and programs that the daemon only reads or runs.
fn read_paths(places: &Places, config: &Config) -> Vec<PathBuf> {
    let mut paths = vec![places.config.clone()];
    paths.extend(std::env::current_exe());
    paths.extend(config.sends.attach_from.iter().cloned());
    paths.extend(config.notify.command.first().map(PathBuf::from));
    for account in &config.accounts {
        paths.extend(account.key_file.clone());
        paths.extend(account.key_command.as_ref().map(|line| line.program.clone()));
    }
    for route in &config.routes {
        paths.extend([&route.token_file, &route.secret_file, &route.instructions_file].into_iter().flatten().cloned());
        paths.extend(route.command.as_ref().map(|line| line.program.clone()));
    }
    paths
}

/// Where a coding agent keeps its login and its sessions.
fn own_files_of(format: Format) -> Vec<PathBuf> {
    let in_home = |name: &str| std::env::home_dir().map(|home| home.join(name));
    let folder = |variable, name| {
        std::env::var_os(variable).filter(|value| !value.is_empty()).map(PathBuf::from).or_else(|| in_home(name))
    };
    let files = match format {
        Format::ClaudeCode => {
            [folder("CLAUDE_CONFIG_DIR", ".claude"), in_home(".claude.json").filter(|file| file.exists())]
        }
        Format::Codex => [folder("CODEX_HOME", ".codex"), None],
        _ => [None, None],
    };
    files.into_iter().flatten().collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    fn parse(text: &str) -> Config {
        crate::config::parse(text, Path::new("/srv/mail")).unwrap()
    }

    #[test]
    fn a_path_in_a_temporary_folder_is_found() {
        for (text, path) in [
            ("[[account]]\nname = 'a'\nkey_file = '/tmp/key'", "/tmp/key"),
            ("[[forward]]\nname = 'a'\ncommand = 'cat'\ndirectory = '/var/tmp/shop'", "/var/tmp/shop"),
            ("[sends]\nattach_from = '/tmp'", "/tmp"),
        ] {
            let (places, config) = (Places::in_home(Path::new("/srv/mail")), parse(text));
            let all = [writable_paths(&places, &config), read_paths(&places, &config)].concat();
            assert!(all.contains(&path.into()) && is_temporary(Path::new(path)), "{text}");
        }
        assert!(!is_temporary(Path::new("/tmpfs/key")));
    }

    #[test]
    fn a_key_from_a_command_needs_no_keychain() {
        assert!(uses_keychain(&parse("[[account]]\nname = 'a'")));
        assert!(!uses_keychain(&parse("[[account]]\nname = 'a'\nkey_command = 'print-key'")));
    }
}
