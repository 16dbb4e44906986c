//! `restante import`, `export` and `backup`.

use std::{
    fs::{self, File, OpenOptions},
    io::{self, BufWriter, Write},
    os::unix::fs::OpenOptionsExt,
    path::{Path, PathBuf},
};

use anyhow::{Context, Result};
use base64::{Engine, prelude::BASE64_STANDARD};
use futures_util::{StreamExt, stream};
use indicatif::{ProgressBar, ProgressStyle};
use serde_json::{Value, json};
use tokio::sync::mpsc;

use super::{
    client::Client,
    exit::{Exit, usage},
    mailfile,
    print::{self, Output, YELLOW},
};
use crate::{
    files,
    mail::Address,
    tools::owner::archive::{BackedUp, Exported, Imported, Raw},
};

/// Large enough to spread a commit thin, and small enough that arriving mail waits for one only briefly.
const BATCH_BYTES: usize = 5 << 20;
const BATCH_MESSAGES: usize = 1000;
/// One batch is parsed while the one before it is written.
const BATCHES_AT_ONCE: usize = 2;
/// A merge rewrites the whole index.
const WORTH_A_MERGE: usize = 5000;

#[derive(clap::Args)]
pub struct Import {
    /// A Maildir, an mbox, a .eml file, or a folder of any of them
    #[arg(required = true)]
    paths: Vec<PathBuf>,
    /// The mailbox, where there is not just one; it need not have an account
    #[arg(long, value_name = "ADDRESS")]
    mailbox: Option<Address>,
}

#[derive(Default)]
struct Batch {
    messages: Vec<String>,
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
        let mut arguments = json!({"email": mailbox});
        arguments["messages"] = batch.messages.into();
        let result = client.call("import_messages", arguments).await?;
        progress.inc(batch.file_bytes);
        print::typed::<Imported>(result)
    };
    let mut results =
        std::pin::pin!(stream::poll_fn(|context| queue.poll_recv(context)).map(submit).buffered(BATCHES_AT_ONCE));
    let (mut imported, mut already_there) = (0, 0);
    while let Some(result) = results.next().await {
        let batch = result.inspect_err(|_| progress.abandon())?;
        (imported, already_there) = (imported + batch.imported, already_there + batch.already_there);
    }
    if imported >= WORTH_A_MERGE {
        client.call("merge_index", json!({})).await?;
    }
    progress.finish_and_clear();

    let skipped = reader.await?;
    for problem in skipped.iter().take(20) {
        print::note(format_args!("{YELLOW}skipped{YELLOW:#} {}", print::line(problem)));
    }
    if imported + already_there == 0 {
        return Err(usage("no mail was found; give a Maildir, an mbox or .eml files"));
    }
    let is_whole = skipped.iter().all(|problem| problem.ends_with(mailfile::NOT_MAIL));
    output.show(json!({"imported": imported, "already_there": already_there, "skipped": skipped}), |_: Value| {
        print::out(format_args!("{imported} imported, {already_there} already there, {} skipped", skipped.len()));
    })?;
    Ok(if is_whole { Exit::Success } else { Exit::Permanent })
}

/// Returns what was skipped, and why.
fn read_batches(files: Vec<(PathBuf, u64)>, batches: &mpsc::Sender<Batch>) -> Vec<String> {
    let (mut batch, mut bytes, mut skipped) = (Batch::default(), 0, Vec::new());
    for (path, _) in files.iter().take_while(|_| !batches.is_closed()) {
        let read = mailfile::read(path, |found, file_bytes| {
            batch.file_bytes += file_bytes;
            match found {
                Ok(raw) => {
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

#[derive(Clone, Copy, PartialEq, clap::ValueEnum)]
enum Format {
    Mbox,
    Maildir,
}

#[derive(clap::Args)]
pub struct Export {
    /// A new file or an empty folder
    path: PathBuf,
    /// [default: mbox for a name that ends in .mbox, else maildir]
    #[arg(long)]
    format: Option<Format>,
    /// [default: all]
    #[arg(long, value_name = "ADDRESS")]
    mailbox: Option<Address>,
}

enum Target {
    Mbox(BufWriter<File>),
    Maildir(PathBuf),
}

fn create_new(path: &Path) -> io::Result<File> {
    OpenOptions::new().write(true).create_new(true).mode(0o600).open(path)
}

impl Target {
    fn create(path: &Path, format: Option<Format>) -> Result<Target> {
        anyhow::ensure!(path != "-", "give a file's name; standard output is not taken");
        if format.map_or(path.extension().is_some_and(|extension| extension == "mbox"), |format| format == Format::Mbox)
        {
            return Ok(Target::Mbox(BufWriter::new(create_new(path)?)));
        }
        anyhow::ensure!(!fs::read_dir(path).is_ok_and(|mut entries| entries.next().is_some()), "it is not empty");
        ["cur", "new", "tmp"].iter().try_for_each(|folder| files::create_private_dir(&path.join(folder)))?;
        Ok(Target::Maildir(path.join("cur")))
    }

    fn write(&mut self, message: Raw) -> Result<()> {
        let raw = BASE64_STANDARD.decode(message.raw)?;
        match self {
            Target::Mbox(file) => mailfile::write_mbox(file, &raw, message.created_at)?,
            Target::Maildir(folder) => {
                let (seen, trashed) = (if message.unread { "" } else { "S" }, if message.trashed { "T" } else { "" });
                let name = format!("{}.M{}.restante:2,{seen}{trashed}", message.key / 1000, message.key % 1000);
                create_new(&folder.join(name))?.write_all(&raw)?;
            }
        }
        Ok(())
    }
}

pub async fn export(Export { path, format, mailbox }: Export, client: &Client, output: Output) -> Result<Exit> {
    let page = async |cursor: Option<String>| {
        print::typed::<Exported>(client.call("export_messages", json!({"email": mailbox, "cursor": cursor})).await?)
    };
    let mut current = page(None).await?;
    let mut target = Target::create(&path, format)
        .map_err(|error| usage(format_args!("cannot export to {}: {error}", path.display())))?;
    let (mut exported, mut unfetched, cannot_write) = (0, 0, || format!("cannot write {}", path.display()));
    while current.next_cursor.is_some() {
        (exported, unfetched) = (exported + current.messages.len(), unfetched + current.unfetched);
        current.messages.into_iter().try_for_each(|message| target.write(message)).with_context(cannot_write)?;
        current = page(current.next_cursor).await?;
    }
    if let Target::Mbox(file) = &mut target {
        file.flush().with_context(cannot_write)?;
    }
    output.show(json!({"exported": exported, "unfetched": unfetched, "path": path}), |_: Value| {
        print::out(format_args!("{exported} exported to {}", path.display()));
        if unfetched > 0 {
            print::note(format_args!(
                "{YELLOW}note:{YELLOW:#} {unfetched} more have no body here yet, and are left out"
            ));
        }
    })
}

pub async fn backup(file: &Path, client: &Client, output: Output) -> Result<Exit> {
    output.show(
        client.call("backup", json!({"path": std::path::absolute(file)?})).await?,
        |BackedUp { path, bytes }| {
            print::out(format_args!("{} written to {}", bytesize::ByteSize(bytes), path.display()));
        },
    )
}
