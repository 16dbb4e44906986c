//! What an agent is given for one turn, in no wire format.

use std::path::PathBuf;

use base64::{Engine, prelude::BASE64_STANDARD};

use super::attempt::{RequestId, TokenCount};

/// Follows earlier mail that got no reply, within the same utterance as the mail after it.
pub const NO_REPLY: &str = "No reply was sent to the email above.";

#[derive(Debug, Default)]
pub struct Conversation {
    pub instructions: String,
    /// The roles alternate, and the first and the last are `User`. The last ends with the new mail.
    pub utterances: Vec<Utterance>,
    /// Attachments of the new mail that the agent takes whole.
    pub files: Vec<File>,
    /// Our folders with the attachments that the utterances name, one for each message.
    pub attachment_folders: Vec<PathBuf>,
    /// Names the thread and its readers, for an agent that remembers it.
    pub session: String,
    /// Of the newest message, and of its thread, as the tools know them.
    pub message_id: String,
    pub thread_id: String,
    pub max_output_tokens: Option<u32>,
    pub request: RequestId,
    pub tokens: TokenCount,
}

#[derive(Clone, Debug, PartialEq)]
pub struct Utterance {
    pub role: Role,
    pub text: String,
}

#[derive(Clone, Copy, Debug, PartialEq, serde::Serialize)]
#[serde(rename_all = "lowercase")]
pub enum Role {
    User,
    Assistant,
}

/// An image or a PDF.
#[derive(Clone, Debug)]
pub struct File {
    /// A name of ours. The sender's name for the file would stand outside the markers.
    pub name: String,
    pub media_type: String,
    pub bytes: bytes::Bytes,
}

impl File {
    pub fn is_image(&self) -> bool {
        self.media_type.starts_with("image/")
    }

    pub fn base64(&self) -> String {
        BASE64_STANDARD.encode(&self.bytes)
    }

    pub fn data_url(&self) -> String {
        format!("data:{};base64,{}", self.media_type, self.base64())
    }
}
