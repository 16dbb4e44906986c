//! The tools through each front, and beside e2a's own MCP server.

use restante::sandbox::{Incoming, Options};
use serde_json::{Value, json};

use crate::{
    corpus::Corpus,
    measure::{figure, header, median, milliseconds, row, run, typical},
    mirror::fill,
    support::{MAILBOX, OWNER, RUNTIME, World, each, raw_mail},
};

/// Posts JSON over a connection that stays open.
pub struct Http {
    client: reqwest::Client,
    url: String,
    token: String,
}

impl Http {
    pub fn new(url: String, token: String) -> Http {
        let client = restante::net::client(&url.parse().unwrap(), restante::net::Proxy::Never).unwrap();
        Http { client, url, token }
    }

    fn post(&self, body: Value) -> Value {
        let request = self
            .client
            .post(&self.url)
            .bearer_auth(&self.token)
            .header("Accept", "application/json, text/event-stream");
        let text =
            RUNTIME.block_on(async { request.json(&body).send().await?.error_for_status()?.text().await }).unwrap();
        serde_json::from_str(text.lines().find_map(|line| line.strip_prefix("data: ")).unwrap_or(&text)).unwrap()
    }

    pub fn try_call(&self, tool: &str, arguments: Value) -> Value {
        let params = json!({"name": tool, "arguments": arguments});
        self.post(json!({"jsonrpc": "2.0", "id": 1, "method": "tools/call", "params": params}))
    }

    pub fn call(&self, tool: &str, arguments: Value) -> Value {
        let answer = self.try_call(tool, arguments);
        assert!(answer["result"].is_object() && answer["result"]["isError"] != true, "{answer}");
        answer
    }
}

/// Both serve the same inbox of a real e2a server, which must hold at least 20 messages.
pub fn beside_e2a(_: &Corpus) {
    let [Ok(url), Ok(api), Ok(key)] = ["BENCH_E2A_MCP_URL", "BENCH_E2A_API_URL", "BENCH_E2A_KEY"].map(std::env::var)
    else {
        return println!("(set BENCH_E2A_MCP_URL, BENCH_E2A_API_URL and BENCH_E2A_KEY)");
    };
    let mut world = World::new();
    world.home.env.extend([("E2A_API_URL".into(), api), ("E2A_API_KEY".into(), key.clone())]);
    world.start();
    world.until_idle();
    // Mail that has just come is still at hand, parsed, which would flatter us.
    world.stop();
    world.start();
    let (mut ours, theirs) = (world.mcp(), Http::new(url, key));
    let listing = json!({"read_status": "all", "limit": 20});
    let listed = ours.call("list_messages", listing.clone());
    let ids = each(&listed["messages"], "id");

    header(&["", "restante", "e2a's server"]);
    for tool in ["get_message", "list_messages"] {
        let arguments = |run: usize| {
            if tool == "get_message" { json!({"message_id": ids[run % ids.len()]}) } else { listing.clone() }
        };
        // Few enough to stay inside the server's read limit.
        let peer = median((0..61).map(|run| milliseconds(|| theirs.call(tool, arguments(run)))).collect());
        let own = median((0..601).map(|run| milliseconds(|| ours.call(tool, arguments(run)))).collect());
        row(&format!("`{tool}`, ms"), &[own, peer], true);
    }
}

/// Each tool with arguments that can be repeated. Sends are timed offline, where they return without the provider.
fn calls(world: &World, corpus: &Corpus) -> Vec<(&'static str, Value)> {
    let file =
        "--b\r\nContent-Type: application/pdf\r\nContent-Disposition: attachment; filename=a.pdf\r\n\r\nx\r\n--b--";
    let with_file = world.receive(raw_mail(OWNER, &["Content-Type: multipart/mixed; boundary=b"], file));
    let id = world.receive(Incoming::raw(corpus.incoming(1234)));
    let mut owner = world.owner();
    let old = owner.call("search_messages", json!({"query": "subject:re before:2020-01-01"}))["messages"][0].take();
    let draft = owner.call("create_draft", json!({"email": MAILBOX, "subject": "s"}))["draft_id"].take();
    world.go_offline();
    vec![
        ("whoami", json!({})),
        ("list_messages", json!({"read_status": "all"})),
        ("list_messages", json!({"read_status": "all", "labels": ["rare"]})),
        ("list_messages", json!({"read_status": "all", "from_": "absent.example"})),
        ("search_messages", json!({"query": "backup tape"})),
        ("search_messages", json!({"query": "security", "sort": "relevance"})),
        ("search_messages", json!({"query": "has:attachment"})),
        ("get_message", json!({"message_id": old["id"]})),
        ("get_attachment", json!({"message_id": with_file, "attachment_index": 0})),
        ("get_thread", json!({"message_id": old["id"]})),
        ("list_conversations", json!({})),
        ("get_conversation", json!({"conversation_id": old["thread_id"]})),
        ("wait_for_message", json!({"query": "code", "timeout_seconds": 0})),
        ("update_message_labels", json!({"message_id": old["id"], "add_labels": ["rare"]})),
        ("mark_message", json!({"message_id": id, "read": true})),
        ("send_message", json!({"email": MAILBOX, "to": [OWNER], "subject": "s", "text": "t"})),
        ("reply_to_message", json!({"message_id": id, "text": "t"})),
        ("forward_message", json!({"message_id": id, "to": [OWNER]})),
        ("delete_message", json!({"message_id": with_file, "confirm": true})),
        ("list_labels", json!({})),
        ("update_draft", json!({"draft_id": draft, "text": "t"})),
        ("list_drafts", json!({})),
        ("get_status", json!({})),
        ("list_pending", json!({"local_only": true})),
        ("explain_message", json!({"message_id": id})),
    ]
}

fn console(world: &World) -> Http {
    let link = world.json(&["console", "--no-open"]);
    let (page, key) = link["url"].as_str().unwrap().split_once("#key=").unwrap();
    let session = Http::new(format!("{page}/api/session"), key.into()).post(json!({}));
    Http::new(format!("{page}/api/call"), session["session"].as_str().unwrap().into())
}

pub fn every_tool(corpus: &Corpus) {
    for (count, mailbox_count) in [(1000, 1), (100_000, 1), (100_000, 100)] {
        let mailboxes: Vec<_> =
            [MAILBOX.into()].into_iter().chain((1..mailbox_count).map(|n| format!("a{n}@sandbox.test"))).collect();
        let mut world = World::with(Options { mailboxes: mailboxes.clone(), ..Options::default() });
        world.home.env.insert("E2A_AGENT_EMAIL".into(), "*".into());
        world.start_with(&["--http", "0"]);

        println!(
            "{count} messages in {mailbox_count} mailboxes. {}\n",
            reading_during_import(&world, corpus, count, &mailboxes)
        );
        let token = std::fs::read_to_string(world.path("restante/http-token")).unwrap();
        let http = Http::new(format!("http://{}/mcp?toolsets=all", world.status()["http"].as_str().unwrap()), token);
        let (mut socket, mut bridge, console) = (world.owner(), world.bridge(&["--admin"]), console(&world));
        header(&["ms", "Socket", "Bridge", "HTTP", "Command", "Console"]);
        for (tool, arguments) in calls(&world, corpus) {
            let is_owners =
                restante::tools::catalog().iter().any(|known| known.name == tool && known.effect.needs_owner());
            let times = [
                Some(typical(|_| socket.call(tool, arguments.clone()))),
                Some(typical(|_| bridge.call(tool, arguments.clone()))),
                (!is_owners).then(|| typical(|_| http.call(tool, arguments.clone()))),
                Some(typical(|_| run(&mut world.command(&["call", tool, &arguments.to_string()])))),
                Some(typical(|_| console.post(json!({"tool": tool, "arguments": arguments})))),
            ];
            let about = ["labels", "from_", "query"]
                .iter()
                .find_map(|name| arguments.get(name))
                .map(|value| format!(" {value}"));
            println!(
                "| `{tool}`{} | {} |",
                about.unwrap_or_default(),
                times.map(|time| time.map(figure).unwrap_or_default()).join(" | ")
            );
        }
        println!();
    }
}

fn reading_during_import(world: &World, corpus: &Corpus, count: usize, mailboxes: &[String]) -> String {
    let (home, mut mcp, mut times) = (&world.home, world.mcp(), Vec::new());
    std::thread::scope(|scope| {
        let import = scope.spawn(|| fill(home, corpus, count, mailboxes));
        while !import.is_finished() {
            times.push(milliseconds(|| mcp.call("search_messages", json!({"query": "the"}))));
            std::thread::sleep(std::time::Duration::from_millis(20));
        }
    });
    times.sort_by(f64::total_cmp);
    let [median, slow] = [50, 99].map(|percentile| figure(times[times.len() * percentile / 100]));
    format!("While they were imported, a search took {median} ms (99th percentile: {slow} ms).")
}
