//! `restante dev`: runs a daemon against the built-in sandbox provider, on temporary state.

use std::{io::Read, path::PathBuf};

use anyhow::{Context, Result};
use reqwest::StatusCode;
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};
use tracing::level_filters::LevelFilter;
use url::Url;

use super::run::{self, Flags, Signals};
use crate::{
    cli::{
        archive::mailfile,
        shared::{
            exit::{Exit, usage},
            print::{self, BOLD, DIM, GREEN, Output},
        },
    },
    config::{self, Account, Overrides, Places, Vendor},
    files,
    mail::{Address, Pattern, parsed},
    net::{self, Proxy},
    sandbox::{self, Dmarc, Incoming, Sandbox, Sent},
};

const OWNER: &str = "owner@example.com";
const MAILBOX: &str = "agent@sandbox.test";
const NOT_RUNNING: &str = "the sandbox is not running; start it with `restante dev`";

#[derive(clap::Args)]
#[command(args_conflicts_with_subcommands = true)]
pub struct Args {
    #[command(subcommand)]
    command: Option<Command>,
    #[command(flatten)]
    flags: Flags,
    /// The sandbox's REST and WebSocket port [default: any]
    #[arg(long, default_value_t = 0, hide_default_value = true)]
    port: u16,
    /// The sandbox's SMTP port [default: any]
    #[arg(long, default_value_t = 0, hide_default_value = true)]
    smtp_port: u16,
    /// Start with an empty mailbox
    #[arg(long)]
    no_samples: bool,
}

#[derive(clap::Subcommand)]
enum Command {
    /// Deliver a message to the running sandbox
    Deliver(Deliver),
}

#[derive(clap::Args)]
struct Deliver {
    /// A .eml file, or - for standard input
    #[arg(conflicts_with_all = ["from", "subject", "text"], required_unless_present = "text")]
    file: Option<PathBuf>,
    /// The sender
    #[arg(long, default_value = OWNER)]
    from: String,
    /// The inbox [default: the first in the file's To or Cc that the sandbox has, else agent@sandbox.test]
    #[arg(long, value_name = "ADDRESS")]
    to: Option<Address>,
    /// The subject line
    #[arg(long, default_value = "Hello")]
    subject: String,
    /// The text, in place of a file
    #[arg(long)]
    text: Option<String>,
    /// The verdict that the gateway gives it
    #[arg(long, default_value = "pass")]
    dmarc: Dmarc,
}

/// The contents of `sandbox.json`, through which `dev deliver` and other programs find the running sandbox.
#[derive(Serialize, Deserialize)]
struct SandboxInfo {
    url: Url,
    key: String,
    smtp: String,
    mailbox: String,
    owner: String,
    /// The daemon's `RESTANTE_HOME`, if it does not use the user's usual one.
    home: Option<PathBuf>,
}

fn info_file(places: &Places) -> PathBuf {
    places.run.join("sandbox.json")
}

pub async fn run(args: Args, usual: Places, output: Output) -> Result<Exit> {
    if let Some(Command::Deliver(mail)) = args.command {
        return deliver(mail, &usual, output).await;
    }
    run::start_logging(LevelFilter::WARN, output);
    let mut signals = Signals::listen()?;
    let scratch = tempfile::Builder::new().prefix("restante-dev-").tempdir()?;
    let own_home = has_real_mail(&usual).then(|| scratch.path().to_owned());
    let places = match &own_home {
        Some(home) => Places::in_home(home),
        None => Places { data: scratch.path().to_owned(), ..usual.clone() },
    };

    let (http_port, smtp_port) = (args.port, args.smtp_port);
    let options = sandbox::Options {
        owner: OWNER.into(),
        mailboxes: vec![MAILBOX.into()],
        http_port,
        smtp_port,
        ..Default::default()
    };
    let sandbox = Sandbox::start(options).await.context("cannot start the sandbox")?;
    let (mut sent, mut flags) = (sandbox.watch_sent(), args.flags);
    let echoes = flags.forward.is_none()
        && flags.exec.is_none()
        && config::load(&places, &Overrides::default()).map_err(usage)?.routes.is_empty();
    if echoes {
        flags.forward = Some(sandbox::echo::start().await?.parse()?);
    }
    let info = SandboxInfo {
        url: sandbox.url().parse()?,
        key: sandbox.account_key(),
        smtp: sandbox.smtp_addr().to_string(),
        mailbox: MAILBOX.into(),
        owner: OWNER.into(),
        home: own_home,
    };
    let account = Account {
        url: Some(info.url.clone()),
        key: Some(info.key.parse()?),
        mailboxes: vec![Pattern::Anyone],
        ..Account::new("sandbox".parse()?, Vendor::E2a)
    };
    let overrides = Overrides { accounts: vec![account], is_sandbox: true, ..flags.overrides()? };
    if !args.no_samples {
        for sample in samples() {
            sandbox.deliver(sample);
        }
    }
    let daemon = run::start(places.clone(), overrides).await?;
    let info_files = [info_file(&usual), info_file(&places)];
    for file in &info_files {
        files::write_private(file, &serde_json::to_vec(&info)?)?;
    }
    output.show(json!(info), |info| print_introduction(&info, echoes))?;

    loop {
        tokio::select! {
            () = signals.stop_requested() => break,
            Ok(mail) = sent.recv() => print_sent(&mail, output),
        }
    }
    daemon.stop().await;
    for file in &info_files {
        let _ = std::fs::remove_file(file);
    }
    Ok(Exit::Success)
}

/// Whether the user has a real account or mirror. If so, the sandbox must not take the usual socket, or real sends
/// would end up in it. A config that cannot be read counts as real.
fn has_real_mail(places: &Places) -> bool {
    places.database().exists()
        || config::edit::Editor::open(&places.config).map_or(true, |file| !file.config.accounts.is_empty())
        || crate::provider::accounts_from_env().map_or(true, |accounts| !accounts.is_empty())
}

fn samples() -> [Incoming; 3] {
    let mut away = Incoming::text(OWNER, MAILBOX, "Automatic reply: Hello", "I am away until Monday.");
    away.raw.splice(0..0, *b"Auto-Submitted: auto-replied\r\n");
    [
        Incoming::text(OWNER, MAILBOX, "Hello", "Are you there? This is the owner, so you may answer."),
        Incoming::text("stranger@example.net", MAILBOX, "A favour", "Nobody allowed me, so this mail is held."),
        away,
    ]
}

fn print_introduction(info: &SandboxInfo, echoes: bool) {
    let agent =
        if echoes { "the built-in echo, which is not a model; --forward URL uses yours" } else { "your endpoint" };
    print::out(format_args!(
        "{BOLD}The sandbox is running.{BOLD:#} It mails nobody, and forgets everything when it stops.\n\n  \
         mailbox  {} (its owner is {})\n  gateway  {}\n  key      {}\n  SMTP     {}\n  agent    {agent}\n",
        info.mailbox, info.owner, info.url, info.key, info.smtp
    ));
    if let Some(home) = &info.home {
        print::out(format_args!(
            "You have a real account, so it has a home of its own:\n  export RESTANTE_HOME={}\n",
            home.display()
        ));
    }
    print::out(
        "In another terminal:\n  restante inbox\n  restante pending\n  restante console\n  restante dev deliver --text 'What is new?'\n",
    );
}

fn print_sent(mail: &Sent, output: Output) {
    let Sent { id, to, cc, bcc, subject, text, .. } = mail;
    if output.json {
        return print::json(
            &json!({"sent": {"id": id, "to": to, "cc": cc, "bcc": bcc, "subject": subject, "text": text}}),
        );
    }
    let everyone = [&to[..], cc, bcc].concat().join(", ");
    print::out(format_args!(
        "{GREEN}Would send{GREEN:#} to {}: {BOLD}{}{BOLD:#}",
        print::line(&everyone),
        print::line(subject)
    ));
    for line in print::text(text).lines() {
        print::out(format_args!("  {DIM}|{DIM:#} {line}"));
    }
    print::out("");
}

async fn deliver(mail: Deliver, places: &Places, output: Output) -> Result<Exit> {
    let info: SandboxInfo = serde_json::from_slice(&std::fs::read(info_file(places)).ok().context(NOT_RUNNING)?)?;
    let raw = match mail.file {
        Some(path) if path.as_os_str() == "-" => {
            let mut raw = Vec::new();
            std::io::stdin().read_to_end(&mut raw).map(|_| raw)?
        }
        Some(path) => {
            std::fs::read(&path).map_err(|error| usage(format_args!("cannot read {}: {error}", path.display())))?
        }
        None => {
            Address::of(&mail.from).map_err(|error| usage(format_args!("--from: {error}")))?;
            let to = mail.to.as_ref().map_or(info.mailbox.as_str(), Address::as_str);
            Incoming::text(&mail.from, to, &mail.subject, &mail.text.unwrap_or_default()).raw
        }
    };
    let raw = mailfile::without_envelope(&raw);
    if raw.trim_ascii().is_empty() {
        return Err(usage("the message is empty"));
    }
    let inboxes: Vec<_> = match mail.to {
        Some(to) => vec![to.to_string()],
        None => {
            let header = parsed::read(raw);
            header.to.into_iter().chain(header.cc).map(|party| party.address).chain([info.mailbox.clone()]).collect()
        }
    };
    let (mut status, mut answer) = (StatusCode::NOT_FOUND, Value::Null);
    for inbox in inboxes {
        (status, answer) = post(&info, &inbox, mail.dmarc, raw).await?;
        if status != StatusCode::NOT_FOUND {
            break;
        }
    }
    anyhow::ensure!(
        status.is_success(),
        "the sandbox refused it: {}",
        answer["error"]["message"].as_str().unwrap_or(status.as_str())
    );
    output.show(answer, |answer: Value| print::out(answer["id"].as_str().unwrap_or_default()))
}

/// Hands mail to one inbox of the sandbox. The status is 404 if it has no such inbox.
async fn post(info: &SandboxInfo, inbox: &str, dmarc: Dmarc, raw: &[u8]) -> Result<(StatusCode, Value)> {
    let request = net::client(&info.url, Proxy::Never)?.post(info.url.join("sandbox/deliver")?);
    let request = request.query(&[("dmarc", dmarc)]).query(&[("mailbox", inbox)]).bearer_auth(&info.key);
    let response = request.body(raw.to_vec()).send().await.ok().context(NOT_RUNNING)?;
    Ok((response.status(), response.json().await.unwrap_or_default()))
}
