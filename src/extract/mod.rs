//! The text of attachments: PDF, docx, xlsx, pptx, CSV, HTML and plain text. `docs/attachments.md` has the rules.
//!
//! PDF and Office files are parsed only in a short-lived child process, so that a hostile file cannot crash or stall
//! the daemon. `child` starts that process, `serve` is its `main`, and `pdf` and `office` run inside it.

mod child;
mod format;
mod office;
mod output;
mod pdf;
mod serve;

use std::{panic::catch_unwind, sync::Arc};

pub use child::ARGUMENT;
use format::Format;
pub use format::may_have_text;
use serde::{Deserialize, Serialize};
pub use serve::{parse, serve};
use tokio::task::spawn_blocking;

use crate::mail::parsed::{self, Attachment};

/// A file's text is cut after this many bytes.
pub const MAX_TEXT_BYTES: usize = 1 << 20;

#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub enum FileText {
    Text {
        /// Never empty.
        text: String,
        /// The file goes on past [`MAX_TEXT_BYTES`].
        is_cut: bool,
        /// Text that a person would not have seen was left out.
        hidden_text_removed: bool,
    },
    Unreadable(Problem),
    /// An image, an archive or the like; also the answer for an attachment that does not exist.
    NotText,
}

/// Why a document gave no text. The message completes "The file cannot be read: ".
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize, thiserror::Error)]
pub enum Problem {
    #[error("it is encrypted")]
    Encrypted,
    #[error("it is damaged")]
    Damaged,
    #[error("it has no text")]
    Empty,
    #[error("all of its text is hidden from a person who opens it")]
    OnlyHiddenText,
    #[error("it has no text layer; it may be a scan")]
    NoTextLayer,
    #[error("its fonts do not say which letters they draw")]
    UnknownLetters,
    #[error("its format is not supported; PDF, docx, xlsx, pptx, CSV, HTML and plain text are")]
    Unsupported,
    #[error("it is too large or too deeply nested when unpacked")]
    TooLarge,
    #[error("it took over {} s to read", serve::CPU_SECONDS)]
    TooSlow,
    #[error("this program is not set up to read PDF and Office files; it must call `restante::serve_if_asked`")]
    NoReader,
    #[error("it took over {} s to read on a busy machine", child::DEADLINE.as_secs())]
    Busy,
    #[error("the process that reads it could not be started, or was stopped")]
    Interrupted,
}

impl Problem {
    /// Whether the cause is the machine's present state and not the file, so that a later try may succeed.
    pub fn is_passing(self) -> bool {
        matches!(self, Problem::Busy | Problem::Interrupted)
    }
}

/// The decoded attachments of one message.
pub struct Files {
    raw: Arc<[u8]>,
    contents: Vec<(Attachment, Vec<u8>)>,
}

impl Files {
    pub async fn of(raw: &[u8]) -> Files {
        let raw: Arc<[u8]> = raw.into();
        let message = raw.clone();
        let contents = spawn_blocking(move || parsed::contents(&message)).await.unwrap_or_default();
        Files { raw, contents }
    }

    pub fn count(&self) -> usize {
        self.contents.len()
    }

    /// An attachment and its bytes.
    pub fn get(&self, index: usize) -> Option<&(Attachment, Vec<u8>)> {
        self.contents.get(index)
    }

    /// Reads one attachment. Dropping the future ends the child process, if there is one.
    pub async fn text(&self, index: usize) -> FileText {
        let Some((attachment, bytes)) = self.get(index) else { return FileText::NotText };
        let format = Format::of(attachment, bytes);
        match format {
            Format::Pdf | Format::Office => child::read(bytes).await.unwrap_or_else(FileText::Unreadable),
            Format::Plain | Format::Html => {
                let raw = self.raw.clone();
                let read = move || match catch_unwind(|| parsed::attached_text(&raw, index, format == Format::Html)) {
                    Ok(text) => text.map_or(FileText::NotText, FileText::from),
                    Err(_) => FileText::Unreadable(Problem::Damaged),
                };
                spawn_blocking(read).await.unwrap_or(FileText::Unreadable(Problem::Interrupted))
            }
            Format::Unreadable(problem) => FileText::Unreadable(problem),
            Format::Other => FileText::NotText,
        }
    }
}
