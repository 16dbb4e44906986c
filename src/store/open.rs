//! Opening the database. A file that is not ours, is damaged or is newer is left exactly as it is.

use std::{fs::OpenOptions, os::unix::fs::OpenOptionsExt, path::Path};

use anyhow::{Context, Result, anyhow, bail, ensure};
use rusqlite::{
    Connection, OpenFlags,
    backup::{Backup, StepResult},
    config::DbConfig,
    functions::FunctionFlags,
};

use super::{
    failure,
    migrate::{self, SCHEMA, VERSION},
};

/// The journal is copied into the main file when it has grown to this size.
const WAL_BYTES: i64 = 8 << 20;
const APPLICATION_ID: i64 = 0x7273_7465;

pub fn for_writing(path: &Path) -> Result<Connection> {
    let open = || -> Result<Connection> {
        // SQLite would create the file readable by all. Its journals get the file's mode.
        OpenOptions::new().append(true).create(true).mode(0o600).open(path)?;
        let mut connection = connect(path, OpenFlags::SQLITE_OPEN_READ_WRITE)?;
        let format = format_of(&connection)?;
        if format.is_none() {
            // A commit writes whole pages, and one mail changes some twenty of them. Small pages spare an SD card.
            connection.execute_batch("PRAGMA page_size = 2048; PRAGMA auto_vacuum = INCREMENTAL")?;
        }
        // `fullfsync` is what makes a commit durable on macOS.
        connection.execute_batch(
            "PRAGMA journal_mode = WAL; PRAGMA synchronous = FULL; PRAGMA fullfsync = ON;
             PRAGMA journal_size_limit = 16777216; PRAGMA cache_size = -8000",
        )?;
        let page: i64 = connection.query_row("PRAGMA page_size", [], |row| row.get(0))?;
        connection.pragma_update(None, "wal_autocheckpoint", WAL_BYTES / page)?;
        match format {
            None => connection.execute_batch(&format!("BEGIN; {SCHEMA} COMMIT"))?,
            Some(format) => migrate::upgrade(&mut connection, format)?,
        }
        connection.pragma_update(None, "foreign_keys", true)?;
        Ok(connection)
    };
    open().map_err(explain).with_context(|| format!("cannot open the mirror {}", path.display()))
}

pub fn for_reading(path: &Path) -> Result<Connection> {
    connect(path, OpenFlags::SQLITE_OPEN_READ_ONLY)
}

/// Reads every page of a database, which may be in use, and changes nothing.
pub fn check_file(path: &Path) -> Result<()> {
    let check = || -> Result<()> {
        let connection = for_reading(path)?;
        format_of(&connection)?;
        let verdict: String = connection.query_row("PRAGMA quick_check(1)", [], |row| row.get(0))?;
        ensure!(verdict == "ok", damaged(verdict));
        Ok(())
    };
    check().map_err(explain)
}

/// Copies a database, which may be in use, to a new file. Returns the size of the copy.
pub fn back_up(database: &Path, path: &Path) -> Result<u64> {
    ensure!(!path.exists(), "{} exists already", path.display());
    let folder = path.parent().context("the backup needs a file name")?;
    let file = tempfile::NamedTempFile::new_in(folder)
        .map_err(|error| anyhow!("cannot write in {}: {}", folder.display(), error.kind()))?;
    let source = for_reading(database).with_context(|| format!("cannot open the mirror {}", database.display()))?;
    let mut copy = Connection::open(file.path())?;
    let step = Backup::new(&source, &mut copy)?.step(-1).context("cannot write the backup")?;
    ensure!(step == StepResult::Done, "the mirror is busy; try again");
    copy.close().map_err(|(_, error)| error)?;
    Ok(file.persist_noclobber(path).context("cannot name the backup")?.metadata()?.len())
}

fn connect(path: &Path, mode: OpenFlags) -> Result<Connection> {
    let mut connection = Connection::open_with_flags(path, mode | OpenFlags::SQLITE_OPEN_NO_MUTEX)?;
    connection.progress_handler(10_000, Some(super::find::is_overdue))?;
    connection.set_prepared_statement_cache_capacity(128);
    // Without this, SQLite prepares a statement again whenever a bound value might allow another plan.
    connection.set_db_config(DbConfig::SQLITE_DBCONFIG_ENABLE_QPSG, true)?;
    // SQLite's own `lower` knows only ASCII.
    connection.create_scalar_function("lower_case", 1, FunctionFlags::SQLITE_DETERMINISTIC, |call| {
        Ok(call.get_raw(0).as_str().unwrap_or_default().to_lowercase())
    })?;
    Ok(connection)
}

/// The format version of one of our databases; `None` for an empty file.
fn format_of(connection: &Connection) -> Result<Option<i64>> {
    let number = |sql: &str| connection.query_row(sql, [], |row| row.get::<_, i64>(0));
    let tables = number("SELECT count(*) FROM sqlite_schema")?;
    match (number("PRAGMA application_id")?, number("PRAGMA user_version")?) {
        (APPLICATION_ID, version @ 1..=VERSION) => Ok(Some(version)),
        (0, 0) if tables == 0 => Ok(None),
        (APPLICATION_ID, version) if version > VERSION => bail!(
            "it was written by a newer restante (format {version}; this one reads {VERSION}). \
             It has not been changed; upgrade restante"
        ),
        _ => bail!("it is another program's database. It has not been changed; move it away or set RESTANTE_HOME"),
    }
}

fn explain(error: anyhow::Error) -> anyhow::Error {
    match error {
        _ if failure::is_damage(&error) => damaged(error.to_string()),
        // SQLite says only "disk I/O error" when there is no room for its shared memory.
        _ if failure::is_of_storage(&error) => anyhow!("the disk may be full, read-only or failing ({error})"),
        _ => error,
    }
}

fn damaged(cause: String) -> anyhow::Error {
    anyhow!("it is damaged ({cause}). It has not been changed; restore a backup, or move it away to mirror afresh")
}
