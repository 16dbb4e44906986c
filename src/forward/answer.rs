//! From a Responses body to what may be mailed. Errors, reasoning and control tokens never are.

use serde::Deserialize;
use serde_json::Value;

use crate::mail::plain::one_line;

/// Our own, because OpenClaw turns `NO_REPLY` into an error.
pub const SILENT: &str = "RESTANTE_SILENT";
pub const HAND_OVER: &str = "RESTANTE_HANDOFF";
const SILENCE_TOKENS: [&str; 5] = [SILENT, "NO_REPLY", "HEARTBEAT_OK", "ANNOUNCE_SKIP", "REPLY_SKIP"];

/// What agents say, with status 200, when they have failed.
const FAILURE_OPENINGS: [&str; 7] = [
    "No response from OpenClaw.",
    "API call failed after",
    "Invalid API response after",
    "Context length exceeded",
    "Request payload too large",
    "(No response generated)",
    "(empty)",
];

#[derive(Debug, PartialEq)]
pub enum Answer {
    Text(String),
    Silence,
    HandOver,
    CutOff,
}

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
        if message["status"] == "incomplete" || self.usage.as_ref().is_some_and(|usage| usage.ran_out(limit, is_agent))
        {
            return Ok(Answer::CutOff);
        }
        let parts = message["content"].as_array().into_iter().flatten().filter(|part| part["type"] == "output_text");
        read(&parts.filter_map(|part| part["text"].as_str()).collect::<Vec<_>>().join("\n"))
    }
}

impl Usage {
    /// A bare model also stops when its context is full, and contexts are powers of two.
    fn ran_out(&self, limit: Option<u32>, is_agent: bool) -> bool {
        let fills_context =
            |total: u32| total >= 511 && (total.is_power_of_two() || total.saturating_add(1).is_power_of_two());
        (limit.is_some() && self.output_tokens >= limit) || (!is_agent && self.total_tokens.is_some_and(fills_context))
    }
}

fn read(text: &str) -> Result<Answer, String> {
    let text = text.replace('\0', "");
    let mut text = text.rsplit("</think>").next().unwrap_or_default().trim();
    if text.is_empty() || text.contains("<think>") {
        return Err("the response holds no answer".into());
    }
    if let Some(opening) = FAILURE_OPENINGS.iter().find(|opening| text.starts_with(**opening)) {
        return Err(format!("the agent answered with an error: {opening}"));
    }
    if text.contains(HAND_OVER) {
        return Ok(Answer::HandOver);
    }
    // Models wrap a token in Markdown or end it with a full stop.
    let is_wrapping = |c: char| c.is_whitespace() || "*_`\"'[]()<>.!".contains(c);
    let opens_with = |token: &&str| text.trim_start_matches(is_wrapping).starts_with(*token);
    if SILENCE_TOKENS.iter().any(opens_with) {
        return Ok(Answer::Silence);
    }
    while let Some(before) =
        SILENCE_TOKENS.iter().find_map(|token| text.trim_end_matches(is_wrapping).strip_suffix(token))
    {
        text = before.trim_end_matches(|c: char| "*_`\"'[(<".contains(c)).trim_end();
    }
    let is_token = SILENCE_TOKENS.iter().any(|token| text.trim_matches(is_wrapping).eq_ignore_ascii_case(token));
    Ok(if is_token || text.is_empty() || text.contains(SILENT) {
        Answer::Silence
    } else {
        Answer::Text(text.to_owned())
    })
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;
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
    fn tokens_reasoning_and_errors_are_not_text() {
        for (text, expected) in [
            ("<think>a</think> b </think>\nYes.", Some(Answer::Text("Yes.".into()))),
            ("Done. NO_REPLY", Some(Answer::Text("Done.".into()))),
            ("Done.\n\n**HEARTBEAT_OK**", Some(Answer::Text("Done.".into()))),
            ("`no_reply`.", Some(Answer::Silence)),
            ("no_reply NO_REPLY", Some(Answer::Silence)),
            ("RESTANTE_SILENT\n\nThis is only a receipt.", Some(Answer::Silence)),
            ("I cannot decide this. RESTANTE_HANDOFF", Some(Answer::HandOver)),
            ("<think>and then", None),
            ("API call failed after 3 retries", None),
            (" \n", None),
        ] {
            assert_eq!(read(text).ok(), expected, "{text}");
        }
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

    proptest! {
        #[test]
        fn mailed_text_is_clean(pieces in prop::collection::vec(
            prop::sample::select(vec!["<think>", "</think>", SILENT, HAND_OVER, "NO_REPLY", "Yes", " ", "\n", "*", ".", "é"]),
            0..8,
        )) {
            if let Ok(Answer::Text(text)) = read(&pieces.concat()) {
                prop_assert!(!text.trim().is_empty());
                prop_assert!(!text.contains("think>") && !text.contains("RESTANTE_") && !text.ends_with("NO_REPLY"));
            }
        }
    }
}
