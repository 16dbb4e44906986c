//! Reading mail on a phone and with the keyboard.

use super::*;

#[test]
#[ignore = "needs chromium and chromedriver"]
fn a_phone_keeps_numbers_whole_follows_the_direction_and_offers_the_mailboxes() {
    let world = World::running();
    let table = format!("<table><tr>{}</tr></table>", "<td>$14,994.00</td>".repeat(9));
    world.receive(raw_mail(OWNER, &["Subject: Invoice", "Content-Type: text/html"], &table));
    world.receive(raw_mail(OWNER, &["Subject: Hebrew", "Content-Type: text/html; charset=utf-8"], "<p>שלום עולם!</p>"));
    let (browser, _) = open(&world);
    browser.use_phone_screen();
    browser.sees("select", MAILBOX);
    let in_frame = |expression: &str| {
        let frame = "document.querySelector('iframe').contentDocument";
        let styled =
            format!("(frame => frame.styleSheets.length == 2 && frame.body.dir ? {expression} : null)({frame})");
        eventually("the frame", || Some(browser.evaluate(&styled)).filter(|value| !value.is_null()))
    };

    browser.click("Invoice");
    browser.click("Show the original");
    let lines =
        "(range => (range.selectNodeContents(frame.querySelector('td')), range.getClientRects().length))(new Range())";
    assert_eq!(in_frame(lines), 1);
    assert_eq!(browser.evaluate("document.documentElement.scrollWidth"), 390);

    browser.click("Back");
    browser.click("Hebrew");
    browser.sees(".text", "שלום");
    browser.click("Show the original");
    assert_eq!(in_frame("frame.querySelector('p').matches(':dir(rtl)')"), true);
}

#[test]
#[ignore = "needs chromium and chromedriver"]
fn long_mail_is_read_to_its_end_and_scrolled_by_keyboard() {
    let world = World::running();
    for end in ["The first end.", "The second end."] {
        world.receive(in_thread(OWNER, &[], &format!("{}{end}", "A line of a long letter.\r\n".repeat(400))));
    }
    let (browser, _) = open(&world);
    browser.sees(".rows", "Order");
    browser.press("j");
    browser.sees(".letter", "The second end.");
    assert!(!browser.text(".letter").contains("[cut at"));

    let scrolled = || browser.evaluate("document.querySelector('.detail').scrollTop").as_f64().unwrap();
    let before = scrolled();
    browser.press(Browser::PAGE_DOWN);
    until("the message to scroll", || scrolled() > before);
    browser.click("Show all");
    browser.sees(".letter", "The first end.");
}

#[test]
#[ignore = "needs chromium and chromedriver"]
fn reload_and_back_keep_the_place_in_a_list() {
    let world = World::running();
    (0..70).for_each(|n| drop(world.sandbox.deliver(mail(OWNER, &format!("Note {n}."), "x"))));
    until("all mail", || world.status()["mailboxes"][0]["messages"] == 70);
    world.until_idle();
    let (browser, _) = open(&world);
    let sees_the_row = || {
        let row = "[...document.querySelectorAll('.row')].find(row => row.innerText.includes('Note 5.'))";
        let is_in_view = format!("(({{top}}) => top > 0 && top < innerHeight)({row}.getBoundingClientRect())");
        until("the row to be in view", || browser.evaluate(&is_in_view) == true);
    };
    browser.click("Show older mail");
    browser.click("Note 5.");
    browser.sees(".sheet h1", "Note 5.");
    browser.reload();
    sees_the_row();
    browser.press("3");
    browser.sees(".standing", "Mail flows");
    browser.back();
    sees_the_row();

    browser.use_phone_screen();
    browser.reload();
    browser.sees(".sheet h1", "Note 5.");
    browser.click("Back");
    sees_the_row();
}
