//! When a person wrote and no answer reached them, the owner sees that, with its cause, until they deal with it.

use serde_json::json;

use crate::support::*;

const FORM: [&str; 2] = ["Auto-Submitted: auto-generated", "Reply-To: visitor@example.net"];

#[test]
fn a_reply_that_bounces_or_fails_later_is_shown_and_can_be_sent_again() {
    for status in ["bounced", "failed"] {
        let world = World::answering("allow = '@example.org'");
        let (id, _) = world.decide(mail(CUSTOMER, "Price?", "x"));
        assert!(world.unanswered().is_empty());
        world.sandbox.set_delivery_status(&world.sent(1)[0].id, status);
        world.reconnect();
        let item = world.until_pending(&["failed_send"])[0].take();
        assert_eq!((&item["reason"], &item["in_reply_to"]), (&json!(status), &json!(id)));
        assert_eq!(
            (world.outcome(&id).as_str(), &world.why(&id)["sends"][0]["state"]),
            ("unanswered", &json!("failed"))
        );
        assert_eq!(world.unanswered(), [id.as_str()]);

        world.ok(&["approve", "--all"]);
        world.sent(1);
        world.ok(&["approve", item["id"].as_str().unwrap()]);
        assert_eq!(world.sent(2)[1].text, "Noted.");
        assert_eq!((world.outcome(&id).as_str(), world.unanswered().len()), ("answered", 0));
    }
}

#[test]
fn a_bounced_send_keeps_its_files_and_a_held_one_can_be_opened() {
    let world = World::answering("[sends]\nreview = 'always'");
    let file = json!({"filename": "q.csv", "content_type": "text/csv", "data": "YSxiCg=="});
    let send = json!({"to": [CUSTOMER], "bcc": [OWNER], "subject": "Figures", "text": "x", "attachments": [file]});
    let id = world.mcp().call("send_message", send)["local_id"].take();
    assert_eq!(world.pending()[0]["bcc"], json!([OWNER]));
    let opened = world.owner().call("get_attachment", json!({"message_id": id, "attachment_index": 0, "inline": true}));
    assert_eq!((&opened["filename"], &opened["data"]), (&file["filename"], &file["data"]));

    world.ok(&["approve", "--all"]);
    let sent = world.sent(1).remove(0);
    world.reconnect();
    world.until_mirrored(&sent.id);
    world.sandbox.set_delivery_status(&sent.id, "bounced");
    world.reconnect();
    world.until_pending(&["failed_send"]);
    world.ok(&["approve", id.as_str().unwrap()]);
    assert_eq!(restante::mail::parsed::contents(&world.sent(2)[1].raw)[0].1, b"a,b\n");
}

#[test]
fn an_expired_draft_leaves_its_mail_unanswered_until_it_is_dismissed() {
    let world = World::reviewing("[sends]\nexpire_after = '1s'");
    let id = world.receive(mail(CUSTOMER, "Price?", "x"));
    assert_eq!(world.until_pending(&["unanswered"])[0]["reason"], "draft_expired");
    assert_eq!(world.outcome(&id), "unanswered/draft_expired");
    assert!(!world.ok(&["why", &id]).replace("unanswered", "").contains("answered"));
    world.ok(&["approve", "--all"]);
    assert_eq!((world.unanswered(), world.agent.count()), (vec![id.clone()], 1));

    world.ok(&["reject", &id]);
    assert_eq!(
        (world.outcome(&id).as_str(), world.pending(), world.unanswered().len()),
        ("declined/dismissed", json!([]), 0)
    );
    world.sent(0);
}

#[test]
fn silence_is_shown_on_a_review_route_and_the_owners_reply_settles_it() {
    let world = World::reviewing("");
    world.agent.always(Reaction::say("RESTANTE_SILENT"));
    let (id, outcome) = world.decide(in_thread(CUSTOMER, &[], "Hello?"));
    let (later, _) = world.decide(in_thread(CUSTOMER, &[], "Anyone?"));
    assert_eq!(outcome, "unanswered/silent");
    world.until_pending(&["unanswered", "unanswered"]);
    world.ok(&["reply", &later, "--text", "Here."]);
    world.sent(1);
    assert_eq!(
        (world.outcome(&id).as_str(), world.pending(), world.unanswered().len()),
        ("answered/already_answered", json!([]), 0)
    );
}

#[test]
fn mail_from_a_form_or_a_group_is_shown_with_its_header_and_other_automated_mail_is_not() {
    let world = World::answering("allow = '*'");
    for headers in
        [&["Auto-Submitted: auto-replied"][..], &["List-Unsubscribe: <https://example.org/u>", "Precedence: bulk"]]
    {
        assert_eq!(world.decide(raw_mail("news@example.org", headers, "x")).1, "delivered/automated");
    }
    let group = ["To: help@shop.test", "Precedence: list", "Mailing-List: list help@shop.test", "X-Google-Group-Id: 1"];
    let ids = [raw_mail("form@example.org", &FORM, "Help?"), raw_mail(CUSTOMER, &group, "Help?")]
        .map(|mail| world.decide(mail).0);
    let items = world.until_pending(&["unanswered", "unanswered"]);
    let details = each(&items, "detail");
    assert!(details[0].contains("auto-submitted header") && details[0].contains("add form@example.org"), "{details:?}");
    assert!(details[1].contains("precedence header") && details[1].contains("add help@shop.test"), "{details:?}");
    assert_eq!(items[0]["answer_goes_to"], json!(["visitor@example.net"]));
    assert_eq!(world.unanswered(), [ids[1].as_str(), &ids[0]]);
    assert_eq!(world.run(&["approve", &ids[0]]).code, 2);

    let allowed = "allow = '*'\nanswer_automated = ['form@example.org', 'help@shop.test']";
    world.configure(
        &(world.route("agent", "/v1/responses", allowed) + &world.route("marker", "/hook", "subject = 'none'")),
    );
    until("the new config", || world.status()["routes"][1].is_object());
    for (count, id) in (1..).zip(&ids) {
        world.ok(&["replay", id]);
        world.sent(count);
    }
    assert_eq!(
        world.sent(2).iter().map(|sent| sent.to[0].as_str()).collect::<Vec<_>>(),
        ["visitor@example.net", CUSTOMER]
    );
    assert_eq!(world.pending(), json!([]));
}

#[test]
fn mail_through_a_named_group_needs_no_star() {
    let world = World::answering("allow = '@example.org'\nanswer_automated = 'help@shop.test'");
    let through = |group: &str| {
        raw_mail(CUSTOMER, &[&format!("To: {group}"), "Precedence: list", "X-Google-Group-Id: 1"], "Help?")
    };
    assert_eq!(
        ["help@shop.test", "other@shop.test"].map(|group| world.decide(through(group)).1),
        ["answered", "held/unverified"]
    );
}

#[test]
fn a_hand_over_keeps_its_draft_and_is_shown_until_the_thread_is_given_back() {
    let world = World::answering("allow = '@example.org'\n[sends]\nexpire_after = '1ms'\non_expiry = 'approve'");
    world.agent.always(Reaction::say("A colleague will call you.\n\nRESTANTE_HANDOFF"));
    let (id, outcome) = world.decide(in_thread(CUSTOMER, &[], "Refund!"));
    assert_eq!(outcome, "held/handed_over");
    let draft = world.until_pending(&["answer", "held_mail"])[0].take();
    assert_eq!((&draft["text"], &draft["reason"]), (&json!("A colleague will call you."), &json!("handed_over")));
    world.ok(&["approve", "--all"]);
    world.sent(0);

    world.ok(&["approve", draft["id"].as_str().unwrap()]);
    world.sent(1);
    assert_eq!(world.until_pending(&["held_thread"])[0]["id"], id.as_str());
    world.ok(&["approve", "--all"]);
    world.until_pending(&["held_thread"]);
    world.ok(&["approve", &id]);
    world.agent.always(Reaction::say("Done."));
    assert_eq!((world.decide(in_thread(CUSTOMER, &[], "And?")).1.as_str(), world.pending()), ("answered", json!([])));
}

#[test]
fn giving_a_thread_back_or_dismissing_it_withdraws_the_hand_overs_draft() {
    for (command, sent) in [(&["resume", "--thread"][..], 1), (&["reject"], 0)] {
        let world = World::answering("allow = '@example.org'");
        world.agent.always(Reaction::say("One moment.\nRESTANTE_HANDOFF"));
        let (id, _) = world.decide(in_thread(CUSTOMER, &[], "Refund!"));
        world.agent.always(Reaction::say("Refunded."));
        world.ok(&[command, &[&id]].concat());
        assert!(world.sent(sent).iter().all(|sent| sent.text == "Refunded."));
        assert_eq!(world.pending(), json!([]));
    }
}

#[test]
fn only_the_owner_is_told_in_the_thread_that_their_mail_failed_and_only_once() {
    let world = World::answering("allow = '@example.org'");
    world.agent.always(Reaction::Status(400));
    assert_eq!(world.decide(mail(CUSTOMER, "Theirs", "x")).1, "parked/endpoint_refused");
    let (id, _) = world.decide(in_thread(OWNER, &["Cc: ann@example.org"], "Mine"));
    let told = world.sent(1).remove(0);
    assert!(
        told.to == [OWNER]
            && told.cc.is_empty()
            && told.parent.as_ref() == Some(&id)
            && told.text.contains("got no answer")
    );
    world.ok(&["replay", &id]);
    world.agent.request(2);
    assert_eq!((world.outcome(&id).as_str(), world.unanswered().len()), ("parked/endpoint_refused", 2));

    world.agent.always(Reaction::say("Now it works."));
    world.ok(&["replay", &id]);
    assert_eq!(world.sent(2)[1].text, "Now it works.");
    world.decide(in_thread(OWNER, &[], "Thanks"));
    assert!(!world.agent.request(4).body.to_string().contains("got no answer"));
}

#[test]
fn always_allowing_releases_a_senders_other_mail_and_forgetting_holds_their_old_thread() {
    let world = World::answering("");
    let ids = [in_thread(STRANGER, &[], "One"), mail(STRANGER, "Two", "x"), mail("other@example.net", "Three", "x")]
        .map(|it| world.decide(it).0);
    world.ok(&["approve", &ids[0], "--always"]);
    world.sent(2);
    assert_eq!(each(&world.pending(), "id"), [&ids[2]]);
    world.ok(&["reject", "--forget", STRANGER]);
    assert_eq!(world.decide(in_thread(STRANGER, &[], "Again")).1, "held/not_allowed");
}

#[test]
fn pending_has_pages_and_held_mail_does_not_hide_the_rest() {
    let world = World::reviewing("");
    let held = ["1", "2", "3"].map(|subject| world.decide(mail(STRANGER, subject, "x")).0);
    world.agent.always(Reaction::say("RESTANTE_SILENT"));
    let (silent, _) = world.decide(mail(CUSTOMER, "Hello?", "x"));
    let page = |arguments| world.owner().call("list_pending", arguments);
    let first = page(json!({"limit": 2, "newest_first": true}));
    assert_eq!(each(&first["pending"], "id"), [&silent, &held[2], &held[1]]);
    let second = page(json!({"limit": 2, "newest_first": true, "offset": first["next_offset"]}));
    assert_eq!(
        (each(&second["pending"], "id"), &second["total"], &second["next_offset"]),
        (vec![held[0].as_str()], &json!(4), &json!(null))
    );
    assert_eq!(each(&page(json!({"id": held[1]}))["pending"], "id"), [&held[1]]);
}

#[test]
fn bulk_approval_leaves_all_mail_of_a_handed_over_thread_held() {
    let world = World::answering("allow = '@example.org'");
    world.agent.always(Reaction::say("RESTANTE_HANDOFF"));
    world.decide(in_thread(CUSTOMER, &[], "Refund!"));
    let (id, outcome) = world.decide(in_thread(STRANGER, &[], "Me too."));
    assert_eq!(outcome, "held/not_allowed");
    world.agent.always(Reaction::say("Refunded."));
    world.ok(&["approve", "--all"]);
    assert_eq!((world.outcome(&id).as_str(), world.agent.count()), ("held/not_allowed", 1));
}

#[test]
fn a_tool_reply_to_handed_over_mail_waits_for_review() {
    let world = World::answering("allow = '@example.org'");
    world.agent.always(Reaction::say("RESTANTE_HANDOFF"));
    let (id, _) = world.decide(in_thread(CUSTOMER, &[], "Refund!"));
    let reply = world.mcp().call("reply_to_message", json!({"message_id": id, "text": "Refunded."}));
    assert_eq!(reply["status"], "pending_review");
    assert_eq!(each(&world.pending(), "kind"), ["held_send", "held_mail"]);
    world.ok(&["approve", reply["local_id"].as_str().unwrap()]);
    assert_eq!(world.sent(1)[0].text, "Refunded.");
}

#[test]
fn a_tool_reply_beside_a_hand_overs_draft_goes_out_only_by_its_id() {
    for reply_mode in ["auto", "review"] {
        let world = World::answering(&format!("allow = '@example.org'\nreply = '{reply_mode}'"));
        world.agent.always(Reaction::say("I will ask.\nRESTANTE_HANDOFF"));
        let (id, _) = world.decide(in_thread(CUSTOMER, &[], "Refund!"));
        let reply =
            world.mcp().call("reply_to_message", json!({"message_id": id, "text": "Refunded.", "follow_up": true}));
        assert_eq!(reply["status"], "pending_review", "{reply_mode}");
        world.ok(&["approve", "--all"]);
        assert_eq!(each(&world.pending(), "kind"), ["answer", "held_send", "held_mail"], "{reply_mode}");
        world.ok(&["approve", reply["local_id"].as_str().unwrap()]);
        assert_eq!(world.sent(1)[0].text, "Refunded.");
        assert_eq!(each(&world.pending(), "kind"), ["held_thread"], "{reply_mode}");
    }
}

#[test]
fn a_garbled_token_for_silence_is_not_mailed() {
    let world = World::answering("allow = '@example.org'");
    world.agent.always(Reaction::say("Restante Silencio"));
    assert_eq!(world.decide(mail(CUSTOMER, "Open today?", "x")).1, "drafted");
    assert_eq!(world.pending()[0]["reason"], "doubtful");
}
