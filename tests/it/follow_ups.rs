//! A second reply to one message.

use serde_json::json;

use crate::support::*;

#[test]
fn a_second_reply_is_refused_unless_it_is_a_repeat_a_follow_up_or_the_owners() {
    let world = World::running();
    let id = world.receive(mail(OWNER, "Price?", "How much?"));
    let reply = |text: &str| json!({"message_id": id, "text": text});
    let first = world.mcp().call("reply_to_message", reply("Ten euros."));
    assert_eq!(world.mcp().call("reply_to_message", reply("Ten euros."))["local_id"], first["local_id"]);

    let error = world.mcp().refused("reply_to_message", reply("Twelve euros."));
    assert_eq!(
        (&error["code"], &error["details"]["first_reply"]["id"]),
        (&json!("already_answered"), &first["local_id"])
    );
    assert!(error["message"].as_str().unwrap().contains("Ten euros."));
    let mut drafts = world.bridge(&["--toolsets", "drafts"]);
    let draft = drafts.call("create_draft", json!({"in_reply_to": id, "text": "Plus tax."}))["draft_id"].take();
    assert_eq!(drafts.refused("send_draft", json!({"draft_id": draft}))["code"], "already_answered");
    world.sent(1);

    drafts.call("send_draft", json!({"draft_id": draft, "follow_up": true}));
    world.ok(&["reply", &id, "--text", "And thank you."]);
    world.sent(3);
}

#[test]
fn follow_ups_count_against_the_caps_and_pass_the_routes_review() {
    let follow_up = |world: &World, id: &str, text: &str| {
        world.mcp().call("reply_to_message", json!({"message_id": id, "text": text, "follow_up": true}))["status"]
            .take()
    };
    let capped = World::answering("[caps]\nthread_per_hour = 2");
    let (id, _) = capped.decide(mail(OWNER, "Price?", "How much?"));
    assert_ne!(follow_up(&capped, &id, "Plus tax."), "pending_review");
    assert_eq!(follow_up(&capped, &id, "Plus shipping."), "pending_review");
    capped.sent(2);

    let reviewed = World::reviewing("");
    let (id, _) = reviewed.decide(mail(CUSTOMER, "Price?", "How much?"));
    reviewed.ok(&["approve", "--all"]);
    reviewed.sent(1);
    assert_eq!(follow_up(&reviewed, &id, "Plus tax."), "pending_review");
    reviewed.ok(&["approve", "--all"]);
    reviewed.sent(2);
}

#[test]
fn a_follow_up_does_not_keep_the_first_reply_from_being_approved() {
    for is_sent_first in [false, true] {
        let world = World::reviewing("");
        let (id, _) = world.decide(mail(CUSTOMER, "Price?", "How much?"));
        let first = world.pending()[0]["id"].take();
        let follow_up = json!({"message_id": id, "text": "Plus tax.", "follow_up": true});
        let follow_up = world.mcp().call("reply_to_message", follow_up)["local_id"].take();
        if is_sent_first {
            world.ok(&["approve", follow_up.as_str().unwrap()]);
            world.until_mirrored(&world.sent(1)[0].id);
        }
        world.ok(&["approve", first.as_str().unwrap()]);
        world.sent(1 + usize::from(is_sent_first));
    }
}

#[test]
fn a_reply_to_our_own_reply_is_a_follow_up() {
    let world = World::answering("[caps]\nthread_per_hour = 2");
    world.decide(mail(OWNER, "Price?", "How much?"));
    let mut reply = json!({"message_id": world.sent(1)[0].id, "text": "Plus tax."});
    assert_eq!(world.mcp().refused("reply_to_message", reply.clone())["code"], "already_answered");
    reply["follow_up"] = true.into();
    world.mcp().call("reply_to_message", reply);
    let third = json!({"message_id": world.sent(2)[1].id, "text": "Plus shipping.", "follow_up": true});
    assert_eq!(world.mcp().call("reply_to_message", third)["status"], "pending_review");
}
