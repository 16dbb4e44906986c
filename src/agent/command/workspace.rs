//! The folder through which files pass to a program and back. It exists only while the program's turn lasts.

use std::{
    fs::{self, OpenOptions},
    io::{self, Read},
    os::unix::fs::{MetadataExt, OpenOptionsExt},
    path::{Path, PathBuf},
};

use nix::libc::{O_NOFOLLOW, O_NONBLOCK};

use crate::mail::{File, Outgoing, plain::one_line};

/// The reply's text and its HTML need the rest of a mail's limit.
const MAX_BYTES: u64 = Outgoing::MAX_BYTES as u64 - (256 << 10);
/// Only so many of the entries that a program has left are looked at.
const MAX_ENTRIES: usize = 100;

#[derive(Clone)]
pub struct Workspace(pub PathBuf);

impl Workspace {
    pub fn incoming(&self) -> PathBuf {
        self.0.join("in")
    }

    pub fn outgoing(&self) -> PathBuf {
        self.0.join("out")
    }

    /// Copies the folders of attachments in. The folder of a message that retention has removed is passed over.
    pub fn fill(&self, attachment_folders: &[PathBuf]) -> io::Result<()> {
        // This keeps the folder out of `git status` and `git add -A`, with no change to the repository.
        fs::write(self.0.join(".gitignore"), "*\n")?;
        fs::create_dir(self.outgoing())?;
        for folder in attachment_folders {
            let copy = self.incoming().join(folder.file_name().unwrap_or_default());
            for file in fs::read_dir(folder).into_iter().flatten() {
                let file = file?;
                fs::create_dir_all(&copy)?;
                fs::copy(file.path(), copy.join(file.file_name()))?;
            }
        }
        Ok(())
    }

    /// The files to attach, in the order of their names, and the names of the others with the reason.
    pub fn collect(&self) -> (Vec<File>, Vec<String>) {
        let is_folder = |path: &Path| path.symlink_metadata().is_ok_and(|found| found.is_dir());
        let entries = fs::read_dir(self.outgoing()).ok().filter(|_| is_folder(&self.0) && is_folder(&self.outgoing()));
        let mut paths: Vec<_> =
            entries.into_iter().flatten().flatten().take(MAX_ENTRIES).map(|entry| entry.path()).collect();
        paths.sort();
        let (mut files, mut dropped, mut room) = (Vec::new(), Vec::new(), MAX_BYTES);
        for path in paths {
            let name = one_line(&path.file_name().unwrap_or_default().to_string_lossy()).into_owned();
            match if files.len() < Outgoing::MAX_FILES { read_regular(&path, room) } else { Err("too many files") } {
                Ok(bytes) => {
                    room -= bytes.len() as u64;
                    files.push(File::new(
                        name,
                        mime_guess::from_path(&path).first_or_octet_stream().to_string(),
                        &bytes,
                    ));
                }
                Err(why) => dropped.push(format!("{name} ({why})")),
            }
        }
        (files, dropped)
    }
}

/// A link could lead to a file that the program itself may not read.
fn read_regular(path: &Path, room: u64) -> Result<Vec<u8>, &'static str> {
    const NOT_REGULAR: &str = "not a regular file";
    let file =
        OpenOptions::new().read(true).custom_flags(O_NOFOLLOW | O_NONBLOCK).open(path).map_err(|_| NOT_REGULAR)?;
    let found = file.metadata().ok().filter(|found| found.is_file() && found.nlink() == 1).ok_or(NOT_REGULAR)?;
    if found.len() > room {
        return Err("too large");
    }
    let mut bytes = Vec::new();
    file.take(room).read_to_end(&mut bytes).map(|_| bytes).map_err(|_| "unreadable")
}
