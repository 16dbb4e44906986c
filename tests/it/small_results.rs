//! What an agent's results cost: their size limit, brief rows, and many ids in one call.

use std::collections::HashSet;

use serde_json::{Value, json};

use crate::support::*;

const LIMIT: usize = 20_000;

/// Follows the cursors, and returns the ids on all pages and their bytes.
fn read_all(client: &mut Mcp, tool: &str, mut arguments: Value, rows: &str) -> (Vec<String>, usize) {
    let (mut ids, mut bytes) = (Vec::new(), 0);
    loop {
        let page = client.call(tool, arguments.clone());
        assert!(page.to_string().len() < LIMIT, "{tool} gave {} bytes", page.to_string().len());
        bytes += page.to_string().len();
        ids.extend(each(&page[rows], "id").into_iter().map(str::to_owned));
        arguments["cursor"] = page["next_cursor"].clone();
        if arguments["cursor"].is_null() {
            assert_eq!(HashSet::<&String>::from_iter(&ids).len(), ids.len(), "{tool} repeats a row");
            return (ids, bytes);
        }
    }
}

fn deliver_all(world: &World, mails: impl Iterator<Item = restante::sandbox::Incoming>) -> Vec<String> {
    let ids: Vec<_> = mails.map(|mail| world.sandbox.deliver(mail)).collect();
    ids.iter().for_each(|id| world.until_mirrored(id));
    ids
}

#[test]
fn listings_end_early_and_lose_no_row_and_a_triage_takes_a_few_calls() {
    let world = World::running();
    let text = "The quarterly invoices are attached. ".repeat(20);
    deliver_all(&world, (0..120).map(|number| mail(CUSTOMER, &format!("Order {number}"), &text)));
    let client = &mut world.mcp();
    for (tool, arguments, rows) in [
        ("list_messages", json!({"limit": 100}), "messages"),
        ("search_messages", json!({"query": "invoice newer_than:7d", "limit": 100, "sort": "relevance"}), "messages"),
        ("list_conversations", json!({"limit": 100}), "conversations"),
    ] {
        assert_eq!(read_all(client, tool, arguments, rows).0.len(), 120, "{tool}");
    }
    assert_eq!(client.call("list_messages", json!({"limit": 1}))["total"], 120);
    assert_eq!(world.owner().call("list_messages", json!({"limit": 100}))["messages"].as_array().unwrap().len(), 100);

    let (ids, bytes) = read_all(client, "list_messages", json!({"brief": true}), "messages");
    assert!(bytes < 120 * 180, "{bytes}");
    let wrong = client.refused("mark_message", json!({"message_ids": [ids[0], "msg_none"], "read": true}));
    assert!(wrong["message"].as_str().unwrap().contains("msg_none"));
    assert_eq!(client.call("list_messages", json!({}))["total"], 120);

    let read = client.call("get_message", json!({"message_ids": ids, "brief": true}));
    let shown = read["messages"].as_array().unwrap().len();
    assert!(read.to_string().len() < LIMIT && read["remaining_ids"].is_null());
    assert_eq!((&read["next_id"], &read["remaining_count"]), (&json!(ids[shown]), &json!(120 - shown)));
    let few = client.call("get_message", json!({"message_ids": ids[..shown + 2], "brief": true, "peek": true}));
    assert_eq!(few["remaining_ids"], json!(ids[few["messages"].as_array().unwrap().len()..shown + 2]));
    assert_eq!(client.call("list_messages", json!({}))["total"], 120 - shown);
    assert_eq!(client.call("mark_message", json!({"message_ids": ids, "read": true})), json!({"count": 120}));
    client.call("update_message_labels", json!({"message_ids": ids[..30], "add_labels": ["done"]}));
    client.call("delete_message", json!({"message_ids": ids[..10], "confirm": true}));
    assert_eq!(client.call("search_messages", json!({"query": "label:done is:read"}))["total"], 20);
}

#[test]
fn a_long_thread_and_a_long_text_come_in_pages_and_only_what_was_shown_is_read() {
    let world = World::running();
    let ids = deliver_all(&world, (0..40).map(|number| in_thread(CUSTOMER, &[], &format!("Step {number} is done."))));
    let (client, thread) = (&mut world.mcp(), json!({"message_id": ids[0], "limit": 100}));
    let shown = client.call("get_thread", thread.clone())["messages"].as_array().unwrap().len();
    assert_eq!(client.call("list_messages", json!({}))["total"], 40 - shown);
    let (all, full) = read_all(client, "get_thread", thread, "messages");
    let (brief_ids, brief) = read_all(client, "get_thread", json!({"message_id": ids[0], "brief": true}), "messages");
    assert!(shown < 40 && all.len() == 40 && brief_ids == ids && brief * 3 < full, "{brief} of {full}");
    let id = client.call("get_thread", json!({"message_id": ids[0]}))["thread_id"].take();
    assert_eq!(read_all(client, "get_conversation", json!({"conversation_id": id}), "messages").0.len(), 40);

    let long =
        client.call("get_message", json!({"message_id": world.receive(mail(OWNER, "Long", &"語".repeat(19_000)))}));
    assert!(long.to_string().len() < LIMIT && long["next_offset"] == 5333);
}

#[test]
fn every_default_tool_has_a_result_schema_that_names_its_fields() {
    let world = World::running();
    let (client, id) = (&mut world.mcp(), world.receive(mail(OWNER, "Hi", "Hello.")));
    let tools = client.tools();
    assert!(tools.as_array().unwrap().iter().all(|tool| tool["outputSchema"]["type"] == "object"));
    for (name, arguments) in [
        ("list_messages", json!({})),
        ("wait_for_message", json!({})),
        ("get_message", json!({"message_id": id})),
        ("get_message", json!({"message_ids": [id]})),
        ("get_thread", json!({"message_id": id, "brief": true})),
        ("mark_message", json!({"message_id": id, "read": true})),
        ("reply_to_message", json!({"message_id": id, "text": "Hi."})),
    ] {
        let schema = &tools.as_array().unwrap().iter().find(|tool| tool["name"] == name).unwrap()["outputSchema"];
        let result = client.call(name, arguments);
        let is_named = |field: &&String| *field == "untrusted" || schema["properties"][*field].is_object();
        assert_eq!(result.as_object().unwrap().keys().find(|field| !is_named(field)), None, "{name}");
    }
}

#[test]
fn a_long_draft_and_a_crowded_thread_stay_small_and_a_draft_takes_a_prefix() {
    let world = World::running();
    let mut client = world.bridge(&["--toolsets", "drafts"]);
    let created = client.call("create_draft", json!({"to": [OWNER], "subject": "Long", "text": "x".repeat(30_000)}));
    assert!(created.to_string().len() < LIMIT);
    let prefix = &created["draft_id"].as_str().unwrap()[..10];
    let rest = client.call("get_draft", json!({"draft_id": prefix, "offset": created["next_offset"]}));
    assert_eq!(rest["text"], "x".repeat(14_000));
    let [first, again] = [(); 2].map(|()| client.call("send_draft", json!({"draft_id": prefix}))["local_id"].take());
    assert!(first == again && world.sent(1)[0].text.len() >= 30_000);

    let crowd = |mail: usize| {
        let people: Vec<_> = (0..40).map(|person| format!("person.{mail}.{person}@example.org")).collect();
        in_thread(CUSTOMER, &[&format!("Cc: {}", people.join(",\r\n "))], "Hello.")
    };
    let ids = deliver_all(&world, (0..20).map(crowd));
    let thread = client.call("get_message", json!({"message_id": ids[0]}))["thread_id"].take();
    let whole = client.call("get_conversation", json!({"conversation_id": thread}));
    assert!(whole.to_string().len() < LIMIT && whole["participant_count"] == 802, "{}", whole["participant_count"]);
}

#[test]
fn results_say_what_they_leave_out() {
    let world = World::running();
    let mut client = world.mcp();
    let id = world.receive(in_thread(CUSTOMER, &[], "First."));
    assert!(client.call("get_thread", json!({"message_id": id}))["note"].is_null());
    let hint = client.call("list_messages", json!({"from_": CUSTOMER}))["note"].take();
    assert!(hint.as_str().unwrap().contains("read_status"));
    assert!(client.call("list_messages", json!({"from_": STRANGER}))["note"].is_null());

    world.go_offline();
    let unfetched = world.sandbox.deliver(in_thread(CUSTOMER, &[], "Second."));
    world
        .sandbox
        .set_faults(restante::sandbox::Faults { broken_messages: vec![unfetched.clone()], ..Default::default() });
    let pending = eventually("the listing", || client.try_call("get_thread", json!({"message_id": unfetched})).ok());
    assert!(pending["note"].as_str().unwrap().contains("body_pending"), "{pending}");
    let thread = client.call("get_thread", json!({"message_id": id}));
    assert!(thread["note"].as_str().unwrap().contains("may have more messages"), "{thread}");
}
