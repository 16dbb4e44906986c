//! A throw-away home, and the real binary run in it with nothing else in its environment.

use std::{
    collections::BTreeMap,
    ffi::OsStr,
    fs::{self, OpenOptions},
    io::Write,
    os::unix::fs::PermissionsExt,
    path::PathBuf,
    process::{Child, Command, Stdio},
};

use nix::{
    sys::signal::{Signal, kill},
    unistd::Pid,
};
use serde_json::{Value, json};
use tempfile::TempDir;

use super::{BINARY, Mcp, each, eventually, until};

pub struct Home {
    folder: TempDir,
    pub env: BTreeMap<String, String>,
}

/// The exit code and output of a finished command.
#[derive(Debug)]
pub struct Ran {
    pub code: i32,
    pub out: String,
    pub err: String,
}

/// A child that is killed when it is dropped.
pub struct Process(pub Child);

impl Process {
    pub fn signal(&self, signal: Signal) {
        kill(Pid::from_raw(self.0.id().try_into().unwrap()), signal).unwrap();
    }

    /// Asks it to stop, and returns its exit code.
    pub fn stop(mut self) -> Option<i32> {
        self.signal(Signal::SIGTERM);
        self.exit_code()
    }

    pub fn exit_code(&mut self) -> Option<i32> {
        eventually("the process to end", || self.0.try_wait().unwrap()).code()
    }
}

impl Drop for Process {
    fn drop(&mut self) {
        let _ = self.0.kill();
        let _ = self.0.wait();
    }
}

impl Home {
    pub fn new() -> Home {
        let folder = TempDir::new().unwrap();
        let root = folder.path().to_str().unwrap();
        let env = [
            ("HOME", root.to_owned()),
            ("RESTANTE_HOME", format!("{root}/restante")),
            ("PATH", format!("{root}/bin")),
            ("TMPDIR", root.to_owned()),
            ("TZ", "UTC".to_owned()),
            // With no address, the bus would be looked for in its usual place, and with it the real keychain.
            ("DBUS_SESSION_BUS_ADDRESS", format!("unix:path={root}/no-bus")),
        ];
        fs::create_dir(folder.path().join("restante")).unwrap();
        Home { env: env.into_iter().map(|(name, value)| (name.to_owned(), value)).collect(), folder }
    }

    /// A path under `HOME`. `RESTANTE_HOME` is `restante`, and `PATH` is `bin`.
    pub fn path(&self, name: &str) -> PathBuf {
        self.folder.path().join(name)
    }

    /// Writes a file under `HOME`, and returns its path.
    pub fn write(&self, name: &str, contents: impl AsRef<[u8]>) -> String {
        let path = self.path(name);
        fs::create_dir_all(path.parent().unwrap()).unwrap();
        fs::write(&path, contents).unwrap();
        path.to_str().unwrap().to_owned()
    }

    /// Empty if there is no such file yet.
    pub fn read(&self, name: &str) -> String {
        fs::read_to_string(self.path(name)).unwrap_or_default()
    }

    /// The permission bits of a path under `HOME`.
    pub fn mode(&self, name: &str) -> u32 {
        fs::metadata(self.path(name)).unwrap().permissions().mode() & 0o777
    }

    pub fn set_mode(&self, name: &str, mode: u32) {
        fs::set_permissions(self.path(name), PermissionsExt::from_mode(mode)).unwrap();
    }

    /// Copies the program `source` to a path under `HOME`, and returns that path.
    pub fn install(&self, source: &str, name: &str) -> PathBuf {
        // Another process copies it: a file that one of our forks still holds open for writing cannot be run.
        assert!(Command::new("install").arg(source).arg(self.path(name)).status().unwrap().success());
        self.path(name)
    }

    /// Puts a shell script on the `PATH`.
    pub fn program(&self, name: &str, script: &str) {
        let source = self.write(&format!("bin/{name}.sh"), format!("#!/bin/sh\nPATH=$PATH:/usr/bin:/bin\n{script}\n"));
        self.install(&source, &format!("bin/{name}"));
    }

    /// Saves the config as editors do, by renaming a new file over the old.
    pub fn configure(&self, text: &str) {
        fs::rename(self.write("restante/config.new", text), self.path("restante/config.toml")).unwrap();
    }

    /// `restante` with these arguments.
    pub fn command(&self, args: &[&str]) -> Command {
        self.command_of(BINARY, args)
    }

    /// Any program, with this home as its working directory and as its whole environment.
    pub fn command_of(&self, program: impl AsRef<OsStr>, args: &[&str]) -> Command {
        let mut command = Command::new(program);
        command.args(args).env_clear().envs(&self.env).current_dir(self.folder.path()).stdin(Stdio::null());
        command
    }

    pub fn run(&self, args: &[&str]) -> Ran {
        self.run_with_input(args, "")
    }

    pub fn run_with_input(&self, args: &[&str], input: &str) -> Ran {
        let mut child =
            self.command(args).stdin(Stdio::piped()).stdout(Stdio::piped()).stderr(Stdio::piped()).spawn().unwrap();
        let _ = child.stdin.take().unwrap().write_all(input.as_bytes());
        let output = child.wait_with_output().unwrap();
        let text = |bytes| String::from_utf8(bytes).unwrap();
        Ran { code: output.status.code().unwrap(), out: text(output.stdout), err: text(output.stderr) }
    }

    /// The output of a command that must succeed.
    #[track_caller]
    pub fn ok(&self, args: &[&str]) -> String {
        let ran = self.run(args);
        assert_eq!(ran.code, 0, "{args:?}: {ran:?}");
        ran.out
    }

    #[track_caller]
    pub fn json(&self, args: &[&str]) -> Value {
        serde_json::from_str(&self.ok(&[&["--json"], args].concat())).unwrap()
    }

    /// Starts a long-running command, with all that it prints going to `log`.
    pub fn spawn(&self, mut command: Command) -> Process {
        let log = || OpenOptions::new().create(true).append(true).open(self.path("log")).unwrap();
        Process(command.stdout(log()).stderr(log()).spawn().unwrap())
    }

    /// Starts `restante run`, and waits until it answers.
    pub fn daemon(&self, flags: &[&str]) -> Process {
        self.serving(self.command(&[&["run"], flags].concat()))
    }

    /// Starts a command that runs a daemon, and waits until it answers.
    pub fn serving(&self, command: Command) -> Process {
        let mut process = self.spawn(command);
        until("the daemon to listen", || {
            assert!(process.0.try_wait().unwrap().is_none(), "the daemon ended: {}", self.log());
            std::os::unix::net::UnixStream::connect(self.path("restante/control.sock")).is_ok()
        });
        process
    }

    pub fn log(&self) -> String {
        self.read("log")
    }

    /// A session on `control.sock`.
    pub fn owner(&self) -> Mcp {
        Mcp::socket(&self.path("restante/control.sock"))
    }

    /// A session on `mcp.sock`.
    pub fn mcp(&self) -> Mcp {
        Mcp::socket(&self.path("restante/mcp.sock"))
    }

    /// A session through `restante mcp`.
    pub fn bridge(&self, flags: &[&str]) -> Mcp {
        Mcp::stdio(self.command(&[&["mcp"], flags].concat()))
    }

    pub fn status(&self) -> Value {
        self.owner().call("get_status", json!({}))
    }

    /// The status, or `None` if no daemon answers.
    pub fn try_status(&self) -> Option<Value> {
        let ran = self.run(&["--json", "status"]);
        (ran.code == 0).then(|| serde_json::from_str(&ran.out).unwrap())
    }

    /// The items that wait for the owner.
    pub fn pending(&self) -> Value {
        self.owner().call("list_pending", json!({}))["pending"].take()
    }

    /// Waits until exactly these kinds of items are pending, and returns the items.
    #[track_caller]
    pub fn until_pending(&self, kinds: &[&str]) -> Value {
        eventually(&format!("{kinds:?} to be pending"), || {
            Some(self.pending()).filter(|items| each(items, "kind") == kinds)
        })
    }

    /// The ids of the mail that `is:unanswered` finds, newest first.
    pub fn unanswered(&self) -> Vec<String> {
        each(&self.json(&["search", "is:unanswered"])["messages"], "id").into_iter().map(str::to_owned).collect()
    }

    pub fn conditions(&self) -> Vec<String> {
        each(&self.status()["conditions"], "code").into_iter().map(str::to_owned).collect()
    }

    /// Waits for a health condition, and returns it.
    #[track_caller]
    pub fn condition(&self, code: &str) -> Value {
        eventually(code, || {
            self.status()["conditions"].as_array()?.iter().find(|condition| condition["code"] == code).cloned()
        })
    }

    pub fn until_mirrored(&self, id: &str) {
        let story = || self.owner().try_call("explain_message", json!({"message_id": id}));
        until("the message to be mirrored", || story().is_ok_and(|story| story["message"]["body_pending"].is_null()));
    }

    /// What `restante why --json` says about a message or a send.
    pub fn why(&self, id: &str) -> Value {
        self.owner().call("explain_message", json!({"message_id": id}))
    }

    /// Waits until no delivery of the message is waiting, and returns each as `state` or `state/reason`.
    #[track_caller]
    pub fn outcome(&self, id: &str) -> String {
        eventually(&format!("an outcome for {id}"), || {
            let story = self.owner().try_call("explain_message", json!({"message_id": id})).ok()?;
            let (states, reasons) = (each(&story["deliveries"], "state"), each(&story["deliveries"], "reason"));
            let told = states
                .iter()
                .zip(reasons)
                .map(|(state, reason)| format!("{state}/{reason}").trim_end_matches('/').to_owned());
            (!states.is_empty() && !states.contains(&"waiting")).then(|| told.collect::<Vec<_>>().join(" "))
        })
    }

    /// Waits until there is nothing left to fetch, forward or send.
    pub fn until_idle(&self) {
        until("the queues to drain", || {
            let status = self.status();
            let none = |list: &str, field: &str| status[list].as_array().unwrap().iter().all(|item| item[field] == 0);
            none("mailboxes", "unfetched")
                && none("routes", "waiting")
                && status["outbox"]["queued"].is_null()
                && status["changes_queued"] == 0
        });
    }
}

impl Drop for Home {
    fn drop(&mut self) {
        if std::thread::panicking() {
            let log = self.log();
            eprintln!(
                "--- the end of the log ---\n{}",
                &log[log.floor_char_boundary(log.len().saturating_sub(4000))..]
            );
        }
    }
}
