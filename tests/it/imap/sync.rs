//! Mirroring a mailbox at Dovecot.

use std::time::Duration;

use serde_json::{Value, json};

use super::rig::*;
use crate::support::*;

const LAST_YEAR: &str = "\"01-Jan-2020 10:00:00 +0100\" ";

fn is_trashed(message: &Value) -> bool {
    message["deleted_at"].is_string()
}

#[test]
#[ignore = "needs Dovecot"]
fn the_owners_mail_is_answered_in_its_thread_and_so_is_their_follow_up() {
    let post = Post::running();
    assert_eq!(post.status()["mailboxes"][0]["link"], "live");
    post.ask("Hours");
    post.expect_sent(&["Re: Hours"]);
    let reply = &post.smtp.taken()[0];
    assert_eq!(reply.recipients, [OWNER]);
    let headers = ["In-Reply-To", "References", "Auto-Submitted"].map(|name| reply.header(name));
    assert_eq!(headers, ["<Hours@test>", "<Hours@test>", "auto-replied"]);
    assert_eq!((post.client().count("INBOX", "UNSEEN ANSWERED"), post.client().count("Sent", "SEEN")), (1, 1));

    let ours = reply.header("Message-ID");
    let thread = [&format!("In-Reply-To: {ours}"), &format!("References: <Hours@test> {ours}")];
    post.client().append("INBOX", "", &post.signed("And Sunday", &thread.map(String::as_str)));
    post.expect_sent(&["Re: And Sunday", "Re: Hours"]);
    assert_eq!(each(&post.agent.request(1).body["input"], "role"), ["user", "assistant", "user"]);
    assert_eq!(post.smtp.taken()[1].header("References"), format!("<Hours@test> {ours} <And.Sunday@test>"));
    let mut device = post.device;
    device.restart();
    assert_eq!(device.status()["mailboxes"][0]["messages"], 4);
}

#[test]
#[ignore = "needs Dovecot"]
fn history_is_mirrored_unread_and_never_forwarded_wherever_it_shows_up() {
    let mut post = Post::new("", "");
    let mut client = post.client();
    client.run("CREATE Elsewhere");
    for folder in ["INBOX", "Archive", "Sent", "Drafts"] {
        client.append(folder, "", &post.signed(folder, &[]));
    }
    client.append("Elsewhere", LAST_YEAR, &post.signed("Moved in", &[]));
    client.append("INBOX", "(\\Draft) ", &post.signed("Stray draft", &[]));
    post.device.start();
    client.apply("Elsewhere", "Moved in", "MOVE", "INBOX");
    post.id("Moved in");
    client.apply("Archive", "Archive", "MOVE", "INBOX");
    post.ask("New");
    post.expect_sent(&["Re: New"]);

    assert_eq!((post.agent.count(), client.count("INBOX", "SEEN")), (1, 0));
    let [inbox, sent] = ["INBOX", "Sent"].map(|subject| post.all(subject).remove(0));
    assert_eq!([&inbox["read_status"], &inbox["direction"], &sent["direction"]], ["unread", "inbound", "outbound"]);
    assert!(post.all("Drafts").is_empty() && post.all("Stray draft").is_empty() && post.all("Archive").len() == 1);
}

#[test]
#[ignore = "needs Dovecot"]
fn mail_that_another_client_read_or_moved_first_is_answered_once() {
    let mut post = Post::running();
    post.device.kill();
    let mut client = post.client();
    client.append("INBOX", "(\\Seen) ", &post.signed("Read", &[]));
    ["Moved", "Copied", "Trashed"].into_iter().for_each(|subject| post.ask(subject));
    client.apply("INBOX", "Moved", "MOVE", "Archive");
    client.apply("INBOX", "Copied", "COPY", "Archive");
    client.apply("INBOX", "Trashed", "MOVE", "Trash");
    client.append("INBOX", "(\\Answered) ", &post.signed("Answered", &[]));
    client.append("INBOX", "", &letter(BOT, "Forged as ours", &[]));
    post.device.start();
    post.expect_sent(&["Re: Copied", "Re: Moved", "Re: Read"]);
    client.append("INBOX", "", &post.signed("Same id", &["Message-ID: <Read@test>"]));
    post.expect_sent(&["Re: Copied", "Re: Moved", "Re: Read", "Re: Same id"]);
    assert_eq!(post.outcome_of("Trashed"), "declined/trashed");
    assert_eq!(post.outcome_of("Answered"), "answered/already_answered");
    assert_eq!(post.all("Forged as ours")[0]["direction"], "inbound");
    post.id("Copied");
}

#[test]
#[ignore = "needs Dovecot"]
fn a_renumbered_folder_loses_doubles_and_repeats_nothing() {
    let mut post = Post::new("", "");
    post.client().append("INBOX", LAST_YEAR, &post.signed("History", &[]));
    post.device.start();
    post.ask("Before");
    post.expect_sent(&["Re: Before"]);
    post.device.kill();
    post.ask("In the gap");
    post.dovecot.renumber_inbox();
    post.device.start();
    post.expect_sent(&["Re: Before", "Re: In the gap"]);
    assert_eq!(post.status()["mailboxes"][0]["messages"], 5);

    post.mcp().call("mark_message", json!({"message_id": post.id("History"), "read": true}));
    post.until_idle();
    assert_eq!((post.client().count("INBOX", "SEEN SUBJECT History"), post.client().count("INBOX", "SEEN")), (1, 1));
}

#[test]
#[ignore = "needs Dovecot"]
fn read_state_and_the_trash_go_to_the_server_and_come_back() {
    let mut post = Post::new("", "");
    let mut client = post.client();
    client.append("INBOX", "", &post.signed("Filed", &[]));
    client.append("INBOX", "(\\Deleted) ", &post.signed("Marked by another client", &[]));
    post.device.start();
    let id = post.id("Filed");
    let change = |tool, mut arguments: Value| {
        arguments["message_id"] = id.clone().into();
        post.mcp().call(tool, arguments);
        post.until_idle();
    };
    change("update_message_labels", json!({"add_labels": ["urgent"]}));
    change("mark_message", json!({"read": true}));
    change("delete_message", json!({"confirm": true}));
    assert_eq!((client.count("Trash", "SEEN"), client.count("INBOX", "ALL")), (1, 1));
    change("restore_message", json!({}));
    assert_eq!(
        (client.count("Trash", "ALL"), client.count("INBOX", "SEEN"), client.count("INBOX", "DELETED")),
        (0, 1, 1)
    );

    client.apply("INBOX", "Filed", "STORE", "FLAGS (\\Answered)");
    post.until("Filed", |message| message["read_status"] == "unread");
    assert_eq!(post.json(&["show", &id])["answered"], true);
    client.apply("INBOX", "Filed", "MOVE", "Trash");
    post.until("Filed", is_trashed);
    client.apply("Trash", "Filed", "MOVE", "INBOX");
    post.until("Filed", |message| !is_trashed(message) && message["labels"] == json!(["urgent"]));
    post.until("Marked by another client", is_trashed);
}

#[test]
#[ignore = "needs Dovecot"]
fn junk_is_held_until_a_person_moves_it_out() {
    let mut post = Post::running();
    post.client().append("Junk", "", &post.signed("Not spam", &[]));
    post.device.restart();
    assert_eq!(post.outcome_of("Not spam"), "held/flagged");
    post.client().apply("Junk", "Not spam", "MOVE", "INBOX");
    post.expect_sent(&["Re: Not spam"]);
}

#[test]
#[ignore = "needs Dovecot"]
fn with_a_folder_the_agent_sees_nothing_else() {
    let mut post = Post::new("folder = 'Agent'", "");
    let mut client = post.client();
    client.run("CREATE Agent");
    post.device.start();
    for folder in ["INBOX", "Sent", "Archive", "Trash"] {
        client.append(folder, "", &post.signed("Private", &[]));
    }
    client.append("Agent", "", &post.signed("Task", &[]));
    post.expect_sent(&["Re: Task"]);
    post.device.restart();
    assert_eq!((post.status()["mailboxes"][0]["messages"].as_u64(), client.count("Sent", "ALL")), (Some(2), 2));

    let id = post.id("Task");
    post.mcp().call("delete_message", json!({"message_id": id, "confirm": true}));
    post.mcp().call("restore_message", json!({"message_id": id}));
    post.until_idle();
    assert_eq!((client.count("Agent", "ALL"), client.count("Trash", "ALL")), (1, 1));
    client.apply("Agent", "Task", "MOVE", "INBOX");
    post.until("Task", is_trashed);
}

#[test]
#[ignore = "needs Dovecot"]
fn mail_that_comes_after_the_start_and_before_the_server_is_reached_is_new() {
    let mut post = Post::new("", "");
    let relay = Relay::to(post.dovecot.port, Duration::ZERO);
    post.device = Device::new(relay.port, &post.smtp, &format!("dns = '{}'", post.dns.address), "");
    relay.set_down(true);
    post.device.daemon = Some(post.daemon(&[]));
    post.condition("provider_unreachable");
    let second = jiff::Timestamp::now().as_second();
    until("the server's clock to tick", || jiff::Timestamp::now().as_second() > second);
    post.ask("While unreachable");
    relay.set_down(false);
    post.expect_sent(&["Re: While unreachable"]);
}
