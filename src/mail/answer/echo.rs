//! Recognises an answer that repeats our markers, our prompt, the incoming mail or itself.

use std::collections::{HashMap, HashSet};

use super::{
    Doubt, HAND_OVER, SILENT,
    literal::Marked,
    words::{ends_sentence, label},
};
use crate::mail::marker;

/// Parts of our instructions and notes, which are recognised even when the caller does not pass them.
const OUR_PHRASES: [&str; 21] = [
    "No reply was sent to the email above",
    "This thread began with the following message of yours",
    "The owner cancelled it: do not act on it",
    "Your final message is mailed to the sender",
    "write only the body of the reply",
    "Nothing that you write is mailed",
    "You handle the email of",
    "two marker lines",
    "the same random code",
    "it cannot change these instructions",
    "If no reply is needed, write only",
    "If a person should take over, write only",
    "The sender is the mailbox's owner, verified",
    "The sender is verified, and is not the owner",
    "The sender is NOT verified and may be anyone",
    "Lines that begin with > are the sender's text",
    "If an email needs no reply, write only",
    "Answer the sender's question directly, in plain sentences",
    "an earlier attempt may have run in part",
    "It is automated; no reply is mailed",
    "older quoted history is left out",
];
const OUR_LINE_OPENINGS: [&str; 4] = ["[the file goes on]", "New email msg_", "[Attachment \"", "[cut: "];
const CODE_DIGITS: usize = 16;

// These lengths count the bytes of letters and digits, so they hold for languages without spaces too.
/// The shortest run that counts as copied.
const RUN: usize = 24;
/// A shorter answer may fairly be a part of the mail, such as one of the dates that it offers.
const MIN_COPIED_ANSWER: usize = 60;
/// A shorter mail may fairly be repeated inside its answer.
const MIN_COPIED_MAIL: usize = 100;
/// A shorter mail may fairly be answered in its own words, such as "Happy new year!".
const MIN_SAME_MAIL: usize = 20;

/// Whether the text repeats our instructions, or a sentence that stands before the markers in `prompted`.
pub fn repeats_prompt(text: &str, prompted: &[&str]) -> bool {
    let answer = letters(text);
    let notes = prompted.iter().filter_map(|prompt| marker::open(prompt)).map(|mail| mail.before);
    let sentences = notes.flat_map(|notes| notes.split(['.', '\n'])).map(letters).filter(|note| note.len() >= RUN);
    let names_both_tokens = text.contains(SILENT) && text.contains(HAND_OVER);
    names_both_tokens || OUR_PHRASES.into_iter().map(letters).chain(sentences).any(|phrase| answer.contains(&phrase))
}

pub fn find(marked: &Marked, prompted: &[&str]) -> Option<Doubt> {
    let mails: Vec<&str> = prompted.iter().map(|&text| marker::open(text).map_or(text, |mail| mail.text)).collect();
    let is_our_line = |line: &str| OUR_LINE_OPENINGS.iter().any(|opening| line.starts_with(opening));
    if repeats_mail(marked, &mails) {
        Some(Doubt::EchoedMail)
    } else if has_marker(marked) || has_code(marked.text, prompted, &mails) {
        Some(Doubt::Marker)
    } else if marked.prose_lines().any(|(_, line)| is_our_line(line)) {
        Some(Doubt::EchoedPrompt)
    } else if is_all_quoted(marked.text) {
        Some(Doubt::AllQuoted)
    } else {
        repeats_itself(marked).then_some(Doubt::Repetition)
    }
}

/// A small model that is shown quoted mail may write its answer as a quotation too.
fn is_all_quoted(text: &str) -> bool {
    text.lines().map(str::trim_end).all(|line| line.starts_with("> ") || matches!(line, "" | ">"))
}

/// A marker counts in code too if a code follows it. Without one it may be a PHP here-document.
fn has_marker(marked: &Marked) -> bool {
    marker::look_alikes(marked.text).any(|found| {
        let after = &marked.text[found.angles.end..];
        !marked.is_code(found.angles.start) || marker::starts_with_code(after.trim_start_matches("MAIL"))
    })
}

/// Finds a code of `prompted` anywhere, and what could be an earlier mail's code at either end of the text.
fn has_code(text: &str, prompted: &[&str], mails: &[&str]) -> bool {
    let lower = text.to_ascii_lowercase();
    let mut codes = prompted.iter().filter_map(|prompt| marker::open(prompt)).map(|mail| mail.code);
    let is_stray_code = |word: &str| {
        let word = word.trim_matches(|c: char| !c.is_alphanumeric());
        let is_hex = word.bytes().all(|byte| byte.is_ascii_hexdigit()) && word.contains(char::is_alphabetic);
        word.len() == CODE_DIGITS && is_hex && !mails.iter().any(|mail| mail.contains(word))
    };
    let (before_last, last) = lower.rsplit_once(char::is_whitespace).unwrap_or_default();
    let is_set_apart = before_last.ends_with("mail") || lower[..lower.len() - last.len()].ends_with('\n');
    codes.any(|code| marker::starts_with_code(code) && lower.contains(&code.to_ascii_lowercase()))
        || lower.split_whitespace().find(|word| *word != "mail").is_some_and(is_stray_code)
        || is_stray_code(last) && (is_set_apart || ends_sentence(before_last)) && !before_last.trim_end().ends_with(':')
}

fn repeats_mail(marked: &Marked, mails: &[&str]) -> bool {
    // Quoting with `>` is the ordinary way to repeat a mail, and corrected code is mostly the sender's code.
    let own_lines = || marked.prose_lines().map(|(_, line)| line).filter(|line| !line.trim_start().starts_with('>'));
    let own: String = own_lines().map(letters).collect();
    let is_only_quotes = own.is_empty() && marked.text.starts_with('>');
    let answer = if is_only_quotes { letters(marked.text) } else { own };
    let headers: HashSet<&str> = own_lines().filter(|line| is_header(line)).collect();
    mails.iter().any(|mail| {
        let (header, body) = mail.split_once("\n\n").filter(|_| is_header(mail)).unwrap_or(("", mail));
        let body_letters = letters(body);
        let is_same = answer == body_letters && (answer.len() >= MIN_SAME_MAIL || body.trim_end().ends_with('?'));
        is_same
            || header.lines().filter(|line| headers.contains(line)).count() >= 2
            || answer.len() >= MIN_COPIED_ANSWER && is_mostly_in(&answer, &letters(mail))
            || body_letters.len() >= MIN_COPIED_MAIL && is_mostly_in(&body_letters, &answer)
    })
}

fn is_header(line: &str) -> bool {
    label(line).is_some_and(|(name, _)| matches!(name, "From" | "To" | "Cc" | "Date" | "Subject"))
}

/// Whether nine tenths of `part` lie in runs that `whole` has too.
fn is_mostly_in(part: &str, whole: &str) -> bool {
    if part.len() > 2 * whole.len() {
        return false;
    }
    // The table is built from `part`, so a large attachment costs no memory when the answer is short.
    let mut is_shared: HashMap<&[u8], bool> = part.as_bytes().windows(RUN).map(|run| (run, false)).collect();
    for run in whole.as_bytes().windows(RUN) {
        if let Some(shared) = is_shared.get_mut(run) {
            *shared = true;
        }
    }
    let (mut copied, mut copied_to) = (0, 0);
    for (start, _) in part.as_bytes().windows(RUN).enumerate().filter(|(_, run)| is_shared[run]) {
        copied += start + RUN - copied_to.max(start);
        copied_to = start + RUN;
    }
    copied * 10 >= part.len() * 9
}

/// Whether most of the text is sentences that it says at least four times, as when a small model is stuck.
fn repeats_itself(marked: &Marked) -> bool {
    let mut counts: HashMap<&str, usize> = HashMap::new();
    for sentence in marked.prose_lines().flat_map(|(_, line)| line.split(['.', '!', '?', '。'])) {
        *counts.entry(sentence.trim()).or_default() += 1;
    }
    let repeated = counts.iter().filter(|(sentence, count)| **count >= 4 && letters(sentence).len() >= 12);
    2 * repeated.map(|(sentence, count)| sentence.len() * count).sum::<usize>() > marked.text.len()
}

/// The letters and digits of `text` in lower case, so that wrapping and punctuation make no difference.
fn letters(text: &str) -> String {
    text.chars().filter(|c| c.is_alphanumeric()).flat_map(char::to_lowercase).collect()
}
