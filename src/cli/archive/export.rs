//! `restante export`: writes the mirror's mail to an mbox or a Maildir.

use std::{
    fs::{self, File, OpenOptions},
    io::{self, BufWriter, Write},
    os::unix::fs::OpenOptionsExt,
    path::{Path, PathBuf},
    time::UNIX_EPOCH,
};

use anyhow::{Context, Result};
use base64::{Engine, prelude::BASE64_STANDARD};
use serde_json::{Value, json};

use super::mbox;
use crate::{
    cli::shared::{
        client::Client,
        exit::{Exit, usage},
        print::{self, Output},
    },
    files,
    mail::Address,
    time::Time,
    tools::owner::archive::{Exported, Raw},
};

#[derive(Clone, Copy, PartialEq, clap::ValueEnum)]
enum Format {
    Mbox,
    Maildir,
}

#[derive(clap::Args)]
pub struct Export {
    /// A new file or an empty folder
    path: PathBuf,
    /// The format [default: mbox for a name that ends in .mbox, else maildir]
    #[arg(long)]
    format: Option<Format>,
    /// Only this mailbox [default: all]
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
        anyhow::ensure!(path != "-", "give a file's name, since export does not write to standard output");
        if format.map_or(path.extension().is_some_and(|extension| extension == "mbox"), |format| format == Format::Mbox)
        {
            return Ok(Target::Mbox(BufWriter::new(create_new(path)?)));
        }
        anyhow::ensure!(!fs::read_dir(path).is_ok_and(|mut entries| entries.next().is_some()), "it is not empty");
        for folder in ["cur", "new", "tmp"] {
            files::create_private_dir(&path.join(folder))?;
        }
        Ok(Target::Maildir(path.join("cur")))
    }

    fn write(&mut self, message: Raw) -> Result<()> {
        let raw = BASE64_STANDARD.decode(message.raw)?;
        match self {
            Target::Mbox(file) => mbox::write(file, &raw, message.created_at)?,
            Target::Maildir(folder) => {
                let (seen, trashed) = (if message.unread { "" } else { "S" }, if message.trashed { "T" } else { "" });
                let name = format!("{}.M{}.restante:2,{seen}{trashed}", message.key / 1000, message.key % 1000);
                let mut file = create_new(&folder.join(name))?;
                file.write_all(&raw)?;
                // Mail programs, and `import`, date mail without a Date header by its file.
                file.set_modified(UNIX_EPOCH + message.created_at.since(Time::EPOCH).unwrap_or_default())?;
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
        .map_err(|error| usage(format_args!("cannot export to {}: {error:#}", path.display())))?;
    let (mut exported, mut unfetched, cannot_write) = (0, 0, || format!("cannot write {}", path.display()));
    loop {
        (exported, unfetched) = (exported + current.messages.len(), unfetched + current.unfetched);
        for message in current.messages {
            target.write(message).with_context(cannot_write)?;
        }
        let Some(cursor) = current.next_cursor else { break };
        current = page(Some(cursor)).await?;
    }
    if let Target::Mbox(file) = &mut target {
        file.flush().with_context(cannot_write)?;
    }
    output.show(json!({"exported": exported, "unfetched": unfetched, "path": path.to_string_lossy()}), |_: Value| {
        print::out(format_args!("{exported} exported to {}", path.display()));
        if unfetched > 0 {
            print::warn(&format!("{unfetched} more have no body here yet, and are left out"));
        }
    })
}
