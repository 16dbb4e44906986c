//! `restante import`: reads mail from files and sends it to the daemon in batches.

use std::{io, path::PathBuf};

use anyhow::Result;
use base64::{Engine, prelude::BASE64_STANDARD};
use futures_util::{StreamExt, stream};
use indicatif::{ProgressBar, ProgressStyle};
use serde_json::{Value, json};
use tokio::sync::mpsc;

use super::mailfile;
use crate::{
    cli::shared::{
        client::Client,
        exit::{Exit, usage},
        print::{self, Output, YELLOW},
    },
    mail::Address,
    tools::owner::archive::Imported,
};

/// Large enough to amortise a commit, and small enough that arriving mail waits only briefly for the writer.
const BATCH_BYTES: usize = 5 << 20;
const BATCH_MESSAGES: usize = 1000;
/// One batch is parsed while the one before it is written.
const BATCHES_AT_ONCE: usize = 2;
/// The search index is merged only after an import of this many messages, because a merge rewrites all of it.
const MERGE_THRESHOLD: usize = 5000;

#[derive(clap::Args)]
pub struct Import {
    /// A Maildir, an mbox, a .eml file, or a folder of any of them
    #[arg(required = true)]
    paths: Vec<PathBuf>,
    /// The mailbox, unless there is exactly one; it need not have an account
    #[arg(long, value_name = "ADDRESS")]
    mailbox: Option<Address>,
}

#[derive(Default)]
struct Batch {
    messages: Vec<String>,
    times: Vec<crate::time::Time>,
    file_bytes: u64,
}

pub async fn import(Import { paths, mailbox }: Import, client: &Client, output: Output) -> Result<Exit> {
    let mut files = Vec::new();
    for path in &paths {
        files.extend(
            mailfile::find(path).map_err(|error| usage(format_args!("cannot read {}: {error}", path.display())))?,
        );
    }
    let style = ProgressStyle::with_template("{wide_bar} {bytes}/{total_bytes}, {eta} left")?;
    let progress = ProgressBar::new(files.iter().map(|(_, size)| size).sum()).with_style(style);

    let (batches, mut queue) = mpsc::channel(1);
    let reader = tokio::task::spawn_blocking(move || read_batches(files, &batches));
    let submit = async |batch: Batch| {
        let mut arguments = json!({"email": mailbox, "times": batch.times});
        arguments["messages"] = batch.messages.into();
        let result = client.call("import_messages", arguments).await?;
        progress.inc(batch.file_bytes);
        print::typed::<Imported>(result)
    };
    let mut results =
        std::pin::pin!(stream::poll_fn(|context| queue.poll_recv(context)).map(submit).buffered(BATCHES_AT_ONCE));
    let (mut imported, mut already_there, mut warning) = (0, 0, None);
    while let Some(result) = results.next().await {
        if result.is_err() {
            progress.abandon();
        }
        let batch = result?;
        (imported, already_there) = (imported + batch.imported, already_there + batch.already_there);
        warning = warning.or(batch.warning);
    }
    if imported >= MERGE_THRESHOLD {
        client.call("merge_index", json!({"background": true})).await?;
    }
    progress.finish_and_clear();

    if let Some(warning) = warning {
        print::note(format_args!("{YELLOW}warning{YELLOW:#} {warning}"));
    }
    let skipped = reader.await?;
    for problem in skipped.iter().take(20) {
        print::note(format_args!("{YELLOW}skipped{YELLOW:#} {}", print::line(problem)));
    }
    if imported + already_there == 0 {
        return Err(usage("no mail was found; give a Maildir, an mbox or .eml files"));
    }
    let lost_no_mail = skipped.iter().all(|problem| problem.ends_with(mailfile::NOT_MAIL));
    output.show(json!({"imported": imported, "already_there": already_there, "skipped": skipped}), |_: Value| {
        print::out(format_args!("{imported} imported, {already_there} already there, {} skipped", skipped.len()));
    })?;
    Ok(if lost_no_mail { Exit::Success } else { Exit::Permanent })
}

/// Reads `files` and sends their messages to `batches`. Returns a line for each thing that was skipped, with the
/// reason.
fn read_batches(files: Vec<(PathBuf, u64)>, batches: &mpsc::Sender<Batch>) -> Vec<String> {
    let (mut batch, mut bytes, mut skipped) = (Batch::default(), 0, Vec::new());
    for (path, _) in files.iter().take_while(|_| !batches.is_closed()) {
        let read = mailfile::read(path, |found, file_bytes| {
            batch.file_bytes += file_bytes;
            match found {
                Ok((raw, stored_at)) => {
                    batch.times.push(stored_at);
                    bytes += raw.len();
                    batch.messages.push(BASE64_STANDARD.encode(raw));
                }
                Err(why) => skipped.push(format!("{}: {why}", path.display())),
            }
            if bytes >= BATCH_BYTES || batch.messages.len() >= BATCH_MESSAGES {
                bytes = 0;
                batches.blocking_send(std::mem::take(&mut batch)).map_err(|_| io::ErrorKind::BrokenPipe)?;
            }
            Ok(())
        });
        skipped.extend(read.err().map(|error| format!("{}: {error}", path.display())));
    }
    if !batch.messages.is_empty() {
        let _ = batches.blocking_send(batch);
    }
    skipped
}
