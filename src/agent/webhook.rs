//! A webhook: it is posted one message, and any success status ends the delivery.

use std::{path::Path, time::Duration};

use hmac::{Hmac, KeyInit, Mac};
use sha2::Sha256;
use tokio::{net::TcpStream, time::timeout};
use url::Url;

use super::{
    attempt::{Failure, RequestId, Unavailable},
    http::Http,
};
use crate::{
    config::{Format, Route},
    secrets::{self, Secret},
    time::Time,
};

const CONNECT_DEADLINE: Duration = Duration::from_secs(5);

pub struct Webhook {
    http: Http,
    /// What to say if the URL turns out to be a model server's root.
    advice: Option<String>,
    /// Signs the `event` format.
    secret: Option<Secret>,
}

impl Webhook {
    /// `generated_secret` is where we keep the signing secret for routes that name none.
    pub async fn open(route: &Route, url: &Url, generated_secret: &Path) -> Result<Webhook, Unavailable> {
        let secret = (route.format() == Format::Event).then(|| match &route.secret_file {
            Some(file) => secrets::read_private(file),
            None => Secret::kept_in(generated_secret, "whsec_"),
        });
        let secret = secret.transpose().map_err(Unavailable::because)?;
        Ok(Webhook { http: Http::open(route, url).await?, advice: route.advice_on_root_url(), secret })
    }

    pub async fn post(&self, id: &RequestId, body: Vec<u8>) -> Result<(), Failure> {
        let signature = self.secret.as_ref().map(|secret| sign(&body, secret, Time::now()));
        let mut request = self.http.post(id, body);
        if let Some(signature) = signature {
            request = request
                .header("X-E2A-Signature", signature)
                .header("X-E2A-Event-Type", "email.received")
                .header("X-E2A-Schema-Version", "1");
        }
        let reply = self.http.send(request).await?;
        match (reply.status.as_u16(), &self.advice) {
            (200..300, _) => Ok(()),
            (404 | 405, Some(advice)) if self.lists_models().await => {
                Err(Unavailable::misconfigured(format_args!("it is a model server, not a webhook; {advice}")).into())
            }
            _ => Err(reply.failure()),
        }
    }

    async fn lists_models(&self) -> bool {
        let Ok(url) = self.http.url.join("/v1/models") else { return false };
        let reply = self.http.send(self.http.client.get(url).timeout(CONNECT_DEADLINE)).await;
        reply.is_ok_and(|reply| reply.status.is_success() && reply.loose_json().get("data").is_some())
    }

    /// Opens a connection and sends nothing, since any request might be taken for a message.
    pub async fn check_listening(&self) -> Result<(), Unavailable> {
        let host = self.http.url.host_str().unwrap_or_default().trim_matches(['[', ']']);
        let connect = TcpStream::connect((host, self.http.url.port_or_known_default().unwrap_or(80)));
        match timeout(CONNECT_DEADLINE, connect).await {
            Ok(Ok(_)) => Ok(()),
            Ok(Err(error)) => Err(Unavailable::because(format_args!("cannot connect: {error}"))),
            Err(_) => Err(Unavailable::because("cannot connect: timed out")),
        }
    }
}

/// The signature that handlers written for e2a's webhooks check.
fn sign(body: &[u8], secret: &Secret, now: Time) -> String {
    let seconds = now.timestamp().as_second();
    let mac = Hmac::<Sha256>::new_from_slice(secret.expose().as_bytes()).expect("HMAC takes a key of any length");
    let signature = mac.chain_update(format!("{seconds}.")).chain_update(body).finalize().into_bytes();
    format!("t={seconds},v1={}", hex::encode(signature))
}
