//! How our types are stored in columns.

use rusqlite::types::{Assign, FromSql, FromSqlError, FromSqlResult, ToSql, ValueRef};
use serde::{Serialize, de::DeserializeOwned};
use sha2::{Digest, Sha256};

use super::{Author, Fate, Key, MailboxId, NoticeKind, Origin, deliveries::Tag};
use crate::{
    mail::{Address, Label, Stage, location::Filing, notice::Code, trust::Trust},
    state::{
        reasons::{Ending, FailureReason, Hold, NoAnswer},
        send::{self, MaybeSentBy, Rejection, ReviewKind},
    },
    time::Time,
};

/// A value kept as JSON. Its default is kept as NULL.
pub struct Json<T>(pub T);

impl<T: Serialize + Default + PartialEq> ToSql for Json<&T> {
    fn to_sql(&self, column: Assign) -> rusqlite::Result<()> {
        if *self.0 == T::default() {
            return column.assign_null();
        }
        let json = serde_json::to_string(self.0).map_err(|e| rusqlite::Error::ToSqlConversionFailure(e.into()))?;
        json.to_sql(column)
    }
}

impl<T: DeserializeOwned> FromSql for Json<T> {
    fn column_result(value: ValueRef) -> FromSqlResult<Self> {
        serde_json::from_slice(value.as_bytes()?).map(Json).map_err(FromSqlError::other)
    }
}

/// 64 bits of the SHA-256 of `parts`. That is too many for a sender to match a given digest on purpose.
pub fn digest(parts: &[&[u8]]) -> i64 {
    let hash = parts.iter().fold(Sha256::new(), |hash, part| hash.chain_update(part).chain_update([0])).finalize();
    hash[..8].iter().fold(0, |number, &byte| number << 8 | i64::from(byte))
}

macro_rules! as_integer {
    ($($name:ident),*) => {$(
        impl ToSql for $name {
            fn to_sql(&self, column: Assign) -> rusqlite::Result<()> {
                self.0.to_sql(column)
            }
        }
        impl FromSql for $name {
            fn column_result(value: ValueRef) -> FromSqlResult<Self> {
                value.as_i64().map($name)
            }
        }
    )*};
}
as_integer!(Time, Key, MailboxId);

macro_rules! as_text {
    ($text:expr => $($name:ty),*) => {$(
        impl ToSql for $name {
            fn to_sql(&self, column: Assign) -> rusqlite::Result<()> {
                let text: fn(&$name) -> &str = $text;
                text(self).to_sql(column)
            }
        }
        impl FromSql for $name {
            fn column_result(value: ValueRef) -> FromSqlResult<Self> {
                value.as_str()?.parse().map_err(|_| FromSqlError::InvalidType)
            }
        }
    )*};
}
as_text!(|word| word.into() => Origin, Trust, Stage, Author, NoticeKind, Filing);
as_text!(|word| word.into() => Tag, Hold, FailureReason, NoAnswer, Ending, send::Status, ReviewKind, MaybeSentBy, Rejection);
as_text!(|name| name.as_str() => Address, Label, Code);

impl FromSql for Fate {
    fn column_result(value: ValueRef) -> FromSqlResult<Self> {
        value.as_str()?.parse().map_err(|_| FromSqlError::InvalidType)
    }
}

/// Variants of an enum as they are stored, in the form `('one', 'other')` that follows `IN`.
pub(super) fn sql_list(values: impl IntoIterator<Item = impl Into<&'static str>>) -> String {
    format!("('{}')", values.into_iter().map(Into::into).collect::<Vec<&str>>().join("', '"))
}
