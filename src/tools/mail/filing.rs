//! Labels, read state and the trash, one message at a time. A change is made in the mirror at once, and at the provider
//! later.

use anyhow::{Result, bail};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::{
    mail::{Address, Change, Label},
    state::{
        InvalidTransition,
        send::{Event, Rejection, State},
    },
    store::{Message, OutboxEntry, Tx},
    tools::{Call, Effect, Tool, ToolError, scope::Named, view::Listed},
};

const LABELS_PER_CALL: usize = 50;
const LABELS_PER_MESSAGE: usize = 100;

pub(super) fn tools() -> Vec<Tool> {
    vec![
        Tool::new("update_message_labels", Effect::Change, relabel, "Add and remove labels (a-z, 0-9, ':', '_', '-').")
            .idempotent(),
        Tool::new("mark_message", Effect::Change, mark, "Mark a message read or unread.").idempotent(),
        Tool::new(
            "delete_message",
            Effect::Change,
            delete,
            "Move a message to the trash, or cancel one that is still queued.",
        )
        .destructive()
        .idempotent(),
        Tool::new("restore_message", Effect::Change, restore, "Bring a message back from the trash.").showing_mail(),
    ]
}

impl Call {
    pub(in crate::tools) fn change(&self, tx: &Tx, message: &Message, change: &Change) -> Result<()> {
        tx.change(
            message.key,
            change,
            self.capabilities(tx, message)?.is_some_and(|capabilities| capabilities.keeps(change)),
        )
    }

    /// Applies the change that `choose` picks for a message, and returns the message as it then is.
    async fn change_named(
        &self,
        email: Option<Address>,
        id: String,
        choose: impl FnOnce(&Message) -> Result<Change> + Send + 'static,
    ) -> Result<Message> {
        let (call, scope) = (self.clone(), self.scope(email)?);
        let write = self.store.write(move |tx| {
            let message = scope.message(tx, &id)?;
            call.change(tx, &message, &choose(&message)?)?;
            tx.message(message.key)
        });
        write.await
    }
}

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
struct Relabel {
    message_id: String,
    #[serde(default)]
    add_labels: Vec<Label>,
    #[serde(default)]
    remove_labels: Vec<Label>,
    email: Option<Address>,
}

#[derive(Serialize)]
struct Labelled {
    message_id: String,
    labels: Vec<String>,
}

async fn relabel(call: Call, input: Relabel) -> Result<Labelled> {
    let Relabel { message_id, add_labels: add, remove_labels: remove, email } = input;
    if add.len().max(remove.len()) > LABELS_PER_CALL {
        bail!(ToolError::invalid(format!("a call adds or removes at most {LABELS_PER_CALL} labels")));
    }
    if let Some(reserved) = add.iter().chain(&remove).find(|label| label.is_reserved()) {
        bail!(ToolError::invalid(format!("the label {} is the provider's own", reserved.as_str())));
    }
    let choose = move |message: &Message| {
        if message.summary.deleted_at.is_some() {
            bail!(ToolError::in_trash());
        }
        if message.labels().len() + add.len() > LABELS_PER_MESSAGE + remove.len() {
            bail!(ToolError::invalid(format!("a message has at most {LABELS_PER_MESSAGE} labels")));
        }
        Ok(Change::Labels { add, remove })
    };
    let summary = call.change_named(email, message_id, choose).await?.summary;
    Ok(Labelled { message_id: summary.id, labels: summary.labels.unwrap_or_default() })
}

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
struct Mark {
    message_id: String,
    /// False marks it unread.
    read: bool,
    email: Option<Address>,
}

#[derive(Serialize)]
struct Marked {
    message_id: String,
    read_status: String,
}

async fn mark(call: Call, input: Mark) -> Result<Marked> {
    let listed =
        Listed::from(call.change_named(input.email, input.message_id, move |_| Ok(Change::Read(input.read))).await?);
    Ok(Marked { message_id: listed.id, read_status: listed.read_status })
}

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
struct Delete {
    message_id: String,
    /// Must be true.
    confirm: bool,
    email: Option<Address>,
}

#[derive(Serialize)]
pub(super) struct Deleted {
    pub deleted: bool,
    pub id: String,
}

async fn delete(call: Call, input: Delete) -> Result<Deleted> {
    if !input.confirm {
        bail!(ToolError::invalid("deleting needs `confirm: true`"));
    }
    let (scope, store, id) = (call.scope(input.email)?, call.store.clone(), input.message_id);
    let write = store.write(move |tx| {
        match scope.find(tx, &id)? {
            Named::Message(message) if message.summary.deleted_at.is_some() => {}
            Named::Message(message) => call.change(tx, &message, &Change::Trash)?,
            // What waits for the owner is theirs to decide, and what may have left cannot be called back.
            Named::Unsent(send, _) if matches!(send.state, State::Review(_)) => {
                bail!(ToolError::new("message_held", "it is held for review").remedy("The owner can reject it."));
            }
            Named::Unsent(send, _) if matches!(send.state, State::Rejected(_)) => {}
            Named::Unsent(send, _) => withdraw(tx, *send, Rejection::Cancelled)?,
        }
        Ok(Deleted { deleted: true, id })
    });
    write.await
}

/// Takes a send out of the outbox, unless an attempt may have gone out.
pub(in crate::tools) fn withdraw(tx: &Tx, mut send: OutboxEntry, why: Rejection) -> Result<()> {
    match tx.advance_send(&mut send, Event::Withdrawn(why)) {
        Err(error) if error.is::<InvalidTransition>() => {
            bail!(
                ToolError::new("send_in_progress", "it may have gone out already")
                    .remedy("Look again in a moment.")
                    .retryable()
            )
        }
        result => result,
    }
}

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
struct Restore {
    message_id: String,
    email: Option<Address>,
}

async fn restore(call: Call, input: Restore) -> Result<Listed> {
    let choose = |message: &Message| match message.summary.deleted_at {
        Some(_) => Ok(Change::Restore),
        None => {
            bail!(ToolError::new("not_in_trash", "that message is not in the trash").remedy("There is nothing to do."))
        }
    };
    Ok(call.change_named(input.email, input.message_id, choose).await?.into())
}
