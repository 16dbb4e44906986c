//! Labels, read state and the trash. A change is made in the mirror at once, and at the provider later.

use anyhow::{Result, bail};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_with::skip_serializing_none;

use super::which::{Ids, Which};
use crate::{
    mail::{Change, Label},
    state::{
        InvalidTransition,
        send::{Event, Rejection, State},
    },
    store::{Author, Message, OutboxEntry, Tx},
    tools::{
        Call, Effect, Tool, ToolError,
        scope::{Named, Scope},
        view::Listed,
    },
};

const LABELS_PER_CALL: usize = 50;
const LABELS_PER_MESSAGE: usize = 100;

pub(super) fn tools() -> Vec<Tool> {
    vec![
        Tool::new(
            "update_message_labels",
            Effect::Change,
            relabel,
            "Add and remove labels on one message or many. A label is any word of a-z, 0-9, ':', '_', '-'.",
        )
        .idempotent()
        .returning::<Changed<Labelled>>(),
        Tool::new("mark_message", Effect::Change, mark, "Mark one message or many read or unread.")
            .idempotent()
            .returning::<Changed<Marked>>(),
        Tool::new(
            "delete_message",
            Effect::Change,
            delete,
            "Move one message or many to the trash. With the id of a scheduled or queued send, this cancels it.",
        )
        .destructive()
        .idempotent()
        .returning::<Changed<Deleted>>(),
        Tool::new("restore_message", Effect::Change, restore, "Bring one message or many back from the trash.")
            .showing_mail()
            .returning::<Changed<Listed>>(),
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
    fn change_named(
        &self,
        tx: &Tx,
        scope: &Scope,
        id: &str,
        choose: impl Fn(&Message) -> Result<Change>,
    ) -> Result<Message> {
        let message = scope.message(tx, id)?;
        self.change(tx, &message, &choose(&message)?)?;
        tx.message(message.key)
    }

    /// Runs `change` for each id. If it fails for one, nothing changes.
    async fn change_each<T: Send + 'static>(
        &self,
        which: Which,
        change: impl Fn(&Call, &Tx, &Scope, &str) -> Result<T> + Send + 'static,
    ) -> Result<Changed<T>> {
        let (call, ids, scope) = (self.clone(), which.ids()?, self.scope(which.email)?);
        let write = self.store.write(move |tx| match ids {
            Ids::One(id) => Ok(Changed { one: Some(change(&call, tx, &scope, &id)?), count: None }),
            Ids::Many(ids) => {
                let ids = scope.distinct_ids(tx, &ids)?;
                for id in &ids {
                    change(&call, tx, &scope, id).map_err(|error| {
                        let error = ToolError::from(error);
                        ToolError {
                            message: format!("nothing was changed, because of {id:.100?}: {}", error.message),
                            ..error
                        }
                    })?;
                }
                Ok(Changed { one: None, count: Some(ids.len()) })
            }
        });
        write.await
    }
}

/// The result for `message_id`, or the number of messages for `message_ids`.
#[skip_serializing_none]
#[derive(Serialize, JsonSchema)]
struct Changed<T> {
    #[serde(flatten)]
    one: Option<T>,
    count: Option<usize>,
}

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
struct Relabel {
    #[serde(flatten, deserialize_with = "crate::tools::named")]
    which: Which,
    #[serde(default)]
    add_labels: Vec<Label>,
    #[serde(default)]
    remove_labels: Vec<Label>,
}

#[derive(Serialize, JsonSchema)]
struct Labelled {
    message_id: String,
    labels: Vec<String>,
}

async fn relabel(call: Call, input: Relabel) -> Result<Changed<Labelled>> {
    let Relabel { which, add_labels: add, remove_labels: remove } = input;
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
        Ok(Change::Labels { add: add.clone(), remove: remove.clone() })
    };
    let relabel = call.change_each(which, move |call, tx, scope, id| {
        let summary = call.change_named(tx, scope, id, &choose)?.summary;
        Ok(Labelled { message_id: summary.id, labels: summary.labels.unwrap_or_default() })
    });
    relabel.await
}

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
struct Mark {
    #[serde(flatten, deserialize_with = "crate::tools::named")]
    which: Which,
    /// False marks it unread.
    read: bool,
}

#[derive(Serialize, JsonSchema)]
struct Marked {
    message_id: String,
    read_status: String,
}

async fn mark(call: Call, input: Mark) -> Result<Changed<Marked>> {
    let mark = call.change_each(input.which, move |call, tx, scope, id| {
        let listed = Listed::from(call.change_named(tx, scope, id, |_| Ok(Change::Read(input.read)))?);
        Ok(Marked { message_id: listed.id, read_status: listed.read_status })
    });
    mark.await
}

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
struct Delete {
    #[serde(flatten, deserialize_with = "crate::tools::named")]
    which: Which,
    /// Must be true.
    confirm: bool,
}

#[skip_serializing_none]
#[derive(Serialize, JsonSchema)]
pub(super) struct Deleted {
    pub deleted: bool,
    /// It was a send, and will not go out.
    pub cancelled: Option<bool>,
    pub id: String,
}

async fn delete(call: Call, input: Delete) -> Result<Changed<Deleted>> {
    if !input.confirm {
        bail!(ToolError::invalid("deleting needs `confirm: true`"));
    }
    let write = call.change_each(input.which, |call, tx, scope, id| {
        let is_cancelled = match scope.find(tx, id)? {
            Named::Message(message) => {
                if message.summary.deleted_at.is_none() {
                    call.change(tx, &message, &Change::Trash)?;
                }
                // A provider does not send scheduled mail that is in the trash.
                message.summary.sending.is_scheduled_after(tx.now())
            }
            Named::Unsent(send, _) => cancel(tx, *send).map(|()| true)?,
        };
        Ok(Deleted { deleted: true, cancelled: is_cancelled.then_some(true), id: id.to_owned() })
    });
    write.await
}

/// Only the owner decides a held send, except that an agent may cancel what it has scheduled itself.
fn cancel(tx: &Tx, send: OutboxEntry) -> Result<()> {
    match send.state {
        State::Rejected(_) => Ok(()),
        State::Review(_) if send.author != Author::Agent || send.mail.send_at.is_none() => {
            bail!(ToolError::new("message_held", "it is held for review").remedy("The owner can reject it."))
        }
        _ => withdraw(tx, send, Rejection::Cancelled),
    }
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
    #[serde(flatten, deserialize_with = "crate::tools::named")]
    which: Which,
}

async fn restore(call: Call, input: Restore) -> Result<Changed<Listed>> {
    let choose = |message: &Message| match message.summary.deleted_at {
        Some(_) => Ok(Change::Restore),
        None => {
            bail!(ToolError::new("not_in_trash", "that message is not in the trash").remedy("There is nothing to do."))
        }
    };
    let restore = call.change_each(input.which, move |call, tx, scope, id| {
        let message = call.change_named(tx, scope, id, choose)?;
        Ok(call.noted(message.key, Listed::from(message)))
    });
    restore.await
}
