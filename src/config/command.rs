//! The program that a route runs, and where it may run.

use std::{
    fmt,
    path::{Path, PathBuf},
    str::FromStr,
};

use anyhow::{Context, ensure};
use serde::{Deserialize, Deserializer, de::Error};

use crate::files;

/// A program and its arguments. No shell ever reads them.
#[derive(Clone, Debug, PartialEq)]
pub struct CommandLine {
    /// A name to look up in `PATH`, or a path.
    pub program: PathBuf,
    pub arguments: Vec<String>,
}

impl CommandLine {
    fn of(words: Vec<String>) -> anyhow::Result<CommandLine> {
        let (program, arguments) =
            words.split_first().filter(|(program, _)| !program.is_empty()).context("the command is empty")?;
        Ok(CommandLine { program: program.into(), arguments: arguments.to_vec() })
    }

    /// Makes a program that is given as a path start at `base`.
    pub fn resolve(&mut self, base: &Path) {
        self.program = resolve_program(&self.program, base);
    }

    pub fn name(&self) -> &str {
        self.program.file_name().and_then(|name| name.to_str()).unwrap_or_default()
    }

    pub fn words(&self) -> Vec<String> {
        std::iter::once(self.program.display().to_string()).chain(self.arguments.iter().cloned()).collect()
    }
}

/// A path starts at `base`. A bare name stays as it is, and is looked up in `PATH`.
pub(super) fn resolve_program(program: &Path, base: &Path) -> PathBuf {
    if program.components().count() > 1 { files::resolve(program, base) } else { program.to_owned() }
}

/// Splits at spaces, with a shell's quoting.
impl FromStr for CommandLine {
    type Err = anyhow::Error;
    fn from_str(line: &str) -> anyhow::Result<CommandLine> {
        CommandLine::of(shlex::split(line).context("a quote in the command is not closed")?)
    }
}

impl<'de> Deserialize<'de> for CommandLine {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<CommandLine, D::Error> {
        #[derive(Deserialize)]
        #[serde(untagged, expecting = "expected a list of words, or one line of them")]
        enum Written {
            Line(String),
            Words(Vec<String>),
        }
        let command = match Written::deserialize(deserializer)? {
            Written::Line(line) => line.parse(),
            Written::Words(words) => CommandLine::of(words),
        };
        command.map_err(D::Error::custom)
    }
}

/// Only the program is shown, since an argument may be a secret.
impl fmt::Display for CommandLine {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        self.program.display().fmt(f)
    }
}

/// Fails if `directory` contains restante's own files. A coding agent may read and write all of its directory, so it
/// could then approve its own mail.
pub fn check_apart(directory: &Path, own_files: &[PathBuf]) -> anyhow::Result<()> {
    let directory = real_path(directory);
    for ours in own_files {
        ensure!(
            !real_path(ours).starts_with(&directory),
            "a coding agent's directory may not contain restante's own files, and {} contains {}; \
             set `directory` (or --directory) to the project's folder",
            directory.display(),
            ours.display()
        );
    }
    Ok(())
}

/// `path` without symbolic links, as far as it exists.
fn real_path(path: &Path) -> PathBuf {
    let resolved = |start: &Path| Some(start.canonicalize().ok()?.join(path.strip_prefix(start).ok()?));
    path.ancestors().find_map(resolved).unwrap_or_else(|| path.to_owned())
}
