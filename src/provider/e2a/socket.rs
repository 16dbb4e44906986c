//! The WebSocket. The handshake goes through the REST client, so both use the same proxy and root certificates.

use std::time::Duration;

use futures_util::{SinkExt, StreamExt, stream};
use reqwest::{Method, StatusCode, Upgraded, header};
use tokio::time::timeout;
use tokio_tungstenite::{
    WebSocketStream,
    tungstenite::{
        Message,
        handshake::{client::generate_key, derive_accept_key},
        protocol::{Role, WebSocketConfig},
    },
};

use super::wire;
use crate::{
    mail::{Address, Summary},
    net,
    provider::{Closed, Fault, Hint, Hints, rest::Rest},
};

/// A dead link goes unnoticed for at most this long plus `PONG_WITHIN`.
const PING_AFTER: Duration = Duration::from_secs(20);
/// The server reads nothing while it announces queued mail after a connect, which may take 10 s.
const PONG_WITHIN: Duration = Duration::from_secs(15);
const MAX_FRAME_BYTES: usize = 1 << 20;

type Socket = WebSocketStream<Upgraded>;

pub async fn connect(rest: &Rest, mailbox: &Address) -> Result<Hints, Fault> {
    let key = generate_key();
    let request = rest
        .request(Method::GET, &["agents", mailbox.as_str(), "ws"])
        .header(header::CONNECTION, "Upgrade")
        .header(header::UPGRADE, "websocket")
        .header(header::SEC_WEBSOCKET_VERSION, "13")
        .header(header::SEC_WEBSOCKET_KEY, &key);
    let response = rest.respond(request).await?;
    if response.status() != StatusCode::SWITCHING_PROTOCOLS {
        return Err(rest.fault(response).await);
    }
    if response.headers().get(header::SEC_WEBSOCKET_ACCEPT).is_none_or(|a| *a != derive_accept_key(key.as_bytes())) {
        return Err(Fault::malformed("the WebSocket handshake has the wrong accept key"));
    }
    let upgraded = response.upgrade().await.map_err(|error| Fault::malformed(net::cause(&error)))?;
    let config = WebSocketConfig::default()
        .read_buffer_size(4 << 10)
        .max_frame_size(Some(MAX_FRAME_BYTES))
        .max_message_size(Some(MAX_FRAME_BYTES));
    let socket = Socket::from_raw_socket(upgraded, Role::Client, Some(config)).await;
    Ok(stream::unfold(socket, async |mut socket| Some((next_mail(&mut socket).await, socket))).boxed())
}

async fn next_mail(socket: &mut Socket) -> Result<Hint, Closed> {
    loop {
        match next_message(socket).await? {
            Message::Text(text) => match announced(&text) {
                Ok(Some(summary)) => return Ok(Hint::Arrived(Box::new(summary))),
                Ok(None) => {}
                Err(error) => {
                    tracing::warn!(kind = ?error.classify(), "skipped a malformed frame; polling finds its mail");
                }
            },
            Message::Close(frame) => {
                return Err(match frame.map_or(1005, |frame| frame.code.into()) {
                    4000 => Closed::Replaced,
                    code @ (1000 | 1008 | 4001..=4999) => Closed::Dismissed(code),
                    code => Closed::Lost(format!("closed with code {code}")),
                });
            }
            _ => {}
        }
    }
}

async fn next_message(socket: &mut Socket) -> Result<Message, Closed> {
    let received = match timeout(PING_AFTER, socket.next()).await {
        Ok(received) => received,
        Err(_) => {
            let ping = async {
                match socket.send(Message::Ping(Default::default())).await {
                    Ok(()) => socket.next().await,
                    Err(error) => Some(Err(error)),
                }
            };
            timeout(PONG_WITHIN, ping).await.map_err(|_| Closed::Lost("no answer to a ping".into()))?
        }
    };
    received.ok_or_else(|| Closed::Lost("the connection ended".into()))?.map_err(|e| Closed::Lost(e.to_string()))
}

fn announced(text: &str) -> serde_json::Result<Option<Summary>> {
    let frame: wire::Frame = serde_json::from_str(text)?;
    if frame.r#type != "email.received" {
        return Ok(None);
    }
    Ok(Some(serde_json::from_str::<wire::Message>(frame.data.map_or("null", |data| data.get()))?.summary()))
}
