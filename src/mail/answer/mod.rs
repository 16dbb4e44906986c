//! From a model's output to what may be mailed. `docs/answers.md` states the rules.
//!
//! What is certainly reasoning or an end token is removed. What only looks wrong is left in, and a person decides.
//! Every step takes time in proportion to the length of the text.

mod call;
mod echo;
mod leftover;
mod literal;
mod notice;
mod reasoning;
mod signal;
#[cfg(test)]
mod tests;
mod token;
mod words;

use self::{literal::Marked, signal::Signal};

/// The token for "no reply". It is our own, because OpenClaw turns `NO_REPLY` into an error.
pub const SILENT: &str = "RESTANTE_SILENT";
/// The token for "a person should take over".
pub const HAND_OVER: &str = "RESTANTE_HANDOFF";

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Answer {
    /// The text may be mailed.
    Finished(String),
    /// A person must see the text first.
    Doubtful { text: String, doubt: Doubt },
    /// The agent chose not to reply.
    Silence,
    /// The agent asks for a person. The draft is what it wrote before the token, and is not fit to mail unseen.
    HandOver { draft: Option<String> },
    /// There is no answer at all.
    Missing(Missing),
}

/// Why a person must see an answer. The reasons quote nothing from it, so they may be logged.
#[derive(Clone, Copy, Debug, PartialEq, Eq, thiserror::Error)]
pub enum Doubt {
    #[error("the answer contains what looks like a model's control token")]
    ControlToken,
    #[error("the answer contains what looks like the model's reasoning")]
    Reasoning,
    #[error("the answer contains what looks like a tool call")]
    ToolCall,
    #[error("the answer contains the marker that encloses mail in the prompt, or its code")]
    Marker,
    #[error("the answer repeats the incoming mail")]
    EchoedMail,
    #[error("the answer repeats the prompt's notes or instructions")]
    EchoedPrompt,
    #[error("every line of the answer is marked as a quotation")]
    AllQuoted,
    #[error("the answer repeats itself over and over")]
    Repetition,
    #[error("the answer looks like an error or rate-limit notice")]
    ErrorNotice,
    #[error("the agent may have meant to send no reply")]
    UnclearSilence,
}

/// Why an output holds no answer.
#[derive(Clone, Copy, Debug, PartialEq, Eq, thiserror::Error)]
pub enum Missing {
    #[error("the response holds no answer")]
    Empty,
    #[error("the response holds no answer, only reasoning")]
    OnlyReasoning,
    /// The output opens with this known placeholder for a failure.
    #[error("the agent answered with an error: {0}")]
    Failure(&'static str),
}

/// Decides what becomes of a model's output.
///
/// `prompted` holds the new mails as the model was given them, to notice an echo. Where a mail is passed with its
/// markers and the notes before them, an echo of the code or of a note is noticed too.
pub fn judge(output: &str, prompted: &[&str]) -> Answer {
    let output = output.replace('\0', "");
    let text = match reasoning::remove(words::trim(&output)) {
        Ok(text) => text,
        Err(missing) => return Answer::Missing(missing),
    };
    if let Some(placeholder) = notice::placeholder(&text) {
        return Answer::Missing(Missing::Failure(placeholder));
    }
    // Our instructions name both tokens, so an echo of them is not a decision.
    if echo::repeats_prompt(&text, prompted) {
        return Answer::Doubtful { text, doubt: Doubt::EchoedPrompt };
    }
    let text = match signal::read(&text) {
        Signal::Silence => return Answer::Silence,
        Signal::HandOver { before } => return Answer::HandOver { draft: reasoning::remove(before).ok() },
        Signal::Text(text) => text.to_owned(),
    };
    match find_doubt(&text, prompted) {
        Some(doubt) => Answer::Doubtful { text, doubt },
        None => Answer::Finished(text),
    }
}

fn find_doubt(text: &str, prompted: &[&str]) -> Option<Doubt> {
    let marked = Marked::new(text);
    echo::find(&marked, prompted)
        .or_else(|| call::is_in(&marked).then_some(Doubt::ToolCall))
        .or_else(|| leftover::find_doubt(&marked))
        .or_else(|| reasoning::is_untagged(&marked).then_some(Doubt::Reasoning))
        .or_else(|| notice::is_in(&marked).then_some(Doubt::ErrorNotice))
        .or_else(|| signal::find_doubt(&marked))
}
