//! One daemon for each home. The kernel drops the lock with the process, so none is ever stale.

use std::{
    fs::{self, File, OpenOptions, Permissions, TryLockError},
    os::unix::fs::{OpenOptionsExt, PermissionsExt},
    path::{Path, PathBuf},
};

use anyhow::{Context, Result};

use crate::{config::Places, files};

#[derive(Debug, thiserror::Error)]
#[error("restante is already running for {}; `restante status` shows it", .0.display())]
pub struct AlreadyRunning(PathBuf);

pub struct Lock {
    _files: Vec<File>,
}

impl Lock {
    /// Both the mirror's folder and the sockets' are taken, since another daemon may share just one of them.
    pub fn take(places: &Places) -> Result<Lock> {
        let mut folders = Vec::new();
        for folder in [&places.data, &places.run] {
            files::create_private_dir(folder)?;
            folders.push(fs::canonicalize(folder)?);
        }
        folders.dedup();
        Ok(Lock { _files: folders.iter().map(|folder| lock(folder)).collect::<Result<_>>()? })
    }
}

fn lock(folder: &Path) -> Result<File> {
    let mode = fs::metadata(folder)?.permissions().mode();
    // A shared folder such as /tmp, or the user's whole home, keeps its mode. Our files in it are private anyway.
    if mode & 0o1000 == 0 && mode & 0o077 != 0 && std::env::home_dir().is_none_or(|home| home != folder) {
        let _ = fs::set_permissions(folder, Permissions::from_mode(mode & 0o700));
    }
    let path = folder.join("daemon.lock");
    let file = OpenOptions::new().append(true).create(true).mode(0o600).open(&path);
    let file = file.with_context(|| format!("cannot write in {}", folder.display()))?;
    match file.try_lock() {
        Ok(()) => Ok(file),
        Err(TryLockError::WouldBlock) => Err(AlreadyRunning(folder.to_owned()).into()),
        Err(TryLockError::Error(error)) => Err(error).with_context(|| format!("cannot lock {}", path.display())),
    }
}
