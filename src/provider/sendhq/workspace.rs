//! A SendHQ workspace, and the ids of its inboxes.

use std::collections::BTreeMap;

use parking_lot::Mutex;
use reqwest::Method;
use serde_json::Map;

use super::wire;
use crate::{
    mail::Address,
    provider::{Fault, FaultKind, Identity, rest::Rest},
};

pub struct Workspace {
    pub rest: Rest,
    inbox_ids: Mutex<BTreeMap<Address, String>>,
}

impl Workspace {
    pub fn new(rest: Rest) -> Workspace {
        Workspace { rest, inbox_ids: Mutex::default() }
    }

    /// SendHQ shows the account's profile only to a signed-in browser, so the owner and the quotas stay unknown.
    pub async fn identity(&self) -> Result<Identity, Fault> {
        // A listing may need this request, and only a `read` that is rate limited makes the listing wait.
        let answer = self.rest.read(self.rest.request(Method::GET, &["inboxes"])).await?;
        let inboxes = answer.json::<wire::List<wire::Inbox>>()?.data.into_iter().flatten();
        let ids: BTreeMap<_, _> = inboxes.map(|inbox| (inbox.address, inbox.id)).collect();
        let mailboxes = ids.keys().cloned().collect();
        *self.inbox_ids.lock() = ids;
        let account = Map::from_iter([("scope".to_owned(), "account".into())]);
        Ok(Identity { mailboxes, administers: true, clock: answer.date(), account, ..Identity::default() })
    }

    /// Mail is listed by the id of its inbox, not by the address.
    pub async fn inbox_id(&self, mailbox: &Address) -> Result<String, Fault> {
        if !self.inbox_ids.lock().contains_key(mailbox) {
            self.identity().await?;
        }
        let id = self.inbox_ids.lock().get(mailbox).cloned();
        id.ok_or_else(|| Fault::new(FaultKind::NotFound, "not_found", format!("the workspace has no inbox {mailbox}")))
    }
}
