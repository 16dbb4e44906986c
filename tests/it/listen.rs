//! `listen`: e2a's flags, output and exit codes, alone and beside a daemon.

use std::{fs::File, process::Stdio};

use restante::{sandbox::Incoming, time::Time};
use serde_json::{Value, json};

use crate::support::*;

fn world() -> World {
    let mut world = World::new();
    world.home.env.insert("E2A_AGENT_EMAIL".into(), MAILBOX.into());
    world
}

/// Its standard output goes to the file `out`, and the rest to the log.
fn listen(world: &World, out: &str, flags: &[&str]) -> Process {
    let log = File::options().create(true).append(true).open(world.path("log")).unwrap();
    let mut command = world.command(&[&["listen"], flags].concat());
    Process(command.stdout(File::create(world.path(out)).unwrap()).stderr(log).spawn().unwrap())
}

fn soon() -> String {
    (Time::now() + std::time::Duration::from_secs(2)).to_string()
}

#[test]
fn once_prints_unread_mail_and_only_content_consumes_it() {
    let world = World::new().logged_out();
    let file = json!({"api_key": world.sandbox.account_key(), "api_url": world.sandbox.url(), "agent_email": MAILBOX});
    world.write(".e2a/config.json", file.to_string());
    world.sandbox.deliver(Incoming { read: true, ..mail(OWNER, "History", "x") });
    let first = world.sandbox.deliver(mail(OWNER, "First", "The code is 42.\n"));
    let line = world.ok(&["listen", "--once"]);
    let [id, from, time] = line.trim_end().split('\t').collect::<Vec<_>>()[..] else { panic!("{line}") };
    assert!(id == first && from == OWNER && time.parse::<Time>().is_ok());
    assert_eq!(world.ok(&["listen", "--once", "--text"]), "The code is 42.\n");

    let second = world.sandbox.deliver(mail(OWNER, "Second", "y"));
    let message = world.json(&["listen", "--once"]);
    assert_eq!((&message["id"], &message["headerFrom"]), (&json!(second), &json!(OWNER)));
    for until in [soon(), "2020-01-01T00:00:00Z".into()] {
        let ran = world.run(&["listen", "--once", "--until", &until]);
        assert_eq!((ran.code, ran.out.as_str()), (6, "TIMEOUT\n"));
    }
}

#[test]
fn mistakes_have_their_exit_codes() {
    let mut world = World::new();
    for (flags, code) in [
        (&[][..], 2),
        (&["--agent", MAILBOX, "--text"], 2),
        (&["--agent", MAILBOX, "--once", "--until", "tomorrow"], 2),
        (&["--agent", MAILBOX, "--forward", "ftp://127.0.0.1/"], 2),
        (&["--agent", "nobody@sandbox.test", "--json"], 5),
    ] {
        let ran = world.run(&[&["listen"], flags].concat());
        assert_eq!((ran.code, ran.out.as_str()), (code, ""), "{flags:?}: {ran:?}");
    }
    world.home.env.insert("E2A_API_KEY".into(), "wrong".into());
    assert_eq!(world.run(&["listen", "--agent", MAILBOX]).code, 4);
    assert_eq!(world.logged_out().run(&["listen", "--agent", MAILBOX]).code, 4);
}

#[test]
fn summaries_are_one_safe_line_each_until_another_listener_takes_the_socket() {
    let world = world();
    let mut listener = listen(&world, "out", &[]);
    world.sandbox.deliver(raw_mail(OWNER, &["Subject: =?utf-8?q?Red=1B[31m?="], "x"));
    until("a line", || world.read("out").ends_with('\n') && world.sandbox.is_connected(MAILBOX));
    let out = world.read("out");
    assert!(
        out.contains("M] Claimed From: owner@example.com | DMARC: pass (verified domain: example.com) | Subject: Red")
    );
    assert!(!out.contains('\x1b'));
    world.sandbox.close_socket(MAILBOX, 4000);
    assert_eq!(listener.exit_code(), Some(5));
}

#[test]
fn forwarding_answers_the_owner_holds_a_stranger_and_survives_a_kill() {
    let world = world();
    let flags = ["--forward", &format!("{}/v1/responses", world.agent.url), "--forward-token", "the-token"];
    world.agent.always(Reaction::Status(503));
    let id = world.sandbox.deliver(mail(OWNER, "Question", "Well?"));
    let listener = listen(&world, "out", &flags);
    until("the failure to be told", || world.log().contains("Forward failed"));
    drop(listener);

    world.agent.always(Reaction::say("Yes."));
    let listener = listen(&world, "out", &flags);
    assert_eq!(world.sent(1)[0].parent, Some(id));
    assert_eq!(world.agent.requests().pop().unwrap().header("authorization"), "Bearer the-token");
    let (held, next) =
        (world.sandbox.deliver(mail("x@example.net", "Hi", "x")), world.sandbox.deliver(mail(OWNER, "More", "x")));
    until("both outcomes", || world.log().contains(&format!("Replied to {OWNER} ({next})")));
    until("the hold to be told", || world.log().contains(&format!("{held} is held")));
    assert_eq!((listener.stop(), world.read("out").as_str()), (Some(0), ""));
    world.sent(2);
}

#[test]
fn once_forwards_one_message_and_a_failure_keeps_it_first_in_line() {
    let world = world();
    let ids = ["One", "Two"].map(|subject| world.sandbox.deliver(mail(OWNER, subject, "x")));
    let args = ["listen", "--once", "--forward", &format!("{}/hook", world.agent.url)];
    world.agent.always(Reaction::Status(503));
    let failed = world.run(&args);
    assert!(failed.code == 1 && failed.err.contains("Forward failed"), "{failed:?}");

    world.agent.always(Reaction::Status(200));
    let tried = world.agent.count();
    assert_eq!(world.ok(&args), failed.out);
    assert_eq!(world.agent.count(), tried + 1);
    let both = failed.out + &world.ok(&args);
    assert!(ids.iter().all(|id| both.contains(id)) && world.agent.count() == tried + 2);
}

#[test]
fn beside_a_daemon_it_shares_the_socket_and_its_route_leaves_with_it() {
    let world = World::answering("subject = 'Question'").logged_out();
    world.decide(mail(OWNER, "Question", "Answered already."));
    let waiting = world.receive(mail(OWNER, "Unrouted", "x"));
    let hook = Agent::start();
    let listener = listen(&world, "out", &["--json", "--forward", &hook.url]);
    assert_eq!(hook.request(0).body["id"], waiting);
    assert_eq!(world.run(&["listen", "--forward", &hook.url]).code, 5);

    let new = world.sandbox.deliver(mail(OWNER, "New", "x"));
    until("the second message", || world.log().contains(&format!("Forwarded {new} to {}", hook.url)));
    let printed: Value = world.read("out").lines().map(|line| line.parse::<Value>().unwrap()).collect();
    assert_eq!(each(&printed, "id"), [waiting, new]);
    drop(listener);
    until("the route to leave", || each(&world.status()["routes"], "name") == ["agent"]);
    assert_eq!((world.sandbox.connections(), hook.count()), (1, 2));
}

#[test]
fn a_conversation_filter_leaves_other_mail_alone() {
    let world = World::running();
    let other = world.receive(mail(OWNER, "Other", "x"));
    world
        .owner()
        .call("send_message", json!({"to": OWNER, "subject": "Well?", "text": "x", "conversation_id": "conv_a"}));
    world.sandbox.deliver(answer_to(&world.sent(1)[0], OWNER, "Agreed."));
    assert_eq!(world.ok(&["listen", "--once", "--text", "--conversation", "conv_a"]), "Agreed.\n");
    assert!(world.ok(&["listen", "--once"]).starts_with(&other));
}

#[test]
fn listeners_for_two_inboxes_share_a_daemon_and_either_may_leave() {
    let second = "second@sandbox.test";
    let world = World::with_second_mailbox(second);
    let host = listen(&world, "first", &["--agent", MAILBOX]);
    until("the first socket", || world.sandbox.is_connected(MAILBOX));
    let _guest = listen(&world, "second", &["--agent", second]);
    for (subject, host) in [("Before", Some(host)), ("After", None)] {
        world.sandbox.deliver(Incoming { mailbox: Some(second.into()), ..Incoming::text(OWNER, second, subject, "x") });
        until(subject, || world.read("second").contains(subject));
        assert!(host.is_none_or(|host| host.stop() == Some(0)));
    }
    assert_eq!((world.read("first").lines().count(), world.read("second").lines().count()), (0, 2));
}

#[test]
fn a_listener_whose_reader_has_gone_stops_and_leaves_the_mail_unread() {
    let world = world();
    let id = world.sandbox.deliver(mail(OWNER, "Hi", "x"));
    for flags in [&["listen", "--json"][..], &["listen", "--once", "--text"]] {
        let (_, unread_pipe) = std::io::pipe().unwrap();
        let mut listener = Process(world.command(flags).stdout(unread_pipe).stderr(Stdio::null()).spawn().unwrap());
        assert_eq!(listener.exit_code(), Some(1));
    }
    assert_eq!(world.json(&["listen", "--once"])["id"], id);
}
