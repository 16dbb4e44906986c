use proptest::prelude::*;

use super::{html_mail, multipart, parsed};
use crate::mail::parsed::{Flaw, contents, read};

#[test]
fn broken_mail_is_shown_as_it_is() {
    let bare = read(b"no headers here\nat all");
    assert_eq!((bare.text.whole(), bare.flaw), ("no headers here\nat all", Some(Flaw::NoHeaders)));
    let unbounded = parsed("Content-Type: multipart/mixed; boundary=x", "words");
    assert_eq!((unbounded.text.whole(), unbounded.flaw), ("words", Some(Flaw::BrokenMime)));
    assert_eq!(parsed("Content-Type: multipart/mixed; boundary=x", "--x\n\ncut sh").text.whole(), "cut sh");
    assert_eq!(read(b"From x Mon\nSubject: s\nstray\nTo: a@example.com\nno blank line").text.whole(), "no blank line");
    assert_eq!(parsed("Fr om: a@example.com\nSubject: s", "").from, None);
}

#[test]
fn mime_is_bounded() {
    let deep = (0..200).fold("\r\nbottom".to_owned(), |inner, _| multipart("mixed", &[&inner]));
    let parsed = read(multipart("mixed", &["\r\ntop", &deep]).as_bytes());
    assert_eq!((parsed.text.whole(), parsed.flaw), ("top", Some(Flaw::DeepMime)));

    assert_eq!(read("Content-Type: message/rfc822\n\n".repeat(10_000).as_bytes()).flaw, Some(Flaw::DeepMime));

    let parsed = read(multipart("mixed", &vec!["\r\nx"; 5000]).as_bytes());
    assert_eq!((parsed.text.whole().matches('x').count(), parsed.flaw), (999, Some(Flaw::ManyParts)));
}

#[test]
fn headers_are_bounded() {
    for headers in [format!("Subject: {}", "=?a".repeat(100_000)), format!("{}Subject: s", "X: y\n".repeat(5000))] {
        let parsed = parsed(&headers, "body");
        assert_eq!((parsed.text.whole(), parsed.flaw), ("body", Some(Flaw::LongHeaders)));
        assert!(parsed.subject.len() <= 64 * 1024);
    }
}

#[test]
fn encoded_words_are_bounded() {
    let subject = parsed(&format!("Subject: {}", "=?utf-8?q?=78?= ".repeat(300)), "").subject;
    assert_eq!(subject.matches('x').count(), 256);
}

#[test]
fn html_is_bounded_and_reveals_nothing_at_its_limits() {
    let attributes: String = (0..50_000).map(|n| format!(" a{n}")).collect();
    assert_eq!(html_mail(&format!("top<p{attributes} hidden>secret")).text.whole(), "top");

    let deep = html_mail(&format!("{}deep<p hidden>secret", "<div>".repeat(50_000)));
    assert_eq!((deep.text.whole(), deep.flaw), ("deep", Some(Flaw::ComplexHtml)));

    let slow_selector = format!("<style>:is(:is(:is(i div) div) div) div {{color:red}}</style>{}", "<div>".repeat(200));
    let names = (0..5000).map(|n| format!("<br attribute{n}>")).collect();
    for hostile in ["<div class=a>".repeat(50_000), slow_selector, names] {
        let parsed = html_mail(&format!("top{hostile}<p hidden>secret"));
        assert_eq!((parsed.text.whole(), parsed.flaw), ("top", Some(Flaw::ComplexHtml)));
    }
}

proptest! {
    #[test]
    fn any_message_reads_as_clean_text(
        raw in "(Content-Type: (text/(html|calendar)|message/rfc822|multipart/(mixed|alternative);boundary=b)\n\
                |Content-Transfer-Encoding: (base64|quoted-printable)\n|Content-Disposition: attachment\n\
                |(Subject|From|Date): |=\\?utf-8\\?[bq]\\?|\\?=|\n--b\n|\n|<p style=|&#|[<>=]|.){0,40}",
    ) {
        let parsed = read(raw.as_bytes());
        prop_assert_ne!(parsed.flaw, Some(Flaw::Unreadable));
        prop_assert!(!parsed.subject.contains(char::is_control));
        prop_assert!(!parsed.text.whole().contains(|c: char| c.is_control() && c != '\n' && c != '\t'));
        prop_assert_eq!(parsed.attachments, contents(raw.as_bytes()).into_iter().map(|(file, _)| file).collect::<Vec<_>>());
    }
}
