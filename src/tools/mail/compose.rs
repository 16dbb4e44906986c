//! The arguments that sends and drafts share, and how they become mail.

use std::{
    fs,
    io::Read,
    path::{Path, PathBuf},
};

use anyhow::{Result, bail};
use schemars::JsonSchema;
use serde::Deserialize;

use crate::{
    config::one_or_many,
    mail::{Address, File, Outgoing},
    time::Time,
    tools::{Call, ToolError},
};

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct Attach {
    filename: Option<String>,
    content_type: Option<String>,
    /// Base64.
    data: Option<String>,
    /// In place of data; only from folders that the owner has allowed.
    path: Option<PathBuf>,
}

#[derive(Default, Deserialize, JsonSchema)]
#[serde(default)]
pub struct Common {
    /// The mailbox, where there are several.
    pub email: Option<Address>,
    html: Option<String>,
    #[serde(deserialize_with = "one_or_many")]
    cc: Vec<String>,
    #[serde(deserialize_with = "one_or_many")]
    bcc: Vec<String>,
    attachments: Vec<Attach>,
    conversation_id: Option<String>,
    #[serde(deserialize_with = "one_or_many")]
    #[schemars(with = "String")]
    reply_to: Vec<String>,
    /// Repeating a call with the same key sends nothing twice.
    pub idempotency_key: Option<String>,
    /// Send no earlier than this.
    send_at: Option<Time>,
}

impl Common {
    pub async fn fill(self, call: &Call, mail: &mut Outgoing) -> Result<()> {
        mail.files.extend(files(call, self.attachments).await?);
        mail.cc.extend(self.cc);
        mail.bcc = self.bcc;
        mail.html = self.html.filter(|html| !html.is_empty());
        mail.reply_to = self.reply_to.into_iter().filter(|address| !address.is_empty()).collect();
        mail.conversation_id = self.conversation_id.filter(|id| !id.is_empty());
        mail.send_at = self.send_at;
        Ok(())
    }
}

pub async fn files(call: &Call, attachments: Vec<Attach>) -> Result<Vec<File>> {
    if attachments.len() > Outgoing::MAX_FILES {
        bail!(ToolError::invalid(format!("a message takes at most {} attachments", Outgoing::MAX_FILES)));
    }
    if attachments.is_empty() {
        return Ok(Vec::new());
    }
    let folders = call.config().sends.attach_from.clone();
    let load = move || {
        let mut room = Outgoing::MAX_BYTES;
        let file = |attach: Attach| {
            attach.into_file(&folders, room).inspect(|file| room = room.saturating_sub(file.size_bytes()))
        };
        attachments.into_iter().map(file).collect()
    };
    tokio::task::spawn_blocking(load).await?
}

impl Attach {
    fn into_file(self, folders: &[PathBuf], room: usize) -> Result<File> {
        let from_path = || Some(self.path.as_ref()?.file_name()?.to_string_lossy().into_owned());
        let filename =
            self.filename.or_else(from_path).ok_or_else(|| ToolError::invalid("an attachment needs a `filename`"))?;
        let content_type =
            self.content_type.unwrap_or_else(|| mime_guess::from_path(&filename).first_or_octet_stream().to_string());
        match (self.data, self.path) {
            (Some(mut data), None) => {
                data.retain(|c| !c.is_ascii_whitespace());
                Ok(File { filename, content_type, data })
            }
            (None, Some(path)) => Ok(File::new(filename, content_type, &read_allowed(&path, folders, room)?)),
            _ => bail!(ToolError::invalid("an attachment needs `data` or `path`, and not both")),
        }
    }
}

/// A file that is missing and one that is out of bounds get the same answer, which tells nothing of other folders.
fn read_allowed(path: &Path, folders: &[PathBuf], room: usize) -> Result<Vec<u8>> {
    let is_allowed = |real: &PathBuf| folders.iter().flat_map(fs::canonicalize).any(|folder| real.starts_with(folder));
    let Some(real) =
        fs::canonicalize(path).ok().filter(|real| path.is_absolute() && is_allowed(real) && real.is_file())
    else {
        let error = ToolError::new(
            "forbidden",
            format!("{} is not a file in a folder that may be attached from", path.display()),
        );
        bail!(
            error.remedy("Give an absolute path in a folder that `attach_from` names under [sends], or send `data`.")
        );
    };
    let mut bytes = Vec::new();
    let read = fs::File::open(real).and_then(|file| file.take(room as u64 + 1).read_to_end(&mut bytes));
    if read.map_err(|error| ToolError::invalid(format!("cannot read {}: {error}", path.display())))? > room {
        bail!(ToolError::new("attachment_too_large", format!("{} takes the message past 10 MiB", path.display())));
    }
    Ok(bytes)
}
