//! Records what an agent's tools show it, so that its later sends can be checked against that.

use std::{collections::HashMap, time::Duration};

use anyhow::Result;
use parking_lot::Mutex;

use super::Call;
use crate::{
    config::Review,
    store::{Key, Sighting, Tx},
    time::Time,
};

/// Text that is shown again within this time is not written again.
const REWRITE_AFTER: Duration = Duration::from_mins(1);
/// A result waits this long for its record to be on disk. A busy or full disk must not keep mail from being read.
const WRITE_PATIENCE: Duration = Duration::from_millis(20);

#[derive(Default)]
pub struct Sightings(Mutex<Records>);

/// Both are keyed by `Sighting::digest`.
#[derive(Default)]
struct Records {
    unsaved: HashMap<i64, Sighting>,
    saved_at: HashMap<i64, Time>,
}

impl Sightings {
    /// Writes the records that are not known to be on disk, and returns them.
    pub fn write(&self, tx: &Tx) -> Result<Vec<Sighting>> {
        let unsaved: Vec<_> = self.0.lock().unsaved.values().cloned().collect();
        tx.note_shown(&unsaved).map(|()| unsaved)
    }

    fn mark_saved(&self, saved: Vec<Sighting>, now: Time) {
        let mut records = self.0.lock();
        records.saved_at.retain(|_, at| now < *at + REWRITE_AFTER);
        for sighting in saved {
            records.unsaved.remove(&sighting.digest());
            records.saved_at.insert(sighting.digest(), sighting.at);
        }
    }
}

impl Call {
    fn records_sightings(&self) -> bool {
        !self.grant.owner && self.config.borrow().sends.review == Review::Risky
    }

    /// Notes that this call's result holds these texts of a message.
    pub(super) fn shows<'a>(&self, message: Key, texts: impl IntoIterator<Item = &'a str>) {
        if !self.records_sightings() {
            return;
        }
        let sighting = Sighting { message, text: Vec::from_iter(texts).join("\n"), at: self.store.now() };
        let (digest, mut records) = (sighting.digest(), self.sightings.0.lock());
        if records.saved_at.get(&digest).is_none_or(|at| sighting.at >= *at + REWRITE_AFTER) {
            records.unsaved.insert(digest, sighting);
        }
    }

    /// Notes a message that the caller forwards or quotes. The caller can then read all of it in its own send.
    pub(super) async fn note_enclosed(&self, message: Key) -> Result<()> {
        if !self.records_sightings() {
            return Ok(());
        }
        let note = self.read(move |call, db| {
            let (subject, body) = (db.message(message)?.summary.subject, db.body(message)?);
            let mut texts = vec![subject.as_str()];
            if let Some(parsed) = body.as_ref().map(|body| body.parsed()) {
                texts.push(parsed.text.whole());
                texts.extend(parsed.from.iter().filter_map(|sender| sender.name.as_deref()));
                texts.extend(parsed.attachments.iter().filter_map(|file| file.filename.as_deref()));
            }
            call.shows(message, texts);
            Ok(())
        });
        note.await
    }

    pub(super) async fn save_sightings(&self) {
        if self.grant.owner || self.sightings.0.lock().unsaved.is_empty() {
            return;
        }
        let (tools, writer) = (self.tools.clone(), self.tools.clone());
        let save = tokio::spawn(async move {
            if let Ok(saved) = tools.store.write(move |tx| writer.sightings.write(tx)).await {
                tools.sightings.mark_saved(saved, tools.store.now());
            }
        });
        let _ = tokio::time::timeout(WRITE_PATIENCE, save).await;
    }
}
