//! A message's MIME source. It is stored compressed, and parsed when it is first needed.

use std::{
    cell::RefCell,
    sync::{Arc, OnceLock},
};

use anyhow::{Context, Result};
use parking_lot::Mutex;
use zstd::bulk::{Compressor, Decompressor};

use crate::mail::{
    MAX_MESSAGE_BYTES,
    parsed::{self, ParsedMail},
};

/// A source this small, without HTML, is parsed in next to no time.
const QUICK_BYTES: usize = 6 << 10;
const EXTRACT_BYTES: usize = 64 << 10;
/// A larger source is not kept in `Latest`.
const KEPT_BYTES: usize = 256 << 10;

thread_local! {
    static COMPRESSOR: RefCell<Compressor<'static>> = RefCell::default();
    static DECOMPRESSOR: RefCell<Decompressor<'static>> = RefCell::default();
}

pub struct Source {
    pub raw: Vec<u8>,
    parsed: OnceLock<ParsedMail>,
}

impl Source {
    pub(super) fn new(raw: Vec<u8>) -> Arc<Source> {
        Arc::new(Source { raw, parsed: OnceLock::new() })
    }

    pub fn parsed(&self) -> &ParsedMail {
        self.parsed.get_or_init(|| parsed::read(&self.raw))
    }

    /// The start of the text, if it comes from HTML or the source is mostly files. Search snippets use it to avoid a slow
    /// parse.
    pub(super) fn extract(&self) -> Option<&str> {
        let text = self.parsed().text.trimmed(false);
        let text = &text[..text.floor_char_boundary(EXTRACT_BYTES)];
        (self.parsed().has_html || self.raw.len() > QUICK_BYTES.max(3 * text.len())).then_some(text)
    }
}

/// The new mail that was stored last, with its compressed form. Its turn is about to read it, and parsing it again
/// would add an eighth to the work for each message.
#[derive(Default)]
pub(super) struct Latest(Mutex<Option<(Vec<u8>, Arc<Source>)>>);

impl Latest {
    pub fn keep(&self, frame: &[u8], source: &Arc<Source>) {
        *self.0.lock() = (source.raw.len() <= KEPT_BYTES).then(|| (frame.to_vec(), source.clone()));
    }

    /// The source that `frame` holds.
    pub fn open(&self, frame: &[u8]) -> Result<Arc<Source>> {
        let kept = self.0.lock().as_ref().filter(|(kept, _)| kept == frame).map(|(_, source)| source.clone());
        kept.map_or_else(|| Ok(Source::new(decompress(frame)?)), Ok)
    }
}

pub(super) fn compress(bytes: &[u8]) -> Result<Vec<u8>> {
    Ok(COMPRESSOR.with_borrow_mut(|compressor| compressor.compress(bytes))?)
}

pub(super) fn decompress(frame: &[u8]) -> Result<Vec<u8>> {
    let size = zstd::zstd_safe::get_frame_content_size(frame).ok().flatten().context("a stored body is damaged")?;
    let size = usize::try_from(size)?.min(2 * MAX_MESSAGE_BYTES);
    DECOMPRESSOR
        .with_borrow_mut(|decompressor| decompressor.decompress(frame, size))
        .context("a stored body is damaged")
}
