//! `restante console`: gets a one-time link from the daemon and opens it in a browser.

use std::process::{Command, Stdio};

use anyhow::{Context, Result};
use serde_json::json;

use crate::{
    cli::shared::{
        client::Client,
        exit::Exit,
        print::{self, Output},
    },
    config::Places,
    files,
    tools::owner::console::Link,
};

const OPENER: &str = if cfg!(target_os = "macos") { "open" } else { "xdg-open" };

#[derive(clap::Args)]
pub struct Args {
    /// The loopback port to serve it on [default: that of --http, or else any]
    #[arg(long, value_name = "N")]
    port: Option<u16>,
    /// Only print the link
    #[arg(long)]
    no_open: bool,
}

pub async fn run(Args { port, no_open }: Args, places: &Places, output: Output) -> Result<Exit> {
    let link = Client::owner(places).call("open_console", json!({"port": port})).await?;
    output.show(link, |Link { url, address, .. }| {
        print::out(&url);
        print::note("The link works once, within five minutes.");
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
