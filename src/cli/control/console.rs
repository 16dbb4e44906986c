//! `restante console`: gets a one-time link from the daemon and opens it in a browser, or lists and revokes sessions.

use std::process::{Command, Stdio};

use anyhow::{Context, Result};
use serde_json::json;

use crate::{
    cli::shared::{
        client::Client,
        exit::Exit,
        print::{self, Output, PLAIN},
    },
    config::Places,
    files,
    tools::owner::console::{Link, SignedIn},
};

const OPENER: &str = if cfg!(target_os = "macos") { "open" } else { "xdg-open" };

#[derive(clap::Args)]
pub struct Args {
    /// The loopback port to serve it on [default: that of [console], --http or an earlier session, or else any]
    #[arg(long, value_name = "N")]
    port: Option<u16>,
    /// Only print the link
    #[arg(long)]
    no_open: bool,
    /// List the browsers that are signed in
    #[arg(long, conflicts_with_all = ["port", "no_open", "revoke"])]
    sessions: bool,
    /// Sign a browser out, by its id from --sessions; `all` signs out every one
    #[arg(long, value_name = "ID", conflicts_with_all = ["port", "no_open"])]
    revoke: Option<String>,
}

pub async fn run(Args { port, no_open, sessions, revoke }: Args, places: &Places, output: Output) -> Result<Exit> {
    let client = Client::owner(places);
    if sessions {
        return output.show(client.call("list_console_sessions", json!({})).await?, print_sessions);
    }
    if let Some(id) = revoke {
        let which = if id == "all" { json!({"all": true}) } else { json!({"id": id}) };
        return output.show_done(client.call("revoke_console_session", which).await?);
    }
    let link = client.call("open_console", json!({"port": port})).await?;
    output.show(link, |Link { url, proxy_urls, address, .. }| {
        print::out(&url);
        for url in proxy_urls {
            print::note(format_args!("Or through your proxy: {url}"));
        }
        print::note("The link works once, within five minutes. The browser then stays signed in until you revoke it.");
        if is_set("SSH_CONNECTION") {
            print::note(format_args!("To reach it from your own machine: ssh -N -L {}:{address} HOST", address.port()));
        } else if !no_open
            && has_desktop()
            && let Err(error) = open(&url, places)
        {
            print::note(format_args!("Open it yourself: {error:#}"));
        }
    })
}

fn print_sessions(SignedIn { sessions }: SignedIn) {
    if sessions.is_empty() {
        return print::note("No browser is signed in.");
    }
    print::table(sessions.into_iter().map(|browser| {
        [
            (PLAIN, browser.id),
            (PLAIN, browser.name),
            (PLAIN, format!("signed in {}", print::when(browser.signed_in_at))),
            (PLAIN, format!("last used {}", print::when(browser.last_used_at))),
        ]
    }));
}

fn is_set(variable: &str) -> bool {
    std::env::var_os(variable).is_some_and(|value| !value.is_empty())
}

fn has_desktop() -> bool {
    cfg!(target_os = "macos") || is_set("DISPLAY") || is_set("WAYLAND_DISPLAY")
}

/// Opens `url` through a private redirect page. Other users can read a child's arguments, and could use the link first.
fn open(url: &str, places: &Places) -> Result<()> {
    let page = places.run.join("console.html");
    let redirect = format!("<!doctype html><title>restante</title><meta http-equiv=refresh content=\"0; url={url}\">");
    files::write_private(&page, redirect.as_bytes())?;
    // Do not wait for the opener: it may run as long as the browser does.
    let opener =
        Command::new(OPENER).arg(page).stdin(Stdio::null()).stdout(Stdio::null()).stderr(Stdio::null()).spawn();
    opener.map(drop).with_context(|| format!("cannot run {OPENER}"))
}
