//! Administration through the real binary: who sees which tools, and which account a call is about.

use restante::sandbox::Incoming;
use serde_json::{Value, json};

use crate::{
    fake_sendhq::{INBOX, KEY},
    sendhq::Workspace,
    support::{MAILBOX, Mcp, OWNER, World, each, mail, until},
};

fn offers(mcp: &mut Mcp, tool: &str) -> bool {
    each(&mcp.tools(), "name").contains(&tool)
}

#[test]
fn only_the_owner_administers() {
    let world = World::running();
    let mut agent = world.bridge(&["--toolsets", "all"]);
    assert!(!offers(&mut agent, "list_agents"));
    assert_eq!(agent.refused("list_agents", json!({}))["code"], "forbidden");

    let mut owner = world.bridge(&["--admin"]);
    let tools = owner.tools();
    let mut names = each(&tools, "name");
    names.sort_unstable();
    assert!(names.is_sorted_by(|a, b| a < b), "a name is listed twice");
    assert_eq!(each(&owner.call("list_agents", json!({}))["agents"], "email"), [MAILBOX]);
    assert_eq!(owner.refused("delete_agent", json!({"email": MAILBOX}))["code"], "invalid_request");
    assert_eq!(owner.refused("list_inboxes", json!({}))["code"], "unsupported");

    let mut reader = world.bridge(&["--admin", "--read-only"]);
    assert!(offers(&mut reader, "list_agents") && !offers(&mut reader, "create_agent"));
    assert!(world.ok(&["call", "list_agents"]).contains(MAILBOX));
}

#[test]
fn a_mailbox_key_does_not_administer() {
    let mut world = World::new();
    world.home.env.insert("E2A_API_KEY".into(), world.sandbox.agent_key(MAILBOX));
    world.start();
    let mut owner = world.owner();
    assert!(offers(&mut owner, "get_agent") && !offers(&mut owner, "list_agents"));
    assert!(owner.refused("list_agents", json!({}))["message"].as_str().unwrap().contains("account's key"));
}

#[test]
fn agents_opt_in_to_toolsets_and_reach_only_mirrored_mailboxes() {
    let other = json!({"email": "other@sandbox.test"});
    let mut world = World::with_second_mailbox("other@sandbox.test");
    world.home.env.insert("E2A_AGENT_EMAIL".into(), MAILBOX.into());
    world.start();
    let id = world.receive(mail(OWNER, "Hello", "Hello."));
    assert_eq!(world.mcp().refused("get_agent", json!({}))["code"], "forbidden");

    let mut agent = world.bridge(&["--toolsets", "agent,lifecycle"]);
    assert!(!offers(&mut agent, "get_agent_metrics"));
    assert_eq!(agent.call("get_agent", json!({}))["email"], MAILBOX);
    assert_eq!(agent.call("get_message_lifecycle", json!({"message_id": id}))["transitions"][0]["message_id"], id);
    assert_eq!(agent.refused("get_agent", other.clone())["code"], "not_found");
    assert_eq!(world.owner().call("get_agent", other.clone())["email"], other["email"]);
}

#[test]
fn a_new_inbox_syncs_without_a_restart_and_after_one() {
    let mut world = World::running();
    let created = world.owner().call("create_agent", json!({"email": "new@sandbox.test"}));
    assert_eq!(created["mirrored"], true);
    for _ in 0..2 {
        world.receive(Incoming::text(OWNER, "new@sandbox.test", "Hello", "Hello."));
        world.receive(mail(OWNER, "Hello", "Hello."));
        world.stop();
        world.start();
    }
}

#[test]
fn a_new_inbox_joins_the_list_that_login_wrote() {
    let mut world = World::new();
    let key = world.home.env.remove("E2A_API_KEY").unwrap();
    assert_eq!(world.run_with_input(&["login", "--key-stdin", "--key-file", "key"], &key).code, 0);
    world.start();
    assert_eq!(world.owner().call("create_agent", json!({"email": "new@sandbox.test"}))["mirrored"], true);
    until("its socket", || world.sandbox.is_connected("new@sandbox.test") && world.sandbox.is_connected(MAILBOX));
}

#[test]
fn a_new_inbox_outside_the_one_that_the_environment_names_is_left_alone() {
    let mut world = World::new();
    world.home.env.insert("E2A_AGENT_EMAIL".into(), MAILBOX.into());
    world.start();
    assert_eq!(world.owner().call("create_agent", json!({"email": "new@sandbox.test"}))["mirrored"], false);
}

#[test]
fn an_account_with_no_mailbox_chosen_can_be_administered() {
    let world = World::with_second_mailbox("other@sandbox.test");
    let _daemon = world.daemon(&[]);
    world.condition("mailbox_unchosen");
    assert_eq!(each(&world.owner().call("list_agents", json!({}))["agents"], "email").len(), 2);
}

#[test]
fn a_name_that_two_accounts_share_needs_the_account() {
    let (mut world, other) = (World::new(), Workspace::new());
    world.home.env.extend([("SENDHQ_API_KEY".into(), KEY.into()), ("SENDHQ_BASE_URL".into(), other.fake.url.clone())]);
    let _daemon = world.daemon(&[]);
    let mut owner = world.owner();
    assert_eq!(each(&owner.call("list_inboxes", json!({}))["data"], "address"), [INBOX]);
    assert!(owner.refused("get_template", json!({"id": "t"}))["remedy"].as_str().unwrap().contains("--account"));

    let mut named = world.bridge(&["--admin", "--account", "sendhq-env"]);
    assert!(!offers(&mut named, "list_agents"));
    assert_eq!(named.call("get_template", json!({"template_id": "t"}))["template"]["key"], "welcome");
    assert!(world.run(&["call", "list_agents", "--account", "typo"]).err.contains("no account \"typo\""));
}

#[test]
fn a_new_sendhq_inbox_syncs_too() {
    let mut world = Workspace::new();
    world.restart(&[]);
    let inbox = world.home.owner().call("create_inbox", json!({"domain_id": "dom_1", "local_part": "desk"}));
    let is_polled = |mailbox: &Value| mailbox["email"] == inbox["address"] && mailbox["link"] == "polling";
    until("the new inbox", || world.home.status()["mailboxes"].as_array().unwrap().iter().any(is_polled));
}

#[test]
fn batches_and_template_tests_go_through_the_outbox() {
    let mut world = Workspace::new();
    world.restart(&[]);
    let mut owner = world.home.owner();
    let email = |to: &str| json!({"from": INBOX, "to": [to], "subject": "News", "text": "Hello."});
    let error = owner.refused("send_batch", json!({"emails": [email(OWNER), email("nobody")]}));
    assert!(error["message"].as_str().unwrap().starts_with("email 1:"), "{error}");

    let batch = json!({"emails": [email(OWNER), email("desk@example.com")], "idempotency_key": "news"});
    let queued = owner.call("send_batch", batch.clone());
    assert_eq!(queued["successful"], 2);
    world.sent(2);
    assert_eq!(owner.call("send_batch", batch), queued);

    owner.call("send_template_test", json!({"template_id": "welcome", "to": [OWNER], "data": {"name": "you"}}));
    world.home.until_idle();
    assert_eq!(world.sent(3)[2]["html"], "<p>Welcome, you</p>");
    assert_eq!(world.home.mcp().refused("send_batch", json!({"emails": [email(OWNER)]}))["code"], "forbidden");
}
