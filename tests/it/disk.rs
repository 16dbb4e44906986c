//! A disk that is full or read-only, and a database that is damaged or not ours to read.

use std::{fs, os::unix::fs::FileExt};

use serde_json::json;

use crate::support::*;

const DATABASE: &str = "restante/mail.db";

/// Stopped, with one message, whose id is returned.
fn with_a_mirror() -> (World, String) {
    let mut world = World::running();
    let id = world.receive(mail(OWNER, "Kept", "Safe."));
    world.stop();
    (world, id)
}

/// What a daemon that must refuse to start says. It must leave the database as it is.
fn refusal(world: &World, mut run: std::process::Command) -> String {
    let before = fs::read(world.path(DATABASE)).unwrap();
    let output = run.output().unwrap();
    assert!(!output.status.success() && fs::read(world.path(DATABASE)).unwrap() == before);
    String::from_utf8(output.stderr).unwrap()
}

#[test]
#[cfg_attr(not(target_os = "linux"), ignore = "needs Linux")]
fn a_full_disk_delays_mail_and_acknowledges_nothing() {
    let world = World::answering("");
    world.agent.always(Reaction::Hold("Yes.".into()));
    let answered = world.receive(mail(OWNER, "Before", "Well?"));
    world.agent.request(0);

    let daemon = world.daemon.as_ref().unwrap();
    daemon.limit("--fsize=32768:");
    world.agent.release();
    let delayed = world.sandbox.deliver(mail(OWNER, "During", "Well?"));
    assert!(world.condition("storage_failing")["remedy"].as_str().unwrap().contains("disk space"));
    let refused = world.mcp().refused("send_message", json!({"to": OWNER, "subject": "Refused", "text": "x"}));
    assert!(refused["retryable"] == true && refused["message"].as_str().unwrap().contains("cannot write"), "{refused}");
    assert_eq!(world.json(&["show", &answered])["text"], "Well?");
    assert_eq!(each(&world.json(&["search", "well"])["messages"], "id"), [&answered]);
    assert!(world.sandbox.sent().is_empty());

    daemon.limit("--fsize=unlimited:");
    assert_eq!([world.outcome(&answered), world.outcome(&delayed)], ["answered"; 2]);
    world.until_idle();
    assert!(world.sent(2).iter().all(|mail| mail.parent.is_some()));
    assert_eq!((world.agent.count(), world.conditions()), (2, vec![]));
}

#[test]
#[cfg_attr(not(target_os = "linux"), ignore = "needs Linux")]
fn a_start_on_a_full_disk_names_the_disk() {
    let (world, _) = with_a_mirror();
    let said = refusal(&world, world.command_of("/usr/bin/prlimit", &["--fsize=1024", BINARY, "run"]));
    assert!(said.contains("the disk may be full"), "{said}");
}

#[test]
fn an_attachment_that_cannot_be_saved_costs_no_attempt() {
    let world = World::answering("attempts = 1");
    let obstacle = world.write("restante/attachments", "not a folder");
    let file = ["Content-Type: application/zip", "Content-Disposition: attachment; filename=a.zip"];
    let id = world.receive(raw_mail(OWNER, &file, "PK"));
    until("an attempt to fail", || world.why(&id)["deliveries"][0]["reason"].is_string());
    fs::remove_file(obstacle).unwrap();
    assert_eq!(world.outcome(&id), "answered");
}

#[test]
fn a_read_only_database_is_named_and_left_alone() {
    let (mut world, id) = with_a_mirror();
    // Root may write anything.
    let run = if is_root() {
        world.give_to_another_user();
        world.command_of_another_user(&["run"])
    } else {
        world.command(&["run"])
    };
    world.set_mode(DATABASE, 0o400);
    let said = refusal(&world, run);
    assert!(said.contains("mail.db") && said.contains("Permission denied"), "{said}");

    world.set_mode(DATABASE, 0o600);
    world.start();
    assert_eq!(world.json(&["show", &id])["text"], "Safe.");
}

#[test]
fn a_database_that_is_newer_foreign_or_broken_is_left_alone() {
    let (world, _) = with_a_mirror();
    let whole = fs::read(world.path(DATABASE)).unwrap();
    for (change, expected) in [("user_version = 999", "newer restante"), ("application_id = 7", "another program's")] {
        world.write(DATABASE, &whole);
        world.database().execute_batch(&format!("PRAGMA {change}")).unwrap();
        assert!(refusal(&world, world.command(&["run"])).contains(expected), "{change}");
    }
    for broken in [&whole[..whole.len() / 2], &whole[100..], b"not a database, only some words that were saved here"] {
        world.write(DATABASE, broken);
        assert!(refusal(&world, world.command(&["run"])).contains("it is damaged"));
    }
}

#[test]
fn damage_that_shows_later_is_reported_and_stops_all_writing() {
    let (mut world, id) = with_a_mirror();
    let sql = "SELECT (rootpage - 1) * page_size FROM sqlite_schema, pragma_page_size WHERE name = 'body'";
    let offset: u32 = world.database().query_row(sql, [], |row| row.get(0)).unwrap();
    let file = fs::OpenOptions::new().write(true).open(world.path(DATABASE)).unwrap();
    file.write_all_at(&[0xff; 512], offset.into()).unwrap();

    world.start_unsynced();
    let read = world.mcp().refused("get_message", json!({"message_id": id}));
    assert!(read["message"].as_str().unwrap().contains("damaged"), "{read}");
    assert!(world.condition("storage_damaged")["remedy"].as_str().unwrap().contains("backup"));
    let send = world.mcp().refused("send_message", json!({"to": OWNER, "subject": "Hi", "text": "x"}));
    assert!(send["message"].as_str().unwrap().contains("damaged"), "{send}");
    assert!(world.ok(&["inbox"]).contains("Kept"));
}
