//! `whoami`: the account, and the mailboxes that the caller can use.

use anyhow::Result;
use serde::Serialize;
use serde_json::{Map, Value};
use serde_with::skip_serializing_none;

use crate::{
    mail::Address,
    provider::Link,
    store::Mailbox,
    time::Time,
    tools::{Call, Effect, Nothing, Tool},
};

pub(super) fn tools() -> Vec<Tool> {
    vec![
        Tool::new("whoami", Effect::Read, whoami, "The account, and the mailboxes that you can use. Works offline.")
            .returning::<Identity>(),
    ]
}

#[derive(Serialize, schemars::JsonSchema)]
struct Identity {
    /// The provider's own description, where one account is in question and has been reached.
    #[serde(flatten)]
    account: Map<String, Value>,
    mailboxes: Vec<Usable>,
}

#[skip_serializing_none]
#[derive(Serialize, schemars::JsonSchema)]
struct Usable {
    email: Address,
    owner: Option<Address>,
    link: Link,
    last_sync: Option<Time>,
}

async fn whoami(call: Call, _: Nothing) -> Result<Identity> {
    let scope = call.scope(None)?;
    let (mailboxes, only) = call.store.read(move |db| Ok((scope.mailboxes(db)?, scope.one(db).ok()))).await?;
    let mut sessions = call.directory.sessions();
    sessions.retain(|session| mailboxes.iter().any(|mailbox| session.mailboxes.contains(&mailbox.address)));
    let mut account = if let [session] = &sessions[..] { session.identity.account.clone() } else { Map::new() };
    if let Some(only) = only {
        account.insert("agent_email".into(), only.address.as_str().into());
    }
    // The key may be able to administer the account, but an agent's connection cannot.
    if !call.grant.owner || !account.contains_key("scope") {
        account.insert("scope".into(), "agent".into());
    }
    let usable = |mailbox: Mailbox| Usable {
        link: call.directory.link(&mailbox.address),
        last_sync: call.directory.synced_at(&mailbox.address).or(mailbox.synced_at),
        email: mailbox.address,
        owner: mailbox.owner,
    };
    Ok(Identity { account, mailboxes: mailboxes.into_iter().filter(Mailbox::is_in_use).map(usable).collect() })
}
