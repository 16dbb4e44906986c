//! What every kind of agent provides.

use std::path::PathBuf;

use async_trait::async_trait;

use super::{
    attempt::{Failure, Output, Unavailable},
    conversation::Conversation,
    profile::Profile,
};

#[async_trait]
pub trait Agent: Send + Sync {
    /// Finds out what the agent is, without giving it any work.
    async fn describe(&self) -> Result<Profile, Unavailable>;

    /// The folder in which the agent will find attachments, if it cannot read ours. `session` names the thread.
    fn attachment_folder(&self, _session: &str) -> Option<PathBuf> {
        None
    }

    /// Runs one turn. Dropping the future abandons it.
    async fn run(&self, profile: &Profile, conversation: &Conversation) -> Result<Output, Failure>;
}
