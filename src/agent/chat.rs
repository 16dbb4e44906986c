//! An agent behind the Chat Completions API.

use async_trait::async_trait;
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};
use serde_with::{As, DefaultOnError, skip_serializing_none};

use super::{
    attempt::{Failure, Output, Overflow, Unavailable, Usage},
    contract::Agent,
    conversation::{Conversation, File},
    model_server::{ENDS_IN_TOOL_CALL, ModelServer, check_complete, contents, reported_failure},
    profile::{ContextSize, Profile},
};

/// What servers give as the `finish_reason` of an answer that the model itself has ended.
const FINISHED: [&str; 5] = ["stop", "eos", "eos_token", "end_turn", "stop_sequence"];

pub struct Chat(pub ModelServer);

#[async_trait]
impl Agent for Chat {
    async fn describe(&self) -> Result<Profile, Unavailable> {
        self.0.describe("../").await
    }

    async fn run(&self, profile: &Profile, conversation: &Conversation) -> Result<Output, Failure> {
        let request = Request {
            model: profile.model.as_deref(),
            messages: messages(conversation),
            stream: false,
            max_tokens: conversation.max_output_tokens,
            user: self.0.user(conversation),
        };
        let completion: Option<Completion> = self.0.post(profile, conversation, request).await?;
        let completion =
            completion.ok_or_else(|| Failure::MayHaveStarted("the response is not a chat completion".into()))?;
        completion.output(profile, conversation)
    }
}

#[skip_serializing_none]
#[derive(Serialize)]
struct Request<'a> {
    model: Option<&'a str>,
    messages: Vec<Value>,
    stream: bool,
    max_tokens: Option<u32>,
    user: Option<&'a str>,
}

fn messages(conversation: &Conversation) -> Vec<Value> {
    let mut messages = vec![json!({"role": "system", "content": conversation.instructions})];
    let turns = contents(conversation, "text", file_part).into_iter();
    messages.extend(turns.map(|(role, content)| json!({"role": role, "content": content})));
    messages
}

fn file_part(file: &File) -> Value {
    match file.is_image() {
        true => json!({"type": "image_url", "image_url": {"url": file.data_url()}}),
        false => json!({"type": "file", "file": {"filename": file.name, "file_data": file.data_url()}}),
    }
}

#[serde_with::apply(_ => #[serde(default, with = "As::<DefaultOnError>")])]
#[derive(Deserialize)]
struct Completion {
    error: Value,
    choices: Vec<Choice>,
    usage: Option<Tokens>,
}

#[derive(Deserialize)]
struct Choice {
    message: Message,
    finish_reason: Option<String>,
}

#[derive(Deserialize)]
struct Message {
    content: Option<Content>,
    tool_calls: Option<Vec<Value>>,
    function_call: Option<Value>,
}

#[derive(Deserialize)]
#[serde(untagged)]
enum Content {
    Text(String),
    Parts(Vec<Part>),
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct Part {
    r#type: String,
    text: String,
}

#[derive(Deserialize)]
struct Tokens {
    prompt_tokens: u32,
    completion_tokens: u32,
}

impl Completion {
    fn output(self, profile: &Profile, conversation: &Conversation) -> Result<Output, Failure> {
        let unfinished = |why: String| Err(Failure::MayHaveStarted(why));
        let usage = self.usage.map(|it| Usage {
            input_tokens: it.prompt_tokens,
            output_tokens: it.completion_tokens,
            total_tokens: 0,
        });
        conversation.tokens.add(usage);
        let Some(Choice { message, finish_reason }) = self.choices.into_iter().next().filter(|_| self.error.is_null())
        else {
            return Err(reported_failure(&self.error, "its response has no answer"));
        };
        let text = match message.content {
            Some(Content::Text(text)) => text,
            Some(Content::Parts(parts)) => {
                parts.into_iter().filter(|part| part.r#type == "text").map(|part| part.text).collect()
            }
            None => String::new(),
        };
        let output = Output { text, usage, ..Output::default() };
        let calls_a_tool = message.function_call.is_some() || message.tool_calls.is_some_and(|calls| !calls.is_empty());
        match finish_reason.as_deref() {
            Some("length") => match check_complete(output, profile, conversation) {
                no_room @ Err(Failure::Overflow(Overflow::NoRoomToAnswer)) => no_room,
                _ => Err(Failure::CutOff),
            },
            _ if calls_a_tool => unfinished(ENDS_IN_TOOL_CALL.into()),
            Some("content_filter") => Err(Failure::Refused("its content filter stopped the answer".into())),
            Some(other) if !FINISHED.contains(&other) => {
                unfinished(format!("the response's finish_reason is {other:.40?}"))
            }
            // The counts still show a prompt that Ollama has cut down. Without a known context they would only be a
            // guess.
            Some(_) if profile.context == ContextSize::Unknown => Ok(output),
            _ => check_complete(output, profile, conversation),
        }
    }
}
