//! Finds changes at a provider whose only source of truth is a paged list of messages, newest first.
//!
//! e2a and SendHQ share this. `plan` decides what to list, without any I/O; this file makes the requests.

mod listing;
mod plan;
mod position;
#[cfg(test)]
mod tests;

use std::sync::Arc;

use async_trait::async_trait;
pub use listing::{Folder, Listing, Page};
use tokio::time::sleep;

use self::{
    plan::{Plan, Request},
    position::Position,
};
use super::{
    fault::{Fault, FaultKind},
    inbox::{Depth, Scan},
    read_limit::ReadLimit,
};
use crate::{
    config::Vendor,
    mail::listing::{Changes, Checkpoint},
    retry::backoff,
};

/// How often a page after the first is tried. On a bad link, a long listing that started over at each failure would
/// never end.
const PAGE_TRIES: u32 = 4;

#[async_trait]
pub trait Pages: Send + Sync {
    /// One page. A listing that is followed to its end holds every message that matched throughout; it may repeat
    /// some.
    async fn page(&self, listing: &Listing, cursor: Option<&str>) -> Result<Page, Fault>;

    fn read_limit(&self) -> &ReadLimit;
}

pub(super) fn scan(pages: Arc<dyn Pages>, depth: Depth, vendor: Vendor) -> Box<dyn Scan> {
    Box::new(PagedScan { pages, plan: Plan::new(depth, vendor) })
}

struct PagedScan {
    pages: Arc<dyn Pages>,
    plan: Plan,
}

#[async_trait]
impl Scan for PagedScan {
    async fn changes(&mut self, from: Option<&Checkpoint>) -> Result<Option<Changes>, Fault> {
        let position = from.and_then(|checkpoint| Position::read(checkpoint, self.plan.vendor));
        let Some(request) = self.plan.next_request(position.as_ref()) else { return Ok(None) };
        let page = self.request(&request).await?;
        if page.next.is_some() && page.next == request.cursor {
            return Err(Fault::malformed("a page names itself as the next"));
        }
        Ok(Some(self.plan.absorb(position, page)))
    }
}

impl PagedScan {
    async fn request(&self, Request { listing, cursor, urgency }: &Request) -> Result<Page, Fault> {
        let mut tries = 1;
        loop {
            self.pages.read_limit().wait(*urgency).await;
            match self.pages.page(listing, cursor.as_deref()).await {
                // `ReadLimit` has noted the refusal, and now waits it out.
                Err(fault) if fault.kind == FaultKind::RateLimited => {}
                Err(fault) if fault.is_transient() && cursor.is_some() && tries < PAGE_TRIES => {
                    sleep(backoff(tries)).await;
                    tries += 1;
                }
                result => return result,
            }
        }
    }
}
