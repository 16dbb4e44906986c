//! A person in control: pending, approve, reject, replay, pause, and the outbox's rules.

use restante::sandbox::{Dmarc, Faults, Incoming};
use serde_json::{Value, json};

use crate::support::*;

fn send(world: &World, to: &str) -> Value {
    world.mcp().call("send_message", json!({"to": [to], "subject": "Hi", "text": "By the agent."}))
}

fn pending(world: &World) -> Vec<String> {
    each(&world.json(&["pending"])["pending"], "kind").into_iter().map(str::to_owned).collect()
}

#[test]
fn held_mail_is_approved_once_for_good_or_rejected() {
    let world = World::answering("");
    let held = |mail| {
        let (id, outcome) = world.decide(mail);
        assert!(outcome.starts_with("held"), "{outcome}");
        id
    };
    world.ok(&["approve", &held(mail(STRANGER, "Once", "x"))]);
    assert_eq!(world.decide(answer_to(&world.sent(1)[0], STRANGER, "Thanks.")).1, "answered");

    assert!(world.ok(&["approve", "--always", &held(mail(STRANGER, "Always", "x"))]).contains("allowed from now on"));
    assert_eq!(world.decide(mail(STRANGER, "Next", "x")).1, "answered");
    world.ok(&["reject", "--forget", STRANGER]);

    let unverifiable = held(Incoming { dmarc: Dmarc::None, ..mail("a@example.org", "Hi", "x") });
    assert!(world.ok(&["approve", "--always", &unverifiable]).contains("cannot be verified"));
    world.sent(5);

    let ids = [held(mail(STRANGER, "1", "x")), held(mail(STRANGER, "2", "x")), held(mail("b@example.org", "3", "x"))];
    assert_eq!(world.run(&["approve", &ids[0], "msg_unknown"]).code, 5);
    world.ok(&["reject", "--from", "@example.net"]);
    world.ok(&["approve", "--all"]);
    assert_eq!(ids.map(|id| world.outcome(&id)), ["declined/rejected", "declined/rejected", "answered"]);
    assert!(pending(&world).is_empty());
}

#[test]
fn answers_under_review_are_edited_approved_or_rejected() {
    let mut world = World::answering("reply = 'review'");
    let ids = ["a", "b", "c"].map(|subject| world.decide(mail(OWNER, subject, "x")).0);
    assert_eq!(pending(&world), ["answer"; 3]);
    world.ok(&["reject", &ids[0]]);
    world.ok(&["approve", &ids[1], "--edit", "My *own* words."]);
    assert!(world.sent(1)[0].html.as_ref().unwrap().contains("<em>own</em>"));

    world.program("editor", r#"echo ' Also this.' >> "$1""#);
    world.home.env.insert("EDITOR".into(), "editor".into());
    world.ok(&["approve", "--edit", &ids[2]]);
    assert_eq!(world.sent(2)[1].text, "Noted. Also this.");

    world.ok(&["replay", &ids[0]]);
    world.until_pending(&["answer"]);
}

#[test]
fn an_agents_sends_can_be_reviewed_and_expire() {
    let world = World::running_with("[sends]\nreview = 'new-recipients'");
    assert_eq!(send(&world, OWNER)["status"], "accepted");
    let held = send(&world, STRANGER);
    assert_eq!((&held["status"], pending(&world)), (&json!("pending_review"), vec!["held_send".to_owned()]));
    let hidden = json!({"to": [OWNER], "bcc": ["x@example.org"], "subject": "Hi", "text": "x"});
    assert_eq!(world.mcp().call("send_message", hidden)["status"], "pending_review");
    world.ok(&["approve", held["message_id"].as_str().unwrap()]);
    world.sent(2);
    world.until_idle();
    assert_eq!(send(&world, STRANGER)["status"], "accepted");

    world.configure("[sends]\nreview = 'always'\nexpire_after = '200ms'");
    until("the hidden copy to expire", || pending(&world).is_empty());
    let expiring = send(&world, OWNER);
    assert_eq!(expiring["status"], "pending_review");
    until("it to expire", || world.why(expiring["local_id"].as_str().unwrap())["sends"][0]["code"] == "expired");
    world.sent(3);
}

#[test]
fn the_providers_own_review_queue_is_shown_and_decided() {
    let world = World::answering("");
    let id = world.sandbox.deliver(Incoming { held: true, ..mail(OWNER, "Screened", "x") });
    world.sandbox.set_faults(Faults { hold_sends: true, ..Faults::default() });
    let held = world.run(&["send", "--to", STRANGER, "--subject", "Held", "--text", "x"]);
    assert_eq!((held.code, pending(&world)), (3, vec!["provider_review".to_owned(); 2]));
    world.go_online();
    world.ok(&["reject", held.out.split_whitespace().last().unwrap()]);
    world.ok(&["approve", &id]);
    assert_eq!(world.sent(1)[0].parent, Some(id));
}

#[test]
fn routes_and_threads_pause_and_resume() {
    let mut world = World::answering("");
    world.ok(&["pause"]);
    let first = world.receive(raw_mail(OWNER, &["Message-ID: <root@test>"], "x"));
    world.stop();
    world.start();
    assert!(world.ok(&["why", &first]).contains("route is paused") && world.agent.count() == 0);
    world.ok(&["resume", "agent"]);
    world.sent(1);

    world.ok(&["pause", "--thread", &first]);
    assert_eq!(world.decide(raw_mail(OWNER, &["References: <root@test>"], "x")).1, "held/paused");
    assert_eq!(world.decide(mail(OWNER, "Other", "x")).1, "answered");
    world.ok(&["resume", "--thread", &first]);
    world.sent(3);
    assert_eq!(world.run(&["pause", "nonesuch"]).code, 5);
}

#[test]
fn mail_waits_for_a_route_that_is_gone_and_unrouted_mail_can_be_replayed() {
    let world = World::running();
    let unrouted = world.decide(mail(OWNER, "Early", "x"));
    assert_eq!(unrouted.1, "declined/no_route");
    let why = world.ok(&["why", &unrouted.0]);
    assert!(why.contains("Outcome: not forwarded: this mailbox has no route") && !why.contains("To do"), "{why}");
    let route = world.route("hook", "/hook", "");
    world.agent.always(Reaction::Status(503));
    world.configure(&route);
    until("the route", || world.status()["routes"][0].is_object());
    assert!(world.ok(&["why", &unrouted.0]).contains("` forwards it now"));
    let id = world.receive(mail(OWNER, "Orphan", "x"));
    world.configure("");
    assert_eq!(world.outcome(&id), "held/route_gone");

    world.agent.always(Reaction::Status(204));
    world.configure(&route);
    until("the orphan to be delivered", || world.outcome(&id) == "delivered");
    assert_eq!(world.json(&["replay", "--since", "1h"])["replayed"], 2);
    assert_eq!(world.outcome(&unrouted.0), "delivered");
}

#[test]
fn a_blocked_send_parks_with_its_remedy_blocks_nobody_else_and_resumes() {
    for (status, code) in [(402, "limit_exceeded"), (403, "external_sending_not_enabled")] {
        let world = World::running();
        world.refuse_sends(status, code, Some(STRANGER));
        let parked = send(&world, STRANGER);
        assert_eq!((&parked["status"], &parked["queued"]), (&json!("accepted"), &json!(true)));
        assert!(send(&world, OWNER)["queued"].is_null());
        let item = &world.json(&["pending"])["pending"][0];
        assert!(item["reason"] == code && item["remedy"].as_str().unwrap().contains("by itself"), "{item}");
        world.condition("sending_blocked");

        world.go_online();
        assert_eq!(world.sent(2)[1].to, [STRANGER]);
        until("health to clear", || world.conditions().is_empty());
    }
}

#[test]
fn a_final_refusal_is_shown_and_not_repeated() {
    let world = World::answering("");
    world.refuse_sends(422, "recipient_suppressed", None);
    let refused = world.run(&["send", "--to", STRANGER, "--subject", "Hi", "--text", "x"]);
    assert!(refused.code == 7 && refused.err.contains("suppression"), "{refused:?}");
    let (id, _) = world.decide(mail(OWNER, "Hi", "x"));
    world.until_pending(&["failed_send"; 2]);
    assert_eq!(world.why(&id)["sends"][0]["code"], "recipient_suppressed");
    assert_eq!(world.sandbox.requests().sends, 2);
}

#[test]
fn a_send_whose_answer_is_lost_goes_out_once() {
    let world = World::running();
    world.sandbox.set_faults(Faults { lost_send_answers: 1.0, ..Faults::default() });
    let queued = send(&world, STRANGER);
    let cancel = json!({"message_id": queued["local_id"], "confirm": true});
    assert_eq!(world.mcp().refused("delete_message", cancel)["code"], "send_in_progress");
    world.go_online();
    world.until_idle();
    assert_eq!(world.why(queued["local_id"].as_str().unwrap())["sends"][0]["message_id"], world.sent(1)[0].id);
}

#[test]
fn an_unclear_send_past_the_key_window_is_settled_from_the_sent_list_or_parked() {
    let mut world = World::running();
    world.sandbox.set_faults(Faults { lost_send_answers: 1.0, ..Faults::default() });
    let went_out = send(&world, OWNER);
    world.stop();
    world.refuse_sends(500, "internal_error", Some(STRANGER));
    let age = |world: &World| {
        world.database().execute("UPDATE outbox SET unclear_since = unclear_since - 2 * 86400e6", []).unwrap();
        world.sandbox.expire_idempotency_keys();
    };
    age(&world);
    world.start();
    until("the first to be settled", || {
        world.why(went_out["local_id"].as_str().unwrap())["sends"][0]["state"] == "sent"
    });

    let did_not = send(&world, STRANGER);
    world.stop();
    world.go_online();
    age(&world);
    world.start();
    world.until_pending(&["unknown_send"]);
    world.ok(&["approve", "--all"]);
    world.sent(1);
    world.ok(&["approve", did_not["local_id"].as_str().unwrap()]);
    world.sent(2);
}

#[test]
fn mail_cannot_put_control_sequences_on_a_terminal() {
    let mut world = World::answering("");
    let headers = ["Subject: =?utf-8?Q?a=1B]0;title=07=C2=9B2J=E2=80=AEb?=", "Content-Type: text/plain; charset=utf-8"];
    let (id, _) = world.decide(raw_mail("\"\x1b[31m\" <stranger@example.net>", &headers, "x\x1b[2J\u{9b}2J\x08\r y"));
    world.home.env.insert("CLICOLOR_FORCE".into(), "1".into());
    for command in [
        &["inbox"][..],
        &["show", &id],
        &["thread", &id],
        &["search", "x"],
        &["pending"],
        &["why", &id],
        &["--json", "show", &id],
    ] {
        let out = world.ok(command);
        let is_our_colour = |after: &str| {
            after.starts_with('[') && after[1..].trim_start_matches(|c: char| c.is_ascii_digit()).starts_with('m')
        };
        assert!(out.split('\x1b').skip(1).all(is_our_colour) && !out.contains("\x1b[31m"), "{out:?}");
        assert!(!out.contains(['\x07', '\x08', '\r', '\u{9b}', '\u{202e}']), "{out:?}");
    }
}
