//! The real binary over SendHQ: everything above the provider works as it does over e2a.

use serde_json::json;

use crate::{
    contract::mail,
    fake_sendhq::{FakeSendHq, INBOX, KEY},
    support::{Agent, Home, OWNER, Process, RUNTIME, Reaction, each, until},
};

pub struct Workspace {
    daemon: Option<Process>,
    pub home: Home,
    pub fake: FakeSendHq,
}

impl Workspace {
    /// The key is in the environment, and the daemon is not started.
    pub fn new() -> Workspace {
        let (fake, mut home) = (RUNTIME.block_on(FakeSendHq::start()), Home::new());
        home.env.extend([("SENDHQ_API_KEY".into(), KEY.into()), ("SENDHQ_BASE_URL".into(), fake.url.clone())]);
        Workspace { daemon: None, home, fake }
    }

    /// A start polls at once, which saves the test a minute.
    pub fn restart(&mut self, flags: &[&str]) {
        self.daemon = None;
        self.daemon = Some(self.home.daemon(flags));
        until("the first poll", || self.home.status()["mailboxes"][0]["link"] == "polling");
        self.home.until_idle();
    }

    fn deliver(&self, mail: mail_builder::MessageBuilder) -> String {
        self.fake.lock().deliver(INBOX, &mail.write_to_vec().unwrap())
    }

    #[track_caller]
    pub fn sent(&self, count: usize) -> Vec<serde_json::Value> {
        until("mail to go out", || self.fake.lock().sent.len() >= count);
        self.home.until_idle();
        let sent = self.fake.lock().sent.clone();
        assert_eq!(sent.len(), count);
        sent
    }
}

#[test]
fn mail_is_mirrored_searched_and_threaded() {
    let mut world = Workspace::new();
    for _ in 0..130 {
        world.deliver(mail(INBOX, "Filler"));
    }
    let first = world.deliver(mail(INBOX, "Quarterly figures").attachment("text/csv", "q3.csv", &b"a,b\n1,2\n"[..]));
    world.restart(&[]);
    let second = world.deliver(mail(INBOX, "One more thing").in_reply_to(first.as_str()));
    world.restart(&[]);
    assert_eq!(world.home.status()["mailboxes"][0]["messages"], 132);

    let mut mcp = world.home.mcp();
    assert_eq!(each(&mcp.call("search_messages", json!({"query": "quarterly"}))["messages"], "id"), [&first]);
    let message = mcp.call("get_message", json!({"message_id": first}));
    assert_eq!((&message["trust"], &message["attachments"][0]["filename"]), (&json!("unverified"), &json!("q3.csv")));
    let thread = mcp.call("get_conversation", json!({"conversation_id": message["conversation_id"]}));
    assert_eq!(each(&thread["messages"], "id"), [&first, &second]);
}

#[test]
fn read_state_reaches_the_provider_and_labels_and_trash_do_not() {
    let mut world = Workspace::new();
    let id = world.deliver(mail(INBOX, "Keep me"));
    world.restart(&[]);
    let is_unread = || world.fake.lock().find(&id).unwrap()["unread"] == true;
    assert!(is_unread());
    let mut mcp = world.home.mcp();
    mcp.call("get_message", json!({"message_id": id}));
    until("the read mark", || !is_unread());

    mcp.call("update_message_labels", json!({"message_id": id, "add_labels": ["kept"]}));
    mcp.call("delete_message", json!({"message_id": id, "confirm": true}));
    world.restart(&[]);
    let trash = world.home.mcp().call("list_messages", json!({"deleted": true, "read_status": "all"}));
    assert_eq!((each(&trash["messages"], "id"), &trash["messages"][0]["labels"]), (vec![&*id], &json!(["kept"])));
    assert!(world.fake.lock().find(&id).is_some());
}

#[test]
fn even_an_allowed_sender_is_held_until_approved() {
    let (mut world, agent) = (Workspace::new(), Agent::start());
    let id = world.deliver(mail(INBOX, "Question"));
    world.restart(&["--forward", &format!("{}/v1/responses", agent.url), "--allow", OWNER]);
    assert!(world.home.outcome(&id).starts_with("held"));
    assert!(world.home.ok(&["why", &id]).contains("no DMARC verdict"));
    assert_eq!(agent.count(), 0);

    world.home.ok(&["approve", &id]);
    assert_eq!(world.sent(1)[0]["reply_to_email_id"], id);
}

#[test]
fn an_open_route_answers_once_though_the_first_answer_is_lost() {
    let (mut world, agent) = (Workspace::new(), Agent::start());
    let id = world.deliver(mail(INBOX, "Question"));
    world.fake.lock().answers_to_lose = 1;
    world.restart(&["--forward", &format!("{}/v1/responses", agent.url), "--allow", "*"]);
    assert!(agent.request(0).latest().contains("Grüße from outside."));
    until("the repeat", || world.fake.lock().keys.len() == 2);

    let reply = world.sent(1).remove(0);
    assert_eq!((&reply["to"], &reply["subject"]), (&json!([OWNER]), &json!("Re: Question")));
    assert_eq!((&reply["text"], &reply["reply_to_email_id"]), (&json!("Noted."), &json!(id)));
}

#[test]
fn a_refused_send_goes_out_later_under_a_new_key_and_with_a_new_draft() {
    let mut world = Workspace::new();
    let id = world.deliver(mail(INBOX, "Scan").attachment("application/pdf", "scan.pdf", &b"%PDF-1"[..]));
    world.restart(&[]);
    world.fake.lock().refusal = Some((429, "Over the plan usage limit"));
    let queued = world.home.owner().call("forward_message", json!({"message_id": id, "to": ["desk@example.com"]}));
    world.home.condition("sending_blocked");
    world.fake.lock().refusal = None;

    assert_eq!(world.sent(1)[0]["subject"], "Fwd: Scan");
    let keys = world.fake.lock().keys.clone();
    assert_ne!(keys.first(), keys.last());
    let sent = world.fake.lock().emails.last().cloned().unwrap();
    assert_eq!(world.fake.lock().files[sent["attachments"][0]["id"].as_str().unwrap()], b"%PDF-1");
    let told = || world.home.why(queued["local_id"].as_str().unwrap())["message"]["id"] == sent["id"];
    until("the send to take the provider's id", told);
}

#[test]
fn scheduled_mail_waits_in_the_outbox() {
    let mut world = Workspace::new();
    world.restart(&[]);
    let later = json!({"to": [OWNER], "subject": "Later", "text": "Not yet.", "send_at": "2100-01-01T00:00:00Z"});
    let mut mcp = world.home.mcp();
    let queued = mcp.call("send_message", later);
    assert_eq!(
        queued["queued_reason"],
        "it is stored here and waits for its time, since the provider cannot schedule mail"
    );
    assert_eq!(queued["queued"], true);
    mcp.call("send_message", json!({"to": [OWNER], "subject": "Now", "text": "At once."}));
    mcp.call("delete_message", json!({"message_id": queued["local_id"], "confirm": true}));
    assert_eq!(world.sent(1)[0]["subject"], "Now");
}

#[test]
fn a_replay_after_a_refusal_is_sent() {
    let (mut world, agent) = (Workspace::new(), Agent::start());
    let id = world.deliver(mail(INBOX, "Question"));
    world.fake.lock().refusal = Some((422, "On the suppression list"));
    world.restart(&["--forward", &format!("{}/v1/responses", agent.url), "--allow", "*"]);
    world.home.until_pending(&["failed_send"]);

    world.fake.lock().refusal = None;
    agent.always(Reaction::say("Another answer."));
    world.home.ok(&["replay", &id]);
    assert_eq!(world.sent(1)[0]["text"], "Another answer.");
    assert_eq!(world.home.pending(), json!([]));
}

#[test]
fn the_environment_can_allow_plain_http() {
    let mut workspace = Workspace::new();
    // The fake is its own proxy, so the name is never looked up.
    workspace.home.env.extend([
        ("HTTP_PROXY".into(), workspace.fake.url.trim_end_matches("/api/v1").into()),
        ("SENDHQ_BASE_URL".into(), "http://gateway.invalid/api/v1".into()),
        ("RESTANTE_ALLOW_HTTP".into(), "1".into()),
    ]);
    workspace.restart(&[]);
}
