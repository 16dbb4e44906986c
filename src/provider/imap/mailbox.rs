//! What all work on one IMAP mailbox shares: its settings, its connections and its list of folders.

use std::{
    collections::HashMap,
    ops::{Deref, DerefMut},
    sync::{Arc, atomic::AtomicBool},
    time::Duration,
};

use parking_lot::Mutex;
use tokio::{
    sync::{Semaphore, SemaphorePermit},
    time::Instant,
};

use super::{
    connection::{Connection, quoted},
    folders::{Folders, Role},
    login::Key,
    response::FolderStatus,
    verifier::Verifier,
    wire,
};
use crate::{
    config::{Account, Imap},
    mail::Address,
    provider::{Fault, FaultKind},
    secrets::Secret,
};

/// An unused connection is closed after this long, since a router may have forgotten it.
const MAX_UNUSED: Duration = Duration::from_secs(150);
/// A connection that was unused for this long may have died unnoticed, so it gets a shorter time-out.
const DOUBTFUL_AFTER: Duration = Duration::from_secs(5);
const PATIENCE_WHEN_DOUBTFUL: Duration = Duration::from_secs(20);
/// Microsoft allows three SMTP connections.
const SMTP_CONNECTIONS: usize = 2;

pub struct Mailbox {
    pub settings: Imap,
    pub owner: Option<Address>,
    pub key: Key,
    pub verifier: Verifier,
    pub smtp_slots: Arc<Semaphore>,
    unused: Mutex<Vec<(Connection, Instant)>>,
    /// All work except scanning shares one connection, since servers allow only about ten.
    shared_turn: Semaphore,
    folders: Mutex<Option<Arc<Folders>>>,
    /// The status of each folder at its last census.
    pub status_at_census: Mutex<HashMap<String, FolderStatus>>,
    /// IDLE has announced a change to known mail since the last census of the incoming folder.
    pub has_changes: AtomicBool,
    /// Why the last poll had to leave out a folder. The background scan reports it.
    pub skipped: Mutex<Option<Fault>>,
}

/// A connection that goes back to the mailbox when it is dropped, unless it is in the middle of a command.
pub struct Lease<'a> {
    mailbox: &'a Mailbox,
    connection: Option<Connection>,
    _turn: Option<SemaphorePermit<'a>>,
}

impl Mailbox {
    pub fn new(account: &Account, settings: &Imap, key: Secret) -> Mailbox {
        Mailbox {
            settings: settings.clone(),
            owner: account.owner.clone(),
            key: Key::new(account, key),
            verifier: Verifier::new(settings),
            smtp_slots: Arc::new(Semaphore::new(SMTP_CONNECTIONS)),
            unused: Mutex::default(),
            shared_turn: Semaphore::new(1),
            folders: Mutex::default(),
            status_at_census: Mutex::default(),
            has_changes: AtomicBool::default(),
            skipped: Mutex::default(),
        }
    }

    pub async fn connect(&self) -> Result<Connection, Fault> {
        self.key.log_in(|key| async move { Connection::open(&self.settings, &key).await }).await
    }

    /// A connection for scanning, which never waits for other work.
    pub async fn connection(&self) -> Result<Lease<'_>, Fault> {
        let connection = match self.take_unused() {
            Some(connection) => connection,
            None => self.connect().await?,
        };
        Ok(Lease { mailbox: self, connection: Some(connection), _turn: None })
    }

    /// A connection for any other work.
    pub async fn shared_connection(&self) -> Result<Lease<'_>, Fault> {
        let turn = self.shared_turn.acquire().await.ok();
        let mut lease = self.connection().await?;
        lease._turn = turn;
        Ok(lease)
    }

    fn take_unused(&self) -> Option<Connection> {
        let mut unused = self.unused.lock();
        // Between commands a server sends only `BYE`, so any input means that the connection is closing.
        unused.retain_mut(|(connection, since)| since.elapsed() < MAX_UNUSED && !connection.wire.is_readable());
        let (mut connection, since) = unused.pop()?;
        connection.wire.patience =
            if since.elapsed() < DOUBTFUL_AFTER { wire::PATIENCE } else { PATIENCE_WHEN_DOUBTFUL };
        Some(connection)
    }

    /// Closes the unused connections, after one has shown that the link may have changed.
    pub fn forget_connections(&self) {
        self.unused.lock().clear();
    }

    pub async fn list_folders(&self, connection: &mut Connection) -> Result<Arc<Folders>, Fault> {
        let list = connection.run(r#"LIST "" "*""#).await?.folders;
        let folders = Arc::new(Folders::choose(&list, self.settings.folder.as_deref(), connection.is_gmail())?);
        *self.folders.lock() = Some(folders.clone());
        Ok(folders)
    }

    /// The folders as they were last listed.
    pub async fn folders(&self, connection: &mut Connection) -> Result<Arc<Folders>, Fault> {
        let known = self.folders.lock().clone();
        match known {
            Some(folders) => Ok(folders),
            None => self.list_folders(connection).await,
        }
    }

    /// The folder with this role. If there is none, one is created.
    pub async fn folder_for(&self, connection: &mut Connection, role: Role) -> Result<String, Fault> {
        let folders = self.folders(connection).await?;
        if let Some(name) = folders.with_role(role) {
            return Ok(name.to_owned());
        }
        // Some servers keep all folders below the inbox.
        for name in [role.to_string(), format!("{}{role}", folders.prefix)] {
            let _refused = connection.run(&format!("CREATE {}", quoted(&name))).await;
            if let Some(name) = self.list_folders(connection).await?.with_role(role) {
                return Ok(name.to_owned());
            }
        }
        Err(Fault::new(
            FaultKind::Refused,
            "no_such_folder",
            format_args!("there is no {role} folder, and none can be created"),
        ))
    }
}

impl Deref for Lease<'_> {
    type Target = Connection;
    fn deref(&self) -> &Connection {
        self.connection.as_ref().expect("a lease has its connection until it is dropped")
    }
}

impl DerefMut for Lease<'_> {
    fn deref_mut(&mut self) -> &mut Connection {
        self.connection.as_mut().expect("a lease has its connection until it is dropped")
    }
}

impl Drop for Lease<'_> {
    fn drop(&mut self) {
        match self.connection.take().filter(|connection| connection.is_in_step() && !connection.is_suspect) {
            Some(connection) => self.mailbox.unused.lock().push((connection, Instant::now())),
            None => self.mailbox.forget_connections(),
        }
    }
}
