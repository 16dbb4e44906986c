use super::{multipart, parsed};
use crate::mail::parsed::read;

const REPLY: &str = "In-Reply-To: <1@example.com>";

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
        assert!(parsed(header, "Text").automation.is_some(), "{header}");
    }
    assert!(parsed("Content-Type: text/calendar", "BEGIN:VCALENDAR\nMETHOD:REPLY\nEND:VCALENDAR").automation.is_some());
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
        assert!(parsed(header, "Auto-Submitted: auto-replied").automation.is_none(), "{header}");
    }
}

#[test]
fn unmarked_responses_are_known_by_their_words() {
    for (headers, body) in [
        ("From: Mail Delivery System <>", "Gave up."),
        ("Subject: Returned mail: see transcript", "<a@example.org>: 550 user unknown"),
        ("Subject: AUTO: Ann is out of the office", "Back in May."),
        ("Subject: [Auto-Reply] Crates", "Thanks."),
        ("Subject: Out of Office", "I will answer on my return."),
        (&format!("Subject: Out of Office Re: Crates\n{REPLY}"), "Back in May."),
        ("Subject: Re: Crates", "Thanks for writing. This is an automatic reply."),
        ("Subject: Re: Crates", "I am out of the office. For urgent matters, ring the yard."),
        ("Subject: RE: Crates", "[like] Ann reacted to your message:"),
    ] {
        let automation = parsed(headers, body).automation;
        assert!(automation.is_some_and(|automation| !automation.may_be_from_a_person()), "{headers}: {body}");
    }
    for reaction in ["Content-Type: text/vnd.google.email-reaction+json", "Content-Disposition: reaction"] {
        let mail = read(multipart("mixed", &["\r\n👍", &format!("{reaction}\r\n\r\n👍")]).as_bytes());
        assert_eq!(mail.automation.unwrap().to_string(), "it is an emoji reaction");
    }
}

#[test]
fn people_may_use_the_same_words() {
    for (headers, body) in [
        ("Subject: Out of office: next week", "I am away next week. Please move my meetings."),
        (&format!("Subject: Out of office: next week\n{REPLY}"), "Can you cover for me?"),
        ("Subject: Undeliverable: parcel 7", "The courier could not find us."),
        ("Subject: Automatic reply: how to set one up\nUser-Agent: Mozilla Thunderbird", "Please explain."),
        ("Subject: Re: Crates", "I am out of the office, so go ahead without me."),
        ("Subject: Re: Crates", "All I got was \"this is an automated response\"."),
        (
            "Subject: Re: Crates",
            "Twelve.\n\nOn 5 Jan 2027, Depot <depot@example.com> wrote:\n> This is an automated reply.",
        ),
        ("Subject: Re: Crates", "Ann reacted to your message with surprise."),
        ("Subject: Re: Crates", "👍"),
    ] {
        assert_eq!(parsed(headers, body).automation, None, "{headers}: {body}");
    }
}

#[test]
fn forms_and_groups_may_carry_a_persons_words() {
    const GROUP: &str = "Precedence: list\nX-Google-Group-Id: 7\nList-Unsubscribe: <mailto:leave@example.org>";
    const FORM: &str = "From: no-reply@example.org\nReply-To: ann@example.com";
    for (headers, expected) in [
        (FORM, true),
        ("From: site@example.org\nAuto-Submitted: auto-generated\nReply-To: info@example.com", true),
        (&format!("From: ann@example.com\n{GROUP}"), true),
        ("From: ann@example.com\nList-Post: <mailto:yard@example.org>", true),
        ("From: no-reply@example.org", false),
        ("From: no-reply@mail.example.org\nReply-To: support@example.org", false),
        (&format!("{FORM}\nList-Unsubscribe: <mailto:leave@example.org>"), false),
        (&format!("{FORM}\nAuto-Submitted: auto-replied"), false),
        (&format!("From: yard@example.org\nX-Original-Sender: newsletter@example.com\n{GROUP}"), false),
        (&format!("From: ann@example.com\nX-Campaign-Id: 7\n{GROUP}"), false),
        (&format!("From: ann@example.com\nSubject: Automatic reply: Crates\n{GROUP}"), false),
    ] {
        assert_eq!(parsed(headers, "Text").automation.unwrap().may_be_from_a_person(), expected, "{headers}");
    }
}

#[test]
fn the_reason_names_what_decided() {
    for (header, reason) in [
        ("Precedence: Bulk", "its precedence header is \"Bulk\""),
        ("From: Shop <no-reply@example.org>", "its sender is no-reply@example.org"),
        ("Subject: Automatic reply: a private matter", "its subject says \"automatic reply\""),
    ] {
        assert_eq!(parsed(header, "Text").automation.unwrap().to_string(), reason);
    }
}
