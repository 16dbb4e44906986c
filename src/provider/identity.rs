//! What a provider says about a key, and which of its mailboxes the config chooses.

use anyhow::bail;
use serde_json::Value;

use crate::{
    mail::{Address, Pattern},
    time::Time,
};

#[derive(Clone, Debug, Default)]
pub struct Identity {
    pub owner: Option<Address>,
    pub mailboxes: Vec<Address>,
    /// Whether the key may administer the account, and not only use one mailbox.
    pub administers: bool,
    /// Why mail cannot be sent freely, if the provider says so: a spent quota, restricted access.
    pub sending_limits: Vec<String>,
    /// The provider's clock when it answered.
    pub clock: Option<Time>,
    /// The provider's own description of the account, passed on by `whoami`.
    pub account: serde_json::Map<String, Value>,
}

impl Identity {
    /// The mailboxes that `chosen` names. Mirroring marks mail read, so several mailboxes are never chosen by default.
    pub fn choose(&self, chosen: &[Pattern]) -> anyhow::Result<Vec<Address>> {
        if chosen.is_empty() && self.mailboxes.len() > 1 {
            let some: Vec<_> = self.mailboxes.iter().take(10).map(Address::as_str).collect();
            bail!("the key sees {} inboxes ({}) and none is chosen", self.mailboxes.len(), some.join(", "));
        }
        let is_chosen = |mailbox: &&Address| chosen.is_empty() || chosen.iter().any(|choice| choice.matches(mailbox));
        Ok(self.mailboxes.iter().filter(is_chosen).cloned().collect())
    }

    /// A sentence about the first mailbox that `chosen` names and the key cannot see.
    pub fn missing(&self, chosen: &[Pattern]) -> Option<String> {
        match chosen.iter().find(|choice| !self.mailboxes.iter().any(|mailbox| choice.matches(mailbox))) {
            Some(choice) => Some(format!("the key sees no inbox {choice}")),
            None => self.mailboxes.is_empty().then(|| "the key sees no inbox".to_owned()),
        }
    }
}
