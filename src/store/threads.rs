//! Threads: messages that name a common Message-ID or conversation id, in whatever order they arrive.

use anyhow::Result;

use super::{Db, Key, MailboxId, Message, Topic, Tx, column::digest};
use crate::time::Time;

/// A hash of a Message-ID or a conversation id, within one mailbox.
#[derive(Clone, Copy)]
pub(super) struct Token(pub i64);

impl Token {
    pub fn of_message(mailbox: MailboxId, id: &str) -> Token {
        Token(digest(&[&mailbox.0.to_le_bytes(), b"message", id.as_bytes()]))
    }

    fn of_conversation(mailbox: MailboxId, id: &str) -> Token {
        Token(digest(&[&mailbox.0.to_le_bytes(), b"conversation", id.as_bytes()]))
    }
}

impl Db {
    /// The newest `limit` messages of a thread that are not private, oldest first.
    pub fn thread(&self, thread: Key, before: Option<Key>, limit: u32) -> Result<Vec<Message>> {
        let sql = "SELECT key FROM message WHERE thread = ? AND key < ? AND NOT is_private ORDER BY key DESC LIMIT ?";
        let mut messages = self.messages(self.values(sql, (thread, before.unwrap_or(Key(i64::MAX)), limit))?)?;
        messages.sort_by_key(|message| (message.summary.created_at, message.key));
        Ok(messages)
    }

    /// How many messages of a thread come before `key`.
    pub fn place_in_thread(&self, thread: Key, key: Key) -> Result<u32> {
        self.count("SELECT count(*) FROM message WHERE thread = ? AND key < ?", (thread, key))
    }

    /// Whether inbound mail of the mailbox is still to be fetched. Until then, its thread may not be known.
    pub fn has_unfetched_inbound(&self, mailbox: MailboxId) -> Result<bool> {
        let sql =
            "SELECT 1 FROM fetch CROSS JOIN message ON key = fetch.message WHERE fetch.mailbox = ? AND NOT outbound";
        self.exists(sql, [mailbox])
    }

    pub fn thread_of(&self, key: Key) -> Result<Key> {
        Ok(self.value("SELECT thread FROM message WHERE key = ?", [key])?.unwrap_or(key))
    }

    pub fn conversation_thread(&self, mailbox: MailboxId, conversation_id: &str) -> Result<Option<Key>> {
        self.linked_thread(Token::of_conversation(mailbox, conversation_id))
    }

    fn linked_thread(&self, token: Token) -> Result<Option<Key>> {
        self.value("SELECT thread FROM link JOIN message ON key = link.message WHERE link.token = ?", [token.0])
    }

    fn parent_key(&self, key: Key) -> Result<Option<Key>> {
        let sql = "SELECT parent.key FROM message this JOIN link ON link.token = this.parent_token
                   JOIN message parent ON parent.key = link.message AND parent.token = link.token WHERE this.key = ?";
        self.value(sql, [key])
    }

    /// The message that this one answers, by its Message-ID.
    pub fn parent(&self, key: Key) -> Result<Option<Message>> {
        self.parent_key(key)?.map(|key| self.message(key)).transpose()
    }

    /// Whether the mirror has the message that this one answers. A provider may hide the Message-ID of our own mail,
    /// so an answer to that is known by its conversation id.
    pub fn holds_parent(&self, key: Key) -> Result<bool> {
        let sql = "SELECT 1 FROM message this JOIN message ours INDEXED BY message_thread ON ours.thread = this.thread
                   WHERE this.key = ? AND this.conversation_id IS NOT NULL AND ours.key < this.key AND ours.outbound";
        Ok(self.parent_key(key)?.is_some() || self.exists(sql, [key])?)
    }

    /// The mailbox's sent mail that bears the first of these Message-IDs that any does.
    pub(super) fn sent_mail_with_id(&self, mailbox: MailboxId, ids: &[String]) -> Result<Option<Message>> {
        let sql = "SELECT sent.key FROM link JOIN message linked ON linked.key = link.message
                   JOIN message sent INDEXED BY message_thread ON sent.thread = linked.thread
                   WHERE link.token = ?1 AND sent.token = ?1 AND sent.outbound";
        for id in ids {
            if let Some(key) = self.value(sql, [Token::of_message(mailbox, id).0])? {
                return self.message(key).map(Some);
            }
        }
        Ok(None)
    }

    /// The mailbox's sent mail that answers `parent`, whether we or another client sent it.
    pub fn sent_replies(&self, parent: Key) -> Result<Vec<Message>> {
        let sql = "SELECT reply.key FROM message parent
                   JOIN message reply INDEXED BY message_sent_reply ON reply.parent_token = parent.token
                   WHERE parent.key = ? AND reply.outbound AND NOT reply.is_private
                     -- Two messages can bear one Message-ID.
                     AND reply.created_at > parent.created_at
                     AND NOT EXISTS (SELECT 1 FROM outbox WHERE provider_id = reply.id
                                     AND (outbox.parent != parent.key OR author = 'notice'))";
        self.messages(self.values(sql, [parent])?)
    }

    /// The newest message of each thread that is neither in the trash nor private, newest first.
    pub fn thread_heads(
        &self,
        mailboxes: &[MailboxId],
        (since, until): (Option<Time>, Option<Time>),
        before: Option<Key>,
        limit: u32,
    ) -> Result<Vec<Message>> {
        let sql = format!(
            "SELECT key FROM message head INDEXED BY message_mailbox
             WHERE mailbox IN ({}) AND key >= ? AND key < ? AND created_at >= ? AND created_at < ?
               AND deleted_at IS NULL AND NOT is_private
               AND NOT EXISTS (SELECT 1 FROM message later INDEXED BY message_thread
                               WHERE later.thread = head.thread AND later.key > head.key
                                 AND later.deleted_at IS NULL AND NOT later.is_private)
             ORDER BY key DESC LIMIT ?",
            super::find::list_of(mailboxes)
        );
        let (since, until) = (since.unwrap_or(Time(i64::MIN)), until.unwrap_or(Time(i64::MAX)));
        let before = before.unwrap_or(Key(i64::MAX)).min(Key::at(until + Key::DRIFT));
        self.messages(self.values(&sql, (Key::at(since), before, since, until, limit))?)
    }
}

impl Tx {
    pub(super) fn join_conversation(&self, mailbox: MailboxId, key: Key, id: Option<&str>) -> Result<()> {
        let Some(id) = id else { return Ok(()) };
        self.join_thread(key, None, [Token::of_conversation(mailbox, id)]).map(drop)
    }

    /// Merges the message's thread with that of every token, and returns the result.
    pub(super) fn join_thread(
        &self,
        key: Key,
        own: Option<Token>,
        named: impl IntoIterator<Item = Token>,
    ) -> Result<Key> {
        let mut thread = self.thread_of(key)?;
        for (token, is_own) in own.map(|token| (token, true)).into_iter().chain(named.into_iter().map(|t| (t, false))) {
            let linked = self.linked_thread(token)?;
            if let Some(other) = linked {
                thread = self.merge_threads(thread, other)?;
                if is_own {
                    self.note_shared_token(key, token)?;
                }
            }
            if is_own || linked.is_none() {
                self.run("INSERT OR REPLACE INTO link VALUES (?, ?)", (token.0, key))?;
            }
        }
        Ok(thread)
    }

    /// If another message bears the same Message-ID as this one, marks both.
    fn note_shared_token(&self, key: Key, token: Token) -> Result<()> {
        let sql = "SELECT key FROM link JOIN message ON key = link.message
                   WHERE link.token = ?1 AND message.token = ?1 AND key != ?2";
        if let Some(other) = self.value::<Key>(sql, (token.0, key))? {
            for key in [key, other] {
                self.run("UPDATE message SET shares_token = 1 WHERE key = ?", [key])?;
            }
        }
        Ok(())
    }

    /// Returns the merged thread. A thread of one message joins the other, so a long thread is not rewritten each time.
    pub(super) fn merge_threads(&self, ours: Key, other: Key) -> Result<Key> {
        if ours == other {
            return Ok(ours);
        }
        let is_alone = !self.exists("SELECT 1 FROM message WHERE thread = ? LIMIT 1 OFFSET 1", [ours])?;
        let (kept, dropped) = if is_alone { (other, ours) } else { (ours, other) };
        // One row at a time, for the reason given at `store_content`.
        for key in self.values::<Key>("SELECT key FROM message WHERE thread = ?", [dropped])? {
            self.run("UPDATE message SET thread = ? WHERE key = ?", (kept, key))?;
            for route in self.values::<String>("SELECT route FROM delivery WHERE message = ?", [key])? {
                self.run("UPDATE delivery SET thread = ? WHERE message = ? AND route = ?", (kept, key, route))?;
            }
        }
        for number in self.values::<i64>("SELECT number FROM thread_mark WHERE thread = ?", [dropped])? {
            self.run("UPDATE thread_mark SET thread = ? WHERE number = ?", (kept, number))?;
        }
        self.nudge(Topic::Mail);
        Ok(kept)
    }
}
