//! Which of an agent's sends a person must see first, by `[sends] review`.

use anyhow::Result;

use crate::{
    config::{Config, Review as Rule},
    mail::{Address, Outgoing, Purpose, repeat, trust::Trust},
    state::send::Review,
    store::{Db, Mailbox, Message, Tx, Writer},
    tools::Call,
};

/// A reply may repeat what so many of its thread's latest messages say.
const OWN_THREAD_DEPTH: u32 = 20;
const AFTER_A_STRANGER: &str = "the agent has read a stranger's mail in the last day";

impl Call {
    pub(super) fn review(
        &self,
        tx: &Tx,
        mailbox: &Mailbox,
        parent: Option<&Message>,
        mail: &Outgoing,
    ) -> Result<Option<Review>> {
        let config = self.config();
        Ok(match config.sends.review {
            _ if self.grant.owner => None,
            Rule::Never => None,
            Rule::Always => Some(Review::routine("every send of an agent's is reviewed")),
            Rule::NewRecipients => {
                let is_known = |it: &Address| Ok(is_ours(mailbox, it) || tx.has_written_to(mailbox.id, it)?);
                first_unknown(mail, is_known)?.map(|address| Review::routine(format!("{address} is a new recipient")))
            }
            Rule::Risky => {
                self.sightings.write(tx)?;
                risk(tx, &config, mailbox, parent, mail)?.map(Review::doubtful)
            }
        })
    }
}

/// Why the send could be a stranger's doing, if it could.
fn risk(
    db: &Db,
    config: &Config,
    mailbox: &Mailbox,
    parent: Option<&Message>,
    mail: &Outgoing,
) -> Result<Option<String>> {
    let is_known = |it: &Address| {
        Ok(is_ours(mailbox, it)
            || db.is_listed(&config.routes, mailbox, it)?
            || db.has_chosen_to_write_to(mailbox.id, it)?)
    };
    let Some(unknown) = first_unknown(mail, is_known)? else { return Ok(None) };
    if !has_read_a_stranger(db, config)? {
        return Ok(None);
    }
    let Some(parent) = parent.filter(|parent| is_plain_reply(mail, parent)) else {
        return Ok(Some(format!("{unknown} is not a known recipient, and {AFTER_A_STRANGER}")));
    };
    let text = [Some(&mail.text), mail.html.as_ref(), mail.conversation_id.as_ref()];
    let text = text.into_iter().flatten().map(String::as_str).collect::<Vec<_>>().join("\n");
    let reply = repeat::Reply::new(&text, &text_of_thread(db, parent)?);
    let repeated = db.texts_shown(parent.thread, false)?.iter().find_map(|other| reply.repeats(other));
    Ok(repeated
        .map(|what| format!("this reply to {unknown} repeats a {what} from another thread, and {AFTER_A_STRANGER}")))
}

fn first_unknown(mail: &Outgoing, is_known: impl Fn(&Address) -> Result<bool>) -> Result<Option<Address>> {
    for recipient in mail.recipients() {
        let address = Address::of(recipient)?;
        if !is_known(&address)? {
            return Ok(Some(address));
        }
    }
    Ok(None)
}

fn is_ours(mailbox: &Mailbox, address: &Address) -> bool {
    *address == mailbox.address || mailbox.owner.as_ref() == Some(address)
}

fn has_read_a_stranger(db: &Db, config: &Config) -> Result<bool> {
    for Writer { mailbox, trust, address } in db.writers_shown()? {
        let is_trusted = match (trust, mailbox, address.and_then(|address| Address::of(&address).ok())) {
            (Some(Trust::Owner | Trust::Own), ..) => true,
            (Some(Trust::Verified), Some(mailbox), Some(address)) => {
                db.is_listed(&config.routes, &db.mailbox(mailbox)?, &address)?
            }
            _ => false,
        };
        if !is_trusted {
            return Ok(true);
        }
    }
    Ok(false)
}

/// Whether the mail is only text, and goes only to the From address of `parent`.
fn is_plain_reply(mail: &Outgoing, parent: &Message) -> bool {
    let is_sender = |recipient: &String| Address::of(recipient).ok() == parent.summary.sender();
    parent.is_inbound()
        && !matches!(mail.purpose, Purpose::Forward(_))
        && mail.files.is_empty()
        && mail.recipients().chain(&mail.reply_to).all(is_sender)
}

fn text_of_thread(db: &Db, message: &Message) -> Result<String> {
    let mut texts = db.texts_shown(message.thread, true)?;
    for member in db.thread(message.thread, None, OWN_THREAD_DEPTH)?.into_iter().chain([message.clone()]) {
        texts.extend(db.body(member.key)?.map(|body| body.parsed().text.whole().to_owned()));
        texts.extend([member.summary.subject].into_iter().chain(member.summary.header_from));
    }
    // Only the first codes count, so the newest text comes first.
    texts.reverse();
    Ok(texts.join("\n"))
}
