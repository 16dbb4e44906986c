//! What the OpenAI-style APIs of model servers have in common: their errors, and the signs of a cut-off answer.

use std::sync::Arc;

use serde::{Serialize, de::DeserializeOwned};
use serde_json::{Value, json};
use url::Url;

use super::{
    attempt::{Failure, Output, Overflow, Unavailable, Usage},
    conversation::{Conversation, File, Role},
    discovery::Discovery,
    http::{Http, Reply, error_text},
    profile::{ContextSize, Profile},
};
use crate::config::{History, Route};

pub const ENDS_IN_TOOL_CALL: &str = "the response ends in a tool call, so its text is not a finished answer";
/// llama.cpp rounds every context up to a multiple of this.
const CONTEXT_STEP: u32 = 256;

pub struct ModelServer {
    http: Http,
    route: Arc<Route>,
}

impl ModelServer {
    pub async fn open(route: &Arc<Route>, url: &Url) -> Result<ModelServer, Unavailable> {
        Ok(ModelServer { http: Http::open(route, url).await?, route: route.clone() })
    }

    /// `to_api` leads from the route's URL to the API's root, as a relative link would.
    pub async fn describe(&self, to_api: &str) -> Result<Profile, Unavailable> {
        let mut url = self.http.url.clone();
        url.set_path(self.http.url.path().trim_end_matches('/'));
        let api = url.join(to_api).map_err(Unavailable::because)?;
        Discovery { http: &self.http, route: &self.route, api }.profile().await
    }

    /// The name under which the server is to remember the thread, if the route leaves that to it.
    pub fn user<'a>(&self, conversation: &'a Conversation) -> Option<&'a str> {
        (self.route.history == History::Session).then_some(&conversation.session)
    }

    /// `Ok(None)` if the server reports success with a body that is not a `T`.
    pub async fn post<T: DeserializeOwned>(
        &self,
        profile: &Profile,
        conversation: &Conversation,
        request: impl Serialize,
    ) -> Result<Option<T>, Failure> {
        let body = serde_json::to_vec(&request).map_err(|error| Failure::Refused(error.to_string()))?;
        drop(request);
        let reply = self.http.send(self.http.post(&conversation.request, body)).await?;
        if !reply.status.is_success() || (is_bare(profile) && reply.has_run()) {
            return Err(failure(&reply, profile, conversation));
        }
        reply.json().map_err(Failure::MayHaveStarted)
    }
}

/// Each utterance's role and content. With files, the last content is a list of parts, whose text has `text_type`.
pub fn contents(
    conversation: &Conversation,
    text_type: &str,
    file_part: impl Fn(&File) -> Value,
) -> Vec<(Role, Value)> {
    let mut contents: Vec<_> = conversation.utterances.iter().map(|it| (it.role, json!(it.text))).collect();
    if let Some((_, last)) = contents.last_mut().filter(|_| !conversation.files.is_empty()) {
        let text = json!({"type": text_type, "text": last.take()});
        *last = std::iter::once(text).chain(conversation.files.iter().map(file_part)).collect();
    }
    contents
}

/// The failure for a response that has a successful status and an `error` in its body.
pub fn reported_failure(error: &Value, if_unexplained: &str) -> Failure {
    let reason = error_text(&json!({"error": error}));
    Failure::MayHaveStarted(format!("the agent failed: {}", reason.as_deref().unwrap_or(if_unexplained)))
}

/// Servers use 400 and 500 for many things, so their wording has to tell the cases apart.
fn failure(reply: &Reply, profile: &Profile, conversation: &Conversation) -> Failure {
    let (complaint, error) = (reply.complaint(), &reply.loose_json()["error"]);
    let words = format!("{} {} {}", error["type"], error["code"], complaint.quote.as_deref().unwrap_or_default())
        .to_lowercase();
    let says = |any: &[&str]| any.iter().any(|part| words.contains(part));
    let (cause, has_files) = (complaint.to_string(), !conversation.files.is_empty());
    let is_overflow = says(&["context", "prompt", "input", "token"])
        && says(&["exceed", "too long", "overflow", "maximum", "greater than", "longer than"]);
    match reply.failure() {
        _ if is_overflow && reply.has_run() && is_bare(profile) => {
            Failure::Overflow(Overflow::TooLong { fits: None, cause })
        }
        failure if reply.has_run() || matches!(failure, Failure::NotStarted(_)) => failure,
        _ if is_overflow && reply.status.is_server_error() => Failure::Overflow(Overflow::Shared { cause }),
        _ if is_overflow || (reply.status == 413 && !has_files) => {
            let fits = error["n_ctx"]
                .as_f64()
                .zip(error["n_prompt_tokens"].as_f64())
                .map(|(context, prompt)| context / prompt);
            Failure::Overflow(Overflow::TooLong { fits, cause })
        }
        _ if has_files && says(&["image", "multimodal", "vision", "pdf", "file"]) => Failure::Refused(cause),
        _ if profile.lacks_a_model && reply.status.is_client_error() && says(&["model"]) => complaint.into(),
        _ if says(&["model is required", "no model", "not loaded", "unloaded", "load model", "model not found"]) => {
            complaint.into()
        }
        failure => failure,
    }
}

/// A bare model runs no tools, so a request that it has failed can be repeated freely.
fn is_bare(profile: &Profile) -> bool {
    profile.context != ContextSize::Managed
}

/// Checks the token counts of an answer that the server calls complete. Bare model servers say so of any answer.
pub fn check_complete(output: Output, profile: &Profile, conversation: &Conversation) -> Result<Output, Failure> {
    let Some(Usage { input_tokens, output_tokens, total_tokens }) = output.usage else { return Ok(output) };
    let total = total_tokens.max(input_tokens.saturating_add(output_tokens)).saturating_add(1);
    let ends_a_sentence = output.text.trim_end().ends_with(['.', '!', '?', '。', '！', '？']);
    let fills_context = match profile.context {
        // An agent's counts span many calls of its model.
        ContextSize::Managed => false,
        ContextSize::Tokens(context) => total >= context,
        ContextSize::Unknown => total >= 2 * CONTEXT_STEP && total % CONTEXT_STEP <= 1 && !ends_a_sentence,
    };
    // Ollama cuts a prompt down to the context, and says so only by this count.
    let is_prompt_cut = matches!(profile.context, ContextSize::Tokens(context) if input_tokens >= context);
    match conversation.max_output_tokens {
        _ if is_prompt_cut => Err(Failure::Overflow(Overflow::NoRoomToAnswer)),
        Some(limit) if output_tokens >= limit => Err(Failure::CutOff),
        _ if fills_context && input_tokens > 4 * output_tokens => Err(Failure::Overflow(Overflow::NoRoomToAnswer)),
        _ if fills_context => Err(Failure::CutOff),
        _ => Ok(output),
    }
}
