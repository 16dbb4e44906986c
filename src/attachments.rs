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

    /// The messages that have saved files, oldest first, each with the size of those.
    pub fn sizes(&self) -> Vec<(i64, u64)> {
        let entries = |folder: &Path| std::fs::read_dir(folder).into_iter().flatten().flatten();
        let size = |folder: &Path| entries(folder).filter_map(|file| Some(file.metadata().ok()?.len())).sum();
        let mut sizes: Vec<_> = entries(&self.0)
            .filter_map(|it| Some((it.file_name().to_str()?.parse().ok()?, size(&it.path()))))
            .collect();
        sizes.sort();
        sizes
    }

    pub fn folder(&self, message: i64) -> PathBuf {
        self.0.join(message.to_string())
    }
}
