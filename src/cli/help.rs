//! The top-level `--help`, which lists the commands in groups.

use std::fmt::Write;

use clap::Command;

/// Each heading stands above the command that is named with it.
const GROUPS: [(&str, &str); 6] = [
    ("dev", "Set up and run"),
    ("inbox", "Read and send"),
    ("import", "Bulk and scripts"),
    ("pending", "Decide"),
    ("status", "Watch"),
    ("backup", "Maintain"),
];

pub fn grouped(program: Command) -> Command {
    let (heading, name) = (*program.get_styles().get_header(), *program.get_styles().get_literal());
    let mut commands = String::new();
    for command in program.get_subcommands() {
        if let Some((_, title)) = GROUPS.iter().find(|(first, _)| *first == command.get_name()) {
            let _ = writeln!(commands, "\n{heading}{title}:{heading:#}");
        }
        let _ =
            writeln!(commands, "  {name}{:<13}{name:#}{}", command.get_name(), command.get_about().unwrap_or_default());
    }
    program.help_template(format!(
        "{{about}}\n\n{{usage-heading}} {{usage}}\n{commands}\n{heading}Options:{heading:#}\n{{options}}{{after-help}}"
    ))
}
