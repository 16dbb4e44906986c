//! Puts restante's own mail to the owner into the outbox.

use anyhow::Result;

use crate::{
    mail::{
        Outgoing,
        plain::{head, one_line},
    },
    store::{Author, MailboxId, NewSend, Notice, Tx},
};

pub const DIGEST_SUBJECT: &str = "restante needs your attention";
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
