//! The queue of mail to send. `Tx::advance_send` is the only place that changes a send's state.

use anyhow::{Context, Result, ensure};
use rusqlite::{Params, named_params};

use super::{
    Author, Content, Db, Mailbox, MailboxId, Message, NewSend, Origin, OutboxEntry, Topic, Tx, column::Json,
    outbox_row::from_row,
};
use crate::{
    mail::{Accepted, Change, File, Outgoing, parsed, trust::Evidence},
    secrets::random_hex,
    state::{
        delivery,
        reasons::NoAnswer,
        send::{self, Effect, Event, Rejection, Review, State, Status, Tries},
    },
    time::Time,
};

/// Must match the `WHERE` clause of the partial index `outbox_open`, or SQLite would not use the index.
pub(super) const IS_OPEN: &str = "state NOT IN ('sent', 'rejected')";
/// A server that files sent mail itself gets this long to do so, before we look and file our own copy.
const FILING_DELAY: std::time::Duration = std::time::Duration::from_secs(1);

impl Db {
    pub(super) fn select_sends(&self, condition: &str, params: impl Params) -> Result<Vec<OutboxEntry>> {
        self.all(&format!("SELECT * FROM outbox WHERE {condition}"), params, from_row)
    }

    pub fn send(&self, number: i64) -> Result<OutboxEntry> {
        self.select_sends("number = ?", [number])?.pop().context("the send is no longer kept")
    }

    /// By our id, or by the one that the provider gave it.
    pub fn send_named(&self, mailbox: Option<MailboxId>, id: &str) -> Result<Option<OutboxEntry>> {
        let column = if id.starts_with(OutboxEntry::ID_PREFIX) { "id" } else { "provider_id" };
        Ok(self.select_sends(&format!("{column} = ? AND +mailbox = ifnull(?, mailbox)"), (id, mailbox))?.pop())
    }

    /// By its idempotency key, or by that of the tool call that made it.
    pub fn send_keyed(&self, mailbox: MailboxId, key: &str) -> Result<Option<OutboxEntry>> {
        let condition = "(mailbox = ?1 AND key = ?2) OR (caller_key = ?2 AND +mailbox = ?1) ORDER BY number";
        Ok(self.select_sends(condition, (mailbox, key))?.pop())
    }

    /// Sends with one status that is not final, oldest first, from the number after `after` on.
    pub fn sends(&self, status: Status, after: i64, limit: u32) -> Result<Vec<OutboxEntry>> {
        self.select_sends(
            &format!("{IS_OPEN} AND state = ? AND number > ? ORDER BY number LIMIT ?"),
            (status, after, limit),
        )
    }

    /// The sends that no provider has taken and that are not withdrawn, newest first. Notices are left out.
    pub fn unsent(&self, mailboxes: &[MailboxId], limit: u32) -> Result<Vec<OutboxEntry>> {
        let sql = format!(
            "SELECT number FROM outbox INDEXED BY outbox_open
             WHERE {IS_OPEN} AND mailbox IN ({}) AND provider_id IS NULL AND author != ? ORDER BY number DESC LIMIT ?",
            super::find::list_of(mailboxes)
        );
        self.values(&sql, (Author::Notice, limit))?.into_iter().map(|number| self.send(number)).collect()
    }

    /// The oldest sends under review that can expire. If expiry `releases` mail, only routine reviews can, not doubtful
    /// answers or hand-overs.
    pub fn expiring_reviews(&self, releases: bool, limit: u32) -> Result<Vec<OutboxEntry>> {
        let condition = format!("{IS_OPEN} AND state = 'review' AND (reason = ? OR NOT ?) ORDER BY number LIMIT ?");
        self.select_sends(&condition, (send::ReviewKind::Routine, releases, limit))
    }

    pub fn mailboxes_with_sends(&self) -> Result<Vec<Mailbox>> {
        let sql = format!(
            "SELECT DISTINCT mailbox FROM outbox INDEXED BY outbox_open WHERE {IS_OPEN} AND state IN ('queued', 'parked')"
        );
        self.values(&sql, [])?.into_iter().map(|id| self.mailbox(id)).collect()
    }

    /// How many sends have each status that is not final.
    pub fn open_sends(&self) -> Result<Vec<(Status, u32)>> {
        let sql = format!("SELECT state, count(*) AS sends FROM outbox WHERE {IS_OPEN} GROUP BY state");
        self.all(&sql, [], |row| Ok((row.get("state")?, row.get("sends")?)))
    }

    /// Whether a notice is still on its way to the provider.
    pub fn has_unsent_notice(&self) -> Result<bool> {
        self.exists(
            &format!("SELECT 1 FROM outbox WHERE {IS_OPEN} AND state IN ('queued', 'parked') AND author = 'notice'"),
            [],
        )
    }

    pub fn send_files(&self, number: i64) -> Result<Vec<File>> {
        let files = self.first("SELECT files FROM outbox_payload WHERE send = ?", [number], |row| row.json("files"))?;
        files.map_or_else(|| self.files_of_sent_copy(&self.send(number)?), Ok)
    }

    /// A send's files are dropped once the provider has them. After that, they are in the mirror's copy of the mail.
    fn files_of_sent_copy(&self, send: &OutboxEntry) -> Result<Vec<File>> {
        if send.mail.files.is_empty() {
            return Ok(Vec::new());
        }
        let body = self.sent_copy(send)?.map(|copy| self.body(copy.key)).transpose()?.flatten();
        let contents = body.map(|body| parsed::contents(&body.raw)).unwrap_or_default();
        ensure!(contents.len() == send.mail.files.len(), "the files of {} are no longer kept", send.id);
        let with_content = |(file, (_, bytes)): (&File, (_, Vec<u8>))| {
            File::new(file.filename.clone(), file.content_type.clone(), &bytes)
        };
        Ok(send.mail.files.iter().zip(contents).map(with_content).collect())
    }

    /// The mirror's copy of a send that the provider has taken.
    pub fn sent_copy(&self, send: &OutboxEntry) -> Result<Option<Message>> {
        send.state.receipt().map_or(Ok(None), |receipt| self.message_named(Some(send.mailbox), &receipt.message_id))
    }

    pub fn send_request(&self, number: i64) -> Result<Option<Vec<u8>>> {
        self.value("SELECT request FROM outbox_payload WHERE send = ?", [number])
    }
}

impl Tx {
    pub fn queue_send(&self, mut new: NewSend) -> Result<OutboxEntry> {
        let spent_keys = self.take_over_key(new.mailbox, &new.key)?;
        self.keep_recipients_unknown(&new)?;
        let files = serde_json::to_string(&new.mail.files)?;
        for file in &mut new.mail.files {
            file.data = String::new();
        }
        let is_reply = new.is_reply();
        let state = new.review.map_or(State::Queued(Tries::default()), State::Review);
        self.run(
            "INSERT INTO outbox (id, mailbox, key, caller_key, spent_keys, digest, author, parent, counted_for,
                                 created_at, state, mail, is_reply, is_follow_up)
             VALUES (:id, :mailbox, :key, :caller_key, :spent_keys, :digest, :author, :parent, :counted_for,
                     :created_at, :state, :mail, :is_reply, :is_follow_up)",
            named_params! {
                ":id": format!("{}{}", OutboxEntry::ID_PREFIX, random_hex::<12>()),
                ":mailbox": new.mailbox,
                ":key": new.key,
                ":caller_key": new.caller_key,
                ":spent_keys": spent_keys,
                ":digest": new.digest,
                ":author": new.author,
                ":parent": new.parent,
                ":counted_for": new.counted_for,
                ":created_at": self.now(),
                ":state": state.status(),
                ":mail": Json(&new.mail),
                ":is_reply": is_reply,
                ":is_follow_up": new.is_follow_up,
            },
        )?;
        let number = self.connection.last_insert_rowid();
        self.write_send_state(number, &state)?;
        self.run("INSERT INTO outbox_payload (send, files) VALUES (?, ?)", (number, files))?;
        for message in new.also_answers {
            self.run("INSERT INTO also_answers VALUES (?, ?)", (message, number))?;
        }
        let send = self.send(number)?;
        self.announce(&send)?;
        Ok(send)
    }

    /// Takes over the idempotency key of an earlier send that failed or was rejected. Returns how many of the key's
    /// suffixes that send used up, since the provider would refuse them again.
    fn take_over_key(&self, mailbox: MailboxId, key: &str) -> Result<u32> {
        let earlier = self.select_sends("mailbox = ? AND key = ?", (mailbox, key))?.pop();
        let Some(mut earlier) = earlier.filter(|send| send.state.is_dropped()) else { return Ok(0) };
        if let State::Failed { .. } = earlier.state {
            self.advance_send(&mut earlier, Event::Withdrawn(Rejection::Replaced))?;
        }
        self.run("UPDATE outbox SET key = id, caller_key = NULL WHERE number = ?", [earlier.number])?;
        Ok(earlier.spent_keys)
    }

    /// Moves a send on. `send` must have been read in this transaction. Fails with
    /// [`InvalidTransition`](crate::state::InvalidTransition) if the event is not possible in its state.
    pub fn advance_send(&self, send: &mut OutboxEntry, event: Event) -> Result<()> {
        let has_new_reason = matches!(event, Event::ReviewChanged(_));
        let next = send::next(&send.state, event)?;
        let is_news = (next.state.status(), next.state.detail()) != (send.state.status(), send.state.detail());
        send.state = next.state;
        self.write_send_state(send.number, &send.state)?;
        if has_new_reason {
            // The notice that showed the old reason can no longer decide the send, so the owner gets a new one.
            self.run("UPDATE outbox SET mailed = 0 WHERE number = ?", [send.number])?;
            self.nudge(Topic::Pending);
        }
        for effect in next.effects {
            let sql = match effect {
                Effect::ForgetRequest => "UPDATE outbox_payload SET request = NULL WHERE send = ?",
                Effect::DropPayload => "DELETE FROM outbox_payload WHERE send = ?",
                Effect::ChangeKey => "UPDATE outbox SET spent_keys = spent_keys + 1 WHERE number = ?",
            };
            self.run(sql, [send.number])?;
            send.spent_keys += u32::from(effect == Effect::ChangeKey);
        }
        if send.state == State::Rejected(Rejection::Expired) {
            self.advance_answered(send, delivery::Event::DraftDropped(NoAnswer::DraftExpired))?;
        }
        if is_news { self.announce(send) } else { Ok(()) }
    }

    /// Applies the event to the deliveries of the messages that `send` answers, on the routes that may answer them.
    pub(super) fn advance_answered(&self, send: &OutboxEntry, event: delivery::Event) -> Result<()> {
        for key in self.answered_by(send)? {
            // The message is not left unanswered if some other reply stands.
            if !send.state.is_dropped() || !self.is_answered(key)? {
                self.advance_where_possible(
                    self.deliveries(key)?.into_iter().filter(|delivery| delivery.may_answer()),
                    event.clone(),
                )?;
            }
        }
        Ok(())
    }

    /// Releases a send that the owner has approved. `edited`, if given, replaces its mail.
    pub fn approve_send(&self, send: &mut OutboxEntry, edited: Option<Outgoing>) -> Result<()> {
        if !self.exists("SELECT 1 FROM outbox_payload WHERE send = ?", [send.number])? {
            let files = serde_json::to_string(&self.files_of_sent_copy(send)?)?;
            self.run("INSERT INTO outbox_payload (send, files) VALUES (?, ?)", (send.number, files))?;
        }
        let edited = edited.filter(|mail| mail.text != send.mail.text);
        self.record_for(
            send,
            if edited.is_some() { "was edited and approved by the owner" } else { "was approved by the owner" },
        )?;
        self.advance_send(send, Event::Approved { is_edited: edited.is_some() })?;
        send.is_approved = true;
        self.run("UPDATE outbox SET approved = 1 WHERE number = ?", [send.number])?;
        if let Some(mail) = edited {
            self.replace_mail(send, mail)?;
        }
        self.advance_answered(send, delivery::Event::DraftApproved)
    }

    /// Gives a send under review the owner's own text, and keeps it under review for `why`.
    pub fn rewrite_send(&self, send: &mut OutboxEntry, mail: Outgoing, why: Review) -> Result<()> {
        self.record_for(send, "was edited by the owner")?;
        self.advance_send(send, Event::ReviewChanged(why))?;
        self.replace_mail(send, mail)
    }

    fn replace_mail(&self, send: &mut OutboxEntry, mail: Outgoing) -> Result<()> {
        send.mail = mail;
        self.run("UPDATE outbox SET was_edited = 1, mail = ? WHERE number = ?", (Json(&send.mail), send.number))
            .map(drop)
    }

    pub fn store_send_request(&self, number: i64, request: &[u8]) -> Result<()> {
        self.run("UPDATE outbox_payload SET request = ? WHERE send = ?", (request, number)).map(drop)
    }

    /// Records that the provider took a send, and puts it into the mirror and its thread ahead of any listing.
    pub fn accept_send(&self, mailbox: &Mailbox, send: &mut OutboxEntry, accepted: Accepted) -> Result<()> {
        let stage = accepted.stage;
        self.advance_send(send, Event::Accepted(accepted))?;
        self.make_recipients_known(send)?;
        let parent = send
            .parent
            .filter(|_| send.is_reply || send.author == Author::Notice)
            .map(|key| self.message(key))
            .transpose()?;
        let mut summary = send.summary_at(&mailbox.address, stage);
        // Our clock may be behind the provider's, and a reply must sort after its parent.
        summary.created_at =
            self.now().max(parent.as_ref().map_or(Time::EPOCH, |it| Time(it.summary.created_at.0 + 1000)));
        if self.message_named(Some(mailbox.id), &summary.id)?.is_none() {
            self.store_summary(mailbox.id, &summary, Origin::History, self.now())?;
        }
        let Some(copy) = self.sent_copy(send)? else { return Ok(()) };
        if let Some(parent) = parent {
            self.merge_threads(copy.thread, parent.thread)?;
        }
        if send.author == Author::Notice {
            self.hide(copy.key)?;
        }
        // A listing may have shown its failure before this receipt came.
        self.note_if_undelivered(mailbox.id, &copy.summary)
    }

    /// Stores the MIME source of an accepted send, for a provider that has only passed the mail on. Queues what a mail
    /// program would do next: mark the answered mail, and file the copy.
    pub fn keep_sent_copy(&self, mailbox: &Mailbox, send: &OutboxEntry, content: &Content) -> Result<()> {
        for answered in self.answered_by(send)? {
            self.queue_change(answered, &Change::Answered, Time::EPOCH)?;
        }
        let Some(copy) = self.sent_copy(send)? else { return Ok(()) };
        self.store_fetched(mailbox, &copy.summary, copy.origin, &Evidence::default(), content, self.now())?;
        self.queue_change(copy.key, &Change::FileAsSent, self.now() + FILING_DELAY)
    }

    /// Wakes those who wait for news of a send, and adds it to the timeline of each message that it answers.
    fn announce(&self, send: &OutboxEntry) -> Result<()> {
        self.nudge(Topic::Mail);
        self.nudge(Topic::Outbox);
        if send.state.waits_for_a_person() {
            self.nudge(Topic::Pending);
        }
        if send.parent.is_some() {
            // A move of the parent to the trash may have been waiting for this send.
            self.nudge(Topic::Changes);
        }
        let detail = send.state.detail().map(|detail| format!(": {detail}")).unwrap_or_default();
        self.record_for(send, &format!("{}{detail}", send.state.status()))
    }

    /// Adds a line about a send to the timelines of its parent and of the other messages that it answers.
    pub fn record_for(&self, send: &OutboxEntry, what: &str) -> Result<()> {
        let (kind, keys) = match send.author {
            _ if send.is_reply => ("reply", self.answered_by(send)?),
            Author::Notice => ("notice", Vec::from_iter(send.parent)),
            _ => ("forward", Vec::from_iter(send.parent)),
        };
        keys.into_iter().try_for_each(|key| self.record(key, None, &format!("{kind} {} {what}", send.id)))
    }

    /// Ends the backoff of a mailbox's parked sends.
    pub fn retry_parked_sends(&self, mailbox: MailboxId) -> Result<()> {
        let sql = format!("UPDATE outbox SET due_at = 0 WHERE {IS_OPEN} AND state = 'parked' AND mailbox = ?");
        self.run(&sql, [mailbox]).map(drop)
    }
}
