//! `restante backup`: copies the database to a new file. It does that itself, since a service may be confined to its
//! own folders.

use std::path::Path;

use anyhow::Result;
use serde_json::{Value, json};

use crate::{
    cli::shared::{
        exit::{Exit, usage},
        print::{self, Output},
    },
    config::Places,
    store,
};

pub fn backup(file: &Path, places: &Places, output: Output) -> Result<Exit> {
    let path = std::path::absolute(file)?;
    let bytes = store::back_up(&places.database(), &path).map_err(usage)?;
    output.show(json!({"path": path.to_string_lossy(), "bytes": bytes}), |_: Value| {
        print::out(format_args!("{} written to {}", bytesize::ByteSize(bytes), path.display()));
    })
}
