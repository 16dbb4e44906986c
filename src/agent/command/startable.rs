//! Checks that a program can be started, without starting it.

use std::{
    ffi::OsStr,
    fs::File,
    io::{BufRead, BufReader, Read},
    path::Path,
};

use anyhow::{Context, Result, ensure};
use nix::unistd::{AccessFlags, access};

use crate::config::{Route, Target};

const MAX_SHEBANG_BYTES: u64 = 256;

/// Looks for the route's program, for its interpreter and for its directory. `search_path` stands for `PATH`.
pub fn check_startable(route: &Route, search_path: Option<&OsStr>) -> Result<()> {
    let Target::Command { line, directory } = route.target() else { return Ok(()) };
    ensure!(directory.is_dir(), "the directory {} does not exist", directory.display());
    if route.format().is_coding_agent() {
        access(directory, AccessFlags::W_OK).with_context(|| format!("cannot write in {}", directory.display()))?;
    }
    let find = |program: &Path| {
        which::which_in(program, search_path, directory).ok().with_context(|| match program.components().count() {
            1 => format!(
                "{} is not on the PATH, which is {} (`restante service install` gives a service your present one)",
                program.display(),
                search_path.unwrap_or_default().display()
            ),
            _ => format!("{} is missing or not executable", program.display()),
        })
    };
    if let Some(interpreter) = interpreter_of(&find(&line.program)?) {
        find(interpreter.as_ref()).with_context(|| format!("{line} needs {interpreter}"))?;
    }
    Ok(())
}

/// What a script's first line names, past any `env`. Programs from npm need `node` in this way.
fn interpreter_of(program: &Path) -> Option<String> {
    let first_line = BufReader::new(File::open(program).ok()?.take(MAX_SHEBANG_BYTES)).lines().next()?.ok()?;
    let mut words = first_line.strip_prefix("#!")?.split_whitespace();
    words.find(|word| !word.ends_with("/env") && !word.starts_with('-') && !word.contains('=')).map(str::to_owned)
}
