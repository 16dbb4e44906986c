//! What lies around the daemon: its limits, its database, its HTTP port, and other users of the machine.

use std::{
    fs,
    io::{Read, Write},
    net::TcpStream,
    os::unix::process::CommandExt,
    path::PathBuf,
    process::Command,
};

use super::{Home, Process};

const ANOTHER_USER: u32 = 65534;

pub fn is_root() -> bool {
    nix::unistd::geteuid().is_root()
}

/// Stops a test that is ignored on other systems, if it is run there anyway. Only on Linux can `Home` keep the binary
/// away from the real keychain.
#[track_caller]
pub fn require_linux() {
    assert_eq!(std::env::consts::OS, "linux", "this test needs Linux");
}

fn succeed(command: &mut Command) {
    assert!(command.status().unwrap().success(), "{command:?}");
}

impl Process {
    /// Sets a resource limit while it runs; `limit` is an option of `prlimit`.
    pub fn limit(&self, limit: &str) {
        succeed(Command::new("prlimit").args(["--pid", &self.0.id().to_string(), limit]));
    }
}

impl Home {
    pub fn database(&self) -> rusqlite::Connection {
        rusqlite::Connection::open(self.path("restante/mail.db")).unwrap()
    }

    /// Only for root.
    pub fn give_to_another_user(&self) {
        succeed(Command::new("chown").args(["-R", &ANOTHER_USER.to_string()]).arg(self.path("")));
    }

    /// Only for root. It runs a copy of the binary, since the original may lie where only root can go.
    pub fn command_of_another_user(&self, args: &[&str]) -> Command {
        let copy = self.path("copy-of-restante");
        if !copy.exists() {
            // By another process: a file that this one has open for writing cannot be run by its children.
            succeed(Command::new("install").arg(env!("CARGO_BIN_EXE_restante")).arg(&copy));
        }
        let mut command = Command::new(copy);
        command.args(args).env_clear().envs(&self.env).uid(ANOTHER_USER).gid(ANOTHER_USER).current_dir("/");
        command
    }

    pub fn http_token(&self) -> PathBuf {
        self.path("restante/http-token")
    }

    /// The status and body of the answer. `request` is a method and a path, and each of `headers` ends its line.
    pub fn http(&self, request: &str, headers: &str, body: &str) -> (u16, String) {
        let mut stream = TcpStream::connect(self.status()["http"].as_str().unwrap()).unwrap();
        let head = format!("{request} HTTP/1.0\r\nHost: localhost\r\nContent-Length: {}\r\n{headers}\r\n", body.len());
        // A refusal may come, and the connection end, before all is written.
        let _ = stream.write_all((head + body).as_bytes());
        let mut answer = Vec::new();
        let _ = stream.read_to_end(&mut answer);
        let answer = String::from_utf8(answer).unwrap();
        (answer[9..12].parse().unwrap(), answer.split_once("\r\n\r\n").unwrap().1.to_owned())
    }

    pub fn post_mcp(&self, query: &str, body: &str) -> (u16, String) {
        let headers = format!(
            "Authorization: Bearer {}\r\nContent-Type: application/json\r\n\
             Accept: application/json, text/event-stream\r\n",
            fs::read_to_string(self.http_token()).unwrap().trim(),
        );
        self.http(&format!("POST /mcp{query}"), &headers, body)
    }
}
