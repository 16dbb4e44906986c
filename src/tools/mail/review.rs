//! Which of an agent's sends a person must see first, by `[sends] review`.
//!
//! A *listed* address is the owner's, or one that the owner has allowed. A *known recipient* is listed, is the
//! mailbox itself, or is known from sent mail.

use anyhow::Result;

use crate::{
    config::{Config, Review as Rule},
    mail::{Address, Outgoing, Purpose, repeat, trust::Trust},
    state::send::Review,
    store::{Db, Mailbox, Message, Sender, Tx},
    time::Time,
    tools::Call,
};

/// How many of a thread's latest messages are read for what a reply's recipient has already.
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
                let is_new = |it: &Address| Ok(!is_ours(mailbox, it) && !tx.has_written_to(mailbox.id, it)?);
                first_recipient(mail, is_new)?.map(|address| Review::routine(format!("{address} is a new recipient")))
            }
            Rule::Risky => {
                self.sightings.write(tx)?;
                risk(tx, &config, mailbox, parent, mail)?.map(Review::doubtful)
            }
        })
    }
}

/// Why a stranger's mail could have caused this send; `None` if it could not.
fn risk(
    db: &Db,
    config: &Config,
    mailbox: &Mailbox,
    parent: Option<&Message>,
    mail: &Outgoing,
) -> Result<Option<String>> {
    let is_unknown = |it: &Address| Ok(!is_known_recipient(db, config, mailbox, it)?);
    let Some(unknown) = first_recipient(mail, is_unknown)? else { return Ok(None) };
    if !has_read_a_stranger(db, config)? {
        return Ok(None);
    }
    let Some(parent) = parent.filter(|parent| is_plain_reply(mail, parent)) else {
        return Ok(Some(format!("{unknown} is not a known recipient, and {AFTER_A_STRANGER}")));
    };
    // The name beside an address is the agent's text too.
    let parts = [&mail.text].into_iter().chain(&mail.html).chain(&mail.conversation_id);
    let text = parts.chain(mail.recipients()).chain(&mail.reply_to).map(String::as_str).collect::<Vec<_>>().join("\n");
    let Texts { shared, withheld } = Texts::for_reply(db, parent, &unknown)?;
    let reply = repeat::Reply::new(&text, &shared.join("\n"));
    Ok(withheld.iter().find_map(|other| reply.repeats(other)).map(|what| {
        format!("this reply repeats a {what} from mail that {unknown} has not seen, and {AFTER_A_STRANGER}")
    }))
}

fn first_recipient(mail: &Outgoing, is_wanted: impl Fn(&Address) -> Result<bool>) -> Result<Option<Address>> {
    for recipient in mail.recipients() {
        let address = Address::of(recipient)?;
        if is_wanted(&address)? {
            return Ok(Some(address));
        }
    }
    Ok(None)
}

fn is_known_recipient(db: &Db, config: &Config, mailbox: &Mailbox, address: &Address) -> Result<bool> {
    Ok(is_ours(mailbox, address)
        || db.is_listed(&config.routes, mailbox, address)?
        || db.is_known_from_sent_mail(mailbox.id, address)?)
}

fn is_ours(mailbox: &Mailbox, address: &Address) -> bool {
    *address == mailbox.address || mailbox.owner.as_ref() == Some(address)
}

fn has_read_a_stranger(db: &Db, config: &Config) -> Result<bool> {
    for Sender { mailbox, trust, address } in db.senders_shown()? {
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

/// What the recipient of a reply has already, and what else the agent was shown.
#[derive(Default)]
struct Texts {
    /// The texts of the thread's messages that the recipient sent or received, newest first.
    shared: Vec<String>,
    withheld: Vec<String>,
}

impl Texts {
    /// Being in the thread is not enough: anyone can join one by `References` or by its conversation id.
    fn for_reply(db: &Db, parent: &Message, recipient: &Address) -> Result<Texts> {
        let mut texts = Texts::default();
        for (member, text) in db.texts_shown(parent.thread)? {
            match member.map(|key| db.message(key)).transpose()? {
                Some(member) if is_party_to(recipient, &member, db.now()) => texts.shared.push(text),
                _ => texts.withheld.push(text),
            }
        }
        let members = db.thread(parent.thread, None, OWN_THREAD_DEPTH)?.into_iter().chain([parent.clone()]);
        for member in members.filter(|member| is_party_to(recipient, member, db.now())) {
            texts.shared.extend(db.body(member.key)?.map(|body| body.parsed().text.whole().to_owned()));
            let summary = &member.summary;
            let headers = [&summary.subject].into_iter().chain(&summary.header_from).chain(&summary.reply_to);
            texts.shared.extend(headers.chain(summary.recipients()).cloned());
        }
        // Only the first codes count, so the newest text comes first.
        texts.shared.reverse();
        Ok(texts)
    }
}

fn is_party_to(address: &Address, message: &Message, now: Time) -> bool {
    let summary = &message.summary;
    let has_gone_out = !summary.is_in_review() && !summary.has_failed() && !summary.sending.is_scheduled_after(now);
    has_gone_out && address.is_among(summary.header_from.iter().chain(summary.recipients()))
}
