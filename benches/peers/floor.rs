//! The least that any listener can do and still lose nothing: fetch a message, commit its bytes, and post them. It
//! parses no mail, checks no sender and records no outcome, so it bounds the ratios that restante could reach.

use std::env;

use anyhow::Result;
use futures_util::StreamExt;
use restante::net::{self, Proxy};
use serde_json::Value;
use tokio::net::TcpStream;
use tokio_tungstenite::tungstenite::client::IntoClientRequest;
use url::Url;

/// With this first argument, the benchmark's program is the listener. The endpoint's URL follows.
pub const ARGUMENT: &str = "--floor";

#[tokio::main(flavor = "current_thread")]
pub async fn listen(endpoint: &str) -> Result<()> {
    let folder = tempfile::tempdir_in(env::var("HOME")?)?;
    let database = rusqlite::Connection::open(folder.path().join("mail.db"))?;
    database.execute_batch("PRAGMA journal_mode = WAL; PRAGMA synchronous = FULL; CREATE TABLE mail (raw)")?;
    let mut insert = database.prepare("INSERT INTO mail VALUES (?)")?;

    let mailbox = format!("{}/v1/agents/{}", env::var("E2A_URL")?, env::var("E2A_AGENT_EMAIL")?);
    let (gateway, key) = (Url::parse(&mailbox)?, env::var("E2A_API_KEY")?);
    let mut handshake = format!("{}/ws", mailbox.replacen("http", "ws", 1)).into_client_request()?;
    handshake.headers_mut().insert("Authorization", format!("Bearer {key}").parse()?);
    let stream = TcpStream::connect(&*gateway.socket_addrs(|| None)?).await?;
    let (mut socket, _) = tokio_tungstenite::client_async(handshake, stream).await?;

    let client = net::client(&gateway, Proxy::Never)?;
    while let Some(frame) = socket.next().await {
        let event: Value = serde_json::from_slice(&frame?.into_data()).unwrap_or_default();
        let Some(id) = event["data"]["message_id"].as_str() else { continue };
        let message = client.get(format!("{mailbox}/messages/{id}")).bearer_auth(&key).send().await?.bytes().await?;
        insert.execute([&message[..]])?;
        client.post(endpoint).body(message).send().await?.bytes().await?;
    }
    Ok(())
}
