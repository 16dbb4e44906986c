//! MCP on a Unix socket, with one JSON message on each line.

use std::{
    fs::{self, Permissions},
    io,
    os::unix::fs::{FileTypeExt, PermissionsExt},
    path::{Path, PathBuf},
    pin::Pin,
    sync::{Arc, OnceLock},
    task::{self, Poll, ready},
    time::Duration,
};

use anyhow::{Context, Result, ensure};
use nix::unistd::{Group, geteuid};
use rmcp::{
    ErrorData, RoleServer, ServiceExt,
    model::{ClientJsonRpcMessage, ClientNotification, ClientRequest, JsonRpcRequest, RequestId, ServerJsonRpcMessage},
    transport::{Transport, async_rw::AsyncRwTransport},
};
use serde::{Deserialize, Serialize};
use serde_json::json;
use tokio::{
    io::{AsyncRead, AsyncWriteExt, ReadBuf},
    net::{
        UnixListener, UnixStream,
        unix::{OwnedReadHalf, OwnedWriteHalf},
    },
    sync::watch,
    task::JoinSet,
};

use super::mcp::{Caller, Handler, Local};
use crate::{
    json::{Meter, TooManyValues},
    tools::{Grant, Narrowing, ToolError, Tools, mail::waiting},
};

/// The notification with which a client narrows its grant.
pub const HELLO: &str = "restante/hello";
/// The longest request on the agent's socket. A send of 10 MiB fits, in base64.
pub const AGENT_LINE_BYTES: usize = 16 << 20;
/// The longest request on the owner's socket. The largest message that can be imported fits.
const OWNER_LINE_BYTES: usize = 64 << 20;
const MAX_CONNECTIONS: usize = 256;
/// When this many of a client's requests have no written response, no more are read. Waits do not count, since they
/// must not keep us from reading a cancellation.
const MAX_OPEN_REQUESTS: usize = 8;

#[derive(Default, Serialize, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct Hello {
    pub narrow: Narrowing,
    /// Leave out the copy of each result as text.
    pub structured_only: bool,
}

/// A listening socket, and the grant that each of its clients gets. Dropping it removes the socket file.
pub struct McpSocket {
    listener: UnixListener,
    path: PathBuf,
    grant: Grant,
    /// Whether the socket is shared with a group. Its file permissions then decide who may connect, not the peer's uid.
    is_shared: bool,
}

impl McpSocket {
    pub fn bind(path: &Path, grant: Grant, group: Option<&str>) -> Result<McpSocket> {
        let bind = || -> Result<UnixListener> {
            if let Ok(stale) = fs::symlink_metadata(path) {
                ensure!(stale.file_type().is_socket(), "something else is there");
                ensure!(std::os::unix::net::UnixStream::connect(path).is_err(), "another program is listening there");
                fs::remove_file(path)?;
            }
            let listener = UnixListener::bind(path).map_err(|error| match error.kind() {
                io::ErrorKind::InvalidInput => {
                    anyhow::anyhow!("the path is too long for a socket; use a shorter RESTANTE_HOME")
                }
                _ => error.into(),
            })?;
            if let Some(name) = group {
                let group = Group::from_name(name)?.with_context(|| format!("there is no group {name:?}"))?;
                std::os::unix::fs::chown(path, None, Some(group.gid.as_raw()))?;
            }
            fs::set_permissions(path, Permissions::from_mode(if group.is_some() { 0o660 } else { 0o600 }))?;
            Ok(listener)
        };
        let listener = bind().with_context(|| format!("cannot listen on {}", path.display()))?;
        Ok(McpSocket { listener, path: path.to_owned(), grant, is_shared: group.is_some() })
    }

    /// Accepts and serves connections until the future is dropped.
    pub async fn serve(self, tools: Arc<Tools>) {
        let mut connections = JoinSet::new();
        loop {
            let stream = tokio::select! {
                Some(_) = connections.join_next() => continue,
                accepted = self.listener.accept() => accepted,
            };
            match stream {
                Ok((stream, _)) if !self.may_connect(&stream) => {}
                Ok((stream, _)) if connections.len() >= MAX_CONNECTIONS => {
                    tokio::spawn(refuse_as_full(stream));
                }
                Ok((stream, _)) => {
                    connections.spawn(serve_connection(stream, tools.clone(), self.grant.clone()));
                }
                Err(error) => {
                    tracing::warn!("cannot accept a connection: {error}");
                    tokio::time::sleep(Duration::from_secs(1)).await;
                }
            }
        }
    }

    fn may_connect(&self, stream: &UnixStream) -> bool {
        self.is_shared || stream.peer_cred().is_ok_and(|peer| peer.uid() == geteuid().as_raw() || peer.uid() == 0)
    }
}

impl Drop for McpSocket {
    fn drop(&mut self) {
        let _ = fs::remove_file(&self.path);
    }
}

async fn refuse_as_full(mut stream: UnixStream) {
    let error = ToolError::new("too_many_connections", format!("the socket has {MAX_CONNECTIONS} connections already"));
    let error = json!({"code": -32000, "message": error.message, "data": error.clone().retryable()});
    let _ = stream.write_all(format!("{}\n", json!({"jsonrpc": "2.0", "id": null, "error": error})).as_bytes()).await;
}

async fn serve_connection(stream: UnixStream, tools: Arc<Tools>, grant: Grant) {
    let limit = if grant.owner { OWNER_LINE_BYTES } else { AGENT_LINE_BYTES };
    let (caller, (read, write)) = (Caller::new(grant), stream.into_split());
    let _cancel_on_exit = caller.disconnected.clone().drop_guard();
    let refusal = Arc::default();
    let read = Metered { stream: read, line: Meter::default(), refusal: Arc::clone(&refusal) };
    let lines = AsyncRwTransport::new_server(read, write).with_max_line_length(limit);
    let transport = Connection { lines, caller: caller.clone(), load: Arc::default(), refusal };
    let stop = tokio_util::sync::CancellationToken::new();
    let _stop = stop.clone().drop_guard();
    if let Ok(running) = Handler(Local { tools, caller }).serve_with_ct(transport, stop).await {
        let _ = running.waiting().await;
    }
}

/// A reader that fails as soon as a line holds too many JSON values, before that line is parsed.
struct Metered {
    stream: OwnedReadHalf,
    line: Meter,
    refusal: Arc<OnceLock<TooManyValues>>,
}

impl AsyncRead for Metered {
    fn poll_read(mut self: Pin<&mut Self>, cx: &mut task::Context, buffer: &mut ReadBuf) -> Poll<io::Result<()>> {
        let start = buffer.filled().len();
        ready!(Pin::new(&mut self.stream).poll_read(cx, buffer))?;
        for piece in buffer.filled()[start..].split_inclusive(|&byte| byte == b'\n') {
            if let Err(refusal) = self.line.feed(piece) {
                let _ = self.refusal.set(refusal);
                return Poll::Ready(Err(io::ErrorKind::InvalidData.into()));
            }
            if piece.ends_with(b"\n") {
                self.line = Meter::default();
            }
        }
        Poll::Ready(Ok(()))
    }
}

/// Wraps rmcp's line transport to add back-pressure, immediate notice of a disconnect, and the `HELLO` notification.
struct Connection {
    lines: AsyncRwTransport<RoleServer, Metered, OwnedWriteHalf>,
    caller: Arc<Caller>,
    load: Arc<watch::Sender<Load>>,
    refusal: Arc<OnceLock<TooManyValues>>,
}

#[derive(Default)]
struct Load {
    running: Vec<RequestId>,
    unsent: usize,
    /// A write has failed, so the rest of the client's requests are dropped.
    is_broken: bool,
}

impl Load {
    fn note_received(&mut self, message: &ClientJsonRpcMessage) {
        match message {
            ClientJsonRpcMessage::Request(JsonRpcRequest { id, request, .. }) => {
                let is_wait =
                    matches!(request, ClientRequest::CallToolRequest(call) if call.params.name == waiting::NAME);
                self.running.extend((!is_wait).then(|| id.clone()));
            }
            // A cancelled request may get no response.
            ClientJsonRpcMessage::Notification(notice) => {
                if let ClientNotification::CancelledNotification(cancelled) = &notice.notification {
                    self.end(cancelled.params.request_id.as_ref());
                }
            }
            _ => {}
        }
    }

    fn end(&mut self, request: Option<&RequestId>) {
        self.running.retain(|id| Some(id) != request);
    }
}

impl Transport<RoleServer> for Connection {
    type Error = io::Error;

    fn send(&mut self, message: ServerJsonRpcMessage) -> impl Future<Output = io::Result<()>> + Send + 'static {
        self.load.send_modify(|load| {
            load.unsent += 1;
            load.end(match &message {
                ServerJsonRpcMessage::Response(response) => Some(&response.id),
                ServerJsonRpcMessage::Error(error) => error.id.as_ref(),
                _ => None,
            });
        });
        let (sending, load) = (self.lines.send(message), self.load.clone());
        async move {
            let sent = sending.await;
            load.send_modify(|load| (load.unsent, load.is_broken) = (load.unsent - 1, load.is_broken || sent.is_err()));
            sent
        }
    }

    async fn receive(&mut self) -> Option<ClientJsonRpcMessage> {
        loop {
            let has_room = |load: &Load| load.is_broken || load.running.len() + load.unsent < MAX_OPEN_REQUESTS;
            let is_broken = self.load.subscribe().wait_for(has_room).await.is_ok_and(|load| load.is_broken);
            let Some(message) = (if is_broken { None } else { self.lines.receive().await }) else {
                self.caller.disconnected.cancel();
                if let Some(refusal) = self.refusal.get() {
                    let error = ErrorData::invalid_request(format!("the request is refused: {refusal}"), None);
                    let _ = self.lines.send(ServerJsonRpcMessage::error(error, None)).await;
                }
                return None;
            };
            self.load.send_modify(|load| load.note_received(&message));
            let hello = match &message {
                ClientJsonRpcMessage::Notification(notice) => match &notice.notification {
                    ClientNotification::CustomNotification(custom) if custom.method == HELLO => custom.params.clone(),
                    _ => return Some(message),
                },
                _ => return Some(message),
            };
            // An invalid hello closes the connection, so that a client that meant to narrow its grant cannot keep the
            // wide one.
            let hello: Hello = serde_json::from_value(hello?).ok()?;
            let mut grant = self.caller.grant.lock();
            *grant = Arc::new(grant.narrowed(hello.narrow));
            *self.caller.wants_text.lock() = !hello.structured_only;
        }
    }

    async fn close(&mut self) -> io::Result<()> {
        self.lines.close().await
    }
}
