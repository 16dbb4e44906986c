//! `restante doctor`: checks this machine's files and service, and then has the daemon check accounts and routes.

use std::{os::unix::fs::PermissionsExt, sync::Arc, time::Duration};

use anyhow::Result;
use bytesize::ByteSize;
use serde_json::{Value, json};

use super::service::{self, LINGER, Manager};
use crate::{
    agent,
    cli::shared::{
        client::{Client, DAEMON_DOWN, RESTART},
        exit::Exit,
        print::{self, BOLD, DIM, GREEN, Output, RED, YELLOW},
    },
    config::{self, Config, Overrides, Places, Route},
    health::Code,
    provider::{self, Directory},
    store,
    tools::owner::diagnosis::{self, Check, Diagnosis, Verdict, check_repository},
};

/// Longer than the daemon's own checks can take.
const DAEMON_DEADLINE: Duration = Duration::from_secs(45);
const LOW_DISK: ByteSize = ByteSize::mib(100);

pub async fn run(places: &Places, output: Output) -> Result<Exit> {
    let config = provider::accounts_from_env()
        .and_then(|accounts| config::load(places, &Overrides { accounts, ..Overrides::default() }));
    let mut checks = vec![match &config {
        Ok(_) if !places.config.exists() => Check::ok("config", format_args!("none at {}", places.config.display())),
        Ok(_) => Check::ok("config", places.config.display()),
        Err(error) => Check::fail("config", error, Code::ConfigInvalid.remedy()),
    }];
    checks.extend([database(places), permissions(places)]);
    checks.extend(disk(places));
    checks.extend(config.iter().flat_map(missing_attach_folders));

    let client = Client::owner(places);
    checks.push(service(places, client.is_daemon_up().await).await);
    if config.as_ref().is_ok_and(|config| service::is_too_strict_for(config, places)) {
        let problem = "it does not allow a folder or a program that the config now needs";
        checks.push(Check::warn("system unit", problem, "Run `restante service install` again."));
    }
    match (tokio::time::timeout(DAEMON_DEADLINE, client.call("diagnose", json!({}))).await, config) {
        (Ok(Ok(answer)), _) => {
            let Diagnosis { checks: mut daemon_checks } = print::typed(answer)?;
            // Do not report an invalid config twice.
            daemon_checks.retain(|check| check.remedy.is_none() || check.remedy != checks[0].remedy);
            checks.extend(daemon_checks);
        }
        (Ok(Err(error)), Ok(mut config)) if error.code == DAEMON_DOWN => {
            let programs = Manager::of(places).map(|manager| take_programs(&mut config, &manager.search_path(places)));
            checks.extend(diagnosis::examine(&config, places, &Directory::default()).await);
            checks.extend(programs.into_iter().flatten());
        }
        (Ok(Err(error)), Err(_)) if error.code == DAEMON_DOWN => {}
        (Ok(Err(error)), _) => checks.push(Check::fail("daemon", error, RESTART)),
        (Err(_), _) => checks.push(Check::fail("daemon", "it does not answer", RESTART)),
    }

    let worst = checks.iter().map(|check| check.status).max().unwrap_or(Verdict::Ok);
    output.show(json!({"status": worst, "checks": checks}), |_: Value| {
        for check in &checks {
            print_check(check);
        }
    })?;
    Ok(match worst {
        Verdict::Ok => Exit::Success,
        Verdict::Warn => Exit::Warnings,
        Verdict::Fail => Exit::Broken,
    })
}

/// Takes the command routes out of `config`, and checks them with a stopped service's `PATH` in place of this shell's.
fn take_programs(config: &mut Config, search_path: &str) -> Vec<Check> {
    let check = |route: Arc<Route>| {
        let name = format!("route {} under the service", route.name);
        match agent::check_startable(&route, Some(search_path.as_ref())) {
            Ok(()) => check_repository(&route)
                .unwrap_or_else(|| Check::ok(name, format_args!("{}: it can be started", route.target()))),
            Err(error) => Check::fail(name, error, Code::RouteUnusable.remedy()),
        }
    };
    config.routes.extract_if(.., |route| route.runs_a_command()).map(check).collect()
}

fn print_check(Check { name, status, detail, remedy }: &Check) {
    let style = match status {
        Verdict::Ok => GREEN,
        Verdict::Warn => YELLOW,
        Verdict::Fail => RED,
    };
    print::out(format_args!(
        "{style}{status:<4}{style:#}  {BOLD}{}{BOLD:#}: {}",
        print::line(name),
        print::line(detail)
    ));
    if let Some(remedy) = remedy {
        print::out(format_args!("      {DIM}{}{DIM:#}", print::line(remedy)));
    }
}

fn database(places: &Places) -> Check {
    let path = places.database();
    if !path.exists() {
        return Check::ok("database", "the first start makes it");
    }
    match store::check_file(&path) {
        Ok(()) => Check::ok("database", path.display()),
        Err(error) => Check::fail(
            "database",
            format_args!("{}: {error:#}", path.display()),
            "Stop the daemon before you move it.",
        ),
    }
}

fn permissions(places: &Places) -> Check {
    let secret = [
        places.database(),
        places.http_token(),
        places.webhook_secret(),
        places.marker_secret(),
        places.console_sessions(),
        places.control_socket(),
    ];
    // Other users may read the config, which holds no secret. They must not write it, or they could redirect mail and
    // keys.
    let limits = secret.into_iter().map(|path| (path, 0o077)).chain([(places.config.clone(), 0o002)]);
    let open: Vec<_> = limits
        .filter(|(path, forbidden_bits)| {
            path.metadata().is_ok_and(|found| found.permissions().mode() & forbidden_bits != 0)
        })
        .map(|(path, _)| path.display().to_string())
        .collect();
    match open.join(", ") {
        none if none.is_empty() => Check::ok("permissions", "only you can read the mail and the secrets"),
        open => Check::warn("permissions", format_args!("open to other users: {open}"), "Run `chmod 600` on each."),
    }
}

fn missing_attach_folders(config: &Config) -> impl Iterator<Item = Check> {
    config.sends.attach_from.iter().filter(|folder| !folder.is_dir()).map(|folder| {
        let remedy = "Create it, or correct `attach_from` under [sends].";
        Check::warn("attach_from", format_args!("there is no folder {}", folder.display()), remedy)
    })
}

fn disk(places: &Places) -> Option<Check> {
    let disk = nix::sys::statvfs::statvfs(&places.data).ok()?;
    let free = ByteSize((u128::from(disk.blocks_available()) * u128::from(disk.fragment_size())).try_into().ok()?);
    Some(match free < LOW_DISK {
        true => Check::warn("disk", format_args!("only {free} free"), "Free some space, or set `[retention]`."),
        false => Check::ok("disk", format_args!("{free} free")),
    })
}

async fn service(places: &Places, is_running: bool) -> Check {
    let unchecked = "no mail moves, and the live connection and the owner's mail were not checked";
    match Manager::of(places) {
        None if is_running => {
            Check::ok("service", "the daemon is running, but was not set up by `restante service install`")
        }
        None => {
            let remedy = "Run `restante service install`, or `restante run`.";
            Check::warn("service", format_args!("the daemon is not running: {unchecked}"), remedy)
        }
        Some(manager) if !is_running => {
            let remedy = "Run `restante service start`. If it stops again, see `restante service logs`.";
            Check::warn("service", format_args!("the {manager} is not running: {unchecked}"), remedy)
        }
        Some(manager) if !manager.is_active().await => {
            let remedy = "Stop that one, and run `restante service start`.";
            Check::warn("service", format_args!("another daemon runs in place of the {manager}"), remedy)
        }
        Some(manager) if manager.needs_linger().await => {
            Check::ok("service", format_args!("the {manager} is running. {LINGER}"))
        }
        Some(manager) => Check::ok("service", format_args!("the {manager} is running")),
    }
}
