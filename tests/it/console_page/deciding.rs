//! Deciding on pending items: each input acts on the item that it was meant for.

use super::*;

#[test]
#[ignore = "needs chromium and chromedriver"]
fn a_double_click_decides_one_item() {
    let world = World::reviewing("");
    drafts(&world, &["First", "Second", "Third"]);
    let browser = open_pending(&world, "Third");

    let send = browser.point_of("Send");
    browser.click_at(send, 1);
    browser.sees(".sheet h1", "Second");
    assert_eq!(browser.point_of("Send"), send);
    browser.click_at(send, 2);

    let edit = browser.point_of("Edit");
    browser.click_at(edit, 1);
    browser.click_at(browser.point_of("Send edited"), 2);
    assert_eq!(world.sent(1)[0].subject, "Re: Third");
    world.until_pending(&["answer", "answer"]);
}

#[test]
#[ignore = "needs chromium and chromedriver"]
fn a_button_that_has_just_appeared_or_moved_takes_no_input() {
    let world = World::reviewing("");
    drafts(&world, &["First", "Second"]);
    let browser = open_pending(&world, "Second");
    // The page itself clicks, in the moment in which the text appears. The test would be too slow on a busy machine.
    let click_send_on_seeing = |selector: &str, text: &str| {
        browser.evaluate(&format!(
            "new MutationObserver((_, observer) => {{
               const send = document.querySelector('.decision .primary');
               if (!send || !document.querySelector('{selector}').innerText.includes('{text}')) return;
               observer.disconnect();
               send.click();
               window.clicked = '{text}';
             }}).observe(document.body, {{subtree: true, childList: true}})"
        ));
    };

    click_send_on_seeing(".sheet h1", "First");
    browser.click("Send");
    until("the early click", || browser.evaluate("clicked") == "First");
    world.sent(1);

    browser.until_settled();
    click_send_on_seeing("#banner", "cannot be reached");
    world.go_offline();
    until("the click on the moved button", || browser.evaluate("clicked") == "cannot be reached");
    browser.until_settled();
    world.until_pending(&["answer"]);
}

#[test]
#[ignore = "needs chromium and chromedriver"]
fn a_held_key_decides_nothing() {
    let world = World::reviewing("");
    drafts(&world, &["First"]);
    let browser = open_pending(&world, "First");
    browser.until_settled();
    browser.press("a");
    browser.repeat_enter();
    browser.press(&format!("r{}", Browser::ENTER));
    browser.sees("#toasts", "Rejected: Re: First");
    world.sent(0);
}

#[test]
#[ignore = "needs chromium and chromedriver"]
fn a_decision_from_a_stale_page_is_refused_in_plain_words() {
    let world = World::reviewing("");
    drafts(&world, &["First"]);
    let browser = open_pending(&world, "First");
    browser.until_settled();
    browser.evaluate("window.staleSend = document.querySelector('.decision .primary')");
    world.ok(&["reject", "--all"]);
    browser.sees(".decision", "This no longer waits for you");

    browser.evaluate("staleSend.click()");
    browser.sees("#toasts", "Nothing was done, because this has changed or was decided elsewhere.");
    world.sent(0);
}

#[test]
#[ignore = "needs chromium and chromedriver"]
fn every_held_mail_can_be_reached_and_strangers_are_rejected_together() {
    let world = World::reviewing("");
    drafts(&world, &["A real question"]);
    let (oldest, _) = world.decide(mail(STRANGER, "The oldest offer", "Buy."));
    (0..510).for_each(|n| drop(world.sandbox.deliver(mail(STRANGER, &format!("Offer {n}"), "Buy."))));
    until("all to be held", || world.status()["pending"] == 512);
    let browser = open_pending(&world, "Offer 509");
    browser.click("Show more (461 left)");
    browser.sees(".rows", "Show more (411 left)");

    browser.evaluate(&format!("location.hash = 'view=pending&id={oldest}'"));
    browser.sees(".sheet h1", "The oldest offer");
    browser.click("Oldest first");
    browser.sees(".rows", "The oldest offer");

    browser.click("Select");
    browser.click("All strangers");
    browser.click("Reject 511");
    world.ok(&["reject", &oldest]);
    browser.click("Reject them");
    // The page makes one call for each item, which on a busy machine takes longer than a single wait allows.
    for most in [400, 300, 200, 100] {
        until("more to be rejected", || world.status()["pending"].as_u64().unwrap() <= most);
    }
    browser.sees("#toasts", "Rejected 510 items. Skipped 1");
    world.until_pending(&["answer"]);
}

#[test]
#[ignore = "needs chromium and chromedriver"]
fn a_draft_shows_its_thread_and_a_third_party_recipient() {
    let world = World::reviewing("");
    world.receive(in_thread(CUSTOMER, &[], "Do you ship to London?"));
    world.until_pending(&["answer"]);
    world.ok(&["approve", "--all"]);
    world.sent(1);
    world.receive(in_thread(CUSTOMER, &["Reply-To: bob@example.org"], "And to Dublin?"));
    let browser = open_pending(&world, "Reply to review");

    browser.sees(".decision .notice", "The reply goes to bob@example.org");
    browser.sees(".columns", "Do you ship to London?");
    browser.click("Who answers this thread");
    browser.click("Stop answering");
    browser.click("Forget them");
    browser.sees("#toasts", "still lets it in");
}

#[test]
#[ignore = "needs chromium and chromedriver"]
fn a_handed_over_thread_is_answered_by_hand_and_given_back() {
    let world = World::answering("allow = '@example.org'");
    world.agent.always(Reaction::say("RESTANTE_HANDOFF"));
    world.receive(in_thread(CUSTOMER, &[], "I want a person."));
    let browser = open_pending(&world, "Handed to you");
    browser.sees(".letter", "I want a person.");
    browser.click("Write a reply");
    browser.press("Here I am.");
    browser.click("Send reply");
    assert_eq!(world.sent(1)[0].text, "Here I am.");

    browser.click("Held thread");
    browser.sees(".decision", "Held thread");
    browser.click("Give back to the agent");
    browser.sees(".rows", "Nothing waits for you");
    world.agent.always(Reaction::say("Back again."));
    assert_eq!(world.decide(in_thread(CUSTOMER, &[], "One more thing.")).1, "answered");
    assert_eq!(browser.errors(), json!([]));
}

#[test]
#[ignore = "needs chromium and chromedriver"]
fn always_allowing_a_sender_releases_their_other_mail_and_forgetting_them_holds_the_old_thread() {
    let world = World::answering("");
    world.decide(mail(STRANGER, "Another matter", "Hello?"));
    world.decide(in_thread(STRANGER, &[], "Could you help?"));
    let browser = open_pending(&world, "Order");
    browser.click("Always allow");
    browser.sees(".rows", "Nothing waits for you");
    world.sent(2);

    browser.press("3");
    browser.click("Forget");
    browser.click("Forget them");
    browser.sees("#toasts", "is no longer allowed");
    assert_eq!(world.decide(in_thread(STRANGER, &[], "And again?")).1, "held/not_allowed");
}

#[test]
#[ignore = "needs chromium and chromedriver"]
fn unanswered_mail_is_shown_with_its_cause_and_given_to_the_agent_again() {
    let world = World::reviewing("");
    world.agent.always(Reaction::say("RESTANTE_SILENT"));
    world.receive(mail(CUSTOMER, "Hours", "When are you open?"));
    let browser = open_pending(&world, "Unanswered");
    browser.sees(".decision", "The agent chose not to answer.");
    world.agent.always(Reaction::say("From nine."));
    browser.click("Ask the agent again");
    browser.sees(".rows", "From nine.");
}
