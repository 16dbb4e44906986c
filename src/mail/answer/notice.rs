//! Recognises an error or rate-limit notice that an agent returned in place of an answer.
//!
//! A notice reports a failure and stops. An answer about an error greets the reader or explains something.

use super::{
    literal::Marked,
    words::{Words, first_bytes, is_one_of, label},
};

/// What OpenClaw and Hermes say, with status 200, when they have failed.
const PLACEHOLDERS: [&str; 7] = [
    "No response from OpenClaw.",
    "API call failed after",
    "Invalid API response after",
    "Context length exceeded",
    "Request payload too large",
    "(No response generated)",
    "(empty)",
];
const MAX_NOTICE_BYTES: usize = 500;
const WARNING_SIGNS: [char; 9] = ['⚠', '❌', '⛔', '🚫', '🛑', '❗', '⏳', '⏱', '✗'];
const GREETINGS: &str = "hi|hello|dear|hey|thanks|thank you|good morning|good afternoon|yes|that|it";
const EXPLANATIONS: &str = "means|mean|happens|usually|typically|indicates|comes from|points to|appears when|\
                            occurs when|is caused|is thrown|is raised|is returned|is what|tells you|the fix|to fix|\
                            fixed|yesterday|if you see|you get|you got|you saw|you are seeing|you re seeing";
/// Words that open a sentence, where a notice opens like a headline.
const SENTENCE_OPENINGS: &str = "the|a|an|i|we|you|your|my|this|these|those|there|if|when|once|after|for|about|on|in|\
                                 with|re|regarding|each|every|any|all|both|same|another|one|to|use|set|try|please|no";
const MACHINERY: &str = "api|llm|model|models|provider|providers|upstream|request|requests|rate|quota|context|token|\
                         tokens|server|servers|service|gateway|connection|session|agent|credit|credits|key|\
                         authentication|auth|oauth|response|usage|prompt|http|network|resource|inference|generation|\
                         stream|tool|iterations|iteration|turn|turns|retries|execution|backend|endpoint|fetch|limit|\
                         operation|processing|config";
const FAILURES: &str = "error|failed|failure|reached|exceeded|exceeds|exhausted|unavailable|overloaded|timed out|\
                        timeout|refused|reset|invalid|incorrect|expired|too many|too long|too large|too low|\
                        insufficient|overflow|limited|hit|unauthorized|forbidden|not found|aborted|interrupted|\
                        truncated|busy|at capacity|out of|bad gateway|bad request|unreachable|missing|denied|\
                        terminated|stopped|could not|couldn t|unable to|high demand|not loaded|throttled|\
                        disconnected|technical difficulties|trouble|went wrong|cannot|can t";
/// Words after which a headline only adds detail, as in "Request failed after 3 tries".
const DETAILS: [&str; 9] = [" after ", " before ", " while ", " with ", " due to ", " by ", " or ", " - ", " because "];
const MAX_HEADLINE_WORDS: usize = 7;
/// What only the machinery behind a model is called.
const MODEL_MACHINERY: &str = "llm|ai service|ai provider|model provider|language model|model returned|api error|\
                               context window|context length|token limit|max tokens|tool calling|iterations";
const RETRY_ADVICE: &str = "try again|please retry|retry after|retry in|retrying|try later|please wait|resets";
const FOREIGN_RETRY_ADVICE: &str = "später erneut|später noch einmal|réessayer plus tard|de nuevo más tarde|\
                                    riprova più tardi|novamente mais tarde|later opnieuw|попробуйте позже";
/// Notices that are written as whole sentences.
const STOCK_OPENINGS: &str = "an error occurred|an error has occurred|an unexpected error|an internal error|\
                              an unknown error|i encountered an error|i ran into an error|\
                              i encountered an unexpected error|i encountered repeated errors|\
                              you exceeded your current quota|you ve hit your limit|you are being rate limited|\
                              you re being rate limited|your credit balance is too low|the server had an error|\
                              no models loaded|no api key|not logged in|no response generated|all models failed|\
                              this model s maximum context|i reached the maximum|i ve reached the maximum|\
                              no response from the model|insufficient balance|segmentation fault";
/// Openings that make a notice if the sentence ends there, or goes on about the machinery.
const VAGUE_OPENINGS: &str = "something went wrong|there was an error|you ve hit your|you have hit your|\
                              you ve reached your|you have reached your|unauthorized|overloaded";
const APOLOGIES: [&str; 6] = ["sorry", "i'm sorry", "i’m sorry", "i apologize", "oops", "but"];
const UNSPACED_NOTICES: [&str; 8] = [
    "请求过于频繁",
    "服务器繁忙",
    "请求失败",
    "请求超时",
    "发生错误",
    "余额不足",
    "エラーが発生しました",
    "レート制限に達しました",
];
const ERROR_LABELS: &str = "error err fatal panic fehler erreur errore erro fout ошибка 错误 エラー";

/// The known placeholder that `text` opens with.
pub fn placeholder(text: &str) -> Option<&'static str> {
    let placeholder = PLACEHOLDERS.into_iter().find(|placeholder| text.starts_with(placeholder))?;
    // "Context length exceeded means that…" is an answer.
    let is_explained =
        Words::new(first_bytes(&text[placeholder.len()..], 40)).opens_with("means|is|happens|errors|usually");
    (!is_explained).then_some(placeholder)
}

pub fn is_in(marked: &Marked) -> bool {
    let text = marked.sole_code().unwrap_or(marked.text);
    let last_line = marked.prose_lines().last().filter(|(start, _)| *start > 0);
    is_dump(text) || is_notice(text) || last_line.is_some_and(|(start, line)| is_appended(&marked.text[..start], line))
}

/// Whether the text is an error as a program prints it: a traceback, a JSON body or a proxy's page.
fn is_dump(text: &str) -> bool {
    let opening = Words::new(first_bytes(text, 200));
    let is_json = text.starts_with('{') || text.starts_with("[{");
    text.starts_with("Traceback (most recent call last)")
        || is_json && (opening.opens_with("error|errors|detail|type error|object error|status error"))
        || text.starts_with('<') && opening.opens_with("html|doctype") && opening.has(FAILURES)
        || ["null", "undefined", "[object Object]", "{}", "[]"].contains(&text)
}

fn is_notice(text: &str) -> bool {
    let all = Words::new(first_bytes(text, 2 * MAX_NOTICE_BYTES));
    if all.opens_with(GREETINGS) || all.has(EXPLANATIONS) && !text.starts_with(WARNING_SIGNS) {
        return false;
    }
    if has_error_label(first_bytes(text, 100)) {
        return true;
    }
    if text.len() > MAX_NOTICE_BYTES {
        return false;
    }
    let sentence = first_sentence(text);
    let words = Words::new(&without_apology(sentence));
    let reports_failure = words.has(MACHINERY) && words.has(FAILURES) && !sentence.contains('?');
    let advises_retry = all.has(RETRY_ADVICE);
    let is_bare = text.len() < 120 && !text.contains('\n');
    words.opens_with(STOCK_OPENINGS)
        || words.opens_with(VAGUE_OPENINGS) && (words.has(MACHINERY) || all.iter().count() <= 4)
        || reports_failure && (is_headline(sentence) || advises_retry || words.has(MODEL_MACHINERY))
        || text.starts_with(WARNING_SIGNS) && (all.has(MACHINERY) || all.has(FAILURES) || advises_retry)
        || text.starts_with('[') && text.ends_with(']') && words.has(MODEL_MACHINERY)
        || words.iter().next().is_some_and(is_error_status) && words.has(FAILURES)
        || is_bare && (advises_retry && words.has(FAILURES) || all.has(FOREIGN_RETRY_ADVICE))
        || is_bare && UNSPACED_NOTICES.iter().any(|notice| sentence.contains(notice))
}

/// Whether the sentence opens with a few words that begin or end with the failure, as "Rate limit exceeded" does.
fn is_headline(sentence: &str) -> bool {
    let clause = sentence.split([':', ',', ';', '(', '|', '·', '∙', '—']).next().unwrap_or_default();
    let end = DETAILS.iter().filter_map(|detail| clause.find(detail)).min().unwrap_or(clause.len());
    let words = Words::new(&clause[..end]);
    words.iter().count() <= MAX_HEADLINE_WORDS
        && !words.opens_with(SENTENCE_OPENINGS)
        && !words.has("are|was|were|will|can|should")
        && (words.ends_with(FAILURES) || words.opens_with(FAILURES))
}

/// Whether `line` is a notice that an agent added after the part of an answer that it had written.
fn is_appended(before: &str, line: &str) -> bool {
    let words = Words::new(first_bytes(line, MAX_NOTICE_BYTES));
    let is_set_apart = line.starts_with(WARNING_SIGNS) || line.starts_with('[') && line.ends_with(']');
    let is_from_model =
        has_error_label(first_bytes(line, 100)) && (words.has(MODEL_MACHINERY) || words.has("rate limit"));
    !before.trim_end().ends_with(':') && (is_set_apart || is_from_model) && is_notice(line)
}

/// Whether the text opens like `Error:`, `API Error (529):`, `[ERROR]` or `openai.RateLimitError:`.
fn has_error_label(text: &str) -> bool {
    let line = text.lines().next().unwrap_or_default();
    let bracketed = line.strip_prefix('[').and_then(|rest| rest.split_once([']', ':']));
    let Some((name, _)) = bracketed.or_else(|| label(line)) else { return false };
    let words = Words::new(name);
    let names_error = |word: &str| {
        is_one_of(word, ERROR_LABELS) || word.ends_with("error") || word.ends_with("exception") && word != "exception"
    };
    words.iter().count() <= 5
        && !words.opens_with(SENTENCE_OPENINGS)
        && !words.has("handling|message|messages|rate|codes|terror")
        && words.iter().any(names_error)
}

fn is_error_status(word: &str) -> bool {
    word.parse::<u16>().is_ok_and(|status| (400..600).contains(&status))
}

fn first_sentence(text: &str) -> &str {
    let line = text.lines().next().unwrap_or_default();
    line.match_indices(". ").map(|(at, _)| &line[..at]).find(|sentence| sentence.len() > 10).unwrap_or(line)
}

fn without_apology(sentence: &str) -> String {
    let lower = sentence.to_lowercase();
    let mut rest = lower.as_str();
    while let Some(after) = APOLOGIES.iter().find_map(|apology| rest.strip_prefix(apology)) {
        rest = after.trim_start_matches([',', '!', '.', ' ']);
    }
    rest.to_owned()
}
