//! Removes what is certainly reasoning, and the tokens at the two ends of an answer.

use super::{
    Missing,
    literal::Marked,
    token::{self, Role, Token},
    words::{Words, first_bytes, label, starts_line, trim},
};

/// How reasoning opens and ends where plain words mark it: Granite, and the output of `ollama run`.
const PHRASES: [(&str, &str); 5] = [
    ("Here is my thought process:", "Here is my response:"),
    ("Here is my thought process:", "Here's my response:"),
    ("Here's my thought process:", "Here is my response:"),
    ("Here's my thought process:", "Here's my response:"),
    ("Thinking...", "...done thinking."),
];
/// What is left of gpt-oss's last header when a server drops the tokens in it.
const BARE_FINAL: &str = "assistantfinal";
const HEADINGS: &str = "think thinking thought thoughts reasoning scratchpad monologue process internal inner chain of";
/// How a model talks to itself about the person that it should be talking to.
const ASIDES: &str = "the user is asking|the user asks|the user asked|the user wants|the user says|the user wrote|\
                      the user sent|the user has sent|the user just|the sender is asking|the sender asks|\
                      the sender wants|user asks|user wants|we need to respond|we need to answer|\
                      i need to respond to|i need to reply to|i should respond|i should reply|here is my thought process|\
                      here s my thought process|here s a thinking process|here are my reasoning steps";

/// The answer in `output`, which is never empty.
pub fn remove(output: &str) -> Result<String, Missing> {
    let without_reasoning = remove_tagged(after_plain_reasoning(output));
    match without_end_tokens(trim(&without_reasoning)) {
        "" if without_reasoning.len() < output.len() => Err(Missing::OnlyReasoning),
        text if text.chars().all(|c| ".…-".contains(c)) => Err(Missing::Empty),
        text => Ok(text.to_owned()),
    }
}

fn after_plain_reasoning(output: &str) -> &str {
    let after = |end: &str| {
        let marked = Marked::new(output);
        let (at, _) = output.match_indices(end).find(|(at, _)| marked.is_prose(*at))?;
        Some(trim(&output[at + end.len()..]))
    };
    let is_harmony = ["analysis", "commentary", "assistant"].iter().any(|channel| output.starts_with(channel));
    let harmony = is_harmony.then_some(BARE_FINAL);
    let ends = PHRASES.iter().filter(|(start, _)| output.starts_with(start)).map(|(_, end)| *end);
    ends.chain(harmony).find_map(after).unwrap_or(output)
}

/// Drops each block of reasoning. A tag in an unclear place stays, and raises a doubt later.
fn remove_tagged(text: &str) -> String {
    let mut kept = String::new();
    // Everything before this offset has been kept or dropped.
    let mut done = 0;
    let (mut is_inside, mut passed_an_end) = (false, false);
    let mut previous: Option<Token> = None;
    for token in token::scan(&Marked::new(text)) {
        let (before, after) = (&text[..token.range.start], &text[token.range.end..]);
        let follows_token = previous.is_some_and(|previous| text[previous.range.end..before.len()].trim().is_empty());
        match token.role {
            Role::ReasoningStart if !is_inside && (follows_token || starts_line(text, before.len())) => {
                kept += &before[done..];
                (done, is_inside, passed_an_end) = (before.len(), true, false);
            }
            Role::ReasoningEnd if is_inside && follows_word(before) && continues_sentence(after) => {
                passed_an_end = true
            }
            Role::ReasoningEnd if is_inside => (done, is_inside) = (token.range.end, false),
            // Many templates put the opening tag into the prompt, so the output has only the closing one.
            Role::ReasoningEnd if is_lone_end(before, after) && (done == 0 || !after.is_empty()) => {
                kept.clear();
                done = token.range.end;
            }
            Role::FinalStart if is_inside || !follows_word(before) => {
                kept.clear();
                (done, is_inside) = (token.range.end, false);
            }
            _ => {}
        }
        previous = Some(token);
    }
    let is_all_reasoning = is_inside && !passed_an_end && without_end_tokens(trim(&kept)).is_empty();
    if is_all_reasoning { String::new() } else { kept + &text[done..] }
}

/// Whether a closing tag without an opening one ends reasoning, and is not part of a sentence or an expression.
fn is_lone_end(before: &str, after: &str) -> bool {
    let ends_line = after.trim_start_matches([' ', '\r']).starts_with('\n') || after.is_empty();
    let is_operand = before.trim_end_matches(' ').ends_with(['(', '=', '/', '|', ':', '：']) || before.ends_with(":\n");
    let starts_anew = !after.trim_start().starts_with(|c: char| c.is_lowercase() || ".,;:)/|?".contains(c));
    let stands_alone = starts_line(before, before.len()) && ends_line;
    !is_operand && (stands_alone || starts_anew && (ends_line || !follows_word(before)))
}

fn follows_word(before: &str) -> bool {
    before.strip_suffix(' ').is_some_and(|before| before.ends_with(char::is_alphanumeric))
}

fn continues_sentence(after: &str) -> bool {
    after.trim_start_matches(' ').starts_with(|c: char| c.is_lowercase() || ".,;:)".contains(c))
}

/// `text` without the tokens that open a turn at its start, and those that end one at its end.
fn without_end_tokens(text: &str) -> &str {
    let tokens = token::scan(&Marked::new(text));
    let (mut start, mut end) = (0, text.len());
    let mut is_wrapped = false;
    for Token { range, role } in &tokens {
        let wraps_prose = *role == Role::Wrapper { closes: false } && !text[range.end..].trim_start().starts_with('<');
        if !text[start..range.start].trim().is_empty() || !(wraps_prose || *role == Role::AnswerStart) {
            break;
        }
        is_wrapped |= wraps_prose;
        start = range.end;
    }
    for Token { range, role } in tokens.iter().rev().take_while(|token| token.range.start >= start) {
        let is_end = *role == Role::End || is_wrapped && *role == Role::Wrapper { closes: true };
        // In "the stop token is <|im_end|>", the token is the answer.
        let is_spoken_of = text[..range.start]
            .strip_suffix(' ')
            .is_some_and(|before| before.ends_with([':', '=']) || before.ends_with(" is") || before.ends_with(" to"));
        if !is_end || is_spoken_of || !text[range.end..end].trim().is_empty() {
            break;
        }
        end = range.start;
    }
    trim(&text[start..end])
}

/// Whether the text opens like reasoning that has no tags to say where it ends.
pub fn is_untagged(marked: &Marked) -> bool {
    let text = marked.text;
    let first_line = first_bytes(text, 200).lines().next().unwrap_or_default();
    let heading = Words::new(label(first_line).map_or(first_line, |(name, _)| name));
    let is_heading = heading.are_all_of(HEADINGS)
        && heading.has("think|thinking|thought|reasoning|scratchpad|monologue")
        && !first_line.ends_with('?');
    let is_bare_channel = ["analysis", "commentary", "final"].iter().any(|channel| {
        text.strip_prefix(channel).is_some_and(|rest| rest.starts_with(|c: char| c.is_uppercase() || c == '\n'))
    });
    let opening = Words::new(first_line);
    let is_aside = opening.opens_with(ASIDES)
        || opening.opens_with("okay|ok|alright|hmm|so|first|let me|let s") && opening.has(ASIDES)
        || ["嗯，用户", "好的，用户", "首先，用户", "用户问"].iter().any(|aside| text.starts_with(aside));
    is_heading || is_bare_channel || is_aside || marked.has_in_prose(BARE_FINAL)
}
