use std::sync::Arc;

use tokio::sync::watch;
use tokio_util::task::AbortOnDropHandle;

use super::{
    context::{SyncedMailbox, Syncer},
    fetcher::Fetcher,
    lister,
};
use crate::{
    health::Code,
    mail::{
        Summary,
        listing::{Changes, Checkpoint, Listed},
    },
    provider::{
        Directory, FaultKind, Link,
        testing::{Scripted, fault},
    },
    queue::run_once,
    store::{
        Mailbox, Store,
        testing::{TestStore, caught_up},
    },
    time::MINUTE,
};

struct Rig {
    store: TestStore,
    mailbox: Mailbox,
    provider: Scripted,
    synced: Arc<SyncedMailbox>,
    fetcher: Arc<Fetcher>,
}

impl Rig {
    async fn new() -> Rig {
        let (store, provider, directory) = (TestStore::open(), Scripted::default(), Directory::default());
        let mailbox = store.synced_mailbox().await;
        let session = provider.open(&directory, &mailbox.address);
        let (config, wakes) = (watch::channel(Arc::default()).1, watch::channel(()).1);
        let syncer = Syncer { store: Store::clone(&store), health: store.health.clone(), directory, config, wakes };
        let synced = Arc::new(SyncedMailbox::new(
            &syncer,
            &session,
            mailbox.clone(),
            &Arc::default(),
            tokio::time::Instant::now(),
        ));
        let fetcher = Arc::new(Fetcher::new(syncer, session, std::slice::from_ref(&synced)));
        Rig { store, mailbox, provider, synced, fetcher }
    }

    fn start_lister(&self) -> AbortOnDropHandle<()> {
        self.synced.feed_changed.notify_one();
        AbortOnDropHandle::new(tokio::spawn(lister::run(self.synced.clone(), self.fetcher.clone(), None)))
    }

    fn page_with(&self, id: &str, checkpoint: &str) -> Changes {
        let summary = Summary { id: id.into(), created_at: self.store.now(), ..Summary::default() };
        Changes { messages: vec![Listed { summary, ..Listed::default() }], ..caught_up(checkpoint, self.store.now()) }
    }

    /// Makes every insert of a message fail, as a broken constraint would.
    async fn refuse_messages(&self) {
        let sql = "CREATE TRIGGER refuse BEFORE INSERT ON message BEGIN SELECT raise(ABORT, 'no room for it'); END";
        self.store.run_sql(sql).await;
    }

    async fn condition(&self) -> (Code, String) {
        self.store.health.changes().wait_for(|all| !all.is_empty()).await.unwrap();
        let condition = self.store.health.conditions().remove(0);
        (condition.code, condition.message)
    }

    fn link(&self) -> Link {
        self.synced.syncer.directory.link(&self.mailbox.address)
    }
}

#[tokio::test]
async fn a_page_that_cannot_be_stored_is_reported_and_does_not_move_the_checkpoint() {
    let rig = Rig::new().await;
    let pages = [caught_up("one", rig.store.now()), rig.page_with("msg_1", "two"), rig.page_with("msg_1", "two")];
    rig.provider.script.lock().new_mail.extend(pages.map(|page| Ok(Some(page))));
    rig.refuse_messages().await;
    let _lister = rig.start_lister();
    let (code, message) = rig.condition().await;
    assert!(
        code == Code::SyncFailing && message.starts_with("cannot store new mail: no room for it"),
        "{code}: {message}"
    );
    assert_eq!(rig.link(), Link::Offline);

    rig.store.run_sql("DROP TRIGGER refuse").await;
    rig.store.health.changes().wait_for(|all| all.is_empty()).await.unwrap();
    let at = |name: &str| Some(Checkpoint(name.into()));
    assert_eq!(rig.provider.script.lock().checkpoints_seen[..4], [None, at("one"), at("one"), at("two")]);
    assert_eq!(rig.link(), Link::Polling);
}

#[tokio::test]
async fn history_that_cannot_be_stored_is_reported_while_new_mail_goes_on() {
    let rig = Rig::new().await;
    rig.provider.script.lock().new_mail.push_back(Ok(Some(caught_up("one", rig.store.now()))));
    rig.provider.script.lock().background.push_back(Ok(Some(rig.page_with("msg_old", "two"))));
    rig.refuse_messages().await;
    let _lister = rig.start_lister();
    let (code, message) = rig.condition().await;
    assert!(
        code == Code::SyncFailing && message.starts_with("cannot store older mail: no room for it"),
        "{code}: {message}"
    );
    assert_eq!(rig.link(), Link::Polling);
}

#[tokio::test]
async fn a_refused_listing_names_its_cause() {
    for (kind, code) in [(FaultKind::Unauthorized, Code::KeyRejected), (FaultKind::Forbidden, Code::MailboxNotFound)] {
        let rig = Rig::new().await;
        rig.provider.script.lock().new_mail.push_back(Err(fault(kind)));
        let _lister = rig.start_lister();
        assert_eq!(rig.condition().await.0, code);
    }
}

#[tokio::test]
async fn a_body_that_keeps_failing_waits_for_the_owner_until_it_is_dismissed() {
    let rig = Rig::new().await;
    let (id, page) = (rig.mailbox.id, rig.page_with("msg_1", "one"));
    rig.store.commit(move |tx| tx.store_page(id, page)).await;
    rig.synced.syncer.directory.update_reach(&rig.mailbox.address, |reach| reach.listing = true);
    let pending_after_a_try = async || {
        rig.store.advance(MINUTE);
        run_once(&rig.fetcher, &rig.store).await;
        rig.store.commit(|tx| tx.pending_count()).await
    };
    for expected in [0, 0, 0, 0, 0, 1, 1] {
        assert_eq!(pending_after_a_try().await, expected);
    }
    rig.store.commit(|tx| tx.dismiss_fetch_problem(tx.messages_named("msg_1")?[0].key)).await;
    assert_eq!(pending_after_a_try().await, 0);
}
