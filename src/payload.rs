//! A stored message in the form that handlers written for e2a expect.

use anyhow::{Context, Result};
use serde_json::Value;

use crate::{
    mail::{plain, with_cut_marked},
    provider::compat::Received,
    store::{Db, Message},
};

/// `shape` picks one of the forms that `Received` has.
pub fn of(db: &Db, message: &Message, max_chars: usize, shape: impl FnOnce(&Received) -> Value) -> Result<Value> {
    let body = db.body(message.key)?.context("the message has no body")?;
    let shown = plain::window(body.parsed().text.trimmed(db.holds_parent(message.key)?), 0, max_chars);
    Ok(shape(&Received {
        mailbox: &message.address,
        summary: &message.summary,
        evidence: &body.evidence,
        trust: message.trust,
        labels: message.labels(),
        parsed: body.parsed(),
        raw: &body.raw,
        text: &with_cut_marked(&shown),
        truncated: shown.next_offset.is_some(),
    }))
}
