//! Recognises the owner's reply that asks for the agent's work to stop.

/// A first line with one of these, and with no other words than these and `FILLERS`, says nothing but stop.
const STOP_WORDS: [&str; 3] = ["stop", "cancel", "abort"];
const FILLERS: [&str; 5] = ["it", "that", "this", "now", "please"];

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Stop {
    /// Such as "Stop! Cancel that."
    Only,
    /// Such as "Stop! Use the other branch." The agent gets this mail next.
    AndMore,
}

impl Stop {
    /// A quick test of a message's preview, which saves parsing most mail.
    pub fn may_be_in(preview: &str) -> bool {
        let preview = preview.to_ascii_lowercase();
        STOP_WORDS.iter().any(|word| preview.contains(word))
    }

    /// "Stop the server" is a task, so after `stop` the line must end or have a punctuation mark.
    pub fn asked_in(text: &str) -> Option<Stop> {
        let line = text.lines().map(str::trim).find(|line| !line.is_empty())?.to_lowercase();
        let words =
            || line.split(|c: char| !c.is_alphanumeric()).filter(|word| !word.is_empty() && !FILLERS.contains(word));
        if words().next().is_some()
            && words().all(|word| STOP_WORDS.contains(&word))
            && !line.starts_with('>')
            && !line.contains('?')
        {
            return Some(Stop::Only);
        }
        let rest = line.strip_prefix("stop")?;
        if rest.starts_with(" - ") || rest.trim_start().starts_with(['–', '—']) {
            return Some(Stop::AndMore);
        }
        let after_marks = rest.trim_start().strip_prefix(['.', '!', ',', ';', ':', '…'])?;
        after_marks.starts_with(|c: char| !c.is_alphanumeric()).then_some(Stop::AndMore)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_a_line_that_stops_the_agent_counts() {
        for text in [
            "stop",
            "\nSTOP.\n\nSent from my phone",
            "Stop! cancel that",
            "Stop it now, please",
            "Please stop",
            "Cancel",
        ] {
            assert_eq!(Stop::asked_in(text), Some(Stop::Only), "{text}");
        }
        assert_eq!(Stop::asked_in("Stop!! Use the other branch."), Some(Stop::AndMore));
        for text in ["Stop - use the other branch", "Stop—use the other branch"] {
            assert_eq!(Stop::asked_in(text), Some(Stop::AndMore), "{text}");
        }
        for text in [
            "Stop the server afterwards",
            "Stopwatch",
            "Stop-loss orders fail",
            "stop.sh is broken",
            "Don't stop",
            "Hi\nstop",
            "> stop",
            "Please",
            "Cancel order 5521",
            "Stop?",
            "",
        ] {
            assert_eq!(Stop::asked_in(text), None, "{text}");
        }
    }
}
