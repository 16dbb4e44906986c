//! Tells the desktop and the owner's `[notify]` command that something waits or has long been broken.

use std::{collections::HashSet, path::PathBuf, process::Stdio, time::Duration};

use anyhow::{Context, Result, ensure};
use serde::{Deserialize, Serialize};
use tokio::{
    io::AsyncWriteExt,
    process::Command,
    time::{sleep, timeout},
};

use super::overview::{GATHER, News, Overview};
use crate::{
    config::{Config, Live},
    files, secrets,
    store::{Store, Told},
    time::Time,
};

const COMMAND_DEADLINE: Duration = Duration::from_secs(30);

/// The last alert. It is kept in a file, so that a restart neither repeats alerts nor resets their rate limit, and so
/// that a full disk can be reported.
#[derive(Default, Serialize, Deserialize)]
struct LastAlert {
    at: Time,
    /// The conditions that the owner has been told of. Pending items are marked in the mirror instead.
    marks: HashSet<String>,
}

pub async fn alert_owner(store: Store, live: Live, record: PathBuf) {
    let mut news = News::new(&store, live);
    let mut last: LastAlert =
        std::fs::read(&record).ok().and_then(|json| serde_json::from_slice(&json).ok()).unwrap_or_default();
    loop {
        let config = news.config();
        let quiet =
            Time::now().since(last.at).map_or(Duration::ZERO, |past| config.notify.every.0.saturating_sub(past));
        if !quiet.is_zero() {
            news.new_config_within(quiet).await;
        } else if let Some(overview) = take_news(&store, &config, &mut last.marks).await {
            last.at = Time::now();
            // A failed write is ignored, so that the owner is also alerted when the disk is full.
            let _ = serde_json::to_vec(&last).map(|json| files::write_private(&record, &json));
            tell(&overview, &config).await;
        } else {
            news.next(None).await;
            sleep(GATHER).await;
        }
    }
}

/// An overview of all that waits or is broken, if any of it is new. What it covers is marked as told.
async fn take_news(store: &Store, config: &Config, told: &mut HashSet<String>) -> Option<Overview> {
    let pending = store.write(|tx| {
        let new = tx.untold(Told::Noticed)?;
        new.iter().try_for_each(|item| tx.mark_told(item, Told::Noticed))?;
        Ok((tx.pending_count()?, !new.is_empty()))
    });
    // A mirror that cannot be written is itself a condition, which the owner must still be told of.
    let (pending, has_new_items) = pending.await.unwrap_or_default();
    let overview = Overview::of(pending, store.health(), config);
    let marks = HashSet::from_iter(overview.marks());
    let has_new_condition = !marks.is_subset(told);
    *told = marks;
    (has_new_condition || has_new_items).then_some(overview)
}

async fn tell(overview: &Overview, config: &Config) {
    if let [program, arguments @ ..] = &config.notify.command[..]
        && let Err(error) = run(Command::new(program).args(arguments), overview).await
    {
        tracing::warn!("the `[notify]` command failed: {error:#}");
    }
    if config.notify.desktop
        && let Err(error) = run(&mut desktop(overview.to_string().trim_end()), overview).await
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

async fn run(command: &mut Command, overview: &Overview) -> Result<()> {
    secrets::withhold_from(command.as_std_mut());
    let (text, codes) = (overview.to_string(), overview.broken.iter().map(|condition| condition.code.to_string()));
    command
        .env("RESTANTE_NOTICE", text.trim_end())
        .env("RESTANTE_PENDING", overview.pending.to_string())
        .env("RESTANTE_CONDITIONS", codes.collect::<Vec<_>>().join(","));
    let mut child =
        command.stdin(Stdio::piped()).stdout(Stdio::null()).stderr(Stdio::null()).kill_on_drop(true).spawn()?;
    let finish = async {
        if let Some(mut stdin) = child.stdin.take() {
            // The command may exit without reading its input.
            let _ = stdin.write_all(text.as_bytes()).await;
        }
        child.wait().await
    };
    let status = timeout(COMMAND_DEADLINE, finish).await.context("it took too long, and was stopped")??;
    ensure!(status.success(), "it ended with {status}");
    Ok(())
}
