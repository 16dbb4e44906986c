use jiff::tz::{TimeZone, offset};
use proptest::prelude::*;

use super::*;
use crate::mail::fold::fold;

fn parse(text: &str) -> Result<Query, QueryError> {
    search(text, &TimeZone::fixed(offset(2)))
}

fn show_all(clauses: &[Clause], separator: &str) -> String {
    clauses.iter().map(show).collect::<Vec<_>>().join(separator)
}

fn show(clause: &Clause) -> String {
    match clause {
        Clause::Not(clause) => format!("!{}", show(clause)),
        Clause::Any(members) => format!("({})", show_all(members, " | ")),
        Clause::All(members) => format!("({})", show_all(members, " & ")),
        Clause::Term(Term::Text { field, words, prefix }) => {
            let field = field.map(|field| format!("{field:?}:")).unwrap_or_default();
            format!("{field}{words}{}", if *prefix { "*" } else { "" })
        }
        Clause::Term(term) => format!("{term:?}").replace('"', ""),
    }
}

#[test]
fn search_syntax() {
    for (text, expected) in [
        ("", ""),
        ("Crème brûlée", "(creme | cremes) & (brulee | brulees)"),
        (
            r#"copies classes day bus "invoice" from:sales"#,
            "(copies | copie | copy) & (classes | classe | class) & (day | days) & (bus | buses) & invoice & From:sales",
        ),
        (r#""long ladder" “side gate” conf*"#, "long ladder & side gate & conf*"),
        (r#""roof surv"* 東京*"#, "roof surv* & 東 京"),
        ("a b OR c -d", "a & (b | c) & !d"),
        ("-(a OR b) AND NOT c", "!(a | b) & !c"),
        ("(a b) OR c", "((a & b) | c)"),
        (r#"From:ann@example.com cc: bo subject:"a b""#, "From:ann example com & To:bo & Subject:a b"),
        ("from:(ann OR bo) -filename:mp3", "(From:ann | From:bo) & !Filename:mp3"),
        ("label:E2A:Held -is:read is:sent has:attachment", "Label(e2a:held) & Unread & !Inbound & HasAttachment"),
        ("after:2026/3/1 before:2026-03-02T10:00:00Z", "After(2026-02-28T22:00:00Z) & Before(2026-03-02T10:00:00Z)"),
    ] {
        assert_eq!(show_all(&parse(text).unwrap().all, " & "), expected, "{text}");
    }
}

#[test]
fn anything_else_is_text() {
    for (text, expected) in [
        ("C++ a@b.com", "c & a b com"),
        ("http://x re:foo size: to:", "http x & re foo & (size | sizes) & to"),
        (r#"5" up "on"#, "5 & up & on"),
        ("OR it - so & --go :) OR", "it & so & go"),
        ("(x NEAR(a, b", "x & (near | nears) & (a & b)"),
        (r#"" * ?! -"#, "Nothing"),
        ("from:@", "Nothing"),
    ] {
        assert_eq!(show_all(&parse(text).unwrap().all, " & "), expected, "{text}");
    }
}

#[test]
fn search_errors_name_the_cause() {
    for (text, expected) in [
        ("before:soon", r#""soon" is not a date"#),
        ("after:3/4/26", "not a date"),
        ("after:2026-02-30", "not a date"),
        ("is:purple", r#""purple" for is:"#),
        ("has:pdf", "use attachment"),
        ("ab*", "at least 3 letters"),
        (&"(".repeat(17), "16 deep"),
        (&"a".repeat(1001), "longer than 1000"),
    ] {
        assert!(parse(text).unwrap_err().to_string().contains(expected), "{text}");
    }
}

#[test]
fn filter_syntax() {
    for (text, expected) in [
        ("label:a OR label:e2a:b AND NOT label:c", "(Label(a) | Label(e2a:b)) & !Label(c)"),
        (
            r#"-(from:x.example subject : "say \"hi\"*")"#,
            r"!(Like(From, [, x.example, ]) & Like(Subject, [, say \hi\, , ]))",
        ),
        ("subject:a*b from!=c", "Like(Subject, [, a, b, ]) & !Like(From, [c])"),
        ("created=2026-07-01", "After(2026-07-01T00:00:00Z) & Before(2026-07-02T00:00:00Z)"),
        ("created>2026-07-01 created<=2026-07-03", "After(2026-07-02T00:00:00Z) & Before(2026-07-04T00:00:00Z)"),
        ("created>=2026-07-01T12:00:00+02:00", "After(2026-07-01T10:00:00Z)"),
    ] {
        assert_eq!(show_all(&filter(text).unwrap().all, " & "), expected, "{text}");
    }
}

#[test]
fn filter_errors_give_a_column() {
    for (text, expected) in [("body:x", 1), ("label:a AND", 12), ("label>a", 6), ("(label:é", 9), ("from:\"x", 6)] {
        assert!(matches!(filter(text), Err(QueryError::BadFilter { column, .. }) if column == expected), "{text}");
    }
}

#[test]
fn snippets_surround_the_first_match() {
    let snippet = |query, text: &str| parse(query).unwrap().snippet(text);
    assert_eq!(snippet("strasse", "Die\nStraße\x1b ist zu").as_deref(), Some("Die Straße ist zu"));
    assert!(snippet(r#""free of charge""#, "Free, it is free of - charge").is_some());
    assert!(snippet(r#""a la creme""#, "pie a la crème").is_some());
    assert!(snippet("納期", "部品の納期は").is_some());
    assert!(snippet(r#""long lad"*"#, "a LONG,\nladder").is_some());
    assert_eq!(snippet("perl", "properly ©Perl’s").as_deref(), Some("properly ©Perl’s"));
    assert_eq!(snippet("perl", "properly © éperl pro\u{ad}perl"), None);
    assert_eq!(snippet(r#"lad "ladder long" -long from:a"#, "a long ladder"), None);

    let found = snippet("needle", &format!("{0}needle {0}", "some hay ".repeat(100))).unwrap();
    assert!(found.starts_with('…') && found.ends_with('…') && found.contains("hay needle some"), "{found}");
    assert!((140..=162).contains(&found.chars().count()));
}

fn is_well_formed(clause: &Clause) -> bool {
    match clause {
        Clause::Not(inner) => !matches!(**inner, Clause::Not(_)) && is_well_formed(inner),
        Clause::Any(members) | Clause::All(members) => members.len() > 1 && members.iter().all(is_well_formed),
        Clause::Term(Term::Text { words, .. }) => {
            words.split(' ').all(|word| !word.is_empty() && word.chars().all(char::is_alphanumeric))
        }
        Clause::Term(_) => true,
    }
}

proptest! {
    #[test]
    fn typed_text_always_parses(text in r#"(OR|NOT|AND|from:|label:|[ ()"“:-]|[a-z]{3}\*|[^*:]){0,16}"#) {
        prop_assert!(parse(&text).unwrap().all.iter().all(is_well_formed));
    }

    #[test]
    fn filters_parse_or_are_refused(text in r#"(label:a|from:\*|created<2026-01-01| OR | AND |NOT |[ ()"\\-]|.){0,8}"#) {
        prop_assert!(filter(&text).unwrap_or_default().all.iter().all(is_well_formed));
    }

    #[test]
    fn a_word_finds_itself(word in "[a-zA-Zà-öα-ωа-яぁ-ゖ一-龥가-힣]{1,8}", before in ".{0,200}") {
        let snippet = parse(&format!("\"{word}\"")).unwrap().snippet(&format!("{before} {word}."));
        prop_assert!(snippet.is_some(), "{:?}", fold(&word));
    }
}
