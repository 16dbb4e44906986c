//! Finds the control tokens that remain in an answer once its reasoning and end tokens are removed.

use super::{
    Doubt, call,
    literal::Marked,
    token::{Role, Token, scan},
    words::{ends_sentence, is_one_of, label, starts_line},
};

/// Citation marks that only a chat page can show, Qwen's switch, and a tag that a server escaped.
const RESIDUE: [&str; 6] = ["\u{e200}", "†source】", "†L", "[oaicite:", "/no_think", "&lt;/think&gt;"];

/// The doubt that a token left in the text raises. An answer that is nothing but code is searched too.
pub fn find_doubt(marked: &Marked) -> Option<Doubt> {
    let in_sole_code = || {
        let code = Marked::new(marked.sole_code()?);
        let first = scan(&code).into_iter().next().filter(|token| token.range.start == 0)?;
        doubt_of(first.role)
    };
    let tokens = scan(marked);
    let is_stray = |token: &Token| is_stray_tag(marked.text, token);
    tokens.iter().find_map(|token| doubt_of(token.role)).or_else(in_sole_code).or_else(|| {
        let ends = tokens.first().into_iter().chain(tokens.last());
        (ends.into_iter().any(is_stray) || has_chat_labels(marked) || has_residue(marked))
            .then_some(Doubt::ControlToken)
    })
}

fn doubt_of(role: Role) -> Option<Doubt> {
    match role {
        Role::ReasoningStart | Role::ReasoningEnd | Role::FinalStart => Some(Doubt::Reasoning),
        Role::Tool => Some(Doubt::ToolCall),
        Role::AnswerStart | Role::End | Role::Other => Some(Doubt::ControlToken),
        Role::Wrapper { .. } | Role::Unknown { .. } => None,
    }
}

/// Whether an unknown tag opens or ends the answer, as the tokens of a family that we do not know would.
fn is_stray_tag(text: &str, token: &Token) -> bool {
    let (before, after) = (&text[..token.range.start], &text[token.range.end..]);
    let name = text[token.range.clone()].trim_matches(['<', '/', '>']).split(' ').next().unwrap_or_default();
    let is_compound = name.contains(['_', ':', '▁']);
    let is_closed = || after.contains(&format!("</{name}>"));
    if before.is_empty() {
        return is_compound || after.is_empty() || is_closed();
    }
    // XML that is meant for the reader is introduced with a colon.
    let is_unintroduced = starts_line(text, token.range.start) && !before.trim_end().ends_with([':', '>']);
    match token.role {
        Role::Wrapper { closes: true } => after.is_empty(),
        Role::Unknown { closes: true } => after.is_empty() && (is_compound || call::is_announced(before)),
        _ if after.is_empty() => is_compound && ends_sentence(before) || before.ends_with(['.', '!', '?']),
        _ => is_unintroduced && is_closed(),
    }
}

/// Whether the text has the speakers' labels of a chat, or an agent's directive to attach a file.
fn has_chat_labels(marked: &Marked) -> bool {
    let (mut has_user, mut has_assistant) = (false, false);
    for (start, line) in marked.prose_lines() {
        let name = label(line).map_or(line, |(name, _)| name);
        has_user |= is_one_of(name, "user human instruction");
        has_assistant |= is_one_of(name, "assistant");
        let is_header = ["### Instruction:", "### Response:", "### Human:", "### User:"].contains(&line);
        let is_directive = line.strip_prefix("MEDIA:").is_some_and(|path| path.contains('/'));
        if is_directive || is_header || has_assistant && (has_user || start == 0) {
            return true;
        }
    }
    false
}

fn has_residue(marked: &Marked) -> bool {
    RESIDUE.iter().any(|residue| marked.has_in_prose(residue))
}
