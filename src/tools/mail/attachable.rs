//! Which files an agent may attach by path, and how they are read. The daemon and the bridge share these rules.

use std::{
    fs,
    io::Read,
    os::unix::fs::MetadataExt,
    path::{Component, Path, PathBuf},
};

use crate::tools::ToolError;

/// The remedy of every refusal that the choice of another folder could avoid.
pub const WHERE_PATHS_WORK: &str = "Give the content as `text`, or as `data` in base64. A path works only in the \
    host's project folders and in those that `attach_from` names under [sends], and never for hidden files or \
    restante's own.";

/// Why a path cannot be attached. A later variant is the more useful one to report.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Refusal {
    /// Says nothing about whether the file exists.
    Outside,
    Missing,
    NotAFile,
    Hidden,
    Own,
}

impl Refusal {
    pub fn error(self, path: &Path) -> ToolError {
        let why = match self {
            Refusal::Missing => {
                return ToolError::new("not_found", format!("there is no file {}", path.display()))
                    .remedy("Check the path. A relative path starts at the project folder.");
            }
            Refusal::Outside => "is not in a folder that may be attached from",
            Refusal::NotAFile => "is not a regular file",
            Refusal::Hidden => "is hidden, or is in a hidden folder",
            Refusal::Own => "is part of restante's own config, keys or data",
        };
        forbidden(path, why)
    }
}

pub fn forbidden(path: &Path, why: &str) -> ToolError {
    ToolError::new("forbidden", format!("{} {why}", path.display())).remedy(WHERE_PATHS_WORK)
}

/// restante's own files and folders, by device and inode, so that no link or other spelling reaches them.
pub struct OwnFiles(Vec<(u64, u64)>);

impl OwnFiles {
    pub fn at(paths: &[PathBuf]) -> OwnFiles {
        OwnFiles(paths.iter().filter_map(|path| identity(path)).collect())
    }

    pub fn includes(&self, path: &Path) -> bool {
        identity(path).is_some_and(|file| self.0.contains(&file))
    }
}

fn identity(path: &Path) -> Option<(u64, u64)> {
    fs::metadata(path).ok().map(|metadata| (metadata.dev(), metadata.ino()))
}

/// The real path of the file, if one of `folders` allows it. A relative `path` starts at each folder in turn.
pub fn locate(path: &Path, folders: &[PathBuf], own: &OwnFiles) -> Result<PathBuf, Refusal> {
    let mut refusal = Refusal::Outside;
    for folder in folders.iter().flat_map(fs::canonicalize) {
        match locate_in(&folder, &folder.join(path), own) {
            Ok(file) => return Ok(file),
            Err(other) => refusal = refusal.max(other),
        }
    }
    Err(refusal)
}

fn locate_in(folder: &Path, path: &Path, own: &OwnFiles) -> Result<PathBuf, Refusal> {
    let existing = path.ancestors().find(|part| part.symlink_metadata().is_ok()).ok_or(Refusal::Outside)?;
    let missing = path.strip_prefix(existing).map_err(|_| Refusal::Outside)?;
    let real = fs::canonicalize(existing).map_err(|_| Refusal::Outside)?;
    let below = real.strip_prefix(folder).map_err(|_| Refusal::Outside)?;
    if missing.components().any(|part| part == Component::ParentDir) {
        Err(Refusal::Outside)
    } else if real.ancestors().take_while(|part| part.starts_with(folder)).any(|part| own.includes(part)) {
        Err(Refusal::Own)
    } else if below.iter().chain(missing).any(|name| name.as_encoded_bytes().starts_with(b".")) {
        Err(Refusal::Hidden)
    } else if existing != path {
        Err(Refusal::Missing)
    } else if !real.is_file() {
        Err(Refusal::NotAFile)
    } else {
        Ok(real)
    }
}

/// Reads a file that `locate` has allowed, unless it has more than `max_bytes`.
pub fn read(file: &Path, max_bytes: usize) -> Result<Vec<u8>, ToolError> {
    let mut bytes = Vec::new();
    let read = fs::File::open(file).and_then(|opened| opened.take(max_bytes as u64 + 1).read_to_end(&mut bytes));
    if read.map_err(|error| ToolError::invalid(format!("cannot read {}: {error}", file.display())))? > max_bytes {
        return Err(ToolError::new(
            "attachment_too_large",
            format!("{} takes the message past 10 MiB", file.display()),
        ));
    }
    Ok(bytes)
}
