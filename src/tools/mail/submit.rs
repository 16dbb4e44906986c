//! From a tool's mail to a row in the outbox: repeats, review, and the automatic reply's place.

use std::time::Duration;

use anyhow::{Result, bail};

use super::sending::Sent;
use crate::{
    config::{ReplyMode, Review},
    mail::{Address, Outgoing, Purpose, Receipt},
    store::{
        Author, DeliveryState, Expected, Mailbox, Message, NewSend, Origin, OutboxEntry, Reason, SendState, Topic, Tx,
    },
    tools::{Call, ToolError, scope::Scope},
};

/// How long a call waits for the provider's own result.
const MOMENT: Duration = Duration::from_secs(2);
/// A host that loses a call's result repeats the call; the same reply within this time is that repeat.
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
        while is_online && send.state == SendState::Queued && send.code.is_none() && send.held_until.is_none() {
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
        let key = key.filter(|key| !key.is_empty());
        if let Some(earlier) = repeated(tx, mailbox, parent, &mail, key.as_deref())? {
            return Ok(earlier);
        }
        if parent.is_some_and(|parent| parent.summary.deleted_at.is_some()) {
            bail!(ToolError::in_trash());
        }

        let author = if self.grant.owner { Author::Owner } else { Author::Agent };
        let mut new = NewSend::new(mailbox.id, author, mail);
        (new.parent, new.review) = (parent.map(|parent| parent.key), self.review(tx, mailbox, &new.mail)?);
        new.key = key.clone().unwrap_or(new.key);
        new.caller_key = key;
        match parent.filter(|_| !matches!(new.mail.purpose, Purpose::Forward(_))) {
            Some(parent) => tx.queue_send(self.take_over(tx, parent, new)?),
            None => tx.queue_send(new),
        }
    }

    /// Why a person must see this send first, if they must.
    fn review(&self, tx: &Tx, mailbox: &Mailbox, mail: &Outgoing) -> Result<Option<String>> {
        match self.config().sends.review {
            _ if self.grant.owner => {}
            Review::Never => {}
            Review::Always => return Ok(Some("every send of an agent's is reviewed".into())),
            Review::NewRecipients => {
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

    /// A reply closes the message's open deliveries. An agent's takes the automatic reply's key, count and review.
    fn take_over(&self, tx: &Tx, parent: &Message, mut new: NewSend) -> Result<NewSend> {
        let config = self.config();
        let mut open = tx.deliveries(parent.key)?;
        open.retain(|delivery| delivery.state.is_open() && delivery.rank.is_some());
        let is_owed = !open.is_empty()
            || (!parent.has_body && parent.origin == Origin::Owed && config.routes.iter().any(|r| r.replies()));
        let reason = if self.grant.owner { Reason::AlreadyAnswered } else { Reason::AnsweredByTool };
        for delivery in &open {
            tx.settle_delivery(parent.key, &delivery.route, DeliveryState::Answered, Some(reason), None, None)?;
        }
        if self.grant.owner || !is_owed || tx.is_answered(parent.key)? {
            return Ok(new);
        }

        let is_capped = tx.thread_standing(parent.thread)?.hold.is_some()
            || tx.cap_reached(config.caps, parent, Expected::default())?.is_some();
        let is_reviewed =
            open.iter().any(|d| config.route(&d.route).is_some_and(|r| r.reply == Some(ReplyMode::Review)));
        if is_reviewed {
            new.review = Some("the route's answers are reviewed".into());
        } else if is_capped && !open.iter().any(|delivery| delivery.approved) {
            new.review = Some("its thread is held, or a cap on automatic replies is reached".into());
        }
        Ok(new.automatic(parent))
    }
}

/// The send that an earlier, identical call queued.
fn repeated(
    tx: &Tx,
    mailbox: &Mailbox,
    parent: Option<&Message>,
    mail: &Outgoing,
    key: Option<&str>,
) -> Result<Option<OutboxEntry>> {
    let mut replies = parent.map(|parent| tx.replies(parent.key)).transpose()?.into_iter().flatten();
    let Some(key) = key else {
        return Ok(
            replies.find(|reply| !reply.is_dropped() && reply.created_at.age() < REPEAT && reply.has_content(mail))
        );
    };
    if key.len() > MAX_KEY_BYTES || !key.chars().all(|c| c.is_ascii_graphic()) || key.starts_with(NewSend::KEY_PREFIX) {
        let rule =
            format!("at most {MAX_KEY_BYTES} visible ASCII characters, not starting with {:?}", NewSend::KEY_PREFIX);
        bail!(ToolError::invalid(format!("`idempotency_key` is {rule}")));
    }
    match tx.send_keyed(mailbox.id, key)?.or_else(|| replies.find(|reply| reply.caller_key.as_deref() == Some(key))) {
        // As at the provider, a refusal frees the key.
        Some(earlier) if earlier.state == SendState::Failed => Ok(None),
        Some(earlier) if !earlier.has_content(mail) => {
            bail!(ToolError::new("idempotency_key_reuse", "this `idempotency_key` was used for other content"))
        }
        earlier => Ok(earlier),
    }
}

pub(in crate::tools) fn outcome(send: OutboxEntry, is_online: bool) -> Result<Sent> {
    let (status, waiting_for) = match send.state {
        SendState::Failed | SendState::Rejected | SendState::Unknown => {
            let message = format!("{} was not sent: {}", send.id, send.detail.as_deref().unwrap_or("it was rejected"));
            let mut error = ToolError::new(send.code.as_deref().unwrap_or("rejected"), message);
            error.upstream.details = Some(serde_json::json!({"local_id": send.id}));
            bail!(error);
        }
        SendState::Sent => {
            return Ok(Sent {
                receipt: send.receipt.unwrap_or_default(),
                local_id: send.id,
                queued: None,
                queued_reason: None,
            });
        }
        SendState::Review => ("pending_review", "the owner's approval"),
        SendState::Queued if send.held_until.is_some() => ("scheduled", "its time"),
        SendState::Queued if !is_online => ("accepted", "the provider, which cannot be reached"),
        SendState::Queued | SendState::Parked => ("accepted", "the provider"),
    };
    let detail = send.detail.map(|detail| format!(": {detail}")).unwrap_or_default();
    let receipt = Receipt {
        status: status.into(),
        message_id: send.id.clone(),
        scheduled_at: send.mail.send_at,
        ..Receipt::default()
    };
    let queued_reason = Some(format!("it is stored here and waits for {waiting_for}{detail}"));
    Ok(Sent { receipt, local_id: send.id, queued: Some(true), queued_reason })
}
