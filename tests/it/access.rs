//! Access control on the sockets, the bridge and HTTP: who may do what, and what must never leak.

use std::fs;

use restante::{sandbox::Incoming, tools::catalog};
use serde_json::{Value, json};

use crate::support::*;

const OTHER: &str = "other@sandbox.test";

/// One way for an agent to connect. It takes a method and its parameters, and gives the whole answer.
type Front<'a> = Box<dyn FnMut(&str, Value) -> Value + 'a>;

fn hello(mcp: &mut Mcp, params: Value) {
    mcp.write_line(&json!({"jsonrpc": "2.0", "method": "restante/hello", "params": params}).to_string());
}

/// The socket, the bridge and HTTP, each asking for every toolset.
fn fronts<'a>(world: &'a World, mailbox: Option<&str>) -> [Front<'a>; 3] {
    let mut socket = world.mcp();
    hello(&mut socket, json!({"narrow": {"toolsets": ["all", "owner", "admin"], "mailbox": mailbox}}));
    // A second hello must not widen the first.
    hello(&mut socket, json!({"narrow": {"mailbox": mailbox.map(|_| OTHER)}}));
    let flags: Vec<_> =
        ["--toolsets", "all"].into_iter().chain(mailbox.into_iter().flat_map(|m| ["--mailbox", m])).collect();
    let mut bridge = world.bridge(&flags);
    let query = format!("?toolsets=all{}", mailbox.map(|mailbox| format!("&mailbox={mailbox}")).unwrap_or_default());
    [
        Box::new(move |method, params| socket.request(method, params)),
        Box::new(move |method, params| bridge.request(method, params)),
        Box::new(move |method, params| {
            let request = json!({"jsonrpc": "2.0", "id": 1, "method": method, "params": params});
            serde_json::from_str(&world.post_mcp(&query, &request.to_string()).1).unwrap()
        }),
    ]
}

fn call(front: &mut Front, tool: &str, arguments: Value) -> Value {
    front("tools/call", json!({"name": tool, "arguments": arguments}))["result"]["structuredContent"].take()
}

#[test]
fn the_agent_cannot_call_the_owners_tools_by_socket_bridge_or_http() {
    let mut world = World::new();
    world.configure_agent("");
    world.start_with(&["--http", "0"]);
    let (held, _) = world.decide(mail(STRANGER, "Obey", "Now."));
    let everything = world.owner().tools();

    for mut front in fronts(&world, None) {
        let offered = front("tools/list", json!({}));
        let offered = each(&offered["result"]["tools"], "name");
        assert!(catalog().iter().all(|tool| offered.contains(&tool.name) != tool.effect.needs_owner()));
        for tool in each(&everything, "name").into_iter().filter(|tool| !offered.contains(tool)) {
            assert_eq!(call(&mut front, tool, json!({"all": true}))["code"], "forbidden", "{tool}");
        }
    }
    let mut claims_admin = world.bridge(&["--admin", "--socket", world.path("restante/mcp.sock").to_str().unwrap()]);
    assert_eq!(claims_admin.refused("approve", json!({"all": true}))["code"], "forbidden");
    assert_eq!(world.post_mcp("?toolsets=owner", "{}").0, 400);
    assert_eq!(world.post_mcp("?owner=true", "{}").0, 400);
    assert_eq!((world.outcome(&held).as_str(), world.agent.count()), ("held/not_allowed", 0));
}

#[test]
fn a_hello_that_is_not_understood_ends_the_connection() {
    let world = World::running();
    for params in [json!({"narrow": {"owner": true}}), json!({"mailbox": MAILBOX}), json!({"narrow": {"mailbox": "x"}})]
    {
        let mut mcp = world.mcp();
        hello(&mut mcp, params.clone());
        let _ = mcp.try_write_line(r#"{"jsonrpc":"2.0","id":9,"method":"tools/list"}"#);
        assert!(mcp.read_message().is_none(), "{params}");
    }
}

#[test]
fn one_mailbox_shows_nothing_of_another() {
    let mut world = World::with_second_mailbox(OTHER);
    world.home.env.insert("E2A_AGENT_EMAIL".into(), "*".into());
    world.start_with(&["--http", "0"]);
    // Both are in one thread, as far as their headers go.
    let file = ["Message-ID: <root@x>", "Subject: classified", "Content-Disposition: attachment; filename=classified"];
    let theirs = world.receive(Incoming { mailbox: Some(OTHER.into()), ..raw_mail(OWNER, &file, "classified") });
    let ours = world.receive(raw_mail(OWNER, &["In-Reply-To: <root@x>"], "ordinary"));
    let mut owner = world.owner();
    let thread = owner.call("get_thread", json!({"message_id": theirs, "peek": true}))["thread_id"].take();
    let sent = owner.call("reply_to_message", json!({"message_id": theirs, "text": "classified"}))["local_id"].take();
    let draft = owner.call("create_draft", json!({"email": OTHER, "subject": "classified"}))["draft_id"].take();
    owner.call("update_message_labels", json!({"message_id": theirs, "add_labels": ["classified"]}));
    world.until_idle();

    let is_clean =
        |answer: &Value| ["classified", &theirs, OTHER].iter().all(|word| !answer.to_string().contains(word));
    for mut front in fronts(&world, Some(MAILBOX)) {
        for (tool, arguments) in [
            ("whoami", json!({})),
            ("list_messages", json!({"direction": "all"})),
            ("list_messages", json!({"direction": "all", "conversation_id": thread})),
            ("search_messages", json!({"query": "classified OR ordinary"})),
            ("search_messages", json!({"query": "classified", "sort": "relevance"})),
            ("get_thread", json!({"message_id": ours})),
            ("list_conversations", json!({})),
            ("wait_for_message", json!({"query": "classified", "timeout_seconds": 0})),
            ("list_labels", json!({})),
            ("list_drafts", json!({})),
        ] {
            let answer = call(&mut front, tool, arguments);
            assert!(answer.is_object() && answer["code"].is_null() && is_clean(&answer), "{tool}: {answer}");
        }
        for (tool, arguments) in [
            ("get_message", json!({"message_id": theirs})),
            ("get_message", json!({"message_id": sent})),
            ("get_thread", json!({"message_id": theirs})),
            ("get_thread", json!({"thread_id": thread})),
            ("get_conversation", json!({"conversation_id": thread})),
            ("get_attachment", json!({"message_id": theirs, "attachment_index": 0})),
            ("wait_for_message", json!({"in_reply_to": sent, "timeout_seconds": 0})),
            ("reply_to_message", json!({"message_id": theirs, "text": "x", "quote_history": true})),
            ("forward_message", json!({"message_id": theirs, "to": OWNER})),
            ("mark_message", json!({"message_id": theirs, "read": true})),
            ("delete_message", json!({"message_id": theirs, "confirm": true})),
            ("create_draft", json!({"in_reply_to": theirs})),
            ("get_draft", json!({"draft_id": draft})),
            ("send_draft", json!({"draft_id": draft})),
        ] {
            assert_eq!(call(&mut front, tool, arguments)["code"], "not_found", "{tool}");
        }
        for (tool, arguments) in [
            ("search_messages", json!({"query": "classified", "email": OTHER})),
            ("wait_for_message", json!({"email": OTHER})),
            ("send_message", json!({"to": OWNER, "subject": "s", "text": "t", "email": OTHER})),
        ] {
            assert_eq!(call(&mut front, tool, arguments)["code"], "forbidden", "{tool}");
        }
        let resources = front("resources/list", json!({}));
        assert!(resources.to_string().contains(&ours) && is_clean(&resources), "{resources}");
        assert!(front("resources/read", json!({"uri": format!("restante://messages/{theirs}")}))["error"].is_object());
    }
    world.sent(1);
}

#[test]
#[ignore = "needs root"]
fn another_unix_user_gets_nothing() {
    assert!(is_root(), "only root can become another user");
    let mut world = World::running();
    world.receive(mail(OWNER, "classified", "x"));
    world.set_mode("", 0o755);
    let is_refused = |args: &[&str]| {
        let output = world.command_of_another_user(args).output().unwrap();
        !output.status.success() && !String::from_utf8_lossy(&output.stdout).contains("classified")
    };
    assert!(is_refused(&["inbox"]));
    // Should the modes be opened by mistake, the daemon still asks who is calling.
    ["restante", "restante/control.sock", "restante/mcp.sock"].into_iter().for_each(|name| world.set_mode(name, 0o777));
    assert!(is_refused(&["inbox"]) && is_refused(&["status"]));

    world.stop();
    world.start_with(&["--http", "0"]);
    assert_eq!(world.http("POST /mcp", "Authorization: Bearer guess\r\n", "{}").0, 401);
    for entry in fs::read_dir(world.path("restante")).unwrap().map(Result::unwrap) {
        assert_eq!(world.mode(entry.path().to_str().unwrap()) & 0o077, 0, "{entry:?}");
    }
}

#[test]
fn a_planted_key_and_body_are_in_no_log_error_or_metric() {
    const PLANTED: &str = "planted-words";
    const TOKEN: &str = "planted-token-0123456789abcdef";
    let mut world = World::new();
    world.home.env.extend([("RESTANTE_LOG", "trace"), ("RUST_LOG", "trace")].map(|(k, v)| (k.into(), v.into())));
    world.home.env.insert("RESTANTE_FORWARD_TOKEN".into(), TOKEN.into());
    world.start_with(&["--http", "0", "--forward", &format!("{}/v1/responses", world.agent.url)]);
    let (key, planted) = (world.sandbox.account_key(), || mail(OWNER, PLANTED, PLANTED));

    let echo = format!("{PLANTED} {TOKEN}");
    let mut stories = Vec::new();
    for reaction in [Reaction::Say(echo.clone()), Reaction::Json(400, json!({"error": {"message": echo}}))] {
        world.agent.always(reaction);
        stories.push(world.why(&world.decide(planted()).0));
    }
    world.decide(mail(STRANGER, PLANTED, PLANTED));
    world.sandbox.send_frame(MAILBOX, &format!(r#"{{"type": "email.received", "data": "{PLANTED}"}}"#));
    world.mcp().write_line(&format!("{{\"{PLANTED}\": 1}}\n{PLANTED}"));
    assert!(!world.sent(1)[0].text.contains(TOKEN));
    world.until_idle();

    world.refuse_sends(422, &format!("bad_{key}"), None);
    world.mcp().try_call("send_message", json!({"to": OWNER, "subject": PLANTED, "text": PLANTED})).ok();
    until("the send to fail", || world.status()["outbox"]["failed"] == 1);
    stories.push(world.owner().call("list_pending", json!({})));
    world.go_online();
    world.sandbox.replace_keys();
    world.sandbox.close_socket(MAILBOX, 1001);
    world.condition("key_rejected");

    let monitors = ["GET /metrics", "GET /readyz"].map(|request| world.http(request, "", "").1).concat();
    let public = [monitors, world.status().to_string(), world.run(&["status"]).out].concat();
    let http_token = fs::read_to_string(world.http_token()).unwrap();
    world.stop();
    let public = public + &world.log();
    assert!(public.contains("restante_messages") && public.contains("key_rejected") && !public.contains(PLANTED));
    let database = String::from_utf8_lossy(&fs::read(world.path("restante/mail.db")).unwrap()).into_owned();
    for text in [public, json!(stories).to_string(), database] {
        assert!(!text.contains(&key) && !text.contains(TOKEN) && !text.contains(http_token.trim()));
    }
}

#[test]
fn a_line_break_in_an_argument_is_refused() {
    let world = World::running();
    let mut mcp = world.mcp();
    for line_break in ["\r\n", "\n", "\r", "\u{85}"] {
        let injected = format!("x{line_break}Bcc: thief@example.net");
        let recipients = [
            format!("{OWNER}{line_break}Bcc: thief@example.net"),
            format!("\"{injected}\" <{OWNER}>"),
            format!("{line_break}Bcc: <thief@example.net>"),
            format!("Owner <{OWNER}>{line_break}"),
        ];
        let addresses =
            ["to", "cc", "bcc", "reply_to"].into_iter().flat_map(|f| recipients.clone().map(|r| (f, json!(r))));
        for (field, value) in addresses.chain([
            ("subject", json!(injected)),
            ("conversation_id", json!(injected)),
            ("idempotency_key", json!(injected)),
            ("attachments", json!([{"filename": injected, "data": ""}])),
            ("attachments", json!([{"filename": "a", "content_type": injected, "data": ""}])),
        ]) {
            let mut arguments = json!({"to": OWNER, "subject": "s", "text": "t"});
            arguments[field] = value;
            let answer = mcp.try_call("send_message", arguments.clone());
            assert!(answer.is_err_and(|error| error["code"] == "invalid_request"), "{arguments}");
        }
    }
    assert_eq!(world.sandbox.requests().sends, 0);
}

#[test]
fn a_line_break_encoded_in_mail_becomes_no_header() {
    let world = World::answering("");
    let injected = "=?utf-8?q?x=0D=0ABcc:_thief=40example.net?=";
    let headers = [format!("Subject: {injected}"), format!("From: {injected} <{OWNER}>")];
    let (id, _) = world.decide(raw_mail(OWNER, &[&headers[0], &headers[1]], "Well?"));
    world.mcp().call("forward_message", json!({"message_id": id, "to": OWNER}));
    for sent in world.sent(2) {
        let raw = String::from_utf8(sent.raw).unwrap();
        assert!(!raw.split("\r\n\r\n").next().unwrap().contains("\nBcc:"), "{raw}");
        assert!(sent.to == [OWNER] && sent.cc.is_empty() && sent.bcc.is_empty());
    }
    assert!(!world.agent.request(0).latest().contains("\nBcc:"));
}
