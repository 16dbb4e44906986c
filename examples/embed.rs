//! Runs the daemon inside another program, which waits for a message and answers it.
//!
//! The built-in sandbox stands in for the provider, so `cargo run --example embed` needs no account and mails nobody.
//! For real mail, pass `Places::find()?` and `Overrides::default()` to use what `restante login` set up.

use anyhow::{Result, ensure};
use restante::{
    config::{Account, Overrides, Places, Vendor},
    daemon::Daemon,
    sandbox::{Incoming, Options, Sandbox},
};
use serde_json::{Value, json};

pub fn main() -> Result<()> {
    // This must come first: the daemon reads PDF and Office attachments by running this program again.
    restante::serve_if_asked();
    run()
}

#[tokio::main(flavor = "current_thread")]
async fn run() -> Result<()> {
    let sandbox = Sandbox::start(Options::default()).await?;
    let mut outgoing = sandbox.watch_sent();
    let account = Account {
        url: Some(sandbox.url().parse()?),
        key: Some(sandbox.account_key().parse()?),
        ..Account::new("example".parse()?, Vendor::E2a)
    };
    let home = tempfile::tempdir()?;
    let overrides = Overrides { accounts: vec![account], is_sandbox: true, ..Overrides::default() };
    let daemon = Daemon::start(Places::in_home(home.path()), overrides).await?;

    sandbox.deliver(Incoming::text("owner@example.com", "agent@sandbox.test", "Ping", "Are you there?"));
    let waited = call(&daemon, "wait_for_message", json!({"query": "subject:ping"})).await?;
    ensure!(waited["status"] == "received", "no mail came");
    println!("received: {}", waited["message"]["text"]);

    call(&daemon, "reply_to_message", json!({"message_id": waited["message"]["id"], "text": "Here."})).await?;
    let reply = outgoing.recv().await?;
    ensure!(reply.to == ["owner@example.com"], "the reply went astray");
    println!("sent: {:?}", reply.text);

    daemon.stop().await;
    Ok(())
}

async fn call(daemon: &Daemon, tool: &str, arguments: Value) -> Result<Value> {
    Ok(daemon.call(tool, serde_json::from_value(arguments)?).await?)
}
