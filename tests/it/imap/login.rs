//! `restante login --provider imap`, and TLS.

use std::sync::Arc;

use parking_lot::Mutex;

use super::rig::*;
use crate::support::*;

fn log_in(home: &Home, password: &str, flags: &[&str]) -> Ran {
    let login = ["login", "--provider", "imap", "--key-stdin", "--key-file", "key", "--address", BOT];
    home.run_with_input(&[&login, flags].concat(), password)
}

#[test]
#[cfg_attr(not(target_os = "linux"), ignore = "needs Linux")]
fn a_person_is_asked_for_all_that_is_needed_and_a_shared_mailbox_needs_a_folder() {
    let (home, server, smtp) = (Home::new(), Fake::start(), Smtp::start());
    server.lock().folders.insert("Agent".into(), ("", Vec::new()));
    let mut terminal = Terminal::run(&home, &["login", "--provider", "imap", "--key-file", "key"]);
    terminal.answer("mailbox's address", " Bot@bot.test ");
    terminal.answer("IMAP server", &format!("imap://127.0.0.1:{}", server.port));
    terminal.answer("SMTP server", &format!("smtp://127.0.0.1:{}", smtp.port));
    terminal.until_hidden();
    terminal.answer("Password", PASSWORD);
    terminal.answer("Your own address", BOT);
    terminal.answer("must differ", OWNER);
    terminal.answer("Does a person use", "y");
    terminal.answer("The folder", "");
    terminal.answer("a folder is required", "Agent");
    assert_eq!(terminal.process.exit_code(), Some(0), "{}", terminal.screen());

    let config = home.read("restante/config.toml");
    assert!(
        config.contains("folder = \"Agent\"") && config.contains(OWNER) && !config.contains("pässword"),
        "{config}"
    );
    // A new password needs no other answer, and changes nothing else.
    assert_eq!((log_in(&home, PASSWORD, &[]).code, home.read("restante/config.toml")), (0, config));
}

#[test]
fn a_login_that_fails_says_why_and_stores_nothing() {
    let (home, server, smtp) = (Home::new(), Fake::start(), Smtp::start());
    let (imap_url, smtp_url) = (format!("imap://127.0.0.1:{}", server.port), format!("smtp://127.0.0.1:{}", smtp.port));
    let expect = |password, flags: &[&str], words| {
        let ran = log_in(&home, password, &[&["--imap", &imap_url, "--smtp", &smtp_url], flags].concat());
        assert!(ran.code != 0 && ran.err.contains(words), "{ran:?}");
        assert!(!home.path("key").exists() && !home.path("restante/config.toml").exists());
    };
    expect(PASSWORD, &["--dedicated"], "pass --owner");
    expect(PASSWORD, &["--owner", OWNER], "--dedicated if only the agent");
    expect(PASSWORD, &["--owner", BOT, "--dedicated"], "must differ");
    expect(PASSWORD, &["--owner", OWNER, "--folder", "Nowhere"], "has no folder \"Nowhere\"");
    expect("wröng", &["--owner", OWNER, "--dedicated"], "many providers want an app password");
    smtp.fail("AUTH", 1, Step::Answer("535 5.7.8 no"));
    expect(PASSWORD, &["--owner", OWNER, "--dedicated"], "the SMTP login could not be checked");
}

#[test]
fn a_password_never_goes_to_another_host_without_tls() {
    let (home, server, smtp) = (Home::new(), Fake::start(), Smtp::start());
    // This address reaches this machine, and is not loopback.
    let url = |scheme, port| format!("{scheme}://0.0.0.0:{port}");
    let local_imap = format!("imap://127.0.0.1:{}", server.port);
    let smtp_commands = Arc::new(Mutex::new(Vec::new()));
    let heard = smtp_commands.clone();
    smtp.script(move |command, _| {
        heard.lock().push(command.to_owned());
        Step::Accept
    });
    let assert_refused = |imap: &str| {
        let flags = ["--imap", imap, "--smtp", &url("smtp", smtp.port), "--owner", OWNER, "--dedicated"];
        let ran = log_in(&home, PASSWORD, &flags);
        assert!(ran.code != 0 && ran.err.contains("offers no STARTTLS"), "{ran:?}");
    };

    assert_refused(&url("imap", server.port));
    assert!(!server.lock().commands.iter().any(|command| command.starts_with("LOGIN") || command.starts_with("AUTH")));

    // With IMAP on loopback, the login gets as far as the SMTP server.
    assert_refused(&local_imap);
    let commands = smtp_commands.lock();
    assert!(!commands.is_empty() && !commands.iter().any(|command| command.starts_with("AUTH")), "{commands:?}");
}

#[test]
#[ignore = "needs Dovecot"]
fn a_self_signed_certificate_is_trusted_only_by_its_fingerprint() {
    let (dovecot, smtp) = (Dovecot::start(), Smtp::start());
    let (smtp, right, wrong) = (format!("smtp://127.0.0.1:{}", smtp.port), dovecot.certificate(), "0".repeat(64));
    for imap in [format!("imaps://localhost:{}", dovecot.tls_port), format!("imap://0.0.0.0:{}", dovecot.port)] {
        let flags = ["--imap", &imap, "--smtp", &smtp, "--owner", OWNER, "--dedicated"];
        let log_in = |more: &[&str]| log_in(&Home::new(), PASSWORD, &[&flags, more].concat());
        let (unpinned, mismatched) = (log_in(&[]), log_in(&["--certificate", &wrong]));
        assert!(unpinned.err.contains("is not trusted") && unpinned.err.contains(&right), "{unpinned:?}");
        assert!(mismatched.err.contains("which is not in `certificate`"), "{mismatched:?}");
        assert_eq!(log_in(&["--certificate", &right]).code, 0);
    }
}
