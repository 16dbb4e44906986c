//! Keys: `login`, `logout`, and every place where a key can live.

use crate::support::*;

#[test]
fn login_keeps_comments_and_reaches_the_running_daemon_and_so_does_logout() {
    let mut world = World::new().logged_out();
    world.configure("# Mine.\r\n[caps]\r\nthread_per_hour = 3 # enough\r\n");
    world.start_unsynced();
    world.condition("no_account");

    assert!(world.log_in(&[]).out.contains("The running daemon has it."));
    world.until_live();
    let config = world.read("restante/config.toml");
    assert!(config.starts_with("# Mine.\r\n[caps]\r\nthread_per_hour = 3 # enough\r\n"), "{config}");
    assert!(config.contains(MAILBOX) && !config.contains(&world.sandbox.account_key()));
    assert_eq!(world.mode("my key"), 0o600);

    world.sandbox.replace_keys();
    assert_eq!(world.log_in(&[]).code, 0);
    let id = world.receive(mail(OWNER, "With the new key", "x"));
    assert_eq!(world.read("restante/config.toml"), config);

    world.ok(&["logout"]);
    world.condition("no_account");
    assert!(!world.path("my key").exists());
    assert!(world.ok(&["show", &id]).contains("With the new key"));
    assert!(!world.log().contains(&world.sandbox.account_key()));
}

#[test]
fn a_login_that_fails_stores_nothing() {
    let world = World::with_second_mailbox("b@sandbox.test").logged_out();
    let (url, key) = (world.sandbox.url(), world.sandbox.account_key());
    for (flags, input, code, cause) in [
        (&["--key-file", "key", "--key-stdin"][..], "wrong", 4, "could not be checked"),
        (&["--key-file", "key", "--key-stdin"], "", 4, "empty"),
        (&["--key-file", "key"], &key, 2, "--key-stdin"),
        (&["--key-file", "key", "--key-stdin"], &key, 2, "choose with --mailbox"),
        (&["--key-file", "key", "--key-stdin", "--mailbox", "c@sandbox.test"], &key, 2, "sees no inbox c@"),
    ] {
        let ran = world.run_with_input(&[&["login", "--url", &url], flags].concat(), input);
        assert!(ran.code == code && ran.err.contains(cause), "{flags:?}: {ran:?}");
        assert!(!world.path("key").exists() && !world.path("restante/config.toml").exists());
    }
}

#[test]
#[cfg_attr(not(target_os = "linux"), ignore = "needs Linux")]
fn a_login_without_a_keychain_stores_nothing() {
    require_linux();
    let world = World::new().logged_out();
    let ran =
        world.run_with_input(&["login", "--url", &world.sandbox.url(), "--key-stdin"], &world.sandbox.account_key());
    assert!(ran.code == 4 && ran.err.contains("no keychain can be reached"), "{ran:?}");
    assert!(!world.path("restante/config.toml").exists());
}

#[test]
#[cfg_attr(not(target_os = "linux"), ignore = "needs Linux")]
fn a_login_that_could_not_store_its_key_fails_before_the_first_question() {
    require_linux();
    let world = World::new().logged_out();
    world.configure_agent("");
    world.write("file", "");
    let url = world.sandbox.url();
    for flags in
        [&["--url", &url][..], &["--provider", "sendhq", "--url", &url], &["--provider", "imap"], &["--route", "agent"]]
    {
        // There is no terminal, so a question would end the command with another error.
        let ran = world.run(&[&["login"], flags].concat());
        assert!(ran.code == 4 && ran.err.contains("no keychain") && ran.err.contains("--key-file"), "{ran:?}");
        let ran = world.run(&[&["login", "--key-file", "file/key"], flags].concat());
        assert!(ran.code == 2 && ran.err.contains("give --key-file another path"), "{ran:?}");
    }
    // An account that has a key file keeps it, and needs no keychain.
    world.log_in(&[]);
    let ran = world.run_with_input(&["login", "--url", &url, "--key-stdin"], &world.sandbox.account_key());
    assert_eq!(ran.code, 0, "{ran:?}");
}

#[test]
fn a_key_is_not_sent_in_the_clear_beyond_loopback() {
    let mut world = World::new();
    // The sandbox itself, under a spelling that does not count as loopback.
    let url = world.sandbox.url().replace("127.0.0.1", "[::ffff:127.0.0.1]");
    let ran = world
        .run_with_input(&["login", "--url", &url, "--key-stdin", "--key-file", "key"], &world.sandbox.account_key());
    assert!(ran.code == 2 && ran.err.contains("--allow-http"), "{ran:?}");
    world.home.env.insert("E2A_API_URL".into(), url);
    let ran = world.run(&["run"]);
    assert!(ran.code == 2 && ran.err.contains("in the clear"), "{ran:?}");
}

#[test]
fn login_takes_the_key_of_the_providers_own_cli() {
    let mut world = World::new().logged_out();
    let file = serde_json::json!({"api_key": world.sandbox.agent_key(MAILBOX), "api_url": world.sandbox.url()});
    world.write(".e2a/config.json", format!("\u{feff}{file}"));
    assert_eq!(world.json(&["login", "--key-file", "key"])["mailboxes"][0], MAILBOX);
    world.start();
}

#[test]
#[cfg_attr(not(target_os = "linux"), ignore = "needs Linux")]
fn on_a_terminal_the_key_is_hidden_and_the_inbox_is_asked_for() {
    let world = World::with_second_mailbox("b@sandbox.test").logged_out();
    let mut terminal = Terminal::run(&world, &["login", "--url", &world.sandbox.url(), "--key-file", "key"]);
    terminal.until_hidden();
    terminal.answer("API key (hidden)", &world.sandbox.account_key());
    terminal.answer("Which inboxes?", "7\nB@Sandbox.test");
    terminal.until_shown("mirrors b@sandbox.test.");
    assert_eq!(terminal.process.exit_code(), Some(0));
    assert!(!terminal.screen().contains(&world.sandbox.account_key()));
}

#[test]
fn a_routes_token_is_stored_and_replaced_while_the_daemon_runs() {
    let world = World::answering("reply = 'never'");
    for token in ["first-token", "second-token"] {
        let ran = world.run_with_input(&["login", "--route", "agent", "--key-stdin", "--key-file", "token"], token);
        assert_eq!(ran.code, 0, "{ran:?}");
        until("the token to be used", || {
            world.decide(mail(OWNER, token, "x"));
            let last = world.agent.requests().pop().unwrap();
            last.headers.get("authorization").is_some_and(|sent| *sent == format!("Bearer {token}"))
        });
        assert!(!world.read("restante/config.toml").contains(token));
    }
    assert_eq!(world.run(&["login", "--route", "other", "--key-stdin"]).code, 2);
}

#[test]
fn a_systemd_credential_is_a_key() {
    let mut world = World::new().logged_out();
    world.write("credentials/account-main", world.sandbox.account_key() + "\n");
    world.home.env.insert("CREDENTIALS_DIRECTORY".into(), world.path("credentials").display().to_string());
    world.configure(&format!("[[account]]\nname = 'main'\nurl = '{}'", world.sandbox.url()));
    world.start();
    assert!(world.run(&["doctor"]).out.contains("the systemd credential account-main"));
}

#[test]
fn a_key_file_that_others_can_read_is_refused_until_it_is_private() {
    let mut world = World::new().logged_out();
    world.log_in(&[]);
    world.set_mode("my key", 0o644);
    world.start_unsynced();
    assert!(world.condition("key_unavailable")["message"].as_str().unwrap().contains("chmod 600"));
    world.set_mode("my key", 0o600);
    world.until_live();
}

#[test]
#[cfg_attr(not(target_os = "linux"), ignore = "needs Linux")]
fn an_absent_or_hanging_keychain_gives_its_cause_and_the_mirror_stays_readable() {
    require_linux();
    let mut world = World::running();
    let id = world.receive(mail(OWNER, "Still here", "x"));
    world.stop();
    let mut world = world.logged_out();
    world.configure(&format!("[[account]]\nname = 'main'\nurl = '{}'", world.sandbox.url()));
    world.start_unsynced();
    let cause = || world.condition("key_unavailable")["message"].as_str().unwrap().to_owned();
    assert!(cause().contains("no keychain can be reached"));

    let _silent_bus = std::os::unix::net::UnixListener::bind(world.path("no-bus")).unwrap();
    until("the keychain to count as hung", || cause().contains("does not answer"));
    assert!(world.ok(&["show", &id]).contains("Still here"));
    world.log_in(&[]);
    world.until_live();
    world.stop();
}
