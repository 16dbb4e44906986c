//! From a tool's mail to a row in the outbox, and from that row to the tool's result.

use std::time::Duration;

use anyhow::{Result, bail};

use super::{replying, sending::Sent};
use crate::{
    mail::{Outgoing, Purpose, Receipt},
    state::send::{State, Tries},
    store::{Author, Mailbox, Message, NewSend, OutboxEntry, Topic, Tx},
    tools::{Call, ToolError, scope::Scope},
};

/// How long a call waits for the provider's own result.
const MOMENT: Duration = Duration::from_secs(2);
/// An MCP host that loses a call's result repeats the call. An identical follow-up within this time counts as a repeat.
const REPEAT: Duration = Duration::from_mins(10);
const MAX_KEY_BYTES: usize = 190;

/// What the caller says about mail that it may have sent before.
#[derive(Default)]
pub(in crate::tools) struct Repeats {
    /// A second call with this key sends nothing.
    pub key: Option<String>,
    /// The reply is meant although its message has an answer.
    pub is_follow_up: bool,
}

impl Repeats {
    pub fn keyed(key: Option<String>) -> Repeats {
        Repeats { key, is_follow_up: false }
    }
}

impl Call {
    /// Queues a send, and returns the provider's result if it comes within a moment.
    pub(in crate::tools) async fn submit(
        &self,
        queue: impl FnOnce(&Call, &Tx) -> Result<OutboxEntry> + Send + 'static,
    ) -> Result<Sent> {
        let (call, mut news) = (self.clone(), self.store.watch(Topic::Mail));
        let queued =
            self.store.write(move |tx| queue(&call, tx).and_then(|send| Ok((tx.mailbox(send.mailbox)?, send))));
        let (mailbox, mut send) = queued.await?;
        let (number, deadline) = (send.number, tokio::time::Instant::now() + MOMENT);
        let is_online = self.is_online(&mailbox.address);
        while is_online && matches!(send.state, State::Queued(Tries { last_problem: None, held_until: None, .. })) {
            if tokio::time::timeout_at(deadline, news.changed()).await.is_err() {
                break;
            }
            // The send is queued. Returning an error from here on would only make the caller send it twice.
            send = self.store.read(move |db| db.send(number)).await.unwrap_or(send);
        }
        outcome(send, is_online)
    }

    pub(in crate::tools) fn queue(
        &self,
        tx: &Tx,
        scope: &Scope,
        mailbox: &Mailbox,
        parent: Option<&Message>,
        mut mail: Outgoing,
        repeats: Repeats,
    ) -> Result<OutboxEntry> {
        scope.check_can_send(mailbox)?;
        if let Some(parent) = parent.filter(|_| matches!(mail.purpose, Purpose::Reply(_)))
            && self.capabilities(tx, parent)?.is_none()
        {
            // The provider has never seen imported mail.
            mail.purpose = Purpose::New;
        }
        mail.check().map_err(ToolError::invalid)?;
        let parent_is_answered = !matches!(mail.purpose, Purpose::Forward(_));
        let mut new = NewSend::new(mailbox.id, if self.grant.owner { Author::Owner } else { Author::Agent }, mail)?;
        let is_in_trash = parent.is_some_and(|parent| parent.summary.deleted_at.is_some());
        // An agent's reply to our own reply is a follow-up to the mail that we answered.
        let own_reply = parent.filter(|it| parent_is_answered && !it.is_inbound() && !self.grant.owner);
        let inbound = own_reply.map(|sent| tx.inbound_parent(sent)).transpose()?.flatten();
        let parent = inbound.as_ref().or(parent);
        (new.parent, new.caller_key) = (parent.map(|parent| parent.key), repeats.key.filter(|key| !key.is_empty()));
        let adopted = if parent.is_none() { replying::adopt(tx, &mut new)? } else { None };
        let (parent, may_follow_up) = (parent.or(adopted.as_ref()), repeats.is_follow_up || adopted.is_some());
        if let Some(earlier) = repeated(tx, &new, may_follow_up)? {
            return Ok(earlier);
        }
        if is_in_trash {
            bail!(ToolError::in_trash());
        }
        new.key = new.caller_key.clone().unwrap_or(new.key);
        new.review = self.review(tx, mailbox, parent, &new.mail)?;
        match parent {
            Some(parent) if parent_is_answered => replying::queue_reply(tx, &self.config(), parent, new, may_follow_up),
            _ => tx.queue_send(new),
        }
    }
}

/// The send that an earlier, identical call queued.
fn repeated(tx: &Tx, new: &NewSend, may_follow_up: bool) -> Result<Option<OutboxEntry>> {
    let Some(key) = &new.caller_key else {
        let may_be_meant_again = may_follow_up || new.author == Author::Owner;
        let is_recent = |it: &OutboxEntry| !may_be_meant_again || tx.now() < it.created_at + REPEAT;
        let is_same = |it: &OutboxEntry| it.digest == new.digest && !it.state.is_dropped() && is_recent(it);
        return Ok(new.parent.map(|parent| tx.replies(parent)).transpose()?.into_iter().flatten().find(is_same));
    };
    if key.len() > MAX_KEY_BYTES || !key.chars().all(|c| c.is_ascii_graphic()) || key.starts_with(NewSend::KEY_PREFIX) {
        let rule =
            format!("at most {MAX_KEY_BYTES} visible ASCII characters, not starting with {:?}", NewSend::KEY_PREFIX);
        bail!(ToolError::invalid(format!("`idempotency_key` is {rule}")));
    }
    match tx.send_keyed(new.mailbox, key)? {
        // As at the provider, the idempotency key of a refused send can be used again.
        Some(OutboxEntry { state: State::Failed { .. }, .. }) => Ok(None),
        Some(earlier) if earlier.digest != new.digest => {
            bail!(ToolError::new("idempotency_key_reuse", "this `idempotency_key` was used for other content"))
        }
        earlier => Ok(earlier),
    }
}

pub(in crate::tools) fn outcome(send: OutboxEntry, is_online: bool) -> Result<Sent> {
    let detail = send.state.detail().map(|detail| format!(": {detail}")).unwrap_or_default();
    let explanation = match send.state {
        State::Review(_) => {
            format!("{detail}. Do not send it again. The owner releases it with `restante approve {}`", send.id)
        }
        State::Queued(Tries { held_until: Some(_), last_problem: None, .. }) => {
            ", since the provider cannot schedule mail".to_owned()
        }
        _ => detail.clone(),
    };
    let (status, waiting_for) = match send.state {
        State::Failed { .. } | State::Rejected(_) | State::Unknown => {
            let mut error =
                ToolError::new(send.state.code().unwrap_or_default(), format!("{} was not sent{detail}", send.id));
            error.upstream.details = Some(serde_json::json!({"local_id": send.id}));
            bail!(error);
        }
        State::Sent(receipt) => return Ok(Sent { receipt, local_id: send.id, queued: None, queued_reason: None }),
        State::Review(_) => ("pending_review", "the owner's approval"),
        State::Queued(Tries { held_until: Some(_), .. }) => ("scheduled", "its time"),
        State::Queued(_) if !is_online => ("accepted", "the provider, which cannot be reached"),
        State::Queued(_) | State::Parked(_) => ("accepted", "the provider"),
    };
    let receipt = Receipt {
        status: status.into(),
        message_id: send.id.clone(),
        scheduled_at: send.mail.send_at,
        ..Receipt::default()
    };
    let queued_reason = Some(format!("it is stored here and waits for {waiting_for}{explanation}"));
    Ok(Sent { receipt, local_id: send.id, queued: Some(true), queued_reason })
}
