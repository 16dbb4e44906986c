//! Files and folders that only their owner can read.

use std::{
    fs::{self, DirBuilder},
    io::Write,
    os::unix::fs::DirBuilderExt,
    path::{Path, PathBuf},
};

use anyhow::Context;

pub fn create_private_dir(path: &Path) -> anyhow::Result<()> {
    let created = DirBuilder::new().recursive(true).mode(0o700).create(path);
    created.with_context(|| format!("cannot create the folder {}", path.display()))
}

/// Atomically writes a file with mode 0600. If `path` is a symbolic link, the link stays and its target is replaced.
pub fn write_private(path: &Path, contents: &[u8]) -> anyhow::Result<()> {
    let path = fs::canonicalize(path).or_else(|_| std::path::absolute(path))?;
    let folder = path.parent().with_context(|| format!("{} is not a file", path.display()))?;
    create_private_dir(folder)?;
    let write = || -> std::io::Result<()> {
        let mut file = tempfile::NamedTempFile::new_in(folder)?;
        file.write_all(contents)?;
        file.as_file().sync_all()?;
        file.persist(&path)?;
        Ok(())
    };
    write().with_context(|| format!("cannot write {}", path.display()))
}

/// Whether `path` is in a temporary folder that systemd has replaced for this process, so that nobody else sees it.
pub fn is_private_to_service(path: &Path) -> bool {
    let mounts = std::fs::read_to_string("/proc/self/mountinfo").unwrap_or_default();
    let folder = path.parent().and_then(|folder| folder.canonicalize().ok()).unwrap_or_default();
    mounts.lines().any(|mount| match mount.split(' ').collect::<Vec<_>>()[..] {
        [_, _, _, source, mount_point, ..] => source.contains("/systemd-private-") && folder.starts_with(mount_point),
        _ => false,
    })
}

/// Reads a text file as UTF-8, or in the encoding that its byte-order mark names.
pub fn read_text(path: &Path) -> std::io::Result<String> {
    Ok(encoding_rs::UTF_8.decode(&fs::read(path)?).0.into_owned())
}

/// Resolves a path that a user typed: `~` is their home, and a relative path starts at `base`.
pub fn resolve(path: &Path, base: &Path) -> PathBuf {
    match (path.strip_prefix("~"), std::env::home_dir()) {
        (Ok(rest), Some(home)) => home.join(rest),
        _ => base.join(path),
    }
}
