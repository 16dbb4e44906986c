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

    /// Runs `log_in` with the key. If that is refused and the command now prints another, it runs again with that.
    pub async fn log_in<T, F: Future<Output = Result<T, Fault>>>(
        &self,
        log_in: impl Fn(Secret) -> F,
    ) -> Result<T, Fault> {
        let tried = self.current.lock().clone();
        let (refusal, command) = match (log_in(tried.clone()).await, &self.command) {
            (Err(fault), Some(command)) if fault.kind == FaultKind::Unauthorized => (fault, command),
            (result, _) => return result,
        };
        let new = command.load().await.ok().flatten().filter(|new| *new != tried).ok_or(refusal)?;
        *self.current.lock() = new.clone();
        log_in(new).await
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
