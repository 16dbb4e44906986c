//! Spam, outages and size limits must not crowd out the owner's mail, or cost without bound.

use std::time::Duration;

use restante::{
    net::{self, Proxy},
    sandbox::{Dmarc, Incoming, Options},
};
use serde_json::json;

use crate::support::*;

/// It has a route and is not started. The provider allows 160 reads, and no more while a test lasts.
fn with_few_reads() -> World {
    let options = Options { reads_per_minute: Some(160), rate_window: 60 * PATIENCE, ..Options::default() };
    let world = World::with(options);
    world.configure_agent("");
    world
}

#[test]
fn the_owners_mail_and_their_follow_up_pass_spam_that_has_used_up_the_read_limit() {
    let mut world = with_few_reads();
    world.start();
    let spam = |number: usize| match number % 3 {
        0 => mail(STRANGER, &format!("Offer {number}"), "Buy."),
        1 => mail(STRANGER, "", "Buy."),
        _ => Incoming { dmarc: Dmarc::Fail, ..mail(OWNER, "Forged", "Buy.") },
    };
    (0..200).for_each(|number| drop(world.sandbox.deliver(spam(number))));
    until("the spam to use up its share", || world.sandbox.requests().fetches >= 120);
    assert_eq!(world.decide(mail(OWNER, "Urgent", "Hello.")).1, "answered");
    assert_eq!(world.decide(answer_to(&world.sandbox.sent()[0], OWNER, "And then?")).1, "answered");
    assert!(world.status()["mailboxes"][0]["unfetched"].as_u64() > Some(30));
}

/// Sends at the provider, as another device does. The mail has no idempotency key that could stop a second reply.
fn post_from_another_device(world: &World, path: &str, mail: serde_json::Value) {
    let url = format!("{}/v1/agents/{MAILBOX}/messages{path}", world.sandbox.url()).parse().unwrap();
    let request = net::client(&url, Proxy::Never).unwrap().post(url).bearer_auth(world.sandbox.account_key());
    let response = RUNTIME.block_on(request.json(&mail).send()).unwrap();
    assert!(response.status().is_success(), "{response:?}");
}

/// While the daemon is off, `question` arrives, then more spam than can be fetched, and then another device replies.
fn assert_not_answered_again(mut world: World, question: Incoming) {
    let id = world.sandbox.deliver(question);
    // The spam is a minute old, so that all of it sorts before the reply.
    for number in 0..200 {
        let spam = mail(STRANGER, &format!("Offer {number}"), "Buy.");
        world.sandbox.deliver(Incoming { age: Duration::from_mins(1), ..spam });
    }
    post_from_another_device(&world, &format!("/{id}/reply"), json!({"text": "From the other device."}));

    world.start();
    assert_eq!((world.outcome(&id).as_str(), world.agent.count()), ("answered/already_answered", 0));
    assert_eq!(world.sandbox.sent().len(), 1);
    assert!(world.status()["mailboxes"][0]["unfetched"].as_u64() > Some(30), "the spam is no backlog");
}

#[test]
fn another_devices_reply_to_recent_mail_is_fetched_ahead_of_spam() {
    let mut world = with_few_reads();
    world.start();
    until("the backfill", || world.status()["mailboxes"][0]["backfilling"] == false);
    world.stop();
    assert_not_answered_again(
        world,
        Incoming { read: true, age: Duration::from_mins(2), ..mail(OWNER, "Price?", "How much?") },
    );
}

/// This mail is older than the provider's idempotency keys, and the reply is history at the daemon's first start.
#[test]
fn another_devices_reply_to_old_mail_is_fetched_ahead_of_spam() {
    assert_not_answered_again(
        with_few_reads(),
        Incoming { age: Duration::from_hours(48), ..mail(OWNER, "Price?", "How much?") },
    );
}

#[test]
fn a_turn_does_not_wait_for_what_another_device_sent_to_other_people() {
    let mut world = with_few_reads();
    world.start();
    until("the backfill", || world.status()["mailboxes"][0]["backfilling"] == false);
    world.stop();
    let id = world.sandbox.deliver(Incoming { age: Duration::from_mins(2), ..mail(OWNER, "Price?", "How much?") });
    for number in 0..200 {
        post_from_another_device(&world, "", json!({"to": [STRANGER], "subject": format!("{number}"), "text": "x"}));
    }
    world.start();
    assert_eq!(world.outcome(&id), "answered");
    assert!(world.status()["mailboxes"][0]["unfetched"].as_u64() > Some(30), "the sent mail is no backlog");
}

#[test]
fn an_outage_costs_a_few_probes_and_then_everything_goes_out() {
    let world = World::running();
    world.go_offline();
    let send =
        |number| world.mcp().call("send_message", json!({"to": OWNER, "subject": format!("{number}"), "text": "x"}));
    let first = send(0)["local_id"].take();
    (1..40).for_each(|number| drop(send(number)));
    world.refuse_sends(503, "unavailable", None);
    until("some probes", || world.sandbox.requests().sends >= 7);
    assert!(world.sandbox.requests().sends < 12 && world.why(first.as_str().unwrap())["sends"][0]["state"] == "queued");
    world.go_online();
    world.sent(40);
}

#[test]
fn the_size_limit_takes_saved_files_and_strangers_mail_before_the_owners() {
    let world = World::answering("reply = 'never'");
    let owners = world.decide(with_files(&[("a.txt", "text/plain", &random_text(200_000))])).0;
    let saved = world.mcp().call("get_attachment", json!({"message_id": owners, "attachment_index": 0}))["path"].take();
    let limit = world.status()["database_bytes"].as_u64().unwrap() + 700_000;
    let spam: Vec<_> = (0..20).map(|_| world.decide(mail(STRANGER, "Offer", &random_text(100_000))).0).collect();

    world.configure(
        &(world.route("agent", "/v1/responses", "reply = 'never'") + &format!("[retention]\nmax_size = '{limit} B'")),
    );
    until("the mirror to fit", || world.status()["database_bytes"].as_u64() <= Some(limit));
    assert_eq!([&owners, &spam[0], &spam[19]].map(|id| world.run(&["show", id]).code), [0, 5, 0]);
    assert!(!std::path::Path::new(saved.as_str().unwrap()).exists());
}

#[test]
fn spam_that_waits_on_a_paused_route_pushes_out_no_mail() {
    let world = World::answering("reply = 'never'");
    let owners = world.decide(mail(OWNER, "Kept", "Hello.")).0;
    let limit = world.status()["database_bytes"].as_u64().unwrap() + 100_000;
    world.ok(&["pause"]);
    let spam: Vec<_> = (0..5).map(|_| world.receive(mail(STRANGER, "Offer", &random_text(100_000)))).collect();

    let route = world.route("agent", "/v1/responses", "reply = 'never'");
    world.configure(&format!("{route}[retention]\nmax_size = '{limit} B'"));
    world.condition("over_max_size");
    assert_eq!([&owners, &spam[0]].map(|id| world.run(&["show", id]).code), [0, 0]);
}

#[test]
fn spam_that_an_open_route_has_worked_on_pushes_out_none_of_the_owners_mail() {
    for (reply, answer) in [("auto", "Noted."), ("review", "Noted."), ("auto", "RESTANTE_SILENT")] {
        let settings = format!("allow = 'verified'\nreply = '{reply}'\ncontext_bytes = 900000");
        let world = World::answering(&settings);
        let owners = world.decide(mail(OWNER, "Kept", "Hello.")).0;
        if reply == "review" {
            world.ok(&["approve", "--all"]);
        }
        world.sent(1);
        world.agent.always(Reaction::say(answer));
        let limit = world.status()["database_bytes"].as_u64().unwrap() + 200_000;
        (0..5).for_each(|_| drop(world.decide(mail(STRANGER, "Offer", &random_text(100_000)))));

        let route = world.route("agent", "/v1/responses", &settings);
        world.configure(&format!("{route}\n[retention]\nmax_size = '{limit} B'"));
        until("retention", || {
            world.status()["database_bytes"].as_u64() <= Some(limit) || world.log().contains("over_max_size")
        });
        assert_eq!(world.run(&["show", &owners]).code, 0, "{reply}, {answer}");
    }
}

#[test]
fn a_backup_needs_no_daemon() {
    let mut world = World::running();
    world.receive(mail(OWNER, "Kept", "x"));
    world.kill();
    world.ok(&["backup", "copy.db"]);
    let copy = rusqlite::Connection::open(world.path("copy.db")).unwrap();
    assert_eq!(copy.query_row("SELECT subject FROM message", [], |row| row.get::<_, String>(0)).unwrap(), "Kept");
}

#[test]
fn a_backlog_drains_in_order_through_two_routes_although_its_threads_merge() {
    let mut world = World::new();
    world.configure(&(world.route("one", "/v1/responses", "") + &world.route("two", "/v1/responses", "")));
    world.start();
    world.ok(&["pause", "one"]);
    let headers: [&[&str]; 5] = [
        &["Message-ID: <a@test>"],
        &["Message-ID: <b@test>"],
        &["References: <a@test>"],
        &["References: <b@test>"],
        &["References: <a@test> <b@test>"],
    ];
    for (number, headers) in headers.into_iter().enumerate() {
        world.receive(raw_mail(OWNER, headers, &format!("Part {number}.")));
    }
    world.ok(&["resume", "one"]);
    until("both routes", || world.status()["routes"][1]["waiting"] == 0);
    let prompt = world.agent.request(0).latest().to_owned();
    assert!((0..5).map(|n| prompt.find(&format!("Part {n}.")).unwrap()).is_sorted());
    world.sent(1);
    assert_eq!(world.agent.count(), 1);
}

#[test]
fn a_search_finds_each_mail_as_soon_as_it_is_stored() {
    let world = World::running();
    let ids: Vec<_> = (0..40).map(|n| world.receive(mail(OWNER, "Hello", &format!("kiln number{n}")))).collect();
    let found =
        |query: &str| world.mcp().call("search_messages", json!({"query": query, "limit": 100}))["total"].take();
    assert_eq!([found("kiln"), found("number0"), found("-number39")], [40, 1, 39]);
    world.receive(mail(OWNER, "Hello", "kiln"));
    assert_eq!(found("kiln"), ids.len() + 1);
}
