//! Arguments and printing. Apart from set-up and backups, every command is an MCP client of the daemon's socket.
//!
//! There is one folder for each group of commands in `docs/cli.md`, and `shared` for what they all use.

mod archive;
mod control;
mod help;
mod mail;
mod shared;
mod start;

use std::process::ExitCode;

use anyhow::Result;
use clap::{CommandFactory, FromArgMatches, Parser, Subcommand};

#[doc(hidden)]
pub use self::archive::mbox;
use self::{
    archive::{export, import},
    control::{backup, console, decide, routes, status, why},
    mail::{call, read, send},
    shared::{client::Client, exit::Exit, print::Output, report},
    start::{bridge, connect, dev, doctor, listen, login, run, service},
};
use crate::{allocator, config::Places};

/// A local-first mailbox daemon for AI agents
#[derive(Parser)]
#[command(name = "restante", version, after_help = "Try it with no account: restante dev")]
struct Cli {
    /// Print JSON; for `run`, log in JSON
    #[arg(long, global = true, display_order = 100)]
    json: bool,
    #[command(subcommand)]
    command: Command,
}

// Only the chosen command's arguments are built, which saves every run half a millisecond.
#[derive(Subcommand)]
#[command(defer = true)]
enum Command {
    /// Try restante with a sandbox gateway; nothing is mailed
    Dev(dev::Args),
    /// Add an account, and store its key in the keychain
    Login(login::Login),
    /// Remove an account's key
    Logout(login::Logout),
    /// Run the daemon
    Run(run::Flags),
    /// Have systemd or launchd keep the daemon running
    Service(service::Args),
    /// Print or forward new mail, as `e2a listen` does
    ///
    /// It takes the same flags, variables and config file.
    Listen(listen::Args),
    /// Print the settings that connect an MCP host, such as Claude Code
    Connect(connect::Args),
    /// Serve MCP on stdio, for an agent host
    Mcp(bridge::Args),

    /// List mail
    Inbox(read::Inbox),
    /// Show a message
    Show(read::Show),
    /// Show a message's thread
    Thread(read::ShowThread),
    /// Search all mail
    Search(read::Search),
    /// Send new mail
    Send(send::SendMail),
    /// Reply to a message
    Reply(send::Reply),
    /// Wait for mail and show it
    Wait(read::Wait),
    /// Bring in a Maildir, an mbox or .eml files as history
    Import(import::Import),
    /// Write all mail to an mbox or a Maildir
    Export(export::Export),
    /// Call any tool as the owner; with no name, list the tools
    Call(call::CallTool),

    /// List the drafts, held mail and failures that need your decision
    Pending(decide::List),
    /// Let held mail through to the agent, or let a held send go out
    Approve(decide::Approve),
    /// Drop a pending draft, or dismiss pending mail
    Reject(decide::Reject),
    /// Explain what happened to a message, and what to do next
    Why {
        /// The message's id, or a unique prefix of it
        id: String,
    },
    /// Forward mail to the agent again
    Replay(routes::Replay),
    /// Stop the agent's work on a message, at once
    Cancel {
        /// The message's id, or a unique prefix of it
        id: String,
    },
    /// Stop forwarding on a route, on all, or in one thread
    Pause(routes::Target),
    /// Resume forwarding after a pause, a reply cap or a hand-over
    Resume(routes::Target),
    /// Show connections, queues, held mail and problems
    Status,
    /// Show what came in, what became of it, and what the agent cost
    Report(control::report::Args),
    /// Check config, keys, provider, database, service and routes
    ///
    /// It exits with 8 for warnings and 9 for failures.
    Doctor,
    /// Open the web console, by a link that works once
    Console(console::Args),
    /// Copy the database to a new file, while the daemon runs
    Backup {
        /// Where to write the copy; nothing may be there yet
        file: std::path::PathBuf,
    },
    /// Print a shell's completion script
    Completions {
        /// The shell that will load the script
        shell: clap_complete::Shell,
    },
}

/// The commands and their flags, from which `examples/manual.rs` makes the man pages.
#[doc(hidden)]
pub fn definition() -> clap::Command {
    Cli::command()
}

pub fn main() -> ExitCode {
    let Cli { json, command } =
        Cli::from_arg_matches(&help::grouped(Cli::command()).get_matches()).unwrap_or_else(|error| error.exit());
    if matches!(command, Command::Run(_) | Command::Listen(_)) {
        allocator::return_large_blocks();
    }
    let output = Output { json };
    let run = || {
        let runtime = tokio::runtime::Builder::new_current_thread().enable_all().build()?;
        let result = runtime.block_on(dispatch(command, Places::find()?, output));
        // A pending read of stdin cannot be interrupted, so do not wait for blocking tasks.
        runtime.shutdown_background();
        result
    };
    run().unwrap_or_else(|error| report::failure(error, output)).into()
}

async fn dispatch(command: Command, places: Places, output: Output) -> Result<Exit> {
    let owner = || Client::owner(&places);
    match command {
        Command::Dev(args) => dev::run(args, places, output).await,
        Command::Login(args) => login::login(args, &places, output).await,
        Command::Logout(args) => login::logout(args, &places, output).await,
        Command::Run(flags) => run::run(flags, places, output).await,
        Command::Service(args) => service::run(args, &places, output).await,
        Command::Listen(args) => listen::run(args, &places, output).await,
        Command::Connect(args) => connect::run(args, &places, output).await,
        Command::Mcp(args) => bridge::run(args, &places).await,
        Command::Inbox(args) => read::inbox(args, &owner(), output).await,
        Command::Show(args) => read::show(args, &owner(), output).await,
        Command::Thread(args) => read::thread(args, &owner(), output).await,
        Command::Search(args) => read::search(args, &owner(), output).await,
        Command::Send(args) => send::send(args, &owner(), output).await,
        Command::Reply(args) => send::reply(args, &owner(), output).await,
        Command::Wait(args) => read::wait(args, &owner(), output).await,
        Command::Import(args) => import::import(args, &owner(), output).await,
        Command::Export(args) => export::export(args, &owner(), output).await,
        Command::Call(args) => call::call(args, &places, output).await,
        Command::Pending(args) => decide::pending(args, &owner(), output).await,
        Command::Approve(args) => decide::approve(args, &owner(), output).await,
        Command::Reject(args) => decide::reject(args, &owner(), output).await,
        Command::Why { id } => why::why(&id, &owner(), output).await,
        Command::Replay(args) => routes::replay(args, &owner(), output).await,
        Command::Cancel { id } => routes::cancel(&id, &owner(), output).await,
        Command::Pause(target) => routes::pause_or_resume("pause", target, &owner(), output).await,
        Command::Resume(target) => routes::pause_or_resume("resume", target, &owner(), output).await,
        Command::Status => status::status(&owner(), output).await,
        Command::Report(args) => control::report::run(args, &owner(), output).await,
        Command::Doctor => doctor::run(&places, output).await,
        Command::Console(args) => console::run(args, &places, output).await,
        Command::Backup { file } => backup::backup(&file, &places, output),
        Command::Completions { shell } => {
            let mut script = Vec::new();
            clap_complete::generate(shell, &mut Cli::command(), "restante", &mut script);
            anstream::print!("{}", String::from_utf8_lossy(&script));
            Ok(Exit::Success)
        }
    }
}

#[cfg(test)]
mod tests {
    #[test]
    fn every_command_is_well_formed() {
        <super::Cli as clap::CommandFactory>::command().debug_assert();
    }

    #[test]
    fn a_command_has_the_same_summary_in_its_own_help_as_in_the_list() {
        let (listed, mut built) = (super::definition(), super::definition());
        built.build();
        for (listed, built) in listed.get_subcommands().zip(built.get_subcommands()) {
            assert_eq!(listed.get_about(), built.get_about());
        }
    }

    #[test]
    fn every_argument_has_help() {
        let mut commands = vec![super::definition()];
        commands[0].build();
        let mut blank = Vec::new();
        while let Some(command) = commands.pop() {
            let unexplained =
                command.get_arguments().filter(|it| it.get_help().is_none_or(|help| help.to_string().starts_with('[')));
            blank.extend(unexplained.map(|argument| format!("{} {}", command.get_name(), argument.get_id())));
            commands.extend(command.get_subcommands().cloned());
        }
        assert!(blank.is_empty(), "{blank:?}");
    }
}
