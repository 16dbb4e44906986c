//! The owner hears of what waits for them, once, and never in a loop.

use crate::support::*;

/// Its command writes a line for each notice, after any digest has been queued.
fn world(notify: &str) -> World {
    let mut world = World::new();
    world.program("tell", r#"echo "$RESTANTE_PENDING/$RESTANTE_CONDITIONS$E2A_API_KEY" >> "$HOME/told""#);
    world.configure(&world.route("agent", "/v1/responses", &format!("[notify]\ncommand = ['tell']\n{notify}")));
    world.start();
    world
}

#[track_caller]
fn until_told(world: &World, notices: &[&str]) {
    until("a notice", || world.read("told").lines().count() >= notices.len());
    assert_eq!(world.read("told").lines().collect::<Vec<_>>(), notices);
}

#[test]
fn the_desktop_hears_of_held_mail_without_a_word_of_it() {
    let world = World::answering("");
    for program in ["notify-send", "osascript"] {
        world.program(program, r#"echo "$*" >> "$HOME/shown""#);
    }
    world.decide(mail(STRANGER, "Planted", "Planted"));
    until("a notification", || world.read("shown").ends_with("1 item waits for you. See `restante pending`.\n"));
    assert!(!world.read("shown").contains("Planted") && !world.read("shown").contains(STRANGER));
}

#[test]
fn notices_are_limited_across_a_restart_and_what_came_meanwhile_is_told_together() {
    let mut world = world("");
    world.decide(mail(STRANGER, "First", "x"));
    until_told(&world, &["1/"]);
    world.decide(mail(STRANGER, "Second", "x"));
    world.stop();
    world.start();
    world.decide(mail(STRANGER, "Third", "x"));
    world.configure(&(world.read("restante/config.toml") + "every = '1ms'"));
    until_told(&world, &["1/", "3/"]);
}

#[test]
fn an_agent_that_stays_down_is_told_of_once() {
    let world = world("after = '1s'\nevery = '1ms'");
    world.agent.always(Reaction::Status(503));
    world.receive(mail(OWNER, "Anyone?", "x"));
    until_told(&world, &["0/endpoint_down"]);
    world.agent.always(Reaction::say("Back."));
    world.sent(1);
    world.decide(mail(STRANGER, "Held", "x"));
    until_told(&world, &["0/endpoint_down", "1/"]);
}

#[test]
fn a_digest_is_mailed_and_neither_its_answer_nor_its_failure_brings_another() {
    let world = world("mail = 'pager@example.net'\nevery = '1ms'");
    world.decide(mail(STRANGER, "Planted", "x"));
    let digest = world.sent(1).remove(0);
    assert!(digest.to == ["pager@example.net"] && digest.text.contains("1 item") && !digest.text.contains("Planted"));

    assert_eq!(world.decide(answer_to(&digest, "pager@example.net", "Thank you.")).1, "held/not_allowed");
    until_told(&world, &["1/", "2/"]);
    world.until_idle();
    world.sent(1);

    world.refuse_sends(402, "limit_exceeded", None);
    world.decide(mail(STRANGER, "Another", "x"));
    until("the digest's failure to be told", || world.read("told").contains("4/"));
    world.decide(mail(STRANGER, "And another", "x"));
    until("the last notice", || world.read("told").contains("5/"));
    assert_eq!(world.status()["outbox"], serde_json::json!({"parked": 1}));
}
