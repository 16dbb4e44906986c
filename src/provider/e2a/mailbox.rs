//! One e2a agent's mail, in and out.

use std::sync::Arc;

use async_trait::async_trait;
use reqwest::{Method, RequestBuilder, header::CONTENT_TYPE};
use serde::de::IgnoredAny;
use serde_json::json;

use super::{client, socket, wire};
use crate::{
    config::Vendor,
    mail::{
        Accepted, Address, Change, Outgoing, Purpose, Receipt,
        location::{Relocation, Remote},
    },
    provider::{
        Background, Depth, Fault, Fetched, Hints, Inbox, LastStep, Prepared, ReadLimit, Scan, Transport,
        paged::{self, Folder, Listing, Page, Pages},
        rest::Rest,
    },
    time::Time,
};

pub struct Mailbox {
    pub(super) rest: Arc<Rest>,
    pub(super) address: Address,
}

impl Mailbox {
    fn messages(&self, method: Method, path: &[&str]) -> RequestBuilder {
        self.rest.request(method, &[&["agents", self.address.as_str(), "messages"], path].concat())
    }

    /// Released mail stays flagged, and only its lifecycle shows that a person has looked at it.
    async fn was_released(&self, id: &str) -> Result<bool, Fault> {
        let path = ["agents", self.address.as_str(), "messages", id, "lifecycle"];
        match client::all::<wire::Transition>(&self.rest, &path).await {
            Ok(transitions) => Ok(transitions.iter().any(|transition| transition.reason_code == "review.approved")),
            Err(fault) if fault.is_transient() => Err(fault),
            Err(_) => Ok(false),
        }
    }
}

#[async_trait]
impl Pages for Mailbox {
    async fn page(&self, listing: &Listing, cursor: Option<&str>) -> Result<Page, Fault> {
        // e2a's defaults hide read mail and sent mail, so every filter is given.
        let folder: &[_] = match listing.folder {
            Folder::All => &[("direction", "all"), ("read_status", "all")],
            Folder::Unread => &[("direction", "inbound"), ("read_status", "unread")],
            Folder::Sent => &[("direction", "outbound"), ("read_status", "all")],
            Folder::Trash => &[("direction", "all"), ("read_status", "all"), ("deleted", "true")],
        };
        let request = self
            .messages(Method::GET, &[])
            .query(folder)
            .query(&[("since", listing.since), ("until", listing.until)])
            .query(&[("sort", Some("desc")), ("limit", Some("100")), ("cursor", cursor)]);
        let answer = self.rest.read(request).await?;
        let page: wire::Page<wire::Lenient<wire::Message>> = answer.json()?;
        Ok(Page {
            summaries: page.items.into_iter().flatten().filter_map(|item| Some(item.0?.summary())).collect(),
            next: page.next_cursor.filter(|next| !next.is_empty()),
            clock: answer.date().unwrap_or_else(Time::now),
        })
    }

    fn read_limit(&self) -> &ReadLimit {
        &self.rest.read_limit
    }
}

#[async_trait]
impl Inbox for Mailbox {
    fn scan(self: Arc<Self>, depth: Depth) -> Box<dyn Scan> {
        paged::scan(self, depth, Vendor::E2a)
    }

    async fn fetch(&self, Remote { id, .. }: &Remote) -> Result<Fetched, Fault> {
        let mut answer = self.rest.read(self.messages(Method::GET, &[id])).await?;
        let slot = answer.slot.take();
        let mut fetched = answer.json::<wire::Message>()?.fetched(&self.address, slot)?;
        drop(answer);
        if fetched.summary.flag.is_some() {
            fetched.evidence.released = self.was_released(id).await?;
        }
        Ok(fetched)
    }

    async fn watch(self: Arc<Self>) -> Result<Option<Hints>, Fault> {
        socket::connect(&self.rest, &self.address).await.map(Some)
    }

    async fn apply(&self, Remote { id, .. }: &Remote, change: &Change) -> Result<Relocation, Fault> {
        let request = match change {
            Change::Labels { add, remove } => {
                self.messages(Method::PATCH, &[id]).json(&json!({"add_labels": add, "remove_labels": remove}))
            }
            Change::Trash => self.messages(Method::DELETE, &[id]),
            Change::Restore => self.messages(Method::POST, &[id, "restore"]),
            Change::Read(_) | Change::Answered | Change::FileAsSent => return Ok(Relocation::default()),
        };
        match self.rest.call(request).await {
            Ok(answer) => answer.json::<IgnoredAny>().map(|_| Relocation::default()),
            Err(fault) if fault.code == "not_in_trash" => Ok(Relocation::default()),
            Err(fault) => Err(fault),
        }
    }
}

#[async_trait]
impl Transport for Mailbox {
    async fn prepare(&self, mail: &Outgoing, _: &Background) -> Result<Vec<u8>, Fault> {
        serde_json::to_vec(&wire::Send::from(mail)).map_err(Fault::malformed)
    }

    async fn begin(
        self: Arc<Self>,
        Prepared { purpose, idempotency_key, request, .. }: Prepared,
    ) -> Result<LastStep, Fault> {
        let path: &[&str] = match &purpose {
            Purpose::New => &[],
            Purpose::Reply(parent) => &[parent, "reply"],
            Purpose::Forward(parent) => &[parent, "forward"],
        };
        let post = self.messages(Method::POST, path).header(CONTENT_TYPE, "application/json");
        Ok(Box::pin(async move {
            let receipt: Receipt =
                self.rest.call(post.header("Idempotency-Key", idempotency_key).body(request)).await?.json()?;
            Ok(Accepted { stage: wire::stage([receipt.status.as_str()]), receipt }.into())
        }))
    }
}
