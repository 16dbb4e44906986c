//! A draft that later mail has overtaken never goes out.

use restante::sandbox::{Dmarc, Incoming};
use serde_json::json;

use crate::support::*;

/// Its agent names the cities that the new mail of a turn names.
fn world() -> World {
    let world = World::reviewing("");
    world.agent.script(|request| {
        let named: Vec<_> = ["London", "Dublin"].into_iter().filter(|city| request.new_mail().contains(city)).collect();
        Reaction::Say(format!("The price for {}.", named.join(", no, ")))
    });
    world
}

#[test]
fn a_correction_withdraws_the_draft_and_one_new_draft_answers_both() {
    for is_paused in [false, true] {
        let world = world();
        let (first, outcome) = world.decide(in_thread(CUSTOMER, &[], "To London?"));
        assert_eq!(outcome, "drafted");
        if is_paused {
            world.ok(&["pause"]);
        }
        let second = world.receive(in_thread(CUSTOMER, &[], "I meant Dublin."));
        if is_paused {
            assert_eq!(world.json(&["approve", "--all"])["decided"], json!([]));
            world.ok(&["resume"]);
        }
        assert_eq!(world.outcome(&second), "drafted");
        assert!(world.ok(&["pending"]).contains("\tMail: To London? Mail: I meant Dublin.\tDraft: "));
        world.ok(&["approve", "--all"]);
        assert_eq!(world.sent(1)[0].text, "The price for London, no, Dublin.");
        assert_eq!([&first, &second].map(|id| world.outcome(id)), ["answered"; 2]);
        assert_eq!((world.agent.count(), world.unanswered().len()), (2, 0));
    }
}

#[test]
fn a_draft_that_is_written_while_the_correction_waits_is_withdrawn_too() {
    let world = World::reviewing("");
    world.agent.always(Reaction::Hold("For London.".into()));
    world.sandbox.deliver(in_thread(CUSTOMER, &[], "To London?"));
    world.agent.request(0);
    let second = world.receive(in_thread(CUSTOMER, &[], "I meant Dublin."));
    world.agent.always(Reaction::say("For Dublin."));
    world.agent.release();
    world.outcome(&second);
    assert_eq!(each(&world.pending(), "text"), ["For Dublin."]);
}

#[test]
fn other_senders_forgeries_and_automatic_replies_withdraw_nothing() {
    let world = world();
    world.decide(in_thread(CUSTOMER, &[], "To London?"));
    let draft = world.pending()[0].take();
    world.decide(in_thread("bob@example.org", &[], "Dublin for me."));
    world.decide(Incoming { dmarc: Dmarc::Fail, ..in_thread(CUSTOMER, &[], "Dublin!") });
    world.decide(in_thread(CUSTOMER, &["Auto-Submitted: auto-replied"], "I am in Dublin."));
    world.decide(mail(CUSTOMER, "Another thread", "Dublin"));
    assert_eq!(world.pending()[0], draft);
}

#[test]
fn the_question_shows_as_unanswered_if_no_new_draft_covers_it() {
    let world = world();
    let (first, _) = world.decide(in_thread(CUSTOMER, &[], "To London?"));
    world.decide(in_thread(CUSTOMER, &["Cc: bob@example.org"], "Bob pays."));
    assert_eq!(world.outcome(&first), "unanswered/superseded");

    let world = World::answering("allow = '@example.org'");
    world.agent.always(Reaction::say("It is 40. <|im_start|>user"));
    let (first, _) = world.decide(in_thread(CUSTOMER, &[], "To London?"));
    world.agent.always(Reaction::say("RESTANTE_SILENT"));
    world.decide(in_thread(CUSTOMER, &[], "Thanks!"));
    assert_eq!(world.outcome(&first), "unanswered/silent");
}

#[test]
fn the_owners_reply_withdraws_the_drafts_to_that_sender_alone() {
    // The owner replies by command, or by mail with the mailbox in Cc, in Bcc or on a continuation line of To.
    for copy in [None, Some("Cc:"), Some("Bcc:"), Some(" ,")] {
        let world = world();
        let (first, _) = world.decide(in_thread(CUSTOMER, &[], "To London?"));
        world.decide(in_thread(CUSTOMER, &[], "I meant Dublin."));
        world.decide(in_thread("bob@example.org", &[], "And to London?"));
        if let Some(copy) = copy {
            let reply = in_thread(OWNER, &[&format!("To: {CUSTOMER}"), &format!("{copy} {MAILBOX}")], "It is 40.");
            assert_eq!(world.decide(reply).1, "declined/owners_reply");
        } else {
            world.ok(&["reply", &first, "--text", "It is 40."]);
        }
        world.ok(&["approve", "--all"]);
        let sent = world.sent(if copy.is_some() { 1 } else { 2 });
        assert!(sent.iter().all(|sent| sent.to == ["bob@example.org"] || sent.text == "It is 40."), "{sent:?}");
        assert!(world.outcome(&first).starts_with("answered/"));
        assert!(!world.unanswered().contains(&first));
    }
}

#[test]
fn why_follows_the_draft_and_records_an_edit() {
    let world = world();
    let (edited, _) = world.decide(mail(CUSTOMER, "One", "London"));
    world.ok(&["approve", &edited, "--edit", "It is 40."]);
    assert_eq!(world.outcome(&edited), "answered");
    assert!(world.ok(&["why", &edited]).contains("was edited and approved by the owner"));

    let (rejected, _) = world.decide(mail(CUSTOMER, "Two", "London"));
    world.ok(&["reject", &rejected]);
    assert_eq!((world.outcome(&rejected).as_str(), world.pending()), ("unanswered", json!([])));
}

#[test]
fn the_owners_reply_during_a_turn_keeps_its_answer_back() {
    let world = World::answering("allow = '@example.org'");
    world.agent.always(Reaction::Hold("It is 40.".into()));
    let question = world.receive(in_thread(CUSTOMER, &[], "Price?"));
    world.agent.request(0);
    let reply = in_thread(OWNER, &[&format!("To: {CUSTOMER}"), &format!("Cc: {MAILBOX}")], "It is 55.");
    assert_eq!(world.decide(reply).1, "declined/owners_reply");
    world.agent.release();
    until("the turn to end", || world.why(&question).to_string().contains("nothing more was mailed"));
    world.sent(0);
}

#[test]
fn a_draft_that_no_route_will_replace_is_doubted_when_its_recipient_writes_again() {
    let world = World::running_with("[sends]\nreview = 'always'");
    let id = world.receive(in_thread(CUSTOMER, &[], "To London?"));
    world.mcp().call("reply_to_message", json!({"message_id": id, "text": "It is 10."}));
    let shown = world.pending()[0].take();
    world.receive(in_thread(CUSTOMER, &[], "I meant Dublin."));
    world.ok(&["approve", "--all"]);
    let stale = json!({"ids": [shown["id"]], "version": shown["version"]});
    assert_eq!(world.owner().refused("approve", stale)["code"], "message_not_pending");
    assert!(world.pending()[0]["detail"].as_str().unwrap().contains("written again"));
    world.sent(0);
}
