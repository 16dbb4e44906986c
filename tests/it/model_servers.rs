//! The habits of real model servers: their context, their errors, and what they call complete.

use serde_json::{Value, json};

use crate::support::*;

fn llama_cpp(settings: &str, context: u32) -> World {
    llama_cpp_with(8_000_000_000, settings, context)
}

fn llama_cpp_with(parameters: u64, settings: &str, context: u32) -> World {
    let mut world = World::new();
    let model = json!({"id": "m.gguf", "owned_by": "llamacpp", "meta": {"n_params": parameters}});
    world.agent.serve("/v1/models", 200, json!({"data": [model]}));
    world.agent.serve("/props", 200, json!({"default_generation_settings": {"n_ctx": context}}));
    world.configure_agent(settings);
    world.start();
    world
}

fn error(status: u16, error: Value) -> Reaction {
    Reaction::Json(status, json!({"error": error}))
}

fn long_mail() -> restante::sandbox::Incoming {
    mail(
        OWNER,
        "Orders",
        &format!("Dear shop, {}\nCANCEL order 5521", "thanks for all the lovely teapots.\n".repeat(350)),
    )
}

#[test]
fn only_a_small_model_gets_quoted_mail_and_a_cue_that_later_turns_keep() {
    let world = llama_cpp_with(360_000_000, "", 4096);
    for text in ["Open?", "And on Monday?"] {
        world.decide(raw_mail(OWNER, &["References: <root@test>"], text));
    }
    let (first, second) = (world.agent.request(0), world.agent.request(1));
    assert!(first.latest().starts_with("New email from the mailbox's owner, verified:\n> From: "));
    assert!(first.latest().contains("\n> Open?\n\nAnswer the sender"));
    assert!(first.body["instructions"].as_str().unwrap().contains("RESTANTE_SILENT"));
    assert_eq!(first.body["instructions"], second.body["instructions"]);
    assert_eq!(first.body["input"][0], second.body["input"][0]);

    for other in [llama_cpp("", 4096), llama_cpp_with(360_000_000, "reply = 'never'", 4096)] {
        other.decide(mail(OWNER, "Hi", "Open?"));
        assert!(other.agent.request(0).latest().lines().last().unwrap().starts_with("MAIL>>> "));
    }
}

#[test]
fn a_long_mail_is_read_whole_where_the_server_has_room() {
    for (path, page) in [
        ("/props", json!({"default_generation_settings": {"n_ctx": 16384}})),
        ("/api/ps", json!({"models": [{"name": "test-model:latest", "context_length": 16384}]})),
        ("/api/v0/models", json!({"data": [{"id": "test-model", "loaded_context_length": 16384}]})),
        ("/v1/models", json!({"data": [{"id": "test-model", "max_model_len": 16384}]})),
        ("/v1/models", json!({"data": [{"id": "openclaw/mail"}]})),
    ] {
        let world = World::answering("");
        world.agent.serve(path, 200, page);
        world.decide(long_mail());
        assert_eq!(world.agent.request(0).latest().matches("teapots").count(), 350, "{path}");
        world.sent(1);
    }
}

#[test]
fn mail_that_does_not_fit_keeps_its_end_and_a_person_sees_the_outcome() {
    let world = llama_cpp("context_bytes = 8000\n[notify]\nown_mail = false", 16384);
    world.decide(long_mail());
    assert!(world.agent.request(0).latest().contains("CANCEL order 5521"));
    let held = world.pending()[0].take();
    assert!(held["reason"] == "doubtful" && held["detail"].as_str().unwrap().contains("did not fit"), "{held}");
    world.agent.always(Reaction::say("RESTANTE_SILENT"));
    assert_eq!(world.decide(long_mail()).1, "parked/too_long");
    world.sent(0);
}

#[test]
fn an_answer_that_ends_with_the_context_is_not_mailed() {
    let (told, untold) = (llama_cpp("attempts = 1", 3000), World::answering("attempts = 1"));
    for (world, reaction, expected) in [
        (&told, Reaction::completed("It costs 40.", 2200, 800), "parked/cut_off"),
        (&told, Reaction::completed("Regards", 2000, 48), "answered"),
        (&untold, Reaction::completed("It costs", 2272, 800), "parked/cut_off"),
        (&untold, Reaction::completed("Regards", 2200, 800), "answered"),
    ] {
        world.agent.always(reaction);
        assert_eq!(world.decide(mail(OWNER, "Hi", "x")).1, expected);
    }
}

#[test]
fn an_overflow_is_retried_with_less_history_within_one_attempt() {
    let world = World::answering("attempts = 1");
    world.agent.script(|request| match request.bytes.len() {
        ..4500 => Reaction::say("はい。"),
        size => error(
            400,
            json!({"type": "exceed_context_size_error", "message": "too long", "n_prompt_tokens": size, "n_ctx": 4500}),
        ),
    });
    for _ in 0..3 {
        assert_eq!(
            world.decide(raw_mail(OWNER, &["References: <root@test>"], &"長い手紙です。".repeat(75))).1,
            "answered"
        );
    }
    assert!(world.agent.count() > 3);
    world.sent(3);
}

#[test]
fn requests_that_overflow_a_shared_context_run_again_one_at_a_time() {
    let world = llama_cpp("attempts = 1", 4096);
    let mut requests = 0;
    world.agent.script(move |_| {
        requests += 1;
        match requests {
            1 => Reaction::Hold("First.".into()),
            2 => error(500, json!({"message": "Context size has been exceeded."})),
            _ => Reaction::say("Second."),
        }
    });
    world.receive(mail(OWNER, "1", "x"));
    world.agent.request(0);
    world.receive(mail(OWNER, "2", "x"));
    world.agent.request(1);
    world.receive(mail(STRANGER, "Meanwhile", "x"));
    assert_eq!(world.agent.count(), 2);
    world.agent.release();
    world.sent(2);
}

#[test]
fn instructions_that_leave_no_room_are_a_health_condition() {
    let mut world = World::new();
    world.write("restante/rules.md", "Be kind. ".repeat(1250));
    world.configure_agent("instructions_file = 'rules.md'");
    world.start();
    assert!(world.condition("route_unusable")["message"].as_str().unwrap().contains("11250 bytes"));
    let id = world.receive(mail(OWNER, "Hi", "x"));
    world.agent.serve("/props", 200, json!({"default_generation_settings": {"n_ctx": 16384}}));
    assert_eq!((world.outcome(&id).as_str(), world.conditions().len()), ("answered", 0));
}

#[test]
fn nothing_runs_until_the_list_of_models_could_be_read() {
    for (status, body, cause) in [(500, json!({"error": "starting"}), "starting"), (403, json!({}), "403")] {
        let world = World::answering("");
        world.agent.serve("/v1/models", status, body);
        let id = world.sandbox.deliver(mail(OWNER, "Hi", "x"));
        assert!(world.condition("endpoint_down")["message"].as_str().unwrap().contains(cause), "{status}");
        assert_eq!(world.agent.count(), 0);
        // Only the list shows that this is Hermes, whose answers are reviewed.
        world.agent.serve_models(&["hermes-agent"]);
        assert_eq!(world.outcome(&id), "drafted");
        assert_eq!(each(&world.pending(), "kind"), ["answer"]);
    }
}

#[test]
fn a_server_with_no_model_delays_mail_and_its_own_words_are_shown() {
    for (list, words) in
        [(json!(null), "model is required"), (json!([{"id": "on-disk"}]), "No models loaded. Please load a model.")]
    {
        let world = World::answering("attempts = 1");
        world.agent.serve("/v1/models", 200, json!({"data": list}));
        world.agent.always(error(400, json!({"message": words})));
        let id = world.sandbox.deliver(mail(OWNER, "Hi", "x"));
        assert!(world.condition("endpoint_down")["message"].as_str().unwrap().ends_with(words));
        world.agent.serve_models(&["pulled"]);
        world.agent.always(Reaction::say("Noted."));
        world.reconnect();
        assert_eq!(world.outcome(&id), "answered");
    }
}

#[test]
fn history_alternates_and_each_prompt_begins_with_the_one_before() {
    let mut world = World::answering("signature = 'The bot'");
    world
        .agent
        .script(|request| Reaction::say(if request.new_mail().contains("FYI") { "RESTANTE_SILENT" } else { "Noted." }));
    world.ok(&["send", "--to", OWNER, "--subject", "Report", "--text", "All is well."]);
    let report = world.sent(1).remove(0);
    for text in ["Why?", "FYI", "And now?"] {
        world.until_idle();
        world.decide(answer_to(&report, OWNER, text));
    }
    world.stop();
    world.start();
    world.decide(answer_to(&report, OWNER, "Thanks."));

    let texts: Vec<_> =
        world.agent.requests().iter().map(|request| each(&request.body["input"], "content").concat()).collect();
    assert!(texts.windows(2).all(|pair| pair[1].starts_with(&pair[0])), "{texts:#?}");
    let last = world.agent.request(3).body["input"].take();
    assert_eq!(each(&last, "role"), ["user", "assistant", "user", "assistant", "user", "assistant", "user"]);
    assert_eq!([&last[1]["content"], &last[3]["content"]], ["All is well.", "Noted."]);
}

#[test]
fn hermes_gets_the_same_input_for_a_repeat() {
    let world = World::answering("model = 'hermes-agent'\nattempts = 2");
    world.agent.always(Reaction::Status(500));
    world.decide(mail(OWNER, "Hi", "x"));
    assert_eq!(world.agent.request(0).bytes, world.agent.request(1).bytes);
}

#[test]
fn only_the_kind_of_file_that_is_refused_is_dropped() {
    for (refused, status, kept) in [("input_image", 500, "input_file"), ("input_file", 400, "input_image")] {
        let world = World::answering("attachments = 'openai'\nattempts = 1");
        world.agent.script(move |request| match request.body.to_string().contains(refused) {
            true => error(status, json!({"message": format!("{refused} is not supported")})),
            false => Reaction::say("Seen."),
        });
        assert_eq!(
            world.decide(with_files(&[("p.png", "image/png", "PNG"), ("d.pdf", "application/pdf", "PDF")])).1,
            "answered"
        );
        assert_eq!(
            each(&world.agent.requests().pop().unwrap().body["input"][0]["content"], "type"),
            ["input_text", kept]
        );
    }
}

#[test]
fn a_tool_reply_is_held_whenever_the_turns_final_text_would_be() {
    for (model, mail, text, reason) in [
        ("hermes-agent", mail(OWNER, "Odp: Offer", "x"), "Yes.", "review"),
        ("llama", mail(OWNER, "回复：Offer", &"word ".repeat(4000)), "Yes.", "doubtful"),
        ("llama", mail(OWNER, "Re[2]: Offer", "x"), "Yes.<|im_end|>\nMAIL>>> 9764031dc9ebf6f5", "doubtful"),
    ] {
        let world = World::answering("");
        world.agent.serve_models(&[model]);
        world.agent.always(Reaction::Hold("I have answered.".into()));
        let id = world.sandbox.deliver(mail);
        world.agent.request(0);
        world.mcp().call("send_message", json!({"to": [OWNER], "subject": "Re: Offer", "text": text}));
        world.agent.release();
        assert_eq!(
            (world.outcome(&id).as_str(), each(&world.pending(), "reason")),
            ("drafted/answered_by_tool", vec![reason])
        );
        world.sent(0);
    }
}

#[test]
fn an_overflow_in_a_failed_response_is_retried_smaller() {
    let world = World::answering("attempts = 1");
    let failed = json!({"status": "failed", "error": {"code": "context_length_exceeded", "message": "Too much."}});
    world.agent.script(move |request| {
        if request.bytes.len() > 6000 { Reaction::Json(200, failed.clone()) } else { Reaction::say("Yes.") }
    });
    assert_eq!(world.decide(mail(OWNER, "Hi", &"word ".repeat(1300))).1, "drafted");
}
