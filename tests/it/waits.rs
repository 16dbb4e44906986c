//! Waits that are abandoned, that have several matches, and that compete with a route.

use serde_json::{Value, json};

use crate::support::*;

/// Starts a wait, and returns once the daemon is running it.
fn begin_wait(world: &World, arguments: Value) -> Mcp {
    let mut client = world.mcp();
    client.begin("tools/call", json!({"name": "wait_for_message", "arguments": arguments}));
    // A later wait that has timed out shows that the first has had its first look.
    world.mcp().call("wait_for_message", json!({"query": "nothing", "timeout_seconds": 0.3}));
    client
}

fn result(client: &mut Mcp) -> Value {
    client.finish()["result"]["structuredContent"].take()
}

fn ask(world: &World) -> Value {
    let sent = world.mcp().call("send_message", json!({"to": OWNER, "subject": "Deploy?", "text": "May I?"}));
    world.sent(1);
    sent["local_id"].clone()
}

#[test]
fn the_code_that_an_abandoned_wait_took_goes_to_the_retry_and_then_to_nobody() {
    let world = World::running();
    let mut abandoned = begin_wait(&world, json!({"query": "code is:unread"}));
    let id = world.receive(mail(STRANGER, "Your code", "482913"));
    assert_eq!(result(&mut abandoned)["message"]["read_status"], "read");

    let wait = json!({"query": "code is:unread", "timeout_seconds": 0});
    let retry = world.mcp().call("wait_for_message", wait.clone());
    assert_eq!((&retry["message"]["id"], &retry["returned_before"]), (&json!(id), &json!(true)));
    assert_eq!(retry["status"], "repeated");
    assert_eq!(world.mcp().call("wait_for_message", wait)["status"], "timeout");
}

#[test]
fn a_code_is_not_repeated_once_a_later_one_was_delivered() {
    let world = World::running();
    let mut first = begin_wait(&world, json!({"query": "code"}));
    world.receive(mail(STRANGER, "Your code", "111111"));
    assert_eq!(result(&mut first)["status"], "received");
    let (later, wait) =
        (world.receive(mail(STRANGER, "Your code", "222222")), json!({"query": "code", "timeout_seconds": 0}));
    assert_eq!(world.mcp().call("wait_for_message", wait.clone())["message"]["id"], later);
    assert_eq!(world.mcp().call("wait_for_message", wait)["status"], "timeout");
}

#[test]
fn a_code_that_several_abandoned_waits_took_still_goes_to_the_retry() {
    let world = World::running();
    let mut abandoned: Vec<_> = (0..12).map(|_| begin_wait(&world, json!({"query": "code is:unread"}))).collect();
    let id = world.receive(mail(STRANGER, "Your code", "482913"));
    for wait in &mut abandoned {
        assert_eq!(result(wait)["status"], "received");
    }
    let retry = world.mcp().call("wait_for_message", json!({"query": "code is:unread", "timeout_seconds": 0}));
    assert_eq!(retry["message"]["id"], id);
}

#[test]
fn a_wait_lists_the_five_newest_of_many_later_matches() {
    let world = World::running();
    let ids: Vec<_> =
        (0..8).map(|number| world.receive(mail(STRANGER, "Your code", &format!("10000{number}")))).collect();
    let found = world.mcp().call("wait_for_message", json!({"query": "code"}));
    assert_eq!(found["message"]["id"], ids[0]);
    assert_eq!(each(&found["newer"], "id"), ids[3..]);
}

#[test]
fn a_wait_lists_a_later_match_and_the_next_wait_returns_it() {
    let world = World::running();
    let [old, new] = ["111111", "222222"].map(|code| world.receive(mail(STRANGER, "Your code", code)));
    let first = world.mcp().call("wait_for_message", json!({"query": "code"}));
    assert_eq!((&first["message"]["id"], each(&first["newer"], "snippet")), (&json!(old), vec!["222222"]));
    let second = world.mcp().call("wait_for_message", json!({"query": "code", "cursor": first["cursor"]}));
    assert_eq!((&second["message"]["id"], &second["newer"]), (&json!(new), &Value::Null));
}

#[test]
fn an_awaited_answer_gets_no_turn_once_the_client_has_shown_that_it_got_it() {
    let world = World::answering("");
    let mut client = begin_wait(&world, json!({"in_reply_to": ask(&world)}));
    let id = world.receive(answer_to(&world.sandbox.sent()[0], OWNER, "Yes"));
    assert_eq!(result(&mut client)["message"]["id"], id);
    // The owner's look at it is not the client's.
    world.ok(&["show", &id]);
    assert_eq!(world.why(&id)["deliveries"][0]["state"], "waiting");
    client.call("mark_message", json!({"message_id": id, "read": true}));
    assert_eq!((world.outcome(&id).as_str(), world.agent.count()), ("delivered/awaited", 0));
}

#[test]
fn an_answer_that_a_wait_only_peeked_at_or_never_confirmed_gets_its_turn() {
    for peek in [true, false] {
        let world = World::answering("");
        let mut client = begin_wait(&world, json!({"in_reply_to": ask(&world), "peek": peek}));
        let id = world.receive(answer_to(&world.sandbox.sent()[0], OWNER, "Yes"));
        assert_eq!(result(&mut client)["status"], "received");
        if peek {
            client.call("get_message", json!({"message_id": id}));
        }
        assert_eq!(world.outcome(&id), "answered");
    }
}

#[test]
fn an_answer_outside_the_thread_is_matched_by_recipient_and_subject_as_a_guess() {
    let world = World::running();
    let wait = json!({"in_reply_to": ask(&world), "timeout_seconds": 0});
    world.receive(mail(STRANGER, "Re: Deploy?", "Yes"));
    world.receive(mail(OWNER, "Lunch?", "Yes"));
    assert_eq!(world.mcp().call("wait_for_message", wait.clone())["status"], "timeout");
    let id = world.receive(raw_mail(OWNER, &["Subject: AW: deploy?", "In-Reply-To: <hidden@provider>"], "Yes"));
    let found = world.mcp().call("wait_for_message", wait);
    assert_eq!((&found["message"]["id"], &found["guessed"]), (&json!(id), &json!(true)));
}
