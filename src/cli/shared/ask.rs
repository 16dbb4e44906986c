//! Prompts for the person at the terminal. They go to standard error, so they never mix with a command's output.

use std::io::{self, IsTerminal};

use anyhow::{Result, ensure};

use super::exit::{Exit, Stop, usage};
use crate::secrets::Secret;

pub fn is_possible() -> bool {
    io::stdin().is_terminal()
}

pub fn line(question: &str) -> Result<String> {
    anstream::eprint!("{question} ");
    let mut answer = String::new();
    ensure!(io::stdin().read_line(&mut answer)? > 0, "no answer was given");
    Ok(answer.trim().to_owned())
}

/// Asks a yes-or-no question. The answer is yes by default, and also when there is no terminal.
pub fn confirm(question: &str) -> Result<bool> {
    Ok(!is_possible() || !line(&format!("{question} [Y/n]"))?.to_lowercase().starts_with('n'))
}

pub fn secret(from_stdin: bool, what: &str) -> Result<Secret> {
    let text = match from_stdin {
        true => io::read_to_string(io::stdin())?,
        false if is_possible() => rpassword::prompt_password(format!("{what} (hidden): "))?,
        false => return Err(usage("there is no terminal to ask for the key; pipe it to --key-stdin")),
    };
    text.trim_start_matches('\u{feff}').parse().map_err(|error| Stop(Exit::BadKey, format!("{error}")).into())
}
