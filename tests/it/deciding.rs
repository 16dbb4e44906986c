//! A decision applies to exactly what the person saw, and one bad item stops no other.

use restante::sandbox::{Faults, Incoming, Options};
use serde_json::json;

use crate::support::*;

#[test]
fn a_send_whose_receipt_says_failed_can_be_dismissed_or_sent_again() {
    let world = World::answering("");
    world.sandbox.set_faults(Faults { fail_sends: true, ..Faults::default() });
    for subject in ["1", "2", "3"] {
        world.decide(mail(OWNER, subject, "x"));
    }
    world.decide(mail(STRANGER, "Held", "x"));
    world.until_pending(&["failed_send", "failed_send", "failed_send", "held_mail"]);
    world.go_online();

    let pending = world.pending();
    world.ok(&["reject", each(&pending, "id")[0]]);
    world.ok(&["approve", each(&pending, "id")[1]]);
    assert_eq!(world.json(&["reject", "--all"])["decided"], json!(each(&pending, "id")[2..]));
    assert_eq!(world.sent(1)[0].subject, pending[1]["subject"]);
    assert_eq!(world.pending(), json!([]));
}

#[test]
fn one_id_in_two_mailboxes_is_two_items() {
    let mailboxes = vec![MAILBOX.to_owned(), "b@sandbox.test".to_owned()];
    let mut world = World::with(Options { mailboxes: mailboxes.clone(), ..Options::default() });
    world.home.env.insert("E2A_AGENT_EMAIL".into(), "*".into());
    world.configure_agent("reply = 'never'");
    world.start();
    for subject in ["first", "second", "third"] {
        for mailbox in &mailboxes {
            world.decide(Incoming::text(STRANGER, mailbox, subject, "x"));
        }
    }
    world.database().execute("UPDATE message SET id = 'msg_' || subject", []).unwrap();

    let ambiguous = world.run(&["approve", "msg_first"]);
    assert!(ambiguous.code == 2 && ambiguous.err.contains("--mailbox"), "{ambiguous:?}");
    world.ok(&["reject", "msg_first", "--mailbox", MAILBOX]);
    world.ok(&["reject", "msg_first"]);
    assert_eq!(world.json(&["approve", "--all"])["decided"].as_array().unwrap().len(), 4);
    world.until_idle();
    assert_eq!((world.pending(), world.agent.count()), (json!([]), 4));
}

#[test]
fn an_item_that_cannot_be_decided_does_not_stop_a_bulk_decision() {
    let world = World::answering("");
    world.sandbox.set_faults(Faults { lost_send_answers: 1.0, ..Faults::default() });
    let unclear = world.mcp().call("send_message", json!({"to": OWNER, "subject": "Hi", "text": "x"}));
    world.sandbox.expire_idempotency_keys();
    world.refuse_sends(402, "limit_exceeded", None);
    let (held, _) = world.decide(mail(STRANGER, "Held", "x"));
    world.until_pending(&["parked_send", "held_mail"]);

    let outcome = world.json(&["reject", "--all"]);
    assert_eq!(outcome["decided"], json!([held]));
    assert_eq!(
        outcome["notes"][0],
        format!("{} was skipped: it may have gone out already", unclear["local_id"].as_str().unwrap())
    );
}

#[test]
fn a_second_approval_of_held_mail_does_not_send_its_answer() {
    let world = World::answering("reply = 'review'");
    let (id, _) = world.decide(mail(STRANGER, "Hi", "x"));
    let shown = world.pending()[0].take();
    world.ok(&["approve", &id]);
    let answer = eventually("the draft", || world.pending().get(0).cloned().filter(|item| item["kind"] == "answer"));
    let answer = answer["id"].as_str().unwrap();

    let again = world.run(&["approve", &id]);
    assert!(again.code == 5 && again.err.contains(&format!("restante approve {answer}")), "{again:?}");
    let stale_tab = json!({"ids": [id], "version": shown["version"]});
    assert_eq!(world.owner().refused("reject", stale_tab)["code"], "message_not_pending");
    world.sent(0);
    world.ok(&["approve", answer]);
    world.sent(1);
}

#[test]
fn a_pause_during_a_turn_holds_every_reply_of_that_turn() {
    for pauses_thread in [false, true] {
        let world = World::answering("");
        world.agent.always(Reaction::Hold("I have replied.".into()));
        let id = world.sandbox.deliver(mail(OWNER, "Hi", "x"));
        world.agent.request(0);
        world.ok(&if pauses_thread { vec!["pause", "--thread", &id] } else { vec!["pause"] });
        for text in ["First.", "Second."] {
            let reply =
                world.mcp().call("reply_to_message", json!({"message_id": id, "text": text, "follow_up": true}));
            assert_eq!(reply["status"], "pending_review");
        }
        world.agent.release();
        assert_eq!(world.outcome(&id), "drafted/answered_by_tool");
        assert_eq!(each(&world.pending(), "text"), ["First.", "Second."]);
        world.sent(0);
    }
}

#[test]
fn a_doubtful_answer_goes_out_only_when_it_is_named() {
    let world = World::answering("[sends]\nexpire_after = '100ms'\non_expiry = 'approve'\nreview = 'always'");
    world.agent.script(|request| Reaction::Say(format!("Sure.\n{}", request.latest().lines().last().unwrap())));
    world.decide(mail(OWNER, "Hi", "x"));
    world.mcp().call("send_message", json!({"to": OWNER, "subject": "Expires later", "text": "x"}));
    assert_eq!(world.sent(1)[0].subject, "Expires later");

    assert!(world.ok(&["approve", "--all"]).contains("1 left"));
    let item = world.pending()[0].take();
    assert!(item["reason"] == "doubtful" && item["detail"].as_str().unwrap().contains("marker"), "{item}");
    world.ok(&["approve", item["id"].as_str().unwrap(), "--edit", "Sure."]);
    assert_eq!(world.sent(2)[1].text, "Sure.");
}

#[test]
fn of_several_listeners_that_ask_at_once_only_one_gets_the_route() {
    let world = World::running();
    let attach = json!({"email": MAILBOX, "forward": format!("{}/hook", world.agent.url)});
    let (mut clients, start) = ([(); 8].map(|()| world.owner()), std::sync::Barrier::new(8));
    let attached = std::thread::scope(|scope| {
        let asks = clients.each_mut().map(|client| {
            scope.spawn(|| {
                start.wait();
                client.try_call("listen_attach", attach.clone()).is_ok()
            })
        });
        asks.map(|ask| ask.join().unwrap())
    });
    assert_eq!(attached.iter().filter(|&&is_attached| is_attached).count(), 1);
}

#[test]
fn expiry_releases_nothing_during_a_pause() {
    let world = World::answering("[sends]\nexpire_after = '1ms'\non_expiry = 'approve'");
    world.agent.always(Reaction::Hold("Yes.".into()));
    world.sandbox.deliver(mail(OWNER, "Hi", "x"));
    world.agent.request(0);
    world.ok(&["pause"]);
    world.agent.release();
    until("the draft to expire", || each(&world.pending(), "detail") == ["it expired during a pause"]);
    world.sent(0);
}

#[test]
fn a_bulk_choice_gives_no_draft_an_edit_and_a_sender_picks_no_draft() {
    let world = World::reviewing("");
    let [first, _] = ["One", "Two"].map(|subject| world.decide(mail(CUSTOMER, subject, "x")).0);
    assert_eq!(world.run(&["approve", &first, "--edit", "Mine.", "--all"]).code, 2);
    for bulk in
        [json!({"ids": [first], "text": "Mine.", "all": true}), json!({"ids": [first], "text": "Mine.", "from": "*"})]
    {
        assert_eq!(world.owner().refused("approve", bulk)["code"], "invalid_request");
    }
    for pattern in ["@sandbox.test", "*", CUSTOMER] {
        assert_eq!(world.json(&["approve", "--from", pattern])["decided"], json!([]));
    }
    assert_eq!(each(&world.pending(), "kind"), ["answer"; 2]);
}

#[test]
fn what_a_call_has_settled_is_not_counted_as_left() {
    let world = World::answering("");
    world.agent.always(Reaction::say("A person will check.\nRESTANTE_HANDOFF"));
    world.decide(mail(OWNER, "Hi", "x"));
    let pending = world.until_pending(&["answer", "held_mail"]);
    let outcome = world.json(&["approve", each(&pending, "id")[0], "--all"]);
    assert_eq!(outcome, json!({"decided": [pending[0]["id"]]}));
}

#[test]
fn an_edit_that_cannot_be_approved_is_kept() {
    let mut world = World::reviewing("");
    let (id, _) = world.decide(mail(CUSTOMER, "Hi", "x"));
    world.program("editor", &format!("echo Mine. > \"$1\"; '{}' reject {id}", env!("CARGO_BIN_EXE_restante")));
    world.home.env.insert("EDITOR".into(), "editor".into());
    let ran = world.run(&["approve", "--edit", &id]);
    let kept = ran.err.lines().find_map(|line| line.strip_prefix("Your text is kept in "));
    assert_eq!((ran.code, std::fs::read_to_string(kept.unwrap()).unwrap().as_str()), (5, "Mine.\n"));
}

#[test]
fn a_running_turn_is_not_replayed_and_a_prefix_of_its_thread_cancels_it() {
    let world = World::answering("");
    world.agent.always(Reaction::Hold("Late.".into()));
    let id = world.sandbox.deliver(mail(OWNER, "Hi", "x"));
    world.agent.request(0);
    assert!(world.run(&["replay", &id]).err.contains("the agent is working on it now"));
    let shown = world.json(&["show", &id]);
    let thread = shown["thread_id"].as_str().unwrap();
    world.ok(&["cancel", &thread[..thread.len() - 1]]);
}

#[test]
fn mail_is_shown_as_answered_only_once_its_draft_is_released() {
    let world = World::answering("reply = 'review'");
    let (id, outcome) = world.decide(mail(OWNER, "Price?", "How much?"));
    assert!(outcome.starts_with("drafted") && world.json(&["show", &id])["answered"].is_null(), "{outcome}");
    world.ok(&["approve", "--all"]);
    assert_eq!(world.json(&["show", &id])["answered"], true);
}
