//! The user name and key with which both servers are logged in to.

use base64::{Engine, prelude::BASE64_STANDARD};
use parking_lot::Mutex;

use crate::{
    config::{Account, Auth, Imap, KnownHost, Server},
    provider::{Fault, FaultKind},
    secrets::{Secret, Source},
};

/// The account's key. One that a command printed is asked for again when it is refused, since a token expires.
pub struct Key {
    current: Mutex<Secret>,
    command: Option<Source>,
}

impl Key {
    pub fn new(account: &Account, key: Secret) -> Key {
        Key { current: Mutex::new(key), command: account.key_command.is_some().then(|| account.key_source()) }
    }

    pub fn get(&self) -> Secret {
        self.current.lock().clone()
    }

    /// The key to try next, if `result` says that `tried` was refused and the command now prints another.
    pub async fn renewed<T>(&self, tried: &Secret, result: Result<T, &Fault>) -> Option<Secret> {
        let command =
            self.command.as_ref().filter(|_| result.is_err_and(|fault| fault.kind == FaultKind::Unauthorized))?;
        let new = command.load().await.ok().flatten().filter(|new| new != tried)?;
        *self.current.lock() = new.clone();
        Some(new)
    }
}

/// The name of the SASL mechanism for the account, and its one message in Base64.
pub fn sasl(Imap { username, auth, .. }: &Imap, key: &Secret) -> (&'static str, String) {
    let (mechanism, message) = match auth {
        Auth::Password => ("PLAIN", format!("\0{username}\0{}", key.expose())),
        Auth::Xoauth2 => ("XOAUTH2", format!("user={username}\x01auth=Bearer {}\x01\x01", key.expose())),
    };
    (mechanism, BASE64_STANDARD.encode(message))
}

/// `words` are the server's own. They may quote the key.
pub fn refused(settings: &Imap, key: &Secret, server: &Server, words: &str) -> Fault {
    let advice = match settings.auth {
        Auth::Password => KnownHost::advice(&settings.imap, &settings.address),
        Auth::Xoauth2 => "check that the key is a current token with the scopes for IMAP and SMTP",
    };
    let words =
        key.scrub(&words.replace(&sasl(settings, key).1, "").replace(&BASE64_STANDARD.encode(key.expose()), ""));
    let message = format_args!("{server} refused the login of {} ({words}); {advice}", settings.username);
    Fault::new(FaultKind::Unauthorized, "login_refused", message)
}
