//! Attachments as local files. A sender's file name contributes nothing to the path but a plain extension.

use std::path::{Path, PathBuf};

use crate::{files, mail::parsed::Attachment};

#[derive(Clone)]
pub struct Attachments(pub PathBuf);

impl Attachments {
    /// Where `save` puts an attachment.
    pub fn path(&self, message: i64, attachment: &Attachment) -> PathBuf {
        let extension = attachment.filename.as_ref().and_then(|name| Path::new(name).extension()?.to_str());
        let extension =
            extension.filter(|text| (1..=8).contains(&text.len()) && text.chars().all(|c| c.is_ascii_alphanumeric()));
        self.folder(message).join(format!("{}.{}", attachment.index, extension.unwrap_or("bin")))
    }

    pub fn save(&self, message: i64, attachment: &Attachment, bytes: &[u8]) -> anyhow::Result<PathBuf> {
        let path = self.path(message, attachment);
        files::write_private(&path, bytes)?;
        Ok(path)
    }

    pub fn remove(&self, message: i64) {
        // Most messages have no folder.
        let _ = std::fs::remove_dir_all(self.folder(message));
    }

    pub fn folder(&self, message: i64) -> PathBuf {
        self.0.join(message.to_string())
    }
}
