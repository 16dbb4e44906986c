//! The routes of the `--http` listener: MCP behind a token, health and metrics for monitors, and the console.

use std::sync::Arc;

use anyhow::Result;
use axum::{
    Json, Router,
    body::to_bytes,
    extract::{Query, Request, State},
    http::{StatusCode, header},
    middleware::{self, Next},
    response::{IntoResponse, Response},
    routing::get,
};
use clap::ValueEnum;
use rmcp::transport::streamable_http_server::{
    StreamableHttpServerConfig, StreamableHttpService, session::never::NeverSessionManager,
};
use serde::Deserialize;
use serde_json::json;

pub use super::loopback::{bind, serve};
use super::{
    console,
    loopback::bearer,
    mcp::{Caller, Handler, Local},
    metrics,
    socket::AGENT_LINE_BYTES,
};
use crate::{
    json::Meter,
    mail::Address,
    secrets::Secret,
    tools::{Grant, Narrowing, Tools, Toolset},
};

pub fn routes(tools: Arc<Tools>) -> Result<Router> {
    let token = Secret::kept_in(&tools.places.http_token(), "rst_")?;
    let config = StreamableHttpServerConfig::default()
        .with_legacy_session_mode(false)
        .with_json_response(true)
        .with_max_request_body_bytes(AGENT_LINE_BYTES)
        // `serve` checks Host and Origin for every route.
        .disable_allowed_hosts();
    let backend = tools.clone();
    let handler = move || Ok(Handler(Local { tools: backend.clone(), caller: Caller::new(Grant::agent()) }));
    let mcp = StreamableHttpService::new(handler, Arc::new(NeverSessionManager::default()), config);
    Ok(Router::new()
        .route_service("/mcp", mcp.clone())
        .route_service("/mcp/", mcp)
        .route_layer(middleware::from_fn(limit_body))
        .route_layer(middleware::from_fn_with_state(token, authorize))
        .route("/healthz", get("ok\n"))
        .route("/readyz", get(ready))
        .route("/metrics", get(metrics::serve))
        .with_state(tools.clone())
        .merge(console::routes(tools)))
}

/// The query of an MCP request, which narrows its grant. Unknown options are refused, or a typo would leave the grant
/// wider than intended.
#[derive(Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
struct Options {
    read_only: bool,
    mailbox: Option<Address>,
    toolsets: String,
}

async fn authorize(
    State(token): State<Secret>,
    Query(options): Query<Options>,
    mut request: Request,
    next: Next,
) -> Response {
    if !bearer(request.headers()).is_some_and(|offered| token.is(offered)) {
        let help = "send the token that `restante connect http` names, as a Bearer header\n";
        return (StatusCode::UNAUTHORIZED, [(header::WWW_AUTHENTICATE, "Bearer")], help).into_response();
    }
    let Options { read_only, mailbox, toolsets } = options;
    match toolsets.split_terminator(',').map(|name| Toolset::from_str(name, true)).collect() {
        Ok(toolsets) => {
            let grant = Grant::agent().narrowed(Narrowing { read_only, mailbox, toolsets, ..Narrowing::default() });
            request.extensions_mut().insert(Arc::new(grant));
            next.run(request).await
        }
        Err(error) => (StatusCode::BAD_REQUEST, format!("toolsets: {error}\n")).into_response(),
    }
}

async fn limit_body(request: Request, next: Next) -> Response {
    let (head, body) = request.into_parts();
    let why = match to_bytes(body, AGENT_LINE_BYTES).await {
        Ok(body) => match Meter::default().feed(&body) {
            Ok(()) => return next.run(Request::from_parts(head, body.into())).await,
            Err(refusal) => refusal.to_string(),
        },
        Err(_) => format!("it did not end within the limit of {} MiB", AGENT_LINE_BYTES >> 20),
    };
    (StatusCode::PAYLOAD_TOO_LARGE, format!("the request is refused: {why}\n")).into_response()
}

/// Serves `/readyz`. It gives only the codes of conditions, since any user of this machine can call it.
async fn ready(State(tools): State<Arc<Tools>>) -> Response {
    let codes: Vec<_> = tools.health.conditions().into_iter().map(|condition| condition.code).collect();
    let is_ready = codes.iter().all(|code| code.is_mild()) && tools.is_fresh();
    let status = if is_ready { StatusCode::OK } else { StatusCode::SERVICE_UNAVAILABLE };
    (status, Json(json!({"ready": is_ready, "conditions": codes}))).into_response()
}
