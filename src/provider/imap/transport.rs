//! An IMAP mailbox and its SMTP server as a [`Transport`].

use std::sync::Arc;

use async_trait::async_trait;

use super::{claim, compose::Request, mailbox::Mailbox, sent, smtp::Smtp};
use crate::{
    mail::{Accepted, Outgoing, Receipt, Stage},
    provider::{Background, Fault, FaultKind, LastStep, Prepared, Submitted, Transport},
    time::Time,
};

#[async_trait]
impl Transport for Mailbox {
    async fn prepare(&self, mail: &Outgoing, background: &Background) -> Result<Vec<u8>, Fault> {
        serde_json::to_vec(&Request::new(mail, background)?).map_err(Fault::malformed)
    }

    async fn begin(self: Arc<Self>, prepared: Prepared) -> Result<LastStep, Fault> {
        let (key, from) = (&prepared.idempotency_key, &self.settings.address);
        let id = sent::id_of(from, key);
        // A restored backup, or the owner's approval of a send of unknown outcome, may repeat what has gone out.
        if prepared.claim.is_some() {
            if self.is_in_sent(&id, prepared.not_before).await.map_err(before_the_dot)? {
                return Err(Fault::new(FaultKind::KeyTaken, "answered_elsewhere", "a reply to it is in Sent"));
            }
        } else if let Some(earlier) = self.find_sent(key, prepared.not_before).await.map_err(before_the_dot)? {
            return Ok(Box::pin(async { Ok(earlier) }));
        }
        let request: Request = serde_json::from_slice(&prepared.request).map_err(Fault::malformed)?;
        let (raw, recipients) = (request.mime(from, &id)?, request.recipients()?);
        drop((request, prepared.request));

        let slot = self.smtp_slots.clone().acquire_owned().await.ok();
        // A daemon that cannot send must leave the message to one that can, so it claims only after the login.
        let mut smtp = self.connect_smtp().await.map_err(before_the_dot)?;
        if let Some(claim) = &prepared.claim {
            claim::claim(&mut *self.shared_connection().await.map_err(before_the_dot)?, claim)
                .await
                .map_err(before_the_dot)?;
        }
        let refused = match smtp.offer(from, &recipients, &raw).await {
            Err(fault) if fault.kind == FaultKind::Refused => return Err(fault),
            offered => offered.map_err(before_the_dot)?,
        };
        Ok(Box::pin(async move {
            smtp.finish().await?;
            drop(slot);
            let mut accepted = self.accepted(id);
            accepted.receipt.not_sent_to = refused.iter().map(|(recipient, _)| recipient.clone()).collect();
            Ok(Submitted { accepted, copy: Some(raw), refused })
        }))
    }

    async fn find_sent(&self, key: &str, since: Time) -> Result<Option<Submitted>, Fault> {
        let (connection, id) = (&mut *self.shared_connection().await?, sent::id_of(&self.settings.address, key));
        let Some(locator) = self.find_in_sent(connection, &id, since).await? else { return Ok(None) };
        let mut answer = connection.run(&format!("UID FETCH {} (UID BODY.PEEK[])", locator.number)).await?;
        let copy = answer.messages.remove(&locator.number).and_then(|item| item.body);
        Ok(Some(Submitted { copy, ..self.accepted(id).into() }))
    }

    async fn check(&self) -> Result<(), Fault> {
        self.connect_smtp().await?.quit().await;
        Ok(())
    }
}

impl Mailbox {
    async fn is_in_sent(&self, id: &str, not_before: Time) -> Result<bool, Fault> {
        Ok(self.find_in_sent(&mut *self.shared_connection().await?, id, not_before).await?.is_some())
    }

    async fn connect_smtp(&self) -> Result<Smtp, Fault> {
        self.key.log_in(|key| async move { Smtp::open(&self.settings, &key).await }).await
    }

    fn accepted(&self, id: String) -> Accepted {
        let receipt = Receipt {
            status: sent::STATUS.into(),
            provider_message_id: Some(format!("<{}>", sent::message_id(&self.settings.address, &id))),
            method: Some("smtp".into()),
            message_id: id,
            ..Receipt::default()
        };
        Accepted { stage: Stage::UnderWay, receipt }
    }
}

/// A fault before the final dot has sent nothing. Unless it is about the mail itself, the send waits.
fn before_the_dot(fault: Fault) -> Fault {
    let kind = match fault.kind {
        FaultKind::Unauthorized => FaultKind::Blocked,
        kind @ (FaultKind::Blocked | FaultKind::KeyTaken | FaultKind::Claimed) => kind,
        _ => FaultKind::Deferred,
    };
    Fault { kind, ..fault }
}
