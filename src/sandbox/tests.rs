//! Checks, over real sockets, the quirks of e2a that the rest of the test suite relies on.

use std::time::Duration;

use futures_util::StreamExt;
use reqwest::{Method, RequestBuilder};
use serde_json::{Value, json};
use tokio::io::{AsyncReadExt, AsyncWriteExt};
use tokio::net::TcpStream;
use tokio_tungstenite::WebSocketStream;
use tokio_tungstenite::tungstenite::Message;
use tokio_tungstenite::tungstenite::client::IntoClientRequest;

use super::{Faults, Incoming, Options, Sandbox};

const AGENT: &str = "agent@sandbox.test";

async fn start() -> Sandbox {
    Sandbox::start(Options::default()).await.unwrap()
}

fn mail(subject: &str) -> Incoming {
    Incoming::text("Owner <owner@example.com>", AGENT, subject, "Hello.\n> quoted\nan inline answer")
}

#[allow(deprecated, reason = "reqwest wants a TLS provider even for plain HTTP, and ring is the one built in")]
fn request(sandbox: &Sandbox, method: Method, path: &str) -> RequestBuilder {
    rustls::crypto::ring::default_provider().install_default().ok();
    let client = reqwest::Client::builder().no_proxy().tls_certs_only([]).build().unwrap();
    client.request(method, format!("{}/v1/agents/{AGENT}/{path}", sandbox.url())).bearer_auth(sandbox.agent_key(AGENT))
}

async fn answer(request: RequestBuilder) -> (u16, Value) {
    let response = request.send().await.unwrap();
    (response.status().as_u16(), response.json().await.unwrap())
}

async fn get(sandbox: &Sandbox, path: &str) -> Value {
    answer(request(sandbox, Method::GET, path)).await.1
}

async fn subjects(sandbox: &Sandbox, query: &str) -> Value {
    let page = get(sandbox, &format!("messages?{query}")).await;
    page["items"].as_array().unwrap().iter().map(|row| row["subject"].clone()).collect()
}

fn reply(sandbox: &Sandbox, id: &str, text: &str) -> RequestBuilder {
    let request = request(sandbox, Method::POST, &format!("messages/{id}/reply"));
    request.header("Idempotency-Key", "key").json(&json!({ "text": text }))
}

async fn connect(sandbox: &Sandbox) -> WebSocketStream<TcpStream> {
    let address = sandbox.url().replace("http://", "");
    let mut request = format!("ws://{address}/v1/agents/{AGENT}/ws").into_client_request().unwrap();
    request.headers_mut().insert("authorization", format!("Bearer {}", sandbox.account_key()).parse().unwrap());
    tokio_tungstenite::client_async(request, TcpStream::connect(address).await.unwrap()).await.unwrap().0
}

async fn next_id(socket: &mut WebSocketStream<TcpStream>) -> String {
    let frame: Value = serde_json::from_str(socket.next().await.unwrap().unwrap().to_text().unwrap()).unwrap();
    frame["data"]["message_id"].as_str().unwrap().into()
}

#[tokio::test]
async fn a_fetch_marks_mail_read_and_cuts_its_text() {
    let sandbox = start().await;
    let id = sandbox.deliver(mail("first"));
    assert_eq!(subjects(&sandbox, "").await, json!(["first"]));
    let detail = get(&sandbox, &format!("messages/{id}")).await;
    assert_eq!((&detail["parsed"]["text"], &detail["verified_domain"]), (&json!("Hello."), &json!("example.com")));
    assert_eq!(subjects(&sandbox, "").await, json!([]));
    assert_eq!(subjects(&sandbox, "direction=all&read_status=unread").await, json!(["first"]));
}

#[tokio::test]
async fn a_cursor_is_bound_to_its_filters() {
    let sandbox = start().await;
    for subject in ["a", "b", "c"] {
        sandbox.deliver(mail(subject));
    }
    let page = get(&sandbox, "messages?limit=2").await;
    let cursor = page["next_cursor"].as_str().unwrap();
    assert_eq!(subjects(&sandbox, &format!("cursor={cursor}")).await, json!(["a"]));
    assert_eq!(get(&sandbox, &format!("messages?sort=asc&cursor={cursor}")).await["error"]["code"], "invalid_cursor");
}

#[tokio::test]
async fn the_drain_has_100_places_and_released_mail_wastes_one() {
    let sandbox = start().await;
    let released = sandbox.deliver(Incoming { held: true, ..mail("held") });
    sandbox.release(&released);
    let queued: Vec<_> = (0..120).map(|_| sandbox.deliver(mail("queued"))).collect();
    let mut socket = connect(&sandbox).await;
    let live = sandbox.deliver(mail("live"));
    for id in queued[..99].iter().chain([&live]) {
        assert_eq!(&next_id(&mut socket).await, id);
    }
    assert_eq!(get(&sandbox, &format!("messages/{released}")).await["flagged"], true);
}

#[tokio::test]
async fn the_newest_socket_wins() {
    let sandbox = start().await;
    let (mut old, _new) = (connect(&sandbox).await, connect(&sandbox).await);
    assert!(matches!(old.next().await, Some(Ok(Message::Close(Some(frame)))) if u16::from(frame.code) == 4000));
    assert!(sandbox.is_connected(AGENT));
}

#[tokio::test]
async fn a_key_replays_a_lost_answer_until_the_parent_is_trashed() {
    let sandbox = start().await;
    let id = sandbox.deliver(mail("question"));
    sandbox.set_faults(Faults { lost_send_answers: 1.0, ..Faults::default() });
    assert!(!reply(&sandbox, &id, "Yes.").send().await.is_ok_and(|response| response.status().is_success()));
    sandbox.set_faults(Faults::default());
    let (status, outcome) = answer(reply(&sandbox, &id, "Yes.")).await;
    assert_eq!((status, &outcome["message_id"]), (202, &json!(sandbox.sent()[0].id)));
    assert_eq!(answer(reply(&sandbox, &id, "No.")).await.0, 422);
    sandbox.trash(&id);
    assert_eq!(answer(reply(&sandbox, &id, "Yes.")).await.0, 404);
    assert_eq!(sandbox.sent().len(), 1);
}

#[tokio::test]
async fn a_reply_follows_reply_to_and_its_stored_copy_has_no_message_id() {
    let sandbox = start().await;
    let id = sandbox.deliver(Incoming::raw("From: owner@example.com\r\nReply-To: other@example.net\r\n\r\nHi"));
    answer(reply(&sandbox, &id, "Yes.")).await;
    let sent = &sandbox.sent()[0];
    assert_eq!((&sent.to[..], &*sent.subject), (&["other@example.net".to_owned()][..], "Re: your message"));
    assert_eq!(super::mime::parse(&sent.raw).message_id(), Some(&*sent.message_id));
    assert!(sandbox.gateway.lock().message(&sent.id).raw.as_ref().unwrap().starts_with(b"From: "));
}

#[tokio::test]
async fn scheduled_mail_leaves_at_its_time_unless_trashed() {
    let sandbox = start().await;
    let mut ids = Vec::new();
    for hours in [1, 2] {
        let send_at = jiff::Timestamp::now() + Duration::from_hours(hours);
        let body = json!({ "to": ["owner@example.com"], "subject": "later", "text": "x", "send_at": send_at });
        let (_, outcome) = answer(request(&sandbox, Method::POST, "messages").json(&body)).await;
        assert_eq!(outcome["status"], "scheduled");
        ids.push(outcome["message_id"].as_str().unwrap().to_owned());
    }
    sandbox.trash(&ids[0]);
    tokio::time::pause();
    assert_eq!(sandbox.watch_sent().recv().await.unwrap().id, ids[1]);
}

#[tokio::test]
async fn reads_beyond_the_budget_get_429() {
    let sandbox = Sandbox::start(Options { reads_per_minute: Some(1), ..Options::default() }).await.unwrap();
    let first = request(&sandbox, Method::GET, "messages").send().await.unwrap();
    assert_eq!(first.headers()["ratelimit-remaining"], "0");
    let second = request(&sandbox, Method::GET, "messages").send().await.unwrap();
    assert!(second.status() == 429 && second.headers().contains_key("retry-after"));
    assert_eq!((sandbox.requests().lists, sandbox.requests().rate_limited), (2, 1));
}

#[tokio::test]
async fn without_overlap_a_late_row_stays_hidden() {
    let sandbox = start().await;
    let query = "sort=asc&since=2020-01-01T00:00:00Z";
    sandbox.deliver(mail("prompt"));
    subjects(&sandbox, query).await;
    sandbox.deliver(Incoming { age: Duration::from_secs(30), ..mail("late") });
    assert_eq!(subjects(&sandbox, query).await, json!(["late", "prompt"]));
    sandbox.set_faults(Faults { ignore_overlap: true, ..Faults::default() });
    assert_eq!(subjects(&sandbox, query).await, json!(["prompt"]));
}

#[tokio::test]
async fn smtp_unstuffs_dots_and_refuses_strangers_and_large_mail() {
    let sandbox = start().await;
    let envelope =
        format!("MAIL FROM:<owner@example.com>\r\nRCPT TO:<nobody@sandbox.test>\r\nRCPT TO:<{AGENT}>\r\nDATA");
    let large = "x".repeat(10 << 20);
    let script =
        format!("HELO x\r\n{envelope}\r\n{large}\r\n.\r\n{envelope}\r\nSubject: s\r\n\r\n..dot\r\n.\r\nQUIT\r\n");
    let (mut stream, mut replies) = (TcpStream::connect(sandbox.smtp_addr()).await.unwrap(), String::new());
    stream.write_all(script.as_bytes()).await.unwrap();
    stream.read_to_string(&mut replies).await.unwrap();
    let codes: Vec<_> = replies.lines().map(|line| &line[..3]).collect();
    assert_eq!(codes.join(" "), "220 250 250 550 250 354 552 250 550 250 354 250 221");
    let id = get(&sandbox, "messages").await["items"][0]["id"].as_str().unwrap().to_owned();
    assert_eq!(get(&sandbox, &format!("messages/{id}")).await["parsed"]["text"], ".dot");
}
