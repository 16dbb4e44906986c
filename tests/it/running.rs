//! A daemon that is left alone: live config, monitors, logs, the service manager's socket, retention and backups.

use std::{fs, os::unix::net::UnixDatagram, time::Duration};

use restante::sandbox::Incoming;
use serde_json::{Value, json};

use crate::support::*;

#[path = "../../examples/embed.rs"]
mod embed;

fn routes(world: &World) -> String {
    each(&world.status()["routes"], "name").join(" ")
}

#[test]
fn the_config_is_live_and_a_bad_file_keeps_the_last_good_one() {
    let world = World::running();
    world.write("restante/config.toml", world.route("created", "/hook", ""));
    until("the first file", || routes(&world) == "created");
    world.configure(&world.route("renamed", "/hook", ""));
    until("the file that was renamed over it", || routes(&world) == "renamed");

    world.configure(&world.route("broken", "/hook", "attempts = 'many'"));
    world.condition("config_invalid");
    for told in [world.ok(&["status"]), world.log()] {
        assert!(told.contains("line 4: forward[0].attempts: invalid type"), "{told}");
    }
    assert_eq!(world.decide(mail(OWNER, "Meanwhile", "x")).1, "delivered");

    fs::remove_file(world.path("restante/config.toml")).unwrap();
    until("no file to be no routes", || routes(&world).is_empty() && world.conditions().is_empty());
    assert_eq!(world.sandbox.connections(), 1);
}

#[test]
fn a_config_with_a_bom_crlf_and_mixed_case_works() {
    let mut world = World::new().logged_out();
    world.log_in(&[]);
    let account = format!("[[account]]\nname = 'a'\nurl = '{}/'\nkey_file = '~/my key'\n", world.sandbox.url());
    let route = world.route("agent", "/v1/responses/", "allow = 'Alice@Example.COM'");
    world.configure(&format!("\u{feff}{account}mailboxes = ['Agent@Sandbox.TEST']\n{route}").replace('\n', "\r\n"));
    world.start();
    assert_eq!(world.decide(mail("alice@example.com", "Hello", "x")).1, "answered");
}

#[test]
fn status_and_monitors_tell_a_quiet_mailbox_from_a_broken_one() {
    let mut world = World::answering("");
    world.stop();
    world.start_with(&["--http", "0", "--json"]);
    world.decide(mail(STRANGER, "Private subject", "x"));
    let status = world.ok(&["status"]);
    for part in ["healthy", "agent@sandbox.test\tlive\tsynced", "0 waiting, 1 held, 0 parked", "1 for you"] {
        assert!(status.contains(part), "{part}: {status}");
    }
    assert_eq!(world.http("GET /readyz", "", "").0, 200);
    let metrics = world.http("GET /metrics", "", "").1;
    assert!(metrics.contains("\nrestante_deliveries{route=\"agent\",state=\"held\"} 1\n") && !metrics.contains('@'));

    world.go_offline();
    let remedy = world.condition("provider_unreachable")["remedy"].as_str().unwrap().to_owned();
    assert!(world.ok(&["status"]).contains(&remedy));
    assert_eq!(world.http("GET /healthz", "", "").0, 200);
    assert_eq!(world.http("GET /readyz", "", "").0, 503);
    assert!(world.http("GET /metrics", "", "").1.contains("\nrestante_healthy 0\n"));

    world.stop();
    let log = world.log();
    let lines: Vec<Value> = log[log.find("{\"").unwrap()..].lines().map(|line| line.parse().unwrap()).collect();
    assert!(lines.iter().any(|line| line["level"] == "WARN" && line["code"] == "provider_unreachable"));
    assert!(!log.contains("Private subject"));
}

#[test]
fn the_service_manager_hears_of_readiness_life_and_stopping() {
    let mut home = Home::new();
    let manager = UnixDatagram::bind(home.path("notify")).unwrap();
    manager.set_read_timeout(Some(Duration::from_secs(60))).unwrap();
    home.env.insert("NOTIFY_SOCKET".into(), home.path("notify").display().to_string());
    home.env.insert("WATCHDOG_USEC".into(), "120000000".into());
    let mut heard = std::iter::repeat_with(|| {
        let mut datagram = [0; 256];
        let length = manager.recv(&mut datagram).unwrap();
        String::from_utf8_lossy(&datagram[..length]).trim().to_owned()
    });
    let daemon = home.spawn(home.command_of("/bin/sh", &["-c", "WATCHDOG_PID=$$ exec \"$0\" run", BINARY]));
    assert_eq!(heard.next().unwrap(), "READY=1");
    assert_eq!(home.conditions(), ["no_account"]);
    assert_eq!(heard.next().unwrap(), "WATCHDOG=1");
    assert_eq!(daemon.stop(), Some(0));
    assert_eq!(heard.find(|state| state != "WATCHDOG=1").unwrap(), "STOPPING=1");
}

fn count(world: &World) -> Value {
    world.status()["mailboxes"][0]["messages"].take()
}

#[test]
fn retention_by_age_keeps_what_is_held_and_pruned_mail_stays_away() {
    let mut world = World::new();
    let days = |days: u64| Duration::from_hours(24 * days);
    let old = world.sandbox.deliver(Incoming { read: true, age: days(40), ..mail(OWNER, "Old", "x") });
    let held = world.sandbox.deliver(Incoming { age: days(40), ..mail(STRANGER, "Held", "x") });
    world.sandbox.deliver(Incoming { read: true, age: days(2), ..mail(OWNER, "Recent", "x") });
    let route = world.route("agent", "/v1/responses", "");
    world.configure(&route);
    world.start();
    world.until_mirrored(&old);
    world.until_idle();

    world.configure(&format!("{route}[retention]\nmax_age = '30d'"));
    until("the old message to go", || count(&world) == 2);
    assert_eq!(world.outcome(&held), "held/not_allowed");
    world.stop();
    let fetches = world.sandbox.requests().fetches;
    world.start();
    world.receive(mail(OWNER, "New", "NO_REPLY"));
    world.until_idle();
    assert_eq!(world.run(&["show", &old]).code, 5);
    assert!(world.sandbox.requests().fetches <= fetches + 2);
}

#[test]
fn retention_by_size_returns_the_space_oldest_first() {
    let mut world = World::new();
    let ids: Vec<_> =
        (0..30).map(|n| world.sandbox.deliver(mail(OWNER, &format!("Number {n}"), &random_text(100_000)))).collect();
    world.start();
    world.until_idle();
    let on_disk = || ["mail.db", "mail.db-wal"].map(|name| world.path("restante").join(name).metadata().unwrap().len());
    let limit = world.status()["database_bytes"].as_u64().unwrap() / 2;

    world.configure(&format!("[retention]\nmax_size = '{limit} B'"));
    until("the space to come back", || on_disk().iter().sum::<u64>() <= limit);
    assert!(count(&world).as_u64() >= Some(10), "{} are left", count(&world));
    assert_eq!([&ids[0], &ids[29]].map(|id| world.run(&["show", id]).code), [5, 0]);
}

#[test]
fn a_backup_taken_while_running_restores_mail_and_queues_and_answers_nothing_twice() {
    let mut world = World::answering("");
    let (held, _) = world.decide(mail(STRANGER, "Held", "x"));
    world.ok(&["backup", "my backup.db"]);
    assert_eq!(world.run(&["backup", "my backup.db"]).code, 2);
    let (later, _) = world.decide(mail(OWNER, "After the backup", "x"));
    world.sent(1);
    world.stop();

    fs::copy(world.path("my backup.db"), world.path("restante/mail.db")).unwrap();
    world.start();
    assert!(world.outcome(&later).starts_with("answered"));
    world.until_idle();
    world.sent(1);
    assert_eq!(each(&world.owner().call("list_pending", json!({}))["pending"], "id"), [held]);
}

#[test]
fn the_embedding_example_receives_and_answers() {
    embed::main().unwrap();
}
