//! A connection to a mail server that carries lines of text, with or without TLS. IMAP and SMTP share it.

use std::{fmt::Display, time::Duration};

use futures_util::FutureExt;
use tokio::{
    io::{AsyncBufReadExt, AsyncRead, AsyncWrite, AsyncWriteExt, BufReader},
    net::TcpStream,
    time::timeout,
};

use super::tls;
use crate::{
    config::{Fingerprint, Server},
    net,
    provider::{Fault, FaultKind},
};

const BUFFER_BYTES: usize = 64 << 10;
/// How long a server may be silent, unless `Wire::patience` is changed.
pub const PATIENCE: Duration = Duration::from_mins(2);
const GREETING_PATIENCE: Duration = Duration::from_secs(20);

pub trait Stream: AsyncRead + AsyncWrite + Unpin + Send + Sync {}
impl<S: AsyncRead + AsyncWrite + Unpin + Send + Sync> Stream for S {}

pub struct Wire {
    stream: BufReader<Box<dyn Stream>>,
    server: Server,
    is_encrypted: bool,
    /// The link counts as dead after this long without progress.
    pub patience: Duration,
}

fn unreachable(server: &Server, cause: impl Display) -> Fault {
    Fault::new(FaultKind::Unreachable, "connection_error", format_args!("{server}: {cause:#}"))
}

impl Wire {
    pub async fn connect(server: &Server, pinned: &[Fingerprint]) -> Result<Wire, Fault> {
        let connecting = timeout(net::CONNECT_TIMEOUT, TcpStream::connect((bare_host(server), server.port))).await;
        let stream =
            connecting.map_err(|_| unreachable(server, "timed out"))?.map_err(|error| unreachable(server, error))?;
        stream.set_nodelay(true).map_err(|error| unreachable(server, error))?;
        let wire = Wire::over(Box::new(stream), server.clone(), false);
        if server.starts_with_tls { wire.start_tls(pinned).await } else { wire.await_greeting().await }
    }

    /// A port with implicit TLS waits for the client's handshake, and so never sends a greeting.
    async fn await_greeting(mut self) -> Result<Wire, Fault> {
        match timeout(GREETING_PATIENCE, self.readable()).await {
            Ok(()) => Ok(self),
            Err(_) => Err(self.broken("it sends no greeting; if the port begins with TLS, write imaps:// or smtps://")),
        }
    }

    pub fn over(stream: Box<dyn Stream>, server: Server, is_encrypted: bool) -> Wire {
        Wire { stream: BufReader::with_capacity(BUFFER_BYTES, stream), server, is_encrypted, patience: PATIENCE }
    }

    /// Whatever was read ahead came without TLS, and is dropped with the buffer.
    pub async fn start_tls(self, pinned: &[Fingerprint]) -> Result<Wire, Fault> {
        let Wire { stream, server, .. } = self;
        match timeout(2 * net::CONNECT_TIMEOUT, tls::handshake(stream.into_inner(), bare_host(&server), pinned)).await {
            Ok(Ok(stream)) => Ok(Wire::over(Box::new(stream), server, true)),
            Ok(Err(error)) => Err(unreachable(&server, error)),
            Err(_) => Err(unreachable(&server, "the TLS handshake timed out")),
        }
    }

    /// Whether STARTTLS must come before the login. A server on this machine needs it only if it has a pinned
    /// certificate, or `insists`.
    pub fn needs_starttls(&self, pinned: &[Fingerprint], offers: bool, insists: bool) -> Result<bool, Fault> {
        match (self.is_encrypted, net::is_loopback_host(&self.server.host)) {
            (true, _) => Ok(false),
            (false, true) => Ok(offers && (insists || !pinned.is_empty())),
            (false, false) if offers => Ok(true),
            (false, false) => Err(self.broken("it offers no STARTTLS, so the password would travel in the clear")),
        }
    }

    pub fn broken(&self, cause: impl Display) -> Fault {
        unreachable(&self.server, cause)
    }

    pub async fn write(&mut self, bytes: &[u8]) -> Result<(), Fault> {
        for chunk in bytes.chunks(BUFFER_BYTES) {
            let write = async { self.stream.write_all(chunk).await.and(self.stream.flush().await) };
            let written = timeout(self.patience, write).await;
            written.map_err(|_| self.broken("timed out"))?.map_err(|error| self.broken(error))?;
        }
        Ok(())
    }

    /// Waits, however long, until there is something to read or the connection has ended. Dropping this loses nothing.
    pub async fn readable(&mut self) {
        let _ = self.stream.fill_buf().await;
    }

    pub fn is_readable(&mut self) -> bool {
        self.readable().now_or_never().is_some()
    }

    async fn some_bytes(&mut self) -> Result<&[u8], Fault> {
        match timeout(self.patience, self.stream.fill_buf()).await {
            Ok(Ok([])) => Err(unreachable(&self.server, "the server closed the connection")),
            Ok(Ok(bytes)) => Ok(bytes),
            Ok(Err(error)) if error.kind() == std::io::ErrorKind::UnexpectedEof => {
                Err(unreachable(&self.server, "the server closed the connection"))
            }
            Ok(Err(error)) => Err(unreachable(&self.server, error)),
            Err(_) => Err(unreachable(&self.server, "timed out")),
        }
    }

    /// Appends a line with its ending. Fails once `into` is longer than `limit`.
    pub async fn read_line(&mut self, into: &mut Vec<u8>, limit: usize) -> Result<(), Fault> {
        while into.len() <= limit {
            let bytes = self.some_bytes().await?;
            let end = memchr::memchr(b'\n', bytes);
            let count = end.map_or(bytes.len(), |end| end + 1);
            into.extend_from_slice(&bytes[..count]);
            self.stream.consume(count);
            if end.is_some() {
                return Ok(());
            }
        }
        Err(Fault::malformed("it is too long"))
    }

    pub async fn read_exactly(&mut self, into: &mut Vec<u8>, mut missing: usize) -> Result<(), Fault> {
        while missing > 0 {
            let bytes = self.some_bytes().await?;
            let count = bytes.len().min(missing);
            into.extend_from_slice(&bytes[..count]);
            self.stream.consume(count);
            missing -= count;
        }
        Ok(())
    }
}

/// The host without the brackets of an IPv6 address.
fn bare_host(server: &Server) -> String {
    server.host.to_string().trim_matches(['[', ']']).to_owned()
}
