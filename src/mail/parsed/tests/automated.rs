use super::parsed;

#[test]
fn programs_and_lists_are_automated() {
    for header in [
        "Auto-Submitted: Auto-Replied (vacation)",
        "Precedence: Bulk",
        "List-Unsubscribe: <mailto:leave@example.org>",
        "X-Auto-Response-Suppress: DR, OOF",
        "X-Autoreply: yes",
        "Return-Path: < >",
        "From: MAILER-DAEMON@example.org",
        "From: Shop <orders.no-reply+7@example.org>",
        "From: ne_pas_repondre@example.org",
        "Subject: [EXTERNAL] Réponse automatique : devis",
        "Subject: 自动答复：报价",
        "Subject: Delivery Status Notification (Failure)",
    ] {
        assert!(parsed(header, "Text").automated, "{header}");
    }
    assert!(parsed("Content-Type: text/calendar", "BEGIN:VCALENDAR\nMETHOD:REPLY\nEND:VCALENDAR").automated);
}

#[test]
fn people_are_not() {
    for header in [
        "Auto-Submitted: no (typed by hand)",
        "Precedence: first-class",
        "X-Auto-Response-Suppress: DR, RN, NRN",
        "Return-Path: <bounces+7@example.org>",
        "Feedback-ID: 1:relay",
        "From: bruno.reply@example.org",
        "Subject: Re: Automatic reply: quote",
        "Subject: Auto: Inspektion",
        "Subject: Out of office cover for June",
    ] {
        assert!(!parsed(header, "Auto-Submitted: auto-replied").automated, "{header}");
    }
}
