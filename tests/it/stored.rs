//! What users have stored opens, whole, in every later version. Each released format keeps a fixture here.

use std::path::PathBuf;

use serde_json::json;

use crate::support::*;

fn fixture(format: impl std::fmt::Display) -> PathBuf {
    PathBuf::from(env!("CARGO_MANIFEST_DIR")).join(format!("tests/fixtures/format-{format}.db.zst"))
}

#[test]
#[ignore = "writes the fixture of a new format, once, before its release"]
fn write_the_fixture() {
    let mut world = World::answering("");
    world.decide(raw_mail(OWNER, &["Subject: Answered", "Message-ID: <root@test>"], "Is the kiln hot?"));
    world.decide(mail(STRANGER, "Held", "Let me in."));
    let mut owner = world.owner();
    owner.call("create_label_rule", json!({"label": "pottery", "subject": "answered", "apply_to_existing": true}));
    owner.call("create_draft", json!({"subject": "Unfinished"}));
    world.sent(1);
    world.until_idle();

    world.agent.always(Reaction::Hold("It has cooled.".into()));
    world.receive(raw_mail(OWNER, &["Subject: Unsent", "References: <root@test>"], "And now?"));
    world.agent.request(1);
    world.go_offline();
    world.agent.release();
    until("the reply to be queued", || world.status()["outbox"]["queued"] == 1);
    world.stop();

    let format: u32 = world.database().query_row("PRAGMA user_version", [], |row| row.get(0)).unwrap();
    assert!(!fixture(format).exists(), "a released format's fixture is never written again");
    let database = std::fs::read(world.path("restante/mail.db")).unwrap();
    std::fs::write(fixture(format), zstd::bulk::compress(&database, 19).unwrap()).unwrap();
}

#[test]
fn format_1_opens_whole() {
    assert_opens_whole(1);
}

#[test]
fn format_4_opens_whole() {
    assert_opens_whole(4);
}

#[test]
fn format_7_opens_whole() {
    assert_opens_whole(7);
}

fn assert_opens_whole(format: u32) {
    let world = World::new();
    world.write("restante/mail.db", zstd::decode_all(&std::fs::read(fixture(format)).unwrap()[..]).unwrap());
    world.sandbox.set_faults(restante::sandbox::Faults { offline: true, ..Default::default() });
    world.configure_agent("");
    let _daemon = world.daemon(&[]);
    let mut owner = world.owner();

    let thread = world.json(&["search", "kiln label:pottery"])["messages"][0]["thread_id"].take();
    let thread = owner.call("get_thread", json!({"thread_id": thread}))["messages"].take();
    assert_eq!(each(&thread, "text"), ["Is the kiln hot?", "Noted.", "And now?"]);
    assert_eq!(each(&thread, "trust"), ["owner", "own", "owner"]);

    let unsent = world.why(thread[2]["id"].as_str().unwrap())["sends"][0].take();
    assert_eq!(unsent["state"], "queued");
    assert_eq!(world.json(&["show", unsent["id"].as_str().unwrap()])["text"], "It has cooled.");

    let pending = owner.call("list_pending", json!({}))["pending"].take();
    assert_eq!([each(&pending, "from"), each(&pending, "reason")], [[STRANGER], ["not_allowed"]]);
    assert_eq!(each(&owner.call("list_drafts", json!({}))["drafts"], "subject"), ["Unfinished"]);
    assert_eq!(each(&owner.call("list_labels", json!({}))["rules"], "subject"), ["answered"]);
    assert_eq!((world.agent.count(), world.json(&["export", "out"])["exported"].as_u64()), (0, Some(4)));
}

/// Its fixture is a backup that format 1 made during a turn, on a route with `reply = "review"`.
#[test]
fn format_1_keeps_its_drafts_and_holds_and_sets_off_no_notice() {
    let mut world = World::new();
    world.write("restante/mail.db", zstd::decode_all(&std::fs::read(fixture("1-review")).unwrap()[..]).unwrap());
    world.configure_agent("allow = '@example.org'\nreply = 'review'\n[notify]\nmail = 'owner@example.com'");
    world.start();
    let items =
        world.until_pending(&["answer", "answer", "held_send", "answer", "parked_delivery", "held_mail", "held_mail"]);
    assert_eq!(
        each(&items, "subject"),
        ["Re: Price", "Re: Hello", "Offer", "Re: Hang", "Refuse", "A favour", "Refund"]
    );
    assert!(world.agent.count() == 1 && world.agent.request(0).latest().contains("repeat"));
    assert!(world.sent(1)[0].subject.ends_with("Review: Re: Hang"));

    world.ok(&["approve", items[2]["id"].as_str().unwrap()]);
    let offer = world.sent(2).remove(1);
    assert_eq!(
        (offer.idempotency_key.as_deref(), &restante::mail::parsed::contents(&offer.raw)[0].1[..]),
        (Some("offer-1"), &b"a,b\n"[..])
    );
}
