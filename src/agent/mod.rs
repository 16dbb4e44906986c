//! What a route sends its mail to: an agent, which answers, or a webhook, which does not.
//!
//! This module knows wire formats. It knows nothing of the mirror, of who may write, or of what may be mailed.

mod attempt;
mod budget;
mod chat;
mod command;
mod contract;
mod conversation;
mod discovery;
mod http;
mod model_server;
mod profile;
mod responses;
mod webhook;

use std::sync::Arc;

pub use attempt::{Failure, Output, Overflow, RequestId, TokenCount, Unavailable};
pub use budget::Budget;
pub use command::{SUPERVISOR_ARGUMENT, check_startable, lacks_git_repository, supervise};
pub use contract::Agent;
pub use conversation::{Conversation, File, NO_REPLY, Role, Utterance};
use model_server::ModelServer;
pub use profile::Profile;
pub use webhook::Webhook;

use crate::config::{Format, Places, Route, Target};

/// For a route that has an agent. No request is made yet, and no program is started.
pub async fn open(route: &Arc<Route>, places: &Places) -> Result<Box<dyn Agent>, Unavailable> {
    Ok(match (route.target(), route.format()) {
        (Target::Command { line, directory }, _) => Box::new(command::Program::new(route, line, directory, places)),
        (Target::Url(url), Format::Chat) => Box::new(chat::Chat(ModelServer::open(route, url).await?)),
        (Target::Url(url), _) => Box::new(responses::Responses(ModelServer::open(route, url).await?)),
    })
}

/// Checks that a route can work, without waking its agent, and says what was found.
pub async fn probe(route: &Arc<Route>, places: &Places) -> Result<String, Unavailable> {
    if let (Target::Url(url), false) = (route.target(), route.has_agent()) {
        Webhook::open(route, url, &places.webhook_secret()).await?.check_listening().await?;
        let advice = route
            .advice_on_root_url()
            .map(|advice| format!("; it is taken for a webhook, so for a model server {advice}"));
        return Ok(format!("it is listening{}", advice.unwrap_or_default()));
    }
    let profile = open(route, places).await?.describe().await?;
    Budget::of(route, &profile)?;
    Ok(if route.runs_a_command() {
        format!("it can be started, in the {} format", route.format())
    } else {
        profile.to_string()
    })
}
