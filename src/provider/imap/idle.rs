//! Hints from IDLE (RFC 2177) on the incoming folder.

use std::{
    sync::{Arc, atomic::Ordering::Relaxed},
    time::Duration,
};

use futures_util::{StreamExt, stream};
use tokio::time::{Instant, timeout_at};

use super::{
    connection::{Access, Connection, ResponseKind},
    mailbox::Mailbox,
    response::Answer,
};
use crate::provider::{Closed, Fault, Hint, Hints};

/// IDLE is restarted this often. That keeps routers from forgetting the connection, and shows whether it is dead.
const RENEWAL: Duration = Duration::from_mins(2);
const PATIENCE: Duration = Duration::from_secs(30);

/// `None` if the server has no IDLE.
pub async fn watch(mailbox: Arc<Mailbox>) -> Result<Option<Hints>, Fault> {
    let mut connection = mailbox.connect().await?;
    if !connection.has("IDLE") {
        return Ok(None);
    }
    let folders = mailbox.folders(&mut connection).await?;
    connection.select(&folders.incoming().name, Access::Read).await?;
    connection.wire.patience = PATIENCE;
    let mut idle = Idle { mailbox, connection, renew_at: Instant::now(), received: Answer::default() };
    idle.begin().await?;
    let next = async |idle: Option<Idle>| {
        let mut idle = idle?;
        Some(match idle.next_hint().await {
            Ok(hint) => (Ok(hint), Some(idle)),
            Err(fault) => {
                idle.mailbox.forget_connections();
                (Err(Closed::Lost(fault.message)), None)
            }
        })
    };
    Ok(Some(stream::unfold(Some(idle), next).boxed()))
}

struct Idle {
    mailbox: Arc<Mailbox>,
    connection: Connection,
    renew_at: Instant,
    /// The server's announcements that have not yet been returned as hints.
    received: Answer,
}

impl Idle {
    async fn begin(&mut self) -> Result<(), Fault> {
        self.connection.send(&["IDLE"]).await?;
        self.renew_at = Instant::now() + RENEWAL;
        loop {
            match self.connection.read(&mut self.received).await? {
                ResponseKind::Untagged => {}
                ResponseKind::Continue => return Ok(()),
                ResponseKind::Ended(result) => return result.and(Err(Fault::malformed("IDLE ended before it began"))),
            }
        }
    }

    async fn next_hint(&mut self) -> Result<Hint, Fault> {
        loop {
            if self.received.status.messages.take().is_some() {
                return Ok(Hint::NewMail);
            }
            if std::mem::take(&mut self.received).announces_change {
                self.mailbox.has_changes.store(true, Relaxed);
                return Ok(Hint::Changed);
            }
            if timeout_at(self.renew_at, self.connection.wire.readable()).await.is_err() {
                self.connection.wire.write(b"DONE\r\n").await?;
                self.connection.read_to_end(&mut self.received).await??;
                self.begin().await?;
            } else if let ResponseKind::Ended(_) = self.connection.read(&mut self.received).await? {
                return Err(self.connection.wire.broken("the server ended IDLE"));
            }
        }
    }
}
