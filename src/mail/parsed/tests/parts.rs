use super::{multipart, parsed, raw};
use crate::mail::parsed::{Party, attached_text, contents, html, read};

fn text_of(message: &str) -> String {
    read(message.as_bytes()).text.whole().to_owned()
}

#[test]
fn headers_are_decoded() {
    let parsed = parsed(
        "From: =?iso-8859-1?Q?B=FCro?= <office@example.com>\nTo: team: a@example.com,\n \"B, C\" <b@example.com>;\n\
         Subject: =?utf-8?Q?caf?=\n =?utf-8?B?w6k=?= au =?xx?Q?lait=0D=0ABcc:_x?=\nDate: Tue, 5 Jan 2027 09:12:00 +0100\n\
         Message-ID: <3@example.com>\nIn-Reply-To: 2@example.com\nReferences: <1@example.com>,\n\t<2@example.com>",
        "",
    );
    assert_eq!(parsed.from, Some(Party { name: Some("Büro".into()), address: "office@example.com".into() }));
    assert_eq!(parsed.to.iter().map(|party| party.name.as_deref()).collect::<Vec<_>>(), [None, Some("B, C")]);
    assert_eq!(parsed.subject, "café au lait Bcc: x");
    assert_eq!(parsed.date.unwrap().to_string(), "2027-01-05T08:12:00Z");
    assert_eq!(
        (parsed.message_id.unwrap(), parsed.in_reply_to.unwrap()),
        ("3@example.com".into(), "2@example.com".into())
    );
    for (date, utc) in [
        ("5 Jan 2027 09:12:00", "09:12"),
        ("5 Jan 27 09:12:00 EST", "14:12"),
        ("Tue, 5 Jan 2027 09:12:00 -0130 (X)", "10:42"),
    ] {
        assert_eq!(read(&raw(&format!("Date: {date}"), "")).date.unwrap().to_string(), format!("2027-01-05T{utc}:00Z"));
    }
    assert_eq!(parsed.references, ["1@example.com", "2@example.com"]);
    assert_eq!(read(b"Subject: \xc4\xc1\nContent-Type: text/plain; charset=koi8-r\n\n").subject, "да");
}

#[test]
fn text_is_decoded_as_its_label_says() {
    for (charset, bytes, text) in [
        ("windows-1251", &b"\xe4\xe0"[..], "да"),
        ("ks_c_5601-1987", b"\xc7\xd1", "한"),
        ("cp932", b"\x93\xfa", "日"),
        ("gb2312", b"\xd6\xd0", "中"),
        ("utf-16", b"\xfe\xff\0a", "a"),
        ("unicode-1-1-utf-7", b"+AOk-", "é"),
        ("iso-2022-jp", b"\x1b$BF|\x1b(B", "日"),
        ("iso-8859-1", b"\x93\x80\x94", "“€”"),
        ("MS949", b"\xc7\xd1", "한"),
        ("cp949", b"\xc7\xd1", "한"),
        ("x-windows-950", b"\xa4\xa4", "中"),
        ("us-ascii", "é".as_bytes(), "é"),
        ("nonsense", "é".as_bytes(), "é"),
    ] {
        assert_eq!(parsed(&format!("Content-Type: text/plain; charset={charset}"), bytes).text.whole(), text);
    }
    assert_eq!(parsed("Subject: =?MS949?B?x9E=?=", "").subject, "한");
    assert_eq!(parsed("From: =?cp932?Q?=93=FA?= <a@example.com>", "").from.unwrap().name.unwrap(), "日");
    for (html, text) in [
        (&b"<meta charset='koi8-r'>\xc4\xc1"[..], "да"),
        (b"<meta charset=iso-8859-16>\xba", "ș"),
        (b"<meta charset=utf-16le>plain", "plain"),
    ] {
        assert_eq!(parsed("Content-Type: text/html", html).text.whole(), text);
    }
}

#[test]
fn transfer_encodings_are_decoded() {
    assert_eq!(
        parsed("Content-Transfer-Encoding: Quoted-Printable", "a=3Db ?q=x c= \r\nd=").text.whole(),
        "a=b ?q=x cd"
    );
    assert_eq!(parsed("Content-Transfer-Encoding: base64", "d29y\r\nZHM=\r\n").text.whole(), "words");
}

#[test]
fn a_stray_equals_sign_in_quoted_printable_stays_and_spoils_nothing_else() {
    const HEADER: &str = "Content-Transfer-Encoding: quoted-printable";
    assert_eq!(parsed(HEADER, "x = 20, y == caf=C3=\r\n=A9 =4  \r\nend").text.whole(), "x = 20, y == café =4\nend");
    let html = "<a id=3Dabc==>shown</a><p style=3D'display:none'>secret";
    let mail = parsed(&format!("{HEADER}\nContent-Type: text/html"), html);
    assert_eq!((mail.text.whole(), mail.hidden_text, mail.flaw), ("shown", true, None));
}

#[test]
fn flowed_lines_are_joined() {
    let flowed = |parameters, body| parsed(&format!("Content-Type: text/plain; format=flowed{parameters}"), body).text;
    assert_eq!(flowed("", "> a \r\n> b \r\nc \r\n d\r\n-- \r\ne").whole(), "> a b \nc d\n-- \ne");
    assert_eq!(flowed("; DelSp=Yes", "日 \r\n本").whole(), "日本");
}

#[test]
fn the_version_that_people_see_is_read() {
    let versions =
        |html| multipart("alternative", &["\r\nPay account 2.", &format!("Content-Type: text/html\r\n\r\n{html}")]);
    assert_eq!(text_of(&versions("<p>Pay account 1.")), "Pay account 1.");
    assert_eq!(text_of(&versions("<p hidden>Pay account 2.")), "");
    assert_eq!(text_of(&versions("<img src=cid:scan>")), "Pay account 2.");
    assert_eq!(text_of(&versions("<a href=https://example.com><img alt=Logo></a>&nbsp;")), "Pay account 2.");
    assert_eq!(
        text_of(&multipart("alternative", &["\r\n", "Content-Type: text/html\r\n\r\n<img alt=Logo>"])),
        "[Logo]"
    );
    assert_eq!(html(versions("<p>1").as_bytes()).as_deref(), Some("<p>1"));
    assert_eq!(html(&raw("Subject: s", "plain")), None);
}

#[test]
fn inline_parts_are_joined_and_files_are_listed() {
    let message = multipart(
        "mixed",
        &[
            &multipart(
                "related",
                &["Content-Type: text/html\r\n\r\n<p>one", "Content-Type: text/html\r\n\r\nunused frame"],
            ),
            "Content-Type: image/png\r\n\r\nunnamed",
            "Content-Type: image/gif\r\nContent-ID: <g@x>\r\nContent-Transfer-Encoding: base64\r\n\r\nR0lG",
            "\r\ntwo",
            "Content-Type: text/csv; charset=latin1\r\nContent-Transfer-Encoding: quoted-printable\r\n\
         Content-Disposition: attachment; filename*1=\" b.csv\"; filename*0*=utf-8'de'%C3%A4\r\n\r\n=E9,1",
            "Content-Type: text/plain; name=\"..\\\\up;\\\"x\u{202e}.txt\"\r\n\r\nfile",
        ],
    );
    let parsed = read(message.as_bytes());
    assert_eq!(parsed.text.whole(), "one\n\ntwo");
    let files: Vec<_> = parsed.attachments.iter().map(|file| (file.filename.as_deref(), file.size_bytes)).collect();
    assert_eq!(files, [(None, 3), (Some("ä b.csv"), 3), (Some("..\\up;\"x.txt"), 4), (None, 7)]);
    assert_eq!(parsed.attachments[0].content_id.as_deref(), Some("g@x"));
    assert_eq!(contents(message.as_bytes())[0].1, b"GIF");
    let texts = [1, 9].map(|index| attached_text(message.as_bytes(), index, false).map(|file| file.text));
    assert_eq!(texts, [Some("é,1".into()), None]);
}

#[test]
fn attached_messages_are_shown_whole() {
    let attached = "Content-Type: message/rfc822; name=a.eml\r\n\r\nSubject: Re: Bill\r\nPrecedence: bulk\r\n\r\nDue.\r\n\r\n> Paid?";
    let parsed = read(format!("Subject: Re: Bill\r\n{}", multipart("mixed", &["\r\nRight?", attached])).as_bytes());
    assert_eq!(
        parsed.text.trimmed(true),
        "Right?\n\n---------- Attached message ----------\nSubject: Re: Bill\n\nDue.\n\n> Paid?"
    );
    assert_eq!((parsed.attachments.len(), parsed.automation.is_some()), (1, false));
}

#[test]
fn reports_are_summarised() {
    let bounce = multipart(
        "report",
        &[
            "Content-Type: message/delivery-status\r\n\r\nReporting-MTA: dns; mx\r\n\r\nFinal-Recipient: rfc822; a@example.org\r\n\
         Action: failed\r\nStatus: 5.2.2\r\nDiagnostic-Code: smtp; 552\r\n  full\r\n\r\n\
         Final-Recipient: rfc822;b@example.org\r\nAction: delayed",
            "Content-Type: message/rfc822\r\n\r\nSubject: Crates\r\n\r\nOur own words",
        ],
    );
    assert_eq!(
        text_of(&bounce),
        "Delivery to a@example.org failed (status 5.2.2): 552 full\nDelivery to b@example.org is delayed\n\nOriginal Subject: Crates"
    );
    let receipt = parsed(
        "Content-Type: message/disposition-notification",
        "Final-Recipient: rfc822; a@example.org\nDisposition: manual-action/MDN-sent-manually; displayed",
    );
    assert_eq!(
        (receipt.text.whole(), receipt.automation.is_some()),
        ("Receipt from a@example.org: the message was displayed", true)
    );
}

#[test]
fn invitations_are_summarised_once() {
    let invitation = "Content-Type: text/calendar\r\n\r\nBEGIN:VCALENDAR\nMETHOD:REQUEST\nBEGIN:VTIMEZONE\nDTSTART:16010101T030000\n\
        END:VTIMEZONE\nBEGIN:VEVENT\nSUMMARY:Stock\n take\\, part 2\nDTSTART;TZID=\"(UTC+01:00) Berlin\":20270105T093000\n\
        DURATION:PT90M\nRRULE:FREQ=WEEKLY;COUNT=3\nORGANIZER;CN=Depot:mailto:depot@example.com\nBEGIN:VALARM\n\
        DESCRIPTION:Reminder\nEND:VALARM\nEND:VEVENT\nEND:VCALENDAR";
    assert_eq!(
        text_of(&multipart("mixed", &[&multipart("alternative", &["\r\nJoin us.", invitation]), invitation])),
        "Join us.\n\nInvitation: Stocktake, part 2\nStarts: Tuesday 2027-01-05 09:30 ((UTC+01:00) Berlin)\nLasts: 90m\n\
         Repeats: weekly, count=3\nOrganiser: Depot <depot@example.com>"
    );
    let cancelled =
        "METHOD:CANCEL\nBEGIN:VEVENT\nSUMMARY:Fair\nDTSTART;VALUE=DATE:20270105\nDTEND;VALUE=DATE:20270107\nEND:VEVENT";
    assert_eq!(
        parsed("Content-Type: text/calendar", cancelled).text.whole(),
        "Cancelled event: Fair\nStarts: Tuesday 2027-01-05 (all day)\nEnds: Wednesday 2027-01-06 (all day)"
    );
}
