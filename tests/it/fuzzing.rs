//! Runs each harness of `fuzz/` on a sample, so that the harnesses keep compiling and their rules stay true.

#[path = "../../fuzz/harnesses.rs"]
mod harnesses;

/// A target's name, its harness and a sample of its input.
type Target = (&'static str, fn(&[u8]), &'static [u8]);

const TARGETS: [Target; 14] = [
    ("answer", harnesses::answer, b"It ships on Monday.\0When does it ship?"),
    ("authentication_results", harnesses::authentication_results, b"mx.test; dmarc=pass header.from=a.test\r\n"),
    ("bounce", harnesses::bounce, b"Final-Recipient: rfc822; ann@example.com\r\nAction: failed\r\nStatus: 5.1.1\r\n"),
    ("calendar", harnesses::calendar, b"SUMMARY:Lunch\r\nDTSTART:20270104T120000Z\r\nEND:VEVENT\r\n"),
    ("config", harnesses::config, b"[[forward]]\nname = 'agent'\nurl = 7\n"),
    ("html", harnesses::html, b"<style>div { display: block !important }</style><table><td>a&#x200b;b"),
    ("imap", harnesses::imap, b"* 1 FETCH (UID 3 BODY[] {5}\r\nHello)"),
    ("mail", harnesses::mail, b"From: ann@example.com\nSubject: Re: Hi\n\nYes.\n\nOn Monday, Bo wrote:\n> Lunch?\n"),
    ("mbox", harnesses::mbox, b"From ann Mon Jan  4 10:00:00 2027\nSubject: Hi\n\n>From here on\n"),
    ("office", harnesses::office, b"<document><body><p><r><t>Hello</t></r></p></body></document>\0<styles/>\0<a/>"),
    ("owner_reply", harnesses::owner_reply, b"send: It is 40.\0end"),
    ("pdf", harnesses::pdf, b"BT /F 12 Tf 50 700 Td (Hello) Tj ET"),
    ("search", harnesses::search, b"(invoice OR bill*) -from:ann\0The invoice is attached."),
    ("tnef", harnesses::tnef, b"\x01\x0c\x80\x02\0\x05\0\0\0Hello\0\0"),
];

#[test]
fn every_harness_accepts_its_sample_and_each_start_of_it() {
    for (_, harness, sample) in TARGETS {
        (0..=sample.len()).for_each(|length| harness(&sample[..length]));
    }
}

#[test]
fn every_fuzz_target_has_a_sample() {
    let manifest: toml::Table = include_str!("../../fuzz/Cargo.toml").parse().unwrap();
    let names = manifest["bin"].as_array().unwrap().iter().map(|target| target["name"].as_str().unwrap());
    assert_eq!(names.collect::<Vec<_>>(), TARGETS.map(|(name, ..)| name));
}
