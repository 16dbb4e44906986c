//! What the tests share. `World` is the set-up for one test: a sandbox gateway, a home, the real binary and a scripted
//! agent.

mod agent;
mod browser;
mod home;
mod mcp;
mod sent;
mod system;
mod terminal;

use std::{
    sync::LazyLock,
    time::{Duration, Instant},
};

pub use agent::{Agent, Reaction, Request};
pub use browser::Browser;
pub use home::{Home, Process, Ran};
pub use mcp::Mcp;
use parking_lot::Mutex;
use restante::sandbox::{Faults, Incoming, Options, Refusal, Sandbox, Sent};
use serde_json::Value;
pub use system::{is_root, require_linux};
pub use terminal::Terminal;
use tokio::runtime::Runtime;

pub const BINARY: &str = env!("CARGO_BIN_EXE_restante");
pub const OWNER: &str = "owner@example.com";
pub const CUSTOMER: &str = "ann@example.org";
pub const STRANGER: &str = "stranger@example.net";
pub const MAILBOX: &str = "agent@sandbox.test";
pub const PATIENCE: Duration = Duration::from_secs(60);

/// Runs the sandboxes and the agents, so that tests can be plain blocking code.
pub static RUNTIME: LazyLock<Runtime> =
    LazyLock::new(|| tokio::runtime::Builder::new_multi_thread().worker_threads(2).enable_all().build().unwrap());

/// Waits until `probe` gives a value.
#[track_caller]
pub fn eventually<T>(what: &str, mut probe: impl FnMut() -> Option<T>) -> T {
    let started = Instant::now();
    loop {
        if let Some(value) = probe() {
            return value;
        }
        assert!(started.elapsed() < PATIENCE, "gave up waiting for {what}");
        std::thread::sleep((started.elapsed() / 10).clamp(Duration::from_millis(5), Duration::from_millis(200)));
    }
}

#[track_caller]
pub fn until(what: &str, mut holds: impl FnMut() -> bool) {
    eventually(what, || holds().then_some(()));
}

/// Mail to the mailbox, with a fresh Message-ID.
pub fn mail(from: &str, subject: &str, text: &str) -> Incoming {
    Incoming::text(from, MAILBOX, subject, text)
}

/// Mail written out in full. `headers` are lines without their endings, and win over the defaults.
pub fn raw_mail(from: &str, headers: &[&str], body: &str) -> Incoming {
    let defaults = [
        format!("From: {from}"),
        format!("To: {MAILBOX}"),
        "Subject: Hello".into(),
        format!("Message-ID: <{}@test>", fastrand::u64(..)),
    ];
    let lines = [defaults_not_in(headers, &defaults), headers.to_vec()].concat();
    Incoming::raw(format!("{}\r\n\r\n{body}", lines.join("\r\n")))
}

/// The header lines of `defaults` whose names are not among `headers`.
pub fn defaults_not_in<'a>(headers: &[&str], defaults: &'a [String]) -> Vec<&'a str> {
    let is_given = |default: &str| headers.iter().any(|header| header.split(':').next() == default.split(':').next());
    defaults.iter().map(String::as_str).filter(|default| !is_given(default)).collect()
}

/// Mail in the one thread that all mail from this function shares.
pub fn in_thread(from: &str, headers: &[&str], text: &str) -> Incoming {
    raw_mail(from, &[&["Subject: Order", "References: <root@test>"], headers].concat(), text)
}

/// Like `multipart`, in the thread of `<files@test>`.
pub fn with_files(files: &[(&str, &str, &str)]) -> Incoming {
    multipart(&["References: <files@test>"], files)
}

/// Mail from the owner with attachments, each a name, a type and its contents.
pub fn multipart(headers: &[&str], files: &[(&str, &str, &str)]) -> Incoming {
    let part = |(name, kind, data): &(&str, &str, &str)| {
        format!("--b\r\nContent-Type: {kind}\r\nContent-Disposition: attachment; filename=\"{name}\"\r\n\r\n{data}\r\n")
    };
    let body = format!("--b\r\n\r\nSee these.\r\n{}--b--\r\n", files.iter().map(part).collect::<String>());
    raw_mail(OWNER, &[&["Content-Type: multipart/mixed; boundary=b"], headers].concat(), &body)
}

/// An answer to mail that the mailbox sent.
pub fn answer_to(sent: &Sent, from: &str, text: &str) -> Incoming {
    raw_mail(from, &[&format!("Subject: {}", sent.subject), &format!("In-Reply-To: <{}>", sent.message_id)], text)
}

/// Lines of random letters and digits, which compress little.
pub fn random_text(chars: usize) -> String {
    (0..chars).map(|at| if at % 70 == 0 { '\n' } else { fastrand::alphanumeric() }).collect()
}

/// The values of one field in a list of objects.
pub fn each<'a>(list: &'a Value, field: &str) -> Vec<&'a str> {
    list.as_array()
        .unwrap_or_else(|| panic!("not a list: {list}"))
        .iter()
        .map(|item| item[field].as_str().unwrap_or_default())
        .collect()
}

pub struct World {
    // Before `home`, so that it stops before its folder goes.
    pub daemon: Option<Process>,
    pub home: Home,
    pub sandbox: Sandbox,
    pub agent: Agent,
    /// The count that `sent` last confirmed.
    last_sent_count: Mutex<Option<usize>>,
}

impl std::ops::Deref for World {
    type Target = Home;
    fn deref(&self) -> &Home {
        &self.home
    }
}

impl World {
    /// The key is in the environment, there is no route, and the daemon is not started.
    pub fn new() -> World {
        World::with(Options::default())
    }

    pub fn with(options: Options) -> World {
        let sandbox = RUNTIME.block_on(Sandbox::start(options)).unwrap();
        let mut home = Home::new();
        home.env.extend([("E2A_API_KEY".into(), sandbox.account_key()), ("E2A_API_URL".into(), sandbox.url())]);
        World { daemon: None, home, sandbox, agent: Agent::start(), last_sent_count: Mutex::default() }
    }

    /// The account has `MAILBOX` and `other`. The daemon mirrors neither until one is chosen.
    pub fn with_second_mailbox(other: &str) -> World {
        World::with(Options { mailboxes: vec![MAILBOX.into(), other.into()], ..Options::default() })
    }

    /// The home of another device that has the same account's key.
    pub fn second_device(&self) -> Home {
        let mut home = Home::new();
        home.env.extend(self.env.clone().into_iter().filter(|(name, _)| name.starts_with("E2A_")));
        home
    }

    /// Takes the key out of the environment.
    pub fn logged_out(mut self) -> World {
        self.home.env.retain(|name, _| !name.starts_with("E2A_"));
        self
    }

    /// Keeps the account's key in the file `my key`.
    pub fn log_in(&self, flags: &[&str]) -> Ran {
        let login = ["login", "--url", &self.sandbox.url(), "--key-stdin", "--key-file", "my key"];
        self.run_with_input(&[&login, flags].concat(), &self.sandbox.account_key())
    }

    /// Running, with no route.
    pub fn running() -> World {
        let mut world = World::new();
        world.start();
        world
    }

    /// Running, with this config.
    pub fn running_with(config: &str) -> World {
        let mut world = World::new();
        world.configure(config);
        world.start();
        world
    }

    /// Running, with a Responses route named `agent`. `settings` follow its name and URL in the config.
    pub fn answering(settings: &str) -> World {
        let mut world = World::new();
        world.configure_agent(settings);
        world.start();
        world
    }

    /// Like `answering`, with `CUSTOMER`'s domain allowed and every answer under review.
    pub fn reviewing(settings: &str) -> World {
        World::answering(&format!("allow = '@example.org'\nreply = 'review'\n{settings}"))
    }

    /// Replaces the config with the Responses route `agent`, followed by `settings`.
    pub fn configure_agent(&self, settings: &str) {
        self.configure(&self.route("agent", "/v1/responses", settings));
    }

    /// The config of a route to `path` on the scripted agent.
    pub fn route(&self, name: &str, path: &str, settings: &str) -> String {
        format!("[[forward]]\nname = '{name}'\nurl = '{}{path}'\n{settings}\n", self.agent.url)
    }

    /// Starts the daemon and waits until every mailbox is synced and has its socket.
    pub fn start(&mut self) {
        self.start_with(&[]);
    }

    pub fn start_with(&mut self, flags: &[&str]) {
        self.daemon = Some(self.home.daemon(flags));
        self.until_live();
    }

    /// Starts the daemon, and waits only until it answers.
    pub fn start_unsynced(&mut self) {
        self.daemon = Some(self.home.daemon(&[]));
    }

    pub fn until_live(&self) {
        until("every mailbox to be live", || {
            let status = self.status();
            let mailboxes = status["mailboxes"].as_array().unwrap();
            let mut served = mailboxes.iter().filter(|mailbox| mailbox["account"].is_string()).peekable();
            served.peek().is_some() && served.all(|mailbox| mailbox["link"] == "live")
        });
    }

    pub fn stop(&mut self) {
        assert_eq!(self.daemon.take().unwrap().stop(), Some(0));
    }

    pub fn kill(&mut self) {
        self.daemon = None;
    }

    /// Delivers mail and waits until its body is in the mirror.
    pub fn receive(&self, mail: Incoming) -> String {
        let id = self.sandbox.deliver(mail);
        self.until_mirrored(&id);
        id
    }

    /// Delivers mail and waits until the routes have decided on it. Returns its id and its `outcome`.
    pub fn decide(&self, mail: Incoming) -> (String, String) {
        let id = self.sandbox.deliver(mail);
        let outcome = self.outcome(&id);
        (id, outcome)
    }

    /// Cuts the link, and waits until the daemon knows.
    pub fn go_offline(&self) {
        self.sandbox.set_faults(Faults { offline: true, ..Faults::default() });
        until("the link to be down", || self.status()["mailboxes"][0]["link"] == "offline");
    }

    /// Has the provider refuse every send, or only those to `recipient`. This replaces all other faults.
    pub fn refuse_sends(&self, status: u16, code: &str, recipient: Option<&str>) {
        let refusal = Refusal { status, code: code.into(), recipient: recipient.map(str::to_owned) };
        self.sandbox.set_faults(Faults { refuse_sends: Some(refusal), ..Faults::default() });
    }

    /// Ends every fault of the provider.
    pub fn go_online(&self) {
        self.sandbox.set_faults(Faults::default());
    }

    /// Has the daemon reconnect, which also makes it list and sweep.
    pub fn reconnect(&self) {
        let before = self.sandbox.connections();
        self.sandbox.close_socket(MAILBOX, 1001);
        until("a new socket", || self.sandbox.connections() > before);
    }
}
