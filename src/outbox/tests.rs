use std::sync::Arc;

use tokio::sync::watch;

use super::*;
use crate::{
    config::{Config, Sends},
    mail::Outgoing,
    provider::testing::{Scripted, fault},
    queue::run_once,
    state::send::{Review, State},
    store::{
        Author, Mailbox, Message, NewSend,
        testing::{TestStore, caught_up},
    },
    time::{DAY, HOUR, MINUTE},
};

struct Rig {
    store: TestStore,
    mailbox: Mailbox,
    provider: Scripted,
    directory: Directory,
    outbox: Arc<Outbox>,
}

impl Rig {
    async fn new(sends: Sends) -> Rig {
        let (store, provider, directory) = (TestStore::open(), Scripted::default(), Directory::default());
        let mailbox = store.synced_mailbox().await;
        provider.open(&directory, &mailbox.address);
        directory.update_reach(&mailbox.address, |reach| reach.listing = true);
        let config = watch::channel(Arc::new(Config { sends, ..Config::default() })).1;
        let outbox = Arc::new(Outbox::new(Store::clone(&store), directory.clone(), config));
        Rig { store, mailbox, provider, directory, outbox }
    }

    async fn question(&self) -> Message {
        self.store.receive(&self.mailbox, "a@example.org", "When?").await
    }

    async fn answer(&self, question: &Message, review: Option<Review>) -> i64 {
        let mail = Outgoing::reply(&question.summary, "Today.".into());
        let (new, question) =
            (NewSend { review, ..NewSend::new(self.mailbox.id, Author::Route, mail).unwrap() }, question.clone());
        self.store
            .commit(move |tx| tx.queue_automatic_reply(new, &question, None, Default::default()))
            .await
            .unwrap()
            .number
    }

    /// Lets `time` pass with the mailbox synced, runs the outbox once, and returns the send's state.
    async fn state_after(&self, time: Duration, number: i64) -> State {
        self.store.advance(time);
        let id = self.mailbox.id;
        self.store.commit(move |tx| tx.store_page(id, caught_up("", tx.now()))).await;
        run_once(&self.outbox, &self.store).await;
        self.store.commit(move |tx| tx.send(number)).await.state
    }

    fn keys_sent(&self) -> Vec<String> {
        self.provider.script.lock().keys_sent.clone()
    }
}

#[tokio::test]
async fn an_unclear_send_is_repeated_with_its_key_only_while_the_provider_honours_that() {
    let rig = Rig::new(Sends::default()).await;
    rig.provider.script.lock().send_faults.extend([fault(FaultKind::Unclear), fault(FaultKind::Unclear)]);
    let send = rig.answer(&rig.question().await, None).await;
    rig.state_after(Duration::ZERO, send).await;
    assert_eq!(rig.state_after(22 * HOUR, send).await.status(), Status::Queued);
    assert_eq!(rig.state_after(2 * HOUR, send).await, State::Unknown);
    assert!(matches!(&rig.keys_sent()[..], [first, second] if first == second));
}

#[tokio::test]
async fn a_new_answer_after_a_refusal_does_not_reuse_the_spent_key() {
    let rig = Rig::new(Sends::default()).await;
    rig.provider.script.lock().send_faults.push_back(Fault { spends_key: true, ..fault(FaultKind::Refused) });
    let question = rig.question().await;
    let refused = rig.answer(&question, None).await;
    assert_eq!(rig.state_after(Duration::ZERO, refused).await.status(), Status::Failed);

    let again = rig.answer(&question, None).await;
    assert_eq!(rig.state_after(MINUTE, again).await.status(), Status::Sent);
    assert!(matches!(&rig.keys_sent()[..], [first, second] if *second == format!("{first}-1")));
    assert_eq!(rig.store.read(move |db| db.send_request(refused)).await.unwrap(), None, "its payload is gone");
}

#[tokio::test]
async fn nothing_is_tried_while_the_mailbox_is_offline() {
    let rig = Rig::new(Sends::default()).await;
    let send = rig.answer(&rig.question().await, None).await;
    for (is_online, status) in [(false, Status::Queued), (true, Status::Sent)] {
        rig.directory.update_reach(&rig.mailbox.address, |reach| reach.listing = is_online);
        assert_eq!(rig.state_after(MINUTE, send).await.status(), status);
    }
    assert_eq!(rig.keys_sent().len(), 1);
}

#[tokio::test]
async fn expiry_releases_a_routine_answer_and_never_a_doubtful_one() {
    let rig = Rig::new(Sends { on_expiry: Expiry::Approve, ..Sends::default() }).await;
    let doubtful = rig.answer(&rig.question().await, Some(Review::doubtful("odd"))).await;
    let routine = rig.answer(&rig.question().await, Some(Review::routine("all are"))).await;
    assert_eq!(rig.state_after(6 * DAY, routine).await.status(), Status::Review);
    assert_eq!(rig.state_after(DAY, routine).await.status(), Status::Sent);
    assert_eq!(rig.state_after(30 * DAY, doubtful).await.status(), Status::Review);
}
