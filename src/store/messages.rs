//! Message rows, and reading them.

use std::time::Duration;

use anyhow::{Context, Result};

use super::{Db, MailboxId, Mapped, Row};
use crate::{
    config::Route,
    mail::{Address, Direction, Summary, trust::Trust},
    time::Time,
};

/// A message's row id: its time in milliseconds, or the next free number. Keys therefore sort by time.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Key(pub i64);

impl Key {
    /// A key is at most this far past its message's time. More would take 3.6 million messages with one date.
    pub(super) const DRIFT: Duration = crate::time::HOUR;

    const THREAD_PREFIX: &str = "thr_";

    /// The id by which callers know the thread that has this key.
    pub fn thread_id(self) -> String {
        format!("{}{:x}", Key::THREAD_PREFIX, self.0)
    }

    pub fn of_thread_id(id: &str) -> Option<Key> {
        i64::from_str_radix(id.strip_prefix(Key::THREAD_PREFIX)?, 16).ok().map(Key)
    }

    pub(super) fn at(time: Time) -> Key {
        Key(time.0.max(0) / 1000)
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, strum::EnumString, strum::IntoStaticStr)]
#[strum(serialize_all = "snake_case")]
pub enum Origin {
    /// Inbound mail that goes to the routes.
    New,
    /// Sent mail, and what had been read before the first listing.
    History,
    Imported,
}

impl Origin {
    /// The default origin, for a message that is not known to be history: inbound mail is new, and sent mail is
    /// history.
    pub fn of(summary: &Summary) -> Origin {
        if summary.direction == Direction::Inbound { Origin::New } else { Origin::History }
    }
}

#[derive(Clone, Debug)]
pub struct Message {
    pub key: Key,
    pub mailbox: MailboxId,
    /// The mailbox's address.
    pub address: Address,
    pub thread: Key,
    pub origin: Origin,
    /// With our own read state and labels.
    pub summary: Summary,
    pub has_body: bool,
    pub trust: Trust,
    pub automated: bool,
    /// Why it counts as automated, if it came through a contact form or a group and a person may have written it.
    pub form_or_group: Option<String>,
    /// A notice to the owner, or mail that carries a notice's code. No agent may see it.
    pub is_private: bool,
    pub attachments: u32,
    pub preview: String,
    /// When the body of new mail was stored. No two messages have the same.
    pub arrival: Option<Time>,
    /// Whether it says that it answers another message.
    pub is_reply: bool,
}

impl Message {
    pub fn labels(&self) -> &[String] {
        self.summary.labels.as_deref().unwrap_or_default()
    }

    pub fn is_inbound(&self) -> bool {
        self.summary.direction == Direction::Inbound
    }

    pub fn matches(&self, route: &Route) -> bool {
        route.matches(&self.address, &self.summary, self.labels())
    }

    /// Whether the route's answer to this message would be mailed.
    pub fn is_answerable_by(&self, route: &Route) -> bool {
        let is_to_listed_group = || {
            self.form_or_group.is_some()
                && self.summary.others_addressed(&self.address).iter().any(|group| route.answers_group(group))
        };
        route.replies() && (!self.automated || route.answers_automated(&self.summary) || is_to_listed_group())
    }

    /// Whether a reply to this message would go to one of `recipients`, as its sender or a Reply-To address.
    pub fn reply_goes_to_any<'a>(&self, recipients: impl IntoIterator<Item = &'a String>) -> bool {
        let writers: Vec<_> = self.summary.reply_recipients();
        recipients.into_iter().any(|recipient| Address::of(recipient).is_ok_and(|it| it.is_among(&writers)))
    }

    /// The person against whose cap a reply to this message counts.
    pub fn correspondent(&self, route: Option<&Route>) -> String {
        let sender = || self.summary.sender().map(|sender| sender.to_string()).unwrap_or_default();
        route.map_or_else(sender, |route| route.correspondent(&self.summary))
    }

    /// Whether older mail may belong before it in its thread.
    pub fn continues_a_thread(&self) -> bool {
        self.is_reply || self.summary.conversation_id.is_some()
    }
}

const SELECT: &str = r#"
    SELECT trust, outbound, (SELECT group_concat(name, char(10)) FROM label WHERE label.message = key) AS labels,
           key, mailbox, (SELECT address FROM mailbox WHERE mailbox.id = mailbox) AS address, thread, origin, id,
           created_at, header_from, envelope_from, verified_domain, "to", cc, reply_to, subject, conversation_id,
           size_bytes, unread, deleted_at, flag, stage, sending, automated, form_or_group, is_private, attachments,
           preview, arrival,
           parent_token IS NOT NULL AS is_reply
    FROM message WHERE key = ?"#;

fn message(row: &Row) -> Mapped<Message> {
    let trust: Option<Trust> = row.get("trust")?;
    let outbound = row.get("outbound")?;
    let labels: String = row.get_or_default("labels")?;
    Ok(Message {
        key: row.get("key")?,
        mailbox: row.get("mailbox")?,
        address: row.get("address")?,
        thread: row.get("thread")?,
        origin: row.get("origin")?,
        summary: Summary {
            id: row.get("id")?,
            direction: if outbound { Direction::Outbound } else { Direction::Inbound },
            created_at: row.get("created_at")?,
            header_from: row.get("header_from")?,
            envelope_from: row.get("envelope_from")?,
            verified_domain: row.get("verified_domain")?,
            to: row.json("to")?,
            cc: row.json("cc")?,
            reply_to: row.json("reply_to")?,
            subject: row.get("subject")?,
            conversation_id: row.get("conversation_id")?,
            size_bytes: row.get::<Option<u32>>("size_bytes")?.map(u64::from),
            unread: row.get("unread")?,
            labels: Some(labels.lines().map(str::to_owned).collect()),
            deleted_at: row.get("deleted_at")?,
            flag: row.get("flag")?,
            stage: row.get("stage")?,
            sending: row.json("sending")?,
        },
        has_body: trust.is_some(),
        trust: trust.unwrap_or(if outbound { Trust::Own } else { Trust::Unverified }),
        automated: row.get_or_default("automated")?,
        form_or_group: row.get("form_or_group")?,
        is_private: row.get("is_private")?,
        attachments: row.get_or_default("attachments")?,
        preview: row.get_or_default("preview")?,
        arrival: row.get("arrival")?,
        is_reply: row.get("is_reply")?,
    })
}

impl Db {
    pub fn message(&self, key: Key) -> Result<Message> {
        self.message_if_kept(key)?.context("the message is no longer in the mirror")
    }

    pub fn message_if_kept(&self, key: Key) -> Result<Option<Message>> {
        self.first(SELECT, [key], message)
    }

    pub(super) fn messages(&self, keys: Vec<Key>) -> Result<Vec<Message>> {
        keys.into_iter().map(|key| self.message(key)).collect()
    }

    /// By the provider's id, in one mailbox or in any.
    pub fn message_named(&self, mailbox: Option<MailboxId>, id: &str) -> Result<Option<Message>> {
        self.key_named(mailbox, id)?.map(|key| self.message(key)).transpose()
    }

    pub fn key_named(&self, mailbox: Option<MailboxId>, id: &str) -> Result<Option<Key>> {
        self.value("SELECT key FROM message WHERE id = ? AND mailbox = ifnull(?, mailbox)", (id, mailbox))
    }

    /// The message with this id in each mailbox that has one.
    pub fn messages_named(&self, id: &str) -> Result<Vec<Message>> {
        self.messages(self.values("SELECT key FROM message WHERE id = ?", [id])?)
    }

    pub fn sent_since(&self, mailbox: MailboxId, since: Time) -> Result<Vec<Message>> {
        let sql = "SELECT key FROM message INDEXED BY message_outbound WHERE mailbox = ? AND outbound AND key >= ?";
        self.messages(self.values(sql, (mailbox, Key::at(since)))?)
    }

    pub fn has_mail_from(&self, address: &Address, since: Time) -> Result<bool> {
        self.exists("SELECT 1 FROM message WHERE arrival > ? AND lower_case(header_from) = ?", (since, address))
    }

    /// The newest fetched mail from `sender` among a mailbox's last thousand messages.
    pub fn recent_mail_from(&self, mailbox: MailboxId, sender: &Address) -> Result<Option<Message>> {
        let sql = "SELECT key FROM (SELECT * FROM message INDEXED BY message_mailbox WHERE mailbox = ? ORDER BY key DESC LIMIT 1000)
                   WHERE lower_case(header_from) = ? AND trust IS NOT NULL AND origin != 'imported' AND NOT outbound
                   ORDER BY key DESC";
        self.value(sql, (mailbox, sender))?.map(|key| self.message(key)).transpose()
    }

    pub fn has_written_to(&self, mailbox: MailboxId, address: &Address) -> Result<bool> {
        self.exists("SELECT 1 FROM correspondent WHERE mailbox = ? AND address = ?", (mailbox, address))
    }
}
