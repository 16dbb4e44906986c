//! A server that has no extensions, and that fails on cue. These tests need no other program.

use serde_json::json;

use super::rig::*;
use crate::support::*;

const VOUCHED: &str = "Authentication-Results: mx.test; dmarc=pass header.from=example.com";

struct Scripted {
    device: Device,
    server: Fake,
    smtp: Smtp,
}

impl Scripted {
    fn new(account: &str) -> Scripted {
        let (server, smtp) = (Fake::start(), Smtp::start());
        Scripted {
            device: Device::new(server.port, &smtp, &format!("trust_results_from = 'mx.test'\n{account}"), ""),
            server,
            smtp,
        }
    }

    fn running() -> Scripted {
        let mut world = Scripted::new("");
        world.device.start();
        world
    }

    /// Delivers mail from the owner while the daemon is down, and starts it again.
    fn ask(&mut self, subjects: &[&str]) {
        self.device.kill();
        subjects.iter().for_each(|subject| self.server.deliver(&letter(OWNER, subject, &[VOUCHED])));
        self.device.daemon = Some(self.device.daemon(&[]));
    }

    /// Has `tamper` change the answers to the next `times` commands that contain `words`.
    fn spoil(&self, words: &'static str, mut times: usize, tamper: fn(String) -> String) {
        self.server.lock().tamper = Box::new(move |command, answer| {
            let applies = command.contains(words) && times > 0;
            times -= usize::from(applies);
            if applies { tamper(answer) } else { answer }
        });
    }

    #[track_caller]
    fn expect_answers(&self, subjects: &[&str]) {
        subjects.iter().for_each(|subject| assert_eq!(self.device.outcome_of(subject), "answered"));
        self.device.until_idle();
        assert_eq!(self.smtp.taken().len(), subjects.len());
    }
}

fn refuse(_: String) -> String {
    "TAG NO [UNAVAILABLE] try later".to_owned()
}

#[test]
fn without_idle_mail_comes_by_polling_and_the_reply_is_filed_in_a_new_sent_folder() {
    let world = Scripted::running();
    assert_eq!(world.device.status()["mailboxes"][0]["link"], "polling");
    world.server.deliver(&letter(OWNER, "Polled", &[VOUCHED]));
    world.expect_answers(&["Polled"]);
    let server = world.server.lock();
    assert_eq!(server.folders["INBOX"].1[0].flags, ["\\Answered"]);
    assert_eq!(Vec::from_iter(server.folders["Sent"].1.iter().map(|copy| &copy.raw)), [&world.smtp.taken()[0].raw]);
}

#[test]
fn a_tagged_no_after_part_of_an_answer_loses_nothing() {
    let mut world = Scripted::running();
    let first_then_no = |answer: String| format!("{}TAG NO some failed", &answer[..answer.rfind("* ").unwrap_or(0)]);
    world.spoil("INTERNALDATE", 3, first_then_no);
    world.ask(&["One", "Two"]);
    world.expect_answers(&["One", "Two"]);
    world.spoil("BODY.PEEK", 4, first_then_no);
    world.ask(&["Three", "Four"]);
    world.expect_answers(&["One", "Two", "Three", "Four"]);
}

#[test]
fn a_cut_in_the_middle_of_a_fetch_stores_no_fragment() {
    let mut world = Scripted::running();
    world.spoil("BODY.PEEK", 2, |answer| answer[..answer.rfind("About").unwrap()].to_owned());
    world.ask(&["One", "Two"]);
    world.expect_answers(&["One", "Two"]);
    assert!(world.device.ok(&["show", &world.device.id("Two")]).contains("About Two."));
}

#[test]
fn a_message_that_is_never_served_holds_up_no_other_and_is_reported_until_it_comes() {
    let mut world = Scripted::running();
    world.server.lock().tamper =
        Box::new(|_, answer| if answer.contains("About Broken") { refuse(answer) } else { answer });
    world.ask(&["Broken", "Fine"]);
    world.expect_answers(&["Fine"]);
    assert!(world.device.condition("sync_failing")["message"].as_str().unwrap().contains("message 1 in INBOX"));
    world.server.lock().tamper = Box::new(|_, answer| answer);
    world.ask(&[]);
    world.expect_answers(&["Broken", "Fine"]);
}

#[test]
fn a_message_that_makes_the_server_hang_up_or_is_larger_than_stated_holds_up_no_other() {
    let mut world = Scripted::running();
    world.server.lock().tamper = Box::new(|_, answer| match answer {
        _ if answer.contains("About Broken") => "* BYE cannot read it".to_owned(),
        _ if answer.contains("About Swollen") => "* 2 FETCH (UID 2 BODY[] {50000000}".to_owned(),
        _ => answer,
    });
    world.ask(&["Broken", "Swollen", "Fine"]);
    assert_eq!(world.device.outcome_of("Fine"), "answered");
    assert_eq!(world.device.all("Swollen")[0]["body_pending"], true);
    assert!(world.device.condition("sync_failing")["message"].as_str().unwrap().contains("message 1 in INBOX"));
}

#[test]
fn the_sent_copy_is_filed_after_a_temporary_refusal() {
    let mut world = Scripted::running();
    world.server.lock().folders.insert("Sent".into(), ("\\Sent", Vec::new()));
    world.spoil("APPEND", 1, refuse);
    world.ask(&["One"]);
    world.expect_answers(&["One"]);
    assert!(!world.device.log().contains("a change was refused"));
}

#[test]
fn a_session_that_gets_a_tagged_bad_is_replaced() {
    let mut world = Scripted::running();
    let mut logins = 0;
    world.server.lock().tamper = Box::new(move |command, answer| {
        logins += usize::from(command.starts_with("LOGIN"));
        if logins == 1 && command.starts_with("LIST") { "TAG BAD not connected".to_owned() } else { answer }
    });
    world.ask(&["One"]);
    world.expect_answers(&["One"]);
}

#[test]
fn much_old_mail_that_is_moved_is_mirrored_behind_new_mail() {
    let mut world = Scripted::running();
    world.device.kill();
    for subject in ["Old", "Older", "Oldest"] {
        let mut server = world.server.lock();
        let old = server.add("INBOX", &letter(OWNER, subject, &[VOUCHED]));
        (old.size, old.received_at) = (3 << 20, "2020-01-01T00:00:00Z".parse().unwrap());
    }
    world.ask(&["New"]);
    world.device.id("Older");
    world.expect_answers(&["New"]);
    let commands = world.server.lock().commands.clone();
    let download_of =
        |uids: &str| commands.iter().position(|it| it.starts_with(&format!("UID FETCH {uids} (UID BODY")));
    assert!(download_of("1,4").unwrap() < download_of("3").unwrap(), "{commands:#?}");
}

#[test]
fn a_vouching_server_does_not_make_unsigned_recipients_count() {
    let mut world = Scripted::running();
    let signature = "DKIM-Signature: v=1; a=rsa-sha256; d=example.com; s=key; h=from:to:subject; bh=AAAA; b=AAAA";
    world.server.deliver(&letter(OWNER, "Aimed", &[VOUCHED, signature, "To: ann@example.org", &format!("Cc: {BOT}")]));
    world.ask(&[]);
    assert_eq!(world.device.outcome_of("Aimed"), "held/unverified");
}

#[test]
fn the_mailboxs_own_tagged_address_gets_no_copy_of_a_reply() {
    let mut world = Scripted::running();
    world.server.deliver(&letter(OWNER, "Tagged", &[VOUCHED, &format!("To: {}", BOT.replace('@', "+shop@"))]));
    world.ask(&[]);
    world.expect_answers(&["Tagged"]);
    assert_eq!(world.smtp.taken()[0].recipients, [OWNER]);
}

#[test]
fn a_folder_that_cannot_be_opened_holds_up_no_mail_and_is_reported() {
    let mut world = Scripted::running();
    world.server.lock().folders.insert("Junk".into(), ("\\Junk", Vec::new()));
    world.spoil("Junk", usize::MAX, refuse);
    world.ask(&["Fine"]);
    world.expect_answers(&["Fine"]);
    assert!(world.device.condition("sync_failing")["message"].as_str().unwrap().contains("Junk cannot be opened"));
}

#[test]
fn a_message_past_the_size_limit_is_listed_and_never_downloaded() {
    let mut world = Scripted::running();
    world.device.kill();
    world.server.lock().add("INBOX", &letter(OWNER, "Huge", &[VOUCHED])).size = 41 << 20;
    world.ask(&["Small"]);
    assert_eq!(world.device.outcome_of("Small"), "answered");
    assert_eq!(world.device.all("Huge")[0]["body_pending"], true);
    assert!(
        !world
            .server
            .lock()
            .commands
            .iter()
            .any(|it| it.contains("FETCH 1 (UID BODY.PEEK[])") || it.contains("1:2 (UID BODY"))
    );
}

#[test]
fn without_move_and_uidplus_the_trash_gets_a_copy_and_nothing_is_expunged() {
    let mut world = Scripted::running();
    world.ask(&["Old"]);
    world.expect_answers(&["Old"]);
    let id = world.device.id("Old");
    world.device.mcp().call("delete_message", json!({"message_id": id, "confirm": true}));
    world.device.until_idle();
    world.device.restart();
    world.device.until("Old", |message| message["deleted_at"].is_string());
    let server = world.server.lock();
    assert!(
        server.folders["INBOX"].1[0].flags.contains(&"\\Deleted".to_owned()) && server.folders["Trash"].1.len() == 1
    );
    assert!(!server.commands.iter().any(|command| command.contains("EXPUNGE")));
}

#[test]
fn at_gmail_labels_tell_sent_mail_and_drafts_and_no_copy_is_filed() {
    let mut world = Scripted::new("");
    world.server.lock().capabilities = " X-GM-EXT-1";
    world.server.lock().folders.extend([("All".into(), ("\\All", Vec::new())), ("Out".into(), ("\\Sent", Vec::new()))]);
    world.device.start();
    for (subject, labels) in [("Draft", r#""\\Draft""#), ("Mine", r#""\\Sent" "\\Important""#), ("New", r"\Inbox Sent")]
    {
        world.server.lock().add("All", &letter(OWNER, subject, &[VOUCHED])).labels = labels;
    }
    world.server.lock().add("All", &letter(OWNER, "Alias", &[VOUCHED])).labels = r"\Inbox \Sent";
    world.ask(&[]);
    world.expect_answers(&["New", "Alias"]);
    assert_eq!(world.device.all("Mine")[0]["direction"], "outbound");
    assert!(world.device.all("Draft").is_empty() && world.server.lock().folders["Out"].1.is_empty());
}

#[test]
fn an_expired_token_is_replaced_from_the_key_command() {
    let mut world = Scripted::new("auth = 'xoauth2'");
    world.device.program("password", "if [ -e ~/asked ]; then echo fresh; else touch ~/asked; echo expired; fi");
    world.device.start();
    world.ask(&["Token"]);
    world.expect_answers(&["Token"]);
    assert!(!world.device.log().contains("key_rejected"));
}

#[test]
fn a_refused_password_is_reported_with_advice_and_never_shown() {
    let mut world = Scripted::new("");
    world.spoil("LOGIN", usize::MAX, |_| format!("TAG NO [AUTHENTICATIONFAILED] {PASSWORD} is wrong"));
    world.ask(&[]);
    let message = world.device.condition("key_rejected")["message"].to_string();
    assert!(
        message.contains("app password") && !message.contains("pässword") && !world.device.log().contains("pässword"),
        "{message}"
    );
}
