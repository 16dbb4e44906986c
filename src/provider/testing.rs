//! A provider for unit tests. It answers from scripts, and records what it is asked.

use std::{collections::VecDeque, sync::Arc};

use async_trait::async_trait;
use parking_lot::Mutex;

use super::{
    Background, Depth, Directory, Fault, FaultKind, Fetched, Hints, Identity, Inbox, LastStep, Prepared, Provider,
    ReadLimit, Scan, Session, Transport,
};
use crate::{
    config::{Account, Vendor},
    mail::{
        Accepted, Address, Change, Outgoing, Receipt, Stage,
        listing::{Changes, Checkpoint},
        location::{Relocation, Remote},
    },
};

#[derive(Default)]
pub struct Script {
    /// What the scans for new mail and the background scans give, call by call. `Ok(None)` ends a scan.
    pub new_mail: VecDeque<Result<Option<Changes>, Fault>>,
    pub background: VecDeque<Result<Option<Changes>, Fault>>,
    pub checkpoints_seen: Vec<Option<Checkpoint>>,
    /// Sends succeed once this is empty.
    pub send_faults: VecDeque<Fault>,
    pub keys_sent: Vec<String>,
}

#[derive(Clone, Default)]
pub struct Scripted {
    pub script: Arc<Mutex<Script>>,
    read_limit: Arc<ReadLimit>,
}

impl Scripted {
    /// Opens an account named `test` that serves `mailbox`.
    pub fn open(&self, directory: &Directory, mailbox: &Address) -> Arc<Session> {
        let account = Account::new("test".parse().unwrap(), Vendor::default());
        let (provider, mailboxes) = (Arc::new(self.clone()), vec![mailbox.clone()]);
        let session = Arc::new(Session { account, provider, identity: Identity::default(), mailboxes });
        directory.insert(session.clone());
        session
    }
}

pub fn fault(kind: FaultKind) -> Fault {
    Fault::new(kind, "scripted", "the script says so")
}

#[async_trait]
impl Provider for Scripted {
    async fn identity(&self) -> Result<Identity, Fault> {
        Ok(Identity::default())
    }

    fn inbox(&self, _: &Address) -> Arc<dyn Inbox> {
        Arc::new(self.clone())
    }

    fn transport(&self, _: &Address) -> Arc<dyn Transport> {
        Arc::new(self.clone())
    }

    fn read_limit(&self) -> &ReadLimit {
        &self.read_limit
    }
}

#[async_trait]
impl Inbox for Scripted {
    fn scan(self: Arc<Self>, depth: Depth) -> Box<dyn Scan> {
        Box::new(ScriptedScan { script: self.script.clone(), is_background: matches!(depth, Depth::Background(_)) })
    }

    async fn fetch(&self, _: &Remote) -> Result<Fetched, Fault> {
        Err(fault(FaultKind::NotFound))
    }

    async fn watch(self: Arc<Self>) -> Result<Option<Hints>, Fault> {
        Ok(None)
    }

    async fn apply(&self, _: &Remote, _: &Change) -> Result<Relocation, Fault> {
        Ok(Relocation::default())
    }
}

struct ScriptedScan {
    script: Arc<Mutex<Script>>,
    is_background: bool,
}

#[async_trait]
impl Scan for ScriptedScan {
    async fn changes(&mut self, from: Option<&Checkpoint>) -> Result<Option<Changes>, Fault> {
        let mut script = self.script.lock();
        script.checkpoints_seen.push(from.cloned());
        if self.is_background { &mut script.background } else { &mut script.new_mail }.pop_front().unwrap_or(Ok(None))
    }
}

#[async_trait]
impl Transport for Scripted {
    async fn prepare(&self, mail: &Outgoing, _: &Background) -> Result<Vec<u8>, Fault> {
        Ok(mail.text.clone().into())
    }

    async fn begin(self: Arc<Self>, prepared: Prepared) -> Result<LastStep, Fault> {
        Ok(Box::pin(async move {
            let mut script = self.script.lock();
            script.keys_sent.push(prepared.idempotency_key);
            let receipt = Receipt { message_id: format!("sent_{}", script.keys_sent.len()), ..Receipt::default() };
            script.send_faults.pop_front().map_or(Ok(Accepted { stage: Stage::UnderWay, receipt }.into()), Err)
        }))
    }
}
