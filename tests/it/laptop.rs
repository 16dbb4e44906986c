//! Laptop life: dead links, sleep, a clock that jumps, portals, new keys and long absences.

use std::{
    fs,
    time::{Duration, Instant},
};

use nix::sys::signal::Signal;
use restante::sandbox::{Faults, Incoming};
use serde_json::json;

use crate::support::*;

fn ask(world: &World) -> String {
    world.decide(mail(OWNER, "Question", "Well?")).1
}

fn lose_the_socket_silently(world: &World) {
    world.sandbox.set_faults(Faults { half_open: true, ..Faults::default() });
    world.go_online();
}

#[test]
#[ignore = "waits out the ping's deadline"]
fn a_half_open_socket_is_noticed_within_45_seconds() {
    let world = World::answering("");
    lose_the_socket_silently(&world);
    let lost = Instant::now();
    assert_eq!(ask(&world), "answered");
    println!("mail flowed {:.1?} after the socket fell silent", lost.elapsed());
    assert!(lost.elapsed() < Duration::from_secs(45) && world.log().contains("no answer to a ping"));
}

#[test]
#[ignore = "sleeps, and is timed"]
fn mail_flows_within_5_seconds_of_a_suspend() {
    let world = World::answering("");
    let daemon = world.daemon.as_ref().unwrap();
    daemon.signal(Signal::SIGSTOP);
    lose_the_socket_silently(&world);
    world.sandbox.deliver(mail(OWNER, "While asleep", "Well?"));
    // This is the suspend itself. The daemon notices one only when it outlasts its clock check.
    std::thread::sleep(Duration::from_secs(12));
    daemon.signal(Signal::SIGCONT);
    let woke = Instant::now();
    world.sent(1);
    println!("the reply left {:.2?} after the wake", woke.elapsed());
    assert!(woke.elapsed() < Duration::from_secs(5) && world.sandbox.is_connected(MAILBOX));
}

/// A world whose daemon reads the time from a file, through libfaketime.
fn with_a_false_clock(offset: &str, settings: &str) -> World {
    let folders = fs::read_dir("/usr/lib").unwrap().flatten().map(|entry| entry.path()).chain(["/usr/lib".into()]);
    let library = folders.map(|folder| folder.join("faketime/libfaketimeMT.so.1")).find(|path| path.exists());
    let library = library.expect("libfaketime is installed");
    let mut world = World::new();
    let clock = world.write("clock", offset);
    let variables = [
        ("LD_PRELOAD", library.to_str().unwrap()),
        ("FAKETIME_TIMESTAMP_FILE", &clock),
        ("FAKETIME_NO_CACHE", "1"),
        ("FAKETIME_DONT_FAKE_MONOTONIC", "1"),
    ];
    world.home.env.extend(variables.map(|(name, value)| (name.to_owned(), value.to_owned())));
    world.configure_agent(settings);
    world.start();
    world
}

/// Returns once the daemon has noticed and reconnected.
fn set_clock(world: &World, offset: &str) {
    let sockets = world.sandbox.connections();
    fs::rename(world.write("clock.new", offset), world.path("clock")).unwrap();
    until("the jump to be noticed", || world.sandbox.connections() > sockets);
    world.until_live();
}

#[test]
#[ignore = "needs libfaketime"]
fn mail_is_answered_once_while_the_clock_jumps_either_way() {
    let mut world = with_a_false_clock("+0", "");
    for (count, offset) in (1..).zip(["+400d", "-400d"]) {
        lose_the_socket_silently(&world);
        let id = world.sandbox.deliver(Incoming { read: true, ..mail(OWNER, "Question", "Well?") });
        set_clock(&world, offset);
        assert_eq!(world.outcome(&id), "answered");
        world.sent(count);
    }
    world.stop();
}

#[test]
#[ignore = "needs libfaketime"]
fn a_clock_that_was_far_ahead_holds_no_mail_once_it_is_right() {
    let mut world = with_a_false_clock("+400d", "[caps]\nsender_per_hour = 1\nthread_per_hour = 1");
    assert_eq!(ask(&world), "answered");
    let reply = world.sent(1).remove(0);
    set_clock(&world, "+0");
    assert_eq!(world.decide(answer_to(&reply, OWNER, "And now?")).1, "answered");
    world.sent(2);
    world.stop();
}

#[test]
fn a_captive_portal_is_not_mistaken_for_a_receipt_or_an_empty_mailbox() {
    let mut world = World::new();
    world.configure_agent("");
    let portal = Faults { captive_portal: true, ..Faults::default() };
    world.sandbox.deliver(Incoming { read: true, ..mail(OWNER, "History", "Old.") });
    world.sandbox.set_faults(portal.clone());
    world.start_unsynced();
    assert!(world.condition("provider_unreachable")["message"].as_str().unwrap().contains("captive portal"));
    world.go_online();
    world.until_live();

    world.sandbox.set_faults(portal);
    let queued = world.mcp().call("send_message", json!({"to": OWNER, "subject": "Hi", "text": "From a hotel."}));
    assert_eq!(queued["queued"], true);
    let id = world.sandbox.deliver(mail(OWNER, "Question", "Well?"));
    until("the frame to be stored", || world.status()["mailboxes"][0]["unfetched"] == 1);
    world.go_online();
    assert_eq!(world.outcome(&id), "answered");
    world.until_idle();
    world.sent(2);
    assert_eq!(world.agent.count(), 1);
}

#[test]
#[ignore = "waits for the key to be read again"]
fn a_revoked_key_is_reported_and_its_successor_picked_up() {
    let mut world = World::new();
    world.home.env.remove("E2A_API_KEY");
    let store_key = |world: &World| {
        let path = world.write("key", world.sandbox.account_key());
        world.set_mode("key", 0o600);
        path
    };
    let account =
        format!("[[account]]\nname = 'a'\nurl = '{}'\nkey_file = '{}'\n", world.sandbox.url(), store_key(&world));
    world.configure(&(account + &world.route("agent", "/v1/responses", "")));
    world.start();

    world.sandbox.replace_keys();
    let (id, revoked) = (world.sandbox.deliver(mail(OWNER, "Question", "Well?")), Instant::now());
    world.condition("key_rejected");
    assert!(revoked.elapsed() < Duration::from_secs(30), "it was left to the next poll");
    world.mcp().call("send_message", json!({"to": OWNER, "subject": "Hi", "text": "With no key."}));
    store_key(&world);
    assert_eq!(world.outcome(&id), "answered");
    world.until_idle();
    world.sent(2);
    assert!(world.conditions().is_empty());
}

/// Has a reply fail as `faults` say, and starts again three days later, when the provider has forgotten its key.
fn after_a_weekend(faults: Faults) -> (World, String) {
    let mut world = World::answering("");
    world.agent.always(Reaction::Hold("Yes.".into()));
    let id = world.receive(mail(OWNER, "Question", "Well?"));
    world.sandbox.set_faults(faults);
    world.agent.release();
    until("an unclear outcome", || world.why(&id)["sends"][0]["code"].is_string());
    world.kill();

    let three_days = Duration::from_hours(72).as_micros();
    let age = format!("UPDATE outbox SET unclear_since = unclear_since - {three_days}, due_at = due_at - {three_days}");
    assert_eq!(world.database().execute(&age, []), Ok(1));
    world.sandbox.expire_idempotency_keys();
    world.go_online();
    world.start();
    world.until_idle();
    (world, id)
}

#[test]
fn an_unclear_send_that_went_out_is_found_in_the_sent_list() {
    let (world, id) = after_a_weekend(Faults { lost_send_answers: 1.0, ..Faults::default() });
    let send = &world.why(&id)["sends"][0];
    assert_eq!((&send["state"], &send["message_id"]), (&json!("sent"), &json!(world.sent(1)[0].id)));
}

#[test]
fn an_unclear_send_that_did_not_go_out_waits_for_a_person() {
    let (world, id) = after_a_weekend(Faults { errors: 1.0, ..Faults::default() });
    let send = &world.why(&id)["sends"][0];
    assert_eq!((&send["state"], world.sandbox.sent().len()), (&json!("unknown"), 0));
    world.ok(&["approve", send["id"].as_str().unwrap()]);
    assert_eq!(world.sent(1)[0].text, "Yes.");
}

#[test]
fn a_long_listing_gets_to_its_end_over_a_link_that_keeps_failing() {
    let mut world = World::running();
    until("the backfill", || world.status()["mailboxes"][0]["backfilling"] == false);
    world.stop();
    for _ in 0..3000 {
        world.sandbox.deliver(Incoming { read: true, ..raw_mail(OWNER, &[], "x") });
    }
    // Thirty pages in a row come through about once in eight hundred tries.
    world.sandbox.set_faults(Faults { errors: 0.2, seed: 1, ..Faults::default() });
    world.start_unsynced();
    until("every message to be listed", || world.status()["mailboxes"][0]["messages"] == 3000);
}
