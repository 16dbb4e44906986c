//! The WebSocket, of which each mailbox has at most one. On connecting it announces unread mail (e2a calls this the
//! drain), and then sends live frames and pings.

use std::time::Duration;

use axum::extract::{Request, State};
use axum::response::Response;
use futures_util::{SinkExt, StreamExt};
use hyper::upgrade::OnUpgrade;
use hyper_util::rt::TokioIo;
use tokio::io;
use tokio::sync::mpsc;
use tokio::time::{Instant, sleep_until, timeout};
use tokio_tungstenite::WebSocketStream;
use tokio_tungstenite::tungstenite::Message;
use tokio_tungstenite::tungstenite::handshake::server::create_response_with_body;
use tokio_tungstenite::tungstenite::protocol::{CloseFrame, Role};

use super::error::{Error, Result};
use super::gateway::{Gateway, Index, Shared};
use super::rest::Target;

const DRAIN_LIMIT: usize = 100;
const PING_INTERVAL: Duration = Duration::from_secs(30);
const PONG_TIMEOUT: Duration = Duration::from_secs(10);
const WRITE_TIMEOUT: Duration = Duration::from_secs(5);
const GOING_AWAY: u16 = 1001;
const REPLACED: u16 = 4000;

/// A channel to the task that runs a mailbox's WebSocket, if one is connected.
#[derive(Default)]
pub struct Socket(Option<mpsc::UnboundedSender<Signal>>);

pub enum Signal {
    Frame(String),
    Close(u16),
    /// Drop the connection without a close frame.
    Cut,
    /// Keep the connection and never write to it again.
    FallSilent,
}

impl Socket {
    pub fn is_open(&self) -> bool {
        self.0.as_ref().is_some_and(|signals| !signals.is_closed())
    }

    pub fn signal(&self, signal: Signal) {
        if let Some(signals) = &self.0 {
            signals.send(signal).ok();
        }
    }

    pub fn end(&mut self, last: Signal) {
        self.signal(last);
        self.0 = None;
    }
}

impl Gateway {
    /// Sends the frame for a message. Mail that was ever held gets no frame, though it counts toward `DRAIN_LIMIT`.
    pub fn announce(&mut self, mailbox: &str, id: &str) {
        if !self.mailbox(mailbox).socket.is_open()
            || self.message(id).review.is_some()
            || self.roll_fault(|faults| faults.lost_frames)
        {
            return;
        }
        let copies = 1 + usize::from(self.roll_fault(|faults| faults.repeated_frames));
        for frame in std::iter::repeat_n(self.message(id).frame(), copies) {
            self.mailbox(mailbox).socket.signal(Signal::Frame(frame));
        }
    }
}

pub async fn connect(State(gateway): State<Shared>, target: Target, mut request: Request) -> Result<Response> {
    let upgrade = hyper::upgrade::on(&mut request);
    let response = create_response_with_body(&request, Default::default)
        .map_err(|error| Error::new(426, "upgrade_required", error.to_string()))?;
    let (sender, signals) = mpsc::unbounded_channel();
    tokio::spawn(serve_connection(upgrade, signals));

    let mut gateway = gateway.lock();
    gateway.connections += 1;
    std::mem::replace(&mut gateway.mailbox(&target.mailbox).socket, Socket(Some(sender))).end(Signal::Close(REPLACED));
    let unread: Vec<_> = gateway.positions(&target.mailbox, Index::Unread).iter().take(DRAIN_LIMIT).cloned().collect();
    for (_, id) in unread {
        gateway.announce(&target.mailbox, &id);
    }
    Ok(response)
}

/// Runs one connection. The `Option` is only for `?`: errors are not reported.
async fn serve_connection(upgrade: OnUpgrade, mut signals: mpsc::UnboundedReceiver<Signal>) -> Option<()> {
    let mut socket = WebSocketStream::from_raw_socket(TokioIo::new(upgrade.await.ok()?), Role::Server, None).await;
    let (mut deadline, mut awaits_pong) = (Instant::now() + PING_INTERVAL, false);
    let (code, reason) = loop {
        let outgoing = tokio::select! {
            biased;
            signal = signals.recv() => match signal? {
                Signal::Frame(text) => Message::text(text),
                Signal::Close(REPLACED) => break (REPLACED, "replaced"),
                Signal::Close(GOING_AWAY) => break (GOING_AWAY, "shutting_down"),
                Signal::Close(code) => break (code, ""),
                Signal::Cut => return None,
                Signal::FallSilent => return io::copy(socket.get_mut(), &mut io::sink()).await.ok().map(drop),
            },
            incoming = socket.next() => {
                if incoming?.ok()?.is_pong() && awaits_pong {
                    (deadline, awaits_pong) = (Instant::now() + PING_INTERVAL, false);
                }
                continue;
            }
            () = sleep_until(deadline) => {
                if awaits_pong {
                    break (GOING_AWAY, "ping_timeout");
                }
                (deadline, awaits_pong) = (Instant::now() + PONG_TIMEOUT, true);
                Message::Ping(Default::default())
            }
        };
        timeout(WRITE_TIMEOUT, socket.send(outgoing)).await.ok()?.ok()?;
    };
    signals.close();
    let close_handshake = async {
        socket.close(Some(CloseFrame { code: code.into(), reason: reason.into() })).await.ok()?;
        // Closing a socket with unread input would reset the connection, and the peer could miss the close frame.
        while socket.next().await?.is_ok() {}
        Some(())
    };
    timeout(WRITE_TIMEOUT, close_handshake).await.ok()?
}
