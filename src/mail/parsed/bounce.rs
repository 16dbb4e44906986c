//! Reads from a bounce which mail failed, and for whom.

use super::{
    Findings,
    header::Headers,
    mime::{Buffers, Kind, Part},
    report::{self, Outcome},
    senders,
};
use crate::mail::{
    Address,
    plain::{head, one_line},
};

const MAX_IDS: usize = 10;
const MAX_REASON_CHARS: usize = 300;
/// How much of each text part of a bounce is searched.
const TEXT_CHARS: usize = 64 << 10;
/// Words by which a mail server's note says that it is still trying.
const DELAY_WORDS: [&str; 5] = ["delay", "not yet been delivered", "will be retried", "warning", "still trying"];

pub struct Bounce {
    /// The Message-IDs that the failed mail may have had, the likeliest first.
    pub message_ids: Vec<String>,
    failures: Vec<Outcome>,
}

impl Bounce {
    /// `None` unless the message says that mail has failed for good.
    pub fn read(raw: &[u8]) -> Option<Bounce> {
        let (buffers, findings) = (Buffers::new(), &mut Findings::default());
        let message = Part::message(raw, &buffers, findings);
        let (mut reports, mut message_ids, mut text) = (Vec::new(), Vec::new(), String::new());
        for part in message.leaves() {
            match part.kind() {
                Kind::Report => reports.extend(report::outcomes(&part.bytes(), findings)),
                Kind::Message | Kind::MessageHeaders => {
                    message_ids.extend(Headers::split(part.bytes().trim_ascii_start(), findings).0.ids("message-id"));
                }
                Kind::Plain => text.extend([head(&String::from_utf8_lossy(&part.bytes()), TEXT_CHARS), "\n"]),
                _ => {}
            }
        }
        let failures = match reports.is_empty() {
            true => failures_in_text(&message.headers, &text, findings),
            false => reports.into_iter().filter(|outcome| !outcome.failed.is_empty()).collect(),
        };
        message_ids.extend(text.lines().filter_map(quoted_message_id));
        message_ids.extend(message.headers.ids("in-reply-to"));
        message_ids.truncate(MAX_IDS);
        (!failures.is_empty()).then_some(Bounce { message_ids, failures })
    }

    pub fn reason(&self) -> String {
        shown(&self.failures[0])
    }

    pub fn reason_for(&self, recipient: &Address) -> Option<String> {
        self.failures.iter().find(|failure| recipient.is_among(&failure.failed)).map(shown)
    }
}

fn shown(failure: &Outcome) -> String {
    one_line(head(&failure.line, MAX_REASON_CHARS)).into_owned()
}

/// Some mail servers write a bounce as plain text, with the failed mail's headers below it.
fn failures_in_text(headers: &Headers, text: &str, findings: &mut Findings) -> Vec<Outcome> {
    let subject = headers.text("subject", findings).unwrap_or_default();
    let own_words: Vec<_> = text.lines().take_while(|line| !starts_quoted_mail(line)).collect();
    let wording = own_words.join(" ").to_lowercase();
    let failed: Vec<String> = match headers.get("x-failed-recipients") {
        Some(list) => list.split(',').map(|address| address.trim().to_owned()).collect(),
        None if headers.get("from").is_some_and(|from| senders::is_mail_system(&from))
            && super::phrases::automatic::reads_as_bounce(&wording)
            && !DELAY_WORDS.iter().any(|word| wording.contains(word)) =>
        {
            let words = wording.split(|c: char| c.is_whitespace() || "<>()[]\":;,".contains(c));
            words.filter(|word| word.contains('@')).map(|word| word.trim_end_matches('.').to_owned()).collect()
        }
        None => return Vec::new(),
    };
    vec![Outcome { line: subject, failed }]
}

fn starts_quoted_mail(line: &str) -> bool {
    let name = line.split(':').next().unwrap_or_default().to_ascii_lowercase();
    matches!(name.as_str(), "return-path" | "received" | "message-id" | "dkim-signature")
}

fn quoted_message_id(line: &str) -> Option<String> {
    let (name, value) = line.split_once(':')?;
    name.trim().eq_ignore_ascii_case("message-id").then(|| value.trim().trim_matches(['<', '>']).to_owned())
}

#[cfg(test)]
mod tests {
    use super::*;

    fn report(action: &str) -> String {
        format!(
            "From: MAILER-DAEMON@mx.test\r\nContent-Type: multipart/report; boundary=b\r\n\r\n--b\r\n\r\nSorry.\r\n\
             --b\r\nContent-Type: message/delivery-status\r\n\r\nReporting-MTA: dns; mx.test\r\n\r\n\
             Final-Recipient: rfc822; ann@home.test\r\nOriginal-Recipient: rfc822;Ann@work.test\r\nAction: {action}\r\n\
             Status: 5.1.1\r\n\r\n--b\r\nContent-Type: text/rfc822-headers\r\n\r\nMessage-ID: <ours@bot.test>\r\n--b--\r\n"
        )
    }

    fn note(words: &str) -> String {
        format!(
            "From: MAILER-DAEMON@mx.test\r\nSubject: Notice\r\n\r\n{words}\r\n\r\nMessage-ID: <ours@bot.test>\r\nTo: bob@work.test\r\n"
        )
    }

    #[test]
    fn a_failure_names_the_mail_and_only_the_recipients_that_it_failed_for() {
        let plain =
            note("I wasn't able to deliver your message. This is a permanent error.\r\n<ann@work.test>: no such user");
        let in_sentences = ["ann@work.test.", "Ann (ann@work.test)", "\"ann@work.test\";"]
            .map(|recipient| note(&format!("Your message could not be delivered to {recipient}")));
        for raw in [report("failed"), plain].into_iter().chain(in_sentences) {
            let bounce = Bounce::read(raw.as_bytes()).unwrap();
            assert_eq!(bounce.message_ids, ["ours@bot.test"]);
            assert!(bounce.reason_for(&"ann@work.test".parse().unwrap()).is_some(), "{raw}");
            assert!(bounce.reason_for(&"bob@work.test".parse().unwrap()).is_none(), "{raw}");
        }
    }

    #[test]
    fn a_delay_and_a_receipt_are_no_bounce() {
        let delay = note("Your message could not be delivered for 4 hours. It will be retried.");
        for raw in [report("delayed"), report("delivered"), delay, note("Welcome to your new mailbox.")] {
            assert!(Bounce::read(raw.as_bytes()).is_none(), "{raw}");
        }
    }
}
