//! The console's page, in Chromium: `cargo test --test it console_page -- --ignored`.

mod deciding;
mod health;
mod reading;
mod writing;

use std::fs;

use restante::sandbox::{Dmarc, Incoming};
use serde_json::json;

use crate::support::*;

fn open(world: &World) -> (Browser, String) {
    let (browser, link) = (Browser::start(), world.ok(&["console", "--no-open"]).trim().to_owned());
    browser.open(&link);
    browser.sees("#places", MAILBOX);
    (browser, link)
}

/// Opens the pending item that has this text in its row.
fn open_pending(world: &World, text: &str) -> Browser {
    let (browser, _) = open(world);
    browser.press("2");
    browser.sees(".list h1", "Pending");
    browser.click(text);
    until("the decision", || !browser.text(".decision").is_empty());
    browser
}

/// Has the agent write a draft for each subject, in this order. Returns the ids of the mail.
fn drafts(world: &World, subjects: &[&str]) -> Vec<String> {
    let ask = |(earlier, subject): (usize, &&str)| {
        let id = world.receive(mail(CUSTOMER, subject, "How much is it?"));
        world.until_pending(&vec!["answer"; earlier + 1]);
        id
    };
    subjects.iter().enumerate().map(ask).collect()
}

#[test]
#[ignore = "needs chromium and chromedriver"]
fn mail_is_listed_live_paged_searched_and_left_unread() {
    let world = World::running();
    let (browser, _) = open(&world);
    browser.sees(".rows", "No mail yet");

    world.receive(Incoming { dmarc: Dmarc::Fail, ..mail(OWNER, "The oldest", "About the lighthouse.") });
    (0..55).for_each(|n| drop(world.sandbox.deliver(mail(OWNER, &format!("Note {n}"), "x"))));
    browser.sees(".rows", "Note 54");
    until("the oldest to leave the first page", || !browser.text(".rows").contains("The oldest"));
    browser.click("Show older mail");
    browser.sees(".rows", "The oldest");

    browser.press(&format!("/lighthouse{}", Browser::ENTER));
    until("one result", || browser.text(".row .title") == "The oldest");
    browser.press("j");
    browser.sees(".letter", "About the lighthouse.");
    browser.sees(".story", "it failed DMARC");
    browser.sees(".timeline", "Reached the provider");
    assert_eq!(world.status()["mailboxes"][0]["unread"], 56);

    browser.use_phone_screen();
    until("the list to give way", || browser.text(".list").is_empty());
    assert_eq!(browser.evaluate("document.documentElement.scrollWidth <= innerWidth"), true);
    browser.press(Browser::ESCAPE);
    browser.sees(".list", "The oldest");
    assert_eq!(browser.errors(), json!([]));

    world.go_offline();
    browser.press("3");
    browser.sees(".card", "Offline");
    browser.sees(".condition", "Check the network");
}

#[test]
#[ignore = "needs chromium and chromedriver"]
fn the_owner_allows_edits_and_rejects() {
    let world = World::answering("reply = 'review'");
    let (asked, _) = world.decide(mail(STRANGER, "A favour", "Could you help?"));
    let (browser, _) = open(&world);

    browser.click("A favour");
    browser.click("Decide");
    browser.sees(".decision", "allow list");
    browser.sees(".letter", "Could you help?");
    browser.click("Always allow");
    browser.sees("#toasts", "is allowed from now on");
    browser.click("Reply to review");
    browser.sees(".outgoing", STRANGER);
    browser.press("e");
    browser.evaluate("document.activeElement.select()");
    browser.press("Gladly");

    // An edit outlasts live updates.
    let (unwanted, _) = world.decide(mail("offers@example.org", "An offer", "Buy."));
    browser.sees(".rows", "An offer");
    browser.until_settled();
    browser.press(&format!(".{}a{}", Browser::ESCAPE, Browser::ENTER));
    let sent = world.sent(1).remove(0);
    assert_eq!((sent.text.as_str(), sent.parent), ("Gladly.", Some(asked)));

    browser.click("An offer");
    browser.sees(".letter", "Buy.");
    browser.until_settled();
    browser.press(&format!("r{}", Browser::ENTER));
    browser.sees(".rows", "Nothing waits for you");
    assert_eq!(world.outcome(&unwanted), "declined/rejected");

    browser.press("3");
    browser.click("Pause");
    browser.sees(".card", "Paused");
    browser.click("Forget");
    browser.click("Forget them");
    until("the sender to be forgotten", || world.status()["routes"][0]["approved_senders"] == json!([]));
    assert_eq!(browser.errors(), json!([]));
}

#[test]
#[ignore = "needs chromium and chromedriver"]
fn all_that_would_go_out_is_shown_and_the_providers_queue_too() {
    let world = World::running_with("[sends]\nreview = 'always'");
    let file = json!({"filename": "plan.txt", "content_type": "text/plain", "data": "aGk="});
    let send = json!({"to": [OWNER], "bcc": ["copy@example.org"], "reply_to": "desk@example.org", "subject": "Plan",
        "text": "See below.", "html": "<p hidden>concealed</p>", "attachments": [file]});
    world.mcp().call("send_message", send);
    let passed_on = world.receive(mail(OWNER, "Figures", "For your eyes only."));
    world.mcp().call("forward_message", json!({"message_id": passed_on, "to": [STRANGER]}));
    world.sandbox.deliver(Incoming { held: true, ..mail(STRANGER, "Screened", "Held upstream.") });
    let (browser, _) = open(&world);

    browser.press("2");
    browser.click("See below.");
    for part in [OWNER, "copy@example.org", "desk@example.org", "plan.txt", "See below.", "<p hidden>concealed</p>"] {
        browser.sees(".outgoing", part);
    }
    browser.sees(".outgoing", "Bcc\ncopy@example.org");
    browser.click("plan.txt");
    until("the download", || fs::read(browser.home.path("downloads/plan.txt")).is_ok_and(|file| file == b"hi"));
    browser.click("Fwd: Figures");
    browser.sees(".detail", "For your eyes only.");
    browser.click("Screened");
    browser.reload();
    browser.sees(".letter", "Held upstream.");
    browser.click("Approve");
    browser.sees("#toasts", "Approved: Screened");
}

#[test]
#[ignore = "needs chromium and chromedriver"]
fn mail_stays_text_and_its_html_runs_and_loads_nothing() {
    let world = World::running();
    let beacon = std::net::TcpListener::bind("127.0.0.1:0").unwrap();
    beacon.set_nonblocking(true).unwrap();
    let at = beacon.local_addr().unwrap();
    let html = format!(
        "<h1>Report</h1><script>top.ran = true</script><img src='http://{at}/i' onerror='top.ran = true'>\
         <link rel=stylesheet href='http://{at}/s'>"
    );
    let subject = "<img src=x onerror='top.ran = true'>";
    let body = format!(
        "--b\r\nContent-Type: text/html\r\n\r\n{html}<iframe src='http://{at}/f'></iframe>\r\n\
         --b\r\nContent-Type: text/csv\r\nContent-Disposition: attachment; filename=totals.csv\r\n\r\n1,2\r\n--b--\r\n"
    );
    world.receive(raw_mail(
        OWNER,
        &[&format!("Subject: {subject}"), "Content-Type: multipart/mixed; boundary=b"],
        &body,
    ));
    let (browser, _) = open(&world);

    browser.sees(".row", subject);
    browser.press("j");
    browser.click("Show the original");
    let framed = "document.querySelector('iframe').contentDocument.querySelector('h1').innerText";
    until("the frame to show", || browser.evaluate(framed) == "Report");
    browser.click("totals.csv");
    until("the download", || fs::read(browser.home.path("downloads/totals.csv")).is_ok_and(|file| file == b"1,2"));
    assert_eq!(browser.errors(), json!([]));

    // The frame stops scripts, images and styles by itself. An inner frame is left to the sanitiser, since Chromium
    // connects to its host before it consults the policy.
    let unsanitised = format!(
        "import('/console/frame.js').then(({{ mailFrame }}) => new Promise(loaded => \
           document.body.appendChild(mailFrame({})).addEventListener('load', () => loaded(true))))",
        json!(html)
    );
    assert_eq!(browser.evaluate(&unsanitised), true);
    assert_eq!(browser.evaluate("'ran' in window"), false);
    assert!(beacon.accept().is_err());
}

#[test]
#[ignore = "needs chromium and chromedriver"]
fn a_session_outlasts_a_reload_and_its_end_is_told() {
    let mut world = World::running();
    let (browser, link) = open(&world);
    assert_eq!(browser.evaluate("location.hash + document.cookie"), "");
    browser.open(link.split('#').next().unwrap());
    browser.click("Sign out");
    browser.click("Sign me out");
    browser.sees("#gate", "You are signed out");
    browser.open(&link);
    browser.sees("#gate", "This link has been used");

    // With a desktop but no opener, the file that a browser would be given is left for us.
    world.home.env.insert("DISPLAY".into(), ":none".into());
    assert!(world.run(&["console"]).err.contains("Open it yourself"));
    browser.open(&format!("file://{}", world.path("restante/console.html").display()));
    browser.sees("#places", MAILBOX);
}

#[test]
#[ignore = "needs chromium and chromedriver"]
fn a_browser_stays_signed_in_across_restarts_until_it_is_revoked() {
    let mut world = World::running();
    let (browser, link) = open(&world);
    world.stop();
    let browser = browser.restart();
    world.start();
    browser.open(&format!("{}#view=health", link.split('#').next().unwrap()));
    browser.sees(".allowed", "This browser");

    world.ok(&["console", "--revoke", "all"]);
    browser.sees("#gate", "This browser has been signed out");
}
