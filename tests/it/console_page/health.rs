//! The health and activity views say only what is true.

use nix::sys::signal::Signal;

use super::*;

#[test]
#[ignore = "needs chromium and chromedriver"]
fn a_frozen_or_dead_daemon_is_not_shown_as_healthy() {
    let mut world = World::running();
    let (browser, _) = open(&world);
    browser.press("3");
    browser.sees(".standing", "Mail flows");

    world.daemon.as_ref().unwrap().signal(Signal::SIGSTOP);
    browser.sees(".standing", "The daemon does not answer");
    world.daemon.as_ref().unwrap().signal(Signal::SIGCONT);
    browser.sees(".standing", "Mail flows");

    world.kill();
    browser.sees(".standing", "The daemon does not answer");
    world.start();
    browser.sees(".standing", "Mail flows");
    assert_eq!(browser.text("#banner"), "");
}

#[test]
#[ignore = "needs chromium and chromedriver"]
fn a_paused_route_is_shown_and_parked_mail_is_retried_in_one_action() {
    let world = World::answering("");
    world.agent.always(Reaction::Status(422));
    let (browser, _) = open(&world);
    browser.press("3");
    browser.click("Pause");
    browser.sees(".standing", "A route is paused");
    world.receive(mail(OWNER, "One", "x"));
    world.receive(mail(OWNER, "Two", "x"));
    browser.sees(".condition", "Mail waits on a paused route");

    browser.click("Resume");
    world.until_pending(&["parked_delivery", "parked_delivery"]);
    browser.sees(".standing", "Some mail did not reach the agent");
    world.agent.always(Reaction::say("Noted."));
    browser.click("Retry all parked mail");
    browser.sees("#toasts", "Queued 2 messages");
    browser.sees(".standing", "Mail flows");
}

#[test]
#[ignore = "needs chromium and chromedriver"]
fn a_failing_endpoint_is_shown_until_it_works_again() {
    let world = World::answering("");
    world.agent.always(Reaction::Status(502));
    let (browser, _) = open(&world);
    browser.press("3");
    world.receive(mail(OWNER, "One", "x"));
    browser.sees(".standing", "Needs attention");
    browser.sees(".condition", "The agent");
    world.agent.always(Reaction::say("Noted."));
    world.receive(mail(OWNER, "Two", "x"));
    browser.sees(".standing", "Mail flows");
}

#[test]
#[ignore = "needs chromium and chromedriver"]
fn activity_tells_when_to_stop_reviewing() {
    let world = World::reviewing("");
    let (browser, _) = open(&world);
    browser.press("4");
    browser.sees(".card", "No draft was decided");
    drafts(&world, &["First"]);
    world.ok(&["reject", "--all"]);
    browser.sees(".notice", "Keep reviewing. You corrected 1 of 1 draft.");

    (0..30).for_each(|n| drop(world.sandbox.deliver(mail(&format!("c{n}@example.org"), "Price", "How much?"))));
    world.until_pending(&["answer"; 30]);
    world.ok(&["approve", "--all"]);
    browser.sees(".notice", "You could stop reviewing. The last 30 drafts went out unchanged.");
    browser.sees(".legend", "30 (97%)");
    assert_eq!(browser.evaluate("document.querySelectorAll('.day').length"), 7);
    assert_eq!(browser.errors(), json!([]));
}

#[test]
#[ignore = "needs chromium and chromedriver"]
fn a_running_turn_is_cancelled_from_its_message() {
    let world = World::answering("");
    world.agent.always(Reaction::Hold("Too late.".into()));
    let id = world.receive(mail(OWNER, "Long task", "x"));
    let (browser, _) = open(&world);
    browser.press("3");
    browser.sees(".card .allowed", "Cancel this turn");
    browser.click(&id);
    browser.sees(".outcome", "Cancel this turn");
    browser.click("Cancel this turn");
    assert_eq!(world.outcome(&id), "declined/cancelled");
}

#[test]
#[ignore = "needs chromium and chromedriver"]
fn the_health_view_says_that_mail_is_unanswered() {
    let world = World::reviewing("");
    world.agent.always(Reaction::say("RESTANTE_SILENT"));
    world.decide(mail(OWNER, "One", "x"));
    let (browser, _) = open(&world);
    browser.press("3");
    browser.sees(".standing", "Some mail has no answer");
}
