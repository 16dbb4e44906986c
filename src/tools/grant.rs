//! What a caller may do. The grant comes from the socket or token by which it connected. A client can narrow it and
//! never widen it.

use serde::{Deserialize, Serialize};

use super::{Tool, ToolError};
use crate::mail::Address;

#[derive(Clone, Copy, Debug, PartialEq, Eq, strum::Display)]
#[strum(serialize_all = "lowercase")]
pub enum Effect {
    Read,
    Change,
    Send,
    Approve,
    Administer,
}

impl Effect {
    pub fn needs_owner(self) -> bool {
        matches!(self, Effect::Approve | Effect::Administer)
    }
}

/// Toolsets keep the default list of tools short. What a caller may do depends on a tool's `Effect`, not on these.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, clap::ValueEnum, strum::Display)]
#[serde(rename_all = "lowercase")]
#[strum(serialize_all = "lowercase")]
pub enum Toolset {
    /// Reading, searching, waiting and sending; always on
    Mail,
    /// Label settings and filing rules
    Labels,
    /// Drafts that are kept on this machine
    Drafts,
    /// The provider's record of the mailbox
    Agent,
    /// The provider's record of a message's journey
    Lifecycle,
    /// The provider's outreach contacts
    Outreach,
    /// The provider's figures for the mailbox
    Metrics,
    /// Every toolset that the grant allows
    All,
    #[value(skip)]
    Owner,
    #[value(skip)]
    Admin,
}

impl Toolset {
    /// Whether its tools work on the mirror, and not at the provider.
    pub fn is_local(self) -> bool {
        matches!(self, Toolset::Mail | Toolset::Labels | Toolset::Drafts | Toolset::Owner)
    }
}

#[derive(Clone, Debug, Default)]
pub struct Grant {
    pub owner: bool,
    pub read_only: bool,
    pub mailbox: Option<Address>,
    /// The account that administration is about.
    pub account: Option<String>,
    pub toolsets: Vec<Toolset>,
    /// A model reads the results, so each is kept small.
    pub small_results: bool,
}

/// The limits that a client asks to have put on itself.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct Narrowing {
    pub read_only: bool,
    pub mailbox: Option<Address>,
    pub account: Option<String>,
    pub toolsets: Vec<Toolset>,
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    pub small_results: bool,
}

impl Grant {
    pub fn agent() -> Grant {
        Grant { small_results: true, ..Grant::default() }
    }

    pub fn owner() -> Grant {
        Grant { owner: true, toolsets: vec![Toolset::All], ..Grant::default() }
    }

    /// A limit that the grant already has cannot be lifted.
    pub fn narrowed(&self, narrowing: Narrowing) -> Grant {
        Grant {
            owner: self.owner,
            small_results: self.small_results || narrowing.small_results,
            read_only: self.read_only || narrowing.read_only,
            mailbox: self.mailbox.clone().or(narrowing.mailbox),
            account: self.account.clone().or(narrowing.account),
            toolsets: if narrowing.toolsets.is_empty() { self.toolsets.clone() } else { narrowing.toolsets },
        }
    }

    pub fn check(&self, tool: &Tool) -> Result<(), ToolError> {
        let is_chosen = |set: &Toolset| *set == tool.toolset || *set == Toolset::All;
        let (why, remedy) = if tool.effect.needs_owner() && !self.owner {
            ("is the owner's".to_owned(), "Ask the owner to do it with the `restante` command.".to_owned())
        } else if tool.effect.needs_owner() && self.mailbox.is_some() {
            ("reaches past one mailbox".to_owned(), "Connect without --mailbox.".to_owned())
        } else if self.read_only && !tool.read_only {
            ("is not for a read-only connection".to_owned(), "Connect without --read-only.".to_owned())
        } else if tool.toolset != Toolset::Mail && !tool.effect.needs_owner() && !self.toolsets.iter().any(is_chosen) {
            (format!("is in the {} toolset", tool.toolset), format!("Connect with --toolsets {}.", tool.toolset))
        } else {
            return Ok(());
        };
        Err(ToolError::new("forbidden", format!("{} {why}", tool.name)).remedy(remedy))
    }
}
