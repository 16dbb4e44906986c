//! The owner is mailed each draft, and decides it by replying.

use base64::{Engine, prelude::BASE64_STANDARD};
use restante::sandbox::{Dmarc, Incoming, Sent};
use serde_json::json;

use crate::support::*;

const NOTIFY: &str = "[notify]\nmail = 'owner@example.com'\nevery = '1ms'";

/// A world with one draft under review, its question's id, and the notice of it.
fn with_a_draft() -> (World, String, Sent) {
    let world = World::reviewing(NOTIFY);
    world.agent.always(Reaction::say("It is 40.\nend\nBye."));
    let (id, _) = world.decide(in_thread(CUSTOMER, &[], "What does the kiln cost?"));
    let notice = world.sent(1).remove(0);
    (world, id, notice)
}

/// An answer as a phone writes it: with a signature, and the notice quoted without any marks.
fn answer(notice: &Sent, text: &str) -> Incoming {
    let quote = format!(
        "From: {MAILBOX}\nSent: Saturday, January 2, 2027 10:00\nTo: {OWNER}\nSubject: {}\n\n{}",
        notice.subject, notice.text
    );
    answer_to(notice, OWNER, &format!("{text}\n\nSent from my phone\n________________________________\n{quote}"))
}

/// Delivers an answer to a notice, and waits until it has been read.
fn decide(world: &World, mail: Incoming) -> String {
    let id = world.receive(mail);
    // The timeline then says "its decision was applied" or "it decides nothing".
    until("the answer to be read", || world.why(&id)["timeline"].to_string().contains("deci"));
    id
}

#[test]
fn a_draft_is_mailed_with_its_question_and_goes_out_on_send() {
    let (world, id, notice) = with_a_draft();
    assert_eq!(notice.to, [OWNER]);
    for part in ["| What does the kiln cost?", "To: ann@example.org", "| It is 40."] {
        assert!(notice.text.contains(part), "{part} in {}", notice.text);
    }
    decide(&world, answer(&notice, "Send."));
    let sent = world.sent(2).remove(1);
    assert_eq!(
        (sent.to, sent.text.as_str(), sent.parent),
        (vec![CUSTOMER.to_owned()], "It is 40.\nend\nBye.", Some(id))
    );

    decide(&world, answer(&notice, "reject"));
    let told = world.sent(3).remove(2);
    assert!(told.to == [OWNER] && told.text.contains("already been sent"), "{told:?}");
    assert_eq!(world.agent.count(), 1);
}

#[test]
fn a_rewrite_goes_out_only_if_it_has_an_end_line_or_is_confirmed() {
    let (world, _, notice) = with_a_draft();
    decide(&world, answer(&notice, "send: It is 45.\n\nAnn, call me.\nEnd"));
    assert_eq!(world.sent(2)[1].text, "It is 45.\n\nAnn, call me.");

    let (world, id, first) = with_a_draft();
    decide(&world, answer(&first, "Send:\nIt is 45."));
    let second = world.sent(2).remove(1);
    assert!(
        second.to == [OWNER] && second.subject != first.subject && second.text.contains("| It is 45."),
        "{second:?}"
    );
    world.ok(&["approve", "--all"]);
    decide(&world, answer(&first, "send"));
    assert!(world.sent(3)[2].text.contains("newer version"));
    decide(&world, answer(&second, "send"));
    let sent = world.sent(4).remove(3);
    assert!(sent.to == [CUSTOMER] && sent.text.starts_with("It is 45.") && !sent.text.contains("rst-"), "{sent:?}");
    assert!(world.ok(&["why", &id]).contains("was edited by the owner"));
}

#[test]
fn only_the_owner_can_use_a_code_and_an_unclear_decision_gets_help_once() {
    let (world, _, notice) = with_a_draft();
    let subject = format!("Subject: Re: {}", notice.subject);
    for mail in [
        Incoming { dmarc: Dmarc::Fail, ..answer(&notice, "send") },
        answer_to(&notice, CUSTOMER, "send"),
        raw_mail(OWNER, &[&subject, "Auto-Submitted: auto-replied"], "send"),
        raw_mail(OWNER, &["Subject: Re: something else"], &format!("send\n\n{}", notice.text)),
    ] {
        decide(&world, mail);
    }
    world.sent(1);
    for text in ["approve", "send it"] {
        decide(&world, answer(&notice, text));
    }
    assert!(world.sent(2)[1].text.contains("changed nothing"));
    decide(&world, answer(&notice, "REJECT"));
    let customers = world.until_pending(&["unanswered", "unanswered"])[0].take();
    assert_eq!(
        (&customers["reason"], world.run(&["approve", customers["id"].as_str().unwrap()]).code),
        (&json!("private"), 2)
    );
    assert_eq!(world.agent.count(), 1);
    world.sent(2);
}

#[test]
fn a_decision_on_a_withdrawn_draft_is_told_why_and_sends_nothing() {
    let (world, _, notice) = with_a_draft();
    world.decide(in_thread(CUSTOMER, &[], "I meant the large one."));
    assert!(world.sent(2)[1].text.contains("| I meant the large one."));
    decide(&world, answer(&notice, "send"));
    let sent = world.sent(3);
    assert!(sent[2].text.contains("wrote again") && sent.iter().all(|mail| mail.to == [OWNER]), "{sent:?}");
}

#[test]
fn a_hand_over_is_mailed_once_and_can_be_answered() {
    let world = World::answering(&format!("allow = '@example.org'\n{NOTIFY}"));
    world.agent.always(Reaction::say("RESTANTE_HANDOFF"));
    let (id, _) = world.decide(in_thread(CUSTOMER, &[], "Refund!"));
    let notice = world.sent(1).remove(0);
    decide(&world, answer(&notice, "send"));
    assert!(world.sent(2)[1].text.contains("There is no draft"));
    decide(&world, answer(&notice, "send: You will get it.\nend"));
    let sent = world.sent(3).remove(2);
    assert_eq!((sent.text.as_str(), sent.parent), ("You will get it.", Some(id)));
    world.until_pending(&["held_thread"]);
    world.sent(3);
}

/// A world whose agent stayed silent on a question, that question's id, and the notice of it.
fn with_silence() -> (World, String, Sent) {
    let world = World::reviewing(NOTIFY);
    world.agent.always(Reaction::say("RESTANTE_SILENT"));
    let (id, _) = world.decide(in_thread(CUSTOMER, &[], "Are you open?"));
    let notice = world.sent(1).remove(0);
    (world, id, notice)
}

#[test]
fn an_unanswered_question_is_mailed_and_can_be_answered_once() {
    let (world, id, notice) = with_silence();
    assert!(notice.to == [OWNER] && notice.subject.ends_with("] Unanswered: Order"), "{notice:?}");
    for part in ["From: ann@example.org (verified)", "| Are you open?", "the agent chose not to answer"] {
        assert!(notice.text.contains(part), "{part} in {}", notice.text);
    }
    decide(&world, answer(&notice, "send"));
    assert!(world.sent(2)[1].text.contains("There is no draft"));
    decide(&world, answer(&notice, "send: Until six.\nend"));
    let sent = world.sent(3).remove(2);
    assert_eq!((sent.to, sent.text.as_str(), sent.parent), (vec![CUSTOMER.to_owned()], "Until six.", Some(id)));
    assert_eq!(world.pending(), json!([]));
    decide(&world, answer(&notice, "send: Until seven.\nend"));
    assert_eq!(world.sent(4)[3].to, [OWNER]);
}

#[test]
fn an_answer_to_an_unanswered_question_without_an_end_line_is_confirmed_first() {
    let (world, _, notice) = with_silence();
    decide(&world, answer(&notice, "send: Until six."));
    let confirmation = world.sent(2).remove(1);
    assert!(confirmation.to == [OWNER] && confirmation.text.contains("| Until six."), "{confirmation:?}");
    decide(&world, answer(&confirmation, "send"));
    assert_eq!(world.sent(3)[2].to, [CUSTOMER]);
    assert_eq!(world.pending(), json!([]));
}

#[test]
fn one_notice_covers_an_unanswered_turn_and_reject_dismisses_all_of_it() {
    let (world, first, _) = with_a_draft();
    world.agent.always(Reaction::say("RESTANTE_SILENT"));
    let (second, _) = world.decide(in_thread(CUSTOMER, &[], "The large one."));
    let notice = world.sent(2).remove(1);
    assert!(notice.text.contains("| What does the kiln cost?") && notice.text.contains("| The large one."));
    decide(&world, answer(&notice, "reject"));
    assert_eq!([&first, &second].map(|id| world.outcome(id)), ["declined/dismissed"; 2]);
    world.sent(2);
}

#[test]
fn a_stale_notice_of_an_unanswered_question_changes_nothing() {
    let (world, id, stale) = with_silence();
    world.ok(&["replay", &id]);
    let current = world.sent(2).remove(1);
    decide(&world, answer(&stale, "reject"));
    assert!(world.sent(3)[2].text.contains("changed nothing"));
    assert_eq!(world.outcome(&id), "unanswered/silent");

    world.agent.always(Reaction::say("On Monday too."));
    world.decide(in_thread(CUSTOMER, &[], "And on Monday?"));
    world.sent(4);
    decide(&world, answer(&current, "send: Until six.\nend"));
    assert!(world.sent(5)[4].text.contains("has written again"));
    world.until_pending(&["answer", "unanswered"]);
}

#[test]
fn a_question_whose_draft_was_mailed_comes_again_only_after_a_late_decision() {
    let (world, id, notice) = with_a_draft();
    world.decide(in_thread(CUSTOMER, &["Cc: bob@example.org"], "Bob pays."));
    assert_eq!(world.outcome(&id), "unanswered/superseded");
    assert!(world.sent(2)[1].text.contains("| Bob pays."));
    let settings = format!("allow = '@example.org'\nreply = 'review'\n{NOTIFY}\n[sends]\nexpire_after = '1ms'");
    world.configure_agent(&settings);
    world.until_pending(&["unanswered", "unanswered"]);

    decide(&world, answer(&notice, "send"));
    let sent = world.sent(4);
    assert!(sent.iter().all(|mail| mail.to == [OWNER]), "{sent:?}");
    assert!(sent.iter().any(|mail| mail.text.contains("in a new notice")), "{sent:?}");
    let renewed = sent.iter().find(|mail| mail.subject.contains("Unanswered")).unwrap();
    decide(&world, answer(renewed, "send: It is 45.\nend"));
    assert_eq!(world.sent(5)[4].parent, Some(id));
}

#[test]
fn unverified_mail_that_is_left_unanswered_is_only_counted() {
    let world = World::answering(&format!("allow = '*'\nreply = 'review'\n{NOTIFY}"));
    world.agent.always(Reaction::say("RESTANTE_SILENT"));
    let (_, outcome) = world.decide(Incoming { dmarc: Dmarc::None, ..mail(STRANGER, "Planted", "Planted") });
    let digest = world.sent(1).remove(0);
    assert_eq!(outcome, "unanswered/silent");
    assert!(digest.subject.contains("needs your attention") && !digest.text.contains("Planted"), "{digest:?}");
}

#[test]
fn no_agent_sees_a_notice_or_mail_with_its_code() {
    let mut world = World::new();
    let routes = world.route("hook", "/hook", "") + &world.route("agent", "/v1/responses", "reply = 'review'");
    world.configure(&(routes + NOTIFY));
    world.start();
    let (question, _) = world.decide(in_thread(OWNER, &[], "Hello"));
    let notice = world.sent(1).remove(0);
    let quoting = decide(&world, in_thread(OWNER, &[], &format!("Look at this:\n{}", notice.text)));
    let encoded = BASE64_STANDARD.encode(&notice.text);
    decide(&world, with_files(&[("notice.txt", "text/plain\r\nContent-Transfer-Encoding: base64", &encoded)]));
    let decision = decide(&world, answer(&notice, "send"));
    world.sent(2);
    world.reconnect();
    world.until_mirrored(&notice.id);
    world.decide(in_thread(OWNER, &[], "Next"));

    let mut agent = world.mcp();
    let seen = [
        agent.call("list_messages", json!({"direction": "all", "read_status": "all"})),
        agent.call("search_messages", json!({"query": "notice OR review OR look OR send"})),
        agent.call("list_conversations", json!({})),
        agent.call("get_thread", json!({"message_id": question})),
        agent.call("wait_for_message", json!({"query": "subject:review", "timeout_seconds": 0})),
        json!(world.agent.requests().iter().map(|request| request.body.clone()).collect::<Vec<_>>()),
    ];
    for result in seen.map(|result| result.to_string()) {
        assert!(!result.contains("rst-") && !result.contains("Look at this"), "{result}");
    }
    for id in [&notice.id, &quoting, &decision] {
        assert_eq!(agent.refused("get_message", json!({"message_id": id}))["code"], "not_found");
        assert_ne!(world.run(&["replay", id]).code, 0);
    }
}

#[test]
fn strangers_come_as_a_capped_digest_that_takes_no_decision() {
    let world = World::reviewing(NOTIFY);
    for count in 1..=4 {
        world.decide(mail(STRANGER, "Planted", "Planted"));
        assert!(!world.sent(count)[count - 1].text.contains("Planted"));
    }
    world.decide(mail(STRANGER, "One too many", "x"));
    decide(&world, answer(&world.sent(4)[3], "send"));
    assert!(world.sent(5)[4].text.contains("cannot decide by replying to a digest"));

    world.agent.always(Reaction::say("RESTANTE_SILENT"));
    world.decide(mail(OWNER, "Hello?", "x"));
    let digest = world.sent(6).remove(5);
    assert!(digest.text.contains("6 items") && digest.text.contains("chose not to answer"), "{}", digest.text);
    assert_eq!(world.agent.count(), 1);
}

#[test]
fn a_draft_whose_reason_for_review_changes_gets_a_new_notice() {
    let world = World::reviewing(NOTIFY);
    world.agent.always(Reaction::Hold("RESTANTE_HANDOFF".into()));
    let id = world.receive(in_thread(CUSTOMER, &[], "Refund!"));
    world.agent.request(0);
    world.mcp().call("reply_to_message", json!({"message_id": id, "text": "One moment."}));
    let first = eventually("the first notice", || world.sandbox.sent().pop());
    world.agent.release();
    let is_new = |notice: &Sent| notice.subject != first.subject && notice.text.contains("| One moment.");
    let second = eventually("a new notice", || world.sandbox.sent().into_iter().find(is_new));
    world.until_idle();
    assert!(world.sandbox.sent().iter().all(|notice| !notice.text.contains("There is no draft")));
    decide(&world, answer(&second, "send"));
    until("the reply", || world.sandbox.sent().iter().any(|sent| sent.to == [CUSTOMER] && sent.text == "One moment."));
}

#[test]
fn an_answer_to_a_notice_that_a_restored_backup_has_forgotten_reaches_no_agent() {
    let world = World::answering("");
    let (_, outcome) = world.decide(mail(OWNER, "Re: [rst-0123456789ab] Review: Re: Prices", "reject"));
    assert_eq!((outcome.as_str(), world.agent.count()), ("unanswered/private", 0));
}
