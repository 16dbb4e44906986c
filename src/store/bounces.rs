//! Sends that did not reach a recipient, although the provider took them.

use anyhow::Result;

use super::{
    MailboxId, Message, NewSend, OutboxEntry, Tx,
    column::{Json, digest},
};
use crate::{
    mail::{Address, Outgoing, Sending, Stage, Summary, parsed::Bounce},
    state::{
        delivery,
        reasons::Ending,
        send::{Event, Problem, Setback, State},
    },
};

impl Tx {
    /// Marks the send that produced `sent` as failed, if the provider now reports that it did not reach its recipient.
    pub(super) fn note_if_undelivered(&self, mailbox: MailboxId, sent: &Summary) -> Result<()> {
        let (code, what) = match sent.stage {
            Some(Stage::Bounced) => ("bounced", "it bounced"),
            Some(Stage::Failed) => ("failed", "the provider took it, and could not send it"),
            Some(Stage::Rejected) => {
                ("rejected_at_provider", "it was rejected, or it expired, in the provider's review queue")
            }
            _ => return Ok(()),
        };
        let Some(mut send) = self.send_that_went_out(mailbox, &sent.id)? else { return Ok(()) };
        let message = sent.sending.delivery_detail.as_ref().map_or(what.into(), |detail| format!("{what}: {detail}"));
        self.advance_send(&mut send, Event::Undelivered(Problem { code: code.into(), message }))
    }

    fn send_that_went_out(&self, mailbox: MailboxId, id: &str) -> Result<Option<OutboxEntry>> {
        Ok(self.send_named(Some(mailbox), id)?.filter(|send| matches!(send.state, State::Sent(_))))
    }

    /// Ties a bounce that came as the mail `notice` to the send that caused it. Anyone can write a bounce, so this
    /// only shows the failure to the owner. It never sends anything again.
    pub fn note_bounce(&self, notice: &Message, bounce: &Bounce) -> Result<()> {
        let Some(copy) = self.sent_mail_with_id(notice.mailbox, &bounce.message_ids)? else { return Ok(()) };
        let Some(send) = self.send_that_went_out(copy.mailbox, &copy.summary.id)? else { return Ok(()) };
        self.record(notice.key, None, &format!("it is the bounce of {}", send.id))?;
        self.advance_where_possible(self.deliveries(notice.key)?, delivery::Event::Skip(Ending::Bounce))?;
        let recipients: Vec<_> = send.mail.recipients().filter_map(|recipient| Address::of(recipient).ok()).collect();
        let failed: Vec<_> = recipients.iter().filter_map(|to| Some((to, bounce.reason_for(to)?))).collect();
        // A bounce may name no address, or one that the recipient's mail is passed on to.
        if failed.len() == recipients.len() || recipients.len() == 1 {
            let sending = Sending {
                delivery_status: Some("bounced".into()),
                delivery_detail: Some(format!("{} (see {})", bounce.reason(), notice.summary.id)),
                ..copy.summary.sending.clone()
            };
            let sql = "UPDATE message SET sending = ?, stage = ? WHERE key = ?";
            self.run(sql, (Json(&sending), Stage::Bounced, copy.key))?;
            return self
                .note_if_undelivered(copy.mailbox, &Summary { stage: Some(Stage::Bounced), sending, ..copy.summary });
        }
        for (recipient, reason) in failed {
            let problem = Problem { code: "bounced".into(), message: format!("it bounced: {reason}") };
            self.split_off(&send, recipient, problem, Setback::Refused)?;
        }
        Ok(())
    }

    /// Makes a send of its own for one recipient whom `send` did not reach. It can then be shown, tried again or
    /// dismissed without the other recipients getting the mail twice.
    pub fn split_off(&self, send: &OutboxEntry, recipient: &Address, problem: Problem, setback: Setback) -> Result<()> {
        let hash = digest(&[send.id.as_bytes(), recipient.as_str().as_bytes()]);
        let key = format!("{}rest-{hash:016x}", NewSend::KEY_PREFIX);
        if self.send_keyed(send.mailbox, &key)?.is_some() {
            return Ok(());
        }
        let (to, files) = (vec![recipient.to_string()], self.send_files(send.number)?);
        let mail = Outgoing { to, cc: Vec::new(), bcc: Vec::new(), files, send_at: None, ..send.mail.clone() };
        let mut rest = self.queue_send(NewSend { key, ..NewSend::new(send.mailbox, send.author, mail)? })?;
        self.record_for(send, &format!("did not reach {recipient}; that part is now {}", rest.id))?;
        let message = format!("{} did not reach {recipient}: {}", send.id, problem.message);
        let (problem, retry_at) = (Problem { message, ..problem }, self.now() + crate::retry::backoff(1));
        self.advance_send(&mut rest, Event::AttemptFailed { setback, problem, spends_key: false, retry_at })
    }
}
