//! A keyed REST client: paths, time-outs, size limits and the read limit. It never retries.

use std::time::Duration;

use percent_encoding::{AsciiSet, NON_ALPHANUMERIC, utf8_percent_encode};
use reqwest::{Client, Method, RequestBuilder, Response, header::HeaderMap};
use serde::Deserialize;
use serde_json::Value;
use tokio::{sync::Semaphore, time::timeout};
use url::Url;

use super::{
    fault::{Fault, FaultKind},
    inbox::DownloadSlot,
    read_limit::{Quota, ReadLimit},
};
use crate::{
    mail::{MAX_MESSAGE_BYTES, plain::one_line},
    net::{self, Proxy},
    secrets::Secret,
    time::Time,
};

/// The longest wait for the first byte of an answer, and then for each chunk.
const SILENCE: Duration = Duration::from_secs(30);
/// An upload gets extra time, enough for a link of this speed.
const SLOWEST_UPLOAD_BYTES_PER_SECOND: usize = 16 << 10;
const MAX_RESPONSE_BYTES: usize = MAX_MESSAGE_BYTES * 3 / 2;
const MAX_ERROR_BYTES: usize = 64 << 10;

/// Only one answer past this size is downloaded at a time, which bounds memory however many requests are under way.
const LARGE_BYTES: usize = 256 << 10;
static LARGE_DOWNLOADS: Semaphore = Semaphore::const_new(1);

const UNRESERVED: &AsciiSet = &NON_ALPHANUMERIC.remove(b'-').remove(b'_').remove(b'.').remove(b'~');

pub struct Rest {
    client: Client,
    base: Url,
    key: Secret,
    /// Refines the kind that the status alone gives, from the provider's `error` object.
    classify: fn(&mut Fault, &Value),
    pub read_limit: ReadLimit,
}

pub struct Answer {
    pub headers: HeaderMap,
    pub body: Vec<u8>,
    pub slot: Option<DownloadSlot>,
}

impl Answer {
    pub fn json<'a, T: Deserialize<'a>>(&'a self) -> Result<T, Fault> {
        // serde's own message can quote the body.
        serde_json::from_slice(&self.body).map_err(|error| match self.body.trim_ascii_start().first() {
            Some(b'<') => Fault::malformed("it is a web page, as a captive portal or a wrong URL gives"),
            _ => Fault::malformed(format_args!("it is not the expected JSON, at column {}", error.column())),
        })
    }

    pub fn date(&self) -> Option<Time> {
        let date = self.headers.get("date")?.to_str().ok()?;
        Some(jiff::fmt::rfc2822::parse(date).ok()?.timestamp().into())
    }
}

impl Rest {
    pub fn new(base: Url, key: Secret, classify: fn(&mut Fault, &Value)) -> anyhow::Result<Rest> {
        anyhow::ensure!(key.expose().is_ascii(), "the key holds a character that is not ASCII; give the key alone");
        Ok(Rest {
            client: net::client(&base, Proxy::FromEnvironment)?,
            base,
            key,
            classify,
            read_limit: ReadLimit::default(),
        })
    }

    /// Each of `segments` stays one segment, whatever it holds.
    pub fn request(&self, method: Method, segments: &[impl AsRef<str>]) -> RequestBuilder {
        let mut path = self.base.path().trim_end_matches('/').to_owned();
        for segment in segments {
            path.push('/');
            match segment.as_ref() {
                // No encoding keeps a URL parser from resolving these, and none of them names anything.
                "" | "." | ".." => path.push('_'),
                segment => path.extend(utf8_percent_encode(segment, UNRESERVED)),
            }
        }
        let mut url = self.base.clone();
        url.set_path(&path);
        self.client.request(method, url).bearer_auth(self.key.expose())
    }

    /// A request that counts against the read limit.
    pub async fn read(&self, request: RequestBuilder) -> Result<Answer, Fault> {
        self.read_holding(request, None).await
    }

    /// A read by a caller that may hold the download slot already, and would otherwise wait for itself.
    pub async fn read_holding(&self, request: RequestBuilder, slot: Option<DownloadSlot>) -> Result<Answer, Fault> {
        let spend = self.read_limit.spend();
        let response = self.respond(request).await?;
        if let Some(quota) = quota(response.headers()) {
            spend.settle(quota);
        }
        let answer = self.answer(response, slot).await;
        if let Err(Fault { kind: FaultKind::RateLimited, retry_after, .. }) = &answer {
            self.read_limit.pause(retry_after.unwrap_or(Duration::from_secs(5)));
        }
        answer
    }

    pub async fn call(&self, request: RequestBuilder) -> Result<Answer, Fault> {
        self.answer(self.respond(request).await?, None).await
    }

    /// The response, whatever its status.
    pub async fn respond(&self, request: RequestBuilder) -> Result<Response, Fault> {
        let request = request.build().map_err(|error| Fault::invalid(net::cause(&error)))?;
        let upload = request.body().and_then(|body| body.as_bytes()).map_or(0, <[u8]>::len);
        let patience = SILENCE + Duration::from_secs((upload / SLOWEST_UPLOAD_BYTES_PER_SECOND) as u64);
        timeout(patience, self.client.execute(request)).await.map_err(|_| timed_out())?.map_err(|error| {
            let kind = if error.is_connect() { FaultKind::Unreachable } else { FaultKind::Unclear };
            Fault::new(kind, "connection_error", format!("cannot reach the provider: {}", net::cause(&error)))
        })
    }

    async fn answer(&self, mut response: Response, mut slot: Option<DownloadSlot>) -> Result<Answer, Fault> {
        if !response.status().is_success() {
            return Err(self.fault(response).await);
        }
        let mut body = Vec::new();
        while timeout(SILENCE, net::read_more(&mut response, &mut body, MAX_RESPONSE_BYTES))
            .await
            .map_err(|_| timed_out())?
            .map_err(Fault::malformed)?
        {
            if body.len() > LARGE_BYTES && slot.is_none() {
                slot = LARGE_DOWNLOADS.acquire().await.ok();
            }
        }
        Ok(Answer { headers: std::mem::take(response.headers_mut()), body, slot })
    }

    /// Reads the `{"error": {…}}` envelope, which both providers use, as far as it is there.
    pub async fn fault(&self, response: Response) -> Fault {
        let (status, retry_after) = (response.status(), net::retry_after(&response));
        let body = timeout(SILENCE, net::read_body(response, MAX_ERROR_BYTES)).await.ok().and_then(Result::ok);
        let body = self.key.scrub(&String::from_utf8_lossy(&body.unwrap_or_default()));
        let envelope: Value = serde_json::from_str(&body).unwrap_or_default();
        let error = &envelope["error"];
        let text = |field: &str| error[field].as_str().map(|text| one_line(text).chars().take(500).collect::<String>());

        let mut fault = Fault {
            // A refusal that is not in the provider's own form comes from a proxy or a captive portal.
            kind: match kind_of(status.as_u16()) {
                FaultKind::Refused | FaultKind::Forbidden if error.is_null() && status != 413 => FaultKind::Unclear,
                kind => kind,
            },
            code: text("code").unwrap_or_else(|| format!("http_{}", status.as_u16())),
            message: text("message").unwrap_or_else(|| format!("the provider answered {status}")),
            status: Some(status.as_u16()),
            retry_after,
            request_id: text("request_id"),
            details: error.get("details").cloned().map(Box::new),
            spends_key: false,
        };
        (self.classify)(&mut fault, error);
        fault
    }
}

/// The kind that a status alone gives. A provider's `classify` refines it by the error's code.
fn kind_of(status: u16) -> FaultKind {
    match status {
        401 => FaultKind::Unauthorized,
        402 => FaultKind::Blocked,
        403 => FaultKind::Forbidden,
        404 => FaultKind::NotFound,
        429 => FaultKind::RateLimited,
        408 => FaultKind::Unclear,
        400..=499 | 501 => FaultKind::Refused,
        _ => FaultKind::Unclear,
    }
}

fn timed_out() -> Fault {
    Fault::new(FaultKind::Unclear, "timeout", "the provider did not answer in time")
}

fn quota(headers: &HeaderMap) -> Option<Quota> {
    let number = |name: &str| headers.get(name)?.to_str().ok()?.trim().parse::<u32>().ok();
    let reset = Duration::from_secs(number("ratelimit-reset").unwrap_or(60).into());
    Some(Quota { limit: number("ratelimit-limit")?, remaining: number("ratelimit-remaining")?, reset })
}
