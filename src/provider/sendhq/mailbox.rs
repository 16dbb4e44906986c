//! One SendHQ inbox's mail, in and out.

use std::sync::Arc;

use async_trait::async_trait;
use reqwest::Method;
use serde::de::IgnoredAny;
use serde_json::json;

use super::{listing, message, sending, workspace::Workspace};
use crate::{
    mail::{Accepted, Address, Change, Outgoing},
    provider::{
        Depth, Fault, Fetched, Hints, Inbox, Prepared, ReadLimit, Scan, Transport,
        paged::{self, Listing, Page, Pages},
    },
};

pub struct Mailbox {
    pub(super) workspace: Arc<Workspace>,
    pub(super) address: Address,
}

#[async_trait]
impl Pages for Mailbox {
    async fn page(&self, listing: &Listing, cursor: Option<&str>) -> Result<Page, Fault> {
        let inbox_id = self.workspace.inbox_id(&self.address).await?;
        listing::page(&self.workspace.rest, &self.address, &inbox_id, listing, cursor).await
    }

    fn read_limit(&self) -> &ReadLimit {
        &self.workspace.rest.read_limit
    }
}

#[async_trait]
impl Inbox for Mailbox {
    fn scan(self: Arc<Self>, depth: Depth) -> Box<dyn Scan> {
        paged::scan(self, depth, false)
    }

    async fn fetch(&self, id: &str) -> Result<Fetched, Fault> {
        message::fetch(&self.workspace.rest, id).await
    }

    async fn watch(&self) -> Result<Option<Hints>, Fault> {
        Ok(None)
    }

    async fn apply(&self, id: &str, change: &Change) -> Result<(), Fault> {
        let Change::Read(read) = change else { return Ok(()) };
        let rest = &self.workspace.rest;
        let request = rest.request(Method::PATCH, &["emails", id]).json(&json!({ "read": read }));
        rest.call(request).await?.json::<IgnoredAny>().map(drop)
    }
}

#[async_trait]
impl Transport for Mailbox {
    async fn prepare(&self, mail: &Outgoing) -> Result<Vec<u8>, Fault> {
        sending::prepare(&self.workspace.rest, &self.address, mail).await
    }

    async fn send(&self, prepared: Prepared) -> Result<Accepted, Fault> {
        sending::send(&self.workspace.rest, prepared.request, &prepared.idempotency_key).await
    }
}
