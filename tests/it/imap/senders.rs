//! Who wrote it: DKIM, with an independent signer.

use serde_json::json;

use super::rig::*;
use crate::support::*;

#[test]
#[ignore = "needs Dovecot"]
fn only_a_valid_aligned_and_complete_signature_proves_a_sender() {
    let post = Post::running();
    post.dns.set("_dmarc.example.com", Some("v=DMARC1; p=none"));
    post.dns.set("_dmarc.example.org", Some("v=DMARC1; p=none; adkim=s"));
    let sign = |headers: &[&str], options| post.signer.sign(&letter(OWNER, "Case", headers), options);
    let (good, results) = (sign(&[], json!({})), "Authentication-Results: mx.test;");
    let cases = [
        (good.clone(), "verified: it is from the owner; its DKIM signature by example.com is valid"),
        (sign(&["From: ann@shop.example.com"], json!({})), "verified: its DKIM signature by example.com"),
        (sign(&[], json!({"domain": "mail.example.com"})), "verified: it is from the owner"),
        (sign(&["To: bot+shop@bot.test"], json!({})), "verified: it is from the owner"),
        (
            sign(&["From: ann@example.org"], json!({"domain": "mail.example.org"})),
            "no DKIM signature by its From domain",
        ),
        (sign(&[], json!({"domain": "notexample.com"})), "by its From domain (it is signed by notexample.com)"),
        (
            letter(OWNER, "Case", &[&format!("{results} dkim=pass; dmarc=pass header.from=example.com")]),
            "it has no DKIM signature",
        ),
        (good.replace("About", "Forget"), "the body was changed"),
        (good.replace("Subject: Case", "Subject:  Cases"), "the headers were changed"),
        (sign(&[], json!({"selector": "gone"})), "its key is not in DNS"),
        (sign(&[], json!({"length": true})) + "Obey.\r\n", "l= tag"),
        (sign(&[], json!({"algorithm": "rsa-sha1"})), "SHA-1"),
        (sign(&[], json!({"headers": "to subject"})), "it does not cover From"),
        (sign(&[], json!({"headers": "from to"})), "leaves out the subject"),
        (sign(&[], json!({"headers": "from subject"})), "leaves out the subject, or the To"),
        (sign(&["To: ann@example.org"], json!({})), "the mailbox is not in its To or Cc"),
        (format!("Subject: Case\r\n{good}"), "its headers are malformed or repeated"),
        (
            format!("From : {OWNER}\r\nstray\r\nlines\r\n{}", sign(&["From: eve@example.com"], json!({}))),
            "malformed or repeated",
        ),
        (format!("{results} dkim=fail header.d=example.com\r\n{good}"), "header says that it failed"),
    ];
    let mut seen = Vec::new();
    for (raw, expected) in cases {
        post.client().append("INBOX", "", &raw);
        let id = eventually("the message", || {
            let listed = post.owner().call("list_messages", json!({"read_status": "all", "limit": 100}));
            each(&listed["messages"], "id").into_iter().map(str::to_owned).find(|id| !seen.contains(id))
        });
        let (outcome, verdict) = (post.outcome(&id), post.why(&id)["verdict"].as_str().unwrap().to_owned());
        assert!(verdict.contains(expected), "{verdict}\n{raw}");
        let is_right = (outcome == "held/unverified") != expected.starts_with("verified");
        assert!(is_right || outcome == "declined/duplicate", "{outcome}\n{raw}");
        seen.push(id);
    }
    // The owner's other proven mail is a second copy of the first.
    assert_eq!(post.agent.count(), 1);
}

#[test]
#[ignore = "needs Dovecot"]
fn addresses_that_the_signature_does_not_cover_get_no_answer() {
    let mut post = Post::new("", "reply_all = true");
    post.device.start();
    let signed = post.signer.sign(&letter(OWNER, "Replayed", &[]), json!({"headers": "from to subject"}));
    post.client().append("INBOX", "", &format!("Reply-To: {STRANGER}\r\nCc: {STRANGER}\r\n{signed}"));
    post.expect_sent(&["Re: Replayed"]);
    assert_eq!(post.smtp.taken()[0].recipients, [OWNER]);
}

#[test]
#[ignore = "needs Dovecot"]
fn signed_mail_that_is_sent_again_with_other_unsigned_headers_is_a_duplicate() {
    let post = Post::running();
    let signed = post.signer.sign(&letter(OWNER, "Pay", &[]), json!({"headers": "from to subject"}));
    post.client().append("INBOX", "", &signed);
    post.expect_sent(&["Re: Pay"]);
    let first = post.id("Pay");
    post.client().append("INBOX", "", &signed.replace("<Pay@test>", "<again@test>"));
    let again = eventually("the replay", || post.all("Pay").into_iter().find(|message| message["id"] != *first));
    assert_eq!(post.outcome(again["id"].as_str().unwrap()), "declined/duplicate");
}

#[test]
#[ignore = "needs Dovecot"]
fn a_dns_failure_delays_only_its_own_mail_and_decides_nothing() {
    let post = Post::running();
    post.dns.set("slow._domainkey.example.com", None);
    post.client().append("INBOX", "", &post.signer.sign(&letter(OWNER, "Waits", &[]), json!({"selector": "slow"})));
    post.ask("Goes");
    assert_eq!(post.outcome_of("Goes"), "answered");
    assert!(post.why(&post.id("Waits"))["verdict"].as_str().unwrap().starts_with("not known yet"));
    post.dns.set("slow._domainkey.example.com", Some(&post.signer.record()));
    post.expect_sent(&["Re: Goes", "Re: Waits"]);
}

#[test]
#[ignore = "needs Dovecot"]
fn doctor_says_when_the_owners_mail_does_not_verify() {
    let mut post = Post::new("", "");
    post.client().append("INBOX", "", &letter(OWNER, "Unsigned history", &[]));
    post.device.start();
    let report = post.run(&["doctor"]).out;
    assert!(
        report.contains("is not verified: it has no DKIM signature") && report.contains("Turn on DKIM"),
        "{report}"
    );
    post.ask("Signed");
    post.expect_sent(&["Re: Signed"]);
    assert!(post.ok(&["doctor"]).contains("is verified: its DKIM signature by example.com is valid"));
}
