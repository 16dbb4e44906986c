//! Sending by SMTP: never twice, and never lost from sight.

use std::fs;

use base64::{Engine, prelude::BASE64_STANDARD};
use restante::mail::parsed;
use serde_json::{Value, json};

use super::rig::*;
use crate::support::*;

fn send(post: &Post, mut arguments: Value) -> Value {
    (arguments["subject"], arguments["text"]) = ("Note".into(), arguments["text"].as_str().unwrap_or("A note.").into());
    post.owner().call("send_message", arguments)
}

fn bounce(message_id: &str, recipient: &str) -> String {
    format!(
        "Return-Path: <>\r\nFrom: MAILER-DAEMON@mx.test\r\nTo: {BOT}\r\nSubject: Undelivered\r\n\
         Content-Type: multipart/report; report-type=delivery-status; boundary=b\r\n\r\n--b\r\n\r\nSorry.\r\n\
         --b\r\nContent-Type: message/delivery-status\r\n\r\nFinal-Recipient: rfc822; {recipient}\r\nAction: failed\r\n\
         Diagnostic-Code: smtp; 550 mailbox is full\r\n\r\n\
         --b\r\nContent-Type: text/rfc822-headers\r\n\r\nMessage-ID: {message_id}\r\n--b--\r\n"
    )
}

#[test]
#[ignore = "needs Dovecot"]
fn mail_arrives_as_it_was_written_and_bcc_stays_out_of_it() {
    let post = Post::running();
    let (text, csv) = (format!("Grüße\n.\n..\r.\rMAIL FROM:<x@y.test>\n{}", "long ".repeat(400)), "a;b\n.\r\nü\n");
    let file = json!({"filename": "Übersicht.csv", "content_type": "text/csv", "data": BASE64_STANDARD.encode(csv)});
    let to = ["\"Müller, Ann\" <ann@example.org>", "bob@bücher.test"];
    let receipt = send(&post, json!({"to": to, "bcc": STRANGER, "text": text, "attachments": [file]}));
    post.expect_sent(&["Note"]);
    let taken = &post.smtp.taken()[0];
    assert_eq!(taken.recipients, [CUSTOMER, "bob@xn--bcher-kva.test", STRANGER]);
    assert!(taken.raw.is_ascii() && taken.raw.lines().all(|line| line.len() <= 998 && !line.contains('\r')));
    assert!(!taken.raw.contains(STRANGER) && taken.header("Auto-Submitted").is_empty());
    let read = parsed::read(taken.raw.as_bytes());
    assert_eq!(
        (read.text.whole().trim(), read.to[0].name.as_deref()),
        (text.replace('\r', "\n").trim(), Some("Müller, Ann"))
    );
    assert_eq!(parsed::contents(taken.raw.as_bytes())[0].1, csv.as_bytes());
    assert_eq!(receipt["message_id"], post.id("Note"));
}

#[test]
#[ignore = "needs Dovecot"]
fn failures_before_the_dot_and_clear_refusals_after_it_are_retried() {
    let post = Post::running();
    let failures = [
        ("EHLO", Step::HangUp),
        ("AUTH", Step::Answer("535 5.7.8 not now")),
        ("MAIL", Step::Answer("550 5.4.5 Daily user sending limit exceeded")),
        ("RCPT", Step::Answer("450 4.2.0 greylisted")),
        ("DATA", Step::HangUp),
        (".", Step::Answer("451 4.3.0 try again")),
        (".", Step::Answer("554 5.2.0 STOREDRV.Submission.Exception")),
    ];
    for (count, (command, step)) in (1..).zip(failures) {
        post.smtp.fail(command, 1, step);
        assert_eq!(send(&post, json!({"to": OWNER}))["queued"], true, "{command}");
        until(command, || post.smtp.taken().len() == count);
    }
    post.expect_sent(&["Note"; 7]);
    assert_eq!((post.pending(), post.client().count("Sent", "ALL")), (json!([]), 7));
}

#[test]
#[ignore = "needs Dovecot"]
fn a_lost_answer_is_never_repeated_until_the_owner_says_so() {
    let mut post = Post::running();
    post.smtp.fail(".", 1, Step::TakeAndHangUp);
    post.ask("Lost");
    let items = post.until_pending(&["unknown_send"]);
    post.device.restart();
    post.expect_sent(&["Re: Lost"]);
    assert_eq!(post.outcome_of("Lost"), "unanswered");
    post.ok(&["approve", items[0]["id"].as_str().unwrap()]);
    post.expect_sent(&["Re: Lost", "Re: Lost"]);
    let [first, second] = [0, 1].map(|index| post.smtp.taken()[index].header("Message-ID"));
    assert_eq!(first, second);
}

#[test]
#[ignore = "needs Dovecot"]
fn a_server_that_files_sent_mail_settles_a_lost_answer_and_gets_no_second_copy() {
    let mut post = Post::running();
    let port = post.dovecot.port;
    post.smtp.script(move |command, mail| {
        if command != "." {
            return Step::Accept;
        }
        // Like Outlook.com, it gives the mail a Message-ID of its own.
        let id = format!("<{}@server>", mail.header("Subject").len());
        Client::connect(port).append("Sent", "", &mail.raw.replace(&mail.header("Message-ID"), &id));
        if mail.header("Subject") == "Re: Lost" { Step::TakeAndHangUp } else { Step::Accept }
    });
    post.ask("Lost");
    send(&post, json!({"to": OWNER}));
    assert_eq!(post.outcome_of("Lost"), "answered");
    post.until_idle();
    post.device.restart();
    post.expect_sent(&["Note", "Re: Lost"]);
    assert_eq!((post.pending(), post.client().count("Sent", "ALL")), (json!([]), 2));
    post.client().append("INBOX", "", &post.signed("Thanks", &["In-Reply-To: <4@server>"]));
    let thread = post.all("Note")[0]["thread_id"].clone();
    post.until("Thanks", |message| message["thread_id"] == thread);
}

#[test]
#[ignore = "needs Dovecot"]
fn a_refused_recipient_is_reported_and_blocks_no_other() {
    let post = Post::running();
    let mut is_greylisted = true;
    post.smtp.script(move |command, _| match command {
        "RCPT TO:<gone@example.org>" => Step::Answer("550 5.1.1 no such user"),
        "RCPT TO:<ann@example.org>" if std::mem::take(&mut is_greylisted) => Step::Answer("450 4.2.0 greylisted"),
        _ => Step::Accept,
    });
    let sent = send(&post, json!({"to": [OWNER, "gone@example.org"], "cc": CUSTOMER}));
    assert!(sent["queued"] == true || sent["not_sent_to"] == json!(["gone@example.org", CUSTOMER]), "{sent}");
    post.expect_sent(&["Note", "Note"]);
    let items = post.until_pending(&["failed_send"]);
    assert!(
        items[0].to_string().contains("did not reach gone@example.org: the SMTP server answered 550 5.1.1"),
        "{items}"
    );
    post.smtp.accept_all();
    post.ok(&["approve", items[0]["id"].as_str().unwrap()]);
    post.expect_sent(&["Note"; 3]);
    assert_eq!(
        post.smtp.taken().into_iter().flat_map(|mail| mail.recipients).collect::<Vec<_>>(),
        [OWNER, CUSTOMER, "gone@example.org"]
    );
}

#[test]
#[ignore = "needs Dovecot"]
fn a_bounce_fails_the_send_that_caused_it_for_its_recipient_alone() {
    let post = Post::running();
    post.ask("Bounces");
    post.expect_sent(&["Re: Bounces"]);
    post.client().append("INBOX", "", &bounce(&post.smtp.taken()[0].header("Message-ID"), OWNER));
    let items = post.until_pending(&["failed_send"]);
    assert!(items[0].to_string().contains("550 mailbox is full"), "{items}");
    assert_eq!(post.outcome_of("Bounces"), "unanswered");
    post.ok(&["approve", items[0]["id"].as_str().unwrap()]);
    post.expect_sent(&["Re: Bounces", "Re: Bounces"]);

    send(&post, json!({"to": [OWNER, CUSTOMER]}));
    post.client().append("INBOX", "", &bounce(&post.smtp.taken()[2].header("Message-ID"), CUSTOMER));
    let failed =
        eventually("the failure", || post.pending().as_array()?.iter().find(|it| it["kind"] == "failed_send").cloned());
    post.ok(&["approve", failed["id"].as_str().unwrap()]);
    post.expect_sent(&["Note", "Note", "Re: Bounces", "Re: Bounces"]);
    assert_eq!(post.smtp.taken()[3].recipients, [CUSTOMER]);
}

#[test]
#[ignore = "needs Dovecot"]
fn a_restored_backup_answers_nothing_again() {
    for account in ["", "folder = 'INBOX'"] {
        let mut post = Post::new(account, "");
        post.device.start();
        post.ok(&["backup", post.path("backup.db").to_str().unwrap()]);
        post.ask("Once");
        post.expect_sent(&["Re: Once"]);
        assert_eq!(post.device.daemon.take().unwrap().stop(), Some(0));
        // Only the copy in Sent is left to show that it was answered.
        post.client().apply("INBOX", "Once", "STORE", "FLAGS ()");
        fs::rename(post.path("backup.db"), post.path("restante/mail.db")).unwrap();
        post.device.start();
        assert!(post.outcome_of("Once").starts_with("answered"), "{account}");
        post.expect_sent(&["Re: Once"]);
    }
}

#[test]
#[ignore = "needs Dovecot"]
fn two_daemons_on_one_mailbox_answer_each_message_once() {
    let caps = "[caps]\nsender_per_hour = 100";
    let mut post = Post::new("", caps);
    let mut second = Device::new(post.dovecot.port, &post.smtp, &format!("dns = '{}'", post.dns.address), caps);
    post.device.start();
    second.start();
    let subjects: Vec<_> = (10..40).map(|number| format!("Question {number}")).collect();
    subjects.iter().for_each(|subject| post.ask(subject));
    for device in [&post.device, &second] {
        subjects.iter().for_each(|subject| assert!(device.outcome_of(subject).starts_with("answered")));
        assert_eq!(device.pending(), json!([]));
    }
    let replies: Vec<_> = subjects.iter().map(|subject| format!("Re: {subject}")).collect();
    post.expect_sent(&Vec::from_iter(replies.iter().map(String::as_str)));
}

#[test]
#[ignore = "needs Dovecot"]
fn a_claim_that_leads_to_no_answer_is_shown_and_the_owner_can_override_it() {
    let mut post = Post::running();
    post.client().append("INBOX", "(restante-0badc0de) ", &post.signed("Claimed", &[]));
    // Each start ends the wait before the next try.
    let items = eventually("the reply to be given up", || {
        post.device.restart();
        let id = post.id("Claimed");
        until("a try", || post.why(&id)["sends"][0]["code"] == "claimed");
        Some(post.pending()).filter(|items| each(items, "kind") == ["failed_send"])
    });
    assert!(post.smtp.taken().is_empty() && items[0].to_string().contains("another restante has claimed"));
    post.ok(&["approve", items[0]["id"].as_str().unwrap()]);
    post.expect_sent(&["Re: Claimed"]);
}
