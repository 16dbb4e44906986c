//! HTTP on a loopback address, for any set of routes. Requests that come from another web site are refused.

use std::{net::SocketAddr, time::Duration};

use anyhow::{Context, Result};
use axum::{
    Router,
    extract::{Request, State},
    http::{HeaderMap, StatusCode, header},
    middleware::{self, Next},
    response::{IntoResponse, Response},
};
use hyper_util::{
    rt::{TokioIo, TokioTimer},
    service::TowerToHyperService,
};
use tokio::{net::TcpListener, task::JoinSet};
use url::Url;

use crate::{
    config::{Live, ProxyHost},
    net,
};

const MAX_CONNECTIONS: usize = 256;
const HEADER_DEADLINE: Duration = Duration::from_secs(30);

pub async fn bind(address: SocketAddr) -> Result<TcpListener> {
    TcpListener::bind(address).await.with_context(|| format!("cannot listen on {address}"))
}

/// Serves `routes` until the future is dropped. Every request's Host and Origin are checked first.
pub async fn serve(listener: TcpListener, routes: Router, config: Live) {
    let service = TowerToHyperService::new(routes.layer(middleware::from_fn_with_state(config, refuse_other_sites)));
    let mut connections = JoinSet::new();
    loop {
        let accepted = tokio::select! {
            Some(_) = connections.join_next() => continue,
            accepted = listener.accept() => accepted,
        };
        match accepted {
            Ok(_) if connections.len() >= MAX_CONNECTIONS => {}
            Ok((stream, _)) => {
                let _ = stream.set_nodelay(true);
                let mut http = hyper::server::conn::http1::Builder::new();
                http.timer(TokioTimer::new()).header_read_timeout(HEADER_DEADLINE);
                connections.spawn(http.serve_connection(TokioIo::new(stream), service.clone()));
            }
            Err(_) => tokio::time::sleep(Duration::from_secs(1)).await,
        }
    }
}

pub fn header(headers: &HeaderMap, name: header::HeaderName) -> Option<&str> {
    headers.get(name).map(|value| value.to_str().unwrap_or_default())
}

pub fn bearer(headers: &HeaderMap) -> Option<&str> {
    let (scheme, token) = header(headers, header::AUTHORIZATION)?.split_once(' ')?;
    scheme.eq_ignore_ascii_case("bearer").then(|| token.trim())
}

async fn refuse_other_sites(State(config): State<Live>, request: Request, next: Next) -> Response {
    let config = config.borrow().clone();
    // A proxy's host names are accepted for the console only, not for MCP or the metrics.
    let is_for_console = matches!(request.uri().path().split('/').nth(1), Some("" | "console"));
    let proxies = if is_for_console { config.console.hosts.as_slice() } else { &[] };
    match check_site(request.headers(), proxies) {
        Ok(()) => next.run(request).await,
        Err(refusal) => (StatusCode::FORBIDDEN, refusal).into_response(),
    }
}

/// The Host check stops DNS rebinding. The Origin check stops pages of other sites, including local ones. Host may have
/// any port, because `ssh -L` and proxies change the port. A proxy may pass its own name or a loopback address.
fn check_site(headers: &HeaderMap, proxies: &[ProxyHost]) -> Result<(), &'static str> {
    let host = header(headers, header::HOST).unwrap_or_default();
    let plain_origin = format!("http://{host}");
    let url = Url::parse(&plain_origin).ok().filter(|_| !host.contains(['@', '/']));
    let is_loopback = url.as_ref().is_some_and(net::is_loopback);
    let name = url.as_ref().and_then(Url::host_str);
    if !is_loopback && !proxies.iter().any(|proxy| Some(proxy.name()) == name) {
        return Err("the Host header does not name this machine; for the console, list it in `[console] hosts`\n");
    }
    match header(headers, header::ORIGIN) {
        None => Ok(()),
        Some(origin) if is_loopback && origin == plain_origin => Ok(()),
        Some(origin) if proxies.iter().any(|proxy| proxy.origin() == origin) => Ok(()),
        Some(_) => Err("requests from other sites are refused\n"),
    }
}
