//! Bodies: the raw message, kept whole, and its place in a thread.

use std::{collections::BTreeSet, sync::Arc};

use anyhow::Result;
use rusqlite::params;
use sha2::{Digest, Sha256};

use super::{
    Db, Derived, Key, Mailbox, Message, Origin, Source, Topic, Tx,
    column::Json,
    search_backlog::When,
    source::{compress, decompress},
    threads::Token,
};
use crate::{
    mail::{
        Address, Direction, Summary,
        notice::Code,
        parsed::Party,
        trust::{self, Evidence, Trust},
    },
    time::{DAY, Time},
};

/// Only the first and the last so many references place a message in a thread; a header may hold thousands.
const REFERENCES_AT_EACH_END: usize = 25;

/// A message parsed and compressed. This is the slow part of storing one, so it is done before the write.
pub struct Content {
    derived: Derived,
    compressed: Vec<u8>,
    /// Whatever in it looks like the code of a notice.
    codes: BTreeSet<Code>,
}

impl Content {
    pub fn of(raw: Vec<u8>) -> Result<Content> {
        let (compressed, derived) = (compress(&raw)?, Derived::of(Source::new(raw))?);
        Ok(Content { compressed, codes: Code::all_in_mail(derived.raw(), derived.source.parsed()), derived })
    }

    pub fn parsed(&self) -> &crate::mail::parsed::ParsedMail {
        self.derived.source.parsed()
    }

    pub fn raw(&self) -> &[u8] {
        self.derived.raw()
    }

    /// For mail that no provider has described. Its id comes from its bytes, so importing it again adds nothing.
    /// `stored_at` is the time in its mbox envelope or of its file, and dates mail that has no other time.
    pub fn imported(raw: Vec<u8>, mailbox: &Address, stored_at: Option<Time>) -> Result<(Summary, Content)> {
        let content = Content::of(raw)?;
        let parsed = content.derived.source.parsed();
        let addresses = |parties: &[Party]| parties.iter().map(|party| party.address.clone()).collect();
        // Mail with a date in the future would stand above all new mail.
        let is_past = |date: &Time| *date < Time::now() + DAY;
        let date = parsed.date.map(Time::from).filter(is_past);
        let received = || crate::mail::parsed::Head::of(&content.derived.source.raw).received_at().filter(is_past);
        let mut summary = Summary {
            id: format!("imp_{}", hex::encode(&Sha256::digest(&content.derived.source.raw)[..10])),
            created_at: date.or_else(received).or(stored_at.filter(is_past)).unwrap_or_else(Time::now),
            header_from: parsed.from.as_ref().map(|party| party.address.clone()),
            to: addresses(&parsed.to),
            cc: addresses(&parsed.cc),
            reply_to: addresses(&parsed.reply_to),
            ..Summary::default()
        };
        if summary.sender().as_ref() == Some(mailbox) {
            summary.direction = Direction::Outbound;
        }
        Ok((summary, content))
    }
}

pub struct Body {
    pub source: Arc<Source>,
    pub evidence: Evidence,
}

impl std::ops::Deref for Body {
    type Target = Source;
    fn deref(&self) -> &Source {
        &self.source
    }
}

impl Db {
    pub fn body(&self, key: Key) -> Result<Option<Body>> {
        let found = self.first("SELECT evidence, raw FROM body WHERE message = ?", [key], |row| {
            let frame = row.bytes("raw")?;
            let source = self.just_stored.take(frame).map_or_else(|| decompress(frame).map(Source::new), Ok);
            Ok((row.json("evidence")?, source))
        })?;
        found.map(|(evidence, source)| Ok(Body { source: source?, evidence })).transpose()
    }

    pub fn evidence(&self, key: Key) -> Result<Evidence> {
        Ok(self
            .first("SELECT evidence FROM body WHERE message = ?", [key], |row| row.json("evidence"))?
            .unwrap_or_default())
    }

    /// Whether the same mail was stored before. A forged copy cannot stand in for a proven one.
    pub fn is_second_copy(&self, message: &Message) -> Result<bool> {
        let sql =
            "SELECT 1 FROM message this CROSS JOIN message other INDEXED BY message_thread ON other.thread = this.thread
                   WHERE this.key = ? AND this.shares_token AND other.fingerprint = this.fingerprint
                     AND other.trust = this.trust AND ifnull(other.arrival, 0) < this.arrival";
        let mut is_copy = self.exists(sql, [message.key])?;
        // Anyone can change the headers that a signature leaves out, and with them the fingerprint and the thread.
        for signature in self.evidence(message.key)?.signatures {
            let sql = "SELECT 1 FROM signature WHERE digest = ? AND message <> ?";
            is_copy |= self.exists(sql, (signature_digest(message.mailbox, &signature), message.key))?;
        }
        Ok(is_copy)
    }

    pub fn last_arrival(&self) -> Result<Time> {
        Ok(self.value("SELECT max(arrival) FROM message WHERE arrival IS NOT NULL", [])?.unwrap_or_default())
    }
}

fn signature_digest(mailbox: super::MailboxId, signature: &str) -> i64 {
    super::digest(&[&mailbox.0.to_le_bytes(), signature.as_bytes()])
}

impl Tx {
    /// Stores a fetched message, and threads, labels and indexes it. Returns its key if it had no body before.
    /// A message that was not known gets `origin`.
    pub fn store_fetched(
        &self,
        mailbox: &Mailbox,
        summary: &Summary,
        origin: Origin,
        evidence: &Evidence,
        content: &Content,
        as_of: Time,
    ) -> Result<Option<Key>> {
        let Some(key) = self.upsert(mailbox.id, summary, origin, as_of)?.map(|row| row.key) else {
            return Ok(None);
        };
        let before = self.message(key)?;
        let was_queued = self.run("DELETE FROM fetch WHERE message = ?", [key])? > 0;
        if was_queued {
            self.nudge(Topic::Deliveries);
        }
        match (before.has_body, was_queued) {
            (true, false) => return Ok(None),
            // A reviewer at the provider may have edited it.
            (true, true) => {
                self.run("DELETE FROM body WHERE message = ?", [key])?;
                self.remove_from_search(key)?;
            }
            (false, _) => {}
        }
        let trust = trust::judge(summary, evidence, &mailbox.address, mailbox.owner.as_ref());
        let next_arrival = self.now().max(Time(self.last_arrival()?.0 + 1));
        let arrival = (before.origin == Origin::New).then(|| before.arrival.unwrap_or(next_arrival));
        if (&before.summary.subject, &before.summary.header_from)
            != (&content.derived.source.parsed().subject, &summary.header_from)
        {
            self.queue_trigrams(key)?;
        }
        self.store_content(mailbox, key, summary, content, evidence, (trust, arrival))?;
        if !before.is_inbound() {
            self.note_if_sent_elsewhere(&self.message(key)?)?;
        }
        if arrival.is_some() {
            self.just_stored.keep(&content.compressed, &content.derived.source);
        }
        self.nudge(Topic::Mail);
        Ok((!before.has_body).then_some(key))
    }

    /// For most mail, each statement here must change one row at most and have no `OR REPLACE`. SQLite would otherwise
    /// set a savepoint, at which the search index writes a segment, and an import would take half as long again.
    pub(super) fn store_content(
        &self,
        mailbox: &Mailbox,
        key: Key,
        summary: &Summary,
        content: &Content,
        evidence: &Evidence,
        (trust, arrival): (Trust, Option<Time>),
    ) -> Result<()> {
        let parsed = content.derived.source.parsed();
        let token = |id: &String| Token::of_message(mailbox.id, id);
        let own = parsed.message_id.as_ref().map(token);
        let parent = parsed.in_reply_to.as_ref().or(parsed.references.last()).map(token);
        self.run(
            "UPDATE message SET size_bytes = ?, trust = ?, arrival = ?, token = ?, parent_token = ? WHERE key = ?",
            params![
                u32::try_from(content.derived.source.raw.len())?,
                trust,
                arrival,
                own.map(|it| it.0),
                parent.map(|it| it.0),
                key
            ],
        )?;
        let sql = "INSERT INTO body VALUES (?, ?, ?, ?)";
        self.run(sql, (key, Json(evidence), &content.derived.extract, &content.compressed))?;
        for signature in &evidence.signatures {
            self.run("INSERT OR IGNORE INTO signature VALUES (?, ?)", (signature_digest(mailbox.id, signature), key))?;
        }

        let references = &parsed.references;
        let (first, rest) = references.split_at(references.len().min(REFERENCES_AT_EACH_END));
        let last = &rest[rest.len().saturating_sub(REFERENCES_AT_EACH_END)..];
        let thread = self.join_thread(key, own, first.iter().chain(last).map(token).chain(parent))?;
        let subject = if parsed.subject.is_empty() { &summary.subject } else { &parsed.subject };
        self.apply_labels(mailbox, key, thread, summary, subject)?;
        self.hide_if_coded(key, &content.codes)?;
        self.index_new(key, summary, &content.derived, if arrival.is_some() { When::Later } else { When::Now })
    }
}
