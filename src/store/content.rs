//! Bodies: the raw message, kept whole, and all that is derived from it.

use std::sync::Arc;

use anyhow::Result;
use rusqlite::params;
use sha2::{Digest, Sha256};

use super::{
    Db, Key, Mailbox, Message, Origin, Source, Topic, Tx,
    column::{Json, digest, json},
    source::{compress, decompress},
    threads::Token,
};
use crate::{
    mail::{
        Address, Direction, Summary,
        fold::fold,
        parsed::{ParsedMail, Party},
        plain::{one_line, window},
        query::Query,
        trust::{self, Evidence, Trust},
    },
    time::{DAY, Time},
};

const PREVIEW_CHARS: usize = 100;
/// Bounds the memory that one message can take in the indexer.
const INDEXED_BYTES: usize = 1 << 20;
/// The first and the last so many references place a message; a header may hold thousands.
const REFERENCES_AT_EACH_END: usize = 25;

/// A message parsed and compressed. This is the slow part of storing one, so it is done before the write.
pub struct Content {
    source: Arc<Source>,
    compressed: Vec<u8>,
    extract: Option<Vec<u8>>,
    /// Folded for the index: what is new in it, and that with the turn it quotes.
    indexed: [String; 2],
}

impl Content {
    pub fn of(raw: Vec<u8>) -> Result<Content> {
        let source = Source::new(raw);
        let parsed = source.parsed();
        let indexed = [true, false].map(|parent_held| {
            let text = parsed.text.trimmed(parent_held);
            fold(&text[..text.floor_char_boundary(INDEXED_BYTES)]).into_owned()
        });
        let extract = source.extract().map(|text| compress(text.as_bytes())).transpose()?;
        Ok(Content { compressed: compress(&source.raw)?, extract, indexed, source })
    }

    /// For mail that no provider has described. Its id comes from its bytes, so importing it again adds nothing.
    pub fn imported(raw: Vec<u8>, mailbox: &Address) -> Result<(Summary, Content)> {
        let content = Content::of(raw)?;
        let parsed = content.source.parsed();
        let addresses = |parties: &[Party]| parties.iter().map(|party| party.address.clone()).collect();
        let mut summary = Summary {
            id: format!("imp_{}", hex::encode(&Sha256::digest(&content.source.raw)[..10])),
            // Mail with no date, or one in the future, would otherwise stand above all new mail.
            created_at: parsed.date.map(Time::from).filter(|&date| date < Time::now() + DAY).unwrap_or_default(),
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
    source: Arc<Source>,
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
            Ok((json(row, 0)?, Source::from_frame(row.get_ref(1)?.as_blob()?)))
        })?;
        found.map(|(evidence, source)| Ok(Body { source: source?, evidence })).transpose()
    }

    /// The text around the first match of `query`.
    pub fn snippet(&self, key: Key, query: &Query) -> Result<Option<String>> {
        match self.value::<Vec<u8>>("SELECT extract FROM body WHERE message = ?", [key])? {
            Some(extract) => Ok(query.snippet(std::str::from_utf8(&decompress(&extract)?)?)),
            None => Ok(self.body(key)?.and_then(|body| query.snippet(body.parsed().text.trimmed(false)))),
        }
    }

    pub fn evidence(&self, key: Key) -> Result<Evidence> {
        Ok(self.first("SELECT evidence FROM body WHERE message = ?", [key], |row| json(row, 0))?.unwrap_or_default())
    }

    /// Whether the same mail was stored before. A forged copy cannot stand in for a proven one.
    pub fn is_second_copy(&self, message: &Message) -> Result<bool> {
        let sql =
            "SELECT 1 FROM message this JOIN message other INDEXED BY message_thread ON other.thread = this.thread
                   WHERE this.key = ? AND other.fingerprint = this.fingerprint AND other.trust = this.trust
                     AND ifnull(other.arrival, 0) < this.arrival";
        self.exists(sql, [message.key])
    }

    pub fn last_arrival(&self) -> Result<Time> {
        Ok(self.value("SELECT max(arrival) FROM message WHERE arrival IS NOT NULL", [])?.unwrap_or_default())
    }
}

impl Tx {
    /// Stores a fetched message, threads, files and indexes it. Returns it if this is its first body.
    pub fn store_fetched(
        &self,
        mailbox: &Mailbox,
        summary: &Summary,
        evidence: &Evidence,
        content: &Content,
        as_of: Time,
    ) -> Result<Option<Message>> {
        let Some((key, _)) = self.upsert(mailbox, summary, as_of)? else { return Ok(None) };
        let before = self.message(key)?;
        let was_queued = self.run("DELETE FROM fetch WHERE message = ?", [key])? > 0;
        if was_queued {
            self.nudge(Topic::Deliveries);
        }
        match (before.has_body, was_queued) {
            (true, false) => return Ok(None),
            (true, true) => drop(self.run("DELETE FROM search WHERE rowid = ?", [key])?),
            (false, _) => {}
        }
        let trust = trust::judge(summary, evidence, &mailbox.address, mailbox.owner.as_ref());
        let next_arrival = Time::now().max(Time(self.last_arrival()?.0 + 1));
        let arrival = (before.origin == Origin::Owed).then(|| before.arrival.unwrap_or(next_arrival));
        if (&before.summary.subject, &before.summary.header_from)
            != (&content.source.parsed().subject, &summary.header_from)
        {
            self.index_parts(key)?;
        }
        self.store_content(mailbox, key, summary, content, evidence, (trust, arrival))?;
        if arrival.is_some() {
            content.source.keep_at_hand(&content.compressed);
        }
        self.nudge(Topic::Mail);
        if before.has_body { Ok(None) } else { self.message(key).map(Some) }
    }

    /// False if it was there already.
    pub fn store_imported(&self, mailbox: &Mailbox, summary: &Summary, content: &Content) -> Result<bool> {
        if self.exists("SELECT 1 FROM message WHERE id = ? AND mailbox = ?", (&summary.id, mailbox.id))? {
            return Ok(false);
        }
        let key = self.insert(mailbox.id, summary, Origin::Imported)?;
        self.store_content(mailbox, key, summary, content, &Evidence::default(), (Trust::Unverified, None))?;
        Ok(true)
    }

    fn store_content(
        &self,
        mailbox: &Mailbox,
        key: Key,
        summary: &Summary,
        content: &Content,
        evidence: &Evidence,
        (trust, arrival): (Trust, Option<Time>),
    ) -> Result<()> {
        let parsed = content.source.parsed();
        let token = |id: &String| Token::of_message(mailbox.id, id);
        let own = parsed.message_id.as_ref().map(token);
        let parent = parsed.in_reply_to.as_ref().or(parsed.references.last()).map(token);
        let subject = if parsed.subject.is_empty() { &summary.subject } else { &parsed.subject };
        let preview = window(parsed.text.trimmed(true), 0, 2 * PREVIEW_CHARS).text;
        let preview = one_line(preview).split_whitespace().collect::<Vec<_>>().join(" ");
        self.run(
            "UPDATE message SET subject = ?, size_bytes = ?, trust = ?, automated = ?, attachments = ?, preview = ?,
                                arrival = ?, token = ?, parent_token = ?, fingerprint = ? WHERE key = ?",
            params![
                subject,
                u32::try_from(content.source.raw.len())?,
                trust,
                parsed.automated,
                u32::try_from(parsed.attachments.len())?,
                window(&preview, 0, PREVIEW_CHARS).text,
                arrival,
                own.map(|token| token.0),
                parent.map(|token| token.0),
                (trust != Trust::Unverified || arrival.is_some()).then(|| fingerprint(summary, parsed)).flatten(),
                key,
            ],
        )?;
        self.run(
            "INSERT OR REPLACE INTO body VALUES (?, ?, ?, ?)",
            (key, Json(evidence), &content.extract, &content.compressed),
        )?;

        let references = &parsed.references;
        let (first, rest) = references.split_at(references.len().min(REFERENCES_AT_EACH_END));
        let last = &rest[rest.len().saturating_sub(REFERENCES_AT_EACH_END)..];
        let thread = self.join_thread(key, own, first.iter().chain(last).map(token).chain(parent))?;
        self.file(mailbox, key, thread, summary, subject)?;

        let parent_held = content.indexed[0].len() == content.indexed[1].len() || self.holds_parent(key)?;
        let text = &content.indexed[usize::from(!parent_held)];
        let files: Vec<_> = parsed.attachments.iter().filter_map(|file| file.filename.as_deref()).collect();
        let sender = names_and_addresses(&parsed.from, &summary.header_from);
        let recipients = names_and_addresses(parsed.to.iter().chain(&parsed.cc), summary.recipients());
        self.run(
            "INSERT INTO search (rowid, subject, sender, recipients, files, text) VALUES (?, ?, ?, ?, ?, ?)",
            (key, fold(subject), fold(&sender), fold(&recipients), fold(&files.join("\n")), text),
        )?;
        Ok(())
    }
}

/// The addresses are the provider's, which are the ones that are shown.
fn names_and_addresses<'a>(
    parties: impl IntoIterator<Item = &'a Party>,
    addresses: impl IntoIterator<Item = &'a String>,
) -> String {
    let names = parties.into_iter().filter_map(|party| party.name.as_ref());
    names.chain(addresses).map(String::as_str).collect::<Vec<_>>().join("\n")
}

fn fingerprint(summary: &Summary, parsed: &ParsedMail) -> Option<i64> {
    let (sender, id) = (summary.sender()?, parsed.message_id.as_ref()?);
    let sizes: Vec<u8> = parsed.attachments.iter().flat_map(|file| file.size_bytes.to_le_bytes()).collect();
    Some(digest(&[sender.as_str().as_bytes(), id.as_bytes(), parsed.text.whole().as_bytes(), &sizes]))
}
