//! Import and export.

use std::fs;

use serde_json::json;

use crate::support::*;

fn letter(n: u32, body: &str) -> String {
    format!("From: {OWNER}\nTo: {MAILBOX}\nSubject: Old {n}\nDate: Mon, 1 Jan 2001 00:00:00 +0000\n\n{body}\n")
}

#[test]
fn an_mbox_whose_separators_have_no_date_is_split_into_its_messages() {
    let world = World::running();
    let messages = [1, 2, 3].map(|n| format!("From \n{}", letter(n, "From 10:00 on 5 May 2027 we are closed.")));
    world.write("bare.mbox", messages.concat());
    assert_eq!(world.json(&["import", "bare.mbox"])["imported"], 3);
    assert_eq!(world.json(&["search", "closed"])["messages"].as_array().unwrap().len(), 3);
}

#[test]
fn old_mail_comes_in_once_as_history_and_goes_out_byte_for_byte() {
    let world = World::answering("");
    let latin1 = b"Subject: caf\xe9\r\nContent-Type: text/plain; charset=iso-8859-1\r\n\r\n\xe9\r\n".to_vec();
    let mut originals = [letter(1, "From here on."), letter(2, ">From there."), letter(3, "x"), letter(4, "y")]
        .map(String::into_bytes)
        .to_vec();
    originals.push(latin1);
    let separator = "From a@example.org Mon Jan  1 00:00:00 2001\n";
    world.write(
        "old/box",
        format!("{separator}{}\n{separator}{}\n", letter(1, "From here on."), letter(2, ">>From there.")),
    );
    world.write("old/maildir/cur/3:2,S", &originals[2]);
    world.write("old/maildir/tmp/unfinished", letter(9, "x"));
    world.write("old/maildir/.Sent/new/4", format!("{separator}{}", letter(4, "y")));
    world.write("old/five.eml", &originals[4]);
    world.write("old/notes.pdf", "%PDF-1.4 not mail");

    let first = world.json(&["import", "old"]);
    assert_eq!((&first["imported"], first["skipped"].as_array().unwrap().len()), (&json!(5), 1));
    assert_eq!(world.json(&["import", "old"])["already_there"], 5);
    world.reconnect();
    world.until_idle();
    assert_eq!(each(&world.json(&["search", "cafe"])["messages"], "trust"), ["unverified"]);
    assert_eq!(world.agent.count(), 0);

    world.ok(&["export", "out"]);
    let mut exported: Vec<_> =
        fs::read_dir(world.path("out/cur")).unwrap().map(|entry| fs::read(entry.unwrap().path()).unwrap()).collect();
    exported.sort();
    originals.sort();
    assert_eq!(exported, originals);
    world.ok(&["export", "out.mbox"]);
    assert_eq!(world.json(&["import", "out.mbox"])["already_there"], 5);
    assert_eq!(
        [
            world.run(&["export", "out.mbox"]).code,
            world.run(&["export", "out"]).code,
            world.run(&["import", "none"]).code
        ],
        [2; 3]
    );
}

#[test]
fn imported_mail_can_be_answered_and_forwarded_though_the_provider_never_saw_it() {
    let world = World::running();
    world.ok(&["import", &world.write("a.eml", letter(1, "Original."))]);
    let id = world.json(&["inbox"])["messages"][0]["id"].take();
    world.mcp().call("reply_to_message", json!({"message_id": id, "text": "Late."}));
    let forward = world.mcp().call("forward_message", json!({"message_id": id, "to": ["f@example.org"]}));
    // Imported mail is unproven, so its forward to an unknown recipient is held.
    assert_eq!(forward["status"], "pending_review");
    world.ok(&["approve", forward["local_id"].as_str().unwrap()]);
    let sent = world.sent(2);
    assert!(sent[0].subject == "Re: Old 1" && sent[0].to == [OWNER] && sent[1].text.contains("Original."));
}

#[test]
fn parts_of_senders_and_subjects_are_found_in_and_outside_their_index() {
    let world = World::running();
    let separator = "From a@example.org Mon Jan  1 00:00:00 2001\n";
    let mbox: String = (0..620).map(|n| format!("{separator}{}\n", letter(n, "x").replace("Old", "\"Öld\""))).collect();
    world.ok(&["import", &world.write("old.mbox", mbox)]);
    let count = |mut arguments: serde_json::Value| {
        (arguments["read_status"], arguments["limit"]) = ("all".into(), 100.into());
        world.mcp().call("list_messages", arguments)["messages"].as_array().unwrap().len()
    };
    assert_eq!(count(json!({"subject_contains": "\"öLD\" 61"})), 11);
    assert_eq!(count(json!({"subject_contains": "\" 49", "from_": "NER@EX", "sort": "asc"})), 11);
    assert_eq!(count(json!({"subject_contains": "99"})), 6);
    assert_eq!(count(json!({"from_": "öld"})), 0);

    world.ok(&["import", &world.write("one.eml", letter(0, "y"))]);
    let segments = || {
        world
            .database()
            .query_row("SELECT count(DISTINCT segid) FROM search_idx", [], |row| row.get::<_, u32>(0))
            .unwrap()
    };
    assert!(segments() > 1);
    world.owner().call("merge_index", json!({"background": true}));
    until("the merge", || segments() == 1);
    world.ok(&["import", &world.write("two.eml", letter(0, "z"))]);
    world.ok(&["call", "merge_index"]);
    assert_eq!((segments(), count(json!({"subject_contains": "\" 61"}))), (1, 11));
}

#[test]
fn an_archive_needs_no_account_and_the_shell_pages_through_it() {
    let home = Home::new();
    let _daemon = home.daemon(&[]);
    (0..250).for_each(|n| drop(home.write(&format!("old/{n}.eml"), letter(n, "x"))));
    assert!(home.run(&["import", "old"]).err.contains("--mailbox"));
    home.ok(&["import", "old", "--mailbox", "me@example.com"]);
    let listing = home.ok(&["search", "old", "--limit", "230"]);
    let ids: std::collections::HashSet<_> = listing.lines().map(|line| line.split('\t').next().unwrap()).collect();
    assert!(ids.len() == 230 && !listing.contains('\x1b'));
    assert_eq!(home.run(&["send", "--to", OWNER, "--subject", "s", "--text", "t"]).code, 4);
    assert!(
        home.ok(&["completions", "zsh"]).contains("approve") && home.ok(&["call", "whoami"]).contains("me@example.com")
    );
}

#[test]
fn an_import_warns_if_retention_will_remove_it() {
    let mail = "From: a@example.org\nDate: Mon, 1 Jan 2001 00:00:00 +0000\nSubject: old\n\ntext\n";
    for (limit, warning) in [("max_age = '30d'", "older than"), ("max_size = '1 kB'", "larger than"), ("", "")] {
        let home = Home::new();
        home.write("restante/config.toml", format!("[retention]\n{limit}"));
        let _daemon = home.daemon(&[]);
        let ran = home.command(&["import", &home.write("old.eml", mail), "--mailbox", MAILBOX]).output().unwrap();
        let said = String::from_utf8(ran.stderr).unwrap();
        assert!(ran.status.success() && said.contains(warning) && said.is_empty() == warning.is_empty(), "{said}");
    }
}

#[test]
fn a_search_by_relevance_says_where_its_ranking_ends() {
    let home = Home::new();
    let _daemon = home.daemon(&[]);
    let mbox: String =
        (0..1001).map(|number| format!("From - Mon Jan  1 00:00:00 2001\n{}\n", letter(number, "kiln"))).collect();
    home.ok(&["import", &home.write("old.mbox", mbox), "--mailbox", MAILBOX]);
    let (mut owner, mut arguments) = (home.owner(), json!({"query": "kiln", "sort": "relevance", "brief": true}));
    for number in 1..=10 {
        let mut page = owner.call("search_messages", arguments.clone());
        assert_eq!((page["note"].is_string(), page["next_cursor"].is_null()), (number == 10, number == 10));
        arguments["cursor"] = page["next_cursor"].take();
    }
}
