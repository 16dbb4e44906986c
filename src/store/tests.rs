use std::sync::Arc;

use super::{testing::TestStore, *};
use crate::{
    config::{Caps, Route},
    mail::Outgoing,
    state::{
        delivery::Event,
        reasons::{Ending, Hold},
        send::{self, Rejection},
    },
    time::{DAY, HOUR, MINUTE},
};

async fn answer(store: &TestStore, question: &Message) -> OutboxEntry {
    let new = NewSend::new(question.mailbox, Author::Route, Outgoing::reply(&question.summary, "Yes.".into())).unwrap();
    let question = question.clone();
    store.commit(move |tx| tx.queue_automatic_reply(new, &question, None, Caps::default())).await.unwrap()
}

async fn count(store: &TestStore, table: &'static str) -> u32 {
    store.commit(move |tx| tx.count(&format!("SELECT count(*) FROM {table}"), [])).await
}

#[tokio::test]
async fn a_senders_cap_lifts_an_hour_after_the_oldest_reply_that_fills_it() {
    let store = TestStore::open();
    let (mailbox, began) = (store.synced_mailbox().await, store.now());
    for _ in 0..2 {
        answer(&store, &store.receive(&mailbox, "a@example.org", "x").await).await;
        store.advance(10 * MINUTE);
    }
    let next = store.receive(&mailbox, "a@example.org", "x").await;
    let reached = async |correspondent: &'static str| {
        let (caps, next) = (Caps { sender_per_hour: 2, ..Caps::default() }, next.clone());
        let reached = store.commit(move |tx| tx.cap_reached(caps, &next, correspondent, Expected::default())).await;
        reached.map(|reached| (reached.cap, reached.lifts_at))
    };
    assert_eq!(reached("a@example.org").await, Some((Hold::SenderCap, Some(began + HOUR))));
    assert_eq!(reached("b@example.org").await, None);
    store.set_clock(began + HOUR);
    assert_eq!(reached("a@example.org").await, None);
    store.set_clock(began - 400 * DAY);
    assert_eq!(reached("a@example.org").await, None, "replies from the future are not counted");
}

#[tokio::test]
async fn retention_spares_mail_that_is_needed_and_leaves_nothing_of_the_rest() {
    let store = TestStore::open();
    let message = store.receive(&store.synced_mailbox().await, "a@example.org", "x").await;
    let routes = [Arc::new(Route::to_url("hook".parse().unwrap(), "http://127.0.0.1/".parse().unwrap()))];
    let (key, routed) = (message.key, message.clone());
    store.commit(move |tx| tx.route_message(&routed, &routes).and_then(|()| tx.add_labels(key, ["x"], true))).await;
    let mut reply = answer(&store, &message).await;
    store.advance(3 * DAY);
    let goal = Goal { which: Prunable::Before(Time(i64::MAX)), most: 10, target_bytes: 0 };
    let prune = async || store.commit(move |tx| tx.prune(goal, &[], &mut Pass::default())).await;

    assert_eq!(prune().await, [], "a route has not had it");
    store.commit(move |tx| tx.advance_where_possible(tx.deliveries(key)?, Event::Skip(Ending::Duplicate))).await;
    assert_eq!(prune().await, [], "its reply has not gone out");
    store.commit(move |tx| tx.advance_send(&mut reply, send::Event::Withdrawn(Rejection::ByOwner))).await;
    assert_eq!(prune().await, [key]);
    store.commit(|tx| tx.compact(Pass::default())).await;
    for table in ["message", "body", "label", "delivery", "event", "gram_backlog", "outbox", "outbox_payload"] {
        assert_eq!(count(&store, table).await, 0, "{table}");
    }
}

#[tokio::test]
async fn a_part_that_fails_is_undone_alone() {
    let store = TestStore::open();
    let failed = store.commit(|tx| {
        tx.pause_route("kept", true)?;
        tx.isolated(|| tx.pause_route("undone", true).and_then(|()| tx.run("INSERT INTO body VALUES (1, 1, 1, 1)", [])))
    });
    assert!(failed.await.is_err());
    assert_eq!(store.commit(|tx| tx.paused_routes()).await, ["kept"]);
}

#[tokio::test]
async fn a_count_that_takes_too_long_is_left_out() {
    let store = TestStore::open();
    let mailbox = store.synced_mailbox().await.id;
    let many = "WITH RECURSIVE n (key) AS (SELECT 1 UNION ALL SELECT key + 1 FROM n WHERE key < 5000)
                INSERT INTO message (key, mailbox, thread, origin, outbound, created_at, unread, id, subject)
                SELECT key, (SELECT id FROM mailbox), key, 'history', 0, key, 0, 'msg_' || key, '' FROM n";
    store.run_sql(many).await;
    let all = Selection::new(vec![mailbox], Vec::new(), Order::Newest(None), u32::MAX);
    let count = move |db: &Db| Ok([db.count_within(&all, std::time::Duration::ZERO)?, db.count_within(&all, HOUR)?]);
    assert_eq!(store.read(count).await.unwrap(), [None, Some(5000)]);
}

#[tokio::test]
async fn an_import_of_threaded_mail_writes_one_segment_of_the_search_index() {
    const FILE: &str = "Content-Disposition: attachment; filename=a.txt";
    let store = TestStore::open();
    let mailbox = store.synced_mailbox().await;
    let import = move |tx: &Tx| {
        for number in 0..3 {
            let raw = format!(
                "Date: 1 Jan 2020 0{number}:00 +0000\nMessage-ID: <{number}@x>\nReferences: <0@x>\n{FILE}\n\nHi"
            );
            let (summary, content) = Content::imported(raw.into(), &mailbox.address, None)?;
            tx.store_imported(&mailbox, &summary, &content)?;
        }
        Ok(())
    };
    store.commit(import).await;
    assert_eq!(store.commit(|tx| tx.count("SELECT count(DISTINCT segid) FROM search_idx", [])).await, 1);
}

#[tokio::test]
async fn a_poll_that_finds_nothing_stores_its_time_only_if_that_is_needed() {
    let store = TestStore::open();
    let mailbox = store.synced_mailbox().await;
    let stores_time_after = async |wait| {
        store.advance(wait);
        let poll = move |tx: &Tx| {
            tx.store_page(mailbox.id, testing::caught_up("start", tx.now()))?;
            Ok(tx.mailbox(mailbox.id)?.synced_at == Some(tx.now()))
        };
        store.commit(poll).await
    };
    assert_eq!([stores_time_after(MINUTE).await, stores_time_after(5 * MINUTE).await], [false, true]);
    store.advance(MINUTE);
    let question = store.receive(&mailbox, "a@example.org", "Well?").await;
    assert_eq!([stores_time_after(MINUTE).await, stores_time_after(MINUTE).await], [true, false]);
    answer(&store, &question).await;
    assert!(stores_time_after(MINUTE).await);
}
