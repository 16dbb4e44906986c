//! One SendHQ inbox's mail, in and out.

use std::sync::Arc;

use async_trait::async_trait;
use reqwest::Method;
use serde::de::IgnoredAny;
use serde_json::json;

use super::{listing, message, sending, workspace::Workspace};
use crate::{
    config::Vendor,
    mail::{
        Address, Change, Outgoing,
        location::{Relocation, Remote},
    },
    provider::{
        Background, Depth, Fault, Fetched, Hints, Inbox, LastStep, Prepared, ReadLimit, Scan, Transport,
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
        paged::scan(self, depth, Vendor::Sendhq)
    }

    async fn fetch(&self, Remote { id, .. }: &Remote) -> Result<Fetched, Fault> {
        message::fetch(&self.workspace.rest, id).await
    }

    async fn watch(self: Arc<Self>) -> Result<Option<Hints>, Fault> {
        Ok(None)
    }

    async fn apply(&self, Remote { id, .. }: &Remote, change: &Change) -> Result<Relocation, Fault> {
        let Change::Read(read) = change else { return Ok(Relocation::default()) };
        let rest = &self.workspace.rest;
        let request = rest.request(Method::PATCH, &["emails", id]).json(&json!({ "read": read }));
        rest.call(request).await?.json::<IgnoredAny>().map(|_| Relocation::default())
    }
}

#[async_trait]
impl Transport for Mailbox {
    async fn prepare(&self, mail: &Outgoing, _: &Background) -> Result<Vec<u8>, Fault> {
        sending::prepare(&self.workspace.rest, &self.address, mail).await
    }

    async fn begin(self: Arc<Self>, Prepared { request, idempotency_key, .. }: Prepared) -> Result<LastStep, Fault> {
        Ok(Box::pin(async move { Ok(sending::send(&self.workspace.rest, request, &idempotency_key).await?.into()) }))
    }
}
