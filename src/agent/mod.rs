//! What a route sends its mail to: an agent, which answers, or a webhook, which does not.
//!
//! This module knows wire formats. It knows nothing of the mirror, of who may write, or of what may be mailed.

mod attempt;
mod budget;
mod contract;
mod conversation;
mod discovery;
mod http;
mod model_server;
mod profile;
mod responses;
mod webhook;

use std::{path::Path, sync::Arc};

pub use attempt::{Failure, Output, Overflow, RequestId, Unavailable, Usage};
pub use budget::Budget;
pub use contract::Agent;
pub use conversation::{Conversation, File, Role, Utterance};
pub use profile::Profile;
pub use webhook::Webhook;

use crate::config::Route;

/// Loads the route's token. No request is made yet.
pub async fn open(route: &Arc<Route>) -> Result<Box<dyn Agent>, Unavailable> {
    Ok(Box::new(responses::Responses(model_server::ModelServer::open(route).await?)))
}

/// Checks that a route can work, without waking its agent, and says what was found.
pub async fn probe(route: &Arc<Route>, webhook_secret: &Path) -> Result<String, Unavailable> {
    if !route.has_agent() {
        Webhook::open(route, webhook_secret).await?.check_listening().await?;
        return Ok("it is listening".into());
    }
    let profile = open(route).await?.describe().await?;
    Budget::of(route, &profile)?;
    Ok(profile.to_string())
}
