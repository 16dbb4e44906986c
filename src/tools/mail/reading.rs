//! `get_message` and `get_attachment`.

use std::{path::PathBuf, time::Duration};

use anyhow::{Result, bail};
use base64::{Engine, prelude::BASE64_STANDARD};
use futures_util::future::try_join_all;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_with::skip_serializing_none;

use super::which::{Ids, Which};
use crate::{
    extract::{FileText, Files, MAX_TEXT_BYTES},
    mail::{Address, Change, File, parsed::Attachment, with_cut_marked},
    store::{Body, Db, Key, Message, Topic},
    tools::{
        Call, Effect, Tool, ToolError,
        brief::FullOrBrief,
        scope::{Named, Scope},
        size_budget::{self, Row},
        view::{Excerpt, Shown},
    },
};

/// How long a caller waits for a body that has not been fetched yet.
const BODY_WAIT: Duration = Duration::from_secs(10);
/// A longer list of the ids that did not fit is left out, since it would take a result past its size limit.
const MAX_REMAINING_IDS: usize = 25;
const MAX_CHARS: usize = 1_000_000;
const INLINE_BYTES: u64 = 256 << 10;

pub(super) fn tools() -> Vec<Tool> {
    vec![
        Tool::new(
            "get_message",
            Effect::Read,
            get_message,
            "Read a message's text and its list of attachments, and mark it read. Hidden text and quoted history are \
             left out. With `message_ids` it reads several, and `next_id` is the first that did not fit.",
        )
        .showing_mail().returning::<Read<Shown>>(),
        Tool::new(
            "get_attachment",
            Effect::Read,
            get_attachment,
            "Read an attachment: the `text` of a PDF, docx, xlsx, pptx, CSV, HTML or text file, or a `text_note` on why \
             there is none. Also gives its local `path`, or with `inline` its base64 `data` (up to 256 KiB).",
        )
        .showing_mail().returning::<ShownFile>(),
    ]
}

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
struct GetMessage {
    #[serde(flatten, deserialize_with = "crate::tools::named")]
    which: Which,
    /// Only sender, subject, time and text.
    #[serde(default)]
    brief: bool,
    /// Where to go on in a long text, from `next_offset`.
    #[serde(default)]
    offset: usize,
    /// Default: what fits in 16 KB.
    max_chars: Option<usize>,
    /// Keep the quoted history.
    #[serde(default)]
    untrimmed: bool,
    /// Add the sanitised HTML.
    #[serde(default)]
    include_html: bool,
    /// Leave it unread.
    #[serde(default)]
    peek: bool,
}

#[skip_serializing_none]
#[derive(Serialize, JsonSchema)]
struct Read<T> {
    #[serde(flatten)]
    one: Option<T>,
    messages: Option<Vec<T>>,
    /// The first of `message_ids` that did not fit into this result.
    next_id: Option<String>,
    /// How many did not fit.
    remaining_count: Option<usize>,
    /// Their ids, if they are few.
    remaining_ids: Option<Vec<String>>,
}

async fn get_message(call: Call, input: GetMessage) -> Result<Read<FullOrBrief<Shown>>> {
    let excerpt = Excerpt { untrimmed: input.untrimmed, html: input.include_html, ..call.excerpt() };
    let excerpt = asked_part(excerpt, input.offset, input.max_chars)?;
    let (is_one, mut ids) = match input.which.ids()? {
        Ids::One(id) => (true, vec![id]),
        Ids::Many(ids) => (false, ids),
    };
    let (scope, wanted) = (call.scope(input.which.email)?, ids.clone());
    let show = move |call: &Call, db: &Db| {
        let mut unfetched = Vec::new();
        let rows = call.size_budget().fill(wanted.iter().map(|id| {
            let (key, shown) = match scope.find(db, id)? {
                Named::Message(message) => (Some(message.key), Shown::of(db, *message, excerpt)?),
                Named::Unsent(send, mailbox) => {
                    let shown = Shown::unsent(db, &send, mailbox.address, excerpt)?;
                    (None, if call.grant.owner { shown.for_owner(db, &send)? } else { shown })
                }
            };
            unfetched.extend(key.zip(shown.listed.body_pending.map(|_| shown.listed.email.clone())));
            Ok((key, FullOrBrief::new(shown, input.brief)))
        }))?;
        Ok((rows, unfetched))
    };
    let (mut rows, unfetched) = call.read(show.clone()).await?;
    let fetches = unfetched.iter().map(|(key, mailbox)| call.await_body(*key, mailbox));
    if try_join_all(fetches).await?.contains(&true) {
        (rows, _) = call.read(show).await?;
    }
    for (key, row) in &rows {
        if let Some(key) = key {
            call.shows(*key, row.texts());
        }
    }
    if !input.peek {
        call.mark_read(rows.iter_mut().filter_map(|(key, row)| key.zip(row.unread_status()))).await;
    }
    let remaining = Some(ids.split_off(rows.len())).filter(|ids| !ids.is_empty());
    let mut rows: Vec<_> = rows.into_iter().map(|(_, row)| row).collect();
    Ok(Read {
        one: rows.pop_if(|_| is_one),
        messages: (!is_one).then_some(rows),
        next_id: remaining.as_ref().map(|ids| ids[0].clone()),
        remaining_count: remaining.as_ref().map(Vec::len),
        remaining_ids: remaining.filter(|ids| ids.len() <= MAX_REMAINING_IDS),
    })
}

/// `default` from `offset` on. If the caller gave `max_chars`, that replaces both of its limits.
fn asked_part(default: Excerpt, offset: usize, max_chars: Option<usize>) -> Result<Excerpt, ToolError> {
    match max_chars {
        None => Ok(Excerpt { offset, ..default }),
        Some(max_chars @ 1..=MAX_CHARS) => Ok(Excerpt { offset, max_chars, max_bytes: None, ..default }),
        Some(_) => Err(ToolError::invalid(format!("`max_chars` is 1 to {MAX_CHARS}"))),
    }
}

impl Call {
    /// Has a message's body fetched before others, and waits up to `BODY_WAIT`. Returns whether the body arrived.
    async fn await_body(&self, key: Key, mailbox: &Address) -> Result<bool> {
        if !self.is_online(mailbox) {
            return Ok(false);
        }
        let mut news = self.store.watch(Topic::Mail);
        self.store.write(move |tx| tx.want_body(key)).await?;
        let wait = async {
            while !self.store.read(move |db| db.message(key)).await?.has_body {
                news.changed().await?;
            }
            Ok(true)
        };
        tokio::time::timeout(BODY_WAIT, wait).await.unwrap_or(Ok(false))
    }

    /// Loads a message with its body. Fails with `body_pending` if the body cannot be fetched in time.
    pub(in crate::tools) async fn whole_message(&self, scope: &Scope, id: &str) -> Result<(Message, Body)> {
        let (scope, id) = (scope.clone(), id.to_owned());
        let load = move |db: &Db| scope.message(db, &id).and_then(|message| Ok((db.body(message.key)?, message)));
        let (mut body, mut message) = self.store.read(load.clone()).await?;
        if body.is_none() && self.await_body(message.key, &message.address).await? {
            (body, message) = self.store.read(load).await?;
        }
        let pending = || ToolError::new("body_pending", "the message is listed, but its body has not been fetched yet");
        Ok((message, body.ok_or_else(|| pending().retryable())?))
    }

    /// The files of a message or of a send that has not gone out, and the number of the folder to save them in.
    async fn files_of(&self, scope: Scope, id: String) -> Result<(i64, Files)> {
        let (finder, name) = (scope.clone(), id.clone());
        let unsent = self.store.read(move |db| match finder.find(db, &name)? {
            Named::Unsent(send, _) => Ok(Some((send.number, db.send_files(send.number)?))),
            Named::Message(_) => Ok(None),
        });
        if let Some((number, files)) = unsent.await? {
            // A message's key is never negative.
            return Ok((-number, Files::of(&File::as_mime(&files)?).await));
        }
        let (message, body) = self.whole_message(&scope, &id).await?;
        Ok((message.key.0, Files::of(&body.raw).await))
    }

    /// Marks these messages as read, and updates the read status in their rows, unless the caller is read-only. A
    /// failed write is ignored, so that mail can still be read on a full disk.
    pub(in crate::tools) async fn mark_read<'a>(&self, unread: impl IntoIterator<Item = (Key, &'a mut String)>) {
        let (keys, statuses): (Vec<_>, Vec<_>) = unread.into_iter().unzip();
        if keys.is_empty() || self.grant.read_only {
            return;
        }
        let call = self.clone();
        let mark = self.store.write(move |tx| {
            keys.into_iter().try_for_each(|key| call.change(tx, &tx.message(key)?, &Change::Read(true)))
        });
        if mark.await.is_ok() {
            statuses.into_iter().for_each(|status| *status = "read".into());
        }
    }
}

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
struct GetAttachment {
    message_id: String,
    /// Its `index` in get_message's `attachments`, from 0.
    attachment_index: usize,
    #[serde(default)]
    inline: bool,
    email: Option<Address>,
    /// Where to go on in a long text, from `next_offset`.
    #[serde(default)]
    offset: usize,
    /// Default: what fits in 16 KB.
    max_chars: Option<usize>,
    /// Skips reading the text, for the console's downloads.
    #[serde(default)]
    #[schemars(skip)]
    file_only: bool,
}

#[skip_serializing_none]
#[derive(Serialize, JsonSchema)]
struct ShownFile {
    #[serde(flatten)]
    attachment: Attachment,
    path: Option<PathBuf>,
    data: Option<String>,
    #[serde(flatten)]
    page: Option<TextPage>,
    /// Why the text is missing or incomplete.
    text_note: Option<String>,
}

#[skip_serializing_none]
#[derive(Serialize, JsonSchema)]
struct TextPage {
    text: String,
    truncated: bool,
    total_chars: usize,
    next_offset: Option<usize>,
    hidden_text_removed: bool,
}

async fn get_attachment(call: Call, input: GetAttachment) -> Result<ShownFile> {
    let default = Excerpt { max_bytes: Some(size_budget::TEXT_BYTES), ..Excerpt::WHOLE };
    let (index, excerpt) = (input.attachment_index, asked_part(default, input.offset, input.max_chars)?);
    let (folder_number, files) = call.files_of(call.scope(input.email)?, input.message_id).await?;
    let (attachment, bytes) = files.get(index).cloned().ok_or_else(|| {
        ToolError::new("not_found", format!("there is no attachment {index}; the message has {}", files.count()))
    })?;
    let (path, data) = if !input.inline {
        let (folder, attachment) = (call.attachments(), attachment.clone());
        (Some(tokio::task::spawn_blocking(move || folder.save(folder_number, &attachment, &bytes)).await??), None)
    } else if attachment.size_bytes <= INLINE_BYTES {
        (None, Some(BASE64_STANDARD.encode(bytes)))
    } else {
        let error = ToolError::new("attachment_too_large", format!("it is {} bytes, over 256 KiB", bytes.len()));
        bail!(error.remedy("Leave `inline` out to get its path and text."));
    };
    if input.file_only && call.grant.owner {
        return Ok(ShownFile { attachment, path, data, page: None, text_note: None });
    }
    let (page, text_note) = match files.text(index).await {
        FileText::Text { text, is_cut, hidden_text_removed } => {
            (Some(TextPage::of(&text, excerpt, hidden_text_removed)), note_on(&text, is_cut))
        }
        FileText::Unreadable(problem) => {
            let advice = if problem.is_passing() { " Try again later." } else { "" };
            (None, Some(format!("The file cannot be read: {problem}.{advice}")))
        }
        FileText::NotText => (None, None),
    };
    call.shows(Key(folder_number), attachment.filename.as_deref().into_iter().chain(page.as_ref().map(|it| &*it.text)));
    Ok(ShownFile { attachment, path, data, page, text_note })
}

/// Says what is missing from a file's text, if anything is.
fn note_on(text: &str, is_cut: bool) -> Option<String> {
    if is_cut {
        return Some(format!("Only the beginning of the file was read, up to {} MiB of text.", MAX_TEXT_BYTES >> 20));
    }
    let note = "Some characters are shown as \u{fffd}, because the file does not state their encoding.";
    text.contains(char::REPLACEMENT_CHARACTER).then(|| note.to_owned())
}

impl TextPage {
    fn of(text: &str, excerpt: Excerpt, hidden_text_removed: bool) -> TextPage {
        let window = excerpt.window(text);
        TextPage {
            text: with_cut_marked(&window),
            truncated: window.next_offset.is_some(),
            total_chars: window.total_chars,
            next_offset: window.next_offset,
            hidden_text_removed,
        }
    }
}
