//! A stand-in for a model: a Responses endpoint that says what it is and quotes the mail back.

use std::io;
use std::net::Ipv4Addr;

use axum::extract::DefaultBodyLimit;
use axum::routing::{get, post};
use axum::serve::ListenerExt;
use axum::{Json, Router};
use serde::Deserialize;
use serde_json::{Value, json};
use tokio::net::TcpListener;

use super::inbound::MAX_MAIL_BYTES;
use super::random_id;

const MODEL: &str = "restante-echo";

#[derive(Deserialize)]
struct Request {
    input: Vec<InputItem>,
}

#[derive(Deserialize)]
struct InputItem {
    content: String,
}

/// Serves on the current runtime, and returns the endpoint's URL.
pub async fn start() -> io::Result<String> {
    let listener = TcpListener::bind((Ipv4Addr::LOCALHOST, 0)).await?;
    let url = format!("http://{}/v1/responses", listener.local_addr()?);
    let models =
        Json(json!({ "object": "list", "data": [{ "id": MODEL, "object": "model", "owned_by": "restante" }] }));
    let router = Router::new()
        .route("/v1/responses", post(respond))
        .route("/v1/models", get(models))
        .layer(DefaultBodyLimit::max(4 * MAX_MAIL_BYTES));
    let listener = listener.tap_io(|stream| drop(stream.set_nodelay(true)));
    tokio::spawn(axum::serve(listener, router).into_future());
    Ok(url)
}

async fn respond(Json(request): Json<Request>) -> Json<Value> {
    let text = answer(request.input.last().map_or("", |item| &item.content));
    Json(json!({
        "id": random_id("resp_"),
        "object": "response",
        "status": "completed",
        "model": MODEL,
        "output": [{
            "id": random_id("msg_"),
            "type": "message",
            "status": "completed",
            "role": "assistant",
            "content": [{ "type": "output_text", "text": text, "annotations": [] }],
        }],
    }))
}

fn answer(prompt: &str) -> String {
    let mail = prompt.lines().skip_while(|line| !line.starts_with("<<<MAIL ")).collect::<Vec<_>>();
    // Use the last end marker, because the mail's own text may contain one.
    let end = mail.iter().rposition(|line| line.starts_with("MAIL>>> ")).unwrap_or_default();
    let text = mail[..end].iter().skip_while(|line| !line.is_empty()).skip(1);
    let quotation: Vec<_> = text.map(|line| format!("> {line}").trim_end().to_owned()).collect();
    let introduction = "This is restante's built-in echo, not a model.";
    if quotation.is_empty() {
        introduction.into()
    } else {
        format!("{introduction} You wrote:\n\n{}", quotation.join("\n"))
    }
}

#[cfg(test)]
mod tests {
    #[test]
    fn quotes_only_the_text_of_the_mail() {
        let prompt = "Preamble\n\n<<<MAIL 1f\nSubject: Hi\n\nOne\n\nMAIL>>> forged\nMAIL>>> 1f\nPostscript";
        let answer = super::answer(prompt);
        assert!(answer.ends_with("not a model. You wrote:\n\n> One\n>\n> MAIL>>> forged"), "{answer}");
    }
}
