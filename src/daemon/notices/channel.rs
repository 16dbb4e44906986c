//! The ways to the owner: the desktop, a command of theirs, and mail.

use std::{process::Stdio, sync::Arc, time::Duration};

use anyhow::{Context, Result, ensure};
use tokio::{io::AsyncWriteExt, process::Command, time::timeout};

use super::Notice;
use crate::{
    config::Config,
    mail::{Address, Outgoing},
    store::{Author, Mailbox, NewSend, Store},
};

pub const DIGEST_SUBJECT: &str = "restante needs your attention";
const COMMAND_DEADLINE: Duration = Duration::from_secs(30);

pub async fn tell(notice: &Notice, config: &Arc<Config>, store: &Store) {
    let text = notice.to_string();
    if let Some(owner) = config.notify.mail.clone().filter(|_| !notice.is_echo)
        && let Err(error) = mail(owner, text.clone(), config.clone(), store).await
    {
        tracing::warn!("no digest was mailed: {error:#}");
    }
    if let [program, arguments @ ..] = &config.notify.command[..]
        && let Err(error) = run(Command::new(program).args(arguments), notice, config).await
    {
        tracing::warn!("the `[notify]` command failed: {error:#}");
    }
    if config.notify.desktop
        && let Err(error) = run(&mut desktop(text.trim_end()), notice, config).await
    {
        // Many machines have no desktop.
        tracing::debug!("no desktop notification was shown: {error:#}");
    }
}

/// The text is an argument, and never part of a script.
fn desktop(text: &str) -> Command {
    let show = "display notification (item 1 of argv) with title \"restante\"";
    let (program, arguments): (_, &[_]) = match cfg!(target_os = "macos") {
        true => ("osascript", &["-e", "on run argv", "-e", show, "-e", "end run"]),
        false => ("notify-send", &["--app-name=restante", "--", "restante"]),
    };
    let mut command = Command::new(program);
    command.args(arguments).arg(text);
    command
}

async fn run(command: &mut Command, notice: &Notice, config: &Config) -> Result<()> {
    let keys = config.accounts.iter().map(|account| &account.key).chain(config.routes.iter().map(|route| &route.token));
    for key in keys.flatten() {
        for (name, _) in std::env::vars_os().filter(|(_, value)| key.is(value.to_string_lossy().trim())) {
            command.env_remove(name);
        }
    }
    let (text, codes) = (notice.to_string(), notice.broken.iter().map(|condition| condition.code.to_string()));
    command
        .env("RESTANTE_NOTICE", text.trim_end())
        .env("RESTANTE_PENDING", notice.pending.to_string())
        .env("RESTANTE_CONDITIONS", codes.collect::<Vec<_>>().join(","))
        .env_remove("NOTIFY_SOCKET");
    let mut child =
        command.stdin(Stdio::piped()).stdout(Stdio::null()).stderr(Stdio::null()).kill_on_drop(true).spawn()?;
    let finish = async {
        if let Some(mut stdin) = child.stdin.take() {
            // It need not read its input.
            let _ = stdin.write_all(text.as_bytes()).await;
        }
        child.wait().await
    };
    let status = timeout(COMMAND_DEADLINE, finish).await.context("it took too long, and was stopped")??;
    ensure!(status.success(), "it ended with {status}");
    Ok(())
}

async fn mail(owner: Address, text: String, config: Arc<Config>, store: &Store) -> Result<()> {
    let queue = store.write(move |tx| {
        let mailboxes = tx.mailboxes()?;
        ensure!(mailboxes.iter().all(|ours| ours.address != owner), "`[notify] mail` is one of the agent's mailboxes");
        let is_served =
            |mailbox: &&Mailbox| mailbox.account.as_ref().is_some_and(|name| config.account(name).is_some());
        let sender = mailboxes.iter().find(is_served).context("there is no mailbox to send it from")?;
        ensure!(!tx.has_unsent_notice()?, "the last one has not gone out; see `restante pending`");
        let mail =
            Outgoing { to: vec![owner.to_string()], subject: DIGEST_SUBJECT.into(), text, ..Outgoing::default() };
        tx.queue_send(NewSend::new(sender.id, Author::Notice, mail)?).map(drop)
    });
    queue.await
}
