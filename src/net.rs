//! TLS, HTTP clients, and the limits on what they read.

use std::{error::Error, sync::Arc, time::Duration};

use anyhow::Context;
use reqwest::{Client, Response, header::RETRY_AFTER, redirect};
use rustls::{
    ClientConfig, RootCertStore,
    crypto::{CryptoProvider, ring},
};
use rustls_platform_verifier::BuilderVerifierExt;
use url::{Host, Url};

use crate::time::{HOUR, Time};

pub const CONNECT_TIMEOUT: Duration = Duration::from_secs(10);

#[derive(Clone, Copy, PartialEq)]
pub enum Proxy {
    FromEnvironment,
    Never,
}

pub fn crypto() -> Arc<CryptoProvider> {
    #[expect(deprecated, reason = "ring has no post-quantum key exchange, but it is small and cross-builds simply")]
    ring::default_provider().into()
}

/// Builds a client for `url`. It follows no redirects, because a redirect could send a key or a message to another
/// server.
pub fn client(url: &Url, proxy: Proxy) -> anyhow::Result<Client> {
    let tls = ClientConfig::builder_with_provider(crypto()).with_safe_default_protocol_versions()?;
    // Plain HTTP must work on a board that has no root certificates.
    let tls = match url.scheme() {
        "https" => tls.with_platform_verifier().context("cannot load this machine's root certificates")?,
        _ => tls.with_root_certificates(RootCertStore::empty()),
    };
    let builder = Client::builder()
        .tls_backend_preconfigured(tls.with_no_client_auth())
        .user_agent(concat!("restante/", env!("CARGO_PKG_VERSION")))
        .redirect(redirect::Policy::none())
        .connect_timeout(CONNECT_TIMEOUT);
    let direct = proxy == Proxy::Never || is_loopback(url);
    Ok(if direct { builder.no_proxy() } else { builder }.build()?)
}

pub fn is_loopback(url: &Url) -> bool {
    url.host().is_some_and(|host| is_loopback_host(&host))
}

pub fn is_loopback_host(host: &Host<impl AsRef<str>>) -> bool {
    match host {
        Host::Domain(name) => name.as_ref() == "localhost",
        Host::Ipv4(ip) => ip.is_loopback(),
        Host::Ipv6(ip) => ip.is_loopback(),
    }
}

#[derive(Debug, thiserror::Error)]
pub enum ReadError {
    #[error("the response is larger than the limit of {} MiB", .0 >> 20)]
    TooLarge(usize),
    #[error("the response broke off: {0}")]
    Broken(String),
}

/// Appends the response's next chunk to `body`. Returns false at the end, and fails if `body` would exceed `limit`.
pub async fn read_more(response: &mut Response, body: &mut Vec<u8>, limit: usize) -> Result<bool, ReadError> {
    if body.is_empty() && response.content_length() > Some(limit as u64) {
        return Err(ReadError::TooLarge(limit));
    }
    let chunk = response.chunk().await.map_err(|error| ReadError::Broken(cause(&error)))?;
    let Some(chunk) = chunk else { return Ok(false) };
    if body.len() + chunk.len() > limit {
        return Err(ReadError::TooLarge(limit));
    }
    body.extend_from_slice(&chunk);
    Ok(true)
}

pub async fn read_body(mut response: Response, limit: usize) -> Result<Vec<u8>, ReadError> {
    let mut body = Vec::new();
    while read_more(&mut response, &mut body, limit).await? {}
    Ok(body)
}

/// Parses `Retry-After`, given in seconds or as a date, as a `bounded_wait`.
pub fn retry_after(response: &Response) -> Option<Duration> {
    let value = response.headers().get(RETRY_AFTER)?.to_str().ok()?.trim();
    let wait = match value.parse() {
        Ok(seconds) => Duration::from_secs(seconds),
        Err(_) => Time::from(jiff::fmt::rfc2822::parse(value).ok()?.timestamp()).since(Time::now())?,
    };
    Some(bounded_wait(wait))
}

/// Limits a wait that a server asks for to at least a second, which rules out a busy loop, and at most an hour.
pub fn bounded_wait(wait: Duration) -> Duration {
    wait.clamp(Duration::from_secs(1), HOUR)
}

/// Describes the innermost cause of `error`. The outer errors say less, and quote the URL, which may hold a secret.
pub fn cause(error: &reqwest::Error) -> String {
    let outer: &(dyn Error + 'static) = error;
    match std::iter::successors(outer.source(), |&error| error.source()).last() {
        _ if error.is_timeout() => "timed out".to_owned(),
        Some(innermost) => innermost.to_string(),
        None => "the request failed".to_owned(),
    }
}
