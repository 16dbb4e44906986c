//! An MCP client of the daemon's socket. Each call uses a connection of its own, so dropping the call cancels it.

use std::{io, path::PathBuf, time::Duration};

use parking_lot::Mutex;
use serde::Deserialize;
use serde_json::{Value, json};
use tokio::{
    io::{AsyncBufReadExt, AsyncWriteExt, BufReader},
    net::UnixStream,
};

use crate::{
    config::Places,
    server::socket::{HELLO, Hello},
    tools::{Narrowing, ToolError},
};

pub const DAEMON_DOWN: &str = "daemon_unavailable";
pub const DAEMON_INTERRUPTED: &str = "daemon_interrupted";
/// The remedy for a daemon that runs and does not work.
pub const RESTART: &str = "Restart it; `restante service logs` may say what happened.";
const PROTOCOL: &str = "2026-07-28";
const IDLE_CONNECTIONS: usize = 4;
/// A call may take long for good reasons, so it has no deadline. While it runs, the daemon is pinged this often.
const PING_EVERY: Duration = Duration::from_secs(5);
/// A daemon that takes longer than this to answer a ping is frozen.
const PING_DEADLINE: Duration = Duration::from_secs(15);
const PING: &[u8] = b"{\"jsonrpc\":\"2.0\",\"id\":1,\"method\":\"ping\"}\n";

type Connection = BufReader<UnixStream>;

pub struct Client {
    socket: PathBuf,
    hello: String,
    idle: Mutex<Vec<Connection>>,
}

#[derive(Deserialize)]
struct Response {
    result: Option<Value>,
    error: Option<ProtocolError>,
}

#[derive(Deserialize)]
struct ProtocolError {
    message: String,
    #[serde(default)]
    data: Value,
}

impl Client {
    pub fn new(socket: PathBuf, narrow: Narrowing) -> Client {
        let hello = json!({"jsonrpc": "2.0", "method": HELLO, "params": Hello { narrow, structured_only: true }});
        Client { socket, hello: format!("{hello}\n"), idle: Mutex::default() }
    }

    pub fn owner(places: &Places) -> Client {
        Client::new(places.control_socket(), Narrowing::default())
    }

    /// Whether a daemon accepts connections on the socket.
    pub async fn is_daemon_up(&self) -> bool {
        UnixStream::connect(&self.socket).await.is_ok()
    }

    pub async fn call(&self, tool: &str, arguments: Value) -> Result<Value, ToolError> {
        let mut params = json!({"name": tool});
        params["arguments"] = arguments;
        let mut result = self.request("tools/call", params).await?;
        let content = result["structuredContent"].take();
        match result["isError"] == true {
            // This client cancels by disconnecting, so a `cancelled` result means that the daemon is stopping.
            true if content["code"] == "cancelled" => Err(interrupted()),
            true => Err(serde_json::from_value(content).map_err(unreadable_response)?),
            false => Ok(content),
        }
    }

    pub async fn tools(&self) -> Result<Vec<rmcp::model::Tool>, ToolError> {
        serde_json::from_value(self.request("tools/list", json!({})).await?["tools"].take())
            .map_err(unreadable_response)
    }

    async fn request(&self, method: &str, params: Value) -> Result<Value, ToolError> {
        tokio::select! {
            biased;
            result = self.exchange(method, params) => result,
            () = self.until_frozen() => Err(frozen()),
        }
    }

    /// Returns once the daemon leaves a ping unanswered. A daemon that has stopped is noticed by the call itself.
    async fn until_frozen(&self) {
        let ping = async || {
            let mut connection = BufReader::new(UnixStream::connect(&self.socket).await?);
            connection.write_all(PING).await?;
            connection.read_until(b'\n', &mut Vec::new()).await
        };
        loop {
            tokio::time::sleep(PING_EVERY).await;
            if tokio::time::timeout(PING_DEADLINE, ping()).await.is_err() {
                return;
            }
        }
    }

    async fn exchange(&self, method: &str, mut params: Value) -> Result<Value, ToolError> {
        // This version of MCP needs no handshake, which saves every command a round trip.
        params["_meta"] = json!({
            "io.modelcontextprotocol/protocolVersion": PROTOCOL,
            "io.modelcontextprotocol/clientCapabilities": {},
            "io.modelcontextprotocol/clientInfo": {"name": "restante", "version": env!("CARGO_PKG_VERSION")},
        });
        let mut request = json!({"jsonrpc": "2.0", "id": 1, "method": method});
        request["params"] = params;
        let mut line = serde_json::to_vec(&request).map_err(unreadable_response)?;
        drop(request);
        line.push(b'\n');

        let mut connection = self.send(&line).await?;
        line.clear();
        if connection.read_until(b'\n', &mut line).await.is_err() || !line.ends_with(b"\n") {
            return Err(interrupted());
        }
        match serde_json::from_slice(&line).map_err(unreadable_response)? {
            Response { error: Some(error), .. } => {
                Err(serde_json::from_value(error.data).unwrap_or_else(|_| ToolError::invalid(error.message)))
            }
            Response { result, .. } => {
                let mut idle = self.idle.lock();
                if idle.len() < IDLE_CONNECTIONS {
                    idle.push(connection);
                }
                Ok(result.unwrap_or_default())
            }
        }
    }

    async fn send(&self, line: &[u8]) -> Result<Connection, ToolError> {
        // A write on an idle connection fails at once if its daemon has stopped, so a retry cannot repeat a call.
        while let Some(mut connection) = self.take_idle() {
            if connection.write_all(line).await.is_ok() {
                return Ok(connection);
            }
        }
        let stream = UnixStream::connect(&self.socket).await.map_err(|error| self.unreachable_error(&error))?;
        let mut connection = BufReader::with_capacity(64 << 10, stream);
        // Write errors are ignored: a daemon that refuses the connection sends the reason, which the caller reads next.
        if connection.write_all(self.hello.as_bytes()).await.is_ok() {
            let _ = connection.write_all(line).await;
        }
        Ok(connection)
    }

    fn take_idle(&self) -> Option<Connection> {
        self.idle.lock().pop()
    }

    fn unreachable_error(&self, error: &io::Error) -> ToolError {
        let socket = self.socket.display();
        let message = match error.kind() {
            io::ErrorKind::NotFound | io::ErrorKind::ConnectionRefused => {
                format!("the daemon is not running (no answer at {socket})")
            }
            _ => format!("cannot reach the daemon at {socket}: {error}"),
        };
        let remedy = "Start it with `restante run`, or as a service with `restante service install`.";
        ToolError::new(DAEMON_DOWN, message).retryable().remedy(remedy)
    }
}

fn interrupted() -> ToolError {
    let error = ToolError::new(DAEMON_INTERRUPTED, "the daemon stopped during the call, which may have taken effect");
    error.retryable().remedy("Repeat it; for a send, with the same `idempotency_key`.")
}

fn frozen() -> ToolError {
    let message = "the daemon does not answer, and the call may still take effect";
    ToolError::new(DAEMON_INTERRUPTED, message).retryable().remedy(RESTART)
}

fn unreadable_response(error: serde_json::Error) -> ToolError {
    ToolError::new("internal_error", format!("the daemon's answer cannot be read: {error}"))
}
