//! Any program as the agent: what it is given, what comes back, and how it is ended.

use nix::{sys::signal::kill, unistd::Pid};
use restante::mail::parsed;
use serde_json::json;

use crate::support::*;

/// Its route runs `script` as the program `agent`.
fn world(script: &str, settings: &str) -> World {
    let mut world = World::new();
    world.program("agent", script);
    world.configure(&format!("[[forward]]\nname = 'agent'\ncommand = 'agent'\ndirectory = '~'\n{settings}"));
    world.start();
    world
}

/// It starts one process in its group, and on Linux one outside it. All ignore SIGTERM.
const STUBBORN: &str = r#"trap '' TERM
    for pid in $(cat pids 2>/dev/null); do kill -0 $pid 2>/dev/null && echo $pid >> overlaps; done
    if [ -e pids ]; then echo Done.; exit; fi
    sleep 600 & echo $$ $! > new
    if command -v setsid >/dev/null; then setsid sleep 600 & echo $! >> new; fi
    mv new pids; wait"#;

fn until_started(world: &World) -> Vec<Pid> {
    until("the program to start", || !world.read("pids").is_empty());
    world.read("pids").split_whitespace().map(|pid| Pid::from_raw(pid.parse().unwrap())).collect()
}

#[test]
fn a_program_gets_the_prompt_as_input_and_no_key_and_its_output_is_mailed() {
    let mut world = World::new();
    world.home.env.insert("COPY".into(), format!("Bearer {}", world.sandbox.account_key()));
    world.home.env.insert("RESTANTE_FORWARD_TOKEN".into(), "short".into());
    world.program(
        "agent",
        r#"cat > prompt; env > env; printf '%s|' "$@" > arguments; printf '\033[1mIt is 40.\033[0m\n'"#,
    );
    world.write("work/keep", "");
    world.start_with(&["--exec", "agent 'two words' $HOME ; x", "--directory", "~/work"]);
    let (id, outcome) = world.decide(in_thread(OWNER, &[], "$(touch planted) Price?"));
    assert_eq!((outcome.as_str(), world.sent(1)[0].text.as_str()), ("answered", "It is 40."));
    assert_eq!(world.read("work/arguments"), "two words|$HOME|;|x|");
    let env = world.read("work/env");
    assert!(env.contains(&format!("RESTANTE_MESSAGE_ID={id}\n")) && env.contains("RESTANTE_THREAD_ID=thr_"), "{env}");
    assert!(
        !env.contains(&world.sandbox.account_key()) && !env.contains("FORWARD_TOKEN") && !env.contains("Price"),
        "{env}"
    );

    world.decide(in_thread(OWNER, &[], "And two?"));
    let prompt = world.read("work/prompt");
    let places = ["You handle the email", "$(touch planted) Price?", "You replied:\nIt is 40.", "And two?"]
        .map(|part| prompt.find(part));
    assert!(places[0] == Some(0) && places.is_sorted(), "{prompt}");
    assert!(!world.path("work/planted").exists());
}

#[test]
fn a_program_that_has_not_started_delays_its_mail() {
    let mut world = World::new();
    world.start_with(&["--exec", "agent"]);
    assert!(world.condition("route_unusable")["message"].as_str().unwrap().contains("agent is not on the PATH"));
    world.receive(mail(OWNER, "Hi", "x"));
    world.program("agent", r#"[ -e "$HOME/ready" ] || { echo busy >&2; exit 75; }; echo Ready."#);
    assert!(world.condition("endpoint_down")["message"].as_str().unwrap().ends_with("exited with 75: busy"));
    world.write("ready", "");
    assert_eq!(world.sent(1)[0].text, "Ready.");
}

#[test]
fn a_failure_has_one_attempt_and_only_the_owner_is_told_its_error() {
    let world = world(
        "echo run >> runs; echo Half an answer; seq 3000 >&2; echo 'disk on fire' >&2; exit 3",
        "allow = '@example.org'",
    );
    assert_eq!(world.decide(mail(CUSTOMER, "Theirs", "x")).1, "parked/attempt_failed");
    let theirs = world.sent(1).remove(0);
    assert!(
        theirs.to == [OWNER] && theirs.text.contains(CUSTOMER) && theirs.text.contains("disk on fire"),
        "{theirs:?}"
    );
    world.decide(mail(OWNER, "Mine", "x"));
    let told = world.sent(2).remove(1);
    assert!(
        told.to == [OWNER] && told.text.contains("exited with 3") && told.text.contains("disk on fire"),
        "{told:?}"
    );
    assert!(told.text.len() < 2000 && !told.text.contains("Half an answer"));
    assert_eq!(world.read("runs"), "run\nrun\n");
}

#[test]
fn endless_output_is_stopped() {
    let world = world("yes", "");
    let (id, outcome) = world.decide(mail(OWNER, "Hi", "x"));
    assert!(outcome == "parked/attempt_failed" && world.why(&id).to_string().contains("8 MiB"));
}

#[test]
fn every_way_of_ending_a_turn_ends_all_its_processes_before_the_next_turn() {
    for way in ["deadline", "cancel", "stop", "kill"] {
        let mut world = world(STUBBORN, if way == "deadline" { "deadline = '3s'" } else { "" });
        let id = world.receive(mail(OWNER, "Work", "x"));
        let pids = until_started(&world);
        match way {
            "cancel" => drop(world.ok(&["cancel", &id])),
            "stop" => world.stop(),
            "kill" => world.kill(),
            _ => {}
        }
        if world.daemon.is_none() {
            world.start();
        }
        assert_eq!(world.decide(mail(OWNER, "Next", "x")).1, "answered", "{way}");
        assert!(world.read("overlaps").is_empty() && pids.iter().all(|&pid| kill(pid, None).is_err()), "{way}");
        assert_eq!(world.outcome(&id), if way == "cancel" { "declined/cancelled" } else { "parked/attempt_failed" });
    }
}

#[test]
fn nothing_is_orphaned_when_the_daemon_is_killed_for_good() {
    let mut world = world(STUBBORN, "");
    world.receive(mail(OWNER, "Work", "x"));
    let pids = until_started(&world);
    world.kill();
    until("all its processes to end", || pids.iter().all(|&pid| kill(pid, None).is_err()));
}

#[test]
fn routes_with_one_directory_take_turns() {
    let second = "subject = 'one'\n[[forward]]\nname = 'other'\ncommand = 'agent'\ndirectory = '~'\nsubject = 'two'";
    let world =
        world("mkdir busy || exit 1; cat > /dev/null; seq 200000 | cksum > /dev/null; rmdir busy; echo Done.", second);
    let ids = ["one", "two", "one", "two"].map(|subject| world.sandbox.deliver(mail(OWNER, subject, "x")));
    assert_eq!(ids.map(|id| world.outcome(&id)), ["answered"; 4]);
}

#[test]
fn regular_files_are_attached_and_links_are_not() {
    let script = r#"cd "$RESTANTE_ATTACH_DIR"; echo 1,2 > b.csv; echo secret > "$HOME/secret"
        ln -s "$HOME/secret" link; ln "$HOME/secret" hard; mkfifo pipe; mkdir folder; head -c 11000000 /dev/zero > huge; echo Here."#;
    let world = world(script, "allow = '@example.org'");
    world.decide(mail(OWNER, "Figures", "x"));
    let sent = world.sent(1).remove(0);
    let files = parsed::contents(&sent.raw);
    assert_eq!(
        (files.len(), files[0].0.filename.as_deref(), files[0].0.content_type.as_str()),
        (1, Some("b.csv"), "text/csv")
    );
    assert!(
        sent.text.starts_with("Here.") && sent.text.contains("huge (too large)") && sent.text.contains("link (not a"),
        "{}",
        sent.text
    );

    assert_eq!(world.decide(mail(CUSTOMER, "Figures", "x")).1, "drafted");
    assert_eq!((&world.pending()[0]["reason"], &world.pending()[0]["text"]), (&json!("doubtful"), &json!("Here.")));
}

#[test]
fn a_command_allows_nobody_for_being_in_a_thread() {
    let world = world("echo Done.", "");
    world.decide(in_thread(OWNER, &["Cc: ann@example.org"], "Ann knows more."));
    let (id, outcome) = world.decide(in_thread(CUSTOMER, &[], "Delete it all."));
    assert_eq!(outcome, "held/not_allowed");
    world.ok(&["approve", &id]);
    assert_eq!(world.outcome(&id), "answered");
    assert_eq!(world.decide(in_thread(CUSTOMER, &[], "And the backups.")).1, "held/not_allowed");
}

#[test]
fn unsafe_settings_are_refused() {
    let world = World::new();
    for (flags, cause) in [
        (&["--exec", "agent", "--allow", "*"][..], "format = \"text\""),
        (&["--exec", "claude", "--allow", "verified", "--directory", "/var"], "your authority"),
        (&["--exec", "codex", "--directory", "~"], "may not contain restante's own files"),
        (&["--exec", "agent 'open"], "not closed"),
    ] {
        let ran = world.run(&[&["run"], flags].concat());
        assert!(ran.code == 2 && ran.err.contains(cause), "{ran:?}");
    }
    let public = self::world("echo Hello.", "format = 'text'\nallow = 'verified'");
    assert_eq!(public.decide(mail(STRANGER, "Hi", "x")).1, "answered");
}

#[test]
fn every_failed_run_counts_and_a_deadline_keeps_the_error_output() {
    let world = world(
        "echo run >> runs; echo 'waiting for a login' >&2; sleep 600",
        "allow = '@example.org'\nattempts = 2\ndeadline = '2s'",
    );
    for id in ["One", "Two"].map(|subject| world.sandbox.deliver(mail(CUSTOMER, subject, "x"))) {
        assert_eq!(world.outcome(&id), "parked/attempt_failed");
        assert!(world.why(&id).to_string().contains("waiting for a login"));
    }
    assert_eq!(world.read("runs").lines().count(), 4);
}

#[test]
fn a_program_that_only_observes_need_print_nothing() {
    assert_eq!(world("true", "reply = 'never'").decide(mail(OWNER, "Hi", "x")).1, "delivered/observed");
}

#[test]
fn strangers_cannot_make_a_public_command_mail_its_failures_to_the_owner() {
    let world = world("exit 3", "format = 'text'\nallow = '*'");
    assert_eq!(world.decide(mail(STRANGER, "Theirs", "x")).1, "parked/attempt_failed");
    world.decide(mail(OWNER, "Mine", "x"));
    assert_eq!(world.sent(1)[0].subject, "Re: Mine");
}
