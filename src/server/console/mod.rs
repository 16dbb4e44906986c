//! The owner's web console: its routes, its static files and their security headers.

mod api;
pub mod listeners;
mod user_agent;

use std::sync::Arc;

use axum::{
    Router,
    extract::Path,
    http::{StatusCode, header::CONTENT_TYPE},
    middleware,
    response::{Html, IntoResponse, Response},
    routing::get,
};

use crate::tools::Tools;

macro_rules! embed {
    ($($name:literal),* $(,)?) => { &[$(($name, include_str!(concat!("page/", $name)))),*] };
}

const FILES: &[(&str, &str)] = embed![
    "icon.svg",
    "activity.css",
    "decision.css",
    "frame.css",
    "health.css",
    "layout.css",
    "letter.css",
    "list.css",
    "parts.css",
    "theme.css",
    "actions.js",
    "activity.js",
    "api.js",
    "browsers.js",
    "bulk.js",
    "chart.js",
    "chosen.js",
    "conditions.js",
    "decision.js",
    "dom.js",
    "editor.js",
    "failure.js",
    "files.js",
    "format.js",
    "frame.js",
    "guard.js",
    "health.js",
    "icons.js",
    "keys.js",
    "kinds.js",
    "letter.js",
    "list.js",
    "live.js",
    "mail.js",
    "main.js",
    "outgoing.js",
    "pages.js",
    "panel.js",
    "parts.js",
    "pending.js",
    "place.js",
    "provider.js",
    "reply.js",
    "route.js",
    "sidebar.js",
    "steering.js",
    "story.js",
    "thread.js",
    "unsent.js",
];

/// The content security policy. With Trusted Types, only the policy in `frame.js` can turn a string into markup.
const POLICY: &str = "default-src 'none'; script-src 'self'; style-src 'self'; img-src 'self'; connect-src 'self'; \
                      base-uri 'none'; form-action 'none'; frame-ancestors 'none'; \
                      require-trusted-types-for 'script'; trusted-types mail-frame";

pub fn routes(tools: Arc<Tools>) -> Router {
    Router::new()
        .route("/console", get(Html(include_str!("page/index.html"))))
        .route("/console/{file}", get(file))
        .nest("/console/api", api::routes(tools))
        .route_layer(middleware::map_response(add_security_headers))
}

async fn file(Path(name): Path<String>) -> Response {
    let Some((name, text)) = FILES.iter().find(|(known, _)| *known == name) else {
        return StatusCode::NOT_FOUND.into_response();
    };
    let content_type = format!("{}; charset=utf-8", mime_guess::from_path(name).first_or_text_plain());
    ([(CONTENT_TYPE, content_type)], *text).into_response()
}

async fn add_security_headers(response: Response) -> impl IntoResponse {
    let headers = [
        ("content-security-policy", POLICY),
        ("x-frame-options", "DENY"),
        ("x-content-type-options", "nosniff"),
        ("x-dns-prefetch-control", "off"),
        ("cross-origin-opener-policy", "same-origin"),
        ("cross-origin-resource-policy", "same-origin"),
        ("referrer-policy", "same-origin"),
        ("cache-control", "no-store"),
    ];
    (headers, response)
}
