//! A real Dovecot with one mailbox, in a throw-away folder.

use std::{
    fs,
    net::{TcpListener, TcpStream},
    os::unix::fs::PermissionsExt,
    path::PathBuf,
    process::{Child, Command},
};

use nix::{
    sys::signal::{Signal, kill},
    unistd::{Group, Pid, User, getegid, geteuid},
};
use sha2::{Digest, Sha256};
use tempfile::TempDir;

use super::{BOT, PASSWORD};
use crate::support::until;

pub struct Dovecot {
    process: Child,
    folder: TempDir,
    /// Takes a login with or without STARTTLS.
    pub port: u16,
    pub tls_port: u16,
}

impl Dovecot {
    pub fn start() -> Dovecot {
        let folder = TempDir::new().unwrap();
        let root = folder.path().display();
        fs::set_permissions(folder.path(), fs::Permissions::from_mode(0o777)).unwrap();
        let certify =
            "req -x509 -newkey ec -pkeyopt ec_paramgen_curve:P-256 -nodes -subj /CN=localhost -keyout key -out cert";
        assert!(
            Command::new("openssl").args(certify.split(' ')).current_dir(&folder).output().unwrap().status.success()
        );
        fs::write(folder.path().join("users"), format!("{BOT}:{{PLAIN}}{PASSWORD}\n")).unwrap();
        // Dovecot refuses to handle mail as root, and without root it cannot change its user.
        let (mail_user, users) = match User::from_uid(geteuid()).unwrap().unwrap().name {
            me if me == "root" => ("uid=nobody gid=nogroup".to_owned(), String::new()),
            me => {
                let group = Group::from_gid(getegid()).unwrap().unwrap().name;
                let users = format!(
                    "default_login_user = {me}\ndefault_internal_user = {me}\ndefault_internal_group = {group}"
                );
                (format!("uid={me} gid={group}"), users)
            }
        };
        let special = |name| format!("mailbox {name} {{\nauto = create\nspecial_use = \\{name}\n}}\n");
        let special = ["Sent", "Trash", "Junk", "Archive", "Drafts"].map(special).concat();
        // Another test may take a port between our choice and Dovecot's start.
        loop {
            let ports = [(); 2].map(|()| TcpListener::bind("127.0.0.1:0").unwrap());
            let [port, tls_port] = ports.map(|listener| listener.local_addr().unwrap().port());
            let config = format!(
                "base_dir = {root}/run\nstate_dir = {root}/state\nlog_path = {root}/log\n{users}\n\
                 protocols = imap\nlisten = 127.0.0.1\nssl_cert = <{root}/cert\nssl_key = <{root}/key\n\
                 first_valid_uid = 1\nauth_failure_delay = 0\nmail_fsync = never\nmail_max_userip_connections = 100\n\
                 mail_location = maildir:{root}/mail\nnamespace inbox {{\ninbox = yes\n{special}}}\n\
                 passdb {{\ndriver = passwd-file\nargs = {root}/users\n}}\n\
                 userdb {{\ndriver = static\nargs = {mail_user} home={root}/home\n}}\n\
                 service anvil {{\nchroot =\nunix_listener anvil-auth-penalty {{\nmode = 0\n}}\n}}\n\
                 service imap-login {{\nchroot =\ninet_listener imap {{\nport = {port}\n}}\n\
                 inet_listener imaps {{\nport = {tls_port}\n}}\n}}\n"
            );
            fs::write(folder.path().join("config"), config).unwrap();
            let mut process = Command::new("/usr/sbin/dovecot")
                .args(["-F", "-c"])
                .arg(folder.path().join("config"))
                .spawn()
                .expect("install dovecot-imapd");
            let is_listening =
                || folder.path().join("run/master.pid").exists() && TcpStream::connect(("127.0.0.1", port)).is_ok();
            until("Dovecot to listen or exit", || process.try_wait().unwrap().is_some() || is_listening());
            if process.try_wait().unwrap().is_none() {
                return Dovecot { process, folder, port, tls_port };
            }
            let log = fs::read_to_string(folder.path().join("log")).unwrap_or_default();
            assert!(log.contains("Address already in use"), "Dovecot ended: {log}");
        }
    }

    pub fn maildir(&self) -> PathBuf {
        self.folder.path().join("mail")
    }

    /// The fingerprint of its self-signed certificate.
    pub fn certificate(&self) -> String {
        let der =
            Command::new("openssl").args(["x509", "-in", "cert", "-outform", "der"]).current_dir(&self.folder).output();
        format!("sha256:{}", hex::encode(Sha256::digest(der.unwrap().stdout)))
    }

    /// Gives the inbox a new UIDVALIDITY and new UIDs. No client may have it open.
    pub fn renumber_inbox(&self) {
        let list = self.maildir().join("dovecot-uidlist");
        let old = fs::read_to_string(&list).unwrap();
        let validity: u32 = old.split(' ').nth(1).unwrap().trim_start_matches('V').parse().unwrap();
        fs::write(list, format!("3 V{} N7\n", validity + 1000)).unwrap();
        for index in [
            "dovecot.index",
            "dovecot.index.log",
            "dovecot.index.cache",
            "dovecot.list.index",
            "dovecot.list.index.log",
        ] {
            let _ = fs::remove_file(self.maildir().join(index));
        }
    }
}

impl Drop for Dovecot {
    fn drop(&mut self) {
        // Only this signal makes it end its children too.
        let _ = kill(Pid::from_raw(self.process.id().cast_signed()), Signal::SIGTERM);
        let _ = self.process.wait();
    }
}
