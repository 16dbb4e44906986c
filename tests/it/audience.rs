//! Whose mail reaches the agent, and what never gets an answer.

use restante::sandbox::{Dmarc, Incoming};
use serde_json::json;

use crate::support::*;

const FRIEND: &str = "friend@example.org";

fn unsigned(from: &str, dmarc: Dmarc, dkim: Option<&str>) -> Incoming {
    Incoming { dmarc, dkim_domain: dkim.map(str::to_owned), ..mail(from, "Hi", "x") }
}

#[test]
fn only_proven_and_allowed_senders_are_answered() {
    let world = World::answering("allow = ['Friend@Example.ORG', '@relay.sandbox.test']");
    let cases = [
        ("the owner", mail("Owner <OWNER@example.com>", "Hi", "x"), "answered"),
        ("an allowed sender", mail(FRIEND, "Hi", "x"), "answered"),
        ("DKIM where there is no DMARC", unsigned(FRIEND, Dmarc::None, Some("example.org")), "answered"),
        ("a stranger", mail(STRANGER, "Hi", "x"), "held/not_allowed"),
        ("the owner's name", raw_mail("\"owner@example.com\" <stranger@example.net>", &[], "x"), "held/not_allowed"),
        ("a forged owner", unsigned(OWNER, Dmarc::Fail, None), "held/unverified"),
        ("DKIM against a DMARC failure", unsigned(OWNER, Dmarc::Fail, Some("example.com")), "held/unverified"),
        ("DKIM of another domain", unsigned(FRIEND, Dmarc::None, Some("mail.example.org")), "held/unverified"),
        (
            "a verdict in the message",
            Incoming { dmarc: Dmarc::Fail, ..raw_mail(OWNER, &["Authentication-Results: x; dmarc=pass"], "x") },
            "held/unverified",
        ),
        ("two senders", raw_mail("owner@example.com, stranger@example.net", &[], "x"), "held/unverified"),
        ("resent mail", raw_mail(OWNER, &["To: someone@example.net"], "x"), "held/unverified"),
        ("the shared relay", raw_mail("\"Bot via e2a\" <agent@relay.sandbox.test>", &[], "x"), "held/unverified"),
        (
            "a foreign Reply-To",
            raw_mail(OWNER, &["Reply-To: friend@example.org, x@example.net"], "x"),
            "held/reply_to_not_allowed",
        ),
    ];
    for (name, mail, expected) in cases {
        assert_eq!(world.decide(mail).1, expected, "{name}");
    }
    world.sent(3);
    assert_eq!(world.agent.count(), 3);
    let listed = world.mcp().call("list_messages", json!({"sort": "asc", "limit": 6}));
    assert_eq!(
        each(&listed["messages"], "trust"),
        ["owner", "verified", "verified", "verified", "verified", "unverified"]
    );
}

#[test]
fn a_star_allows_anyone_and_a_webhook_can_be_narrowed() {
    let mut world = World::new();
    let routes = world.route("agent", "/v1/responses", "allow = '*'") + &world.route("hook", "/hook", "allow = []");
    world.configure(&routes);
    world.start();
    assert_eq!(world.decide(unsigned(STRANGER, Dmarc::None, None)).1, "held/unverified answered");
    assert!(world.agent.request(0).latest().contains("NOT verified"));
}

#[test]
fn automated_mail_is_shown_and_never_answered_unless_the_route_names_its_sender() {
    let world = World::answering("allow = '@example.org'\nanswer_automated = 'form@example.org'");
    let (away, outcome) = world.decide(raw_mail(OWNER, &["Auto-Submitted: auto-replied"], "Away."));
    assert_eq!(outcome, "delivered/automated");
    assert!(world.agent.request(0).latest().contains("automated"));
    assert_eq!(world.json(&["show", &away])["automated"], true);
    assert_eq!(world.decide(raw_mail("form@example.org", &["Auto-Submitted: auto-generated"], "Help?")).1, "answered");
    assert_eq!(world.sent(1)[0].to, ["form@example.org"]);
}

#[test]
fn our_own_mail_and_duplicates_get_no_turn() {
    let world = World::answering("allow = '*'");
    world.ok(&["send", "--to", MAILBOX, "--subject", "Note", "--text", "To self."]);
    let own = world.json(&["wait", "--timeout", "30"]);
    assert_eq!(own["message"]["trust"], "own");
    assert_eq!(world.outcome(own["message"]["id"].as_str().unwrap()), "declined/own_mail");

    let copy = |dmarc, body| Incoming { dmarc, ..raw_mail(OWNER, &["Message-ID: <same@test>"], body) };
    let outcomes = [(Dmarc::None, "a"), (Dmarc::Pass, "a"), (Dmarc::Pass, "a"), (Dmarc::Pass, "b")];
    let outcomes = outcomes.map(|(dmarc, body)| world.decide(copy(dmarc, body)).1);
    assert_eq!(outcomes, ["answered", "answered", "declined/duplicate", "answered"]);
}

#[test]
fn people_whom_the_owner_wrote_to_are_allowed_in_that_thread_only() {
    let world = World::answering("");
    world.ok(&["send", "--to", FRIEND, "--subject", "By the owner", "--text", "x"]);
    world.mcp().call("send_message", json!({"to": [STRANGER], "subject": "By the agent", "text": "x"}));
    let sent = world.sent(2);
    assert_eq!(world.decide(answer_to(&sent[0], FRIEND, "Thanks.")).1, "answered");
    assert_eq!(world.decide(answer_to(&sent[0], STRANGER, "Me too.")).1, "held/not_allowed");
    assert_eq!(world.decide(answer_to(&sent[1], STRANGER, "Thanks.")).1, "held/not_allowed");
    assert_eq!(world.decide(mail(FRIEND, "Something else", "x")).1, "held/not_allowed");

    world.decide(raw_mail(OWNER, &["Cc: colleague@example.org", "Message-ID: <cc@test>"], "Sort it out."));
    assert_eq!(world.decide(raw_mail("colleague@example.org", &["In-Reply-To: <cc@test>"], "Tuesday?")).1, "answered");
}

#[test]
fn history_holds_only_what_was_admitted_and_what_the_sender_was_party_to() {
    let world = World::answering("allow = 'friend@example.org'");
    let in_thread = |from, text| world.decide(raw_mail(from, &["References: <root@test>"], text));
    world.agent.always(Reaction::say("PRIVATE-ANSWER"));
    in_thread(OWNER, "PRIVATE-QUESTION");
    in_thread(STRANGER, "INJECTED");
    world.agent.always(Reaction::say("FRIENDLY-ANSWER"));
    in_thread(FRIEND, "What did they say?");
    assert_eq!(world.agent.request(1).body["input"].as_array().unwrap().len(), 1);

    in_thread(OWNER, "And then?");
    let input = &world.agent.request(2).body["input"];
    assert_eq!(each(input, "role"), ["user", "assistant", "user"]);
    assert!(
        input[0]["content"].as_str().unwrap().contains("PRIVATE-QUESTION") && input[1]["content"] == "PRIVATE-ANSWER"
    );
    assert!(!input.to_string().contains("INJECTED") && !input.to_string().contains("FRIENDLY"));
}

#[test]
fn a_mail_loop_is_stopped_after_ten_replies_until_a_person_resumes() {
    let mut world = World::answering("");
    let (mut id, mut outcome) = world.decide(mail(OWNER, "Ping", "x"));
    for round in 1..=10 {
        assert_eq!(outcome, "answered");
        if round == 5 {
            world.sent(round);
            world.kill();
            world.start();
        }
        (id, outcome) = world.decide(answer_to(&world.sent(round)[round - 1], OWNER, "Pong."));
    }
    assert_eq!((outcome.as_str(), world.agent.count()), ("held/thread_cap", 10));
    assert!(world.ok(&["why", &id]).contains("resume --thread"));
    world.ok(&["resume", "--thread", &id]);
    world.sent(11);
}

#[test]
fn sender_and_mailbox_caps_hold_mail_before_a_turn_and_lift_by_themselves() {
    let caps =
        |sender| format!("allow = '*'\nconcurrency = 8\n[caps]\nsender_per_hour = {sender}\nmailbox_per_day = 5");
    let world = World::answering(&caps(3));
    let outcomes = |from| {
        let ids: Vec<_> = (0..4).map(|_| world.sandbox.deliver(mail(from, "Hi", "x"))).collect();
        let mut outcomes: Vec<_> = ids.iter().map(|id| world.outcome(id)).collect();
        outcomes.sort();
        outcomes
    };
    assert_eq!(outcomes(OWNER), ["answered", "answered", "answered", "held/sender_cap"]);
    world.configure_agent(&caps(4));
    world.sent(4);
    assert_eq!(outcomes(FRIEND), ["answered", "held/mailbox_cap", "held/mailbox_cap", "held/mailbox_cap"]);
    assert_eq!(world.agent.count(), 5);
}

#[test]
fn a_tool_reply_during_the_turn_takes_the_automatic_replys_place_key_and_count() {
    let world = World::answering("[caps]\nsender_per_hour = 1");
    world.agent.always(Reaction::Hold("I have replied.".into()));
    let id = world.sandbox.deliver(mail(OWNER, "Hi", "x"));
    world.agent.request(0);
    let reply = json!({"message_id": id, "text": "By tool.", "idempotency_key": "mine"});
    let (first, again) =
        (world.mcp().call("reply_to_message", reply.clone()), world.mcp().call("reply_to_message", reply));
    assert_eq!(first["local_id"], again["local_id"]);
    world.agent.release();
    until("the turn to end", || world.why(&id).to_string().contains("not mailed: I have replied."));

    assert_eq!(world.outcome(&id), "answered/answered_by_tool");
    assert_eq!(world.decide(mail(OWNER, "Again", "x")).1, "held/sender_cap");
    let sent = world.sent(1);
    assert!(sent[0].text == "By tool." && sent[0].idempotency_key.as_ref().unwrap().starts_with("restante-reply-"));
}

#[test]
fn a_second_device_does_not_answer_again() {
    let mut world = World::new();
    let second = world.second_device();
    for home in [&world.home, &second] {
        home.configure(&world.route("agent", "/v1/responses", ""));
    }
    let daemon = second.daemon(&[]);
    until("the second device's first listing", || {
        second.status()["mailboxes"][0]["backfilling"] == false && second.status()["mailboxes"][0]["link"] == "live"
    });
    drop(daemon);

    world.start();
    let fresh = world.decide(mail(OWNER, "Fresh", "x")).0;
    world.sent(1);
    let reply = world.sandbox.sent()[0].id.clone();
    // Once the reply is purged at the provider, only the idempotency key can stop a second one.
    world.sandbox.trash(&reply);
    world.sandbox.purge(&reply);
    world.stop();
    world.agent.always(Reaction::say("Other words."));
    let _daemon = second.daemon(&[]);
    second.until_mirrored(&fresh);
    until("the key to be found taken", || second.why(&fresh)["sends"][0]["code"] == "answered_elsewhere");
    assert_eq!(second.status()["pending"], 0);
}

#[test]
fn old_mail_that_has_a_reply_in_the_sent_list_is_not_forwarded() {
    let mut world = World::running();
    let old = Incoming { age: std::time::Duration::from_hours(48), ..mail(OWNER, "Old", "x") };
    let id = world.receive(old);
    world.ok(&["reply", &id, "--text", "From elsewhere."]);
    world.stop();
    world.sandbox.expire_idempotency_keys();
    std::fs::remove_file(world.path("restante/mail.db")).unwrap();

    world.configure_agent("");
    world.start();
    world.until_mirrored(&id);
    world.run(&["replay", &id]);
    assert_eq!((world.outcome(&id).as_str(), world.agent.count()), ("answered/already_answered", 0));
}
