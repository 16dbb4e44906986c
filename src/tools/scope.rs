//! Which mailboxes a call is about. Every look-up by id goes through here, so a narrowed grant holds everywhere.

use std::collections::HashSet;

use anyhow::{Result, bail};

use super::{Call, ToolError};
use crate::{
    mail::Address,
    provider::Capabilities,
    state::send::{Rejection, State},
    store::{Author, Db, Mailbox, MailboxId, Message, Origin, OutboxEntry},
};

/// The mailboxes that a call may touch: one, or all.
#[derive(Clone)]
pub struct Scope {
    call: Call,
    only: Option<Address>,
}

/// What an id can name: a send keeps its own id permanently, and has no message until the provider takes it.
pub enum Named {
    Message(Box<Message>),
    Unsent(Box<OutboxEntry>, Mailbox),
}

impl Call {
    pub(super) fn scope(&self, email: Option<Address>) -> Result<Scope> {
        if let Some((allowed, asked)) = self.grant.mailbox.as_ref().zip(email.as_ref()).filter(|(a, b)| a != b) {
            let error = ToolError::new("forbidden", format!("this connection is limited to {allowed}, not {asked}"));
            bail!(error.remedy("Leave `email` out."));
        }
        Ok(Scope { call: self.clone(), only: email.or_else(|| self.grant.mailbox.clone()) })
    }

    /// The capabilities of this message's provider; `None` for imported mail.
    pub(super) fn capabilities(&self, db: &Db, message: &Message) -> Result<Option<&'static Capabilities>> {
        let account = db.mailbox(message.mailbox)?.account.filter(|_| message.origin != Origin::Imported);
        Ok(account.and_then(|name| Some(Capabilities::of(self.config().account(&name)?.provider))))
    }
}

impl Scope {
    pub fn mailboxes(&self, db: &Db) -> Result<Vec<Mailbox>> {
        match &self.only {
            None => db.mailboxes(),
            Some(address) => {
                let unknown =
                    || ToolError::not_found("mailbox", address.as_str()).remedy("`whoami` lists the mailboxes.");
                Ok(vec![db.mailbox_named(address)?.ok_or_else(unknown)?])
            }
        }
    }

    pub fn ids(&self, db: &Db) -> Result<Vec<MailboxId>> {
        Ok(self.mailboxes(db)?.into_iter().map(|mailbox| mailbox.id).collect())
    }

    pub fn holds(&self, db: &Db, mailbox: MailboxId) -> Result<bool> {
        Ok(self.only.is_none() || self.ids(db)?.contains(&mailbox))
    }

    fn is_served(&self, mailbox: &Mailbox) -> bool {
        mailbox.account_in(&self.call.config()).is_some()
    }

    /// The mailbox that is meant: the one named, else the only one that is served, else the only one.
    pub fn one(&self, db: &Db) -> Result<Mailbox> {
        let mut mailboxes = self.mailboxes(db)?;
        if mailboxes.iter().any(|mailbox| self.is_served(mailbox)) {
            mailboxes.retain(|mailbox| self.is_served(mailbox));
        }
        match mailboxes.len() {
            1 => Ok(mailboxes.remove(0)),
            0 => bail!(
                ToolError::new("no_mailbox", "there is no mailbox yet")
                    .remedy("See `restante status`; for an import, name one with --mailbox.")
            ),
            _ => {
                let some: Vec<_> = mailboxes.iter().take(10).map(|mailbox| mailbox.address.as_str()).collect();
                let error = ToolError::invalid(format!("there are several mailboxes: {}", some.join(", ")));
                bail!(error.remedy("Name one in `email`, or with --mailbox."))
            }
        }
    }

    /// Refuses mail that would wait in the outbox for ever.
    pub fn check_can_send(&self, mailbox: &Mailbox) -> Result<()> {
        if !self.is_served(mailbox) {
            let error = ToolError::new("no_account", format!("no account serves {}", mailbox.address));
            bail!(error.remedy("Run `restante login` for it."));
        }
        Ok(())
    }

    fn only_id(&self, db: &Db) -> Result<Option<MailboxId>> {
        Ok(if self.only.is_some() { self.ids(db)?.pop() } else { None })
    }

    /// The whole ids for `ids`, which may be prefixes, each once and in their order.
    pub fn distinct_ids(&self, db: &Db, ids: &[String]) -> Result<Vec<String>> {
        let (only, mut seen) = (self.only_id(db)?, HashSet::new());
        let whole = ids.iter().map(|id| db.complete_id(only, id.trim(), self.call.grant.owner));
        let mut whole = whole.collect::<Result<Vec<_>>>()?;
        whole.retain(|id| seen.insert(id.clone()));
        Ok(whole)
    }

    /// Takes any unique prefix of an id. Notices and the mail that carries their codes exist only for the owner.
    pub fn find(&self, db: &Db, id: &str) -> Result<Named> {
        let (only, is_owner) = (self.only_id(db)?, self.call.grant.owner);
        let id = &db.complete_id(only, id.trim(), is_owner)?;
        if let Some(message) = db.message_named(only, id)?.filter(|message| is_owner || !message.is_private) {
            self.call.named.lock().push(message.key);
            return Ok(Named::Message(Box::new(message)));
        }
        let send = db.send_named(only, id)?.filter(|send| is_owner || send.author != Author::Notice);
        let send = send.ok_or_else(|| ToolError::not_found("message", id))?;
        Ok(match (db.sent_copy(&send)?, db.mailbox(send.mailbox)?) {
            (Some(message), _) => Named::Message(Box::new(message)),
            (None, mailbox) => Named::Unsent(Box::new(send), mailbox),
        })
    }

    pub fn message(&self, db: &Db, id: &str) -> Result<Message> {
        match self.find(db, id)? {
            Named::Message(message) => Ok(*message),
            Named::Unsent(send, _) => {
                let (what, remedy) = match send.state {
                    State::Rejected(Rejection::Cancelled) => {
                        ("was cancelled", "A cancelled send cannot be restored. If it is still wanted, send it anew.")
                    }
                    State::Rejected(_) | State::Failed { .. } => ("was not sent", "`get_message` shows why."),
                    State::Review(_) => ("is held for review", "Try again once the owner has approved it."),
                    _ => ("has not gone out", "Try again once it has been sent."),
                };
                let error = ToolError::new(
                    "message_not_yet_delivered",
                    format!("{id} {what} (state: {})", send.state.status()),
                );
                bail!(ToolError { retryable: !send.state.is_dropped(), ..error.remedy(remedy) })
            }
        }
    }
}
