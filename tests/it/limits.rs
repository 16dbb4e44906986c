//! Input past the limits in `docs/reliability.md`, given to a daemon that has little memory.

use std::{io::Write, os::unix::net::UnixStream};

use base64::{Engine, prelude::BASE64_STANDARD};
use restante::sandbox::Incoming;
use serde_json::{Value, json};

use crate::support::*;

const MIB: usize = 1 << 20;

/// A daemon that is refused memory past a cap, and must stay under the promised 150 MB to the end.
struct Capped(World);

impl Capped {
    fn start(mut world: World) -> Capped {
        world.start_with(&["--http", "0"]);
        world.daemon.as_ref().unwrap().limit(&format!("--data={}", 400 * MIB));
        Capped(world)
    }

    fn answering() -> Capped {
        let world = World::new();
        world.configure_agent("attempts = 1\n[notify]\nown_mail = false");
        Capped::start(world)
    }

    fn still_works(self) {
        assert!(!self.0.decide(mail(OWNER, "Still there?", "Well?")).1.starts_with("parked"));
        let status = std::fs::read_to_string(format!("/proc/{}/status", self.0.status()["pid"])).unwrap();
        let peak = status.split("VmHWM:").nth(1).unwrap().split_whitespace().next().unwrap();
        let megabytes = peak.parse::<u64>().unwrap() * 1024 / 1_000_000;
        println!("peak memory: {megabytes} MB");
        assert!(megabytes < 150, "{megabytes} MB");
    }
}

/// Mail of about this size on the wire, which does not compress.
fn large_mail(bytes: usize) -> Incoming {
    let mut noise = vec![0; bytes / 78 * 57];
    fastrand::fill(&mut noise);
    let lines: Vec<_> = noise.chunks(57).map(|line| BASE64_STANDARD.encode(line)).collect();
    let headers = ["Content-Type: application/pdf; name=a.pdf", "Content-Transfer-Encoding: base64"];
    raw_mail(OWNER, &headers, &lines.join("\r\n"))
}

/// Small as text, and dozens of times that as parsed values.
fn many_values(bytes: usize) -> String {
    format!("[{}0]", "0,".repeat(bytes / 2))
}

fn call_with(argument: &str) -> String {
    let params = format!(r#"{{"name":"search_messages","arguments":{{"query":{argument}}}}}"#);
    format!(r#"{{"jsonrpc":"2.0","id":77,"method":"tools/call","params":{params}}}"#)
}

fn message_of(error: &Value) -> &str {
    error["message"].as_str().unwrap_or_else(|| panic!("not an error: {error}"))
}

#[test]
#[cfg_attr(not(target_os = "linux"), ignore = "needs Linux")]
fn mail_past_a_limit_is_kept_and_shown_in_part_and_its_answer_is_held_if_content_is_missing() {
    let capped = Capped::answering();
    let multipart = "Content-Type: multipart/mixed; boundary=b0";
    let nested: String =
        (0..5000).map(|n| format!("--b{n}\r\nContent-Type: multipart/mixed; boundary=b{}\r\n\r\n", n + 1)).collect();
    let references: String = (0..5000).map(|n| format!(" <{n}@x>")).collect();
    for (header, body, expected) in [
        (multipart.to_owned(), format!("--b0\r\n\r\ntop\r\n{nested}"), "drafted"),
        (multipart.to_owned(), format!("--b0\r\n\r\ntop\r\n{}--b0--", "--b0\r\n\r\nx\r\n".repeat(20_000)), "drafted"),
        (format!("X-Long: {}", "x".repeat(MIB)), "top".to_owned(), "answered"),
        ("X-Many: x\r\n".repeat(20_000) + "X-Last: x", "top".to_owned(), "answered"),
        (format!("References:{references}"), "top".to_owned(), "answered"),
        ("Content-Type: text/html".to_owned(), format!("top{}", "<div class=a>".repeat(50_000)), "drafted"),
    ] {
        let (id, outcome) = capped.0.decide(raw_mail(OWNER, &[&header], &body));
        assert_eq!(outcome, expected, "{header:.60}");
        assert!(capped.0.json(&["show", &id])["text"].as_str().unwrap().starts_with("top"), "{header:.60}");
    }
    assert_eq!(each(&capped.0.pending(), "reason"), ["doubtful"; 3]);
    capped.still_works();
}

#[test]
#[cfg_attr(not(target_os = "linux"), ignore = "needs Linux")]
fn an_oversized_frame_costs_only_the_socket() {
    let capped = Capped::answering();
    capped.0.sandbox.send_frame(MAILBOX, &"x".repeat(2 * MIB));
    until("a new socket", || capped.0.sandbox.connections() == 2);
    capped.still_works();
}

#[test]
#[cfg_attr(not(target_os = "linux"), ignore = "needs Linux")]
fn an_oversized_response_of_an_endpoint_is_not_mailed() {
    let capped = Capped::answering();
    for (response, limit) in [
        (Reaction::Say("x".repeat(9 * MIB)), "8 MiB"),
        (Reaction::Json(200, json!({"output": vec![0; 3 * MIB]})), "100000 JSON values"),
        (Reaction::Say("x".repeat(2 * MIB)), "1048576 characters"),
    ] {
        capped.0.agent.always(response);
        let (id, outcome) = capped.0.decide(mail(OWNER, "Question", "Well?"));
        let story = capped.0.why(&id);
        assert!(outcome.starts_with("parked") && story["deliveries"].to_string().contains(limit), "{story}");
    }
    assert!(capped.0.sandbox.sent().is_empty());
    capped.0.agent.always(Reaction::say("Yes."));
    capped.still_works();
}

#[test]
#[cfg_attr(not(target_os = "linux"), ignore = "needs Linux")]
fn an_oversized_mcp_line_is_refused() {
    let capped = Capped::answering();
    let mut mcp = capped.0.mcp();
    mcp.write_line(&call_with(&format!("\"{}\"", "x".repeat(17 * MIB))));
    let answer = mcp.read_message().unwrap();
    assert!(answer["id"] == 77 && answer["error"].is_object(), "{answer}");
    mcp.call("whoami", json!({}));

    // The daemon hangs up before all of it is written.
    let _ = mcp.try_write_line(&call_with(&many_values(15 * MIB)));
    assert!(message_of(&mcp.read_message().unwrap()["error"]).contains("100000 JSON values"));
    capped.still_works();
}

#[test]
#[cfg_attr(not(target_os = "linux"), ignore = "needs Linux")]
fn an_oversized_http_body_is_refused() {
    let capped = Capped::answering();
    for (argument, limit) in
        [(format!("\"{}\"", "x".repeat(16 * MIB)), "16 MiB"), (many_values(15 * MIB), "JSON values")]
    {
        let (status, text) = capped.0.post_mcp("", &call_with(&argument));
        assert!(status == 413 && text.contains(limit), "{status} {text:.200}");
    }
    capped.still_works();
}

#[test]
#[cfg_attr(not(target_os = "linux"), ignore = "needs Linux")]
fn arguments_past_a_limit_are_refused_by_name() {
    let capped = Capped::answering();
    let send = |field: &str, value: Value| {
        let mut arguments = json!({"to": OWNER, "subject": "s", "text": "t"});
        arguments[field] = value;
        ("send_message", arguments)
    };
    let file = |bytes: usize| json!({"filename": "a", "data": "A".repeat(bytes / 3 * 4)});
    for ((tool, arguments), limit) in [
        (("search_messages", json!({"query": "word ".repeat(100_000)})), "1000"),
        (("search_messages", json!({"query": "(".repeat(500)})), "16"),
        (("list_messages", json!({"filter": "NOT ".repeat(100_000)})), "500"),
        (("list_messages", json!({"limit": 101})), "100"),
        (("wait_for_message", json!({"timeout_seconds": 1e300})), "3600"),
        (send("to", json!(vec![OWNER; 51])), "50 recipients"),
        (send("subject", json!("s".repeat(2001))), "2000"),
        (send("text", json!("t".repeat(MIB + 1))), "1048576"),
        (send("attachments", json!(vec![file(3); 11])), "10 attachments"),
        (send("attachments", json!([file(11 * MIB)])), "10 MiB"),
    ] {
        let error = capped.0.mcp().refused(tool, arguments);
        assert!(error["code"] == "invalid_request" && message_of(&error).contains(limit), "{limit}: {error}");
    }
    capped.still_works();
}

#[test]
#[cfg_attr(not(target_os = "linux"), ignore = "needs Linux")]
fn connections_past_the_limit_are_told_so_and_the_owner_still_gets_in() {
    let capped = Capped::answering();
    let socket = capped.0.path("restante/mcp.sock");
    let crowd: Vec<_> = (0..256).map(|_| UnixStream::connect(&socket).unwrap()).collect();
    assert_eq!(Mcp::ungreeted(&socket).read_message().unwrap()["error"]["data"]["code"], "too_many_connections");
    capped.still_works();
    drop(crowd);
}

#[test]
#[cfg_attr(not(target_os = "linux"), ignore = "needs Linux")]
fn waiters_past_the_limit_are_told_so_and_leave_with_their_clients() {
    let capped = Capped::answering();
    let wait = json!({"name": "wait_for_message", "arguments": {"query": "never", "timeout_seconds": 3600}});
    let try_waiting = || capped.0.mcp().try_call("wait_for_message", json!({"timeout_seconds": 0}));
    // Together they exceed the limit of 200 waits.
    let crowd = [64, 64, 64, 20].map(|calls| {
        let mut mcp = capped.0.mcp();
        (0..calls).for_each(|_| mcp.begin("tools/call", wait.clone()));
        mcp
    });
    until("the limit", || try_waiting().is_err_and(|error| error["code"] == "too_many_waiters"));
    let [busy @ .., _stays] = crowd;
    drop(busy);
    until("room to wait", || try_waiting().is_ok());
    capped.still_works();
}

#[test]
#[cfg_attr(not(target_os = "linux"), ignore = "needs Linux")]
fn a_client_that_stops_reading_holds_up_nobody() {
    let capped = Capped::answering();
    let id = capped.0.receive(mail(OWNER, "Long", &"word ".repeat(20_000)));
    let read = json!({"name": "get_message", "arguments": {"message_id": id, "max_chars": 100_000}});
    let hello =
        json!({"protocolVersion": "2025-06-18", "capabilities": {}, "clientInfo": {"name": "x", "version": "0"}});
    let line = |id, method, params: &Value| json!({"jsonrpc": "2.0", "id": id, "method": method, "params": params});

    let mut deaf = UnixStream::connect(capped.0.path("restante/mcp.sock")).unwrap();
    writeln!(deaf, "{}", line(0, "initialize", &hello)).unwrap();
    deaf.set_write_timeout(Some(std::time::Duration::from_secs(1))).unwrap();
    let mut calls = (1..100_000).map(|id| format!("{}\n", line(id, "tools/call", &read)));
    assert!(calls.any(|call| deaf.write_all(call.as_bytes()).is_err()), "the daemon never stopped reading");
    capped.0.mcp().call("whoami", json!({}));
    capped.still_works();
}

#[test]
#[cfg_attr(not(target_os = "linux"), ignore = "needs Linux")]
fn a_hung_endpoint_holds_up_no_other_route_and_no_caller() {
    let (world, hung) = (World::new(), Agent::start());
    hung.always(Reaction::Hold("Never.".into()));
    let stuck = format!("[[forward]]\nname = 'hung'\nurl = '{}/hook'\ndeadline = '1h'\n", hung.url);
    world.configure(&(stuck + &world.route("agent", "/v1/responses", "[caps]\nsender_per_hour = 100")));
    let Capped(world) = Capped::start(world);
    for n in 0..40 {
        world.sandbox.deliver(mail(OWNER, &format!("Question {n}"), "Well?"));
    }
    world.sent(40);
    hung.request(31);
    assert_eq!((hung.count(), &world.status()["routes"][0]["waiting"]), (32, &json!(40)));
}

#[test]
#[ignore = "needs a release build"]
fn a_backlog_of_10_mib_messages_stays_under_150_mb() {
    let world = World::new();
    world.configure(&(world.route("agent", "/v1/responses", "") + &world.route("hook", "/hook", "")));
    let ids: Vec<_> = (0..30).map(|_| world.sandbox.deliver(large_mail(10 * MIB))).collect();
    let capped = Capped::start(world);
    for id in ids {
        assert_eq!(capped.0.outcome(&id), "delivered answered");
    }
    capped.still_works();
}

#[test]
#[ignore = "needs a release build, and waits out the retries"]
fn a_message_past_the_size_limit_is_parked_and_blocks_no_other() {
    let capped = Capped::answering();
    let id = capped.0.sandbox.deliver(large_mail(48 * MIB));
    assert_eq!(capped.0.outcome(&id), "parked/unfetchable");
    assert!(capped.0.why(&id)["deliveries"].to_string().contains("60 MiB"));
    capped.still_works();
}
