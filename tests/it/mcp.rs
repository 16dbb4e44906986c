//! MCP as hosts meet it: revisions, schemas, errors, resources, the bridge and HTTP.

use std::fmt::Write;

use serde_json::{Value, json};

use crate::support::*;

#[test]
fn every_protocol_revision_works() {
    let world = World::running();
    let socket = world.path("restante/mcp.sock");
    for version in ["2024-11-05", "2025-03-26", "2025-06-18", "2025-11-25"] {
        let mut mcp = Mcp::ungreeted(&socket);
        assert_eq!(mcp.initialize(version)["protocolVersion"], version);
        assert_eq!(mcp.call("whoami", json!({}))["agent_email"], MAILBOX);
    }
    let meta = json!({"io.modelcontextprotocol/protocolVersion": "2026-07-28", "io.modelcontextprotocol/clientCapabilities": {}});
    let result =
        Mcp::ungreeted(&socket).request("tools/call", json!({"name": "whoami", "_meta": meta}))["result"].take();
    assert_eq!(result["structuredContent"]["user"]["email"], OWNER);
    assert_eq!(
        serde_json::from_str::<Value>(result["content"][0]["text"].as_str().unwrap()).unwrap(),
        result["structuredContent"]
    );
}

fn check_schema(schema: &Value, tool: &str) {
    const KNOWN: [&str; 12] = [
        "type",
        "description",
        "properties",
        "required",
        "additionalProperties",
        "items",
        "enum",
        "format",
        "minimum",
        "maximum",
        "minItems",
        "maxItems",
    ];
    let keys = schema.as_object().unwrap_or_else(|| panic!("{tool}: {schema}")).keys();
    keys.for_each(|key| assert!(KNOWN.contains(&key.as_str()), "{tool} uses {key}"));
    assert!(
        schema["type"].is_string() && (schema["format"].is_null() || schema["format"] == "date-time"),
        "{tool}: {schema}"
    );
    let properties = schema["properties"].as_object().into_iter().flat_map(|properties| properties.values());
    properties.chain(schema.get("items")).for_each(|inner| check_schema(inner, tool));
}

#[test]
fn the_default_list_is_short_and_every_schema_is_flat_and_strict() {
    let world = World::running();
    let default = world.mcp().tools();
    assert!(
        default.as_array().unwrap().len() <= 16 && default.to_string().len() <= 21_000,
        "{} bytes",
        default.to_string().len()
    );
    for tool in world.owner().tools().as_array().unwrap() {
        let name = tool["name"].as_str().unwrap();
        check_schema(&tool["inputSchema"], name);
        assert!(name.len() <= 30 && tool["inputSchema"]["additionalProperties"] == false, "{name}");
        assert!(tool["annotations"]["readOnlyHint"].is_boolean(), "{name}");
    }
}

#[test]
fn bad_input_gets_an_error_that_names_its_cause_and_the_session_goes_on() {
    let world = World::running();
    let mut mcp = world.mcp();
    mcp.write_line("{not json");
    for (tool, arguments, code, cause) in [
        ("list_messages", json!({"limit": "ten"}), "invalid_request", "limit"),
        ("list_messages", json!({"limit": 101}), "invalid_request", "1 to 100"),
        ("list_messages", json!({"form": "x"}), "invalid_request", "form"),
        ("list_messages", json!({"since": "today"}), "invalid_request", "since"),
        ("list_messages", json!({"cursor": "?"}), "invalid_cursor", "cursor"),
        ("get_message", json!({}), "invalid_request", "message_id"),
        ("get_message", json!({"message_id": "msg_0"}), "not_found", "msg_0"),
        ("send_message", json!({"to": ["nobody"], "subject": "s", "text": "t"}), "invalid_request", "nobody"),
        ("send_message", json!({"to": [OWNER], "subject": "s", "text": "t", "body": "x"}), "invalid_request", "body"),
        ("send_message", json!({"to": [OWNER], "subject": "s", "text": "t", "cc": 7}), "invalid_request", "cc"),
        ("list_drafts", json!({}), "forbidden", "drafts"),
        ("send_email", json!({}), "unknown_tool", "send_email"),
    ] {
        let error = mcp.refused(tool, arguments);
        assert!(error["code"] == code && error["message"].as_str().unwrap().contains(cause), "{error}");
        assert!(error["retryable"] == false && !error["remedy"].as_str().unwrap().is_empty(), "{error}");
    }
    let text = mcp.request("tools/call", json!({"name": "get_message", "arguments": {"message_id": "x"}}));
    assert!(text["result"]["content"][0]["text"].as_str().unwrap().starts_with("restante error [not_found]: "));
}

#[test]
fn messages_are_resources_and_reading_one_leaves_it_unread() {
    let world = World::running();
    let id = world.receive(mail(OWNER, "Hi", "Body."));
    let mut mcp = world.bridge(&[]);
    let uri = mcp.request("resources/list", json!({}))["result"]["resources"][0]["uri"].take();
    let read = mcp.request("resources/read", json!({"uri": uri}));
    let shown: Value = serde_json::from_str(read["result"]["contents"][0]["text"].as_str().unwrap()).unwrap();
    assert_eq!([&shown["id"], &shown["text"], &shown["read_status"]], [&id, "Body.", "unread"]);
    assert_eq!(mcp.request("resources/read", json!({"uri": "restante://messages/x"}))["error"]["code"], -32002);
}

#[test]
fn the_bridge_needs_only_home_and_outlives_the_daemon() {
    let mut world = World::new();
    world.home.env.remove("RESTANTE_HOME");
    let mut command = world.command(&["mcp"]);
    command.env_clear().env("HOME", &world.env["HOME"]).env("PATH", &world.env["PATH"]);
    let mut bridge = Mcp::stdio(command);
    assert_eq!(bridge.tools().as_array().unwrap().len(), 16);

    world.home.env.insert("XDG_DATA_HOME".into(), world.path("data").display().to_string());
    for _ in 0..2 {
        let down = bridge.refused("whoami", json!({}));
        assert!(down["code"] == "daemon_unavailable" && down["retryable"] == true, "{down}");
        let daemon = world.spawn(world.command(&["run"]));
        until("the bridge to reach it", || {
            bridge.try_call("whoami", json!({})).is_ok_and(|me| me["agent_email"] == MAILBOX)
        });
        drop(daemon);
    }
    let data = if cfg!(target_os = "macos") { "Library/Application Support" } else { "data" };
    assert!(world.path(data).join("restante/mail.db").exists());
}

#[test]
fn a_read_only_bridge_changes_nothing_not_even_read_state() {
    let world = World::running();
    let id = world.receive(mail(OWNER, "Hi", "x"));
    let mut mcp = world.bridge(&["--read-only"]);
    assert!(each(&mcp.tools(), "name").contains(&"get_message"));
    assert!(mcp.tools().as_array().unwrap().iter().all(|tool| tool["annotations"]["readOnlyHint"] == true));
    assert_eq!(mcp.refused("reply_to_message", json!({"message_id": id, "text": "x"}))["code"], "forbidden");
    assert_eq!(mcp.call("get_message", json!({"message_id": id}))["read_status"], "unread");
}

#[test]
fn http_needs_the_token_and_this_machine() {
    let mut world = World::new();
    world.start_with(&["--http", "0"]);
    let address = world.status()["http"].as_str().unwrap().to_owned();
    let bearer = format!("Authorization: Bearer {}\r\n", world.read("restante/http-token"));
    let post = |path: &str, host: &str, headers: &str, tool: &str| {
        let body = json!({"jsonrpc": "2.0", "id": 1, "method": "tools/call", "params": {"name": tool}}).to_string();
        let headers =
            format!("{headers}Content-Type: application/json\r\nAccept: application/json, text/event-stream\r\n");
        let (status, body) = world.http_as_host(host, &format!("POST {path}"), &headers, &body);
        format!("status {status}: {body}")
    };
    for (path, host, headers, tool, expected) in [
        ("/mcp", address.as_str(), bearer.clone(), "whoami", MAILBOX),
        ("/mcp?toolsets=drafts", "localhost:9", bearer.clone(), "list_drafts", "\"drafts\":[]"),
        ("/mcp?read_only=true", &address, bearer.clone(), "send_message", "read-only"),
        ("/mcp?readonly=true", &address, bearer.clone(), "whoami", "status 400"),
        ("/mcp", &address, String::new(), "whoami", "status 401"),
        ("/mcp", &address, "Authorization: Bearer wrong\r\n".into(), "whoami", "status 401"),
        ("/mcp", "example.com", bearer.clone(), "whoami", "status 403"),
        ("/mcp", &address, format!("{bearer}Origin: http://example.com\r\n"), "whoami", "status 403"),
    ] {
        let answer = post(path, host, &headers, tool);
        assert!(answer.contains(expected), "{path} {host}: {answer}");
    }
}

/// `UPDATE_DOCS=1 cargo test tool_reference` writes the page.
#[test]
fn the_tool_reference_matches_the_catalog() {
    const MARK: &str = "<!-- The rest is generated: UPDATE_DOCS=1 cargo test tool_reference -->\n";
    let path = std::path::Path::new(env!("CARGO_MANIFEST_DIR")).join("docs/tools.md");
    let current = std::fs::read_to_string(&path).unwrap();
    let mut page = current.split_once(MARK).unwrap().0.to_owned() + MARK;
    let mut toolset = None;
    let mut tools: Vec<_> = restante::tools::catalog().iter().collect();
    tools.sort_by_key(|tool| tool.toolset as u8);
    for tool in tools {
        if toolset.replace(tool.toolset) != Some(tool.toolset) {
            writeln!(page, "\n## The `{}` toolset", tool.toolset).unwrap();
        }
        writeln!(page, "\n### `{}`\n\n{} Effect: {}.", tool.name, tool.description, tool.effect).unwrap();
        let schema = Value::from(tool.schema());
        let arguments = schema["properties"].as_object().unwrap();
        page += if arguments.is_empty() { "" } else { "\n| Argument | Type | |\n|---|---|---|\n" };
        for (name, argument) in arguments {
            let is_required = schema["required"].as_array().is_some_and(|required| required.contains(&json!(name)));
            let (required, about) =
                (if is_required { " (required)" } else { "" }, argument["description"].as_str().unwrap_or_default());
            writeln!(page, "| `{name}`{required} | {} | {about} |", type_of(argument)).unwrap();
        }
    }
    if std::env::var_os("UPDATE_DOCS").is_some() {
        return std::fs::write(path, page).unwrap();
    }
    assert!(current == page, "docs/tools.md is out of date; run: UPDATE_DOCS=1 cargo test tool_reference");
}

fn type_of(schema: &Value) -> String {
    let quoted = |names: Vec<&str>| format!("`{}`", names.join("`, `"));
    match (schema["enum"].as_array(), schema["properties"].as_object()) {
        (Some(values), _) => quoted(values.iter().filter_map(Value::as_str).collect()),
        (_, Some(fields)) => format!("{{{}}}", quoted(fields.keys().map(String::as_str).collect())),
        _ if schema["type"] == "array" => format!("list of {}", type_of(&schema["items"])),
        _ => schema["format"].as_str().or(schema["type"].as_str()).unwrap().to_owned(),
    }
}
