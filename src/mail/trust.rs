//! Whether a message is from who it says. Only the provider's evidence counts, never a header in the message.

use serde::{Deserialize, Serialize};

use super::{Address, Direction, Summary};

#[derive(
    Clone,
    Copy,
    Debug,
    Default,
    PartialEq,
    Eq,
    Serialize,
    Deserialize,
    strum::Display,
    strum::EnumString,
    strum::IntoStaticStr,
)]
#[serde(rename_all = "snake_case")]
#[strum(serialize_all = "snake_case")]
pub enum Trust {
    /// Proven to be from the account's owner.
    Owner,
    /// Proven to be from its From address, whoever that is.
    Verified,
    #[default]
    Unverified,
    /// Written by the mailbox itself.
    Own,
}

/// What the provider saw when the message arrived.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Evidence {
    pub authentication: Option<Authentication>,
    /// The From address is a relay's, shared by all its tenants.
    pub shared_sender: bool,
    /// The mailbox sent it to itself, and it never left the provider.
    pub loopback: bool,
    /// A person released it from the provider's review queue.
    pub released: bool,
}

impl Evidence {
    /// Whether the message failed DMARC under a policy of `reject` or `quarantine`.
    pub fn is_disowned(&self) -> bool {
        self.authentication.as_ref().is_some_and(|Authentication { dmarc, .. }| {
            dmarc.status == "fail" && matches!(dmarc.policy.as_deref(), Some("reject" | "quarantine"))
        })
    }
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Authentication {
    pub spf: Check,
    pub dkim: Vec<Check>,
    pub dmarc: Dmarc,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Check {
    pub status: String,
    pub domain: Option<String>,
    pub selector: Option<String>,
    pub aligned: Option<bool>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub detail: Option<String>,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Dmarc {
    pub status: String,
    pub domain: Option<String>,
    pub policy: Option<String>,
    pub aligned_by: Vec<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub detail: Option<String>,
}

/// Why a sender is not proven.
#[derive(Clone, Copy, Debug, PartialEq, Eq, thiserror::Error)]
pub enum Doubt {
    #[error("it does not have exactly one well-formed From address")]
    NoSingleSender,
    #[error("the provider shows no DMARC verdict for it, so its sender cannot be verified")]
    NoVerdict,
    #[error("it did not pass DMARC for its From domain, so it may be forged")]
    Failed,
    #[error("it failed DMARC, and its From domain asks for such mail to be refused, so it is probably forged")]
    Disowned,
    #[error("its From domain publishes no DMARC record and did not sign it with DKIM")]
    Unverifiable,
    #[error("it came from the provider's shared relay address, which stands for every tenant")]
    SharedRelay,
    #[error("the mailbox is not in its To or Cc, and a signed message can be resent to anyone")]
    NotAddressed,
}

/// The sender, if the evidence proves that they wrote this message to `mailbox`.
pub fn prove(summary: &Summary, evidence: &Evidence, mailbox: &Address) -> Result<Address, Doubt> {
    let sender = summary.sender().ok_or(Doubt::NoSingleSender)?;
    let Authentication { dkim, dmarc, .. } = evidence.authentication.as_ref().ok_or(Doubt::NoVerdict)?;
    let is_senders = |domain: &Option<String>| domain.as_ref().is_some_and(|d| d.eq_ignore_ascii_case(sender.domain()));
    match dmarc.status.as_str() {
        "pass" if is_senders(&summary.verified_domain) => {}
        "none" if dkim.iter().any(|signature| signature.status == "pass" && is_senders(&signature.domain)) => {}
        "none" => return Err(Doubt::Unverifiable),
        _ if evidence.is_disowned() => return Err(Doubt::Disowned),
        _ => return Err(Doubt::Failed),
    }
    if evidence.shared_sender {
        return Err(Doubt::SharedRelay);
    }
    if !mailbox.is_among(summary.recipients()) {
        return Err(Doubt::NotAddressed);
    }
    Ok(sender)
}

pub fn judge(summary: &Summary, evidence: &Evidence, mailbox: &Address, owner: Option<&Address>) -> Trust {
    if summary.direction == Direction::Outbound || evidence.loopback {
        return Trust::Own;
    }
    match prove(summary, evidence, mailbox) {
        Ok(sender) if sender == *mailbox => Trust::Own,
        Ok(sender) if Some(&sender) == owner => Trust::Owner,
        Ok(_) => Trust::Verified,
        Err(_) => Trust::Unverified,
    }
}
