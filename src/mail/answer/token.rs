//! Finds control tokens by their shape, and tells their role from the words in their names.
//!
//! Model families spell the same few ideas in many ways: `<|END_THINKING|>`, `</seed:think>`, `[/THINK]`, `◁/think▷`.

use std::ops::Range;

use super::{
    literal::Marked,
    words::{Words, first_bytes, is_one_of},
};

const MAX_TOKEN_BYTES: usize = 160;
const REASONING: &str = "think|thinking|thought|thoughts|reasoning|scratchpad|monologue|cot|inner prefix|inner suffix";
const TOOL: &str = "tool|toolcall|toolcalls|tool calls|function call|function calls|functioncall|invoke|arg key|\
                    arg value|python tag|eom|observation";
const END: &str = "eos|eot|eod|endoftext|endofturn|im end|turn end|end turn|role end|assistant end|end of turn|\
                   end of text|end of sentence|end of utterance|end of message|end of sequence";
const CONTROL: &str = "bos|sop|unk|inst|gmask|im start|start of turn|start of image|extra id|system prompt|\
                       system reminder|available tools|reply to current|audio as voice|reflection|assistant";
const ANSWER: &str = "answer response final solution reply begin start end of";
const HTML: &str = "a b blockquote body br center code div em font h1 h2 h3 h4 head hr html i img li ol p pre s small \
                    span strong table td th tr tt u ul url quote";

/// Tokens of several parts or of no common shape. The longer of two with the same start comes first.
const SPELT_OUT: [(&str, Role); 26] = [
    ("<|channel|>analysis<|message|>", Role::ReasoningStart),
    ("<|channel|>final<|message|>", Role::FinalStart),
    ("<|channel|>commentary", Role::Tool),
    ("<|channel>thought", Role::ReasoningStart),
    ("<channel|>", Role::ReasoningEnd),
    ("<|open|>think<|sep|>", Role::ReasoningStart),
    ("<|close|>think<|sep|>", Role::ReasoningEnd),
    ("<|open|>response<|sep|>", Role::AnswerStart),
    ("<|close|>response<|sep|>", Role::End),
    ("<|close|>message<|sep|>", Role::End),
    ("<|begin|>assistant<|content|>", Role::FinalStart),
    ("[BEGIN FINAL RESPONSE]", Role::FinalStart),
    ("<|start|>assistant", Role::AnswerStart),
    ("<|im_start|>assistant<|im_sep|>", Role::AnswerStart),
    ("<|im_start|>assistant", Role::AnswerStart),
    ("<|start_header_id|>assistant<|end_header_id|>", Role::AnswerStart),
    ("<|start_of_role|>assistant<|end_of_role|>", Role::AnswerStart),
    ("<start_of_turn>model", Role::AnswerStart),
    ("<|turn>model", Role::AnswerStart),
    ("<turn|>", Role::End),
    ("</s>", Role::End),
    ("[e~[", Role::End),
    ("]~b]", Role::Other),
    ("]~!b[", Role::Other),
    ("<<SYS>>", Role::Other),
    ("<details type=\"reasoning\"", Role::Other),
];

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Role {
    ReasoningStart,
    ReasoningEnd,
    /// Starts the answer, and shows that everything before it was reasoning.
    FinalStart,
    /// Starts the model's turn or its answer.
    AnswerStart,
    /// Ends the answer, the turn or the output.
    End,
    /// A tag such as `<answer>` or `</response>`, which may also be ordinary XML.
    Wrapper {
        closes: bool,
    },
    Tool,
    /// A control token with any other purpose.
    Other,
    /// A tag that is not HTML and has no telling name. Only its place can make it suspect.
    Unknown {
        closes: bool,
    },
}

pub struct Token {
    pub range: Range<usize>,
    pub role: Role,
}

/// The tokens outside code and quoted strings, in order.
pub fn scan(marked: &Marked) -> Vec<Token> {
    let mut tokens: Vec<Token> = Vec::new();
    let mut is_struck_through = false;
    for (at, _) in marked.text.match_indices(['<', '[', ']', '◁']) {
        if !marked.is_prose(at) || tokens.last().is_some_and(|last| at < last.range.end) {
            continue;
        }
        let rest = first_bytes(&marked.text[at..], MAX_TOKEN_BYTES);
        is_struck_through |= at > 0 && rest.starts_with("<s>");
        if rest.starts_with("</s>") && std::mem::take(&mut is_struck_through) {
            continue;
        }
        let spelt_out = SPELT_OUT.iter().find(|(token, _)| rest.starts_with(token));
        let found = spelt_out
            .map(|(token, role)| (token.len(), *role))
            .or_else(|| (at == 0 && rest.starts_with("<s>")).then_some((3, Role::AnswerStart)))
            .or_else(|| barred(rest))
            .or_else(|| tag(rest).filter(|_| !is_type_argument(&marked.text[..at], rest)))
            .or_else(|| bracketed(rest));
        tokens.extend(found.map(|(length, role)| Token { range: at..at + length, role }));
    }
    tokens
}

/// Whether `tag` is part of a type such as `Vec<Tool>`.
fn is_type_argument(before: &str, tag: &str) -> bool {
    let mut name = tag.chars().skip(1);
    before.ends_with(|c: char| c.is_ascii_alphanumeric())
        && name.next().is_some_and(char::is_uppercase)
        && name.next().is_some_and(char::is_lowercase)
}

/// Reads `<|name|>` and its relatives, which no ordinary text contains.
fn barred(text: &str) -> Option<(usize, Role)> {
    let is_bar = |c| matches!(c, '|' | '｜');
    let closing = match text.chars().next()? {
        '<' => '>',
        '[' if text.starts_with("[|") => ']',
        '◁' => '▷',
        _ => return None,
    };
    let Some(length) = text.find(closing).map(|at| at + closing.len_utf8()) else {
        let is_cut_short = text.strip_prefix('<')?.strip_prefix(is_bar)?.starts_with(char::is_alphabetic);
        return is_cut_short.then_some((1, Role::Other));
    };
    let inner = text[..length].trim_matches(['<', '>', '[', ']', '◁', '▷']);
    let name = inner.trim_start_matches('/').trim();
    let has_bars = name.starts_with(is_bar) || name.ends_with(is_bar) || closing == '▷';
    // With spaces, `f <| x |> g` is more likely a pair of operators.
    let is_one_name = !inner.contains(char::is_whitespace) || inner.contains(['_', '▁', '｜']) && !inner.contains('\n');
    if !(has_bars && is_one_name && name.contains(char::is_alphabetic)) || inner.contains('<') {
        return None;
    }
    let words = Words::new(name);
    let closes = inner.contains('/') || closing == '>' && !name.starts_with(is_bar) || words.has("end|suffix");
    let role = match role_of(&words, closes) {
        // GLM ends its turn by starting the user's.
        _ if words.are_all_of("end return user stop done") => Role::End,
        _ if words.are_all_of("assistant") => Role::AnswerStart,
        _ if words.are_all_of(ANSWER) || words.are_all_of("start end text") => {
            if closes {
                Role::End
            } else {
                Role::AnswerStart
            }
        }
        _ if words.has("call|calls|action|dsml") => Role::Tool,
        role => role.unwrap_or(Role::Other),
    };
    Some((length, role))
}

/// Reads an XML-like tag.
fn tag(text: &str) -> Option<(usize, Role)> {
    let inner = text.strip_prefix('<')?.split_once('>').map_or(&text[1..], |(inner, _)| inner);
    let unslashed = inner.trim_start_matches('/');
    let is_in_name = |c: char| c.is_ascii_alphanumeric() || "_:-▁".contains(c);
    let (name, attributes) = unslashed.split_at(unslashed.find(|c| !is_in_name(c)).unwrap_or(unslashed.len()));
    let has_attributes = attributes.starts_with([' ', '=']) && attributes.contains('=');
    let is_tag = name.starts_with(char::is_alphabetic) && (has_attributes || matches!(attributes.trim(), "" | "/"));
    if !is_tag || is_one_of(name, HTML) {
        return None;
    }
    let (words, closes) = (Words::new(name), inner.starts_with('/'));
    let is_numbered = |stem| name.strip_prefix(stem).is_some_and(|number: &str| number.parse::<u32>().is_ok());
    let role = match role_of(&words, closes || words.has("end")) {
        Some(role) => role,
        None if words.has("function|parameter")
            && (attributes.starts_with('=') || attributes.starts_with(" name=")) =>
        {
            Role::Tool
        }
        None if name == "pad" || ["unused", "SPECIAL_", "ctrl"].into_iter().any(is_numbered) => Role::Other,
        None if words.are_all_of(ANSWER) && !words.are_all_of("begin start end of") => Role::Wrapper { closes },
        None => Role::Unknown { closes: closes || attributes.ends_with('/') },
    };
    Some((text.len().min(inner.len() + 2), role))
}

/// Reads `[NAME]`. Prose uses square brackets freely, so the name must be in capitals or joined by underscores.
fn bracketed(text: &str) -> Option<(usize, Role)> {
    let (inner, after) = text.strip_prefix('[')?.split_once(']')?;
    let name = inner.trim_start_matches('/');
    let is_name = name.chars().all(|c| c.is_ascii_alphanumeric() || "_ ".contains(c));
    let is_marked_out = !name.contains(char::is_lowercase)
        || name.contains('_')
        || is_one_of(name, "think thinking thought reasoning gMASK")
        || name == "end of text";
    if !is_name || !is_marked_out || !name.starts_with(char::is_alphabetic) || after.starts_with('(') {
        return None;
    }
    let (words, closes) = (Words::new(name), inner.starts_with('/'));
    let role = match role_of(&words, closes || words.has("end")) {
        Some(role) => role,
        None if name == "END FINAL RESPONSE" => Role::End,
        None if closes && !is_one_of(name, HTML) => Role::Other,
        None => return None,
    };
    Some((inner.len() + 2, role))
}

fn role_of(name: &Words, closes: bool) -> Option<Role> {
    let reasoning = if closes { Role::ReasoningEnd } else { Role::ReasoningStart };
    let roles = [(TOOL, Role::Tool), (REASONING, reasoning), (END, Role::End), (CONTROL, Role::Other)];
    roles.into_iter().find(|(phrases, _)| name.has(phrases)).map(|(_, role)| role)
}
