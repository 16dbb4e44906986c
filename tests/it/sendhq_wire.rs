//! What is particular to SendHQ below the `Provider` trait: its errors, its loose JSON, its shared workspace.

use restante::{
    mail::{Outgoing, parsed},
    provider::{FaultKind, paged::Folder},
};
use serde_json::json;

use crate::{
    contract::{Rig, mail, note},
    fake_sendhq::{FakeSendHq, INBOX},
    support::OWNER,
};

async fn start() -> (FakeSendHq, Rig) {
    let fake = FakeSendHq::start().await;
    (fake.clone(), Rig::at_sendhq(&fake))
}

#[tokio::test]
async fn only_a_certain_refusal_uses_up_the_idempotency_key() {
    let (fake, rig) = start().await;
    let cases = [
        (400, "subject is required", FaultKind::Refused, true),
        (402, "Not during the integration trial", FaultKind::Refused, true),
        (403, "The domain is not verified", FaultKind::Blocked, true),
        (409, "Hold on", FaultKind::Unclear, false),
        (422, "On the suppression list", FaultKind::Refused, true),
        (423, "Sending is paused", FaultKind::Blocked, true),
        (429, "Over the plan usage limit", FaultKind::Blocked, true),
        (429, "The workspace is too new to send more", FaultKind::Blocked, true),
        (429, "Too many requests", FaultKind::RateLimited, false),
        (500, "The plan usage limit could not be read", FaultKind::Unclear, false),
    ];
    for (status, wording, kind, spends_key) in cases {
        fake.lock().refusal = Some((status, wording));
        let fault = rig.send(&note("Refused"), wording).await.unwrap_err();
        assert_eq!((fault.kind, fault.spends_key, fault.message.as_str()), (kind, spends_key, wording));
    }
}

#[tokio::test]
async fn a_mailbox_lists_only_its_own_part_of_the_workspace() {
    let (fake, rig) = start().await;
    let other = format!("other-{INBOX}");
    fake.lock().add_inbox(&other);
    let neighbour = Rig::at_sendhq_inbox(&fake, &other);
    neighbour.receive("Theirs").await;
    neighbour.send(&note("Theirs"), "key").await.unwrap();
    rig.receive("Ours").await;
    assert_eq!(rig.list(Folder::All).await.iter().map(|row| &row.subject).collect::<Vec<_>>(), ["Ours"]);
}

#[tokio::test]
async fn a_malformed_row_does_not_fail_its_page() {
    let (fake, rig) = start().await;
    let (odd, nameless) = (rig.receive("Odd").await.id, rig.receive("Nameless").await.id);
    fake.lock().find(&nameless).unwrap()["id"] = json!(null);
    for (field, value) in [("to", json!(7)), ("subject", json!(null)), ("from", json!("a@b.test, c@d.test"))] {
        fake.lock().find(&odd).unwrap()[field] = value;
    }
    let rows = rig.list(Folder::All).await;
    assert_eq!(rows.iter().map(|row| (&row.id, &row.header_from)).collect::<Vec<_>>(), [(&odd, &None)]);
}

#[tokio::test]
async fn headers_come_from_the_mime_source_and_a_json_field_cannot_inject_one() {
    let (fake, rig) = start().await;
    fake.lock().shows_raw = true;
    let automatic = mail_builder::headers::raw::Raw::new("auto-replied");
    rig.deliver(mail(INBOX, "Hello").message_id("one@example.com").header("Auto-Submitted", automatic)).await;
    let id = rig.list(Folder::All).await.remove(0).id;
    let read = async || parsed::read(&rig.fetch(&id).await.unwrap().raw);
    let parsed = read().await;
    assert_eq!((parsed.message_id.as_deref(), parsed.automation.is_some()), (Some("one@example.com"), true));

    fake.lock().find(&id).unwrap()["raw"] = "a placeholder".into();
    fake.lock().find(&id).unwrap()["subject"] = "Hello\r\nAuto-Submitted: auto-replied".into();
    let parsed = read().await;
    assert_eq!((parsed.text.whole().trim(), parsed.automation.is_some()), ("Grüße from outside.", false));
    assert_eq!(parsed.message_id, read().await.message_id);
}

#[tokio::test]
async fn an_attachment_that_is_gone_leaves_a_note() {
    let (fake, rig) = start().await;
    rig.deliver(mail(INBOX, "Report").attachment("application/pdf", "report.pdf", &b"%PDF"[..])).await;
    fake.lock().files.clear();
    let fetched = rig.fetch(&rig.list(Folder::All).await[0].id).await.unwrap();
    assert_eq!(parsed::read(&fetched.raw).attachments[0].filename.as_deref(), Some("report.pdf.unavailable.txt"));
}

#[tokio::test]
async fn an_attachment_that_is_listed_as_too_large_leaves_a_note() {
    let (fake, rig) = start().await;
    rig.deliver(mail(INBOX, "Film").attachment("video/mp4", "film.mp4", &b"film"[..])).await;
    let id = rig.list(Folder::All).await.remove(0).id;
    fake.lock().find(&id).unwrap()["attachments"][0]["sizeBytes"] = json!(100 << 20);
    let fetched = rig.fetch(&id).await.unwrap();
    assert_eq!(parsed::read(&fetched.raw).attachments[0].filename.as_deref(), Some("film.mp4.unavailable.txt"));
}

#[tokio::test]
async fn a_template_is_named_by_key_and_scheduling_is_left_to_the_outbox() {
    let (fake, rig) = start().await;
    let mail = serde_json::from_value(json!({"to": [OWNER], "template": {"id": "tmpl_1"}})).unwrap();
    rig.send(&mail, "template").await.unwrap();
    assert_eq!(fake.lock().sent, [json!({"from": INBOX, "to": [OWNER], "template": {"key": "welcome", "data": {}}})]);

    let later = Outgoing { send_at: Some("2100-01-01T00:00:00Z".parse().unwrap()), ..note("Later") };
    assert_eq!(rig.send(&later, "later").await.unwrap_err().kind, FaultKind::CannotSchedule);
}
