//! Recognises a tool call that a model wrote as text, in JSON, Python or ReAct form. Tags are found in `token`.

use super::{
    literal::Marked,
    words::{Words, first_bytes, is_one_of, label},
};

const NAME_KEYS: &str = "name tool tool_name toolName function function_name action recipient_name";
const ARGUMENT_KEYS: &str = "arguments parameters args params input action_input tool_input tool_args";
const CALL_KEYS: &str = "tool_call tool_calls tool_use tool_uses function_call tool_name tool_code action_input";
/// Keys that show that an answer made only of JSON is meant for a program.
const ENVELOPE_KEYS: &str = "tool function action command cmd query thought thoughts reasoning role";
/// How far apart the name and the arguments of one call may stand.
const KEY_DISTANCE_BYTES: usize = 200;
/// A longer text before a call explains it to the reader.
const MAX_REMARK_BYTES: usize = 40;
const FENCE_LANGUAGES: &str = "tool tool_code tool_call tool_calls tool_use tool_request function_call tool_output";
/// What is left of a call when a server drops its tokens.
const REMNANTS: [&str; 6] =
    ["to=functions.", "to=browser.", "to=container.", "assistantcommentary", "assistantanalysis", "default_api."];
const ANNOUNCEMENTS: &str = "let me check|let me look|let me search|let me find|let me get|let me fetch|let me read|\
                             let me call|let me use|let me run|i ll check|i ll look|i ll search|i ll call|i ll fetch|\
                             i ll use the|i ll read|i ll run|i will check|i will look|i will search|i will call|\
                             i will use the|i will now|i need to check|i need to look|i need to call|one moment";

pub fn is_in(marked: &Marked) -> bool {
    let text = marked.text;
    REMNANTS.iter().any(|remnant| marked.has_in_prose(remnant))
        || has_json_call(marked)
        || has_labelled_call(marked)
        || is_only_a_call(marked.sole_code().unwrap_or(text))
        || ends_with_call(marked)
        || marked.fences.iter().any(|fence| is_one_of(fence.language, FENCE_LANGUAGES))
}

/// Whether the model says, just before the end of `text`, that it is about to use a tool.
pub fn is_announced(text: &str) -> bool {
    Words::new(&text[text.ceil_char_boundary(text.len().saturating_sub(400))..]).has(ANNOUNCEMENTS)
}

/// The quoted keys of any JSON or Python object in `text`, each with the offset of its colon.
fn keys(text: &str) -> impl Iterator<Item = (usize, &str)> {
    text.match_indices(':').filter_map(|(at, _)| {
        let quoted = text[..at].trim_end_matches(' ').strip_suffix(['"', '\''])?.trim_end_matches('\\');
        let before = quoted.trim_end_matches(|c: char| c.is_ascii_alphanumeric() || c == '_');
        before.ends_with(['"', '\'']).then(|| (at, &quoted[before.len()..]))
    })
}

fn has_json_call(marked: &Marked) -> bool {
    let (mut name, mut arguments) = (None, None);
    keys(marked.text).filter(|(at, _)| !marked.is_code(*at)).any(|(at, key)| {
        if is_one_of(key, NAME_KEYS) {
            name = Some(at);
        } else if is_one_of(key, ARGUMENT_KEYS) {
            arguments = Some(at);
        }
        is_one_of(key, CALL_KEYS) || name.zip(arguments).is_some_and(|(a, b)| a.abs_diff(b) <= KEY_DISTANCE_BYTES)
    })
}

/// Finds ReAct's `Action:` lines, and lines such as `[Tool call: search]`.
fn has_labelled_call(marked: &Marked) -> bool {
    let (mut has_thought, mut has_action) = (false, false);
    marked.prose_lines().any(|(_, line)| {
        let is_aside =
            line.starts_with('[') && Words::new(first_bytes(line, 40)).opens_with("calling|tool call|tool use");
        let Some((name, value)) = label(line).filter(|(name, _)| name.len() < 24) else { return is_aside };
        let name = Words::new(name.trim_end_matches(char::is_numeric));
        let is_action = name.are_all_of("action tool") && name.iter().count() == 1;
        let (tool, rest) = split_name(value);
        let names_tool = tool.starts_with(char::is_lowercase) && (rest.is_empty() && tool.contains('_'))
            || !tool.is_empty() && rest.starts_with(['(', '[', '{']);
        has_thought |= name.are_all_of("thought") && name.has("thought");
        has_action |= is_action;
        is_aside
            || is_action && names_tool
            || has_action && has_thought
            || name.opens_with("action input|tool input|tool call|tool use|function call|calling tool|using tool")
    })
}

/// Whether the answer stops at a call: one that the model announces, or one in a form that only models write.
fn ends_with_call(marked: &Marked) -> bool {
    let text = marked.text;
    if let Some(fence) = marked.fences.last().filter(|fence| fence.range.end == text.len()) {
        let before = text[..fence.range.start].trim_end();
        let is_unexplained = before.len() < MAX_REMARK_BYTES && !before.ends_with(':');
        return is_announced(before) && is_only_a_call(fence.code)
            || is_unexplained
                && fence.code.starts_with(['{', '['])
                && (has_json_call(&Marked::new(fence.code)) || is_tool_name_alone(before));
    }
    let starts_call = |line: &str| line.starts_with(['[', '{']) || split_name(line).1.starts_with(['(', '{']);
    marked.prose_lines().filter(|(_, line)| starts_call(line)).last().is_some_and(|(start, line)| {
        let is_models_form = line.starts_with("functions.")
            || line.starts_with("call:")
            || line.starts_with('[') && is_function_call(&text[start..]);
        let before = text[..start].trim_end();
        let is_unexplained = before.len() < MAX_REMARK_BYTES && before.ends_with(['.', '!']);
        (is_models_form || is_unexplained || is_announced(before)) && is_only_a_call(&text[start..])
    })
}

fn is_tool_name_alone(text: &str) -> bool {
    text.contains('_') && split_name(text).1.is_empty()
}

fn is_only_a_call(code: &str) -> bool {
    let is_json = code.trim_start_matches(['[', ' ', '\n']).starts_with('{');
    let is_envelope = || keys(code).next().is_some_and(|(_, key)| is_one_of(key, ENVELOPE_KEYS));
    // YAML and JavaScript leave the keys unquoted.
    let opening = Words::new(first_bytes(code, KEY_DISTANCE_BYTES));
    let has_bare_keys = code.trim_start_matches(['{', ' ', '\n']).starts_with(['n', 't'])
        && opening.opens_with("name|tool")
        && ["arguments:", "parameters:", "args:"].iter().any(|key| code.contains(key));
    is_json && (has_json_call(&Marked::new(code)) || is_envelope() || opening.opens_with("type function|type tool"))
        || has_bare_keys
        || is_function_call(code.strip_prefix("tool_code\n").unwrap_or(code))
}

/// Whether `code` is `name(key=…)`, `name{…}`, or a list of such calls.
fn is_function_call(code: &str) -> bool {
    let code = code.strip_prefix("functools").filter(|list| list.starts_with('[')).unwrap_or(code);
    let (name, rest) = split_name(code.trim_start_matches(['[', '>']).trim_start_matches("print("));
    if !name.starts_with(char::is_alphabetic) || !code.trim_end_matches(';').ends_with([')', ']', '}']) {
        return false;
    }
    let is_tool_name =
        name.starts_with("functions.") || name.contains('_') && !name.contains('.') || is_one_of(name, "search lookup");
    let Some(arguments) = rest.strip_prefix('(').map(str::trim_start) else {
        return rest.starts_with('{') || is_tool_name && rest.trim_start().starts_with("{\"");
    };
    let (keyword, after) = split_name(arguments);
    let has_keyword = !keyword.is_empty() && after.trim_start().starts_with('=') && !after.contains("==");
    has_keyword || arguments.starts_with("{\"") || is_tool_name && arguments.starts_with(['"', '\'', ')', '{'])
}

/// Splits off the name of a function, with any namespace and number: `functions.search:0`.
fn split_name(text: &str) -> (&str, &str) {
    text.split_at(text.find(|c: char| !(c.is_ascii_alphanumeric() || "_.:-".contains(c))).unwrap_or(text.len()))
}
