//! Runs against an e2a server that the environment names, as `docs/providers.md` describes. All are ignored by default.

use std::collections::BTreeSet;

use restante::{
    config::Vendor,
    provider::{Fault, admin, paged::Folder},
};
use serde_json::{Value, json};

use crate::{
    admin_rows::is_recent,
    contract::{Rig, mail, note},
    support::{Agent, Home, OWNER, RUNTIME, each, until},
};

/// Keeps track of the rows that have run.
struct Tour {
    rig: Rig,
    ran: BTreeSet<&'static str>,
}

impl Tour {
    async fn attempt(&mut self, name: &'static str, arguments: Value) -> Result<Value, Fault> {
        self.ran.insert(name);
        self.rig.administer(name, arguments).await
    }

    async fn run(&mut self, name: &'static str, arguments: Value) -> Value {
        self.attempt(name, arguments).await.unwrap_or_else(|fault| panic!("{name}: {fault} {:?}", fault.details))
    }

    async fn lists(&mut self, name: &'static str, arguments: Value, item: &Value) {
        let page = self.run(name, arguments).await;
        assert!(page.to_string().contains(&item.to_string()), "{name} lacks {item}: {page}");
    }

    async fn keys_and_domains(&mut self, email: &Value) {
        let key = self.run("create_api_key", json!({"agent_email": email, "name": "tour"})).await;
        assert_eq!(key["scope"], "agent");
        self.lists("list_api_keys", json!({}), &key["id"]).await;
        self.run("delete_api_key", json!({"id": key["id"], "confirm": true})).await;

        let domain = json!({"domain": format!("tour-{:x}.example.org", fastrand::u32(..))});
        self.run("register_domain", domain.clone()).await;
        self.lists("list_domains", json!({}), &domain["domain"]).await;
        assert_eq!(self.run("get_domain", domain.clone()).await["verified"], false);
        assert!(self.run("verify_domain", domain.clone()).await["verified"].is_boolean());
        self.run("delete_domain", json!({"domain": domain["domain"], "confirm": true})).await;
    }

    async fn templates(&mut self) {
        let starter = self.run("list_starter_templates", json!({"limit": 1})).await["starter_templates"][0].take();
        self.run("get_starter_template", json!({"alias": starter["alias"]})).await;
        let source = json!({"subject": "Hi {{name}}", "text": "Hello.", "test_data": {"name": "you"}});
        assert_eq!(self.run("validate_template", source).await["rendered"]["subject"], "Hi you");
        let id = self.run("create_template", json!({"name": "tour", "subject": "s", "text": "t"})).await["id"].take();
        self.run("update_template", json!({"id": id, "subject": "Hi {{name}}"})).await;
        assert_eq!(self.run("get_template", json!({"id": id})).await["subject"], "Hi {{name}}");
        self.lists("list_templates", json!({}), &id).await;

        let mail = json!({"to": [OWNER], "template": {"id": id, "data": {"name": "you"}}});
        let receipt = self.rig.send(&serde_json::from_value(mail).unwrap(), "template").await.unwrap();
        let sent = self.rig.fetch(&receipt.message_id).await.unwrap();
        assert_eq!(sent.summary.subject, "Hi you");
        self.run("delete_template", json!({"id": id, "confirm": true})).await;
    }

    async fn reviews(&mut self, email: &Value) {
        let hold = json!({"email": email, "outbound_gate_policy": "allowlist", "outbound_gate_action": "review"});
        self.run("update_protection", hold).await;
        self.run("update_protection", json!({"email": email, "holds_ttl_seconds": 600})).await;
        let protection = self.run("get_protection", json!({"email": email})).await;
        assert_eq!(protection["outbound"]["gate"]["action"], "review");
        for (verdict, field) in [("approve_review", "subject"), ("reject_review", "reason")] {
            let id = self.rig.send(&note(verdict), verdict).await.unwrap().message_id.into();
            self.lists("list_reviews", json!({}), &id).await;
            assert_eq!(self.run("get_review", json!({"message_id": id})).await["text"], "A note.");
            self.run(verdict, json!({"message_id": id, field: "Decided"})).await;
        }
    }

    async fn suppressions(&mut self, email: &Value) {
        let address = json!("blocked@example.org");
        self.run("create_agent_suppression", json!({"email": email, "address": address, "reason": "tour"})).await;
        self.lists("list_agent_suppressions", json!({"email": email}), &address).await;
        self.run("delete_agent_suppression", json!({"email": email, "address": address, "confirm": true})).await;
        assert!(self.run("list_suppressions", json!({})).await["suppressions"].is_array());
        // Only a bounce makes one of these.
        let fault = self.attempt("delete_suppression", json!({"address": address, "confirm": true})).await.unwrap_err();
        assert!(fault.status == Some(404) && fault.message.contains("suppress"), "{fault}");
    }

    /// The server takes only a webhook on a public host, and a test calls none. So these rows go as far as the refusal
    /// that shows that their route and arguments were understood.
    async fn webhooks(&mut self, email: &Value) {
        assert!(self.run("list_webhooks", json!({})).await["webhooks"].is_array());
        let filters = json!({"agent_emails": [email]});
        let webhook = json!({"url": "http://hook.invalid/", "events": ["email.received"], "filters": filters});
        assert!(self.attempt("create_webhook", webhook).await.unwrap_err().message.contains("HTTPS"));
        for (name, mut arguments) in [
            ("get_webhook", json!({})),
            ("update_webhook", json!({"description": "tour", "enabled": false})),
            ("rotate_webhook_secret", json!({})),
            ("test_webhook", json!({"type": "email.received"})),
            ("list_webhook_deliveries", json!({"status": "failed"})),
            ("delete_webhook", json!({"confirm": true})),
        ] {
            arguments["id"] = "wh_0".into();
            let fault = self.attempt(name, arguments).await.unwrap_err();
            assert!(fault.status == Some(404) && fault.message.contains("webhook"), "{name}: {fault}");
        }
    }

    async fn events(&mut self, email: &Value) {
        self.rig.receive("An event").await;
        let events = self.run("list_events", json!({"agent_email": email, "type": "email.received"})).await;
        let event = json!({"event_id": events["events"][0]["id"]});
        assert_eq!(self.run("get_event", event.clone()).await["type"], "email.received");
        self.run("redeliver_event", event).await;
    }

    async fn agents(&mut self, email: &Value) {
        self.run("update_agent", json!({"email": email, "name": "Tour"})).await;
        assert_eq!(self.run("get_agent", json!({"email": email})).await["name"], "Tour");
        self.run("delete_agent", json!({"email": email, "confirm": true})).await;
        self.lists("list_agents", json!({"deleted": true}), email).await;
        self.run("restore_agent", json!({"email": email})).await;
    }
}

#[tokio::test]
#[ignore = "needs an e2a server"]
async fn the_administration_rows_run() {
    let mut tour = Tour { rig: Rig::real_e2a().await, ran: BTreeSet::from(["create_agent"]) };
    let email = json!(tour.rig.mailbox);
    tour.keys_and_domains(&email).await;
    tour.templates().await;
    tour.events(&email).await;
    tour.reviews(&email).await;
    tour.suppressions(&email).await;
    tour.webhooks(&email).await;
    tour.agents(&email).await;

    for operation in admin::operations(Vendor::E2a) {
        assert!(is_recent(operation) || tour.ran.contains(operation.name), "{} did not run", operation.name);
    }
    println!("{} rows ran", tour.ran.len());
}

#[test]
#[ignore = "needs an e2a server"]
fn mail_is_mirrored_forwarded_and_answered_once() {
    let (rig, agent, mut home) = (RUNTIME.block_on(Rig::real_e2a()), Agent::start(), Home::new());
    let (mailbox, route) = (rig.mailbox.as_str(), format!("{}/v1/responses", agent.url));
    let settings = [("E2A_API_URL", &*rig.url), ("E2A_API_KEY", &rig.key), ("E2A_AGENT_EMAIL", mailbox)];
    home.env.extend(settings.map(|(name, value)| (name.to_owned(), value.to_owned())));
    let replies = || RUNTIME.block_on(rig.list(Folder::Sent)).into_iter().map(|sent| sent.subject).collect::<Vec<_>>();

    for (round, subject) in ["Before a restart", "After a restart"].into_iter().enumerate() {
        RUNTIME.block_on(rig.deliver(mail(mailbox, &format!("{subject}, queued"))));
        let daemon = home.daemon(&["--forward", &route]);
        until("the socket", || home.status()["mailboxes"][0]["link"] == "live");
        RUNTIME.block_on(rig.deliver(mail(mailbox, &format!("{subject}, live"))));
        agent.request(2 * round + 1);
        home.until_idle();
        assert_eq!(daemon.stop(), Some(0));
    }
    assert_eq!((agent.count(), replies().len()), (4, 4));
    assert!(replies().contains(&"Re: After a restart, live".to_owned()));

    let _daemon = home.daemon(&[]);
    let found = home.mcp().call("search_messages", json!({"query": "grüße"}));
    assert_eq!(each(&found["messages"], "trust"), ["owner"; 4]);
    assert_eq!(home.owner().call("get_agent", json!({}))["email"], mailbox);
}
