//! From a tool's mail to a row in the outbox, and from that row to the tool's result.

use std::time::Duration;

use anyhow::{Result, bail};

use super::{replying, sending::Sent};
use crate::{
    config::Review as ReviewRule,
    mail::{Address, Outgoing, Purpose, Receipt},
    state::send::{Review, State, Tries},
    store::{Author, Mailbox, Message, NewSend, OutboxEntry, Topic, Tx},
    tools::{Call, ToolError, scope::Scope},
};

/// How long a call waits for the provider's own result.
const MOMENT: Duration = Duration::from_secs(2);
/// An MCP host that loses a call's result repeats the call. An identical reply within this time counts as a repeat.
const REPEAT: Duration = Duration::from_mins(10);
const MAX_KEY_BYTES: usize = 190;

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
            // It is queued, so from here on an error would only make the caller send it twice.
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
        key: Option<String>,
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
        (new.parent, new.caller_key) = (parent.map(|parent| parent.key), key.filter(|key| !key.is_empty()));
        if let Some(earlier) = repeated(tx, &new)? {
            return Ok(earlier);
        }
        if parent.is_some_and(|parent| parent.summary.deleted_at.is_some()) {
            bail!(ToolError::in_trash());
        }
        new.key = new.caller_key.clone().unwrap_or(new.key);
        new.review = self.review(tx, mailbox, &new.mail)?.map(Review::routine);
        match parent {
            Some(parent) if parent_is_answered => replying::queue_reply(tx, &self.config(), parent, new),
            Some(_) => tx.queue_send(new),
            None => replying::queue_new_mail(tx, &self.config(), new),
        }
    }

    /// Why a person must see this send first, if they must.
    fn review(&self, tx: &Tx, mailbox: &Mailbox, mail: &Outgoing) -> Result<Option<String>> {
        match self.config().sends.review {
            _ if self.grant.owner => {}
            ReviewRule::Never => {}
            ReviewRule::Always => return Ok(Some("every send of an agent's is reviewed".into())),
            ReviewRule::NewRecipients => {
                for recipient in mail.recipients() {
                    let address = Address::of(recipient)?;
                    let is_ours = address == mailbox.address || mailbox.owner.as_ref() == Some(&address);
                    if !is_ours && !tx.has_written_to(mailbox.id, &address)? {
                        return Ok(Some(format!("{address} is a new recipient")));
                    }
                }
            }
        }
        Ok(None)
    }
}

/// The send that an earlier, identical call queued.
fn repeated(tx: &Tx, new: &NewSend) -> Result<Option<OutboxEntry>> {
    let Some(key) = &new.caller_key else {
        let is_same =
            |it: &OutboxEntry| it.digest == new.digest && !it.state.is_dropped() && tx.now() < it.created_at + REPEAT;
        return Ok(new.parent.map(|parent| tx.replies(parent)).transpose()?.into_iter().flatten().find(is_same));
    };
    if key.len() > MAX_KEY_BYTES || !key.chars().all(|c| c.is_ascii_graphic()) || key.starts_with(NewSend::KEY_PREFIX) {
        let rule =
            format!("at most {MAX_KEY_BYTES} visible ASCII characters, not starting with {:?}", NewSend::KEY_PREFIX);
        bail!(ToolError::invalid(format!("`idempotency_key` is {rule}")));
    }
    match tx.send_keyed(new.mailbox, key)? {
        // As at the provider, a refusal frees the key.
        Some(OutboxEntry { state: State::Failed { .. }, .. }) => Ok(None),
        Some(earlier) if earlier.digest != new.digest => {
            bail!(ToolError::new("idempotency_key_reuse", "this `idempotency_key` was used for other content"))
        }
        earlier => Ok(earlier),
    }
}

pub(in crate::tools) fn outcome(send: OutboxEntry, is_online: bool) -> Result<Sent> {
    let detail = send.state.detail().map(|detail| format!(": {detail}")).unwrap_or_default();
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
    let queued_reason = Some(format!("it is stored here and waits for {waiting_for}{detail}"));
    Ok(Sent { receipt, local_id: send.id, queued: Some(true), queued_reason })
}
