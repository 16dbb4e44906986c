//! How much history is shown to a reader with and without the parent.

use super::parsed;
use crate::mail::parsed::{Context, Parent};

const HEADERS: &str = "To: The Depot <depot@example.com>\nSubject: Re: Crates\nIn-Reply-To: <1@example.com>";
const QUESTIONS: &str = "Do you want pine or oak crates?\nShall we deliver them?";

fn shown(body: &str, parent: Parent) -> String {
    let mailbox = &"depot@example.com".parse().unwrap();
    parsed(HEADERS, body).text.shown(&Context { mailbox, parent }).into_owned()
}

/// `text` as `author`'s entry, quoted with `>`.
fn quote(author: &str, text: &str) -> String {
    format!("On Tue, 5 Jan 2027 at 09:12, {author} wrote:\n> {}", text.replace('\n', "\n> "))
}

/// `text` as an entry under Outlook's header block.
fn block(from: &str, to: &str, text: &str) -> String {
    format!("From: {from}\nSent: 5 January 2027 09:12\nTo: {to}\nSubject: The Depot\n\n{text}")
}

#[test]
fn a_quote_that_repeats_the_parent_is_left_out() {
    for quoted in [
        QUESTIONS,
        "Do you want *pine* or oak\ncrates? Shall we\u{a0}deliver them?",
        "Do you want pine<https://example.com/pine> or oak crates?",
    ] {
        let body = format!("Oak; see my order.\n\n{}", quote("Depot <depot@example.com>", quoted));
        assert_eq!(shown(&body, Parent::Held(QUESTIONS)), "Oak; see my order.");
    }
}

#[test]
fn answers_typed_into_the_quote_stay() {
    for quoted in [
        "Do you want pine or oak crates? oak crates\nShall we deliver them?",
        "Do you want pine or oak crates?\nShall we deliver them? ✔",
        "Do you want ~~pine~~ or oak crates?\nShall we deliver them?",
        "Do you want oak crates?\nShall we deliver them?",
    ] {
        let older = quote("Ann <ann@example.com>", "OLDER");
        for entry in
            [quote("Depot", &format!("{quoted}\n\n{older}")), block("Depot", "Ann", &format!("{quoted}\n\n{older}"))]
        {
            let text = shown(&format!("Here you go.\n\n{entry}"), Parent::Held(QUESTIONS));
            assert!(quoted.lines().all(|line| text.contains(line)) && !text.contains("OLDER"), "{text}");
        }
    }
}

#[test]
fn announced_answers_stay_where_they_cannot_be_compared_or_lie_deeper() {
    let entry = quote("Depot", "Shall we deliver them? Yes");
    assert!(shown(&format!("Answers inline.\n\n{entry}"), Parent::HeldUnread).ends_with("Yes"));
    assert_eq!(shown(&format!("Fine.\n\n{entry}"), Parent::HeldUnread), "Fine.");

    let parent = format!("Any news?\n\n{}", quote("Depot", QUESTIONS));
    let body = format!("Answers inline.\n\n{} Yes", quote("Depot", &parent));
    assert_eq!(shown(&body, Parent::Held(&parent)), body);
}

#[test]
fn history_that_the_mailbox_took_no_part_in_is_content() {
    for author in ["Ann <ann@example.com>", "The Depot <old.depot@example.com>", "Ann"] {
        let body = format!("Please book it.\n\n{}", quote(author, &format!("Agreed.\n\n{}", quote("Bo", "OLDEST"))));
        assert_eq!(shown(&body, Parent::Absent), body);
    }
    let body = format!("Please book it.\n\n{}\n\n{}", block("Ann", "Bo", "Agreed."), block("Bo", "Ann", "OLDEST"));
    assert_eq!(shown(&body, Parent::Absent), body);
}

#[test]
fn history_ends_with_the_latest_entry_that_the_mailbox_took_part_in() {
    let oldest = block("Ann", "Bo", "OLDEST");
    for ours in [
        block("Bot <DEPOT@example.com>", "Ann", "OURS"),
        block("Ann <ann@example.com>", "Bo; depot+crates@example.com", "OURS"),
        block("The Depot", "Ann", "OURS"),
    ] {
        let kept = format!("Back to you.\n\n{}\n\n{ours}", block("Ann", "Bo", "ASIDE"));
        assert_eq!(shown(&format!("{kept}\n\n{oldest}"), Parent::Absent), kept);
    }
}

#[test]
fn only_a_text_with_history_needs_the_parent() {
    assert!(!parsed(HEADERS, "Twelve.").text.quotes_history());
    assert!(parsed(HEADERS, format!("Twelve.\n\n{}", quote("Depot", QUESTIONS))).text.quotes_history());
}
