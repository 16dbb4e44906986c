//! `get_message` and `get_attachment`.

use std::{path::PathBuf, time::Duration};

use anyhow::{Result, bail};
use base64::{Engine, prelude::BASE64_STANDARD};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_with::skip_serializing_none;

use crate::{
    extract::{FileText, Files, MAX_TEXT_BYTES},
    mail::{Address, Change, File, SHOWN_CHARS, parsed::Attachment, plain, with_cut_marked},
    store::{Body, Db, Key, Message, Topic},
    tools::{
        Call, Effect, Tool, ToolError,
        scope::{Named, Scope},
        view::{Excerpt, Shown},
    },
};

/// How long a caller waits for a body that has not been fetched yet.
const BODY_WAIT: Duration = Duration::from_secs(10);
const MAX_CHARS: usize = 1_000_000;
/// The default length of a page of an attachment's text. It is in bytes, so that a page in any script stays small.
const PAGE_BYTES: usize = 16_000;
const INLINE_BYTES: u64 = 256 << 10;

pub(super) fn tools() -> Vec<Tool> {
    vec![
        Tool::new(
            "get_message",
            Effect::Read,
            get_message,
            "Read one message as a person would see it, without hidden text or quoted history, and mark it read. \
             `trust` says whether its sender is proven.",
        )
        .showing_mail(),
        Tool::new(
            "get_attachment",
            Effect::Read,
            get_attachment,
            "Read an attachment: the `text` of a PDF, docx, xlsx, pptx, CSV, HTML or text file, or a `text_note` on why \
             there is none. Also gives its local `path`, or with `inline` its base64 `data` (up to 256 KiB).",
        )
        .showing_mail(),
    ]
}

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
struct GetMessage {
    message_id: String,
    email: Option<Address>,
    /// Where to go on in a long text, from `next_offset`.
    #[serde(default)]
    offset: usize,
    /// Default 20000.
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

async fn get_message(call: Call, input: GetMessage) -> Result<Shown> {
    let max_chars = checked(input.max_chars)?.unwrap_or(SHOWN_CHARS);
    let excerpt = Excerpt { offset: input.offset, max_chars, untrimmed: input.untrimmed, html: input.include_html };
    let (scope, id) = (call.scope(input.email)?, input.message_id);
    let show = move |db: &Db| match scope.find(db, &id)? {
        Named::Message(message) => Ok((Some(message.key), Shown::of(db, *message, excerpt)?)),
        Named::Unsent(send, mailbox) => Ok((None, Shown::unsent(&send, mailbox.address, excerpt))),
    };
    let (key, mut shown) = call.store.read(show.clone()).await?;
    let Some(key) = key else { return Ok(shown) };
    if shown.listed.body_pending.is_some() && call.await_body(key, &shown.listed.email).await? {
        (_, shown) = call.store.read(show).await?;
    }
    if !input.peek {
        call.mark_read([(key, &mut shown)]).await;
    }
    Ok(shown)
}

fn checked(max_chars: Option<usize>) -> Result<Option<usize>, ToolError> {
    match max_chars {
        None | Some(1..=MAX_CHARS) => Ok(max_chars),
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

    /// Marks the shown messages as read, unless the caller is read-only. A failed write is ignored, so that mail can
    /// still be read on a full disk.
    pub(in crate::tools) async fn mark_read<'a>(&self, shown: impl IntoIterator<Item = (Key, &'a mut Shown)>) {
        let is_newly_read = |(_, shown): &(Key, &mut Shown)| {
            shown.listed.read_status == "unread" && shown.listed.body_pending.is_none()
        };
        let (keys, shown): (Vec<_>, Vec<_>) = shown.into_iter().filter(is_newly_read).unzip();
        if keys.is_empty() || self.grant.read_only {
            return;
        }
        let call = self.clone();
        let mark = self.store.write(move |tx| {
            keys.into_iter().try_for_each(|key| call.change(tx, &tx.message(key)?, &Change::Read(true)))
        });
        if mark.await.is_ok() {
            shown.into_iter().for_each(|shown| shown.listed.read_status = "read".into());
        }
    }
}

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
struct GetAttachment {
    message_id: String,
    /// From 0.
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
#[derive(Serialize)]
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
#[derive(Serialize)]
struct TextPage {
    text: String,
    truncated: bool,
    total_chars: usize,
    next_offset: Option<usize>,
    hidden_text_removed: bool,
}

async fn get_attachment(call: Call, input: GetAttachment) -> Result<ShownFile> {
    let (index, max_chars) = (input.attachment_index, checked(input.max_chars)?);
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
    if input.file_only {
        return Ok(ShownFile { attachment, path, data, page: None, text_note: None });
    }
    let (page, text_note) = match files.text(index).await {
        FileText::Text { text, is_cut, hidden_text_removed } => {
            (Some(TextPage::of(&text, input.offset, max_chars, hidden_text_removed)), note_on(&text, is_cut))
        }
        FileText::Unreadable(problem) => {
            let advice = if problem.is_passing() { " Try again later." } else { "" };
            (None, Some(format!("The file cannot be read: {problem}.{advice}")))
        }
        FileText::NotText => (None, None),
    };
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
    fn of(text: &str, offset: usize, max_chars: Option<usize>, hidden_text_removed: bool) -> TextPage {
        let rest = &text[plain::head(text, offset).len()..];
        let max_chars = max_chars.unwrap_or_else(|| rest[..rest.floor_char_boundary(PAGE_BYTES)].chars().count());
        let window = plain::window(text, offset, max_chars);
        TextPage {
            text: with_cut_marked(&window),
            truncated: window.next_offset.is_some(),
            total_chars: window.total_chars,
            next_offset: window.next_offset,
            hidden_text_removed,
        }
    }
}
