//! The settings of an account that is reached by IMAP and SMTP.

use std::{
    fmt,
    net::{IpAddr, SocketAddr},
    str::FromStr,
};

use anyhow::{Context, Result, bail, ensure};
use serde::Deserialize;
use url::{Host, Url};

use super::hosts::KnownHost;
use crate::mail::Address;

#[derive(Clone, Debug, PartialEq)]
pub struct Imap {
    pub address: Address,
    pub imap: Server,
    pub smtp: Server,
    pub username: String,
    pub auth: Auth,
    /// The only folder that is mirrored, in a mailbox that a person uses too.
    pub folder: Option<String>,
    /// The resolver for DKIM keys; the system's if `None`.
    pub dns: Option<SocketAddr>,
    /// The server whose `Authentication-Results` can prove a sender.
    pub trust_results_from: Option<String>,
    /// If any are given, the servers must show one of these certificates, and no authority is asked.
    pub certificates: Vec<Fingerprint>,
}

impl Imap {
    pub fn known_host(&self) -> Option<&'static KnownHost> {
        KnownHost::serving(&self.imap, &self.address)
    }
}

/// The settings as they are written, in the config or as flags.
#[derive(Clone, Default, PartialEq)]
pub struct ImapEntry {
    pub address: Option<Address>,
    pub imap: Option<String>,
    pub smtp: Option<String>,
    pub username: Option<String>,
    pub auth: Option<Auth>,
    pub folder: Option<String>,
    pub dns: Option<SocketAddr>,
    pub trust_results_from: Option<String>,
    pub certificate: Vec<Fingerprint>,
}

impl ImapEntry {
    pub fn checked(self) -> Result<Imap> {
        let address = self.address.context("`address` is missing")?;
        let known = KnownHost::of_domain(address.domain());
        let server = |protocol: Protocol, given: Option<&str>| {
            let unknown = || format!("`{protocol}` is missing, and the servers of {} are not known", address.domain());
            Server::parse(given.with_context(unknown)?, protocol).with_context(|| format!("`{protocol}`"))
        };
        for (key, text) in
            [("username", &self.username), ("folder", &self.folder), ("trust_results_from", &self.trust_results_from)]
        {
            let is_plain = |text: &String| !text.trim().is_empty() && !text.contains(char::is_control);
            ensure!(text.as_ref().is_none_or(is_plain), "`{key}` is empty or holds a control character");
        }
        Ok(Imap {
            imap: server(Protocol::Imap, self.imap.as_deref().or(known.map(|host| host.imap)))?,
            smtp: server(Protocol::Smtp, self.smtp.as_deref().or(known.map(|host| host.smtp)))?,
            username: self.username.unwrap_or_else(|| address.to_string()),
            auth: self.auth.unwrap_or_default(),
            folder: self.folder,
            dns: self.dns,
            trust_results_from: self.trust_results_from.map(|server| server.trim().to_owned()),
            certificates: self.certificate,
            address,
        })
    }
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Deserialize, clap::ValueEnum, strum::Display)]
#[serde(rename_all = "lowercase")]
#[strum(serialize_all = "lowercase")]
pub enum Auth {
    #[default]
    Password,
    /// The key is an OAuth access token
    Xoauth2,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, strum::Display)]
#[strum(serialize_all = "lowercase")]
pub enum Protocol {
    Imap,
    Smtp,
}

#[derive(Clone, Debug, PartialEq)]
pub struct Server {
    pub protocol: Protocol,
    pub host: Host,
    pub port: u16,
    /// TLS begins with the connection. Otherwise it begins with STARTTLS.
    pub starts_with_tls: bool,
}

impl Server {
    /// Takes a URL, or a host with an optional port as providers' help pages give them.
    pub fn parse(text: &str, protocol: Protocol) -> Result<Server> {
        let (text, secure) = (text.trim(), format!("{protocol}s"));
        let example = || format!("expected a server such as {secure}://{protocol}.example.com");
        let has_scheme = text.contains("://");
        let url: Url =
            if has_scheme { text.parse() } else { format!("{secure}://{text}").parse() }.with_context(example)?;
        ensure!(url.username().is_empty() && url.password().is_none(), "it must not hold a user name or password");
        ensure!(matches!(url.path(), "" | "/"), "it must not have a path; to mirror one folder, set `folder`");
        let starts_with_tls = match url.scheme() {
            _ if !has_scheme => !matches!(url.port(), Some(25 | 143 | 587)),
            scheme if scheme == secure => true,
            scheme if scheme == protocol.to_string() => false,
            _ => bail!(example()),
        };
        let host = url.host_str().and_then(|host| Host::parse(host).ok()).with_context(example)?;
        let port = url.port().unwrap_or(match (protocol, starts_with_tls) {
            (Protocol::Imap, true) => 993,
            (Protocol::Imap, false) => 143,
            (Protocol::Smtp, true) => 465,
            (Protocol::Smtp, false) => 587,
        });
        Ok(Server { protocol, host, port, starts_with_tls })
    }
}

impl fmt::Display for Server {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        write!(f, "{}{}://{}:{}", self.protocol, if self.starts_with_tls { "s" } else { "" }, self.host, self.port)
    }
}

pub fn parse_resolver(text: &str) -> Result<SocketAddr> {
    let with_default_port = |_| text.trim().parse::<IpAddr>().map(|ip| SocketAddr::new(ip, 53));
    text.trim().parse().or_else(with_default_port).ok().context("expected an IP address, with or without a port")
}

/// The SHA-256 of a certificate.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Deserialize)]
#[serde(try_from = "String")]
pub struct Fingerprint(pub [u8; 32]);

impl FromStr for Fingerprint {
    type Err = anyhow::Error;
    /// Also takes the form with colons that `openssl x509 -fingerprint` prints.
    fn from_str(text: &str) -> Result<Fingerprint> {
        let (text, mut bytes) = (text.trim().to_ascii_lowercase(), [0; 32]);
        let digits = text.strip_prefix("sha256:").unwrap_or(&text).replace(':', "");
        hex::decode_to_slice(digits, &mut bytes).ok().context("expected \"sha256:\" and 64 hexadecimal digits")?;
        Ok(Fingerprint(bytes))
    }
}

impl TryFrom<String> for Fingerprint {
    type Error = anyhow::Error;
    fn try_from(text: String) -> Result<Fingerprint> {
        text.parse()
    }
}

impl fmt::Display for Fingerprint {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        write!(f, "sha256:{}", hex::encode(self.0))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_server_is_a_url_or_a_host_whose_port_tells_how_tls_begins() {
        for (text, expected) in [
            (" Mail.Example.com ", "smtps://mail.example.com:465"),
            ("mail.example.com:587", "smtp://mail.example.com:587"),
            ("smtp://127.0.0.1", "smtp://127.0.0.1:587"),
            ("SMTPS://[::1]:2465/", "smtps://[::1]:2465"),
        ] {
            assert_eq!(Server::parse(text, Protocol::Smtp).unwrap().to_string(), expected);
        }
        for text in ["", "imaps://example.com", "smtp://me:pw@example.com", "example.com/INBOX", "a b"] {
            assert!(Server::parse(text, Protocol::Smtp).is_err(), "{text}");
        }
    }
}
