//! The sessions of signed-in browsers. A session lasts until it is revoked. The file holds only the hash of each token,
//! so a copy of the file signs nobody in.

use std::{
    io::ErrorKind,
    path::{Path, PathBuf},
    sync::Arc,
};

use anyhow::{Context, Result};
use parking_lot::Mutex;
use serde::{Deserialize, Serialize};
use sha2::{Digest, Sha256};
use tokio::sync::watch;

use crate::{
    files,
    secrets::{Secret, random_hex},
    time::{HOUR, Time},
    tools::{Grant, Narrowing},
};

const NOT_SAVED: &str = "the sign-out was not saved, so it holds only until the daemon restarts";

/// What a link gives to the session that it starts.
#[derive(Clone, Default, Serialize, Deserialize)]
pub struct Access {
    /// The limits on the owner's grant that the link's maker had.
    pub limits: Narrowing,
    /// The port to listen on again after a restart; `None` for a link to the `--http` listener.
    pub port: Option<u16>,
}

/// The part of a session that the owner is shown.
#[derive(Clone, Serialize, Deserialize)]
pub struct Browser {
    pub id: String,
    /// Such as "Safari on iPhone".
    pub name: String,
    pub signed_in_at: Time,
    /// Accurate to an hour.
    pub last_used_at: Time,
}

#[derive(Clone, Serialize, Deserialize)]
pub struct Session {
    pub browser: Browser,
    pub access: Access,
    token_sha256: String,
}

impl Session {
    pub fn grant(&self) -> Grant {
        Grant::owner().narrowed(self.access.limits.clone())
    }
}

#[derive(Clone)]
pub struct Sessions {
    current: watch::Sender<Vec<Session>>,
    /// Locked while the file is written, so that an older list never replaces a newer one.
    file: Arc<Mutex<PathBuf>>,
}

impl Sessions {
    /// A file that cannot be read signs every browser out, and does not stop the daemon.
    pub fn load(file: PathBuf) -> Sessions {
        let sessions = read(&file).unwrap_or_else(|error| {
            tracing::warn!("cannot read {}, so no browser is signed in to the console: {error:#}", file.display());
            Vec::new()
        });
        Sessions { current: watch::Sender::new(sessions), file: Arc::new(Mutex::new(file)) }
    }

    pub fn all(&self) -> Vec<Session> {
        self.current.borrow().clone()
    }

    pub fn changes(&self) -> watch::Receiver<Vec<Session>> {
        self.current.subscribe()
    }

    /// Returns the new session's token and id. If the disk is full, the session lasts only until the daemon stops.
    pub async fn start(&self, name: String, access: Access) -> (Secret, String) {
        let (token, id, now) = (Secret::generate(""), random_hex::<4>(), Time::now());
        let browser = Browser { id: id.clone(), name, signed_in_at: now, last_used_at: now };
        let session = Session { browser, access, token_sha256: hash(token.expose()) };
        self.current.send_modify(|sessions| sessions.push(session));
        self.save_or_warn().await;
        (token, id)
    }

    /// Finds the session that has this token, and records that it was used.
    pub async fn enter(&self, token: &str) -> Option<Session> {
        let (wanted, mut found) = (hash(token), None);
        let has_changed = self.current.send_if_modified(|sessions| {
            let Some(session) = sessions.iter_mut().find(|session| session.token_sha256 == wanted) else {
                return false;
            };
            let is_outdated = session.browser.last_used_at.age() > HOUR;
            if is_outdated {
                session.browser.last_used_at = Time::now();
            }
            found = Some(session.clone());
            is_outdated
        });
        if has_changed {
            self.save_or_warn().await;
        }
        found
    }

    /// Returns the browser that was signed out, or `None` if no session has this id.
    pub async fn revoke(&self, id: &str) -> Result<Option<Browser>> {
        let mut revoked = None;
        self.current.send_modify(|sessions| {
            let mut named =
                (0..sessions.len()).filter(|&index| !id.is_empty() && sessions[index].browser.id.starts_with(id));
            revoked = named.next().filter(|_| named.next().is_none()).map(|index| sessions.remove(index));
        });
        self.save().await.context(NOT_SAVED)?;
        Ok(revoked.map(|session| session.browser))
    }

    pub async fn revoke_all(&self) -> Result<()> {
        self.current.send_modify(Vec::clear);
        self.save().await.context(NOT_SAVED)
    }

    async fn save(&self) -> Result<()> {
        let sessions = self.clone();
        let write = move || {
            let file = sessions.file.lock();
            files::write_private(&file, &serde_json::to_vec_pretty(&sessions.all())?)
        };
        tokio::task::spawn_blocking(write).await?
    }

    async fn save_or_warn(&self) {
        if let Err(error) = self.save().await {
            tracing::warn!("the console's sessions were not saved: {error:#}");
        }
    }
}

fn read(file: &Path) -> Result<Vec<Session>> {
    match std::fs::read(file) {
        Err(error) if error.kind() == ErrorKind::NotFound => Ok(Vec::new()),
        bytes => Ok(serde_json::from_slice(&bytes?)?),
    }
}

fn hash(token: &str) -> String {
    hex::encode(Sha256::digest(token))
}
