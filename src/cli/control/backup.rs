//! `restante backup`: has the daemon copy its database to a new file.

use std::path::Path;

use anyhow::Result;
use serde_json::json;

use crate::{
    cli::shared::{
        client::Client,
        exit::Exit,
        print::{self, Output},
    },
    tools::owner::archive::BackedUp,
};

pub async fn backup(file: &Path, client: &Client, output: Output) -> Result<Exit> {
    output.show(
        client.call("backup", json!({"path": std::path::absolute(file)?})).await?,
        |BackedUp { path, bytes }| {
            print::out(format_args!("{} written to {}", bytesize::ByteSize(bytes), path.display()));
        },
    )
}
