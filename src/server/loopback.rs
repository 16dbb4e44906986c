//! HTTP on a loopback address, for any set of routes. Requests that come from another web site are refused.

use std::{net::SocketAddr, time::Duration};

use anyhow::{Context, Result};
use axum::{
    Router,
    extract::Request,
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

use crate::net;

const MAX_CONNECTIONS: usize = 256;
const HEADER_DEADLINE: Duration = Duration::from_secs(30);

pub async fn bind(address: SocketAddr) -> Result<TcpListener> {
    TcpListener::bind(address).await.with_context(|| format!("cannot listen on {address}"))
}

/// Serves `routes` until the future is dropped. Every request's Host and Origin are checked first.
pub async fn serve(listener: TcpListener, routes: Router) {
    let service = TowerToHyperService::new(routes.layer(middleware::from_fn(refuse_other_sites)));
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

fn header(headers: &HeaderMap, name: header::HeaderName) -> Option<&str> {
    headers.get(name).map(|value| value.to_str().unwrap_or_default())
}

pub fn bearer(headers: &HeaderMap) -> Option<&str> {
    let (scheme, token) = header(headers, header::AUTHORIZATION)?.split_once(' ')?;
    scheme.eq_ignore_ascii_case("bearer").then(|| token.trim())
}

/// The Host check stops DNS rebinding. The Origin check stops pages of other sites, including local ones. Host may have
/// any port, because `ssh -L` changes the port.
async fn refuse_other_sites(request: Request, next: Next) -> Response {
    let host = header(request.headers(), header::HOST).unwrap_or_default();
    let own_origin = format!("http://{host}");
    if host.contains(['@', '/']) || !Url::parse(&own_origin).is_ok_and(|url| net::is_loopback(&url)) {
        return (StatusCode::FORBIDDEN, "the Host header does not name this machine\n").into_response();
    }
    if header(request.headers(), header::ORIGIN).is_some_and(|origin| origin != own_origin) {
        return (StatusCode::FORBIDDEN, "requests from other sites are refused\n").into_response();
    }
    next.run(request).await
}
