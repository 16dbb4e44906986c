//! A message's MIME source. It is stored compressed, and parsed when it is first needed.

use std::{
    cell::RefCell,
    collections::VecDeque,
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
/// The most that the sources in `JustStored` may hold together.
const KEPT_BYTES: usize = 512 << 10;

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

/// New mail that nobody has read since it was stored, each with its compressed form. A turn is about to read it, and
/// parsing it again would add an eighth to the work for each message.
#[derive(Default)]
pub(super) struct JustStored(Mutex<VecDeque<(Vec<u8>, Arc<Source>)>>);

impl JustStored {
    pub fn keep(&self, frame: &[u8], source: &Arc<Source>) {
        if source.raw.len() > KEPT_BYTES {
            return;
        }
        let mut kept = self.0.lock();
        kept.push_back((frame.to_vec(), source.clone()));
        while kept.iter().map(|(_, source)| source.raw.len()).sum::<usize>() > KEPT_BYTES {
            kept.pop_front();
        }
    }

    /// Removes and returns the source that `frame` holds, if it is kept.
    pub fn take(&self, frame: &[u8]) -> Option<Arc<Source>> {
        let mut kept = self.0.lock();
        let place = kept.iter().position(|(compressed, _)| compressed == frame)?;
        kept.remove(place).map(|(_, source)| source)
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
