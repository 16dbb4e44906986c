//! Writes outgoing mail as MIME.

use base64::{Engine, prelude::BASE64_STANDARD};
use mail_builder::{
    MessageBuilder,
    headers::{address, raw::Raw},
};
use serde::{Deserialize, Serialize};

use super::sent;
use crate::{
    mail::{Address, Outgoing, Purpose},
    provider::{Background, Fault, FaultKind, mime},
};

/// A long thread's `References` keep the first id and the last so many.
const LAST_REFERENCES: usize = 20;
const MAX_ID_BYTES: usize = 900;

/// A send as it is prepared. Its id and its date are added when it goes out.
#[derive(Serialize, Deserialize)]
pub struct Request {
    mail: Outgoing,
    references: Vec<String>,
    is_automatic: bool,
}

impl Request {
    pub fn new(mail: &Outgoing, Background { references, is_automatic }: &Background) -> Result<Request, Fault> {
        if mail.template.is_some() {
            return Err(Fault::invalid("an IMAP mailbox has no templates; give `subject` and `text`"));
        }
        if mail.send_at.is_some() {
            return Err(Fault::new(FaultKind::CannotSchedule, "cannot_schedule", "SMTP cannot schedule mail"));
        }
        // The ids are the sender's text, and go into a header as they are.
        let is_safe =
            |id: &&String| id.len() <= MAX_ID_BYTES && id.bytes().all(|c| c.is_ascii_graphic() && !b"<>".contains(&c));
        let has_parent = references.last().is_some_and(|id| is_safe(&id));
        let mut references: Vec<_> = references.iter().filter(|id| has_parent && is_safe(id)).cloned().collect();
        if references.len() > LAST_REFERENCES + 1 {
            references.drain(1..references.len() - LAST_REFERENCES);
        }
        Ok(Request { mail: mail.clone(), references, is_automatic: *is_automatic })
    }

    /// Everyone who gets the mail, each once. Only this list has the Bcc recipients.
    pub fn recipients(&self) -> Result<Vec<Address>, Fault> {
        let mut all = Vec::new();
        for recipient in self.mail.recipients() {
            let address = Address::of(recipient).map_err(Fault::invalid)?;
            if !all.contains(&address) {
                all.push(address);
            }
        }
        Ok(all)
    }

    pub fn mime(&self, from: &Address, id: &str) -> Result<Vec<u8>, Fault> {
        let Request { mail, references, is_automatic } = self;
        let mut message = MessageBuilder::new()
            .from(from.for_smtp())
            .to(address_list(&mail.to)?)
            .subject(mail.subject.as_str())
            .message_id(sent::message_id(from, id))
            .header(sent::ID_HEADER, Raw::new(id))
            .text_body(with_plain_line_ends(&mail.text));
        if !mail.cc.is_empty() {
            message = message.cc(address_list(&mail.cc)?);
        }
        if !mail.reply_to.is_empty() {
            message = message.reply_to(address_list(&mail.reply_to)?);
        }
        if let Some(parent) = references.last() {
            message = message.in_reply_to(parent.as_str()).references(references.clone());
        }
        if *is_automatic {
            let is_reply = matches!(mail.purpose, Purpose::Reply(_));
            message =
                message.header("Auto-Submitted", Raw::new(if is_reply { "auto-replied" } else { "auto-generated" }));
        }
        if let Some(html) = &mail.html {
            message = message.html_body(with_plain_line_ends(html));
        }
        for file in &mail.files {
            let bytes = BASE64_STANDARD.decode(&file.data).map_err(Fault::invalid)?;
            message = message.attachment(file.content_type.as_str(), file.filename.as_str(), bytes);
        }
        let mut raw = message.write_to_vec().map_err(Fault::invalid)?;
        if !raw.ends_with(b"\r\n") {
            raw.extend(b"\r\n");
        }
        Ok(raw)
    }
}

/// Servers disagree on whether a lone carriage return ends a line, which lets text pass for SMTP commands.
fn with_plain_line_ends(text: &str) -> String {
    text.replace("\r\n", "\n").replace('\r', "\n")
}

fn address_list(recipients: &[String]) -> Result<address::Address<'static>, Fault> {
    let party = |written: &String| Ok(mime::party(written, Address::of(written).map_err(Fault::invalid)?.for_smtp()));
    recipients.iter().map(party).collect::<Result<_, _>>().map(address::Address::new_list)
}
