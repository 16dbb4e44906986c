//! An e2a-compatible gateway in memory: REST, WebSocket and SMTP on loopback. It mails nobody.
//!
//! It reproduces the real server's quirks on purpose. It shares no types with the e2a client, because a mistake in a
//! shared type would pass every test.

pub mod echo;
mod error;
mod faults;
mod gateway;
mod http;
mod inbound;
mod lifecycle;
mod message;
mod mime;
mod outbound;
mod rate;
mod rest;
mod smtp;
mod socket;
#[cfg(test)]
mod tests;

use std::io;
use std::net::{Ipv4Addr, SocketAddr};
use std::time::Duration;

use tokio::net::{TcpListener, TcpStream};
use tokio::sync::broadcast;

pub use faults::{Faults, Refusal};
use gateway::{Gateway, Shared};
pub use http::RequestCounts;
pub use inbound::{Dmarc, Incoming};
use message::Message;
pub use outbound::Sent;
use socket::Signal;

#[derive(Clone, Debug)]
pub struct Options {
    /// The address that whoami reports as the account's user.
    pub owner: String,
    pub mailboxes: Vec<String>,
    /// 0 takes any free port.
    pub http_port: u16,
    /// 0 takes any free port.
    pub smtp_port: u16,
    /// The read limit of the whole account. `None` means no limit and no `RateLimit-*` headers.
    pub reads_per_minute: Option<u32>,
    /// The send limit of each mailbox.
    pub sends_per_minute: Option<u32>,
    /// How long the "minute" of both limits lasts.
    pub rate_window: Duration,
}

impl Default for Options {
    fn default() -> Self {
        Self {
            owner: "owner@example.com".into(),
            mailboxes: vec!["agent@sandbox.test".into()],
            http_port: 0,
            smtp_port: 0,
            reads_per_minute: None,
            sends_per_minute: None,
            rate_window: Duration::from_secs(60),
        }
    }
}

/// A handle on a running gateway, usable from any thread.
///
/// Naming a mailbox that does not exist, or changing a message that does not, is the caller's bug and panics.
#[derive(Clone)]
pub struct Sandbox {
    gateway: Shared,
    smtp_addr: SocketAddr,
}

impl Sandbox {
    /// Starts the gateway on the current runtime. It serves until that runtime shuts down.
    pub async fn start(options: Options) -> io::Result<Self> {
        let http = TcpListener::bind((Ipv4Addr::LOCALHOST, options.http_port)).await?;
        let smtp = TcpListener::bind((Ipv4Addr::LOCALHOST, options.smtp_port)).await?;
        let smtp_addr = smtp.local_addr()?;
        let gateway = Gateway::new(options, format!("http://{}", http.local_addr()?));
        tokio::spawn(http::serve(http, gateway.clone()));
        tokio::spawn(smtp::serve(smtp, gateway.clone()));
        Ok(Self { gateway, smtp_addr })
    }

    pub fn url(&self) -> String {
        self.gateway.lock().url.clone()
    }

    pub fn smtp_addr(&self) -> SocketAddr {
        self.smtp_addr
    }

    pub fn account_key(&self) -> String {
        self.gateway.lock().account_key.clone()
    }

    pub fn agent_key(&self, mailbox: &str) -> String {
        self.gateway.lock().mailbox(mailbox).key.clone()
    }

    /// Revokes every key and mints new ones. Open sockets stay, because a key is checked only at the handshake.
    pub fn replace_keys(&self) {
        self.gateway.lock().replace_keys();
    }

    /// Delivers mail to a mailbox, and returns the new message's id.
    pub fn deliver(&self, mail: Incoming) -> String {
        self.gateway.lock().receive(mail, None)
    }

    /// The mail that has been sent, oldest first. Held and scheduled mail appears only once it is sent.
    pub fn sent(&self) -> Vec<Sent> {
        self.gateway.lock().sent.clone()
    }

    pub fn watch_sent(&self) -> broadcast::Receiver<Sent> {
        self.gateway.lock().sent_watchers.subscribe()
    }

    pub fn is_read(&self, id: &str) -> bool {
        self.gateway.lock().find(id).is_some_and(Message::is_read)
    }

    pub fn labels(&self, id: &str) -> Vec<String> {
        self.gateway.lock().find(id).iter().flat_map(|message| message.summary.labels.clone()).collect()
    }

    pub fn is_trashed(&self, id: &str) -> bool {
        self.gateway.lock().find(id).is_some_and(Message::is_trashed)
    }

    pub fn trash(&self, id: &str) {
        self.gateway.lock().edit(id, Message::trash);
    }

    /// Takes a message out of the trash. As at e2a, this marks it read.
    pub fn restore(&self, id: &str) {
        self.gateway.lock().edit(id, Message::restore);
    }

    pub fn purge(&self, id: &str) {
        self.gateway.lock().remove(id);
    }

    /// Approves a held message, inbound or outbound.
    pub fn release(&self, id: &str) {
        self.gateway.lock().approve(id);
    }

    pub fn set_delivery_status(&self, id: &str, status: &str) {
        self.gateway.lock().edit(id, |message| message.summary.delivery_status = Some(status.into()));
    }

    pub fn expire_idempotency_keys(&self) {
        self.gateway.lock().receipts.clear();
    }

    /// Whether the mailbox has an open WebSocket. A half-open one does not count.
    pub fn is_connected(&self, mailbox: &str) -> bool {
        self.gateway.lock().mailbox(mailbox).socket.is_open()
    }

    /// How many sockets have been accepted so far.
    pub fn connections(&self) -> usize {
        self.gateway.lock().connections
    }

    pub fn close_socket(&self, mailbox: &str, code: u16) {
        self.gateway.lock().mailbox(mailbox).socket.end(Signal::Close(code));
    }

    pub fn send_frame(&self, mailbox: &str, text: &str) {
        self.gateway.lock().mailbox(mailbox).socket.signal(Signal::Frame(text.into()));
    }

    pub fn requests(&self) -> RequestCounts {
        self.gateway.lock().requests
    }

    /// The faults in force.
    pub fn faults(&self) -> Faults {
        self.gateway.lock().faults.clone()
    }

    /// Replaces the faults in force.
    pub fn set_faults(&self, faults: Faults) {
        self.gateway.lock().set_faults(faults);
    }
}

/// Accepts the next connection, and retries after errors such as a full descriptor table.
async fn accept(listener: &mut TcpListener) -> TcpStream {
    let (stream, _) = axum::serve::Listener::accept(listener).await;
    // This fails only if the peer has already disconnected, which the first read reports.
    stream.set_nodelay(true).ok();
    stream
}

fn random_id(prefix: &str) -> String {
    format!("{prefix}{:032x}", fastrand::u128(..))
}

/// An id that is the same each time it is made from `name`.
fn stable_id(prefix: &str, name: &str) -> String {
    use sha2::{Digest, Sha256};
    format!("{prefix}{}", hex::encode(&Sha256::digest(name)[..16]))
}

fn secret(prefix: &str) -> String {
    let mut bytes = [0; 32];
    getrandom::fill(&mut bytes).expect("the system has a source of randomness");
    format!("{prefix}{}", hex::encode(bytes))
}
