//! The `[console]` section: the console's port, and the names by which a TLS proxy serves it.

use std::num::NonZeroU16;

use anyhow::Context;
use serde::Deserialize;
use url::{Position, Url};

/// A proxy needs a port that is known in advance, so this one is used if `hosts` is set and `port` is not.
const PORT_FOR_PROXY: u16 = 8025;

#[derive(Clone, Debug, Default, PartialEq, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct Console {
    port: Option<NonZeroU16>,
    #[serde(deserialize_with = "super::one_or_many")]
    pub hosts: Vec<ProxyHost>,
}

impl Console {
    /// The loopback port on which the console is always served, if there is one.
    pub fn fixed_port(&self) -> Option<u16> {
        self.port.map(NonZeroU16::get).or((!self.hosts.is_empty()).then_some(PORT_FOR_PROXY))
    }
}

/// The host name of a TLS proxy, with its port unless that is 443.
#[derive(Clone, Debug, PartialEq, Deserialize)]
#[serde(try_from = "String")]
pub struct ProxyHost(Url);

impl ProxyHost {
    pub fn name(&self) -> &str {
        self.0.host_str().unwrap_or_default()
    }

    /// The Origin header that a browser sends from a page of this host.
    pub fn origin(&self) -> &str {
        &self.0[..Position::BeforePath]
    }
}

impl TryFrom<String> for ProxyHost {
    type Error = anyhow::Error;
    fn try_from(text: String) -> anyhow::Result<ProxyHost> {
        let url =
            Url::parse(&format!("https://{text}")).ok().filter(|_| !text.contains(['/', '\\', '@', '*', '?', '#']));
        url.map(ProxyHost).context("a host is one name, such as \"box.example.ts.net\", with no https://, path or *")
    }
}
