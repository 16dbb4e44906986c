//! The notices that were mailed to the owner, and the mail that carries their codes.

use std::collections::BTreeSet;

use anyhow::Result;

use super::{Db, Key, Mapped, Message, Row, Topic, Tx};
use crate::{
    mail::{Address, notice::Code, trust::Trust},
    time::Time,
};

#[derive(Clone, Copy, Debug, PartialEq, Eq, strum::EnumString, strum::IntoStaticStr)]
#[strum(serialize_all = "snake_case")]
pub enum NoticeKind {
    /// It shows one item, and takes a decision on it.
    Item,
    Digest,
    /// A digest whose only news is held mail from strangers.
    Strangers,
}

#[derive(Clone, Debug)]
pub struct Notice {
    pub code: Code,
    pub kind: NoticeKind,
    pub recipient: Address,
    pub created_at: Time,
    /// The held send that an item is about.
    pub send: Option<i64>,
    /// The mail that was handed over or left unanswered, if the item has no send.
    pub message: Option<Key>,
    /// For an item, its version when it was shown. For a digest, the conditions that it named.
    pub version: String,
    /// A decision has been made with its code.
    pub is_spent: bool,
    /// The owner has been told how to answer it.
    pub has_helped: bool,
    /// How often the owner has been told that an answer changed nothing.
    pub responses: u32,
}

impl Notice {
    pub fn new(kind: NoticeKind, recipient: Address, version: String, created_at: Time) -> Notice {
        let (send, message, is_spent, has_helped, responses) = Default::default();
        let code = Code::of(crate::secrets::random_hex::<{ Code::RANDOM_BYTES }>());
        Notice { code, kind, recipient, created_at, send, message, version, is_spent, has_helped, responses }
    }
}

fn from_row(row: &Row) -> Mapped<Notice> {
    Ok(Notice {
        code: row.get("code")?,
        kind: row.get("kind")?,
        recipient: row.get("recipient")?,
        created_at: row.get("created_at")?,
        send: row.get("send")?,
        message: row.get("message")?,
        version: row.get("version")?,
        is_spent: row.get("is_spent")?,
        has_helped: row.get("helped")?,
        responses: row.get("responses")?,
    })
}

impl Db {
    /// The notices whose codes stand in `text`.
    pub fn notices_named_in(&self, text: &str) -> Result<Vec<Notice>> {
        self.notices_with(&Code::all_in(text.as_bytes()))
    }

    fn notices_with(&self, codes: &BTreeSet<Code>) -> Result<Vec<Notice>> {
        codes
            .iter()
            .filter_map(|code| self.first("SELECT * FROM notice WHERE code = ?", [code], from_row).transpose())
            .collect()
    }

    /// The notices that showed this send, one for each of its versions.
    pub fn notices_of_send(&self, number: i64) -> Result<Vec<Notice>> {
        self.all("SELECT * FROM notice WHERE send = ?", [number], from_row)
    }

    /// The `nth` newest notice of a kind, from 1. One that a wrong clock dated in the future is not counted.
    pub fn recent_notice(&self, kind: NoticeKind, nth: u32) -> Result<Option<Notice>> {
        let sql = "SELECT * FROM notice WHERE kind = ? AND created_at <= ? ORDER BY created_at DESC LIMIT 1 OFFSET ?";
        self.first(sql, (kind, self.now(), nth - 1), from_row)
    }
}

impl Tx {
    pub fn store_notice(&self, notice: &Notice) -> Result<()> {
        let Notice { code, kind, recipient, created_at, send, message, version, is_spent, has_helped, responses } =
            notice;
        let sql = "INSERT OR REPLACE INTO notice VALUES (?, ?, ?, ?, ?, ?, ?, ?, ?, ?)";
        self.run(sql, (code, kind, recipient, created_at, send, message, version, is_spent, has_helped, responses))
            .map(drop)
    }

    /// Makes a message private if one of the `codes` in it is a notice's. A restored backup has forgotten the newest
    /// notices, so any code in the subject of our own or the owner's mail counts too.
    pub(super) fn hide_if_coded(&self, key: Key, codes: &BTreeSet<Code>) -> Result<()> {
        let is_ours_with_a_tag = |code: &Code| {
            let sql = "SELECT 1 FROM message WHERE key = ? AND (outbound OR trust = ?) AND instr(subject, ?)";
            self.exists(sql, (key, Trust::Owner, format!("[{code}]")))
        };
        let mut is_private = !self.notices_with(codes)?.is_empty();
        for code in codes {
            is_private |= is_ours_with_a_tag(code)?;
        }
        if is_private { self.hide(key) } else { Ok(()) }
    }

    pub(super) fn hide(&self, key: Key) -> Result<()> {
        self.run("UPDATE message SET is_private = 1, unread = 0 WHERE key = ?", [key]).map(drop)
    }

    /// Queues new private mail, so that it is checked for the owner's decision on a notice.
    pub fn queue_notice_answer(&self, key: Key) -> Result<()> {
        self.nudge(Topic::Pending);
        self.run("INSERT OR IGNORE INTO notice_backlog VALUES (?)", [key]).map(drop)
    }

    /// Takes the mail that is still to be read for a decision, oldest first.
    pub fn take_notice_answers(&self) -> Result<Vec<Message>> {
        let mut keys: Vec<Key> = self.values("DELETE FROM notice_backlog RETURNING message", [])?;
        keys.sort();
        self.messages(keys)
    }
}
