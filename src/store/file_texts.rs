//! The text of attachments, and the queue of messages whose attachments are still to be read.

use anyhow::Result;
use serde::{Deserialize, Serialize};

use super::{
    Db, Key, Topic, Tx,
    source::{compress, decompress},
};
use crate::time::Time;

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[serde(default)]
pub struct FileText {
    /// Among the message's attachments.
    pub index: usize,
    /// Empty if there is a problem.
    pub text: String,
    pub is_cut: bool,
    /// Text that a person would not have seen was left out.
    pub hidden_text: bool,
    /// Why the file cannot be read.
    pub problem: Option<String>,
}

impl Db {
    /// `None` if the message's attachments have not been read.
    pub fn file_texts(&self, key: Key) -> Result<Option<Vec<FileText>>> {
        let frame = self.value::<Vec<u8>>("SELECT texts FROM file_text WHERE message = ?", [key])?;
        frame.map(|frame| Ok(serde_json::from_slice(&decompress(&frame)?)?)).transpose()
    }

    pub fn awaits_file_texts(&self, key: Key) -> Result<bool> {
        self.exists("SELECT 1 FROM file_backlog WHERE message = ?", [key])
    }

    /// The newest message whose attachments are due to be read.
    pub fn next_unread_files(&self) -> Result<Option<Key>> {
        self.value("SELECT message FROM file_backlog WHERE due_at <= ? ORDER BY message DESC", [self.now()])
    }

    pub fn unread_files_due_at(&self) -> Result<Option<Time>> {
        self.value("SELECT min(due_at) FROM file_backlog", [])
    }
}

impl Tx {
    /// Queues the reading of a message's attachments, or moves it to another time.
    pub fn queue_file_texts(&self, key: Key, due_at: Time) -> Result<()> {
        self.nudge(Topic::Index);
        // No `OR REPLACE`, for the reason given at `store_content`.
        self.run("DELETE FROM file_backlog WHERE message = ?", [key])?;
        if self.exists("SELECT 1 FROM message WHERE key = ?", [key])? {
            self.run("INSERT INTO file_backlog VALUES (?, ?)", (key, due_at))?;
        }
        Ok(())
    }

    /// Does nothing if retention has removed the message meanwhile.
    pub fn store_file_texts(&self, key: Key, texts: &[FileText]) -> Result<()> {
        let frame = compress(&serde_json::to_vec(texts)?)?;
        self.run("INSERT OR REPLACE INTO file_text SELECT key, ? FROM message WHERE key = ?", (frame, key))?;
        self.run("DELETE FROM file_backlog WHERE message = ?", [key]).map(drop)
    }
}
