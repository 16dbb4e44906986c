//! The arguments that sends and drafts share, and how they become mail.

use std::path::{Path, PathBuf};

use anyhow::{Result, bail};
use schemars::JsonSchema;
use serde::Deserialize;

use super::attachable::{self, OwnFiles};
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
    /// The content, if it is text.
    text: Option<String>,
    /// Or the content in base64.
    data: Option<String>,
    /// Or a file: absolute, or relative to your project folder.
    path: Option<PathBuf>,
}

#[derive(Default, Deserialize, JsonSchema)]
#[serde(default)]
pub struct Common {
    /// The mailbox, where there are several.
    pub email: Option<Address>,
    /// Made from the text if left out.
    html: Option<String>,
    /// The text is not Markdown. The command line sends it as it is.
    #[schemars(skip)]
    plain_text: bool,
    #[serde(deserialize_with = "one_or_many")]
    cc: Vec<String>,
    #[serde(deserialize_with = "one_or_many")]
    bcc: Vec<String>,
    attachments: Vec<Attach>,
    /// The provider's thread tag. Rarely needed.
    conversation_id: Option<String>,
    /// The Reply-To address, not a message id.
    #[serde(deserialize_with = "one_or_many")]
    #[schemars(with = "String")]
    reply_to: Vec<String>,
    /// Repeating a call with the same key sends nothing twice.
    pub idempotency_key: Option<String>,
    /// Schedule it for this time. delete_message cancels it.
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
        if !self.plain_text {
            mail.add_html_for_markdown();
        }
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
    let config = call.config();
    let (folders, own_files) = (config.sends.attach_from.clone(), config.own_files(&call.places));
    let load = move || {
        let (own, mut bytes_left, mut files) = (OwnFiles::at(&own_files), Outgoing::MAX_BYTES, Vec::new());
        for attach in attachments {
            let file = attach.into_file(|path| read_allowed(path, &folders, &own, bytes_left))?;
            bytes_left = bytes_left.saturating_sub(file.size_bytes());
            files.push(file);
        }
        Ok(files)
    };
    tokio::task::spawn_blocking(load).await?
}

impl Attach {
    fn into_file(self, read: impl FnOnce(&Path) -> Result<Vec<u8>, ToolError>) -> Result<File> {
        // Some hosts fill in an empty string where they have no value.
        let given = |value: Option<String>| value.filter(|value| !value.is_empty());
        let path = self.path.filter(|path| !path.as_os_str().is_empty());
        let from_path = || Some(path.as_ref()?.file_name()?.to_string_lossy().into_owned());
        let filename = given(self.filename)
            .or_else(from_path)
            .ok_or_else(|| ToolError::invalid("an attachment needs a `filename`"))?;
        let (guess, content_type) = (mime_guess::from_path(&filename), given(self.content_type));
        let of_bytes = content_type.clone().unwrap_or_else(|| guess.first_or_octet_stream().to_string());
        let is_empty_file = self.text.is_some() || self.data.is_some();
        match (given(self.text), given(self.data), path) {
            (Some(text), None, None) => {
                let mut content_type = content_type.unwrap_or_else(|| guess.first_or_text_plain().to_string());
                if !text.is_ascii() && content_type.starts_with("text/") && !content_type.contains(';') {
                    content_type += "; charset=utf-8";
                }
                Ok(File::new(filename, content_type, text.as_bytes()))
            }
            (None, Some(mut data), None) => {
                data.retain(|c| !c.is_ascii_whitespace());
                Ok(File { filename, content_type: of_bytes, data })
            }
            (None, None, Some(path)) => Ok(File::new(filename, of_bytes, &read(&path)?)),
            (None, None, None) if is_empty_file => Ok(File::new(filename, of_bytes, b"")),
            _ => bail!(ToolError::invalid("an attachment needs exactly one of `text`, `data` and `path`")),
        }
    }
}

fn read_allowed(path: &Path, folders: &[PathBuf], own: &OwnFiles, max_bytes: usize) -> Result<Vec<u8>, ToolError> {
    if path.is_relative() {
        return Err(attachable::forbidden(path, "must be an absolute path"));
    }
    attachable::read(&attachable::locate(path, folders, own).map_err(|refusal| refusal.error(path))?, max_bytes)
}
