//! The agent's tools: reading, searching, threads, waiting, labels, files and drafts.

use std::time::Duration;

use restante::sandbox::Incoming;
use serde_json::{Value, json};

use crate::support::*;

fn subjects(mcp: &mut Mcp, tool: &str, arguments: Value) -> String {
    each(&mcp.call(tool, arguments)["messages"], "subject").join(" ")
}

fn with_file(subject: &str, name: &str, data: &str) -> Incoming {
    multipart(&[&format!("Subject: {subject}")], &[(name, "application/pdf", data)])
}

#[test]
fn the_agent_reads_what_a_person_would_see_in_tools_forwards_and_the_index() {
    let world = World::answering("");
    let html = "<style>.x{display:none}</style><p>Caf\u{e9} at <a href='https://example.org/map'>ten</a>.</p><p class=x>HIDDEN</p>\
                <div class=gmail_quote>On Monday, agent@sandbox.test wrote:<blockquote>LATEST<blockquote>STALE</blockquote></blockquote></div>";
    let headers =
        ["Subject: =?gb2312?B?xOO6ww==?=", "Content-Type: text/html; charset=utf-8", "In-Reply-To: <gone@test>"];
    let (id, _) = world.decide(raw_mail(OWNER, &headers, html));
    let mut mcp = world.mcp();
    let shown = mcp.call("get_message", json!({"message_id": id}));
    assert_eq!(
        (&shown["subject"], &shown["hidden_text_removed"], &shown["trimmed"]),
        (&json!("你好"), &json!(true), &json!(true))
    );
    for text in [shown["text"].as_str().unwrap(), world.agent.request(0).latest()] {
        assert!(text.contains("Café") && text.contains("https://example.org/map") && text.contains("LATEST"), "{text}");
        assert!(!text.contains("HIDDEN") && !text.contains("STALE"), "{text}");
    }
    assert_eq!(
        ["cafe", "hidden", "stale"].map(|query| subjects(&mut mcp, "search_messages", json!({"query": query}))),
        ["你好", "", ""]
    );
    assert!(
        mcp.call("get_message", json!({"message_id": id, "untrimmed": true}))["text"]
            .as_str()
            .unwrap()
            .contains("STALE")
    );
    assert!(shown["untrusted"].is_string() && shown["html"].is_null());
}

#[test]
fn a_long_text_is_cut_and_the_rest_is_reached_by_offset() {
    let world = World::running();
    let id = world.receive(mail(OWNER, "Long", &("é ".repeat(12_000) + "END")));
    let first = world.mcp().call("get_message", json!({"message_id": id, "max_chars": 20_000}));
    assert!(
        first["truncated"] == true
            && first["next_offset"] == 20_000
            && first["text"].as_str().unwrap().ends_with("offset 20000]")
    );
    let rest = world.mcp().call("get_message", json!({"message_id": id, "offset": 20_000}));
    assert_eq!(rest["text"], "é ".repeat(2000) + "END");
}

#[test]
#[ignore = "needs a folder of mail with an expected.json, named in TEST_MAIL_CASES"]
fn the_shared_cases_have_their_right_values() {
    let folder = std::path::PathBuf::from(std::env::var_os("TEST_MAIL_CASES").expect("set TEST_MAIL_CASES"));
    let expected = std::fs::read(folder.join("expected.json")).unwrap();
    for (name, case) in serde_json::from_slice::<Value>(&expected).unwrap().as_object().unwrap() {
        let raw = std::fs::read(folder.join(name)).unwrap();
        // Each case is read as the mailbox in its To. An mbox is a case for the importer.
        let Some(to) = restante::mail::parsed::read(&raw).to.into_iter().next().filter(|_| name.ends_with(".eml"))
        else {
            continue;
        };
        let mut world = World::with(restante::sandbox::Options { mailboxes: vec![to.address], ..Default::default() });
        world.start();
        if let Some(parent) = case["import_first"].as_str() {
            world.ok(&["import", folder.join(parent).to_str().unwrap()]);
        }
        let shown = world.json(&["show", &world.receive(Incoming::raw(raw))]);
        let has = |part: &Value| shown["text"].as_str().unwrap().contains(part.as_str().unwrap());
        assert!(
            case["text_contains"].as_array().unwrap().iter().all(has)
                && !case["text_lacks"].as_array().unwrap().iter().any(has),
            "{name}"
        );
        assert_eq!((&shown["subject"], &shown["automated"]), (&case["subject"], &case["automated"]), "{name}");
        assert_eq!(json!(each(&shown["attachments"], "filename")), case["attachments"], "{name}");
    }
}

#[test]
fn listing_has_every_filter_and_pages_without_gaps() {
    let world = World::running();
    let old = world.receive(Incoming { age: Duration::from_hours(2), ..mail("Ann@example.org", "Äpfel", "x") });
    let ids = ["b", "c", "d"].map(|subject| world.receive(mail(OWNER, subject, "x")));
    let mut mcp = world.mcp();
    mcp.call("get_message", json!({"message_id": ids[0]}));
    mcp.call("update_message_labels", json!({"message_id": ids[1], "add_labels": ["Work", "todo"]}));
    mcp.call("delete_message", json!({"message_id": ids[2], "confirm": true}));
    mcp.call("reply_to_message", json!({"message_id": old, "text": "x"}));
    world.until_idle();
    let conversation =
        mcp.call("list_messages", json!({"direction": "outbound"}))["messages"][0]["conversation_id"].clone();
    let hour_ago = jiff::Timestamp::now() - Duration::from_hours(1);

    for (arguments, expected) in [
        (json!({}), "c Äpfel"),
        (json!({"read_status": "read"}), "b"),
        (json!({"direction": "all", "sort": "asc"}), "Äpfel b c Re: Äpfel"),
        (json!({"direction": "outbound"}), "Re: Äpfel"),
        (json!({"from_": "ANN@"}), "Äpfel"),
        (json!({"subject_contains": "äPF"}), "Äpfel"),
        (json!({"subject_contains": "%"}), ""),
        (json!({"subject_contains": "*"}), ""),
        (json!({"filter": "subject=äpfel OR subject=pf"}), "Äpfel"),
        (json!({"filter": "subject:p*l from!=owner@example.com"}), "Äpfel"),
        (json!({"filter": "subject:l*p"}), ""),
        (json!({"since": hour_ago}), "c"),
        (json!({"until": hour_ago}), "Äpfel"),
        (json!({"labels": ["work", "todo"], "read_status": "all"}), "c"),
        (json!({"labels": ["work", "other"]}), ""),
        (json!({"deleted": true}), "d"),
        (json!({"filter": "NOT label:work"}), "Äpfel"),
        (json!({"conversation_id": conversation, "direction": "all"}), "Re: Äpfel Äpfel"),
        (json!({"conversation_id": "conv_unknown"}), ""),
    ] {
        assert_eq!(subjects(&mut mcp, "list_messages", arguments.clone()), expected, "{arguments}");
    }
    let first = mcp.call("list_messages", json!({"direction": "all", "limit": 3}));
    let second = mcp.call("list_messages", json!({"direction": "all", "limit": 3, "cursor": first["next_cursor"]}));
    assert_eq!((each(&second["messages"], "subject"), second.get("next_cursor")), (vec!["Äpfel"], None));
}

#[test]
fn search_takes_the_syntax_that_people_know() {
    let world = World::running();
    world.receive(Incoming {
        age: Duration::from_hours(72),
        ..mail("Zoë <zoe@example.org>", "kiln", "Firing the kiln: kiln, kiln.")
    });
    let filler = "Filler words. ".repeat(30);
    let b =
        world.receive(mail(OWNER, "b", &format!("{filler}The blue kiln in the Straße needs C++ and configuration.")));
    world.receive(mail(OWNER, "c", "東京で会議があります。내일 회의"));
    world.receive(with_file("d", "floor-plan.pdf", "x"));
    let mut mcp = world.mcp();
    mcp.call("update_message_labels", json!({"message_id": b, "add_labels": ["work"]}));
    mcp.call("mark_message", json!({"message_id": b, "read": true}));
    let yesterday = (jiff::Timestamp::now() - Duration::from_hours(24)).strftime("%F").to_string();

    for (query, expected) in [
        ("KILN", "b kiln"),
        ("\"blue kiln\"", "b"),
        ("config*", "b"),
        ("firing OR blue", "b kiln"),
        ("kiln -blue", "kiln"),
        ("-kiln", "d c"),
        ("firing OR label:work", "b kiln"),
        ("from:zoe", "kiln"),
        ("zoe@example.org", "kiln"),
        ("to:agent@sandbox.test subject:kiln", "kiln"),
        ("strasse C++", "b"),
        ("kiln is:unread", "kiln"),
        ("has:attachment", "d"),
        ("plan.pdf", "d"),
        ("京", "c"),
        ("会議 회의", "c"),
        ("京東", ""),
        (&format!("kiln before:{yesterday}"), "kiln"),
        (&format!("kiln after:{yesterday}"), "b"),
        ("\"blue", "b"),
        ("'); DROP TABLE message; -- NEAR(a b) {x}: ^", ""),
    ] {
        assert_eq!(subjects(&mut mcp, "search_messages", json!({"query": query})), expected, "{query}");
    }
    let ranked = mcp.call("search_messages", json!({"query": "kiln", "sort": "relevance", "limit": 1}));
    let next =
        mcp.call("search_messages", json!({"query": "kiln", "sort": "relevance", "cursor": ranked["next_cursor"]}));
    assert_eq!([each(&ranked["messages"], "subject"), each(&next["messages"], "subject")], [["kiln"], ["b"]]);
    assert!(next["messages"][0]["snippet"].as_str().unwrap().contains("blue kiln"));
    assert_eq!(mcp.refused("search_messages", json!({"query": "before:soon"}))["code"], "invalid_request");
}

#[test]
fn a_snippet_shows_a_match_deep_in_bulky_html() {
    let world = World::running();
    let html = format!("<p style='{}'>Filler, unkilned.</p>", "margin:0;".repeat(40)).repeat(50)
        + "<p>Caf&eacute; by the <b>kiln</b>.";
    world.receive(raw_mail(OWNER, &["Content-Type: text/html"], &html));
    for query in ["kiln", "cafe"] {
        let snippet = world.json(&["search", query])["messages"][0]["snippet"].take();
        assert!(snippet.as_str().unwrap().ends_with("Café by the kiln."), "{snippet}");
    }
}

#[test]
fn a_thread_keeps_its_first_message_and_joins_in_any_order() {
    let world = World::running();
    let last = world.receive(raw_mail(OWNER, &["In-Reply-To: <2@test>"], "three"));
    let old = |seconds, headers, text| {
        world.receive(Incoming { age: Duration::from_secs(seconds), ..raw_mail(OWNER, headers, text) })
    };
    let first = old(20, &["Message-ID: <1@test>"], "one");
    old(10, &["Message-ID: <2@test>", "References: <1@test>"], "two");
    let mut mcp = world.mcp();
    mcp.call("reply_to_message", json!({"message_id": last, "text": "four"}));
    world.receive(answer_to(&world.sent(1)[0], OWNER, "five"));
    world.receive(mail(OWNER, "Alone", "x"));
    world.until_idle();

    assert_eq!(
        each(&mcp.call("get_thread", json!({"message_id": first}))["messages"], "text"),
        ["one", "two", "three", "four", "five"]
    );
    let conversations = mcp.call("list_conversations", json!({}))["conversations"].take();
    assert_eq!((&conversations[0]["message_count"], &conversations[1]["message_count"]), (&json!(1), &json!(5)));
    let whole = mcp.call("get_conversation", json!({"conversation_id": conversations[1]["id"]}));
    assert_eq!((&whole["messages"][0]["id"], &whole["participants"]), (&json!(first), &json!([MAILBOX, OWNER])));
    let latest = mcp.call("get_thread", json!({"thread_id": whole["thread_id"], "limit": 3}));
    let earlier = mcp.call("get_thread", json!({"thread_id": whole["thread_id"], "cursor": latest["next_cursor"]}));
    assert_eq!(each(&earlier["messages"], "text"), ["one", "two"]);
}

#[test]
fn waiting_misses_nothing_and_never_returns_a_code_that_was_read() {
    let world = World::running();
    let mut mcp = world.mcp();
    mcp.call("get_message", json!({"message_id": world.receive(mail(OWNER, "code", "used"))}));
    world.receive(Incoming { age: Duration::from_hours(1), ..mail(OWNER, "code", "stale") });
    world.receive(mail(OWNER, "code", "just before"));
    let mut wait =
        |cursor: &Value| mcp.call("wait_for_message", json!({"query": "code", "timeout_seconds": 0, "cursor": cursor}));
    assert_eq!(wait(&Value::Null)["message"]["text"], "just before");
    let nothing = wait(&Value::Null);
    assert_eq!(nothing["status"], "timeout");

    for text in ["first", "second"] {
        world.receive(mail(OWNER, "other", "x"));
        world.receive(mail(OWNER, "code", text));
    }
    let first = wait(&nothing["cursor"]);
    assert_eq!([&first["message"]["text"], &wait(&first["cursor"])["message"]["text"]], ["first", "second"]);

    mcp.begin("tools/call", json!({"name": "wait_for_message", "arguments": {"query": "code"}}));
    world.sandbox.deliver(mail(OWNER, "code", "live"));
    assert_eq!(mcp.finish()["result"]["structuredContent"]["message"]["text"], "live");
    assert_eq!(world.run(&["wait", "nonesuch", "--timeout", "0"]).code, 6);
}

#[test]
fn waiting_for_an_answer_ends_with_it_or_with_a_bounce() {
    let world = World::running();
    let mut mcp = world.mcp();
    let ids = ["1", "2"].map(|n| {
        mcp.call("send_message", json!({"to": ["a@example.org"], "subject": n, "text": "?"}))["local_id"].take()
    });
    let sent = world.sent(2);
    world.receive(mail("a@example.org", "Unrelated", "x"));
    world.sandbox.deliver(answer_to(&sent[0], "a@example.org", "Yes."));
    assert_eq!(mcp.call("wait_for_message", json!({"in_reply_to": ids[0]}))["message"]["text"], "Yes.");
    world.sandbox.set_delivery_status(&sent[1].id, "bounced");
    let bounced = mcp.call("wait_for_message", json!({"in_reply_to": ids[1]}));
    assert_eq!([&bounced["status"], &bounced["message"]["delivery_status"]], ["send_failed", "bounced"]);
}

#[test]
fn changes_hold_at_once_and_reach_the_provider_after_a_restart() {
    let mut world = World::running();
    let ids = ["labelled", "trashed", "restored"].map(|subject| world.receive(mail(OWNER, subject, "x")));
    world.go_offline();
    let mut mcp = world.mcp();
    let labels = json!({"message_id": ids[0], "add_labels": ["a", "b"], "remove_labels": ["b"]});
    assert_eq!(mcp.call("update_message_labels", labels)["labels"], json!(["a"]));
    mcp.call("reply_to_message", json!({"message_id": ids[1], "text": "Done with this."}));
    assert_eq!(
        mcp.refused("delete_message", json!({"message_id": ids[1], "confirm": false}))["code"],
        "invalid_request"
    );
    ids[1..].iter().for_each(|id| drop(mcp.call("delete_message", json!({"message_id": id, "confirm": true}))));
    mcp.call("restore_message", json!({"message_id": ids[2]}));
    assert_eq!(subjects(&mut mcp, "list_messages", json!({})), "restored labelled");

    world.kill();
    world.go_online();
    world.start();
    world.until_idle();
    assert_eq!(
        (world.sandbox.labels(&ids[0]), ids.each_ref().map(|id| world.sandbox.is_trashed(id))),
        (vec!["a".into()], [false, true, false])
    );
    assert_eq!(subjects(&mut world.mcp(), "list_messages", json!({})), "restored labelled");
    world.sent(1);
}

#[test]
fn a_send_can_be_scheduled_offline_cancelled_and_repeated_safely() {
    let world = World::running();
    world.go_offline();
    let mut mcp = world.mcp();
    let later = json!({"to": [OWNER], "subject": "Later", "text": "x", "send_at": jiff::Timestamp::now() + Duration::from_hours(1), "idempotency_key": "k"});
    let queued = mcp.call("send_message", later.clone());
    assert!(queued["queued_reason"].as_str().unwrap().contains("cannot be reached"));
    assert_eq!(mcp.call("send_message", later)["local_id"], queued["local_id"]);
    let other = json!({"to": [OWNER], "subject": "Other", "text": "x", "idempotency_key": "k"});
    assert_eq!(mcp.refused("send_message", other)["code"], "idempotency_key_reuse");
    let unwanted = mcp.call("send_message", json!({"to": [OWNER], "subject": "Unwanted", "text": "x"}));
    mcp.call("delete_message", json!({"message_id": unwanted["message_id"], "confirm": true}));

    world.go_online();
    world.until_idle();
    let shown = mcp.call("get_message", json!({"message_id": queued["message_id"]}));
    assert!(shown["id"].as_str().unwrap().starts_with("msg_") && shown["scheduled_at"].is_string(), "{shown}");
    assert_eq!((world.sandbox.requests().sends, world.sandbox.sent().len()), (1, 0));
}

#[test]
fn replies_and_forwards_reach_the_right_people() {
    let world = World::running();
    let headers = ["Cc: c@example.org, agent@sandbox.test", "Reply-To: r@example.org"];
    let (id, with_file) =
        (world.receive(raw_mail(OWNER, &headers, "Original.")), world.receive(with_file("Plan", "plan.pdf", "x")));
    let mut mcp = world.mcp();
    mcp.call("reply_to_message", json!({"message_id": id, "text": "Yes.", "reply_all": true, "quote_history": true}));
    mcp.call("forward_message", json!({"message_id": with_file, "to": ["f@example.org"]}));
    let sent = world.sent(2);
    assert!(sent[0].to == ["r@example.org"] && sent[0].cc == ["c@example.org"] && sent[0].text.contains("> Original."));
    assert!(sent[1].subject == "Fwd: Plan" && String::from_utf8_lossy(&sent[1].raw).contains("plan.pdf"));
}

#[test]
fn attachments_come_by_a_path_of_ours_and_go_by_path_only_from_named_folders() {
    let world = World::running_with("[sends]\nattach_from = ['~/outgoing']");
    let mut mcp = world.mcp();
    let (small, large) = (
        world.receive(with_file("s", "../../evil.pdf", "tiny")),
        world.receive(with_file("l", "l.pdf", &"x".repeat(300_000))),
    );
    let saved = mcp.call("get_attachment", json!({"message_id": small, "attachment_index": 0}));
    let path = std::path::Path::new(saved["path"].as_str().unwrap());
    assert!(
        saved["filename"] == "../../evil.pdf"
            && path.starts_with(world.path("restante/attachments"))
            && path.ends_with("0.pdf")
    );
    assert_eq!(
        mcp.call("get_attachment", json!({"message_id": small, "attachment_index": 0, "inline": true}))["data"],
        "dGlueQ=="
    );
    assert_eq!(
        mcp.refused("get_attachment", json!({"message_id": large, "attachment_index": 0, "inline": true}))["code"],
        "attachment_too_large"
    );
    assert_eq!(mcp.refused("get_attachment", json!({"message_id": small, "attachment_index": 1}))["code"], "not_found");

    let (allowed, secret) = (world.write("outgoing/report.txt", "fine"), world.write("secret.txt", "no"));
    std::os::unix::fs::symlink(&secret, world.path("outgoing/link.txt")).unwrap();
    let attach = |path: &str| json!({"to": [OWNER], "subject": "s", "text": "t", "attachments": [{"path": path}]});
    for path in [secret.clone(), allowed.replace("report", "link"), allowed.replace("report", "../secret")] {
        assert_eq!(mcp.refused("send_message", attach(&path))["code"], "forbidden");
    }
    mcp.call("send_message", attach(&allowed));
    world.ok(&["reply", &small, "--text", "The owner may attach anything.", "--attach", &secret]);
    let raws: Vec<_> = world.sent(2).iter().map(|sent| String::from_utf8_lossy(&sent.raw).into_owned()).collect();
    assert!(raws[0].contains("report.txt") && raws[1].contains("secret.txt"));
}

#[test]
fn rules_file_mail_buckets_skip_the_inbox_and_replies_inherit() {
    let world = World::running();
    world.receive(mail("shop@example.org", "Earlier", "x"));
    world.receive(mail(OWNER, "Plain", "x"));
    let mut mcp = world.bridge(&["--toolsets", "labels"]);
    let rule = mcp.call(
        "create_label_rule",
        json!({"label": "shop", "from": "SHOP@", "skip_inbox": true, "apply_to_existing": true}),
    );
    assert_eq!(rule["applied_to"], 1);
    world.receive(raw_mail("shop@example.org", &["Subject: Later", "Message-ID: <later@test>"], "x"));
    world.receive(raw_mail(OWNER, &["Subject: Answer", "In-Reply-To: <later@test>"], "x"));
    world.reconnect();
    world.until_idle();
    assert_eq!(subjects(&mut mcp, "list_messages", json!({})), "Plain");
    assert_eq!(subjects(&mut mcp, "list_messages", json!({"labels": ["shop"]})), "Answer Later Earlier");
    assert_eq!(
        mcp.call("list_labels", json!({}))["labels"],
        json!([{"name": "shop", "skip_inbox": true, "messages": 3}])
    );

    mcp.call("delete_label_rule", json!({"rule_id": rule["rule_id"]}));
    world.receive(mail("shop@example.org", "Unfiled", "x"));
    assert_eq!(subjects(&mut mcp, "list_messages", json!({})), "Unfiled Plain");
    mcp.call("delete_label", json!({"name": "shop"}));
    assert_eq!(mcp.call("list_messages", json!({}))["messages"].as_array().unwrap().len(), 5);
}

#[test]
fn drafts_are_kept_changed_and_sent_once() {
    let world = World::running();
    let id = world.receive(mail(OWNER, "Question", "x"));
    let mut mcp = world.bridge(&["--toolsets", "drafts"]);
    let reply =
        mcp.call("create_draft", json!({"in_reply_to": id, "text": "Maybe.", "html": "<p>Maybe."}))["draft_id"].take();
    let empty = mcp.call("create_draft", json!({"subject": "Unfinished"}))["draft_id"].take();
    assert_eq!(mcp.call("update_draft", json!({"draft_id": reply, "text": "Maybe."}))["html"], "<p>Maybe.");
    assert!(mcp.call("update_draft", json!({"draft_id": reply, "text": "Yes."}))["html"].is_null());
    assert_eq!(each(&mcp.call("list_drafts", json!({}))["drafts"], "subject"), ["Re: Question", "Unfinished"]);
    assert_eq!(mcp.refused("send_draft", json!({"draft_id": empty}))["code"], "invalid_request");
    assert_eq!(mcp.call("get_draft", json!({"draft_id": empty}))["subject"], "Unfinished");
    mcp.call("delete_draft", json!({"draft_id": empty}));

    let sent = [0, 1].map(|_| mcp.call("send_draft", json!({"draft_id": reply}))["local_id"].take());
    assert_eq!((&sent[0], world.sent(1)[0].text.as_str()), (&sent[1], "Yes."));
    assert_eq!(mcp.call("list_drafts", json!({}))["drafts"], json!([]));
}
