//! The mirror stays whole, whatever the gateway does or leaves out.

use std::time::Duration;

use restante::sandbox::{Dmarc, Faults, Incoming, Options};
use serde_json::json;

use crate::support::*;

const DAY: Duration = Duration::from_hours(24);

fn with_webhook() -> World {
    let mut world = World::new();
    world.configure(&world.route("hook", "/hook", ""));
    world.start();
    world
}

#[test]
fn mail_with_no_frame_or_read_by_another_client_is_still_forwarded() {
    let world = with_webhook();
    world.decide(mail(OWNER, "First", "x"));
    let lost = world.sandbox.deliver(Incoming { announce: false, read: true, ..mail(OWNER, "Lost", "x") });
    let behind =
        Incoming { announce: false, read: true, age: Duration::from_secs(30), ..mail(OWNER, "Late commit", "x") };
    let behind = world.sandbox.deliver(behind);
    world.reconnect();
    assert_eq!([world.outcome(&lost), world.outcome(&behind)], ["delivered", "delivered"]);
}

#[test]
fn mail_released_from_review_days_late_is_found_and_not_held_for_its_flag() {
    let world = with_webhook();
    let late = world.sandbox.deliver(Incoming { held: true, flagged: true, age: 3 * DAY, ..mail(OWNER, "Late", "x") });
    let flagged = world.decide(Incoming { flagged: true, ..mail(OWNER, "Flagged", "x") });
    assert_eq!(flagged.1, "held/flagged");
    world.sandbox.release(&late);
    world.reconnect();
    assert_eq!(world.outcome(&late), "delivered");
}

#[test]
fn mail_over_a_week_old_at_the_first_listing_is_held() {
    let mut world = World::new();
    let ids = [8, 6].map(|days| world.sandbox.deliver(Incoming { age: days * DAY, ..mail(OWNER, "Old", "x") }));
    world.configure_agent("");
    world.start();
    assert_eq!(ids.map(|id| world.outcome(&id)), ["held/too_old", "answered"]);
}

#[test]
fn trash_restore_labels_and_delivery_status_follow_the_provider() {
    let world = World::running();
    let (id, purged) = (world.receive(mail(OWNER, "Kept", "x")), world.receive(mail(OWNER, "Purged", "Still here.")));
    let sent = world.json(&["send", "--to", "a@example.org", "--subject", "Out", "--text", "x"]);
    let sent = sent["message_id"].as_str().unwrap();
    let field = |id: &str, name: &str| world.json(&["show", id])[name].clone();

    [&id, &purged].into_iter().for_each(|id| world.sandbox.trash(id));
    world.sandbox.set_delivery_status(sent, "bounced");
    world.reconnect();
    until("the trash and the bounce", || {
        field(&purged, "deleted_at").is_string() && field(sent, "delivery_status") == "bounced"
    });
    assert_eq!(world.json(&["inbox"])["messages"], json!([]));

    world.sandbox.purge(&purged);
    world.sandbox.restore(&id);
    world.reconnect();
    until("the restore", || field(&id, "deleted_at").is_null());
    assert_eq!(field(&purged, "text"), "Still here.");
}

#[test]
fn new_mail_does_not_wait_behind_history_and_the_budget_is_kept() {
    let mut world = World::with(Options { reads_per_minute: Some(100), ..Options::default() });
    for n in 0..900 {
        world.sandbox.deliver(Incoming {
            read: true,
            age: Duration::from_secs(2000 - n),
            ..mail(OWNER, "History", "x")
        });
    }
    let buried = world.sandbox.deliver(Incoming { age: Duration::from_secs(5000), ..mail(OWNER, "Buried", "x") });
    world.configure(&world.route("hook", "/hook", ""));
    world.start();
    assert_eq!(world.outcome(&buried), "delivered");
    until("history to spend its half", || world.sandbox.requests().fetches > 30);

    assert_eq!(world.decide(mail(OWNER, "New", "x")).1, "delivered");
    let oldest = world.mcp().call("list_messages", json!({"read_status": "read", "sort": "asc", "limit": 1}));
    assert_eq!(oldest["messages"][0]["body_pending"], true);
    assert_eq!(world.json(&["show", oldest["messages"][0]["id"].as_str().unwrap()])["text"], "x");
    let requests = world.sandbox.requests();
    assert!(requests.rate_limited == 0 && requests.fetches <= 52, "{} fetches", requests.fetches);
    assert_eq!(world.agent.count(), 2);
}

#[test]
fn a_backlog_drains_under_a_rate_limit_with_no_429() {
    let options = Options { reads_per_minute: Some(40), rate_window: Duration::from_secs(2), ..Options::default() };
    let mut world = World::with(options);
    (0..100).for_each(|_| drop(world.sandbox.deliver(mail(OWNER, "Queued", "x"))));
    world.configure(&world.route("hook", "/hook", ""));
    world.start();
    world.agent.request(99);
    assert_eq!(world.sandbox.requests().rate_limited, 0);
}

#[test]
fn a_replaced_socket_is_not_reopened_and_mail_comes_by_polling() {
    for code in [4000, 1008] {
        let world = World::running();
        world.sandbox.close_socket(MAILBOX, code);
        world.condition("socket_replaced");
        assert_eq!(world.status()["mailboxes"][0]["link"], "polling");
        let id = world.sandbox.deliver(mail(OWNER, "Polled", "x"));
        assert_eq!(world.json(&["wait", "--timeout", "30"])["message"]["id"], id);
        assert_eq!(world.sandbox.connections(), 1);
    }
}

#[test]
fn bad_frames_and_a_message_that_cannot_be_fetched_stop_nothing_else() {
    let world = with_webhook();
    for frame in ["{", r#"{"type":"email.received","data":7}"#, r#"{"type":"new.kind"}"#] {
        world.sandbox.send_frame(MAILBOX, frame);
    }
    let broken = world.sandbox.deliver(Incoming { announce: false, ..mail(OWNER, "Broken", "x") });
    world.sandbox.set_faults(Faults { broken_messages: vec![broken.clone()], ..Faults::default() });
    assert_eq!(world.decide(mail(OWNER, "Fine", "x")).1, "delivered");
    assert_eq!(world.sandbox.connections(), 1);
    assert!(world.log().contains("malformed frame"));

    world.reconnect();
    assert_eq!(
        world.decide(Incoming { dmarc: Dmarc::Fail, ..Incoming::raw(b"\xff\x00 not mail".to_vec()) }).1,
        "delivered"
    );
    until("the broken message to be listed", || world.ok(&["inbox"]).contains("Broken"));
    world.go_online();
    assert_eq!(world.outcome(&broken), "delivered");
}

#[test]
fn a_lost_frame_does_not_put_a_thread_out_of_order() {
    let world = with_webhook();
    world.decide(raw_mail(OWNER, &["Message-ID: <root@test>"], "1"));
    world.sandbox.deliver(Incoming { announce: false, ..raw_mail(OWNER, &["References: <root@test>"], "2") });
    world.decide(raw_mail(OWNER, &["References: <root@test>"], "3"));
    let order: Vec<_> = world.agent.requests().iter().map(|request| request.body["parsed"]["text"].clone()).collect();
    assert_eq!(order, ["1", "2", "3"]);
}

#[test]
fn several_accounts_run_side_by_side() {
    let mut world = World::new();
    let other =
        World::with(Options { mailboxes: vec!["a@other.test".into(), "b@other.test".into()], ..Options::default() });
    let login = ["login", "--url", &other.sandbox.url(), "--key-stdin", "--key-file", "key", "--mailbox", "*"];
    assert_eq!(world.run_with_input(&login, &other.sandbox.account_key()).code, 0);
    world.start();
    until("both accounts", || world.status()["mailboxes"].as_array().unwrap().len() == 3);
    world.receive(mail(OWNER, "Here", "x"));
    let there = other.sandbox.deliver(Incoming::text(OWNER, "b@other.test", "There", "x"));
    world.until_mirrored(&there);

    assert_eq!(each(&world.json(&["inbox"])["messages"], "email"), ["b@other.test", MAILBOX]);
    assert_eq!(world.run(&["send", "--to", OWNER, "--subject", "s", "--text", "t"]).code, 2);
    world.ok(&["reply", &there, "--text", "From the right one."]);
    assert_eq!(other.sent(1)[0].mailbox, "b@other.test");
}

#[test]
fn rest_and_the_socket_go_through_the_proxy_that_the_environment_names() {
    use std::io::{BufRead, BufReader, Write};

    let mut world = World::new();
    let proxy = std::net::TcpListener::bind("127.0.0.1:0").unwrap();
    let gateway = world.sandbox.url().replace("http://", "");
    world.home.env.extend([
        ("HTTP_PROXY".into(), format!("http://{}", proxy.local_addr().unwrap())),
        ("E2A_API_URL".into(), "http://gateway.invalid".into()),
        ("RESTANTE_ALLOW_HTTP".into(), "1".into()),
    ]);
    std::thread::spawn(move || {
        for mut client in proxy.incoming().flatten() {
            let mut upstream = std::net::TcpStream::connect(gateway.trim_end_matches('/')).unwrap();
            let (mut from_client, mut from_upstream) =
                (BufReader::new(client.try_clone().unwrap()), upstream.try_clone().unwrap());
            std::thread::spawn(move || std::io::copy(&mut from_upstream, &mut client));
            std::thread::spawn(move || {
                upstream.write_all(from_client.fill_buf()?)?;
                from_client.consume(from_client.buffer().len());
                std::io::copy(&mut from_client, &mut upstream)
            });
        }
    });
    world.start_with(&["--forward", &format!("{}/hook", world.agent.url)]);
    assert_eq!(world.decide(mail(OWNER, "Proxied", "x")).1, "delivered");
}

#[test]
fn a_body_that_does_not_come_holds_up_no_other_thread() {
    let world = with_webhook();
    world.decide(raw_mail(OWNER, &["Subject: Kiln", "Message-ID: <root@test>"], "1"));
    let broken = world.sandbox.deliver(Incoming { announce: false, ..mail(OWNER, "Broken", "x") });
    world.sandbox.set_faults(Faults { broken_messages: vec![broken.clone()], ..Faults::default() });
    assert_eq!(world.decide(raw_mail(OWNER, &["Subject: Re: Kiln", "References: <root@test>"], "2")).1, "delivered");
    assert_eq!(world.why(&broken)["deliveries"], json!([]), "it has not been given up on yet");
}
