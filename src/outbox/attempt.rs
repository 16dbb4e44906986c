//! One attempt at a send: all that happens between taking it from the queue and recording its outcome.

use std::{os::unix::ffi::OsStrExt, sync::Arc, time::Duration};

use anyhow::{Result, ensure};
use bytes::Bytes;

use crate::{
    mail::{Accepted, Address, Outgoing, Purpose, parsed::Head},
    provider::{Background, Claim, Fault, Prepared, Session, Submitted, Transport},
    state::send::Event,
    store::{Author, Content, Db, Mailbox, OutboxEntry, Store, digest},
    time::Time,
};

/// The waits before each look in the provider's sent mail. A server may file its copy a moment after it took the mail.
const LOOKS: [Duration; 3] = [Duration::ZERO, Duration::from_secs(1), Duration::from_secs(3)];

/// A mailbox that can send now.
#[derive(Clone)]
pub struct Sender {
    pub mailbox: Mailbox,
    pub session: Arc<Session>,
}

pub struct Job {
    /// As it was before this attempt.
    pub send: OutboxEntry,
    pub sender: Sender,
    /// An earlier attempt may have gone out, so this one only looks for it.
    pub only_looks: bool,
}

/// A send that the provider has taken.
pub struct Taken {
    pub accepted: Accepted,
    pub copy: Option<Content>,
    pub refused: Vec<(Address, Fault)>,
}

/// What an attempt needs from the mirror, besides the send's row.
struct Material {
    /// The request of an earlier attempt, which a repeat must match.
    request: Option<Vec<u8>>,
    not_before: Time,
    claim: Option<Claim>,
}

impl Job {
    /// `None` if the job only looks, and has found nothing.
    pub async fn run(&self, store: &Store) -> Result<Option<Taken>> {
        let transport = self.sender.session.provider.transport(&self.sender.mailbox.address);
        let submitted =
            if self.only_looks { self.look(&*transport).await? } else { Some(self.send(store, transport).await?) };
        let Some(Submitted { accepted, copy, refused }) = submitted else { return Ok(None) };
        // The mail is out, so a copy that cannot be parsed must not fail the attempt.
        let copy = match copy {
            Some(raw) => tokio::task::spawn_blocking(|| Content::of(raw).ok()).await.ok().flatten(),
            None => None,
        };
        Ok(Some(Taken { accepted, copy, refused }))
    }

    async fn look(&self, transport: &dyn Transport) -> Result<Option<Submitted>, Fault> {
        for wait in LOOKS {
            tokio::time::sleep(wait).await;
            if let Some(found) = transport.find_sent(&self.send.idempotency_key(), self.send.created_at).await? {
                return Ok(Some(found));
            }
        }
        Ok(None)
    }

    /// Commits the fact that the mail may go out, and only then takes the step that sends it.
    async fn send(&self, store: &Store, transport: Arc<dyn Transport>) -> Result<Submitted> {
        let (send, has_keys) = (self.send.clone(), self.sender.session.capabilities().key_window.is_some());
        let device = (!has_keys).then(|| self.device(store));
        let Material { request, not_before, claim } = store.read(move |db| material(db, &send, device)).await?;
        let keeps_request = has_keys && request.is_none();
        let request = Bytes::from(match request {
            Some(request) => request,
            None => self.prepare(store, &*transport).await?,
        });
        let (number, mail, idempotency_key) = (self.send.number, self.send.mail.clone(), self.send.idempotency_key());
        let kept = keeps_request.then(|| request.clone());
        let prepared = Prepared { purpose: mail.purpose.clone(), idempotency_key, request, not_before, claim };
        let last_step = transport.begin(prepared).await?;
        let mark = store.write(move |tx| {
            let mut send = tx.send(number)?;
            ensure!(send.mail == mail, "the send was edited meanwhile");
            tx.advance_send(&mut send, Event::AttemptBegan { at: tx.now() })?;
            kept.map_or(Ok(()), |request| tx.store_send_request(number, &request))
        });
        mark.await?;
        Ok(last_step.await?)
    }

    async fn prepare(&self, store: &Store, transport: &dyn Transport) -> Result<Vec<u8>> {
        let OutboxEntry { number, mailbox, mail, state, author, is_automatic, .. } = &self.send;
        let parent = match &mail.purpose {
            Purpose::Reply(parent) if !self.sender.session.capabilities().threads_replies => Some(parent.clone()),
            _ => None,
        };
        let (number, mailbox) = (*number, *mailbox);
        let read = store.read(move |db| {
            let parent = parent.map(|id| db.message_named(Some(mailbox), &id)).transpose()?.flatten();
            let body = parent.map(|parent| db.body(parent.key)).transpose()?.flatten();
            Ok((db.send_files(number)?, body.map(|body| Head::of(&body.raw).ancestry()).unwrap_or_default()))
        });
        let (files, references) = read.await?;
        let is_automatic = *is_automatic || matches!(author, Author::Route | Author::Notice);
        let is_held_here = state.tries().is_some_and(|tries| tries.held_until.is_some());
        let send_at = mail.send_at.filter(|&at| at > store.now() && !is_held_here);
        Ok(transport
            .prepare(&Outgoing { files, send_at, ..mail.clone() }, &Background { references, is_automatic })
            .await?)
    }

    /// An id for this device. No two mirrors have both the same path and the same time of their first listing.
    fn device(&self, store: &Store) -> u32 {
        let first_listed_at = self.sender.mailbox.progress.as_ref().map_or(0, |progress| progress.first_listed_at.0);
        digest(&[store.path().as_os_str().as_bytes(), &first_listed_at.to_le_bytes()]) as u32
    }
}

/// `device` is given if the provider has no idempotency keys, so that an automatic reply needs a claim.
fn material(db: &Db, send: &OutboxEntry, device: Option<u32>) -> Result<Material> {
    let mut material = Material { request: db.send_request(send.number)?, not_before: send.created_at, claim: None };
    // A reply that failed has left its own marks on the message. Those must not stop the retry that the owner asks for.
    if let (Some(device), Some(parent), true) = (device, send.parent, send.is_automatic)
        && !db.has_failed_reply(parent)?
    {
        let remote = |key| db.remote(&db.message(key)?);
        let messages = db.answered_by(send)?.into_iter().map(remote).collect::<Result<_>>()?;
        material.claim = Some(Claim { device, overrides_others: send.is_approved, messages });
        material.not_before = db.message(parent)?.summary.created_at.min(send.created_at);
    }
    Ok(material)
}
