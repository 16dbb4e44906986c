//! `restante listen`: prints and forwards one mailbox's mail. It is a client of the daemon, and runs a daemon in its
//! own process if none is running. Unread mail in the mirror is its queue, so it continues where the last listener
//! stopped.

mod lines;

use std::{sync::Once, time::Duration};

use anyhow::Result;
use serde::Deserialize;
use serde_json::json;
use tokio::{sync::mpsc, time::sleep};
use tracing::level_filters::LevelFilter;
use url::Url;

use self::lines::Mail;
use super::{
    run::{self, Flags, Signals},
    service::Manager,
};
use crate::{
    cli::shared::{
        client::{Client, DAEMON_DOWN, DAEMON_INTERRUPTED},
        exit::{Exit, Stop, usage},
        print::{self, Output},
        report,
    },
    config::{self, Allowed, Overrides, Places, Vendor},
    daemon::{AlreadyRunning, Daemon},
    mail::{Address, Pattern},
    provider,
    state::delivery,
    time::Time,
    tools::{
        ToolError,
        owner::{
            listener::{Attach, Attached, Next, NextMessage, Outcome},
            status::Status,
        },
    },
};

const RECONNECT: Duration = Duration::from_secs(1);
/// Errors and logs are never JSON, because standard output must hold only messages.
const PLAIN: Output = Output { json: false };

#[derive(clap::Args)]
pub struct Args {
    /// The inbox [default: E2A_AGENT_EMAIL, else ~/.e2a/config.json, else restante's only one]
    #[arg(long, value_name = "EMAIL")]
    agent: Option<Address>,
    /// Post each message here; a path ending in /chat/completions or /v1/responses has its answer mailed back
    #[arg(long, value_name = "URL")]
    forward: Option<Url>,
    /// The endpoint's Bearer token; RESTANTE_FORWARD_TOKEN keeps it out of the process list
    #[arg(long, value_name = "TOKEN")]
    forward_token: Option<String>,
    /// The model or agent to ask for; needed only where the endpoint lists several
    #[arg(long)]
    model: Option<String>,
    /// Senders allowed besides the owner: an address, @domain, 'verified' for any proven sender, or '*' for anyone
    #[arg(long, value_name = "PATTERN", value_delimiter = ',')]
    allow: Vec<Allowed>,
    /// Only mail of this conversation
    #[arg(long, value_name = "ID")]
    conversation: Option<String>,
    /// Exit after the first message
    #[arg(long)]
    once: bool,
    /// Give up at this RFC 3339 time: print TIMEOUT and exit with 6
    #[arg(long, requires = "once", value_name = "TIME")]
    until: Option<Time>,
    /// Print the message's text alone
    #[arg(long, requires = "once")]
    text: bool,
}

struct Listener<'a> {
    args: &'a Args,
    output: Output,
    client: Client,
    attach: Attach,
    next: Next,
}

pub async fn run(args: Args, places: &Places, output: Output) -> Result<Exit> {
    let (mut signals, mut own_daemon) = (Signals::listen()?, None);
    let result = tokio::select! {
        result = listen(&args, places, output, &mut own_daemon) => result,
        () = signals.stop_requested() => Ok(Exit::Success),
    };
    if let Some(daemon) = own_daemon {
        daemon.stop().await;
    }
    Ok(result.unwrap_or_else(|error| report::failure(error, PLAIN)))
}

async fn listen(args: &Args, places: &Places, output: Output, own_daemon: &mut Option<Daemon>) -> Result<Exit> {
    let (client, started_at) = (Client::owner(places), Time::now());
    let attach = attach_arguments(args, places, &client).await?;
    let (email, conversation_id) = (attach.email.clone(), args.conversation.clone());
    print::note(format_args!("Listening for emails to {email}..."));
    if args.until.is_some_and(|until| until <= started_at) {
        return Ok(timed_out());
    }
    let next = Next { email, conversation_id, route: None, started_at, cursor: None };
    let mut listener = Listener { args, output, client, attach, next };
    let mut may_run_daemon = true;
    loop {
        if may_run_daemon && own_daemon.is_none() && !listener.client.is_daemon_up().await {
            *own_daemon = match run::start(places.clone(), Overrides::default()).await {
                Err(error) if error.is::<AlreadyRunning>() => None,
                started => Some(started?),
            };
        }
        let is_disconnect = |error: &ToolError| [DAEMON_DOWN, DAEMON_INTERRUPTED].contains(&error.code.as_str());
        match listener.session(places).await {
            Err(error) if error.downcast_ref().is_some_and(is_disconnect) => {}
            ended => return ended,
        }
        // If a service is installed, it may be restarting, and a daemon of ours would take its lock.
        may_run_daemon = Manager::of(places).is_none();
        tokio::select! {
            () = sleep(RECONNECT) => {}
            () = deadline(args.until) => return Ok(timed_out()),
        }
    }
}

/// Builds the arguments of `listen_attach` from the flags, the config, and the settings of the provider's own CLI.
async fn attach_arguments(args: &Args, places: &Places, client: &Client) -> Result<Attach> {
    let (forward, forward_token) = (args.forward.clone(), args.forward_token.clone());
    let flags =
        Flags { forward, forward_token, model: args.model.clone(), allow: args.allow.clone(), ..Flags::default() };
    let overrides = flags.overrides()?;
    let config = config::load(places, &overrides).map_err(usage)?;
    let found = provider::found_account(Vendor::default()).map_err(usage)?;

    let exact = |patterns: &[Pattern]| -> Vec<Address> {
        patterns.iter().filter_map(|it| if let Pattern::Exact(one) = it { Some(one.clone()) } else { None }).collect()
    };
    let configured: Vec<_> = match client.call("get_status", json!({})).await {
        Ok(status) => {
            let served = print::typed::<Status>(status)?.mailboxes.into_iter().filter(|it| it.account.is_some());
            served.map(|mailbox| mailbox.email).collect()
        }
        Err(_) => config.accounts.iter().flat_map(|account| exact(&account.mailboxes)).collect(),
    };
    if found.key.is_none() && configured.is_empty() && config.accounts.is_empty() {
        return Err(Stop(Exit::BadKey, "there is no key; run `restante login`".into()).into());
    }
    let only = || Some(configured).filter(|configured| configured.len() == 1)?.pop();
    let email = args.agent.clone().or_else(|| exact(&found.mailboxes).pop()).or_else(only);
    Ok(Attach {
        email: email.ok_or_else(|| usage("no inbox is chosen; name one with --agent"))?,
        api_key: found.key.map(|key| key.expose().to_owned()),
        api_url: found.url.map(String::from),
        allow_http: Some(found.allow_http),
        forward: args.forward.clone().map(String::from),
        forward_token: overrides.forward_token.map(|token| token.expose().to_owned()),
        model: args.model.clone(),
        allow: (!args.allow.is_empty()).then(|| args.allow.iter().map(ToString::to_string).collect()),
        conversation_id: args.conversation.clone(),
        on_request: Some(args.once),
    })
}

impl Listener<'_> {
    /// Attaches to the daemon and handles mail, until the listener is done or the daemon goes away.
    async fn session(&mut self, places: &Places) -> Result<Exit> {
        // The daemon keeps this listener's account and route for as long as this connection stays open.
        let attached_client = Client::owner(places);
        let Attached { route } = print::typed(attached_client.call("listen_attach", json!(self.attach)).await?)?;
        self.next.route = route.clone();
        // Logging starts after attaching, or a daemon in this process would first warn that it has no account.
        static LOGGING: Once = Once::new();
        LOGGING.call_once(|| run::start_logging(LevelFilter::WARN, PLAIN));
        if self.args.once {
            return self.handle_one().await;
        }

        // Outcomes are reported concurrently, so that a slow agent does not delay the printing of new mail.
        let (printed, mut to_report) = mpsc::unbounded_channel::<Mail>();
        let (args, client) = (self.args, Client::owner(places));
        let report_outcomes = async {
            while let Some(mail) = to_report.recv().await {
                if let Some(route) = &route {
                    report_outcome(args, &client, route, &mail).await?;
                }
            }
            Ok(Exit::Success)
        };
        let print_messages = async {
            loop {
                let (received, mail) = self.next_message().await?;
                // If nobody reads the output, the listener must stop before it marks the message read.
                match (self.output.json, &args.forward) {
                    (true, _) => print::out_or_fail(print::json_text(&received.message))?,
                    (false, None) => print::out_or_fail(mail.summary())?,
                    (false, Some(_)) => {}
                }
                self.finish(&received, &mail).await?;
                printed.send(mail.without_text())?;
            }
        };
        tokio::select! {
            ended = report_outcomes => ended,
            ended = print_messages => ended,
        }
    }

    /// Handles one message, for `--once`.
    async fn handle_one(&mut self) -> Result<Exit> {
        let (received, mail) = tokio::select! {
            received = self.next_message() => received?,
            () = deadline(self.args.until) => return Ok(timed_out()),
        };
        let state = match &self.next.route {
            Some(route) => report_outcome(self.args, &self.client, route, &mail).await?,
            None => delivery::Status::Delivered,
        };
        match (self.args.text, self.output.json) {
            (true, _) => print::out_or_fail(mail.text())?,
            (false, true) => print::out_or_fail(print::json_text(&received.message))?,
            (false, false) => print::out_or_fail(mail.fields())?,
        }
        // Mail that is still waiting for the endpoint stays unread, so the next run takes it first.
        if state != delivery::Status::Waiting {
            self.finish(&received, &mail).await?;
        }
        Ok(match state {
            delivery::Status::Waiting | delivery::Status::Parked => Exit::Transient,
            delivery::Status::Held => Exit::HeldForReview,
            _ => Exit::Success,
        })
    }

    async fn next_message(&self) -> Result<(NextMessage, Mail)> {
        let received: NextMessage = print::typed(self.client.call("listen_next", json!(self.next)).await?)?;
        let mail = Mail::deserialize(&received.message)?;
        Ok((received, mail))
    }

    /// Moves the cursor past a message, and marks the message read unless only its summary was printed.
    async fn finish(&mut self, received: &NextMessage, mail: &Mail) -> Result<()> {
        self.next.cursor = Some(received.cursor);
        if self.output.json || self.args.text || self.args.forward.is_some() {
            self.client
                .call("mark_message", json!({"message_id": mail.id, "email": self.next.email, "read": true}))
                .await?;
        }
        Ok(())
    }
}

async fn report_outcome(args: &Args, client: &Client, route: &str, mail: &Mail) -> Result<delivery::Status> {
    let outcome = client.call("listen_outcome", json!({"message_id": mail.id, "route": route})).await?;
    let outcome: Outcome = print::typed(outcome)?;
    let url = args.forward.as_ref().map_or("", |url| &url[..url::Position::AfterPath]);
    for line in mail.outcome_lines(&outcome, url) {
        print::note(line);
    }
    Ok(outcome.state)
}

async fn deadline(until: Option<Time>) {
    match until {
        Some(until) => sleep(until.since(Time::now()).unwrap_or_default()).await,
        None => std::future::pending().await,
    }
}

fn timed_out() -> Exit {
    print::out("TIMEOUT");
    Exit::TimedOut
}
