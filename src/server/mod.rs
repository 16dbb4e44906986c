//! The daemon's sockets and HTTP listeners. They frame requests and decide the caller's grant; `tools` does the rest.

pub mod console;
pub mod http;
mod loopback;
pub mod mcp;
mod metrics;
mod roots;
pub mod socket;
