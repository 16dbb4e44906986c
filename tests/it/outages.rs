//! Health shows a route whose mail does not flow, and an outage does not use up the mail's attempts.

use serde_json::json;

use crate::support::*;

#[track_caller]
fn until_conditions(world: &World, codes: &[&str]) {
    until(&format!("the conditions {codes:?}"), || world.conditions() == codes);
    assert_eq!(world.status()["healthy"], codes.is_empty());
}

#[test]
fn a_paused_route_is_a_condition_while_mail_waits() {
    let world = World::answering("");
    world.ok(&["pause"]);
    until_conditions(&world, &[]);
    world.receive(mail(OWNER, "Hi", "x"));
    until_conditions(&world, &["route_paused"]);
    assert!(world.run(&["doctor"]).out.contains("paused"));
    world.ok(&["resume"]);
    until_conditions(&world, &[]);
}

#[test]
fn a_turn_that_hangs_is_a_condition_until_it_ends() {
    let world = World::answering("deadline = '6s'");
    world.agent.always(Reaction::Hold("At last.".into()));
    world.receive(mail(OWNER, "Hi", "x"));
    until_conditions(&world, &["endpoint_hanging"]);
    world.agent.always(Reaction::say("At last."));
    world.agent.release();
    until_conditions(&world, &[]);
}

#[test]
fn an_endpoint_that_fails_every_turn_spends_no_attempts() {
    let world = World::answering("attempts = 2");
    world.ok(&["pause"]);
    world.agent.always(Reaction::Status(502));
    for subject in ["One", "Two"] {
        world.receive(mail(OWNER, subject, "x"));
    }
    world.ok(&["resume"]);
    world.agent.request(4);
    until_conditions(&world, &["endpoint_failing"]);
    assert_eq!(world.pending(), json!([]));
    world.agent.always(Reaction::say("Back."));
    until("both answers", || world.sandbox.sent().len() == 2);
    until_conditions(&world, &[]);
}

#[test]
fn parked_mail_is_retried_in_one_action() {
    let world = World::answering("allow = '@example.org'\nattempts = 1");
    world.agent.always(Reaction::Status(502));
    for subject in ["One", "Two"] {
        assert_eq!(world.decide(mail(CUSTOMER, subject, "x")).1, "parked/attempt_failed");
    }
    until_conditions(&world, &["endpoint_failing"]);
    world.agent.always(Reaction::say("Back."));
    assert_eq!(world.json(&["replay", "--parked"])["replayed"], 2);
    world.sent(2);
    until_conditions(&world, &[]);
}

#[test]
fn an_endpoint_that_is_back_is_noticed_without_mail() {
    let world = World::answering("");
    world.agent.always(Reaction::Status(503));
    let id = world.receive(mail(OWNER, "Hi", "x"));
    until_conditions(&world, &["endpoint_down"]);
    world.ok(&["reject", &id]);
    until_conditions(&world, &[]);
}

#[test]
fn why_names_the_stopped_endpoint_for_all_mail_that_waits_for_it() {
    let world = World::answering("");
    world.agent.always(Reaction::Status(503));
    let tried = world.receive(in_thread(OWNER, &[], "One"));
    until_conditions(&world, &["endpoint_down"]);
    let untried = world.receive(in_thread(OWNER, &["Cc: bob@example.org"], "Two"));
    for id in [tried, untried] {
        let why = eventually("the mail to be between attempts", || {
            Some(world.ok(&["why", &id])).filter(|why| !why.contains("the agent has it now"))
        });
        let endpoint = format!("{}/v1/responses, which is down: it answered 503", world.agent.url);
        assert!(why.contains(&endpoint) && why.contains("To do: Start the agent"), "{why}");
    }
}

#[test]
fn status_does_not_print_a_running_turn_as_waiting() {
    let world = World::answering("");
    world.agent.always(Reaction::Hold("Done.".into()));
    let id = world.receive(mail(OWNER, "Hi", "x"));
    world.agent.request(0);
    let status = world.ok(&["status"]);
    assert!(status.contains(&format!("0 waiting, 0 held, 0 parked; running: {id}")), "{status}");
    assert_eq!(world.status()["routes"][0]["waiting"], 1);
}
