//! Sends that have not gone out, as the agent and the owner see them.

use serde_json::json;

use crate::support::*;

fn reviewing_every_send() -> World {
    World::running_with("[sends]\nreview = 'always'")
}

#[test]
fn a_held_send_is_named_in_the_outbound_list_its_brief_row_and_a_waits_time_out() {
    let world = reviewing_every_send();
    let mut agent = world.mcp();
    let id = agent.call("send_message", json!({"to": CUSTOMER, "subject": "Offer", "text": "x"}))["local_id"].take();
    let listed = agent.call("list_messages", json!({"direction": "outbound"}));
    assert!(listed["unsent"][0]["id"] == id && listed["note"].is_string() && listed["total"] == 0, "{listed}");
    assert!(world.run(&["inbox", "--sent"]).err.contains(id.as_str().unwrap()));
    assert_eq!(agent.call("get_message", json!({"message_id": id, "brief": true}))["review_status"], "pending_review");
    let waited = agent.call("wait_for_message", json!({"in_reply_to": id, "timeout_seconds": 0}));
    assert!(waited["status"] == "timeout" && waited["note"].as_str().unwrap().contains("is held"), "{waited}");

    // The id and its prefix are one decision.
    let id = id.as_str().unwrap();
    assert_eq!(world.json(&["approve", id, &id[..10]])["decided"], json!([id]));
    world.sent(1);
    assert!(agent.call("list_messages", json!({"direction": "outbound"}))["unsent"].is_null());
}

#[test]
fn an_agent_cancels_its_own_held_send_only_if_that_is_scheduled() {
    let world = reviewing_every_send();
    let mut agent = world.mcp();
    let mut send = json!({"to": CUSTOMER, "subject": "Offer", "text": "x"});
    let now = agent.call("send_message", send.clone())["local_id"].take();
    send["send_at"] = json!(jiff::Timestamp::now() + std::time::Duration::from_hours(1));
    let later = agent.call("send_message", send.clone())["local_id"].take();
    assert_eq!(agent.refused("delete_message", json!({"message_id": now, "confirm": true}))["code"], "message_held");
    assert_eq!(agent.call("delete_message", json!({"message_id": later, "confirm": true}))["cancelled"], true);
    assert_eq!(each(&world.pending(), "id"), [now.as_str().unwrap()]);
    let restored = agent.refused("restore_message", json!({"message_id": later}));
    assert!(restored["remedy"].as_str().unwrap().contains("cannot be restored"), "{restored}");

    let at_provider = world.owner().call("send_message", send)["local_id"].take();
    world.until_idle();
    assert_eq!(agent.call("delete_message", json!({"message_id": at_provider, "confirm": true}))["cancelled"], true);
}

#[test]
fn the_owner_sees_all_that_a_held_forward_would_send() {
    let world = reviewing_every_send();
    let original = world.receive(with_files(&[("salaries.csv", "text/csv", "a,1")]));
    let files = json!([{"filename": "extra.txt", "text": "x"}]);
    let forward = json!({"message_id": original, "to": CUSTOMER, "bcc": STRANGER, "text": "FYI", "attachments": files});
    let held = world.mcp().call("forward_message", forward)["local_id"].take();
    let id = held.as_str().unwrap();
    for command in [&["pending"][..], &["show", id], &["why", id]] {
        let shown = world.ok(command);
        for part in [&original, OWNER, "See these.", "salaries.csv", "extra.txt", STRANGER] {
            assert!(shown.contains(part), "{command:?} lacks {part}: {shown}");
        }
    }
}

#[test]
fn why_does_not_call_scheduled_or_cancelled_mail_sent() {
    let world = World::running();
    let send_at = jiff::Timestamp::now() + std::time::Duration::from_hours(24);
    let mail = json!({"to": OWNER, "subject": "Later", "text": "x", "send_at": send_at});
    let id = world.mcp().call("send_message", mail)["message_id"].take();
    let why = || world.ok(&["why", id.as_str().unwrap()]);
    assert!(why().contains(" scheduled: the provider will send it at"), "{}", why());
    world.mcp().call("delete_message", json!({"message_id": id, "confirm": true}));
    assert!(why().contains(" cancelled: ") && !why().contains(" sent"), "{}", why());
}
