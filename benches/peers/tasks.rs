//! What everyday tasks cost an agent, in calls and bytes, beside e2a's own MCP server.

use std::{
    io::{BufRead, BufReader, Write},
    net::TcpStream,
    time::Duration,
};

use base64::{Engine, prelude::BASE64_STANDARD};
use serde_json::{Value, json};

use crate::{
    corpus::Corpus,
    fronts::Http,
    measure::{header, row},
    support::{OWNER, World, each, until},
};

const UNREAD: usize = 200;
const THREAD: usize = 40;

/// From a tool and its arguments to the text of its result.
type Call<'a> = dyn FnMut(&str, &Value) -> String + 'a;

/// A client that counts its calls, and the bytes of their arguments and results.
struct Meter<'a> {
    call: Box<Call<'a>>,
    calls: usize,
    bytes: usize,
}

impl Meter<'_> {
    fn call(&mut self, tool: &str, arguments: Value) -> Value {
        let result = (self.call)(tool, &arguments);
        (self.calls, self.bytes) = (self.calls + 1, self.bytes + arguments.to_string().len() + result.len());
        serde_json::from_str(&result).unwrap()
    }

    /// The ids on all pages.
    fn list(&mut self, tool: &str, mut arguments: Value) -> Vec<String> {
        let mut ids = Vec::new();
        loop {
            let page = self.call(tool, arguments.clone());
            ids.extend(each(&page["messages"], "id").into_iter().map(str::to_owned));
            arguments["cursor"] = page["next_cursor"].clone();
            if arguments["cursor"].is_null() {
                return ids;
            }
        }
    }

    fn take(&mut self) -> [f64; 2] {
        [&mut self.calls, &mut self.bytes].map(|count| std::mem::take(count) as f64)
    }
}

/// Both work on the same inbox of a real e2a server, which must have no unread mail.
pub fn beside_e2a(corpus: &Corpus) {
    let names = ["BENCH_E2A_MCP_URL", "BENCH_E2A_API_URL", "BENCH_E2A_KEY", "BENCH_E2A_SMTP"];
    let [Ok(url), Ok(api), Ok(key), Ok(smtp)] = names.map(std::env::var) else {
        return println!("(set {})", names.join(", "));
    };
    let mut world = World::new();
    world.home.env.extend([("E2A_API_URL".into(), api), ("E2A_API_KEY".into(), key.clone())]);
    let (http, mut theirs) = (Http::new(url, key), Vec::new());
    let mailbox = http.call("whoami", json!({}))["result"]["content"][0]["text"].take();
    let mailbox = serde_json::from_str::<Value>(mailbox.as_str().unwrap()).unwrap()["agent_email"].take();
    let deliver = |raw: &[u8]| deliver(&smtp, mailbox.as_str().unwrap(), raw);
    let mut meter =
        Meter { call: Box::new(|tool, arguments| call_patiently(&http, tool, arguments)), calls: 0, bytes: 0 };
    let report = "| Week | Orders |\n|---|---|\n| 1 | 204 |\n".repeat(50);
    let mail_report =
        |file: Value| json!({"to": [OWNER], "subject": "Report", "text": "Attached.", "attachments": [file]});

    // e2a's server goes first, because mirroring marks mail read there. Reading is its only way to mark mail.
    (0..UNREAD).for_each(|number| deliver(&corpus.incoming(number * 29)));
    let unread = meter.list("list_messages", json!({"limit": 100}));
    assert_eq!(unread.len(), UNREAD);
    for id in &unread {
        meter.call("update_message_labels", json!({"message_id": id, "add_labels": ["theirs"]}));
        meter.call("get_message", json!({"message_id": id}));
    }
    theirs.push(meter.take());
    for number in 0..THREAD {
        let head = format!(
            "From: {OWNER}\nTo: {}\nSubject: Kiln schedule\nReferences: <kiln@bench>",
            mailbox.as_str().unwrap()
        );
        deliver(format!("{head}\nMessage-ID: <kiln{number}@bench>\n\nFiring {number} went well. Cone 6 held for twelve minutes, and two mugs cracked.\n").as_bytes());
    }
    for id in meter.list("list_messages", json!({"limit": 100})) {
        meter.call("get_message", json!({"message_id": id}));
    }
    theirs.push(meter.take());
    let data = BASE64_STANDARD.encode(&report);
    meter.call(
        "send_message",
        mail_report(json!({"filename": "report.md", "content_type": "text/markdown", "data": data})),
    );
    theirs.push(meter.take());

    world.start();
    let thread = json!({"subject_contains": "Kiln schedule", "read_status": "all", "limit": 1, "brief": true});
    until("the listing", || world.status()["mailboxes"][0]["backfilling"] == false);
    world.owner().call("mark_message", json!({"message_ids": unread, "read": false}));
    while world.status()["mailboxes"][0]["unfetched"] != 0 {
        std::thread::sleep(Duration::from_secs(1));
    }
    let (mut client, mut ours) = (world.bridge(&[]), Vec::new());
    let mut meter = Meter {
        call: Box::new(|tool, arguments| client.call(tool, arguments.clone()).to_string()),
        calls: 0,
        bytes: 0,
    };
    let ids = meter.list("list_messages", json!({"brief": true}));
    assert_eq!(ids.len(), UNREAD);
    for (label, ids) in ["now", "later", "never"].into_iter().zip(ids.chunks(UNREAD.div_ceil(3))) {
        meter.call("update_message_labels", json!({"message_ids": ids, "add_labels": [label]}));
    }
    meter.call("mark_message", json!({"message_ids": ids, "read": true}));
    ours.push(meter.take());
    let latest = meter.call("list_messages", thread)["messages"][0]["id"].take();
    assert_eq!(meter.list("get_thread", json!({"message_id": latest, "brief": true})).len(), THREAD);
    ours.push(meter.take());
    meter.call("send_message", mail_report(json!({"filename": "report.md", "text": report})));
    ours.push(meter.take());

    header(&["", "restante", "e2a's server"]);
    let tasks = ["Label 200 unread messages and mark them read", "Read a thread of 40", "Mail a report"];
    for (task, (ours, theirs)) in tasks.into_iter().zip(ours.into_iter().zip(theirs)) {
        row(&format!("{task}, calls"), &[ours[0], theirs[0]], true);
        row(&format!("{task}, bytes"), &[ours[1], theirs[1]], true);
    }
}

/// Waits out the server's rate limit. A refused call is not counted.
fn call_patiently(http: &Http, tool: &str, arguments: &Value) -> String {
    loop {
        let answer = http.try_call(tool, arguments.clone());
        let text = answer["result"]["content"][0]["text"].as_str().unwrap_or_else(|| panic!("{answer}"));
        if answer["result"]["isError"] != true {
            return text.to_owned();
        }
        assert!(text.contains("rate_limit"), "{text}");
        std::thread::sleep(Duration::from_secs(2));
    }
}

fn deliver(server: &str, mailbox: &str, raw: &[u8]) {
    let mut stream = BufReader::new(TcpStream::connect(server).unwrap());
    let stuffed = |line: &str| format!("{}{line}\r\n", if line.starts_with('.') { "." } else { "" });
    let data = String::from_utf8_lossy(raw).lines().map(stuffed).collect::<String>() + ".\r\n";
    let (from, to) = (format!("MAIL FROM:<{OWNER}>\r\n"), format!("RCPT TO:<{mailbox}>\r\n"));
    for command in ["", "HELO bench\r\n", &from, &to, "DATA\r\n", &data] {
        let mut reply = String::new();
        stream.get_mut().write_all(command.as_bytes()).unwrap();
        stream.read_line(&mut reply).unwrap();
        assert!(reply.starts_with(['2', '3']), "{reply}");
    }
}
