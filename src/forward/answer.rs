//! From a model's text to what may be mailed. Errors, reasoning and control tokens never are.

/// Our own, because OpenClaw turns `NO_REPLY` into an error.
pub const SILENT: &str = "RESTANTE_SILENT";
pub const HAND_OVER: &str = "RESTANTE_HANDOFF";
const SILENCE_TOKENS: [&str; 5] = [SILENT, "NO_REPLY", "HEARTBEAT_OK", "ANNOUNCE_SKIP", "REPLY_SKIP"];

/// What a model's own reasoning stands between, where the server has left it in the text.
const REASONING: [(&str, &str); 5] = [
    ("<think>", "</think>"),
    ("<thinking>", "</thinking>"),
    ("<reasoning>", "</reasoning>"),
    ("[THINK]", "[/THINK]"),
    ("<|channel|>", "<|channel|>final<|message|>"),
];
const TOOL_CALLS: [&str; 3] = ["<tool_call>", "[TOOL_CALLS]", "<function="];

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

/// The error says why there is no answer.
pub fn read(text: &str) -> Result<Answer, String> {
    let text = text.replace('\0', "");
    let thought = REASONING.iter().filter_map(|(_, end)| Some(markup(&text, end)? + end.len())).max();
    let mut text = text[thought.unwrap_or(0)..].trim();
    let mut unfinished = REASONING.iter().map(|(start, _)| start).chain(&TOOL_CALLS);
    if text.is_empty() || unfinished.any(|start| markup(text, start).is_some()) {
        return Err("the response holds no answer".into());
    }
    if let Some(opening) = FAILURE_OPENINGS.iter().find(|opening| text.starts_with(**opening)) {
        return Err(format!("the agent answered with an error: {opening}"));
    }
    if mentions(text, HAND_OVER) {
        return Ok(Answer::HandOver);
    }
    if is_silence(text) {
        return Ok(Answer::Silence);
    }
    while let Some(before) =
        SILENCE_TOKENS.iter().find_map(|token| text.trim_end_matches(is_wrapping).strip_suffix(token))
    {
        text = before.trim_end_matches(|c: char| "*_`\"'[(<".contains(c)).trim_end();
    }
    Ok(if text.is_empty() || is_silence(text) || mentions(text, SILENT) {
        Answer::Silence
    } else {
        Answer::Text(text.to_owned())
    })
}

/// Where `tag` last stands as markup. In backticks it is only being spoken of.
fn markup(text: &str, tag: &str) -> Option<usize> {
    let is_quoted = |at: usize| text[..at].ends_with('`') && text[at + tag.len()..].starts_with('`');
    text.rmatch_indices(tag).map(|(at, _)| at).find(|&at| !is_quoted(at))
}

/// Whether one of our own tokens is in the text, however the model has spelt it.
fn mentions(text: &str, token: &str) -> bool {
    text.replace('\\', "").replace([' ', '-'], "_").to_ascii_uppercase().contains(token)
}

/// Models put a token in Markdown, a code block or JSON, or end it with a full stop.
fn is_wrapping(c: char) -> bool {
    c.is_whitespace() || "*_`\"'[](){}<>.!".contains(c)
}

/// Whether the text is a silence token, or opens with one.
fn is_silence(text: &str) -> bool {
    let unfenced = text.strip_prefix("```").and_then(|block| block.split_once('\n')).map_or(text, |(_, code)| code);
    let value =
        unfenced.strip_prefix('{').and_then(|object| object.split_once(':')).map_or(unfenced, |(_, value)| value);
    let bare = value.trim_matches(is_wrapping).replace('\\', "");
    let opens_with = |token| {
        bare.strip_prefix(token).is_some_and(|rest| !rest.trim_start_matches('_').starts_with(char::is_alphanumeric))
    };
    SILENCE_TOKENS.into_iter().any(|token| bare.eq_ignore_ascii_case(token) || opens_with(token))
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;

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
            ("```text\nNO_REPLY\n```", Some(Answer::Silence)),
            ("{\"action\": \"NO_REPLY\"}", Some(Answer::Silence)),
            ("RESTANTE\\_SILENT", Some(Answer::Silence)),
            ("Restante silent.", Some(Answer::Silence)),
            ("restante_handoff", Some(Answer::HandOver)),
            ("<thinking>a</thinking>Yes.", Some(Answer::Text("Yes.".into()))),
            ("[THINK]a[/THINK]Yes.", Some(Answer::Text("Yes.".into()))),
            (
                "<|channel|>analysis<|message|>a<|end|><|channel|>final<|message|>Yes.",
                Some(Answer::Text("Yes.".into())),
            ),
            ("<|channel|>analysis<|message|>a", None),
            ("<tool_call>{}</tool_call>", None),
            ("Strip `<think>` and `</think>`.", Some(Answer::Text("Strip `<think>` and `</think>`.".into()))),
            ("NO_REPLY_ADDRESS sets it.", Some(Answer::Text("NO_REPLY_ADDRESS sets it.".into()))),
            ("No reply.", Some(Answer::Text("No reply.".into()))),
            ("API call failed after 3 retries", None),
            (" \n", None),
        ] {
            assert_eq!(read(text).ok(), expected, "{text}");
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
