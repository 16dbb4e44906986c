//! One function for each fuzz target. Each takes any bytes, and panics if a parser breaks one of its rules.
//!
//! A harness that needs several values splits its input at NUL bytes. `tests/it/fuzzing.rs` runs every harness on
//! sample input.

use std::{
    hash::{DefaultHasher, Hash, Hasher},
    io::{Cursor, Write},
    path::Path,
};

use restante::{
    fuzzing::{self, FileText, MAX_TEXT_BYTES},
    mail::{
        answer::{Answer, judge},
        notice::{Code, Request},
        parsed::{self, Bounce, Context, Flaw, Head, Parent, ParsedMail, Text},
        plain,
        query::{self, Clause, Term},
        results,
    },
    time::Time,
};
use tokio::io::AsyncReadExt;

/// The first `N` pieces of `input` between NUL bytes. Missing pieces are empty.
fn pieces<const N: usize>(input: &[u8]) -> [String; N] {
    let mut pieces = input.splitn(N, |&byte| byte == 0);
    std::array::from_fn(|_| String::from_utf8_lossy(pieces.next().unwrap_or_default()).into_owned())
}

/// A word that the fuzzer cannot put into `input`, since it changes with every byte.
fn secret_for(input: &[u8]) -> String {
    let mut hasher = DefaultHasher::new();
    input.hash(&mut hasher);
    format!("secret{:x}", hasher.finish())
}

fn assert_visible(text: &str) {
    let is_invisible = |c: char| (c.is_control() && c != '\n' && c != '\t') || matches!(c, '\u{200b}' | '\u{202e}');
    assert!(!text.contains(is_invisible), "an invisible character is left in {text:?}");
}

fn checked_mail(raw: &[u8]) -> ParsedMail {
    let mail = parsed::read(raw);
    assert_ne!(mail.flaw, Some(Flaw::Unreadable));
    assert_visible(mail.text.whole());
    assert_eq!(plain::one_line(&mail.subject), mail.subject);
    let contents = parsed::contents(raw);
    assert!(contents.iter().map(|(attachment, _)| attachment).eq(&mail.attachments));
    for (attachment, bytes) in contents {
        assert_eq!(attachment.size_bytes, bytes.len() as u64);
        assert_visible(&attachment.filename.unwrap_or_default());
    }
    mail
}

fn mail_of_type(content_type: &str, body: &[u8]) -> ParsedMail {
    checked_mail(&[format!("From: ann@example.com\r\nContent-Type: {content_type}\r\n\r\n").as_bytes(), body].concat())
}

/// No invisible character reaches an agent, and every attachment has the bytes that its entry promises.
pub fn mail(input: &[u8]) {
    let mail = checked_mail(input);
    let mailbox = &"agent@example.org".parse().unwrap();
    for parent in [Parent::Absent, Parent::HeldUnread, Parent::Held(mail.text.trimmed(true))] {
        assert_visible(&mail.text.shown(&Context { mailbox, parent }));
    }
    parsed::html(input);
    for file in [false, true].into_iter().filter_map(|as_html| parsed::attached_text(input, 0, as_html)) {
        assert_visible(&file.text);
    }
}

/// No markup or style sheet brings out text that an inline `!important` rule hides.
pub fn html(input: &[u8]) {
    let secret = secret_for(input);
    let hidden = format!("<p>Hello</p><div style='display: none !important'>{secret}</div>");
    let mail = mail_of_type("text/html; charset=utf-8", &[hidden.as_bytes(), input].concat());
    assert!(!mail.text.whole().contains(&secret));
}

pub fn calendar(input: &[u8]) {
    mail_of_type("text/calendar", &[b"BEGIN:VCALENDAR\r\nBEGIN:VEVENT\r\n", input].concat());
}

/// The input is read as the attributes of a `winmail.dat`, and then as a file in one, which must come out unchanged.
pub fn tnef(input: &[u8]) {
    const START: &[u8] = b"Content-Type: application/ms-tnef\r\n\r\n\x78\x9f\x3e\x22\0\0";
    checked_mail(&[START, input].concat());

    let attribute = |id: u16, value: &[u8]| {
        [&[2], &id.to_le_bytes()[..], &[6, 0], &(value.len() as u32).to_le_bytes(), value, &[0, 0]].concat()
    };
    let files = parsed::contents(&[START, &attribute(0x9002, b""), &attribute(0x800f, input)].concat());
    assert!(input.is_empty() || files.iter().any(|(_, bytes)| bytes == input));
}

/// The input is read as a whole mail, and then as the status part of a report. A reason is one short line.
pub fn bounce(input: &[u8]) {
    const REPORT: &[u8] = b"From: MAILER-DAEMON@example.com\r\nContent-Type: multipart/report; boundary=b\r\n\r\n\
        --b\r\nContent-Type: message/delivery-status\r\n\r\n";
    for bounce in [input, &[REPORT, input].concat()].into_iter().filter_map(Bounce::read) {
        let reason = bounce.reason();
        assert!(reason.chars().count() <= 300 && plain::one_line(&reason) == reason, "{reason:?}");
        assert!(bounce.message_ids.len() <= 10);
    }
}

/// What a sender writes can neither prove that sender nor take back a failure.
pub fn authentication_results(input: &[u8]) {
    let text = String::from_utf8_lossy(input);
    let vouches = |headers: String| results::vouch(&Head::of(headers.as_bytes()), "mx.test", "a.test");
    let fails = |headers: String| results::report_failure(&Head::of(headers.as_bytes()), |domain| domain == "a.test");

    let own = format!("Authentication-Results: {text}");
    assert!(!vouches(format!("Authentication-Results: mx.test; spf=pass\r\nReceived: by mx.test\r\n{own}")));
    assert!(fails(format!("Authentication-Results: mx.test; dmarc=fail\r\n{own}")));
    fails(own);

    // A server repeats the sender's words in quoted strings and in comments.
    let escaped = ["\\", "\"", "(", ")"]
        .iter()
        .fold(text.replace(['\r', '\n'], " "), |text, special| text.replace(special, &format!("\\{special}")));
    for echo in [format!("smtp.mailfrom=\"{escaped}\"@b.test"), format!("({escaped})")] {
        assert!(!vouches(format!("Authentication-Results: mx.test; spf=pass {echo}\r\n")));
    }
}

/// The input is a query and a text. Both languages give only trees that the store can turn into SQL.
pub fn search(input: &[u8]) {
    fn assert_well_formed(clause: &Clause) {
        match clause {
            Clause::Term(Term::Text { words, .. }) => {
                assert!(words.split(' ').all(|word| !word.is_empty() && !word.contains(['"', '*', '\0'])), "{words:?}");
            }
            Clause::Term(_) => {}
            Clause::Not(inner) => {
                assert!(!matches!(**inner, Clause::Not(_)));
                assert_well_formed(inner);
            }
            Clause::Any(members) | Clause::All(members) => {
                assert!(members.len() >= 2);
                members.iter().for_each(assert_well_formed);
            }
        }
    }
    let [typed, text] = pieces(input);
    for query in [query::search(&typed, &jiff::tz::TimeZone::UTC), query::filter(&typed)].into_iter().flatten() {
        query.all.iter().for_each(assert_well_formed);
        assert!(query.snippet(&text).is_none_or(|snippet| !snippet.contains('\n')));
    }
}

/// The messages of any file come back unchanged from an export and a second import.
pub fn mbox(input: &[u8]) {
    let split = |file: &[u8]| {
        let mut messages = Vec::new();
        let keep = |message, _, _| {
            messages.push(message);
            Ok(())
        };
        fuzzing::mbox::read(file, keep).unwrap();
        messages
    };
    let (mut messages, mut exported) = (split(input), Vec::new());
    assert!(messages.iter().map(Vec::len).sum::<usize>() <= input.len());
    for message in &mut messages {
        fuzzing::mbox::write(&mut exported, message, Time(0)).unwrap();
        if !message.ends_with(b"\n") {
            message.push(b'\n');
        }
    }
    assert_eq!(split(&exported), messages);
}

/// Every error names a line of the file.
pub fn config(input: &[u8]) {
    let text = String::from_utf8_lossy(input);
    // This key makes the parser open a file of the fuzzer's choice.
    if text.contains("instructions_file") {
        return;
    }
    if let Err(error) = restante::config::parse(&text, Path::new("/nonexistent")) {
        let error = error.to_string();
        let line = error.strip_prefix("line ").and_then(|rest| rest.split(':').next()?.parse().ok());
        assert!(line.is_some_and(|line| (1..=text.split('\n').count()).contains(&line)), "{error}");
    }
}

/// The input is a model's output and the mail that it answers. Neither a blank answer nor reasoning is mailed.
pub fn answer(input: &[u8]) {
    let ([output, mail], secret) = (pieces(input), secret_for(input));
    for output in [format!("<think>{secret}</think>{output}"), output] {
        if let Answer::Finished(text) = judge(&output, &[&mail]) {
            assert!(!text.trim().is_empty() && !text.contains(&secret), "{text:?}");
        }
    }
}

/// The input is the owner's text and the notice quoted below it. Only the owner's first word can send a draft.
pub fn owner_reply(input: &[u8]) {
    let code: Code = "rst-0123456789ab".parse().unwrap();
    let [own, quote] = pieces(input);
    let request = |text: String| Request::of(&Text::plain(text), &code);
    assert_eq!(request(format!("{own}\n> Notice {code}\n{quote}")), request(format!("{own}\n")));

    let mail = mail_of_type("text/plain; charset=utf-8", format!("{own}\n> Notice {code}\n{quote}").as_bytes());
    let starts_with_send = mail.text.whole().trim_start().to_ascii_lowercase().starts_with("send");
    match Request::of(&mail.text, &code) {
        Request::Send => assert!(starts_with_send),
        Request::SendText(text) => assert!(starts_with_send && !text.is_empty() && !text.contains(code.as_str())),
        Request::Rewrite(text) => assert!(!text.is_empty() && !text.contains(code.as_str())),
        Request::Reject | Request::NotUnderstood => {}
    }
}

/// A server's answer means the same wherever the network splits it, and no message can pose as a response.
pub fn imap(input: &[u8]) {
    let runtime = tokio::runtime::Builder::new_current_thread().enable_time().build().unwrap();
    let bodies = |answer: &[u8], split_at: usize| {
        let (first, second) = answer.split_at(split_at);
        let stream = Cursor::new(first.to_vec()).chain(Cursor::new(second.to_vec()));
        runtime.block_on(fuzzing::imap_bodies(stream)).ok()
    };
    let answer = [input, b"\r\nr1 OK done\r\n"].concat();
    assert_eq!(bodies(&answer, 0), bodies(&answer, input.len() / 2));

    let start = format!("* 1 FETCH (UID 7 BODY[] {{{}}}\r\n", input.len());
    let answer = [start.as_bytes(), input, b")\r\nr1 OK done\r\n"].concat();
    assert_eq!(bodies(&answer, answer.len() / 2), Some(vec![(7, input.to_vec())]));
}

fn check_document(file: Vec<u8>) {
    if let FileText::Text { text, .. } = fuzzing::parse_document(file) {
        assert!(!text.trim().is_empty() && text.len() <= MAX_TEXT_BYTES);
        assert_visible(&text);
    }
}

/// The input is the XML of an Office file's main part, of its styles, and of a part that stands for all the others.
/// The harness zips them, since random changes to a zip archive only break its checksums.
pub fn office(input: &[u8]) {
    let [main, styles, other] = pieces(input);
    let links = |links: &[(&str, &str)]| {
        let link = |(kind, part): &(&str, &str)| format!("<Relationship Id='{kind}' Type='{kind}' Target='{part}'/>");
        format!("<Relationships>{}</Relationships>", links.iter().map(link).collect::<String>())
    };
    let others = ["worksheet", "sharedStrings", "slide", "numbering", "footnotes"].map(|kind| (kind, "other"));
    let mut archive = zip::ZipWriter::new(Cursor::new(Vec::new()));
    for (name, xml) in [
        ("_rels/.rels", links(&[("officeDocument", "main")])),
        ("_rels/main.rels", links(&[&others[..], &[("styles", "styles")]].concat())),
        ("main", main),
        ("styles", styles),
        ("other", other),
    ] {
        let stored = zip::write::SimpleFileOptions::default().compression_method(zip::CompressionMethod::Stored);
        archive.start_file(name, stored).unwrap();
        archive.write_all(xml.as_bytes()).unwrap();
    }
    check_document(archive.finish().unwrap().into_inner());
}

/// The input is a whole PDF file if it starts like one, and otherwise the drawing commands of a page.
pub fn pdf(input: &[u8]) {
    if input.starts_with(b"%PDF") {
        return check_document(input.to_vec());
    }
    let start = format!(
        "%PDF-1.4\n1 0 obj <</Type/Catalog/Pages 2 0 R>> endobj\n2 0 obj <</Type/Pages/Kids[3 0 R]/Count 1>> endobj\n\
         3 0 obj <</Type/Page/Parent 2 0 R/MediaBox[0 0 600 800]/Contents 4 0 R\
         /Resources<</Font<</F<</Type/Font/Subtype/Type1/BaseFont/Helvetica>>>>>>>> endobj\n\
         4 0 obj <</Length {}>> stream\n",
        input.len()
    );
    check_document([start.as_bytes(), input, b"\nendstream endobj\ntrailer <</Root 1 0 R>>\n%%EOF\n"].concat());
}
