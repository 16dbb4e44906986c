//! Edits the config file, keeping the user's comments and line endings.

use std::path::Path;

use anyhow::Context;
use toml_edit::{ArrayOfTables, DocumentMut, Item, Table, Value};

use super::{
    Config, Name,
    load::{parse_file, read_file},
};
use crate::files;

pub struct Editor<'a> {
    path: &'a Path,
    document: DocumentMut,
    uses_crlf: bool,
    /// The config as it was before any edit, including logged-out accounts.
    pub config: Config,
}

impl<'a> Editor<'a> {
    pub fn open(path: &'a Path) -> anyhow::Result<Editor<'a>> {
        let text = read_file(path)?;
        let config = parse_file(path, &text)?;
        Ok(Editor { path, document: text.parse()?, uses_crlf: text.contains("\r\n"), config })
    }

    pub fn top(&mut self) -> Entry<'_> {
        Entry(self.document.as_table_mut())
    }

    /// Returns the `[[list]]` entry with this name, and adds it first if it is missing.
    pub fn entry(&mut self, list: &str, name: &Name) -> anyhow::Result<Entry<'_>> {
        // toml_edit treats the comments of an otherwise empty file as trailing, and would put them below the new entry.
        let preamble = self.document.is_empty().then(|| self.document.trailing().clone());
        if preamble.is_some() {
            self.document.set_trailing("");
        }
        let item = self.document.entry(list).or_insert(Item::ArrayOfTables(ArrayOfTables::new()));
        let tables = item.as_array_of_tables_mut().with_context(|| format!("write `{list}` as [[{list}]] tables"))?;
        let is_named = |table: &Table| table.get("name").and_then(Item::as_str) == Some(name.as_str());
        if !tables.iter().any(is_named) {
            let mut table = Table::from_iter([("name", name.as_str())]);
            if let Some(comments) = preamble {
                table.decor_mut().set_prefix(comments);
            }
            tables.push(table);
        }
        tables.iter_mut().find(|table| is_named(table)).map(Entry).context("the entry was not added")
    }

    /// Writes the file. Fails without writing if the edited text is not a valid config.
    pub fn save(self) -> anyhow::Result<()> {
        let text = self.document.to_string().replace("\r\n", "\n");
        parse_file(self.path, &text)?;
        let text = if self.uses_crlf { text.replace('\n', "\r\n") } else { text };
        files::write_private(self.path, text.as_bytes())
    }
}

pub struct Entry<'a>(&'a mut Table);

impl Entry<'_> {
    /// Sets `key`, and keeps any comment beside its old value. `None` removes the key.
    pub fn set(&mut self, key: &str, value: Option<impl Into<Value>>) -> &mut Self {
        match (value.map(Into::into), self.0.get_mut(key).and_then(Item::as_value_mut)) {
            (Some(mut new), Some(old)) => {
                *new.decor_mut() = old.decor().clone();
                *old = new;
            }
            (Some(new), None) => drop(self.0.insert(key, Item::Value(new))),
            (None, _) => drop(self.0.remove(key)),
        }
        self
    }

    pub fn set_list(&mut self, key: &str, items: &[impl ToString]) -> &mut Self {
        self.set(key, (!items.is_empty()).then(|| items.iter().map(ToString::to_string).collect::<Value>()))
    }
}
