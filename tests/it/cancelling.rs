//! The owner ends a running turn at once, by command or by mail.

use restante::sandbox::{Dmarc, Incoming};
use serde_json::json;

use crate::support::*;

/// A world whose agent is stuck in a turn, and the id of that turn's message.
fn busy() -> (World, String) {
    let world = World::answering("allow = '@example.org'\nconcurrency = 1");
    world.agent.always(Reaction::Hold("Too late.".into()));
    let id = world.receive(in_thread(OWNER, &[], "Delete the drafts."));
    world.agent.request(0);
    world.agent.always(Reaction::say("Done."));
    (world, id)
}

#[test]
fn cancel_frees_the_route_and_mails_nothing() {
    let (world, id) = busy();
    assert_eq!(world.status()["routes"][0]["running"], json!([id]));
    let (waiting, next) = (world.receive(mail(OWNER, "Waiting", "x")), world.receive(mail(OWNER, "Next", "x")));
    world.ok(&["cancel", &waiting]);
    world.ok(&["cancel", &id]);
    assert_eq!(
        [&id, &waiting, &next].map(|id| world.outcome(id)),
        ["declined/cancelled", "declined/cancelled", "answered"]
    );
    assert_eq!(
        (world.run(&["cancel", &id]).code, world.sent(1)[0].text.as_str(), world.pending()),
        (5, "Done.", json!([]))
    );
}

#[test]
fn the_owners_stop_ends_the_turn_and_is_confirmed() {
    let (world, id) = busy();
    let queued = world.receive(in_thread(OWNER, &[], "And the backups."));
    assert_eq!(world.decide(in_thread(OWNER, &[], "Stop! cancel that\n\nSent from my phone")).1, "declined/stop");
    assert_eq!([&id, &queued].map(|id| world.outcome(id)), ["declined/cancelled"; 2]);
    assert!(world.sent(1)[0].text.contains("is stopped"));

    assert_eq!(world.decide(in_thread(OWNER, &[], "stop")).1, "answered");
    let prompt = world.agent.request(1).body.to_string();
    assert!(prompt.contains("The owner cancelled it") && !prompt.contains("backups"), "{prompt}");
}

#[test]
fn a_stop_with_a_new_task_is_that_tasks_turn() {
    let (world, id) = busy();
    assert_eq!(world.decide(in_thread(OWNER, &[], "Stop! Archive them instead.")).1, "answered");
    assert_eq!((world.outcome(&id).as_str(), world.sent(1)[0].text.as_str()), ("declined/cancelled", "Done."));
}

#[test]
fn nobody_else_and_no_other_thread_stops_a_turn() {
    let (world, id) = busy();
    world.receive(in_thread(CUSTOMER, &[], "stop"));
    world.receive(Incoming { dmarc: Dmarc::Fail, ..in_thread(OWNER, &[], "stop") });
    world.receive(mail(OWNER, "Elsewhere", "stop"));
    world.receive(in_thread(OWNER, &[], "Stop the server afterwards."));
    world.agent.release();
    assert_eq!(world.outcome(&id), "answered");
}
