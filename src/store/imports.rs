//! Mail from files, which is stored unless the mailbox has it already.

use anyhow::Result;

use super::{Content, Key, Mailbox, Origin, Tx, threads::Token};
use crate::mail::{
    Summary,
    trust::{Evidence, Trust},
};

/// Mail without a Message-ID is compared with at most this many messages of its size.
const MAX_CANDIDATES: u32 = 50;

impl Tx {
    /// Returns false if the message was there already.
    pub fn store_imported(&self, mailbox: &Mailbox, summary: &Summary, content: &Content) -> Result<bool> {
        if self.key_named(Some(mailbox.id), &summary.id)?.is_some() || self.has_same_bytes(mailbox, content)? {
            return Ok(false);
        }
        let key = self.insert(mailbox.id, summary, Origin::Imported)?;
        self.store_content(mailbox, key, summary, content, &Evidence::default(), (Trust::Unverified, None))?;
        Ok(true)
    }

    /// Whether the mailbox has this mail under any id. An mbox adds a final line break to mail that lacks one.
    fn has_same_bytes(&self, mailbox: &Mailbox, content: &Content) -> Result<bool> {
        let raw = content.raw();
        let size = u32::try_from(raw.len())?;
        let candidates: Vec<Key> = match &content.parsed().message_id {
            Some(id) => {
                let sql = "SELECT same.key FROM link JOIN message linked ON linked.key = link.message
                           JOIN message same INDEXED BY message_thread ON same.thread = linked.thread
                           WHERE link.token = ?1 AND linked.token = ?1 AND same.token = ?1 LIMIT ?2";
                self.values(sql, (Token::of_message(mailbox.id, id).0, MAX_CANDIDATES))?
            }
            None => {
                let sql = "SELECT key FROM message INDEXED BY message_without_token
                           WHERE token IS NULL AND trust IS NOT NULL AND size_bytes IN (?1, ?1 - 1) AND mailbox = ?2 LIMIT ?3";
                self.values(sql, (size, mailbox.id, MAX_CANDIDATES))?
            }
        };
        for key in candidates {
            if self.body(key)?.is_some_and(|it| it.raw == raw || raw.strip_suffix(b"\n") == Some(&it.raw)) {
                return Ok(true);
            }
        }
        Ok(false)
    }
}
