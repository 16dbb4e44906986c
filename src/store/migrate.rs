//! Brings an older database to the current format.
//!
//! `schema.sql` states the current schema. Each change to it appends a migration here and raises its `user_version`.

use anyhow::{Context, Result, ensure};
use rusqlite::Connection;

pub const SCHEMA: &str = include_str!("../../schema.sql");

/// The first leads from format 1 to format 2, and so on.
const MIGRATIONS: &[&str] = &[
    include_str!("../../migrations/2-states.sql"),
    include_str!("../../migrations/3-file-text.sql"),
    include_str!("../../migrations/4-owner.sql"),
    include_str!("../../migrations/5-folders.sql"),
    include_str!("../../migrations/6-tools.sql"),
    include_str!("../../migrations/7-load.sql"),
];

pub const VERSION: i64 = 1 + MIGRATIONS.len() as i64;

/// Runs each migration in a transaction of its own, so one that fails leaves a whole database of the format before.
pub fn upgrade(connection: &mut Connection, from: i64) -> Result<()> {
    for (format, migration) in (2..).zip(MIGRATIONS).filter(|&(format, _)| format > from) {
        apply(connection, format, migration).with_context(|| format!("cannot upgrade it to format {format}"))?;
        tracing::info!("upgraded the mirror to format {format}");
    }
    Ok(())
}

fn apply(connection: &mut Connection, format: i64, migration: &str) -> Result<()> {
    // A migration may rename a table away and make it anew. References to the table must then keep its name.
    connection.execute_batch("PRAGMA foreign_keys = OFF; PRAGMA legacy_alter_table = ON")?;
    let transaction = connection.transaction()?;
    transaction.execute_batch(migration)?;
    ensure!(!transaction.prepare("PRAGMA foreign_key_check")?.exists([])?, "a row refers to one that is missing");
    transaction.pragma_update(None, "user_version", format)?;
    Ok(transaction.commit()?)
}

#[cfg(test)]
mod tests {
    use super::*;

    fn format_1(folder: &tempfile::TempDir) -> Connection {
        let fixture = include_bytes!("../../tests/fixtures/format-1.db.zst");
        let path = folder.path().join("mail.db");
        std::fs::write(&path, zstd::decode_all(&fixture[..]).unwrap()).unwrap();
        Connection::open(path).unwrap()
    }

    /// The version, and every statement of the schema without its comments, spaces and quotes.
    fn schema_of(connection: &Connection) -> (i64, Vec<String>) {
        let bare = |sql: String| {
            let code = sql.lines().flat_map(|line| line.split("--").next());
            code.flat_map(str::chars).filter(|&c| !c.is_whitespace() && c != '"').collect()
        };
        let mut query = connection.prepare("SELECT sql FROM sqlite_schema WHERE sql NOT NULL ORDER BY name").unwrap();
        let statements = query.query_map([], |row| row.get(0)).unwrap().map(|sql| bare(sql.unwrap())).collect();
        (connection.query_row("PRAGMA user_version", [], |row| row.get(0)).unwrap(), statements)
    }

    #[test]
    fn a_migrated_database_has_exactly_the_current_schema() {
        let folder = tempfile::tempdir().unwrap();
        let (mut migrated, new) = (format_1(&folder), Connection::open_in_memory().unwrap());
        upgrade(&mut migrated, 1).unwrap();
        new.execute_batch(SCHEMA).unwrap();
        assert_eq!(schema_of(&migrated), schema_of(&new));
        assert_eq!(schema_of(&new).0, VERSION);
    }

    #[test]
    fn a_migration_that_fails_changes_nothing() {
        let folder = tempfile::tempdir().unwrap();
        let mut connection = format_1(&folder);
        let before = schema_of(&connection);
        assert!(apply(&mut connection, 2, "DROP TABLE draft; SELECT no_such_column FROM message").is_err());
        assert_eq!(schema_of(&connection), before);
    }
}
