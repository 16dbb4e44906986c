//! Reads the columns of a row by name.

use std::cell::Cell;

use rusqlite::{Result, types::FromSql};
use serde::de::DeserializeOwned;

use super::column::Json;

pub struct Row<'a> {
    row: &'a rusqlite::Row<'a>,
    /// The column after the last one read. Columns are mostly read in order, so trying it first saves a search.
    next: Cell<usize>,
}

impl<'a> Row<'a> {
    pub fn new(row: &'a rusqlite::Row<'a>) -> Row<'a> {
        Row { row, next: Cell::new(0) }
    }

    pub fn get<T: FromSql>(&self, name: &str) -> Result<T> {
        let (statement, next) = (self.row.as_ref(), self.next.get());
        let index = if statement.column_name(next) == Ok(name) { next } else { statement.column_index(name)? };
        self.next.set(index + 1);
        self.row.get(index)
    }

    /// The type's default for NULL.
    pub fn get_or_default<T: FromSql + Default>(&self, name: &str) -> Result<T> {
        Ok(self.get::<Option<T>>(name)?.unwrap_or_default())
    }

    /// A column of JSON; the type's default for NULL.
    pub fn json<T: DeserializeOwned + Default>(&self, name: &str) -> Result<T> {
        Ok(self.get::<Option<Json<T>>>(name)?.map(|json| json.0).unwrap_or_default())
    }

    /// A blob, without a copy.
    pub fn bytes(&self, name: &str) -> Result<&[u8]> {
        Ok(self.row.get_ref(name)?.as_blob()?)
    }

    /// The value of a query that selects one column.
    pub fn only<T: FromSql>(&self) -> Result<T> {
        self.row.get(0)
    }
}
