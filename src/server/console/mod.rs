//! The owner's web console: its listeners, its static files and their security headers.

mod api;

use std::{
    net::{Ipv4Addr, SocketAddr},
    sync::Arc,
};

use anyhow::Result;
use axum::{
    Router,
    extract::Path,
    http::{StatusCode, header::CONTENT_TYPE},
    middleware,
    response::{Html, IntoResponse, Response},
    routing::get,
};
use tokio::{sync::mpsc, task::JoinSet};

use super::loopback;
use crate::tools::{Tools, owner::console::ListenerRequest};

macro_rules! embed {
    ($($name:literal),* $(,)?) => { &[$(($name, include_str!(concat!("page/", $name)))),*] };
}

const FILES: &[(&str, &str)] = embed![
    "icon.svg",
    "theme.css",
    "layout.css",
    "parts.css",
    "list.css",
    "letter.css",
    "health.css",
    "frame.css",
    "api.js",
    "decision.js",
    "dom.js",
    "format.js",
    "frame.js",
    "health.js",
    "icons.js",
    "keys.js",
    "letter.js",
    "live.js",
    "mail.js",
    "main.js",
    "pages.js",
    "panel.js",
    "parts.js",
    "pending.js",
    "route.js",
    "sidebar.js",
    "story.js",
    "thread.js",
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

/// Answers each request with an address that serves the console. A new port is bound only if no open listener fits.
pub async fn listen_on_request(tools: Arc<Tools>, mut requests: mpsc::Receiver<ListenerRequest>) {
    let mut listeners = Listeners { tools, addresses: Vec::new(), servers: JoinSet::new() };
    while let Some(ListenerRequest { port, answer }) = requests.recv().await {
        let _ = answer.send(listeners.find_or_bind(port.filter(|&port| port != 0)).await);
    }
}

struct Listeners {
    tools: Arc<Tools>,
    addresses: Vec<SocketAddr>,
    servers: JoinSet<()>,
}

impl Listeners {
    async fn find_or_bind(&mut self, port: Option<u16>) -> Result<SocketAddr> {
        let shared = *self.tools.http.lock();
        let has_wanted_port = |address: &&SocketAddr| port.is_none_or(|port| port == address.port());
        if let Some(&address) = shared.iter().chain(&self.addresses).find(has_wanted_port) {
            return Ok(address);
        }
        let listener = loopback::bind((Ipv4Addr::LOCALHOST, port.unwrap_or(0)).into()).await?;
        let address = listener.local_addr()?;
        tracing::info!("the console is on {address}");
        self.servers.spawn(loopback::serve(listener, routes(self.tools.clone())));
        self.addresses.push(address);
        Ok(address)
    }
}
