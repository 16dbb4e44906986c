//! e2a's REST API: its root, its paging and its error codes.

use reqwest::Method;
use serde::de::DeserializeOwned;
use serde_json::Value;
use url::Url;

use super::wire;
use crate::{
    provider::{Fault, FaultKind, rest::Rest},
    secrets::Secret,
};

const HOSTED: &str = "https://api.e2a.dev";

pub fn connect(url: Option<&Url>, key: Secret) -> anyhow::Result<Rest> {
    let mut base = url.cloned().map_or_else(|| HOSTED.parse(), Ok)?;
    let root = base.path().trim_end_matches('/').trim_end_matches("/v1").to_owned();
    base.set_path(&format!("{root}/v1"));
    Rest::new(base, key, classify)
}

/// Fetches every page of a list. These requests do not count against the read limit.
pub async fn all<T: DeserializeOwned>(rest: &Rest, path: &[&str]) -> Result<Vec<T>, Fault> {
    let (mut items, mut cursor) = (Vec::new(), None);
    loop {
        let request = rest.request(Method::GET, path).query(&[("cursor", &cursor)]);
        let page: wire::Page<T> = rest.call(request).await?.json()?;
        items.extend(page.items.into_iter().flatten());
        match page.next_cursor.filter(|next| !next.is_empty() && Some(next) != cursor.as_ref()) {
            Some(next) => cursor = Some(next),
            None => return Ok(items),
        }
    }
}

fn classify(fault: &mut Fault, _: &Value) {
    let fields = fault.details.as_ref().and_then(|details| details["fields"].as_array()).cloned().unwrap_or_default();
    for field in &fields {
        if let (Some(place @ ("body.send_at" | "send_at")), Some(why)) =
            (field["location"].as_str(), field["message"].as_str())
        {
            // A server from before scheduling knows no such field.
            fault.kind = FaultKind::CannotSchedule;
            fault.message = format!("{place}: {why}");
        }
    }
    fault.kind = match fault.code.as_str() {
        "idempotency_key_reuse" => FaultKind::KeyTaken,
        "idempotency_in_flight" => FaultKind::Unclear,
        "message_not_yet_delivered" | "send_in_progress" => FaultKind::TooEarly,
        "domain_not_verified" | "sending_paused" | "account_read_only" | "external_sending_not_enabled" => {
            FaultKind::Blocked
        }
        _ => fault.kind,
    };
}
