//! The daemon's resource limits, database and HTTP port, and running it as another Unix user.

use std::{
    fs,
    io::{Read, Write},
    net::TcpStream,
    os::unix::process::CommandExt,
    path::PathBuf,
    process::Command,
};

use super::{BINARY, Home, Process};

const ANOTHER_USER: u32 = 65534;

pub fn is_root() -> bool {
    nix::unistd::geteuid().is_root()
}

/// Stops a Linux-only test that is run on another system anyway. For example, only on Linux can `Home` keep the binary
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

    /// Only for root. It runs a copy of the binary, since only root may be able to reach the original.
    pub fn command_of_another_user(&self, args: &[&str]) -> Command {
        let mut command = self.command_of(self.install(BINARY, "copy-of-restante"), args);
        command.uid(ANOTHER_USER).gid(ANOTHER_USER).current_dir("/");
        command
    }

    pub fn http_token(&self) -> PathBuf {
        self.path("restante/http-token")
    }

    /// The status and body of the answer. `request` is a method and a path, and each of `headers` ends its line.
    pub fn http(&self, request: &str, headers: &str, body: &str) -> (u16, String) {
        self.http_as_host("localhost", request, headers, body)
    }

    /// Like `http`, with another `Host` header.
    pub fn http_as_host(&self, host: &str, request: &str, headers: &str, body: &str) -> (u16, String) {
        let mut stream = TcpStream::connect(self.status()["http"].as_str().unwrap()).unwrap();
        let head = format!("{request} HTTP/1.0\r\nHost: {host}\r\nContent-Length: {}\r\n{headers}\r\n", body.len());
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
