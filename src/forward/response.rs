//! A Responses body: whether it holds a finished answer, and which of its items that is.

use serde::Deserialize;
use serde_json::Value;

use super::answer::{self, Answer};
use crate::mail::plain::one_line;

#[derive(Default, Deserialize)]
pub struct Response {
    status: Option<String>,
    #[serde(default)]
    error: Value,
    #[serde(default)]
    output: Option<Vec<Value>>,
    usage: Option<Usage>,
}

#[derive(Deserialize)]
struct Usage {
    output_tokens: Option<u32>,
    total_tokens: Option<u32>,
}

impl Response {
    /// Whether the agent ran and failed, as opposed to the endpoint turning the request away.
    pub fn has_failed(&self) -> bool {
        self.status.as_deref() == Some("failed")
    }

    pub fn error_message(&self) -> Option<String> {
        let message = self.error["message"].as_str().or(self.error.as_str())?;
        Some(one_line(message).chars().take(200).collect())
    }

    /// The error says why there is no answer. `limit` is the `max_output_tokens` that was sent.
    pub fn answer(&self, limit: Option<u32>, is_agent: bool) -> Result<Answer, String> {
        if !self.error.is_null() || self.has_failed() {
            return Err(format!("the agent failed: {}", self.error_message().as_deref().unwrap_or("no reason given")));
        }
        match self.status.as_deref() {
            Some("incomplete") => return Ok(Answer::CutOff),
            // Small hand-written endpoints leave the status out.
            Some("completed") | None => {}
            Some(other) => return Err(format!("the response's status is {other:.40?}")),
        }
        let is_final = |item: &&Value| item["type"] == "message" && item["phase"] != "commentary";
        let message = self.output.iter().flatten().rfind(is_final).unwrap_or(&Value::Null);
        let parts = message["content"].as_array().into_iter().flatten().filter(|part| part["type"] == "output_text");
        let text = parts.filter_map(|part| part["text"].as_str()).collect::<Vec<_>>().join("\n");
        let ran_out = |usage: &Usage| {
            (limit.is_some() && usage.output_tokens >= limit)
                || (!is_agent && usage.fills_context() && breaks_off(&text))
        };
        if message["status"] == "incomplete" || self.usage.as_ref().is_some_and(ran_out) {
            return Ok(Answer::CutOff);
        }
        answer::read(&text)
    }
}

impl Usage {
    /// A bare model also stops when its context is full, and contexts are powers of two.
    fn fills_context(&self) -> bool {
        let total = self.total_tokens.unwrap_or(0);
        total >= 1023 && (total.is_power_of_two() || total.saturating_add(1).is_power_of_two())
    }
}

fn breaks_off(text: &str) -> bool {
    !text.trim_end().ends_with(['.', '!', '?', '。', '！', '？'])
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    fn answer(body: Value) -> Result<Answer, String> {
        serde_json::from_value::<Response>(body).unwrap().answer(Some(100), false)
    }

    fn message(text: &str) -> Value {
        json!({"type": "message", "content": [{"type": "output_text", "text": text}]})
    }

    #[test]
    fn only_the_last_final_message_counts() {
        let mut aside = message("Let me look.");
        aside["phase"] = "commentary".into();
        let reasoning = json!({"type": "reasoning", "content": [{"type": "output_text", "text": "hmm"}]});
        let body = json!({"status": "completed", "output": [message("first"), message("Yes."), aside, reasoning]});
        assert_eq!(answer(body), Ok(Answer::Text("Yes.".into())));
    }

    #[test]
    fn a_cut_off_answer_is_known_even_when_called_complete() {
        for usage in [json!({"output_tokens": 100}), json!({"output_tokens": 9, "total_tokens": 1024})] {
            assert_eq!(
                answer(json!({"status": "completed", "output": [message("a")], "usage": usage})),
                Ok(Answer::CutOff)
            );
        }
    }
}
