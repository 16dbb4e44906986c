//! Agents behind the Chat Completions API.

use serde_json::{Value, json};

use crate::support::*;

fn world(path: &str) -> World {
    let mut world = World::new();
    world.configure(&world.route("agent", path, "attempts = 1\n[notify]\nown_mail = false"));
    world.start();
    world
}

fn completion(message: Value, finish_reason: &str) -> Reaction {
    let usage = json!({"prompt_tokens": 1000, "completion_tokens": 24});
    Reaction::Json(200, json!({"choices": [{"message": message, "finish_reason": finish_reason}], "usage": usage}))
}

#[test]
fn a_thread_goes_as_messages_with_its_images() {
    let world = world("/v1/chat/completions");
    world.agent.always(completion(json!({"content": "A kiln", "reasoning_content": "Hmm."}), "stop"));
    world.decide(raw_mail(OWNER, &["References: <files@test>"], "Hello"));
    world.decide(with_files(&[("a.png", "image/png", "pixels")]));
    assert_eq!(world.sent(2)[1].text, "A kiln");
    let messages = world.agent.request(1).body["messages"].clone();
    assert_eq!(each(&messages, "role"), ["system", "user", "assistant", "user"]);
    assert_eq!(
        messages[3]["content"][1],
        json!({"type": "image_url", "image_url": {"url": "data:image/png;base64,cGl4ZWxz"}})
    );
    assert_eq!(world.json(&["report"])["model"]["output_tokens"], 48);
}

#[test]
fn an_image_that_is_refused_is_left_out_and_the_agent_is_told() {
    let world = world("/v1/chat/completions");
    world.agent.script(|request| match request.body["messages"][1]["content"].as_str() {
        Some(text) if text.contains("cannot see") => completion(json!({"content": "I cannot see it."}), "stop"),
        _ => Reaction::Json(500, json!({"error": {"message": "image input is not supported"}})),
    });
    let (id, outcome) = world.decide(with_files(&[("a.png", "image/png", "pixels")]));
    assert!(outcome == "answered" && world.ok(&["why", &id]).contains("did not see them"));
}

#[test]
fn only_a_finished_answer_is_mailed() {
    let world = world("/v1/chat/completions");
    for (reaction, expected) in [
        (completion(json!({"content": "It costs."}), "length"), "parked/cut_off"),
        (completion(json!({"content": "Let me check.", "tool_calls": [{}]}), "stop"), "parked/attempt_failed"),
        (completion(json!({"content": "It"}), "content_filter"), "parked/endpoint_refused"),
        (completion(json!({"content": "It"}), "abort"), "parked/attempt_failed"),
        (completion(json!({"content": null}), "stop"), "parked/attempt_failed"),
        (Reaction::Json(200, json!({"error": {"message": "overloaded"}})), "parked/attempt_failed"),
    ] {
        world.agent.always(reaction);
        assert_eq!(world.decide(mail(OWNER, "Hi", "x")).1, expected);
    }
    world.sent(0);
}

#[test]
fn a_servers_root_is_answered_with_the_url_to_use() {
    let world = world("/");
    let advice = format!("{}/v1/chat/completions", world.agent.url);
    world.agent.serve_models(&["llama"]);
    world.agent.always(Reaction::Status(405));
    world.receive(mail(OWNER, "Hi", "x"));
    assert!(world.condition("route_unusable")["message"].as_str().unwrap().contains(&advice));
    let ran = World::new().run(&["run", "--forward", &format!("{}/v1", world.agent.url)]);
    assert!(ran.code == 2 && ran.err.contains(&advice), "{ran:?}");
}
