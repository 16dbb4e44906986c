//! Mail in and out in bulk, and backups. The client reads and writes the mail files, so that this works for a
//! daemon that is confined to its own folders.

use std::path::PathBuf;

use anyhow::{Result, bail};
use base64::{Engine, prelude::BASE64_STANDARD};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use tokio::sync::RwLock;

use super::control::Done;
use crate::{
    allocator,
    config::Config,
    mail::{
        Address, MAX_MESSAGE_BYTES,
        query::{Clause, Term},
    },
    store::{self, Content, Db, Key, Order, Selection, Store, Tx},
    time::Time,
    tools::{Call, Effect, Tool, ToolError, view},
};

const EXPORT_PAGE: u32 = 500;
const EXPORT_BYTES: usize = 4 << 20;

/// Each running import holds the read lock, so that the last one to end can tell.
static IMPORTS: RwLock<()> = RwLock::const_new(());

pub(super) fn tools() -> Vec<Tool> {
    vec![
        Tool::new(
            "import_messages",
            Effect::Administer,
            import,
            "Add raw messages as history, which is never forwarded.",
        )
        .idempotent(),
        Tool::new(
            "export_messages",
            Effect::Administer,
            export,
            "A page of raw messages, oldest first, the trash included.",
        )
        .read_only(),
        Tool::new("merge_index", Effect::Administer, merge, "Make searches quicker after a large import.").idempotent(),
        Tool::new("backup", Effect::Administer, backup, "Write a consistent copy of the database to a new file."),
    ]
}

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
struct Import {
    /// The mailbox, which is made if there is none of this name.
    email: Option<Address>,
    /// Each in base64.
    messages: Vec<String>,
    /// For each message, the time to give it if its headers have none.
    #[serde(default)]
    times: Vec<Time>,
}

#[derive(Default, Serialize, Deserialize)]
pub struct Imported {
    pub imported: usize,
    pub already_there: usize,
    /// Why some of the mail will not stay.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub warning: Option<String>,
}

async fn import(call: Call, Import { email, messages, times }: Import) -> Result<Imported> {
    let running = IMPORTS.read().await;
    let mailbox = match email {
        Some(address) => address,
        None => {
            let scope = call.scope(None)?;
            call.store.read(move |db| scope.one(db)).await?.address
        }
    };
    let (total, address) = (messages.len(), mailbox.clone());
    let parse = tokio::task::spawn_blocking(move || {
        let parse = |(index, encoded): (usize, String)| {
            let raw =
                BASE64_STANDARD.decode(encoded).map_err(|_| ToolError::invalid("a message is not valid base64"))?;
            if raw.len() > MAX_MESSAGE_BYTES {
                bail!(ToolError::invalid(format!("a message is over the limit of {} MiB", MAX_MESSAGE_BYTES >> 20)));
            }
            Content::imported(raw, &address, times.get(index).copied())
        };
        let mut parsed = messages.into_iter().enumerate().map(parse).collect::<Result<Vec<_>>>()?;
        // FTS5 flushes whenever a row id is lower than the one before, so store the oldest first.
        parsed.sort_by_key(|(summary, _)| summary.created_at);
        anyhow::Ok(parsed)
    });
    let (parsed, config) = (parse.await??, call.config());
    let write = call.store.write(move |tx| {
        let mailbox = tx.add_mailbox(&mailbox)?;
        let store = |(summary, content): &(_, _)| tx.store_imported(&mailbox, summary, content).map(usize::from);
        let imported = tx.in_bulk(|| parsed.iter().map(store).sum())?;
        let warning = retention_warning(tx, &config, parsed.first().map(|(oldest, _)| oldest.created_at))?;
        Ok(Imported { imported, already_there: total - imported, warning })
    });
    let imported = write.await;
    drop(running);
    if IMPORTS.try_write().is_ok() {
        allocator::return_free_pages();
    }
    imported
}

fn retention_warning(db: &Db, config: &Config, oldest: Option<Time>) -> Result<Option<String>> {
    let size = db.size_bytes()?;
    let what = if config.retention.max_age.zip(oldest).is_some_and(|(age, oldest)| oldest < db.now() - age.0) {
        "some of this mail is older than `max_age`"
    } else if config.retention.max_size.is_some_and(|limit| size > limit.as_u64()) {
        "the mirror is now larger than `max_size`"
    } else {
        return Ok(None);
    };
    Ok(Some(format!("{what}, so mail will be removed within the hour; raise that limit in the config to keep it")))
}

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
struct Merge {
    /// Return at once, while the merge goes on.
    #[serde(default)]
    background: bool,
}

async fn merge(call: Call, Merge { background }: Merge) -> Result<Done> {
    let merge = merge_in_steps(call.store.clone());
    if background {
        // A merge that fails or is cut short leaves a whole index, which merges further as mail arrives.
        tokio::spawn(merge);
        return Ok(Done { done: "the search index is being merged".into() });
    }
    merge.await.map(|()| Done { done: "the search index is merged".into() })
}

/// Steps keep arriving mail from waiting long for the writer. They are limited, since mail that keeps arriving would
/// give the merge work for ever.
async fn merge_in_steps(store: Store) -> Result<()> {
    let steps = store.read(Db::size_bytes).await? >> 20;
    for step in 0..=steps {
        if !store.write(move |tx| tx.merge_indexes(step == 0)).await? {
            break;
        }
    }
    store.write(Tx::return_free_pages).await?;
    allocator::return_free_pages();
    Ok(())
}

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
struct Export {
    /// The mailbox; all if left out.
    email: Option<Address>,
    cursor: Option<String>,
}

#[derive(Serialize, Deserialize)]
pub struct Exported {
    pub messages: Vec<Raw>,
    /// Messages of this page whose body has not been fetched.
    pub unfetched: usize,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub next_cursor: Option<String>,
}

#[derive(Serialize, Deserialize)]
pub struct Raw {
    /// Unique in the mirror, and safe in a file name.
    pub key: i64,
    pub created_at: Time,
    pub unread: bool,
    pub trashed: bool,
    /// Base64.
    pub raw: String,
}

async fn export(call: Call, input: Export) -> Result<Exported> {
    let (scope, after) = (call.scope(input.email)?, view::read_cursor(input.cursor.as_deref())?.map(Key));
    let read = call.store.read(move |db| {
        let anywhere =
            Clause::Any(vec![Clause::Term(Term::Trashed), Clause::Not(Box::new(Clause::Term(Term::Trashed)))]);
        let (mut page, mut bytes) = (Exported { messages: Vec::new(), unfetched: 0, next_cursor: None }, 0);
        let all = Selection::new(scope.ids(db)?, vec![anywhere], Order::Oldest(after), EXPORT_PAGE);
        for message in db.find(&Selection { with_private: true, ..all })? {
            page.next_cursor = Some(view::cursor(message.key.0));
            let Some(body) = db.body(message.key)? else {
                page.unfetched += 1;
                continue;
            };
            let (summary, raw) = (message.summary, BASE64_STANDARD.encode(&body.raw));
            bytes += raw.len();
            let (created_at, unread, trashed) = (summary.created_at, summary.unread, summary.deleted_at.is_some());
            page.messages.push(Raw { key: message.key.0, created_at, unread, trashed, raw });
            if bytes > EXPORT_BYTES {
                break;
            }
        }
        Ok(page)
    });
    read.await
}

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
struct Backup {
    /// Absolute. Nothing may be there yet.
    path: PathBuf,
}

#[derive(Serialize, Deserialize)]
pub struct BackedUp {
    pub path: PathBuf,
    pub bytes: u64,
}

async fn backup(call: Call, Backup { path }: Backup) -> Result<BackedUp> {
    if !path.is_absolute() {
        bail!(ToolError::invalid(format!("{} is not an absolute path", path.display())));
    }
    if crate::files::is_private_to_service(&path) {
        let error = ToolError::invalid(format!(
            "the service has its own folder in place of {}, which ends with it",
            path.display()
        ));
        bail!(error.remedy("Run `restante backup FILE`, which writes the file itself."));
    }
    let (database, copy) = (call.store.path().to_owned(), path.clone());
    let bytes =
        tokio::task::spawn_blocking(move || store::back_up(&database, &copy)).await?.map_err(ToolError::invalid)?;
    Ok(BackedUp { path, bytes })
}
