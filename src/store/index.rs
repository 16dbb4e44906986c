//! All that is derived from a message's text: its preview, its flags and its entry in the search index.
//!
//! The raw message is kept, so all of this is rebuilt in the background when the rules that derive it change.

use std::{borrow::Cow, sync::Arc, time::Duration};

use anyhow::Result;
use rusqlite::named_params;

use super::{
    Db, Key, Message, Source, Topic, Tx,
    column::digest,
    search_backlog::When,
    source::{compress, decompress},
};
use crate::{
    extract::may_have_text,
    mail::{
        Summary,
        fold::fold,
        parsed::{self, Context, Parent, ParsedMail, Party},
        plain::{head, one_line},
        query::Query,
    },
};

/// Raise this when `mail::parsed`, `extract` or this file would derive something else from a stored message.
const RULES_VERSION: u32 = 3;

const PREVIEW_CHARS: usize = 100;
/// Bounds the memory that one message can take in the index, for its own text and again for its attachments.
const INDEXED_BYTES: usize = 1 << 20;
/// A route's turn reads the attachments of new mail itself. The indexer waits this long, so as not to do it twice.
const FILES_DELAY: Duration = Duration::from_secs(1);
/// One step of a rebuild takes at most so many messages, and stops once it has so many bytes.
const REBUILD_STEP: (u32, u64) = (200, 2 << 20);

/// The part of indexing that is done before the write. Comparing a quote with its parent happens in the write.
pub struct Derived {
    pub(super) source: Arc<Source>,
    pub(super) extract: Option<Vec<u8>>,
}

impl Derived {
    pub fn of(source: Arc<Source>) -> Result<Derived> {
        let extract = source.extract().map(|text| compress(text.as_bytes())).transpose()?;
        Ok(Derived { source, extract })
    }

    pub fn raw(&self) -> &[u8] {
        &self.source.raw
    }
}

fn for_index(text: &str) -> Cow<'_, str> {
    fold(&text[..text.floor_char_boundary(INDEXED_BYTES)])
}

impl Db {
    /// A message's text without the quoted history that its reader has already. What the sender typed into the quote
    /// stays.
    pub fn text_for_reader<'a>(
        &self,
        message: &Message,
        parsed: &'a ParsedMail,
        has_parent: bool,
    ) -> Result<Cow<'a, str>> {
        let shown = |parent| parsed.text.shown(&Context { mailbox: &message.address, parent });
        if !has_parent || !parsed.text.quotes_history() {
            return Ok(shown(Parent::Absent));
        }
        let parents = self.possible_parent_texts(message)?;
        let best = parents.iter().map(|parent| shown(Parent::Held(parent))).min_by_key(|text| text.len());
        Ok(best.unwrap_or_else(|| shown(Parent::HeldUnread)))
    }

    /// The texts that may be the parent's. If the provider hides the Message-ID of our own mail, any of our last few
    /// messages could be the parent.
    fn possible_parent_texts(&self, message: &Message) -> Result<Vec<String>> {
        let own_mail = "SELECT key FROM message INDEXED BY message_thread
                        WHERE thread = ? AND key < ? AND outbound ORDER BY key DESC LIMIT 3";
        let parents = match self.parent(message.key)? {
            Some(parent) => vec![parent],
            None => self.messages(self.values(own_mail, (message.thread, message.key))?)?,
        };
        let mut texts = Vec::new();
        for parent in parents {
            texts.extend(match self.body(parent.key)? {
                Some(body) => Some(parsed::whole_text(&body.raw)),
                None => self.send_named(Some(parent.mailbox), &parent.summary.id)?.map(|send| send.mail.text),
            });
        }
        Ok(texts)
    }

    /// Why the message's text cannot be read at all, if it cannot.
    pub fn unreadable(&self, key: Key) -> Result<Option<String>> {
        self.value("SELECT unreadable FROM message WHERE key = ?", [key])
    }

    fn text_to_index<'a>(&self, key: Key, parsed: &'a ParsedMail) -> Result<Cow<'a, str>> {
        if !parsed.text.quotes_history() {
            return Ok(parsed.text.whole().into());
        }
        self.text_for_reader(&self.message(key)?, parsed, self.holds_parent(key)?)
    }

    /// The text around the first match of `query`, in the message or else in an attachment.
    pub fn snippet(&self, key: Key, query: &Query) -> Result<Option<String>> {
        let own = match self.value::<Vec<u8>>("SELECT extract FROM body WHERE message = ?", [key])? {
            Some(extract) => query.snippet(std::str::from_utf8(&decompress(&extract)?)?),
            None => self.body(key)?.and_then(|body| query.snippet(&parsed::whole_text(&body.raw))),
        };
        match own {
            Some(snippet) => Ok(Some(snippet)),
            None => Ok(self.file_texts(key)?.iter().flatten().find_map(|file| query.snippet(&file.text))),
        }
    }

    /// The next messages to rebuild, newest first; `None` if no rebuild is under way.
    pub fn next_to_rebuild(&self) -> Result<Option<Vec<Key>>> {
        let Some(before) = self.value::<Key>("SELECT rebuild_before FROM text_rules", [])? else { return Ok(None) };
        let sql = "SELECT key, size_bytes FROM message WHERE key < ? AND trust IS NOT NULL ORDER BY key DESC LIMIT ?";
        let (mut keys, mut bytes) = (Vec::new(), 0);
        for (key, size) in self
            .all(sql, (before, REBUILD_STEP.0), |row| Ok((row.get("key")?, row.get_or_default::<u32>("size_bytes")?)))?
        {
            if bytes < REBUILD_STEP.1 {
                keys.push(key);
            }
            bytes += u64::from(size);
        }
        Ok(Some(keys))
    }
}

impl Tx {
    /// Starts a rebuild if the stored text was derived by other rules than today's.
    pub fn start_rebuild_if_outdated(&self) -> Result<()> {
        let sql = "UPDATE text_rules SET version = ?1, rebuild_before = (SELECT max(key) + 1 FROM message) WHERE version != ?1";
        self.nudge(Topic::Index);
        self.run(sql, [RULES_VERSION]).map(drop)
    }

    /// Stores one step of a rebuild, newest first. An empty step ends the rebuild.
    pub fn store_rebuilt(&self, step: &[(Key, Option<Derived>)]) -> Result<()> {
        // FTS5 flushes whenever a row id is lower than the one before, so index the oldest first.
        for (key, derived) in step.iter().rev() {
            if let Some(derived) = derived {
                self.reindex(*key, derived)?;
                self.queue_files(*key, derived.source.parsed())?;
            }
        }
        self.run("UPDATE text_rules SET rebuild_before = ?", [step.last().map(|(key, _)| *key)]).map(drop)
    }

    pub(super) fn index_new(&self, key: Key, summary: &Summary, derived: &Derived, when: When) -> Result<()> {
        self.index(key, summary, derived, "", when)?;
        self.queue_files(key, derived.source.parsed())
    }

    /// Indexes a message again, with the stored text of its attachments. Does nothing if the message is gone.
    pub fn reindex(&self, key: Key, derived: &Derived) -> Result<()> {
        let Some(message) = self.message_if_kept(key)? else { return Ok(()) };
        let files: Vec<_> = self.file_texts(key)?.into_iter().flatten().map(|file| file.text).collect();
        self.remove_from_search(key)?;
        self.run("UPDATE body SET extract = ?1 WHERE message = ?2 AND extract IS NOT ?1", (&derived.extract, key))?;
        let subject = &derived.source.parsed().subject;
        if !subject.is_empty() && *subject != message.summary.subject {
            self.queue_trigrams(key)?;
        }
        self.index(key, &message.summary, derived, &for_index(&files.join("\n\n")), When::Now)
    }

    fn queue_files(&self, key: Key, parsed: &ParsedMail) -> Result<()> {
        if parsed.attachments.iter().any(may_have_text) {
            self.queue_file_texts(key, self.now() + FILES_DELAY)?;
        }
        Ok(())
    }

    fn index(&self, key: Key, summary: &Summary, derived: &Derived, file_text: &str, when: When) -> Result<()> {
        let parsed = derived.source.parsed();
        let subject = if parsed.subject.is_empty() { &summary.subject } else { &parsed.subject };
        let form_or_group = parsed.automation.as_ref().filter(|it| it.may_be_from_a_person());
        let preview = head(parsed.text.trimmed(true), 2 * PREVIEW_CHARS);
        let preview = one_line(preview).split_whitespace().collect::<Vec<_>>().join(" ");
        self.run(
            "UPDATE message SET subject = :subject, automated = :automated, attachments = :attachments, preview = :preview,
                                unreadable = :unreadable, form_or_group = :form_or_group,
                                fingerprint = iif(trust != 'unverified' OR arrival IS NOT NULL, :fingerprint, NULL)
             WHERE key = :key",
            named_params! {
                ":subject": subject,
                ":automated": parsed.automation.is_some(),
                ":attachments": u32::try_from(parsed.attachments.len())?,
                ":preview": head(&preview, PREVIEW_CHARS),
                ":unreadable": parsed.unreadable.as_ref().map(ToString::to_string),
                ":form_or_group": form_or_group.map(ToString::to_string),
                ":fingerprint": fingerprint(summary, parsed),
                ":key": key,
            },
        )?;

        let own = self.text_to_index(key, parsed)?;
        let text =
            if file_text.is_empty() { for_index(&own) } else { format!("{}\n\n{file_text}", for_index(&own)).into() };
        let files: Vec<_> = parsed.attachments.iter().filter_map(|file| file.filename.as_deref()).collect();
        let sender = names_and_addresses(&parsed.from, &summary.header_from);
        let recipients = names_and_addresses(parsed.to.iter().chain(&parsed.cc), summary.recipients());
        self.add_to_search(
            key,
            [&fold(subject), &fold(&sender), &fold(&recipients), &fold(&files.join("\n")), &text],
            when,
        )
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
