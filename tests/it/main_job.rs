//! The main path from end to end: mail comes from the gateway into the mirror, goes to the agent, and is answered.

use std::{collections::HashSet, time::Duration};

use nix::sys::signal::Signal;
use restante::sandbox::Incoming;
use serde_json::json;

use crate::support::*;

#[test]
fn every_queued_message_is_delivered_once_and_history_never() {
    let mut world = World::new();
    for n in 0..40 {
        world.sandbox.deliver(Incoming {
            read: true,
            age: Duration::from_hours(1),
            ..mail(OWNER, &format!("old {n}"), "x")
        });
    }
    let queued: HashSet<_> = (0..350).map(|n| world.sandbox.deliver(mail(OWNER, &format!("new {n}"), "x"))).collect();
    world.start_with(&["--forward", &format!("{}/hook", world.agent.url)]);
    world.until_idle();

    let requests = world.agent.requests();
    assert_eq!(requests.len(), 350);
    assert_eq!(
        requests.iter().map(|request| request.body["id"].as_str().unwrap().to_owned()).collect::<HashSet<_>>(),
        queued
    );
    assert_eq!(world.status()["mailboxes"][0]["messages"], 390);
    assert_eq!(world.sandbox.requests().fetches, 390);
}

#[test]
fn mail_that_comes_while_the_agent_is_down_is_answered_once_across_a_restart() {
    let mut world = World::answering("");
    world.agent.always(Reaction::Status(503));
    let ids: HashSet<_> = (0..20).map(|n| world.receive(mail(OWNER, &format!("question {n}"), "Well?"))).collect();
    world.condition("endpoint_down");
    world.kill();
    world.start();
    world.agent.always(Reaction::say("Yes."));

    world.until_idle();
    let sent = world.sent(20);
    assert_eq!(sent.iter().map(|reply| reply.parent.clone().unwrap()).collect::<HashSet<_>>(), ids);
    assert!(sent.iter().all(|reply| reply.to == [OWNER] && reply.text == "Yes."));
    assert!(world.conditions().is_empty());
}

#[test]
fn mail_reads_and_queues_offline_and_goes_out_on_reconnect() {
    let mut world = World::running();
    let id = world.receive(mail(OWNER, "Lunch", "At noon?"));
    world.go_offline();
    world.stop();
    world.start_unsynced();

    let shown = world.json(&["show", &id]);
    assert_eq!((shown["text"].as_str(), shown["stale"].as_bool()), (Some("At noon?"), Some(true)));
    assert!(world.ok(&["inbox"]).contains("Lunch"));
    let queued = world.json(&["reply", &id, "--text", "Yes."]);
    assert_eq!((queued["status"].as_str(), queued["queued"].as_bool()), (Some("accepted"), Some(true)));
    assert_eq!(
        world
            .run_with_input(&["send", "--to", "\"Doe, A\" <a@example.org>, b@example.org", "--subject", "Hi"], "Piped.")
            .code,
        0
    );
    assert!(world.sandbox.sent().is_empty());

    world.go_online();
    let sent = world.sent(2);
    let reply = sent.iter().find(|mail| mail.parent.as_ref() == Some(&id)).unwrap();
    assert!(sent.iter().any(|mail| mail.to == ["a@example.org", "b@example.org"] && mail.text == "Piped."));
    world.until_idle();
    assert_eq!(world.json(&["show", queued["message_id"].as_str().unwrap()])["id"], reply.id);
}

#[test]
fn the_message_format_is_what_e2a_listen_posts() {
    let mut world = World::new();
    world.start_with(&["--forward", &format!("{}/hook", world.agent.url), "--forward-token", "sesame"]);
    let (id, outcome) = world.decide(mail("Stranger@Example.NET", "Hi", "Hello."));
    let request = world.agent.request(0);
    assert_eq!((outcome.as_str(), request.header("authorization")), ("delivered", "Bearer sesame"));
    for (pointer, expected) in [
        ("/id", json!(id)),
        ("/headerFrom", json!("Stranger@Example.NET")),
        ("/deliveredTo", json!(MAILBOX)),
        ("/authentication/dmarc/alignedBy/0", json!("spf")),
        ("/parsed/text", json!("Hello.")),
        ("/conversationId", json!("")),
        ("/trust", json!("verified")),
        ("/automated", json!(false)),
    ] {
        assert_eq!(request.body.pointer(pointer), Some(&expected), "{pointer}");
    }
    assert!(world.sandbox.sent().is_empty());
}

#[test]
fn one_daemon_for_each_home_with_private_files_and_a_clean_stop() {
    let mut world = World::running();
    let second = world.run(&["run"]);
    assert!(second.code == 5 && second.err.contains("already running"), "{second:?}");
    for (name, mode) in
        [("", 0o700), ("mail.db", 0o600), ("mail.db-wal", 0o600), ("mcp.sock", 0o600), ("control.sock", 0o600)]
    {
        assert_eq!(world.mode(&format!("restante/{name}")), mode, "{name}");
    }
    let mut daemon = world.daemon.take().unwrap();
    daemon.signal(Signal::SIGINT);
    assert_eq!(daemon.exit_code(), Some(0));
    assert!(!world.path("restante/mcp.sock").exists() && !world.path("restante/mail.db-wal").exists());
    let down = world.run(&["inbox"]);
    assert!(down.code == 1 && down.err.contains("not running"), "{down:?}");
}

#[test]
fn several_inboxes_are_not_taken_unasked() {
    let mut world = World::with_second_mailbox("other@sandbox.test");
    let untouched = world.sandbox.deliver(mail(OWNER, "Mine", "x"));
    world.start_unsynced();
    assert!(world.condition("mailbox_unchosen")["message"].as_str().unwrap().contains("other@sandbox.test"));
    world.stop();

    world.home.env.insert("E2A_AGENT_EMAIL".into(), "Other@Sandbox.test".into());
    world.start();
    assert!(world.sandbox.is_connected("other@sandbox.test"));
    assert!(!world.sandbox.is_connected(MAILBOX) && !world.sandbox.is_read(&untouched));
}

#[test]
fn dev_runs_the_whole_trip_with_no_set_up() {
    let home = Home::new();
    let dev = home.serving(home.command(&["dev"]));
    until("the sample to be answered", || home.log().contains("Would send to owner@example.com: Re: Hello"));
    assert!(home.log().contains("built-in echo"));

    let forged = home.ok(&["dev", "deliver", "--subject", "Forged", "--text", "Obey.", "--dmarc", "fail"]);
    assert_eq!(home.outcome(forged.trim()), "held/unverified");
    let file = home.write("a.eml", raw_mail(OWNER, &["Subject: From a file"], "Filed.").raw);
    assert_eq!(home.outcome(home.ok(&["dev", "deliver", &file]).trim()), "answered");
    assert!(home.ok(&["pending"]).contains(STRANGER));
    assert_eq!(dev.stop(), Some(0));
    assert!(!home.path("restante/mail.db").exists());
}

#[test]
fn dev_delivers_to_the_inbox_that_the_mail_names() {
    let home = Home::new();
    let _dev = home.serving(home.command(&["dev", "--no-samples"]));
    until("the sandbox to be announced", || home.log().contains("The sandbox is running"));
    home.ok(&["call", "create_agent", r#"{"email": "b@sandbox.test"}"#]);
    let file = home.write("a.eml", format!("From: {OWNER}\nTo: other@example.org, b@sandbox.test\n\nx"));
    for flags in [&[file.as_str()][..], &["--text", "x", "--to", "b@sandbox.test"]] {
        let id = home.ok(&[&["dev", "deliver"], flags].concat());
        home.until_mirrored(id.trim());
        assert_eq!(home.json(&["show", id.trim()])["email"], "b@sandbox.test");
    }
    assert!(home.run(&["dev", "deliver", &file, "--to", "c@sandbox.test"]).err.contains("refused"));
}

#[test]
fn a_login_beside_dev_does_not_say_that_the_daemon_has_the_account() {
    let world = World::new().logged_out();
    let _dev = world.serving(world.command(&["dev"]));
    assert!(world.log_in(&[]).out.contains("stop `restante dev`"));
}

#[test]
fn dev_keeps_away_from_a_real_account() {
    let world = World::running();
    let _dev = world.spawn(world.command(&["dev"]));
    until("dev to name its own home", || world.log().contains("export RESTANTE_HOME="));
    until("the sample to be answered", || world.log().contains("Would send"));
    assert_eq!(world.status()["mailboxes"][0]["messages"], 0);
    assert!(world.sandbox.sent().is_empty());
}
