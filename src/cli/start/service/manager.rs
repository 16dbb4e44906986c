//! Controls systemd and launchd through their command-line tools.

use std::{
    path::{Path, PathBuf},
    process::Stdio,
    time::Duration,
};

use anyhow::{Context, Result, ensure};
use directories::BaseDirs;
use nix::unistd::{User, getuid};
use tokio::{io::AsyncWriteExt, process::Command};

use super::{
    needs::Needs,
    unit::{Launch, path_text},
};
use crate::{config::Places, files};

const UNIT: &str = "restante.service";
const LABEL: &str = "local.restante";

#[derive(Clone, Copy, PartialEq, strum::Display)]
pub enum Manager {
    #[strum(to_string = "systemd user service")]
    User,
    #[strum(to_string = "systemd system service")]
    System,
    #[strum(to_string = "LaunchAgent")]
    Launchd,
}

impl Manager {
    /// This platform's per-user service manager, which needs no root.
    pub const PER_USER: Manager = if cfg!(target_os = "macos") { Manager::Launchd } else { Manager::User };

    /// The manager under which this home's service is installed, if any.
    pub fn of(places: &Places) -> Option<Manager> {
        let file = std::fs::read_link(link(places)).ok()?;
        if file == system_file() { Some(Manager::System) } else { file.exists().then_some(Manager::PER_USER) }
    }

    pub fn file(self) -> Result<PathBuf> {
        Ok(match self {
            Manager::User => user_folders()?.config_dir().join("systemd/user").join(UNIT),
            Manager::System => system_file(),
            Manager::Launchd => user_folders()?.home_dir().join(format!("Library/LaunchAgents/{LABEL}.plist")),
        })
    }

    /// Whether the service's file exists, or the package's own unit was enabled with `systemctl --user`.
    pub fn is_set_up(self) -> bool {
        self.file().is_ok_and(|file| file.exists() || file.with_file_name("default.target.wants").join(UNIT).exists())
    }

    /// Writes the unit or plist, and enables it to start at boot or login. Returns the file's path.
    pub async fn install(self, places: &Places, needs: &Needs) -> Result<PathBuf> {
        let (file, launch) = (self.file()?, Launch::here(places)?.for_daemon(needs.runs_commands));
        match self {
            Manager::User => files::write_private(&file, launch.user_unit().as_bytes())?,
            Manager::System => {
                let user = User::from_uid(getuid())?.context("your user has no name")?;
                // The service cannot create these, and it can watch the config only in a folder that exists.
                let folders = needs.writable.iter().map(PathBuf::as_path).chain(places.config.parent());
                for folder in folders.filter(|folder| !folder.exists()) {
                    files::create_private_dir(folder)?;
                }
                run(as_root("tee").arg(&file), &launch.system_unit(&user.name, needs)?).await?;
            }
            Manager::Launchd => files::write_private(&file, launch.launch_agent(&log_file()?)?.as_bytes())?,
        }
        if self != Manager::Launchd {
            let enable = async {
                self.systemctl(&["daemon-reload"]).await?;
                self.systemctl(&["enable", UNIT]).await
            };
            enable.await.with_context(|| format!("{} was written, but is not enabled", file.display()))?;
        }
        files::write_private(
            &search_path_file(places),
            launch.search_path().unwrap_or(self.default_search_path()).as_bytes(),
        )?;
        let _ = std::fs::remove_file(link(places));
        std::os::unix::fs::symlink(&file, link(places))?;
        Ok(file)
    }

    /// The `PATH` that the installed service has.
    pub fn search_path(self, places: &Places) -> String {
        files::read_text(&search_path_file(places)).unwrap_or_else(|_| self.default_search_path().into())
    }

    fn default_search_path(self) -> &'static str {
        match self {
            Manager::Launchd => "/usr/bin:/bin:/usr/sbin:/sbin",
            Manager::User | Manager::System => "/usr/local/sbin:/usr/local/bin:/usr/sbin:/usr/bin:/sbin:/bin",
        }
    }

    pub async fn uninstall(self, places: &Places) -> Result<()> {
        let file = self.file()?;
        match self {
            Manager::Launchd => self.stop().await?,
            _ => self.systemctl(&["disable", "--now", UNIT]).await?,
        }
        match self {
            Manager::System => drop(run(as_root("rm").arg("-f").arg(&file), "").await?),
            _ if !file.exists() => {}
            _ => std::fs::remove_file(&file).with_context(|| format!("cannot remove {}", file.display()))?,
        }
        let _ = std::fs::remove_file(link(places));
        if self == Manager::Launchd { Ok(()) } else { self.systemctl(&["daemon-reload"]).await }
    }

    /// Starts the service, without waiting for the daemon to accept connections.
    pub async fn start(self) -> Result<()> {
        match self {
            Manager::Launchd if self.is_active().await => launchctl(&["kickstart", &launchd_target()]).await,
            Manager::Launchd => launchctl(&["bootstrap", &launchd_domain(), &path_text(&self.file()?)?]).await,
            _ => self.systemctl(&["start", "--no-block", UNIT]).await,
        }
    }

    pub async fn stop(self) -> Result<()> {
        match self {
            Manager::Launchd if self.is_active().await => {
                launchctl(&["bootout", &launchd_target()]).await?;
                // `bootout` returns before the job is gone, and a start in between would be lost.
                let gone = async {
                    while self.is_active().await {
                        tokio::time::sleep(Duration::from_millis(100)).await;
                    }
                };
                tokio::time::timeout(Duration::from_secs(30), gone).await.context("the service does not stop")
            }
            Manager::Launchd => Ok(()),
            _ => self.systemctl(&["stop", UNIT]).await,
        }
    }

    pub async fn is_active(self) -> bool {
        let query = ["is-active", "--quiet", UNIT];
        match self {
            Manager::User => self.systemctl(&query).await.is_ok(),
            Manager::System => run(Command::new("systemctl").args(query), "").await.is_ok(),
            Manager::Launchd => launchctl(&["print", &launchd_target()]).await.is_ok(),
        }
    }

    /// Whether systemd's lingering is off for a user service. The service then runs only while its user is logged in.
    pub async fn needs_linger(self) -> bool {
        let query = ["show-user", &getuid().to_string(), "--property=Linger"];
        self == Manager::User
            && !run(Command::new("loginctl").args(query), "").await.is_ok_and(|answer| answer.trim() == "Linger=yes")
    }

    pub fn logs(self, lines: u32, follow: bool) -> Result<std::process::Command> {
        let (program, source) = match self {
            Manager::User => ("journalctl", format!("--user-unit={UNIT}")),
            Manager::System => ("journalctl", format!("--unit={UNIT}")),
            Manager::Launchd => ("tail", path_text(&log_file()?)?),
        };
        let mut command = std::process::Command::new(program);
        command.args(["-n", &lines.to_string()]).args(follow.then_some("-f")).arg(source);
        Ok(command)
    }

    async fn systemctl(self, arguments: &[&str]) -> Result<()> {
        if self == Manager::System {
            return run(as_root("systemctl").args(arguments), "").await.map(drop);
        }
        // MCP hosts strip this variable, and without it systemctl cannot find the user's manager.
        let runtime = std::env::var_os("XDG_RUNTIME_DIR").unwrap_or_else(|| format!("/run/user/{}", getuid()).into());
        run(Command::new("systemctl").env("XDG_RUNTIME_DIR", runtime).arg("--user").args(arguments), "").await.map(drop)
    }
}

/// Records the `PATH` that the service was installed with, for `restante doctor`.
fn search_path_file(places: &Places) -> PathBuf {
    places.run.join("service-path")
}

/// The symbolic link to the installed unit or plist. It is beside the sockets, so the bridge can find it from `HOME`
/// alone.
fn link(places: &Places) -> PathBuf {
    places.run.join("service")
}

fn system_file() -> PathBuf {
    Path::new("/etc/systemd/system").join(UNIT)
}

fn user_folders() -> Result<BaseDirs> {
    BaseDirs::new().context("cannot find your home folder; set HOME")
}

fn log_file() -> Result<PathBuf> {
    Ok(user_folders()?.home_dir().join("Library/Logs/restante.log"))
}

fn launchd_domain() -> String {
    format!("gui/{}", getuid())
}

fn launchd_target() -> String {
    format!("{}/{LABEL}", launchd_domain())
}

async fn launchctl(arguments: &[&str]) -> Result<()> {
    run(Command::new("launchctl").args(arguments), "").await.map(drop)
}

fn as_root(program: &str) -> Command {
    if getuid().is_root() {
        return Command::new(program);
    }
    let mut sudo = Command::new("sudo");
    sudo.arg(program);
    sudo
}

/// Runs `command` and returns its standard output. It inherits none of our streams, because in the bridge they carry
/// MCP.
async fn run(command: &mut Command, input: &str) -> Result<String> {
    let words = std::iter::once(command.as_std().get_program()).chain(command.as_std().get_args());
    let line = words.map(|word| word.to_string_lossy()).collect::<Vec<_>>().join(" ");
    command.stdin(Stdio::piped()).stdout(Stdio::piped()).stderr(Stdio::piped()).kill_on_drop(true);
    let mut child = command.spawn().with_context(|| format!("cannot run `{line}`"))?;
    if let Some(mut stdin) = child.stdin.take() {
        // If the child has already exited, its exit status gives the reason.
        let _ = stdin.write_all(input.as_bytes()).await;
    }
    let output = child.wait_with_output().await?;
    ensure!(output.status.success(), "`{line}` failed: {}", String::from_utf8_lossy(&output.stderr).trim());
    Ok(String::from_utf8_lossy(&output.stdout).into_owned())
}
