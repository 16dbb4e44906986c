//! The daemon's half of `restante listen`: the client's own account and route, its next message, and its outcome.

mod guest;
mod outcome;

use std::sync::Arc;

use anyhow::{Result, bail};
pub use guest::{Attach, Attached};
pub use outcome::Outcome;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_json::Value;
use serde_with::skip_serializing_none;

use crate::{
    e2a_format::Received,
    mail::{
        Address,
        query::{Clause, Term},
    },
    store::{Db, MailboxId, Message, Order, Origin, Selection, Topic},
    time::Time,
    tools::{Call, Effect, Tool, ToolError},
};

pub(super) fn tools() -> Vec<Tool> {
    let attach_about = "For `restante listen`: serve a mailbox and a route until this connection closes.";
    let next_about = "For `restante listen`: wait for the next message, and queue it for the listener's route.";
    let outcome_about = "For `restante listen`: wait until a message's delivery has ended or has to wait.";
    vec![
        Tool::new("listen_attach", Effect::Administer, guest::attach, attach_about),
        Tool::new("listen_next", Effect::Administer, next, next_about).showing_mail(),
        Tool::new("listen_outcome", Effect::Administer, outcome::wait, outcome_about).read_only(),
    ]
}

#[skip_serializing_none]
#[derive(Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct Next {
    pub email: Address,
    pub conversation_id: Option<String>,
    pub route: Option<String>,
    /// Mail from before this counts only if it is unread and no other route has dealt with it.
    pub started_at: Time,
    /// The `cursor` of the last result.
    pub cursor: Option<Time>,
}

#[derive(Serialize, Deserialize)]
pub struct NextMessage {
    pub cursor: Time,
    /// As the `message` format posts it.
    pub message: Value,
}

async fn next(call: Call, input: Next) -> Result<NextMessage> {
    let _waiting = call.directory.wait(false);
    let (mut mail, mut health) = (call.store.watch(Topic::Mail), call.health.changes());
    let mut links = call.directory.link_changes();
    let (mut cursor, mut was_online) = (input.cursor.unwrap_or_default(), input.cursor.is_some());
    let input = Arc::new(input);
    let message = loop {
        was_online |= call.is_online(&input.email);
        call.check_link(&input.email, was_online).await?;
        let wanted = input.clone();
        let found;
        (found, cursor) = call.store.read(move |db| Ok((wanted.find(db, &mut cursor)?, cursor))).await?;
        if let Some(message) = found {
            break message;
        }
        tokio::select! {
            () = call.gone.cancelled() => bail!(ToolError::new("cancelled", "the listener has left")),
            _ = mail.changed() => {}
            _ = health.changed() => {}
            _ = links.changed() => {}
        }
    };
    let config = call.config();
    if let Some(route) =
        input.route.as_ref().and_then(|name| config.route(name)).filter(|it| message.matches(it)).cloned()
    {
        let message = message.clone();
        call.store.write(move |tx| tx.add_delivery(&message, &route, &config.routes)).await?;
    }
    Ok(NextMessage { cursor, message: call.store.read(move |db| describe(db, &message)).await? })
}

impl Next {
    fn find(&self, db: &Db, cursor: &mut Time) -> Result<Option<Message>> {
        let Some(mailbox) = db.mailbox_named(&self.email)? else { return Ok(None) };
        while let Some(message) = self.step(db, mailbox.id, cursor)? {
            let is_handled_elsewhere = db
                .deliveries(message.key)?
                .iter()
                .any(|delivery| Some(&delivery.route) != self.route.as_ref() && !delivery.state.is_open());
            let conversation = message.summary.conversation_id.as_ref();
            if message.origin == Origin::New
                && self.conversation_id.as_ref().is_none_or(|wanted| conversation == Some(wanted))
                && (*cursor > self.started_at || !is_handled_elsewhere)
            {
                return Ok(Some(message));
            }
        }
        Ok(None)
    }

    /// Moves the cursor to the next arrival. Mail that arrives after the start counts even if an agent reads it first.
    fn step(&self, db: &Db, mailbox: MailboxId, cursor: &mut Time) -> Result<Option<Message>> {
        let first = |clauses, after| db.find(&Selection::new(vec![mailbox], clauses, Order::Arrival(after), 1));
        let mut found = None;
        if *cursor < self.started_at {
            found = first(vec![Clause::Term(Term::Unread)], *cursor)?.pop();
            found = found.filter(|message| message.arrival <= Some(self.started_at));
        }
        if found.is_none() {
            *cursor = self.started_at.max(*cursor);
            found = first(Vec::new(), *cursor)?.pop();
        }
        *cursor = found.as_ref().and_then(|message| message.arrival).unwrap_or(*cursor);
        Ok(found)
    }
}

fn describe(db: &Db, message: &Message) -> Result<Value> {
    Ok(Received::load(db, message, usize::MAX)?.message())
}
