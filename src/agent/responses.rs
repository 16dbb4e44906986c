//! An agent behind the Responses API.

use async_trait::async_trait;
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};
use serde_with::{As, DefaultOnError, skip_serializing_none};

use super::{
    attempt::{Failure, Output, Unavailable, Usage},
    contract::Agent,
    conversation::{Conversation, File, Role},
    model_server::{ENDS_IN_TOOL_CALL, ModelServer, check_complete, contents, reported_failure},
    profile::Profile,
};
use crate::config::Dialect;

pub struct Responses(pub ModelServer);

#[async_trait]
impl Agent for Responses {
    async fn describe(&self) -> Result<Profile, Unavailable> {
        self.0.describe("./").await
    }

    async fn run(&self, profile: &Profile, conversation: &Conversation) -> Result<Output, Failure> {
        let response: Option<Response> =
            self.0.post(profile, conversation, Request::new(profile, conversation, self.0.user(conversation))).await?;
        let response =
            response.ok_or_else(|| Failure::MayHaveStarted("the response is not a Responses object".into()))?;
        conversation.tokens.add(response.usage);
        check_complete(response.output()?, profile, conversation)
    }
}

/// OpenClaw refuses unknown keys and `null`, so this has neither.
#[skip_serializing_none]
#[derive(Serialize)]
struct Request<'a> {
    instructions: &'a str,
    stream: bool,
    store: bool,
    input: Vec<Input>,
    model: Option<&'a str>,
    max_output_tokens: Option<u32>,
    user: Option<&'a str>,
}

#[derive(Serialize)]
#[serde(tag = "type", rename = "message")]
struct Input {
    role: Role,
    /// Text, or a list of parts.
    content: Value,
}

impl<'a> Request<'a> {
    fn new(profile: &'a Profile, conversation: &'a Conversation, user: Option<&'a str>) -> Request<'a> {
        let contents = contents(conversation, "input_text", |file| file_part(profile.dialect, file));
        Request {
            instructions: &conversation.instructions,
            stream: false,
            store: false,
            input: contents.into_iter().map(|(role, content)| Input { role, content }).collect(),
            model: profile.model.as_deref(),
            max_output_tokens: conversation.max_output_tokens,
            user,
        }
    }
}

fn file_part(dialect: Dialect, file: &File) -> Value {
    let source = || json!({"type": "base64", "media_type": file.media_type, "data": file.base64()});
    match (dialect, file.is_image()) {
        (Dialect::Openclaw, true) => json!({"type": "input_image", "source": source()}),
        (Dialect::Openclaw, false) => {
            let mut part = json!({"type": "input_file", "source": source()});
            part["source"]["filename"] = file.name.as_str().into();
            part
        }
        (_, true) => json!({"type": "input_image", "image_url": file.data_url(), "detail": "auto"}),
        (_, false) => json!({"type": "input_file", "filename": file.name, "file_data": file.data_url()}),
    }
}

#[derive(Deserialize)]
struct Response {
    status: Option<String>,
    #[serde(default)]
    error: Value,
    output: Option<Vec<Item>>,
    #[serde(default, with = "As::<DefaultOnError>")]
    usage: Option<Usage>,
}

#[serde_with::apply(_ => #[serde(default, with = "As::<DefaultOnError>")])]
#[derive(Deserialize)]
struct Item {
    r#type: String,
    phase: String,
    status: String,
    content: Vec<Part>,
}

#[serde_with::apply(_ => #[serde(default, with = "As::<DefaultOnError>")])]
#[derive(Deserialize)]
struct Part {
    r#type: String,
    text: String,
}

impl Response {
    /// The last message, if the agent has finished with it.
    fn output(self) -> Result<Output, Failure> {
        let unfinished = |why: String| Err(Failure::MayHaveStarted(why));
        if !self.error.is_null() || self.status.as_deref() == Some("failed") {
            return Err(reported_failure(&self.error, "no reason given"));
        }
        match self.status.as_deref() {
            Some("incomplete") => return Err(Failure::CutOff),
            // Small hand-written endpoints leave the status out.
            Some("completed") | None => {}
            Some(other) => return unfinished(format!("the response's status is {other:.40?}")),
        }
        let is_call = |item: &Item| item.r#type.contains("_call") || item.r#type.ends_with("_request");
        let is_message = |item: &Item| item.r#type == "message" && item.phase != "commentary";
        let count = |kind: &str| self.output.iter().flatten().filter(|item| item.r#type == kind).count();
        if count("function_call") > count("function_call_output") {
            return unfinished(
                "the response has a tool call that nobody answered, so its text is not a finished answer".into(),
            );
        }
        match self.output.into_iter().flatten().rfind(|item| is_message(item) || is_call(item)) {
            Some(call) if is_call(&call) => unfinished(ENDS_IN_TOOL_CALL.into()),
            Some(message) if message.status == "incomplete" => Err(Failure::CutOff),
            message => {
                let parts = message.into_iter().flat_map(|it| it.content).filter(|part| part.r#type == "output_text");
                Ok(Output {
                    text: parts.map(|part| part.text).collect::<Vec<_>>().join("\n"),
                    usage: self.usage,
                    ..Output::default()
                })
            }
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn text_of(items: Value) -> Option<String> {
        let response: Response = serde_json::from_value(json!({"status": "completed", "output": items})).unwrap();
        response.output().ok().map(|output| output.text)
    }

    fn message(text: &str) -> Value {
        json!({"type": "message", "content": [{"type": "output_text", "text": text}]})
    }

    #[test]
    fn only_a_final_message_that_no_call_follows_counts() {
        let mut aside = message("Let me look.");
        aside["phase"] = "commentary".into();
        let reasoning = json!({"type": "reasoning", "content": [{"type": "output_text", "text": "hmm"}]});
        let (call, result) = (json!({"type": "function_call"}), json!({"type": "function_call_output"}));
        for (items, expected) in [
            (json!([message("first"), message("Yes."), aside, reasoning]), Some("Yes.")),
            (json!([message("Let me check."), call, result, message("Yes.")]), Some("Yes.")),
            (json!([message("Let me check."), call]), None),
            (json!([call, message("Let me check.")]), None),
            (json!([message("Let me check."), call, result]), None),
            (json!([message("Let me check."), {"type": "mcp_approval_request"}]), None),
        ] {
            assert_eq!(text_of(items.clone()).as_deref(), expected, "{items}");
        }
    }
}
