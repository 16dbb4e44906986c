//! The HTTP API of the console's page. The session token comes in a Bearer header and not in a cookie, because a
//! browser sends cookies to every port of a host.

use std::{convert::Infallible, path::PathBuf, sync::Arc, time::Duration};

use anyhow::Context;
use axum::{
    Json, Router,
    body::Body,
    extract::{FromRequestParts, State, rejection::JsonRejection},
    http::{HeaderMap, StatusCode, header::USER_AGENT, request::Parts},
    response::{IntoResponse, Response},
    routing::{get, post},
};
use futures_util::{StreamExt, stream};
use serde::Deserialize;
use serde_json::{Value, json};
use tokio_util::sync::CancellationToken;

use super::user_agent;
use crate::{
    server::loopback::{bearer, header},
    store::Topic,
    time::Time,
    tools::{Arguments, Narrowing, ToolError, Tools, owner::console::sessions::Session},
};

/// Changes within this time are reported as one.
const COALESCE: Duration = Duration::from_millis(250);
/// The longest silence on `/changes`. The page takes a much longer one to mean that the daemon is frozen.
const HEARTBEAT: Duration = Duration::from_secs(3);
const SIGNED_OUT: &str = "signed_out";

pub fn routes(tools: Arc<Tools>) -> Router {
    Router::new()
        .route("/session", post(sign_in).delete(sign_out))
        .route("/call", post(call))
        .route("/attachment", post(attachment))
        .route("/changes", get(changes))
        .with_state(tools)
}

impl IntoResponse for ToolError {
    fn into_response(self) -> Response {
        let status = if self.code == SIGNED_OUT { StatusCode::UNAUTHORIZED } else { StatusCode::UNPROCESSABLE_ENTITY };
        (status, Json(self)).into_response()
    }
}

fn signed_out(why: &str) -> ToolError {
    ToolError::new(SIGNED_OUT, why).remedy("Run `restante console` for a new link.")
}

impl FromRequestParts<Arc<Tools>> for Session {
    type Rejection = ToolError;

    async fn from_request_parts(request: &mut Parts, tools: &Arc<Tools>) -> Result<Session, ToolError> {
        let token = bearer(&request.headers).unwrap_or_default();
        tools.console.sessions.enter(token).await.ok_or_else(|| signed_out("this browser has been signed out"))
    }
}

async fn sign_in(State(tools): State<Arc<Tools>>, headers: HeaderMap) -> Result<Json<Value>, ToolError> {
    let access = bearer(&headers).and_then(|key| tools.console.links.redeem(key, Time::now()));
    let access = access.ok_or_else(|| signed_out("this link has been used, or has expired"))?;
    let name = user_agent::describe(header(&headers, USER_AGENT).unwrap_or_default());
    let (token, id) = tools.console.sessions.start(name, access).await;
    Ok(Json(json!({"session": token.expose(), "id": id})))
}

async fn sign_out(State(tools): State<Arc<Tools>>, session: Session) -> Result<StatusCode, ToolError> {
    tools.console.sessions.revoke(&session.browser.id).await?;
    Ok(StatusCode::NO_CONTENT)
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct Invocation {
    tool: String,
    #[serde(default)]
    arguments: Arguments,
    /// The account that a provider's administration tool applies to, if there are several.
    account: Option<String>,
}

async fn call(
    State(tools): State<Arc<Tools>>,
    session: Session,
    body: Result<Json<Invocation>, JsonRejection>,
) -> Result<Json<Value>, ToolError> {
    let Json(Invocation { tool, arguments, account }) = body.map_err(ToolError::invalid)?;
    let grant = Arc::new(session.grant().narrowed(Narrowing { account, ..Narrowing::default() }));
    // The token is never cancelled: if the browser disconnects, this future is dropped, and the call with it.
    tools.call(grant, &tool, arguments, CancellationToken::new()).await.map(Json)
}

/// Returns the bytes of the file that `get_attachment` saves, since the browser may be on another machine.
async fn attachment(
    State(tools): State<Arc<Tools>>,
    session: Session,
    body: Result<Json<Arguments>, JsonRejection>,
) -> Result<Vec<u8>, ToolError> {
    let Json(mut arguments) = body.map_err(ToolError::invalid)?;
    arguments.remove("inline");
    arguments.insert("file_only".into(), true.into());
    let mut saved = tools.call(session.grant().into(), "get_attachment", arguments, CancellationToken::new()).await?;
    let path: PathBuf = serde_json::from_value(saved["path"].take()).context("the attachment was not saved")?;
    let read = tokio::task::spawn_blocking(|| std::fs::read(path)).await.context("the daemon is stopping")?;
    Ok(read.context("cannot read the saved attachment")?)
}

/// Streams one line immediately, another whenever the page should refresh, and "alive" while nothing changes. The
/// stream ends when the session does.
async fn changes(State(tools): State<Arc<Tools>>, session: Session) -> impl IntoResponse {
    let mut config = tools.config.clone();
    config.mark_unchanged();
    let sessions = tools.console.sessions.clone();
    let sources = (tools.store.watch(Topic::Anything), tools.health.changes(), config, sessions.changes());
    let changes = stream::unfold(sources, |(mut store, mut health, mut config, mut sessions)| async move {
        let line = tokio::select! {
            Ok(()) = store.changed() => "mail\n",
            Ok(()) = health.changed() => "health\n",
            Ok(()) = config.changed() => "config\n",
            Ok(()) = sessions.changed() => "sessions\n",
            () = tokio::time::sleep(HEARTBEAT) => return Some(("alive\n", (store, health, config, sessions))),
        };
        tokio::time::sleep(COALESCE).await;
        store.mark_unchanged();
        health.mark_unchanged();
        config.mark_unchanged();
        Some((line, (store, health, config, sessions)))
    });
    let is_signed_in = move || sessions.all().iter().any(|other| other.browser.id == session.browser.id);
    let lines = stream::iter(["open\n"])
        .chain(changes)
        .take_while(move |_| std::future::ready(is_signed_in()))
        .map(Ok::<_, Infallible>);
    // Without the second header, nginx would hold the lines back.
    ([("content-type", "text/plain"), ("x-accel-buffering", "no")], Body::from_stream(lines))
}
