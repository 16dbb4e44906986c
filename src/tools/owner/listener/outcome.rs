//! Waiting for what becomes of one delivery.

use std::time::Duration;

use anyhow::Result;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_with::skip_serializing_none;
use tokio::time::Instant;

use crate::{
    health::Code,
    state::{
        delivery::{State, Status},
        reasons::Hold,
        send,
    },
    store::Topic,
    tools::{Call, ToolError},
};

/// How long a listener that is about to leave waits for its reply to reach the provider.
const REPLY_DEADLINE: Duration = Duration::from_secs(10);

#[derive(Clone, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct Which {
    message_id: String,
    route: String,
}

#[skip_serializing_none]
#[derive(Serialize, Deserialize)]
pub struct Outcome {
    pub state: Status,
    pub why: Option<String>,
    /// The status of the automatic reply, if there is one.
    pub reply: Option<send::Status>,
}

pub async fn wait(call: Call, which: Which) -> Result<Outcome> {
    let (mut commits, mut reply_deadline) = (call.store.watch(Topic::Anything), None);
    loop {
        let (scope, Which { message_id, route }) = (call.scope(None)?, which.clone());
        let read = call.store.read(move |db| {
            let key = scope.message(db, &message_id)?.key;
            let delivery =
                db.delivery(key, &route)?.ok_or_else(|| ToolError::not_found("delivery on route", &route))?;
            Ok((delivery, db.replies(key)?.into_iter().rfind(|reply| reply.is_automatic)))
        });
        let (delivery, reply) = read.await?;
        let down = call
            .health
            .conditions()
            .into_iter()
            .find(|it| matches!(it.code, Code::EndpointDown | Code::RouteUnusable) && it.subject == which.route);
        let why = delivery.state.reason().map(|(reason, detail)| reason.explain(detail));
        let outcome = Outcome { state: delivery.state.status(), why, reply: reply.map(|reply| reply.state.status()) };
        let give_up = match (&delivery.state, down) {
            // The route was just added again, and its held mail is about to be released.
            (State::Held { hold: Hold::RouteGone, .. }, _) => None,
            (State::Running { .. }, _) | (State::Waiting(None), None) => None,
            (State::Waiting(None), Some(down)) => return Ok(Outcome { why: Some(down.message), ..outcome }),
            _ if outcome.reply == Some(send::Status::Queued) => {
                Some(*reply_deadline.get_or_insert(Instant::now() + REPLY_DEADLINE))
            }
            _ => return Ok(outcome),
        };
        tokio::select! {
            () = call.gone.cancelled() => return Ok(outcome),
            () = tokio::time::sleep_until(give_up.unwrap_or_else(Instant::now)), if give_up.is_some() => return Ok(outcome),
            _ = commits.changed() => {}
        }
    }
}
