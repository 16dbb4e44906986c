//! The set-up for IMAP tests: an IMAP server, an SMTP server, DNS and a DKIM signer.

mod client;
mod dns;
mod dovecot;
mod fake;
mod net;
mod relay;
mod signer;
mod smtp;

pub use client::Client;
pub use dns::Dns;
pub use dovecot::Dovecot;
pub use fake::Fake;
pub use relay::Relay;
use serde_json::{Value, json};
pub use signer::Signer;
pub use smtp::{Smtp, Step};

use crate::support::{Agent, Home, OWNER, Process, defaults_not_in, eventually, until};

pub const BOT: &str = "bot@bot.test";
pub const PASSWORD: &str = "pässword \"1\"";

/// A message to the bot. `headers` are lines without their endings, and win over the defaults.
pub fn letter(from: &str, subject: &str, headers: &[&str]) -> String {
    let defaults = [
        format!("From: {from}"),
        format!("To: {BOT}"),
        format!("Subject: {subject}"),
        format!("Message-ID: <{}@test>", subject.replace(' ', ".")),
    ];
    let lines = [headers.to_vec(), defaults_not_in(headers, &defaults)].concat();
    format!("{}\r\n\r\nAbout {subject}.\r\n", lines.join("\r\n"))
}

/// One daemon's home, with an account for the bot and a route to `agent`.
pub struct Device {
    // Before `home`, so that it stops before its folder goes.
    pub daemon: Option<Process>,
    pub home: Home,
    pub agent: Agent,
}

impl std::ops::Deref for Device {
    type Target = Home;
    fn deref(&self) -> &Home {
        &self.home
    }
}

impl Device {
    /// `account` and `route` are further settings.
    pub fn new(imap_port: u16, smtp: &Smtp, account: &str, route: &str) -> Device {
        let (home, agent) = (Home::new(), Agent::start());
        home.program("password", &format!("echo '{PASSWORD}'; echo 'a note below it'"));
        home.configure(&format!(
            "[[account]]\nname = 'mail'\nprovider = 'imap'\naddress = '{BOT}'\nowner = '{OWNER}'\n\
             imap = 'imap://127.0.0.1:{imap_port}'\nsmtp = 'smtp://127.0.0.1:{}'\nkey_command = 'password'\n{account}\n\
             [[forward]]\nname = 'agent'\nurl = '{}/v1/responses'\n{route}\n",
            smtp.port, agent.url
        ));
        Device { daemon: None, home, agent }
    }

    /// Starts the daemon, and waits until it has caught up and has mirrored all history.
    pub fn start(&mut self) {
        self.daemon = Some(self.home.daemon(&[]));
        until("the mailbox to be mirrored", || {
            let mailbox = &self.status()["mailboxes"][0];
            mailbox["link"].as_str().is_some_and(|link| link != "offline") && mailbox["backfilling"] == false
        });
    }

    pub fn kill(&mut self) {
        self.daemon = None;
    }

    pub fn restart(&mut self) {
        self.kill();
        self.start();
    }

    /// All mail with this subject, in the trash too.
    pub fn all(&self, subject: &str) -> Vec<Value> {
        let list = |deleted| {
            let arguments = json!({"direction": "all", "read_status": "all", "deleted": deleted, "limit": 100, "subject_contains": subject});
            self.owner().call("list_messages", arguments)["messages"].as_array().unwrap().clone()
        };
        [list(false), list(true)].concat().into_iter().filter(|message| message["subject"] == subject).collect()
    }

    /// Waits for the one message with this subject to meet `is_ready`, and returns its id.
    #[track_caller]
    pub fn until(&self, subject: &str, is_ready: impl Fn(&Value) -> bool) -> String {
        eventually(subject, || match &self.all(subject)[..] {
            [one] if is_ready(one) => one["id"].as_str().map(str::to_owned),
            [] | [_] => None,
            several => panic!("it is doubled in the mirror: {several:?}"),
        })
    }

    #[track_caller]
    pub fn id(&self, subject: &str) -> String {
        self.until(subject, |_| true)
    }

    #[track_caller]
    pub fn outcome_of(&self, subject: &str) -> String {
        self.outcome(&self.id(subject))
    }
}

/// A device with a mailbox at Dovecot, and the servers that it sends and verifies mail with.
pub struct Post {
    pub device: Device,
    pub dovecot: Dovecot,
    pub smtp: Smtp,
    pub dns: Dns,
    pub signer: Signer,
}

impl std::ops::Deref for Post {
    type Target = Device;
    fn deref(&self) -> &Device {
        &self.device
    }
}

impl Post {
    /// The daemon is not started.
    pub fn new(account: &str, route: &str) -> Post {
        let (dovecot, smtp, signer) = (Dovecot::start(), Smtp::start(), Signer::start());
        let dns = Dns::start(signer.record());
        let device = Device::new(dovecot.port, &smtp, &format!("dns = '{}'\n{account}", dns.address), route);
        Post { device, dovecot, smtp, dns, signer }
    }

    pub fn running() -> Post {
        let mut post = Post::new("", "");
        post.device.start();
        post
    }

    /// Another program that uses the mailbox.
    pub fn client(&self) -> Client {
        Client::connect(self.dovecot.port)
    }

    /// Signed mail from the owner.
    pub fn signed(&self, subject: &str, headers: &[&str]) -> String {
        self.signer.sign(&letter(OWNER, subject, headers), json!({}))
    }

    /// Puts signed mail from the owner into the inbox.
    pub fn ask(&self, subject: &str) {
        self.client().append("INBOX", "", &self.signed(subject, &[]));
    }

    /// Waits until the queues are empty and exactly these subjects have been mailed.
    #[track_caller]
    pub fn expect_sent(&self, subjects: &[&str]) {
        until("the mail to be sent", || self.smtp.taken().len() >= subjects.len());
        self.until_idle();
        let mut sent: Vec<_> = self.smtp.taken().iter().map(|mail| mail.header("Subject")).collect();
        sent.sort();
        assert_eq!(sent, subjects);
    }
}
