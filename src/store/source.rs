//! A message's MIME source: compressed for keeping, and parsed at most once while it is at hand.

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

/// A source this small is parsed in next to no time.
const QUICK_BYTES: usize = 6 << 10;
const EXTRACT_BYTES: usize = 64 << 10;
const FRESH_MESSAGES: usize = 32;
const FRESH_BYTES: usize = 64 << 10;

/// Mail that has just come is read again at once, by a route or a waiter. It is found by its stored bytes, so what
/// is kept here cannot go stale.
static FRESH: Mutex<VecDeque<(Vec<u8>, Arc<Source>)>> = Mutex::new(VecDeque::new());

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

    /// Search snippets come from this where the source is mostly markup or files, which are slow to get past.
    pub(super) fn extract(&self) -> Option<&str> {
        let text = self.parsed().text.trimmed(false);
        let text = &text[..text.floor_char_boundary(EXTRACT_BYTES)];
        (self.raw.len() > QUICK_BYTES.max(3 * text.len())).then_some(text)
    }

    pub(super) fn keep_at_hand(self: &Arc<Source>, frame: &[u8]) {
        if self.raw.len() <= FRESH_BYTES {
            let mut fresh = FRESH.lock();
            fresh.truncate(FRESH_MESSAGES - 1);
            fresh.push_front((frame.to_vec(), self.clone()));
        }
    }

    pub(super) fn from_frame(frame: &[u8]) -> Result<Arc<Source>> {
        if let Some((_, source)) = FRESH.lock().iter().find(|(known, _)| known == frame) {
            return Ok(source.clone());
        }
        decompress(frame).map(Source::new)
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
