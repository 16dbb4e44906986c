//! A scripted agent: a local HTTP endpoint that records its requests and reacts as the test says.

use std::{collections::HashMap, sync::Arc};

use axum::{
    Json, Router,
    body::{Body, Bytes},
    extract::{DefaultBodyLimit, State},
    http::{HeaderMap, StatusCode, Uri},
    response::{IntoResponse, Response},
    routing::get,
};
use parking_lot::Mutex;
use serde_json::{Value, json};
use tokio::sync::watch;

use super::{RUNTIME, eventually};

#[derive(Clone, Debug)]
pub struct Request {
    pub path: String,
    pub headers: HeaderMap,
    pub bytes: Bytes,
    pub body: Value,
}

impl Request {
    /// The new mail of a Responses request, with our notes before it.
    pub fn latest(&self) -> &str {
        let content = &self.body["input"].as_array().unwrap().last().unwrap()["content"];
        content.as_str().or(content[0]["text"].as_str()).unwrap()
    }

    /// The mail of this turn alone. Earlier mail that got no reply stands before it in the same item.
    pub fn new_mail(&self) -> &str {
        self.latest().rsplit("No reply was sent to the email above.").next().unwrap()
    }

    pub fn header(&self, name: &str) -> &str {
        self.headers[name].to_str().unwrap()
    }
}

#[derive(Clone)]
pub enum Reaction {
    /// A completed response with this text.
    Say(String),
    Json(u16, Value),
    Status(u16),
    /// Breaks the connection in the middle of its answer.
    HangUp,
    /// Waits for `Agent::release`, and then says this.
    Hold(String),
    /// Reacts after a delay, as a slow model does.
    After(std::time::Duration, Box<Reaction>),
}

impl Reaction {
    pub fn completed(text: &str, input_tokens: u32, output_tokens: u32) -> Reaction {
        let message = json!({"type": "message", "content": [{"type": "output_text", "text": text}]});
        let usage = json!({"input_tokens": input_tokens, "output_tokens": output_tokens});
        Reaction::Json(200, json!({"status": "completed", "output": [message], "usage": usage}))
    }

    pub fn say(text: &str) -> Reaction {
        Reaction::Say(text.into())
    }
}

type Script = Box<dyn FnMut(&Request) -> Reaction + Send>;

struct Shared {
    requests: Mutex<Vec<Request>>,
    script: Mutex<Script>,
    /// The status and body for a GET of each path.
    pages: Mutex<HashMap<String, (u16, Value)>>,
    released: watch::Sender<bool>,
}

#[derive(Clone)]
pub struct Agent {
    pub url: String,
    shared: Arc<Shared>,
}

impl Agent {
    /// It lists one model, and says "Noted." to everything.
    pub fn start() -> Agent {
        let shared = Arc::new(Shared {
            requests: Mutex::default(),
            script: Mutex::new(Box::new(|_| Reaction::say("Noted."))),
            pages: Mutex::default(),
            released: watch::Sender::new(false),
        });
        let routes = Router::new().fallback(get(page).post(react)).layer(DefaultBodyLimit::disable());
        let listener = RUNTIME.block_on(tokio::net::TcpListener::bind("127.0.0.1:0")).unwrap();
        let url = format!("http://{}", listener.local_addr().unwrap());
        RUNTIME.spawn(axum::serve(listener, routes.with_state(shared.clone())).into_future());
        let agent = Agent { url, shared };
        agent.serve_models(&["test-model"]);
        agent
    }

    pub fn script(&self, script: impl FnMut(&Request) -> Reaction + Send + 'static) {
        *self.shared.script.lock() = Box::new(script);
    }

    pub fn always(&self, reaction: Reaction) {
        self.script(move |_| reaction.clone());
    }

    pub fn serve_models(&self, models: &[&str]) {
        self.serve("/v1/models", 200, json!({"data": models.iter().map(|id| json!({"id": id})).collect::<Vec<_>>()}));
    }

    /// Sets what a GET of `path` answers.
    pub fn serve(&self, path: &str, status: u16, body: Value) {
        self.shared.pages.lock().insert(path.to_owned(), (status, body));
    }

    pub fn release(&self) {
        self.shared.released.send_replace(true);
    }

    /// Whether a request is waiting for `release`.
    pub fn is_holding(&self) -> bool {
        !*self.shared.released.borrow() && self.shared.released.receiver_count() > 0
    }

    pub fn count(&self) -> usize {
        self.shared.requests.lock().len()
    }

    pub fn requests(&self) -> Vec<Request> {
        self.shared.requests.lock().clone()
    }

    /// Waits for the request with this index.
    #[track_caller]
    pub fn request(&self, index: usize) -> Request {
        eventually("a request to the agent", || self.shared.requests.lock().get(index).cloned())
    }
}

async fn page(State(shared): State<Arc<Shared>>, uri: Uri) -> (StatusCode, Json<Value>) {
    let (status, body) = shared.pages.lock().get(uri.path()).cloned().unwrap_or((404, Value::Null));
    (StatusCode::from_u16(status).unwrap(), Json(body))
}

async fn react(State(shared): State<Arc<Shared>>, uri: Uri, headers: HeaderMap, bytes: Bytes) -> Response {
    let request = Request { path: uri.path().into(), headers, body: serde_json::from_slice(&bytes).unwrap(), bytes };
    let mut reaction = shared.script.lock()(&request);
    shared.requests.lock().push(request);
    loop {
        reaction = match reaction {
            Reaction::After(delay, next) => {
                tokio::time::sleep(delay).await;
                *next
            }
            Reaction::Hold(text) => {
                let _ = shared.released.subscribe().wait_for(|&released| released).await;
                Reaction::Say(text)
            }
            Reaction::Say(text) => {
                let message =
                    json!({"type": "message", "role": "assistant", "content": [{"type": "output_text", "text": text}]});
                Reaction::Json(200, json!({"status": "completed", "output": [message]}))
            }
            Reaction::Status(status) => Reaction::Json(status, json!({})),
            Reaction::Json(status, body) => return (StatusCode::from_u16(status).unwrap(), Json(body)).into_response(),
            Reaction::HangUp => {
                let broken = futures_util::stream::iter([Err::<Bytes, _>(std::io::Error::other("hung up"))]);
                return Body::from_stream(broken).into_response();
            }
        }
    }
}
