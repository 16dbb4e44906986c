//! The operating system's keychain: the macOS Keychain, or a Secret Service.

use std::{sync::Arc, time::Duration};

use keyring_core::{CredentialStore, Entry};
use tokio::sync::{Semaphore, oneshot};

use super::Secret;

const SERVICE: &str = "restante";
const READ_DEADLINE: Duration = Duration::from_secs(10);
/// Long enough for the person who is at the keyboard to answer an unlock prompt.
const WRITE_DEADLINE: Duration = Duration::from_secs(25);

/// Allows one keychain call at a time. A hung call cannot be cancelled, so this keeps hung threads from piling up.
static ONE_CALL: Semaphore = Semaphore::const_new(1);

#[derive(Debug, thiserror::Error)]
pub enum KeychainError {
    #[error("the keychain has no entry {0:?}; run `restante login`")]
    Missing(String),
    #[error("the keychain is locked ({0}); unlock it, or use `restante login --key-file PATH`")]
    Locked(String),
    #[error("no keychain can be reached ({0}); without a desktop, use `restante login --key-file PATH`")]
    Absent(String),
    #[error(
        "the keychain does not answer, and may be showing a prompt; unlock it, or use `restante login --key-file PATH`"
    )]
    Hung,
    #[error("the keychain entry {0:?} does not hold the key; run `restante login`")]
    Garbled(String),
}

/// Fails if there is no keychain. It reads no entry, so it causes no unlock prompt.
pub async fn check_reachable() -> Result<(), KeychainError> {
    with_entry(SERVICE, READ_DEADLINE, |_| Ok(())).await
}

pub async fn get(name: &str) -> Result<Secret, KeychainError> {
    let text = with_entry(name, READ_DEADLINE, |entry| entry.get_password()).await?;
    text.parse().map_err(|_| KeychainError::Garbled(name.to_owned()))
}

/// Stores `secret` and reads it back.
pub async fn set(name: &str, secret: &Secret) -> Result<(), KeychainError> {
    let copy = secret.clone();
    with_entry(name, WRITE_DEADLINE, move |entry| entry.set_password(copy.expose())).await?;
    if get(name).await? == *secret { Ok(()) } else { Err(KeychainError::Garbled(name.to_owned())) }
}

pub async fn delete(name: &str) -> Result<(), KeychainError> {
    with_entry(name, WRITE_DEADLINE, |entry| entry.delete_credential()).await
}

async fn with_entry<T: Send + 'static>(
    name: &str,
    deadline: Duration,
    action: impl FnOnce(Entry) -> keyring_core::Result<T> + Send + 'static,
) -> Result<T, KeychainError> {
    let user = name.to_owned();
    let call = async {
        let permit = ONE_CALL.acquire().await.ok()?;
        let (answer, answered) = oneshot::channel();
        // Not `spawn_blocking`: the runtime would wait for a hung blocking task when it shuts down.
        std::thread::spawn(move || {
            let _permit = permit;
            // Connect on every call, so that a keychain that starts after the daemon is found.
            let entry = connect().and_then(|store| Entry::new_in_store(&store, SERVICE, &user));
            let _ = answer.send(entry.and_then(action));
        });
        answered.await.ok()
    };
    let result = tokio::time::timeout(deadline, call).await.ok().flatten().ok_or(KeychainError::Hung)?;
    result.map_err(|error| match error {
        keyring_core::Error::NoEntry => KeychainError::Missing(name.to_owned()),
        keyring_core::Error::NoStorageAccess(cause) => KeychainError::Locked(cause.to_string()),
        keyring_core::Error::PlatformFailure(cause) if is_locked(&*cause) => KeychainError::Locked(cause.to_string()),
        keyring_core::Error::PlatformFailure(cause) => KeychainError::Absent(cause.to_string()),
        _ => KeychainError::Garbled(name.to_owned()),
    })
}

/// macOS has these errors for a locked Keychain: no prompt is possible, the password was wrong, the prompt was closed.
/// The library passes them on untyped, so their numbers are read from the error's debug form.
fn is_locked(cause: &dyn std::fmt::Debug) -> bool {
    let cause = format!("{cause:?}");
    cause.split(|c: char| c != '-' && !c.is_ascii_digit()).any(|number| ["-25308", "-25293", "-128"].contains(&number))
}

#[cfg(target_os = "macos")]
fn connect() -> keyring_core::Result<Arc<CredentialStore>> {
    Ok(apple_native_keyring_store::keychain::Store::new()?)
}

#[cfg(not(target_os = "macos"))]
fn connect() -> keyring_core::Result<Arc<CredentialStore>> {
    Ok(zbus_secret_service_keyring_store::Store::new()?)
}
