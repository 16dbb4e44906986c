//! A small SendHQ in memory. Where the specification is silent, it takes the reading that is hardest on a client:
//! short pages, exclusive time bounds, `from` by substring, errors without a code, failures that are replayed.

use std::{collections::HashMap, sync::Arc};

use axum::{
    Json, Router,
    body::Bytes,
    extract::{DefaultBodyLimit, Query, State},
    http::{HeaderMap, Method, StatusCode, Uri},
    response::{IntoResponse, Response},
};
use jiff::Timestamp;
use mail_parser::{MessageParser, MimeHeaders};
use parking_lot::{Mutex, MutexGuard};
use serde_json::{Value, json};
use tokio::net::TcpListener;

pub const KEY: &str = "re_fake_workspace_key";
pub const INBOX: &str = "agent@inbound.example.test";
const MAX_PAGE: usize = 40;

type Answer = (u16, Value);
type Params = HashMap<String, String>;

#[derive(Clone)]
pub struct FakeSendHq {
    pub url: String,
    workspace: Arc<Mutex<Workspace>>,
}

#[derive(Default)]
pub struct Workspace {
    /// Oldest first.
    pub emails: Vec<Value>,
    pub files: HashMap<String, Vec<u8>>,
    pub drafts: HashMap<String, Vec<Value>>,
    /// The bodies of the sends that went out.
    pub sent: Vec<Value>,
    /// The key of each send that was asked for.
    pub keys: Vec<String>,
    /// The status and wording with which sends are refused.
    pub refusal: Option<(u16, &'static str)>,
    /// This many sends go out and are answered with a 502.
    pub answers_to_lose: usize,
    /// Whether details show the MIME source.
    pub shows_raw: bool,
    inboxes: Vec<Value>,
    results: HashMap<String, (Bytes, Answer)>,
}

impl FakeSendHq {
    /// Serves on the current runtime.
    pub async fn start() -> FakeSendHq {
        let listener = TcpListener::bind("127.0.0.1:0").await.unwrap();
        let url = format!("http://{}/api/v1", listener.local_addr().unwrap());
        let fake = FakeSendHq { url, workspace: Arc::default() };
        fake.lock().add_inbox(INBOX);
        let router = Router::new().fallback(serve).layer(DefaultBodyLimit::disable()).with_state(fake.clone());
        tokio::spawn(axum::serve(listener, router).into_future());
        fake
    }

    pub fn lock(&self) -> MutexGuard<'_, Workspace> {
        self.workspace.lock()
    }
}

async fn serve(
    State(fake): State<FakeSendHq>,
    method: Method,
    uri: Uri,
    Query(params): Query<Params>,
    headers: HeaderMap,
    bytes: Bytes,
) -> Response {
    let header = |name| headers.get(name).map_or("", |value| value.to_str().unwrap());
    let body: Value = serde_json::from_slice(&bytes).unwrap_or_default();
    let path: Vec<_> = uri.path().trim_start_matches("/api/v1/").split('/').collect();
    let mut workspace = fake.lock();
    let (status, answer) = match (method.as_str(), path.as_slice()) {
        _ if header("authorization") != format!("Bearer {KEY}") => error(401, "Invalid API key"),
        ("GET", ["inboxes"]) => list(workspace.inboxes.clone()),
        ("POST", ["inboxes"]) => (201, workspace.add_inbox(&format!("{}@example.test", text(&body["local_part"])))),
        ("GET", ["emails"]) => workspace.page(&params),
        ("POST", ["emails"]) => workspace.send_once(header("idempotency-key"), bytes),
        (method, ["emails", id]) => workspace.email(method, id, &body),
        ("GET", ["attachments", id]) => match workspace.files.get(*id) {
            Some(file) => return file.clone().into_response(),
            None => error(404, "Attachment not found"),
        },
        ("POST", ["drafts"]) => {
            let id = new_id("dr");
            workspace.drafts.insert(id.clone(), Vec::new());
            (201, json!({ "id": id, "attachments": [] }))
        }
        ("POST", ["drafts", id, "attachments"]) => {
            let file = workspace.store(header("x-filename"), &bytes);
            workspace.drafts.get_mut(*id).unwrap().push(file.clone());
            (201, file)
        }
        ("GET", ["templates", id]) => (200, json!({ "template": { "id": id, "key": "welcome" } })),
        ("POST", ["templates", _, "render"]) => {
            let greeting = format!("Welcome, {}", text(&body["data"]["name"]));
            (200, json!({ "subject": greeting, "text": greeting, "html": format!("<p>{greeting}</p>") }))
        }
        _ => error(404, "Route not found"),
    };
    (StatusCode::from_u16(status).unwrap(), Json(answer)).into_response()
}

impl Workspace {
    pub fn add_inbox(&mut self, address: &str) -> Value {
        let inbox = json!({ "id": new_id("inb"), "address": address, "status": "active" });
        self.inboxes.push(inbox.clone());
        inbox
    }

    /// Returns the new email's id. Its `In-Reply-To` may name the id of an earlier one.
    pub fn deliver(&mut self, inbox: &str, raw: &[u8]) -> String {
        let mail = MessageParser::new().parse(raw).unwrap();
        let header = |name: &'static str| mail.header_raw(name).map(str::trim);
        let files = mail.attachments().map(|file| self.store(file.attachment_name().unwrap(), file.contents()));
        let attachments: Vec<_> = files.collect();
        let email = json!({
            "direction": "in",
            "status": "received",
            "unread": true,
            "inbox": self.inboxes.iter().find(|known| known["address"] == inbox).unwrap()["id"],
            "from": header("From"),
            "to": [header("To")],
            "replyTo": header("Reply-To"),
            "subject": mail.subject(),
            "text": mail.body_text(0),
            "raw": self.shows_raw.then(|| String::from_utf8_lossy(raw)),
            "attachments": attachments,
        });
        text(&self.insert(email, mail.in_reply_to().as_text())["id"]).to_owned()
    }

    pub fn find(&mut self, id: &str) -> Option<&mut Value> {
        self.emails.iter_mut().find(|email| email["id"] == id)
    }

    fn insert(&mut self, mut email: Value, parent: Option<&str>) -> Value {
        email["id"] = new_id("em").into();
        email["createdAt"] = format!("{:.3}", Timestamp::now()).into();
        let thread = parent.and_then(|parent| self.find(parent)).map(|parent| parent["threadId"].clone());
        email["threadId"] = thread.unwrap_or_else(|| email["id"].clone());
        self.emails.push(email.clone());
        email
    }

    fn store(&mut self, filename: &str, bytes: &[u8]) -> Value {
        let id = new_id("att");
        self.files.insert(id.clone(), bytes.to_vec());
        json!({ "id": id, "filename": filename, "sizeBytes": bytes.len() })
    }

    fn page(&self, params: &Params) -> Answer {
        let time = |text: &str| text.parse::<Timestamp>().unwrap();
        let matches = |email: &&Value| {
            params.iter().all(|(name, value)| match name.as_str() {
                "direction" => email["direction"] == *value,
                "inbox_id" => email["inbox"] == *value,
                "unread" => email["unread"] == (value == "true"),
                "from" => text(&email["from"]).contains(value),
                "after" => time(text(&email["createdAt"])) > time(value),
                "before" => time(text(&email["createdAt"])) < time(value),
                other => matches!(other, "limit" | "offset"),
            })
        };
        let number = |name| params.get(name).map(|value: &String| value.parse::<usize>().unwrap());
        let rows = self.emails.iter().rev().filter(matches).skip(number("offset").unwrap_or(0));
        let rows = rows.take(number("limit").unwrap_or(MAX_PAGE).min(MAX_PAGE));
        list(rows.map(|email| without(email, &["inbox", "cc", "replyTo", "html", "raw", "attachments"])).collect())
    }

    fn email(&mut self, method: &str, id: &str, body: &Value) -> Answer {
        let Some(email) = self.find(id) else { return error(404, "Email not found") };
        match method {
            "PATCH" => {
                email["unread"] = (body["read"] == false).into();
                (200, json!({ "id": id, "readAt": null }))
            }
            "DELETE" => {
                self.emails.retain(|email| email["id"] != id);
                (200, json!({ "ok": true }))
            }
            _ => (200, without(email, &["inbox"])),
        }
    }

    fn send_once(&mut self, key: &str, request: Bytes) -> Answer {
        self.keys.push(key.to_owned());
        match self.results.get(key) {
            Some((first, answer)) if *first == request => return answer.clone(),
            Some(_) => return error(409, "That key was used with a different request body"),
            None => {}
        }
        let answer = self.send(serde_json::from_slice(&request).unwrap());
        self.results.insert(key.to_owned(), (request, answer.clone()));
        if self.answers_to_lose == 0 {
            return answer;
        }
        self.answers_to_lose -= 1;
        (502, "Bad gateway".into())
    }

    fn send(&mut self, body: Value) -> Answer {
        // The worst that could happen to a draft: even a refused send uses it up.
        let attachments = match body["draft_id"].as_str().map(|id| self.drafts.remove(id)) {
            Some(None) => return error(404, "Draft not found"),
            files => files.flatten().unwrap_or_default(),
        };
        if let Some((status, wording)) = self.refusal {
            return error(status, wording);
        }
        let mut email = without(&body, &["bcc", "draft_id", "reply_to", "reply_to_email_id", "template"]);
        (email["direction"], email["status"]) = ("out".into(), "sent".into());
        email["attachments"] = attachments.into();
        let email = self.insert(email, body["reply_to_email_id"].as_str());
        self.sent.push(body);
        (201, json!({ "id": email["id"], "threadId": email["threadId"] }))
    }
}

fn new_id(prefix: &str) -> String {
    format!("{prefix}_{:016x}", fastrand::u64(..))
}

fn text(value: &Value) -> &str {
    value.as_str().unwrap_or_default()
}

fn without(object: &Value, names: &[&str]) -> Value {
    object.as_object().unwrap().clone().into_iter().filter(|(name, _)| !names.contains(&name.as_str())).collect()
}

fn list(data: Vec<Value>) -> Answer {
    (200, json!({ "count": data.len(), "data": data }))
}

fn error(status: u16, message: &str) -> Answer {
    (status, json!({ "error": { "message": message, "status": status, "code": null } }))
}
