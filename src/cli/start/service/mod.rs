//! `restante service`: runs the daemon under systemd or launchd.

mod manager;
mod needs;
mod settings;
mod unit;

use std::{os::unix::process::CommandExt, path::PathBuf, time::Duration};

use anyhow::{Context, Result};
pub use manager::Manager;
use serde_json::{Value, json};
use tokio::time::{sleep, timeout};
pub use unit::{Launch, path_text};

use self::needs::{Needs, uses_keychain};
use super::{keys, run::Flags};
use crate::{
    agent,
    cli::shared::{
        client::Client,
        exit::{Exit, usage},
        print::{self, Output},
    },
    config::{self, Config, Overrides, Places},
};

pub const LINGER: &str = "To keep it running while you are logged out, and from boot, run `loginctl enable-linger`.";

#[derive(clap::Args)]
pub struct Args {
    /// Use the hardened system unit, which needs no login; sudo asks for your password
    #[arg(long, global = true)]
    system: bool,
    #[command(subcommand)]
    command: Command,
}

#[derive(clap::Subcommand)]
enum Command {
    /// Save `run`'s flags in the config, and run the daemon from now on
    Install(Box<Install>),
    /// Stop and remove the service; mail, keys and config stay
    Uninstall,
    /// Start the installed service
    Start,
    /// Stop it until the next login or boot, or until an agent host needs it
    Stop,
    /// Show its log
    Logs {
        /// Keep printing new lines
        #[arg(short, long)]
        follow: bool,
        /// How many of the last lines to show
        #[arg(short = 'n', long, default_value_t = 100)]
        lines: u32,
    },
}

#[derive(Default, clap::Args)]
pub struct Install {
    #[command(flatten)]
    flags: Flags,
    /// Keep a key that is only in the environment in this 0600 file, and not in the keychain
    #[arg(long, value_name = "PATH")]
    key_file: Option<PathBuf>,
}

pub async fn run(Args { system, command }: Args, places: &Places, output: Output) -> Result<Exit> {
    if system && Manager::PER_USER == Manager::Launchd {
        return Err(usage("--system is for systemd; on macOS the service is a LaunchAgent"));
    }
    let known = system.then_some(Manager::System).or_else(|| Manager::of(places));
    let installed = || {
        let by_hand = || Manager::PER_USER.is_set_up().then_some(Manager::PER_USER);
        known.or_else(by_hand).ok_or_else(|| usage("the service is not installed; run `restante service install`"))
    };
    let done = match command {
        Command::Install(args) => install(*args, known.unwrap_or(Manager::PER_USER), places).await?,
        Command::Uninstall => {
            installed()?.uninstall(places).await?;
            vec!["The service is removed. Mail, keys and config stay.".into()]
        }
        Command::Start => installed()?.start().await.map(|()| vec!["The service is starting.".into()])?,
        Command::Stop => installed()?.stop().await.map(|()| vec!["The service is stopped.".into()])?,
        Command::Logs { follow, lines } => {
            let mut viewer = installed()?.logs(lines, follow)?;
            return Err(viewer.exec()).context(format!("cannot run {}", viewer.get_program().display()));
        }
    };
    output.show(json!({"done": done}), |_: Value| {
        for message in &done {
            print::out(message);
        }
    })
}

/// Installs and starts the service. Returns messages that say what was done and what the user still has to do.
pub async fn install(Install { flags, key_file }: Install, manager: Manager, places: &Places) -> Result<Vec<String>> {
    if let Some(other) = Manager::of(places).filter(|&other| other != manager) {
        return Err(usage(format_args!("a {other} runs this home; first run `restante service uninstall`")));
    }
    let overrides = flags.overrides_with_env_accounts()?;
    let (by_hand, search_path) = (config::load(places, &overrides).map_err(usage)?, std::env::var_os("PATH"));
    for route in &by_hand.routes {
        agent::check_startable(route, search_path.as_deref())
            .with_context(|| format!("route {}", route.name))
            .map_err(usage)?;
    }
    let mut messages = settings::save(&overrides, &by_hand, keys::chosen_file(key_file)?.as_deref(), places).await?;
    if let Err(error) = install_and_start(manager, places, &mut messages).await {
        // What was done so far stays. `restante run` uses the saved settings too.
        for message in messages {
            print::note(message);
        }
        return Err(error);
    }
    Ok(messages)
}

/// Sets up the service for the saved config, and adds a message for each step.
async fn install_and_start(manager: Manager, places: &Places, messages: &mut Vec<String>) -> Result<()> {
    let config = config::load(places, &Overrides::default())?;
    if manager == Manager::System && uses_keychain(&config) {
        return Err(usage("a system service cannot reach your keychain; use `restante login --key-file PATH`"));
    }
    let needs = Needs::of(places, &config);
    let file = manager.install(places, &needs).await;
    let file = file.context("the service cannot be installed; `restante run` works under any supervisor")?;
    messages.push(format!("The {manager} is in {}.", file.display()));
    manager.stop().await?;
    let is_run_by_hand = Client::owner(places).is_daemon_up().await;
    manager.start().await?;
    messages.push(match is_run_by_hand {
        true => "Another daemon is running here. The service takes over when you stop that one.".into(),
        false => "It is starting; `restante status` shows its state.".into(),
    });
    messages.extend(advice(manager, &config, needs).await);
    Ok(())
}

/// What the user still has to do, or should know, once the service is installed.
async fn advice(manager: Manager, config: &Config, needs: Needs) -> Vec<String> {
    let mut messages = Vec::new();
    if config.accounts.is_empty() {
        messages.push("There is no account yet. Run `restante login`; the service needs no restart.".into());
    }
    if manager.needs_linger().await {
        messages.push(LINGER.into());
    }
    if manager == Manager::User && uses_keychain(config) {
        messages
            .push("The keychain opens only when you log in. Without a desktop, use `login --key-file PATH`.".into());
    }
    if let Some(path) = needs.temporary_path.filter(|_| manager == Manager::System) {
        messages.push(format!(
            "The service shares /tmp and /var/tmp with other programs, because it needs {}. A restart of the machine \
             may delete that.",
            path.display()
        ));
    }
    if needs.runs_commands {
        let note = "The service has your present PATH, and no other variable that a program may need, such as an API key. \
                    Log the program in by itself, or add the variable to the service.";
        messages.push(note.into());
    }
    if ["HTTPS_PROXY", "https_proxy", "ALL_PROXY", "all_proxy"].iter().any(|name| std::env::var_os(name).is_some()) {
        messages
            .push("The service does not get your proxy variables, which may hold a password; add them to it.".into());
    }
    messages
}

/// Whether this home's system unit forbids something that `config` needs, because the config has changed since.
pub fn is_too_strict_for(config: &Config, places: &Places) -> bool {
    let unit = Manager::of(places).filter(|&manager| manager == Manager::System).and_then(|it| it.file().ok());
    let text = unit.and_then(|file| std::fs::read_to_string(file).ok());
    text.is_some_and(|text| !unit::allows(&text, &Needs::of(places, config)))
}

/// Starts this home's per-user service if it is installed and the daemon is down, and waits for the daemon to listen.
pub async fn start_if_down(places: &Places, client: &Client, deadline: Duration) {
    let start = async {
        if Manager::of(places) == Some(Manager::PER_USER)
            && !client.is_daemon_up().await
            && Manager::PER_USER.start().await.is_ok()
        {
            while !client.is_daemon_up().await {
                sleep(Duration::from_millis(50)).await;
            }
        }
    };
    // A time-out needs no report here: the caller's next request fails with the cause and the remedy.
    let _ = timeout(deadline, start).await;
}
