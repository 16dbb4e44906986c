//! The layer in front of every endpoint: it accepts connections, counts requests, limits reads and injects network
//! faults.

use std::io;

use axum::Router;
use axum::http::{HeaderMap, Method, Request, StatusCode};
use axum::response::{Html, IntoResponse, Response};
use hyper::body::Incoming;
use hyper::server::conn::http1;
use hyper::service::{Service, service_fn};
use hyper_util::rt::TokioIo;
use hyper_util::service::TowerToHyperService;
use tokio::net::TcpListener;

use super::error::{Error, REQUEST_ID, Result, request_id};
use super::gateway::{Gateway, Shared};
use super::rest;

/// Counts of the requests that reached the gateway, whatever their response was.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct RequestCounts {
    pub lists: usize,
    pub fetches: usize,
    /// Sends, replies and forwards.
    pub sends: usize,
    /// Requests of any kind that got 429.
    pub rate_limited: usize,
}

#[derive(Clone, Copy, PartialEq)]
enum Kind {
    List,
    Fetch,
    Conversations,
    Send,
    Socket,
    /// An endpoint under `/sandbox`. It plays the outside world that sends mail, so no fault applies to it.
    Control,
    Other,
}

impl Kind {
    fn of(request: &Request<Incoming>) -> Self {
        match (request.method(), &request.uri().path().split('/').skip(1).collect::<Vec<_>>()[..]) {
            (&Method::GET, ["v1", "agents", _, "messages"]) => Self::List,
            (&Method::GET, ["v1", "agents", _, "messages", _]) => Self::Fetch,
            (&Method::GET, ["v1", "agents", _, "conversations", ..]) => Self::Conversations,
            (&Method::GET, ["v1", "agents", _, "ws"]) => Self::Socket,
            (&Method::POST, ["v1", "agents", _, "messages"] | [.., "reply" | "forward"]) => Self::Send,
            (_, ["sandbox", ..]) => Self::Control,
            _ => Self::Other,
        }
    }
}

pub async fn serve(mut listener: TcpListener, gateway: Shared) {
    let router = TowerToHyperService::new(rest::router(gateway.clone()));
    loop {
        let stream = TokioIo::new(super::accept(&mut listener).await);
        let (gateway, router) = (gateway.clone(), router.clone());
        let service = service_fn(move |request| answer(gateway.clone(), router.clone(), request));
        tokio::spawn(http1::Builder::new().serve_connection(stream, service).with_upgrades());
    }
}

/// Handles one request. Returning an error drops the connection without a response.
async fn answer(
    gateway: Shared,
    router: TowerToHyperService<Router>,
    request: Request<Incoming>,
) -> io::Result<Response> {
    let kind = Kind::of(&request);
    let (offline, captive_portal, latency) = {
        let faults = &gateway.lock().faults;
        (faults.offline, faults.captive_portal, faults.latency)
    };
    match kind {
        Kind::Control => return Ok(route(router, request).await),
        _ if offline => return Err(io::ErrorKind::ConnectionAborted.into()),
        _ if captive_portal => return Ok(Html("<!doctype html><h1>Sign in to use this network</h1>").into_response()),
        Kind::Socket => return Ok(route(router, request).await),
        _ => {}
    }

    let mut budget = HeaderMap::new();
    let admission = gateway.lock().admit(kind, request.headers(), &mut budget);
    let response = match admission {
        Ok(()) => route(router, request).await,
        Err(refusal) => refusal.into_response(),
    };
    if response.status() == StatusCode::TOO_MANY_REQUESTS {
        gateway.lock().requests.rate_limited += 1;
    }
    // Decide this before the delay, so that turning a fault off cannot rescue a response that is already on its way.
    let response = gateway.lock().maybe_lose_response(kind, (budget, response).into_response());
    if !latency.is_zero() {
        tokio::time::sleep(latency).await;
    }
    response
}

/// Routes a request. Converts axum's own refusals to e2a's error format, and adds a request id to every response.
async fn route(router: TowerToHyperService<Router>, request: Request<Incoming>) -> Response {
    let Ok(response) = router.call(request).await;
    let status = response.status();
    let code = match status.as_u16() {
        _ if response.headers().contains_key(REQUEST_ID) => return response,
        ..400 => return ([(REQUEST_ID, request_id())], response).into_response(),
        404 => "not_found",
        405 => "method_not_allowed",
        413 => "payload_too_large",
        _ => "invalid_request",
    };
    Error::new(status.as_u16(), code, status.to_string()).into_response()
}

impl Gateway {
    /// Counts a request, and refuses it if a fault or the read limit says so. Puts the rate-limit headers in `budget`.
    fn admit(&mut self, kind: Kind, headers: &HeaderMap, budget: &mut HeaderMap) -> Result<()> {
        match kind {
            Kind::List => self.requests.lists += 1,
            Kind::Fetch => self.requests.fetches += 1,
            Kind::Send => self.requests.sends += 1,
            _ => {}
        }
        if self.roll_fault(|faults| faults.errors) {
            return Err(Error::internal(if self.rng.bool() { 500 } else { 503 }));
        }
        if self.roll_fault(|faults| faults.throttles) {
            return Err(Error::rate_limited(1));
        }
        if !matches!(kind, Kind::List | Kind::Fetch | Kind::Conversations) {
            return Ok(());
        }
        self.authenticate(headers)?;
        let spent = self.reads.spend();
        *budget = self.reads.headers();
        spent
    }

    fn maybe_lose_response(&mut self, kind: Kind, response: Response) -> io::Result<Response> {
        let is_lost = self.roll_fault(|faults| faults.lost_answers)
            || (kind == Kind::Send && self.roll_fault(|faults| faults.lost_send_answers));
        if !is_lost {
            Ok(response)
        } else if self.rng.bool() {
            Ok((StatusCode::BAD_GATEWAY, Html("<h1>502 Bad Gateway</h1>")).into_response())
        } else {
            Err(io::ErrorKind::ConnectionAborted.into())
        }
    }
}
