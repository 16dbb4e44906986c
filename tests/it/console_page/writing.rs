//! A half-written text is never lost without a warning.

use super::*;

fn written(browser: &Browser) -> String {
    eventually("an editor", || browser.evaluate("document.querySelector('textarea').value").as_str().map(str::to_owned))
}

#[test]
#[ignore = "needs chromium and chromedriver"]
fn an_edit_outlasts_other_items_and_a_reload_and_discarding_it_asks_first() {
    let world = World::reviewing("");
    drafts(&world, &["First", "Second"]);
    let browser = open_pending(&world, "First");
    browser.press("e Soon.");
    browser.click("Second");
    browser.sees(".rows", "You have not sent your text");
    browser.reload();
    browser.click("Re: First");
    assert_eq!(written(&browser), "Noted. Soon.");

    browser.click("Discard");
    browser.click("Cancel");
    assert_eq!(written(&browser), "Noted. Soon.");
    browser.click("Discard");
    browser.click("Discard it");
    browser.sees(".outgoing .text", "Noted.");
}

#[test]
#[ignore = "needs chromium and chromedriver"]
fn the_edit_of_a_withdrawn_draft_can_become_a_reply() {
    let world = World::reviewing("");
    world.receive(in_thread(CUSTOMER, &[], "To London?"));
    let browser = open_pending(&world, "Reply to review");
    browser.press("e Five");
    world.receive(in_thread(CUSTOMER, &[], "Sorry, to Dublin."));
    browser.sees(".decision", "Your edit is kept here.");
    browser.press(" pounds.");

    browser.click("Use it in a reply");
    browser.click("Send reply");
    assert_eq!(world.sent(1)[0].text, "Noted. Five pounds.");
}

#[test]
#[ignore = "needs chromium and chromedriver"]
fn a_reply_is_kept_while_the_daemon_is_away_and_is_not_called_sent_while_offline() {
    let mut world = World::running();
    world.receive(mail(CUSTOMER, "Hours", "When are you open?"));
    let (browser, _) = open(&world);
    browser.click("Hours");
    browser.click("Reply");
    browser.press("From nine.");
    world.stop();
    browser.sees("#banner", "does not answer");
    browser.click("Send reply");
    browser.sees("#toasts", "The daemon does not answer");
    assert_eq!(written(&browser), "From nine.");

    world.start();
    world.go_offline();
    browser.sees("#banner", "The provider cannot be reached");
    browser.click("Send reply");
    browser.sees("#toasts", "has not gone out yet");
    world.go_online();
    assert_eq!(world.sent(1)[0].text, "From nine.");
}
