//! Writes the man pages and the shell completions into a `share` folder, for `packaging/build`.
//!
//! It is a program of its own so that the shipped binary holds no man page generator, and so that a cross build need
//! not run that binary.

use std::{fs, path::PathBuf};

use anyhow::{Context, Result};
use clap_complete::Shell;

const COMPLETIONS: [(Shell, &str, &str); 3] = [
    (Shell::Bash, "bash-completion/completions", "restante"),
    (Shell::Fish, "fish/vendor_completions.d", "restante.fish"),
    (Shell::Zsh, "zsh/site-functions", "_restante"),
];

fn main() -> Result<()> {
    let share = PathBuf::from(std::env::args_os().nth(1).context("usage: manual FOLDER")?);
    let create = |folder| fs::create_dir_all(share.join(folder)).map(|()| share.join(folder));

    clap_mangen::generate_to(restante::cli::definition(), create("man/man1")?)?;
    for (shell, folder, name) in COMPLETIONS {
        let mut file = fs::File::create(create(folder)?.join(name))?;
        clap_complete::generate(shell, &mut restante::cli::definition(), "restante", &mut file);
    }
    Ok(())
}
