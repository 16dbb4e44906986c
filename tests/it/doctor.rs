//! `doctor` finds each fault, with and without a daemon, and disturbs nothing.

use std::fs;

use restante::health::Code;
use serde_json::Value;
use strum::IntoEnumIterator;

use crate::{sendhq::Workspace, support::*};

/// The exit code, and the checks that did not pass.
fn doctor(home: &Home) -> (i32, String) {
    let ran = home.run(&["doctor", "--json"]);
    let report: Value = ran.out.parse().unwrap();
    let faults: Vec<_> = report["checks"].as_array().unwrap().iter().filter(|check| check["status"] != "ok").collect();
    assert!(faults.iter().all(|check| check["remedy"].is_string()), "{report}");
    (ran.code, faults.iter().map(|check| check["name"].as_str().unwrap()).collect::<Vec<_>>().join(", "))
}

#[test]
fn a_healthy_daemon_passes_by_its_own_key_and_is_not_disturbed() {
    let world = World::answering("").logged_out();
    assert_eq!(doctor(&world), (0, String::new()));
    let report = world.ok(&["doctor"]);
    for part in
        ["it is in the environment", "new mail is announced at once", "the model is test-model", "clock", "sending"]
    {
        assert!(report.contains(part), "{part}: {report}");
    }
    assert_eq!((world.sandbox.connections(), world.agent.count(), world.sandbox.sent().len()), (1, 0, 0));

    world.sandbox.close_socket(MAILBOX, 4000);
    world.condition("socket_replaced");
    assert_eq!(doctor(&world), (8, format!("socket_replaced {MAILBOX}")));
    world.configure("colour = 'blue'");
    world.condition("config_invalid");
    world.sandbox.replace_keys();
    assert_eq!(doctor(&world), (9, format!("config, provider e2a-env, socket_replaced {MAILBOX}")));
}

#[test]
fn without_a_daemon_each_fault_is_found_and_no_mail_is_touched() {
    let world = World::new().logged_out();
    let id = world.sandbox.deliver(mail(OWNER, "Unread", "x"));
    assert_eq!(doctor(&world), (9, "service, account".into()));
    world.log_in(&[]);
    assert_eq!(doctor(&world), (8, "service".into()));

    let config = world.read("restante/config.toml");
    world.agent.serve_models(&["one", "two"]);
    world.configure(&(config.replace(MAILBOX, "b@sandbox.test") + &world.route("agent", "/v1/responses", "")));
    assert_eq!(doctor(&world), (9, "service, mailboxes e2a, route agent".into()));

    world.configure(&config);
    fs::remove_file(world.path("my key")).unwrap();
    world.write("restante/mail.db", [7; 5000]);
    world.set_mode("restante/mail.db", 0o644);
    assert_eq!(doctor(&world), (9, "database, permissions, service, key e2a".into()));
    assert!(!world.sandbox.is_read(&id) && world.sandbox.connections() == 0 && world.agent.count() == 0);
}

#[test]
fn doctor_warns_that_mail_is_held_if_the_provider_cannot_verify_senders() {
    let (mut workspace, agent) = (Workspace::new(), Agent::start());
    let url = format!("{}/v1/responses", agent.url);
    workspace.restart(&["--forward", &url]);
    assert_eq!(doctor(&workspace.home), (8, "senders sendhq-env".into()));
    workspace.restart(&["--forward", &url, "--allow", "*"]);
    assert_eq!(doctor(&workspace.home), (0, String::new()));
}

#[test]
fn the_manual_has_every_health_code() {
    for code in Code::iter() {
        assert!(include_str!("../../docs/running.md").contains(&format!("| `{code}` |")), "{code}");
    }
}

#[test]
fn commands_say_that_a_frozen_daemon_does_not_answer() {
    let world = World::answering("");
    let daemon = world.daemon.as_ref().unwrap();
    daemon.signal(nix::sys::signal::Signal::SIGSTOP);
    let home = &world.home;
    let results = std::thread::scope(|scope| {
        ["status", "inbox"].map(|command| scope.spawn(move || home.run(&[command]))).map(|it| it.join().unwrap())
    });
    daemon.signal(nix::sys::signal::Signal::SIGCONT);
    assert!(results.iter().all(|ran| ran.code == 1 && ran.err.contains("does not answer")), "{results:?}");
}

#[test]
fn a_long_call_is_not_taken_for_a_frozen_daemon() {
    assert_eq!(World::running().run(&["wait", "--timeout", "22"]).code, 6);
}

#[test]
fn a_missing_attach_from_folder_is_a_warning() {
    let world = World::answering("[sends]\nattach_from = '~/outgoing'").logged_out();
    assert_eq!(doctor(&world), (8, "attach_from".into()));
    world.write("outgoing/report.txt", "x");
    assert_eq!(doctor(&world), (0, String::new()));
}

#[test]
fn codex_outside_a_git_repository_is_a_warning() {
    let world = World::new();
    world.write("plain/README", "");
    world.write("shop/.git/HEAD", "");
    world.write("shop/src/main.rs", "");
    for program in ["codex", "claude"] {
        world.program(program, "exit 1");
    }
    for (command, directory, is_refused) in [
        ("codex", "plain", true),
        ("codex --cd=../plain", "shop", true),
        ("codex", "shop/src", false),
        ("codex -C ../shop", "plain", false),
        ("codex --skip-git-repo-check", "plain", false),
        ("claude", "plain", false),
    ] {
        world.configure(&format!("[[forward]]\nname = 'coder'\ncommand = '{command}'\ndirectory = '~/{directory}'"));
        let faults = if is_refused { "service, route coder" } else { "service" };
        assert_eq!(doctor(&world), (8, faults.into()), "{command} in {directory}");
        assert_eq!(world.run(&["doctor"]).out.contains("git init"), is_refused);
    }
}

#[test]
fn one_condition_on_two_routes_is_reported_twice() {
    let mut world = World::new();
    world.configure(&["a", "b"].map(|name| world.route(name, "/hook", "")).concat());
    world.start();
    world.ok(&["pause"]);
    world.receive(mail(OWNER, "Hi", "x"));
    until("both routes to report it", || world.conditions().len() == 2);
    assert_eq!(doctor(&world), (9, "route_paused a, route_paused b".into()));
}
