//! How much text an agent can be given, and how that is measured.

use super::{
    attempt::Unavailable,
    profile::{ContextSize, Profile},
};
use crate::config::Route;

/// For a model of unknown context. This is about 2,500 tokens, which leaves room for an answer in 4,096.
const FALLBACK_BYTES: usize = 8000;
/// For a full agent, which compresses its own context when that fills up.
const AGENT_BYTES: usize = 200_000;
/// More than this would take a local model minutes to read, however large its context.
const MAX_PROMPT_TOKENS: usize = 100_000;
/// Our own instructions take up to this much, before the route's.
const OWN_INSTRUCTIONS: usize = 600;
/// The least room for mail, in bytes or in quarter tokens, with which a route can work.
const MIN_MAIL_ROOM: usize = 1000;

#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Budget {
    unit: Unit,
    /// The size of what is put before each line of the text that is measured.
    line_prefix: usize,
    /// For the instructions, the history and the new mail together, as `size_of` measures them.
    pub room: usize,
    pub max_output_tokens: Option<u32>,
}

#[derive(Clone, Copy, Debug, PartialEq)]
enum Unit {
    Bytes,
    /// An estimate, which is close to bytes for English prose and higher for numbers and other scripts.
    QuarterTokens,
}

impl Budget {
    /// Fails if the route's instructions leave no room for mail.
    pub fn of(route: &Route, profile: &Profile) -> Result<Budget, Unavailable> {
        let mut budget = match (route.context_bytes, profile.context) {
            (bytes, ContextSize::Managed) => {
                Budget { max_output_tokens: None, ..Budget::in_bytes(bytes.unwrap_or(AGENT_BYTES)) }
            }
            (None, ContextSize::Tokens(context)) => {
                let answer = route.max_output_tokens.map_or(context / 5, |limit| limit.get().min(context / 2));
                let room = 4 * MAX_PROMPT_TOKENS.min((context - answer) as usize);
                // The answer may also use what a short prompt leaves: its limit is at least two fifths of the context,
                // up to 1,600 tokens.
                Budget {
                    unit: Unit::QuarterTokens,
                    line_prefix: 0,
                    room,
                    max_output_tokens: Some(answer.max(context.min(4000) * 2 / 5)),
                }
            }
            (bytes, _) => Budget::in_bytes(bytes.unwrap_or(FALLBACK_BYTES)),
        };
        budget.max_output_tokens = route.max_output_tokens.map(u32::from).or(budget.max_output_tokens);
        if budget.has_room_for_mail(route) {
            return Ok(budget);
        }
        let limit = match budget.unit {
            Unit::Bytes => format!("`context_bytes` ({}); raise it if the model can take more", budget.room),
            Unit::QuarterTokens => {
                format!("the model's context ({} tokens for the prompt); start it with a larger one", budget.room / 4)
            }
        };
        let bytes = route.instructions.as_ref().map_or(0, String::len);
        let cause = format!("the instructions ({bytes} bytes) leave no room for mail in {limit}, or shorten them");
        Err(Unavailable::misconfigured(cause))
    }

    /// A budget in bytes, with a limit on output tokens. Plain model servers report a cut-off answer as complete, so
    /// only our own limit reveals one. With `FALLBACK_BYTES`, prompt and answer together fit 4,096 tokens.
    pub fn in_bytes(room: usize) -> Budget {
        Budget { unit: Unit::Bytes, line_prefix: 0, room, max_output_tokens: u32::try_from(room / 5).ok() }
    }

    pub fn with_room(self, room: usize) -> Budget {
        Budget { room, ..self }
    }

    /// Measures text as if `prefix` followed each line break.
    pub fn with_line_prefix(self, prefix: &str) -> Budget {
        Budget { line_prefix: self.size_of(prefix), ..self }
    }

    /// Whether the route's instructions may leave no room for mail. Only the agent's profile can tell for sure.
    pub fn is_tight_for(route: &Route) -> bool {
        !Budget::in_bytes(route.context_bytes.unwrap_or(FALLBACK_BYTES)).has_room_for_mail(route)
    }

    pub fn has_room_for_mail(&self, route: &Route) -> bool {
        self.room >= OWN_INSTRUCTIONS + self.size_of(route.instructions.as_deref().unwrap_or_default()) + MIN_MAIL_ROOM
    }

    pub fn size_of(&self, text: &str) -> usize {
        text.chars().map(|c| self.size_of_char(c)).sum()
    }

    /// The longest start of `text` that fits `room`.
    pub fn head<'a>(&self, text: &'a str, room: usize) -> &'a str {
        &text[..self.fitting_bytes(text.chars(), room)]
    }

    /// The longest end of `text` that fits `room`.
    pub fn tail<'a>(&self, text: &'a str, room: usize) -> &'a str {
        &text[text.len() - self.fitting_bytes(text.chars().rev(), room)..]
    }

    fn fitting_bytes(&self, chars: impl Iterator<Item = char>, mut room: usize) -> usize {
        let mut bytes = 0;
        for c in chars {
            let Some(left) = room.checked_sub(self.size_of_char(c)) else { break };
            (room, bytes) = (left, bytes + c.len_utf8());
        }
        bytes
    }

    fn size_of_char(&self, c: char) -> usize {
        let size = match (self.unit, c) {
            (Unit::Bytes, _) => c.len_utf8(),
            (_, ' ') => 0,
            (_, 'a'..='z') => 1,
            (_, 'A'..='Z') => 2,
            (_, '\0'..='\x7f') => 4,
            _ => 2 * c.len_utf8() - 2,
        };
        if c == '\n' { size + self.line_prefix } else { size }
    }
}
