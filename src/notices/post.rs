//! Puts restante's own mail to the owner into the outbox.

use anyhow::Result;

use crate::{
    mail::{
        Address, Outgoing,
        plain::{head, one_line},
    },
    store::{Author, MailboxId, Message, NewSend, Notice, Tx},
};

const SUBJECT_CHARS: usize = 200;

/// The code stands first in the subject and in the text, so that every answer and every quote has it.
pub fn notice(tx: &Tx, from: MailboxId, notice: &Notice, subject: &str, text: &str) -> Result<()> {
    let code = &notice.code;
    let subject = format!("[{code}] {}", head(&one_line(subject), SUBJECT_CHARS));
    plain(tx, from, notice, subject, format!("Notice {code}\n\n{text}"))
}

/// Records a notice, and mails it with exactly this subject and text.
pub fn plain(tx: &Tx, from: MailboxId, notice: &Notice, subject: String, text: String) -> Result<()> {
    let mail = Outgoing { to: vec![notice.recipient.to_string()], subject, text, ..Outgoing::default() };
    tx.store_notice(notice)?;
    tx.queue_send(NewSend::new(from, Author::Notice, mail)?).map(drop)
}

/// Mail to `owner` in the thread of a message of theirs. It goes to nobody else, whatever that message's Reply-To says.
pub fn response(message: &Message, owner: &Address, text: String) -> Result<NewSend> {
    let mut mail = Outgoing::reply(&message.summary, text.replace('\0', ""));
    if mail.to.iter().any(|recipient| Address::of(recipient).ok().as_ref() != Some(owner)) {
        (mail.purpose, mail.to) = (Default::default(), vec![owner.to_string()]);
    }
    Ok(NewSend { parent: Some(message.key), ..NewSend::new(message.mailbox, Author::Notice, mail)? })
}
