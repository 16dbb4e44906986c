//! What an agent can put into a send: Markdown, text files, and files from its host's project folders.

use serde_json::{Value, json};

use crate::support::*;

fn with_attachment(attachment: Value) -> Value {
    json!({"to": OWNER, "subject": "Report", "text": "See **this**.", "attachments": [attachment]})
}

/// The result of a send from a host of revision 2026-07-28. The server asks for the roots by its result, and the host
/// repeats the call with the answer.
fn send_with_roots(host: &mut Mcp, roots: &Value, path: &str) -> Value {
    let meta = json!({
        "io.modelcontextprotocol/protocolVersion": "2026-07-28",
        "io.modelcontextprotocol/clientCapabilities": {"roots": {}},
        "io.modelcontextprotocol/clientInfo": {"name": "test", "version": "0"},
    });
    let mut call = json!({"name": "send_message", "arguments": with_attachment(json!({"path": path})), "_meta": meta});
    assert_eq!(host.request("tools/call", call.clone())["result"]["inputRequests"]["roots"]["method"], "roots/list");
    call["inputResponses"] = json!({"roots": roots});
    host.request("tools/call", call)["result"]["structuredContent"].take()
}

#[test]
fn markdown_goes_as_html_too_and_a_text_file_needs_no_base64() {
    let world = World::running();
    let sent = world.mcp().call("send_message", with_attachment(json!({"filename": "r.md", "text": "Größe: 3"})));
    assert!(world.sent(1)[0].html.as_ref().unwrap().contains("<strong>this</strong>"));
    let file = eventually("the sent copy", || {
        world.mcp().try_call("get_attachment", json!({"message_id": sent["local_id"], "attachment_index": 0})).ok()
    });
    assert_eq!(file["text"], "Größe: 3");

    let id = world.receive(mail(OWNER, "Hi", "<img src=x> **theirs**"));
    world.mcp().call("reply_to_message", json!({"message_id": id, "text": "**Mine**", "quote_history": true}));
    let html = world.sent(2)[1].html.clone().unwrap();
    assert!(html.contains("<blockquote>&lt;img") && html.contains("**theirs**"), "{html}");
    world.ok(&["send", "--to", OWNER, "--subject", "Diff", "--text", "- **old**"]);
    assert_eq!(world.sent(3)[2].html, None);
}

#[test]
fn the_bridge_attaches_visible_files_from_the_hosts_roots_and_no_others() {
    let world = World::running();
    let report = world.write("my project/out/report.txt", "Totals");
    let (secret, outside) = (world.write("my project/.env", "KEY"), world.write("notes.txt", "Mine"));
    std::os::unix::fs::symlink(&outside, world.path("my project/link.txt")).unwrap();
    std::os::unix::fs::symlink(&secret, world.path("my project/env.txt")).unwrap();
    let roots = json!({"roots": [{"uri": url::Url::from_directory_path(world.path("my project")).unwrap()}]});
    let mut host = world.bridge(&[]);
    for (path, cause) in [(report.as_str(), "not in a folder"), ("out/report.txt", "must be an absolute path")] {
        let error = host.refused("send_message", with_attachment(json!({"path": path})));
        let message = error["message"].as_str().unwrap();
        assert!(
            error["code"] == "forbidden" && message.contains(cause) && message.contains("declares no project"),
            "{error}"
        );
    }

    let mut host = Mcp::stdio_ungreeted(world.command(&["mcp"]));
    let mut send = |path: &str| send_with_roots(&mut host, &roots, path)["code"].take();
    for path in [&secret, &outside, "link.txt", "env.txt", "../notes.txt", "../missing.txt", "out"] {
        assert_eq!(send(path), "forbidden", "{path}");
    }
    assert_eq!([send("out/missing.txt"), send(&report.replace("report", "missing"))], ["not_found"; 2]);
    assert_eq!([send(&report), send("out/report.txt")], [Value::Null, Value::Null]);

    // Before 2026-07-28, a server asks for the roots with a request of its own.
    let mut host = Mcp::stdio_ungreeted(world.command(&["mcp"]));
    let client = json!({"name": "test", "version": "0"});
    host.request(
        "initialize",
        json!({"protocolVersion": "2025-06-18", "capabilities": {"roots": {}}, "clientInfo": client}),
    );
    host.write_line(r#"{"jsonrpc":"2.0","method":"notifications/initialized"}"#);
    host.begin("tools/call", json!({"name": "send_message", "arguments": with_attachment(json!({"path": report}))}));
    let question = host.read_message().unwrap();
    host.write_line(&json!({"jsonrpc": "2.0", "id": question["id"], "result": roots}).to_string());
    assert!(world.sent(3).iter().all(|sent| String::from_utf8_lossy(&sent.raw).contains("report.txt")));
}

#[test]
fn restantes_own_files_and_hidden_files_are_never_attached() {
    let mut world = World::new().logged_out();
    assert_eq!(world.log_in(&[]).code, 0);
    world.write("token.txt", "a-token-for-the-route");
    world.set_mode("token.txt", 0o600);
    let config =
        world.read("restante/config.toml") + &world.route("agent", "/v1/responses", "token_file = '~/token.txt'");
    world.configure(&format!("{config}[sends]\nattach_from = ['~', 'outgoing']"));
    world.start();
    std::fs::hard_link(world.path("my key"), world.path("copy.txt")).unwrap();
    world.write(".ssh/id", "secret");

    let roots = json!({"roots": [{"uri": url::Url::from_directory_path(world.path("")).unwrap()}]});
    let mut host = Mcp::stdio_ungreeted(world.command(&["mcp"]));
    for name in ["my key", "copy.txt", "token.txt", "restante/config.toml", "restante/mail.db", ".ssh/id"] {
        let absolute = world.path(name).to_str().unwrap().to_owned();
        let by_daemon = world.mcp().refused("send_message", with_attachment(json!({"path": absolute})));
        for error in
            [send_with_roots(&mut host, &roots, name), send_with_roots(&mut host, &roots, &absolute), by_daemon]
        {
            let cause = if name.starts_with('.') { "is hidden" } else { "restante's own" };
            assert!(error["message"].as_str().is_some_and(|it| it.contains(cause)), "{name}: {error}");
        }
    }
    // The owner has named this folder, although it is inside the data folder.
    let report = world.write("restante/outgoing/report.txt", "Totals");
    assert!(send_with_roots(&mut host, &roots, &report)["local_id"].is_string());
    world.sent(1);

    world.write("notes.txt", "Notes");
    world.configure("not a config");
    assert!(send_with_roots(&mut host, &roots, "notes.txt")["message"].as_str().unwrap().contains("config is invalid"));
}
