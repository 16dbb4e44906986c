use proptest::prelude::*;

use super::parsed;

const REPLY: &str = "Subject: Re: Crates\nIn-Reply-To: <1@example.com>";
const ATTRIBUTION: &str = "On Tue, 5 Jan 2027 at 09:12, Depot <depot@example.com> wrote:";
const OUTLOOK: &str =
    "From: Depot <depot@example.com>\nSent: Tuesday, January 5, 2027 9:12 AM\nTo: Owner\nSubject: Crates";

/// A reply of "Twelve." above the entries LATEST and OLDER.
#[track_caller]
fn assert_entries(headers: &str, body: &str) {
    let text = parsed(headers, body).text;
    assert_eq!(text.trimmed(true), "Twelve.", "{body}");
    assert!(text.trimmed(false).ends_with("LATEST"), "{}", text.trimmed(false));
    assert!(text.whole().contains("OLDER"));
}

#[track_caller]
fn assert_kept(headers: &str, body: &str) {
    let text = parsed(headers, body).text;
    assert_eq!(text.trimmed(true), text.whole());
    assert_eq!(text.trimmed(false), text.whole());
}

#[test]
fn quotes_under_an_attribution_are_trimmed() {
    for line in [
        ATTRIBUTION,
        "On Tue, Jan 5, 2027 at 9:12\u{202f}AM The Depot at the North Quay <\ndepot@example.com>\nwrote:",
        "On 1/5/27 09:12, Depot wrote:",
        "Am Di., 5. Jan. 2027 um 09:12 Uhr schrieb Depot <\ndepot@example.com>:",
        "Le mar. 5 janv. 2027 à 09:12, Depot <depot@example.com> a\nécrit\u{a0}:",
        "El 5/1/27 a las 9:12, Depot escribió:",
        "вт, 5 янв. 2027 г. в 09:12, Depot <depot@example.com>:",
        "2027年1月5日(火) 9:12 Depot <depot@example.com>:",
        "Depot <depot@example.com> 于2027年1月5日周二 09:12写道：",
        "Depot <depot@example.com> schrieb am Di., 5. Jan. 2027,\n09:12:",
        "Depot kirjoitti 5.1.2027 klo 9.12:",
        "Depot <depot@example.com> writes:",
    ] {
        let inner = line.replace('\n', "\n> ");
        assert_entries(REPLY, &format!("Twelve.\n\n{line}\n\n> LATEST\n>\n> {inner}\n>> OLDER\n"));
    }
    assert_entries(REPLY, &format!("Twelve.\n{ATTRIBUTION}\n> LATEST\n> {ATTRIBUTION}\n> > OLDER"));
    assert_entries(REPLY, &format!("Twelve.\n\n> {ATTRIBUTION}\n> \n> LATEST\n> \n>> {ATTRIBUTION}\n>> OLDER"));
    assert_entries(REPLY, &format!("Twelve.\n\n{ATTRIBUTION}\nLATEST\n\n{ATTRIBUTION}\nOLDER"));
}

#[test]
fn history_under_a_header_block_is_trimmed() {
    for block in [
        OUTLOOK,
        &format!("________________________________\n{OUTLOOK}"),
        &format!("-----Original Message-----\n{OUTLOOK}"),
        "*From:* Depot\n*Sent:* 5 January 2027\n*To:* a@example.com;\nb@example.com\n*Subject:* Crates",
        "Von: Depot\nGesendet: Dienstag, 5. Januar 2027 09:12\nAn: Owner\nBetreff: Kisten",
        "De\u{a0}: Depot\nEnvoyé\u{a0}: mardi 5 janvier 2027\nÀ\u{a0}: Owner\nObjet\u{a0}: Caisses",
        "Date: Tue, 5 Jan 2027 09:12:00 +0000\nSubject: Crates\nFrom: depot@example.com\nTo: owner@example.com",
        "________________\nSubject: Crates\nTo: Owner\nFrom: Depot\nDate: 5 January 2027",
        "差出人: Depot\n送信日時: 2027年1月5日 9:12\n宛先: Owner\n件名: 箱",
        "------------------ 原始邮件 ------------------\n发件人：Depot\n发送时间：2027年1月5日\n主题：箱",
        "__________\nSaatja: Depot <depot@example.com>\nSaadetud: 5. jaanuar 2027\nAdressaat: Owner\nTeema: Kastid",
    ] {
        assert_entries(REPLY, &format!("Twelve.\n\n{block}\n\nLATEST\n\n{block}\n\nOLDER"));
    }
    assert_entries(REPLY, &format!("Twelve.\n\n{OUTLOOK}\n\nLATEST\n\n{ATTRIBUTION}\n> OLDER"));
    assert_entries(
        REPLY,
        &format!("Twelve.\n\n{ATTRIBUTION}\n> LATEST\n>\n> {}\n>\n> OLDER", OUTLOOK.replace('\n', "\n> ")),
    );
}

#[test]
fn html_history_is_trimmed() {
    let attribution =
        ATTRIBUTION.replace("<depot@example.com>", "&lt;<a href=mailto:depot@example.com>depot@example.com</a>&gt;");
    let block = OUTLOOK.replace('<', "&lt;").replace('\n', "<br>");
    for quote in [
        format!(
            "<br><div class=gmail_quote><div class=gmail_attr>{attribution}<br></div><blockquote>{{}}</blockquote></div>"
        ),
        format!("<div><br><blockquote type=cite><div>{attribution}</div><br><div>{{}}</div></blockquote></div>"),
        format!(
            "<div><blockquote type=cite>{attribution}<br><br></blockquote></div><blockquote type=cite>{{}}</blockquote>"
        ),
        format!("<hr style='display:inline-block'><div id=divRplyFwdMsg>{block}<div>&nbsp;</div></div><div>{{}}</div>"),
        format!("<div style='border-top:solid'><p class=MsoNormal>{block}</p></div><p class=MsoNormal>&nbsp;</p>{{}}"),
        format!("<div class=yahoo_quoted><div>{attribution}</div><div>{{}}</div></div>"),
    ] {
        let latest = format!("<div>LATEST</div>{}", quote.replace("{}", "OLDER"));
        assert_entries(
            &format!("{REPLY}\nContent-Type: text/html"),
            &format!("<div>Twelve.</div>{}", quote.replace("{}", &latest)),
        );
    }
}

#[test]
fn a_signature_below_the_quote_stays() {
    for signature in [
        "-- \nThe Yard",
        "Sent from my phone",
        "Kind regards,\nThe Yard",
        "__________\nyard list",
        "Ann de Vries\nThe Yard\n+44 20 7946 0000",
    ] {
        let text = parsed(REPLY, format!("Twelve.\n\n{ATTRIBUTION}\n> LATEST\n\n{signature}")).text;
        assert_eq!(text.trimmed(true), format!("Twelve.\n\n{signature}"));
    }
}

#[test]
fn unknown_text_below_the_quote_keeps_only_the_latest_entry() {
    let body = format!("Twelve.\n\n{ATTRIBUTION}\n> LATEST\n>\n> {ATTRIBUTION}\n>> OLDER\n\nsaving paper since 1990");
    let text = parsed(REPLY, body).text;
    assert_eq!(text.trimmed(true), format!("Twelve.\n\n{ATTRIBUTION}\n> LATEST\n\nsaving paper since 1990"));
}

#[test]
fn rewrapped_quotes_are_still_quotes() {
    let long = "a line that was so long that some gateway wrapped it once more at its";
    assert_entries(
        REPLY,
        &format!("Twelve.\n\n{ATTRIBUTION}\n> LATEST\n>\n> {ATTRIBUTION}\n>> {long}\nown margin.\n>> OLDER"),
    );
    // In the latest entry the unmarked line might be an answer.
    assert_kept(REPLY, &format!("Hello.\n\n{ATTRIBUTION}\n> {long}\ntwelve\n> Thanks"));
}

#[test]
fn a_label_typed_above_a_header_block_stays() {
    for gap in ["\n", "\n\n", "\n________________\n"] {
        let text = parsed(REPLY, format!("Book it.\nDate: 9 May 2027{gap}{OUTLOOK}\n\nLATEST")).text;
        assert_eq!(text.trimmed(true), "Book it.\nDate: 9 May 2027");
    }
}

#[test]
fn answers_among_and_below_quotes_stay() {
    let inline = format!("Hello,\n\n{ATTRIBUTION}\n> How many?\n\nTwelve.\n\n> When?\nFriday.");
    assert_kept(REPLY, &inline);
    assert_eq!(parsed(REPLY, format!("{inline}\n\n> Thanks,\n> Depot")).text.trimmed(true), inline);
    assert_kept(REPLY, &format!("{ATTRIBUTION}\n> How many?\n\nThanks!"));
    assert_kept(REPLY, &format!("Hello,\n\n{OUTLOOK}\n\n> How many?\n\nTwelve."));
    for mark in ["| ", "    ", "Depot> "] {
        assert_kept(REPLY, &format!("Hello,\n\n{ATTRIBUTION}\n{mark}How many?\n\nTwelve."));
    }
    assert_kept(REPLY, &format!("{ATTRIBUTION}\n> Nothing was added to this."));
    assert_kept(REPLY, &format!("My answers are below.\n\n{OUTLOOK}\n\nHow many? TWELVE"));
}

#[test]
fn forwards_stay() {
    let chain = format!("{OUTLOOK}\n\nLATEST\n\n{ATTRIBUTION}\n> OLDER");
    for subject in [
        "FW: Crates",
        "WG: AW: Kisten",
        "[yard] TR : Caisses",
        "转发：箱",
        "Videresend: Kasser",
        "Redir.: Lăzi",
        "İLT: Kasalar",
    ] {
        assert_kept(&format!("Subject: {subject}\nIn-Reply-To: <1@example.com>"), &format!("See this.\n\n{chain}"));
    }
    assert_kept("Subject: For the diary", &format!("See this.\n\n{chain}"));
    assert_kept(REPLY, &format!("See this.\n\n-------- Weitergeleitete Nachricht --------\n{chain}"));
    assert_kept(REPLY, "See this.\n\n> Begin forwarded message:\n>\n> From: Depot\n>\n> LATEST");
}

#[test]
fn lookalikes_stay() {
    for body in [
        "The log says:\n> disk full",
        "Book this.\n\nFrom: Leeds\nTo: York\nDate: 5 January 2027\n\nThanks",
        "On 5 January 2027 the inspector wrote:\nthe roof is sound. Is it?",
        "Twelve.\n\n>From the gate, turn left.",
    ] {
        assert_kept(REPLY, body);
    }
    assert_kept("Subject: A motto", "I like this one.\n\n> Measure twice");
}

#[test]
fn pasted_mail_above_the_real_history_stays() {
    for pasted in ["From: Mill <mill@example.com>\nDate: 4 January 2027\nSubject: Flour\n", ATTRIBUTION] {
        let own = format!("Is this right?\n\n{pasted}\nTen sacks.\n\nAnd who pays?");
        for mark in ["", "> "] {
            assert_eq!(parsed(REPLY, format!("{own}\n\n{mark}{ATTRIBUTION}\n> LATEST")).text.trimmed(true), own);
        }
    }
}

#[test]
fn a_short_quote_without_an_author_is_a_citation() {
    assert_kept(REPLY, "Please translate this\n\n> Die Miete steigt.");
    assert_kept(REPLY, "Translate this\n\n> Die Miete steigt.\n\nand this\n\n> Ab Mai.");
    let long = "> A line of the earlier message.\n".repeat(100);
    assert_eq!(parsed(REPLY, format!("Twelve.\n\n{long}")).text.trimmed(true), "Twelve.");
}

#[test]
fn announced_answers_in_outlook_history_stay() {
    for hint in ["See below.", "My comments are in CAPS.", "Answered in green", "Siehe unten."] {
        assert_kept(REPLY, &format!("{hint}\n\n{OUTLOOK}\n\nHow many? TWELVE"));
    }
}

#[test]
fn vs_is_a_finnish_reply_and_a_norwegian_forward() {
    let finnish = "Lähettäjä: Depot\nLähetetty: 5. tammikuuta 2027\nAihe: Laatikot";
    assert_entries("Subject: VS: Laatikot", &format!("Twelve.\n\n{finnish}\n\nLATEST\n\n{finnish}\n\nOLDER"));
    let norwegian = "Fra: Depot\nSendt: 5. januar 2027\nEmne: Kasser";
    assert_kept(
        "Subject: VS: Kasser\nIn-Reply-To: <1@example.com>",
        &format!("Se her.\n\n{norwegian}\n\nLATEST\n\n{finnish}\n\nOLDER"),
    );
}

proptest! {
    #[test]
    fn trimming_only_leaves_lines_out(
        lines in prop::collection::vec(("(> ?){0,3}", prop::sample::select(vec![ATTRIBUTION, OUTLOOK, "", "-- ", "________", "x"])), 0..20),
    ) {
        let body: String = lines.iter().map(|(marks, text)| format!("{marks}{text}\n")).collect();
        let text = parsed(REPLY, format!("Twelve.\n{body}")).text;
        for trimmed in [text.trimmed(true), text.trimmed(false)] {
            let mut whole = text.whole().lines().map(str::trim);
            prop_assert!(trimmed.starts_with("Twelve."));
            prop_assert!(trimmed.lines().map(str::trim).all(|line| line.is_empty() || whole.any(|other| other == line)));
        }
    }
}
