//! S/MIME, `winmail.dat`, and mail that cannot be read.

use base64::prelude::{BASE64_STANDARD, Engine};
use proptest::prelude::*;

use super::{multipart, parsed};
use crate::mail::parsed::{Unreadable, contents, read};

const SIGNED_DATA: u8 = 2;
const ENVELOPED_DATA: u8 = 3;
const ARMOUR: &str = "-----BEGIN PGP MESSAGE-----\n\nhQEMA0\n-----END PGP MESSAGE-----";

fn binary_part(content_type: &str, bytes: &[u8]) -> String {
    format!(
        "Content-Type: {content_type}\r\nContent-Transfer-Encoding: base64\r\n\r\n{}",
        BASE64_STANDARD.encode(bytes)
    )
}

/// An S/MIME container with indefinite lengths and its content in pieces, as mail programs stream it.
fn smime(content_type: u8, content: &str) -> Vec<u8> {
    let oid = |last: u8| vec![6, 9, 0x2a, 0x86, 0x48, 0x86, 0xf7, 0x0d, 1, 7, last];
    let nested = |tag: u8, members: &[Vec<u8>]| [vec![tag, 0x80], members.concat(), vec![0, 0]].concat();
    let pieces: Vec<_> = content.as_bytes().chunks(50).map(|piece| [&[4, piece.len() as u8], piece].concat()).collect();
    let content = nested(0x30, &[oid(1), nested(0xa0, &[nested(0x24, &pieces)])]);
    let signed = nested(0x30, &[vec![2, 1, 1], nested(0x31, &[]), content, nested(0x31, &[])]);
    nested(0x30, &[oid(content_type), nested(0xa0, &[signed])])
}

/// A `winmail.dat` with these attributes.
fn tnef(attributes: &[(u16, &[u8])]) -> String {
    let mut bytes = vec![0x78, 0x9f, 0x3e, 0x22, 0, 0];
    for (id, value) in attributes {
        bytes.extend(
            [&[1][..], &id.to_le_bytes(), &[0, 0], &(value.len() as u32).to_le_bytes(), value, &[0, 0]].concat(),
        );
    }
    binary_part("application/ms-tnef; name=winmail.dat", &bytes)
}

/// A list of MAPI properties: a number that we do not read, and one value of variable length.
fn properties(kind: u16, id: u16, value: &[u8]) -> Vec<u8> {
    let start = [2, 0, 0, 0, 3, 0, 0x20, 0x0e, 9, 0, 0, 0];
    [&start[..], &kind.to_le_bytes(), &id.to_le_bytes(), &[1, 0, 0, 0], &(value.len() as u32).to_le_bytes(), value]
        .concat()
}

#[test]
fn opaquely_signed_mail_is_opened() {
    let content = multipart("mixed", &["\r\nTwelve crates.", "Content-Type: text/csv; name=a.csv\r\n\r\n1,2"]);
    let signed = smime(SIGNED_DATA, &format!("Subject: Inner\r\nCc: x@example.org\r\n{content}"));
    for content_type in ["application/x-pkcs7-mime", "application/octet-stream; name=smime.p7m"] {
        let raw = format!("Subject: Outer\r\n{}", binary_part(content_type, &signed));
        let mail = read(raw.as_bytes());
        assert_eq!(
            (mail.text.whole(), mail.subject.as_str(), mail.cc.len(), mail.unreadable),
            ("Twelve crates.", "Outer", 0, None)
        );
        assert_eq!(contents(raw.as_bytes()).into_iter().map(|(_, bytes)| bytes).collect::<Vec<_>>(), [b"1,2"]);
    }
}

#[test]
fn winmail_gives_its_files_and_a_missing_body() {
    let long_name: Vec<u8> = "Größen 2027.csv\0".encode_utf16().flat_map(u16::to_le_bytes).collect();
    let archive = tnef(&[
        (0x9007, &1251u32.to_le_bytes()),
        (0x9003, &properties(0x0102, 0x1013, b"<p>Packed<p hidden>secret")),
        (0x9002, b""),
        (0x8010, b"GROSSE~1.CSV\0"),
        (0x800f, b"1,2"),
        (0x9005, &properties(0x001f, 0x3707, &long_name)),
        (0x9002, b""),
        (0x8010, b"\xe4\xe0.pdf\0"),
        (0x800f, b"%PDF"),
    ]);
    let mail = read(multipart("mixed", &["\r\nOutside", &archive]).as_bytes());
    let files: Vec<_> =
        mail.attachments.iter().map(|file| (file.filename.as_deref().unwrap(), &*file.content_type)).collect();
    assert_eq!(
        (mail.text.whole(), files),
        ("Outside", vec![("Größen 2027.csv", "text/csv"), ("да.pdf", "application/pdf")])
    );
    assert_eq!(contents(archive.as_bytes())[1].1, b"%PDF");
    assert_eq!(read(multipart("mixed", &["\r\n", &archive]).as_bytes()).text.whole(), "Packed");
    assert_eq!(read(binary_part("application/ms-tnef", b"not TNEF").as_bytes()).attachments.len(), 1);
}

#[test]
fn mail_that_cannot_be_read_says_why() {
    let pgp = [
        "Content-Type: application/pgp-encrypted\r\n\r\nVersion: 1",
        "Content-Type: application/octet-stream\r\n\r\nx",
    ];
    let enveloped = binary_part("application/pkcs7-mime", &smime(ENVELOPED_DATA, "x"));
    let protected = binary_part("application/octet-stream; name=message_v2.rpmsg", b"x");
    for (raw, reason) in [
        (multipart("encrypted", &pgp), Unreadable::Pgp),
        (multipart("mixed", &["\r\n", pgp[0], pgp[1]]), Unreadable::Pgp),
        (format!("Subject: s\n\n{ARMOUR}"), Unreadable::Pgp),
        (format!("Content-Type: text/html\n\nHello,<pre>{ARMOUR}</pre>Sent from my phone"), Unreadable::Pgp),
        (binary_part("application/pkcs7-mime", &smime(SIGNED_DATA, &enveloped)), Unreadable::Smime),
        (multipart("mixed", &[&enveloped, "\r\nList footer"]), Unreadable::Smime),
        (binary_part("application/pkcs7-mime", b"damaged"), Unreadable::SmimeContainer),
        (multipart("mixed", &["\r\nAnn has sent you a protected message.", &protected]), Unreadable::RightsManaged),
        (tnef(&[(0x9003, &properties(0x0102, 0x1009, b"LZFu"))]), Unreadable::OutlookRichText),
        (binary_part("text/plain; charset=x-none", b"\xe4\xe0 \xe4\xe0"), Unreadable::Encoding),
        ("Content-Transfer-Encoding: base64\n\nd29y*ZHM".to_owned(), Unreadable::Encoding),
        (format!("Content-Type: text/html\n\n{}deep", "<div class=a>".repeat(600)), Unreadable::TooComplex),
    ] {
        assert_eq!(read(raw.as_bytes()).unreadable, Some(reason), "{raw:.200}");
    }
}

#[test]
fn blank_mail_and_mail_about_encryption_are_readable() {
    let document = binary_part("application/pkcs7-mime; name=invoice.pdf.p7m", &smime(SIGNED_DATA, "%PDF"));
    let attached = format!("Content-Type: message/rfc822\r\n\r\nSubject: s\r\n\r\n{ARMOUR}");
    for raw in [
        "Subject: Blank\n\n".to_owned(),
        binary_part("application/pdf", b"%PDF"),
        multipart("mixed", &["\r\n", &document]),
        multipart(
            "mixed",
            &["\r\nKeep this.", &binary_part("application/pgp-encrypted; name=backup.gpg", b"\x85\x01")],
        ),
        multipart("mixed", &["\r\nKeep this.", &attached]),
        format!("Subject: s\n\nWhat is this?\n\n{ARMOUR}"),
        format!("Subject: s\n\nNo key here.\n\n> {}", ARMOUR.replace('\n', "\n> ")),
    ] {
        assert_eq!(read(raw.as_bytes()).unreadable, None, "{raw}");
    }
    assert_eq!(parsed("Subject: s", b"caf\xe9 at noon").unreadable, None);
}

proptest! {
    #[test]
    fn damaged_containers_do_not_panic(noise in prop::collection::vec(prop_oneof![0..4u8, any::<u8>()], 0..64), at in 0..60usize) {
        let mut signed = smime(SIGNED_DATA, "Content-Type: text/plain\r\n\r\nwords");
        signed.splice(at..at, noise.clone());
        for raw in [binary_part("application/pkcs7-mime", &signed), tnef(&[(0x9002, b""), (0x9005, &noise)])] {
            prop_assert_ne!(read(raw.as_bytes()).unreadable, Some(Unreadable::ParserFailed));
        }
    }
}

#[test]
fn a_signed_document_in_winmail_is_a_file() {
    let archive = tnef(&[(0x9002, b""), (0x8010, b"bill.pdf.p7m\0"), (0x800f, b"signed")]);
    let mail = read(multipart("mixed", &["\r\nThe bill.", &archive]).as_bytes());
    assert_eq!((mail.text.whole(), mail.attachments.len(), mail.unreadable), ("The bill.", 1, None));
}
