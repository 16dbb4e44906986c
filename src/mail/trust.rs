//! Whether a message is from who it says. That is decided once, from evidence that is stored with the message.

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
    schemars::JsonSchema,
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
    /// Our own check of the sender, where the provider makes none.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub finding: Option<Finding>,
    /// Hashes of the signatures that `finding` rests on. A later message with one of them is a replay.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub signatures: Vec<String>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Finding {
    /// A DKIM signature by this domain proves the sender.
    SignedBy(String),
    /// This server, which the config trusts, says that the message passed DMARC.
    VouchedBy(String),
    Doubted(Doubt),
}

impl Evidence {
    /// Whether the message failed DMARC under a policy of `reject` or `quarantine`.
    pub fn is_disowned(&self) -> bool {
        self.authentication.as_ref().is_some_and(|Authentication { dmarc, .. }| {
            dmarc.status == "fail" && matches!(dmarc.policy.as_deref(), Some("reject" | "quarantine"))
        })
    }
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, schemars::JsonSchema)]
#[serde(default)]
pub struct Authentication {
    pub spf: Check,
    pub dkim: Vec<Check>,
    pub dmarc: Dmarc,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, schemars::JsonSchema)]
#[serde(default)]
pub struct Check {
    pub status: String,
    pub domain: Option<String>,
    pub selector: Option<String>,
    pub aligned: Option<bool>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub detail: Option<String>,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, schemars::JsonSchema)]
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
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, thiserror::Error)]
#[serde(rename_all = "snake_case")]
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
    #[error("it is from before the first start, and such mail is not checked")]
    NotChecked,
    #[error("its headers are malformed or repeated, so a signature may not cover those that are shown")]
    AmbiguousHeaders,
    #[error("it has no DKIM signature")]
    Unsigned,
    #[error("it has no DKIM signature by its From domain")]
    SignedByOthers,
    #[error("its DKIM signature does not verify")]
    BadSignature,
    #[error("its DKIM signature leaves out the subject, or the To or Cc that names the mailbox")]
    PartlySigned,
    #[error("a receiving server's header says that it failed DKIM or DMARC")]
    ReportedFailure,
}

impl Doubt {
    /// What an owner whose own mail is doubted like this can do.
    pub fn remedy(self) -> &'static str {
        match self {
            Doubt::NotAddressed => "Put the mailbox's own address in To or Cc, not an alias or Bcc.",
            Doubt::BadSignature | Doubt::AmbiguousHeaders => {
                "Microsoft and Proton Bridge change mail on its way in: for those, set `trust_results_from`. Otherwise \
                 check the DKIM key in your domain's DNS."
            }
            Doubt::NoVerdict | Doubt::SharedRelay | Doubt::NoSingleSender | Doubt::NotChecked => {
                "Release each mail with `restante approve`."
            }
            _ => {
                "Turn on DKIM signing for your own domain, or write from an address that has it. If the mailbox's \
                 server checks DMARC, an IMAP account can name that server in `trust_results_from`."
            }
        }
    }
}

/// The sender, if the evidence proves that they wrote this message to `mailbox`.
pub fn prove(summary: &Summary, evidence: &Evidence, mailbox: &Address) -> Result<Address, Doubt> {
    let sender = summary.sender().ok_or(Doubt::NoSingleSender)?;
    let is_addressed = match &evidence.finding {
        Some(Finding::Doubted(doubt)) => return Err(*doubt),
        Some(_) => mailbox.receives_for_any(summary.recipients()),
        None => {
            check_providers_verdict(summary, evidence, &sender)?;
            mailbox.is_among(summary.recipients())
        }
    };
    if is_addressed { Ok(sender) } else { Err(Doubt::NotAddressed) }
}

fn check_providers_verdict(summary: &Summary, evidence: &Evidence, sender: &Address) -> Result<(), Doubt> {
    let Authentication { dkim, dmarc, .. } = evidence.authentication.as_ref().ok_or(Doubt::NoVerdict)?;
    let is_senders = |domain: &Option<String>| domain.as_ref().is_some_and(|d| d.eq_ignore_ascii_case(sender.domain()));
    match dmarc.status.as_str() {
        "pass" if is_senders(&summary.verified_domain) => {}
        "none" if dkim.iter().any(|signature| signature.status == "pass" && is_senders(&signature.domain)) => {}
        "none" => return Err(Doubt::Unverifiable),
        _ if evidence.is_disowned() => return Err(Doubt::Disowned),
        _ => return Err(Doubt::Failed),
    }
    if evidence.shared_sender { Err(Doubt::SharedRelay) } else { Ok(()) }
}

/// The verdict on a sender in words, with what it rests on.
pub fn explain(summary: &Summary, evidence: &Evidence, mailbox: &Address) -> String {
    match (prove(summary, evidence, mailbox), &evidence.finding) {
        (Ok(_), Some(Finding::SignedBy(domain))) => format!("its DKIM signature by {domain} is valid"),
        (Ok(_), Some(Finding::VouchedBy(server))) => format!("{server} says that it passed DMARC"),
        (Ok(_), _) => "the provider confirmed its sender".to_owned(),
        (Err(doubt), Some(Finding::Doubted(Doubt::BadSignature | Doubt::SignedByOthers))) => {
            let signatures = evidence.authentication.iter().flat_map(|it| &it.dkim);
            let details: Vec<_> = signatures.filter_map(|signature| signature.detail.as_deref()).collect();
            format!("{doubt} ({})", details.join("; "))
        }
        (Err(doubt), _) => doubt.to_string(),
    }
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
