//! The daemon's link to a supervisor. Dropping it ends the program, and all that the program has started.

use std::process::Stdio;

use anyhow::{Context, Result};
use serde::{Serialize, de::DeserializeOwned};
use tokio::{
    io::{AsyncBufReadExt, AsyncWriteExt, BufReader},
    process::{Child, ChildStdin, ChildStdout, Command},
};

use super::protocol::{ARGUMENT, Ran, Run, Setup};
use crate::{
    agent::attempt::{Failure, Unavailable},
    secrets, this_program,
};

pub struct Supervisor {
    orders: ChildStdin,
    answers: BufReader<ChildStdout>,
    process: Child,
}

impl Supervisor {
    /// Returns once no earlier program is running in the directory, and the workspace is ready.
    pub async fn start(setup: &Setup) -> Result<Supervisor> {
        let this_program =
            this_program::file().context("this program must call `restante::serve_if_asked` to run commands")?;
        let mut command = Command::new(this_program);
        // With a name and a group of its own, it is spared by the Ctrl-C or `pkill` that ends the daemon.
        command.arg0("agent-supervisor").arg(ARGUMENT).process_group(0);
        secrets::withhold_from(command.as_std_mut());
        let mut process = command.stdin(Stdio::piped()).stdout(Stdio::piped()).stderr(Stdio::null()).spawn()?;
        let (orders, answers) = process.stdin.take().zip(process.stdout.take()).expect("both are piped");
        let mut supervisor = Supervisor { orders, answers: BufReader::new(answers), process };
        let ready: Result<(), String> = supervisor.ask(setup).await?;
        ready.map_err(anyhow::Error::msg).with_context(|| format!("cannot make {}", setup.workspace.display()))?;
        Ok(supervisor)
    }

    pub async fn run(&mut self, order: &Run) -> Result<Ran, Failure> {
        let lost = |error| Failure::MayHaveStarted(format!("the process that ran it was lost: {error:#}"));
        let ran: Result<Ran, String> = self.ask(order).await.map_err(lost)?;
        Ok(ran.map_err(|cause| {
            Unavailable::misconfigured(format_args!("cannot start {}: {cause}", order.program.display()))
        })?)
    }

    /// Returns once the workspace is removed.
    pub async fn finish(self) {
        let Supervisor { orders, mut process, .. } = self;
        drop(orders);
        let _ = process.wait().await;
    }

    async fn ask<T: DeserializeOwned>(&mut self, order: &impl Serialize) -> Result<T> {
        self.orders.write_all((serde_json::to_string(order)? + "\n").as_bytes()).await?;
        let mut answer = String::new();
        self.answers.read_line(&mut answer).await?;
        serde_json::from_str(&answer).context("it ended without an answer")
    }
}
