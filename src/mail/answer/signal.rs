//! Reads the tokens by which an agent stays silent or asks for a person.

use super::{
    Doubt, HAND_OVER, SILENT,
    literal::Marked,
    words::{Words, ends_sentence, trim},
};

/// OpenClaw's tokens. Its agents also add them to the end of a real answer.
const APPENDED: [&str; 4] = ["NO_REPLY", "HEARTBEAT_OK", "ANNOUNCE_SKIP", "REPLY_SKIP"];
/// The words that other agents' tokens for silence are made of.
const SILENCE_WORDS: &str = "no not do reply response answer action message output needed required necessary requested \
                             is noreply silent silence silently stay stays staying remain remains skip ignore noop";
const NEGATIONS: &str = "no reply|no response|no answer|not reply|noreply|silent|silence";
const MAX_GARBLED_BYTES: usize = 60;
const OPENING_MARKS: [char; 9] = ['*', '_', '`', '"', '\'', '[', '(', '<', '{'];

pub enum Signal<'a> {
    Silence,
    HandOver {
        before: &'a str,
    },
    /// An answer, without any token that was added to its end.
    Text(&'a str),
}

pub fn read(mut text: &str) -> Signal<'_> {
    if let Some(at) = find_ours(text, HAND_OVER) {
        let before = &text[..at];
        // A token in JSON or in a code block of its own has no draft before it.
        let before = if text.starts_with('{') { "" } else { without_open_fence(before) };
        return Signal::HandOver { before: trim(without_opening_marks(before)) };
    }
    if is_silence(text) {
        return Signal::Silence;
    }
    while let Some(before) = before_appended_token(text) {
        text = before;
    }
    if text.is_empty() || is_silence(text) { Signal::Silence } else { Signal::Text(text) }
}

/// Finds a token for silence inside an answer, or an answer that is only a token or a stage direction.
pub fn find_doubt(marked: &Marked) -> Option<Doubt> {
    let text = marked.text;
    let has_token = APPENDED.iter().chain(&["[SILENT]", "[silent]", "[NO REPLY]", "NO_RESPONSE"]).any(|token| {
        text.match_indices(token).any(|(at, _)| marked.is_prose(at) && !continues_name(&text[at + token.len()..]))
    });
    let is_one_short_line = text.len() < 120 && !text.contains('\n');
    let says_so = is_one_short_line && {
        let words = Words::new(text);
        let is_direction = text.starts_with(['(', '[', '*']) && text.ends_with([')', ']', '*']);
        words.has(NEGATIONS) && (is_direction || words.are_all_of(SILENCE_WORDS) && words.iter().count() > 2)
    };
    if has_token || says_so || find_ours(text, SILENT).is_some() {
        return Some(Doubt::UnclearSilence);
    }
    let bare = text.trim_matches(is_wrapping);
    let is_capitals = bare.starts_with(char::is_alphabetic) && bare.chars().all(|c| c.is_ascii_uppercase() || c == '_');
    let is_token = is_capitals && (bare.contains('_') && !marked.is_code(0) || text.starts_with('['));
    let has_broken_token = text.starts_with("RESTANTE_") && !text.contains(' ');
    let has_our_name_as_heading = text.lines().next().is_some_and(|line| line.eq_ignore_ascii_case("restante:"));
    (is_token || has_broken_token || has_our_name_as_heading || is_garbled_token(bare)).then_some(Doubt::ControlToken)
}

/// Whether the whole text has the shape of one of our tokens, as "Restante Silencio" has. Small models translate and
/// misspell them. A sentence about restante goes on in lower case, or has more words, digits or punctuation.
fn is_garbled_token(bare: &str) -> bool {
    const PREFIX: &str = "restante";
    let is_separator = |c: char| " _-:\\".contains(c);
    if bare.len() > MAX_GARBLED_BYTES || !bare.chars().all(|c| c.is_alphabetic() || is_separator(c)) {
        return false;
    }
    let (prefix, rest) = match bare.split_at_checked(PREFIX.len()) {
        Some((start, rest)) if start.eq_ignore_ascii_case(PREFIX) => (start, rest),
        _ => bare.split_at(bare.find(is_separator).unwrap_or(bare.len())),
    };
    let name: Vec<_> = rest.split(is_separator).filter(|word| !word.is_empty()).collect();
    let (lower_prefix, lower_name) = (prefix.to_lowercase(), name.concat().to_lowercase());
    let resembles_prefix = lower_prefix.starts_with("res") && lower_prefix.contains("ant");
    let resembles_name = match name.len() {
        1 => ["silen", "handof", "handov"].iter().any(|stem| lower_name.starts_with(stem)),
        _ => ["handoff", "handover"].contains(&lower_name.as_str()),
    };
    let is_written_as_token = match name.len() {
        0 => prefix == "RESTANTE",
        1 | 2 => rest.contains('_') || name.iter().all(|word| word.starts_with(char::is_uppercase)),
        _ => false,
    };
    (resembles_prefix && resembles_name) || (lower_prefix == PREFIX && is_written_as_token)
}

/// Where one of our own tokens starts, however the model has spelt it.
fn find_ours(text: &str, token: &str) -> Option<usize> {
    let (prefix, name) = token.split_once('_')?;
    let upper = text.to_ascii_uppercase();
    upper.match_indices(prefix).map(|(at, _)| at).find(|at| {
        let after = &upper[at + prefix.len()..];
        let mut rest = after.chars().filter(|c| !"\\_- ".contains(*c));
        // "Poste restante silently…" is not the token.
        name.chars().all(|c| rest.next() == Some(c)) && !after.starts_with(" SILENTLY")
    })
}

fn without_open_fence(text: &str) -> &str {
    let is_open = text.matches("```").count() % 2 == 1;
    text.rsplit_once("```").filter(|(_, rest)| is_open && !rest.trim().contains(' ')).map_or(text, |(before, _)| before)
}

/// Drops the marks that open a token, and keeps those that close the words before it.
fn without_opening_marks(text: &str) -> &str {
    text.trim_end_matches(OPENING_MARKS)
}

fn before_appended_token(text: &str) -> Option<&str> {
    let unwrapped = text.trim_end_matches(is_wrapping);
    let before = without_opening_marks(APPENDED.iter().find_map(|token| unwrapped.strip_suffix(token))?);
    let follows_token = APPENDED.iter().any(|token| before.trim_end().ends_with(token));
    // In "set it to NO_REPLY", the token is part of the answer. So it is in a code block.
    ((ends_sentence(before) || follows_token) && !text.ends_with("```")).then(|| trim(before))
}

/// Models put a token in Markdown, a code block or JSON, or end it with a full stop.
fn is_wrapping(c: char) -> bool {
    c.is_whitespace() || "*_`\"'[](){}<>|/.!【】".contains(c)
}

fn continues_name(rest: &str) -> bool {
    rest.trim_start_matches('_').starts_with(char::is_alphanumeric)
}

/// Whether the text is a token for silence, or opens with one.
fn is_silence(text: &str) -> bool {
    let unfenced = text.strip_prefix("```").and_then(|block| block.split_once('\n')).map_or(text, |(_, code)| code);
    let value =
        unfenced.strip_prefix('{').and_then(|object| object.split_once(':')).map_or(unfenced, |(_, value)| value);
    let bare = value.trim_matches(is_wrapping).replace('\\', "");
    let opens_with = |token: &&str| {
        // "NO_REPLY is a setting" speaks of the token.
        bare.strip_prefix(token).is_some_and(|rest| {
            !continues_name(rest) && !rest.trim_start_matches(['`', '"', '*', ' ']).starts_with(char::is_lowercase)
        })
    };
    let opens_with_token = find_ours(&bare, SILENT) == Some(0)
        || APPENDED.iter().any(opens_with)
        || value.trim_start_matches(['*', ' ']).starts_with("[SILENT]");
    opens_with_token || APPENDED.iter().any(|token| bare.eq_ignore_ascii_case(token)) || is_other_token(value, &bare)
}

/// Whether the text is another agent's token: words for silence, set apart by brackets, capitals or underscores.
fn is_other_token(text: &str, bare: &str) -> bool {
    let is_bracketed = text.trim_start_matches(['*', '`', ' ']).starts_with(['[', '(', '<', '【']);
    let is_set_apart = is_bracketed || bare.contains('_') || !bare.contains(char::is_lowercase);
    is_set_apart && bare.len() < 40 && {
        let words = Words::new(bare);
        words.are_all_of(SILENCE_WORDS) && (words.has(NEGATIONS) || is_bracketed && words.has("skip|ignore|noop"))
    }
}
